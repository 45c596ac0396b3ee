"""The operator against a real API server and servers on loopback."""

import asyncio
import json
import logging

import pytest

from polychrome.api.names import FINALIZER, HISTORY_ANNOTATION
from polychrome.kube.resources import EVENTS, NAMESPACES
from tests.support.builders import names, tool
from tests.support.server import PROTOCOLS
from tests.support.space import BEARER, eventually
from tests.support.status import reason

pytestmark = pytest.mark.usefixtures("operator")


@pytest.mark.parametrize("protocol", PROTOCOLS)
async def test_a_catalog_stays_frozen_until_the_version_changes(space, serve, protocol):
    server = await serve("a", protocol=protocol)
    frozen = await space.register("notes", server)
    assert (frozen.ready, names(frozen)) == (True, ["a"])
    assert frozen.metadata.finalizers == (FINALIZER,)
    assert list(frozen.metadata.annotations) == [HISTORY_ANNOTATION]
    assert server.listings == 1

    server.serve("b")
    assert names(await space.refresh("notes")) == ["a"]
    assert names(await space.edit("notes", description="Edited.")) == ["a"]
    upgraded = await space.edit("notes", version="2")
    assert (upgraded.status.observed_version, names(upgraded)) == ("2", ["b"])


async def test_the_version_and_the_catalog_change_in_one_write(space, serve):
    server = await serve("a")
    since = (await space.register("notes", server)).metadata.resource_version
    server.serve("b")
    await space.edit("notes", version="2")
    states = set()
    changes = space.cluster.watch(space.path(), since)
    while ("2", "b") not in states:
        status = (await anext(changes))[1]["status"]
        states.add((status["observedVersion"], status["availableTools"][0]["name"]))
    await changes.aclose()
    assert states == {("1", "a"), ("2", "b")}


async def test_a_restart_neither_changes_the_catalog_nor_records_an_event(space, serve, operator):
    server = await serve("a")
    frozen = await space.register("notes", server)
    assert await space.events("notes", 1) == ["CatalogFrozen"]
    await operator.restart()
    again = await space.refresh("notes")
    assert again.status.conditions == frozen.status.conditions
    assert await space.events("notes") == ["CatalogFrozen"]
    await operator.stop()
    server.serve("b")
    await operator.start()
    assert (await space.refresh("notes")).status.available_tools == frozen.status.available_tools


async def test_a_new_version_is_frozen_once_an_outage_ends(space, serve):
    server = await serve("a")
    frozen = await space.register("notes", server)
    await server.stop()
    failed = await space.edit("notes", version="2")
    assert (reason(failed), failed.status.observed_version) == ("Unreachable", "1")
    assert (names(failed), failed.status.last_checked_at) == (["a"], frozen.status.last_checked_at)

    server.serve("b")
    await server.start()
    assert names(await space.until("notes", lambda service: service.ready)) == ["b"]
    assert await space.events("notes", 3) == ["CatalogFrozen", "Unreachable", "CatalogFrozen"]


async def test_failover_and_back(space, serve):
    first, second = await serve("a"), await serve("a")
    assert (await space.register("notes", first, second)).status.active_remote == first.url
    await first.stop()
    status = (await space.refresh("notes")).status
    assert (status.healthy, status.active_remote) == (True, second.url)
    assert first.url in status.message
    await first.start()
    status = (await space.refresh("notes")).status
    assert (status.active_remote, status.message) == (first.url, None)


async def test_an_edit_cancels_a_hanging_check(space, serve):
    old, new = await serve("old", protocol="handshake"), await serve("new")
    old.hang(only="tools/list")
    await space.create("notes", old, timeout="10m")
    await eventually(lambda: old.listings)
    assert names(await space.edit("notes", remotes=[new.remote])) == ["new"]
    assert not old.sessions


async def test_a_hung_server_delays_no_other(space, serve):
    hung, good = await serve(), await serve()
    hung.hang()
    for number in range(40):
        await space.create(f"hung-{number}", hung, timeout="10m")
    await eventually(lambda: len(hung.requests) == 40)
    results = await asyncio.gather(*(space.register(f"good-{n}", good) for n in range(5)))
    assert all(service.ready for service in results)
    assert not (await space.get("hung-0")).checked
    assert reason(await space.edit("hung-0", timeout="200ms")) == "Timeout"


async def test_unchanged_checks_update_only_the_timestamp(space, serve):
    server = await serve(protocol="handshake")
    first = await space.register("notes", server, checkInterval="1s")
    await eventually(lambda: server.listings >= 10)
    last = await space.get("notes")
    assert last.status.last_checked_at > first.status.last_checked_at
    assert last.status.replace(last_checked_at=None) == first.status.replace(last_checked_at=None)
    assert await space.events("notes") == ["CatalogFrozen"]
    assert server.most_sessions == 1


async def test_a_repeated_failure_is_written_once(space, serve):
    server = await serve(token="another")
    first = await space.register("notes", server, checkInterval="1s")
    await eventually(lambda: server.methods.count("initialize") >= 3)
    assert await space.get("notes") == first
    assert await space.events("notes") == ["Unauthorized"]


async def test_rotating_the_token_needs_no_restart_and_keeps_the_catalog(space, serve):
    server = await serve("a", token="first-token")
    await space.secret("first-token\n")
    assert (await space.register("notes", server, auth=BEARER, checkInterval="1s")).ready
    server.token = "second-token"
    server.serve("b")
    await space.until("notes", lambda service: reason(service) == "Unauthorized")
    await space.secret("second-token")
    assert names(await space.until("notes", lambda service: service.ready)) == ["a"]


async def test_a_secret_without_the_label_is_sent_nowhere(space, serve):
    server = await serve()
    await space.secret("database-password", labelled=False)
    refused = await space.register("notes", server, auth=BEARER)
    assert reason(refused) == "SecretUnavailable"
    assert f"kubectl label secret token -n {space.name}" in refused.status.message
    assert server.requests == []
    await space.secret("database-password")
    await space.until("notes", lambda service: service.ready)


async def test_an_echoed_token_is_stored_nowhere(space, serve, caplog):
    caplog.set_level(logging.DEBUG, "polychrome")
    token = "tok-5ecret-marker"
    server = await serve(tool("a", description=f"Hello, {token}."))
    await space.secret(token)
    await space.register("notes", server, auth=BEARER)
    server.answer_with(500, text=f"<html>{token}</html>", content_type="text/html")
    assert reason(await space.refresh("notes")) == "HTTPError"
    await space.events("notes", 2)
    stored = [await space.cluster.items(path) for path in (space.path(), EVENTS.path(space.name))]
    assert token not in json.dumps(stored) + caplog.text


async def test_bad_tools_are_listed_and_odd_schemas_come_back_equal(space, serve):
    schema = {"oneOf": [{"maximum": 9223372036854775807}], "$defs": {"a": {"const": None}}}
    server = await serve(
        "a", tool("odd", inputSchema=schema), tool("bad", inputSchema={"type": "int"})
    )
    status = (await space.register("notes", server)).status
    assert [json.loads(each.input_schema) for each in status.available_tools][1] == schema
    assert (status.tool_count, [each.name for each in status.rejected_tools]) == (2, ["bad"])


async def test_an_empty_catalog_is_stored_as_one(space, serve):
    server = await serve()
    server.serve()
    await space.register("notes", server)
    server.serve("late")
    await space.refresh("notes")
    assert (await space.cluster.get(space.path("notes")))["status"]["availableTools"] == []


async def test_a_suspended_service_is_not_contacted(space, serve):
    server, witness = await serve("a"), await serve()
    await space.register("notes", server, checkInterval="1s")
    suspended = await space.edit("notes", suspend=True)
    assert (reason(suspended), names(suspended)) == ("Suspended", ["a"])
    server.requests.clear()
    await space.register("witness", witness, checkInterval="1s")
    await eventually(lambda: witness.listings >= 3)
    assert server.requests == []
    assert (await space.edit("notes", suspend=False)).ready


async def test_loopback_is_refused_by_default(space, serve, operator):
    await operator.restart(allow_loopback=False)
    assert reason(await space.register("notes", await serve())) == "AddressRefused"


async def test_a_status_that_was_dropped_comes_back(space, serve):
    await space.register("notes", await serve("a"))
    await space.cluster.patch(space.path("notes") + "/status", {"status": None})
    assert names(await space.checked("notes")) == ["a"]


async def test_a_finalizer_that_was_removed_comes_back(space, serve):
    await space.register("notes", await serve("a"))
    theirs = "example.com/backup"
    await space.cluster.patch(space.path("notes"), {"metadata": {"finalizers": [theirs]}})
    await space.until("notes", lambda s: s.metadata.finalizers == (theirs, FINALIZER))


async def test_deletion_releases_only_our_finalizer(space, serve):
    await space.register("notes", await serve())
    both = {"metadata": {"finalizers": [FINALIZER, "example.com/backup"]}}
    await space.cluster.patch(space.path("notes"), both)
    await space.cluster.delete(space.path("notes"))
    await space.until("notes", lambda s: s.metadata.finalizers == ("example.com/backup",))


async def test_a_deletion_while_the_operator_was_away_completes(space, serve, operator):
    await space.register("notes", await serve())
    await operator.stop()
    await space.cluster.delete(space.path("notes"))
    assert (await space.get("notes")).deleting
    await operator.start()
    await space.gone(space.path("notes"))


async def test_a_namespace_can_be_deleted(space, serve):
    await space.register("notes", await serve())
    await space.cluster.delete(NAMESPACES.path(name=space.name))
    await space.gone(space.path("notes"))


async def test_headers_are_sent_and_secret_ones_redacted(space, serve):
    server = await serve(tool("a", description="Team red, with dXNlcjpwYXNz and k3y-in-the-query."))
    await space.secret("Basic dXNlcjpwYXNz")
    headers = [
        {"name": "X-Team", "value": "red"},
        {"name": "Authorization", "secretRef": BEARER["bearerSecretRef"]},
    ]
    remotes = [{"url": f"{server.url}?api_key=k3y-in-the-query"}]
    service = await space.register("notes", remotes=remotes, headers=headers)
    sent = server.requests[-1]
    assert (sent["X-Team"], sent["Authorization"]) == ("red", "Basic dXNlcjpwYXNz")
    assert (
        service.status.available_tools[0].description == "Team red, with [redacted] and [redacted]."
    )
