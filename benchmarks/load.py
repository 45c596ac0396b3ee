"""A cheap load generator for both MCP versions, which checks every response."""

import asyncio
import itertools
import json
import time
from collections.abc import Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace

import aiohttp
import psutil

from benchmarks.mock_servers import ANSWER

MCP_2025, MCP_2026 = "2025-11-25", "2026-07-28"
_INFO = {"name": "load", "version": "1"}
_REQUEST_META = {
    "io.modelcontextprotocol/protocolVersion": MCP_2026,
    "io.modelcontextprotocol/clientInfo": _INFO,
    "io.modelcontextprotocol/clientCapabilities": {},
}


@dataclass(frozen=True)
class Endpoint:
    """A URL that serves the mock servers' tools, and the process to measure behind it."""

    url: str
    pid: int | None = None
    """The process to measure, together with its children."""
    headers: Mapping[str, str] = field(default_factory=dict)
    prefix: str = ""
    """The prefix that this endpoint adds to a tool's name."""

    def cpu(self):
        # This is each process's own CPU clock, as clock_getcpuclockid gives it on Linux. The times
        # in /proc are too coarse for single calls.
        return sum(time.clock_gettime(~each.pid << 3 | 2) for each in self._processes())

    def mib(self):
        return sum(each.memory_full_info().pss for each in self._processes()) / 2**20

    def _processes(self):
        parent = self.pid and psutil.Process(self.pid)
        return [parent, *parent.children(recursive=True)] if parent else []


@asynccontextmanager
async def connected(endpoint, protocol, token=None):
    # Some servers close a connection that has been idle for five seconds.
    connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=2)
    async with aiohttp.ClientSession(connector=connector) as http:
        own = {"Authorization": f"Bearer {token}"} if token else endpoint.headers
        client = Client(http, replace(endpoint, headers=own), protocol)
        await client.initialize()
        yield client


class Client:
    """A minimal MCP client of one endpoint."""

    def __init__(self, http, endpoint, protocol):
        self.endpoint = endpoint
        self._http, self._protocol, self._ids = http, protocol, itertools.count(1)
        self._headers = {"Accept": "application/json, text/event-stream", **endpoint.headers}

    async def initialize(self):
        if self._protocol == MCP_2025:
            await self.request(
                "initialize", {"protocolVersion": MCP_2025, "capabilities": {}, "clientInfo": _INFO}
            )
        self._headers["Mcp-Protocol-Version"] = self._protocol
        if self._protocol == MCP_2025:
            await self._post({"method": "notifications/initialized"}, {})

    async def request(self, method, params):
        routing = {}
        if self._protocol == MCP_2026:
            params = params | {"_meta": params.get("_meta", {}) | _REQUEST_META}
            routing = {"Mcp-Method": method, "Mcp-Name": params.get("name")}
        message = {"id": next(self._ids), "method": method, "params": params}
        body = await self._post(message, {name: value for name, value in routing.items() if value})
        if not body.lstrip().startswith(b"{"):
            body = body.rpartition(b"\ndata:")[2].partition(b"\n")[0]
        reply = json.loads(body)
        assert "result" in reply, reply
        return reply["result"]

    async def call(self, tool, meta=None, more_arguments=None):
        # The arguments are unique, so that no call counts as a retry or is served from a cache.
        arguments = {"owner": f"o{time.monotonic_ns()}", "project": "p", "limit": 5}
        arguments |= more_arguments or {}
        params = {"name": self.endpoint.prefix + tool, "arguments": arguments}
        params |= {"_meta": meta} if meta else {}
        result = await self.request("tools/call", params)
        assert result["content"][0]["text"] == ANSWER, result

    async def tools(self):
        found, page = [], {}
        while True:
            listed = await self.request("tools/list", page)
            found += listed["tools"]
            if not listed.get("nextCursor"):
                return found
            page = {"cursor": listed["nextCursor"]}

    async def _post(self, message, headers):
        sent = {"json": {"jsonrpc": "2.0", **message}, "headers": self._headers | headers}
        async with self._http.post(self.endpoint.url, **sent) as response:
            if session := response.headers.get("Mcp-Session-Id"):
                self._headers["Mcp-Session-Id"] = session
            body = await response.read()
            assert response.ok, (response.status, body)
            return body


async def timed(work, *, concurrency, seconds):
    """Repeat `work` in `concurrency` workers for `seconds`, and return the sorted durations."""
    times, end = [], time.perf_counter() + seconds

    async def worker():
        while (started := time.perf_counter()) < end:
            await work()
            times.append(time.perf_counter() - started)

    await asyncio.gather(*(worker() for _ in range(concurrency)))
    return sorted(times)
