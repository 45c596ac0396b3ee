"""Reading the catalogs of a service's versions, and keeping its history through a restore."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress

from polychrome.api.errors import Forbidden, NotFound
from polychrome.api.names import OWNER_LABEL
from polychrome.api.status import BlobRef, FrozenVersion
from polychrome.api.toolservice import ToolService
from polychrome.catalog.blobs import Contents, Unreadable, is_blob_name
from polychrome.catalog.exports import export_name, listed_in
from polychrome.catalog.stored import StoredCatalog
from polychrome.kube import blobs
from polychrome.kube.cluster import Cluster
from polychrome.kube.resources import CONFIGMAPS


async def read_catalog(
    cluster: Cluster,
    service: ToolService,
    version: FrozenVersion,
    known: Mapping[BlobRef, Contents | Unreadable] | None = None,
) -> StoredCatalog:
    """Read the operator's ConfigMap for a version, and the user's if that one may not do."""
    name, ref = export_name(service, version.catalog_digest), version.catalog_ref
    blob = None
    if ref:
        blob = (known or {}).get(ref) or await blobs.load(cluster, service.namespace, ref)
    if isinstance(blob, Contents) and not version.restored:
        return StoredCatalog(blob, name, None)
    try:
        body = await cluster.get(CONFIGMAPS.path(service.namespace, name))
    except NotFound:
        return StoredCatalog(blob, name, None)
    except Forbidden as error:
        return StoredCatalog(blob, name, None if blob else Unreadable(str(error)))
    return StoredCatalog(blob, name, await asyncio.to_thread(listed_in, body))


async def adopt(cluster: Cluster, service: ToolService, refs: list[BlobRef]) -> None:
    """Take over the ConfigMaps that the operator made for this service before it was restored.

    They still have the former service's UID in their label, and so would never be deleted.
    """
    path, former = CONFIGMAPS.path(service.namespace), set()
    for ref in refs:
        with suppress(NotFound):
            metadata = (await cluster.get(f"{path}/{ref.name}"))["metadata"]
            former.add(metadata.get("labels", {}).get(OWNER_LABEL))
    for uid in former - {None, "", service.metadata.uid}:
        for item in await cluster.items(path, labelSelector=f"{OWNER_LABEL}={uid}"):
            name, owners = item["metadata"]["name"], item["metadata"].get("ownerReferences", ())
            if is_blob_name(service, name) and all(each["name"] == service.name for each in owners):
                await cluster.patch(f"{path}/{name}", {"metadata": blobs.owned_by(service)})
