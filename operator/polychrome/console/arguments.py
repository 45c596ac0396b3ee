"""Lays a call's arguments out for a person. Long text is folded, but nothing is left out."""

import heapq
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

import msgspec

from polychrome.api.status import ToolDescriptor
from polychrome.api.text import count, excerpt, visible
from polychrome.catalog.schemas import deeper_than

_FOLD_CHARACTERS = 400
_FOLD_LINES = 8
_MAX_MEMBERS = 40
_MAX_DEPTH = 3
_MAX_INDENTED_DEPTH = 8
_BRIEF_CHARACTERS = 1200
_BRIEF_ROWS = 12
_PREVIEW_ROWS = 4
# Without quotes, such text would look like another kind of value, or lose the spaces at its ends.
_AMBIGUOUS = re.compile(r"-?\d+(\.\d+)?(e[-+]?\d+)?|true|false|null|[\s\"\[{].*|.*\s|", re.I | re.S)
_PLAIN_NAME = re.compile(r"[!#-~]+( [!#-~]+)*")


@dataclass(frozen=True)
class Value:
    """A JSON value as the page shows it."""

    kind: Literal["text", "json", "object", "array"]
    text: str = ""
    folded: str = ""
    """The rest of a long text."""
    members: Sequence[tuple[str, "Value"]] = ()

    @property
    def rows(self) -> int:
        """About how many lines it takes."""
        return sum(value.rows for _, value in self.members) or 1 + self.text.count("\n")

    @property
    def has_folds(self) -> bool:
        return bool(self.folded) or any(value.has_folds for _, value in self.members)

    @property
    def folded_size(self) -> str:
        lines = self.folded.count("\n")
        characters = count(len(self.folded), "more character")
        return f"{characters} in {count(lines, 'line')}" if lines > 1 else characters


def lay_out(arguments: str) -> Value:
    with suppress(ValueError, RecursionError):  # Whoever creates a request controls this text.
        return _value(json.loads(arguments), 0)
    return _folded("json", arguments)


def brief(arguments: str) -> Value | None:
    """Lay the arguments out if they are short enough to be read whole on a card in the inbox."""
    if len(arguments) > _BRIEF_CHARACTERS:
        return None
    value = lay_out(arguments)
    return value if value.rows <= _BRIEF_ROWS and not value.has_folds else None


def preview(arguments: str) -> list[tuple[str, str]]:
    """Return the start of the few shortest arguments, as JSON."""
    try:
        # The values stay unparsed, since the inbox may hold hundreds of large requests.
        members = msgspec.json.decode(arguments, type=dict[str, msgspec.Raw])
    except (ValueError, RecursionError):
        return []
    shortest = heapq.nsmallest(_PREVIEW_ROWS, members.items(), key=lambda each: len(each[1]))
    return [
        (excerpt(name, 40), excerpt(str(memoryview(raw)[:80], "utf-8", "replace")))
        for name, raw in shortest
    ]


def descriptions(tool: ToolDescriptor | None) -> dict[str, str]:
    """Return what the tool's frozen schema says of each argument."""
    declared = json.loads(tool.input_schema).get("properties") if tool else None
    return {
        name: excerpt(schema["description"], 160)
        for name, schema in (declared if isinstance(declared, dict) else {}).items()
        if isinstance(schema, dict) and isinstance(schema.get("description"), str)
    }


def _value(value: Any, depth: int) -> Value:
    if isinstance(value, str) and not _needs_quotes(value):
        return _folded("text", value)
    if isinstance(value, dict | list) and 0 < len(value) <= _MAX_MEMBERS and depth < _MAX_DEPTH:
        if isinstance(value, list):
            return Value("array", members=[("", _value(each, depth + 1)) for each in value])
        members = [(_name(name), _value(each, depth + 1)) for name, each in value.items()]
        # A file's path should not come after its content.
        return Value("object", members=sorted(members, key=lambda each: each[1].has_folds))
    indent = None if deeper_than(_MAX_INDENTED_DEPTH, {"": value}) else 2
    return _folded("json", json.dumps(value, indent=indent, ensure_ascii=False))


def _needs_quotes(text: str) -> bool:
    """In quotes, an invisible character's escape cannot be mistaken for a typed backslash."""
    if visible(text, keep="\n\t\r") != text:
        return True
    return "\n" not in text.strip() and _AMBIGUOUS.fullmatch(text) is not None


def _name(name: str) -> str:
    """Quote a name that could pass for another, such as one that ends in a space."""
    return name if _PLAIN_NAME.fullmatch(name) else json.dumps(name, ensure_ascii=False)


def _folded(kind: Literal["text", "json"], text: str) -> Value:
    head = "".join(text[:_FOLD_CHARACTERS].splitlines(keepends=True)[:_FOLD_LINES])
    return Value(kind, head, text[len(head) :])
