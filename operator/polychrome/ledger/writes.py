"""Stores the records of writes. `calls.writes` decides how a record changes."""

import json
from datetime import UTC, datetime

from pydantic_core import to_json

from polychrome.api.errors import Declined
from polychrome.api.model import Json
from polychrome.calls import resolution, writes
from polychrome.calls.audit import AuditEvent, format_time
from polychrome.calls.evidence import NewEvidence
from polychrome.calls.outcomes import Outcome, Result
from polychrome.calls.resolution import Resolution
from polychrome.calls.writes import (
    Duplicate,
    DuplicateCheck,
    IdempotencyKeys,
    New,
    Receipt,
    State,
    Write,
)
from polychrome.ledger import audit, evidence, results
from polychrome.ledger.drivers import Driver

PAGE = 500

_IN_RESULTS_TABLE = ""
"""The value of the column `result` when the result itself is in the table `results`."""
_CHANGING = ("state", "likeness", "event_id", "changed_at", "record")
_UPSERT = (
    f"INSERT INTO writes (id, namespace, time, key_digest, {', '.join(_CHANGING)}, result)"
    " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET "
    + "".join(f"{column} = excluded.{column}, " for column in _CHANGING)
    + "result = coalesce(excluded.result, writes.result)"
)


def check_duplicate(
    db: Driver, keys: IdempotencyKeys, arrived: float, *, idempotent: bool
) -> DuplicateCheck:
    """Check whether a call is a retry. `arrived` is on this process's monotonic clock."""
    return _check_against(db, keys, _earlier_writes(db, keys), arrived, idempotent)


def record_unless_duplicate(
    db: Driver,
    keys: IdempotencyKeys,
    arrived: float,
    write: Write | None,
    new_evidence: NewEvidence | None,
    budget: int,
    *,
    idempotent: bool,
) -> DuplicateCheck:
    """Check whether a call is a retry. Record the retry if so, and otherwise store `write`."""
    earlier = _earlier_writes(db, keys)
    check = _check_against(db, keys, earlier, arrived, idempotent)
    if isinstance(check, Duplicate) and not keys.key:
        _save(db, writes.retried(check.earlier, db.now))
    elif isinstance(check, New) and write:
        # Stop matching finished writes, so that a frequent call does not get slower each time.
        for done in (each for each in earlier if not (keys.key or each.awaits_retry)):
            db.run("UPDATE writes SET likeness = NULL WHERE id = ?", done.id)
        event = evidence.store(db, write.event, new_evidence, budget)
        _save(db, write.replace(event=event, attempt=check.attempt, renewed_at=db.now))
    return check


def _earlier_writes(db: Driver, keys: IdempotencyKeys) -> list[Write]:
    if keys.key:
        return _select(db, "key_digest = ?", keys.key)
    return _select(db, "likeness = ?", keys.likeness)


def _check_against(
    db: Driver, keys: IdempotencyKeys, earlier: list[Write], arrived: float, idempotent: bool
) -> DuplicateCheck:
    arrived_at = db.now - (db.began - arrived)
    return writes.check_duplicate(keys, earlier, arrived_at, db.now, idempotent=idempotent)


def with_result(db: Driver, write: Write) -> Write:
    """Load the result into `write`, unless it was evicted. Records are read without results."""
    for (stored,) in db.run("SELECT result FROM writes WHERE id = ?", write.id):
        if body := results.body_of(db, write.id) if stored == _IN_RESULTS_TABLE else stored:
            return write.replace(result=json.loads(body))
    return write


def renew(db: Driver, id: str, *, disconnected: bool) -> bool:
    """Renew a write's lease, and return whether the write is still `sending`."""
    for write in _select(db, "id = ?", id):
        _save(db, writes.renewed(write, db.now, disconnected=disconnected))
        return write.state == State.SENDING
    return False


def note_delivery(db: Driver, id: str, *, whole: bool) -> None:
    for write in _select(db, "id = ?", id):
        _save(db, writes.delivered(write, whole=whole))


def end(
    db: Driver,
    event: AuditEvent,
    new_evidence: NewEvidence | None,
    result: Result,
    budget: int,
    *,
    disconnected: bool,
) -> Write | None:
    """Store a write's outcome and audit event. If it already has an outcome, return its record."""
    for write in _select(db, "id = ?", event.id):
        if (after := writes.ended(write, result, db.now)) is None:
            return with_result(db, write)
        _save(db, after.replace(missed=True) if disconnected else after, budget)
        event = evidence.carry_over(db, write.event, event, new_evidence, budget)
        break
    else:
        # The write was never recorded. Record it now, so that running this again does not add a
        # second audit event.
        event = evidence.store(db, event, new_evidence, budget)
        unsent = Write(event=event, claim=IdempotencyKeys(key=None, likeness="", arguments=""))
        _save(db, writes.ended(unsent, result, db.now) or unsent, budget)
    audit.append(db, event)
    return None


def overdue(db: Driver) -> list[Write]:
    """Return the writes whose lease has expired."""
    return _select(
        db, "state = ? AND changed_at < ?", State.SENDING.value, db.now - writes.LEASE_SECONDS
    )


def recover(db: Driver) -> list[AuditEvent]:
    """Mark overdue writes as `unknown`, and return their audit events."""
    events = []
    for write in overdue(db):
        if after := writes.recovered(write, db.now):
            _save(db, after)
            events.append(
                write.event.replace(time=_current_time(db), outcome=Outcome.OUTCOME_UNKNOWN.value)
            )
            audit.append(db, events[-1])
    return events


def resolve(
    db: Driver, request: Resolution, outcome: Result, resolver: str, granted_by: str
) -> Receipt | Declined:
    """Resolve a write. A refusal is returned, because raising would abort a shared transaction."""
    try:
        for write in _select(db, "id = ?", request.id):
            after = resolution.resolved_write(write, request, outcome, resolver, _current_time(db))
            assert after.receipt
            if after is not write:
                if db.run(
                    "SELECT 1 FROM writes WHERE event_id = ? OR id = ?", *[request.event_id] * 2
                ):
                    raise Declined("conflict", "That event ID is taken. Use a new one.")
                _save(db, after)
                audit.append(db, resolution.event_of(after, after.receipt, granted_by))
            return after.receipt
        raise no_such_call()
    except Declined as declined:
        return declined


def no_such_call() -> Declined:
    return Declined("invalid", "This namespace has no write with that ID. See `polychrome calls`.")


def find(db: Driver, namespace: str, id: str) -> Write | None:
    return next(iter(_select(db, "id = ? AND namespace = ?", id, namespace)), None)


def page(
    db: Driver, namespace: str | None, state: State | None, id: str | None, after: str
) -> Json:
    """Return a page of writes, oldest first and without their results."""
    given = {"namespace": namespace, "state": state and state.value, "id": id}
    filters = {column: value for column, value in given.items() if value}
    conditions = "".join(f" AND {column} = ?" for column in filters)
    time, _, last = after.partition(" ")
    rows = db.run(
        f"SELECT record FROM writes WHERE (time, id) > (?, ?){conditions}"
        " ORDER BY time, id LIMIT ?",
        *(time, last, *filters.values(), PAGE),
    )
    calls = [_summary(Write.model_validate_json(record)) for (record,) in rows]
    return {
        "calls": calls,
        "after": "{time} {id}".format(**calls[-1]) if len(rows) == PAGE else None,
    }


def count_unresolved(db: Driver) -> int:
    return int(db.run("SELECT count(*) FROM writes WHERE state = ?", State.UNKNOWN.value)[0][0])


def prune(db: Driver, now: float, final_seconds: float, unknown_seconds: float) -> bool:
    """Remove a batch of expired results and records. Return whether more may remain."""
    expired_without_key = "key_digest IS NULL AND result IS NOT NULL AND changed_at < ?"
    counts = [
        db.run(
            f"UPDATE writes SET result = NULL, likeness = NULL {_limited(expired_without_key)}",
            now - writes.RETRY_WINDOW_SECONDS,
        )
    ]
    ages = {
        State.COMMITTED: final_seconds,
        State.FAILED: final_seconds,
        State.UNKNOWN: max(final_seconds, unknown_seconds),
    }
    for state, age in ages.items():
        counts.append(
            db.run(
                f"DELETE FROM writes {_limited('state = ? AND changed_at < ?')}",
                state.value,
                now - age,
            )
        )
    results.drop(db, [id for rows in counts for (id,) in rows])
    return PAGE in map(len, counts)


def _limited(condition: str) -> str:
    return f"WHERE id IN (SELECT id FROM writes WHERE {condition} LIMIT {PAGE}) RETURNING id"


def _select(db: Driver, condition: str, *values: object) -> list[Write]:
    rows = db.run(f"SELECT record FROM writes WHERE {condition} ORDER BY time, id", *values)
    return [Write.model_validate_json(record) for (record,) in rows]


def _save(db: Driver, write: Write, budget: int | None = None) -> None:
    """Insert or update a record. A stored result is kept unless `write` has a new one.

    Without a `budget`, the result is stored whatever its size.
    """
    body = None
    if write.result is not None:
        encoded = to_json(write.result)
        body, write = encoded.decode(), write.replace(result_bytes=len(encoded))
        if budget is not None and len(encoded) > results.SMALL_BYTES:
            results.store(db, write.id, write.event.caller, len(encoded), budget, body)
            body = _IN_RESULTS_TABLE
    # A write without a key keeps its fingerprint, because a retry that arrived before the write
    # ended may still be queued.
    findable = write.awaits_retry or not (write.claim.key or write.never_ran)
    db.run(
        _UPSERT,
        *(write.id, write.event.namespace, write.event.time, write.claim.key),
        write.state.value,
        write.claim.likeness if findable else None,
        write.receipt.event_id if write.receipt else None,
        write.renewed_at if write.state == State.SENDING else db.now,
        write.model_dump_json(),
        body,
    )


def _summary(write: Write) -> Json:
    status = write.model_dump(
        mode="json",
        include={"state", "attempt", "revision", "effect", "receipt"},
        exclude_none=True,
    )
    return {
        key: value
        for key, value in write.event.to_json().items()
        if key not in ("outcome", "durationMs")
    } | status


def _current_time(db: Driver) -> str:
    return format_time(datetime.fromtimestamp(db.now, UTC))
