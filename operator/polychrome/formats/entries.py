"""A server as a file describes it, whichever format that is. No error here quotes a value."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar
from urllib.parse import urlsplit

from polychrome.api.credentials import is_key_not_name
from polychrome.api.errors import InvalidInput
from polychrome.api.model import Json
from polychrome.api.spec import RESERVED_HEADERS
from polychrome.api.text import excerpt
from polychrome.formats.secrecy import is_secret_header, without_secrets

T = TypeVar("T")

SEEN_BY_ALL = "and everyone who can read the ToolService would see it. Send it in a header."

NOT_TAKEN = "is not taken over"
# The value of a key that its object has twice. That is an error only if the key is read.
DUPLICATE = object()

_TRANSPORTS = dict.fromkeys(
    ("http", "https", "httponly", "httpstream", "streamable", "streamablehttp", "streaminghttp"),
    "streamable-http",
) | dict.fromkeys(("sse", "sseonly", "httpsse"), "sse")
_EITHER_TRANSPORT = ("", "remote", "url", "mcp", "auto", "httpfirst", "ssefirst")
_USUAL_HEADERS = ("accept", "accept-encoding", "connection", "content-type")
_SAMPLE_VALUE = re.compile(r"<[^<>]+>|/\{\w+\}|(?<![a-z0-9])your[-_ ]", re.IGNORECASE)
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+")
_KINDS = {str: "a string", dict: "an object", list: "a list", bool: "true or false"}


class Unusable(InvalidInput):
    def __init__(self, place: str, cause: str) -> None:
        super().__init__(f"{place}: {cause}" if place else cause)


class NotRemote(Unusable):
    """The entry is sound, but describes nothing that can be dialled."""


@dataclass(frozen=True)
class Variable:
    name: str
    place: str
    secret: bool = False
    required: bool = True
    default: str | None = field(default=None, repr=False)
    from_environment: bool = False


# Gives None for a variable that is not required and has no value.
Lookup = Callable[[Variable], str | None]


@dataclass(frozen=True, repr=False)
class Value:
    text: str
    secret: bool


@dataclass(frozen=True)
class Server:
    spec: Json
    """Without headers, which may yet have to go into a Secret."""
    headers: dict[str, Value]
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Entry:
    """A server in a file, before its variables have values."""

    name: str
    place: str
    read: Callable[[Lookup, bool], Server]
    """Takes the variables' values, and whether to leave `Authorization` out."""


@dataclass(repr=False)
class HeaderSet:
    """A server's headers as they are gathered, with notes on those that need attention."""

    without_authorization: bool
    values: dict[str, Value] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    unsent: list[str] = field(default_factory=list)
    """Credentials that the file has, and that no header will carry."""

    def wants(self, name: str, place: str) -> bool:
        check_header_name(name, place)
        name = name.lower()
        if not re.match(RESERVED_HEADERS, name):
            return not (self.without_authorization and name == "authorization")
        if name not in _USUAL_HEADERS:
            self.notes.append(f"{place} {NOT_TAKEN}: the transport sets that header itself.")
        return False

    def add(self, name: str, value: Value, place: str, *, overrides: bool = False) -> None:
        text = value.text.strip()
        for other in [each for each in self.values if each.lower() == name.lower()]:
            if self.values.pop(other).text != text and not overrides:
                raise Unusable(place, f"{excerpt(name)} is given twice. Keep one.")
        self.notes += placeholder_notes(text, place)
        self.values[name] = Value(text, value.secret or is_secret_header(name, text))

    def cleared(self, description: str | None, urls: Iterable[str]) -> str | None:
        """The server's description, without any credential that it repeats."""
        secrets = [*self.unsent, *(each.text for each in self.values.values() if each.secret)]
        text = description and without_secrets(description, secrets, urls)
        if text != description:
            self.notes.append("A description holds a credential, which is redacted there.")
        return text


def check_header_name(name: str, place: str) -> None:
    if not _HEADER_NAME.fullmatch(name) or is_key_not_name(name):
        raise Unusable(
            place,
            "has a header whose name is malformed or looks like a credential."
            " Write `Name: value`, with a space after the colon.",
        )


def check_variable_name(name: str, place: str, form: str = ".+") -> None:
    """People do put the token itself there, and messages show the names of variables."""
    if not re.fullmatch(form, name, re.DOTALL) or is_key_not_name(name):
        raise Unusable(place, "must have the name of a variable, not its value.")


def placeholder_notes(text: str, place: str) -> list[str]:
    """Vendors' examples have values such as `<your key>`, which people forget to replace."""
    found = _SAMPLE_VALUE.search(text)
    return [f"{place} looks like a placeholder. Put the real value there."] if found else []


def member(parent: Json, key: str, kind: type[T], place: str) -> T | None:
    value = parent.get(key)
    return None if value is None else expect(value, kind, f"{place}.{excerpt(key)}".lstrip("."))


def expect(value: Any, kind: type[T], place: str) -> T:
    if value is DUPLICATE:
        raise Unusable(place, "Duplicate key. Keep one of the two.")
    if isinstance(value, str):
        # The JSON5 and YAML parsers leave an escaped emoji as two surrogates.
        value = value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if not isinstance(value, kind):
        raise Unusable(place, f"must be {_KINDS[kind]}.")
    return value


def transport_of(stated: Mapping[str, str], url: str) -> str:
    """`stated` has what the file says of the transport, by place."""
    words = {place: re.sub("[^a-z]", "", text.lower()) for place, text in stated.items()}
    for place, word in words.items():
        if word not in _TRANSPORTS and word not in _EITHER_TRANSPORT:
            raise NotRemote(place, "must be http or sse.")
    named = {_TRANSPORTS[word] for word in words.values() if word in _TRANSPORTS}
    if len(named) > 1:
        raise Unusable(" and ".join(words), "name different transports. Keep one.")
    if named:
        return named.pop()
    # Such clients try both. By convention, the last segment of the path tells which will work.
    last = urlsplit(url).path.rstrip("/").rpartition("/")[2]
    is_sse = last == "sse" or ("ssefirst" in words.values() and last != "mcp")
    return "sse" if is_sse else "streamable-http"


def checked_url(url: Value, place: str) -> str:
    text = url.text.strip()
    try:
        urlsplit(text)
    except ValueError:
        raise Unusable(place, "is not a URL.") from None
    if text.lower().startswith(("ws://", "wss://")):
        raise NotRemote(place, "is a WebSocket. Only streamable HTTP and SSE are supported.")
    if url.secret:
        raise Unusable(place, f"would hold a credential, {SEEN_BY_ALL}")
    return text
