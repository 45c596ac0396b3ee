"""Signing in to the hosted console, and out of it."""

import re
import secrets
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from urllib.parse import quote, unquote

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from polychrome.api.names import CONSOLE_PATH
from polychrome.auth.errors import AuthenticationError, AuthenticationUnavailable, SignInFailed
from polychrome.auth.oidc_client import SIGN_IN_SECONDS, Authorization
from polychrome.auth.people import OIDCAuthenticator
from polychrome.calls.request import Caller
from polychrome.console.rendering import page, redirect
from polychrome.ledger import console_sessions
from polychrome.ledger.store import Ledger

_SESSION = "session"
_MAX_BEGUN = 5
_PAGE = re.compile(r"([-a-z0-9][-.a-z0-9]*/)*([-a-z0-9][-.a-z0-9]*)?(\?[!-~]{0,1000})?")


def return_path(wanted: str) -> str:
    """Return `wanted` if it is a path within the console, and otherwise the console's root."""
    is_page = len(wanted) < 1500 and _PAGE.fullmatch(wanted) and not wanted.startswith("sign")
    return wanted if is_page else ""


@dataclass(frozen=True)
class SignIn:
    """The sign-in pages, and the session cookie that they make.

    A sign-in that has begun is kept in a cookie too. So any replica can finish it, only the same
    browser can, and a visitor who never signs in stores nothing.
    """

    people: OIDCAuthenticator
    ledger: Ledger

    def has_cookie(self, request: Request) -> bool:
        return self._name(_SESSION) in request.cookies

    async def person(self, request: Request) -> Caller | None:
        if not (cookie := request.cookies.get(self._name(_SESSION))):
            return None
        return await self.ledger.read(partial(console_sessions.find, cookie=cookie))

    async def start(self, request: Request) -> Response:
        query = request.query_params
        path = return_path(query.get("next", ""))
        try:
            # Ask the issuer now: if it is down, this page can say so, and the issuer's cannot.
            client = self.people.client(await self.people.issuer.refresh())
            url, begun = await client.start(
                self._callback_url,
                prompt="login" if "again" in query else None,
                login_hint=query.get("login_hint"),
            )
        except AuthenticationError as error:
            return await _failure(request, error, path)
        response = RedirectResponse(url, HTTPStatus.SEE_OTHER)
        # Several tabs may sign in at once, but their cookies must not outgrow a request's headers.
        is_begun = re.compile(self._name(r"begun-[-\w]+"), re.ASCII).fullmatch
        for name in list(filter(is_begun, request.cookies))[:-_MAX_BEGUN]:
            self._set_cookie(response, name.removeprefix(self._name("")), "", 0)
        kept = ".".join([*begun, quote(path, safe="")])
        self._set_cookie(response, f"begun-{begun.state[:12]}", kept, SIGN_IN_SECONDS)
        return response

    async def finish(self, request: Request) -> Response:
        name = f"begun-{request.query_params.get('state', '')[:12]}"
        begun, path = _parse_begun(request.cookies.get(self._name(name), ""))
        try:
            if begun is None:
                raise SignInFailed(
                    "This sign-in was begun in another browser, was already used, or took too long."
                )
            person = await self._redeem(begun, request.url.query)
        except AuthenticationError as error:
            return await _failure(request, error, path)
        await self._end_session(request)
        cookie = secrets.token_urlsafe(32)
        await self.ledger.write(partial(console_sessions.add, cookie=cookie, person=person))
        response = redirect(request, path)
        self._set_cookie(response, _SESSION, cookie, None)
        self._set_cookie(response, name, "", 0)
        return response

    async def sign_out(self, request: Request) -> Response:
        await self._end_session(request)
        response = redirect(request, "signed-out")
        self._set_cookie(response, _SESSION, "", 0)
        return response

    async def _redeem(self, begun: Authorization, query: str) -> Caller:
        """The access token names the person, so that the console and a call agree on who it is."""
        client = self.people.client(await self.people.issuer.metadata())
        tokens = await client.finish(self._callback_url, begun, query)
        return await self.people.person(tokens.access_token)

    async def _end_session(self, request: Request) -> None:
        if cookie := request.cookies.get(self._name(_SESSION)):
            await self.ledger.write(partial(console_sessions.remove, cookie=cookie))

    @property
    def _callback_url(self) -> str:
        return f"{self.people.settings.public_url}{CONSOLE_PATH}/callback"

    @property
    def _is_https(self) -> bool:
        return self.people.settings.public_url.startswith("https:")

    def _name(self, cookie: str) -> str:
        # With this prefix, a browser lets no other host of the domain set the cookie.
        return f"{'__Host-' * self._is_https}polychrome-{cookie}"

    def _set_cookie(self, response: Response, name: str, value: str, seconds: int | None) -> None:
        response.set_cookie(
            self._name(name), value, seconds, secure=self._is_https, httponly=True, samesite="lax"
        )


def _parse_begun(cookie: str) -> tuple[Authorization | None, str]:
    match cookie.split(".", 2):
        case [state, verifier, path]:
            return Authorization(state, verifier), return_path(unquote(path))
    return None, ""


async def _failure(request: Request, error: AuthenticationError, path: str) -> Response:
    is_outage = isinstance(error, AuthenticationUnavailable)
    status = HTTPStatus.SERVICE_UNAVAILABLE if is_outage else HTTPStatus.FORBIDDEN
    title = "Signing in did not work"
    return await page(request, "signed_out", status, title=title, message=str(error), next=path)
