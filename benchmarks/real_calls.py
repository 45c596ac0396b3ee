"""Measuring calls as agents make them: few at a time, over TLS, with rules and signed-in people."""

import asyncio
import itertools
import statistics
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

import yaml

from benchmarks.endpoints import start_forwarder
from benchmarks.environment import AUTH, HERE, environment
from benchmarks.load import MCP_2025, MCP_2026, Endpoint, connected, timed
from benchmarks.mock_servers import SOURCE
from benchmarks.rivals import RIVALS
from polychrome.dev.accounts import grant
from polychrome.dev.processes import Processes, free_port
from polychrome.dev.stack import start_server
from polychrome.kube.login import Target
from polychrome.kube.resources import TOOLSERVICES
from tests.support.issuer import AUDIENCE, Issuer

SYNCING = "syncing forwarder"
TOOLS = 126
ROUNDS = 10
TRACED = {"traceparent": f"00-{'1' * 32}-{'1' * 16}-01"}
USER_MESSAGE = {"polychrome.dev/user-message": "Look up the open records of project p for Ann."}
ARGUMENTS = {
    "path": "/workspace/project/src/app.py",
    "url": "https://docs.example.com/guide",
    "to": ["ann@example.com", "bob@example.com"],
}
"""Arguments that the twenty rules read."""


@dataclass(frozen=True)
class Case:
    """One way of calling."""

    tool: str
    meta: dict | None = None
    protocol: str = MCP_2026
    """With MCP 2025-11-25, the server answers with event streams."""
    tls: bool = False
    ledger: str = "SQLite"
    callers: int = 1
    pause: float = 0
    argument_bytes: int = 0
    first: bool = False
    """Each call is by a new caller, and follows that caller's handshake."""


CASES = {
    f"A caller's first call, {TOOLS} tools": Case("read", first=True),
    "One TLS read every 2 s": Case("read", tls=True, pause=2),
    "A lone read": Case("read"),
    "A lone write, SQLite": Case("write"),
    "A lone write, PostgreSQL": Case("write", ledger="PostgreSQL"),
    "A lone read with a `traceparent`": Case("read", TRACED),
    "A lone read with `$ref` and a pattern": Case("read_checked"),
    "A 1 MB result": Case("read_large"),
    "A caller's first call, with MCP 2025": Case("read", protocol=MCP_2025, first=True),
    "1 MB of source code, with MCP 2025": Case("read_source", protocol=MCP_2025),
    "1 MB of structured content": Case("read_rows"),
    "A write of 200 kB of source code": Case("write", argument_bytes=200_000),
    "200 callers, all at once": Case("read_outside", TRACED, MCP_2025, True, "PostgreSQL", 200),
}


@asynccontextmanager
async def setting(database):
    """Yield a cluster with an issuer, and services over HTTP and TLS."""
    async with environment(interval=3600) as env:
        yield await Setting(env, database).open()


class Setting:
    """What the cases share, and a factory of gateways in it."""

    def __init__(self, env, database):
        self.env, self.database = env, database
        self._numbers = itertools.count()

    async def open(self):
        self.issuer = await Issuer(self.env.plane.processes).start()
        rules = yaml.safe_load((HERE / "twenty_rules.yaml").read_text())
        rules = [rule | {"tools": ["read*", "write"]} for rule in rules]
        remotes = {_service(case): [{"url": self.upstream(case)}] for case in CASES.values()}
        common = {"version": "1", "auth": AUTH, "rules": rules, "checkInterval": "1h"}
        await self.env.freeze({name: common | {"remotes": each} for name, each in remotes.items()})
        await self.admit("default")
        return self

    async def admit(self, namespace):
        rule = {"apiGroups": [TOOLSERVICES.group], "resources": ["*"], "verbs": ["use"]}
        staff = {"kind": "Group", "name": "oidc:staff"}
        await grant(self.env.cluster, namespace, "staff", staff, [rule])

    def upstream(self, case):
        base = self.env.tls_servers if case.tls else self.env.servers
        return f"{base}/{int(case.protocol == MCP_2025)}/{TOOLS}/mcp"

    def new_token(self):
        return self.issuer.token(f"person{next(self._numbers)}", groups=["staff"])

    async def gateway(self, processes, ledger, name="gateway"):
        """Start a gateway, and return its URL."""
        port = free_port()
        flags = (
            *(
                f"--ledger={ledger}",
                "--rate-limit=1000000",
                f"--public-url=http://localhost:{port}",
            ),
            *(f"--oidc-issuer={self.issuer.url}", f"--oidc-audience={AUDIENCE}"),
            "--oidc-client-id=benchmark",
        )
        target = Target(self.env.plane.kubeconfig)
        return await start_server(processes, target, "gateway", *flags, name=name, port=port)

    async def endpoint(self, processes, name, case):
        if name == SYNCING:
            return await start_forwarder(processes, self.upstream(case), processes.folder / "calls")
        if name != "Polychrome":
            return await RIVALS[name](processes, self.upstream(case))
        ledger = f"sqlite:///{processes.folder}/ledger.db"
        if case.ledger == "PostgreSQL":
            ledger = self.database.new_ledger()
        base, service = await self.gateway(processes, ledger), _service(case)
        url = f"{base}/namespaces/default/mcp?enable={service}"
        return Endpoint(url, processes.pid("gateway"), prefix=f"{service}__")


async def measure(setting, names, cases, seconds):
    """Return each gateway's CPU ms for a call, by case."""
    columns = {name: {} for name in names}
    # Cases that need the same server and ledger share their gateways, which are slow to start.
    by_needs = sorted(cases, key=lambda label: _needs(CASES[label]))
    for _, labels in itertools.groupby(by_needs, lambda label: _needs(CASES[label])):
        labels = list(labels)
        with Processes() as processes:
            endpoints = {e: await setting.endpoint(processes, e, CASES[labels[0]]) for e in names}
            for label in labels:
                for name, cost in (await _costs(setting, endpoints, CASES[label], seconds)).items():
                    columns[name][label] = cost
    return {name: {label: column[label] for label in cases} for name, column in columns.items()}


async def _costs(setting, endpoints, case, seconds):
    """The gateways take turns in short rounds, and the first round is not counted."""
    async with AsyncExitStack() as stack:
        works = {
            name: await _work(stack, setting, endpoint, case, signs_in=name == "Polychrome")
            for name, endpoint in endpoints.items()
        }

        async def cost(name, seconds):
            before = endpoints[name].cpu()
            calls = await timed(works[name], concurrency=case.callers, seconds=seconds)
            return 1000 * (endpoints[name].cpu() - before) / len(calls)

        if case.pause:  # These hardly use the CPU, so they run together. Idle time counts.
            await asyncio.gather(*(cost(name, case.pause) for name in works))
            found = await asyncio.gather(*(cost(name, 20 * case.pause) for name in works))
            return dict(zip(works, found, strict=True))
        rounds = [{name: await cost(name, seconds) for name in works} for _ in range(1 + ROUNDS)]
    return {name: statistics.median(each[name] for each in rounds[1:]) for name in works}


async def _work(stack, setting, endpoint, case, *, signs_in):
    """Return a function that makes one call."""

    def connect():
        return connected(endpoint, case.protocol, setting.new_token() if signs_in else None)

    arguments = ARGUMENTS | ({"text": SOURCE[: case.argument_bytes]} if case.argument_bytes else {})

    async def call(client):
        await client.call(case.tool, USER_MESSAGE | (case.meta or {}), arguments)
        await asyncio.sleep(case.pause)

    async def first_call():
        async with connect() as client:
            await call(client)

    if case.first:
        return first_call
    clients = [await stack.enter_async_context(connect()) for _ in range(case.callers)]
    turns = itertools.cycle(clients)
    return lambda: call(next(turns))


def _service(case):
    return f"{'tls' if case.tls else 'plain'}-{case.protocol}"


def _needs(case):
    return _service(case), case.ledger
