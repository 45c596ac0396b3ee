"""The gateway's own event loop tells an answer that arrived from one that did not."""

import asyncio
import http.client
import json
import os
import signal
import socket
import ssl
import sys
from contextlib import closing

import pytest

from polychrome.dev.processes import free_port
from polychrome.dev.stack import responds_with
from tests.support.identity import Authority
from tests.support.server import text_result
from tests.support.space import eventually
from tests.support.world import Gateway


@pytest.fixture(params=["http", "https"])
async def post(request, world, processes, tmp_path):
    """`await post()` makes one keyless write, on a connection of its own."""
    authority, port = Authority(), free_port()
    flags = f"gateway --listen 127.0.0.1:{port} -n {world.space.name} --allow-loopback".split()
    if request.param == "https":
        for name, flag in (("tls.crt", "--tls-cert-file"), ("tls.key", "--tls-key-file")):
            flags += [flag, tmp_path / name]
        for name, pem in authority.issue("127.0.0.1").items():
            (tmp_path / name).write_text(pem)
    token = await world.space.token("agent", audiences=["polychrome"])
    tls = ssl.create_default_context(cadata=authority.pem)

    def connect():
        if request.param == "https":
            return closing(http.client.HTTPSConnection("127.0.0.1", port, context=tls))
        return closing(http.client.HTTPConnection("127.0.0.1", port))

    def send(size=None, **more):
        message = {
            "jsonrpc": "2.0",
            "id": 1,
            "method": "tools/call",
            "params": {"name": "s__write"},
        }
        headers = {
            "Authorization": f"Bearer {token}",
            "Accept": "application/json, text/event-stream",
            "Content-Type": "application/json",
            "Mcp-Protocol-Version": "2025-11-25",
        }
        with connect() as link:
            path = f"/namespaces/{world.space.name}/mcp"
            link.request("POST", path, json.dumps(message), headers | more)
            with link.getresponse() as response:
                return response.read(size)

    def is_ready():
        try:
            with connect() as link:
                link.request("GET", "/readyz")
                return link.getresponse().read() == b"ok\n"
        except OSError:
            return False

    env = {"KUBECONFIG": str(world.space.plane.kubeconfig), "POLYCHROME_LEDGER": world.ledger}
    server = await world.service()
    processes.start("gateway", sys.executable, "-m", "polychrome", *flags, env=env)
    await processes.until("gateway", lambda: asyncio.to_thread(is_ready))

    def in_thread(*arguments, **headers):
        return asyncio.to_thread(send, *arguments, **headers)

    in_thread.server = server
    yield in_thread
    assert "Traceback" not in processes.log("gateway").read_text()


async def test_a_client_that_closes_after_each_answer_gets_each_write_run(post):
    offering_http2 = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c"}
    for headers in [{}, {"Connection": "close"}, offering_http2] * 20:
        assert b'"replayed":false' in await post(**headers)
    assert len(post.server.calls) == 60


@pytest.mark.parametrize("size", [60_000, 3_900_000])
async def test_a_client_that_closes_in_mid_answer_gets_it_again(post, size):
    post.server.give(text_result("x" * size))
    await post(100)
    assert b'"replayed":true' in await post()
    assert len(post.server.calls) == 1


async def test_a_write_that_was_abandoned_during_a_pause_is_not_sent_after_its_retry(
    world, processes
):
    server, port = await world.service(), free_port()
    flags = f"gateway --listen 127.0.0.1:{port} -n {world.space.name} --allow-loopback".split()
    env = {"KUBECONFIG": str(world.space.plane.kubeconfig), "POLYCHROME_LEDGER": world.ledger}
    pid = processes.start("gateway", sys.executable, "-m", "polychrome", *flags, env=env).pid
    paused = await Gateway(world, {}).attach(f"http://127.0.0.1:{port}")
    await processes.until("gateway", lambda: responds_with(f"{paused.base}/readyz", 200))
    other, numbers = await world.frontend("gateway"), range(1, 31)
    await paused.call("s__write", {"n": 0})
    os.kill(pid, signal.SIGSTOP)
    try:
        for n in numbers:
            with socket.create_connection(paused.address) as link:
                link.sendall(paused.raw_call("s__write", {"n": n}))
            await other.call("s__write", {"n": n})
        await other.call("s__read")
    finally:
        os.kill(pid, signal.SIGCONT)

    async def all_ended():
        return len(await world.audit()) == 2 + 2 * len(numbers)

    await eventually(all_ended)
    assert [given["n"] for name, given in server.calls if name == "write"] == [0, *numbers]
