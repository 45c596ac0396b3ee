"""Parsing JSON-RPC messages within a memory budget, and the errors of a failed exchange."""

import re
import sys
from typing import TYPE_CHECKING, Any

import msgspec
from pydantic_core import from_json

from polychrome.api.json_size import (
    MAX_GROWTH,
    bound_values,
    count_values,
    few_strings,
    wide_character_bytes,
)
from polychrome.api.model import Json
from polychrome.catalog.limits import KIB, MAX_VALUES, MIB
from polychrome.net.read_limits import ReadLimit

if TYPE_CHECKING:
    from httpx2 import ServerSentEvent

JSON = "application/json"
EVENT_STREAM = "text/event-stream"

_SMALL_MESSAGE_BYTES = 8 * KIB
_MAX_STRUCTURED_BYTES = 16 * MIB
_ABSENT = msgspec.Raw()
# Finds lone surrogates. Group 1 matches an escaped backslash or a valid pair, to keep them.
_SURROGATES = re.compile(
    rb"(\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2})|\\ud[89a-f][0-9a-f]{2}", re.IGNORECASE
)


class ProtocolError(Exception):
    """The server sent no valid response to the request."""


class HTTPStatusError(ProtocolError):
    """The server answered with a redirect or an HTTP error status."""

    def __init__(self, status: int, error: Json | None = None, *, session_lost: bool = False):
        self.status = status
        self.error = error
        self.session_lost = session_lost


class UnparsedJSON(str):
    """The JSON text of structured content that is too large for any tier, and so is not parsed."""


class _Result(msgspec.Struct, rename="camel"):
    """A tool's result. Only its structured content is decoded, as raw text."""

    structured_content: msgspec.Raw


class Envelope(msgspec.Struct):
    """A JSON-RPC message with unparsed members. An absent member is empty."""

    id: msgspec.Raw = _ABSENT
    method: msgspec.Raw = _ABSENT
    result: msgspec.Raw = _ABSENT
    error: msgspec.Raw = _ABSENT


class _Reply(msgspec.Struct):
    """A JSON-RPC response whose result has structured content."""

    result: _Result


async def parse_event(event: "ServerSentEvent", read_limit: ReadLimit) -> Json:
    """Return the JSON-RPC message in `event`, or an empty dict if there is none.

    Servers send events without a message to keep a stream alive.
    """
    data = event.data.encode()
    return (
        await parse_message(data, read_limit)
        if event.event == "message" and is_json_rpc(data)
        else {}
    )


def is_json_rpc(data: bytes) -> bool:
    """Return whether `data` is a JSON-RPC message, or invalid JSON that was meant to be one."""
    try:
        envelope = msgspec.json.decode(data, type=Envelope)
    except msgspec.ValidationError:
        return False
    except (ValueError, RecursionError):
        return b'"jsonrpc"' in data
    return bool(envelope.method or (envelope.id and (envelope.result or envelope.error)))


def repair_text(data: bytes) -> bytes:
    """Replace invalid UTF-8 and lone surrogates with U+FFFD, so that any parser accepts `data`.

    Both occur when a server truncates text in the middle of a character.
    """
    data = data.decode("utf-8-sig", "replace").encode()
    if b"\\ud" not in data and b"\\uD" not in data:
        return data
    return _SURROGATES.sub(lambda match: match[1] or b"\\ufffd", data)


async def parse_message(data: bytes, read_limit: ReadLimit) -> Json:
    """Parse a JSON-RPC message, and reserve the memory that a large one takes."""
    if len(data) <= _SMALL_MESSAGE_BYTES:
        return _parse(data)
    if len(data) > MAX_VALUES or not read_limit.has_room(MAX_GROWTH * len(data)):
        return await _reserve_and_parse(data, read_limit)
    # The worst case fits, and measuring a long text is far quicker once it is parsed.
    message = _parse(data)
    if (strings := few_strings(message)) is None:
        await read_limit.reserve_for_parsing(
            bound_values(data, MAX_VALUES), wide_character_bytes(data)
        )
    else:
        wider_by = sum(map(sys.getsizeof, strings)) - len(data)
        await read_limit.reserve_for_parsing(0, max(wider_by, 0))
    return message


async def _reserve_and_parse(data: bytes, read_limit: ReadLimit) -> Json:
    await read_limit.reserve_for_parsing(0, wide_character_bytes(data))
    values, structured = bound_values(data, MAX_VALUES), None
    if values > MAX_VALUES or len(data) > _MAX_STRUCTURED_BYTES:
        data, structured = _extract_structured_content(data, too_many_values=values > MAX_VALUES)
        values = count_values(data)
    await read_limit.reserve_for_parsing(values)
    message = _parse(data)
    if structured and isinstance(message.get("result"), dict):
        message["result"]["structuredContent"] = structured
    return message


def _parse(data: bytes) -> Json:
    try:
        message: Any = from_json(data)
    except ValueError:
        try:
            message = from_json(repair_text(data))
        except ValueError:
            raise ProtocolError from None
    if not isinstance(message, dict):
        raise ProtocolError
    return message


def _extract_structured_content(
    data: bytes, *, too_many_values: bool
) -> tuple[bytes, UnparsedJSON | None]:
    """Replace oversized structured content with null, and return that content separately."""
    try:
        raw = bytes(msgspec.json.decode(data, type=_Reply).result.structured_content)
    except (msgspec.DecodeError, RecursionError):
        return data, None
    if len(raw) <= (MAX_VALUES if too_many_values else _MAX_STRUCTURED_BYTES):
        return data, None
    return data.replace(raw, b"null", 1), UnparsedJSON(raw.decode(errors="replace"))


def is_reply(message: Json) -> bool:
    body = message.get("result", message.get("error"))
    return "method" not in message and isinstance(body, dict)
