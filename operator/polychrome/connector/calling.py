"""One `tools/call`, sent at most once, and what can be said of it afterwards."""

import asyncio
import functools
import json
import logging
import re
from collections.abc import Callable
from http import HTTPStatus
from typing import NamedTuple

from mcp.shared.inbound import (
    MCP_NAME_HEADER,
    X_MCP_HEADER_KEY,
    encode_header_value,
    find_invalid_x_mcp_header,
    mcp_param_headers,
    x_mcp_header_map,
)
from mcp_types import (
    CONNECTION_CLOSED,
    HEADER_MISMATCH,
    INVALID_REQUEST,
    METHOD_NOT_FOUND,
    PARSE_ERROR,
    REQUEST_TIMEOUT,
    UNSUPPORTED_PROTOCOL_VERSION,
    CallToolResult,
)
from pydantic import ValidationError

from polychrome.api.credentials import Redactor
from polychrome.api.errors import ServiceUnavailable
from polychrome.api.model import Json
from polychrome.api.names import GROUP
from polychrome.api.status import ToolDescriptor
from polychrome.api.text import excerpt
from polychrome.calls.endings import Answered, Ending, Lost, Rejected, Undelivered
from polychrome.calls.outcomes import Outcome, Result, cause_for_agents
from polychrome.calls.tiers import Tier
from polychrome.connector.jsonrpc import Refused, Unexpected, Unparsed
from polychrome.connector.link import NotSent, before_sending
from polychrome.connector.meters import Meter, Stalled, TooMuch
from polychrome.connector.progress import OnProgress
from polychrome.connector.session import Session

log = logging.getLogger(__name__)

# With these a server turns a request away before any tool sees it.
_TURNED_AWAY = (401, 403, 413, 429, 431)
# With these too, but a tool or a proxy may also give one afterwards. Any other leaves doubt.
_PERHAPS_TURNED_AWAY = (307, 308, 400, 404, 405, 406, 410, 415, 421)
_MALFORMED = (PARSE_ERROR, INVALID_REQUEST, HEADER_MISMATCH, UNSUPPORTED_PROTOCOL_VERSION)
_OF_THE_TRANSPORT = (*_MALFORMED, CONNECTION_CLOSED)
_CUT_SHORT = re.compile(r"time[d ]*out|deadline|closed|connect", re.IGNORECASE)
_NOT_THE_SERVERS = (f"{GROUP}/", "io.modelcontextprotocol/")


class Order(NamedTuple):
    tool: ToolDescriptor
    arguments: Json
    tier: Tier
    redact: Redactor
    meta: Json
    on_progress: OnProgress | None
    meter: Meter
    fence: Callable[[], None]
    """Asked at the last moment. It raises ServiceUnavailable if the call must not leave."""
    read_only: bool


async def call_tool(session: Session, order: Order, abandon: Callable[[Json], None]) -> Ending:
    """`abandon` is given the request if nobody will wait for its answer any more."""
    params = {"name": order.tool.name, "arguments": order.arguments}
    params |= {"_meta": order.meta} if order.meta else {}
    message = session.message("tools/call", params, with_progress=order.on_progress is not None)
    sent = False
    fence: Callable[[], None] | None = order.fence

    def note_sent() -> None:
        nonlocal sent
        if fence and not sent:
            fence()
        sent = True

    token = before_sending.set(note_sent)
    try:
        async with asyncio.timeout(order.tier.seconds):
            headers = _routing_headers(order) if session.modern else None
            return _answer(
                await session.exchange(message, order.meter, headers, order.on_progress), order
            )
    except asyncio.CancelledError:
        abandon(message)
        raise
    except TimeoutError:
        abandon(message)
        late = f"it gave no answer within {order.tier.seconds:g}s."
        return Lost(Outcome.TIMEOUT, late) if sent else Rejected(Outcome.UNAVAILABLE, late)
    except NotSent as error:
        log.warning("A call of %s was not sent: %s", order.tool.name, error)
        return Undelivered(cause_for_agents(error.reason))
    except Refused as refusal:
        return await _refused(refusal, order, session)
    except Stalled as error:
        return Lost(Outcome.UNAVAILABLE, f"its answer {error}.")
    except TooMuch as error:
        return Lost(Outcome.TOO_LARGE, f"its answer is {error}.")
    except (Unexpected, ServiceUnavailable):
        return Lost(Outcome.UNAVAILABLE, "the exchange ended without a valid answer.")
    finally:
        before_sending.reset(token)
        fence = None  # A pooled connection keeps `note_sent`, and would keep the whole call.


def _answer(reply: Json, order: Order) -> Ending:
    if "result" not in reply:
        return _error(reply["error"], order)
    unparsed = isinstance(reply["result"].get("structuredContent"), Unparsed)
    result = order.redact.throughout(reply["result"])
    structure = str(result.pop("structuredContent")) if unparsed else None
    if result.get("resultType", "complete") != "complete":
        asks = "The tool asks for further input, which cannot be given here. Use another way."
        return Answered(Result.saying(Outcome.TOOL_ERROR, asks))
    present = {key: value for key, value in result.items() if value is not None}
    try:
        checked = CallToolResult.model_validate({"content": []} | present, by_name=False)
    except ValidationError:
        return Lost(Outcome.UNAVAILABLE, "its answer is no valid result.")
    content = [
        each.model_dump(mode="json", by_alias=True, exclude_none=True) for each in checked.content
    ]
    if structure and not any(block.get("text") for block in content):
        content.append({"type": "text", "text": structure})
    return Answered(
        Result(
            Outcome.TOOL_ERROR if checked.is_error else Outcome.SUCCEEDED,
            content,
            checked.structured_content,
            checked.is_error,
            meta={
                k: v for k, v in (checked.meta or {}).items() if not k.startswith(_NOT_THE_SERVERS)
            },
            structure_left_out=unparsed,
        )
    )


def _error(error: Json, order: Order) -> Ending:
    code = error.get("code")
    told = excerpt(order.redact(f"{error.get('message')} (error {code})"), 2000)
    # A bridge says so of the server behind it, which may well have gone on. The codes alone
    # tell nothing: servers use them for their own errors too.
    if code in (CONNECTION_CLOSED, REQUEST_TIMEOUT) and _CUT_SHORT.search(told):
        return Lost(Outcome.UNAVAILABLE, f"it reports a timeout or a lost connection ({code}).")
    return Answered(Result.saying(Outcome.TOOL_ERROR, f"The server answered: {told}"))


async def _refused(refusal: Refused, order: Order, session: Session) -> Ending:
    status, code = f"it answered HTTP {refusal.status}.", (refusal.error or {}).get("code")
    session_lost = refusal.session_lost and code != METHOD_NOT_FOUND
    # The new protocol sends some of a tool's own errors with these, after it may have acted.
    from_a_tool = isinstance(code, int) and code not in _OF_THE_TRANSPORT
    if refusal.error and from_a_tool and refusal.status in (400, 404) and not session_lost:
        return _error(refusal.error, order)
    malformed = refusal.status == HTTPStatus.BAD_REQUEST and code in _MALFORMED
    if not (refusal.status in _TURNED_AWAY or malformed) and not (
        refusal.status in _PERHAPS_TURNED_AWAY
        and (order.read_only or await session.refuses_with(refusal.status))
    ):
        return Lost(Outcome.UNAVAILABLE, status)
    if session_lost:
        return Undelivered("it has forgotten the session.", left=True)
    outcomes = {
        HTTPStatus.FORBIDDEN.value: Outcome.BLOCKED,
        HTTPStatus.TOO_MANY_REQUESTS.value: Outcome.RATE_LIMITED,
        HTTPStatus.REQUEST_ENTITY_TOO_LARGE.value: Outcome.TOO_LARGE,
    }
    return Rejected(outcomes.get(refusal.status, Outcome.UNAVAILABLE), status, refusal.status)


def _routing_headers(order: Order) -> dict[str, str]:
    mirrored = mcp_param_headers(_mirrored(order.tool.input_schema), order.arguments)
    return {MCP_NAME_HEADER: encode_header_value(order.tool.name), **mirrored}


@functools.lru_cache(4096)
def _mirrored(schema: str) -> dict[tuple[str, ...], str]:
    """The arguments that the frozen schema wants in headers too."""
    parsed = json.loads(schema) if X_MCP_HEADER_KEY in schema else None
    return {} if find_invalid_x_mcp_header(parsed) else x_mcp_header_map(parsed)
