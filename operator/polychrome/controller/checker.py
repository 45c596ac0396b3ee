"""Checking a service: reading its credentials and listing its server's tools."""

import logging
import time

from polychrome.api.credentials import Credentials, Headers
from polychrome.api.errors import ServiceUnavailable
from polychrome.api.toolservice import ToolService
from polychrome.catalog.messages import suspended
from polychrome.catalog.observations import Failed
from polychrome.connector.credentials import CredentialProvider
from polychrome.connector.listing import Listing, Negotiated, list_tools
from polychrome.controller.metrics import Metrics
from polychrome.controller.pacing import Lane
from polychrome.kube.secrets import Reader, read_credentials
from polychrome.net.egress import Egress
from polychrome.net.read_limits import ReadLimit

log = logging.getLogger(__name__)


class Checker:
    """Lists the tools of a service's server, and records how long each check takes."""

    def __init__(self, cluster: Reader, egress: Egress, metrics: Metrics) -> None:
        self._cluster = cluster
        self._egress = egress
        self._metrics = metrics
        self._credential_provider = CredentialProvider(egress)

    async def check(
        self, service: ToolService, negotiated: Negotiated | None, lane: Lane, read_limit: ReadLimit
    ) -> tuple[Listing | Failed, Headers]:
        """Return the result, and the request headers whose secrets must be redacted from it."""
        if service.spec.suspend:
            return suspended(service), Headers()
        started = time.monotonic()
        result: Listing | Failed
        try:
            credentials = await read_credentials(self._cluster, service)
            with lane.waiting_for_server():
                result, headers = await self._list(service, credentials, negotiated, read_limit)
        except ServiceUnavailable as error:
            result, headers = Failed(error.reason, str(error)), Headers()
        outcome = result.reason if isinstance(result, Failed) else "Listed"
        elapsed = time.monotonic() - started
        self._metrics.check_duration.labels(outcome).observe(elapsed)
        log.debug("%s: checked in %.3fs: %s", service, elapsed, outcome)
        return result, headers

    async def _list(
        self,
        service: ToolService,
        credentials: Credentials,
        negotiated: Negotiated | None,
        read_limit: ReadLimit,
    ) -> tuple[Listing | Failed, Headers]:
        """List the tools. If a cached token is refused, retry once with a new token."""
        auth = await self._credential_provider.auth(service, credentials)
        result = await list_tools(service.spec, auth, self._egress, read_limit, negotiated)
        if (
            isinstance(result, Failed)
            and result.refused
            and self._credential_provider.discard(service, auth)
        ):
            auth = await self._credential_provider.auth(service, credentials)
            result = await list_tools(service.spec, auth, self._egress, read_limit, negotiated)
        return result, auth.headers
