"""Records whether the result of a write with no key reached its caller.

A result counts as missed until the ledger says otherwise, and the ledger is told so only once the
client has read it. A record that is late or lost therefore causes a replay, never a second run.
"""

import asyncio
from contextlib import suppress
from functools import partial

from polychrome.api.errors import LedgerError
from polychrome.ledger import writes
from polychrome.ledger.drivers import Partition
from polychrome.ledger.store import Ledger
from polychrome.runtime.tasks import Background, has_failed
from polychrome.runtime.transfer import RESET_SECONDS, Delivery

_FLUSH_SECONDS = 0.05
_CLOSE_SECONDS = 2.0


class DeliveryRecorder:
    """Tells the ledger which results were read. Where it can, it shares another write's commit."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._acknowledged: dict[str, Partition] = {}
        """The writes whose results the client's host has, though the client may not read them."""
        self._unrecorded: dict[Partition, set[str]] = {}
        """The writes whose results were read."""
        self._timer: asyncio.TimerHandle | None = None
        self._corrections = Background()

    def note(self, within: Partition, write_id: str, delivery: Delivery) -> None:
        match delivery:
            case Delivery.ACKNOWLEDGED:
                self._acknowledged[write_id] = within
            case Delivery.READ:
                self.confirm(write_id)
            case Delivery.MISSED:
                self._acknowledged.pop(write_id, None)
                self._unrecorded.get(within, set()).discard(write_id)
                self._corrections.start(self._record_missed(within, write_id))

    def confirm(self, write_id: str) -> None:
        """Count a write's result as read, if this process saw it acknowledged and not missed."""
        if within := self._acknowledged.pop(write_id, None):
            self._unrecorded.setdefault(within, set()).add(write_id)
            later = asyncio.get_running_loop().call_later
            self._timer = self._timer or later(_FLUSH_SECONDS, self._flush_all)

    def flush(self, within: Partition) -> None:
        """Queue a partition's records now, to share the transaction of whatever is queued next."""
        for write_id in self._unrecorded.pop(within, ()):
            note = partial(writes.note_delivery, id=write_id, whole=True)
            self._ledger.write(note, within).add_done_callback(has_failed)

    async def aclose(self) -> None:
        self._flush_all()
        await self._corrections.wait(_CLOSE_SECONDS)
        await self._corrections.aclose()

    def _flush_all(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None
        for within in list(self._unrecorded):
            self.flush(within)

    async def _record_missed(self, within: Partition, write_id: str) -> None:
        """This is retried, since a reset may come after the result was recorded as read."""
        note = partial(writes.note_delivery, id=write_id, whole=False)
        with suppress(LedgerError):
            await self._ledger.write_with_retries(note, within, RESET_SECONDS)
