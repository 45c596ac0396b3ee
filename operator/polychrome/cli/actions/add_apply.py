"""`add`: creates or updates a service in the cluster, together with its Secret."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Self

from polychrome.api.auth import Header
from polychrome.api.errors import Conflict, InvalidInput, NotFound
from polychrome.api.fields import FEATURES, ObjectName
from polychrome.api.model import Json, Model
from polychrome.api.spec import ToolServiceSpec
from polychrome.api.text import origin, plain_url, without_query
from polychrome.api.toolservice import ToolService
from polychrome.catalog.messages import drift_summary
from polychrome.catalog.resolved import ResolvedService
from polychrome.cli import views
from polychrome.cli.context import WaitOptions
from polychrome.cli.deletion import discard_unused_secrets, secret_owner
from polychrome.cli.diff import show_changes
from polychrome.cli.output import print_objects, success, warn
from polychrome.cli.waiting import NotReady, until_ready
from polychrome.formats.manifest import manifest
from polychrome.kube import toolservices
from polychrome.kube.secrets import store_credentials
from polychrome.review import labels
from polychrome.review.client import NamespaceClient
from polychrome.review.diff import Comparison, invisible_text_notes
from polychrome.review.refresh import refresh_annotation
from polychrome.review.rules import check_rules_stored, rule_warnings


class _NamedSpec(Model):
    """A service's name and spec, as a model so that both can be validated."""

    name: ObjectName
    spec: ToolServiceSpec


@dataclass(frozen=True)
class Registration:
    """A service to create or update, and the credentials to store for it."""

    name: str
    spec: Json
    credentials: dict[str, str] = field(default_factory=dict, repr=False)
    """The values to store in the Secret that `managed_secret_name` names, by key."""

    @classmethod
    def checked(cls, name: str, spec: Json, credentials: dict[str, str]) -> Self:
        """Build a registration, or raise `InvalidInput` if the name or the spec is invalid."""
        _NamedSpec.from_user({"name": name, "spec": spec})
        return cls(name, spec, credentials)

    @property
    def new_spec(self) -> Json:
        """The spec for a service that does not exist yet. It asks for every feature by default."""
        # Reading a resource needs no approval, so it would be a way around such gates.
        is_guarded = self.spec.get("needsApproval") or self.spec.get("rules")
        default = [each for each in FEATURES if not (is_guarded and each == "Resources")]
        return self.spec | {"features": self.spec.get("features", default)}

    @property
    def urls(self) -> list[str]:
        return [remote["url"] for remote in self.spec["remotes"]]


def managed_secret_name(service: str, urls: Iterable[str]) -> str:
    """Return the name of the Secret that `add` creates for a service.

    The name depends on the hosts, so that an update never pairs a token with the wrong host.
    """
    origins = " ".join(sorted({origin(url) for url in urls}))
    return f"{service[:200].rstrip('.')}-{hashlib.sha256(origins.encode()).hexdigest()[:6]}"


async def register_all(
    client: NamespaceClient,
    registrations: Sequence[Registration],
    wait_options: WaitOptions,
    output: str | None,
) -> None:
    """Register each service. If one fails, register the others before raising the error."""
    registered, failures = [], []
    for registration in registrations:
        try:
            registered.append(await _register(client, registration, wait_options, not output))
        except (NotReady, InvalidInput) as error:
            if len(registrations) == 1:
                raise
            failures.append(str(error))
    if output:
        items = [service.to_json() for service in registered]
        print_objects(items, output, single=len(registrations) == 1)
    if failures:
        raise NotReady("\n".join(failures))


async def _register(
    client: NamespaceClient,
    registration: Registration,
    wait_options: WaitOptions,
    print_tables: bool,
) -> ToolService:
    try:
        previous = await toolservices.read(client.cluster, client.namespace, registration.name)
    except NotFound:
        previous = None
    _check_for_loop(previous, registration.urls)
    before = await client.resolved(previous) if previous else None
    if registration.credentials:
        # Do a dry run first, so that no Secret is left behind if the service is refused.
        dry_run = await _create_or_patch(client, registration, previous, dryRun="All")
        secret = managed_secret_name(registration.name, registration.urls)
        await store_credentials(
            client.cluster,
            client.namespace,
            secret,
            registration.credentials,
            secret_owner(dry_run),
        )
        success(f"The credential is stored in Secret {secret}.")
    service = await _create_or_patch(client, registration, previous)
    check_rules_stored(service, registration.spec.get("rules", ()))
    change = "updated" if previous else "created"
    success(f"{service.name} is {change} in namespace {service.namespace}.")
    if previous:
        for url in {remote.url for remote in previous.spec.remotes} - set(registration.urls):
            warn(f"{plain_url(url)} is no longer one of its remotes.")
        await discard_unused_secrets(client, previous)

    if not wait_options.wait:
        return service
    service = await until_ready(client, service, wait_options)
    changes: Json = {}
    if previous is None and "features" not in registration.spec:
        # No digest changes, since a feature that the server lacks adds nothing to the catalog.
        has = service.status.server_features or ()
        changes["features"] = [each for each in service.spec.features if each in has] or None
    resolved = await _pin_catalog(client, service, changes, wait_options)
    _report(before, resolved, print_tables)
    return resolved.service


def _report(before: ResolvedService | None, resolved: ResolvedService, print_tables: bool) -> None:
    service, previous = resolved.service, before.service if before else None
    views.report_ready(service)
    same_version = previous and previous.status.observed_version == service.spec.version
    if previous and same_version and (previous.pinned or service.status.drift):
        warn("This version was frozen before. Only a new version freezes the tools again.")
    for note in (*invisible_text_notes(resolved), *rule_warnings(resolved)):
        warn(note)
    for rejected in service.status.rejected_tools or ():
        warn(f"Left out {rejected.name}: {rejected.reason}")
    _show_changes(before, resolved, print_tables)
    if print_tables:
        views.catalog(resolved)
        views.features(resolved)
    views.warn_ungated(resolved)
    for note in filter(
        None, (labels.features_left_out(service), labels.unguarded_resources(service))
    ):
        warn(note)


async def _pin_catalog(
    client: NamespaceClient, service: ToolService, changes: Json, wait_options: WaitOptions
) -> ResolvedService:
    """Pin the version to the frozen catalog, unless that would lift a gate without a review."""
    version, digest = service.spec.version, service.status.catalog_digest
    resolved = await client.resolved(service)
    if resolved.relaxed:
        warn(
            f"Version {version} is not pinned, since it relaxes the hints of:"
            f" {', '.join(resolved.relaxed)}. Their earlier hints still apply. To accept the new"
            f" ones, run {service.command('upgrade', '--version', version)}."
        )
    if resolved.relaxed or version in service.spec.catalog_digests:
        return resolved
    service = await client.edit(service, changes | {"catalogDigests": {version: digest}})
    return await client.resolved(
        await until_ready(client, service, wait_options, "pin the catalog of")
    )


def _check_for_loop(previous: ToolService | None, urls: Iterable[str]) -> None:
    """Refuse to replace a service's remotes with the gateway's own URL for that service."""
    if previous is None:
        return
    gateway_path = f"/namespaces/{previous.namespace}/services/{previous.name}/mcp"
    new = set(urls) - {remote.url for remote in previous.spec.remotes}
    if any(without_query(url).rstrip("/").endswith(gateway_path) for url in new):
        raise InvalidInput(
            f"That URL is a gateway's address for {previous.name} itself, so calls would loop."
            " Give another NAME, or another namespace with -n."
        )


def _show_changes(before: ResolvedService | None, now: ResolvedService, print_tables: bool) -> None:
    if before is None or before.frozen is None or now.frozen is None:
        return
    comparison = Comparison(before, now.catalog)
    if drift := comparison.drift:
        if print_tables:
            show_changes(comparison)
        earlier = comparison.resolved.service.status.observed_version
        warn(
            f"Since version {earlier}: {drift_summary(drift)}. To review changes before they"
            " are frozen, use `polychrome upgrade`."
        )


async def _create_or_patch(
    client: NamespaceClient, registration: Registration, previous: ToolService | None, **query: str
) -> ToolService:
    if previous is None:
        body = manifest(registration.name, client.namespace, registration.new_spec)
        return ToolService.model_validate(await client.cluster.create(client.path(), body, **query))
    # The annotation makes the operator check the server even if only the Secret changed.
    changes = {
        "metadata": {"annotations": refresh_annotation()},
        "spec": _spec_patch(registration, previous),
    }
    return ToolService.model_validate(
        await client.cluster.patch(client.path(registration.name), changes, **query)
    )


def _spec_patch(registration: Registration, previous: ToolService) -> Json:
    """Return the patch for an existing service's spec. An omitted flag never loosens the spec."""
    if previous.deleting:
        raise Conflict(f"{previous.name} is being deleted. Add it again once it is gone.")
    _refuse_to_move_credentials(registration, previous)
    transports = {remote.url: remote.transport for remote in previous.spec.remotes}
    remotes = [
        {"transport": transports.get(remote["url"], "streamable-http")} | remote
        for remote in registration.spec["remotes"]
    ]
    gated = dict.fromkeys(
        [*previous.spec.approval_tools, *registration.spec.get("approvalTools", ())]
    )
    changes: Json = (
        registration.spec | {"remotes": remotes} | ({"approvalTools": list(gated)} if gated else {})
    )
    if "auth" in changes:
        changes["auth"] = {"oauth2": None} | changes["auth"]
    if "auth" in changes or "headers" in changes:
        kept = [header.to_json() for header in _kept_headers(registration, previous)]
        changes["headers"] = [*kept, *registration.spec.get("headers", ())] or None
    return ({"auth": None} if "authorization" in _given_headers(registration) else {}) | changes


def _given_headers(registration: Registration) -> set[str]:
    given = {header["name"].lower() for header in registration.spec.get("headers", ())}
    return given | ({"authorization"} if "auth" in registration.spec else set())


def _kept_headers(registration: Registration, previous: ToolService) -> tuple[Header, ...]:
    given = _given_headers(registration)
    return tuple(header for header in previous.spec.headers if header.name.lower() not in given)


def _refuse_to_move_credentials(registration: Registration, previous: ToolService) -> None:
    """Refuse an update that would send a stored credential to a new host."""
    known = {origin(remote.url) for remote in previous.spec.remotes}
    new_origins = sorted({origin(url) for url in registration.urls} - known)
    replaced = previous.spec.replace(
        auth=None if "authorization" in _given_headers(registration) else previous.spec.auth,
        headers=_kept_headers(registration, previous),
    )
    if new_origins and replaced.secret_refs:
        raise InvalidInput(
            f"The credential in Secret {replaced.secret_refs[0].name} would now go to"
            f" {new_origins[0]}. Give a credential for that host, or change the URL with"
            f" `kubectl edit ts {previous.name} -n {previous.namespace}`."
        )
