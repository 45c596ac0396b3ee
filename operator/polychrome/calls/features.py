"""How a scope presents its services' instructions, prompts and resources, and finds them again."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

from polychrome.api.fields import Feature
from polychrome.api.model import Json
from polychrome.api.names import Method
from polychrome.calls.addresses import may_have_address
from polychrome.calls.outcomes import Result
from polychrome.calls.request import Call, Scope
from polychrome.catalog.features import without_invisible_text
from polychrome.catalog.naming import may_own, offered_name
from polychrome.catalog.resolved import ResolvedService
from polychrome.catalog.tool import Tool

_SCHEME = "polychrome://"
_PREFIXED = re.compile(rf"{_SCHEME}([-.a-z0-9]+)/(.*)", re.DOTALL)
_IGNORED_IN_URLS = re.compile(r"[\t\r\n]")
_WEB = re.compile("https?:", re.IGNORECASE)


def instructions(scope: Scope, services: Iterable[ResolvedService]) -> str | None:
    texts = [(name, each["instructions"]) for name, each in _served(services, "Instructions")]
    if scope.service is not None:
        return texts[0][1] if texts else None
    sections = (
        f"# {name}\n\nThis service's tools and prompts are named `{name}__NAME`.\n\n{text}"
        for name, text in texts
    )
    return "\n\n".join(sections) or None


def prompts(scope: Scope, services: Iterable[ResolvedService]) -> list[Json]:
    return [
        each | {"name": _prompt_name(scope, service, each["name"])}
        for service, each in _served(services, "Prompts")
    ]


def resource_templates(scope: Scope, services: Iterable[ResolvedService]) -> list[Json]:
    return [
        each | {"uriTemplate": _prefix(scope, service) + each["uriTemplate"]}
        for service, each in _served(services, "Resources")
        if each
    ]


def find(
    call: Call, services: Mapping[str, ResolvedService]
) -> tuple[ResolvedService, Tool] | None:
    """Return what a call that is not for a tool asks for, with its service."""
    scope = call.scope
    if call.method != Method.GET_PROMPT:
        resolved = scope.service_named(services, call.name)
        request = resolved.feature_requests.get((call.method, "")) if resolved else None
        return (resolved, request) if resolved and request else None
    for resolved in scope.resolved_services(services):
        service = resolved.service.name
        if scope.service is not None or may_own(service, call.name):
            for (method, name), request in resolved.feature_requests.items():
                if method == call.method and _prompt_name(scope, service, name) == call.name:
                    return resolved, request
    return None


def locate(scope: Scope, services: Mapping[str, ResolvedService], uri: str) -> tuple[str, str]:
    """Return the service that a URI belongs to, and its server's own URI.

    The service is never guessed: it is empty if the URI names none and the scope has several.
    """
    if scope.service is not None:
        return scope.service, uri
    if match := _PREFIXED.fullmatch(uri):
        return match[1], match[2]
    candidates = scope.resolved_services(services)
    return candidates[0].service.name if len(candidates) == 1 else "", uri


def with_prefixed_uris(result: Result, call: Call, service: str) -> Result:
    """Make each URI in a server's answer name its service, if the scope has several."""
    if not (prefix := _prefix(call.scope, service)):
        return result

    def prefixed(node: Json) -> Json:
        match node:
            case {"role": _, "content": dict(block)}:
                return node | {"content": prefixed(block)}
            case {"type": "resource", "resource": dict(contents)}:
                return node | {"resource": prefixed(contents)}
            case {"uri": str(uri)}:
                return node | {"uri": prefix + uri}
        return node

    if call.method == Method.CALL_TOOL:
        return replace(result, content=list(map(prefixed, result.content)))
    answer = {
        key: list(map(prefixed, value)) if isinstance(value, list) else value
        for key, value in (result.structured_content or {}).items()
    }
    return replace(result, structured_content=answer)


def is_empty_listing(result: Result, tool: Tool) -> bool:
    """Clients list resources as they connect, and an empty list must not taint them."""
    return tool.method == Method.LIST_RESOURCES and result.structured_content == {"resources": []}


def web_links(result: Result, call: Call, tool: Tool) -> list[str]:
    """Return the web addresses that a server's answer lists or links by itself."""
    answer: Any = {} if call.method == Method.CALL_TOOL else result.structured_content or {}
    blocks = *result.content, *(each["content"] for each in answer.get("messages", ()))
    named = *answer.get("resources", ()), *(each.get("resource", each) for each in blocks)
    links = list(dict.fromkeys(e["uri"] for e in named if is_web_address(e.get("uri", ""))))
    # After a call that names an address itself, a link may be no more than its echo.
    may_echo = (
        links
        and call.method != Method.LIST_RESOURCES
        and may_have_address(call.arguments, call.encoded, tool.descriptor.input_schema)
    )
    return [] if may_echo else links


def is_web_address(uri: str) -> bool:
    """Whether a URI is an http or https URL, or wraps one, as `fetch://https://…` does."""
    return bool(_WEB.search(_IGNORED_IN_URLS.sub("", unquote(uri))))


def _served(services: Iterable[ResolvedService], feature: Feature) -> Iterator[tuple[str, Json]]:
    for resolved in services:
        for each in resolved.features:
            if each.feature == feature:
                yield resolved.service.name, without_invisible_text(each)


def _prompt_name(scope: Scope, service: str, name: str) -> str:
    return offered_name(service, name) if scope.service is None else name


def _prefix(scope: Scope, service: str) -> str:
    return f"{_SCHEME}{service}/" if scope.service is None else ""
