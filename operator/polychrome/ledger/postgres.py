"""The driver for PostgreSQL."""

import os
import socket
import time
from contextlib import suppress
from typing import Any

import psycopg
from psycopg import errors
from psycopg.conninfo import conninfo_to_dict

from polychrome.api.errors import InvalidInput, LedgerBusy, LedgerError, LedgerFull
from polychrome.calls.audit import AuditEvent
from polychrome.ledger.drivers import BUSY, FULL

_NOW = "SELECT extract(epoch FROM clock_timestamp())::float8"
_READ = f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {_NOW}"
# One lock orders all writers, as the audit's chains need anyway. The server takes it from a
# replica that freezes while holding it. All is local to the transaction, so a pooler can be used.
_WRITE = f"""
    BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL synchronous_commit = on;
    SET LOCAL idle_in_transaction_session_timeout = '3s';
    SET LOCAL lock_timeout = '8s';
    SELECT pg_advisory_xact_lock(hashtext('polychrome.' || current_schema()));
    {_NOW}
"""


class PostgreSQL:
    errors: tuple[type[Exception], ...] = (psycopg.Error,)

    def __init__(self, url: str) -> None:
        try:
            given = conninfo_to_dict(url)
        except psycopg.Error:
            raise InvalidInput(
                "The ledger's URL is not valid. Write postgresql://USER:PASSWORD@HOST/DATABASE,"
                " with special characters percent-encoded."
            ) from None
        self._settings: dict[str, Any] = {
            "connect_timeout": 3,
            "application_name": "polychrome",
            **given,
        }
        self._connection: psycopg.Connection[Any] | None = None
        self.now = self.began = 0.0
        self.events: list[AuditEvent] = []
        self.full = False

    def connect(self) -> None:
        self._connection = psycopg.connect(
            autocommit=True, prepare_threshold=None, **self._settings
        )

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()

    def begin(self, *, writing: bool) -> None:
        assert self._connection
        self.began = time.monotonic()
        cursor = self._connection.execute(_WRITE if writing else _READ)
        while cursor.nextset():
            pass
        ((self.now,),) = cursor.fetchall()

    def take_room(self, size: int) -> bool:
        return not self.full

    def run(self, sql: str, *values: Any) -> list[Any]:
        assert self._connection
        cursor = self._connection.execute(sql.replace("?", "%s").encode(), values or None)
        return cursor.fetchall() if cursor.description else []

    def has_table(self, name: str) -> bool:
        ours = "SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = ?"
        return bool(self.run(ours, name))

    def interrupt(self) -> None:
        if connection := self._connection:
            with (
                suppress(OSError, psycopg.Error),
                socket.socket(fileno=os.dup(connection.fileno())) as link,
            ):
                link.shutdown(socket.SHUT_RDWR)

    def explain(self, error: Exception) -> LedgerError:
        match error:
            case errors.DiskFull():
                return LedgerFull(FULL)
            case errors.LockNotAvailable():
                return LedgerBusy(BUSY)
            case errors.InsufficientPrivilege() | errors.InvalidSchemaName():
                cause = "user may not do that. Let it own a schema, and create tables there"
            case errors.ReadOnlySqlTransaction():
                cause = "database is read-only. Connect to the primary"
            case psycopg.OperationalError() | errors.IdleInTransactionSessionTimeout():
                cause = "database is out of reach, or refuses the login. Check it and the URL"
            case _:
                cause = (
                    f"database failed (SQLSTATE {getattr(error, 'sqlstate', None)}). See its log"
                )
        return LedgerError(f"The ledger's {cause}.")
