"""Reading request bodies, with a size limit for each and a memory budget for all."""

import asyncio
from http import HTTPStatus

from starlette.types import Receive

from polychrome.api.errors import ClusterError
from polychrome.api.json_size import VALUE_BYTES, bound_values, wide_character_bytes
from polychrome.calls.outcomes import Refusal
from polychrome.catalog.limits import KIB, MIB
from polychrome.dispatch.engine import Engine
from polychrome.dispatch.limits import KeyedCounter
from polychrome.gateway.routing import HTTPError, RequestContext
from polychrome.runtime.memory import MemoryBudget, Reservation

MAX_VALUES = 1_000_000
LARGE_BYTES = 64 * KIB
MAX_LARGE_AT_ONCE = 256
WAIT_SECONDS = 30.0

_TOTAL_BYTES = 96 * MIB
_TINY_BYTES = 1 * KIB
"""A body this small is not counted: it is within any limit, and cheap to parse."""
# A body is in memory three times: as received, as parsed, and as sent to the server.
_COPIES = 3
_RETRY = {"Retry-After": "1"}


class BodyReader:
    """Reads bodies. It reads a large one only if the caller is authorized and within its rate."""

    def __init__(self, engine: Engine, max_bytes: int) -> None:
        self.memory = MemoryBudget(_TOTAL_BYTES, small=64 * KIB)
        self._engine = engine
        self._max_bytes = max_bytes
        self._reading = KeyedCounter()

    async def read(
        self,
        request_context: RequestContext,
        declared: int,
        receive: Receive,
        reservation: Reservation,
    ) -> bytes | None:
        """The body, or None if the client disconnected."""
        self._check_size(declared)
        body, more = b"", True
        while more and max(declared, len(body)) <= _TINY_BYTES:
            message = await receive()
            if message["type"] != "http.request":
                return None
            body, more = body + message["body"], message["more_body"]
        if max(declared, len(body)) <= _TINY_BYTES:
            return body
        caller = request_context.caller.name
        if self._reading.of(caller) >= MAX_LARGE_AT_ONCE:
            cause = f"You may be sending {MAX_LARGE_AT_ONCE} large requests at once. Try again."
            raise HTTPError(HTTPStatus.TOO_MANY_REQUESTS, cause, _RETRY)
        self._reading.add(caller)
        try:
            return await self._read_rest(
                request_context, declared, bytearray(body), more, receive, reservation
            )
        finally:
            self._reading.remove(caller)

    async def _read_rest(
        self,
        request_context: RequestContext,
        declared: int,
        body: bytearray,
        more: bool,
        receive: Receive,
        reservation: Reservation,
    ) -> bytes | None:
        admitted = False
        while True:
            self._check_size(len(body))
            if not admitted and (admitted := max(declared, len(body)) > LARGE_BYTES):
                await self._authorize_large(request_context)
            await _grow(reservation, _COPIES * len(body) - reservation.size)
            if not more:
                break
            reservation.evict = request_context.transfer.abort
            message = await receive()
            reservation.evict = None
            if message["type"] != "http.request":
                return None
            body += message["body"]
            more = message["more_body"]
        whole = bytes(body)
        body.clear()
        if (values := bound_values(whole, MAX_VALUES)) > MAX_VALUES:
            raise _too_large(f"{MAX_VALUES:,} JSON keys and values")
        await _grow(reservation, 2 * VALUE_BYTES * values + wide_character_bytes(whole))
        reservation.stop_growing()
        return whole

    def _check_size(self, size: int) -> None:
        if size > self._max_bytes:
            raise _too_large(f"{self._max_bytes} bytes")

    async def _authorize_large(self, request_context: RequestContext) -> None:
        caller, namespace = request_context.caller, request_context.route.scope.namespace
        authorizer = self._engine.authorizer
        services = list(self._engine.service_cache.of(namespace).values())
        try:
            self._engine.rate_limiter.charge(caller, peek=True)
            if request_context.route.admin:
                allowed = bool(await authorizer.grant(caller, "reconcile", namespace))
            else:
                self._engine.service_cache.check_current(namespace)
                allowed = await authorizer.may_use_any(caller, namespace, services)
        except Refusal as refusal:
            raise HTTPError(HTTPStatus.TOO_MANY_REQUESTS, str(refusal), _RETRY) from None
        except ClusterError as error:
            raise HTTPError(HTTPStatus.SERVICE_UNAVAILABLE, str(error)) from None
        if not allowed:
            raise HTTPError(
                HTTPStatus.FORBIDDEN,
                f"A request over {LARGE_BYTES // KIB} KiB is read only from a caller that may use"
                " something here, and you may not. Check the URL and your RoleBinding.",
            )


async def _grow(reservation: Reservation, size: int) -> None:
    try:
        async with asyncio.timeout(WAIT_SECONDS):
            await reservation.grow(size)
    except TimeoutError:
        raise HTTPError(
            HTTPStatus.TOO_MANY_REQUESTS,
            f"Requests that are under way have taken their {_TOTAL_BYTES // MIB} MiB of memory, or"
            " yours their half of it. Nothing was done. Try again.",
            _RETRY,
        ) from None


def _too_large(limit: str) -> HTTPError:
    cause = f"The request is over the limit of {limit}. Send less."
    return HTTPError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, cause)
