"""Measuring whether namespaces wait for each other on a PostgreSQL that is 2 ms away."""

import asyncio
from contextlib import AsyncExitStack, suppress
from functools import partial

from benchmarks.environment import AUTH
from benchmarks.load import MCP_2026, Endpoint, connected, timed
from benchmarks.mock_servers import TOKEN
from benchmarks.real_calls import Case
from polychrome.dev.processes import Processes
from polychrome.kube.resources import NAMESPACES
from polychrome.kube.secrets import store_credentials

ROUND_TRIP_SECONDS = 0.002
CALLS_AT_ONCE = 16
"""For each namespace, on each replica."""

_NAMESPACES = ("a", "b", "c", "d")
_LAYOUTS = {
    "1 replica, 1 namespace": (1, 1),
    "2 replicas, 1 namespace": (2, 1),
    "2 replicas, 2 namespaces": (2, 2),
    "2 replicas, 4 namespaces": (2, 4),
}


async def _delay(port, reader, writer):
    """Relay a connection, and hold back everything that the database sends."""

    async def pump(source, sink, seconds):
        with suppress(ConnectionError):
            while data := await source.read(2**16):
                await asyncio.sleep(seconds)
                sink.write(data)
        sink.close()

    with suppress(asyncio.CancelledError):
        answers, requests = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(pump(reader, requests, 0), pump(answers, writer, ROUND_TRIP_SECONDS))


async def measure(setting, seconds):
    """Return the calls a second, in all, by layout."""
    env, database = setting.env, setting.database
    spec = {"version": "1", "auth": AUTH, "remotes": [{"url": setting.upstream(Case("read"))}]}
    for namespace in _NAMESPACES:
        await env.cluster.create(NAMESPACES.path(), {"metadata": {"name": namespace}})
        await store_credentials(env.cluster, namespace, "token", {"token": TOKEN}, "benchmark")
        await setting.admit(namespace)
        await env.freeze({"s": spec | {"checkInterval": "1h"}}, namespace)
    relay = await asyncio.start_server(partial(_delay, database.port), "127.0.0.1", 0)
    port = relay.sockets[0].getsockname()[1]
    ledger = database.new_ledger().replace(f":{database.port}", f":{port}")
    with Processes() as processes:
        gateways = [await setting.gateway(processes, ledger, f"gateway{n}") for n in range(2)]
        return {
            label: await _rates(setting, gateways[:replicas], _NAMESPACES[:namespaces], seconds)
            for label, (replicas, namespaces) in _LAYOUTS.items()
        }


async def _rates(setting, gateways, namespaces, seconds):
    urls = [f"{base}/namespaces/{each}/services/s/mcp" for base in gateways for each in namespaces]
    async with AsyncExitStack() as stack:
        enter, column = stack.enter_async_context, {}
        clients = [await enter(connected(Endpoint(e), MCP_2026, setting.new_token())) for e in urls]
        for tool in ("read", "write"):
            for duration in (1, seconds):  # The first second opens the connections.
                load = partial(timed, concurrency=CALLS_AT_ONCE, seconds=duration)
                done = await asyncio.gather(*(load(partial(e.call, tool)) for e in clients))
            column[f"{tool}s a second"] = sum(map(len, done)) / seconds
    return column
