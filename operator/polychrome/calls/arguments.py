"""Checking a value against a server's schema."""

import functools
import itertools
import json
import math
from typing import Any

import jsonschema_rs

from polychrome.api.model import Json
from polychrome.api.text import excerpt
from polychrome.calls.dialects import KEYWORDS, as_meant, rule_name
from polychrome.catalog.subschemas import children, target

_SHOWN = 5
_CHEAP_SCHEMA_BYTES = 32 * 1024
_CHEAP_STEPS = 20_000
_CHEAP_DEPTH = 32
_CHEAP_PATTERNS = 8
_CHEAP_BYTES = 256 * 1024
_CHEAP_BYTES_FOR_PATTERNS = 2 * 1024
# Their cost does not follow the size of the schema.
_UNBOUNDED = ("unevaluatedItems", "unevaluatedProperties", "$dynamicRef", "$recursiveRef", "$id")
_LINEAR = jsonschema_rs.RegexOptions(size_limit=256 * 1024)


def is_cheap(schema: str, value: str) -> bool:
    """Whether checking surely takes no more than moments. Both are JSON text."""
    steps, most_bytes = _cost(schema)
    return len(value) <= most_bytes and steps * (sum(map(value.count, ",{[")) or 1) <= _CHEAP_STEPS


def problems(schema: str, value: Any) -> list[str] | None:
    """Each with its path and rule. None if the schema cannot be applied."""
    try:
        validator = _validator(schema)
        if validator.is_valid(value):
            return []
        errors = list(itertools.islice(validator.iter_errors(value), _SHOWN))
    except (ValueError, TypeError, AttributeError, RecursionError):
        return None
    gave_up = any(error.message.startswith("Error executing regex") for error in errors)
    return None if gave_up else [_told(_most_telling(error)) for error in errors]


@functools.lru_cache(4096)
def _validator(schema: str) -> jsonschema_rs.Validator:
    return jsonschema_rs.validator_for(
        as_meant(json.loads(schema)), offline=True, validate_formats=False, keywords=KEYWORDS
    )


@functools.lru_cache(4096)
def _cost(schema: str) -> tuple[float, int]:
    """The subschemas that one value may meet, and the longest value to try in this process."""
    if len(schema) > _CHEAP_SCHEMA_BYTES:
        return math.inf, 0
    root = json.loads(schema)
    steps, patterns, pending = 0, [], [(root, 0)]
    while pending:  # A reference counts each time that it is used, so a cycle never ends.
        (node, depth), steps = pending.pop(), steps + 1
        unbounded = any(keyword in node for keyword in _UNBOUNDED if (keyword, depth) != ("$id", 0))
        if unbounded or depth > _CHEAP_DEPTH or steps > _CHEAP_STEPS // 20:
            return math.inf, 0
        patterns += _patterns_of(node)
        within = [
            each for keyword, each in children(node) if keyword not in ("$defs", "definitions")
        ]
        referred = target(root, node.get("$ref"))
        pending += [(each, depth + 1) for each in [*within, referred] if isinstance(each, dict)]
    if len(patterns) > _CHEAP_PATTERNS or not all(map(_is_linear, patterns)):
        return math.inf, 0
    return steps, _CHEAP_BYTES_FOR_PATTERNS if patterns else _CHEAP_BYTES


def _patterns_of(node: Json) -> list[object]:
    keyed = node.get("patternProperties")
    return [*(keyed if isinstance(keyed, dict) else ()), *filter(None, [node.get("pattern")])]


def _is_linear(pattern: object) -> bool:
    try:
        jsonschema_rs.validator_for({"pattern": pattern}, pattern_options=_LINEAR)
    except ValueError:
        return False
    return "[:" not in str(pattern)


def _most_telling(error: jsonschema_rs.ValidationError) -> jsonschema_rs.ValidationError:
    """Of a choice of schemas, the fault in the only one whose type the value has."""
    while branches := getattr(error.kind, "context", None):
        fitting = [
            faults
            for faults in branches
            if not any(
                _rule(e) == "type" and e.instance_path == error.instance_path for e in faults
            )
        ]
        if len(fitting) != 1 or not fitting[0]:
            break
        error = fitting[0][0]
    return error


def _rule(error: jsonschema_rs.ValidationError) -> str:
    return rule_name(error.schema_path[-1] if error.schema_path else "false")


def _told(error: jsonschema_rs.ValidationError) -> str:
    shown = json.dumps(error.instance, ensure_ascii=False, separators=(",", ":"))
    message = error.message.replace(shown, excerpt(shown, 40), 1)
    path = "".join(
        f"[{step}]" if isinstance(step, int) else f".{step}" for step in error.instance_path
    )
    return f"{excerpt(f'${path}')}: {excerpt(message)} (rule: {excerpt(_rule(error), 40)})"
