"""MCP sessions over streamable HTTP, in a protocol version that the SDK has negotiated.

The SDK's client is not used for calls, for three reasons. It cannot tell whether a failed request
was sent. It follows a redirect by sending the call again. And it spends ten times as long on its
own tasks and streams as on the request.
"""

import asyncio
import itertools
from collections.abc import Callable, Mapping
from contextlib import suppress
from http import HTTPStatus
from importlib.metadata import version
from typing import Any

import aiohttp
import anyio
from pydantic_core import to_json
from yarl import URL

from polychrome.api.errors import ServiceUnavailable
from polychrome.api.model import Json
from polychrome.catalog.limits import KIB, MIB
from polychrome.connector.jsonrpc import (
    EVENT_STREAM,
    HTTPStatusError,
    ProtocolError,
    is_reply,
    parse_event,
    parse_message,
)
from polychrome.connector.progress import OnProgress, ProgressReporter, ProgressTokens
from polychrome.connector.protocol import (
    CLIENT_CAPABILITIES_META_KEY,
    CLIENT_INFO_META_KEY,
    LATEST_HANDSHAKE_VERSION,
    MCP_METHOD_HEADER,
    MCP_PROTOCOL_VERSION_HEADER,
    METHOD_NOT_FOUND,
    MODERN_PROTOCOL_VERSIONS,
    PROTOCOL_VERSION_META_KEY,
)
from polychrome.net.client import HTTPClient
from polychrome.net.read_limits import ReadLimit, ResponseTooLarge

CLIENT_INFO = {"name": "polychrome", "version": version("polychrome")}
SESSION_HEADER = "mcp-session-id"
MAX_REDIRECTS = 5
FAILURES = (ProtocolError, ResponseTooLarge, ServiceUnavailable)

_JSON_RPC_HEADERS = {
    "Accept": f"application/json, {EVENT_STREAM}",
    "Content-Type": "application/json",
}
_METHOD_PRESERVING_REDIRECTS = (HTTPStatus.TEMPORARY_REDIRECT, HTTPStatus.PERMANENT_REDIRECT)
_BEST_EFFORT_SECONDS = 1.0
_PROBE_SECONDS = 5.0
_LINGER_SECONDS = 0.5


class Session:
    """A session with one MCP server, which concurrent calls can share."""

    def __init__(
        self, http_client: HTTPClient, url: str, protocol: str, headers: Mapping[str, str]
    ) -> None:
        self.headers = headers
        """The service's headers. They may be replaced during the session, to renew a credential."""
        self.modern = protocol in MODERN_PROTOCOL_VERSIONS
        """Whether the server speaks MCP 2026-07-28, which has no handshake."""
        self.on_list_changed: Callable[[], None] = lambda: None
        self._http_client = http_client
        self._url = URL(url)
        self._protocol = protocol
        self._protocol_headers = dict(_JSON_RPC_HEADERS)
        self._ids = itertools.count(1)
        self._progress_tokens = ProgressTokens()
        self._reporters: dict[object, ProgressReporter] = {}
        self._lingering: dict[aiohttp.ClientResponse, asyncio.TimerHandle] = {}

    async def open(self, read_limit: ReadLimit) -> Json | None:
        """Perform the `initialize` handshake, if the protocol has one, and return its result."""
        if self.modern:
            return None
        params = {"protocolVersion": LATEST_HANDSHAKE_VERSION, "capabilities": {}}
        result = await self.request("initialize", params | {"clientInfo": CLIENT_INFO}, read_limit)
        if result.get("protocolVersion") != self._protocol:
            raise ProtocolError
        self._protocol_headers[MCP_PROTOCOL_VERSION_HEADER] = self._protocol
        self._release(await self._post({"method": "notifications/initialized"}))
        return result

    async def request(self, method: str, params: Json, read_limit: ReadLimit) -> Json:
        """Send a request and return its result. An error reply raises ProtocolError."""
        reply = await self.exchange(self.message(method, params), read_limit)
        if "result" not in reply:
            raise ProtocolError
        return dict(reply["result"])

    def message(self, method: str, params: Json, *, with_progress: bool = False) -> Json:
        """Build a request with a new ID."""
        request_id = next(self._ids)
        meta = dict(params.get("_meta", {}))
        if with_progress:
            meta["progressToken"] = self._progress_tokens.for_request(request_id)
        if self.modern:
            meta[PROTOCOL_VERSION_META_KEY] = self._protocol
            meta |= {CLIENT_INFO_META_KEY: CLIENT_INFO, CLIENT_CAPABILITIES_META_KEY: {}}
        return {
            "id": request_id,
            "method": method,
            "params": params | {"_meta": meta} if meta else params,
        }

    async def exchange(
        self,
        message: Json,
        read_limit: ReadLimit,
        headers: Mapping[str, str] | None = None,
        on_progress: OnProgress | None = None,
    ) -> Json:
        """Send `message` once and return the reply, which has a `result` or an `error`."""
        if on_progress is None:
            return await self._exchange(message, read_limit, headers)
        self._reporters[message["id"]] = ProgressReporter(on_progress)
        try:
            return await self._exchange(message, read_limit, headers)
        finally:
            self._reporters.pop(message["id"]).close()

    async def _exchange(
        self, message: Json, read_limit: ReadLimit, headers: Mapping[str, str] | None
    ) -> Json:
        response = await self._post(message, headers)
        if message["method"] == "initialize" and (session := response.headers.get(SESSION_HEADER)):
            self._protocol_headers[SESSION_HEADER] = session
        if response.content_type == EVENT_STREAM:
            return await self._read_stream(response, message["id"], read_limit)
        async with response:
            reply = await parse_message(await read_limit.read(response), read_limit)
        if not (is_reply(reply) and reply.get("id") in (message["id"], None)):
            raise ProtocolError
        return reply

    async def rejects_listing_with(self, status: int) -> bool:
        """Return whether a harmless `tools/list` request also gets this HTTP status."""
        with anyio.move_on_after(_PROBE_SECONDS):
            try:
                self._release(await self._post(self.message("tools/list", {}), follow=False))
            except HTTPStatusError as refusal:
                return refusal.status == status
            except FAILURES:
                pass
        return False

    async def listen(self) -> bool:
        """Handle the server's notifications until their stream ends. Return whether it broke."""
        read_limit = ReadLimit(MIB)
        try:
            if self.modern:
                wanted = {"notifications": {"toolsListChanged": True}}
                response = await self._post(self.message("subscriptions/listen", wanted))
            else:
                response = await self._get({})
        except FAILURES:
            return False
        from polychrome.connector.event_stream import EventStream  # It is slow to import.

        try:
            async with response, EventStream(response, read_limit) as events:
                async for event in events:
                    read_limit.used = 0
                    await self._handle_server_message(await parse_event(event, read_limit))
        except FAILURES:
            return True
        return False

    async def cancel_request(self, message: Json) -> None:
        """Ask the server to cancel a request. In MCP 2026-07-28, disconnecting has done that."""
        if not self.modern:
            await self._send_best_effort(
                {"method": "notifications/cancelled", "params": {"requestId": message["id"]}}
            )

    async def close(self) -> None:
        """End the server's session, if it opened one. This is brief, and runs even if cancelled."""
        for response in list(self._lingering):
            self._release_lingering(response)
        if SESSION_HEADER in self._protocol_headers:
            await terminate_session(
                self._http_client, self._url, {**self.headers, **self._protocol_headers}
            )

    async def _read_stream(
        self, response: aiohttp.ClientResponse, request_id: int, read_limit: ReadLimit
    ) -> Json:
        """Read events until the reply comes, and resume the stream if it ends before that."""
        from polychrome.connector.event_stream import EventStream  # It is slow to import.

        last_id, pause = "", 1.0
        while True:
            try:
                async with EventStream(response, read_limit) as events:
                    async for event in events:
                        last_id = event.id or last_id
                        pause = event.retry / 1000 if event.retry else pause
                        message = await parse_event(event, read_limit)
                        if is_reply(message) and message.get("id") in (request_id, None):
                            self._release(response)
                            return message
                        await self._handle_server_message(message, current_request=request_id)
            except ServiceUnavailable:
                pass
            finally:
                if response not in self._lingering:
                    response.release()
            if self.modern or not (last_id.isascii() and last_id.isprintable() and last_id):
                raise ProtocolError
            # This asks for the rest of the stream. It does not send the request again.
            await asyncio.sleep(max(pause, 0.1))
            try:
                response = await self._get({"Last-Event-ID": last_id})
            except FAILURES:
                raise ProtocolError from None

    async def _handle_server_message(
        self, message: Json, current_request: int | None = None
    ) -> None:
        match message:
            case {"method": "ping", "id": request_id}:
                await self._send_best_effort({"id": request_id, "result": {}})
            case {"method": _, "id": request_id}:
                refusal = {"code": METHOD_NOT_FOUND, "message": "Method not found"}
                await self._send_best_effort({"id": request_id, "error": refusal})
            case {"method": "notifications/tools/list_changed"}:
                self.on_list_changed()
            case _ if reporter := self._reporters.get(
                request := self._progress_tokens.request_id_of(message)
            ):
                if request == current_request:
                    await reporter.report(message["params"])
                else:  # Many servers send progress on the stream that `listen` reads.
                    reporter.report_later(message["params"])

    async def _send_best_effort(self, message: Json) -> None:
        """Send a message and ignore a failure, which must not fail the request in progress."""
        with anyio.move_on_after(_BEST_EFFORT_SECONDS), suppress(*FAILURES):
            self._release(await self._post(message))

    async def _get(self, headers: Mapping[str, str]) -> aiohttp.ClientResponse:
        sent = {**self.headers, **self._protocol_headers, **headers, "Accept": EVENT_STREAM}
        response = await self._http_client.send("GET", self._url, sent)
        if response.status != HTTPStatus.OK or response.content_type != EVENT_STREAM:
            response.release()
            raise ProtocolError
        return response

    async def _post(
        self, message: Json, headers: Mapping[str, str] | None = None, *, follow: bool = True
    ) -> aiohttp.ClientResponse:
        """Send a message, and follow redirects within the origin unless it is a `tools/call`."""
        method, body = message.get("method"), to_json({"jsonrpc": "2.0", **message})
        sent = {**self.headers, **self._protocol_headers, **(headers or {})}
        if self.modern and method:
            sent |= {MCP_PROTOCOL_VERSION_HEADER: self._protocol, MCP_METHOD_HEADER: method}
        for redirects in itertools.count():
            response = await self._http_client.send("POST", self._url, sent, body)
            if response.status < HTTPStatus.MULTIPLE_CHOICES:
                break
            async with response:
                target = redirect_target(self._url, response)
                if not (target and follow) or method == "tools/call" or redirects == MAX_REDIRECTS:
                    raise await _status_error(response, in_session=SESSION_HEADER in sent)
            self._url = target
        return response

    def _release(self, response: aiohttp.ClientResponse) -> None:
        """Release a response, after a short wait if its body has not ended.

        A stream often ends just after its last event. Releasing it earlier would close the
        connection instead of returning it to the pool.
        """
        if response.content.is_eof():
            response.release()
        else:
            later = asyncio.get_running_loop().call_later
            self._lingering[response] = later(_LINGER_SECONDS, self._release_lingering, response)

    def _release_lingering(self, response: aiohttp.ClientResponse) -> None:
        self._lingering.pop(response).cancel()
        response.release()


async def terminate_session(http_client: HTTPClient, url: URL, headers: Mapping[str, str]) -> None:
    with anyio.move_on_after(_BEST_EFFORT_SECONDS, shield=True), suppress(ServiceUnavailable):
        (await http_client.send("DELETE", url, headers)).release()


async def _status_error(response: aiohttp.ClientResponse, *, in_session: bool) -> HTTPStatusError:
    error: Any = None
    if response.content_type == "application/json":
        with suppress(*FAILURES):
            read_limit = ReadLimit(64 * KIB)
            error = (await parse_message(await read_limit.read(response), read_limit)).get("error")
    lost = in_session and response.status == HTTPStatus.NOT_FOUND
    return HTTPStatusError(
        response.status, error if isinstance(error, dict) else None, session_lost=lost
    )


def redirect_target(url: URL, response: aiohttp.ClientResponse) -> URL | None:
    """Return the target of a 307 or 308 redirect, if it is on the same origin."""
    if response.status in _METHOD_PRESERVING_REDIRECTS and "Location" in response.headers:
        return resolve_same_origin(url, response.headers["Location"])
    return None


def resolve_same_origin(url: URL, reference: str) -> URL | None:
    """Resolve `reference` against `url`. Return None if `url`'s credential must not go there."""
    with suppress(ValueError):
        target = url.join(URL(reference))
        if target.origin() == url.origin() and not target.user:
            return target
    return None
