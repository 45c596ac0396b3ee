"""A message takes no more memory than was reserved for it, and loses its credentials."""

import asyncio
import json
import sys

import pytest

from polychrome.api.credentials import REDACTED, Redactor
from polychrome.catalog.limits import MIB
from polychrome.connector.jsonrpc import parse_message
from polychrome.net.read_limits import ReadLimit, response_budget


def reply(*values):
    return json.dumps({"id": 1, "result": {"values": values}}).encode()


async def received(budget, data, owner="a"):
    read_limit = ReadLimit(32 * MIB, budget.reservation(owner))
    await read_limit.reservation.grow(len(data))
    return read_limit


@pytest.mark.parametrize("first", ["x", "é", "€", "😀"])
@pytest.mark.parametrize("length", [10_000, 1_000_000, 3_000_000])
async def test_a_long_text_is_charged_for_its_width(first, length):
    data = reply(first + "x" * length)
    read_limit = await received(response_budget(64 * MIB), data)
    (text,) = (await parse_message(data, read_limit))["result"]["values"]
    assert 0.99 * sys.getsizeof(text) <= read_limit.reservation.size <= 4.1 * len(data)


async def test_many_values_are_charged_for_and_wait_unparsed_while_there_is_no_room(monkeypatch):
    budget, data, parsed = response_budget(16 * MIB), reply(*[{}] * 100_000), []
    monkeypatch.setattr(
        "polychrome.connector.jsonrpc.from_json", lambda text: parsed.append(1) or json.loads(text)
    )
    read_limit, other = await received(budget, data), budget.reservation("a")
    await other.grow(8 * MIB)
    parsing = asyncio.create_task(parse_message(data, read_limit))
    await asyncio.sleep(0)
    assert not parsed
    other.release()
    assert len((await parsing)["result"]["values"]) == 100_000
    assert read_limit.reservation.size > 100_000 * sys.getsizeof({})


@pytest.mark.parametrize("others", [0, 20, 31, 32, 62, 63, 64, 500])
@pytest.mark.parametrize("secret", ["s3cr3t-t0ken-value", 'quo"te\\and-é-0123456789'])
def test_a_credential_is_found_among_few_values_and_among_many(others, secret):
    def value(text):
        return {"rows": [0] * others, "deep": [{"text": f"Use {text}."}], text: None}

    assert Redactor([secret]).in_json(value(secret)) == value(REDACTED)
