"""The I/O that admitting a call needs. The decisions are in `calls.admission`."""

import asyncio
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from polychrome.api.errors import NotFound, ServiceUnavailable
from polychrome.api.names import Method, Reason
from polychrome.calls import admission, features
from polychrome.calls.delegation import delegation_id_of
from polychrome.calls.outcomes import unavailable
from polychrome.calls.request import Call, Caller
from polychrome.calls.tiers import Tier, tier_of
from polychrome.catalog.resolved import ResolvedService
from polychrome.catalog.tool import Tool
from polychrome.connector.credentials import ConnectionAuth
from polychrome.dispatch.cache import ServiceCache
from polychrome.dispatch.credentials import CallCredentials
from polychrome.dispatch.pooled_session import PooledSession, operator_findings
from polychrome.dispatch.sessions import SessionPool
from polychrome.dispatch.validation import Validator
from polychrome.kube import toolservices
from polychrome.ledger import delegations
from polychrome.ledger.store import Ledger


class ResolvedTool(NamedTuple):
    """The frozen tool that a call names, with its service."""

    resolved: ResolvedService
    tool: Tool

    @property
    def tier(self) -> Tier:
        return tier_of(self.resolved.service.spec.settings_of(self.tool.tool))


class Connection(NamedTuple):
    """An open session on which a call can be sent."""

    target: ResolvedTool
    """Includes any drift that this session has seen and the operator has not."""
    pooled: PooledSession
    auth: ConnectionAuth


class _CredentialRenewed(ServiceUnavailable):
    """The server refused a credential, and there is now a newer one."""


@dataclass(frozen=True)
class Admission:
    """The stages that admit a call. Each returns a value or raises a Refusal."""

    service_cache: ServiceCache
    credentials: CallCredentials
    sessions: SessionPool
    validator: Validator
    ledger: Ledger

    def resolve(self, call: Call) -> ResolvedTool:
        """Find the tool that a call names, whether or not the caller may use it."""
        namespace = call.scope.namespace
        self.service_cache.check_current(namespace)
        services = self.service_cache.of(namespace)
        if call.method == Method.CALL_TOOL:
            found = call.scope.find(services, call.name)
        else:
            found = features.find(call, services)
        if not found:
            raise admission.not_found(call)
        return ResolvedTool(*found)

    async def validate(self, call: Call, target: ResolvedTool) -> None:
        service, schema = str(target.resolved.service), target.tool.descriptor.input_schema
        problems = await self.validator.problems(call.caller.name, service, schema, call.encoded)
        admission.check_arguments(problems)

    async def connect(self, call: Call, target: ResolvedTool, since: float = 0.0) -> Connection:
        """Get a session whose tools were compared with the frozen ones after the time `since`."""
        frozen, tool = target
        auth = self.credentials.get_cached(frozen) if not since else None
        if not (auth and (pooled := self.sessions.get_cached(call.caller, frozen, auth, since))):
            auth, pooled = await self._open_session(call.caller, target, since)
        seen = pooled.with_own_drift(frozen)
        if seen is not frozen and call.method == Method.CALL_TOOL:
            target = ResolvedTool(seen, seen.by_upstream_name[tool.tool])
        return Connection(target, pooled, auth)

    async def has_changed(self, resolved: ResolvedService, *, bypass_cache: bool = False) -> bool:
        """Whether the service was deleted, or changed in a way that can affect a call."""
        namespace, name = resolved.service.namespace, resolved.service.name
        now = self.service_cache.of(namespace).get(name)
        if bypass_cache:
            try:
                now = ResolvedService(
                    await toolservices.read(self.service_cache.cluster, namespace, name)
                )
            except NotFound:
                return True
        return now is not resolved and (
            now is None or _state_that_affects_calls(now) != _state_that_affects_calls(resolved)
        )

    async def is_token_revoked(self, caller: Caller) -> bool:
        """Whether the caller's delegated token, if it has one, was revoked or has expired."""
        if not (delegation := delegation_id_of(caller)):
            return False
        return not await self.ledger.read(partial(delegations.is_valid, id=delegation))

    async def _open_session(
        self, caller: Caller, target: ResolvedTool, since: float
    ) -> tuple[ConnectionAuth, PooledSession]:
        (resolved, tool), seconds = target, target.tier.seconds
        try:
            async with asyncio.timeout(seconds):
                # A write is sent only once, and people's tokens are replaced all the time. An
                # approval, too, must not be used up on a credential that is out of date.
                is_persons_write = not tool.read_only and bool(resolved.service.spec.user_auth)
                fresh = bool(since) or is_persons_write
                try:
                    return await self._try_session(caller, resolved, since, fresh=fresh)
                except _CredentialRenewed:
                    return await self._try_session(caller, resolved, since, fresh=True)
        except TimeoutError:
            raise unavailable(f"Service {tool.service} was not reached in {seconds:g}s.") from None

    async def _try_session(
        self, caller: Caller, resolved: ResolvedService, since: float, *, fresh: bool
    ) -> tuple[ConnectionAuth, PooledSession]:
        auth = await self.credentials.auth(caller, resolved, fresh=fresh)
        try:
            return auth, await self.sessions.get(caller, resolved, auth, since)
        except ServiceUnavailable as error:
            # For a person, a second 401 ends in `after_401`, as a request to connect again.
            if error.reason == Reason.UNAUTHORIZED and await self.credentials.after_401(
                caller, resolved, auth
            ):
                raise _CredentialRenewed(error.reason, str(error)) from None
            raise


def _state_that_affects_calls(resolved: ResolvedService) -> object:
    service = resolved.service
    return (
        service.metadata.uid,
        service.metadata.generation,
        service.status.verdicts_ref,
        operator_findings(resolved),
    )
