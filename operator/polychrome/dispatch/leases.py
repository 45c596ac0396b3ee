"""The leases on the records of writes that are being sent."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NoReturn

from polychrome.api.errors import LedgerError, ServiceUnavailable
from polychrome.api.names import Reason
from polychrome.calls.audit import AuditEvent
from polychrome.calls.writes import LEASE_SECONDS
from polychrome.dispatch.context import CallContext
from polychrome.ledger import writes
from polychrome.ledger.store import Ledger, partition_of
from polychrome.runtime.tasks import Background

log = logging.getLogger(__name__)

_RENEW_SECONDS = 1.0
_SEND_WITHIN = LEASE_SECONDS / 2


class Leases:
    """Renews this process's leases, and marks any write whose lease has run out as unknown."""

    def __init__(
        self, ledger: Ledger, background: Background, on_audit_event: Callable[[AuditEvent], None]
    ) -> None:
        self.unresolved_writes = 0
        self._ledger = ledger
        self._background = background
        self._on_audit_event = on_audit_event
        self._renewed_at: dict[CallContext, float] = {}
        self._renewing: set[CallContext] = set()
        background.start(self._keep())

    def hold(self, context: CallContext, since: float) -> None:
        self._renewed_at[context] = since
        if context.cancellation.disconnected:
            self.note_disconnect(context)

    def release(self, context: CallContext) -> None:
        self._renewed_at.pop(context, None)

    def check(self, context: CallContext) -> None:
        """Refuse to send a write whose lease may have run out.

        After a long pause, another replica may have marked the write as unknown, and a person may
        have resolved it.
        """
        age = time.monotonic() - self._renewed_at.get(context, 0)
        if context.journal.recorded and age > _SEND_WITHIN:
            raise ServiceUnavailable(Reason.TIMEOUT, "the call was held up for too long.")

    def note_disconnect(self, context: CallContext) -> None:
        """Record that a write's caller has left, so that its retry gets this write's result."""
        if context.journal.recorded:
            self._background.start(self._renew(context))

    async def _keep(self) -> NoReturn:
        while True:
            # Each is renewed apart, so that a namespace that is stuck costs no other its leases.
            for context in self._renewed_at.keys() - self._renewing:
                self._renewing.add(context)
                self._background.start(self._renew(context))
            with suppress(LedgerError):
                await self._recover()
            await asyncio.sleep(_RENEW_SECONDS)

    async def _renew(self, context: CallContext) -> None:
        began, disconnected = time.monotonic(), context.cancellation.disconnected
        renew = partial(writes.renew, id=context.id, disconnected=disconnected)
        try:
            with suppress(LedgerError):
                is_sending = await self._ledger.write(renew, partition_of(context.call))
                if is_sending and context in self._renewed_at:
                    self._renewed_at[context] = began
        finally:
            self._renewing.discard(context)

    async def _recover(self) -> None:
        overdue, self.unresolved_writes = await self._ledger.read(
            lambda db: (writes.overdue(db), writes.count_unresolved(db))
        )
        for event in await self._ledger.write(writes.recover) if overdue else ():
            log.warning("Call %s has an unknown outcome: its lease ran out.", event.id)
            self.unresolved_writes += 1
            self._on_audit_event(event)
