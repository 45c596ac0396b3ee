"""People's connections to their own accounts at servers: making, using and ending them."""

import asyncio
import logging
import time
from contextlib import suppress
from functools import partial
from typing import NamedTuple, NoReturn

from mcp.client.oauth import (
    AuthorizationRequiredError,
    Discovery,
    OAuthError,
    OAuthUnavailableError,
    PendingAuthorization,
    Tokens,
)

from polychrome.api.errors import InvalidInput, LedgerError, PolychromeError
from polychrome.api.toolservice import ToolService
from polychrome.auth.encryption import Keyring, KeyUnavailable
from polychrome.auth.server_oauth import TOKEN_SECONDS, NotConnected, ServerOAuth
from polychrome.calls import user_auth
from polychrome.calls.audit import AdminAction, admin_event
from polychrome.catalog.digests import sha256
from polychrome.ledger import account_connections as stored
from polychrome.ledger.account_connections import AccountConnection, Encrypted, Owner
from polychrome.ledger.store import Ledger

log = logging.getLogger(__name__)

_REFRESH_SECONDS = TOKEN_SECONDS + 5
_STORE_SECONDS = 20
_LEASE_SECONDS = _REFRESH_SECONDS + _STORE_SECONDS + 5
_POLL_SECONDS = 0.05
_KEYS_SECONDS = 30
_BATCH = 200
_DAY = 86400


class OpenConnection(NamedTuple):
    """A stored connection, with its tokens decrypted."""

    record: AccountConnection
    tokens: Tokens


class AccountConnections:
    """The connections in the ledger. A token is returned only for the binding it was made for."""

    def __init__(self, ledger: Ledger, keyring: Keyring, oauth: ServerOAuth, issuer: str) -> None:
        self.keyring = keyring
        self.oauth = oauth
        self.under_other_keys = 0
        """How many connections were not under the first key, when last counted."""
        self._ledger = ledger
        self._issuer = issuer

    def binding(self, person: str, service: ToolService) -> str:
        return user_auth.binding(self._issuer, person, service)

    async def of_person(self, person: str) -> list[AccountConnection]:
        return await self._ledger.read(partial(stored.of_person, person=person))

    async def open(self, person: str, service: ToolService) -> OpenConnection | None:
        """Return the person's connection, or None if there is none for the service as it is."""
        self.keyring.check_usable()
        record = await self._ledger.read(partial(stored.find, owner=_owner(person, service)))
        binding = self.binding(person, service)
        if not (record and record.binding == binding):
            return None
        if not (text := self.keyring.decrypt(binding, record.tokens.text)):
            return None
        if time.time() - record.used_at > _DAY:
            await self._ledger.write(partial(stored.note_use, seen=record))
        return OpenConnection(record, Tokens.model_validate_json(text))

    async def start(self, person: str, service: ToolService, discovery: Discovery) -> str:
        """Return the URL at which the person authorizes the gateway."""
        # This raises if a key is missing: connecting would replace tokens that may yet be opened.
        await self.open(person, service)
        pending = await self.oauth.start(service, discovery)
        encrypted = self.keyring.encrypt(self.binding(person, service), pending.model_dump_json())
        owner, digest = _owner(person, service), _digest(pending.state)
        await self._ledger.write(lambda db: stored.add_pending(db, owner, digest, encrypted.text))
        return pending.url

    async def take_pending(self, person: str, state: str) -> tuple[Owner, str]:
        found = await self._ledger.write(lambda db: stored.take_pending(db, person, _digest(state)))
        if found is None:
            raise NotConnected(
                "You did not begin this connection, or it was already used or took too long."
                " Nothing was stored. Start again from Connections."
            )
        return found

    async def finish(self, person: str, service: ToolService, pending: str, url: str) -> None:
        """Redeem the callback at `url`, for what `take_pending` returned."""
        binding = self.binding(person, service)
        if not (text := self.keyring.decrypt(binding, pending)):
            raise NotConnected(
                "The service has changed meanwhile. Nothing was stored. Start again."
            )
        tokens = await self.oauth.finish(
            service, PendingAuthorization.model_validate_json(text), url
        )
        event = admin_event(AdminAction.CONNECTED, service.namespace, person, service=service.name)
        owner, encrypted = _owner(person, service), self._encrypt(binding, tokens)
        await self._ledger.write(lambda db: stored.add(db, owner, binding, encrypted, event))

    async def disconnect(self, owner: Owner, service: ToolService | None) -> bool:
        """Delete a connection. Return whether its provider also revoked the tokens."""
        person, namespace, name = owner
        event = admin_event(AdminAction.DISCONNECTED, namespace, person, service=name)
        record = await self._ledger.write(partial(stored.remove, owner=owner, event=event))
        if record and service and record.binding == self.binding(person, service):
            with suppress(OAuthError, PolychromeError):
                if text := self.keyring.decrypt(record.binding, record.tokens.text):
                    return await self.oauth.revoke(service, Tokens.model_validate_json(text))
        return False

    async def refresh(self, service: ToolService, seen: OpenConnection) -> OpenConnection | None:
        """Return newer tokens than `seen`, or None if the person must connect again.

        One replica holds a lease and spends the refresh token. The others wait for its result.
        """
        record, person = seen.record, seen.record.owner.person
        while not await self._ledger.write(lambda db: stored.lease(db, record, _LEASE_SECONDS)):
            current = await self.open(person, service)
            if current is None or current.record.revision != record.revision:
                return current
            await asyncio.sleep(_POLL_SECONDS)
        try:
            async with asyncio.timeout(_REFRESH_SECONDS):
                tokens = await self.oauth.refresh(service, seen.tokens)
        except (OAuthError, PolychromeError, TimeoutError) as error:
            is_final = isinstance(error, OAuthError) and _is_final(error, seen.tokens)
            await self._ledger.write(
                partial(stored.discard if is_final else stored.release, seen=record)
            )
            if not isinstance(error, AuthorizationRequiredError):
                raise
            if not error.error_code and error.reason != "no_refresh_token":
                # Such as a maintenance page, which says nothing about the grant.
                raise OAuthUnavailableError(str(error), reason=error.reason) from None
            if error.error_code == "incorrect_client_credentials":  # GitHub's invalid_client.
                raise
            return None
        await self._store_refreshed(record, self._encrypt(record.binding, tokens))
        if (current := await self.open(person, service)) is None:  # They disconnected meanwhile.
            with suppress(OAuthError, PolychromeError):
                await self.oauth.revoke(service, tokens)
        return current

    async def keep_keys_current(self) -> NoReturn:
        while True:
            try:
                before = list(self.keyring.key_ids)
                self.keyring.reload()
                if (now := list(self.keyring.key_ids)) != before:
                    log.info("The encryption keys are now: %s.", ", ".join(now))
                await self.reencrypt()
            except (InvalidInput, LedgerError) as error:
                log.error("%s", error)
            await asyncio.sleep(_KEYS_SECONDS)

    async def reencrypt(self) -> None:
        """Move every connection that a later key opens to the first key."""
        if not self.keyring.key_ids:
            return
        first, *others = self.keyring.key_ids
        moved = bool(others)
        while moved:
            records = await self._ledger.read(lambda db: stored.under_keys(db, others, _BATCH))
            moved = any(await asyncio.gather(*map(self._reencrypt, records)))
        self.under_other_keys = await self._ledger.read(
            lambda db: stored.count_not_under(db, first)
        )

    async def _reencrypt(self, record: AccountConnection) -> bool:
        with suppress(KeyUnavailable):
            if text := self.keyring.decrypt(record.binding, record.tokens.text):
                tokens = self.keyring.encrypt(record.binding, text)
                await self._ledger.write(partial(stored.reencrypt, seen=record, tokens=tokens))
                return True
        return False

    async def _store_refreshed(self, record: AccountConnection, tokens: Encrypted) -> None:
        """Persist through a short outage of the ledger, since the old refresh token is spent."""
        replace_tokens = partial(stored.replace_tokens, seen=record, tokens=tokens)
        await self._ledger.write_with_retries(replace_tokens, None, _STORE_SECONDS)

    def _encrypt(self, binding: str, tokens: Tokens) -> Encrypted:
        return self.keyring.encrypt(
            binding, tokens.model_copy(update={"extra": {}}).model_dump_json()
        )


def _is_final(error: OAuthError, tokens: Tokens) -> bool:
    """Whether the stored tokens can never work again. `bad_refresh_token` is GitHub's word."""
    code, has_run_out = error.error_code, tokens.expired and not tokens.refresh_token
    # For a client that the spec names, the SDK raises another error, and an admin can mend it.
    is_forgotten = isinstance(error, AuthorizationRequiredError) and code == "invalid_client"
    return has_run_out or is_forgotten or code in ("invalid_grant", "bad_refresh_token")


def _owner(person: str, service: ToolService) -> Owner:
    return Owner(person, service.namespace, service.name)


def _digest(state: str) -> str:
    return sha256(state.encode(errors="replace"))
