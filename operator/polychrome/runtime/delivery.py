"""Tracks whether a response has reached the client."""

import asyncio
import os
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from errno import ECONNRESET
from functools import partial

from polychrome.runtime import tcp
from polychrome.runtime.transfer import RESET_SECONDS, Delivery

_FIRST_POLL_SECONDS = 0.002
_MAX_POLL_SECONDS = 0.1
# A client that gives up just as its response arrives takes a moment to reset the connection.
_QUIET_SECONDS = 1.0
# The size of TLS's closing alert and the FIN, which a client that has left does not acknowledge.
_CLOSING_BYTES = 32
STALLED_SECONDS = 30.0


class DeliveryTracker:
    """A tracker of one connection's responses, from when they are written until they are read."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._in_flight: list[Callable[[Delivery], None]] = []
        self._acknowledged: list[Callable[[Delivery], None]] = []
        self._unsent = self._progress_at = 0.0
        self._end: float | None = None
        """The fewest bytes that the connection has carried once the responses have arrived."""
        self._timer: asyncio.TimerHandle | None = None
        self._close_after = False
        self._aborted = False
        self._is_read = False
        """The acknowledged responses count as read, unless a reset still comes."""
        self._duplicate: socket.socket | None = None
        """A duplicate of the socket, because TLS closes the original before it reports the loss."""

    @property
    def is_undecided(self) -> bool:
        """Whether closing now would leave open if a response was read."""
        return bool(self._in_flight or (self._acknowledged and not self._is_read))

    def before_write(self, size: int) -> None:
        """Count a response's bytes, because a transport that is closing drops them silently."""
        if self._end is None:
            self._end = tcp.written_bytes(self._socket())
        self._end += size

    def add(self, on_delivery: Callable[[Delivery], None]) -> None:
        self._in_flight.append(on_delivery)
        self._progress_at = time.monotonic()
        self.poll()
        if self._in_flight and not self._duplicate:
            with suppress(OSError, AttributeError):
                fileno = self._transport.get_extra_info("socket").fileno()
                self._duplicate = socket.socket(fileno=os.dup(fileno))

    def abort(self) -> None:
        self._aborted = True
        self._transport.abort()

    def close_when_acknowledged(self) -> None:
        self._close_after = True

    def poll(self, pause: float = _FIRST_POLL_SECONDS) -> None:
        """Check for unacknowledged bytes, and keep checking until there are none or they stall."""
        if not self._in_flight:
            return
        sock, now = self._socket(), time.monotonic()
        unsent = self._transport.get_write_buffer_size() + tcp.unacknowledged_bytes(sock)
        if unsent != self._unsent:
            self._unsent, self._progress_at = unsent, now
        if not unsent and tcp.has_acknowledged(sock, self._end or 0):
            self._acknowledge()
        elif now - self._progress_at > STALLED_SECONDS:
            self.abort()
        else:
            self._schedule(pause, partial(self.poll, min(2 * pause, _MAX_POLL_SECONDS)))

    def on_next_request(self) -> None:
        """A client that sends another request has read the responses that it acknowledged."""
        self.poll()
        if self._acknowledged:
            _report(self._acknowledged, Delivery.READ)
            self._acknowledged.clear()
            if self._timer and not self._in_flight:
                self._timer.cancel()

    def on_closed(self, error: Exception | None) -> None:
        reset = isinstance(error, ConnectionResetError)
        if self._duplicate:
            reset |= self._duplicate.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) == ECONNRESET
            if (
                not (reset or self._aborted)
                and tcp.unacknowledged_bytes(self._duplicate) <= _CLOSING_BYTES
                and tcp.has_acknowledged(self._duplicate, self._end or 0)
            ):
                self._close_after = False
                self._acknowledge()
        self._close_duplicate()
        if self._timer:
            self._timer.cancel()
        # A client that closes its socket with unread data resets the connection.
        if self._is_read:
            is_read = not (reset and time.monotonic() - self._progress_at < RESET_SECONDS)
        else:
            is_read = not (reset or self._aborted)
        _report(self._acknowledged, Delivery.READ if is_read else Delivery.MISSED)
        _report(self._in_flight, Delivery.MISSED)
        self._acknowledged, self._in_flight = [], []

    def _acknowledge(self) -> None:
        arrived, self._in_flight, self._is_read = self._in_flight, [], False
        self._acknowledged += arrived
        self._end, self._progress_at = None, time.monotonic()
        self._close_duplicate()
        _report(arrived, Delivery.ACKNOWLEDGED)
        # Close only the sending side at first, so that a reset can still be seen.
        if self._close_after and self._transport.can_write_eof():
            self._transport.write_eof()
        self._schedule(_QUIET_SECONDS, self._confirm_if_quiet)

    def _confirm_if_quiet(self) -> None:
        # After a pause of this process, timers fire before the sockets are read.
        if self._transport.is_closing() or not tcp.is_quiet(self._socket()):
            return self._schedule(_MAX_POLL_SECONDS, self._confirm_if_quiet)
        self._is_read = True
        _report(self._acknowledged, Delivery.READ)
        return self._transport.close() if self._close_after else None

    def _socket(self) -> socket.socket | None:
        sock = self._duplicate or self._transport.get_extra_info("socket")
        return sock if sock is not None and sock.fileno() >= 0 else None

    def _schedule(self, seconds: float, callback: Callable[[], None]) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(seconds, callback)

    def _close_duplicate(self) -> None:
        if self._duplicate:
            self._duplicate.close()
            self._duplicate = None


def _report(callbacks: list[Callable[[Delivery], None]], delivery: Delivery) -> None:
    for on_delivery in callbacks:
        on_delivery(delivery)
