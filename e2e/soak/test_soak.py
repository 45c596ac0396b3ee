"""Two replicas on PostgreSQL, under retries and faults. The server's own count is the judge.

The seed fixes each write's plan and the order of the faults, though not their timing.
`make soak` sets SOAK_WRITES.
"""

import asyncio
import itertools
import json
import os
import random
import signal
import socket
import sys
from collections import Counter, defaultdict
from contextlib import AsyncExitStack, suppress
from pathlib import Path

import aiohttp
import pytest

from polychrome.api.errors import Conflict
from polychrome.calls.writes import LEASE_SECONDS, Write
from polychrome.catalog.digests import sha256
from polychrome.dev.processes import free_port
from polychrome.dev.stack import responds_with
from tests.support.postgres import running
from tests.support.relay import Relay
from tests.support.server import text_result
from tests.support.space import eventually
from tests.support.world import Gateway, execute

WRITES = int(os.environ.get("SOAK_WRITES", 150))
SEED = int(os.environ.get("SOAK_SEED", 1))
CLIENTS = 64 if WRITES > 1000 else 16
FINAL = ("Succeeded", "OutcomeUnknown", "ApprovalDenied")


class Soak:
    """One run: two gateways, their callers, and the faults that are injected."""

    def __init__(self, world, processes, database, program):
        self.world, self.processes, self.database, self.program = (
            world,
            processes,
            database,
            program,
        )
        self.answers, self.faults, self.runs = [], Counter(), itertools.count()
        self.ports = [free_port(), free_port()]
        self.made = 0

    async def open(self, stack):
        self.server = await self.world.service(protocol="handshake")
        self.server.run = self._run_tool
        self.world.ledger = self.database.new_ledger()
        self.to_server = await stack.enter_async_context(Relay(self.server))
        self.to_ledger = await stack.enter_async_context(Relay(self.database))
        await self.world.space.patch(
            "s", remotes=[{"url": self.to_server.instead(self.server.url)}]
        )
        await asyncio.gather(self._start(0), self._start(1))
        self.frontends = [
            await Gateway(self.world, {}).attach(f"http://127.0.0.1:{port}") for port in self.ports
        ]
        return self

    async def drive(self, writes, faults):
        """Go on until there have been enough writes, and every fault."""

        async def client():
            while self.made < writes or len(self.faults) < len(faults):
                self.made += 1
                await self._write(self.made, random.Random(f"{SEED} {self.made}"))

        helpers = [asyncio.create_task(each) for each in (self._approve(), self._disturb(faults))]
        try:
            await asyncio.gather(*(client() for _ in range(CLIENTS)))
        finally:
            self._over = True
            helpers[0].cancel()
            await asyncio.wait(helpers)
        helpers[1].result()

    async def _write(self, number, chance):
        kind = chance.choices(["keyed", "keyless", "approved"], [6, 3, 0.3])[0]
        name, arguments = (
            "s__destroy" if kind == "approved" else "s__write",
            {"n": number, "kind": kind},
        )
        how = {"idempotency_key": f"k{number}"} if kind == "keyed" else {}

        async def attempt(timeout):
            with suppress(aiohttp.ClientError, TimeoutError, KeyError, AssertionError):
                answer = await asyncio.wait_for(
                    chance.choice(self.frontends).call(name, arguments, **how), timeout
                )
                self.answers.append((number, answer))
                return answer.outcome
            return None

        # With no key, a duplicate that is no retry would be a new call.
        copies = 1 if kind == "keyless" else chance.choice([1, 2, 3])
        patience = chance.choice([0.05, 0.2, 20])
        if kind == "keyless" and patience < 1:
            await _abandon(chance.choice(self.frontends), name, arguments, patience)
            patience = 20
        for timeout in [patience, *[20] * 60]:
            if set(await asyncio.gather(*(attempt(timeout) for _ in range(copies)))) & set(FINAL):
                break
            await asyncio.sleep(0.2)
        if kind != "keyless":
            await attempt(3)

    async def _run_tool(self, params, _):
        run = next(self.runs)
        await asyncio.sleep(random.Random(run).choice([0, 0, 0.05, 0.3]))
        return text_result(f"run {run} of {params['arguments']['n']}")

    async def _approve(self):
        """Once for each write. What asks again is denied, or it would fill the caller's quota."""
        signed = set()
        while True:
            for request in await self.world.requests():
                if request.status.phase == "Pending":
                    verdict = "Denied" if request.spec.arguments in signed else "Approved"
                    with suppress(Conflict):
                        await self.world.decide(request.name, verdict)
                        signed.add(request.spec.arguments)
            await asyncio.sleep(0.5)

    async def _disturb(self, faults):
        chance, self._over = random.Random(SEED), False
        while faults and not self._over:
            for fault in chance.sample(faults, len(faults)):
                await asyncio.sleep(chance.uniform(0.5, 1.5))
                if self._over:
                    return
                await fault(self, chance.randrange(2))
                self.faults[fault.__name__] += 1

    async def _start(self, replica):
        name, address = f"gateway-{replica}", f"127.0.0.1:{self.ports[replica]}"
        flags = f"gateway --listen {address} -n {self.world.space.name} --allow-loopback"
        flags += " --rate-limit 10000 --approval-wait 1s"
        env = {
            "KUBECONFIG": str(self.world.space.plane.kubeconfig),
            "POLYCHROME_LEDGER": self.to_ledger.instead(self.world.ledger),
        }
        self.processes.start(name, sys.executable, *self.program, *flags.split(), env=env)
        await self.processes.until(name, lambda: responds_with(f"http://{address}/readyz", 200))

    async def kill(self, replica):
        self.processes.stop(f"gateway-{replica}", grace_seconds=0)
        await self._start(replica)

    async def pause(self, replica):
        pid = self.processes.pid(f"gateway-{replica}")
        os.kill(pid, signal.SIGSTOP)
        try:
            await asyncio.sleep(LEASE_SECONDS + 3)
        finally:
            os.kill(pid, signal.SIGCONT)

    async def cut_server(self, _):
        self.to_server.cut()
        self.to_server.restore()

    async def cut_ledger(self, _):
        self.to_ledger.cut()
        self.to_ledger.restore()

    async def restart_database(self, _):
        await asyncio.to_thread(self.database.crash)
        await asyncio.to_thread(self.database.start)

    async def findings(self):
        """All that should not be."""
        sending = "SELECT 1 FROM writes WHERE state = 'sending'"
        await eventually(lambda: not execute(self.world.ledger, sending), timeout=60)
        rows = execute(self.world.ledger, "SELECT record, result FROM writes")
        records = {
            w.id: w
            for w in (
                Write.model_validate_json(r).replace(result=json.loads(stored or "null"))
                for r, stored in rows
            )
        }
        events = await self.world.audit()
        self.states = Counter(write.state.value for write in records.values())
        return [*self._on_runs(records), *self._on_answers(records, events)]

    def _on_runs(self, records):
        ran = Counter(
            json.dumps(arguments, sort_keys=True, separators=(",", ":"))
            for _, arguments in self.server.calls
        )
        told_unsent = {answer.id for _, answer in self.answers if answer.outcome == "Unavailable"}
        recorded = defaultdict(list)
        for write in sorted(records.values(), key=lambda write: write.event.time):
            if not write.never_ran and write.id not in told_unsent:
                recorded[write.claim.arguments].append(write)
        for arguments, times in ran.items():
            found = recorded[sha256(arguments.encode())]
            if times > 1:
                yield f"{arguments} ran twice: {[_timeline(each) for each in found]}"
            if len(found) < times:
                yield f"{arguments} ran, and is not in the ledger"

    def _on_answers(self, records, events):
        counts, audited = Counter(e["id"] for e in events), {e["id"]: e["outcome"] for e in events}
        yield from (
            f"{id} has {counts[id]} events" for id in {*records, *counts} if counts[id] != 1
        )
        for number, answer in self.answers:
            write = records.get(answer.result["_meta"].get("polychrome.dev/original", answer.id))
            if answer.outcome == "Succeeded":
                told = answer.text.partition("\n")[0]
                right = (
                    write
                    and write.state == "committed"
                    and told.endswith(f" of {number}")
                    # With no key, a result is kept for ten minutes, and the run may take longer.
                    and (
                        write.result["content"][0]["text"] == told
                        if write.result
                        else not write.claim.key
                    )
                )
            elif answer.outcome == "OutcomeUnknown":
                # A sender that could not reach the ledger does not know what it holds.
                right = write and (write.state == "unknown" or "result is lost" in answer.text)
            else:
                own = records.get(answer.id)
                # A sender may die before it can record that it sent nothing.
                unsent = own and own.state == "unknown" and answer.outcome == "Unavailable"
                right = own is None or own.never_ran or unsent
            if not right or (
                answer.outcome == "Succeeded" and audited.get(answer.id, "Succeeded") != "Succeeded"
            ):
                yield f"write {number} was told {answer.outcome}, and the ledger has {write!r}"


def _timeline(write):
    times = write.model_dump(
        mode="json", include={"state", "ended_at", "missed", "answering_since"}
    )
    return {"recorded": write.event.time, "after ms": write.event.duration_ms, **times}


async def _abandon(gateway, name, arguments, seconds):
    """Send a call, and close its connection later with any answer unread.

    An HTTP client that times out may already have read the answer, which no gateway can tell.
    """
    loop = asyncio.get_running_loop()
    with socket.socket() as link, suppress(ConnectionError):
        link.setblocking(False)
        await loop.sock_connect(link, gateway.address)
        await loop.sock_sendall(link, gateway.raw_call(name, arguments))
        await asyncio.sleep(seconds)


@pytest.fixture
def database():
    with running() as own:
        yield own


@pytest.mark.timeout(3600)
async def test_no_write_runs_twice_or_goes_unrecorded(database, world, processes, shell):
    async with AsyncExitStack() as stack:
        soak = await Soak(world, processes, database, ["-m", "polychrome"]).open(stack)
        await soak.drive(
            WRITES, [Soak.kill, Soak.pause, Soak.cut_server, Soak.cut_ledger, Soak.restart_database]
        )
        findings = await soak.findings()
    print(
        f"\n{soak.made} writes, {len(soak.server.calls)} runs, records {dict(soak.states)},"
        f" answers {dict(Counter(answer.outcome for _, answer in soak.answers))},"
        f" faults {dict(soak.faults)}"
    )
    assert not findings, "\n".join(findings)
    assert soak.states["committed"] > soak.made / 2
    await shell(f"polychrome audit verify --ledger '{world.ledger}'")


async def test_the_run_fails_without_the_protection(postgres, world, processes):
    async with AsyncExitStack() as stack:
        program = [Path(__file__).with_name("unprotected.py")]
        soak = await Soak(world, processes, postgres, program).open(stack)
        await soak.drive(20, [])
        assert any("ran twice" in finding for finding in await soak.findings())
