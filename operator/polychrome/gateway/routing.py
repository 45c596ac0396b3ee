"""Parsing a request's URL."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from http import HTTPStatus
from typing import Any, NamedTuple
from urllib.parse import parse_qs

from mcp.server import ServerRequestContext

from polychrome.api.durations import seconds
from polychrome.api.errors import InvalidInput
from polychrome.calls.request import Caller, Scope, check_identifier
from polychrome.runtime.transfer import Transfer

REQUEST_CONTEXT = "polychrome.request_context"

_PARAMETERS = {"enable", "tools", "conversation", "mode", "wait"}
_MAX_GLOBS = 100
_MAX_GLOB_LENGTH = 128
_LONGEST_WAIT = 3600
_PATH = re.compile(
    r"/namespaces/(?P<namespace>[a-z0-9][-a-z0-9]{0,62})"
    r"(?:/services/(?P<service>[-.a-z0-9]{1,253})|/(?P<admin>admin))?/mcp/?"
)
_REGISTRY_PATH = re.compile(
    r"/namespaces/(?P<namespace>[a-z0-9][-a-z0-9]{0,62})/v0\.1/servers"
    r"(?:/(?P<name>[^/]+(?:/[^/]+)?)/versions(?:/(?P<version>.+))?|/)?"
)


class HTTPError(Exception):
    """Refuses a request with an HTTP status, before any MCP method runs."""

    def __init__(
        self, status: HTTPStatus, message: str, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        self.headers = headers


@dataclass(frozen=True)
class RegistryQuery:
    """A request to the registry API."""

    name: str | None
    version: str | None
    query: dict[str, str]


@dataclass(frozen=True)
class Route:
    """What a request's path and query ask for."""

    scope: Scope
    admin: bool = False
    conversation: str | None = None
    search: bool = False
    wait: float | None = None
    registry_query: RegistryQuery | None = None


class RequestContext(NamedTuple):
    """An authenticated HTTP request."""

    caller: Caller
    route: Route
    idempotency_key: str | None
    transfer: Transfer


def request_context_of(context: ServerRequestContext[Any]) -> RequestContext:
    assert context.request is not None
    request_context: RequestContext = context.request.scope[REQUEST_CONTEXT]
    return request_context


@lru_cache(256)
def route_of(path: str, query: bytes) -> Route:
    given = parse_qs(query.decode("latin-1"), keep_blank_values=True)
    last = {name: values[-1] for name, values in given.items()}
    if match := _REGISTRY_PATH.fullmatch(path):
        return Route(
            Scope(match["namespace"]),
            registry_query=RegistryQuery(match["name"], match["version"], last),
        )
    if not (match := _PATH.fullmatch(path)):
        raise HTTPError(
            HTTPStatus.NOT_FOUND,
            "Use /namespaces/NAMESPACE/mcp, or after the namespace /services/NAME/mcp or"
            " /v0.1/servers.",
        )
    if given.keys() - _PARAMETERS or last.get("mode", "search") != "search":
        raise HTTPError(
            HTTPStatus.BAD_REQUEST,
            "The URL's query takes mode=search, enable, tools, conversation and wait.",
        )
    conversation = last.get("conversation") or None
    try:
        check_identifier("A conversation's id", conversation)
    except InvalidInput as error:
        raise HTTPError(HTTPStatus.BAD_REQUEST, str(error)) from None
    enable, globs = frozenset(_items(given, "enable")), _items(given, "tools")
    if len(globs) > _MAX_GLOBS or any(len(each) > _MAX_GLOB_LENGTH for each in globs):
        raise HTTPError(
            HTTPStatus.BAD_REQUEST,
            f"tools takes up to {_MAX_GLOBS} globs, of {_MAX_GLOB_LENGTH} characters each.",
        )
    scope = Scope(match["namespace"], enable, match["service"], globs)
    return Route(
        scope, bool(match["admin"]), conversation, "mode" in given, _wait(last.get("wait"))
    )


def _items(query: Mapping[str, list[str]], name: str) -> tuple[str, ...]:
    """Return the values of a parameter that may be repeated, or hold a list with commas."""
    return tuple(filter(None, map(str.strip, ",".join(query.get(name, ())).split(","))))


def _wait(text: str | None) -> float | None:
    if not text:
        return None
    match = re.fullmatch(r"([0-9]{1,7}(?:\.[0-9]{1,6})?)(ms|s|m|h)?", text)
    if not match or (wait := seconds(f"{match[1]}{match[2] or 's'}")) > _LONGEST_WAIT:
        raise HTTPError(
            HTTPStatus.BAD_REQUEST,
            "wait takes a number of seconds, or a time such as 2m, up to 1h.",
        )
    return wait
