"""Helpers for asyncio tasks that several callers share, or that outlive their caller."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Coroutine, Hashable, Iterable
from contextvars import Context
from typing import Any, Generic, TypeVar

T = TypeVar("T")

_BATCH_SECONDS = 0.05
_MAX_ENTRIES = 50_000
_CLEAN_UP_SECONDS = 5.0


async def cancel_and_wait(tasks: Iterable[asyncio.Task[Any]]) -> None:
    """Cancel the tasks and wait until all have ended, even if the caller is cancelled meanwhile.

    asyncio delivers a cancellation once, and it is lost if a library catches it or clean-up code
    raises another error. A task that keeps running is therefore cancelled again.
    """
    pending, interruption = set(tasks), None
    while pending:
        for task in pending:
            task.add_done_callback(has_failed)
            task.cancel()
        try:
            _, pending = await asyncio.wait(pending, timeout=_CLEAN_UP_SECONDS)
        except asyncio.CancelledError as error:
            pending, interruption = {task for task in pending if not task.done()}, error
    if interruption:
        raise interruption


async def run_together(*coroutines: Coroutine[Any, Any, object]) -> None:
    """Run the coroutines until one ends or fails, then cancel the rest.

    Unlike a TaskGroup, this cancels a task again if it keeps running.
    """
    tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
    try:
        ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        await cancel_and_wait(tasks)
    for task in ended:
        task.result()


class Background:
    """A set of tasks that are cancelled when the set is closed.

    Unlike in a TaskGroup, one task's failure does not affect the others.
    """

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()
        self._closed = False

    def start(
        self, coroutine: Coroutine[Any, Any, T], context: Context | None = None
    ) -> asyncio.Task[T]:
        """Start a task. If closing has begun, the task is cancelled before it runs."""
        task = asyncio.create_task(coroutine, context=context)
        if self._closed:
            task.cancel()
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def wait(self, seconds: float) -> None:
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=seconds)

    async def aclose(self) -> None:
        self._closed = True
        await cancel_and_wait(self._tasks)


class SingleFlightCache(Generic[T]):
    """A cache in which concurrent requests for a key share one load.

    A value expires `seconds` after its load was requested. Failures are not cached.
    """

    def __init__(self, seconds: float, background: Background) -> None:
        # Not a TTLCache, whose lookups are slow: each tool call makes three lookups here.
        self._entries: OrderedDict[Hashable, tuple[float, asyncio.Task[T]]] = OrderedDict()
        self._not_started: dict[Hashable, asyncio.Task[T]] = {}
        self._seconds = seconds
        self._background = background

    def get_cached(self, key: Hashable) -> T | None:
        """Return the value if it is already loaded and has not expired, or else None."""
        task = self._lookup(key)
        return task.result() if task and task.done() and not has_failed(task) else None

    async def get(
        self, key: Hashable, load: Callable[[], Coroutine[Any, Any, T]], *, fresh: bool = False
    ) -> T:
        """Return the cached value, or load it.

        With `fresh`, the value comes from a load that starts after this call. Several callers may
        share that load.
        """
        earlier = self._lookup(key)
        task = self._not_started.get(key) if fresh else earlier
        if task is None or (task.done() and has_failed(task)):
            task = self._not_started[key] = self._background.start(self._load(key, load, earlier))
            task.add_done_callback(has_failed)
            self._store(key, task)
        return task.result() if task.done() else await asyncio.shield(task)

    def discard(self, key: Hashable) -> None:
        self._entries.pop(key, None)

    def _lookup(self, key: Hashable) -> asyncio.Task[T] | None:
        until, task = self._entries.get(key, (0.0, None))
        return task if time.monotonic() < until else None

    def _store(self, key: Hashable, task: asyncio.Task[T]) -> None:
        entries, now = self._entries, time.monotonic()
        entries.pop(key, None)
        while entries and (len(entries) >= _MAX_ENTRIES or next(iter(entries.values()))[0] <= now):
            entries.popitem(last=False)
        entries[key] = now + self._seconds, task

    async def _load(
        self, key: Hashable, load: Callable[[], Awaitable[T]], earlier: asyncio.Task[T] | None
    ) -> T:
        if earlier and not earlier.done():
            await asyncio.wait([earlier], timeout=_BATCH_SECONDS)
        self._not_started.pop(key, None)
        return await load()


def has_failed(task: asyncio.Future[Any]) -> bool:
    """Return whether a finished task was cancelled or raised an error.

    As a done callback, this also stops asyncio from logging an error that nobody awaited.
    """
    return task.cancelled() or task.exception() is not None
