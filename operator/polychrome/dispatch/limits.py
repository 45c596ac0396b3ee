"""How fast a caller may call, and how many calls of one tool may run."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Hashable
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    asynccontextmanager,
    nullcontext,
)
from weakref import WeakValueDictionary

from polychrome.calls.outcomes import Outcome, Refusal
from polychrome.calls.request import Caller
from polychrome.calls.tiers import tier_of
from polychrome.catalog.resolved import ResolvedService
from polychrome.catalog.tool import Tool
from polychrome.runtime.token_bucket import TokenBuckets

_BURST_SECONDS = 2
_UNLIMITED = nullcontext(False)


class RateLimiter(TokenBuckets):
    """The limit on each caller's calls per second."""

    def __init__(self, per_second: float) -> None:
        super().__init__(per_second, max(1.0, per_second * _BURST_SECONDS))

    def charge(self, caller: Caller, *, peek: bool = False) -> None:
        if not self.take(caller.name, peek=peek):
            raise Refusal(
                Outcome.RATE_LIMITED,
                f"You may make {self._per_second:g} calls a second. Wait"
                f" {max(1, round(1 / self._per_second))}s, then try again.",
            )


class KeyedCounter:
    """Counts what is in progress for each key. A key with a count of zero takes no memory."""

    def __init__(self) -> None:
        self._counts: Counter[Hashable] = Counter()

    def of(self, key: Hashable) -> int:
        return self._counts.get(key, 0)

    def add(self, key: Hashable) -> None:
        self._counts[key] += 1

    def remove(self, key: Hashable) -> None:
        self._counts[key] -= 1
        if not self._counts[key]:
            del self._counts[key]

    def counting(self, key: Hashable) -> AbstractContextManager[None]:
        return _Counting(self, key)


class _Counting:
    """Counts one item for the length of a `with` block."""

    def __init__(self, counter: KeyedCounter, key: Hashable) -> None:
        self._counter, self._key = counter, key

    def __enter__(self) -> None:
        self._counter.add(self._key)

    def __exit__(self, *_: object) -> None:
        self._counter.remove(self._key)


class Quota(KeyedCounter):
    """A counter with a limit for each key."""

    def __init__(self, limit: int, refusal: str) -> None:
        super().__init__()
        self._limit = limit
        self._refusal = refusal.format(limit)

    def check(self, key: Hashable) -> None:
        if self.of(key) >= self._limit:
            raise Refusal(Outcome.RATE_LIMITED, self._refusal)


class _Slots:
    """The concurrency slots of one tool, and the queue for them."""

    def __init__(self) -> None:
        self.taken = 0
        self.queue = asyncio.Lock()
        self.freed = asyncio.Event()


class ConcurrencyLimiter:
    """Enforces each tool's `maxConcurrent`."""

    def __init__(self) -> None:
        self._slots: WeakValueDictionary[tuple[str, str], _Slots] = WeakValueDictionary()

    def slot(self, resolved: ResolvedService, tool: Tool) -> AbstractAsyncContextManager[bool]:
        """Hold a slot. The context's value says whether the call went through a queue."""
        limit = resolved.service.spec.settings_of(tool.tool).max_concurrent
        return _UNLIMITED if limit is None else self._queue_for(limit, resolved, tool)

    @asynccontextmanager
    async def _queue_for(
        self, limit: int, resolved: ResolvedService, tool: Tool
    ) -> AsyncIterator[bool]:
        settings = resolved.service.spec.settings_of(tool.tool)
        slots = self._slots.setdefault((resolved.service.metadata.uid, tool.tool), _Slots())
        try:
            async with asyncio.timeout(tier_of(settings).seconds), slots.queue:
                while slots.taken >= limit:
                    slots.freed.clear()
                    await slots.freed.wait()
        except TimeoutError:
            raise Refusal(
                Outcome.RATE_LIMITED,
                f"This tool runs {limit} at a time, and stayed busy. Try again.",
            ) from None
        slots.taken += 1
        try:
            yield True
        finally:
            slots.taken -= 1
            slots.freed.set()
