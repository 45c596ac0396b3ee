"""The driver for PostgreSQL."""

import os
import re
import socket
import ssl
import time
import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import psycopg
from psycopg import errors, pq
from psycopg.adapt import Transformer
from psycopg.conninfo import conninfo_to_dict

from polychrome.api.errors import InvalidInput, LedgerBusy, LedgerError, LedgerFull
from polychrome.calls.audit import AuditEvent
from polychrome.ledger.drivers import BUSY, FULL, Partition

_NOW = "SELECT extract(epoch FROM clock_timestamp())::float8"
_READ = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;"
# If a replica hangs while holding a lock, the idle timeout releases it. Every setting is local to
# the transaction, so a connection pooler can be used.
_WRITE = """
    BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL synchronous_commit = on;
    SET LOCAL idle_in_transaction_session_timeout = '3s';
    SET LOCAL lock_timeout = '8s';
"""
_LEDGER = "hashtext('polychrome.' || current_schema())"
_CHANGE = re.compile(r"(INSERT|UPDATE|DELETE) (?!.*RETURNING)", re.DOTALL)
_MAX_UNSENT_BYTES = 2**20
_NO_TIMEOUTS = "SET LOCAL idle_in_transaction_session_timeout = 0; SET LOCAL statement_timeout = 0"

_CA_REMEDY = "Name its CA with sslrootcert=FILE in the URL, or with the chart's gateway.ledgerCa"
# A failure to connect has no SQLSTATE, so it is recognised by its text. That text is never shown,
# because it may quote the URL.
_CONNECTION_FAILURES = {
    "root certificate file": f"CA file is missing or holds no PEM certificate. {_CA_REMEDY}",
    "certificate verify failed": (
        f"database has a certificate that has expired, or is from an unknown CA. {_CA_REMEDY}"
    ),
    "does not match host name": (
        "database has a certificate for another name. Use that name as the URL's host"
    ),
    "does not support SSL": "database offers no TLS, which sslmode asks for. Turn it on there",
    "weak sslmode": "URL has sslrootcert=system, which needs sslmode=verify-full. Add that",
    "private key file": "client key cannot be used. Check sslkey, and that only its owner reads it",
    "valid client certificate": "database requires a client certificate. Add sslcert and sslkey",
    "no password supplied": "database requires a password. Put it in the URL",
    "authentication failed": "database refuses the user or the password. Check them in the URL",
    "pg_hba.conf": (
        "database does not accept this user from this address, or only with TLS. Check its"
        " pg_hba.conf and the URL's sslmode"
    ),
    "too many": "database has no free connections. Raise its max_connections",
    'role "': "user does not exist, or may not log in. Check it in the URL",
    "permission denied for database": "user may not connect to that database. Grant it CONNECT",
    "does not exist": "database does not exist on that server. Create it, or check the URL",
    "connection slots": "database has no free connections. Raise its max_connections",
    "the database system is": "database is unreachable while it starts or stops. Try again",
    "resolve host": "database is unreachable: its host's name is unknown. Check the URL",
    "Connection refused": "database is unreachable: nothing listens there. Check it and the URL",
    "timeout expired": "database is unreachable: it does not answer. Check it and the network",
    "SSL error": "database failed the TLS handshake. See its log",
    " value: ": "URL gives a setting a value that libpq does not know. Check sslmode and the rest",
}


def with_system_cas(given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the connection settings, with the system's CAs if verify-full names no CA.

    By default, libpq looks only in ~/.postgresql. Its `sslrootcert=system` finds no CAs either,
    because the OpenSSL in psycopg's wheel was built with other paths.
    """
    root = given.get("sslrootcert") or os.environ.get("PGSSLROOTCERT")
    mode = given.get("sslmode") or os.environ.get("PGSSLMODE")
    own = Path(os.path.expanduser("~/.postgresql/root.crt"))  # noqa: PTH111  # HOME may be unset.
    unnamed = not (root or given.get("service") or os.access(own, os.F_OK))
    if (root == "system" and mode in (None, "verify-full")) or (unnamed and mode == "verify-full"):
        bundle = ssl.get_default_verify_paths().cafile or "system"
        return {**given, "sslmode": "verify-full", "sslrootcert": bundle}
    return dict(given)


def _locks(within: Collection[Partition]) -> str:
    """Every transaction takes its locks in the same order, so that none can deadlock."""
    if not within:
        return f"SELECT pg_advisory_xact_lock({_LEDGER});"
    names = {f"namespace {e.namespace}" for e in within} | {f"caller {e.caller}" for e in within}
    keys = sorted({zlib.crc32(name.encode(errors="replace")) >> 1 for name in names})
    return (
        f"SELECT pg_advisory_xact_lock_shared({_LEDGER});"
        f"SELECT count(pg_advisory_xact_lock({_LEDGER}, key)) FROM unnest(ARRAY{keys}) AS key;"
    )


def _connection_failure(text: str) -> str:
    unknown = "database is unreachable, or refuses the login. Check it and the URL"
    return next(
        (cause for fragment, cause in _CONNECTION_FAILURES.items() if fragment in text), unknown
    )


class PostgreSQL:
    """The driver for a ledger in a PostgreSQL schema."""

    errors: tuple[type[Exception], ...] = (psycopg.Error,)
    max_connections = 8
    position = "strpos"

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
            **with_system_cas(given),
            "client_encoding": "UTF8",
        }
        self._connection: psycopg.Connection[Any] | None = None
        self.now = self.began = 0.0
        self.pending_events: list[AuditEvent] = []
        self.out_of_space = False
        self._unsent: list[bytes] = []
        self._unsent_bytes = 0

    def connect(self) -> None:
        self._connection = psycopg.connect(
            autocommit=True, prepare_threshold=None, **self._settings
        )
        self._libpq, self._adapter = self._connection.pgconn, Transformer(self._connection)
        self._unsent, self._unsent_bytes = [], 0

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()

    def begin(
        self,
        *,
        writing: bool,
        long: bool = False,
        within: Collection[Partition] = (),
        query: str = "",
    ) -> Any:
        self.began = time.monotonic()
        start = f"{_WRITE}{_locks(within)}" if writing else _READ
        ((self.now, value),) = self.run(f"{start}{_NOW}, ({query or 'NULL'})")
        if long:
            self.run(_NO_TIMEOUTS)
        return value

    def reserve_space(self, size: int) -> bool:
        return not self.out_of_space

    def run(self, sql: str, *values: Any) -> list[Any]:
        statement = sql.encode()
        if values:  # They are quoted here, so that several statements can share a round trip.
            quote = self._adapter.as_literal
            literals = tuple(b"NULL" if each is None else quote(each) for each in values)
            statement = statement.replace(b"?", b"%b") % literals
        self._unsent.append(statement)
        self._unsent_bytes += len(statement)
        if _CHANGE.match(sql) and self._unsent_bytes < _MAX_UNSENT_BYTES:
            return []
        statements, self._unsent, self._unsent_bytes = b";".join(self._unsent), [], 0
        return self._execute(statements)

    def _execute(self, statements: bytes) -> list[Any]:
        """Return the last statement's rows. A cursor would take more CPU."""
        result = self._libpq.exec_(statements)
        if result.status == pq.ExecStatus.FATAL_ERROR:
            if self._libpq.status == pq.ConnStatus.BAD:
                raise psycopg.OperationalError(result.get_error_message())
            raise errors.error_from_result(result)
        if not result.ntuples:
            return []
        self._adapter.set_pgresult(result)
        try:
            return self._adapter.load_rows(0, result.ntuples, tuple)
        finally:
            self._adapter.set_pgresult(None)

    def stream(self, sql: str) -> Iterator[Any]:
        assert self._connection
        if self._unsent:
            self.run("SELECT 1")
        return self._connection.cursor().stream(sql.encode())

    def has_table(self, name: str) -> bool:
        query = "SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = ?"
        return bool(self.run(query, name))

    def interrupt(self) -> None:
        if connection := self._connection:
            with (
                suppress(OSError, psycopg.Error),
                socket.socket(fileno=os.dup(connection.fileno())) as duplicate,
            ):
                duplicate.shutdown(socket.SHUT_RDWR)

    def explain(self, error: Exception) -> LedgerError:
        match error:
            case errors.DiskFull():
                return LedgerFull(FULL)
            case errors.LockNotAvailable():
                return LedgerBusy(BUSY)
            case errors.InsufficientPrivilege() | errors.InvalidSchemaName():
                cause = "user lacks a privilege. Let it own a schema, and create tables there"
            case errors.ReadOnlySqlTransaction():
                cause = "database is read-only. Connect to the primary"
            case psycopg.OperationalError() | errors.IdleInTransactionSessionTimeout():
                cause = _connection_failure(str(error))
            case _:
                cause = (
                    f"database failed (SQLSTATE {getattr(error, 'sqlstate', None)}). See its log"
                )
        return LedgerError(f"The ledger's {cause}.")
