"""A fast path for an ordinary `tools/call`, without the SDK's tasks and streams.

The SDK's functions still validate the request and serialize the result. Any other method, and any
invalid or unusual request, goes to the SDK's server. A test compares the two paths.
"""

import asyncio
import logging
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple, NoReturn

from mcp import MCPError
from mcp.shared.inbound import (
    MCP_PROTOCOL_VERSION_HEADER,
    InboundModernRoute,
    classify_inbound_request,
)
from mcp_types import INTERNAL_ERROR, SERVER_INFO_META_KEY, ProgressNotificationParams, methods
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS, MODERN_PROTOCOL_VERSIONS
from opentelemetry import context as otel_context
from pydantic_core import from_json
from starlette.types import Receive, Send

from polychrome.api.errors import InvalidInput
from polychrome.api.model import Json
from polychrome.calls.request import Call
from polychrome.connector.jsonrpc import EVENT_STREAM, JSON
from polychrome.connector.session import SESSION_HEADER
from polychrome.gateway.mcp_server import MCPHandlers, call_of
from polychrome.gateway.reply import Reply
from polychrome.gateway.routing import RequestContext
from polychrome.runtime.tasks import Background
from polychrome.runtime.tracing import TRACE_CONTEXT
from polychrome.runtime.transfer import Transfer

log = logging.getLogger(__name__)

_METHOD = "tools/call"
_STRUCTURED = "structuredContent"
_ACCEPTS = {
    f"{first},{space}{second}"
    for first, second in ((JSON, EVENT_STREAM), (EVENT_STREAM, JSON))
    for space in ("", " ")
}
_TRACE_KEYS = "traceparent", "tracestate"
_PING_SECONDS = 7.5  # The first ping comes after one to two intervals.
_FAILED = {"error": {"code": INTERNAL_ERROR, "message": "Internal server error"}}


class ParsedCall(NamedTuple):
    """A `tools/call` request that the fast path can answer."""

    id: int | str
    protocol: str
    session: str | None
    call: Call
    progress_token: int | str | None
    transfer: Transfer
    trace: dict[str, str]
    """The caller's W3C trace context, which is passed on although this process makes no span."""


def parse_call(
    request_context: RequestContext, headers: Mapping[str, str], body: bytes
) -> ParsedCall | None:
    """None if the SDK must handle the request. `headers` must have no repeated header."""
    protocol = headers.get(MCP_PROTOCOL_VERSION_HEADER, "")
    usual = headers.get("content-type") == JSON and headers.get("accept") in _ACCEPTS
    if not usual:
        return None
    try:
        match message := from_json(body):
            case {"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params, **more}:
                if more or type(id) not in (int, str) or not _is_plain(message, protocol, headers):
                    return None
                call = call_of(
                    request_context, params["name"], params.get("arguments"), _meta(params)
                )
                token = _meta(params).get("progressToken")
                session, trace = headers.get(SESSION_HEADER), _trace(headers, _meta(params))
                return ParsedCall(
                    id, protocol, session, call, token, request_context.transfer, trace
                )
    except (ValueError, InvalidInput):
        pass
    return None


def _is_plain(message: Json, protocol: str, headers: Mapping[str, str]) -> bool:
    if protocol not in HANDSHAKE_PROTOCOL_VERSIONS and not isinstance(
        classify_inbound_request(message, headers=headers), InboundModernRoute
    ):
        return False
    params = message["params"]
    methods.validate_client_request(_METHOD, protocol, params)
    known = params.keys() <= {"name", "arguments", "_meta"}
    token = _meta(params).get("progressToken", "")
    return known and type(token) in (int, str)


def _trace(headers: Mapping[str, str], meta: Json) -> dict[str, str]:
    given: Json = {"traceparent": headers.get("traceparent")} | meta
    return {key: given[key] for key in _TRACE_KEYS if isinstance(given.get(key), str)}


def _meta(params: Json) -> Json:
    return params.get("_meta") or {}


class FastPath:
    """Answers ordinary `tools/call` requests, and pings those that take long."""

    def __init__(self, tools: MCPHandlers, background: Background) -> None:
        self._tools = tools
        self._stamp = {SERVER_INFO_META_KEY: tools.server.server_info_stamp}
        self._waiting: set[Reply] = set()
        background.start(self._keep_pinging())

    def accepts(
        self, request_context: RequestContext, headers: Mapping[str, str], body: bytes
    ) -> ParsedCall | None:
        parsed = parse_call(request_context, headers, body)
        return parsed if parsed and not self._tools.tool_with_header_params(parsed.call) else None

    async def answer(self, parsed: ParsedCall, receive: Receive, send: Send) -> None:
        reply = Reply(send, parsed.id, may_stream=parsed.progress_token is not None)
        answering = asyncio.create_task(self._answer(parsed, reply))
        self._waiting.add(reply)
        try:
            await receive()  # Returns when the reply is sent or the client disconnects.
        except asyncio.CancelledError:
            await reply.cut_short()
            raise
        finally:
            self._waiting.remove(reply)
            answering.cancel()

    async def _answer(self, parsed: ParsedCall, reply: Reply) -> None:
        try:
            await reply.end({"result": await self._result(parsed, reply)})
        except MCPError as error:
            await reply.end({"error": error.error.model_dump(mode="json", exclude_none=True)})
        except Exception:
            log.exception("A call failed unexpectedly")
            await reply.end(_FAILED)

    async def _result(self, parsed: ParsedCall, reply: Reply) -> Json:
        if parsed.trace:  # This task ends with the call, so there is nothing to detach.
            otel_context.attach(TRACE_CONTEXT.extract(parsed.trace))
        token = parsed.progress_token
        report = None if token is None else partial(_report, reply, token)
        result = await self._tools.run(
            parsed.call, parsed.protocol, parsed.session, parsed.id, parsed.transfer, report
        )
        result = _serialized(result, parsed.protocol)
        if parsed.protocol in MODERN_PROTOCOL_VERSIONS:
            result["_meta"] |= self._stamp
        return result

    async def _keep_pinging(self) -> NoReturn:
        """One timer serves all calls, since most end long before their first ping."""
        while True:
            earlier = set(self._waiting)
            await asyncio.sleep(_PING_SECONDS)
            for reply in earlier & self._waiting:
                reply.ping()


def _serialized(result: Json, protocol: str) -> Json:
    """Structured content is already JSON, and the SDK would spend most of its time copying it."""
    if not isinstance(structured := result.get(_STRUCTURED), dict):
        return methods.serialize_server_result(_METHOD, protocol, result)
    rest = methods.serialize_server_result(_METHOD, protocol, result | {_STRUCTURED: {}})
    return rest | {_STRUCTURED: structured} if _STRUCTURED in rest else rest


async def _report(
    reply: Reply, token: int | str, progress: float, total: float | None, message: str | None
) -> None:
    params = ProgressNotificationParams(
        progress_token=token, progress=progress, total=total, message=message
    )
    await reply.notify(
        "notifications/progress", params.model_dump(by_alias=True, exclude_none=True)
    )
