"""What a call stores in the ledger: a write's record before it is sent, and every audit event."""

import asyncio
import logging
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from polychrome.api.errors import LedgerError
from polychrome.calls import admission, features
from polychrome.calls.audit import AuditEvent
from polychrome.calls.outcomes import Outcome, Result, unavailable
from polychrome.calls.pages import Pagination
from polychrome.calls.writes import (
    LEASE_SECONDS,
    Duplicate,
    DuplicateCheck,
    IdempotencyKeys,
    KeyReused,
    New,
    State,
    Undecided,
    Write,
    answer_of,
    key_reused,
    with_replay_note,
)
from polychrome.catalog.tool import Tool
from polychrome.dispatch.context import CallContext
from polychrome.dispatch.deliveries import DeliveryRecorder
from polychrome.dispatch.leases import Leases
from polychrome.ledger import audit, evidence, pages, resource_links, rule_limits, taint, writes
from polychrome.ledger.drivers import Driver, Partition
from polychrome.ledger.store import Ledger, partition_of
from polychrome.runtime.tasks import Background, has_failed

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.02
_PERSIST_SECONDS = LEASE_SECONDS


class Journal:
    """Records this process's calls in the ledger."""

    def __init__(
        self,
        ledger: Ledger,
        budget: int,
        background: Background,
        on_audit_event: Callable[[AuditEvent], None],
    ) -> None:
        """`budget` is how many bytes of each caller's results are kept, and of its arguments."""
        self._budget = budget
        self._ledger = ledger
        self._background = background
        self._on_audit_event = on_audit_event
        self.leases = Leases(ledger, background, on_audit_event)
        self.deliveries = DeliveryRecorder(ledger)

    def check_available(self) -> None:
        if self._ledger.problem:
            raise unavailable(self._ledger.problem)

    async def find_duplicate(self, context: CallContext, tool: Tool) -> Result | None:
        """The earlier call's result, if this call is a duplicate."""
        return await self._check_duplicate(
            context, tool, IdempotencyKeys.of(context.call, tool), None
        )

    async def begin(self, context: CallContext, tool: Tool) -> Result | None:
        """Record a write as being sent. If it is a duplicate, return the earlier result instead."""
        if context.journal.recorded:
            return None
        claim = IdempotencyKeys.of(context.call, tool)
        event = context.audit_event(Result(Outcome.IN_FLIGHT, []))
        write = Write(event=event, claim=claim, output_schema=tool.descriptor.output_schema)
        context.journal.recorded = True  # A commit that seems to fail may have gone through.
        replay = await self._check_duplicate(context, tool, claim, write)
        context.journal.recorded = replay is None
        return replay

    async def finish(self, context: CallContext, result: Result, paged: Pagination) -> Result:
        """Store how the call ended, and return the result that its caller gets."""
        event = context.audit_event(paged.first)
        within = Partition(event.namespace, event.caller)
        work = partial(
            _store_end,
            context=context,
            event=event,
            result=result,
            paged=paged,
            budget=self._budget,
        )
        store = partial(self._ledger.write_with_retries, work, within)
        ran = result.outcome in (Outcome.SUCCEEDED, Outcome.TOOL_ERROR, Outcome.OUTCOME_UNKNOWN)
        self.deliveries.flush(within)
        try:
            earlier = await store(_PERSIST_SECONDS if context.journal.recorded and ran else 0)
        except asyncio.CancelledError:
            _log_event("The process is stopping, and the ledger has not answered.", event)
            raise
        except LedgerError as error:
            _log_event(str(error), event)
            if context.journal.recorded and not ran:
                # Otherwise a write that was not sent would later count as unknown.
                self._background.start(store(_PERSIST_SECONDS)).add_done_callback(has_failed)
            return _unrecorded(context, paged.first, error) if ran else paged.first
        finally:
            self.leases.release(context)
        if earlier is None or (earlier.receipt is None and _is_own_commit(earlier, result)):
            self._on_audit_event(event)
            if (
                context.journal.recorded
                and context.returns_upstream_content
                and not context.call.idempotency_key
            ):
                context.journal.delivers = context.id
            return paged.first
        log.warning(
            "Call %s ended as %s after its lease ran out. The ledger keeps the earlier outcome.",
            context.id,
            result.outcome,
        )
        return replace(answer_of(earlier), original=None, replayed=False)

    async def _check_duplicate(
        self, context: CallContext, tool: Tool, claim: IdempotencyKeys, write: Write | None
    ) -> Result | None:
        """Look for an earlier call with these keys. If there is none, store `write`."""
        check = partial(
            writes.check_duplicate, keys=claim, arrived=context.started, idempotent=tool.idempotent
        )
        record = partial(
            writes.record_unless_duplicate,
            write=write,
            new_evidence=context.evidence,
            budget=self._budget,
            **check.keywords,
        )
        writing, within = write is not None, partition_of(context.call)
        was_undecided = False
        while True:
            began = time.monotonic()
            if writing:
                self.deliveries.flush(within)
            found: DuplicateCheck = await (
                self._ledger.write(record, within) if writing else self._ledger.read(check, within)
            )
            match found:
                case New():
                    if write:
                        self.leases.hold(context, began)
                    return None
                case KeyReused(earlier):
                    return key_reused(earlier)
                case Duplicate(earlier) if claim.key or writing:
                    context.journal.recorded = False
                    return await self._replay(context, earlier, keyless=not claim.key)
                case Duplicate():
                    writing = True
                case Undecided(earlier):
                    if tool.idempotent:  # Running it again is harmless, so it need not wait.
                        self.deliveries.confirm(earlier.id)
                    self.deliveries.flush(within)
                    await asyncio.sleep(_POLL_SECONDS if was_undecided else 0)
                    was_undecided = True

    async def _replay(self, context: CallContext, earlier: Write, *, keyless: bool) -> Result:
        if not earlier.is_final:
            return answer_of(earlier)
        await context.reservation.grow(earlier.result_bytes)
        replay = answer_of(await self._ledger.read(partial(writes.with_result, write=earlier)))
        context.journal.delivers = earlier.id if keyless else None
        return with_replay_note(replay) if keyless else replay


def _store_end(
    db: Driver,
    context: CallContext,
    event: AuditEvent,
    result: Result,
    paged: Pagination,
    budget: int,
) -> Write | None:
    """One transaction. If the write had already been ended, return that record instead."""
    target = context.target
    if context.returns_upstream_content and target and admission.taints_conversation(*target):
        taint.record(db, event)
    has_resources = context.has_server_result and target and target.resolved.serves_resources
    if (
        target
        and has_resources
        and (links := features.web_links(result, context.call, target.tool))
    ):
        owner = resource_links.owner(target.resolved.service.metadata.uid, event.caller)
        resource_links.record(db, owner, links)
    if not context.may_have_run and target and any(rule.limit for rule in target.tool.rules):
        rule_limits.refund(db, context.id)
    if not context.journal.recorded:
        audit.append(db, evidence.store(db, event, context.evidence, budget))
    elif earlier := writes.end(
        db, event, context.evidence, result, budget, disconnected=context.cancellation.disconnected
    ):
        return earlier
    pages.store(db, paged, event.caller, budget)
    if context.page:
        pages.extend(db, context.page.of)
    return None


def _is_own_commit(stored: Write, result: Result) -> bool:
    """Whether the stored end is this call's own, from a commit that only seemed to fail."""
    unknown = stored.state == State.UNKNOWN
    return unknown == (result.outcome == Outcome.OUTCOME_UNKNOWN)


def _unrecorded(context: CallContext, result: Result, error: LedgerError) -> Result:
    """What the caller is told when a call ran and the ledger could not store its end."""
    if context.journal.recorded:
        text = f"This call was sent, but its result is lost. Do not repeat it. {error}"
        return Result.from_text(Outcome.OUTCOME_UNKNOWN, text)
    if result.original and not context.page:
        return result  # It describes an earlier write, and is still true.
    return unavailable(error).result


def _log_event(cause: str, event: AuditEvent) -> None:
    log.error("%s This event is only here: %s", cause, event.model_dump_json(exclude_none=True))
