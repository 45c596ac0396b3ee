"""The interface between a request's handler and the connection that carries the request."""

import asyncio
from collections.abc import Callable
from enum import Enum, auto
from typing import Any, Protocol

TRANSFER = "polychrome.transfer"
"""The key of the Transfer in a request's ASGI scope."""

RESET_SECONDS = 10.0
"""For this long after a response arrived, a reset takes back that it was read."""


class Delivery(Enum):
    """What has become known about a response. `MISSED` may follow either of the others."""

    ACKNOWLEDGED = auto()
    """The client's host has all of it."""
    READ = auto()
    """The client has since sent another request, closed cleanly, or stayed connected a while."""
    MISSED = auto()
    """The connection ended before the response was read."""


class Transfer(Protocol):
    """A request's link to its connection, for the things that ASGI leaves out.

    A handler uses it to name the connection's caller, and to learn whether the response arrived.
    """

    work: asyncio.Task[Any] | None
    """The task that runs the call. It keeps using the request if the client disconnects."""

    def identify(self, caller: str) -> None:
        """Count the connection as this caller's from now on."""

    def watch(self, on_delivery: Callable[[Delivery], None]) -> None:
        """Report each step of the response's delivery to `on_delivery`."""

    def abort(self) -> None: ...
