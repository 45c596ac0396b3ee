"""Reconciling one service: check its server, compute the next status, and write it."""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

import anyio

from polychrome.api.credentials import Headers
from polychrome.api.errors import Conflict, NotFound, ObjectTooLarge
from polychrome.api.toolservice import ToolService
from polychrome.catalog.descriptors import Catalog, describe_tools
from polychrome.catalog.features import with_features
from polychrome.catalog.limits import MAX_LISTING_BYTES, MIB
from polychrome.catalog.messages import OBJECT_TOO_LARGE
from polychrome.catalog.observations import Failed, Listed, Observation
from polychrome.catalog.status import next_status, with_gates
from polychrome.connector.listing import Listing
from polychrome.controller.checker import Checker
from polychrome.controller.classification import ClassificationWorker
from polychrome.controller.compute import compute
from polychrome.controller.heartbeats import Heartbeats
from polychrome.controller.pacing import Lane
from polychrome.controller.state import LastReconciled, ServiceState, snapshot_of
from polychrome.controller.status_writer import ATTEMPTS, StatusWriter
from polychrome.kube import blobs, toolservices
from polychrome.kube.cluster import Cluster
from polychrome.net.read_limits import ReadLimit, response_budget


class Reconciler:
    """Runs a service's check and records the result, or cleans up after a deleted service."""

    def __init__(
        self,
        cluster: Cluster,
        checker: Checker,
        heartbeats: Heartbeats,
        classification_worker: ClassificationWorker | None = None,
        notify: Callable[[str], None] = lambda _: None,
    ) -> None:
        self._cluster = cluster
        self._checker = checker
        self._memory = response_budget(32 * MIB)
        self._heartbeats = heartbeats
        self._classification_worker = classification_worker
        self._status_writer = StatusWriter(cluster, notify)

    async def reconcile(self, state: ServiceState, lane: Lane) -> None:
        """Check the service and record the result. Raises NotFound once the object is gone."""
        self._cluster.fence()
        service = state.service
        if service.deleting or state.maybe_gone:
            await self._finalize_if_deleting(state)
        if state.gated_generation not in (None, service.metadata.generation):
            # Apply an edit's new gates before the check, which may hang.
            await self._status_writer.update(state, with_gates)
            state.gated_generation = service.metadata.generation
        if state.check_requested:
            return

        with self._memory.reservation(service.metadata.uid) as reservation:
            read_limit = ReadLimit(MAX_LISTING_BYTES, reservation)
            with anyio.CancelScope() as state.cancel_scope:
                result, headers = await self._checker.check(
                    service, state.negotiated, lane, read_limit
                )
            state.cancel_scope = None
            reservation.stop_growing()
            if state.check_requested:
                return
            await self._apply_result(state, service, result, headers)
        last = state.last_reconciled
        failed = last and not last.ready and not service.spec.suspend
        state.failures = state.failures + 1 if failed and not state.check_requested else 0

    async def _apply_result(
        self,
        state: ServiceState,
        service: ToolService,
        result: Listing | Failed,
        headers: Headers,
    ) -> None:
        state.negotiated = None if isinstance(result, Failed) else result.negotiated
        fingerprint = result if isinstance(result, Failed) else result.fingerprint
        if not await self._unchanged(state, fingerprint):
            seen = await _interpret(result, headers)
            try:
                await self._record(state, service, seen, fingerprint)
            except ObjectTooLarge:
                await self._record(state, service, OBJECT_TOO_LARGE, fingerprint)
        elif state.last_reconciled and state.last_reconciled.healthy:
            self._heartbeats.note(state, datetime.now(UTC).replace(microsecond=0))

    async def _finalize_if_deleting(self, state: ServiceState) -> None:
        """If the service is being deleted, clean up, remove the finalizer and raise NotFound."""
        for _ in range(ATTEMPTS):
            fresh = await self._status_writer.read(state)
            if not fresh.deleting:
                state.update(snapshot_of(fresh))
                return
            async with state.write_lock:
                await self._status_writer.prune(fresh)
            with suppress(Conflict):
                await toolservices.remove_finalizer(self._cluster, fresh)
                raise NotFound(f"{fresh} is deleted.")
        raise Conflict(f"{state} keeps changing.")

    async def _unchanged(self, state: ServiceState, fingerprint: object) -> bool:
        """Whether the object, its blobs and the check's result are the same as last time.

        If so, `next_status` can be skipped, because it is a pure function of them.
        """
        last_reconciled = state.last_reconciled
        return (
            last_reconciled is not None
            and last_reconciled.revision == state.snapshot.resource_version
            and last_reconciled.result == fingerprint
            and last_reconciled.blobs is not None
            and await blobs.all_intact(
                self._cluster, state.snapshot.namespace, last_reconciled.blobs
            )
        )

    async def _record(
        self, state: ServiceState, checked: ToolService, seen: Observation, fingerprint: object
    ) -> None:
        self._heartbeats.drop(state)
        state.last_reconciled = None
        model = self._classification_worker.model if self._classification_worker else None
        decide = partial(next_status, observation=seen, classifier=model)
        redacted = isinstance(seen, Listed) and bool(seen.catalog.redacted)
        recorded = await self._status_writer.update(
            state, decide, checked=checked, every_version=redacted
        )
        if recorded is None:
            return
        draft, resolved = recorded.draft, recorded.draft.resolved
        # A ConfigMap that is awaited can appear with no change to the service or to its server.
        awaits_catalog = draft.status.observed_version != checked.spec.version and (
            draft.status.history or checked.spec.catalog_digests
        )
        must_recompute = draft.storage_problem or awaits_catalog or not resolved.blobs_intact
        refs = None if must_recompute else draft.status.blob_refs
        healthy = bool(draft.status.healthy)
        state.last_reconciled = LastReconciled(
            recorded.revision, fingerprint, healthy, resolved.service.ready, refs
        )
        if resolved.frozen is not None:
            state.gated_generation = checked.metadata.generation
        if not recorded.written and healthy:
            self._heartbeats.note(state, draft.now)
        if self._classification_worker and resolved.unclassified:
            self._classification_worker.start(state, urgently=recorded.written)


async def _interpret(result: Listing | Failed, headers: Headers) -> Observation:
    if isinstance(result, Failed):
        return result

    def describe() -> Catalog:
        tools = describe_tools(result.tools, headers.redact)
        return with_features(tools, result.features, headers.redact)

    catalog = await compute(result.size, describe)
    return Listed(result.url, catalog, result.skipped_remotes, result.negotiated.features)
