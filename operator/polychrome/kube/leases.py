"""Taking the operator's Lease away from it."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from polychrome.api.errors import NotFound
from polychrome.api.model import Json
from polychrome.kube.cluster import Cluster
from polychrome.kube.resources import LEASES

DETACHING = "polychrome-detach"
"""The holder during a detach."""
DETACHED = f"{DETACHING}ed/"
"""How the holder's name starts afterwards. Only a replica that first sees it so may take over."""

_LONGEST_SECONDS = 600


@asynccontextmanager
async def seized(cluster: Cluster, namespace: str, name: str) -> AsyncIterator[None]:
    """No replica works within the block, and if that ends well, none that runs now works again."""
    path = LEASES.path(namespace, name)
    try:
        spec = (await cluster.get(path))["spec"]
    except NotFound:
        yield
        return
    duration = min(spec.get("leaseDurationSeconds", 1), 60)
    await cluster.patch(
        path, {"spec": {"holderIdentity": DETACHING, "leaseDurationSeconds": _LONGEST_SECONDS}}
    )
    afterwards: Json = {"leaseDurationSeconds": max(duration, 15)}
    try:
        await asyncio.sleep(duration * 2 / 3)  # The longest that a leader goes on.
        yield
        afterwards["holderIdentity"] = DETACHED + secrets.token_hex(4)
    finally:
        await cluster.patch(path, {"spec": afterwards})
