"""A write runs at most once, whatever its caller and the ledger do."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from polychrome.api.errors import LedgerError
from polychrome.calls import writes as rules
from polychrome.dispatch import leases
from polychrome.ledger import writes
from polychrome.ledger.sqlite import SQLite
from polychrome.ledger.store import Retention, open_ledger
from polychrome.runtime import tasks
from tests.support.relay import Relay
from tests.support.server import text_result
from tests.support.space import eventually
from tests.support.world import execute, on_both_ledgers

WRITE = ("s__write", {"n": 1})


@pytest.fixture
async def server(world):
    return await world.service()


@pytest.fixture
async def library(world, server):
    return await world.frontend("library")


async def states(world):
    return [each["state"] for each in await world.writes()]


async def test_a_key_replays_is_in_flight_and_conflicts(world, server, frontend):
    opened, released = await frontend(), server.hold_calls()
    first = asyncio.create_task(opened.call(*WRITE, idempotency_key="k"))
    await eventually(lambda: server.calls)
    assert await states(world) == ["sending"]
    assert await opened.outcome(*WRITE, idempotency_key="k") == "InFlight"
    released.set()
    first = await first
    await server.stop()
    await opened.restart()
    again = await opened.call(*WRITE, idempotency_key="k", conversation="any")
    assert (again.text, again.replayed, first.replayed) == (first.text, True, False)
    assert again.result["_meta"]["polychrome.dev/original"] == first.id
    assert await opened.outcome("s__write", {"n": 2}, idempotency_key="k") == "Conflict"
    assert len(server.calls) == 1


@on_both_ledgers
async def test_a_key_used_at_once_on_several_replicas_runs_once(world, server):
    frontends = [await world.frontend("library") for _ in range(3)]
    answers = await asyncio.gather(
        *(each.call(*WRITE, idempotency_key="k") for each in frontends * 5)
    )
    assert sum(each.outcome == "Succeeded" and not each.replayed for each in answers) == 1
    assert (len(server.calls), len(await world.audit()), await states(world)) == (
        1,
        15,
        ["committed"],
    )


async def test_a_key_belongs_to_one_caller_and_tool_and_may_come_in_a_header(world, server):
    other, gateway = await world.service("t"), await world.frontend("gateway")
    await gateway.call(*WRITE, idempotency_key="k")
    assert (await gateway.call(*WRITE, headers={"Idempotency-Key": '"k"'})).replayed
    await gateway.call(*WRITE, idempotency_key="k", token=await world.token("other", "use"))
    await gateway.call("t__write", {"n": 1}, idempotency_key="k")
    params = {"name": "s__write", "_meta": {"polychrome.dev/idempotency-key": "a"}}
    assert "differ" in str(
        await gateway.rpc("tools/call", params, headers={"Idempotency-Key": "b"})
    )
    assert (len(server.calls), len(other.calls)) == (2, 1)


async def test_a_key_is_looked_up_before_approval_is_asked(world, server, library):
    call = ("s__destroy", {"n": 1})
    await world.decide((await library.call(*call, idempotency_key="k")).approval)
    outcomes = [await library.outcome(*call, idempotency_key="k") for _ in range(2)]
    assert (outcomes, len(server.calls), len(await world.requests())) == (["Succeeded"] * 2, 1, 1)


@on_both_ledgers
async def test_a_key_is_free_again_only_if_its_call_provably_never_ran(world, server, library):
    for status, outcome in ((429, "RateLimited"), (503, "OutcomeUnknown"), (429, "OutcomeUnknown")):
        server.answer_with(status, only="tools/call")
        assert await library.outcome(*WRITE, idempotency_key="k") == outcome
    assert [(each["attempt"], each["state"]) for each in await world.writes()] == [
        (1, "failed"),
        (2, "unknown"),
    ]
    assert server.methods.count("tools/call") == 2


@on_both_ledgers
async def test_without_a_key_only_the_retry_of_an_unknown_call_is_held_back(world, server, library):
    assert [await library.outcome(*WRITE) for _ in range(2)] == ["Succeeded"] * 2
    server.answer_with(503, only="tools/call")
    lost = await library.call(*WRITE)
    server.fault = None
    retry = await library.call(*WRITE)
    assert (retry.outcome, lost.id in retry.text, len(server.calls)) == ("OutcomeUnknown", True, 2)
    assert await library.outcome("s__write", {"n": 2}) == "Succeeded"
    assert await library.outcome(*WRITE, conversation="other") == "Succeeded"


async def test_a_client_that_times_out_and_retries_gets_the_missed_result_once(
    world, server, frontend
):
    one, other, released = await frontend(), await frontend(), server.hold_calls()
    first = asyncio.create_task(one.call(*WRITE))
    await eventually(lambda: server.calls)
    first.cancel()
    assert await other.outcome(*WRITE) == "InFlight"
    released.set()

    async def committed():
        return await states(world) == ["committed"]

    await eventually(committed)
    missed = await other.call(*WRITE)
    assert (missed.replayed, "did not run again" in missed.text, len(server.calls)) == (
        True,
        True,
        1,
    )
    assert ((await other.call(*WRITE)).replayed, len(server.calls)) == (False, 2)


@pytest.fixture
def silenced(monkeypatch):
    """Senders stop renewing their records, as if frozen, and are soon given up."""

    async def nothing(*_):
        pass

    monkeypatch.setattr(leases.Leases, "_renew", nothing)
    monkeypatch.setattr(rules, "LEASE_SECONDS", 0.5)


@on_both_ledgers
@pytest.mark.usefixtures("silenced")
async def test_a_sender_that_comes_back_late_cannot_overwrite_what_was_resolved(world, server):
    gateway, released = await world.frontend("gateway"), server.hold_calls()
    late = asyncio.create_task(gateway.call(*WRITE))
    await eventually(lambda: server.calls)

    async def given_up():
        return await gateway.outcome(*WRITE) == "OutcomeUnknown"

    await eventually(given_up)
    (write,) = await world.writes()
    request = {
        "id": write["id"],
        "eventId": "e",
        "attempt": 1,
        "revision": 2,
        "digest": write["argumentsDigest"],
    }
    request |= {"evidence": "Seen.", "result": text_result("As settled.")}
    await gateway.admin("resolve", request, await world.token("ops", "reconcile"))
    released.set()
    assert ((await late).text, len(server.calls)) == ("As settled.", 1)
    assert [each["outcome"] for each in await world.audit() if each["id"] == write["id"]] == [
        "OutcomeUnknown"
    ]


@pytest.mark.usefixtures("silenced")
async def test_a_sender_that_was_held_up_before_sending_does_not_send(server, library, monkeypatch):
    monkeypatch.setattr(leases, "_SEND_WITHIN", 0)
    assert (await library.outcome(*WRITE), server.calls) == ("Unavailable", [])


async def test_with_the_ledger_full_a_write_is_refused_before_it_is_sent(
    server, library, monkeypatch
):
    run = SQLite.run

    def with_no_room(db, sql, *values):
        if sql.startswith("BEGIN"):
            run(db, "PRAGMA max_page_count = 1")  # SQLite makes that the pages that it has.
        return run(db, sql, *values)

    monkeypatch.setattr(SQLite, "run", with_no_room)
    server.give(text_result(""))
    for number in range(100):
        sent = len(server.calls)
        if (answer := await library.call("s__write", {"n": number})).outcome == "Unavailable":
            break
    assert ("ledger is full" in answer.text, "safe to try again" in answer.text) == (True, True)
    assert (answer.retryable, len(server.calls)) == (True, sent)


async def test_with_the_ledger_down_a_write_is_refused_and_one_under_way_waits(
    world, server, postgres
):
    async with Relay(postgres) as relay:
        world.ledger = relay.instead(postgres.new_ledger())
        library, released = await world.frontend("library"), server.hold_calls()
        under_way = asyncio.create_task(library.outcome(*WRITE))
        await eventually(lambda: server.calls)
        relay.cut()
        released.set()
        refused = await library.call("s__write", {"n": 2})
        assert (refused.outcome, refused.retryable, len(server.calls)) == ("Unavailable", True, 1)
        assert await library.outcome("s__read") == "Unavailable"
        relay.restore()
        assert (await under_way, await states(world)) == ("Succeeded", ["committed"])
        await library.stop()


async def test_an_event_that_a_stopping_gateway_cannot_store_is_logged(
    world, server, postgres, caplog, monkeypatch
):
    monkeypatch.setattr(tasks, "_CLEAN_UP_SECONDS", 0.05)
    async with Relay(postgres) as relay:
        world.ledger = relay.instead(postgres.new_ledger())
        gateway, _ = await world.frontend("gateway"), server.hold_calls()
        under_way = asyncio.create_task(gateway.call(*WRITE))
        await eventually(lambda: server.calls)
        relay.cut()
        await gateway.stop()
        await asyncio.gather(under_way, return_exceptions=True)
    assert '"outcome":"OutcomeUnknown"' in caplog.text.partition("This event is only here")[2]


@pytest.mark.parametrize(
    ("failing", "outcome", "runs"),
    [("record_unless_duplicate", "Unavailable", 0), ("end", "Succeeded", 1)],
)
async def test_a_commit_that_only_seems_to_fail(
    world, server, library, monkeypatch, failing, outcome, runs
):
    step, run, armed = getattr(writes, failing), SQLite.run, []

    def arming(*arguments, **named):
        armed.append(not armed)
        return step(*arguments, **named)

    def losing_the_reply(db, sql, *values):
        rows = run(db, sql, *values)
        if sql == "COMMIT" and armed == [True]:
            armed.append(False)
            raise LedgerError("The reply was lost.")
        return rows

    monkeypatch.setattr(writes, failing, arming)
    monkeypatch.setattr(SQLite, "run", losing_the_reply)
    assert (await library.outcome(*WRITE, idempotency_key="k"), len(server.calls)) == (
        outcome,
        runs,
    )
    assert (await library.outcome(*WRITE, idempotency_key="k"), len(server.calls)) == (
        "Succeeded",
        1,
    )
    assert len(await world.audit()) == 2


@on_both_ledgers
async def test_keys_last_a_day_and_unknown_calls_as_long_as_the_audit(world, server, library):
    await library.call(*WRITE, idempotency_key="k")
    await library.call("s__write", {"n": 2})
    server.answer_with(503, only="tools/call")
    await library.call("s__write", {"n": 3})
    async with open_ledger(world.ledger) as ledger:
        for hours, left, results in ((23, 3, 1), (25, 1, 0), (31 * 24, 0, 0)):
            await ledger.prune(Retention(), datetime.now(UTC) + timedelta(hours=hours))
            counted = await ledger.read(
                lambda db: db.run("SELECT count(*), count(result) FROM writes")
            )
            assert counted == [(left, results)]


async def test_a_retry_learns_of_its_call_when_a_new_one_would_be_refused(world, server, library):
    await library.call(*WRITE, idempotency_key="done")
    server.answer_with(502, only="tools/call")
    assert await library.outcome("s__write", idempotency_key="lost") == "OutcomeUnknown"
    await world.space.patch("s", suspend=True)
    await library.until("Blocked", "s__write")
    assert (await library.call(*WRITE, idempotency_key="done")).replayed
    assert await library.outcome("s__write", idempotency_key="lost") == "OutcomeUnknown"
    assert await library.outcome("s__write") == "OutcomeUnknown"
    assert await library.outcome(*WRITE, idempotency_key="new") == "Blocked"


@on_both_ledgers
async def test_no_write_is_sent_once_a_newer_release_has_migrated(world, server, library):
    execute(world.ledger, "UPDATE polychrome_schema SET version = 99")
    assert "Upgrade Polychrome" in (await library.call(*WRITE)).text
    assert server.calls == []
