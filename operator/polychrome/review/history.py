"""Reading the catalogs of a service's earlier versions, comparing them, and rolling back."""

from polychrome.api.errors import InvalidInput, PolychromeError
from polychrome.api.fields import FEATURES
from polychrome.api.model import Json
from polychrome.api.status import FrozenVersion
from polychrome.api.text import excerpt
from polychrome.api.toolservice import ToolService
from polychrome.catalog.blobs import Unreadable
from polychrome.catalog.descriptors import Catalog
from polychrome.catalog.resolved import ResolvedService
from polychrome.catalog.stored import verify
from polychrome.kube.history import read_catalog
from polychrome.review.client import NamespaceClient
from polychrome.review.diff import Comparison


class CatalogUnavailable(PolychromeError):
    """A version is in the history, but its catalog cannot be read."""


def find_version(service: ToolService, version: str) -> FrozenVersion:
    if found := service.status.frozen_version(version):
        return found
    kept = ", ".join(each.version for each in service.status.history or ()) or "no version yet"
    raise InvalidInput(
        f"The history of {service.name} has no version {excerpt(version)}. It has {kept}."
    )


def rollback_target(service: ToolService, version: str | None) -> FrozenVersion:
    """Return the version to go back to. By default, that is the one that was in use before."""
    if version is not None:
        return find_version(service, version)
    # If the spec asks for a version that could not be frozen, this is the one still in use.
    for earlier in service.status.history or ():
        if earlier.version != service.spec.version:
            return earlier
    raise InvalidInput(f"{service.name} has no earlier version. See {service.command('history')}.")


def rollback_changes(version: FrozenVersion, comparison: Comparison) -> Json:
    """Return the spec changes that bring a version back, and record that it was reviewed."""
    changes: Json = {"version": version.version}
    changes["catalogDigests"] = {version.version: version.catalog_digest}
    resolved = comparison.resolved
    now, then = ({e.feature for e in each.features} for each in (resolved.catalog, comparison.live))
    if now != then:  # Only what the diff shows is turned on or off.
        wanted = set(resolved.service.spec.features) - (now - then) | (then - now)
        changes["features"] = [each for each in FEATURES if each in wanted] or None
    return changes


async def catalog_of(
    client: NamespaceClient, resolved: ResolvedService, version: FrozenVersion
) -> Catalog:
    service = resolved.service
    if version.version == service.status.observed_version and resolved.frozen is not None:
        return resolved.catalog
    stored = await read_catalog(client.cluster, service, version)
    if isinstance(found := verify(version, stored, resolved.live), Unreadable):
        raise CatalogUnavailable(
            f"The catalog of version {version.version} cannot be read."
            f" {found.why or 'It was never stored.'} Restore the ConfigMap from a backup, apply"
            " that version's `export --with-catalog`, or deploy the server as it was and run"
            f" {service.command('refresh')}."
        )
    return found.catalog


async def compare_versions(
    client: NamespaceClient, resolved: ResolvedService, older: str, newer: str | None
) -> Comparison:
    """Compare two versions. `newer` defaults to the frozen one."""
    service = resolved.service
    start = find_version(service, older)
    end = find_version(service, newer or service.status.observed_version or older)
    before = await catalog_of(client, resolved, start)
    as_it_was = resolved.with_status(
        observed_version=start.version,
        catalog_digest=start.catalog_digest,
        available_tools=before.tools,
        available_features=before.features,
        app_only_tools=tuple(before.app_only),
        catalog_ref=None,
        drift=None,
        earlier_hints=None,
        classifier=None,
    )
    return Comparison(as_it_was, await catalog_of(client, resolved, end))
