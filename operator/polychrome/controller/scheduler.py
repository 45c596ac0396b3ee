"""Scheduling the checks of all services."""

import asyncio
import logging
import time
from contextvars import Context

import anyio

from polychrome.api.errors import ClusterError, NotFound
from polychrome.catalog.timing import next_check_in
from polychrome.controller.metrics import Metrics
from polychrome.controller.pacing import Lane
from polychrome.controller.reconcile import Reconciler
from polychrome.controller.state import ServiceState, WatchEvent
from polychrome.runtime import logs
from polychrome.runtime.tasks import Background

log = logging.getLogger(__name__)


class Scheduler:
    """Starts each service's check when it is due, or immediately after an edit.

    A service never has two checks running at once, and a hanging server delays no other service.
    """

    def __init__(self, reconciler: Reconciler, metrics: Metrics) -> None:
        self.listed = asyncio.Event()
        """Set after the initial list. Routine checks wait for it, so as not to slow that list."""
        self._reconciler = reconciler
        self._metrics = metrics
        self._stopped = False
        self._checks = Background()
        self._states: dict[str, ServiceState] = {}
        # Between checks a service has only a timer. A sleeping task would take more memory.
        self._next: dict[ServiceState, asyncio.TimerHandle | asyncio.Task[None]] = {}
        # A person is waiting for the check after an edit, so that check has its own queue.
        self._urgent = Lane("urgent")
        self._routine = Lane("routine")

    def services(self) -> list[ServiceState]:
        return list(self._states.values())

    def seen(self, event: WatchEvent) -> None:
        if self._stopped:
            return
        snapshot = event.snapshot
        if state := self._states.get(snapshot.uid):
            state.update(snapshot)
            if state.checked and not event.checked:
                # This also covers a status or finalizer that someone removed.
                state.request_check()
        else:
            state = self._states[snapshot.uid] = ServiceState(snapshot, self._run_now)
            state.gated_generation = event.gated_generation
            state.failures = int(event.failing and event.checked)
            state.check_requested = not event.checked
            self._schedule(state)
        state.checked, state.health = event.checked, event.health

    def deleted(self, uid: str) -> None:
        if state := self._states.pop(uid, None):
            self._next.pop(state).cancel()

    def relisting(self, namespace: str | None) -> None:
        """Note that the watch is listing again, and so may have missed deletions."""
        for state in self._states.values():
            if namespace in (None, state.snapshot.namespace):
                state.maybe_gone = True

    async def stop(self) -> None:
        self._stopped = True
        for uid in list(self._states):
            self.deleted(uid)
        await self._checks.aclose()

    def _schedule(self, state: ServiceState) -> None:
        if state.check_requested:
            return self._start(state)
        snapshot = state.snapshot
        delay = next_check_in(snapshot.uid, snapshot.interval, state.failures, time.time())
        # An inherited context would keep the watch event that led to this timer in memory.
        later = asyncio.get_running_loop().call_later
        self._next[state] = later(delay, self._start, state, context=Context())
        return None

    def _run_now(self, state: ServiceState) -> None:
        timer = self._next.get(state)
        if timer and not isinstance(timer, asyncio.Task):
            timer.cancel()
            self._start(state)

    def _start(self, state: ServiceState) -> None:
        self._next[state] = self._checks.start(self._check(state), Context())

    async def _check(self, state: ServiceState) -> None:
        lane = await self._acquire_slot(state)
        logs.subject.set({"namespace": state.snapshot.namespace, "name": state.snapshot.name})
        state.check_requested = False
        try:
            await self._reconciler.reconcile(state, lane)
        except NotFound:
            self._states.pop(state.snapshot.uid, None)
            self._next.pop(state, None)
        except ClusterError as error:
            state.failures += 1
            log.warning("%s: will try again: %s", state, error)
        except Exception:
            state.failures += 1
            log.exception("%s: the check failed unexpectedly", state)
        finally:
            lane.release()
            state.cancel_scope = None
        if state in self._next:
            self._schedule(state)

    async def _acquire_slot(self, state: ServiceState) -> Lane:
        """Wait for a concurrency slot. A routine check moves to the urgent lane on an edit."""
        if not state.check_requested:
            with anyio.CancelScope() as state.cancel_scope:
                await self.listed.wait()
                return await self._acquire(self._routine)
        return await self._acquire(self._urgent)

    async def _acquire(self, lane: Lane) -> Lane:
        due = time.monotonic()
        await lane.acquire()
        self._metrics.queue_lag.labels(lane.name).observe(time.monotonic() - due)
        return lane
