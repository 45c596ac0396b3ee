"""A LangChain chat that gets its tools from the gateway. See docs/frameworks.md.

pip install langchain langchain-openai langchain-mcp-adapters
python examples/agent_langchain.py notes
"""

import asyncio
import os
import sys
import uuid
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlencode

import httpx
from langchain.agents import create_agent
from langchain_mcp_adapters.client import MultiServerMCPClient

GATEWAY = os.environ["POLYCHROME_GATEWAY"]
NAMESPACE = os.environ.get("POLYCHROME_NAMESPACE", "default")
TOKEN_FILE = Path(os.environ["POLYCHROME_TOKEN_FILE"])
MODEL = os.environ.get("MODEL", "openai:gpt-5.6-luna")
WAIT = int(os.environ.get("APPROVAL_WAIT", "20"))
TIMEOUT = WAIT + 70  # A call may wait for approval, and then run for a minute.


class TokenFile(httpx.Auth):
    """Reads the token for each request, since the file is renewed before the token expires."""

    def auth_flow(self, request: httpx.Request) -> Iterator[httpx.Request]:
        request.headers["Authorization"] = f"Bearer {TOKEN_FILE.read_text().strip()}"
        yield request


async def main(services: list[str]) -> None:
    conversation = str(uuid.uuid4())
    query = urlencode({"enable": ",".join(services), "conversation": conversation, "wait": WAIT})
    url = f"{GATEWAY}/namespaces/{NAMESPACE}/mcp?{query}"
    gateway = {
        "transport": "streamable_http",
        "url": url,
        "auth": TokenFile(),
        "sse_read_timeout": TIMEOUT,
    }
    agent = create_agent(MODEL, await MultiServerMCPClient({"polychrome": gateway}).get_tools())
    history = []
    print(f"Conversation {conversation}. Type a request, or Ctrl-D to end.", flush=True)
    while request := await asyncio.to_thread(sys.stdin.readline):
        history = (await agent.ainvoke({"messages": [*history, ("user", request)]}))["messages"]
        print(history[-1].text, flush=True)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1:]))
