"""An MCP server that an issuer protects, and people who connect their accounts to it."""

import asyncio
import html
import re
from contextlib import AsyncExitStack

import jwt
import mcp_types as mcp
from mcp.server import Server
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings

from polychrome.runtime.server import listening_socket, serve_http
from polychrome.runtime.tasks import cancel_and_wait
from tests.support.issuer import sign_in, visitor
from tests.support.space import BEARER

SHARED = "shared-marker-credential"
HINTS = {
    "whoami": {"readOnlyHint": True},
    "save": {"destructiveHint": False},
    "destroy": {"destructiveHint": True},
}


class ProtectedServer:
    """The SDK's own server and bearer check. Each tool answers with the caller's address."""

    def __init__(self, issuer):
        self.calls, self.headers = [], []
        """Each call as (tool, arguments, whom the server saw), and each request's headers."""
        self.refuses = lambda token: False
        self.hidden = {}
        """The tool that is not listed to a person, by email address."""
        self.echoes = False
        self._issuer, self._listener = issuer, listening_socket("127.0.0.1", 0)
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}/mcp"
        self.remote = {"url": self.url}

    async def run(self, ready):
        server = Server("protected", on_list_tools=self._list, on_call_tool=self._call)
        auth = AuthSettings(
            issuer_url=self._issuer.url,
            resource_server_url=self.url,
            validate_token_resource=True,
            required_scopes=["email"],
        )
        app = server.streamable_http_app(auth=auth, token_verifier=self)

        async def recording(scope, receive, send):
            self.headers.append(str(scope["headers"]))
            await app(scope, receive, send)

        async with AsyncExitStack() as stack:
            await stack.enter_async_context(server.session_manager.run())
            await stack.enter_async_context(serve_http(recording, self._listener, drain=0))
            ready.set()
            await asyncio.Event().wait()

    async def verify_token(self, token):
        claims = {"email": "shared"}
        if token != SHARED:
            try:
                key = self._issuer.key.public_key()
                claims = jwt.decode(token, key, ["RS256"], audience=[self.url, "protected"])
            except jwt.PyJWTError:
                return None
        found = AccessToken(
            token=token, client_id="c", scopes=["email"], subject=claims["email"], resource=self.url
        )
        return None if self.refuses(token) else found

    async def _list(self, *_):
        hidden = self.hidden.get(get_access_token().subject)
        tools = [
            {"name": name, "inputSchema": {"type": "object"}}
            | {"annotations": hints | {"openWorldHint": False}}
            for name, hints in HINTS.items()
            if name != hidden
        ]
        return mcp.ListToolsResult.model_validate({"tools": tools})

    async def _call(self, _, call):
        token = get_access_token()
        self.calls.append((call.name, call.arguments, token.subject))
        text = " ".join([token.subject, *[token.token] * self.echoes])
        return mcp.CallToolResult(content=[mcp.TextContent(text=text)])


class Accounts:
    """A namespace whose service `s` is called with each person's own account."""

    def __init__(self, world, issuer):
        self.world, self.issuer = world, issuer
        self.keys = world.folder / "keys"
        self.keys.write_text("a" * 44)

    async def open(self, **options):
        await self.world.space.admit("staff", "Group", toolservices="use")
        await self.world.space.secret(SHARED)
        self.gateway = await self.world.gateway_for_people(
            self.issuer, **{"encryption_key_file": str(self.keys)} | options
        )
        self.page = f"{self.gateway.console}/namespaces/{self.world.space.name}/connections/s"
        return self

    def replica(self, keys=None, **options):
        return self.world.replica_of(
            self.gateway.oidc, encryption_key_file=str(keys or self.keys), **options
        )

    async def server(self, provider):
        server, ready = ProtectedServer(provider), asyncio.Event()
        task = asyncio.create_task(server.run(ready))
        self.world.stack.push_async_callback(cancel_and_wait, [task])
        await ready.wait()
        return server

    async def register(self, server, user_auth, **spec):
        spec = {"defaultEnabled": True, "auth": BEARER, "userAuth": user_auth} | spec
        await self.world.space.create("s", server, **spec)
        await self.world.check()
        await self.gateway.until("Blocked", "s__whoami")

    def token(self, name):
        return self.issuer.token(name, groups=["staff"])

    def call(self, name, tool="whoami", arguments=None, gateway=None, **how):
        return (gateway or self.gateway).call(
            f"s__{tool}", arguments, token=self.token(name), **how
        )

    async def browser(self, name):
        http = await self.world.stack.enter_async_context(visitor())
        await sign_in(http, f"{self.gateway.console}/", name, "staff")
        return http

    def post(self, http, verb, form=None):
        origin = {"Origin": self.gateway.oidc.public_url}
        return http.post(f"{self.page}/{verb}", data=form, headers=origin)

    async def form(self, http):
        async with http.get(self.page) as page:
            fields = re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', await page.text())
        return {name: html.unescape(value) for name, value in fields}

    async def begin(self, http, account):
        """Press Connect and sign in at the provider. Return the callback's URL, unopened."""
        async with self.post(http, "connect", await self.form(http)) as started:
            assert started.ok, await started.text()
            url = (await started.json())["url"]
        return (await sign_in(http, url, account, stop_at="/connections/callback/"))[0]

    async def connect(self, name, account=None):
        http = await self.browser(name)
        async with http.get(await self.begin(http, account or f"{name}.upstream")) as page:
            assert "Your account is connected" in await page.text()
        return http
