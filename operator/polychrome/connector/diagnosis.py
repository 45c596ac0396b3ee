"""Explaining a failed listing with one reason, and a message that gives the remedy.

These functions do no I/O. They never quote a response's body, which may hold a credential in a form
that redaction would miss.
"""

from http import HTTPStatus
from urllib.parse import parse_qsl, urlsplit

import httpx2
from mcp import MCPError
from mcp_types import CONNECTION_CLOSED, METHOD_NOT_FOUND, PARSE_ERROR

from polychrome.api.credentials import Headers, Redactor
from polychrome.api.errors import ServiceUnavailable
from polychrome.api.names import Reason
from polychrome.api.spec import Remote
from polychrome.api.text import excerpt, plain_url
from polychrome.catalog.limits import MAX_SCHEMA_DEPTH
from polychrome.catalog.observations import Failed
from polychrome.connector.jsonrpc import EVENT_STREAM
from polychrome.connector.sdk_transport import ResponseHead
from polychrome.net.client import SEE_LOGS
from polychrome.net.read_limits import ResponseTooLarge, Stalled


def diagnose(
    remote: Remote, headers: Headers, error: BaseException | None, response: ResponseHead | None
) -> Failed:
    """Explain `error`, given the last response. `error` is None if the check was aborted."""
    error = _first_leaf(error)
    query = Redactor(value for _, value in parse_qsl(urlsplit(remote.url).query))

    def quote(text: str) -> str:
        return excerpt(query(headers.redact(text)))

    if isinstance(error, ServiceUnavailable):
        return Failed(error.reason, str(error))
    if isinstance(error, Stalled):
        return Failed(Reason.TIMEOUT, f"its listing {error}. Check that the server is responsive.")
    if isinstance(error, ResponseTooLarge):
        remedy = "Have the server list fewer tools."
        return Failed(Reason.CATALOG_TOO_LARGE, f"the listing is {error}. {remedy}")
    if response and HTTPStatus.MULTIPLE_CHOICES <= response.status < HTTPStatus.BAD_REQUEST:
        return Failed(
            Reason.HTTP_ERROR,
            f"it redirects to {quote(plain_url(response.location))} (HTTP {response.status}). Only"
            " 307 and 308 within one origin are followed: if that URL is right, register it.",
        )
    if isinstance(error, MCPError) and response and _carries_rpc_error(response, error):
        return _protocol_failure(error.code, quote(error.message))
    if response and (
        failure := _http_failure(remote, response, authenticated=headers.hold_credential)
    ):
        return _with_proxy(failure, response)
    if isinstance(error, MCPError):
        return _protocol_failure(error.code, quote(error.message))
    return Failed(
        Reason.PROTOCOL_ERROR,
        f"the answer is not valid MCP. Check the URL's path and the transport. {SEE_LOGS}",
    )


def session_lost() -> Failed:
    return Failed(
        Reason.SESSION_LOST,
        "it did not know the session that it had just opened. If it has several replicas, give"
        " them session affinity (`sessionAffinity: ClientIP` on its Service), or run it stateless.",
    )


def is_session_loss(response: ResponseHead | None, error: BaseException | None) -> bool:
    """Return whether a 400 or 404 inside a session means that the server lost the session.

    MCP specifies 404 for an unknown session. Many servers send 400 instead, with an error message
    that mentions the session.
    """
    error = _first_leaf(error)
    explained = isinstance(error, MCPError) and response and _carries_rpc_error(response, error)
    return response is not None and (not explained or "session" in str(error).lower())


def timed_out(timeout: str, unused_stream: ResponseHead | None) -> Failed:
    """Explain a timeout.

    `unused_stream` is the response to the SSE transport's GET, if the SDK sent no message after it.
    """
    if unused_stream and unused_stream.content_type == EVENT_STREAM:
        return Failed(
            Reason.PROTOCOL_ERROR,
            "its event stream named no message endpoint on its own origin. Behind a proxy, have"
            " the server name a relative one; or try the transport streamable-http.",
        )
    return Failed(
        Reason.TIMEOUT,
        f"it gave no full listing within {timeout}. Check that the server is responsive"
        " and that no network policy drops the traffic, or raise spec.timeout.",
    )


def _first_leaf(error: BaseException | None) -> BaseException | None:
    """Unwrap an error from the exception groups of the SDK's tasks."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def _carries_rpc_error(response: ResponseHead, error: MCPError) -> bool:
    """Return whether `error` came in the body of a 400 or 404, and was not made up by the SDK."""
    return (
        response.status in (HTTPStatus.BAD_REQUEST, HTTPStatus.NOT_FOUND)
        and response.content_type == "application/json"
        and error.message not in ("Not Found", "Server returned an error response")
    )


def _http_failure(remote: Remote, response: ResponseHead, *, authenticated: bool) -> Failed | None:
    status = f"HTTP {response.status} {httpx2.codes.get_reason_phrase(response.status)}".strip()
    if response.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        remedy = (
            "Give it a credential that it accepts: check the Secret, or OAuth scopes and resource."
            if authenticated
            else "Name its token's Secret in spec.auth.bearerSecretRef, or use `add --secret`."
        )
        forbidden = response.status == HTTPStatus.FORBIDDEN
        return Failed(Reason.UNAUTHORIZED, f"it answered {status}. {remedy}", forbidden=forbidden)
    if response.status == HTTPStatus.MISDIRECTED_REQUEST:
        return Failed(
            Reason.HTTP_ERROR, f"it answered {status}. Add this host to the server's allowed hosts."
        )
    if response.status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        return Failed(Reason.HTTP_ERROR, f"it answered {status}. {SEE_LOGS}")
    if response.status == HTTPStatus.TOO_MANY_REQUESTS:
        return Failed(Reason.HTTP_ERROR, f"it answered {status}. Raise spec.checkInterval.")
    if response.status >= HTTPStatus.BAD_REQUEST:
        other = "streamable-http" if remote.transport == "sse" else "sse"
        return Failed(
            Reason.HTTP_ERROR,
            f"it answered {status}. Check the URL's path, or try the transport {other}.",
        )
    if response.content_type == "text/html" and response.status == HTTPStatus.OK:
        return web_page_failure()
    return None


def _with_proxy(failure: Failed, response: ResponseHead) -> Failed:
    """Add to the message that the status may have come from the proxy, if that is possible."""
    if not response.proxied or response.status not in (403, 502, 503, 504):
        return failure
    return Failed(
        failure.reason,
        f"HTTP {response.status} came through the proxy, and may be the proxy's own. Check that"
        " HTTP_PROXY allows this host, or add it to NO_PROXY."
        f" If it is the server's: {failure.message}",
    )


def web_page_failure() -> Failed:
    return Failed(
        Reason.PROTOCOL_ERROR,
        "this is a web page, not an MCP endpoint. Check the URL's path, which often ends in /mcp.",
    )


def _protocol_failure(code: int, message: str) -> Failed:
    if code == PARSE_ERROR and "recursion limit" in message:
        return Failed(
            Reason.CATALOG_TOO_LARGE,
            f"the listing is nested too deep to read (a schema may have {MAX_SCHEMA_DEPTH} levels)."
            " Have the server flatten its schemas.",
        )
    if code == PARSE_ERROR:
        # The parser's message quotes fragments of the body, which redaction would miss.
        problem = "the answer is not JSON-RPC. Check the URL's path."
    elif code == METHOD_NOT_FOUND:
        problem = "it does not offer tools/list. Check that this MCP server has tools."
    elif code == CONNECTION_CLOSED and message.startswith(("SSE stream", "Connection closed")):
        problem = f"it closed the stream before it answered. {SEE_LOGS}"
    else:
        problem = f'the exchange failed with error {code}, "{message}". {SEE_LOGS}'
    return Failed(Reason.PROTOCOL_ERROR, problem)
