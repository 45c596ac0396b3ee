"""Sending an admitted call to its server."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from http import HTTPStatus

from polychrome.api.errors import PolychromeError
from polychrome.api.model import Json
from polychrome.api.names import Reason
from polychrome.calls.outcomes import Outcome, Refusal, cause_for_agents
from polychrome.calls.request import Caller
from polychrome.calls.send_results import (
    Answered,
    Indeterminate,
    Refused,
    Rejected,
    SendResult,
    Unsent,
)
from polychrome.calls.tiers import MAX_ANSWER_BYTES
from polychrome.connector.tool_call import ToolRequest, call_tool
from polychrome.dispatch.admission import Connection
from polychrome.dispatch.context import CallContext
from polychrome.dispatch.credentials import CallCredentials
from polychrome.net.read_limits import ReadLimit
from polychrome.runtime.tasks import Background
from polychrome.runtime.tracing import TRACE_CONTEXT

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sender:
    """Sends a call once, and retires the session or the credential if that is what failed."""

    credentials: CallCredentials
    background: Background

    async def send(
        self, context: CallContext, connection: Connection, fence: Callable[[], None]
    ) -> SendResult:
        """`fence` runs just before the request leaves, and raises if it is too late to send."""
        target, pooled, auth = connection
        tool, redact, progress = target.tool, auth.headers.redact, context.progress
        meta: Json = {}
        TRACE_CONTEXT.inject(meta)
        request = ToolRequest(
            tool.descriptor,
            context.call.arguments,
            target.tier,
            redact,
            meta,
            partial(progress.relay, redact=redact) if progress.callback else None,
            ReadLimit(MAX_ANSWER_BYTES, context.reservation),
            fence,
            tool.read_only,
            tool.method,
        )

        def cancel_on_server(message: Json) -> None:
            if tool.read_only:
                self.background.start(pooled.session.cancel_request(message))

        pooled.session.headers = auth.headers
        sent: SendResult
        try:
            with pooled:
                sent = await call_tool(pooled.session, request, cancel_on_server)
        except (Exception, asyncio.CancelledError) as error:
            if tool.read_only:
                raise
            log.error("Call %s was interrupted", context.id, exc_info=error)
            sent = Indeterminate(Outcome.UNAVAILABLE, "Polychrome stopped while waiting for it.")
        if isinstance(sent, Answered | Refused):
            self.credentials.after_answer(target.resolved, auth)
            return sent
        if isinstance(sent, Unsent) or sent.outcome == Outcome.UNAVAILABLE:
            pooled.broken = True
        if isinstance(sent, Rejected) and sent.status == HTTPStatus.UNAUTHORIZED:
            return await self._after_401(sent, context.call.caller, connection)
        if isinstance(sent, Rejected) and sent.status == HTTPStatus.FORBIDDEN:
            renewed = await self.credentials.after_403(context.call.caller, target.resolved, auth)
            return replace(sent, outcome=Outcome.UNAVAILABLE) if renewed else sent
        return sent

    async def _after_401(
        self, sent: Rejected, caller: Caller, connection: Connection
    ) -> SendResult:
        """A 401 is worth a retry only if the retry will carry another credential."""
        resolved, tool = connection.target
        try:
            renewed = await self.credentials.after_401(caller, resolved, connection.auth)
        except Refusal as refusal:
            return Refused(refusal.result)
        except PolychromeError as error:
            log.warning("The credential of %s was not renewed: %s", resolved.service, error)
            return sent
        if not renewed:
            cause = f"{cause_for_agents(Reason.UNAUTHORIZED)} It answered HTTP 401."
            return replace(sent, outcome=Outcome.BLOCKED, cause=cause)
        # A rotated token should not fail a read. An OAuth client's may be refused every time.
        spec = resolved.service.spec
        return (
            Unsent(sent.cause) if tool.read_only and (spec.user_auth or not spec.oauth2) else sent
        )
