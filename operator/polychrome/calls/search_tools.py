"""The two built-in tools that replace a catalog in search mode: one finds tools, one calls them."""

import json
from collections.abc import Sequence
from dataclasses import replace

from polychrome.api import defaults
from polychrome.api.model import Json
from polychrome.api.names import BUILTIN_PREFIX, Method
from polychrome.calls.outcomes import Outcome, Refusal, Result
from polychrome.calls.request import Call, Scope
from polychrome.catalog.tool import Tool

SEARCH_TOOL: Json = {
    "name": f"{BUILTIN_PREFIX}search",
    "description": f"Finds tools for a task, with their schemas. Run one with"
    f" {BUILTIN_PREFIX}call.",
    "inputSchema": {
        "type": "object",
        "properties": {
            "query": {"type": "string", "description": "What you want to do, in plain words."},
            "limit": {
                "type": "integer",
                "minimum": 1,
                "maximum": defaults.MAX_SEARCH_LIMIT,
                "default": defaults.SEARCH_LIMIT,
            },
        },
        "required": ["query"],
    },
    "annotations": {"readOnlyHint": True, "openWorldHint": False},
}
CALL_TOOL: Json = {
    "name": f"{BUILTIN_PREFIX}call",
    "description": f"Runs a tool that {BUILTIN_PREFIX}search found.",
    "inputSchema": {
        "type": "object",
        "properties": {"name": {"type": "string"}, "arguments": {"type": "object"}},
        "required": ["name"],
        "additionalProperties": False,
    },
}


def unwrap_call(call: Call) -> Call:
    """Turn a call of `polychrome__call` into a direct call of the tool that it names."""
    if call.name != CALL_TOOL["name"] or call.method != Method.CALL_TOOL:
        return call
    name, arguments = call.arguments.get("name"), call.arguments.get("arguments")
    # Models often put arguments beside `name`. Ignoring them would run a different call.
    unexpected = call.arguments.keys() - {"name", "arguments"}
    if unexpected or not isinstance(name, str) or not isinstance(arguments, dict | None):
        raise Refusal(
            Outcome.INVALID_ARGUMENTS,
            "$: give the tool's name as `name`, and all its arguments in the object `arguments`.",
        )
    return replace(call, name=name, given=arguments or {})


def summary(tool: Tool, name: str | None = None) -> Json:
    """Describe a tool as search results show it."""
    return {
        "name": name or tool.name,
        "service": tool.service,
        "tool": tool.tool,
        "description": tool.description,
        "inputSchema": tool.input_schema,
        "requiresApproval": tool.requires_approval,
    }


def search_result(tools: Sequence[Tool], note: str | None, scope: Scope) -> Result:
    """Return the result of a search that found `tools`."""
    notes = [note, None if tools else "No tool matches. Try other words."]
    answer: Json = {"tools": [summary(tool, scope.name_of(tool)) for tool in tools]}
    answer |= {"note": " ".join(filter(None, notes))} if any(notes) else {}
    text = json.dumps(answer, ensure_ascii=False)
    return Result.from_text(Outcome.SUCCEEDED, text, structured_content=answer, is_error=False)
