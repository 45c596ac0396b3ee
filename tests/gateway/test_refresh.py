"""Refreshing people's tokens at a provider that is slow, odd or broken."""

import asyncio
from functools import partial

import pytest
from aiohttp import web
from mcp.client.oauth import Tokens

from tests.support.provider import Provider
from tests.support.space import eventually


@pytest.fixture
def start(accounts, serve):
    return lambda **behaviour: Provider(accounts, **behaviour).start(serve)


async def held_refresh(provider, accounts, gateway=None):
    """Begin a call whose refresh token is spent, and whose new tokens have yet to come."""
    provider.access.clear()
    provider.answering.clear()
    calling = asyncio.create_task(accounts.call("ada", gateway=gateway))
    await eventually(lambda: provider.refreshes)
    return calling


@pytest.mark.parametrize("next_call_on", ["same replica", "another replica"])
async def test_a_refresh_that_outlasts_its_call_keeps_the_grant(
    accounts, start, monkeypatch, next_call_on
):
    provider = await start()
    gateway = await accounts.replica() if next_call_on == "another replica" else None
    await provider.connect("ada")
    with monkeypatch.context() as patched:
        patched.setattr("polychrome.auth.user_tokens._REFRESH_WAIT_SECONDS", 0.1)
        assert (await (await held_refresh(provider, accounts))).outcome == "Unavailable"
        assert (await accounts.call("ada", gateway=gateway)).outcome == "Unavailable"
    provider.answering.set()
    assert (await accounts.call("ada", gateway=gateway)).text == "ada"
    assert len(provider.refreshes) == 1


async def test_a_slow_early_refresh_fails_no_call_and_keeps_the_grant(accounts, start, monkeypatch):
    provider = await start()
    await provider.connect("ada")
    provider.answering.clear()
    with monkeypatch.context() as patched:
        patched.setattr("polychrome.auth.user_tokens._EARLY_REFRESH_WAIT_SECONDS", 0.1)
        patched.setattr(Tokens, "expires_soon", True)
        assert (await accounts.call("ada")).text == "ada"
        await eventually(lambda: provider.refreshes)
    provider.access.clear()
    provider.answering.set()
    assert (await accounts.call("ada")).text == "ada"
    assert len(provider.refreshes) == 1


async def test_a_replica_that_stops_finishes_its_refresh(accounts, start, monkeypatch):
    monkeypatch.setattr("polychrome.auth.user_tokens._CLOSE_SECONDS", 0)
    provider, replica = await start(), await accounts.replica(drain_timeout=30)
    await provider.connect("ada")
    (await held_refresh(provider, accounts, replica)).cancel()
    stopping = asyncio.create_task(replica.stop())
    await asyncio.wait([stopping], timeout=1)
    provider.answering.set()
    await stopping
    assert (await accounts.call("ada")).text == "ada"
    assert len(provider.refreshes) == 1


async def test_disconnecting_during_a_refresh_revokes_the_new_token(accounts, start):
    provider = await start()
    http = await provider.connect("ada")
    calling = await held_refresh(provider, accounts)
    (await accounts.post(http, "disconnect")).close()
    provider.answering.set()
    assert (await calling).outcome == "AuthorizationRequired"
    assert provider.refresh.keys() <= set(provider.revoked)


async def test_calls_with_the_new_token_do_not_inherit_the_old_ones_401(accounts, start):
    provider = await start()
    await provider.connect("ada")

    async def call_after(seconds):
        await asyncio.sleep(seconds)
        return (await accounts.call("ada")).text

    for _ in range(3):
        assert await call_after(0) == "ada"
        provider.access.clear()
        assert await asyncio.gather(*(call_after(n / 50) for n in range(12))) == ["ada"] * 12


async def test_an_earlier_token_stays_redacted(accounts, start):
    provider = await start()
    await provider.connect("ada")
    await accounts.call("ada")
    (earlier,) = provider.access
    provider.access.clear()
    await accounts.call("ada")
    provider.access.update(dict.fromkeys(provider.access, f"quoting {earlier}"))
    await asyncio.sleep(1.1)
    assert (await accounts.call("ada", "save")).text == "quoting [redacted]"


@pytest.mark.parametrize(
    ("answer", "outcome", "is_kept"),
    [
        (partial(web.Response, status=400, text="<p>Back soon</p>"), "Unavailable", True),
        (partial(web.json_response, {"message": "maintenance"}), "Unavailable", True),
        (partial(web.json_response, {"error": "incorrect_client_credentials"}), "Blocked", True),
        (
            partial(web.json_response, {"error": "bad_refresh_token"}),
            "AuthorizationRequired",
            False,
        ),
    ],
)
async def test_only_a_refused_grant_ends_a_connection(accounts, start, answer, outcome, is_kept):
    provider = await start(instead=answer, as_form=True)
    await provider.connect("ada")
    provider.access.clear()
    assert (await accounts.call("ada")).outcome == outcome
    provider.instead = None
    assert ((await accounts.call("ada")).text == "ada") == is_kept


async def test_a_dry_run_knows_that_a_token_has_run_out(accounts, start):
    await (await start(seconds=1, gives_refresh_token=False)).connect("ada")
    await asyncio.sleep(1.1)
    assert (await accounts.call("ada", dry_run=True)).outcome == "AuthorizationRequired"


async def test_an_account_that_the_server_forbids_is_not_told_to_connect(accounts, start):
    provider = await start()
    await provider.connect("outsider")
    assert (await accounts.call("outsider")).outcome == "Blocked"
    assert not provider.refreshes
