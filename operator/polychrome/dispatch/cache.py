"""The ToolServices in memory."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

from polychrome.api.errors import ClusterError, ClusterUnreachable
from polychrome.api.model import Json
from polychrome.api.names import READY, Reason
from polychrome.api.toolservice import ToolService
from polychrome.catalog.resolved import ResolvedService
from polychrome.catalog.tool import Tool
from polychrome.kube.blobs import load_resolved
from polychrome.kube.cluster import Cluster
from polychrome.kube.informer import Informer
from polychrome.kube.resources import TOOLSERVICES
from polychrome.runtime.tasks import run_together
from polychrome.search.ranker import Ranker

_RELOAD_SECONDS = 2.0
_FORGET_SECONDS = 5.0
# Detecting a stalled watch takes up to 25 s. With this added, an edit is missed for at most 30 s.
_STALE_SECONDS = 5


class ServiceCache(Informer[ResolvedService]):
    """An informer on ToolServices, which also loads their ConfigMaps and owns the search index."""

    def __init__(self, cluster: Cluster, namespaces: Sequence[str], ranker: Ranker) -> None:
        super().__init__(cluster, TOOLSERVICES, namespaces, self._read)
        self.ranker = ranker

    async def follow(self) -> None:
        await run_together(
            super().follow(), self._reload_missing_blobs(), self._keep_pruning_index()
        )

    async def keep_indexing(self) -> NoReturn:
        """Once search is in use, index every tool ahead of need. Until then no model is loaded."""
        await self.ranker.in_use.wait()
        indexed: dict[str, ResolvedService] = {}
        while True:
            changed = self.next_change()
            earlier, indexed = indexed, {each.service.metadata.uid: each for each in self}
            new = [each for uid, each in indexed.items() if earlier.get(uid) is not each]
            await self.ranker.index(await asyncio.to_thread(_offered_by, new))
            await changed.wait()
            await asyncio.sleep(_FORGET_SECONDS)

    def check_current(self, namespace: str) -> None:
        """Raise if the watch is down, so that no call is decided on outdated rules."""
        if cause := self.stale(namespace, longer_than=_STALE_SECONDS):
            raise ClusterUnreachable(cause)

    async def _read(self, body: Json) -> ResolvedService:
        return await self._load(ToolService.model_validate(body))

    async def _load(self, service: ToolService) -> ResolvedService:
        earlier = self.of(service.namespace).get(service.name)
        ready = service.status.condition(READY)
        lost = ready is not None and ready.reason == Reason.CATALOG_LOST
        known = earlier.stored if earlier and not lost else None
        return await load_resolved(self.cluster, service, known=known)

    async def _reload_missing_blobs(self) -> NoReturn:
        """Poll for missing ConfigMaps. Restoring one changes no ToolService, so no event comes."""
        while True:
            await asyncio.sleep(_RELOAD_SECONDS)
            for broken in [resolved for resolved in self if not resolved.blobs_intact]:
                namespace, name = broken.service.namespace, broken.service.name
                with suppress(ClusterError):
                    resolved = await self._load(broken.service)
                    if resolved.stored != broken.stored and self.of(namespace).get(name) is broken:
                        self.put(namespace, name, resolved)

    async def _keep_pruning_index(self) -> NoReturn:
        while True:
            changed = self.next_change()
            if self.ranker.indexed:
                await self.ranker.keep_only(
                    [tool for resolved in self for tool in resolved.frozen or ()]
                )
            await changed.wait()
            await asyncio.sleep(_FORGET_SECONDS)


def _offered_by(services: Sequence[ResolvedService]) -> list[Tool]:
    return [tool for resolved in services for tool in resolved.offered]
