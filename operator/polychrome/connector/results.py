"""Turning a server's reply into a result that every client accepts."""

import json
import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from mcp_types import (
    CONNECTION_CLOSED,
    METHOD_NOT_FOUND,
    REQUEST_TIMEOUT,
    CallToolResult,
    ContentBlock,
    GetPromptResult,
    ListResourcesResult,
    ReadResourceResult,
    Resource,
)
from pydantic import BaseModel, TypeAdapter, ValidationError

from polychrome.api.credentials import Redactor
from polychrome.api.model import Json
from polychrome.api.names import GROUP, Method
from polychrome.api.text import excerpt
from polychrome.calls.outcomes import Outcome, Result
from polychrome.calls.send_results import Answered, Indeterminate, Refused, SendResult
from polychrome.connector.jsonrpc import UnparsedJSON

log = logging.getLogger(__name__)

_TIMEOUT_OR_DISCONNECT = re.compile(r"time[d ]*out|deadline|closed|connect", re.IGNORECASE)
_LIST = TypeAdapter(list[Any])
_OBJECTS = TypeAdapter(list[Json])
_BLOCK: TypeAdapter[ContentBlock] = TypeAdapter(ContentBlock)
_RESERVED_META_PREFIXES = (f"{GROUP}/", "io.modelcontextprotocol/")
_MEMBERS = {"description", "messages", "resources", "next_cursor", "contents"}


def result_of_reply(reply: Json, method: Method, redact: Redactor) -> SendResult:
    if "result" not in reply:
        return result_of_rpc_error(reply["error"], method, redact)
    unparsed = isinstance(reply["result"].get("structuredContent"), UnparsedJSON)
    result = redact.in_json(reply["result"])
    structure = str(result.pop("structuredContent")) if unparsed else None
    # PHP writes an empty object as a list.
    present = {k: v for k, v in result.items() if v is not None and (k, v) != ("_meta", [])}
    if present.get("resultType", "complete") != "complete":
        explanation = (
            "The tool asks for further input, which cannot be given here. Do the task another way."
        )
        return Answered(Result.from_text(Outcome.TOOL_ERROR, explanation))
    if method != Method.CALL_TOOL:
        return _feature_result(present, method)
    blocks = present.get("content", [])
    if not blocks and "toolResult" in present:  # The format before MCP had content blocks.
        blocks = [{"type": "text", "text": json.dumps(present["toolResult"], ensure_ascii=False)}]
    try:
        checked = CallToolResult.model_validate(present | {"content": []}, by_name=False)
        content = [_content_block(each) for each in _LIST.validate_python(blocks)]
    except ValidationError:
        return Indeterminate(Outcome.UNAVAILABLE, "its answer is no valid result.")
    if structure and not any(block.get("text") for block in content):
        content.append({"type": "text", "text": structure})
    return Answered(
        Result(
            Outcome.TOOL_ERROR if checked.is_error else Outcome.SUCCEEDED,
            content,
            checked.structured_content,
            checked.is_error,
            meta={
                k: v
                for k, v in (checked.meta or {}).items()
                if not k.startswith(_RESERVED_META_PREFIXES)
            },
            structure_left_out=unparsed,
        )
    )


def _feature_result(answer: Json, method: Method) -> SendResult:
    """Keep only the members that MCP defines, as the result's structured content."""
    try:
        if method == Method.GET_PROMPT:
            messages = _OBJECTS.validate_python(answer.get("messages"))
            valid = [each | {"content": _content_block(each.get("content"))} for each in messages]
            checked: BaseModel = GetPromptResult.model_validate(answer | {"messages": valid})
        elif method == Method.LIST_RESOURCES:
            found = map(_resource, _LIST.validate_python(answer.get("resources", [])))
            page = {"resources": list(filter(None, found))}
            cursor = {"nextCursor": answer.get("nextCursor") or None}
            checked = ListResourcesResult.model_validate(page | cursor)
        else:
            contents = list(map(_contents, _OBJECTS.validate_python(answer.get("contents"))))
            checked = ReadResourceResult.model_validate({"contents": contents})
    except ValidationError:
        return Indeterminate(Outcome.UNAVAILABLE, "its answer is no valid result.")
    kept = checked.model_dump(mode="json", by_alias=True, exclude_none=True, include=_MEMBERS)
    return Answered(Result(Outcome.SUCCEEDED, [], kept, is_error=False))


def _resource(given: Any) -> Resource | None:
    """A client would reject the whole list for one invalid entry."""
    for each in _with_and_without_extras(given):
        with suppress(ValidationError):
            return Resource.model_validate(each, by_name=False)
    log.warning("A server lists a resource that is not valid. It is left out.")
    return None


def _contents(given: Json) -> Json:
    """Go's servers write empty text beside a blob, and PHP's an empty `_meta` as a list."""
    empty = {"_meta", "text"} if given.get("blob") else {"_meta"}
    return {key: value for key, value in given.items() if value or key not in empty}


def _with_and_without_extras(given: Any) -> Iterator[Json]:
    if isinstance(given, dict):
        yield given
        yield {key: value for key, value in given.items() if key not in ("annotations", "_meta")}


def _content_block(given: Any) -> Json:
    """Return a valid content block, or a text block that says what was left out.

    A client would reject the whole result for one invalid block.
    """
    match given:
        case {"type": "text", "text": str()} if len(given) == 2:  # Nearly all are, so save time.
            return dict(given)
    for kept in _with_and_without_extras(given):
        with suppress(ValidationError):
            block = _BLOCK.validate_python(kept, by_name=False)
            return dict(block.model_dump(mode="json", by_alias=True, exclude_none=True))
    match given:
        case {"type": str(kind)}:
            note = f"[A part of type {excerpt(kind, 40)} is left out: it is not valid MCP content.]"
            return {"type": "text", "text": note}
    return {"type": "text", "text": "[A part is left out: it is not valid MCP content.]"}


def result_of_rpc_error(error: Json, method: Method, redact: Redactor) -> SendResult:
    code = error.get("code")
    # Clients list resources as they connect, so the server's words here would taint them all.
    if method == Method.LIST_RESOURCES:
        if code == METHOD_NOT_FOUND:
            return _feature_result({}, method)
        return Refused(Result.from_text(Outcome.TOOL_ERROR, "The server's listing failed."))
    description = excerpt(redact(f"{error.get('message')} (error {code})"), 2000)
    # A bridge reports this about the server behind it, where the tool may still have run. The code
    # alone proves nothing, because servers use the same codes for their own errors.
    if code in (CONNECTION_CLOSED, REQUEST_TIMEOUT) and _TIMEOUT_OR_DISCONNECT.search(description):
        return Indeterminate(
            Outcome.UNAVAILABLE, f"it reports a timeout or a lost connection ({code})."
        )
    text = f"The server answered: {description}"
    # MCP reports a failure of the other methods as an error, so the gateway needs its code.
    details = {"code": code} if method != Method.CALL_TOOL and isinstance(code, int) else None
    return Answered(Result.from_text(Outcome.TOOL_ERROR, text, structured_content=details))
