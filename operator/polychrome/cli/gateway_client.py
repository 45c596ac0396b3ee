"""Connects a command to the gateway."""

import asyncio
import os
import ssl
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from yarl import URL

from polychrome.api.credentials import is_header_value
from polychrome.api.errors import InvalidInput, NoKubeconfig, PolychromeError
from polychrome.api.model import Json
from polychrome.api.names import CONSOLE_PATH
from polychrome.api.spec import checked_url
from polychrome.api.text import excerpt, plain_url
from polychrome.catalog.limits import MIB
from polychrome.cli import logins
from polychrome.cli.context import ClusterOptions, GatewayOptions
from polychrome.connector.jsonrpc import HTTPStatusError
from polychrome.connector.progress import OnProgress
from polychrome.connector.protocol import LATEST_HANDSHAKE_VERSION, MCP_PROTOCOL_VERSION_HEADER
from polychrome.connector.session import FAILURES, Session
from polychrome.net.client import HTTPClient, NotSent
from polychrome.net.egress import Egress
from polychrome.net.read_limits import ReadLimit
from polychrome.net.tls import default_tls

ADMIN_PATH = "admin/mcp"

_MAX_ANSWER_BYTES = 128 * MIB


class GatewayFailed(PolychromeError):
    """The gateway could not be reached, or answered with an error."""


@dataclass(frozen=True)
class Gateway:
    """A gateway's address, and the identity with which to call it."""

    cluster_options: ClusterOptions
    options: GatewayOptions
    min_token_seconds: float = 0
    """How long a token that is requested for a ServiceAccount must stay valid."""

    async def namespace(self) -> str:
        if self.cluster_options.namespace:
            return self.cluster_options.namespace
        known = logins.addresses() if self._uses_login else {}
        if namespace := known.get(self.base_url):
            return namespace
        from polychrome.kube.cluster import connect  # With a login, the cluster is not needed.

        try:
            async with connect(self.cluster_options.target) as cluster:
                return cluster.login.namespace
        except PolychromeError as error:
            if self.base_url in known:
                raise InvalidInput("Name the namespace with -n, here or at login.") from None
            if isinstance(error, NoKubeconfig) and not self._service_account:
                raise InvalidInput("Name the namespace with -n.") from None
            raise

    @cached_property
    def base_url(self) -> str:
        return base_url(self.options.url, or_latest_login=self._uses_login)

    @property
    def _uses_login(self) -> bool:
        """A login's gateway and namespace must not become those of another identity."""
        return not (self.options.service_account or self.options.token_file or identity_variables())

    @asynccontextmanager
    async def connect(self, path: str) -> AsyncIterator["GatewayConnection"]:
        base = self.base_url  # A mistake in the URL is reported before any in the identity.
        namespace, token = await self._namespace_and_token()
        url = endpoint_url(base, namespace, path)
        headers = {
            MCP_PROTOCOL_VERSION_HEADER: LATEST_HANDSHAKE_VERSION,
            "Authorization": f"Bearer {token}",
        }
        egress = Egress.from_environment(allow_loopback=True)
        # Loading the CAs is a twentieth of a command, and a forwarded port needs none.
        is_plain = base.startswith("http://") and not egress.proxies.get("http")
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if is_plain else default_tls()
        async with HTTPClient(egress, tls) as http:
            # No handshake is needed, because the gateway keeps no sessions. MCP 2025-11-25 is
            # used because it does not require arguments to be repeated in headers.
            session = Session(http, url, LATEST_HANDSHAKE_VERSION, headers)
            try:
                yield GatewayConnection(session, plain_url(url), namespace)
            finally:
                await session.close()

    def call_admin(self, name: str, arguments: Json) -> Any:
        """Connect to the admin endpoint, call one tool, and return its structured result."""

        async def run() -> Any:
            async with self.connect(ADMIN_PATH) as client:
                return await client.call_structured(name, arguments)

        return asyncio.run(run())

    async def _namespace_and_token(self) -> tuple[str, str]:
        """Load the kubeconfig at most once, because each load runs its login plugin."""
        if not (account := self._service_account):
            return await self.namespace(), await self._token()
        from polychrome.kube import auth
        from polychrome.kube.cluster import connect

        async with connect(self.cluster_options.target) as cluster:
            namespace = self.cluster_options.namespace or cluster.login.namespace
            token = await auth.request_token(cluster, namespace, account, self.min_token_seconds)
        return namespace, token

    @property
    def _service_account(self) -> str | None:
        # A token comes before the account's variable, because it is the narrower identity.
        has_token = self.options.token_file or os.environ.get("POLYCHROME_TOKEN")
        variable = None if has_token else os.environ.get("POLYCHROME_SERVICE_ACCOUNT")
        return self.options.service_account or variable

    async def _token(self) -> str:
        if file := self.options.token_file:
            try:
                token = Path(file).read_text("utf-8-sig", "replace")  # noqa: ASYNC240
            except OSError as error:
                raise InvalidInput(f"{file}: {error.strerror}.") from None
        elif not (token := os.getenv("POLYCHROME_TOKEN") or logins.lasting_token(self.base_url)):
            from polychrome.cli.sign_in import access_token

            token = await access_token(self.base_url) or ""
        if not is_header_value(token.strip()):
            raise InvalidInput(
                "You are not signed in, and have no usable token. Run `polychrome login`, use"
                " --service-account, or put only the token in --token-file or POLYCHROME_TOKEN."
            )
        return token.strip()


def identity_variables() -> list[str]:
    """Return the variables that are set, among those that take precedence over a login."""
    names = "POLYCHROME_TOKEN", "POLYCHROME_TOKEN_FILE", "POLYCHROME_SERVICE_ACCOUNT"
    return list(filter(os.environ.get, names))


def base_url(given: str | None, *, or_latest_login: bool = True) -> str:
    """Return the gateway's URL in one spelling."""
    if not given and or_latest_login:
        given = next(reversed(logins.addresses()), None)
    if not given:
        ignored = " Your login's is used only for your own calls." if logins.addresses() else ""
        raise InvalidInput(f"Name the gateway with --gateway or POLYCHROME_GATEWAY.{ignored}")
    base = str(URL(checked_url(given, "--gateway"))).rstrip("/")
    base = base.removesuffix(CONSOLE_PATH) if URL(base).path.endswith(CONSOLE_PATH) else base
    if "/namespaces/" in base:
        raise InvalidInput("--gateway takes a base URL. Remove /namespaces/ and what follows.")
    return base


@dataclass(frozen=True)
class GatewayConnection:
    """An open MCP session with one of the gateway's endpoints."""

    session: Session
    url: str
    namespace: str

    async def call(
        self,
        name: str,
        arguments: Json,
        meta: Json | None = None,
        on_progress: OnProgress | None = None,
    ) -> Json:
        params = {"name": name, "arguments": arguments, "_meta": meta or {}}
        return await self.request("tools/call", params, on_progress)

    async def request(
        self, method: str, params: Json, on_progress: OnProgress | None = None
    ) -> Json:
        message = self.session.message(method, params, with_progress=on_progress is not None)
        try:
            reply = await self.session.exchange(
                message, ReadLimit(_MAX_ANSWER_BYTES), None, on_progress
            )
        except HTTPStatusError as rejection:
            cause = (
                rejection.error["message"]
                if rejection.error and "message" in rejection.error
                else "Is this the gateway?"
            )
            raise GatewayFailed(
                f"{self.url} answered HTTP {rejection.status}. {excerpt(str(cause), 500)}"
            ) from None
        except NotSent as error:
            raise GatewayFailed(f"{self.url}: {error}") from None
        except FAILURES:
            raise GatewayFailed(
                f"{self.url} gave no valid answer. If this was a write, it may have happened."
            ) from None
        if "error" in reply:
            raise GatewayFailed(excerpt(str(reply["error"].get("message")), 500))
        return dict(reply["result"])

    async def call_structured(self, name: str, arguments: Json) -> Any:
        """Call one of the gateway's own tools, and return its structured result."""
        result = await self.call(name, arguments)
        answer = result.get("structuredContent") or {}
        if result.get("isError") and not answer:
            raise GatewayFailed(excerpt(result["content"][0]["text"], 500))
        if result.get("isError"):
            raise GatewayFailed(f"{answer.get('error')}: {answer.get('message')}")
        return answer


def endpoint_url(base: str, namespace: str, path: str) -> str:
    return f"{base}/namespaces/{namespace}/{path}"


def mcp_path(
    enable: Sequence[str], service: str | None, conversation: str | None, *, search: bool = False
) -> str:
    """Return the path and query of an MCP endpoint, relative to `/namespaces/NAME/`."""
    query = {
        "mode": "search" if search else None,
        "enable": None if service else ",".join(enable),
        "conversation": conversation,
    }
    path = f"services/{quote(service, safe='')}/mcp" if service else "mcp"
    return f"{path}?{urlencode({k: v for k, v in query.items() if v}, safe=',')}".rstrip("?")
