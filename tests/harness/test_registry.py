import asyncio

import pytest

from polychrome.harness import ClusterError, Registry, ServiceUnavailable, UnknownService
from tests.support.builders import DESTROYS, tool
from tests.support.relay import Relay
from tests.support.space import BEARER, eventually

pytestmark = pytest.mark.usefixtures("operator")


@pytest.fixture
async def registry(space):
    """With the permissions that the docs ask for, and no more."""
    kubeconfig = await space.account("agent", toolservices="list watch", secrets="get")
    async with Registry(kubeconfig=kubeconfig) as opened:
        yield opened


def offered(registry):
    return {each.name: each.requires_approval for each in registry.tools()}


async def test_the_view_follows_the_cluster_and_never_the_server(space, serve, registry):
    server = await serve("read", tool("wipe", DESTROYS))
    change = asyncio.create_task(registry.changed())
    await space.register("notes", server, defaultEnabled=True)
    await change
    await eventually(lambda: offered(registry) == {"notes__read": False, "notes__wipe": True})
    assert server.listings == 1

    server.serve("new")
    await space.edit("notes", version="2")
    await eventually(lambda: offered(registry) == {"notes__new": False})
    await space.cluster.delete(space.path("notes"))
    await eventually(lambda: registry.services() == [])


async def test_enable_takes_one_name_as_a_string(space, serve, registry):
    await space.register("notes", await serve("read"))
    await eventually(lambda: registry.services() and registry.tools(["notes"]))
    assert "notes__read" in registry.tools("notes")


async def test_tightening_needs_neither_operator_nor_server(space, serve, registry, operator):
    server = await serve("read")
    await space.register("notes", server, defaultEnabled=True)
    await server.stop()
    await space.refresh("notes")
    await operator.stop()
    await eventually(lambda: offered(registry) == {"notes__read": False})
    await space.patch("notes", approvalTools=["read"])
    await eventually(lambda: offered(registry) == {"notes__read": True})
    await space.patch("notes", suspend=True)
    await eventually(lambda: offered(registry) == {})
    with pytest.raises(ServiceUnavailable, match="suspended"):
        await registry.endpoint("notes")


async def test_an_endpoint_has_todays_token_and_the_active_remote_first(space, serve, registry):
    down, up = await serve(), await serve()
    await down.stop()
    await space.secret("first-marker")
    await space.register("notes", down, up, auth=BEARER, defaultEnabled=True)
    await eventually(lambda: offered(registry))
    await space.secret("second-marker\n")
    endpoint = await registry.endpoint("notes")
    assert [remote.url for remote in endpoint.remotes] == [up.url, down.url]
    assert endpoint.headers == {"Authorization": "Bearer second-marker"}
    assert "marker" not in repr(endpoint)

    await space.secret("second-marker", labelled=False)
    with pytest.raises(ServiceUnavailable, match="kubectl label"):
        await registry.endpoint("notes")
    with pytest.raises(UnknownService, match="Did you mean notes"):
        await registry.endpoint("note")


async def test_an_outage_is_reported_and_caught_up_on(space, serve):
    server = await serve("a")
    await space.register("old", server, defaultEnabled=True)
    async with (
        Relay(space.plane) as relay,
        Registry(space.name, kubeconfig=relay.kubeconfig) as registry,
    ):
        relay.cut()
        assert "does not answer" in await eventually(lambda: registry.stale)
        await space.cluster.delete(space.path("old"))
        await space.register("new", server, defaultEnabled=True)
        assert list(offered(registry)) == ["old__a"]
        relay.restore()
        await eventually(lambda: list(offered(registry)) == ["new__a"] and not registry.stale)


async def test_opening_without_permission_fails_at_once(space):
    with pytest.raises(ClusterError, match="cannot list"):
        async with Registry(kubeconfig=await space.account("nobody")):
            pass


async def test_a_closed_registry_gives_no_answer_that_could_be_old():
    with pytest.raises(RuntimeError, match="async with"):
        Registry("agents").tools()
