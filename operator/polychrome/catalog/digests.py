"""Digests of tools and catalogs.

This is a stored format, specified in docs/formats.md. Users keep digests in Git, so a change to any
result here would invalidate every pin and every trusted digest.
"""

import hashlib
import json
from collections.abc import Iterable
from typing import Any

from polychrome.api.model import Json
from polychrome.api.status import FeatureDescriptor, ToolDescriptor

# The keywords that hold a schema or a list of schemas, then those that hold a map of schemas. Under
# other keywords (`const`, `default`, `enum`), "required" is plain data, and its order matters.
SUBSCHEMAS = frozenset(
    {"allOf", "anyOf", "oneOf", "not", "if", "then", "else", "contentSchema"}
    | {"items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"}
    | {"additionalProperties", "unevaluatedProperties", "propertyNames"}
)
SCHEMA_MAPS = frozenset(
    {"properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions"}
)
_CANONICAL = json.JSONEncoder(sort_keys=True, separators=(",", ":"), ensure_ascii=False)


def sha256(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def tool_digest(tool: ToolDescriptor) -> str:
    return sha256(canonical(definition(tool)).encode())


def feature_digest(entry: FeatureDescriptor) -> str:
    return sha256(canonical([entry.feature, json.loads(entry.definition)]).encode())


def catalog_digest(entries: Iterable[ToolDescriptor | FeatureDescriptor]) -> str:
    return sha256(canonical(sorted(each.digest for each in entries)).encode())


def definition(tool: ToolDescriptor) -> Json:
    """Return the fields that a tool's digest covers, which are also those that a diff shows."""
    return {
        "name": tool.name,
        "title": tool.title,
        "description": tool.description,
        "inputSchema": _schema(tool.input_schema),
        "outputSchema": None if tool.output_schema is None else _schema(tool.output_schema),
        "readOnly": tool.read_only,
        "destructive": tool.destructive,
        "destructiveDeclared": tool.destructive_declared,
        "idempotent": tool.idempotent,
        "openWorld": tool.open_world,
    }


def canonical(value: object) -> str:
    return _CANONICAL.encode(value)


def _schema(text: str) -> Any:
    schema = json.loads(text, parse_float=parse_number)
    _sort_required(schema)
    return schema


def parse_number(text: str) -> float:
    """Parse 1.0 as 1. JSON Schema treats them as equal, and serializers write either."""
    number = float(text)
    return int(number) if number.is_integer() else number


def _sort_required(schema: Any) -> None:
    if isinstance(schema, list):
        for each in schema:
            _sort_required(each)
    elif isinstance(schema, dict):
        for keyword, value in schema.items():
            if keyword == "required" and isinstance(value, list):
                value.sort(key=str)
            elif keyword in SUBSCHEMAS:
                _sort_required(value)
            elif keyword in SCHEMA_MAPS and isinstance(value, dict):
                _sort_required(list(value.values()))
