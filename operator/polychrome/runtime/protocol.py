"""uvicorn's HTTP/1.1 protocol, with limits on a request's size and on the time to send it."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Callable
from http import HTTPStatus
from typing import Any, cast

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

from polychrome.runtime.connections import ConnectionLimiter
from polychrome.runtime.delivery import DeliveryTracker
from polychrome.runtime.transfer import TRANSFER, Delivery

MAX_HEAD_BYTES = 64 * 1024
MAX_HEADERS = 200
MAX_PIPELINED = 16
HEAD_SECONDS = 10.0
BODY_SECONDS = 60.0

_OVERHEAD_PER_HEADER = 160
_HEAD_TOO_LARGE = (
    HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE,
    f"A request may have {MAX_HEADERS} headers, of {MAX_HEAD_BYTES // 1024} KiB with its URL.",
)


class _Refused(Exception):
    """Raised in a parser callback to stop parsing a request that is refused."""


class HTTPConnection(HttpToolsProtocol):
    """One client's connection. It exists from the accept, before any TLS handshake."""

    def __init__(self, connections: ConnectionLimiter, **uvicorn_options: Any) -> None:
        super().__init__(**uvicorn_options)
        self.opening: asyncio.Task[Any] | None = None
        self._limiter = connections
        self._transfers: deque[_Transfer] = deque()
        self._deadline = time.monotonic() + HEAD_SECONDS
        self._in_body = False
        self._closing = False
        self._head_bytes = 0
        """The bytes received since the end of the last headers, request or piece of a body."""
        self._refusal = HTTPStatus.BAD_REQUEST, "This is not a valid HTTP request."

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.deliveries = DeliveryTracker(transport)
        self._limiter.refund(self)  # Refund the charge for the TLS handshake.

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._unset_keepalive_if_required()
        self._limiter.remove(self)
        self.deliveries.on_closed(exc)
        while self._transfers:
            self._transfers.popleft().fail()

    def eof_received(self) -> None:
        self.deliveries.poll()

    def data_received(self, data: bytes) -> None:
        if self._closing:
            return
        if self._deadline == math.inf:
            self._deadline = time.monotonic() + HEAD_SECONDS
        self._head_bytes += len(data)
        self._unset_keepalive_if_required()
        self._parse(data)
        # The parser buffers a header, a trailer or a chunk extension of any length.
        if self._head_bytes > MAX_HEAD_BYTES:
            self._refuse(*_HEAD_TOO_LARGE)
        elif self._is_buffering():
            self._limiter.charge(self, len(data) + _OVERHEAD_PER_HEADER * len(self.headers or ()))

    def _parse(self, data: bytes) -> None:
        while data:
            try:
                self.parser.feed_data(data)
                break
            except httptools.HttpParserError:
                self._refuse(*self._refusal)
                break
            except httptools.HttpParserUpgrade as upgrade:
                # Java's client offers HTTP/2 with an Upgrade header, and the parser would skip the
                # body. Parse the request again without that header.
                data = self._head_without_upgrade() + data[upgrade.args[0] :]
                self.parser = httptools.HttpRequestParser(self)

    def _head_without_upgrade(self) -> bytes:
        version = self.parser.get_http_version().encode()
        first = b"%b %b HTTP/%b" % (self.parser.get_method(), self.url, version)
        kept = (b"%b: %b" % pair for pair in self.headers if pair[0] != b"upgrade")
        return b"\r\n".join([first, *kept, b"", b""])

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self.deliveries.on_next_request()
        self._deadline = min(self._deadline, time.monotonic() + HEAD_SECONDS)

    def on_header(self, name: bytes, value: bytes) -> None:
        if len(self.headers) >= MAX_HEADERS:
            self._stop_parsing(*_HEAD_TOO_LARGE)
        if not self._in_body:  # A trailer must not be treated as a header.
            super().on_header(name, value)

    def on_headers_complete(self) -> None:
        if self._head_bytes > MAX_HEAD_BYTES and self._head_size() > MAX_HEAD_BYTES:
            self._stop_parsing(*_HEAD_TOO_LARGE)
        if len(self._transfers) >= MAX_PIPELINED:
            self._stop_parsing(
                HTTPStatus.TOO_MANY_REQUESTS,
                f"A connection may have {MAX_PIPELINED} requests unanswered.",
            )
        if self.parser.get_method() == b"CONNECT":
            self._stop_parsing(HTTPStatus.METHOD_NOT_ALLOWED, "This server is not a proxy.")
        if self.parser.should_upgrade():
            return
        super().on_headers_complete()
        self._transfers.append(_Transfer(self, self._limiter, self.cycle))
        cast(dict[str, Any], self.scope)[TRANSFER] = self._transfers[-1]
        self._in_body, self._head_bytes = True, 0
        self._deadline = time.monotonic() + BODY_SECONDS

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        if self.parser.should_upgrade():
            return
        self._in_body, self._head_bytes, self._deadline = False, 0, math.inf
        super().on_message_complete()

    def on_response_complete(self) -> None:
        if self._transfers and (on_delivery := self._transfers.popleft().finish()):
            self.deliveries.add(on_delivery)
        if not self._transfers:
            self._limiter.refund(self)
        super().on_response_complete()

    def close_once_delivered(self) -> None:
        self._closing = True
        self.deliveries.close_when_acknowledged()

    def abort(self) -> None:
        if self.transport:
            self.deliveries.abort()
        elif self.opening:
            self.opening.cancel()

    def check_deadline(self) -> None:
        if time.monotonic() < self._deadline:
            return
        if not self.transport or self.transport.is_closing():
            self.abort()
        elif self._transfers and not self._in_body:
            # The request is queued behind another request.
            self._deadline = time.monotonic() + HEAD_SECONDS
        else:
            self._refuse(
                HTTPStatus.REQUEST_TIMEOUT,
                f"A request's headers must arrive within {HEAD_SECONDS:g}s, and its body within"
                f" {BODY_SECONDS:g}s.",
            )

    def _is_buffering(self) -> bool:
        """Return whether incoming bytes are being buffered for a caller that is not identified."""
        if not self._in_body and self._deadline < math.inf:
            return True
        return bool(self._transfers) and not self._transfers[-1].identified

    def _head_size(self) -> int:
        return len(self.url) + sum(len(name) + len(value) for name, value in self.headers)

    def _stop_parsing(self, status: HTTPStatus, message: str) -> None:
        self._refusal = status, message
        raise _Refused

    def _refuse(self, status: HTTPStatus, message: str) -> None:
        """Send an error response if that is safe, and close the connection."""
        if self.transport.is_closing():
            return
        # Respond only if the client cannot mistake this for the response to an earlier request.
        unanswered = self._in_body and not self.cycle.response_started
        if len(self._transfers) == unanswered and (unanswered or not self._in_body):
            self.transport.write(
                f"HTTP/1.1 {status.value} {status.phrase}\r\nconnection: close\r\n"
                f"content-type: text/plain\r\ncontent-length: {len(message) + 1}\r\n\r\n"
                f"{message}\n".encode()
            )
        self._closing, self._deadline = True, time.monotonic() + HEAD_SECONDS
        self.transport.close()


class _Transfer:
    """The Transfer of one request on an HTTPConnection. uvicorn writes the response through it."""

    __slots__ = ("_connection", "_cycle", "_head", "_limiter", "identified", "on_delivery", "work")

    def __init__(
        self,
        connection: HTTPConnection,
        connections: ConnectionLimiter,
        cycle: RequestResponseCycle,
    ) -> None:
        self.work: asyncio.Task[Any] | None = None
        self.on_delivery: Callable[[Delivery], None] | None = None
        self.identified = False
        self._connection = connection
        self._limiter = connections
        self._cycle: RequestResponseCycle | None = cycle
        self._head: bytes | None = None
        """The response's head while it waits for the body, and then empty."""
        cycle.transport = cast(asyncio.Transport, self)

    def identify(self, caller: str) -> None:
        self.identified = True
        self._limiter.identify(self._connection, caller)

    def watch(self, on_delivery: Callable[[Delivery], None]) -> None:
        if self._cycle is None:
            return on_delivery(Delivery.MISSED)
        self.on_delivery = on_delivery
        return None

    def abort(self) -> None:
        self._connection.abort()

    def finish(self) -> Callable[[Delivery], None] | None:
        """Return the delivery callback, and drop the reference to uvicorn's request.

        The reference forms a cycle, which would keep the request in memory until a collection.
        """
        self._cycle = None
        return self.on_delivery

    def fail(self) -> None:
        if self._cycle:  # uvicorn notifies only the last request of a connection.
            self._cycle.disconnected = True
            self._cycle.message_event.set()
        if on_delivery := self.finish():
            on_delivery(Delivery.MISSED)

    def write(self, data: bytes) -> None:
        # Sending the head and the body together saves a packet, and one wake-up of the client.
        if self._is_head_before_body():
            self._head = data
            return
        pieces, self._head = (self._head, data) if self._head else (data,), b""
        if self.on_delivery:
            self._connection.deliveries.before_write(sum(map(len, pieces)))
        self._connection.transport.writelines(pieces)

    def is_closing(self) -> bool:
        return self._connection.transport.is_closing()

    def close(self) -> None:
        """If the connection closed at once, nothing could tell whether the response arrived."""
        if self.on_delivery and self._cycle and self._cycle.response_complete:
            self._connection.close_once_delivered()
        else:
            self._connection.transport.close()

    def _is_head_before_body(self) -> bool:
        cycle = self._cycle
        has_body = cycle and cycle.expected_content_length and cycle.scope["method"] == "POST"
        return self._head is None and bool(has_body)
