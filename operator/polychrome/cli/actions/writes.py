"""`calls` and `calls resolve`: list writes, and record the outcome of an unknown write."""

import asyncio
import hashlib
import json
from collections.abc import Awaitable, Callable
from typing import IO

from polychrome.api.errors import InvalidInput, NotFound
from polychrome.api.model import Json
from polychrome.api.names import ACCOUNT_PREFIX
from polychrome.calls.writes import State
from polychrome.catalog.digests import sha256
from polychrome.cli.context import ClusterOptions, GatewayOptions
from polychrome.cli.gateway_client import ADMIN_PATH, Gateway, GatewayConnection
from polychrome.cli.output import info, print_data, success, table

_COLUMNS = ("id", "time", "namespace", "caller", "service", "tool", "state", "effect")


def list_writes(
    cluster_options: ClusterOptions,
    gateway_options: GatewayOptions,
    *,
    state: str | None,
    id: str | None,
    output: str | None,
    ledger: str | None,
) -> None:
    async def run() -> list[Json]:
        if ledger:
            from polychrome.ledger import writes  # It is slow to import.
            from polychrome.ledger.store import open_ledger

            async with open_ledger(ledger, read_only=True) as store:
                filters = cluster_options.namespace, State(state) if state else None, id
                return await _read_all_pages(
                    lambda after: store.query(lambda db: writes.page(db, *filters, after))
                )
        async with Gateway(cluster_options, gateway_options).connect(ADMIN_PATH) as client:
            return await _read_all_pages(
                lambda after: client.call_structured(
                    "calls", {"state": state, "id": id, "after": after}
                )
            )

    found = asyncio.run(run())
    if output:
        print_data(found, output)
    elif found:
        rows = (
            [call.get(name, "-").removeprefix(ACCOUNT_PREFIX) for name in _COLUMNS]
            for call in found
        )
        table([name.upper() for name in _COLUMNS], rows)
    else:
        info("No writes match.")


def resolve(
    cluster_options: ClusterOptions,
    gateway_options: GatewayOptions,
    *,
    id: str,
    evidence: str | None,
    evidence_file: IO[bytes] | None,
    text: str | None,
    structured: str | None,
    error: str | None,
    effect: str | None,
    event_id: str | None,
    output: str | None,
) -> None:
    if bool(evidence) == bool(evidence_file):
        raise InvalidInput("Say how you know, with --evidence or --evidence-file.")
    if bool(text or structured) == bool(error) or bool(error) != bool(effect):
        raise InvalidInput(
            "Give the result with --text or --structured, or else --error and --effect."
        )
    request: Json = {
        "id": id,
        "evidence": sha256(evidence_file.read()) if evidence_file else evidence,
    }
    request |= (
        {"error": error, "effect": effect} if error else {"result": _result(text, structured)}
    )

    async def run() -> Json:
        async with Gateway(cluster_options, gateway_options).connect(ADMIN_PATH) as client:
            return await _send_resolution(client, request, event_id)

    receipt = asyncio.run(run())
    if output:
        print_data(receipt, output)
    success(
        f"Call {id} is {receipt['state']} ({receipt['effect']}), by event {receipt['eventId']}."
    )


async def _send_resolution(client: GatewayConnection, request: Json, event_id: str | None) -> Json:
    id = request["id"]
    if not (found := (await client.call_structured("calls", {"id": id}))["calls"]):
        raise NotFound(f"There is no write {id} here. `polychrome calls` lists them.")
    call = found[0]
    # Resolving raises the revision by one. Undo that, so that running this command again sends
    # an identical request and gets the same receipt.
    revision = call["revision"] - ("receipt" in call)
    request |= {"attempt": call["attempt"], "revision": revision, "digest": call["argumentsDigest"]}
    request["eventId"] = event_id or hashlib.sha256(json.dumps(request).encode()).hexdigest()[:32]
    return dict(await client.call_structured("resolve", request))


def _result(text: str | None, structured: str | None) -> Json:
    try:
        given = json.loads(structured) if structured else None
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"--structured is not JSON ({error}).") from None
    return {"content": [{"type": "text", "text": text}] if text else [], "structuredContent": given}


async def _read_all_pages(page: Callable[[str], Awaitable[Json]]) -> list[Json]:
    found, after = [], ""
    while after is not None:
        answer = await page(after)
        found += answer["calls"]
        after = answer["after"]
    return found
