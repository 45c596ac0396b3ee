"""Batches operations into transactions.

Operations that arrive during one commit share the next. Each namespace has its own queue, so where
the database takes several connections, one namespace does not wait for another.
"""

import asyncio
import math
import time
from collections.abc import Callable, Coroutine
from typing import Any, NamedTuple, TypeVar

from polychrome.api.errors import LedgerBusy, LedgerError
from polychrome.ledger.connection import Connection, Operation
from polychrome.ledger.drivers import Driver, Partition

T = TypeVar("T")

_MAX_BATCH = 256
_GROW_PAUSE_SECONDS = 5


class _Job(NamedTuple):
    """A queued operation, and the future for its result."""

    operation: Operation
    writing: bool
    within: Partition | None
    done: asyncio.Future[Any]


class Database:
    """The queues of operations, and the connections that work them off."""

    def __init__(
        self, new_driver: Callable[[], Driver], *, migrating: bool, timeout: float
    ) -> None:
        self.problem: str | None = None
        """Why the last write failed, if it did."""
        first = new_driver()
        self._new_driver, self._migrating = new_driver, migrating
        self._timeout = timeout
        self._max_connections = first.max_connections
        self._idle = [Connection(first, migrating=migrating)]
        self._workers: set[asyncio.Task[None]] = set()
        self._upkeep: set[asyncio.Task[None]] = set()
        """The tasks that open another connection, or close one."""
        self._is_growing = False
        self._capped_until = 0.0
        """The database refused another connection, and is not asked again before this time."""
        self._queues: dict[str | None, list[_Job]] = {}
        self._running: set[str | None] = set()
        """The namespaces that have a transaction under way. Theirs run in order."""

    def read(
        self, operation: Callable[[Driver], T], within: Partition | None = None
    ) -> asyncio.Future[T]:
        return self._submit(operation, False, within)

    def write(
        self, operation: Callable[[Driver], T], within: Partition | None = None
    ) -> asyncio.Future[T]:
        """Run `operation`, and give its value once its changes are durable.

        `operation` must not raise, because other operations share its transaction. Unless it stays
        `within` a partition, it locks the whole ledger.
        """
        return self._submit(operation, True, within)

    async def close(self) -> None:
        while self._workers or self._upkeep:
            await asyncio.wait(self._workers | self._upkeep)
        for connection in self._idle:
            await connection.close()

    def _submit(
        self, operation: Operation, writing: bool, within: Partition | None
    ) -> asyncio.Future[Any]:
        job = _Job(operation, writing, within, asyncio.get_running_loop().create_future())
        namespace = within.namespace if within else None
        is_new = namespace not in self._queues and namespace not in self._running
        self._queues.setdefault(namespace, []).append(job)
        if is_new:
            self._add_worker()
        return job.done

    def _add_worker(self) -> None:
        if self._idle:
            self._workers.add(asyncio.create_task(self._work(self._idle.pop())))
        elif not self._is_growing and len(self._workers) < self._max_workers():
            self._is_growing = True
            self._start_upkeep(self._grow())

    def _max_workers(self) -> int:
        is_capped = time.monotonic() < self._capped_until
        return max(len(self._workers), 1) if is_capped else self._max_connections

    def _start_upkeep(self, work: Coroutine[Any, Any, None]) -> None:
        self._upkeep.add(task := asyncio.create_task(work))
        task.add_done_callback(self._upkeep.discard)

    async def _grow(self) -> None:
        """A new connection gets work only once it is open, since the database may have no more."""
        connection = Connection(self._new_driver(), migrating=self._migrating)
        try:
            await connection.run([], False, (), self._timeout)
        except LedgerError:
            self._capped_until = time.monotonic() + _GROW_PAUSE_SECONDS
            self._start_upkeep(connection.close())
        else:
            self._workers.add(asyncio.create_task(self._work(connection)))
        finally:
            self._is_growing = False

    async def _work(self, connection: Connection) -> None:
        try:
            while waiting := [each for each in self._queues if each not in self._running]:
                # With more namespaces than connections, some have to share a transaction.
                taken = waiting[: math.ceil(len(waiting) / self._max_workers())]
                self._running.update(taken)
                if len(taken) < len(waiting):
                    self._add_worker()
                error = await self._run(connection, self._take(taken))
                self._running.difference_update(taken)
                if error and not isinstance(error, LedgerBusy):
                    # What broke one connection has probably broken the others.
                    while self._idle:
                        self._start_upkeep(self._idle.pop().close())
                # A failure closes the connection, and its place may be gone. The last reconnects.
                if error and len(self._workers) > 1:
                    self._start_upkeep(connection.close())
                    break
            else:
                self._idle.append(connection)
        finally:
            self._workers.discard(asyncio.current_task())
        if self._queues.keys() - self._running:
            self._add_worker()

    def _take(self, namespaces: list[str | None]) -> list[_Job]:
        batch: list[_Job] = []
        for namespace in namespaces:
            if room := _MAX_BATCH - len(batch):
                jobs = self._queues.pop(namespace)
                batch += jobs[:room]
                if jobs[room:]:
                    self._queues[namespace] = jobs[room:]
        return batch

    async def _run(self, connection: Connection, batch: list[_Job]) -> Exception | None:
        """Run a batch, and return its error if it was not committed."""
        written = {job.within for job in batch if job.writing}
        within = [] if None in written else list(filter(None, written))
        operations = [job.operation for job in batch]
        try:
            values = await connection.run(operations, bool(written), within, self._timeout)
        except Exception as error:
            if written and isinstance(error, LedgerError):
                self.problem = str(error)
            for job in batch:
                if not job.done.cancelled():
                    job.done.set_exception(error)
            return error
        if written:
            self.problem = None
        for job, value in zip(batch, values, strict=True):
            if not job.done.cancelled():
                job.done.set_result(value)
        return None
