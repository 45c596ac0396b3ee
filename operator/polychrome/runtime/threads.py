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
    """Runs functions in order, without the second future and the locks of `run_in_executor`."""

    def __init__(self, name: str) -> None:
        self._jobs: SimpleQueue[tuple[asyncio.Future[Any], Callable[[], Any]] | None] = (
            SimpleQueue()
        )
        threading.Thread(target=self._work, name=name, daemon=True).start()

    def run(self, function: Callable[..., T], *arguments: Any) -> asyncio.Future[T]:
        done: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._jobs.put((done, partial(function, *arguments)))
        return done

    def stop(self) -> None:
        self._jobs.put(None)

    def _work(self) -> None:
        while job := self._jobs.get():
            done, settle = job[0], _run(*job)
            del job  # Its arguments may be large, and the loop counts them as freed once it hears.
            with suppress(RuntimeError):  # The loop has been closed.
                done.get_loop().call_soon_threadsafe(_unless_cancelled, done, settle)
            del done, settle


def _run(done: asyncio.Future[T], function: Callable[[], T]) -> Callable[[], None]:
    try:
        return partial(done.set_result, function())
    except Exception as error:
        return partial(done.set_exception, error)


def _unless_cancelled(done: asyncio.Future[Any], settle: Callable[[], None]) -> None:
    if not done.cancelled():
        settle()
