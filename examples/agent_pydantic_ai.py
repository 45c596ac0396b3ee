"""A pydantic-ai chat that gets its tools from the gateway. See docs/frameworks.md.

pip install 'pydantic-ai-slim[mcp,openai]'
python examples/agent_pydantic_ai.py notes
"""

import asyncio
import os
import sys
import uuid
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlencode

import httpx2
from pydantic_ai import Agent
from pydantic_ai.mcp import MCPToolset

GATEWAY = os.environ["POLYCHROME_GATEWAY"]
NAMESPACE = os.environ.get("POLYCHROME_NAMESPACE", "default")
TOKEN_FILE = Path(os.environ["POLYCHROME_TOKEN_FILE"])
MODEL = os.environ.get("MODEL", "openai:gpt-5.6-luna")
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
    # By default an error result uses up a retry, and a second ApprovalPending ends the run.
    gateway = MCPToolset(url, auth=TokenFile(), read_timeout=TIMEOUT, tool_error_behavior="failed")
    async with Agent(MODEL, toolsets=[gateway]) as agent:
        history = []
        print(f"Conversation {conversation}. Type a request, or Ctrl-D to end.", flush=True)
        while request := await asyncio.to_thread(sys.stdin.readline):
            result = await agent.run(request, message_history=history)
            history = result.all_messages()
            print(result.output, flush=True)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1:]))
