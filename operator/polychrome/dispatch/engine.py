"""The engine: all that the library and the gateway need to list, search and call tools."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import partial
from typing import TypeAlias

from opentelemetry import trace

from polychrome.api import defaults
from polychrome.auth.authorizer import Authorizer
from polychrome.auth.user_tokens import UserTokens
from polychrome.calls.audit import AuditEvent
from polychrome.calls.outcomes import Result
from polychrome.calls.request import Call
from polychrome.connector.credentials import CredentialProvider
from polychrome.dispatch.admission import Admission
from polychrome.dispatch.approvals import ApprovalBroker
from polychrome.dispatch.builtin_tools import BuiltinTools
from polychrome.dispatch.cache import ServiceCache
from polychrome.dispatch.context import CallContext
from polychrome.dispatch.credentials import CallCredentials
from polychrome.dispatch.discovery import Discovery
from polychrome.dispatch.features import FeatureAccess
from polychrome.dispatch.journal import Journal
from polychrome.dispatch.limits import RateLimiter
from polychrome.dispatch.pipeline import Pipeline
from polychrome.dispatch.policy import PolicyEvaluator
from polychrome.dispatch.progress import ProgressCallback, ProgressRelay
from polychrome.dispatch.responses import ResponseBudget
from polychrome.dispatch.rules import RuleMatcher
from polychrome.dispatch.sender import Sender
from polychrome.dispatch.sessions import SessionPool
from polychrome.dispatch.validation import Validator
from polychrome.dispatch.workers import WorkerPool
from polychrome.ledger.store import Ledger, Retention, partition_of
from polychrome.runtime.tasks import Background
from polychrome.runtime.tracing import is_traced
from polychrome.runtime.transfer import Transfer

log = logging.getLogger(__name__)

Middleware: TypeAlias = Callable[[Call, Result], Awaitable[Result]]

_tracer = trace.get_tracer("polychrome")


@dataclass(frozen=True)
class Options:
    """The engine's settings. Times are in seconds."""

    approval_wait: float = defaults.APPROVAL_WAIT.total_seconds()
    approval_lifetime: float = defaults.APPROVAL_LIFETIME.total_seconds()
    rate_limit: float = defaults.RATE_LIMIT
    retention: Retention = field(default_factory=Retention)
    middleware: Sequence[Middleware] = ()
    console_url: str | None = None
    """The hosted console, where a person can decide on a request."""


class Engine:
    """Builds the parts that a call needs, owns their background tasks, and runs calls."""

    def __init__(
        self,
        service_cache: ServiceCache,
        credential_provider: CredentialProvider,
        ledger: Ledger,
        options: Options,
        on_audit_event: Callable[[AuditEvent], None] = lambda _: None,
        user_tokens: UserTokens | None = None,
    ) -> None:
        cluster, lifetime = service_cache.cluster, timedelta(seconds=options.approval_lifetime)
        self._middleware = options.middleware
        self._calls = Background()
        self._background = background = Background()
        self.service_cache = service_cache
        self.rate_limiter = RateLimiter(options.rate_limit)
        self.responses = ResponseBudget()
        self.authorizer = Authorizer(cluster, background)
        self._workers = WorkerPool()
        self.validator = Validator(self._workers)
        self.credentials = CallCredentials(cluster, credential_provider, user_tokens, background)
        self.sessions = SessionPool(credential_provider.egress, self.responses.memory, background)
        self.journal = Journal(ledger, options.retention.stored_bytes, background, on_audit_event)
        self.approvals = ApprovalBroker(
            cluster,
            service_cache.namespaces,
            options.approval_wait,
            lifetime,
            options.console_url,
            background,
        )
        discovery = Discovery(service_cache, self.authorizer)
        self.list_tools, self.search = discovery.list_tools, discovery.search
        self.features = FeatureAccess(service_cache, self.authorizer, self.rate_limiter, self.call)
        self._pipeline = Pipeline(
            self.rate_limiter,
            self.responses,
            self.authorizer,
            Admission(service_cache, self.credentials, self.sessions, self.validator, ledger),
            PolicyEvaluator(RuleMatcher(self._workers), ledger),
            self.approvals,
            self.journal,
            Sender(self.credentials, background),
            BuiltinTools(service_cache, discovery, self.credentials, ledger),
        )
        background.start(self.sessions.keep_closing_idle())
        background.start(ledger.keep_pruning(options.retention))

    async def call(
        self,
        call: Call,
        on_progress: ProgressCallback | None = None,
        transfer: Transfer | None = None,
    ) -> Result:
        """Run a call. `transfer` tracks the HTTP response that will carry its result.

        Without a `transfer`, the result counts as delivered when this method returns.
        """
        reservation = self.responses.memory.reservation(call.caller.name)
        context = CallContext(call, ProgressRelay(on_progress), reservation)
        # Its own task lets a write end, and any call be audited, after the caller disconnects.
        task = context.cancellation.task = self._calls.start(self._run(context))
        if transfer:
            transfer.work = task
        try:
            result = await asyncio.shield(task)
            if self._middleware:
                result = await self._apply_middleware(call, result)
        except BaseException:
            context.progress.callback = None
            context.cancellation.on_disconnect()
            self.journal.leases.note_disconnect(context)
            task.add_done_callback(lambda _: reservation.release())
            raise
        write, record = context.journal.delivers, self.journal.deliveries.note
        on_delivery = partial(record, partition_of(call), write) if write else None
        self.responses.release_on_delivery(call.caller.name, reservation, transfer, on_delivery)
        return result

    async def close(self, drain_seconds: float) -> None:
        self.approvals.stop_waiting()
        parts = self._workers, self.sessions, self._background, self.journal.deliveries, self._calls
        async with AsyncExitStack() as closing:  # The last part is closed first.
            for part in parts:
                closing.push_async_callback(part.aclose)
            await self._calls.wait(drain_seconds)

    async def _run(self, context: CallContext) -> Result:
        if not is_traced():
            return await self._pipeline.run(context)
        with _tracer.start_as_current_span("polychrome.call", record_exception=False) as span:
            result = await self._pipeline.run(context)
            if span.is_recording():
                event = context.audit_event(result).to_json()
                span.set_attributes({f"polychrome.{key}": value for key, value in event.items()})
                span.set_status(
                    trace.StatusCode.ERROR if result.is_error else trace.StatusCode.UNSET
                )
        return result

    async def _apply_middleware(self, call: Call, result: Result) -> Result:
        """Middleware may change a result's content, but not its outcome, ID or approval."""
        shown = result
        try:
            for middleware in self._middleware:
                shown = await middleware(call, shown)
            return replace(shown, outcome=result.outcome, id=result.id, approval=result.approval)
        except Exception:
            log.exception("Middleware failed on call %s", result.id)
            text = f"The call ended as {result.outcome}, but its result is withheld. Tell the user."
            return Result.from_text(result.outcome, text, id=result.id, approval=result.approval)
