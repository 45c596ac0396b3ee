"""Saved `tools/list` results go through whole."""

import json

import pytest

from e2e.interop.catalogs import CATALOGS, is_withheld

pytestmark = pytest.mark.interop


@pytest.mark.parametrize("catalog", CATALOGS)
async def test_every_tool_arrives_as_it_was_listed(shell, space, serve, run_operator, catalog):
    server = await serve(*CATALOGS[catalog], protocol="handshake")
    server.page_size = 50
    await run_operator()
    assert (await space.register("it", server)).status.rejected_tools is None
    offered = json.loads((await shell("polychrome tools --enable it -o json")).out)
    assert {each["tool"]: (each["description"], each["inputSchema"]) for each in offered} == {
        each["name"]: (each.get("description") or "", each["inputSchema"])
        for each in server.tools
        if not is_withheld(each)
    }
