"""The read side of the MCP registry API."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from http import HTTPStatus

from pydantic import AwareDatetime, Field, field_validator

from polychrome.api.errors import ClusterError, InvalidInput
from polychrome.api.model import Json, Model
from polychrome.api.status import FrozenVersion
from polychrome.api.text import excerpt
from polychrome.api.toolservice import ToolService
from polychrome.calls.audit import format_time
from polychrome.calls.outcomes import Refusal
from polychrome.dispatch.engine import Engine
from polychrome.formats.server_json import behind_gateway, registry_names
from polychrome.gateway.routing import HTTPError, RegistryQuery, RequestContext
from polychrome.gateway.throttling import RequestPacer
from polychrome.gateway.tools_list import cursor_after, name_in

_OFFICIAL = "io.modelcontextprotocol.registry/official"
_MAX_LIMIT = 100
_SECONDS_FOR_A_SERVICE = 3e-5


class _Query(Model):
    """The query parameters of a registry listing."""

    cursor: str | None = None
    limit: int = Field(30, ge=1)
    search: str = ""
    updated_since: AwareDatetime | None = Field(None, alias="updated_since")
    version: str | None = None

    @field_validator("updated_since", mode="before")
    @classmethod
    def _restore_plus(cls, text: str) -> str:
        """In a query, an offset's unescaped + arrives as a space."""
        return re.sub(r" (?=\d\d:\d\d$)", "+", text)

    def matches(self, name: str, service: ToolService) -> bool:
        return (
            self.search.lower() in f"{name} {service.name}".lower()
            and bool(found := _matching(service, self.version or "latest"))
            and (
                self.updated_since is None
                or _frozen_at(service, found[0]) >= self.updated_since.replace(microsecond=0)
            )
        )


@dataclass(frozen=True)
class RegistryAPI:
    """Lists the services that a caller may use, as `server.json` entries."""

    engine: Engine
    pacer: RequestPacer = field(default_factory=RequestPacer)

    async def answer(
        self, request_context: RequestContext, registry_query: RegistryQuery, base_url: str
    ) -> Json:
        try:
            self.engine.rate_limiter.charge(request_context.caller)
            query = _Query.from_user(
                {name: value for name, value in registry_query.query.items() if value}
            )
            async with self.pacer.turn(request_context.caller.name) as pause:
                after, services = name_in(query.cursor), await self._usable(request_context)
                pause(
                    _SECONDS_FOR_A_SERVICE
                    * len(self.engine.service_cache.of(request_context.route.scope.namespace))
                )
        except InvalidInput as error:
            raise HTTPError(HTTPStatus.BAD_REQUEST, str(error)) from None
        except Refusal as error:
            raise HTTPError(HTTPStatus.TOO_MANY_REQUESTS, str(error)) from None
        except ClusterError as error:
            raise HTTPError(HTTPStatus.SERVICE_UNAVAILABLE, str(error)) from None

        if name := registry_query.name:
            versions = _versions(services, name, registry_query.version)
            entries = [_entry(services[name], name, each, base_url) for each in versions]
            listed = {"servers": entries, "metadata": {"count": len(entries)}}
            return entries[0] if registry_query.version else listed
        names = sorted(
            name for name, each in services.items() if name > after and query.matches(name, each)
        )
        page = names[: min(query.limit, _MAX_LIMIT)]
        more = {"nextCursor": cursor_after(page[-1])} if len(page) < len(names) else {}
        entries = [
            _entry(
                services[name],
                name,
                _matching(services[name], query.version or "latest")[0],
                base_url,
            )
            for name in page
        ]
        return {"servers": entries, "metadata": {"count": len(page), **more}}

    async def _usable(self, request_context: RequestContext) -> dict[str, ToolService]:
        namespace = request_context.route.scope.namespace
        self.engine.service_cache.check_current(namespace)
        resolved_services = list(self.engine.service_cache.of(namespace).values())
        names = registry_names([resolved.service for resolved in resolved_services])
        usable = zip(
            resolved_services,
            await self.engine.authorizer.usable(request_context.caller, resolved_services),
            strict=True,
        )
        return {
            names[resolved.service.name]: resolved.service for resolved, tools in usable if tools
        }


def _versions(
    services: Mapping[str, ToolService], name: str, version: str | None
) -> list[FrozenVersion]:
    if (service := services.get(name)) is None:
        cause = f"There is no server {excerpt(name)}. /v0.1/servers lists them."
        raise HTTPError(HTTPStatus.NOT_FOUND, cause)
    if not (found := _matching(service, version)):
        kept = ", ".join(each.version for each in _matching(service, None))
        raise HTTPError(HTTPStatus.NOT_FOUND, f"Only these versions are kept: {kept}.")
    return found


def _matching(service: ToolService, version: str | None) -> list[FrozenVersion]:
    """Return the kept versions that `version` selects, starting with the current one."""
    status = service.status
    current = FrozenVersion(
        version=status.observed_version or "", catalog_digest="", frozen_at=status.frozen_at
    )
    kept = [current, *(each for each in status.history or () if each.version != current.version)]
    if version == "latest":
        return kept[:1]
    return [each for each in kept if version in (None, each.version)]


def _entry(service: ToolService, name: str, version: FrozenVersion, base_url: str) -> Json:
    """An earlier version is deprecated, because the URL serves only the current one."""
    url = f"{base_url}/namespaces/{service.namespace}/services/{service.name}/mcp"
    frozen = format_time(_frozen_at(service, version))
    latest = version.version == service.status.observed_version
    about = {"status": "active" if latest else "deprecated", "isLatest": latest}
    about |= dict.fromkeys(("publishedAt", "updatedAt", "statusChangedAt"), frozen)
    server = behind_gateway(service, name, version.version, url)
    return {"server": server, "_meta": {_OFFICIAL: about}}


def _frozen_at(service: ToolService, version: FrozenVersion) -> datetime:
    return version.frozen_at or service.metadata.creation_timestamp or datetime.now(UTC)
