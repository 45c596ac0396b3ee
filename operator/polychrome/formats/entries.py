"""A server as a file describes it, whichever format that is. No error here quotes a value."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar
from urllib.parse import urlsplit

from polychrome.api.credentials import looks_like_token, sounds_secret
from polychrome.api.errors import InvalidInput
from polychrome.api.model import Json
from polychrome.api.spec import RESERVED_HEADERS
from polychrome.api.text import excerpt

T = TypeVar("T")

SEEN_BY_ALL = "and everyone who can read the ToolService would see it. Send it in a header."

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
    name: str
    read: Callable[[Lookup, bool], Server]
    """Takes the variables' values, and whether to leave `Authorization` out."""


def member(parent: Json, key: str, kind: type[T], place: str) -> T | None:
    value = parent.get(key)
    return None if value is None else expect(value, kind, f"{place}.{excerpt(key)}".lstrip("."))


def expect(value: Any, kind: type[T], place: str) -> T:
    if not isinstance(value, kind):
        raise Unusable(place, f"must be {_KINDS[kind]}.")
    return value


def handle(text: str) -> str:
    """A name for a ToolService, from whatever the file calls the server."""
    return re.sub("[^a-z0-9]+", "-", text.lower())[:63].strip("-")


def is_wanted(header: str, *, without_authorization: bool) -> bool:
    """Clients' files often spell out `Accept` or `Content-Type`, which the transport sets."""
    name = header.lower()
    skipped = without_authorization and name == "authorization"
    return not skipped and not re.match(RESERVED_HEADERS, name)


def header_value(name: str, value: Value) -> Value:
    """Files seldom say what is secret, so a value stays in the open only if it looks harmless."""
    secret = value.secret or sounds_secret(name) or looks_like_token(value.text)
    return Value(value.text.strip(), secret)


def checked_url(url: Value, place: str) -> str:
    text = url.text.strip()
    try:
        urlsplit(text)
    except ValueError:
        raise Unusable(place, "is not a URL.") from None
    if url.secret:
        raise Unusable(place, f"would hold a credential, {SEEN_BY_ALL}")
    return text
