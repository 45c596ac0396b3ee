"""Estimates of the memory that JSON will take once parsed, mostly made without parsing it."""

from typing import Any

_SEPARATORS = b"{[,:"
_OTHER_BYTES = bytes(set(range(256)) - {*_SEPARATORS, *b'"'})
_NOT_SEPARATORS = bytes(set(range(256)) - {*_SEPARATORS})
_CHUNK_BYTES = 2**16
_FEW_VALUES = 64
_SLACK_BYTES = 2**20

VALUE_BYTES = 32
"""The bytes that a memory budget charges for each key or value.

Values cost far more than their text: the three bytes `{},` take 72 bytes once parsed.
"""
MAX_GROWTH = 25
"""The most that a memory budget charges for parsing one byte, as in `{},` or in wide characters."""


def count_values(data: bytes) -> int:
    """Estimate the keys and values in a JSON text, by counting separators outside strings."""
    if b"\\" in data:
        data = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = data.translate(None, _OTHER_BYTES).replace(b'""', b"")
    found = inside = 0
    for start in range(0, len(marks), _CHUNK_BYTES):
        parts = marks[start : start + _CHUNK_BYTES].split(b'"')
        found += sum(map(len, parts[inside::2]))
        inside = (inside + len(parts) - 1) % 2
    return found


def bound_values(data: bytes, limit: int) -> int:
    """Like `count_values`, but quicker on prose or a short text, where it may give more.

    A number above `limit` is exact.
    """
    with_strings = len(data.translate(None, _NOT_SEPARATORS))
    is_close = with_strings * VALUE_BYTES <= max(len(data), _SLACK_BYTES)
    return with_strings if is_close and with_strings <= limit else count_values(data)


def wide_character_bytes(data: bytes) -> int:
    """Return an upper bound on the extra bytes that non-ASCII text takes once parsed.

    Python stores every character of a string at the width of its widest character.
    """
    if data.isascii() and (b"\\" not in data or b"\\u" not in data):  # One byte is found faster.
        return 0
    astral = any(start in data for start in (b"\xf0", b"\xf3", b"\xf4", b"\\ud", b"\\uD"))
    return len(data) * (3 if astral else 1)


def few_strings(value: Any) -> list[str] | None:
    """Return the keys and strings of parsed JSON, or None if it has more than a few values.

    Most large results are one long text, which is far cheaper to look at than its JSON.
    """
    found = [value]
    for each in found:
        if isinstance(each, dict | list):
            if len(found) + len(each) > _FEW_VALUES:
                return None
            found += each  # The loop goes on to these.
            if isinstance(each, dict):
                found += each.values()
    return [each for each in found if isinstance(each, str)]
