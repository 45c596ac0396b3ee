"""Reads audit events from a ledger, or through a gateway."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass

from polychrome.api.model import Json
from polychrome.calls.audit import Filter
from polychrome.calls.audit_totals import GroupBy
from polychrome.calls.verification import StoredCall
from polychrome.cli.context import ClusterOptions, GatewayOptions
from polychrome.cli.gateway_client import ADMIN_PATH, Gateway


@dataclass(frozen=True)
class AuditSource:
    """A ledger or a gateway, with the queries that both answer. Each takes a namespace first."""

    description: str
    """Names the source in messages. It is not the URL, which may contain a password."""
    namespaces: list[str]
    page: Callable[[str, Filter, int], Awaitable[Json]]
    stored_call: Callable[[str, str], Awaitable[StoredCall | None]]
    top: Callable[[str, Filter, GroupBy, int], Awaitable[list[Json]]]

    async def pages(self, namespace: str, event_filter: Filter) -> AsyncIterator[Json]:
        after = 0
        while True:
            page = await self.page(namespace, event_filter, after)
            yield page
            if not page["more"]:
                return
            after = page["events"][-1]["seq"]


@asynccontextmanager
async def open_source(
    cluster_options: ClusterOptions, gateway_options: GatewayOptions, ledger: str | None
) -> AsyncIterator[AuditSource]:
    if ledger:
        from polychrome.ledger.store import open_ledger  # It is slow to import.

        async with open_ledger(ledger, read_only=True) as store:
            yield AuditSource(
                "the SQLite ledger" if ledger.startswith("sqlite") else "the PostgreSQL ledger",
                [cluster_options.namespace]
                if cluster_options.namespace
                else await store.audit_namespaces(),
                store.audit_page,
                store.stored_call,
                store.audit_top,
            )
        return
    async with Gateway(cluster_options, gateway_options).connect(ADMIN_PATH) as client:

        async def page(_: str, wanted: Filter, after: int) -> Json:
            return dict(await client.call_structured("audit", wanted.to_json() | {"after": after}))

        async def stored_call(_: str, id: str) -> StoredCall | None:
            found = (await client.call_structured("audit_show", {"id": id}))["call"]
            return StoredCall.model_validate(found) if found else None

        async def top(_: str, wanted: Filter, by: GroupBy, limit: int) -> list[Json]:
            query = wanted.to_json() | {"by": by, "limit": limit}
            return list((await client.call_structured("audit_top", query))["rows"])

        yield AuditSource("the gateway", [client.namespace], page, stored_call, top)
