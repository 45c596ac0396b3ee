"""An OpenAI Agents SDK chat that gets its tools from the gateway. See docs/frameworks.md.

pip install openai-agents
python examples/agent_openai.py notes
"""

import asyncio
import os
import sys
import uuid
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlencode

import httpx2
from agents import Agent, Runner, SQLiteSession, set_tracing_disabled
from agents.mcp import MCPServerStreamableHttp

GATEWAY = os.environ["POLYCHROME_GATEWAY"]
NAMESPACE = os.environ.get("POLYCHROME_NAMESPACE", "default")
TOKEN_FILE = Path(os.environ["POLYCHROME_TOKEN_FILE"])
MODEL = os.environ.get("MODEL", "gpt-5.6-luna")
WAIT = int(os.environ.get("APPROVAL_WAIT", "20"))
TIMEOUT = WAIT + 70  # A call may wait for approval, and then run for a minute.


class TokenFile(httpx2.Auth):
    """Reads the token for each request, since the file is renewed before the token expires."""

    def auth_flow(self, request: httpx2.Request) -> Iterator[httpx2.Request]:
        request.headers["Authorization"] = f"Bearer {TOKEN_FILE.read_text().strip()}"
        yield request


async def main(services: list[str]) -> None:
    conversation = str(uuid.uuid4())
    query = urlencode({"enable": ",".join(services), "conversation": conversation, "wait": WAIT})
    url = f"{GATEWAY}/namespaces/{NAMESPACE}/mcp?{query}"
    set_tracing_disabled(True)  # Traces would go to OpenAI, with each call's arguments and result.
    # Both timeouts are 5 s by default, which would end a call while it waits for approval.
    async with MCPServerStreamableHttp(
        {"url": url, "auth": TokenFile(), "timeout": TIMEOUT},
        client_session_timeout_seconds=TIMEOUT,
    ) as gateway:
        agent = Agent(name="assistant", model=MODEL, mcp_servers=[gateway])
        history = SQLiteSession(conversation)
        print(f"Conversation {conversation}. Type a request, or Ctrl-D to end.", flush=True)
        while request := await asyncio.to_thread(sys.stdin.readline):
            result = await Runner.run(agent, request, session=history)
            print(result.final_output, flush=True)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1:]))
