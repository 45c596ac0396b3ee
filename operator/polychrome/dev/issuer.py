"""A throwaway OpenID Connect issuer with one person, so that `polychrome dev` has a sign-in.

It asks for no password. A browser must instead bring the secret that `polychrome dev` printed,
which keeps out the machine's other users. The OAuth endpoints are the MCP SDK's.
"""

import os
import secrets
import sys
import time
from http import HTTPStatus
from typing import Any

import jwt
import uvicorn
from cryptography.hazmat.primitives.asymmetric import ec
from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    AuthorizationParams,
    OAuthAuthorizationServerProvider,
    RefreshToken,
    construct_redirect_uri,
)
from mcp.server.auth.routes import AUTHORIZATION_PATH, build_metadata, create_auth_routes
from mcp.server.auth.settings import ClientRegistrationOptions, RevocationOptions
from mcp.shared.auth import InvalidRedirectUriError, OAuthClientInformationFull, OAuthToken
from pydantic import AnyHttpUrl, AnyUrl
from starlette.applications import Starlette
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from polychrome.api.defaults import OIDC_SCOPES
from polychrome.api.hosts import is_loopback

SECRET_VARIABLE = "ISSUER_SECRET"
CLIENT_ID = "polychrome-dev"
AUDIENCE = "polychrome-dev-gateway"
PERSON = "you@polychrome.invalid"

_COOKIE = "polychrome-dev-issuer"
_TOKEN_SECONDS = 600


class _Client(OAuthClientInformationFull):
    """The one public client. Any program on this machine may be its redirect target."""

    def validate_redirect_uri(self, redirect_uri: AnyUrl | None) -> AnyUrl:
        if redirect_uri is None or not is_loopback(redirect_uri.host or ""):
            raise InvalidRedirectUriError("The redirect URI must be on a loopback address.")
        return redirect_uri


class _Provider(OAuthAuthorizationServerProvider[AuthorizationCode, RefreshToken, AccessToken]):
    """Issues codes and tokens for PERSON, and keeps them in memory."""

    def __init__(self, issuer: str) -> None:
        self.key = ec.generate_private_key(ec.SECP256R1())
        self._issuer = issuer
        self._codes: dict[str, AuthorizationCode] = {}
        self._refresh_tokens: dict[str, RefreshToken] = {}

    async def get_client(self, client_id: str) -> OAuthClientInformationFull | None:
        client = _Client(
            client_id=CLIENT_ID,
            redirect_uris=None,
            token_endpoint_auth_method="none",
            scope=" ".join([*OIDC_SCOPES, "offline_access"]),
        )
        return client if client_id == CLIENT_ID else None

    async def authorize(self, client: Any, params: AuthorizationParams) -> str:
        code = AuthorizationCode(
            **params.model_dump(exclude={"state", "scopes"}),
            code=secrets.token_urlsafe(),
            scopes=params.scopes or [],
            client_id=CLIENT_ID,
            expires_at=time.time() + 60,
        )
        self._codes[code.code] = code
        return construct_redirect_uri(str(params.redirect_uri), code=code.code, state=params.state)

    async def load_authorization_code(
        self, client: Any, authorization_code: str
    ) -> AuthorizationCode | None:
        return self._codes.pop(authorization_code, None)

    async def exchange_authorization_code(
        self, client: Any, authorization_code: AuthorizationCode
    ) -> OAuthToken:
        refresh = RefreshToken(
            token=secrets.token_urlsafe(), client_id=CLIENT_ID, scopes=authorization_code.scopes
        )
        self._refresh_tokens[refresh.token] = refresh
        return await self.exchange_refresh_token(client, refresh, refresh.scopes)

    async def load_refresh_token(self, client: Any, refresh_token: str) -> RefreshToken | None:
        return self._refresh_tokens.get(refresh_token)

    async def exchange_refresh_token(
        self, client: Any, refresh_token: RefreshToken, scopes: list[str]
    ) -> OAuthToken:
        expires = int(time.time()) + _TOKEN_SECONDS
        claims = {"iss": self._issuer, "aud": AUDIENCE, "email": PERSON, "exp": expires}
        token = jwt.encode(claims, self.key, "ES256", headers={"typ": "at+jwt"})
        return OAuthToken(
            access_token=token, expires_in=_TOKEN_SECONDS, refresh_token=refresh_token.token
        )

    async def load_access_token(self, token: str) -> None:
        """Access tokens are not kept, and so cannot be revoked."""

    async def register_client(self, client_info: Any) -> None:
        """Never called: registration has no route."""

    async def revoke_token(self, token: AccessToken | RefreshToken) -> None:
        self._refresh_tokens.pop(token.token, None)


def application(issuer: str, secret: str) -> ASGIApp:
    provider, url = _Provider(issuer), AnyHttpUrl(issuer)
    revocation = RevocationOptions(enabled=True)
    metadata = build_metadata(url, None, ClientRegistrationOptions(), revocation)
    documents = {
        "/.well-known/openid-configuration": metadata.model_dump(mode="json", exclude_none=True)
        | {"issuer": issuer, "jwks_uri": f"{issuer}keys"},
        "/keys": {"keys": [jwt.algorithms.ECAlgorithm.to_jwk(provider.key.public_key(), True)]},
    }

    async def require_secret(request: Request, call_next: RequestResponseEndpoint) -> Response:
        if request.url.path != AUTHORIZATION_PATH:
            return await call_next(request)
        offered = request.query_params.get("login_hint"), request.cookies.get(_COOKIE)
        if not any(secrets.compare_digest((e or "").encode(), secret.encode()) for e in offered):
            advice = (
                "This browser is not signed in. Open the console's address that `polychrome dev`"
                " printed, and then this link again.\n"
            )
            return PlainTextResponse(advice, HTTPStatus.FORBIDDEN)
        response = await call_next(request)
        response.set_cookie(_COOKIE, secret, path=AUTHORIZATION_PATH, httponly=True)
        return response

    routes = create_auth_routes(provider, url, revocation_options=revocation)
    routes += [Route(path, JSONResponse(document)) for path, document in documents.items()]
    return BaseHTTPMiddleware(Starlette(routes=routes), require_secret)


if __name__ == "__main__":
    port = int(sys.argv[1])
    app = application(f"http://localhost:{port}/", os.environ[SECRET_VARIABLE])
    uvicorn.run(app, host="127.0.0.1", port=port, access_log=False, lifespan="off")
