"""The HTTP response to one JSON-RPC request."""

import asyncio

import anyio
import msgspec
from mcp_types import INTERNAL_ERROR
from starlette.types import Message, Send

from polychrome.api.model import Json
from polychrome.connector.jsonrpc import EVENT_STREAM, JSON, Envelope

_EVENT = b"event: message\r\ndata: %b\r\n\r\n"
_UNBUFFERED = [(b"cache-control", b"no-cache, no-transform"), (b"x-accel-buffering", b"no")]
_STOPPED = {
    "error": {"code": INTERNAL_ERROR, "message": "The gateway stopped. The call may have run."}
}


class Reply:
    """One response. It is JSON unless progress may come, as clients limit an SSE event's size.

    The answer and the end of the response are sent together. A client that closed between the two
    would reset the connection, and the answer would count as missed.
    """

    def __init__(self, send: Send, id: int | str, *, may_stream: bool) -> None:
        self._send = send
        self._id = id
        self._may_stream = may_stream
        self._begun = False
        self._ended = False
        self._passthrough = False
        self._pinging: asyncio.Task[None] | None = None

    def ping(self) -> None:
        """Send filler, so that no proxy times the response out. JSON may start with whitespace."""
        if self._pinging is None or self._pinging.done():
            ping = b": ping\r\n\r\n" if self._may_stream else b"\n"
            self._pinging = asyncio.create_task(self._send_interim(ping))

    async def notify(self, method: str, params: Json) -> None:
        await self._notify(
            msgspec.json.encode({"jsonrpc": "2.0", "method": method, "params": params})
        )

    async def end(self, outcome: Json) -> None:
        """Send `outcome`, which has a `result` or an `error`. Later calls do nothing."""
        if not self._ended:
            await self._end(msgspec.json.encode({"jsonrpc": "2.0", "id": self._id, **outcome}))

    async def end_stream(self) -> None:
        """End a response that answers no request, and had only notifications."""
        await self._send_interim(b"")
        self._ended = True
        await self._send({"type": "http.response.body"})

    async def cut_short(self) -> None:
        """Answer at shutdown. No answer would be an HTTP 500, which a proxy might retry."""
        with anyio.move_on_after(1):
            await self.end(_STOPPED)

    async def relay(self, message: Message) -> None:
        """Forward an ASGI message that the SDK wrote. In a stream, each is one event."""
        if message["type"] == "http.response.start":
            kind = dict(message["headers"]).get(b"content-type", b"")
            self._passthrough = self._ended = not kind.startswith(EVENT_STREAM.encode())
        if self._passthrough:
            return await self._send(message)
        event: bytes = message.get("body", b"")
        if event.startswith(b":"):
            self.ping()
        elif data := event.partition(b"data: ")[2].rstrip():
            is_answer = not msgspec.json.decode(data, type=Envelope).method
            await (self._end if is_answer else self._notify)(data)
        return None

    async def _notify(self, data: bytes) -> None:
        if self._may_stream:
            await self._send_interim(_EVENT % data)

    async def _end(self, body: bytes) -> None:
        self._ended = True
        if not self._begun:
            await self._begin(JSON, [(b"content-length", b"%d" % len(body))])
        elif self._may_stream:
            body = _EVENT % body
        await self._send({"type": "http.response.body", "body": body})

    async def _send_interim(self, body: bytes) -> None:
        if not (self._begun or self._ended):
            self._begun = True
            await self._begin(EVENT_STREAM if self._may_stream else JSON, _UNBUFFERED)
        if not self._ended:
            await self._send({"type": "http.response.body", "body": body, "more_body": True})

    async def _begin(self, kind: str, headers: list[tuple[bytes, bytes]]) -> None:
        headers = [(b"content-type", kind.encode()), *headers]
        await self._send({"type": "http.response.start", "status": 200, "headers": headers})
