"""The edits to a service's spec that trust tools, or revoke that trust."""

from collections.abc import Collection, Iterable, Sequence

from polychrome.api.errors import InvalidInput, PolychromeError
from polychrome.api.model import Json
from polychrome.api.text import suggestion
from polychrome.catalog.gates import Gate
from polychrome.catalog.resolved import ResolvedService
from polychrome.catalog.tool import Tool


class NotTrusted(PolychromeError):
    """A tool cannot be trusted, so none of the named tools was."""


def tools_to_trust(resolved: ResolvedService, names: Sequence[str]) -> list[Tool]:
    """Return the frozen tools with these names, or raise if any of them cannot be trusted."""
    service, frozen = resolved.service, {tool.tool: tool for tool in resolved.tools}
    if resolved.frozen is None:
        raise NotTrusted(f"{service.name} has no tools to trust. {resolved.withheld}")
    _require_known(service.name, names, frozen)
    tools = [frozen[name] for name in dict.fromkeys(names)]
    for tool in tools:
        if tool.gate == Gate.DRIFTED:
            raise NotTrusted(
                f"{tool.tool} has changed on the server, so nothing was trusted."
                f" Read {service.command('diff')} and upgrade first."
            )
        if tool.descriptor.destructive_declared:
            raise NotTrusted(
                f"The server declares {tool.tool} destructive, and nothing lifts that gate but an"
                " Allow rule. Nothing was trusted: leave that tool out."
            )
    return tools


def trust_patch(
    resolved: ResolvedService,
    tools: Iterable[Tool],
    *,
    read_only: bool = False,
    closed_world: bool = False,
) -> Json:
    """Return the merge patch for the spec that trusts each tool's frozen definition.

    A loosening hint that was given for another definition is removed, or the new digest would
    bring it back into force.
    """
    given = ({"readOnly": True} if read_only else {}) | (
        {"openWorld": False} if closed_world else {}
    )
    changes = {}
    for tool in tools:
        settings = resolved.service.spec.settings_of(tool.tool).to_json()
        stale = () if resolved.policy.trusts(tool.frozen) else _loosening_fields(settings)
        changes[tool.tool] = dict.fromkeys(stale) | {"trustedDigest": tool.frozen.digest} | given
    return {"tools": changes}


def revoke_patch(resolved: ResolvedService, stored_spec: Json, names: Sequence[str]) -> Json:
    """Return the merge patch that removes trust and loosening hints. It is empty if there are none.

    A tool's entry is removed if it has no other setting. That is read from the spec as stored,
    because a newer CRD may have settings that this release does not know.
    """
    settings = stored_spec.get("tools", {})
    known = {*settings, *(tool.tool for tool in resolved.tools)}
    _require_known(resolved.service.name, names, known)
    changes = {
        name: dict.fromkeys(removed) if len(settings[name]) > len(removed) else None
        for name in names
        if (removed := _loosening_fields(settings.get(name, {})))
    }
    return {"tools": changes} if changes else {}


def _loosening_fields(settings: Json) -> list[str]:
    loosens = {
        "trustedDigest": "trustedDigest" in settings,
        "readOnly": settings.get("readOnly") is True,
        "openWorld": settings.get("openWorld") is False,
    }
    return [name for name, applies in loosens.items() if applies]


def _require_known(service: str, names: Sequence[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise InvalidInput(f"{service} has no tool {name}.{suggestion(name, known)}")
