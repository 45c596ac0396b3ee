"""The ledger's tables, as a list of migration steps.

Never edit a released step: add a new one. Some stored names differ from the code's. The table
`marks` holds taint, `books` holds each `PagedResult`, and the column `likeness` is a write's
request fingerprint.
"""

import sqlite3
from contextlib import closing
from itertools import chain

from polychrome.api.errors import LedgerError
from polychrome.ledger.drivers import Driver

STEPS: list[list[str]] = [
    [
        """CREATE TABLE audit_events (
            namespace TEXT NOT NULL, seq BIGINT NOT NULL, hash TEXT NOT NULL,
            id TEXT NOT NULL, time TEXT NOT NULL, caller TEXT NOT NULL, outcome TEXT NOT NULL,
            service TEXT, tool TEXT, detail TEXT NOT NULL,
            PRIMARY KEY (namespace, seq)
        )""",
        """CREATE TABLE audit_chains (
            namespace TEXT PRIMARY KEY,
            start_seq BIGINT NOT NULL, start_hash TEXT NOT NULL,
            end_seq BIGINT NOT NULL, end_hash TEXT NOT NULL
        )""",
        """CREATE TABLE marks (
            namespace TEXT NOT NULL, conversation TEXT NOT NULL, until TEXT NOT NULL,
            PRIMARY KEY (namespace, conversation)
        )""",
        "CREATE INDEX marks_by_age ON marks (until)",
    ],
    [
        """CREATE TABLE writes (
            id TEXT PRIMARY KEY, namespace TEXT NOT NULL, time TEXT NOT NULL, state TEXT NOT NULL,
            key_digest TEXT, likeness TEXT, event_id TEXT, changed_at DOUBLE PRECISION NOT NULL,
            record TEXT NOT NULL, result TEXT
        )""",
        "CREATE INDEX writes_by_key ON writes (key_digest) WHERE key_digest IS NOT NULL",
        "CREATE INDEX writes_by_likeness ON writes (likeness) WHERE likeness IS NOT NULL",
        "CREATE INDEX writes_by_event ON writes (event_id) WHERE event_id IS NOT NULL",
        "CREATE INDEX writes_by_state ON writes (state, changed_at)",
        "CREATE INDEX writes_by_time ON writes (namespace, time, id)",
        """CREATE INDEX writes_with_spare_results ON writes (changed_at)
            WHERE key_digest IS NULL AND result IS NOT NULL""",
        """CREATE TABLE books (
            id TEXT PRIMARY KEY, until DOUBLE PRECISION NOT NULL, record TEXT NOT NULL
        )""",
        """CREATE TABLE pages (
            book TEXT NOT NULL, number INTEGER NOT NULL, body TEXT NOT NULL,
            PRIMARY KEY (book, number)
        )""",
        """CREATE TABLE delegations (
            id TEXT PRIMARY KEY, first_link TEXT NOT NULL, expires BIGINT NOT NULL,
            record TEXT NOT NULL
        )""",
        "CREATE INDEX delegations_by_first_link ON delegations (first_link)",
    ],
    [
        "ALTER TABLE marks ADD COLUMN cause TEXT",
        """INSERT INTO marks (namespace, conversation, until)
            SELECT '', conversation, max(until) FROM marks
            WHERE substr(conversation, 1, 1) = ' ' GROUP BY conversation""",
        "DELETE FROM marks WHERE namespace <> '' AND substr(conversation, 1, 1) = ' '",
        """CREATE TABLE results (
            id TEXT PRIMARY KEY, caller TEXT NOT NULL, stored_at DOUBLE PRECISION NOT NULL,
            bytes BIGINT NOT NULL, body TEXT
        )""",
        "CREATE INDEX results_by_caller ON results (caller, stored_at, bytes, id)",
        "CREATE TABLE result_totals (caller TEXT PRIMARY KEY, bytes BIGINT NOT NULL)",
        """CREATE TABLE rule_uses (
            counter TEXT NOT NULL, call_id TEXT NOT NULL,
            used_at DOUBLE PRECISION NOT NULL, until DOUBLE PRECISION NOT NULL,
            PRIMARY KEY (call_id, counter)
        )""",
        "CREATE INDEX rule_uses_by_counter ON rule_uses (counter, used_at)",
        "CREATE INDEX rule_uses_by_age ON rule_uses (until)",
        """CREATE TABLE evidence (
            namespace TEXT NOT NULL, id TEXT NOT NULL, approval TEXT,
            charged_to TEXT, bytes BIGINT NOT NULL, body TEXT NOT NULL,
            PRIMARY KEY (namespace, id)
        )""",
        "CREATE INDEX evidence_by_approval ON evidence (approval) WHERE approval IS NOT NULL",
        "CREATE TABLE evidence_totals (caller TEXT PRIMARY KEY, bytes BIGINT NOT NULL)",
        """CREATE TABLE signed_approvals (
            namespace TEXT NOT NULL, digest TEXT NOT NULL, body TEXT NOT NULL,
            PRIMARY KEY (namespace, digest)
        )""",
        """CREATE TABLE console_sessions (
            digest TEXT PRIMARY KEY, expires BIGINT NOT NULL, person TEXT NOT NULL,
            groups_json TEXT NOT NULL
        )""",
        """CREATE TABLE account_connections (
            person TEXT NOT NULL, namespace TEXT NOT NULL, service TEXT NOT NULL,
            binding TEXT NOT NULL, encrypted TEXT NOT NULL, key_id TEXT NOT NULL,
            revision TEXT NOT NULL, connected_at DOUBLE PRECISION NOT NULL,
            used_at DOUBLE PRECISION NOT NULL, leased_until DOUBLE PRECISION NOT NULL,
            PRIMARY KEY (person, namespace, service)
        )""",
        """CREATE TABLE pending_authorizations (
            person TEXT NOT NULL, namespace TEXT NOT NULL, service TEXT NOT NULL,
            state_digest TEXT NOT NULL, encrypted TEXT NOT NULL, expires BIGINT NOT NULL,
            PRIMARY KEY (person, namespace, service)
        )""",
        """CREATE TABLE resource_links (
            owner TEXT NOT NULL, digest TEXT NOT NULL, until DOUBLE PRECISION NOT NULL,
            PRIMARY KEY (owner, digest)
        )""",
        "CREATE INDEX resource_links_by_age ON resource_links (owner, until)",
        """CREATE TABLE embeddings (
            digest TEXT PRIMARY KEY, vector TEXT NOT NULL, stored_at DOUBLE PRECISION NOT NULL
        )""",
        "CREATE INDEX embeddings_by_age ON embeddings (stored_at)",
    ],
]
VERSION = "SELECT version FROM polychrome_schema"
OLDEST_READABLE = 2
"""The oldest format whose audit events and writes can be read without a migration."""


def version_of(db: Driver) -> int:
    """Return the ledger's format version, or 0 if the database holds no ledger."""
    return check_supported(db.run(VERSION)[0][0]) if db.has_table("polychrome_schema") else 0


def check_supported(version: int) -> int:
    """Return `version`. Raise if that format is newer than this release supports."""
    if version > len(STEPS):
        raise LedgerError(
            f"The ledger has format {version}, but this release supports only up to {len(STEPS)}."
            " The ledger was left untouched. Upgrade Polychrome."
        )
    return version


def tables(version: int) -> dict[str, list[str]]:
    """Return each table's columns in that format. They come from the steps, so none is missed."""
    with closing(sqlite3.connect(":memory:")) as scratch:
        for statement in chain(*STEPS[:version]):
            scratch.execute(statement)
        names = scratch.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        columns = "SELECT name FROM pragma_table_info(?)"
        return {name: [each for (each,) in scratch.execute(columns, [name])] for (name,) in names}


def migrate(db: Driver, to: int | None = None) -> None:
    version, to = version_of(db), to or len(STEPS)
    if not version:
        db.run("CREATE TABLE polychrome_schema (version INTEGER NOT NULL)")
        db.run("INSERT INTO polychrome_schema VALUES (0)")
    for step in STEPS[version:to]:
        for statement in step:
            db.run(statement)
    db.run("UPDATE polychrome_schema SET version = ?", to)
