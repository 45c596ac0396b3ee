"""`detach`: removes the finalizer from services that no operator watches any more."""

from collections.abc import Sequence
from contextlib import nullcontext

from polychrome.api.errors import CRDMissing, Forbidden
from polychrome.api.text import count
from polychrome.api.toolservice import ToolService
from polychrome.cli.deletion import drop_finalizer
from polychrome.cli.output import info, success, warn
from polychrome.kube import leases
from polychrome.kube.deployments import delete_deployments
from polychrome.kube.resources import TOOLSERVICES
from polychrome.review.client import NamespaceClient


async def detach(
    client: NamespaceClient,
    namespaces: Sequence[str | None],
    lease: str | None,
    deployments: Sequence[str] = (),
) -> None:
    """Remove the finalizer from the services in `namespaces`, where None means all namespaces."""
    if lease:
        for name in await delete_deployments(client.cluster, lease.split("/")[0], deployments):
            warn(f"Deployment {name} still has pods, perhaps on a node that is down.")
    detached = 0
    async with leases.seized(client.cluster, *lease.split("/")) if lease else nullcontext():
        for namespace in namespaces:
            try:
                async for page in client.cluster.pages(TOOLSERVICES.path(namespace)):
                    for item in page["items"]:
                        detached += await drop_finalizer(client, ToolService.model_validate(item))
            except (Forbidden, CRDMissing) as error:
                if not lease:
                    raise
                # A watched namespace may have been deleted, and our Role with it. That must not
                # stop an uninstall.
                warn(str(error))
    success(f"Removed the finalizer from {count(detached, 'service')}.")
    if detached and not lease:
        info("An operator that is still running adds it again. Stop any such operator first.")
