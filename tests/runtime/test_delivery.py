"""What the HTTP server reports about a response, whenever its client leaves."""

import asyncio
import socket
import ssl
import threading

import pytest
import uvloop

from polychrome.runtime.server import listening_socket, serve_http
from polychrome.runtime.transfer import TRANSFER, Delivery
from tests.support.identity import Authority
from tests.support.space import eventually

REQUEST = b"GET / HTTP/1.1\r\nHost: a\r\n\r\n"
BODY = b"x" * 300


@pytest.fixture(params=["http", "https"])
def contexts(request, tmp_path):
    """The server's and the client's TLS contexts."""
    if request.param == "http":
        return None, None
    authority, chain = Authority(), tmp_path / "chain.pem"
    chain.write_text("".join(authority.issue("127.0.0.1").values()))
    server = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    server.load_cert_chain(chain)
    server.num_tickets = 0  # An unread ticket would turn each close into a reset.
    return server, ssl.create_default_context(cadata=authority.pem)


def reports_of(contexts, client, before_answering):
    """Answer one request on the gateway's own event loop, and return what was reported."""
    reports = []

    async def app(scope, _, send):
        scope[TRANSFER].watch(reports.append)
        await before_answering()
        headers = [(b"content-length", b"%d" % len(BODY))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": BODY})

    def ask(port):
        link = socket.create_connection(("127.0.0.1", port))
        if contexts[1]:
            link = contexts[1].wrap_socket(link, server_hostname="127.0.0.1")
        with link:
            link.sendall(REQUEST)
            client(link, reports)

    async def run():
        async with serve_http(app, listening_socket("127.0.0.1", 0), tls=contexts[0]) as port:
            await asyncio.to_thread(ask, port)
            await eventually(lambda: {Delivery.READ, Delivery.MISSED} & set(reports))
        return reports

    return uvloop.run(run())


@pytest.mark.parametrize("turns", range(6))
def test_a_response_is_missed_however_shortly_before_it_the_client_left(contexts, turns):
    asked, left = threading.Event(), threading.Event()

    def leave(link, _):
        asked.wait()
        link.close()
        left.set()

    async def let_the_loop_notice():
        asked.set()
        left.wait()
        for _ in range(turns):
            await asyncio.sleep(0)

    assert reports_of(contexts, leave, let_the_loop_notice) == [Delivery.MISSED]


@pytest.mark.parametrize("stays", [False, True])
def test_a_response_is_read_if_the_client_then_closes_or_stays(contexts, stays):
    def read(link, reports):
        seen = b""
        while not seen.endswith(BODY):
            seen += link.recv(1000)
        if stays:
            asyncio.run(eventually(lambda: Delivery.READ in reports))

    reports = reports_of(contexts, read, lambda: asyncio.sleep(0))
    assert list(dict.fromkeys(reports)) == [Delivery.ACKNOWLEDGED, Delivery.READ]


@pytest.mark.parametrize("after_a_pause", [False, True])
def test_a_response_that_arrived_is_missed_if_the_client_closes_with_it_unread(
    contexts, after_a_pause, monkeypatch
):
    monkeypatch.setattr("polychrome.runtime.delivery._QUIET_SECONDS", 60)
    if after_a_pause:  # A process that was stopped sees the reset long after it came.
        monkeypatch.setattr("polychrome.runtime.delivery.RESET_SECONDS", 0)

    def wait(_, reports):
        asyncio.run(eventually(lambda: reports))

    assert reports_of(contexts, wait, lambda: asyncio.sleep(0))[-1] == Delivery.MISSED
