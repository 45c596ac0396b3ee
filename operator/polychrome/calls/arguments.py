"""Validates a value against a JSON Schema that a server supplied."""

import functools
import itertools
import json
import math
import re
from typing import Any

import jsonschema_rs

from polychrome.api.model import Json
from polychrome.api.text import excerpt
from polychrome.calls.dialects import KEYWORDS, normalize_schema, rule_name
from polychrome.catalog.subschemas import Schema, children, compact

_Error = jsonschema_rs.ValidationError

_MAX_PROBLEMS = 5
_MAX_CHEAP_SCHEMA_BYTES = 32 * 1024
_MAX_CHEAP_STEPS = 20_000
_MAX_CHEAP_DEPTH = 32
_MAX_CHEAP_PATTERNS = 8
_MAX_CHEAP_BYTES = 256 * 1024
_MAX_CHEAP_BYTES_IF_COSTLY = 2 * 1024
# The cost of these keywords is not bounded by the size of the schema.
_UNBOUNDED = ("unevaluatedItems", "unevaluatedProperties", "$dynamicRef", "$recursiveRef")
# The cost of these keywords grows faster than the value's size, for example with huge numbers.
_COSTLY = ("pattern", "patternProperties", "uniqueItems", "multipleOf")
# Compiling a schema compares such numbers in pairs.
_HUGE = re.compile(r"\d{19,}")
_MAX_CHEAP_HUGE = 64
_LINEAR = jsonschema_rs.RegexOptions(size_limit=256 * 1024)


def is_cheap(schema: str, value: str) -> bool:
    """Return whether validation is certain to be quick. Both arguments are JSON text."""
    steps, max_bytes = _cost(schema)
    return (
        len(value) <= max_bytes and steps * (sum(map(value.count, ",{[")) or 1) <= _MAX_CHEAP_STEPS
    )


def is_valid(schema: str, value: Any) -> bool | None:
    """Return whether `value` is valid, or None if the schema cannot be applied."""
    try:
        return _validator(schema).is_valid(value)
    except (ValueError, TypeError, AttributeError, RecursionError):
        return None


def problems(schema: str, value: Any) -> list[str] | None:
    """Describe the first errors in an invalid value, each with its path and rule.

    Returns None if a pattern could not be applied. This is never cheap: the validator builds every
    error, and each error holds a copy of its value.
    """
    errors = list(itertools.islice(_validator(schema).iter_errors(value), _MAX_PROBLEMS))
    gave_up = any(error.message.startswith("Error executing regex") for error in errors)
    return (
        None if gave_up else ["; or ".join(map(_describe, _most_relevant(each))) for each in errors]
    )


@functools.lru_cache(4096)
def _validator(schema: str) -> jsonschema_rs.Validator:
    return jsonschema_rs.validator_for(
        normalize_schema(json.loads(schema)),
        offline=True,
        validate_formats=False,
        keywords=KEYWORDS,
    )


@functools.lru_cache(4096)
def _cost(schema: str) -> tuple[float, int]:
    """Return the steps that one value may take, and the most bytes that are cheap to validate."""
    if len(schema) > _MAX_CHEAP_SCHEMA_BYTES or len(_HUGE.findall(schema)) > _MAX_CHEAP_HUGE:
        return math.inf, 0
    parsed = Schema(json.loads(schema))
    steps, costly, pending = 0, False, [(parsed.root, 0)]
    # A reference counts each time that it is used, so a cyclic schema reaches a limit.
    while pending:
        node, depth = pending.pop()
        steps += 1 + sum(len(each) for each in node.values() if isinstance(each, list)) // 8
        if depth > _MAX_CHEAP_DEPTH or steps > _MAX_CHEAP_STEPS // 20 or node.keys() & _UNBOUNDED:
            return math.inf, 0
        costly |= bool(node.keys() & _COSTLY)
        nested = [
            each for keyword, each in children(node) if keyword not in ("$defs", "definitions")
        ]
        referred = parsed.target(node.get("$ref"))
        pending += [(each, depth + 1) for each in [*nested, referred] if isinstance(each, dict)]
    # The validator compiles every pattern, even in a subschema that nothing refers to.
    patterns = [each for node in parsed.subschemas() for each in _patterns_of(node)]
    if len(patterns) > _MAX_CHEAP_PATTERNS or not all(map(_is_linear, patterns)):
        return math.inf, 0
    return steps, _MAX_CHEAP_BYTES_IF_COSTLY if costly else _MAX_CHEAP_BYTES


def _patterns_of(node: Json) -> list[object]:
    keyed = node.get("patternProperties")
    return [*(keyed if isinstance(keyed, dict) else ()), *filter(None, [node.get("pattern")])]


def _is_linear(pattern: object) -> bool:
    """Return whether `pattern` compiles to a small regex that runs in linear time."""
    try:
        jsonschema_rs.validator_for({"pattern": pattern}, pattern_options=_LINEAR)
    except ValueError:
        return False
    return "[:" not in str(pattern)


def _most_relevant(error: _Error) -> list[_Error]:
    """Narrow an `anyOf` or `oneOf` error to the branches that the value was probably meant for.

    Returns the first error of each such branch.
    """
    branches = [errors for errors in getattr(error.kind, "context", None) or () if errors]
    # Rule branches out by type, then by a discriminator property one level down.
    for rules, depth in ((("type",), 0), (("const", "enum"), 1)):
        path_length = len(error.instance_path) + depth
        mismatches = [
            [e for e in errors if _rule(e) in rules and len(e.instance_path) == path_length]
            for errors in branches
        ]
        if all(mismatches):
            branches = mismatches
            break
        branches = [errors for errors, wrong in zip(branches, mismatches, strict=True) if not wrong]
    if len(branches) == 1:
        return _most_relevant(branches[0][0])
    return [errors[0] for errors in branches[:_MAX_PROBLEMS]] or [error]


def _rule(error: _Error) -> str:
    return rule_name(error.schema_path[-1] if error.schema_path else "false")


def _describe(error: _Error) -> str:
    shown = compact(error.instance)
    message = error.message.replace(shown, excerpt(shown, 40), 1)
    path = "".join(
        f"[{step}]" if isinstance(step, int) else f".{step}" for step in error.instance_path
    )
    return f"{excerpt(f'${path}')}: {excerpt(message)} (rule: {excerpt(_rule(error), 40)})"
