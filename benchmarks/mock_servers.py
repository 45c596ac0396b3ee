"""Any number of mock MCP servers in one process, cheap enough not to distort a measurement.

Each server is at /NUMBER/mcp, has its own tools and requires a bearer token. Servers with even
numbers speak MCP 2026-07-28 in JSON. Those with odd numbers speak MCP 2025-11-25, with sessions and
event streams. /NUMBER/SIZE/mcp lists SIZE tools, including those that the benchmarks call.
With a certificate's file as a second argument, the servers speak TLS.
"""

import asyncio
import functools
import json
import ssl
import sys
import uuid
from pathlib import Path

import uvloop
from aiohttp import web

TOKEN = "fleet-token"
TOOLS = 25
ANSWER = "The record, as it is stored. " * 8


def _tool(number):
    def text(about):
        return {"type": "string", "description": f"The {about} of the record, as it is stored."}

    properties = {name: text(name) for name in ("owner", "project", f"field_{number}")}
    return {
        "name": f"look_up_{number}",
        "description": f"Finds records of kind {number} on server @@, and tells about them. " * 3,
        "inputSchema": {
            "type": "object",
            "properties": properties | {"limit": {"type": "integer", "minimum": 1}},
            "required": ["owner"],
            "title": "Arguments @@",
        },
        "annotations": {"readOnlyHint": number % 5 != 0},
    }


def _callable(name, **hints):
    return _tool(0) | {"name": name, "annotations": {"openWorldHint": False, **hints}}


_WITH_REF = {
    "type": "object",
    "$defs": {"name": {"type": "string", "pattern": "^[a-z][a-z0-9]*$"}},
    "properties": {"owner": {"$ref": "#/$defs/name"}, "project": {"$ref": "#/$defs/name"}},
    "required": ["owner"],
}


@functools.cache
def _listing(size):
    tools = [
        _callable("read", readOnlyHint=True),
        _callable("write", destructiveHint=False),
        _callable("destroy", destructiveHint=True),
        _callable("read_checked", readOnlyHint=True) | {"inputSchema": _WITH_REF},
        _callable("read_large", readOnlyHint=True),
        _callable("read_source", readOnlyHint=True),
        _callable("read_rows", readOnlyHint=True),
        _callable("read_outside", readOnlyHint=True, openWorldHint=True),
    ]
    return listing_of([*tools, *map(_tool, range(size - len(tools)))])


def listing_of(tools):
    return json.dumps({"tools": tools, **_CACHING})


_CACHING = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
_CAPABILITIES = {"capabilities": {"tools": {}}}
_RESULTS = {
    "server/discover": {"supportedVersions": ["2026-07-28"], **_CAPABILITIES, **_CACHING},
    "initialize": {
        "protocolVersion": "2025-11-25",
        "serverInfo": {"name": "fleet", "version": "1"},
        **_CAPABILITIES,
    },
    "tools/list": {"tools": [_tool(number) for number in range(TOOLS)], **_CACHING},
    "tools/call": {"content": [{"type": "text", "text": ANSWER}], "resultType": "complete"},
    "ping": {},
}
_ROWS = [{"id": n, "title": f"Record {n}", "open": True, "tags": ["a", "b"]} for n in range(300)]
_LONG_TEXT = 'A line of a "long" file, as it is stored on the server.\n' * 17_000
_RESULTS["read_outside"] = _RESULTS["tools/call"] | {"structuredContent": {"rows": _ROWS}}
_RESULTS["read_large"] = _RESULTS["tools/call"] | {
    "content": [{"type": "text", "text": text} for text in (ANSWER, _LONG_TEXT)]
}
SOURCE = "".join(
    each.read_text() for each in sorted(Path(json.__file__).parents[1].glob("[a-f]*.py"))
)[:1_000_000].replace("@@", "")
"""Real text: some of Python's own modules."""
_RESULTS["read_source"] = _RESULTS["tools/call"] | {
    "content": [{"type": "text", "text": text} for text in (ANSWER, SOURCE)]
}
_RESULTS["read_rows"] = _RESULTS["tools/call"] | {"structuredContent": {"rows": _ROWS * 50}}
_ENCODED = {method: json.dumps(result) for method, result in _RESULTS.items()}


class MockServers:
    """The request handlers of all the servers, and a count of the listings that they served."""

    def __init__(self):
        self.listings = 0

    async def mcp(self, request):
        if request.headers.get("Authorization") != f"Bearer {TOKEN}":
            return web.Response(status=401)
        if request.method != "POST":
            return web.Response(status=200 if request.method == "DELETE" else 405)
        number, message = request.match_info["number"], await request.json()
        old = int(number) % 2
        if old and message["method"] == "server/discover":
            return web.Response(status=400)
        if "id" not in message:
            return web.Response(status=202)
        answer = self.answer(request, message)
        reply = f'{{"jsonrpc":"2.0","id":{json.dumps(message["id"])},{answer}}}'
        if not old:
            return web.Response(text=reply, content_type="application/json")
        session = request.headers.get("Mcp-Session-Id") or uuid.uuid4().hex
        return web.Response(
            text=f"event: message\ndata: {reply}\n\n",
            content_type="text/event-stream",
            headers={"Mcp-Session-Id": session},
        )

    def answer(self, request, message):
        method, size = message["method"], request.match_info.get("size")
        self.listings += method == "tools/list"
        result = _listing(int(size)) if size and method == "tools/list" else _ENCODED.get(method)
        result = _ENCODED.get(message.get("params", {}).get("name"), result)
        if result is None:
            return '"error":{"code":-32601,"message":"Method not found"}'
        return '"result":' + result.replace("@@", request.match_info["number"])

    async def hang(self, _):
        await asyncio.Event().wait()

    async def count(self, _):
        return web.json_response(self.listings)


if __name__ == "__main__":
    servers, app = MockServers(), web.Application()
    app.router.add_get("/listings", servers.count)
    app.router.add_route("*", "/hung", servers.hang)
    app.router.add_route("*", "/{number}/mcp", servers.mcp)
    app.router.add_route("*", "/{number}/{size}/mcp", servers.mcp)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH) if sys.argv[2:] else None
    if tls:
        tls.load_cert_chain(sys.argv[2])
    web.run_app(
        app,
        host="127.0.0.1",
        port=int(sys.argv[1]),
        ssl_context=tls,
        backlog=4096,
        access_log=None,
        handler_cancellation=True,
        shutdown_timeout=0,
        loop=uvloop.new_event_loop(),
    )
