"""A server's schema as its author meant it, in terms that the validator takes."""

import json
import re
from contextlib import suppress
from typing import Any
from urllib.parse import quote

import jsonschema_rs
import regex

from polychrome.api.model import Json
from polychrome.catalog.subschemas import subschemas

_FOREIGN_PATTERN = "x-polychrome-pattern"
_KNOWN_DIALECT = re.compile(
    r"https?://json-schema\.org/(draft-0[467]|draft/(2019-09|2020-12))/schema#?"
)
_POSIX_CLASS = re.compile(r"\[:\^?[a-z]+:\]")
_COMBINING = ("$ref", "allOf", "anyOf", "oneOf", "not", "const")


class ForeignPattern:
    """The keyword for a pattern that is no ECMAScript, such as Python's or Go's."""

    def __init__(self, _parent: Json, pattern: str, _path: Any) -> None:
        self._source, self._pattern = pattern, regex.compile(pattern)

    def validate(self, instance: Any) -> None:
        if isinstance(instance, str) and not self._pattern.search(instance):
            raise ValueError(
                f"{json.dumps(instance[:40])} does not match {json.dumps(self._source)}"
            )


KEYWORDS: dict[str, Any] = {_FOREIGN_PATTERN: ForeignPattern}


def rule_name(keyword: object) -> str:
    return "pattern" if keyword == _FOREIGN_PATTERN else str(keyword)


def as_meant(root: Json) -> Json:
    """It is changed in place. What cannot be checked here is left to the server."""
    for node in subschemas(root):
        if not (node is root and _KNOWN_DIALECT.fullmatch(str(node.get("$schema")))):
            node.pop("$schema", None)
        # Like `format`, these describe a value. Only older dialects let a validator insist.
        for keyword in ("contentEncoding", "contentMediaType", _FOREIGN_PATTERN):
            node.pop(keyword, None)
        for keyword in ("$ref", "$id"):
            if isinstance(node.get(keyword), str):
                node[keyword] = quote(node[keyword], safe="%/:#?@!$&'()*+,;=~")
        _mark_foreign_patterns(node)
        if _allows_null(node):
            _add_null(node)
    return root


def _mark_foreign_patterns(node: Json) -> None:
    if isinstance(pattern := node.get("pattern"), str) and not _is_ecmascript(pattern):
        del node["pattern"]
        with suppress(regex.error):
            node[_FOREIGN_PATTERN] = regex.compile(pattern).pattern
    for each in list(node.get("patternProperties", ())):
        if not _is_ecmascript(each):
            del node["patternProperties"][each]
            node.pop("additionalProperties", None)
            node.pop("unevaluatedProperties", None)


def _is_ecmascript(pattern: str) -> bool:
    try:
        jsonschema_rs.validator_for({"pattern": pattern})
    except ValueError:
        return False
    return not _POSIX_CLASS.search(pattern)


def _allows_null(node: Json) -> bool:
    """By OpenAPI's or Swagger's keyword, or by naming null as its default or one of its values."""
    said = node.get("nullable") is True or node.get("x-nullable") is True
    return said or node.get("default", 0) is None or None in node.get("enum", ())


def _add_null(node: Json) -> None:
    if "type" in node:
        types = node["type"] if isinstance(node["type"], list) else [node["type"]]
        node["type"] = list(dict.fromkeys([*types, "null"]))
    if None not in node.get("enum", [None]):
        node["enum"].append(None)
    # References may point into these, so they stay in place where they can.
    combining = [keyword for keyword in _COMBINING if keyword in node]
    if combining == ["anyOf"]:
        node["anyOf"].append({"type": "null"})
    elif combining:
        node["anyOf"] = [{keyword: node.pop(keyword) for keyword in combining}, {"type": "null"}]
