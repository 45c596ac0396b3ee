"""Limiting how many checks run at once.

With no limit, thousands of new services would compete for the CPU until they timed out, and would
pile up in memory behind a slow API server. With a fixed limit, a few hanging servers would hold
every concurrency slot. So a check gives up its slot once the process has been idle for a while,
waiting for that check's server. The check takes a slot again when the server answers, even if that
exceeds the limit.
"""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager

_SLOTS = 16
_IDLE_SECONDS = 0.05
_TICK_SECONDS = 0.02
_MAX_HOLD_SECONDS = 2.0


def _idle_clock() -> float:
    """Read a clock that advances only while this thread is not using the CPU."""
    return time.monotonic() - time.thread_time()


class Lane:
    """A first-in, first-out queue of checks with its own concurrency slots."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._taken = 0
        self._queue = asyncio.Lock()
        self._slot_freed = asyncio.Event()

    async def acquire(self) -> None:
        """Wait for a concurrency slot. The caller must `release` it."""
        async with self._queue:
            while self._taken >= _SLOTS:
                self._slot_freed.clear()
                await self._slot_freed.wait()
            self._taken += 1

    def release(self) -> None:
        self._taken -= 1
        self._slot_freed.set()

    @contextmanager
    def waiting_for_server(self) -> Iterator[None]:
        """Give up the caller's slot while its server is slow, and take it back on exit."""
        loop = asyncio.get_running_loop()
        began, idle_then = time.monotonic(), _idle_clock()
        released = False
        timer: asyncio.TimerHandle

        def release_if_idle(due: float) -> None:
            nonlocal timer, released
            now = time.monotonic()
            # A loop held up by threads or a CPU limit looks idle too, but its timers are late.
            idle = _idle_clock() - idle_then >= _IDLE_SECONDS and now - due < _TICK_SECONDS
            if idle or now - began > _MAX_HOLD_SECONDS:
                released = True
                self.release()
            else:
                timer = loop.call_later(_TICK_SECONDS, release_if_idle, now + _TICK_SECONDS)

        timer = loop.call_later(_IDLE_SECONDS, release_if_idle, began + _IDLE_SECONDS)
        try:
            yield
        finally:
            timer.cancel()
            self._taken += released
