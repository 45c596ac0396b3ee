"""Selecting the tools that a conversation is offered."""

from collections.abc import Collection, Container, Iterable, Iterator, Mapping

from polychrome.api.errors import UnknownService
from polychrome.api.text import suggestion, visible
from polychrome.catalog.resolved import ResolvedService
from polychrome.catalog.tool import Tool


class Toolset:
    """Tools in a stable order. Iterate over it, or look a tool up by its offered name."""

    def __init__(self, tools: Iterable[Tool], withheld: Mapping[str, str]) -> None:
        self._tools = {tool.name: tool for tool in tools}
        self.withheld = withheld
        """For each enabled service that offers no tools, the reason."""

    def __iter__(self) -> Iterator[Tool]:
        return iter(self._tools.values())

    def __len__(self) -> int:
        return len(self._tools)

    def __contains__(self, name: object) -> bool:
        return name in self._tools

    def __getitem__(self, name: str) -> Tool:
        return self._tools[name]

    def get(self, name: str) -> Tool | None:
        return self._tools.get(name)


def unknown_service(name: str, namespace: str, known: Iterable[str]) -> UnknownService:
    hint = suggestion(name, known) or f" `polychrome get -n {namespace}` lists them."
    return UnknownService(f"Namespace {namespace} has no ToolService {visible(name)}.{hint}")


def enabled(
    resolved_services: Mapping[str, ResolvedService], names: Container[str]
) -> list[ResolvedService]:
    """Return the named services and the `defaultEnabled` services, sorted by name."""
    return [
        resolved
        for name, resolved in sorted(resolved_services.items())
        if name in names or resolved.service.spec.default_enabled
    ]


def resolve(
    resolved_services: Mapping[str, ResolvedService], namespace: str, names: Collection[str]
) -> Toolset:
    """Return the tools of the named services and the `defaultEnabled` services."""
    if unknown := sorted(name for name in names if name not in resolved_services):
        raise unknown_service(unknown[0], namespace, resolved_services)
    chosen = enabled(resolved_services, names)
    return Toolset(
        (tool for resolved in chosen for tool in resolved.offered),
        {resolved.service.name: resolved.withheld for resolved in chosen if resolved.withheld},
    )
