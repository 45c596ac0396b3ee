"""Checking a JSON Schema against the metaschema of its dialect.

jsonschema-rs accepts most schemas quickly. jsonschema decides on the rest, because jsonschema-rs
has no draft 3, and holds the GIL while it copies the schema into each level of an error.

Formats are not checked, because servers write patterns in many syntaxes.
"""

import functools
import json
from collections.abc import Iterator
from typing import Any

import jsonschema_rs
from jsonschema import Draft3Validator, Draft202012Validator, ValidationError
from jsonschema.protocols import Validator
from jsonschema.validators import extend, validator_for
from jsonschema_specifications import REGISTRY

from polychrome.api.model import Json
from polychrome.catalog.digests import canonical, parse_number

_TO_ROOT = ({"$dynamicRef": "#meta"}, {"$recursiveRef": "#"}, {"$ref": "#"})
_IDENTITY = ("$schema", "$id", "id", "$dynamicAnchor", "$recursiveAnchor", "$ref")


def first_error(schema: Json) -> ValidationError | None:
    """Return why the schema is invalid, or None. Raise ValueError if `$schema` is not a URI."""
    dialect = validator_for(schema, default=Draft202012Validator)
    if dialect is not Draft3Validator and _fast_validator(dialect).is_valid(schema):
        return None
    return next(iter(_validator(dialect).iter_errors(schema)), None)


@functools.cache
def _fast_validator(dialect: Any) -> jsonschema_rs.Validator:
    return jsonschema_rs.validator_for(
        dialect.META_SCHEMA,
        offline=True,
        validate_formats=False,
        keywords={"uniqueItems": _UniqueItems},
    )


@functools.cache
def _validator(dialect: Any) -> Validator:
    """Inline the metaschema's references. Resolving them for each subschema takes seconds."""
    root: Json = {}

    def inlined(node: Any, resolver: Any) -> Any:
        if isinstance(node, list):
            return [inlined(each, resolver) for each in node]
        if not isinstance(node, dict):
            return node
        if any(link.items() <= node.items() for link in _TO_ROOT):
            return root
        rules = {
            key: inlined(value, resolver)
            for key, value in node.items()
            # With a dict as its value, the key is the name of a property and not a keyword.
            if key not in _IDENTITY or isinstance(value, dict)
        }
        if isinstance(node.get("$ref"), str):
            target = resolver.lookup(node["$ref"])
            return inlined(target.contents, target.resolver) | rules
        return rules

    top = REGISTRY.resolver().lookup(dialect.ID_OF(dialect.META_SCHEMA))
    root.update(inlined(top.contents, top.resolver))
    for vocabulary in root.pop("allOf", ()):
        root["properties"].update(vocabulary["properties"])
    extended = extend(dialect, {"uniqueItems": _unique_items})  # type: ignore[no-untyped-call]
    validator: Validator = extended(root)
    return validator


def _unique_items(_: Validator, wanted: bool, instance: Any, __: Json) -> Iterator[ValidationError]:
    if wanted and _has_repeats(instance):
        yield ValidationError(f"{instance!r} has non-unique elements")


class _UniqueItems:
    """The keyword `uniqueItems`, for jsonschema-rs."""

    def __init__(self, _: object, wanted: bool, __: object) -> None:
        self._wanted = wanted

    def validate(self, instance: Any) -> None:
        if self._wanted and _has_repeats(instance):
            raise ValueError("it has non-unique elements")


def _has_repeats(instance: Any) -> bool:
    """Both libraries compare some items in pairs, so one small schema could take them minutes."""
    if not isinstance(instance, list):
        return False
    if not all(isinstance(each, str) for each in instance):
        instance = list(map(canonical, json.loads(json.dumps(instance), parse_float=parse_number)))
    return len(set(instance)) < len(instance)
