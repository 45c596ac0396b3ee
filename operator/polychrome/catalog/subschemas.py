"""Walking a JSON Schema and resolving its references."""

import json
from collections.abc import Iterator
from functools import cached_property
from typing import Any
from urllib.parse import unquote

from polychrome.api.model import Json
from polychrome.catalog.digests import SCHEMA_MAPS, SUBSCHEMAS


def children(schema: Json) -> Iterator[tuple[str, Json]]:
    """Yield the schema's direct subschemas, each with its keyword."""
    for keyword, value in list(schema.items()):
        if keyword in SCHEMA_MAPS and isinstance(value, dict):
            value = list(value.values())
        elif keyword not in SUBSCHEMAS:
            continue
        for each in value if isinstance(value, list) else [value]:
            if isinstance(each, dict):
                yield keyword, each


class Schema:
    """A root JSON Schema that resolves references within itself. Nothing is ever fetched."""

    def __init__(self, root: Json) -> None:
        self.root = root
        self._targets: dict[str, Any] = {}

    def subschemas(self) -> list[Json]:
        """Return the root, its nested subschemas and their references' targets, once each."""
        found, pending = {}, [self.root]
        while pending:
            if id(schema := pending.pop()) not in found:
                found[id(schema)] = schema
                pending += [each for _, each in children(schema)]
                if isinstance(referred := self.target(schema.get("$ref")), dict):
                    pending.append(referred)
        return list(found.values())

    def target(self, reference: object) -> Any:
        """Return the target of a reference, or None if it does not resolve."""
        if not isinstance(reference, str):
            return None
        if reference not in self._targets:
            try:
                self._targets[reference] = self._look_up(reference)
            except Exception:  # An untrusted schema can cause any error.
                self._targets[reference] = None
        return self._targets[reference]

    def _look_up(self, reference: str) -> Any:
        if reference == "#" or reference.startswith("#/"):
            return _follow(self.root, unquote(reference).split("/")[1:])
        return self._resolver and self._resolver.lookup(reference).contents

    @cached_property
    def _resolver(self) -> Any:
        """A resolver that is crawled once. Otherwise each lookup would walk the whole schema."""
        from referencing import Registry  # It is slow to import.
        from referencing.jsonschema import DRAFT7, DRAFT202012

        dialect = DRAFT7 if "draft-0" in str(self.root.get("$schema")) else DRAFT202012
        try:
            resource = dialect.create_resource(self.root)
            base = resource.id() or ""
            return Registry().with_resource(base, resource).crawl().resolver(base)
        except Exception:  # An untrusted schema can cause any error.
            return None


def _follow(node: Any, steps: list[str]) -> Json | bool | None:
    for step in steps:
        key = step.replace("~1", "/").replace("~0", "~")
        node = node[int(key)] if isinstance(node, list) else node[key]
    return node if isinstance(node, dict | bool) else None


def compact(value: Any) -> str:
    """Serialize JSON in the form in which schemas are stored."""
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)
