"""Finding one's way in a JSON Schema."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from referencing import Registry
from referencing.jsonschema import DRAFT7, DRAFT202012

from polychrome.api.model import Json
from polychrome.catalog.digests import SCHEMA_MAPS, SUBSCHEMAS


def children(schema: Json) -> Iterator[tuple[str, Json]]:
    """The schemas directly within it, each with its keyword."""
    for keyword, value in list(schema.items()):
        if keyword in SCHEMA_MAPS and isinstance(value, dict):
            value = list(value.values())
        elif keyword not in SUBSCHEMAS:
            continue
        for each in value if isinstance(value, list) else [value]:
            if isinstance(each, dict):
                yield keyword, each


def subschemas(root: Json) -> list[Json]:
    """`root`, all within it, and all that their references lead to, each once."""
    found, pending = {}, [root]
    while pending:
        if id(schema := pending.pop()) not in found:
            found[id(schema)] = schema
            pending += [each for _, each in children(schema)]
            if isinstance(referred := target(root, schema.get("$ref")), dict):
                pending.append(referred)
    return list(found.values())


def target(root: Json, reference: object) -> Any:
    """Where a reference leads within `root`. None if nowhere: nothing is ever fetched."""
    if not isinstance(reference, str):
        return None
    try:
        if reference == "#" or reference.startswith("#/"):
            return _follow(root, unquote(reference).split("/")[1:])
        dialect = DRAFT7 if "draft-0" in str(root.get("$schema")) else DRAFT202012
        resolver = Registry().resolver_with_root(dialect.create_resource(root))
        return resolver.lookup(reference).contents
    except Exception:  # A server wrote the schema.
        return None


def _follow(node: Any, steps: list[str]) -> Json | bool | None:
    for step in steps:
        key = step.replace("~1", "/").replace("~0", "~")
        node = node[int(key)] if isinstance(node, list) else node[key]
    return node if isinstance(node, dict | bool) else None
