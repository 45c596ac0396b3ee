"""Validating a tool's schemas. References are never followed."""

import json
from collections.abc import Iterator
from typing import Any

from polychrome.api.model import Json
from polychrome.catalog.limits import MAX_SCHEMA_DEPTH


class InvalidTool(Exception):
    """A tool's definition cannot be served. The message says why."""


def schema_text(schema: object, field: str) -> str:
    """Return `schema` as compact JSON, or raise InvalidTool if it is not a valid JSON Schema."""
    if not isinstance(schema, dict):
        raise InvalidTool(f"{field} is {'missing' if schema is None else 'not a JSON object'}")
    # These two members are optional in MCP, and Go servers write null when they are empty.
    schema = {
        k: v for k, v in schema.items() if v is not None or k not in ("properties", "required")
    }
    if deeper_than(MAX_SCHEMA_DEPTH, schema):
        raise InvalidTool(f"{field} is nested more than {MAX_SCHEMA_DEPTH} levels deep")
    try:
        text = json.dumps(schema, separators=(",", ":"), ensure_ascii=False, allow_nan=False)
    except ValueError:
        raise InvalidTool(f"{field} holds a number that JSON cannot express") from None
    _check_against_dialect(schema, field)
    # Draft 3 allows a boolean `required`, which makes clients reject the whole tool list.
    if not isinstance(schema.get("required", []), list):
        raise InvalidTool(f"{field} has a `required` that is not a list")
    return text


def _check_against_dialect(schema: Json, field: str) -> None:
    from polychrome.catalog.metaschemas import first_error  # It is slow to import.

    if not isinstance(schema.get("$schema", ""), str):
        raise InvalidTool(f"{field} has a $schema that is not a string")
    try:
        error = first_error(schema)
    except ValueError:
        raise InvalidTool(f"{field} has a $schema that is not a URI") from None
    if error:
        raise InvalidTool(f"{field} is invalid at {error.json_path}: {error.message}")


def deeper_than(limit: int, schema: Json) -> bool:
    level: list[Any] = [schema]
    for _ in range(limit):
        level = [child for node in level for child in _containers_in(node)]
        if not level:
            return False
    return True


def _containers_in(node: Json | list[Any]) -> Iterator[Any]:
    children = node.values() if isinstance(node, dict) else node
    return (child for child in children if isinstance(child, dict | list))
