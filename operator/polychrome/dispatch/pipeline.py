"""The stages that every call goes through, from the library or the gateway."""

import asyncio
import logging
import time
from dataclasses import dataclass, field
from functools import partial

from polychrome.api.approval import ToolApproval
from polychrome.api.errors import ClusterError, LedgerError, ServiceUnavailable
from polychrome.api.names import Method, Reason
from polychrome.auth.authorizer import Authorizer
from polychrome.calls import admission, approvals, evidence, features, pages, search_tools
from polychrome.calls.approval_requests import ApprovalRequest, Denied
from polychrome.calls.audit import PEOPLE_CHAIN
from polychrome.calls.outcomes import Outcome, Refusal, Result, cause_for_agents, unavailable
from polychrome.calls.send_results import Answered, Indeterminate, Rejected, Unsent, result_of
from polychrome.dispatch.admission import Admission, Connection, ResolvedTool
from polychrome.dispatch.approvals import ApprovalBroker
from polychrome.dispatch.builtin_tools import BuiltinTools
from polychrome.dispatch.context import CallContext, PageRead
from polychrome.dispatch.journal import Journal
from polychrome.dispatch.limits import ConcurrencyLimiter, Quota, RateLimiter
from polychrome.dispatch.policy import Evaluation, PolicyEvaluator
from polychrome.dispatch.responses import ResponseBudget
from polychrome.dispatch.sender import Sender
from polychrome.runtime.token_bucket import TokenBuckets

log = logging.getLogger(__name__)

_MAX_ATTEMPTS = 4
_MAX_RECHECKS = 10
_RECHECK_PAUSE_SECONDS = 0.05
_MAX_RUNNING = 256
_TOO_MANY_RUNNING = "You may have {} calls of one service under way. Let some end first."
_BUILTIN_TOOLS = search_tools.SEARCH_TOOL["name"], pages.CONTINUE_TOOL["name"]


class _StartOver(Exception):
    """The call was not sent, and must go through the stages again."""

    def __init__(self, unsent: Unsent | None = None) -> None:
        self.unsent = unsent
        """Why sending failed. None if the service or the approval changed before sending."""


@dataclass(frozen=True)
class Pipeline:
    """Takes a call through its stages. Start reading at `_run_stages`."""

    rate_limiter: RateLimiter
    responses: ResponseBudget
    authorizer: Authorizer
    admission: Admission
    policy: PolicyEvaluator
    approvals: ApprovalBroker
    journal: Journal
    sender: Sender
    builtin_tools: BuiltinTools
    _running: Quota = field(default_factory=lambda: Quota(_MAX_RUNNING, _TOO_MANY_RUNNING))
    _concurrency: ConcurrencyLimiter = field(default_factory=ConcurrencyLimiter)
    _unauthorized_events: TokenBuckets = field(
        default_factory=lambda: TokenBuckets(1 / 60, burst=20)
    )

    async def run(self, context: CallContext) -> Result:
        """Run a call and audit it. Every failure becomes a Result."""
        try:
            result = await self._run_attempts(context)
        except (Exception, asyncio.CancelledError) as error:
            context.denial = error.signed if isinstance(error, Denied) else None
            result = _result_of_error(context, error)
        return await self._finish(context, result)

    async def _run_stages(self, context: CallContext, *, first_attempt: bool) -> Result:
        """The stages of a call, in order. docs/calls.md lists the same ones.

        A stage ends the call by raising a Refusal, or asks for another attempt with _StartOver.
        """
        # 1. Limit
        if first_attempt:
            self._check_limits(context)
            context.call = search_tools.unwrap_call(context.call)
        call = context.call
        if call.name in _BUILTIN_TOOLS and call.method == Method.CALL_TOOL:
            return await self._run_builtin_tool(context)
        # 2. Resolve
        target = self.admission.resolve(call)
        context.reservation.owner = owner = call.caller.name, target.resolved.service.metadata.uid
        # 3. Authorize
        await self._authorize(context, target)
        # 4. Deduplicate
        if first_attempt and not call.dry_run:
            if call.idempotency_key or not target.tool.read_only:
                if earlier := await self._deduplicate(context, target):
                    return earlier
                target = self.admission.resolve(call)  # The duplicate check may have waited.
                await self._authorize(context, target)
            self._running.check(owner)
        with self._running.counting(owner):
            # 5. Validate
            await self._validate(context, target)
            if call.dry_run:
                return await self._dry_run(context, target)
            # 6. Connect
            connection = await self._connect(context, target)
            # 7. Evaluate policy
            request = await self._evaluate_policy(context, connection)
            if await self.admission.has_changed(target.resolved):
                connection, request = await self._admit_again(context, bypass_cache=False)
            await self.approvals.check_not_denied(call, connection.target.tool)
            # 8. Approve
            approval = await self._approve(context, request)
            # 9. Queue
            async with self._concurrency.slot(*connection.target) as queued:
                # 10. Recheck
                connection = await self._recheck(context, connection, request, approval, queued)
                # 11. Record
                if earlier := await self._record(context, connection.target, request, approval):
                    return earlier
                # 12. Send
                return await self._send(context, connection)

    async def _run_attempts(self, context: CallContext) -> Result:
        cause, transmitted_before = "it kept changing.", False
        for attempt in range(_MAX_ATTEMPTS):
            try:
                return await self._run_stages(context, first_attempt=attempt == 0)
            except _StartOver as again:
                if again.unsent is None:
                    continue
                cause = again.unsent.cause
                # The write reached the server twice, and both sessions were gone. It may be
                # crashing the server, so its outcome is unknown.
                if again.unsent.transmitted and transmitted_before and context.journal.recorded:
                    lost = Indeterminate(Outcome.UNAVAILABLE, cause)
                    return result_of(lost, _service_name(context), read_only=False)
                transmitted_before |= again.unsent.transmitted
        raise unavailable(f"Service {_service_name(context)}: {cause}")

    def _check_limits(self, context: CallContext) -> None:
        if context.call.method != Method.LIST_RESOURCES:  # That is charged once for all services.
            self.rate_limiter.charge(context.call.caller)
        self.responses.check_unread(context.call.caller)
        admission.check_conversation(context.call)

    async def _run_builtin_tool(self, context: CallContext) -> Result:
        call = context.call
        if call.name == search_tools.SEARCH_TOOL["name"]:
            return await self.builtin_tools.search(call)
        found = await self.builtin_tools.find_page(call)
        await self._authorize(context, found.target)
        admission.check_offered(call, *found.target)
        context.reservation.owner = call.caller.name, found.of.service_uid
        await context.reservation.grow(found.target.tier.budget)
        result = await self.builtin_tools.read_page(call, found)
        context.page, context.has_server_result = PageRead(found.of, found.cursor.page), True
        return result

    async def _authorize(
        self, context: CallContext, target: ResolvedTool, *, bypass_cache: bool = False
    ) -> None:
        call, context.target = context.call, target
        context.granted_by = await self.authorizer.authorize_call(
            call.caller, *target, fresh=bypass_cache
        )
        if context.granted_by is None:
            raise admission.not_found(call)
        admission.check_exists(call, *target)

    async def _deduplicate(self, context: CallContext, target: ResolvedTool) -> Result | None:
        """This precedes the other checks, so a retry is answered even if a new call would fail."""
        context.early_taint = self.policy.read_taint_early(context.call, target)
        earlier = await self.journal.find_duplicate(context, target.tool)
        context.has_server_result = bool(earlier and earlier.replayed)
        return earlier

    async def _validate(self, context: CallContext, target: ResolvedTool) -> None:
        admission.check_offered(context.call, *target)
        if context.validated_digest != (digest := target.tool.descriptor.digest):
            await self.admission.validate(context.call, target)
            context.validated_digest = digest

    async def _dry_run(self, context: CallContext, target: ResolvedTool) -> Result:
        await self.admission.credentials.check_available(context.call.caller, target.resolved)
        await self.approvals.check_not_denied(context.call, target.tool)
        return admission.dry_run(*target, (await self._evaluate(context, target)).decision)

    async def _connect(
        self, context: CallContext, target: ResolvedTool, since: float = 0.0
    ) -> Connection:
        connection = await self.admission.connect(context.call, target, since)
        context.target, context.headers = connection.target, connection.auth.headers
        admission.check_offered(context.call, *connection.target)
        return connection

    async def _evaluate_policy(
        self, context: CallContext, connection: Connection
    ) -> ApprovalRequest | None:
        evaluation = await self._evaluate(context, connection.target)
        if evaluation.decision.action == "Allow":
            return None
        return self.policy.approval_request(context.call, connection, evaluation)

    async def _evaluate(self, context: CallContext, target: ResolvedTool) -> Evaluation:
        early_taint, context.early_taint = context.early_taint, None
        evaluation = await self.policy.evaluate(context.call, target, context.id, early_taint)
        context.decision = evaluation.decision
        admission.check_not_denied_by_rule(evaluation.decision)
        return evaluation

    async def _admit_again(
        self, context: CallContext, *, bypass_cache: bool
    ) -> tuple[Connection, ApprovalRequest | None]:
        """Repeat the stages from Resolve to Evaluate policy, until a pass sees no change.

        With `bypass_cache`, the permissions, the service and its live tools are all read again.
        """
        since = time.monotonic() if bypass_cache else 0.0
        for _ in range(_MAX_RECHECKS):
            target = self.admission.resolve(context.call)
            await self._authorize(context, target, bypass_cache=bypass_cache)
            await self._validate(context, target)
            connection = await self._connect(context, target, since)
            request = await self._evaluate_policy(context, connection)
            if not await self.admission.has_changed(target.resolved, bypass_cache=bypass_cache):
                return connection, request
            await asyncio.sleep(_RECHECK_PAUSE_SECONDS)
        raise unavailable(f"Service {target.tool.service} keeps changing.")

    async def _approve(
        self, context: CallContext, request: ApprovalRequest | None
    ) -> ToolApproval | None:
        """Wait for an approval, unless none is needed or an earlier attempt consumed one."""
        if request is None:
            return None
        if context.consumed and approvals.covers(
            context.consumed.approval, request.terms, request.arguments
        ):
            return None
        return await self.approvals.obtain(
            request, context.started, context.call.approval_wait, context.progress.report_waiting
        )

    async def _recheck(
        self,
        context: CallContext,
        connection: Connection,
        request: ApprovalRequest | None,
        approval: ToolApproval | None,
        queued: bool,
    ) -> Connection:
        """Anything may have changed during a wait, and a signature covers only what was shown."""
        if approval or queued:
            connection, needed = await self._admit_again(context, bypass_cache=bool(approval))
            if needed != request:
                raise _StartOver
            await self.approvals.check_not_denied(context.call, connection.target.tool)
        if await self.admission.is_token_revoked(context.call.caller):
            context.granted_by = None
            raise admission.not_found(context.call)
        return connection

    async def _record(
        self,
        context: CallContext,
        target: ResolvedTool,
        request: ApprovalRequest | None,
        approval: ToolApproval | None,
    ) -> Result | None:
        """Consume the approval and record a write. A duplicate gets the earlier call's result."""
        cancellation = context.cancellation
        cancellation.irrevocable |= approval is not None or not target.tool.read_only
        if request and approval:
            self.journal.check_available()  # Otherwise the approval would be used up for nothing.
            if not (consumed := await self.approvals.consume(request, approval, context.id)):
                if cancellation.disconnected:
                    raise asyncio.CancelledError
                cancellation.irrevocable = context.journal.recorded
                raise _StartOver
            context.consumed, context.evidence = consumed, None
        if target.tool.read_only:
            return None
        _collect_evidence(context)
        earlier = await self.journal.begin(context, target.tool)
        context.has_server_result = bool(earlier and earlier.replayed)
        return earlier

    async def _send(self, context: CallContext, connection: Connection) -> Result:
        context.may_have_run = True
        check_lease = partial(self.journal.leases.check, context)
        sent = await self.sender.send(context, connection, check_lease)
        context.may_have_run = isinstance(sent, Answered | Indeterminate)
        if isinstance(sent, Unsent):
            raise _StartOver(sent)
        tool = connection.target.tool
        context.has_server_result = isinstance(sent, Answered) and not features.is_empty_listing(
            sent.result, tool
        )
        return result_of(sent, tool.service, read_only=tool.read_only)

    async def _finish(self, context: CallContext, result: Result) -> Result:
        """However a call ended, page its result and store its audit event."""
        context.cancellation.irrevocable = True
        context.reservation.stop_growing()
        _collect_evidence(context)
        context.audit_elsewhere = self._other_audit_chain(context)
        result = context.with_ids(result)
        stored = await self.journal.finish(context, result, _paginate(context, result))
        return context.with_ids(stored)

    def _other_audit_chain(self, context: CallContext) -> str | None:
        """The caller's own chain, if an unauthorized call must be audited there.

        Otherwise any caller could push the called namespace's events out of retention.
        """
        caller, called = context.call.caller, context.call.scope.namespace
        own = PEOPLE_CHAIN if caller.is_person else caller.namespace
        if own is None or own == called or context.granted_by or context.evidence:
            return None
        exists = self.admission.service_cache.of(called)
        return (
            None
            if exists and self._unauthorized_events.take(caller.namespace or caller.name)
            else own
        )


def _collect_evidence(context: CallContext) -> None:
    if context.target is None or (context.evidence and not context.denial):
        return
    (resolved, tool), signed = context.target, context.denial or context.consumed
    setting = resolved.service.spec.record_arguments
    if signed or setting in ("Writes", "All"):
        redact = None if context.headers is None else context.headers.redact
        context.evidence = evidence.collect(
            context.call, signed, setting, redact, read_only=tool.read_only
        )


def _service_name(context: CallContext) -> str:
    return context.target.tool.service if context.target else ""


def _result_of_error(context: CallContext, error: BaseException) -> Result:
    match error:
        case Refusal():
            return error.result
        case ServiceUnavailable():
            service = _service_name(context)
            log.warning("Call %s of service %s was not sent: %s", context.id, service, error)
            final = error.reason == Reason.UNAUTHORIZED
            outcome = Outcome.BLOCKED if final else Outcome.UNAVAILABLE
            rejected = Rejected(outcome, cause_for_agents(error.reason))
            return result_of(rejected, service, read_only=True)
        case ClusterError() | LedgerError():
            return unavailable(error).result
        case asyncio.CancelledError():
            return Result.from_text(
                Outcome.CANCELLED, "The call was cancelled, and changed nothing."
            )
    log.error("Call %s failed unexpectedly", context.id, exc_info=error)
    return unavailable(f"Polychrome failed: its log has call {context.id}.").result


def _paginate(context: CallContext, result: Result) -> pages.Pagination:
    target = context.target
    if not (target and context.returns_upstream_content) or context.page:
        return pages.Pagination(result)
    if target.resolved.serves_resources:
        result = features.with_prefixed_uris(result, context.call, target.tool.service)
    if context.call.method != Method.CALL_TOOL:  # MCP has no way to page these answers.
        return pages.Pagination(result)
    return pages.paginate(result, context.call, *target, target.tier.budget, time.time())
