"""A model on loopback that says what a test tells it to, in both of OpenAI's APIs."""

import asyncio
import json
import uuid

from aiohttp import web


class Model:
    """Holds each request until the test replies with a call or with text."""

    def __init__(self):
        self._requests, self._replies = asyncio.Queue(), asyncio.Queue()
        self._request = None

    async def __aenter__(self):
        app = web.Application()
        app.router.add_post("/v1/chat/completions", self._chat_completions)
        app.router.add_post("/v1/responses", self._responses)
        self._runner = web.AppRunner(app, shutdown_timeout=0.01, access_log=None)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/v1"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    async def asked(self):
        self._request = await self._requests.get()

    def call(self, name, arguments):
        self._replies.put_nowait({"name": name, "arguments": json.dumps(arguments)})

    def say(self, text):
        self._replies.put_nowait(text)

    @property
    def tools(self):
        """The tools that the latest request offers, by name."""
        functions = [each.get("function", each) for each in self._request["tools"]]
        return {each["name"]: each for each in functions}

    @property
    def messages(self):
        """The latest request's messages as JSON text, since each framework wraps a result anew."""
        return [
            json.dumps(each) for each in self._request.get("input") or self._request["messages"]
        ]

    async def _reply_to(self, request):
        self._requests.put_nowait(await request.json())
        return await self._replies.get(), uuid.uuid4().hex

    async def _chat_completions(self, request):
        reply, id = await self._reply_to(request)
        if isinstance(reply, str):
            message, reason = {"content": reply}, "stop"
        else:
            call = {"id": id, "type": "function", "function": reply}
            message, reason = {"content": None, "tool_calls": [call]}, "tool_calls"
        choice = {"index": 0, "message": {"role": "assistant"} | message, "finish_reason": reason}
        about = {"id": id, "object": "chat.completion", "created": 1, "model": "scripted"}
        return web.json_response(about | {"choices": [choice]})

    async def _responses(self, request):
        reply, id = await self._reply_to(request)
        if isinstance(reply, str):
            text = {"type": "output_text", "text": reply, "annotations": []}
            item = {"type": "message", "role": "assistant", "content": [text]}
        else:
            item = {"type": "function_call", "call_id": id} | reply
        done = {"id": id, "status": "completed"}
        about = {"object": "response", "created_at": 1, "model": "scripted"}
        return web.json_response(done | about | {"output": [done | item]})
