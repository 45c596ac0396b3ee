"""What is known about one call while it runs."""

import asyncio
import secrets
import time
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import NamedTuple

from opentelemetry import trace

from polychrome.api.credentials import Headers
from polychrome.api.text import excerpt
from polychrome.calls.audit import AuditEvent, format_time
from polychrome.calls.evidence import NewEvidence, SignedApproval
from polychrome.calls.outcomes import Result
from polychrome.calls.pages import PagedResult
from polychrome.calls.policy import UNGATED, PolicyDecision
from polychrome.calls.request import Call
from polychrome.dispatch.admission import ResolvedTool
from polychrome.dispatch.progress import ProgressRelay
from polychrome.runtime.memory import Reservation


class Cancellation:
    """Cancels a call's task when its caller disconnects, unless it is too late for that."""

    def __init__(self) -> None:
        self.task: asyncio.Task[Result] | None = None
        self.disconnected = False
        self.irrevocable = False
        """The call runs to its end and is recorded, whether or not the caller waits."""

    def on_disconnect(self) -> None:
        self.disconnected = True
        if self.task and not self.irrevocable:
            self.irrevocable = True
            self.task.cancel()


class JournalEntry:
    """The journal's own notes on a call. Other code only reads them."""

    def __init__(self) -> None:
        self.recorded = False
        """The ledger may hold a record of this call as a write."""
        self.delivers: str | None = None
        """The ID of the write whose result the response carries. It is missed until it arrives."""


class PageRead(NamedTuple):
    """The page of a long result that a `polychrome__continue` call was given."""

    of: PagedResult
    number: int


@dataclass(eq=False)
class CallContext:
    """One call, and what its stages have found out. The audit event is made from it.

    The stages return their results, and only the pipeline stores them here.
    """

    call: Call
    progress: ProgressRelay
    reservation: Reservation
    """The memory that its result takes."""
    cancellation: Cancellation = field(default_factory=Cancellation)
    journal: JournalEntry = field(default_factory=JournalEntry)
    id: str = field(default_factory=lambda: secrets.token_hex(16))
    started: float = field(default_factory=time.monotonic)

    target: ResolvedTool | None = None
    granted_by: str | None = None
    """The RBAC binding that permits the call."""
    validated_digest: str | None = None
    """The digest of the tool whose schema the arguments have passed."""
    early_taint: asyncio.Future[str | None] | None = None
    """The conversation's taint, if it was read together with the duplicate check."""
    decision: PolicyDecision = UNGATED
    consumed: SignedApproval | None = None
    """The approval that the call has consumed."""
    denial: SignedApproval | None = None
    headers: Headers | None = None
    """The service's headers, whose credentials must not reach the ledger."""
    evidence: NewEvidence | None = None
    may_have_run: bool = False
    """The call was sent, and the server did not say that it refused it."""
    page: PageRead | None = None
    has_server_result: bool = False
    """The result is a server's answer: new, replayed or paged."""
    audit_elsewhere: str | None = None
    """The caller's own audit chain, if the event must not go into the called namespace's."""

    @property
    def returns_upstream_content(self) -> bool:
        """Whether text that a server wrote reaches the caller, as a result or as progress."""
        return self.has_server_result or self.progress.relayed_text

    def with_ids(self, result: Result) -> Result:
        """Add the call's ID and its approval's name to a result."""
        approval = self.consumed.approval.name if self.consumed else result.approval
        done = result.id == self.id and result.approval == approval
        return result if done else replace(result, id=self.id, approval=approval)

    def audit_event(self, result: Result) -> AuditEvent:
        call, policy = self.call, self.decision
        own_namespace = self.audit_elsewhere
        # Readers of the caller's namespace must not learn what exists in the other namespace.
        resolved, tool = self.target if self.target and not own_namespace else (None, None)
        signed = self.denial or self.consumed
        signers = signed.signers if signed else ()
        unconsumed = result.approval or self.progress.awaited_approval
        trace_id = trace.get_current_span().get_span_context().trace_id
        return AuditEvent(
            id=self.id,
            time=format_time(datetime.now(UTC)),
            namespace=own_namespace or call.scope.namespace,
            target=call.scope.namespace if own_namespace else None,
            caller=call.caller.name,
            granted_by=self.granted_by,
            conversation=call.conversation,
            service=resolved.service.name if resolved else None,
            version=resolved.service.status.observed_version if resolved else None,
            tool=tool.tool if tool else excerpt(call.name, 128),
            tool_digest=tool.descriptor.digest if tool else None,
            arguments_digest=call.arguments_digest,
            approval=signed.approval.name if signed else unconsumed,
            delegation=call.caller.delegation or None,
            subject=result.original,
            page=self.page.number if self.page else None,
            approver=signers[-1] if signers else None,
            approvers=signers if len(signers) > 1 else None,
            approver_users=signed.users if signed else None,
            reasons=policy.reasons or None,
            rules=policy.rule_names if policy.rules else policy.exhausted or None,
            failed_rules=tuple(name for name, _ in policy.failures) if policy.failures else None,
            outcome=result.outcome.value,
            duration_ms=round(1000 * (time.monotonic() - self.started)),
            trace_id=trace.format_trace_id(trace_id) if trace_id else None,
        )
