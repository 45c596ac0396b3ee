"""The cheapest possible proxy: it forwards each request with the mock servers' token.

Given a file, it also syncs a row to SQLite where Polychrome must: before it sends a write, and
before it answers any call. That is the least that a gateway with these guarantees can cost.
"""

import asyncio
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor

import aiohttp
import uvloop
from aiohttp import web

_FORWARDED = ("Accept", "Content-Type", "Mcp-Protocol-Version", "Mcp-Session-Id", "Mcp-Method")


def _recorder(file):
    db = sqlite3.connect(file, isolation_level=None, check_same_thread=False)
    db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE calls (a)")
    insert = ThreadPoolExecutor(1), db.execute, "INSERT INTO calls VALUES (?)"
    return lambda row: asyncio.get_running_loop().run_in_executor(*insert, [row])


async def forwarder(upstream, token, file=None):
    record = file and _recorder(file)
    http = aiohttp.ClientSession(headers={"Authorization": f"Bearer {token}"})

    async def forward(request):
        headers = {name: request.headers[name] for name in _FORWARDED if name in request.headers}
        body = await request.read()
        if record and b'"write"' in body:
            await record(body)
        async with http.post(upstream, data=body, headers=headers) as answer:
            back = {name: answer.headers[name] for name in _FORWARDED if name in answer.headers}
            response = web.Response(body=await answer.read(), status=answer.status, headers=back)
        if record:
            await record(body)
        return response

    app = web.Application()
    app.router.add_post("/", forward)
    return app


if __name__ == "__main__":
    port, *settings = sys.argv[1:]
    loop = uvloop.new_event_loop()
    web.run_app(forwarder(*settings), host="127.0.0.1", port=int(port), access_log=None, loop=loop)
