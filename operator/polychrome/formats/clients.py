"""Where MCP clients keep their servers in a configuration file."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from polychrome.api.model import Json
from polychrome.api.text import excerpt
from polychrome.formats import mcp_json
from polychrome.formats.entries import DUPLICATE, Entry, Unusable, expect, member
from polychrome.formats.mcp_json import has_location, is_server
from polychrome.formats.policies import Policy, policy_for
from polychrome.formats.secrecy import shown
from polychrome.formats.settings import plain_key

# Keys as `plain_key` spells them. Amp and editor extensions put a prefix before `mcpServers`.
_LISTS = ("servers", "contextservers", "modelcontextprotocolservers")
_LIST_SUFFIX = "mcpservers"
# Keys such as `deniedMcpServers` list rules, not servers.
_POLICIES = ("disabled", "enabled", "allowed", "denied")
# Lists in OpenCode's and Goose's files. Other programs use these keys for other things.
_POSSIBLE_LISTS = ("mcp", "extensions")
# What encloses a list in settings, workspace and dev container files.
_SECTIONS = ("mcp", "settings", "customizations", "vscode", "experimental")


@dataclass(frozen=True)
class _Listed:
    """A server's settings, and where the file has them."""

    name: str
    place: str
    settings: Any
    inputs: Json
    policy: Policy = field(default_factory=Policy)


def entries(document: Any, project: str | None) -> list[Entry] | None:
    """None if the document is no client's configuration."""
    listed = _listed_in(document, project)
    if listed is None:
        return None
    return [
        mcp_json.entry(each.name, each.settings, each.place, each.inputs, each.policy)
        for each in listed
    ]


def _listed_in(document: Any, project: str | None) -> list[_Listed] | None:
    if isinstance(document, list):
        return _members(document, "", {}) if any(map(is_server, document)) else None
    if not isinstance(document, dict):
        return None
    projects = _projects(document)
    if project is not None:
        return _chosen_project(projects, project)
    lists = list(_lists(document, ""))
    if lists or projects:
        return _with_projects([each for servers in lists for each in servers], projects)
    if has_location(document) or (is_server(document) and _name(document)):
        return [_Listed(_name(document), "", document, {})]
    bare = {key: each for key, each in document.items() if key not in ("$schema", "inputs")}
    # A server.json has a name, and objects with URLs that are no servers.
    if _holds_servers(bare) and not _name(document):
        return _members(bare, "", _inputs(document))
    return None


def _lists(section: Json, place: str, depth: int = 0) -> Iterator[list[_Listed]]:
    for key, value in section.items():
        name, at = plain_key(key), f"{place}.{excerpt(key)}".lstrip(".")
        certain = name in _LISTS or name.endswith(_LIST_SUFFIX)
        if value is DUPLICATE and (certain or name in _POSSIBLE_LISTS):
            expect(value, dict, at)
        if has_location(value) or name.startswith(_POLICIES):
            continue
        if certain or (name in _POSSIBLE_LISTS and _holds_servers(value)):
            yield [_with_policy(each, section) for each in _members(value, at, _inputs(section))]
        elif name in _SECTIONS and isinstance(value, dict) and depth < len(_SECTIONS):
            for servers in _lists(value, at, depth + 1):
                yield [_with_policy(each, section) for each in servers]


def _holds_servers(value: Any) -> bool:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return any(is_server(each) or each is DUPLICATE for each in items)


def _members(servers: Any, place: str, inputs: Json) -> list[_Listed]:
    if isinstance(servers, list):
        return [
            _Listed(_name(each), f"{place}[{n}]", each, inputs) for n, each in enumerate(servers)
        ]
    return [
        _Listed(name, f"{place}.{shown(name)}".lstrip("."), each, inputs)
        for name, each in expect({} if servers is None else servers, dict, place).items()
        if not (name.startswith(("//", "_", "$")) and isinstance(each, str))  # A comment.
    ]


def _name(settings: Any) -> str:
    given = settings if isinstance(settings, dict) else {}
    names = (given.get(key) for key in ("name", "server_label", "id"))
    return next((name for name in names if isinstance(name, str)), "")


def _inputs(section: Json) -> Json:
    inputs = section.get("inputs") or section.get("mcp.inputs")
    if not isinstance(inputs, list):
        return {}
    return {
        each["id"]: each
        for each in inputs
        if isinstance(each, dict) and isinstance(each.get("id"), str)
    }


def _with_policy(server: _Listed, section: Json) -> _Listed:
    return replace(server, policy=server.policy | policy_for(server.name, section))


def _projects(document: Json) -> dict[str, list[_Listed]]:
    """The servers of each project in Claude Code's ~/.claude.json."""
    if not isinstance(document.get("projects"), dict) and document.get("projects") is not DUPLICATE:
        return {}
    found = {}
    for path, project in (member(document, "projects", dict, "") or {}).items():
        if isinstance(project, dict) and "mcpServers" in project:
            servers = _members(project["mcpServers"], f"projects[{excerpt(path)}].mcpServers", {})
            found[path] = [_with_policy(each, project) for each in servers]
    return found


def _chosen_project(projects: dict[str, list[_Listed]], wanted: str) -> list[_Listed]:
    for path, servers in projects.items():
        if path.rstrip("/\\") == wanted.rstrip("/\\"):
            return servers
    known = excerpt(", ".join(path for path, servers in projects.items() if servers), 1000)
    raise Unusable("", f"it has no project {wanted}. Projects with servers: {known or 'none'}.")


def _with_projects(shared: list[_Listed], projects: dict[str, list[_Listed]]) -> list[_Listed]:
    """A server that several projects repeat counts once."""
    found = list(shared)
    by_name: dict[str, list[_Listed]] = {each.name: [each] for each in shared}
    shared_names = set(by_name)
    for server in (each for servers in projects.values() for each in servers):
        namesakes = by_name.setdefault(server.name, [])
        taken = (each for each in namesakes if not each.policy.skip_reason)
        if any(each.settings == server.settings for each in taken):
            continue
        if server.name in shared_names:
            reason = "differs from the user's server of that name. Take it with --project."
            server = replace(server, policy=Policy(reason))
        namesakes.append(server)
        found.append(server)
    return found
