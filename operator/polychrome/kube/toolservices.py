"""Reading and writing ToolServices."""

from polychrome.api.model import Json, ObjectMeta
from polychrome.api.names import FINALIZER
from polychrome.api.status import ToolServiceStatus
from polychrome.api.toolservice import ToolService
from polychrome.kube.cluster import Cluster
from polychrome.kube.resources import TOOLSERVICES


async def read(cluster: Cluster, namespace: str, name: str) -> ToolService:
    return ToolService.model_validate(await cluster.get(TOOLSERVICES.path(namespace, name)))


async def read_all(cluster: Cluster, namespace: str | None) -> list[ToolService]:
    items = await cluster.items(TOOLSERVICES.path(namespace))
    return [ToolService.model_validate(item) for item in items]


async def update(cluster: Cluster, service: ToolService, changes: Json) -> ToolService:
    """Merge `changes` into the service. Raise Conflict if it has changed since it was read."""
    path = TOOLSERVICES.path(service.namespace, service.name)
    return ToolService.model_validate(
        await cluster.patch(path, _with_precondition(service.metadata, changes))
    )


async def remove_finalizer(cluster: Cluster, service: ToolService) -> None:
    if FINALIZER in service.metadata.finalizers:
        others = [name for name in service.metadata.finalizers if name != FINALIZER]
        await update(cluster, service, {"metadata": {"finalizers": others}})


async def write_status(cluster: Cluster, service: ToolService, status: ToolServiceStatus) -> str:
    """Write the status, and return the new revision.

    Only changed fields are sent, so an unchanged catalog costs nothing.
    """
    changes = merge_patch(service.status.to_json(), status.to_json())
    return await patch_status(cluster, service.metadata, changes)


async def patch_status(cluster: Cluster, metadata: ObjectMeta, changes: Json) -> str:
    path = TOOLSERVICES.path(metadata.namespace, metadata.name) + "/status"
    written = await cluster.patch_returning_metadata(
        path, _with_precondition(metadata, {"status": changes})
    )
    return str(written["metadata"]["resourceVersion"])


def _with_precondition(metadata: ObjectMeta, changes: Json) -> Json:
    revision = {"resourceVersion": metadata.resource_version}
    return changes | {"metadata": changes.get("metadata", {}) | revision}


def merge_patch(old: Json, new: Json) -> Json:
    """Return the JSON merge patch (RFC 7386) that turns `old` into `new`."""
    patch: Json = dict.fromkeys(old.keys() - new.keys())
    for key, value in new.items():
        before = old.get(key)
        if value != before:
            nested = isinstance(value, dict) and isinstance(before, dict)
            patch[key] = merge_patch(old[key], value) if nested else value
    return patch
