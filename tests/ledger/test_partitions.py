"""On PostgreSQL, writers wait for each other only if they share a namespace or a caller."""

import asyncio
import threading
import uuid
from functools import partial

import psycopg
import pytest

from polychrome.api.errors import LedgerBusy, LedgerError
from polychrome.calls.audit import AuditEvent, Filter, Head, Verifier
from polychrome.ledger import audit, taint
from polychrome.ledger.drivers import Partition
from polychrome.ledger.store import open_ledger
from tests.support.relay import Relay
from tests.support.space import eventually

pytestmark = pytest.mark.parametrize("ledger_url", ["postgresql"], indirect=True)


def record(ledger, namespace, caller):
    facts = {"id": "e", "time": "2030-01-01T00:00:00.000Z", "outcome": "Succeeded"}
    event = AuditEvent(namespace=namespace, caller=caller, **facts)

    def work(db):
        taint.record(db, event)
        audit.append(db, event)

    return ledger.write(work, Partition(namespace, caller))


async def test_a_writer_holds_up_only_its_own_namespace_and_caller(ledger_url):
    began, may_end = threading.Event(), threading.Event()

    def hold(_):
        began.set()
        may_end.wait()

    async with open_ledger(ledger_url) as one, open_ledger(ledger_url) as other:
        holding = one.write(hold, Partition("a", "ada"))
        await asyncio.to_thread(began.wait)
        try:
            waiting = [record(other, "a", "bob"), record(other, "c", "ada")]
            await asyncio.gather(record(one, "b", "bob2"), record(other, "b", "bob2"))
            waiting.append(other.write(lambda _: None))
            assert not (await asyncio.wait(waiting, timeout=0.3))[0]
        finally:
            may_end.set()
        await asyncio.gather(holding, *waiting)


@pytest.mark.parametrize("failure", [LedgerBusy("It is locked."), LedgerError("It is broken.")])
async def test_a_namespace_goes_on_after_a_failure_while_another_is_held_up(ledger_url, failure):
    loop, began, may_end = asyncio.get_running_loop(), threading.Event(), threading.Event()
    queued = loop.create_future()

    def hold(_):
        began.set()
        may_end.wait()

    def fail(_):
        loop.call_soon_threadsafe(lambda: queued.set_result(record(ledger, "b", "bob")))
        raise failure

    async with open_ledger(ledger_url) as ledger:
        holding = ledger.write(hold, Partition("a", "ada"))
        await asyncio.to_thread(began.wait)
        try:
            with pytest.raises(LedgerError):
                await ledger.write(fail, Partition("b", "bob"))
            await eventually((await queued).done)
        finally:
            may_end.set()
        await asyncio.gather(holding, queued.result(), return_exceptions=True)
        assert len((await ledger.audit_page("b", Filter(), 0))["events"]) == 1


async def test_callers_in_many_namespaces_on_two_replicas_leave_every_chain_whole(ledger_url):
    namespaces = [f"n{number}" for number in range(12)]
    async with open_ledger(ledger_url) as one, open_ledger(ledger_url) as other:

        async def call_in(ledger, order, caller):
            for namespace in order * 2:
                await record(ledger, namespace, caller)

        turns = [namespaces[n:] + namespaces[:n] for n in range(12)]
        callers = [partial(call_in, order=e, caller=f"c{n % 3}") for n, e in enumerate(turns)]
        await asyncio.gather(*(each(ledger) for each in callers for ledger in (one, other)))
        for namespace in namespaces:
            page, verifier = (
                await one.audit_page(namespace, Filter(), 0),
                Verifier(namespace, Head()),
            )
            for event in page["events"]:
                verifier.verify_next(event)
            assert verifier.reached.seq == 48


async def test_idle_connections_that_died_together_cost_only_one_failure(ledger_url, postgres):
    async with Relay(postgres) as relay, open_ledger(relay.instead(ledger_url)) as ledger:
        meeting = threading.Barrier(3, timeout=30)
        await asyncio.gather(
            *(ledger.read(lambda _: meeting.wait(), Partition(name, name)) for name in "abc")
        )
        ledger._calls._timeout = 1.5
        relay.stall()
        with pytest.raises(LedgerError):
            await record(ledger, "a", "ada")
        await asyncio.gather(*(record(ledger, name, name) for name in "abc"))
        assert len((await ledger.audit_page("a", Filter(), 0))["events"]) == 1


def own_database(ledger_url, options):
    """Return a ledger's URL in a new database, whose owner may have two connections."""
    name, admin = f"own_{uuid.uuid4().hex}", ledger_url.partition("?")[0]
    with psycopg.connect(admin, autocommit=True) as connection:
        connection.execute(f"CREATE USER {name} CONNECTION LIMIT 2")
        connection.execute(f"CREATE DATABASE {name} OWNER {name} TEMPLATE template0 {options}")
    return admin.replace("postgres@", f"{name}@").removesuffix("postgres") + name


async def test_few_connections_and_another_encoding_lose_nothing(ledger_url):
    async with open_ledger(own_database(ledger_url, "ENCODING LATIN1")) as ledger:
        for _ in range(3):
            await asyncio.gather(*(record(ledger, f"n{n}", f"José {n}") for n in range(8)))
        stored = await ledger.read(lambda db: audit.page(db, "n0", Filter(), 0))
        assert [each["caller"] for each in stored["events"]] == ["José 0"] * 3
