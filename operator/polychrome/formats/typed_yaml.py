"""Parses YAML or JSON in which types matter, such as a manifest or a call's arguments."""

import json
import re
from typing import Any

import yaml

from polychrome.api.text import excerpt
from polychrome.catalog.limits import MIB
from polychrome.formats.entries import DUPLICATE, InvalidFile
from polychrome.formats.syntax import TextLoader, children, decode, unique_keys, yaml_documents

MAX_FILE_BYTES = 2 * MIB
_JSON_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,400})(\.[0-9]+)?([eE][-+]?[0-9]+)?\Z")
_SURROGATE = re.compile("[\ud800-\udfff]")
_BOOLEANS = {"true": True, "false": False}


class _JsonLoader(TextLoader):
    """Gives scalars the types of JSON. So `NO`, `12:30` and `2027-01-01` stay text."""


def _scalar(_: yaml.SafeLoader, node: yaml.ScalarNode) -> object:
    text: str = node.value
    return json.loads(text) if _JSON_NUMBER.match(text) else _BOOLEANS.get(text.lower(), text)


for _tag in ("bool", "int", "float"):
    _JsonLoader.add_constructor(f"tag:yaml.org,2002:{_tag}", _scalar)
_JsonLoader.add_implicit_resolver("tag:yaml.org,2002:float", _JSON_NUMBER, list("-0123456789"))


def parse_documents(data: bytes) -> list[Any]:
    if len(data) > MAX_FILE_BYTES:
        raise InvalidFile("", f"it is over {MAX_FILE_BYTES // MIB} MiB. Split it.")
    text = decode(data)
    try:
        try:
            documents = [json.loads(text, object_pairs_hook=unique_keys)]
        except ValueError:
            documents = yaml_documents(text, _JsonLoader)
    except RecursionError:
        raise InvalidFile("", "it is nested too deep.") from None
    _check_values(documents)
    return documents


def _check_values(documents: list[Any]) -> None:
    """Refuse a repeated key, and text that cannot be encoded."""
    pending = list(documents)
    while pending:
        value = pending.pop()
        if isinstance(value, str) and _SURROGATE.search(value):
            raise InvalidFile(
                "", "a text holds half of a surrogate pair. Write the character itself."
            )
        for key in value if isinstance(value, dict) else ():
            if value[key] is DUPLICATE:
                raise InvalidFile("", f"the key {excerpt(key, 64)} is given twice. Keep one.")
        pending += children(value)
