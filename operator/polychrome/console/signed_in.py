"""A person in the hosted console: the gateway reads for them, within their RBAC."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property, partial

from polychrome.api.approval import Approvers, ToolApproval
from polychrome.api.errors import ClusterUnreachable
from polychrome.api.model import ObjectMeta
from polychrome.api.names import OIDC_PREFIX
from polychrome.api.status import ToolDescriptor
from polychrome.api.toolservice import ToolService
from polychrome.auth.authorizer import Authorizer
from polychrome.auth.permissions import Permissions
from polychrome.calls.audit import PEOPLE_CHAIN
from polychrome.calls.request import Caller
from polychrome.console import inbox
from polychrome.console.cache import Cache
from polychrome.console.users import tool_of
from polychrome.dispatch.engine import Engine
from polychrome.kube.resources import APPROVALS, APPROVERS, TOOLSERVICES, Resource
from polychrome.ledger.store import Ledger
from polychrome.review.client import NamespaceClient
from polychrome.review.signing import NotSigned, PasskeySigner, passkeys_of
from polychrome.review.staleness import Activity
from polychrome.runtime.tasks import Background, SingleFlightCache

_MANY_NAMESPACES = 20
_DENIAL_SECONDS = 60


@dataclass
class Backend:
    """What all the people in one gateway's console share."""

    engine: Engine
    ledger: Ledger
    origin: str
    background: Background
    _approvals: dict[str, Cache[ToolApproval]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # Not the engine's, so that no call ever queues behind a page's access reviews.
        self.authorizer = Authorizer(self.engine.service_cache.cluster, self.background)
        self.candidates: SingleFlightCache[list[str]] = SingleFlightCache(
            _DENIAL_SECONDS, self.background
        )

    def approvals(self, namespace: str) -> Cache[ToolApproval]:
        """The engine's own cache leaves out arguments, which a signature covers."""
        if namespace not in self._approvals:
            cluster, path = self.engine.service_cache.cluster, APPROVALS.path(namespace)
            self._approvals[namespace] = Cache(cluster, path, inbox.parse, self.background)
        return self._approvals[namespace]


class SignedInUser:
    """One person, for the duration of one request."""

    hosted = True

    def __init__(self, caller: Caller, backend: Backend) -> None:
        self.caller = caller
        self.backend = backend
        self.label = caller.name.removeprefix(OIDC_PREFIX)
        self.warnings: list[str] = []
        self._services = backend.engine.service_cache
        self.permissions = Permissions(caller, backend.authorizer, self._services.namespaces)

    def client(self, namespace: str) -> NamespaceClient:
        return NamespaceClient(self.permissions.restrict(self._services.cluster), namespace)

    def path(self, namespace: str, page: str) -> str:
        return f"namespaces/{namespace}/{page}"

    async def services(self) -> list[ToolService]:
        namespaces = await self.namespaces("list", TOOLSERVICES)
        return [each.service for name in namespaces for each in self._services.of(name).values()]

    async def activity(self, services: Sequence[ToolService]) -> Activity:
        everything = [resolved.service for resolved in self._services]
        return Activity.of(everything, len(everything))

    async def approvals(self) -> list[ToolApproval]:
        namespaces = await self._inbox_namespaces()
        return [each for name in namespaces for each in await self.backend.approvals(name).read()]

    async def waiting(self) -> int:
        cache, now = self.backend.engine.approvals.cache, datetime.now(UTC)
        namespaces = await self._inbox_namespaces()
        return inbox.waiting((e.approval for n in namespaces for e in cache.of(n).values()), now)

    async def catch_up(self, decided: ObjectMeta) -> None:
        await self.backend.approvals(decided.namespace).catch_up(decided)

    async def frozen_tool(self, approval: ToolApproval) -> ToolDescriptor | None:
        """Whoever may read a request may read this one definition, which a signature covers."""
        namespace, name = approval.metadata.namespace, approval.spec.service
        return tool_of(approval, self._services.of(namespace).get(name))

    def keys(self, approvers: Approvers, namespace: str) -> Mapping[str, str]:
        if own := passkeys_of(self.caller.name, self.backend.origin, approvers):
            return {name: passkey.id for name, passkey in own.items()}
        raise NotSigned(f"To decide, you need a passkey that is enrolled in {namespace}.")

    def signer(self, form: Mapping[str, str]) -> PasskeySigner:
        chosen, assertion = form.get("passkey", ""), form.get("assertion", "")
        return PasskeySigner(self.caller.name, self.backend.origin, chosen, assertion)

    async def audited_namespaces(self) -> list[str]:
        recorded = await self.backend.ledger.audit_namespaces()
        served = self._services.namespaces or {*self._all_namespaces, *recorded}
        return await self._granted([e for e in served if e != PEOPLE_CHAIN], "audit", TOOLSERVICES)

    async def ledger(self, namespace: str) -> Ledger:
        await self.permissions.require("audit", TOOLSERVICES, namespace)
        return self.backend.ledger

    async def may_see_arguments(self, namespace: str) -> bool:
        return bool(await self.permissions.namespaces([namespace], "get", APPROVALS))

    async def namespaces(self, verb: str, resource: Resource) -> list[str]:
        """Return the namespaces in which the person has the verb."""
        return self._current(await self._granted(self._all_namespaces, verb, resource))

    def warn_of_unreadable(self, namespaces: Iterable[str]) -> list[str]:
        """Return those of the namespaces that the gateway cannot read now, and warn of them."""
        caches = self._services, self.backend.engine.approvals.cache
        unreadable = [each for each in namespaces if any(cache.stale(each) for cache in caches)]
        warning = f"The gateway cannot read these namespaces now: {', '.join(unreadable)}."
        if unreadable and warning not in self.warnings:
            self.warnings.append(warning)
        return unreadable

    def _current(self, namespaces: Sequence[str]) -> list[str]:
        """Leave out, with a warning, the namespaces that the gateway cannot read now."""
        if cause := self._services.all_stale() or self.backend.engine.approvals.cache.all_stale():
            raise ClusterUnreachable(cause)  # An empty page would be a wrong answer.
        unreadable = self.warn_of_unreadable(namespaces)
        return [each for each in namespaces if each not in unreadable]

    async def usable(self, services: Sequence[ToolService]) -> list[ToolService]:
        """Return those of the services on which the person has the verb `use`."""
        grant = partial(self.backend.authorizer.grant, self.caller, "use")
        return [
            service
            for service in services
            if await grant(service.namespace) or await grant(service.namespace, service.name)
        ]

    @cached_property
    def _all_namespaces(self) -> Collection[str]:
        # The gateway may not list namespaces, so it knows only those that have a service.
        return self._services.namespaces or self._services.occupied_namespaces()

    async def _inbox_namespaces(self) -> list[str]:
        occupied = self.backend.engine.approvals.cache.occupied_namespaces()
        among = self._services.namespaces or occupied
        readable = self._current(await self._granted(among, "list", APPROVALS))
        readable = [each for each in readable if each in occupied]
        return await self.permissions.namespaces(readable, "list", APPROVERS)

    async def _granted(self, among: Collection[str], verb: str, resource: Resource) -> list[str]:
        """Among many namespaces, remember the denials for longer than the grants.

        Otherwise every open page would ask about every namespace every few seconds.
        """
        ask = partial(self.permissions.namespaces, verb=verb, resource=resource)
        if len(among) > _MANY_NAMESPACES:
            key = self.caller, verb, resource, frozenset(among)
            among = await self.backend.candidates.get(key, partial(ask, among))
        return await ask(among)
