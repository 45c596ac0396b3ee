"""The ledger, as the rest of Polychrome uses it."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import NoReturn, TypeVar

from polychrome.api import defaults
from polychrome.api.errors import InvalidInput, LedgerError
from polychrome.api.model import Json
from polychrome.calls.audit import Filter, format_time
from polychrome.calls.audit_totals import GroupBy, Totals
from polychrome.calls.request import Call
from polychrome.calls.verification import StoredCall
from polychrome.ledger import (
    account_connections,
    audit,
    audit_queries,
    console_sessions,
    delegations,
    pages,
    resource_links,
    rule_limits,
    schema,
    taint,
    writes,
)
from polychrome.ledger.database import Database
from polychrome.ledger.drivers import Driver, Partition
from polychrome.ledger.sqlite import SQLite
from polychrome.runtime.extras import importing_extra

log = logging.getLogger(__name__)

T = TypeVar("T")

_PRUNE_SECONDS = 60
_RETRY_SECONDS = 2
_WRITE_AGAIN_SECONDS = 0.25
_EVENTS_PER_COUNT = 50_000


@dataclass(frozen=True)
class Retention:
    """How long the ledger keeps things, and how much of them."""

    age: timedelta = defaults.AUDIT_RETENTION
    events: int = defaults.AUDIT_MAX_EVENTS
    """The most audit events of one namespace."""
    writes: timedelta = defaults.KEY_RETENTION
    """For ended writes and their idempotency keys. An unknown outcome is kept for `age`."""
    stored_bytes: int = defaults.MAX_STORED_BYTES
    """The most bytes of one caller's stored results and pages, and again of its arguments."""


def driver_for(url: str, *, read_only: bool) -> Driver:
    url = url.strip()
    if url.startswith(("postgresql://", "postgres://")):
        with importing_extra("postgres", "A PostgreSQL ledger"):
            from polychrome.ledger.postgres import PostgreSQL

        return PostgreSQL(url)
    path = url.removeprefix("sqlite:///")
    if path == url or path in ("", ":memory:"):
        raise InvalidInput("A ledger's URL is sqlite:///FILE, sqlite:////FILE or postgresql://….")
    return SQLite(Path(path), read_only=read_only)


def partition_of(call: Call) -> Partition:
    return Partition(call.scope.namespace, call.caller.name)


@asynccontextmanager
async def open_ledger(url: str, *, read_only: bool = False) -> AsyncIterator["Ledger"]:
    async with aclosing(Ledger(url, read_only=read_only)) as ledger:
        await ledger.check()
        yield ledger


class Ledger:
    """An open ledger. `read`, `write` and `query` each run a function in a transaction.

    `query` has its own connection, so that a slow one does not delay calls.
    """

    def __init__(self, url: str, *, read_only: bool) -> None:
        self._calls = Database(
            partial(driver_for, url, read_only=read_only), migrating=not read_only, timeout=12
        )
        self._queries = Database(
            partial(driver_for, url, read_only=True), migrating=False, timeout=60
        )
        self.read, self.write, self.query = self._calls.read, self._calls.write, self._queries.read

    @property
    def problem(self) -> str | None:
        return self._calls.problem

    async def check(self) -> None:
        await self._calls.read(schema.version_of)

    async def aclose(self) -> None:
        await self._queries.close()
        await self._calls.close()

    async def write_with_retries(
        self, operation: Callable[[Driver], T], within: Partition | None, seconds: float
    ) -> T:
        """Keep trying for `seconds`. A commit that seems to fail may have gone through."""
        give_up = time.monotonic() + seconds
        while True:
            try:
                return await self.write(operation, within)
            except LedgerError:
                if time.monotonic() >= give_up:
                    raise
            await asyncio.sleep(_WRITE_AGAIN_SECONDS)

    def tainted_by(self, call: Call) -> asyncio.Future[str | None]:
        return self._calls.read(partial(taint.tainted_by, call=call), partition_of(call))

    async def audit_namespaces(self) -> list[str]:
        return await self._queries.read(audit.namespaces)

    async def audit_page(self, namespace: str, wanted: Filter, after: int) -> Json:
        return await self._queries.read(lambda db: audit.page(db, namespace, wanted, after))

    async def stored_call(self, namespace: str, id: str) -> StoredCall | None:
        return await self._queries.read(lambda db: audit.stored_call(db, namespace, id))

    async def audit_top(
        self, namespace: str, wanted: Filter, by: GroupBy, limit: int
    ) -> list[Json]:
        """Count in short transactions, so that memory stays small and other queries get a turn."""
        start, end = await self._queries.read(partial(audit.chain, namespace=namespace))
        groups = partial(audit_queries.groups, namespace=namespace, filters=wanted, by=by)
        totals = Totals()
        for after in range(start.seq, end.seq, _EVENTS_PER_COUNT):
            last = min(after + _EVENTS_PER_COUNT, end.seq)
            for group in await self._queries.read(partial(groups, after=after, last=last)):
                totals.add(group)
        return totals.top(limit)

    async def prune(self, retention: Retention, now: datetime) -> None:
        def prune_batch(db: Driver) -> bool:
            taint.prune(db, now)
            pages.prune(db, now.timestamp())
            rule_limits.prune(db, now.timestamp())
            delegations.prune(db, now.timestamp())
            console_sessions.prune(db, now.timestamp())
            account_connections.prune(db, now.timestamp())
            resource_links.prune(db, now.timestamp())
            ages = retention.writes.total_seconds(), retention.age.total_seconds()
            more = writes.prune(db, now.timestamp(), *ages)
            return audit.prune(db, format_time(now - retention.age), retention.events) or more

        while await self.write(prune_batch):
            pass

    async def keep_pruning(self, retention: Retention) -> NoReturn:
        """Prune every minute, and more often after a failure, to detect that it is over."""
        pruned_at = -float(_PRUNE_SECONDS)
        while True:
            now = asyncio.get_running_loop().time()
            if self.problem or now - pruned_at >= _PRUNE_SECONDS:
                pruned_at, last_problem = now, self.problem
                try:
                    await self.prune(retention, datetime.now(UTC))
                except LedgerError as error:
                    if str(error) != last_problem:
                        log.error("%s", error)
            await asyncio.sleep(_RETRY_SECONDS)
