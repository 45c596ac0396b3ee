"""`approvers`: lists, enrols and removes approvers."""

from collections.abc import Sequence
from typing import IO

from polychrome.api.approval import ToolApproverSpec
from polychrome.api.errors import InvalidInput, NotFound
from polychrome.api.model import Json
from polychrome.api.names import OIDC_PREFIX
from polychrome.calls.passkeys import Passkey
from polychrome.calls.signatures import fingerprint
from polychrome.calls.ssh_keys import key_line
from polychrome.catalog.limits import KIB
from polychrome.cli.object_names import checked_name
from polychrome.cli.output import info, print_objects, success, table, warn
from polychrome.kube import toolapprovals
from polychrome.kube.resources import APPROVERS
from polychrome.review.client import NamespaceClient
from polychrome.review.labels import age


def read_key(file: IO[bytes]) -> Json:
    try:
        return {"publicKey": key_line(file.read(64 * KIB).decode("utf-8-sig", errors="replace"))}
    except InvalidInput as error:
        raise InvalidInput(f"{file.name}: {error}") from None


def read_passkey(text: str) -> Json:
    try:
        return {"passkey": str(Passkey.parse(text))}
    except InvalidInput as error:
        raise InvalidInput(f"--passkey: {error}") from None


async def add(
    client: NamespaceClient, name: str, key: Json, groups: Sequence[str], user: str | None
) -> None:
    """Enrol an approver. A group or user that is not given again is removed."""
    listed = dict.fromkeys(each.strip() for group in groups for each in group.split(","))
    spec = ToolApproverSpec.from_user(key | {"groups": list(listed), "user": user})
    if spec.passkey and not (user or "").startswith(OIDC_PREFIX):
        raise InvalidInput(
            f"A passkey's --user is the name that its owner signs in with: {OIDC_PREFIX}{user}."
        )
    before = (await toolapprovals.approvers_by_name(client.cluster, client.namespace)).get(name)
    await toolapprovals.enrol(client.cluster, client.namespace, checked_name(name), spec)
    member = f" Groups: {', '.join(listed)}." if listed else ""
    member += f" User: {user}." if user else ""
    success(
        f"{name} may approve calls in namespace {client.namespace}, as"
        f" {fingerprint(spec.key)}.{member}"
    )
    had = [*before.groups, before.user] if before else []
    if lost := [each for each in had if each and each not in (*listed, user)]:
        warn(
            f"{name} no longer has {', '.join(lost)}. To keep that, give --group and --user again."
        )


async def remove(client: NamespaceClient, name: str) -> None:
    try:
        await client.cluster.delete(APPROVERS.path(client.namespace, checked_name(name)))
    except NotFound:
        raise NotFound(f"{name} is not an approver. `polychrome approvers` lists them.") from None
    success(f"{name} is removed. Their signatures are no longer valid.")


async def list_all(client: NamespaceClient, output: str | None) -> None:
    enrolled = await toolapprovals.approvers(client.cluster, client.namespace)
    if output:
        print_objects([each.to_json() for each in enrolled], output)
    elif enrolled:
        rows = (
            (
                e.metadata.name,
                _fingerprint_or_error(e.spec.key),
                ",".join(e.spec.groups),
                e.spec.user or "",
                age(e.metadata.creation_timestamp),
            )
            for e in enrolled
        )
        table(("NAME", "KEY", "GROUPS", "USER", "AGE"), rows)
    else:
        info("No approvers, so gated calls are blocked. See `polychrome approvers add --help`.")


def _fingerprint_or_error(key: str) -> str:
    try:
        return fingerprint(key)
    except InvalidInput as error:
        return f"unusable: {error}"
