import asyncio
import threading

import pytest

from polychrome.search import loader
from tests.support.space import eventually

MODEL = object()


@pytest.fixture
def download(monkeypatch):
    """An event that lets the model's download end."""
    done = threading.Event()
    monkeypatch.setattr(loader, "_load", lambda _: done.wait() and MODEL)
    yield done
    done.set()


async def test_a_slow_download_goes_on_after_a_search_stops_waiting(download, monkeypatch):
    monkeypatch.setattr(loader, "_WAIT_SECONDS", 0.05)
    models = loader.ModelLoader("slow")
    assert await models.encoder() == "the model is still being fetched."
    download.set()

    async def is_loaded():
        return await models.encoder() is MODEL

    await eventually(is_loaded)


async def test_a_cancelled_search_leaves_the_download_to_the_others(download):
    models = loader.ModelLoader("slow")
    first, second = (asyncio.create_task(models.encoder()) for _ in range(2))
    await asyncio.sleep(0)
    first.cancel()
    await asyncio.wait([first])
    download.set()
    assert await second is MODEL


async def test_a_failure_is_remembered_until_it_is_time_to_try_again(monkeypatch):
    results = iter(["it failed.", MODEL])
    monkeypatch.setattr(loader, "_load", lambda _: next(results))
    models = loader.ModelLoader("flaky")
    assert [await models.encoder(), await models.encoder()] == ["it failed.", "it failed."]
    monkeypatch.setattr(loader, "_RETRY_SECONDS", -1)
    assert await models.encoder() is MODEL
