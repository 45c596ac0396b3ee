"""One connection to the ledger, whose transactions run on a thread, off the event loop."""

import asyncio
import time
from collections.abc import Callable, Collection
from typing import Any, TypeAlias

from polychrome.api.errors import LedgerError, LedgerFull
from polychrome.ledger import audit, results, schema, taint
from polychrome.ledger.drivers import Driver, Partition
from polychrome.runtime.threads import WorkerThread

Operation: TypeAlias = Callable[[Driver], Any]


class Connection:
    """A driver and its thread. It reconnects after a failure."""

    def __init__(self, driver: Driver, *, migrating: bool) -> None:
        self._driver = driver
        self._migrating = migrating
        self._connected = False
        self._thread = WorkerThread("ledger")

    async def run(
        self,
        operations: list[Operation],
        writing: bool,
        within: Collection[Partition],
        seconds: float,
    ) -> list[Any]:
        """Run the operations in one transaction, and return their values."""
        # Otherwise a database that hangs would block the thread, and every call, forever.
        watchdog = asyncio.get_running_loop().call_later(seconds, self._driver.interrupt)
        try:
            return await self._thread.run(self._run, operations, writing, within)
        finally:
            watchdog.cancel()

    async def close(self) -> None:
        await self._thread.run(self._driver.close)
        self._thread.stop()

    def _run(
        self, operations: list[Operation], writing: bool, within: Collection[Partition]
    ) -> list[Any]:
        """Run a batch. If the ledger is full, free some space and try once more."""
        try:
            return self._transact(operations, writing, within)
        except LedgerFull:
            self._transact([results.free_space], True, ())
        self._driver.out_of_space = True
        try:
            return self._transact(operations, writing, within)
        finally:
            self._driver.out_of_space = False

    def _transact(
        self, operations: list[Operation], writing: bool, within: Collection[Partition]
    ) -> list[Any]:
        db = self._driver
        try:
            self._begin(writing, within)
            db.pending_events = []
            values = [operation(db) for operation in operations]
            taint.extend(db, db.pending_events)
            audit.flush(db)
            db.run("COMMIT")
        except Exception as error:
            self._connected = False
            db.close()
            if isinstance(error, db.errors):
                error = db.explain(error)
            raise error from None
        return values

    def _begin(self, writing: bool, within: Collection[Partition]) -> None:
        db, began = self._driver, time.monotonic()
        if self._connected:
            try:
                return _begin_checked(db, writing, within)
            except db.errors:
                # A quick failure means that the connection was closed while idle, so it is safe to
                # reconnect.
                if time.monotonic() - began > 1:
                    raise
                db.close()
        self._connect()
        return _begin_checked(db, writing, within)

    def _connect(self) -> None:
        db = self._driver
        db.connect()
        if schema.version_of(db) < (
            len(schema.STEPS) if self._migrating else schema.OLDEST_READABLE
        ):
            if not self._migrating:
                raise LedgerError(
                    "This database holds no ledger, or a ledger in an older format. A gateway of"
                    " this release migrates the ledger when it starts."
                )
            db.begin(writing=True)
            schema.migrate(db)
            db.run("COMMIT")
        self._connected = True


def _begin_checked(db: Driver, writing: bool, within: Collection[Partition]) -> None:
    """A newer replica may have migrated the ledger since we connected."""
    if writing:
        schema.check_supported(db.begin(writing=True, within=within, query=schema.VERSION))
    else:
        db.begin(writing=False)
