"""A namespace's ToolServices in memory, so that resolving a turn's tools costs no request."""

import os
import ssl
from collections.abc import Iterable, Mapping
from contextlib import AsyncExitStack, aclosing
from dataclasses import dataclass
from typing import Self

from polychrome.api import defaults
from polychrome.api.credentials import Headers
from polychrome.api.errors import ServiceUnavailable, UnknownService
from polychrome.api.names import Reason
from polychrome.api.spec import Remote
from polychrome.api.toolservice import ToolService
from polychrome.calls import features
from polychrome.calls.request import Scope
from polychrome.catalog.messages import suspended
from polychrome.catalog.resolved import ResolvedService
from polychrome.catalog.toolset import Toolset, resolve, unknown_service
from polychrome.connector.credentials import CredentialProvider
from polychrome.dispatch.cache import ServiceCache
from polychrome.dispatch.vector_store import LedgerVectors
from polychrome.kube.cluster import connect
from polychrome.kube.login import Target
from polychrome.kube.secrets import read_credentials
from polychrome.net.egress import Egress
from polychrome.runtime.tasks import Background
from polychrome.search.ranker import Ranker, Shortlist


@dataclass(frozen=True)
class Endpoint:
    """How to reach a service. The remotes and the headers come from the same spec."""

    remotes: tuple[Remote, ...]
    """The one that answered the operator first, then the others in the spec's order."""
    headers: Headers
    ssl_context: ssl.SSLContext
    """It trusts the service's CA and presents its client certificate. Shared: do not change it."""


class Registry:
    """The ToolServices of one namespace. Use it as an async context manager.

    The cluster is found as kubectl finds it, or else through the pod's ServiceAccount. The
    namespace defaults to the context's, or the pod's.
    """

    def __init__(
        self,
        namespace: str | None = None,
        *,
        kubeconfig: str | os.PathLike[str] | None = None,
        context: str | None = None,
        allow_loopback: bool = False,
        search_model: str | None = None,
    ) -> None:
        self.namespace = namespace or ""
        self._target = Target(kubeconfig, context)
        self._search_model = search_model
        self._credential_provider = CredentialProvider(
            Egress.from_environment(allow_loopback=allow_loopback)
        )
        self._opened: tuple[ServiceCache, AsyncExitStack] | None = None

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            cluster = await stack.enter_async_context(connect(self._target))
            self.namespace = self.namespace or cluster.login.namespace
            ranker = Ranker(self._search_model, LedgerVectors())
            service_cache = ServiceCache(cluster, [self.namespace], ranker)
            await service_cache.load()
            (await stack.enter_async_context(aclosing(Background()))).start(service_cache.follow())
            self._opened = service_cache, stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        opened, self._opened = self._opened, None
        if opened:
            await opened[1].aclose()

    @property
    def stale(self) -> str | None:
        """Why the registry may be out of date, if it may. It keeps serving what it last saw."""
        return self._service_cache.stale()

    def tools(self, enable: Iterable[str] = ()) -> Toolset:
        """The tools of the `defaultEnabled` services, and of those named in `enable`."""
        return resolve(self._resolved_services, self.namespace, self._scope(enable).enable)

    async def shortlist(
        self, query: str, enable: Iterable[str] = (), limit: int = defaults.SEARCH_LIMIT
    ) -> Shortlist:
        """The few of `tools(enable)` that best fit a request."""
        available = [tool for tool in self.tools(enable) if tool.available]
        return await self._service_cache.ranker.shortlist(query, available, limit)

    def instructions(self, enable: Iterable[str] = ()) -> str | None:
        """The frozen instructions of the same services as `tools`, each under its name."""
        scope = self._scope(enable)
        return features.instructions(scope, scope.resolved_services(self._resolved_services))

    def services(self) -> list[ToolService]:
        return [resolved.service for _, resolved in sorted(self._resolved_services.items())]

    def service(self, name: str) -> ToolService:
        if name not in self._resolved_services:
            raise unknown_service(name, self.namespace, self._resolved_services)
        return self._resolved_services[name].service

    async def endpoint(self, name: str) -> Endpoint:
        """A service's remotes and headers. Secrets are read now: ask again for each connection."""
        service = self.service(name)
        if service.spec.suspend:
            raise ServiceUnavailable(Reason.SUSPENDED, suspended(service).message)
        if service.deleting:
            raise UnknownService(f"ToolService {name} is being deleted.")
        if service.spec.user_auth:
            raise ServiceUnavailable(
                Reason.UNAUTHORIZED,
                f"{name} is called with each person's own account, so it has no shared endpoint."
                " Call it through the gateway, with that person's token.",
            )
        credentials = await read_credentials(self._service_cache.cluster, service)
        auth = await self._credential_provider.auth(service, credentials)
        return Endpoint(service.remotes, auth.headers, auth.tls)

    async def changed(self) -> None:
        """Wait for the next change to any ToolService of the namespace."""
        await self._service_cache.next_change().wait()

    def _scope(self, enable: Iterable[str]) -> Scope:
        """A string is taken as one name, instead of as its characters."""
        return Scope(self.namespace, frozenset([enable] if isinstance(enable, str) else enable))

    @property
    def _resolved_services(self) -> Mapping[str, ResolvedService]:
        return self._service_cache.of(self.namespace)

    @property
    def _service_cache(self) -> ServiceCache:
        if self._opened is None:
            raise RuntimeError("A Registry works only inside `async with Registry(...)`.")
        return self._opened[0]
