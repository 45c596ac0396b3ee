"""A write with no key is not sent again while its caller may lack the answer."""

import asyncio
import http.client
import socket
import time

import pytest
from aiohttp import web

from polychrome.api.errors import LedgerError
from polychrome.calls.writes import DELIVERY_SECONDS
from polychrome.ledger import writes
from tests.support.builders import WRITES, tool
from tests.support.server import text_result
from tests.support.space import eventually
from tests.support.world import CLOSED, DESTROY, READ, WRITE, execute, on_both_ledgers

CALL = ("s__write", {"n": 1})
SET = tool("set", WRITES | CLOSED | {"idempotentHint": True})


@pytest.fixture
async def server(world):
    return await world.service(tools=[READ, WRITE, DESTROY, SET], protocol="handshake")


async def test_a_repeat_of_a_running_write_is_in_flight_and_then_gets_its_result(server, frontend):
    opened, released = await frontend(), server.hold_calls()
    first = asyncio.create_task(opened.call(*CALL))
    await eventually(lambda: server.calls)
    repeat = asyncio.create_task(opened.outcome(*CALL))
    await eventually(lambda: repeat.done() or len(server.calls) > 1)
    released.set()
    assert await repeat == "InFlight"
    await first
    assert (await opened.call(*CALL)).replayed
    assert len(server.calls) == 1


async def test_a_duplicate_that_waited_behind_its_original_is_not_sent(world, server):
    await world.space.patch("s", tools={"write": {"maxConcurrent": 1}})
    library = await world.frontend("library")
    answers = await asyncio.gather(*(library.call(*CALL) for _ in range(4)))
    assert {each.outcome for each in answers} <= {"Succeeded", "InFlight"}
    assert len(server.calls) == 1


async def test_an_idempotent_write_runs_beside_itself(world, server):
    library, released = await world.frontend("library"), server.hold_calls()
    calls = asyncio.gather(library.outcome("s__set"), library.outcome("s__set"))
    await eventually(lambda: len(server.calls) == 2)
    released.set()
    assert await calls == ["Succeeded"] * 2


@on_both_ledgers
@pytest.mark.parametrize(
    "headers",
    [{}, {"Connection": "close"}, {"Accept": "*/*"}],
    ids=["plain", "closing", "through the SDK"],
)
async def test_the_same_write_made_after_its_answer_came_runs_again(world, server, headers):
    replicas = [await world.frontend("gateway") for _ in range(2)]
    answers = [await replicas[n // 2 % 2].call(*CALL, headers=headers) for n in range(6)]
    assert [each.replayed for each in answers] == [False] * 6
    assert len(server.calls) == 6


async def read_a_little(gateway, extra, linger=0):
    """Make the call on a plain socket, and close that 100 bytes into the answer."""

    def run():
        with socket.create_connection(gateway.address) as link:
            link.sendall(gateway.raw_call(*CALL, extra))
            seen = b""
            while b'"jsonrpc"' not in seen:
                seen += link.recv(100)
            time.sleep(linger)

    await asyncio.to_thread(run)


@pytest.mark.parametrize("size", [2_000, 3_900_000])
@pytest.mark.parametrize(
    "extra",
    ["", "Connection: close\r\n", "X-Repeated: 1\r\n" * 2],
    ids=["plain", "closing", "through the SDK"],
)
async def test_an_answer_that_broke_off_counts_as_missed(world, server, size, extra):
    gateway = await world.frontend("gateway")
    server.give(text_result("x" * size))
    for _ in range(2):  # The second time, it is the replay that breaks off.
        await read_a_little(gateway, extra)
    again = await gateway.call(*CALL)
    assert len(server.calls) == 1
    assert again.text.startswith("x" * size)
    assert not (await gateway.call(*CALL)).replayed


async def test_an_unread_answer_counts_as_missed_though_the_reset_is_never_recorded(
    world, server, monkeypatch
):
    note = writes.note_delivery
    monkeypatch.setattr(
        writes, "note_delivery", lambda db, id, whole: whole and note(db, id, whole=whole)
    )
    first, second = [await world.frontend("gateway") for _ in range(2)]
    server.give(text_result("x" * 2000))
    await read_a_little(first, "", linger=0.2)
    assert (await second.call(*CALL)).replayed
    assert len(server.calls) == 1


async def test_a_late_reset_is_recorded_though_the_ledger_fails_at_first(
    world, server, monkeypatch
):
    note, failures = writes.note_delivery, [LedgerError("It is down.")] * 2

    def fail_at_first(db, id, whole):
        if failures and not whole:
            raise failures.pop()
        note(db, id, whole=whole)

    monkeypatch.setattr(writes, "note_delivery", fail_at_first)
    gateway = await world.frontend("gateway")
    server.give(text_result("x" * 2000))
    await read_a_little(gateway, "", linger=1.5)
    missed = """SELECT 1 FROM writes WHERE record LIKE '%"missed":true%'"""
    await eventually(lambda: execute(world.ledger, missed))
    assert (await gateway.call(*CALL)).replayed


async def test_a_retry_that_comes_before_the_reset_is_not_sent(world, server, monkeypatch):
    monkeypatch.setattr("polychrome.runtime.delivery._QUIET_SECONDS", 60)
    gateway = await world.frontend("gateway")
    with socket.create_connection(gateway.address) as link:
        link.sendall(gateway.raw_call(*CALL))
        await eventually(world.audit)
        retry = asyncio.create_task(gateway.call(*CALL))
        await asyncio.wait([retry], timeout=0.3)
    assert (await retry).replayed
    assert len(server.calls) == 1


async def test_a_repeat_after_a_long_download_runs_again_on_any_replica(world, server):
    first, second = [await world.frontend("gateway") for _ in range(2)]
    server.give(text_result("x" * 3_900_000))

    def download(link):
        link.sendall(first.raw_call(*CALL))
        time.sleep(DELIVERY_SECONDS + 0.5)
        response = http.client.HTTPResponse(link)
        response.begin()
        return response.read()

    with socket.socket() as link:
        link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**16)
        link.connect(first.address)
        for _ in range(2):
            assert b'"replayed":false' in await asyncio.to_thread(download, link)
        assert not (await second.call(*CALL)).replayed


async def test_an_answer_that_was_read_just_before_a_shutdown_is_not_missed(world, server):
    first, second = [await world.frontend("gateway", drain_timeout=5) for _ in range(2)]
    await first.call(*CALL)
    await first.stop()
    assert not (await second.call(*CALL)).replayed


async def test_an_answer_counts_as_missed_if_its_gateway_never_says_otherwise(
    world, server, monkeypatch
):
    with monkeypatch.context() as dying:
        dying.setattr(writes, "note_delivery", lambda *_, **__: None, raising=False)
        gateway = await world.frontend("gateway")
        await gateway.call(*CALL)
        await gateway.stop()
    await gateway.start()
    assert (await gateway.call(*CALL)).replayed
    assert len(server.calls) == 1


def run_then_answer(server, status, *, forget=False):
    async def fault(_, message):
        if message.get("method") == "tools/call":
            server.calls.append(message["params"]["name"])
            if forget:
                server.sessions.clear()
            return web.Response(status=status)
        return None

    server.fault = fault


@pytest.mark.parametrize("protocol", ["modern", "handshake", "sse"])
@pytest.mark.parametrize("status", [404, 400, 410])
async def test_a_refusal_that_comes_after_the_tool_ran_is_unknown(world, protocol, status):
    server, library = await world.service(protocol=protocol), await world.frontend("library")
    await world.decide((await library.call("s__destroy", idempotency_key="k")).approval)
    run_then_answer(server, status)
    for _ in range(2):
        assert await library.outcome("s__destroy", idempotency_key="k") == "OutcomeUnknown"
    assert server.calls == ["destroy"]


async def test_a_write_that_ends_each_session_is_given_up_as_unknown(world, server):
    library = await world.frontend("library")
    run_then_answer(server, 404, forget=True)
    assert await library.outcome(*CALL) == "OutcomeUnknown"
    assert len(server.calls) == 2


async def test_a_refusal_that_every_request_gets_frees_the_key(world):
    server, library = await world.service(), await world.frontend("library")
    await library.call("s__read")
    server.answer_with(404)
    assert await library.outcome(*CALL, idempotency_key="k") == "Unavailable"
    server.fault = None
    assert await library.outcome(*CALL, idempotency_key="k") == "Succeeded"
