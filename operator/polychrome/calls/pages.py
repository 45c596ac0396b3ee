"""Splits a result that exceeds its tier's size limit into pages, and signs their cursors.

Each paged result has its own random signing key, stored with its pages. Any replica can therefore
verify a cursor, and there is no shared secret to distribute or rotate.
"""

import base64
import hmac
import re
import secrets
from dataclasses import dataclass, replace
from typing import NamedTuple

from msgspec.json import encode
from pydantic import Field

from polychrome.api.model import Json, Model
from polychrome.api.names import BUILTIN_PREFIX
from polychrome.calls.outcomes import Outcome, Refusal, Result
from polychrome.calls.request import Call
from polychrome.catalog.digests import canonical
from polychrome.catalog.resolved import ResolvedService
from polychrome.catalog.tool import Tool

CURSOR_SECONDS = 300
CONTINUE_TOOL: Json = {
    "name": f"{BUILTIN_PREFIX}continue",
    "description": "Gives the next page of a long result, for the cursor that ends a page.",
    "inputSchema": {
        "type": "object",
        "properties": {"cursor": {"type": "string"}},
        "required": ["cursor"],
    },
    "annotations": {"readOnlyHint": True, "openWorldHint": False},
}

STRUCTURE_NOTE = "[The structured content"
"""How the note begins that stands in for it."""

_TIER_REMEDY = "An admin can raise this limit with the tool's tier."
_NOTE_BYTES = 1024
_CURSOR = re.compile(r"([0-9a-f]{16})\.([0-9]{1,6})\.([0-9]{1,12})\.([-\w]{22})", re.ASCII)


class PagedResult(Model):
    """The stored record that all pages of one result share."""

    id: str
    key: str = Field(repr=False)
    """The key that signs this result's cursors."""
    call: str
    """The ID of the call that produced the result."""
    service: str
    service_uid: str
    tool: str
    pages: int


class Cursor(NamedTuple):
    """A parsed cursor, which names one page of a `PagedResult`."""

    result_id: str
    page: int
    expires: int
    signature: str


@dataclass(frozen=True)
class Pagination:
    """A result split into the first page and the text of any later pages."""

    first: Result
    paged_result: PagedResult | None = None
    rest: tuple[str, ...] = ()


def paginate(
    result: Result, call: Call, resolved: ResolvedService, tool: Tool, budget: int, now: float
) -> Pagination:
    """Fit `result` into `budget` bytes, moving excess text to later pages."""
    if not result.structure_left_out and _fits(result, budget):
        return Pagination(result)
    result = replace(result, content=[_resource_as_text(block, budget) for block in result.content])
    non_text = [block for block in result.content if block["type"] != "text"]
    notes = []
    if len(encode(non_text)) > budget // 2:
        if tool.read_only:
            text = f"Its answer has over {budget // 2048:,} KiB that is not text. Ask for less."
            return Pagination(Result.from_text(Outcome.TOO_LARGE, f"{text} {_TIER_REMEDY}"))
        non_text, notes = [], ["[Parts that are not text were too large, and are left out.]"]
    structured = result.structured_content
    text = result.text or (canonical(structured) if structured is not None else "")
    first = replace(result, meta={})
    if result.structure_left_out or len(encode([non_text, structured])) > budget // 2:
        first = replace(first, structured_content=None)
        notes.append(
            f"{STRUCTURE_NOTE} is left out: it is over {budget // 2048:,} KiB. The outcome is"
            f" {result.outcome}. {_TIER_REMEDY}]"
        )
        # MCP clients raise an error if a success lacks the structured content that its tool
        # declares.
        first = replace(first, is_error=first.is_error or tool.descriptor.output_schema is not None)
    page_bytes = budget - _NOTE_BYTES
    head, *rest = _split(
        text, page_bytes - len(encode([non_text, first.structured_content])), page_bytes
    )
    first = replace(first, content=[_text(head), *non_text, *map(_text, notes)])
    if not rest:
        return Pagination(first)
    paged_result = PagedResult(
        id=secrets.token_hex(8),
        key=secrets.token_hex(32),
        call=result.id,
        service=tool.service,
        service_uid=resolved.service.metadata.uid,
        tool=tool.tool,
        pages=1 + len(rest),
    )
    return Pagination(_with_cursor(first, paged_result, 1, call, now), paged_result, tuple(rest))


def _fits(result: Result, budget: int) -> bool:
    # A text that is plainly too long is not encoded, which would take as much memory again.
    if sum(len(block.get("text", "")) for block in result.content) > budget:
        return False
    return len(encode([result.content, result.structured_content, result.meta])) <= budget


def parse_cursor(call: Call, now: float) -> Cursor:
    """Parse the call's `cursor` argument. Refuse a cursor that is malformed or has expired."""
    given = call.arguments.get("cursor")
    if not (match := _CURSOR.fullmatch(given) if isinstance(given, str) else None):
        raise _invalid_cursor(
            "$.cursor: this is not a cursor. Copy the cursor at the end of the page exactly."
        )
    cursor = Cursor(match[1], int(match[2]), int(match[3]), match[4])
    if now > cursor.expires:
        raise _invalid_cursor(
            f"This cursor has expired: cursors last {CURSOR_SECONDS // 60} minutes."
        )
    return cursor


def check_cursor(cursor: Cursor, paged_result: PagedResult | None, call: Call) -> PagedResult:
    """Return `paged_result`, if it still exists and `cursor` was signed for this caller."""
    if paged_result is None:
        raise pages_gone()
    if not hmac.compare_digest(
        cursor.signature, _signature(paged_result, cursor.page, cursor.expires, call)
    ):
        raise cursor_mismatch()
    return paged_result


def pages_gone() -> Refusal:
    return _invalid_cursor(
        "This cursor was altered, or its pages were dropped for newer ones: the ledger has a budget"
        " for each caller's results. If the call only read, make it again."
    )


def cursor_mismatch() -> Refusal:
    return _invalid_cursor(
        "This cursor was altered, or was given to another caller or for another tool."
    )


def page_of(paged_result: PagedResult, number: int, text: str, call: Call, now: float) -> Result:
    page = Result.from_text(Outcome.SUCCEEDED, text, is_error=False, original=paged_result.call)
    return (
        _with_cursor(page, paged_result, number, call, now) if number < paged_result.pages else page
    )


def _with_cursor(
    page: Result, paged_result: PagedResult, number: int, call: Call, now: float
) -> Result:
    """Add the cursor for the next page to page `number`."""
    expires = int(now) + CURSOR_SECONDS
    signature = _signature(paged_result, number + 1, expires, call)
    cursor = f"{paged_result.id}.{number + 1}.{expires}.{signature}"
    note = (
        f"[Page {number} of {paged_result.pages}. For the next, call {CONTINUE_TOOL['name']} with"
        f' {{"cursor": "{cursor}"}}.]'
    )
    return replace(page, content=[*page.content, _text(note)], cursor=cursor)


def _signature(paged_result: PagedResult, page: int, expires: int, call: Call) -> str:
    signed = [
        call.scope.namespace,
        call.caller.identity,
        paged_result.service_uid,
        paged_result.tool,
        page,
        expires,
    ]
    digest = hmac.digest(paged_result.key.encode(), canonical(signed).encode(), "sha256")
    return base64.urlsafe_b64encode(digest).decode()[:22]


def _split(text: str, first_size: int, later_size: int) -> list[str]:
    """Split `text` into pieces of at most the given sizes in bytes, never inside a character."""
    data, start, size = text.encode(), 0, first_size
    pieces: list[str] = []
    while start < len(data) or not pieces:
        pieces.append(data[start : start + size].decode(errors="ignore"))
        start, size = start + len(pieces[-1].encode()), later_size
    return pieces


def _resource_as_text(block: Json, budget: int) -> Json:
    """Turn a long embedded resource into a text block, because only text can be paged."""
    match block:
        case {"type": "resource", "resource": {"uri": uri, "text": str(text)}} if (
            len(text) > budget // 256
        ):
            return _text(f"[Resource {uri}]\n{text}")
    return block


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _invalid_cursor(text: str) -> Refusal:
    return Refusal(Outcome.INVALID_ARGUMENTS, text)
