"""Checks that begin together read a Secret once, and none gets an earlier read's answer."""

import asyncio
from dataclasses import replace

import pytest

from polychrome.api.errors import NotFound
from polychrome.controller.shared_reads import SharedReads
from polychrome.kube.resources import SECRETS
from polychrome.runtime.tasks import Background


@pytest.fixture
def requests():
    return []


@pytest.fixture
async def read(space, requests):
    cluster = replace(space.cluster, observe=lambda method, _: requests.append(method))
    reads = SharedReads(cluster, background := Background())
    await space.cluster.create(SECRETS.path(space.name), {"metadata": {"name": "a"}})
    yield lambda: reads.get(SECRETS.path(space.name, "a"))
    await background.aclose()


async def test_concurrent_readers_share_one_request(read, requests):
    await asyncio.gather(read(), read(), read())
    assert requests == ["GET"]


async def test_a_change_is_seen_by_the_next_reader(space, read):
    await read()
    await space.cluster.delete(SECRETS.path(space.name, "a"))
    with pytest.raises(NotFound):
        await read()


async def test_a_cancelled_reader_does_not_cancel_the_others(read):
    first, second = asyncio.create_task(read()), asyncio.create_task(read())
    await asyncio.sleep(0)
    first.cancel()
    assert (await second)["metadata"]["name"] == "a"
