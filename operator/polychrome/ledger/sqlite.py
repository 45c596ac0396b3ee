"""The driver for SQLite."""

import math
import shutil
import sqlite3
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from polychrome.api.errors import LedgerBusy, LedgerError, LedgerFull
from polychrome.calls.audit import AuditEvent
from polychrome.ledger.drivers import BUSY, FULL, Partition

# Disk space to leave free. Deleting rows needs space in the write-ahead log, so a ledger that
# filled its disk could never shrink.
_RESERVE_BYTES = 16 * 2**20
_MAX_PAGES = 2**32 - 2


class SQLite:
    """The driver for a ledger in a SQLite file."""

    errors: tuple[type[Exception], ...] = (sqlite3.Error, OSError)
    max_connections = 1
    position = "instr"

    def __init__(self, path: Path, *, read_only: bool) -> None:
        self._path = path.absolute()
        self._read_only = read_only
        self._wal_enabled = read_only
        self.now = self.began = 0.0
        self.pending_events: list[AuditEvent] = []
        self.out_of_space = False
        self._reserved_bytes = 0

    def connect(self) -> None:
        if not self._read_only and not self._path.exists():
            self._path.touch(mode=0o600)
        if not self._path.is_file():
            raise LedgerError(f"There is no ledger at {self._path}. Check its URL.")
        uri = f"{self._path.as_uri()}?mode={'ro' if self._read_only else 'rw'}"
        self._connection = sqlite3.connect(uri, uri=True, timeout=5, isolation_level=None)
        self._connection.execute("PRAGMA synchronous = FULL")
        # A read-only container has no folder for the temporary files of a sort or a journal.
        self._connection.execute("PRAGMA temp_store = MEMORY")
        # On a full disk there is no space to overwrite deleted data with zeros.
        self._connection.execute("PRAGMA secure_delete = FAST")
        self._connection.execute(f"PRAGMA journal_size_limit = {_RESERVE_BYTES // 2}")
        self._capped_at = -math.inf

    def close(self) -> None:
        with suppress(AttributeError):
            self._connection.close()

    def begin(
        self,
        *,
        writing: bool,
        long: bool = False,
        within: Collection[Partition] = (),
        query: str = "",
    ) -> Any:
        if writing and not self._wal_enabled:
            # This waits for the first write, so that a file that is not a ledger stays unchanged.
            self.run("PRAGMA journal_mode = WAL")
            self._wal_enabled = True
        elif writing and time.monotonic() - self._capped_at > 1:
            pages = (self._path.stat().st_size + self._spare_bytes()) // self._pragma("page_size")
            self.run(f"PRAGMA max_page_count = {min(max(pages, 1), _MAX_PAGES)}")
            self._capped_at = time.monotonic()
        self.run("BEGIN IMMEDIATE" if writing else "BEGIN")
        self.began, self.now, self._reserved_bytes = time.monotonic(), time.time(), 0
        return self.run(query)[0][0] if query else None

    def reserve_space(self, size: int) -> bool:
        # Data is written twice: to the log, and then to the file, which reuses free pages first.
        reusable = self._pragma("freelist_count") * self._pragma("page_size")
        log = self._path.with_name(f"{self._path.name}-wal").stat().st_size
        needed = (
            max(0, self._reserved_bytes + size - log)
            + self._reserved_bytes
            + max(0, size - reusable)
        )
        fits = not self.out_of_space and needed <= self._spare_bytes()
        self._reserved_bytes += size * fits
        return fits

    def _spare_bytes(self) -> int:
        disk = shutil.disk_usage(self._path)
        return max(0, disk.free - min(_RESERVE_BYTES, disk.total // 8))

    def _pragma(self, name: str) -> int:
        return int(self.run(f"PRAGMA {name}")[0][0])

    def run(self, sql: str, *values: Any) -> list[Any]:
        return self._connection.execute(sql, values).fetchall()

    def stream(self, sql: str) -> Iterator[Any]:
        return self._connection.execute(sql)

    def has_table(self, name: str) -> bool:
        return bool(self.run("SELECT 1 FROM sqlite_master WHERE name = ?", name))

    def interrupt(self) -> None:
        with suppress(AttributeError, sqlite3.Error):
            self._connection.interrupt()

    def explain(self, error: Exception) -> LedgerError:
        match getattr(error, "sqlite_errorcode", 0) & 0xFF:
            case sqlite3.SQLITE_FULL:
                return LedgerFull(FULL)
            case sqlite3.SQLITE_BUSY:
                return LedgerBusy(BUSY)
            case sqlite3.SQLITE_NOTADB | sqlite3.SQLITE_CORRUPT:
                return LedgerError(
                    "The ledger is not a SQLite file, or is damaged. Check its URL, or restore it."
                )
        return LedgerError(
            "The ledger cannot be used. Check that its folder exists, is writable and has room."
        )
