"""Limits on the size and memory of the responses that are read."""

from functools import partial

import aiohttp

from polychrome.api.json_size import VALUE_BYTES
from polychrome.catalog.limits import KIB, MAX_VALUES, MIB
from polychrome.net.client import next_chunk
from polychrome.runtime.memory import MemoryBudget, Reservation


class ResponseTooLarge(Exception):
    """Reading stopped at a limit, which the message names."""


class Stalled(ResponseTooLarge):
    """A large response was evicted, because it had stalled and its memory was needed."""


def response_budget(total: int) -> MemoryBudget:
    """Create the budget for all the responses that are in memory at once."""
    return MemoryBudget(total, small=256 * KIB)


class ReadLimit:
    """A limit on the bytes read. With a reservation, reading also waits for memory to be free."""

    def __init__(self, limit: int, reservation: Reservation | None = None) -> None:
        self.used = 0
        self.limit = limit
        self.reservation = reservation
        self._evicted = False

    async def next_chunk(self, response: aiohttp.ClientResponse) -> bytes:
        """Read the next chunk, which is empty at the end of the body.

        Bytes are counted after decompression, so that a gzip bomb cannot exceed the limit.
        """
        reservation = self.reservation
        if reservation and reservation.counted:
            reservation.evict = partial(self._evict, response)
        try:
            chunk = await next_chunk(response)
        finally:
            if reservation:
                reservation.evict = None
            if self._evicted:
                raise Stalled("stalled while its memory was needed for other answers") from None
        self.count(len(chunk))
        if reservation and chunk:
            await reservation.grow(len(chunk))
        return chunk

    def count(self, size: int) -> None:
        self.used += size
        if self.used > self.limit:
            size_text = (
                f"{self.limit // MIB} MiB" if self.limit >= MIB else f"{self.limit // KIB} KiB"
            )
            raise ResponseTooLarge(f"over the limit of {size_text}")

    async def reserve_for_parsing(self, values: int, size: int = 0) -> None:
        """Wait for the memory to parse this many JSON values, plus `size` bytes."""
        if values > MAX_VALUES:
            raise ResponseTooLarge(f"over the limit of {MAX_VALUES:,} JSON keys and values")
        if self.reservation:
            await self.reservation.grow(values * VALUE_BYTES + size)

    def has_room(self, size: int) -> bool:
        return self.reservation is None or self.reservation.has_room(size)

    def restart(self) -> None:
        """Reset the count, and release the memory that was reserved so far."""
        self.used, self._evicted = 0, False
        if self.reservation:
            self.reservation.release()

    async def read(self, response: aiohttp.ClientResponse) -> bytes:
        chunks = []
        while chunk := await self.next_chunk(response):
            chunks.append(chunk)
        return b"".join(chunks)

    def _evict(self, response: aiohttp.ClientResponse) -> None:
        self._evicted = True
        response.close()
