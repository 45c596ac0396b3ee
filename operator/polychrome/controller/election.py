"""Leader election: only the replica that holds the Lease does any work.

Replicas never compare clocks. The leader stops two thirds of the Lease's duration after it began
its last successful renewal. Another replica takes over only after it has seen the Lease unchanged
for the whole duration. If the leader's process was paused meanwhile, `fence` stops it before its
next request, even if its timers have not fired yet.
"""

import asyncio
import logging
import secrets
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from polychrome.api.errors import ClusterError, Conflict, NotFound
from polychrome.api.model import Json
from polychrome.kube import leases
from polychrome.kube.cluster import Cluster
from polychrome.kube.resources import LEASES
from polychrome.runtime.tasks import run_together

log = logging.getLogger(__name__)

DETACHED = "`polychrome detach` has stopped this replica. Restart it to serve again."


class NotLeader(ClusterError):
    """This replica no longer holds the Lease, so it must not make requests."""


@dataclass(frozen=True)
class Election:
    """The settings for leader election: the Lease, its duration in seconds, and this replica."""

    name: str
    namespace: str | None
    replica: str
    duration: int = 15


class Elector:
    """Acquires, renews and releases the Lease for one replica."""

    def __init__(self, cluster: Cluster, election: Election) -> None:
        self.problem: str | None = "The Lease has not been read yet."
        """The last error in reading or writing the Lease, which would prevent a takeover."""
        self.detached = False
        """Whether a detach finished while this process ran. If so, it never leads again."""
        self._cluster = cluster
        self._name = election.name
        self._namespace = election.namespace or cluster.login.namespace
        # The random suffix separates two processes that were given the same name.
        self._identity = f"{election.replica}_{secrets.token_hex(4)}"
        self._duration = election.duration
        self._pause = min(2.0, election.duration / 7.5)
        self._deadline = 0.0
        self._first_holder: str | None = None
        self._holder = ""
        self._revision: str | None = None
        self._free_at: float | None = None

    @property
    def leading(self) -> bool:
        return time.monotonic() < self._deadline

    def fence(self) -> None:
        """Raise NotLeader unless this replica holds the Lease."""
        if not self.leading:
            raise NotLeader("This replica no longer holds the Lease.")

    async def lead(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Run `work` whenever this replica holds the Lease. Return only after a detach."""
        try:
            while not self.detached:
                await self._claim()
                if self.leading:
                    log.info("Leading, as %s.", self._identity)
                    await run_together(work(), self._renew_until_lost())
                    if not self._holder.startswith(leases.DETACHING):
                        log.warning("The Lease was not renewed in time. Standing by.")
                await asyncio.sleep(self._pause)
            log.info("%s", DETACHED)
        finally:
            await self._release()

    async def _renew_until_lost(self) -> None:
        while (left := self._deadline - time.monotonic()) > 0:
            with suppress(TimeoutError):
                async with asyncio.timeout(left):
                    await asyncio.sleep(self._pause)
                    await self._claim()

    async def _claim(self) -> None:
        """Acquire the Lease if it is free, or renew it if this replica holds it."""
        began, problem = time.monotonic(), None
        try:
            async with asyncio.timeout(self._duration / 3):
                if await self._write_if_ours():
                    self._deadline = began + self._duration * 2 / 3
                else:
                    self._deadline = 0.0
        except Conflict:
            pass
        except (ClusterError, TimeoutError) as error:
            problem = f"Lease {self._namespace}/{self._name}: {str(error) or 'No answer in time.'}"
            if problem != self.problem:
                log.error("%s", problem)
        self.problem = problem

    async def _write_if_ours(self) -> bool:
        try:
            lease = await self._cluster.get(self._path)
        except NotFound:
            self._first_holder = self._first_holder or ""
            # The holder of a deleted Lease may still be working, and needs time to recreate it.
            self._free_at = self._free_at or time.monotonic() + 1.5 * self._pause
            if not self.leading and time.monotonic() < self._free_at:
                return False
            body = {"metadata": {"name": self._name}, "spec": self._lease_spec({})}
            await self._cluster.create(LEASES.path(self._namespace), body)
            return True

        spec, revision = lease.get("spec", {}), lease["metadata"]["resourceVersion"]
        holder = self._holder = spec.get("holderIdentity") or ""
        if self._first_holder is None:
            self._first_holder = holder
        if holder.startswith(leases.DETACHED) and holder != self._first_holder:
            self.detached = True
            return False
        # A leader that releases the Lease also sets its duration to 1 s. If only the holder was
        # cleared, someone else edited the Lease, and the leader is still working.
        released = not holder and (self.leading or spec.get("leaseDurationSeconds", 1) == 1)
        released |= holder.startswith(leases.DETACHED)
        if holder != self._identity and not released:
            if revision != self._revision or self._free_at is None:
                self._revision = revision
                self._free_at = time.monotonic() + spec.get("leaseDurationSeconds", self._duration)
            if time.monotonic() < self._free_at:
                return False
        await self._update(lease, self._lease_spec(spec))
        return True

    def _lease_spec(self, spec: Json) -> Json:
        now = datetime.now(UTC).isoformat(timespec="microseconds")
        term: Json = {"renewTime": now, "leaseDurationSeconds": self._duration}
        if spec.get("holderIdentity") != self._identity:
            transitions = spec.get("leaseTransitions", -1) + 1
            term |= {"acquireTime": now, "leaseTransitions": transitions}
        return term | {"holderIdentity": self._identity}

    async def _release(self) -> None:
        """Release the Lease, so that the next leader need not wait. The work has stopped by now."""
        was_leading, self._deadline = self.leading, 0.0
        if was_leading:
            with suppress(ClusterError, TimeoutError):
                async with asyncio.timeout(2):
                    lease = await self._cluster.get(self._path)
                    if lease["spec"].get("holderIdentity") == self._identity:
                        await self._update(
                            lease, {"holderIdentity": None, "leaseDurationSeconds": 1}
                        )

    async def _update(self, lease: Json, spec: Json) -> None:
        unchanged = {"resourceVersion": lease["metadata"]["resourceVersion"]}
        await self._cluster.patch(self._path, {"metadata": unchanged, "spec": spec})

    @property
    def _path(self) -> str:
        return LEASES.path(self._namespace, self._name)
