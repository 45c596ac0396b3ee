"""The memory that responses take until their clients have read them."""

from collections.abc import Callable

from polychrome.calls.request import Caller
from polychrome.catalog.limits import KIB, MIB
from polychrome.dispatch.limits import Quota
from polychrome.net.read_limits import response_budget
from polychrome.runtime.memory import Reservation
from polychrome.runtime.transfer import Delivery, Transfer

_TOTAL_BYTES = 64 * MIB
_MAX_UNREAD = 512
_TINY_BYTES = 16 * KIB
"""A response this small fits in the socket's buffer, even if the client reads nothing."""


class ResponseBudget:
    """A memory budget for large responses, and a limit on each caller's unread responses."""

    def __init__(self) -> None:
        self.memory = response_budget(_TOTAL_BYTES)
        self._unread = Quota(_MAX_UNREAD, "You have left {} answers unread. Read them first.")

    def check_unread(self, caller: Caller) -> None:
        self._unread.check(caller.name)

    async def reserve(self, caller: Caller, transfer: Transfer, size: int) -> None:
        """Wait for memory for a response that is not a tool's result, such as a listing."""
        self.check_unread(caller)
        reservation = self.memory.reservation(caller.name)
        try:
            await reservation.grow(size)
        except BaseException:
            reservation.release()
            raise
        self.release_on_delivery(caller.name, reservation, transfer)

    def release_on_delivery(
        self,
        caller: str,
        reservation: Reservation,
        transfer: Transfer | None,
        on_delivery: Callable[[Delivery], None] | None = None,
    ) -> None:
        """Release a reservation when its response has arrived, or has failed to.

        `on_delivery` is told of each step. With no `transfer`, the response counts as read.
        """
        unread = True

        def report(delivery: Delivery) -> None:
            nonlocal unread
            if unread:
                unread = False
                reservation.release()
                self._unread.remove(caller)
            if on_delivery:
                on_delivery(delivery)

        self._unread.add(caller)
        if transfer and (on_delivery or reservation.size > _TINY_BYTES):
            reservation.stop_growing(evict=transfer.abort)
            transfer.watch(report)
        else:
            report(Delivery.ACKNOWLEDGED)
            report(Delivery.READ)
