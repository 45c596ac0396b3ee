"""Starting the gateway and the alternatives, each in front of the same mock servers."""

import itertools
from contextlib import asynccontextmanager
from dataclasses import replace

import yaml

from benchmarks.environment import AUTH, HERE, environment, token_of
from benchmarks.load import MCP_2025, MCP_2026, Endpoint
from benchmarks.mock_servers import TOKEN
from benchmarks.rivals import RIVALS
from polychrome.dev.accounts import enrol_new_key, make_account
from polychrome.dev.processes import Processes, free_port
from polychrome.dev.stack import PYTHON, responds_with, start_server
from polychrome.kube.login import Target

SIZES = (30, 300, 3000)
_WITHOUT_RULES, _WITH_RULES = "no-rules", "twenty-rules"
_NUMBERS = {MCP_2026: 0, MCP_2025: 1}


@asynccontextmanager
async def endpoints():
    async with environment(interval=3600) as env:
        yield await Endpoints(env).open()


class Endpoints:
    """A factory of endpoints to measure, with the frozen services and accounts that they need."""

    def __init__(self, environment):
        self.cluster, self.kubeconfig = environment.cluster, environment.plane.kubeconfig
        self.folder = environment.plane.processes.folder
        self._environment, self._ledgers = environment, itertools.count()

    async def open(self):
        specs = {_name(*each): self._spec(*each) for each in itertools.product(_NUMBERS, SIZES)}
        rules = yaml.safe_load((HERE / "twenty_rules.yaml").read_text())
        rules = [rule | {"tools": ["read", "write"]} for rule in rules]
        specs[_WITHOUT_RULES] = self._spec(MCP_2026, SIZES[0])
        specs[_WITH_RULES] = specs[_WITHOUT_RULES] | {"rules": rules}
        await self._environment.freeze(specs)
        await make_account(self.cluster, "default", "agent", "use", "audit")
        self.key = await enrol_new_key(self.cluster, "default", "approver", self.folder)
        self._token = await token_of(self.cluster, "agent")
        return self

    def _spec(self, protocol, size):
        return {"version": "1", "remotes": [{"url": self.upstream(protocol, size)}], "auth": AUTH}

    def upstream(self, protocol, size):
        return f"{self._environment.servers}/{_NUMBERS[protocol]}/{size}/mcp"

    def new_ledger(self):
        return f"sqlite:///{self.folder}/ledger-{next(self._ledgers)}.db"

    @asynccontextmanager
    async def endpoint(self, name, protocol, size=SIZES[0], ledger=None):
        upstream = self.upstream(protocol, size)
        with Processes() as processes:
            if name == "direct":
                yield Endpoint(upstream, headers={"Authorization": f"Bearer {TOKEN}"})
            elif name == "forwarder":
                yield await start_forwarder(processes, upstream)
            elif name == "Polychrome":
                yield await self._gateway(processes, _name(protocol, size), ledger)
            else:
                yield await RIVALS[name](processes, upstream)

    @asynccontextmanager
    async def without_and_with_rules(self):
        """Yield two endpoints of one gateway process, which differ only in their rules."""
        services = _WITHOUT_RULES, _WITH_RULES
        with Processes() as processes:
            both = await self._gateway(processes, ",".join(services), None)
            yield [replace(both, prefix=f"{service}__") for service in services]

    async def _gateway(self, processes, service, ledger):
        flags = f"--ledger={ledger or self.new_ledger()}", "--rate-limit=1000000"
        base = await start_server(processes, Target(self.kubeconfig), "gateway", *flags)
        return Endpoint(
            f"{base}/namespaces/default/mcp?enable={service}",
            processes.pid("gateway"),
            {"Authorization": f"Bearer {self._token}"},
            f"{service}__",
        )


async def start_forwarder(processes, upstream, *file):
    port = free_port()
    url, script = f"http://127.0.0.1:{port}/", HERE / "forwarder.py"
    child = processes.start("forwarder", *PYTHON[:2], script, str(port), upstream, TOKEN, *file)
    await processes.until("forwarder", lambda: responds_with(url, 405))
    return Endpoint(url, child.pid)


def _name(protocol, size):
    return f"s{_NUMBERS[protocol]}-{size}"
