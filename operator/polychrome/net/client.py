"""The HTTP client for every request to an address that a user chose.

It uses aiohttp, because a request then costs a third of what it does with the SDK's HTTP client.
"""

import ssl
import time
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from functools import partial
from http import HTTPStatus
from importlib.metadata import version
from typing import Any, Self
from weakref import WeakKeyDictionary

import aiohttp
from yarl import URL

from polychrome.api.errors import ServiceUnavailable
from polychrome.api.names import Reason
from polychrome.api.text import excerpt
from polychrome.net.addresses import cleartext_error, exposes_credential
from polychrome.net.egress import Egress
from polychrome.net.tls import tls_cause

SEE_LOGS = "Look at the server's logs."

USER_AGENT = f"polychrome/{version('polychrome')}"

_NO_TIMEOUT = aiohttp.ClientTimeout()
# How long to wait for one of a host's addresses before trying the next.
_FALLBACK_TIMEOUT = aiohttp.ClientTimeout(sock_connect=2.0)
_IDLE_SECONDS = 30.0
# Servers close an idle connection after two seconds at the earliest. A request that is sent just
# then may or may not have arrived, so only a repeatable one takes a connection that is older.
_SURELY_OPEN_SECONDS = 1.0
_CHUNK_BYTES = 64 * 1024
_CONNECT_ERRORS = aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError


class NotSent(ServiceUnavailable):
    """The request cannot have reached the server."""


before_sending: ContextVar[Callable[[], None]] = ContextVar("before_sending", default=lambda: None)
"""Called when this task's request has a connection, just before its first byte is sent."""


is_repeatable: ContextVar[bool] = ContextVar("is_repeatable", default=False)
"""Whether this task's requests change nothing, so that sending one twice does no harm."""

_may_be_closing: ContextVar[bool] = ContextVar("may_be_closing", default=False)
_released_at: WeakKeyDictionary[object, float] = WeakKeyDictionary()


class _IdleTooLong(Exception):
    """Makes aiohttp close a connection before anything is sent on it."""


class _Request(aiohttp.ClientRequest):
    """An aiohttp request that checks its connection's age, and calls the `before_sending` hook."""

    async def send(self, conn: aiohttp.connector.Connection) -> aiohttp.ClientResponse:
        now, protocol = time.monotonic(), conn.protocol
        _may_be_closing.set(now - _released_at.get(protocol, now) > _SURELY_OPEN_SECONDS)
        if _may_be_closing.get() and not is_repeatable.get():
            raise _IdleTooLong
        conn.add_callback(lambda: _released_at.__setitem__(protocol, time.monotonic()))
        before_sending.get()()
        return await super().send(conn)


class HTTPClient:
    """An HTTP client that applies the address guard and the proxy settings.

    Each client has its own connections and cookies, so create one for each remote of each service.
    """

    def __init__(self, egress: Egress, tls: ssl.SSLContext, *, credential: bool = True) -> None:
        """`credential` says whether the requests carry a credential."""
        self._egress = egress
        self._sends_credential = credential
        self._last_address: dict[str, str] = {}
        self._cookies: dict[str, Any] = {}
        self._http = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=tls, limit=0, keepalive_timeout=_IDLE_SECONDS),
            headers={"User-Agent": USER_AGENT},
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=_NO_TIMEOUT,
            request_class=_Request,
            read_bufsize=_CHUNK_BYTES,
            max_field_size=_CHUNK_BYTES,
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._http.close()

    async def send(
        self, method: str, url: URL, headers: Mapping[str, str], body: Any = None
    ) -> aiohttp.ClientResponse:
        """Send a request, and return the response once its headers have arrived.

        The caller must release the response. Redirects are not followed.
        """
        host = url.raw_host or ""
        proxy = None
        try:
            if proxy := self._egress.proxy_for(url):
                self._refuse_cleartext_credential(
                    url, await self._egress.check_host_for_proxy(host)
                )
                response = await self._send(method, url, headers, body, proxy=proxy)
                if not _is_proxy_refusal(response):
                    return response
                response.release()
                raise _proxy_refusal(response.status, url)
            return await self._send_directly(method, url, headers, body)
        except ServiceUnavailable as refusal:
            raise NotSent(refusal.reason, str(refusal)) from None
        except (aiohttp.ClientError, OSError) as error:
            raise _failure(error, url, proxied=proxy is not None) from None

    def is_visible_to_proxy(self, url: URL) -> bool:
        """Return whether a proxy reads requests to `url`, and so may answer them itself.

        A proxy only tunnels HTTPS.
        """
        return url.scheme == "http" and self._egress.proxy_for(url) is not None

    async def _send_directly(
        self, method: str, url: URL, headers: Mapping[str, str], body: Any
    ) -> aiohttp.ClientResponse:
        """Connect to an address that the guard allowed, without resolving the name again."""
        host = url.raw_host or ""
        # A session may exist in only one replica, so reuse the last address while it works.
        previous = self._last_address.get(host)
        if previous and (response := await self._try_address(previous, method, url, headers, body)):
            return response
        *earlier, last = addresses = await self._egress.guard.addresses(host)
        self._refuse_cleartext_credential(url, addresses)
        for address in earlier:
            if response := await self._try_address(address, method, url, headers, body):
                return response
        return await self._send(method, url, headers, body, address=last)

    def _refuse_cleartext_credential(self, url: URL, addresses: Sequence[str]) -> None:
        exposes = partial(exposes_credential, url.scheme, url.raw_host or "")
        if self._sends_credential and (
            any(map(exposes, addresses)) if addresses else exposes(None)
        ):
            raise cleartext_error()

    async def _try_address(
        self, address: str, method: str, url: URL, headers: Mapping[str, str], body: Any
    ) -> aiohttp.ClientResponse | None:
        """Send the request to `address`, or return None if no connection can be made."""
        try:
            return await self._send(
                method, url, headers, body, address=address, timeout=_FALLBACK_TIMEOUT
            )
        except _CONNECT_ERRORS as error:
            if tls_cause(error):
                raise
            return None

    async def _send(
        self,
        method: str,
        url: URL,
        headers: Mapping[str, str],
        body: Any,
        *,
        address: str | None = None,
        proxy: URL | None = None,
        timeout: aiohttp.ClientTimeout = _NO_TIMEOUT,
    ) -> aiohttp.ClientResponse:
        host, target = url.raw_host or "", url
        if address and address != host:
            target = url.with_host(address)
            headers = {**headers, "Host": url.host_port_subcomponent or ""}
        while True:
            _may_be_closing.set(False)
            try:
                response = await self._http.request(
                    method,
                    target,
                    headers=headers,
                    data=body,
                    cookies=self._cookies or None,
                    allow_redirects=False,
                    server_hostname=host if address and url.scheme == "https" else None,
                    proxy=proxy,
                    timeout=timeout,
                )
                break
            except _IdleTooLong:
                pass
            except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError):
                if not _may_be_closing.get():
                    raise
                is_repeatable.set(False)  # The one repeat takes a connection that is surely open.
        if address:
            self._last_address[host] = address
        # A load balancer may use a cookie to keep a session on one replica.
        if "Set-Cookie" in response.headers and len(self._cookies) < 50:
            self._cookies.update({name: cookie.value for name, cookie in response.cookies.items()})
        return response


async def next_chunk(response: aiohttp.ClientResponse) -> bytes:
    """Read and decompress the next chunk of the body. The chunk is empty at the end."""
    try:
        return await response.content.readany()
    except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError):
        raise _broken_connection(URL(), proxied=False) from None


def _failure(error: Exception, url: URL, *, proxied: bool) -> ServiceUnavailable:
    """Explain an aiohttp error without quoting its message, which may hold a URL or a header."""
    never_connected = isinstance(error, _CONNECT_ERRORS)
    variable = f"{url.scheme.upper()}_PROXY"
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return _proxy_refusal(error.status, url)
    if tls := tls_cause(error):
        return (NotSent if never_connected else ServiceUnavailable)(
            Reason.TLS_ERROR, _tls_problem(tls)
        )
    if isinstance(error, aiohttp.InvalidURL):
        return NotSent(Reason.UNREACHABLE, "the host name is not valid. Check its spelling.")
    if never_connected and proxied:
        return NotSent(
            Reason.UNREACHABLE,
            f"no connection could be made through the proxy. Check {variable} and NO_PROXY.",
        )
    if never_connected:
        return NotSent(
            Reason.UNREACHABLE,
            "no connection could be made. Check that the server is running and listens there.",
        )
    return _broken_connection(url, proxied=proxied)


def _is_proxy_refusal(response: aiohttp.ClientResponse) -> bool:
    headers = response.headers
    from_proxy = "X-Squid-Error" in headers or "error=" in headers.get("Proxy-Status", "")
    return response.status == HTTPStatus.PROXY_AUTHENTICATION_REQUIRED or (
        response.status == HTTPStatus.FORBIDDEN and from_proxy
    )


def _proxy_refusal(status: int, url: URL) -> NotSent:
    return NotSent(
        Reason.UNREACHABLE,
        f"the proxy answered HTTP {status}. Check the credentials in {url.scheme.upper()}_PROXY and"
        " that it allows this host, or add the host to NO_PROXY.",
    )


def _broken_connection(url: URL, *, proxied: bool) -> ServiceUnavailable:
    hint = {
        "http": "If that port speaks TLS, use https://. ",
        "https": "If it wants a client certificate, check spec.tls.clientSecretRef. ",
    }.get(url.scheme, "")
    through = " through the proxy" if proxied else ""
    return ServiceUnavailable(
        Reason.UNREACHABLE,
        f"the connection{through} ended without a whole HTTP answer. {hint}{SEE_LOGS}",
    )


def _tls_problem(error: ssl.SSLError) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return (
            f"its certificate is not trusted ({excerpt(error.verify_message).rstrip('.')})."
            " Give it a valid one for this host name, or name its CA in spec.tls.caConfigMapRef."
            " On your own machine, name the CA's file in SSL_CERT_FILE."
        )
    cause = (error.reason or "closed by the server").lower().replace("_", " ")
    remedy = (
        "Name a client certificate that it accepts in spec.tls.clientSecretRef."
        if "alert" in cause and ("certificate" in cause or "unknown ca" in cause)
        else "If that port speaks plain HTTP, use http://."
    )
    return f"the TLS handshake failed ({cause}). {remedy}"
