"""Getting the token with which a call goes out as the person, in either form of `spec.userAuth`."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import NamedTuple

from cachetools import TTLCache
from mcp.client.oauth import OAuthError, OAuthUnavailableError, Tokens

from polychrome.api.errors import PolychromeError
from polychrome.api.text import without_query
from polychrome.api.toolservice import ToolService
from polychrome.auth.account_connections import AccountConnections, OpenConnection
from polychrome.auth.encryption import KeyUnavailable
from polychrome.auth.errors import IssuerUnavailable
from polychrome.auth.oidc_client import OIDCClient, cause_of
from polychrome.auth.people import OIDCAuthenticator
from polychrome.calls import user_auth
from polychrome.calls.outcomes import Refusal, unavailable
from polychrome.calls.request import Caller
from polychrome.catalog.resolved import ResolvedService
from polychrome.kube.cluster import Cluster
from polychrome.kube.secrets import read_client_secret
from polychrome.runtime.tasks import Background, SingleFlightCache, has_failed

log = logging.getLogger(__name__)

_STORED_SECONDS = 1
_EXCHANGED_SECONDS = 300
# How long a call waits for a refresh. The refresh itself goes on for longer.
_REFRESH_WAIT_SECONDS = 10
_EARLY_REFRESH_WAIT_SECONDS = 2
_EARLY_REFRESH_BACKOFF_SECONDS = 10
_CLOSE_SECONDS = 10
_DISTRUST_SECONDS = 30
_ENDED = "the user's connection has expired or was revoked."


class UserToken(NamedTuple):
    """A person's access token for one server."""

    value: str
    other_secret: str | None
    """The token that it came from, which must be redacted too."""
    account: object = None
    """Changes when the person connects again, perhaps to another account."""

    def __repr__(self) -> str:
        return "UserToken()"


class UserTokens:
    """The source of people's tokens. Every failure is a Refusal that says what to do."""

    def __init__(
        self,
        cluster: Cluster,
        people: OIDCAuthenticator,
        connections: AccountConnections,
        background: Background,
    ) -> None:
        self._cluster = cluster
        self._people = people
        self._connections = connections
        self._refreshes = Background()
        self._stored: SingleFlightCache[OpenConnection | None] = SingleFlightCache(
            _STORED_SECONDS, background
        )
        self._exchanged: SingleFlightCache[Tokens] = SingleFlightCache(
            _EXCHANGED_SECONDS, background
        )
        self._refreshing: dict[str, asyncio.Task[OpenConnection | None]] = {}
        self._replacements: TTLCache[str, bool] = TTLCache(50_000, _DISTRUST_SECONDS)
        """Tokens that were just obtained in place of a refused one, and have not yet worked."""
        self._tried_early: TTLCache[str, bool] = TTLCache(50_000, _EARLY_REFRESH_BACKOFF_SECONDS)

    async def close(self, drain_seconds: float) -> None:
        """Let refreshes end. Their old refresh tokens may be spent already."""
        try:
            await self._refreshes.wait(max(drain_seconds, _CLOSE_SECONDS))
        finally:
            await self._refreshes.aclose()

    def note_accepted(self, token: str) -> None:
        self._replacements.pop(token, None)

    async def get(
        self, caller: Caller, resolved: ResolvedService, *, fresh: bool, refused: str | None = None
    ) -> UserToken:
        """Return a token. If the server answered 401 to `refused`, return another one."""
        service = resolved.service
        assert service.spec.user_auth
        if refused in self._replacements:
            raise self._refused_again(service)
        with _as_refusals(service):
            if service.spec.user_auth.token_exchange:
                token = await self._by_exchange(caller, resolved, refused)
            else:
                token = await self._from_connection(caller, resolved, fresh, refused)
        if refused:
            self._replacements[token.value] = True
        return token

    async def check_connected(self, caller: Caller, resolved: ResolvedService) -> None:
        """Raise if the person has yet to connect. This asks no provider."""
        service = resolved.service
        with _as_refusals(service):
            if service.spec.user_auth and service.spec.user_auth.oauth:
                tokens = (await self._connection(caller, resolved, fresh=True)).tokens
                if tokens.expired and not tokens.refresh_token:
                    raise self._connect(service, _ENDED)

    async def _from_connection(
        self, caller: Caller, resolved: ResolvedService, fresh: bool, refused: str | None
    ) -> UserToken:
        found: OpenConnection | None
        found = seen = await self._connection(caller, resolved, fresh=fresh or bool(refused))
        is_due = seen.tokens.expires_soon and seen.tokens.refresh_token
        if seen.tokens.expired or seen.tokens.access_token == refused:
            found = await self._refreshed(caller, resolved, seen, _REFRESH_WAIT_SECONDS)
        elif is_due and seen.record.revision not in self._tried_early:
            # The old token still works, so a provider that is slow or down must not fail the call.
            self._tried_early[seen.record.revision] = True
            with suppress(OAuthError, PolychromeError, TimeoutError):
                found = (
                    await self._refreshed(caller, resolved, seen, _EARLY_REFRESH_WAIT_SECONDS)
                    or seen
                )
        if found is None:
            raise self._connect(resolved.service, _ENDED)
        tokens = found.tokens
        return UserToken(tokens.access_token, tokens.refresh_token, found.record.connected_at)

    async def _connection(
        self, caller: Caller, resolved: ResolvedService, *, fresh: bool
    ) -> OpenConnection:
        key = _key(caller, resolved)
        load = partial(self._connections.open, caller.name, resolved.service)
        # "Not connected" never comes from the cache, so the first call after connecting works.
        found = await self._stored.get(key, load, fresh=fresh or not self._stored.get_cached(key))
        if found is None:
            raise self._connect(resolved.service, "it needs the user's own account at the server.")
        return found

    async def _refreshed(
        self, caller: Caller, resolved: ResolvedService, seen: OpenConnection, wait: float
    ) -> OpenConnection | None:
        """Refresh in a task of its own, so that a cancelled call cannot lose the new tokens."""

        def forget(task: asyncio.Task[OpenConnection | None]) -> None:
            has_failed(task)
            del self._refreshing[revision]
            self._stored.discard(_key(caller, resolved))

        if (revision := seen.record.revision) not in self._refreshing:
            task = self._refreshes.start(self._connections.refresh(resolved.service, seen))
            task.add_done_callback(forget)
            self._refreshing[revision] = task
        async with asyncio.timeout(wait):
            return await asyncio.shield(self._refreshing[revision])

    async def _by_exchange(
        self, caller: Caller, resolved: ResolvedService, refused: str | None
    ) -> UserToken:
        # The person's own token is part of the key, so no new token outlives it here.
        key = *_key(caller, resolved), caller.access_token
        cached = self._exchanged.get_cached(key)
        if cached and (cached.expires_soon or cached.access_token == refused):
            self._exchanged.discard(key)
        tokens = await self._exchanged.get(key, lambda: self._exchange(caller, resolved.service))
        return UserToken(tokens.access_token, caller.access_token)

    async def _exchange(self, caller: Caller, service: ToolService) -> Tokens:
        assert service.spec.user_auth
        settings, issuer = service.spec.user_auth.token_exchange, self._people.issuer
        assert settings
        client = OIDCClient(
            issuer.new_client,
            await issuer.metadata(),
            settings.client_id,
            without_query(service.spec.remotes[0].url),
            settings.scopes,
            await read_client_secret(self._cluster, service),
        )
        try:
            tokens = await client.exchange(caller.access_token or "", settings.audience)
        except OAuthError as error:
            if error.error_code in ("invalid_grant", "invalid_request"):
                log.warning("The token exchange for %s failed: %s", service, cause_of(error))
                raise user_auth.sign_in_required(service) from None
            raise
        if await self._people.would_accept(tokens.access_token):
            raise user_auth.blocked(
                service, "the issuer's token for it would also let its server call the gateway."
            )
        return tokens

    def _connect(self, service: ToolService, cause: str) -> Refusal:
        return user_auth.connection_required(service, self._connections.oauth.console_url, cause)

    def _refused_again(self, service: ToolService) -> Refusal:
        if service.spec.user_auth and service.spec.user_auth.oauth:
            return self._connect(service, "the server no longer accepts the user's account.")
        return user_auth.blocked(service, "its server refuses the token that the issuer gives.")


def _key(caller: Caller, resolved: ResolvedService) -> tuple[str, str, str]:
    return caller.name, resolved.service.metadata.uid, resolved.route_digest


@contextmanager
def _as_refusals(service: ToolService) -> Iterator[None]:
    """Tell the agent what to do. Only the log has the details, which may name an address."""
    try:
        yield
    except KeyUnavailable as error:
        log.error("Service %s: %s", service, error)
        raise unavailable(error) from None
    except (OAuthUnavailableError, IssuerUnavailable, TimeoutError) as error:
        cause = cause_of(error) if isinstance(error, OAuthError) else str(error) or "timed out"
        log.warning("No token for %s could be had: %s", service, cause)
        raise unavailable(f"The sign-in provider of service {service.name} is down.") from None
    except OAuthError as error:
        log.warning("No token for %s could be had: %s", service, cause_of(error))
        cause = f"its provider refuses the gateway's request ({error.error_code or error.reason})."
        raise user_auth.blocked(service, f"{cause} An admin must check spec.userAuth.") from None
