"""The official clients. Each lists a remote's tools, makes some calls, and says what it got."""

import json
from contextlib import AsyncExitStack
from pathlib import Path

import httpx2
from mcp import Client, MCPError
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from e2e.interop.packages import TYPESCRIPT
from e2e.support import Shell


async def python(remote, headers, calls, *, mode):
    async with AsyncExitStack() as stack:
        if remote["transport"] == "sse":
            transport = sse_client(remote["url"], headers=headers)
        else:
            http = await stack.enter_async_context(httpx2.AsyncClient(headers=headers, timeout=60))
            transport = streamable_http_client(remote["url"], http_client=http)
        client = await stack.enter_async_context(Client(transport, mode=mode))
        pages = [await client.list_tools()]
        while pages[-1].next_cursor:
            pages.append(await client.list_tools(cursor=pages[-1].next_cursor))
        results = []
        for name, arguments in calls:
            try:
                results.append(_plain(await client.call_tool(name, arguments)))
            except (MCPError, RuntimeError) as error:
                results.append({"raised": str(error)})
    return {"tools": [_plain(tool) for page in pages for tool in page.tools], "results": results}


async def typescript(remote, headers, calls, *, node, **settings):
    # Evaluated in the folder of the packages, since a file's imports resolve from its own.
    source = Path(__file__).with_name("client.mjs").read_text()
    shell = Shell(node, cwd=TYPESCRIPT, SOURCE=source)
    given = json.dumps(remote | settings | {"headers": headers, "calls": calls})
    return json.loads((await shell('node --input-type=module -e "$SOURCE"', stdin=given)).out)


def _plain(model):
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)
