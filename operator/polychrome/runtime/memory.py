"""A memory budget that stops one caller or server from using up the memory of the others."""

import asyncio
import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable
from typing import Self

_MIB = 2**20
_LIGHT_OWNER_BYTES = 2 * _MIB
"""An owner that holds no more than this may continue when the budget is full."""
_SECONDS_PER_MIB = 2.0
"""A transfer that is slower than this counts as stalled."""
_RECHECK_SECONDS = 0.1


class Reservation:
    """The memory that one request or response holds in a MemoryBudget."""

    __slots__ = ("_budget", "_next_checkpoint", "evict", "growing", "owner", "size", "stalls_at")

    def __init__(self, budget: "MemoryBudget", owner: Hashable) -> None:
        self.owner = owner
        self.size = 0
        self.growing = True
        self.stalls_at = math.inf
        """When the reservation counts as stalled, unless it makes progress first."""
        self.evict: Callable[[], None] | None = None
        """Aborts the transfer if it has stalled and its memory is needed."""
        self._budget = budget
        self._next_checkpoint = 0

    @property
    def counted(self) -> bool:
        """Whether the reservation is large enough to count against the budget."""
        return self.size > self._budget.small

    async def grow(self, size: int) -> None:
        """Wait until there is room for `size` more bytes."""
        if self.size + size <= self._budget.small:
            self.size += size
            return
        self.growing = True
        if await self._budget.acquire(self, size) or self.size >= self._next_checkpoint:
            self._next_checkpoint = self.size + _MIB
            self.stalls_at = time.monotonic() + _SECONDS_PER_MIB

    def has_room(self, size: int) -> bool:
        """Return whether growing by `size` bytes would surely not wait."""
        return self._budget.fits(self, size)

    def stop_growing(self, evict: Callable[[], None] | None = None) -> None:
        """Mark the reservation as fully grown.

        Pass `evict` if the data is now being sent. The reservation then counts as stalled if
        sending takes too long for its size.
        """
        self.growing, self.evict = False, evict
        allowed = _SECONDS_PER_MIB * (1 + self.size / _MIB)
        self.stalls_at = time.monotonic() + allowed if evict else math.inf

    def release(self) -> None:
        self._budget.release(self)
        self.size = self._next_checkpoint = 0
        self.stalls_at, self.evict = math.inf, None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()


class MemoryBudget:
    """A limit on the memory that reservations hold, in total and for each owner.

    A reservation waits to grow while its owner holds its share, which is half of `total`, or while
    all owners together hold `total`. Even then, the largest active reservation may grow, so that
    some transfer always finishes.

    A reservation of up to `small` bytes is not counted. When the budget is full, stalled
    reservations are evicted to make room for waiting ones.
    """

    def __init__(self, total: int, small: int) -> None:
        self.small = small
        self._total = total
        self._share = total // 2
        self._used = 0
        self._by_owner: Counter[Hashable] = Counter()
        self._counted: dict[Reservation, int] = {}
        self._waiting: dict[Reservation, tuple[int, asyncio.Future[None]]] = {}
        self._recheck: asyncio.TimerHandle | None = None

    def reservation(self, owner: Hashable) -> Reservation:
        return Reservation(self, owner)

    async def acquire(self, reservation: Reservation, size: int) -> bool:
        """Grow `reservation` by `size` bytes, and return whether it had to wait."""
        self._add(reservation, 0)
        stalls_at, reservation.stalls_at = reservation.stalls_at, math.inf
        if self.fits(reservation, size) or self.fits(reservation, size, *self._exemptions()):
            self._add(reservation, size)
            reservation.stalls_at = stalls_at
            return False
        granted = asyncio.get_running_loop().create_future()
        self._waiting[reservation] = size, granted
        self._recheck_soon()
        try:
            await granted
        finally:
            self._waiting.pop(reservation, None)
        return True

    def release(self, reservation: Reservation) -> None:
        if reservation in self._counted:
            self._forget(reservation)
            # Another task may still be waiting to grow it, for a call that has since ended.
            if (waiting := self._waiting.pop(reservation, None)) and not waiting[1].done():
                waiting[1].set_result(None)
            self._grant()

    def _add(self, reservation: Reservation, size: int) -> None:
        reservation.size += size
        more = reservation.size - self._counted.get(reservation, 0)
        self._counted[reservation] = reservation.size
        self._used += more
        self._by_owner[reservation.owner] += more

    def _forget(self, reservation: Reservation) -> None:
        size = self._counted.pop(reservation)
        self._used -= size
        self._by_owner[reservation.owner] -= size
        if not self._by_owner[reservation.owner]:
            del self._by_owner[reservation.owner]

    def fits(
        self,
        reservation: Reservation,
        size: int,
        share_exempt: Collection[Reservation] = (),
        total_exempt: Reservation | None = None,
    ) -> bool:
        own, used = self._by_owner[reservation.owner] + size, self._used + size
        light = own <= _LIGHT_OWNER_BYTES and used <= 2 * self._total
        return (own <= self._share or reservation in share_exempt) and (
            used <= self._total or light or reservation is total_exempt
        )

    def _exemptions(self) -> tuple[set[Reservation], Reservation | None]:
        """Return the reservations that may exceed their share, and the one that may exceed `total`.

        A reservation is active if it is growing and has not stalled. Each owner's largest active
        reservation may exceed the share, unless the owner's inactive reservations hold over a
        quarter of the share. The largest of these may also exceed the total, unless the inactive
        memory and that of the owners without an exemption already exceed it.
        """
        now, active = time.monotonic(), defaultdict(list)
        for reservation in self._counted:
            if reservation.growing and now < reservation.stalls_at:
                active[reservation.owner].append(reservation)
        share_exempt, inactive = [], self._used
        for owner, reservations in active.items():
            size = sum(reservation.size for reservation in reservations)
            if self._by_owner[owner] - size <= self._share // 4:
                share_exempt.append(max(reservations, key=_size))
                inactive -= size
        has_room = share_exempt and inactive <= self._total
        return set(share_exempt), max(share_exempt, key=_size) if has_room else None

    def _grant(self) -> None:
        """Wake each waiting reservation that now fits."""
        if not self._waiting:
            return
        share_exempt, total_exempt = self._exemptions()
        for reservation, (size, granted) in list(self._waiting.items()):
            if not granted.done() and self.fits(reservation, size, share_exempt, total_exempt):
                self._add(reservation, size)
                granted.set_result(None)

    def _recheck_soon(self) -> None:
        def recheck() -> None:
            self._recheck = None
            self._evict_stalled()
            self._grant()
            self._recheck_soon()

        if self._waiting and self._recheck is None:
            self._recheck = asyncio.get_running_loop().call_later(_RECHECK_SECONDS, recheck)

    def _evict_stalled(self) -> None:
        """Evict stalled reservations, starting with the owners that hold the most.

        Room is made only for a waiting reservation that is within its owner's share.
        """
        now, own = time.monotonic(), self._by_owner
        wanted = [
            n
            for reservation, (n, _) in self._waiting.items()
            if own[reservation.owner] + n <= self._share
        ]
        stalled = [
            reservation
            for reservation in self._counted
            if reservation.evict and now >= reservation.stalls_at
        ]
        for reservation in sorted(
            stalled, key=lambda each: (own[each.owner], each.size), reverse=True
        ):
            if wanted and reservation.evict and self._used + max(wanted) > self._total:
                self._forget(reservation)
                reservation.evict()


def _size(reservation: Reservation) -> int:
    return reservation.size
