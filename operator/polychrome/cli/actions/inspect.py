"""`get`, `describe` and `tools`: print services and their tools."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from polychrome.api import defaults
from polychrome.api.errors import Forbidden
from polychrome.api.model import Json
from polychrome.api.toolservice import ToolService
from polychrome.calls.search_tools import summary
from polychrome.catalog.resolved import ResolvedService
from polychrome.catalog.tool import Tool
from polychrome.catalog.toolset import resolve
from polychrome.cli import views
from polychrome.cli.output import info, print_data, print_objects, progress, warn
from polychrome.kube import events, toolservices
from polychrome.kube.resources import TOOLSERVICES
from polychrome.review.client import NamespaceClient


async def get(
    client: NamespaceClient, names: Sequence[str], all_namespaces: bool, output: str | None
) -> None:
    if names:
        bodies = [await client.body(name) for name in names]
    else:
        bodies = await client.cluster.items(
            TOOLSERVICES.path() if all_namespaces else client.path()
        )
    if output in ("json", "yaml"):
        for body in bodies:
            body["metadata"].pop("managedFields", None)
        print_objects(bodies, output, single=len(names) == 1)
    elif bodies:
        services = [ToolService.model_validate(body) for body in bodies]
        activity = await client.activity(services, None if names else services)
        views.services(services, activity, namespaces=all_namespaces, wide=output == "wide")
    else:
        scope = "any namespace" if all_namespaces else f"namespace {client.namespace}"
        info(f"No ToolServices in {scope}. Register one with `polychrome add`.")


async def describe(client: NamespaceClient, name: str) -> None:
    service = await client.service(name)
    history: list[Json] = []
    with suppress(Forbidden):
        history = await events.read_all(client.cluster, service)
    views.details(await client.resolved(service), await client.activity([service]), history)


async def tools(
    client: NamespaceClient,
    enable: Sequence[str],
    query: str | None,
    limit: int | None,
    output: str | None,
) -> None:
    services = await toolservices.read_all(client.cluster, client.namespace)
    resolved_services = {service.name: ResolvedService(service) for service in services}
    for service in services:
        if service.spec.default_enabled or service.name in enable:
            resolved_services[service.name] = await client.resolved(service)
    toolset = resolve(resolved_services, client.namespace, enable)
    for name, why in toolset.withheld.items():
        warn(f"{name} offers no tools. {why}")
    chosen = list(toolset) if query is None else await _ranked(query, toolset, limit)
    if output:
        print_data(list(map(summary, chosen)), output)
    elif chosen:
        views.offered_tools(chosen)
    elif toolset:
        info("No tool matches. Try other words.")
    elif not toolset.withheld:
        info("No tools. Name a service with --enable, or give one `defaultEnabled: true`.")


async def _ranked(query: str, tools: Iterable[Tool], limit: int | None) -> list[Tool]:
    # Only --query needs these, and they are slow to import.
    from polychrome.dispatch.vector_store import LedgerVectors
    from polychrome.search.ranker import Ranker

    limit = defaults.SEARCH_LIMIT if limit is None else limit
    ranker = Ranker(store=LedgerVectors())
    with progress("Ranking"):
        best = await ranker.shortlist(query, [tool for tool in tools if tool.available], limit)
    if best.note:
        warn(best.note)
    return list(best.tools)
