"""The recipes in examples/, run as a user runs them, with a scripted model."""

import asyncio
import re
import shutil
from contextlib import suppress

import pytest

from e2e.interop.model import Model
from e2e.interop.packages import NO_TELEMETRY, PYTHON, TYPESCRIPT, python_with
from e2e.support import ROOT, Shell
from tests.support.space import eventually
from tests.support.world import CONTINUE, READ, TAKES_N, Gateway

pytestmark = [pytest.mark.interop, pytest.mark.timeout(900)]

RECIPES = {
    "openai-agents": "agent_openai.py",
    "pydantic-ai": "agent_pydantic_ai.py",
    "langchain": "agent_langchain.py",
    "typescript": "agent_typescript.mts",
}
PAST_DEFAULT_TIMEOUTS = 6
"""The OpenAI Agents SDK gives up after 5 s unless told otherwise."""


class Chat:
    """A running recipe, with the test as both its user and its model."""

    def __init__(self, process, model):
        self.process, self.model = process, model

    async def hear(self):
        line = await self.process.stdout.readline()
        assert line, (await self.process.stderr.read()).decode()
        return line.decode().strip()

    async def ask(self, request):
        self.process.stdin.write(f"{request}\n".encode())
        await self._model_is_asked()

    async def call(self, name, **arguments):
        """Has the model call a tool, and gives what the model is told."""
        self.model.call(name, arguments)
        await self._model_is_asked()
        return self.model.messages[-1]

    async def answer(self, text):
        self.model.say(text)
        return await self.hear()

    async def _model_is_asked(self):
        asked, ended = map(asyncio.create_task, (self.model.asked(), self.process.wait()))
        _, pending = await asyncio.wait((asked, ended), return_when=asyncio.FIRST_COMPLETED)
        for task in pending:
            task.cancel()
        assert asked not in pending, (await self.process.stderr.read()).decode()


@pytest.fixture
async def server(world):
    await world.service("other", [READ], defaultEnabled=False)
    return await world.service("s", defaultEnabled=False)


@pytest.fixture
async def gateway(world, server, run_gateway):
    # Past every recipe's timeout, so only the `wait` in its URL lets it see ApprovalPending.
    return await Gateway(world, {}).attach(await run_gateway("--approval-wait=10m"))


@pytest.fixture
def token_file(gateway, tmp_path):
    renew(tmp_path / "token", gateway.token)
    return tmp_path / "token"


def renew(file, token):
    """In one step, as the kubelet does: a reader that kept the file open sees the old token."""
    file.with_suffix(".new").write_text(f"{token}\n")
    file.with_suffix(".new").replace(file)


@pytest.fixture
def project(typescript, tmp_path):
    """A user's folder, with the TypeScript recipe copied into it."""
    (tmp_path / "node_modules").symlink_to(TYPESCRIPT / "node_modules")
    shutil.copy(ROOT / "examples" / RECIPES["typescript"], tmp_path)
    return tmp_path


@pytest.fixture(params=RECIPES)
def command(request):
    file = RECIPES[request.param]
    if request.param in PYTHON:
        return python_with(request.param), ROOT / "examples" / file
    return request.getfixturevalue("node") / "node", request.getfixturevalue("project") / file


@pytest.fixture
async def start(command, world, gateway, token_file, tmp_path):
    """Starts the recipe, and types a first request."""
    started = []

    async def start(wait=40):
        shell = Shell(
            cwd=tmp_path,
            POLYCHROME_GATEWAY=gateway.base,
            POLYCHROME_NAMESPACE=world.space.name,
            POLYCHROME_TOKEN_FILE=token_file,
            APPROVAL_WAIT=wait,
            OPENAI_BASE_URL=model.url,
            OPENAI_API_KEY="unused",
            **NO_TELEMETRY,
        )
        shell.env.pop("MODEL", None)  # It could name a provider other than the scripted one.
        started.append(await shell.start("exec '{}' '{}' s".format(*command)))
        chat = Chat(started[-1], model)
        chat.greeting = await chat.hear()
        await chat.ask("Tidy up.")
        return chat

    async with Model() as model:
        yield start
        for process in started:
            with suppress(ProcessLookupError):
                process.kill()
            await process.communicate()


async def test_it_lists_and_reads_in_a_named_conversation(start, world):
    chat = await start()
    assert set(chat.model.tools) == {"s__read", "s__write", "s__destroy", CONTINUE}
    assert chat.model.tools["s__read"]["description"] == READ["description"]
    assert chat.model.tools["s__read"]["parameters"]["properties"] == TAKES_N["properties"]
    assert "4711" in await chat.call("s__read", n=4711)
    assert await chat.answer("It is tidy.") == "It is tidy."

    [event] = await world.audit()
    assert event["outcome"] == "Succeeded"
    assert chat.greeting.startswith(f"Conversation {event['conversation']}.")

    _, errors = await chat.process.communicate(b"")
    assert chat.process.returncode == 0, errors.decode()


async def test_a_call_is_approved_while_it_waits(start, world, server):
    chat = await start()
    calling = asyncio.create_task(chat.call("s__destroy", n=4711))
    await world.decide(await world.asked())
    assert "4711" in await calling
    assert server.calls == [("destroy", {"n": 4711})]


async def test_a_call_is_approved_after_its_wait(start, world, server, token_file):
    chat = await start(wait=PAST_DEFAULT_TIMEOUTS)
    told = [await chat.call("s__destroy", n=4711) for _ in range(2)]
    name = await world.asked()
    assert [re.findall(r"polychrome approve (\S+)", each) for each in told] == [[name], [name]]
    assert await chat.answer("Please approve.") == "Please approve."
    assert server.calls == []

    await world.decide(name)
    # A person may take so long that the ServiceAccount's token is renewed meanwhile.
    renew(token_file, await world.space.token("agent", audiences=["polychrome"]))
    await chat.ask("I have approved it.")
    assert any(name in each for each in chat.model.messages), "The model has lost the history."
    assert "4711" in await chat.call("s__destroy", n=4711)
    assert server.calls == [("destroy", {"n": 4711})]
    outcomes = [event["outcome"] for event in await world.audit()]
    assert outcomes == ["ApprovalPending", "ApprovalPending", "Succeeded"]


async def test_it_outlives_its_token(start, world, gateway, token_file):
    async def delegate(name, seconds):
        made = await gateway.admin(
            "delegate", {"name": name, "tools": ["s__*"], "seconds": seconds}
        )
        renew(token_file, made["token"])
        return made

    async def is_refused(made):
        ping = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
        async with gateway.post(json=ping, token=made["token"]) as response:
            return response.status == 401

    # Starting takes an unknown time, so the first token is revoked and the second one expires.
    first = await delegate("first", 600)
    chat = await start()
    await gateway.admin("revoke", {"id": first["id"]})
    brief = await delegate("brief", 8)
    assert "4711" in await chat.call("s__read", n=4711)
    await eventually(lambda: is_refused(brief))
    renewed = await delegate("renewed", 600)
    assert "4712" in await chat.call("s__read", n=4712)
    holders = [each["delegation"] for each in await world.audit() if each.get("tool") == "read"]
    assert holders == [[f"brief/{brief['id']}"], [f"renewed/{renewed['id']}"]]


async def test_the_typescript_recipe_has_no_type_errors(project, node):
    """Node strips the types without checking them."""
    shell = Shell(node, project / "node_modules/.bin", cwd=project)
    flags = "--noEmit --strict --skipLibCheck --module nodenext --types node"
    await shell(f"tsc {flags} {RECIPES['typescript']}")
