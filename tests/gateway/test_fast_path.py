"""The short way for a plain call gives what the SDK gives."""

import asyncio
import json
import re

import pytest

from polychrome.connector.session import CLIENT_INFO
from polychrome.gateway import fast_path
from tests.support.builders import tool
from tests.support.server import text_result
from tests.support.space import eventually
from tests.support.world import DESTROY, READ

NEW = "2026-07-28"
PROTOCOLS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", NEW)
OWN = "io.modelcontextprotocol"
MIRRORED = {"type": "object", "properties": {"n": {"type": "integer", "x-mcp-header": "N"}}}
RESULTS = [
    text_result("é\u2028\n😀"),
    {"content": [], "isError": True},
    {"content": [], "structuredContent": {"a": None, "b": [1.5, 2**70]}, "_meta": {"x/y": None}},
    {"content": [], "structuredContent": [1, None]},
    {"content": [], "structuredContent": {"a": [float("nan"), float("inf"), 1e22, -0.0]}},
    {"content": [{"type": "image", "data": "AA==", "mimeType": "image/png", "_meta": {"a": 1}}]},
    {"content": [{"type": "resource_link", "uri": "a://b", "name": "n", "icons": [{"src": "c"}]}]},
    {"content": [{"type": "resource", "resource": {"uri": "a://b", "text": "t"}}]},
]
# Each is applied to a request that is otherwise plain. `...` takes a member out.
ODDITIES = [
    *({"id": id} for id in ("a", "", 0, -1, 2**70, 1.0, 1.5, True, None, [], ...)),
    *({"jsonrpc": each} for each in ("1.0", 2, ...)),
    *({"params": each} for each in (None, [], {}, ...)),
    {"more": 1},
    {"result": {}},
    *({"params.name": each} for each in ("s__destroy", "s__mirror", "absent", "", 7, None, ...)),
    *({"params.arguments": each} for each in ({"n": -1}, {"n": float("nan")}, [], "", None, ...)),
    *({f"params.{name}": {}} for name in ("task", "inputResponses", "requestState", "more")),
    *({"params._meta": each} for each in (None, [], {}, ...)),
    *({"meta.polychrome.dev/dry-run": each} for each in (True, "yes", None)),
    {"meta.polychrome.dev/dryrun": True},
    {"meta.polychrome.dev/conversation": "\n"},
    *({"meta.progressToken": each} for each in (1, 0, "", "7", True, 1.5, None, {})),
    *({f"meta.{OWN}/protocolVersion": each} for each in ("2025-11-25", 1, ...)),
    *({f"meta.{OWN}/clientCapabilities": each} for each in ([], None, ...)),
    *({f"meta.{OWN}/clientInfo": each} for each in ({}, "me", {"name": "n", "version": "1"})),
    {f"meta.{OWN}/logLevel": "loud"},
    *({"headers.Mcp-Protocol-Version": each} for each in ("2999-01-01", "", ...)),
    *({f"headers.{name}": each} for name in ("Mcp-Name", "Mcp-Method") for each in ("x", ...)),
    *({"headers.Accept": each} for each in ("application/json", "text/event-stream", "*/*")),
    {"headers.Content-Type": "text/plain"},
    {"headers.Mcp-Session-Id": "any"},
    {"headers.mcp-name": "twice"},
    {"headers.Mcp-Param-N": "2"},
]


def request(protocol, oddity):
    meta = (
        {f"{OWN}/protocolVersion": NEW, f"{OWN}/clientCapabilities": {}} if protocol == NEW else {}
    )
    params = {"name": "s__read", "arguments": {"n": 1}, "_meta": meta}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    headers = {
        "Accept": "application/json, text/event-stream",
        "Content-Type": "application/json",
        "Mcp-Protocol-Version": protocol,
        "Mcp-Method": "tools/call",
        "Mcp-Name": str(oddity.get("params.name", "s__read")),
    }
    for path, value in oddity.items():
        place, _, member = path.partition(".")
        holder = {"params": params, "meta": meta, "headers": headers}[place] if member else message
        holder[member or place] = value
        if value is ...:
            del holder[member or place]
    return message, headers


async def answer(gateway, message, headers):
    """Its status and its messages, less the id that each call has of its own."""
    sent = [("Authorization", f"Bearer {gateway.token}"), *headers.items()]
    url, body = f"{gateway.url}/mcp", json.dumps(message)
    async with gateway.http.post(url, headers=sent, data=body) as response:
        text = re.sub(r"\b[0-9a-f]{32}\b", "ID", await response.text())
        streamed = response.content_type == "text/event-stream"
        texts = re.findall("^data: (.*)", text, re.MULTILINE) if streamed else [text]
        return response.status, *(json.loads(t) if t.startswith("{") else t for t in texts)


@pytest.fixture
def taken(monkeypatch):
    """Each request that goes the short way."""
    seen, short = [], fast_path.FastPath.answer

    def noting(self, plain, *rest):
        seen.append(plain)
        return short(self, plain, *rest)

    monkeypatch.setattr(fast_path.FastPath, "answer", noting)
    return seen


@pytest.mark.parametrize("protocol", PROTOCOLS)
async def test_it_answers_as_the_sdk_does(world, monkeypatch, taken, protocol):
    server = await world.service(tools=[READ, DESTROY, tool("mirror", inputSchema=MIRRORED)])
    short = await world.frontend("gateway", rate_limit=10_000)
    monkeypatch.setattr("polychrome.gateway.server.is_traced", lambda: True)
    long = await world.frontend("gateway", rate_limit=10_000)

    async def compare(oddity):
        told = []
        for gateway in (short, long):
            server.calls.clear()
            told.append((await answer(gateway, *request(protocol, oddity)), list(server.calls)))
        assert told[0] == told[1], oddity

    for result in RESULTS:
        server.give(result)
        await compare({})
    assert len(taken) == len(RESULTS)

    async def run(params, notify):
        notify("notifications/progress", progress=1)
        notify("notifications/progress", progress=1.5, total=2, message="é\n")
        return RESULTS[0]

    server.run = run
    await compare({"meta.progressToken": "p"})
    assert len(taken) == len(RESULTS) + 1
    for oddity in ODDITIES:
        await compare(oddity)


async def test_a_slow_call_is_kept_alive_with_white_space(world, monkeypatch, taken):
    monkeypatch.setattr(fast_path, "_PING_SECONDS", 0.01)
    server, gateway = await world.service(), await world.frontend("gateway")
    released = server.hold_calls()
    async with gateway.post(json=request("2025-11-25", {})[0]) as response:
        for _ in range(2):
            assert await response.content.readexactly(1) == b"\n"
        released.set()
        reply = json.loads(await response.text())
    assert (reply["id"], reply["result"]["isError"], len(taken)) == (1, False, 1)


async def test_a_slow_call_that_wants_progress_becomes_a_stream_with_pings(world, monkeypatch):
    monkeypatch.setattr(fast_path, "_PING_SECONDS", 0.01)
    server, gateway = await world.service(), await world.frontend("gateway")
    released = server.hold_calls()
    async with gateway.post(json=request("2025-11-25", {"meta.progressToken": 1})[0]) as response:
        assert await response.content.readuntil(b"\r\n\r\n") == b": ping\r\n\r\n"
        released.set()
        reply = json.loads((await response.text()).rpartition("data: ")[2])
    assert reply["result"]["isError"] is False


async def test_a_caller_that_leaves_calls_its_read_off(world, taken):
    server, gateway = await world.service(), await world.frontend("gateway")
    server.hold_calls()
    calling = asyncio.create_task(gateway.call("s__read"))
    await eventually(lambda: server.calls)
    calling.cancel()
    (event,) = await eventually(world.audit)
    assert (event["outcome"], len(taken)) == ("Cancelled", 1)


@pytest.mark.parametrize("protocol", PROTOCOLS[-2:])
@pytest.mark.parametrize("way", [{}, {"headers.traceparent": f"00-{'1' * 32}-{'2' * 16}-01"}])
async def test_a_call_that_outlasts_the_drain_is_not_invited_to_retry(world, protocol, way):
    server, gateway = await world.service(), await world.frontend("gateway")
    server.hold_calls()
    write = request(protocol, {"params.name": "s__write"} | way)
    calling = asyncio.create_task(answer(gateway, *write))
    await eventually(lambda: server.calls)
    await gateway.stop()
    status, told = await calling
    assert (status, "may have run" in told["error"]["message"]) == (200, True)


async def test_an_unexpected_failure_is_a_protocol_error(world, monkeypatch):
    await world.service()
    gateway = await world.frontend("gateway")
    monkeypatch.setattr("polychrome.gateway.mcp_server._for_protocol", None)
    error = {"code": -32603, "message": "Internal server error"}
    assert await answer(gateway, *request(NEW, {})) == (
        200,
        {"jsonrpc": "2.0", "id": 1, "error": error},
    )


@pytest.mark.parametrize("header", ["2025-11-25", ...])
async def test_a_handshake_gets_a_session_id_and_nothing_else_does(world, header):
    gateway = await world.frontend("gateway")
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": CLIENT_INFO}
    for oddity, greeted in [
        ({"method": "initialize", "params": hello}, True),
        ({"params.name": "initialize"}, False),
    ]:
        message, headers = request("", oddity | {"headers.Mcp-Protocol-Version": header})
        headers["Authorization"] = f"Bearer {gateway.token}"
        async with gateway.http.post(f"{gateway.url}/mcp", json=message, headers=headers) as told:
            assert ("Mcp-Session-Id" in told.headers) == greeted
