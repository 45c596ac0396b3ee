"""A namespace with an agent, an approver and a ledger, in which tests call tools.

No operator runs. A service is checked only when a test says so, which separates what a session
detects by itself from what the operator reports.
"""

import asyncio
import json
from contextlib import AsyncExitStack, closing, suppress
from dataclasses import replace
from types import SimpleNamespace

import aiohttp
import pytest

from polychrome.api.approval import Decision
from polychrome.api.names import CALL_META
from polychrome.calls.approvals import statement
from polychrome.calls.audit import Filter
from polychrome.calls.oidc import OIDCSettings
from polychrome.controller.heartbeats import Heartbeats
from polychrome.controller.state import ServiceState, snapshot_of
from polychrome.dev.accounts import enrol_new_key
from polychrome.dev.processes import free_port
from polychrome.dev.stack import responds_with
from polychrome.dispatch.engine import Options
from polychrome.gateway import server
from polychrome.harness import Dispatcher, Registry
from polychrome.kube import toolapprovals
from polychrome.kube.login import Target
from polychrome.kube.resources import APPROVALS
from polychrome.ledger import writes
from polychrome.ledger.store import driver_for, open_ledger
from polychrome.review.signing import SSHSigner
from tests.support.builders import DESTROYS, READS, WRITES, tool
from tests.support.issuer import AUDIENCE
from tests.support.operator import lone_reconcile
from tests.support.space import eventually

on_both_ledgers = pytest.mark.parametrize("ledger_url", ["sqlite", "postgresql"], indirect=True)

CONTINUE = "polychrome__continue"
CLOSED = {"openWorldHint": False}
TAKES_N = {"type": "object", "properties": {"n": {"type": "integer", "minimum": 0}}}
READ = tool("read", READS | CLOSED, inputSchema=TAKES_N)
WRITE = tool("write", WRITES | CLOSED, inputSchema=TAKES_N)
DESTROY = tool("destroy", DESTROYS | CLOSED, inputSchema=TAKES_N)
LIBRARY_PERMISSIONS = {
    "secrets": "get",
    "configmaps": "get",
    "toolapprovers": "list",
    "toolapprovals": "get list watch create delete",
    "toolapprovals_status": "patch",
}


def execute(url, *statements):
    with closing(driver_for(url, read_only=False)) as db:
        db.connect()
        db.begin(writing=True)
        rows = [db.run(statement) for statement in statements]
        db.run("COMMIT")
    return rows[-1]


class World:
    """One test's namespace, servers, approver and ledger."""

    def __init__(self, space, serve, folder, ledger):
        self.space, self.folder, self.ledger = space, folder, ledger
        self.stack = AsyncExitStack()
        self._serve = serve

    async def open(self):
        self.kubeconfig = await self.space.account("agent")
        await self.let("use")
        self.key = await enrol_new_key(self.space.cluster, self.space.name, "ada", self.folder)
        return self

    async def let(self, verbs, account="agent"):
        await self.space.grant(
            account, toolservices=f"get list watch {verbs}", **LIBRARY_PERMISSIONS
        )

    async def service(self, name="s", tools=(READ, WRITE, DESTROY), *, protocol="modern", **spec):
        server = await self._serve(*tools, protocol=protocol)
        await self.space.create(name, server, **{"defaultEnabled": True} | spec)
        await self.check(name)
        return server

    async def check(self, name="s"):
        reconcile = lone_reconcile(self.space.cluster, Heartbeats(self.space.cluster))
        await reconcile(ServiceState(snapshot_of(await self.space.get(name))))

    async def frontend(self, kind, **options):
        frontend = (Library if kind == "library" else Gateway)(self, {"approval_wait": 0} | options)
        await frontend.start()
        self.stack.push_async_callback(frontend.stop)
        return frontend

    async def gateway_for_people(self, issuer, *, client=None, oidc=None, **options):
        """A gateway with sign-in. Its `url` is that of the namespace, and `console` its console."""
        port = free_port()
        public_url = f"http://localhost:{port}"
        registered = await issuer.register(f"{public_url}/console/callback", **client or {})
        settings = OIDCSettings(
            issuer.url,
            registered["client_id"],
            public_url,
            AUDIENCE,
            client_secret=registered.get("client_secret"),
        )
        return await self.replica_of(replace(settings, **oidc or {}), port=port, **options)

    async def replica_of(self, oidc, **options):
        console = f"{oidc.public_url}/console"
        gateway = await self.frontend(
            "gateway", oidc=oidc, public_url=oidc.public_url, console_url=console, **options
        )
        gateway.oidc, gateway.console = oidc, console
        return gateway

    def requests(self):
        return toolapprovals.read_all(self.space.cluster, self.space.name)

    async def asked(self):
        """The name of the newest request, once there is one."""
        return (await eventually(self.requests))[-1].name

    async def signed(self, name, verdict="Approved", *, key=None, **decision):
        approval = await toolapprovals.read(self.space.cluster, self.space.name, name)
        unsigned = Decision(verdict=verdict, **{"approver": "ada"} | decision)
        signature = SSHSigner(str(key or self.key)).sign(statement(approval, unsigned))
        return unsigned.replace(signature=signature)

    async def decide(self, name, *arguments, **decision):
        await self.attach(name, await self.signed(name, *arguments, **decision))

    async def attach(self, name, decision):
        status = {"phase": decision.verdict, "decision": decision.model_dump(mode="json")}
        path = APPROVALS.path(self.space.name, name) + "/status"
        await self.space.cluster.patch(path, {"status": status})

    async def audit(self):
        events, page = [], {"more": True}
        async with open_ledger(self.ledger, read_only=True) as ledger:
            while page["more"]:
                after = events[-1]["seq"] if events else 0
                page = await ledger.audit_page(self.space.name, Filter(), after)
                events += page["events"]
        return events

    async def writes(self):
        async with open_ledger(self.ledger, read_only=True) as ledger:
            return (await ledger.query(lambda db: writes.page(db, None, None, None, "")))["calls"]

    async def token(self, account, verbs):
        await self.space.account(account, toolservices=verbs)
        return await self.space.token(account, audiences=["polychrome"])


class Frontend:
    """A way to call tools: the library or the gateway. Most tests run through both."""

    def __init__(self, world, options):
        self.world, self.options = world, options
        self.answers = []

    async def call(self, name, arguments=None, **how):
        result = await self._call(name, {} if arguments is None else arguments, **how)
        text = "\n".join(block.get("text", "") for block in result["content"])
        self.answers.append(SimpleNamespace(**result["_meta"][CALL_META], text=text, result=result))
        return self.answers[-1]

    async def outcome(self, name, arguments=None, **how):
        return (await self.call(name, arguments, **how)).outcome

    async def until(self, outcome, name, arguments=None):
        """Wait for an edit to reach the frontend's view. Dry runs send nothing meanwhile."""

        async def probe():
            answer = await self.call(name, arguments, dry_run=True)
            return outcome == answer.outcome or outcome in answer.text

        await eventually(probe)

    async def restart(self):
        await self.stop()
        await self.start()


class Library(Frontend):
    """A Dispatcher, logged in as the agent."""

    async def start(self):
        self._stack = AsyncExitStack()
        options = dict(self.options)
        registry = Registry(
            kubeconfig=self.world.kubeconfig,
            allow_loopback=True,
            search_model=options.pop("search_model", None),
        )
        self.registry = await self._stack.enter_async_context(registry)
        dispatcher = Dispatcher(registry, self.world.ledger, **options)
        self.dispatcher = await self._stack.enter_async_context(dispatcher)

    async def stop(self):
        await self._stack.aclose()

    async def names(self, enable=()):
        return [each.name for each in await self.dispatcher.tools(enable)]

    async def _call(self, name, arguments, progress=None, **how):
        async def note(*report):
            progress.append(report)

        on_progress = None if progress is None else note
        return (
            await self.dispatcher.call(name, arguments, on_progress=on_progress, **how)
        ).to_mcp()


class Gateway(Frontend):
    """The whole gateway as a task of the test's process, spoken to in plain HTTP."""

    async def start(self):
        world, options = self.world, dict(self.options)
        port = options.pop("port", None) or free_port()
        await self.attach(f"http://127.0.0.1:{port}")
        settings = server.Settings(
            ("127.0.0.1", port),
            world.ledger,
            Target(options.pop("kubeconfig", world.space.plane.kubeconfig)),
            options.pop("namespaces", (world.space.name,)),
            allow_loopback=True,
            max_request_bytes=options.pop("max_request_bytes", 2**22),
            search_model=options.pop("search_model", None),
            public_url=options.pop("public_url", None),
            oidc=options.pop("oidc", None),
            encryption_key_file=options.pop("encryption_key_file", None),
            allow_origin=options.pop("allow_origin", ()),
            webhook_url=options.pop("webhook_url", None),
            drain_timeout=options.pop("drain_timeout", 1),
            options=Options(**options),
        )
        self._task = asyncio.create_task(server.run(settings))
        await eventually(
            lambda: (
                self._task.result()
                if self._task.done()
                else responds_with(f"{self.base}/readyz", 200)
            )
        )

    async def attach(self, base, **connector):
        """Speak to a gateway that runs elsewhere."""
        self.base, self.url = base, f"{base}/namespaces/{self.world.space.name}"
        self.token = await self.world.space.token("agent", audiences=["polychrome"])
        self.http = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0, **connector))
        self.world.stack.push_async_callback(self.http.close)
        return self

    async def stop(self):
        self._task.cancel()
        with suppress(asyncio.CancelledError):
            await self._task

    def post(self, path="mcp", *, token=None, headers=None, **request):
        sent = {
            "Authorization": f"Bearer {token or self.token}",
            "Accept": "application/json, text/event-stream",
            "Content-Type": "application/json",
            "Mcp-Protocol-Version": "2025-11-25",
        }
        return self.http.post(f"{self.url}/{path}", headers=sent | (headers or {}), **request)

    @property
    def address(self):
        return "127.0.0.1", int(self.base.rpartition(":")[2])

    def raw_call(self, name, arguments, more_headers=""):
        """The bytes of a `tools/call`, for a plain socket."""
        params = {"name": name, "arguments": arguments}
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
        return (
            f"POST /namespaces/{self.world.space.name}/mcp HTTP/1.1\r\nHost: a\r\n{more_headers}"
            f"Authorization: Bearer {self.token}\r\nMcp-Protocol-Version: 2025-11-25\r\n"
            "Accept: application/json, text/event-stream\r\nContent-Type: application/json\r\n"
            f"Content-Length: {len(body)}\r\n\r\n{body}"
        ).encode()

    async def rpc(self, method, params, path="mcp", progress=None, **how):
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        async with self.post(path, json=message, **how) as response:
            if response.content_type == "application/json":
                return await response.json()
            pending = b""
            async for chunk in response.content.iter_any():
                *lines, pending = (pending + chunk).split(b"\n")
                for reply in (json.loads(line[5:]) for line in lines if line.startswith(b"data:")):
                    if "id" in reply:
                        return reply
                    progress.append(
                        tuple(map(reply["params"].get, ("progress", "total", "message")))
                    )
        raise AssertionError("The stream ended with no answer.")

    async def names(self, enable=(), **how):
        listed = await self.rpc(
            "tools/list", {}, how.pop("path", f"mcp?enable={','.join(enable)}"), **how
        )
        return [each["name"] for each in listed["result"]["tools"] if each["name"] != CONTINUE]

    async def admin(self, name, arguments, token=None):
        params = {"name": name, "arguments": arguments}
        reply = await self.rpc("tools/call", params, "admin/mcp", token=token)
        return reply["result"]["structuredContent"] if "result" in reply else reply["error"]

    async def _call(
        self, name, arguments, enable=(), progress=None, path=None, token=None, headers=None, **how
    ):
        meta = {f"polychrome.dev/{key.replace('_', '-')}": value for key, value in how.items()}
        meta |= {} if progress is None else {"progressToken": "p"}
        params = {"name": name, "arguments": arguments, "_meta": meta}
        path = path or f"mcp?enable={','.join(enable)}"
        return (await self.rpc("tools/call", params, path, progress, token=token, headers=headers))[
            "result"
        ]
