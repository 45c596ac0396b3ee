"""Builds the gateway from its parts, and runs it."""

import asyncio
import logging
import ssl
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, aclosing
from dataclasses import dataclass, field
from typing import Any, NoReturn

from mcp.server import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.types import ASGIApp

from polychrome.api import defaults
from polychrome.api.errors import InvalidInput
from polychrome.api.names import CONSOLE_PATH
from polychrome.auth.account_connections import AccountConnections
from polychrome.auth.authenticators import Authenticator
from polychrome.auth.encryption import Keyring
from polychrome.auth.people import OIDCAuthenticator
from polychrome.auth.server_oauth import ServerOAuth
from polychrome.auth.user_tokens import UserTokens
from polychrome.calls import notices
from polychrome.calls.audit import AuditEvent
from polychrome.calls.oidc import OIDCSettings
from polychrome.connector.credentials import CredentialProvider
from polychrome.console.hosted import HostedConsole
from polychrome.dispatch.cache import ServiceCache
from polychrome.dispatch.engine import Engine, Options
from polychrome.dispatch.vector_store import LedgerVectors
from polychrome.gateway.admin import AdminServer
from polychrome.gateway.admin_operations import AdminOperations
from polychrome.gateway.app import GatewayApp, with_cors
from polychrome.gateway.bodies import BodyReader
from polychrome.gateway.fast_path import FastPath
from polychrome.gateway.feature_handlers import FeatureHandlers
from polychrome.gateway.mcp_server import MCPHandlers
from polychrome.gateway.metrics import Metrics
from polychrome.gateway.notifications import Notifier
from polychrome.gateway.registry_api import RegistryAPI
from polychrome.gateway.throttling import ConsoleThrottle, Tarpit
from polychrome.kube.cluster import connect
from polychrome.kube.login import Target
from polychrome.ledger import embeddings
from polychrome.ledger.store import open_ledger
from polychrome.net.egress import Egress
from polychrome.net.webhook import Webhook
from polychrome.runtime.probes import Probes
from polychrome.runtime.server import listening_socket, serve_http
from polychrome.runtime.tasks import Background
from polychrome.runtime.tracing import exporting, is_traced
from polychrome.search.ranker import Ranker

log = logging.getLogger(__name__)

MAX_CONNECTIONS = 6000

_CERTIFICATE_SECONDS = 60
_INDEXING_PATIENCE_SECONDS = 1.0


@dataclass(frozen=True)
class Settings:
    """The gateway's configuration, from its flags."""

    listen: tuple[str, int]
    ledger: str = field(repr=False)
    target: Target = field(default_factory=Target)
    namespaces: tuple[str, ...] = ()
    allow_loopback: bool = False
    options: Options = field(default_factory=Options)
    max_request_bytes: int = defaults.MAX_REQUEST_BYTES
    drain_timeout: float = defaults.DRAIN_TIMEOUT.total_seconds()
    tls_files: tuple[str, str] | None = None
    public_url: str | None = None
    oidc: OIDCSettings | None = None
    encryption_key_file: str | None = None
    allow_origin: tuple[str, ...] = ()
    search_model: str | None = None
    webhook_url: str | None = field(default=None, repr=False)


async def run(settings: Settings) -> NoReturn:
    """Run until cancelled, and then let the calls that are under way end."""
    metrics, loop, deadline = Metrics(), asyncio.get_running_loop(), 0.0

    async def after_drain(close: Callable[[float], Awaitable[None]]) -> None:
        """Close a part, and give it what is left of the drain timeout."""
        await close(deadline - loop.time())

    async with AsyncExitStack() as stack:
        stack.enter_context(exporting("polychrome-gateway"))
        # First, to fail early if the port is in use.
        listener = stack.enter_context(listening_socket(*settings.listen))
        enter = stack.enter_async_context
        cluster = await enter(connect(settings.target, observe=metrics.count_request))
        ledger = await enter(open_ledger(settings.ledger))
        background = await enter(aclosing(Background()))
        ranker = Ranker(settings.search_model, LedgerVectors(ledger), _INDEXING_PATIENCE_SECONDS)
        if await ledger.read(embeddings.any_stored):  # Someone searched before this start.
            ranker.in_use.set()
        service_cache = ServiceCache(cluster, settings.namespaces, ranker)
        background.start(service_cache.follow())
        background.start(service_cache.keep_indexing())
        egress = Egress.from_environment(allow_loopback=settings.allow_loopback)
        credential_provider = CredentialProvider(egress)
        people = connections = user_tokens = None
        if oidc := settings.oidc:
            people = OIDCAuthenticator(oidc, egress)
            oauth = ServerOAuth(cluster, credential_provider, oidc.public_url + CONSOLE_PATH)
            keyring = Keyring(settings.encryption_key_file)
            connections = AccountConnections(ledger, keyring, oauth, oidc.issuer)
            user_tokens = UserTokens(cluster, people, connections, background)
            stack.push_async_callback(after_drain, user_tokens.close)
            background.start(people.issuer.keep_current())
            background.start(connections.keep_keys_current())
            metrics.watch_keys(lambda: connections.under_other_keys)
        webhook = Webhook(settings.webhook_url)
        background.start(webhook.run())

        def observe(event: AuditEvent) -> None:
            metrics.count_call(event)
            webhook.post(notices.of_event(event))

        engine = Engine(
            service_cache, credential_provider, ledger, settings.options, observe, user_tokens
        )
        engine.approvals.on_request = lambda *new: webhook.post(notices.of_request(*new))
        stack.push_async_callback(after_drain, engine.close)
        metrics.waiting.set_function(lambda: len(engine.approvals.waiting))
        metrics.unresolved_writes.set_function(lambda: engine.journal.leases.unresolved_writes)
        metrics.ledger_up.set_function(lambda: ledger.problem is None)

        async def over_http(server: Server[Any], *, streaming: bool = False) -> ASGIApp:
            manager = StreamableHTTPSessionManager(
                server,
                stateless=True,
                json_response=not streaming,
                max_request_body_size=settings.max_request_bytes,
            )
            # In its own task, so that cancelling `run` lets running requests drain.
            running = asyncio.Event()

            async def keep() -> None:
                async with manager.run():
                    running.set()
                    await asyncio.Event().wait()

            background.start(keep())
            await running.wait()
            return manager.handle_request

        tools = MCPHandlers(engine)
        FeatureHandlers(engine, tools)
        notifier = Notifier(engine, tools.server, background)
        app = GatewayApp(
            await over_http(tools.server, streaming=True),
            await over_http(tools.server),
            await over_http(AdminServer(AdminOperations(ledger, engine), engine).server),
            notifier,
            # With tracing on, every request goes through the SDK, which makes its span.
            None if is_traced() else FastPath(tools, background),
            RegistryAPI(engine),
            HostedConsole(people, connections, engine, ledger, background, ConsoleThrottle())
            if people and connections
            else None,
            Probes(
                lambda: None,
                lambda: (
                    service_cache.all_stale()
                    or engine.approvals.cache.all_stale()
                    or ledger.problem
                ),
                metrics.registry,
            ),
            Authenticator(cluster, ledger, people, background),
            BodyReader(engine, settings.max_request_bytes),
            metrics,
            settings.namespaces,
            settings.public_url,
            settings.oidc,
            frozenset(settings.allow_origin),
            Tarpit(3 * max(settings.options.rate_limit, defaults.RATE_LIMIT)),
        )
        tls = _tls(settings.tls_files, background) if settings.tls_files else None
        await enter(
            serve_http(
                with_cors(app),
                listener,
                tls=tls,
                drain=int(settings.drain_timeout),
                max_connections=MAX_CONNECTIONS,
            )
        )
        log.info("Serving %s.", ", ".join(settings.namespaces) or "all namespaces")
        try:
            await asyncio.Event().wait()
        finally:
            log.info("Draining.")
            deadline = loop.time() + settings.drain_timeout
            engine.approvals.stop_waiting()
            notifier.close()
    raise AssertionError("unreachable")


def _tls(files: tuple[str, str], background: Background) -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)

    def load() -> None:
        try:
            # Try a spare context first: a half-updated pair would break the one in use.
            for each in (ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), context):
                each.load_cert_chain(*files, password=b"")
        except OSError:
            raise InvalidInput(
                "--tls-cert-file and --tls-key-file must name a PEM certificate and its key."
            ) from None

    async def keep_loading() -> NoReturn:
        while True:
            await asyncio.sleep(_CERTIFICATE_SECONDS)
            try:
                load()
            except InvalidInput as error:
                log.error("%s The earlier ones stay in use.", error)

    load()
    background.start(keep_loading())
    return context
