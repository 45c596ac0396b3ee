"""Telling which kind of file `polychrome add -f` was given."""

from collections.abc import Sequence
from typing import Any

from polychrome.formats import clients, server_json
from polychrome.formats.entries import Entry, Unusable
from polychrome.formats.mcp_json import is_server


def entries_in(document: Any, remotes: Sequence[str], project: str | None) -> list[Entry]:
    """`remotes` chooses among those of a server.json, and `project` among a client's projects."""
    published = _server_jsons(document)
    if not published and (configured := clients.entries(document, project)) is not None:
        if remotes:
            raise Unusable("", "--remote goes with a server.json. Pick a server here by NAME.")
        return configured
    if not published and isinstance(document, dict) and {"apiVersion", "kind"} & set(document):
        raise Unusable("", "it is a manifest. Use `kubectl apply -f`.")
    if not published and isinstance(document, dict) and "name" in document:
        published = {"": document}
    if not published:
        raise Unusable(
            "",
            "it is neither a server.json nor a client's configuration with servers under a key"
            " such as mcpServers, servers or mcp_servers.",
        )
    if project is not None:
        raise Unusable("", "--project goes with a client's file that lists projects.")
    return [server_json.entry(each, place, remotes) for place, each in published.items()]


def _server_jsons(document: Any) -> dict[str, Any]:
    """By their place in the document, which may be a registry's reply."""
    match document:
        case {"servers": list(items)}:
            listed = {f"servers[{n}]": each for n, each in enumerate(items)}
        case list(items):
            listed = {f"[{n}]": each for n, each in enumerate(items)}
        case _:
            listed = {"": document}
    found = {}
    for place, item in listed.items():
        match item:
            case {"remotes": list()} | {"packages": list()}:
                found[place] = item
            case {"server": dict(server)} if "name" in server and not is_server(server):
                found[f"{place}.server".lstrip(".")] = server
            case {"name": str(name)} if place and "/" in name and not is_server(item):
                found[place] = item
    # One item of a registry's reply tells what the others are.
    return found and found | {
        place: item
        for place, item in listed.items()
        if place not in found and f"{place}.server".lstrip(".") not in found
    }
