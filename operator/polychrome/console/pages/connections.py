"""The pages on which a person connects their own account at a server, and disconnects it."""

from dataclasses import dataclass
from datetime import UTC, datetime
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from polychrome.api.errors import PolychromeError, UnknownService
from polychrome.api.toolservice import ToolService
from polychrome.auth.account_connections import AccountConnections
from polychrome.auth.server_oauth import NotConnected
from polychrome.console.forms import read_form
from polychrome.console.rendering import page, redirect
from polychrome.console.signed_in import SignedInUser
from polychrome.dispatch.cache import ServiceCache
from polychrome.kube.resources import TOOLSERVICES
from polychrome.ledger.account_connections import AccountConnection, Owner
from polychrome.review.labels import Label


class Row(NamedTuple):
    """A service that the person can connect to, or has stored tokens for."""

    namespace: str
    name: str
    service: ToolService | None
    """None if the service is gone, or the person may no longer use it."""
    state: Label
    connected_at: datetime | None


@dataclass(frozen=True)
class ConnectionPages:
    """The Connections pages. Connecting takes the verb `use`, and disconnecting takes none."""

    connections: AccountConnections
    services: ServiceCache

    async def list_own(self, request: Request) -> Response:
        user: SignedInUser = request.scope["user"]
        records = {e.owner[1:]: e for e in await self.connections.of_person(user.caller.name)}
        usable = {
            (service.namespace, service.name): service
            for service in await user.usable(
                [e.service for e in self.services if _takes_oauth(e.service)]
            )
        }
        rows = [
            self._row(*key, usable.get(key), records.get(key))
            for key in sorted(usable.keys() | records.keys(), key=lambda key: key[::-1])
        ]
        unreadable = user.warn_of_unreadable(sorted({row.namespace for row in rows}))
        rows = [
            row._replace(state=Label("Unknown", "yellow"))
            if row.namespace in unreadable and not row.service
            else row
            for row in rows
        ]
        return await page(request, "connections", rows=rows, done=request.query_params.get("done"))

    async def show(self, request: Request) -> Response:
        """Ask for consent. The person learns who will sign them in, and who will get the token."""
        user: SignedInUser = request.scope["user"]
        service, issuer, problem, connected = await self._named(request), None, None, None
        try:
            connected = await self.connections.open(user.caller.name, service)
            issuer = (await self.connections.oauth.discover(service)).authorization_server.issuer
        except PolychromeError as error:
            problem = str(error)
        return await page(
            request,
            "connection",
            service=service,
            connected=bool(connected),
            issuer=issuer,
            redirect_uri=issuer and self.connections.oauth.redirect_uri_for(issuer),
            binding=self.connections.binding(user.caller.name, service),
            problem=problem,
        )

    async def start(self, request: Request) -> Response:
        person, form = request.scope["user"].caller.name, await read_form(request)
        service = await self._named(request)
        discovery = await self.connections.oauth.discover(service)
        now = self.connections.binding(person, service), discovery.authorization_server.issuer
        if (form.get("binding"), form.get("issuer")) != now:
            raise NotConnected("The service has changed since you loaded this page. Load it again.")
        # A form may not be redirected to another site, so the page's script goes there.
        return JSONResponse({"url": await self.connections.start(person, service, discovery)})

    async def finish(self, request: Request) -> Response:
        user: SignedInUser = request.scope["user"]
        person, state = user.caller.name, request.query_params.get("state", "")
        path = f"connections/callback/{quote(request.path_params['issuer'])}"
        url = f"{self.connections.oauth.console_url}/{path}?{request.url.query}"
        try:
            owner, pending = await self.connections.take_pending(person, state)
            service = await self._usable(user, owner.namespace, owner.service)
            await self.connections.finish(person, service, pending, url)
        except PolychromeError as error:
            return await page(request, "not_connected", HTTPStatus.CONFLICT, message=str(error))
        return redirect(request, "connections?done=connected")

    async def disconnect(self, request: Request) -> Response:
        namespace, name = request.path_params["namespace"], request.path_params["name"]
        resolved = self.services.of(namespace).get(name)
        owner = Owner(request.scope["user"].caller.name, namespace, name)
        if owner not in [each.owner for each in await self.connections.of_person(owner.person)]:
            return redirect(request, "connections")
        revoked = await self.connections.disconnect(owner, resolved.service if resolved else None)
        return redirect(request, f"connections?done={'revoked' if revoked else 'deleted'}")

    async def client_metadata(self, _: Request) -> Response:
        return JSONResponse(self.connections.oauth.client_metadata())

    async def _named(self, request: Request) -> ToolService:
        names = request.path_params
        return await self._usable(request.scope["user"], names["namespace"], names["name"])

    async def _usable(self, user: SignedInUser, namespace: str, name: str) -> ToolService:
        await user.permissions.require("use", TOOLSERVICES, namespace, name)
        self.services.check_current(namespace)
        resolved = self.services.of(namespace).get(name)
        if not (resolved and _takes_oauth(resolved.service)):
            raise UnknownService(
                "There is no such service, or it needs no account to be connected."
            )
        return resolved.service

    def _row(
        self,
        namespace: str,
        name: str,
        service: ToolService | None,
        record: AccountConnection | None,
    ) -> Row:
        if record is None:
            return Row(namespace, name, service, Label("Not connected"), None)
        state = Label("Connected", "green")
        if not service or record.binding != self.connections.binding(record.owner.person, service):
            state = Label("Service changed" if service else "No longer available", "yellow")
        elif record.tokens.key_id not in self.connections.keyring.key_ids:
            state = Label("Encryption key missing", "red")
        return Row(
            namespace, name, service, state, datetime.fromtimestamp(record.connected_at, UTC)
        )


def _takes_oauth(service: ToolService) -> bool:
    return bool(service.spec.user_auth and service.spec.user_auth.oauth and not service.deleting)
