"""Deleting a service, its finalizer, and the Secrets that `add` made for it."""

from contextlib import suppress

from polychrome.api.errors import Conflict, Forbidden, NotFound
from polychrome.api.names import FINALIZER
from polychrome.api.toolservice import ToolService
from polychrome.cli.output import success
from polychrome.kube import toolservices
from polychrome.kube.secrets import discard_credentials
from polychrome.review.client import NamespaceClient


async def delete(client: NamespaceClient, service: ToolService, *, force: bool) -> None:
    """Delete a service. With `force`, also remove the finalizer, as the operator would."""
    with suppress(NotFound):
        await client.cluster.delete(client.path(service.name))
        if force:
            remaining = await toolservices.read(client.cluster, service.namespace, service.name)
            await drop_finalizer(client, remaining)


async def drop_finalizer(client: NamespaceClient, service: ToolService) -> bool:
    """Remove Polychrome's finalizer, and return whether the service had it."""
    with suppress(NotFound):
        while FINALIZER in service.metadata.finalizers:
            with suppress(Conflict):
                await toolservices.remove_finalizer(client.cluster, service)
                return True
            service = await toolservices.read(client.cluster, service.namespace, service.name)
    return False


async def discard_unused_secrets(client: NamespaceClient, previous: ToolService) -> None:
    """Delete the Secrets that `add` created for `previous`, unless a service still uses them."""
    unused = {ref.name for ref in previous.spec.secret_refs}
    with suppress(Forbidden):
        for other in await toolservices.read_all(client.cluster, client.namespace):
            if not other.deleting:
                unused -= {ref.name for ref in other.spec.secret_refs}
        for name in sorted(unused):
            if await discard_credentials(
                client.cluster, client.namespace, name, secret_owner(previous)
            ):
                success(f"Secret {name} is removed.")


def secret_owner(service: ToolService) -> str:
    """Return the marker by which a Secret is known to have been created for this service."""
    return f"toolservice/{service.name}"
