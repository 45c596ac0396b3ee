"""A thread that runs functions for the event loop."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")


class WorkerThread:
    """Runs functions in order, for half the CPU of `run_in_executor` and its second future."""

    def __init__(self, name: str) -> None:
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        threading.Thread(target=self._work, name=name, daemon=True).start()

    def run(self, function: Callable[..., T], *arguments: Any) -> asyncio.Future[T]:
        done: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._jobs.put(partial(_run, done, function, arguments))
        return done

    def stop(self) -> None:
        self._jobs.put(None)

    def _work(self) -> None:
        while job := self._jobs.get():
            job()
            del job  # It would keep its arguments in memory until the next one.


def _run(done: asyncio.Future[T], function: Callable[..., T], arguments: tuple[Any, ...]) -> None:
    try:
        settle = partial(done.set_result, function(*arguments))
    except Exception as error:
        settle = partial(done.set_exception, error)
    with suppress(RuntimeError):  # The loop has been closed.
        done.get_loop().call_soon_threadsafe(lambda: done.cancelled() or settle())
