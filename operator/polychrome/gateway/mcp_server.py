"""The MCP server that agents talk to."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from importlib.metadata import version
from typing import Any

import mcp_types as mcp
from mcp import MCPError
from mcp.server import Server, ServerRequestContext
from mcp.shared.inbound import X_MCP_HEADER_KEY, validate_mcp_param_headers
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from polychrome.api.errors import ClusterError, InvalidInput
from polychrome.api.model import Json
from polychrome.api.names import (
    CALL_META,
    CONVERSATION_META,
    CURSOR_META,
    DRY_RUN_META,
    GATE_META,
    GROUP,
    KEY_META,
    ORIGINAL_META,
    USER_MESSAGE_META,
)
from polychrome.api.text import excerpt
from polychrome.calls.outcomes import Refusal, Result
from polychrome.calls.pages import CONTINUE_TOOL
from polychrome.calls.request import Call
from polychrome.calls.search_tools import CALL_TOOL, SEARCH_TOOL
from polychrome.catalog.resolved import ResolvedService
from polychrome.catalog.tool import Tool
from polychrome.connector.session import SESSION_HEADER
from polychrome.dispatch.engine import Engine
from polychrome.dispatch.progress import ProgressCallback
from polychrome.gateway import tools_list
from polychrome.gateway.routing import RequestContext, request_context_of
from polychrome.gateway.throttling import RequestPacer
from polychrome.runtime.transfer import Transfer

Context = ServerRequestContext[Any]

NEVER_CACHED = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
# The pause after a listing, for each byte. It is about twice the CPU time of listing that byte, so
# one caller's listings take at most half of the CPU.
_SECONDS_FOR_A_LISTED_BYTE = 2e-7
_OUR_META = (CONVERSATION_META, DRY_RUN_META, KEY_META, USER_MESSAGE_META)
# Some clients send a tool's or a result's `_meta` back with their next call.
_EMITTED = (GATE_META, CALL_META, ORIGINAL_META, CURSOR_META)


class MCPHandlers:
    """The MCP server, and the handlers of its methods for tools."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._pacer = RequestPacer()
        self._running: dict[object, asyncio.Timeout] = {}
        self.server: Server[Any] = Server(
            "polychrome",
            version=version("polychrome"),
            on_list_tools=self._list,
            on_call_tool=self._call,
            # This turns off the SDK's schema lookup, which does not check permissions.
            get_tool_input_schema=lambda _: None,
        )
        self.server.middleware.insert(0, _trace_from_header)
        self.server.add_notification_handler(
            "notifications/cancelled", mcp.CancelledNotificationParams, self._cancel
        )

    async def _list(self, context: Context, params: mcp.PaginatedRequestParams | None) -> Any:
        request_context = request_context_of(context)
        scope = request_context.route.scope
        if request_context.route.search:
            return {"tools": [SEARCH_TOOL, CALL_TOOL, CONTINUE_TOOL], **NEVER_CACHED}
        async with self.listing(request_context) as reserve:
            usable = await self._engine.list_tools(request_context.caller, scope)
            named = {scope.name_of(tool): tool for tool in usable}
            names, size, more = tools_list.next_page(named, params.cursor if params else None)
            await reserve(size)
        return tools_list.page(named, names, context.protocol_version, more=more) | NEVER_CACHED

    @asynccontextmanager
    async def listing(
        self, request: RequestContext
    ) -> AsyncIterator[Callable[[int], Awaitable[None]]]:
        """Apply a caller's limits to a listing. Pass its size to the function that this yields."""
        with rpc_errors():
            self._engine.rate_limiter.charge(request.caller)
            async with self._pacer.turn(request.caller.name) as pause:

                async def reserve(size: int) -> None:
                    await self._engine.responses.reserve(request.caller, request.transfer, size)
                    pause(_SECONDS_FOR_A_LISTED_BYTE * size)

                yield reserve

    async def _call(self, context: Context, params: mcp.CallToolRequestParams) -> Any:
        with rpc_errors():
            call = call_of(
                request_context_of(context), params.name, params.arguments, dict(context.meta or {})
            )
        if context.protocol_version in MODERN_PROTOCOL_VERSIONS:
            await self._check_mirrored_headers(context, call)
        wants_progress = (context.meta or {}).get("progress_token") is not None
        on_progress = context.session.report_progress if wants_progress else None
        return await self.run(
            call,
            context.protocol_version,
            _session(context),
            context.request_id,
            request_context_of(context).transfer,
            on_progress,
        )

    async def run(
        self,
        call: Call,
        protocol: str,
        session: str | None,
        request_id: object,
        transfer: Transfer,
        on_progress: ProgressCallback | None = None,
    ) -> Json:
        """Run a call so that `notifications/cancelled` can cancel it. The fast path uses it too."""
        if session:
            result = await self._run_cancellable(
                (call.caller.name, session, request_id), call, on_progress, transfer
            )
        else:
            result = await self._engine.call(call, on_progress, transfer)
        return _for_protocol(result.to_mcp(), protocol)

    async def _run_cancellable(
        self, key: object, call: Call, on_progress: ProgressCallback | None, transfer: Transfer
    ) -> Result:
        deadline = self._running[key] = asyncio.timeout(None)  # `_cancel` brings it forward.
        try:
            async with deadline:
                return await self._engine.call(call, on_progress, transfer)
        except TimeoutError:
            if not deadline.expired():
                raise
            raise MCPError(mcp.INVALID_REQUEST, "The request was cancelled.") from None
        finally:
            self._running.pop(key, None)

    def tool_with_header_params(self, call: Call) -> tuple[ResolvedService, Tool] | None:
        """The call's tool, if its schema has arguments that must be mirrored in headers."""
        found = call.scope.find(self._engine.service_cache.of(call.scope.namespace), call.name)
        return found if found and X_MCP_HEADER_KEY in found[1].descriptor.input_schema else None

    async def _cancel(self, context: Context, params: mcp.CancelledNotificationParams) -> None:
        """Cancel a running call. The SDK cannot, because the gateway keeps no sessions."""
        key = request_context_of(context).caller.name, _session(context), params.request_id
        if deadline := self._running.pop(key, None):
            deadline.reschedule(0)

    async def _check_mirrored_headers(self, context: Context, call: Call) -> None:
        if not (context.request and (found := self.tool_with_header_params(call))):
            return
        fault = validate_mcp_param_headers(
            found[1].input_schema, call.arguments, context.request.headers
        )
        with suppress(ClusterError):
            if fault and await self._engine.authorizer.authorize_call(
                call.caller, *found, fresh=False
            ):
                raise MCPError(fault.code, fault.message)


@contextmanager
def rpc_errors() -> Iterator[None]:
    try:
        yield
    except InvalidInput as error:
        raise MCPError(mcp.INVALID_PARAMS, str(error)) from None
    except (ClusterError, Refusal) as error:
        raise MCPError(mcp.INTERNAL_ERROR, str(error)) from None


async def _trace_from_header(ctx: Context, call_next: Any) -> Any:
    """Accept a `traceparent` header too. MCP puts it in `_meta`, but HTTP clients do not."""
    parent = ctx.request.headers.get("traceparent") if ctx.request else None
    if parent and "traceparent" not in (ctx.meta or {}):
        ctx = ctx.with_meta({"traceparent": parent})
    return await call_next(ctx)


def call_of(request_context: RequestContext, name: str, arguments: Json | None, meta: Json) -> Call:
    """Build a Call from a `tools/call` request and the URL and headers that it came with."""
    # Unknown keys are refused, because a misspelt dry-run key would make a real call.
    for member in meta:
        if member.startswith(f"{GROUP}/") and member not in (*_OUR_META, *_EMITTED):
            known = ", ".join(_OUR_META)
            raise InvalidInput(f"_meta has {excerpt(member, 80)}. It may have {known}.")
    dry_run = meta.get(DRY_RUN_META)
    if not isinstance(dry_run, bool | None):
        raise InvalidInput(f"{DRY_RUN_META} must be true or false.")
    conversation = _from_meta_or(
        meta, CONVERSATION_META, request_context.route.conversation, "the URL's"
    )
    key = _from_meta_or(
        meta, KEY_META, request_context.idempotency_key, "the Idempotency-Key header"
    )
    scope, wait = request_context.route.scope, request_context.route.wait
    return Call(
        request_context.caller,
        scope,
        name,
        arguments or {},
        conversation,
        bool(dry_run),
        key,
        wait,
        meta.get(USER_MESSAGE_META),
    )


def _from_meta_or(meta: Json, member: str, other: str | None, source: str) -> Any:
    """A value that may come in `_meta` or from `source`. If both have it, they must agree."""
    given = meta.get(member)
    if None not in (given, other) and given != other:
        raise InvalidInput(f"{member} and {source} differ. Give one.")
    return other if given is None else given


def _session(context: Context) -> str | None:
    return context.request.headers.get(SESSION_HEADER) if context.request else None


def _for_protocol(result: Json, protocol: str) -> Json:
    if protocol not in MODERN_PROTOCOL_VERSIONS and not isinstance(
        result.get("structuredContent"), dict
    ):
        other = result.pop("structuredContent", None)
        if other is not None and not result["content"]:
            result["content"] = [{"type": "text", "text": json.dumps(other)}]
    return result | {"resultType": "complete"}
