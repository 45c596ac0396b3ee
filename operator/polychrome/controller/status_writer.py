"""Writing a computed status, with its blobs and its Event."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from polychrome.api.errors import ClusterError, ClusterUnreachable, Conflict, NotFound
from polychrome.api.model import Json
from polychrome.api.names import FINALIZER, HISTORY_ANNOTATION
from polychrome.api.status import FrozenVersion
from polychrome.api.toolservice import ToolService
from polychrome.calls import notices
from polychrome.catalog.draft import StatusDraft
from polychrome.catalog.events import event_for
from polychrome.catalog.history import annotation_for, catalogs_to_read, known_versions
from polychrome.catalog.status import is_heartbeat
from polychrome.controller.state import ServiceState, check_request_of, snapshot_of
from polychrome.kube import blobs, events, history, toolservices
from polychrome.kube.cluster import Cluster

log = logging.getLogger(__name__)

ATTEMPTS = 5


@dataclass(frozen=True)
class WriteResult:
    """The status that was computed, and the object's revision afterwards."""

    draft: StatusDraft
    revision: str
    written: bool
    """False if the write was skipped, because at most `lastCheckedAt` would have changed."""


class StatusWriter:
    """Reads a service, computes its status, stores blobs, writes the status and prunes blobs."""

    def __init__(self, cluster: Cluster, notify: Callable[[str], None] = lambda _: None) -> None:
        self._cluster = cluster
        self._notify = notify

    async def read(self, state: ServiceState) -> ToolService:
        """Read the service from the API server. Raise NotFound if it was deleted or recreated."""
        snapshot = state.snapshot
        fresh = await toolservices.read(self._cluster, snapshot.namespace, snapshot.name)
        if fresh.metadata.uid != snapshot.uid:
            raise NotFound(f"{fresh} was deleted and recreated.")
        return fresh

    async def update(
        self,
        state: ServiceState,
        decide: Callable[[StatusDraft], StatusDraft],
        *,
        checked: ToolService | None = None,
        every_version: bool = False,
    ) -> WriteResult | None:
        """Write the status that `decide` computes from a fresh read, and retry on a conflict.

        Write nothing and return None if the service is being deleted, or if it needs a newer check
        than the one made of `checked`.
        """
        # Without the lock, one writer could prune a blob that another is about to refer to.
        async with state.write_lock:
            for _ in range(ATTEMPTS):
                fresh = await self.read(state)
                state.update(snapshot_of(fresh))
                if fresh.deleting or (
                    checked and check_request_of(fresh) != check_request_of(checked)
                ):
                    return None
                try:
                    return await self._write(fresh, decide, every_version=every_version)
                except Conflict:
                    continue
        raise Conflict(f"{state} keeps changing.")

    async def _write(
        self, old: ToolService, decide: Callable[[StatusDraft], StatusDraft], *, every_version: bool
    ) -> WriteResult:
        resolved = await blobs.load_resolved(self._cluster, old, live=True)
        stored = {
            each.version: await history.read_catalog(self._cluster, old, each, resolved.stored)
            for each in catalogs_to_read(old, every=every_version)
        }
        now = datetime.now(UTC).replace(microsecond=0)
        start = StatusDraft(resolved, now, stored_catalogs=stored)
        # This is slow with thousands of tools, so it runs in a thread and delays no other check.
        draft = await asyncio.to_thread(decide, start)
        try:
            for blob in draft.blobs:
                await blobs.write(self._cluster, old, blob)
        except ClusterUnreachable:
            raise
        except ClusterError as error:
            log.warning("%s: a ConfigMap was not written: %s", old, error)
            draft = await asyncio.to_thread(decide, replace(start, storage_problem=str(error)))
        noted = [each for each in known_versions(old) or () if each.restored]
        old = await self._update_metadata(old, draft)
        if is_heartbeat(old.status, draft.status):
            return WriteResult(draft, old.metadata.resource_version, written=False)

        revision = await toolservices.write_status(self._cluster, old, draft.status)
        try:
            await self._report_change(old, draft)
        except ClusterError as error:
            log.warning("%s: the Event was not recorded: %s", old, error)
        restored = await self._adopt(old, noted)
        dropped = old.status.kept_refs - draft.status.kept_refs
        if restored or dropped or old.status.blob_refs != draft.status.blob_refs:
            await self.prune(draft.resolved.service)
        return WriteResult(draft, revision, written=True)

    async def _update_metadata(self, old: ToolService, draft: StatusDraft) -> ToolService:
        """Add the finalizer and update the history annotation, in one write.

        This precedes the status, so no backup has a version in use that the annotation lacks.
        """
        changes: Json = {}
        if FINALIZER not in old.metadata.finalizers:
            changes["finalizers"] = [*old.metadata.finalizers, FINALIZER]
        text = annotation_for(draft.resolved.service)
        if text not in (None, old.metadata.annotations.get(HISTORY_ANNOTATION)):
            changes["annotations"] = {HISTORY_ANNOTATION: text}
        if not changes:
            return old
        return await toolservices.update(self._cluster, old, {"metadata": changes})

    async def _adopt(self, service: ToolService, versions: Sequence[FrozenVersion]) -> bool:
        refs = [each.catalog_ref for each in versions if each.catalog_ref]
        try:
            await history.adopt(self._cluster, service, refs)
        except ClusterError as error:
            log.warning("%s: its restored ConfigMaps were not adopted: %s", service, error)
        return bool(refs)

    async def prune(self, service: ToolService) -> None:
        keep = () if service.deleting else service.status.kept_refs
        try:
            await blobs.prune(self._cluster, service, keep)
        except ClusterError as error:
            # The service owns the ConfigMaps, so at worst they are garbage-collected with it.
            log.warning("%s: old ConfigMaps were not deleted: %s", service, error)

    async def _report_change(self, old: ToolService, draft: StatusDraft) -> None:
        drift, before = draft.status.drift, old.status.drift
        # Notify only when the set of drifted tools changes. Some servers change their text in every
        # listing.
        if drift and not (before and before.replace(live_digest=drift.live_digest) == drift):
            self._notify(notices.of_drift(old, drift))
        if event := event_for(old.status, draft.status):
            level = logging.WARNING if event.warning else logging.INFO
            log.log(
                level,
                "%s: %s: %s",
                old,
                event.reason,
                event.message,
                extra={"reason": event.reason},
            )
            await events.record(self._cluster, old, event, draft.now)
