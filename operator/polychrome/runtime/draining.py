"""Stopping an HTTP server as soon as its running calls have finished.

uvicorn's own shutdown waits for every connection. An open stream, a partial request or an idle TLS
client would then delay the server's replacement for the whole drain timeout.
"""

import asyncio
import logging
import time
from typing import Any, cast

from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.server import ServerState

from polychrome.runtime.protocol import HTTPConnection
from polychrome.runtime.tasks import cancel_and_wait
from polychrome.runtime.transfer import TRANSFER, Transfer

log = logging.getLogger(__name__)

_GRACE_SECONDS = 2.0
"""The time allowed for a short request to finish, or for a response to be sent."""
_POLL_SECONDS = 0.05


class RequestTracker:
    """An ASGI middleware that tracks the requests in progress."""

    def __init__(self, app: ASGIApp) -> None:
        self.open: set[Transfer] = set()
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.open.add(transfer := scope[TRANSFER])
        try:
            await self._app(scope, receive, send)
        finally:
            self.open.remove(transfer)

    @property
    def calls(self) -> set[Transfer]:
        return {each for each in self.open if each.work and not each.work.done()}


async def drain_server(state: ServerState, requests: RequestTracker, seconds: float) -> None:
    """Wait up to `seconds` for running calls and their responses, then close every connection."""
    try:
        await _wait_until_idle(state, requests, seconds)
    finally:
        if calls := requests.calls:
            log.warning("The drain has ended, so %d running calls are cancelled.", len(calls))
        for transfer in [each for each in requests.open if not each.work]:
            transfer.abort()
        try:
            # Let the handlers notice the abort, and return.
            await asyncio.sleep(_POLL_SECONDS if state.tasks else 0)
        finally:
            await cancel_and_wait(state.tasks)
            for connection in list(state.connections):
                cast(HTTPConnection, connection).abort()
        await asyncio.sleep(0)  # Sockets close in the loop's next iteration.


async def _wait_until_idle(state: ServerState, requests: RequestTracker, seconds: float) -> None:
    active_at = time.monotonic()
    deadline, unsent = active_at + seconds, 0
    shut_down: set[Any] = set()
    while True:
        # A TLS handshake may finish, and add a connection, after the drain has begun.
        for connection in state.connections - shut_down:
            if cast(HTTPConnection, connection).deliveries.is_undecided:
                continue
            shut_down.add(connection)
            if not connection.transport.is_closing():
                connection.shutdown()
        await asyncio.sleep(_POLL_SECONDS)
        now, before = time.monotonic(), unsent
        unsent = sum(each.transport.get_write_buffer_size() for each in state.connections)
        if requests.calls or unsent != before:
            active_at = now
        if now >= min(deadline, active_at + _GRACE_SECONDS) or not (
            state.connections or state.tasks
        ):
            return
