"""MCP sessions over the older HTTP+SSE transport."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

import aiohttp

from polychrome.api.model import Json
from polychrome.api.names import Reason
from polychrome.api.spec import Remote
from polychrome.catalog.limits import MIB
from polychrome.connector.event_stream import EventStream
from polychrome.connector.jsonrpc import (
    EVENT_STREAM,
    HTTPStatusError,
    ProtocolError,
    is_reply,
    parse_event,
)
from polychrome.connector.session import (
    FAILURES,
    MAX_REDIRECTS,
    Session,
    redirect_target,
    resolve_same_origin,
)
from polychrome.net.client import HTTPClient, NotSent
from polychrome.net.read_limits import ReadLimit, ResponseTooLarge
from polychrome.runtime.memory import Reservation
from polychrome.runtime.tasks import cancel_and_wait

_MAX_EVENT_BYTES = 64 * MIB


@dataclass
class _Waiter:
    """A request that is waiting for its reply from the shared stream."""

    read_limit: ReadLimit
    inbox: asyncio.Queue[Json | Exception]


class SSESession(Session):
    """A session in which all replies arrive on one event stream, which a background task reads."""

    def __init__(
        self,
        http_client: HTTPClient,
        url: str,
        protocol: str,
        headers: Mapping[str, str],
        reservation: Reservation | None,
    ) -> None:
        """`reservation` accounts for the memory of the event that is being read."""
        super().__init__(http_client, url, protocol, headers)
        self._read_limit = ReadLimit(_MAX_EVENT_BYTES, reservation)
        self._waiters: dict[object, _Waiter] = {}
        self._reader: asyncio.Task[None] | None = None
        self._endpoint_known = asyncio.Event()

    async def open(self, read_limit: ReadLimit) -> Json | None:
        self._reader = asyncio.create_task(self._read())
        await self._endpoint_known.wait()
        return await super().open(read_limit)

    async def _exchange(
        self, message: Json, read_limit: ReadLimit, headers: Mapping[str, str] | None
    ) -> Json:
        if self._reader is None or self._reader.done():
            raise NotSent(Reason.UNREACHABLE, "its event stream has ended.")
        waiter = self._waiters[message["id"]] = _Waiter(read_limit, asyncio.Queue())
        try:
            self._release(await self._post(message))
            while True:
                received = await waiter.inbox.get()
                if isinstance(received, Exception):
                    raise received
                if is_reply(received):
                    return received
                await self._handle_server_message(received, current_request=message["id"])
        except HTTPStatusError as refusal:
            refusal.session_lost = refusal.status == 404  # The session is part of the URL.
            raise
        finally:
            del self._waiters[message["id"]]

    async def listen(self) -> bool:
        if self._reader:
            await asyncio.wait([self._reader])
        return True

    async def close(self) -> None:
        if self._reader:
            await cancel_and_wait([self._reader])
        await super().close()

    async def _read(self) -> None:
        read_limit = self._read_limit
        try:
            with suppress(*FAILURES):
                async with (
                    await self._connect() as response,
                    EventStream(response, read_limit) as events,
                ):
                    async for event in events:
                        if event.event == "endpoint":
                            self._set_endpoint(event.data)
                        else:
                            message = await parse_event(event, read_limit)
                            read_limit.restart()
                            await self._deliver(message, len(event.data))
        finally:
            read_limit.restart()
            self._endpoint_known.set()
            for waiter in self._waiters.values():
                waiter.inbox.put_nowait(ProtocolError())

    async def _connect(self) -> aiohttp.ClientResponse:
        for _ in range(1 + MAX_REDIRECTS):
            response = await self._http_client.send(
                "GET", self._url, {**self.headers, "Accept": EVENT_STREAM}
            )
            if not (target := redirect_target(self._url, response)):
                break
            response.release()
            self._url = target
        return response

    def _set_endpoint(self, endpoint: str) -> None:
        if self._endpoint_known.is_set() or not (
            target := resolve_same_origin(self._url, endpoint)
        ):
            raise ProtocolError
        self._url = target
        self._endpoint_known.set()

    async def _deliver(self, message: Json, size: int) -> None:
        """Pass a reply or a progress notification to the request that is waiting for it."""
        request_id = (
            message.get("id") if is_reply(message) else self._progress_tokens.request_id_of(message)
        )
        if not isinstance(request_id, int):
            return await self._handle_server_message(message)
        if waiter := self._waiters.get(request_id):
            try:
                waiter.read_limit.count(size)
                if reservation := waiter.read_limit.reservation:
                    # Waiting here pauses the stream, so that replies do not pile up in memory.
                    await reservation.grow(size)
                waiter.inbox.put_nowait(message)
            except ResponseTooLarge as error:
                waiter.inbox.put_nowait(error)
        return None


def new_session(
    http_client: HTTPClient,
    remote: Remote,
    protocol: str,
    headers: Mapping[str, str],
    reservation: Reservation | None,
) -> Session:
    """Return a session for the remote's transport. It has yet to be opened."""
    if remote.transport == "sse":
        return SSESession(http_client, remote.url, protocol, headers, reservation)
    return Session(http_client, remote.url, protocol, headers)
