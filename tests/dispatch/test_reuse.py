"""What one call leaves for the next: connections, and what is known about a server."""

import asyncio

import pytest

from tests.support.space import BEARER, eventually


@pytest.fixture
async def server(world, monkeypatch):
    """A server that notes the port from which each call comes. Every connection counts as old."""
    monkeypatch.setattr("polychrome.net.client._SURELY_OPEN_SECONDS", 0)
    server = await world.service()
    server.ports, server.hangs_up = [], False

    async def note(request, message):
        if message.get("method") == "tools/call":
            port = request.transport.get_extra_info("peername")[1]
            if server.hangs_up and port in server.ports:
                request.transport.close()
            server.ports.append(port)

    server.fault = note
    return server


async def test_only_a_read_takes_a_connection_that_the_server_may_be_closing(frontend, server):
    agent = await frontend()
    for name in ("read", "read", "write", "write"):
        assert await agent.outcome(f"s__{name}") == "Succeeded"
    first, second, *writes = server.ports
    assert first == second
    assert len({first, *writes}) == 3


async def test_a_read_survives_a_connection_that_closes_under_it(frontend, server):
    agent, server.hangs_up = await frontend(), True
    assert [await agent.outcome("s__read") for _ in range(3)] == ["Succeeded"] * 3


async def test_a_read_is_repeated_only_once_however_many_old_connections_there_are(world, server):
    agent, released = await world.frontend("library"), server.hold_calls()
    calls = asyncio.gather(*(agent.outcome("s__read") for _ in range(5)))
    await eventually(lambda: len(server.calls) == 5)
    released.set()
    await calls
    server.hangs_up = True
    assert await agent.outcome("s__read") == "Succeeded"
    assert len(server.ports) == 5 + 2


async def test_a_later_caller_waits_only_once_for_a_remote_that_hangs(world, serve):
    first, second = await world.service(tools=["a"], timeout="1s"), await serve("a")
    await world.space.patch("s", remotes=[first.remote, second.remote])
    gateway, asked = await world.frontend("gateway"), []
    await gateway.call("s__a")

    async def hang(_, message):
        asked.append(message.get("method"))
        await released.wait()

    released, first.fault = asyncio.Event(), hang
    outcome = await gateway.outcome("s__a", token=await world.token("two", "use"))
    released.set()
    assert (outcome, len(second.calls)) == ("Succeeded", 1)
    assert [each for each in asked if each != "subscriptions/listen"] == ["tools/list"]


async def test_a_later_caller_lists_once_and_still_notices_drift(world):
    server, gateway = await world.service(tools=["a"]), await world.frontend("gateway")
    await gateway.call("s__a")
    server.methods.clear()
    assert await gateway.outcome("s__a", token=await world.token("two", "use")) == "Succeeded"
    assert (server.listings, "server/discover" in server.methods) == (1, False)
    server.tools[0]["description"] = "Changed."
    assert (
        await gateway.outcome("s__a", token=await world.token("three", "use")) == "ApprovalPending"
    )


async def test_a_403_to_a_key_that_was_just_rotated_is_not_final(world, frontend):
    await world.space.secret("first")
    server, agent = await world.service(auth=BEARER), await frontend()
    await agent.call("s__read")
    await world.space.secret("second")
    server.answer_with(403, only="tools/call")
    assert [await agent.outcome("s__write") for _ in range(2)] == ["Unavailable", "Blocked"]
