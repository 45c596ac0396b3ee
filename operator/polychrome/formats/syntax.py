"""Parses a JSON, TOML or YAML file. No error quotes the file, which may hold credentials."""

import io
import json
import re
import tomllib
from collections import Counter
from collections.abc import Hashable, Iterable, Sized
from typing import Any

import json5
import yaml

from polychrome.api.model import Json
from polychrome.catalog.limits import KIB, MIB
from polychrome.formats.entries import DUPLICATE, InvalidFile

MAX_FILE_BYTES = 16 * MIB
# The parsers of everything but plain JSON are written in Python, and take seconds for this much.
_MAX_NON_JSON_LENGTH = 256 * KIB
_MAX_EXPANDED_LENGTH = 4 * MIB
_MAX_YAML_DEPTH = 200

_FIRST_LINE = re.compile(r"^[ \t]*([^#\s].*)", re.MULTILINE)
_TOML_START = re.compile(r"""\[\[? *[\w"'][^\],]*\]\]?\s*(#|$)|[\w."' \t-]+=""")
_YAML_START = re.compile(r"---|%YAML|- |[^{\[/].*:(\s|$)")
# Text copied from a README often includes its code fence, or is one member of a larger object.
_FENCE = re.compile(r"\A(\s*)```.*+((?s:.*))^```\s*\Z", re.MULTILINE)
_JSON_MEMBER = re.compile(r'"[^"]+"\s*:\s*\{')


def parse(data: bytes, filename: str) -> Any:
    if len(data) > MAX_FILE_BYTES:
        raise InvalidFile(
            "", f"it is over {MAX_FILE_BYTES // MIB} MiB. Keep only the servers in it."
        )
    try:
        return _parse_text(decode(data), filename.lower())
    except RecursionError:
        raise InvalidFile("", "it is nested too deep.") from None


def decode(data: bytes) -> str:
    try:
        text = io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data)).read()
        return _FENCE.sub(r"\1\2", text)
    except UnicodeDecodeError as error:
        raise InvalidFile(
            f"byte {error.start}", "it is not Unicode text. Save it as UTF-8."
        ) from None


def _parse_text(text: str, filename: str) -> Any:
    try:
        return json.loads(text, object_pairs_hook=unique_keys)
    except ValueError:
        if len(text) > _MAX_NON_JSON_LENGTH:
            raise InvalidFile(
                "",
                f"it is over {_MAX_NON_JSON_LENGTH // KIB} KiB, and not plain JSON."
                " Keep only the servers in it.",
            ) from None
    if not (first := _FIRST_LINE.search(text)):
        raise InvalidFile("", "it is empty.")
    if filename.endswith((".yaml", ".yml")):
        return _yaml(text)
    if filename.endswith(".toml") or _TOML_START.match(first[1]):
        return _toml(text)
    if _JSON_MEMBER.match(first[1]):
        return _json5(f"{{{text}\n}}")
    return _yaml(text) if _YAML_START.match(first[1]) else _json5(text)


def _malformed(text: str, syntax: str, line: int, column: int, advice: str) -> InvalidFile:
    """Build a syntax error. Lines and columns count from 1, and are 0 if unknown."""
    char = "".join(text.split("\n")[line - 1 : line])[column - 1 : column]
    if char and (char in "\u201c\u201d\u2018\u2019" or not (char.isascii() or char.isprintable())):
        advice = f"Retype the character there, which is U+{ord(char):04X}."
    location = f"line {line}, column {column}" if line else ""
    return InvalidFile(location, f"this is not {syntax}. {advice}")


def unique_keys(pairs: Iterable[tuple[str, Any]]) -> Json:
    """Build an object, with `DUPLICATE` as the value of any key that is repeated."""
    members: Json = {}
    for key, value in pairs:
        members[key] = DUPLICATE if key in members else value
    return members


def _json5(text: str) -> Any:
    try:
        return json5.loads(text, object_pairs_hook=unique_keys)
    except ValueError as error:
        found = re.match(r"<string>:(\d+) .* at column (\d+)", str(error), re.DOTALL)
        line, column = map(int, found.groups()) if found else (0, 0)
        advice = "Check the quotes, commas and brackets."
        raise _malformed(text, "JSON", line, column, advice) from None


def _toml(text: str) -> Any:
    try:
        return tomllib.loads(text)
    except ValueError as error:
        found = re.search(r"\(at line (\d+), column (\d+)\)$", str(error))
        line, column = map(int, found.groups()) if found else (0, 0)
        advice = "Check the quotes, and that no key or table is given twice."
        raise _malformed(text, "TOML", line, column, advice) from None


class TextLoader(yaml.SafeLoader):
    """A YAML loader that keeps scalars as written, so that the version 1.10 is not 1.1."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        uses = Counter(key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode))
        members = super().construct_mapping(node, deep)
        return {str(key): DUPLICATE if uses[key] > 1 else each for key, each in members.items()}


for _tag in ("bool", "int", "float", "timestamp", "value"):
    TextLoader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: node.value)


def yaml_documents(text: str, loader: type[TextLoader]) -> list[Any]:
    try:
        documents = [each for each in yaml.load_all(text, loader) if each is not None]
    except (yaml.YAMLError, TypeError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        line, column = (mark.line + 1, mark.column + 1) if mark else (0, 0)
        advice = "Indent with plain spaces, and quote values that start with a symbol."
        raise _malformed(text, "YAML", line, column, advice) from None
    _check_expansion(documents)
    return documents


def _check_expansion(documents: list[Any]) -> None:
    """Refuse aliases that refer to themselves, or that multiply a small file into a huge value."""
    level, length = documents, 0
    for _ in range(_MAX_YAML_DEPTH):
        length += sum(len(each) for each in level if isinstance(each, Sized))
        if length > _MAX_EXPANDED_LENGTH:
            raise InvalidFile("", "with its aliases expanded, it is too large. Use fewer aliases.")
        if not (level := [child for each in level for child in children(each)]):
            return
    raise InvalidFile("", "it is nested too deep.")


def children(value: Any) -> Iterable[Any]:
    """Return a parsed object's keys and values, or a list's items."""
    if isinstance(value, dict):
        return *value, *value.values()
    return value if isinstance(value, list | tuple | set) else ()


def _yaml(text: str) -> Any:
    documents = yaml_documents(text, TextLoader)
    if len(documents) > 1:
        raise InvalidFile(
            "",
            "it holds several YAML documents. Keep one, or use `kubectl apply -f` for manifests.",
        )
    return documents[0] if documents else None
