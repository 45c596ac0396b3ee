"""`diff` and `upgrade`: show what a server changed, and freeze it as a new version."""

import re
from contextlib import suppress

from polychrome.api.errors import Forbidden, InvalidInput
from polychrome.api.fields import Feature, Version
from polychrome.api.model import Json, Model
from polychrome.api.spec import DIGEST
from polychrome.api.toolservice import ToolService
from polychrome.catalog.messages import short_digest
from polychrome.cli import views
from polychrome.cli.context import WaitOptions
from polychrome.cli.diff import show_comparison
from polychrome.cli.output import confirm, info, print_data, success, warn
from polychrome.cli.waiting import NoAnswer, until_checked, until_ready
from polychrome.review.client import NamespaceClient
from polychrome.review.diff import Comparison, NotUpgraded
from polychrome.review.labels import age, unreadable_verdicts, why_unknown
from polychrome.review.refresh import compare, request_check


class UpgradeFlags(Model):
    """The flags of `upgrade`."""

    version: Version
    digest: str | None = None
    yes: bool = False
    features: tuple[Feature, ...] | None = None


async def diff(
    client: NamespaceClient, name: str, wait_options: WaitOptions, output: str | None
) -> bool:
    """Print the differences, and return whether the server is known to list the frozen tools."""
    comparison, current = await _compare(client, await client.service(name), wait_options)
    service, compared = comparison.resolved.service, comparison.to_json()
    if output:
        print_data(compared, output)
    else:
        show_comparison(comparison)
    if comparison.unlisted:
        info("This diff is incomplete, so it cannot be accepted. Mend the server first.")
    elif compared["drifted"]:
        digest = comparison.live.digest
        version = comparison.next_version or "NEW"
        accept = service.command("upgrade", "--version", version, "--digest", digest)
        info(f"{comparison.summary} To accept exactly this, run {accept}.")
    elif current:
        success(f"{name} lists the tools that were frozen for version {compared['version']}.")
        if comparison.lost_gates:
            accept = service.command("upgrade", "--version", comparison.next_version or "NEW")
            info(f"Their stricter hints apply until you accept the new ones, with {accept}.")
    return current and not compared["drifted"]


async def upgrade(
    client: NamespaceClient, name: str, flags: UpgradeFlags, wait_options: WaitOptions
) -> None:
    # A prefix is not enough: a server could craft two lists of tools whose digests share one.
    if flags.digest is not None and not re.fullmatch(DIGEST, flags.digest):
        raise InvalidInput("--digest takes a whole digest, as `polychrome diff` prints it.")
    service = await client.service(name)
    before = service.spec.features
    if not (added := [each for each in flags.features or () if each not in before]):
        return await _upgrade(client, service, flags, wait_options)
    if flags.yes and flags.digest is None:
        raise InvalidInput(
            "Nobody has read the new features. Run this without --yes first: that prints them, and"
            " the digest to give as --digest."
        )
    # The operator lists only what the spec names. None of that is served before it is frozen.
    edited = await client.edit(service, {"features": [*before, *added]})
    try:
        return await _upgrade(
            client, await until_checked(client, edited, wait_options), flags, wait_options
        )
    except BaseException:
        if (now := await client.service(name)).spec == edited.spec:
            await client.edit(now, {"features": list(before) or None})
        raise


async def _upgrade(
    client: NamespaceClient, service: ToolService, flags: UpgradeFlags, wait_options: WaitOptions
) -> None:
    name = service.name
    if flags.yes and flags.digest is None:
        comparison = await _compare_unattended(client, service, wait_options)
    else:
        comparison, _ = await _compare(client, service, WaitOptions(True, wait_options.timeout))
    changes: Json = {}
    if flags.features is not None:
        comparison = comparison.only(flags.features)
        changes["features"] = list(flags.features) or None
    reviewed, digest = comparison.resolved.service, comparison.live.digest
    changes |= comparison.upgrade(flags.version, flags.digest)

    show_comparison(comparison)
    info(comparison.summary)
    views.warn_ungated(comparison.as_upgraded)
    if problem := unreadable_verdicts(comparison.resolved):
        warn(problem)
    if reviewed.spec.catalog_digests.get(flags.version) not in (None, digest):
        warn(f"Version {flags.version} was pinned to other tools. This replaces that pin.")
    if not flags.yes and not confirm(f"Freeze this catalog as version {flags.version}?"):
        raise NotUpgraded(f"Nothing was changed. To skip the question, add --yes --digest {digest}")

    service = await client.edit(reviewed, changes)
    if wait_options.wait and not service.spec.suspend:
        views.report_ready(await until_ready(client, service, wait_options))
    else:
        success(f"{name} is set to version {flags.version}, pinned to {short_digest(digest)}.")


async def _compare_unattended(
    client: NamespaceClient, service: ToolService, wait_options: WaitOptions
) -> Comparison:
    """Compare for `--yes` without `--digest`, and refuse tools that nobody can have reviewed."""
    if service.status.drift or service.status.live_ref:
        # A new check could bring in tools that nobody has read.
        return (await _compare(client, service, WaitOptions(False, wait_options.timeout)))[0]
    # The last check may predate a rollout, and so show tools that the server no longer lists.
    comparison, current = await _compare(client, service, wait_options)
    diff = comparison.resolved.service.command("diff")
    if comparison.drift:
        raise NotUpgraded(
            "The server has changed its tools since its last check, so nobody has read them."
            f" Nothing was changed. Read {diff} first."
        )
    if not current:
        raise NotUpgraded(
            "This could pin tools that the server no longer lists. Nothing was changed. Try again"
            f" when {diff} can check the server, or identify the tools with --digest."
        )
    return comparison


async def _compare(
    client: NamespaceClient, service: ToolService, wait_options: WaitOptions
) -> tuple[Comparison, bool]:
    """Return the comparison, and whether it is recent enough to reflect the server's tools now."""
    answered, refreshed = True, False
    if wait_options.wait and not service.spec.suspend:
        try:
            with suppress(Forbidden):
                requested = await request_check(client, service.name)
                service = await until_checked(client, requested, wait_options)
                refreshed = True
        except NoAnswer:
            answered = False
            warn(f"No operator answered. `polychrome check -n {service.namespace}` says why.")
    comparison = compare(await client.resolved(service, live=True))
    service = comparison.resolved.service
    status = service.status
    if status.healthy is False:
        warn(f"The server's current tools are not known. {status.message}")
    if not (refreshed and status.healthy):
        info(f"This is as of the last good check, about {age(status.last_checked_at)} ago.")
    if not (answered and status.healthy):
        return comparison, False
    if not refreshed and (unknown := why_unknown(service, await client.activity([service]))):
        warn(f"That check is too old to rely on. {unknown}" if service.checked else unknown)
        return comparison, False
    return comparison, True
