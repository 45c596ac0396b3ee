"""Loads the embedding model in the background, and tries again after a failure."""

import asyncio
import logging
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from typing import TYPE_CHECKING

from polychrome.runtime.extras import MissingExtra, importing_extra

if TYPE_CHECKING:
    from polychrome.search.encoder import Encoder

log = logging.getLogger(__name__)

_WAIT_SECONDS = 60.0
_RETRY_SECONDS = 600.0


class ModelLoader:
    """Loads one model on first use. All searches share the attempt."""

    def __init__(self, model: str) -> None:
        self._model = model
        self._attempt: Future[Encoder | str] | None = None
        self._started_at = 0.0

    async def encoder(self) -> "Encoder | str":
        """Return the model, or why there is none."""
        attempt = self._attempt
        failed = attempt and attempt.done() and isinstance(attempt.result(), str)
        if attempt is None or (failed and self._elapsed > _RETRY_SECONDS):
            attempt = self._start()
        if not attempt.done() and (remaining := _WAIT_SECONDS - self._elapsed) > 0:
            with suppress(TimeoutError):
                await asyncio.wait_for(asyncio.wrap_future(attempt), remaining)
        return attempt.result() if attempt.done() else "the model is still being fetched."

    @property
    def _elapsed(self) -> float:
        return time.monotonic() - self._started_at

    def _start(self) -> "Future[Encoder | str]":
        attempt: Future[Encoder | str] = Future()
        attempt.set_running_or_notify_cancel()  # So that a search that gives up cannot cancel it.
        self._attempt, self._started_at = attempt, time.monotonic()
        # A daemon, so that a download that hangs does not keep the process from ending.
        threading.Thread(target=lambda: attempt.set_result(_load(self._model)), daemon=True).start()
        return attempt


def _load(model: str) -> "Encoder | str":
    try:
        with importing_extra("search", "the model"):
            from polychrome.search.encoder import Encoder

            return Encoder(model)
    except MissingExtra as error:
        cause = f"{error} In a pod, use an image built with --build-arg SEARCH_MODEL=NAME."
    except Exception as error:  # The hub's and the runtime's errors share no base.
        cause = f"the model did not load ({type(error).__name__}). Check POLYCHROME_SEARCH_MODEL."
    log.info("Search ranks by BM25 alone: %s", cause)
    return cause
