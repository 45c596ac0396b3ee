"""A session must reach every server that a check reaches, or a Ready service would fail calls."""

import pytest
from aiohttp import web

from polychrome.api.spec import Remote
from polychrome.catalog.limits import MIB
from polychrome.connector.pagination import Pager, all_pages
from polychrome.connector.session import MAX_REDIRECTS
from polychrome.connector.sse_session import new_session
from polychrome.net.client import HTTPClient
from polychrome.net.egress import Egress
from polychrome.net.read_limits import ReadLimit
from polychrome.net.tls import default_tls
from tests.support.checks import LOOPBACK, check
from tests.support.server import PROTOCOLS


@pytest.mark.parametrize("protocol", PROTOCOLS)
async def test_a_session_follows_as_many_redirects_as_a_check(serve, protocol):
    server = await serve("a", protocol=protocol)

    async def redirect(request, _):
        if left := int(request.query.get("left", 0)):
            return web.Response(status=307, headers={"Location": f"{server.url}?left={left - 1}"})
        return None

    server.fault = redirect
    remote = server.remote | {"url": f"{server.url}?left={MAX_REDIRECTS}"}
    negotiated = (await check(remote)).negotiated
    async with HTTPClient(Egress(LOOPBACK), default_tls()) as http:
        session = new_session(http, Remote(**remote), negotiated.protocol, {}, None)
        try:
            await session.open(ReadLimit(MIB))
            assert await all_pages(session, ReadLimit(MIB), Pager()) == server.tools
        finally:
            await session.close()
