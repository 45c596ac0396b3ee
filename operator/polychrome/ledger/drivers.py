"""The interface that hides the differences between databases. All other SQL is portable."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple, Protocol

from polychrome.api.errors import LedgerError
from polychrome.calls.audit import AuditEvent


class Partition(NamedTuple):
    """The rows that a call's transactions may change: those of a namespace, and of a caller."""

    namespace: str
    caller: str


class Driver(Protocol):
    """One database connection, used by one thread."""

    errors: tuple[type[Exception], ...]
    max_connections: int
    """How many connections can usefully write at once."""
    position: str
    """The SQL function that finds its second argument in its first. It gives 0 for no match."""
    now: float
    """When the transaction began, on the clock that all users of the ledger share."""
    began: float
    """A time on this process's monotonic clock that is no later than `now`."""
    out_of_space: bool
    """The transaction is a second attempt, after the first ran out of space."""
    pending_events: list[AuditEvent]
    """The audit events that the transaction will store before it commits."""

    def connect(self) -> None: ...

    def close(self) -> None:
        """Close the connection, rolling back any open transaction."""

    def begin(
        self,
        *,
        writing: bool,
        long: bool = False,
        within: Collection[Partition] = (),
        query: str = "",
    ) -> Any:
        """Begin a transaction. A writer excludes all other writers, in any process.

        A writer that stays `within` some partitions need exclude only those who share a namespace
        or a caller with it. The database's timeouts do not apply to a `long` transaction.

        The one value that `query` selects is returned, which saves a round trip.
        """

    def run(self, sql: str, *values: Any) -> list[Any]:
        """A change that returns no rows may be sent, and fail, only with the next statement."""

    def stream(self, sql: str) -> Iterator[Any]:
        """Yield a query's rows, keeping only one row in memory at a time."""

    def has_table(self, name: str) -> bool: ...

    def reserve_space(self, size: int) -> bool:
        """Reserve `size` bytes for optional data. Return False if there is no space."""

    def interrupt(self) -> None:
        """Make the running statement fail. This is called from another thread."""

    def explain(self, error: Exception) -> LedgerError:
        """Return an error with the cause and the remedy, which never quotes the database."""


BUSY = "Another writer has locked the ledger. If this persists, end that writer's transaction."
FULL = "The ledger is full. Give it more room, or shorten the retention."
