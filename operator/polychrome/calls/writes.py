"""The record of a call that is not read-only, as a state machine.

    sending ──▶ committed
       │   └──▶ failed
       └──────▶ unknown ──resolved──▶ committed, failed

A record is stored as `sending` before the call is sent, and never returns to that state. The states
`committed` and `failed` are final. Times are seconds on the ledger's clock, which replicas share.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import partial
from typing import Literal, TypeAlias

from pydantic import Field

from polychrome.api.model import Json, Model
from polychrome.calls.audit import AuditEvent
from polychrome.calls.outcomes import Outcome, Result
from polychrome.calls.request import Call
from polychrome.catalog.digests import canonical, sha256
from polychrome.catalog.tool import Tool

Effect: TypeAlias = Literal["applied", "not_applied"]

LEASE_SECONDS = 10.0
RETRY_WINDOW_SECONDS = 600.0
DELIVERY_SECONDS = 3.0
"""How long a retry waits to learn whether the earlier result reached the caller."""


class State(StrEnum):
    """The state of a write's record."""

    SENDING = "sending"
    COMMITTED = "committed"
    FAILED = "failed"
    UNKNOWN = "unknown"


class Receipt(Model):
    """The record of how a write with an unknown outcome was resolved."""

    event_id: str
    call: str
    """The write's ID."""
    state: State
    effect: Effect
    revision: int
    reconciler: str
    """The caller that resolved the write."""
    time: str
    evidence_digest: str
    request_digest: str


class IdempotencyKeys(Model):
    """The digests by which a retry is matched to an earlier write."""

    key: str | None
    """A digest of the namespace, caller, tool and idempotency key, if the client sent a key."""
    likeness: str
    """The request fingerprint, which matches retries that have no key.

    It is a digest of the namespace, caller, tool, sub-agent, conversation and arguments.
    """
    arguments: str
    """A digest of the arguments alone."""

    @classmethod
    def of(cls, call: Call, tool: Tool) -> "IdempotencyKeys":
        scope = [call.scope.namespace, call.caller.name, tool.service, tool.tool]
        arguments = call.arguments_digest
        key = sha256(canonical([*scope, call.idempotency_key]).encode())
        # Sub-agents count by name, so that a retry with a new token still matches.
        sub_agents = [link.rpartition("/")[0] for link in call.caller.delegation]
        fingerprint = sha256(canonical([*scope, sub_agents, call.conversation, arguments]).encode())
        return cls(
            key=key if call.idempotency_key else None, likeness=fingerprint, arguments=arguments
        )


class Write(Model):
    """The ledger's record of one call to a tool that is not read-only.

    The sender is the replica that sends the call. It holds a lease on the record, and renews the
    lease until the call ends.
    """

    event: AuditEvent
    """The audit event to record if the sender never reports an outcome."""
    claim: IdempotencyKeys
    """The digests that identify retries of this write."""
    output_schema: str | None = None
    state: State = State.SENDING
    attempt: int = 1
    """Greater than 1 if earlier calls with the same key provably never ran."""
    revision: int = 1
    renewed_at: float = 0.0
    ended_at: float | None = None
    missed: bool = False
    """The caller did not receive the result."""
    answering_since: float | None = None
    """When delivery of the result began. The result counts as missed until it is confirmed."""
    result_bytes: int = 0
    effect: Effect | None = None
    receipt: Receipt | None = None
    result: Json | None = Field(None, exclude=True, repr=False)

    @property
    def id(self) -> str:
        return self.event.id

    @property
    def never_ran(self) -> bool:
        return self.effect == "not_applied" and self.receipt is None

    @property
    def is_final(self) -> bool:
        return self.state in (State.COMMITTED, State.FAILED)

    @property
    def awaits_retry(self) -> bool:
        """Whether an identical call with no key would now count as a retry of this write."""
        unreceived = self.missed or self.answering_since is not None
        return not self.is_final or (unreceived and self.effect != "not_applied")


def renewed(write: Write, now: float, *, disconnected: bool) -> Write:
    """Return the record after its sender renews the lease."""
    renewed_at = now if write.state == State.SENDING else write.renewed_at
    return write.replace(missed=write.missed or disconnected, renewed_at=renewed_at)


def ended(write: Write, result: Result, now: float) -> Write | None:
    """Return the record after its sender reports `result`.

    Returns None if the record has already ended, since other callers may have seen that outcome.
    """
    if write.state != State.SENDING:
        return None
    end = partial(write.replace, revision=write.revision + 1, ended_at=now)
    # Delivery is tracked only to recognise a retry that has no key.
    answered = partial(
        end, result=result.to_stored(), answering_since=None if write.claim.key else now
    )
    match result.outcome:
        case Outcome.SUCCEEDED:
            return answered(state=State.COMMITTED, effect="applied")
        case Outcome.TOOL_ERROR:
            return answered(state=State.FAILED)
        case Outcome.OUTCOME_UNKNOWN:
            return end(state=State.UNKNOWN, missed=True)
    return end(state=State.FAILED, effect="not_applied")


def recovered(write: Write, now: float) -> Write | None:
    """Return the record as `unknown` if its lease has expired. Any replica may do this."""
    lease_expired = now - write.renewed_at > LEASE_SECONDS
    return ended(write, _unknown_result(write), now) if lease_expired else None


def delivered(write: Write, *, whole: bool) -> Write:
    """Return the record after delivery ends. `whole` means that the entire result arrived."""
    return write.replace(answering_since=None, missed=write.missed or not whole)


def retried(write: Write, now: float) -> Write:
    """Return the record after a retry that has no key.

    If there is no result yet, the record is marked as missed, so that a later retry gets the
    result.
    """
    if write.is_final:
        return write.replace(missed=False, answering_since=now)
    return write.replace(missed=True)


@dataclass(frozen=True)
class New:
    """The call does not repeat any earlier call that may have run."""

    attempt: int = 1


@dataclass(frozen=True)
class Undecided:
    """An identical call is being answered, and it is not yet known whether the answer arrived."""

    earlier: Write


@dataclass(frozen=True)
class Duplicate:
    """The call is a retry. It is not sent, and is answered from the earlier write's record."""

    earlier: Write


@dataclass(frozen=True)
class KeyReused:
    """An earlier call had the same idempotency key, but different arguments."""

    earlier: Write


DuplicateCheck: TypeAlias = New | Undecided | Duplicate | KeyReused


def check_duplicate(
    keys: IdempotencyKeys,
    earlier: Sequence[Write],
    arrived_at: float,
    now: float,
    *,
    idempotent: bool,
) -> DuplicateCheck:
    """Decide whether a call is a retry of one of the `earlier` writes.

    `earlier` holds the writes that have the call's key or, if it has no key, its request
    fingerprint.
    """
    if keys.key is None:
        return _by_fingerprint(earlier, arrived_at, now, idempotent)
    last = max(earlier, key=lambda write: write.attempt, default=None)
    if last is None or last.never_ran:
        return New(last.attempt + 1 if last else 1)
    return Duplicate(last) if last.claim.arguments == keys.arguments else KeyReused(last)


def _by_fingerprint(
    earlier: Sequence[Write], arrived_at: float, now: float, idempotent: bool
) -> DuplicateCheck:
    undecided = None
    for write in sorted(earlier, key=lambda write: not write.is_final):
        ended_at = math.inf if write.ended_at is None else write.ended_at
        if write.effect == "not_applied" or arrived_at - ended_at > RETRY_WINDOW_SECONDS:
            continue
        # A call that arrived before the earlier one ended cannot be a deliberate second call.
        overlaps = arrived_at < ended_at
        if write.missed or (overlaps and not idempotent):
            return Duplicate(write)
        if write.answering_since is not None and not overlaps:
            # A long download may have ended only now, and its record takes a moment.
            has_waited = now - arrived_at > DELIVERY_SECONDS / 2
            if has_waited and now - write.answering_since > DELIVERY_SECONDS:
                return Duplicate(write)
            undecided = write
    return Undecided(undecided) if undecided else New()


def answer_of(write: Write) -> Result:
    """Return the result for a retry of `write`, or for a sender that reported too late."""
    if write.state == State.SENDING:
        text = f"This is a repeat of call {write.id}, which is still running. Ask again shortly."
        return Result.from_text(Outcome.IN_FLIGHT, text, original=write.id)
    if not write.is_final:
        return _unknown_result(write)
    if write.result is not None:
        return Result.from_stored(write.result, replayed=True, original=write.id)
    outcome = Outcome.SUCCEEDED if write.state == State.COMMITTED else Outcome.TOOL_ERROR
    return Result.from_text(
        outcome,
        f"Call {write.id} ended as {outcome}, and is not sent again. Its result is no longer kept:"
        " the ledger has a budget for each caller's results.",
        # MCP clients raise an error if a success lacks the structured content that its tool
        # declares.
        is_error=outcome != Outcome.SUCCEEDED or write.output_schema is not None,
        replayed=True,
        original=write.id,
    )


def key_reused(earlier: Write) -> Result:
    text = "This idempotency key was used with other arguments. Use a new key for a new call."
    return Result.from_text(Outcome.CONFLICT, text, original=earlier.id)


def with_replay_note(result: Result) -> Result:
    """Add a note which says that `result` is a replay, and how to run the tool again."""
    note = (
        "[This did not run again. It is the result of your earlier identical call, which you may"
        " have missed. If you do want it to run a second time, make the call once more.]"
    )
    return replace(result, content=[*result.content, {"type": "text", "text": note}])


def _unknown_result(write: Write) -> Result:
    return Result.from_text(
        Outcome.OUTCOME_UNKNOWN,
        f"Call {write.id} may have taken effect, and is not sent again. Check whether it did, or"
        " tell the user, who can resolve it with `polychrome calls resolve`.",
        original=write.id,
    )
