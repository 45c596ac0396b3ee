"""One table of cases, through the library and through the gateway."""

import asyncio
import base64
import json

import pytest

from tests.support.builders import READS, WRITES, tool
from tests.support.server import PROTOCOLS, rpc_error, text_result
from tests.support.space import BEARER, eventually
from tests.support.world import CLOSED, DESTROY, READ, WRITE

TOKEN = "tok-5ecret-marker"
every_protocol = pytest.mark.parametrize("protocol", PROTOCOLS)


def takes(name, **schema):
    return tool(name, READS | CLOSED, inputSchema={"type": "object"} | schema)


TOOLS = [
    *(READ, WRITE, DESTROY),
    *(takes(name) for name in ("off", "special")),
    takes("nested", properties={"a": {"type": "array", "items": {"required": ["b"]}}}),
    takes("word", properties={"w": {"pattern": r"^\p{L}+$"}}),
    takes("remote", properties={"a": {"$ref": "http://127.0.0.1:1/schema"}}),
    takes("circular", **{"$ref": "#"}),
]
# The call, its outcome, what it says, and whether it reaches the server.
CASES = [
    (("s__read", {"n": 1}), {}, "Succeeded", 'read {"n": 1}', True),
    (("s__write", {"n": 1}), {}, "Succeeded", "write", True),
    (("s__word", {"w": "\u00e9t\u00e9"}), {}, "Succeeded", "word", True),
    (("named__read",), {"enable": ["named"]}, "Succeeded", "read", True),
    (("named__read",), {}, "NotFound", "no tool named__read", False),
    (("s__nothing",), {}, "NotFound", "no tool s__nothing", False),
    (("read",), {}, "NotFound", "no tool", False),
    (("s__off",), {}, "NotFound", "no tool s__off", False),
    (("s__special",), {}, "NotFound", "no tool s__special", False),
    (("paused__read",), {}, "Blocked", "suspended", False),
    (("down__read",), {}, "Unavailable", "Service down: it cannot be reached", False),
    (("down__write",), {}, "Unavailable", "safe to try again", False),
    (("s__read", {"n": -1}), {}, "InvalidArguments", "$.n: -1 is less than the minimum", False),
    (("s__read", {"n": "x" * 9999}), {}, "InvalidArguments", "(rule: type)", False),
    (("s__nested", {"a": [{"b": 1}, {}]}), {}, "InvalidArguments", '$.a[1]: "b" is a req', False),
    (("s__word", {"w": "1"}), {}, "InvalidArguments", "(rule: pattern)", False),
    (("s__destroy", {"n": -1}), {}, "InvalidArguments", "$.n", False),
    (("s__remote", {"a": 1}), {}, "Succeeded", "remote", True),
    (("s__circular",), {}, "Succeeded", "circular", True),
    (("s__write",), {"dry_run": True}, "DryRun", "write would run unapproved", False),
    (("s__destroy",), {"dry_run": True}, "DryRun", "need approval (DestructiveHint)", False),
    (("s__read", {"n": -1}), {"dry_run": True}, "InvalidArguments", "$.n", False),
    (("s__destroy",), {}, "ApprovalPending", "polychrome approve destroy-", False),
]


async def test_the_table(world, frontend):
    settings = {"off": {"disabled": True}, "special": {"requiredCapabilities": ["billing"]}}
    server = await world.service(tools=TOOLS)
    await world.space.patch("s", tools=settings)
    named = await world.service("named", defaultEnabled=False)
    await world.service("paused")
    await world.space.patch("paused", suspend=True)
    await (await world.service("down")).stop()
    opened = await frontend()
    for call, how, outcome, saying, allows in CASES:
        before = len(server.calls) + len(named.calls)
        answer = await opened.call(*call, **how)
        assert (answer.outcome, saying in answer.text) == (outcome, True), (call, answer.text)
        assert len(server.calls) + len(named.calls) - before == allows
        assert answer.result["isError"] == (outcome not in ("Succeeded", "DryRun"))
        assert answer.retryable == (outcome in ("Unavailable", "ApprovalPending"))
        assert len(answer.text) < 600
    assert len(await world.requests()) == 1
    assert len(await world.audit()) == len(CASES)
    listed = set(await opened.names())
    assert {"s__read", "down__read"} <= listed
    assert not listed & {"s__off", "s__special", "named__read", "paused__read"}


async def test_an_audit_event_says_who_did_what_and_holds_no_arguments(world, frontend):
    await world.service()
    answer = await (await frontend()).call("s__write", {"note": "private"}, conversation="c1")
    (event,), frozen = await world.audit(), (await world.space.get("s")).status.available_tools
    expected = {
        "id": answer.id,
        "caller": f"system:serviceaccount:{world.space.name}:agent",
        "conversation": "c1",
        "service": "s",
        "version": "1",
        "tool": "write",
        "toolDigest": frozen[-1].digest,
    }
    assert event.items() >= expected.items()
    assert 'RoleBinding "agent/' in event["grantedBy"]
    assert event["argumentsDigest"].startswith("sha256:")
    assert "private" not in str(event)


async def test_a_capability_is_an_rbac_verb(world, frontend):
    await world.service()
    await world.space.patch("s", tools={"write": {"requiredCapabilities": ["a", "b"]}})
    await world.space.patch("s", tools={"read": {"requiredCapabilities": ["a"]}})
    await world.let("use use:a")
    opened = await frontend()
    assert [await opened.outcome(name) for name in ("s__read", "s__write")] == [
        "Succeeded",
        "NotFound",
    ]
    assert await opened.names() == ["s__destroy", "s__read"]


async def test_awkward_names_route_right_and_keep_their_gates(world, frontend):
    long = "t" * 53
    tools = [tool("x.y"), tool("x_y", DESTROY["annotations"]), tool(long)]
    services = ("a-b", "a.b", "s" * 30, "s" * 29 + "z")
    servers = [await world.service(name, tools, trustedOutput=True) for name in services]
    opened = await frontend()
    names = await opened.names()
    outcomes = [await opened.outcome(name) for name in names]
    assert (len(set(names)), outcomes.count("ApprovalPending")) == (12, 4)
    for server in servers:
        assert sorted(name for name, _ in server.calls) == [long, "x.y"]


@pytest.mark.parametrize(
    ("given", "for_a_read", "for_a_write", "saying"),
    [
        (text_result("No such file.", isError=True), "ToolError", "ToolError", "No such file."),
        ({"code": -32602, "message": "Bad path."}, "ToolError", "ToolError", "Bad path."),
        (
            {"resultType": "input_required", "inputRequests": {"a": {}}},
            "ToolError",
            "ToolError",
            "input",
        ),
        ({"code": -32001, "message": "Timed out."}, "Unavailable", "OutcomeUnknown", "timeout"),
        ({"code": -32000, "message": "No such repository."}, "ToolError", "ToolError", "No such"),
        ((400, -32021), "ToolError", "ToolError", "Halfway."),
        ((404, -32601), "ToolError", "ToolError", "Halfway."),
        ((400, -32020), "Unavailable", "Unavailable", "HTTP 400"),
        ({"content": "text"}, "Unavailable", "OutcomeUnknown", "no valid result"),
        (503, "Unavailable", "OutcomeUnknown", "HTTP 503"),
        (429, "RateLimited", "RateLimited", "HTTP 429"),
        (401, "Blocked", "Blocked", "HTTP 401"),
        (403, "Blocked", "Blocked", "refused the credential"),
        (307, "Unavailable", "OutcomeUnknown", "HTTP 307"),
    ],
)
async def test_what_a_server_answers_is_sent_once(world, given, for_a_read, for_a_write, saying):
    declared = {"outputSchema": {"type": "object", "required": ["a"]}}
    server = await world.service(tools=[READ | declared, WRITE | declared])
    if isinstance(given, int):
        server.answer_with(given, only="tools/call", headers={"Location": "/mcp/"})
    if isinstance(given, tuple):
        body = json.dumps(rpc_error({}, given[1], "Halfway."))
        server.answer_with(given[0], only="tools/call", text=body, content_type="application/json")
    server.give(given)
    opened = await world.frontend("library")
    for name, outcome in (("s__read", for_a_read), ("s__write", for_a_write)):
        answer = await opened.call(name)
        assert (answer.outcome, saying in answer.text) == (outcome, True), answer.text
    assert server.methods.count("tools/call") == 2


@every_protocol
async def test_results_errors_and_progress_are_redacted(world, frontend, protocol):
    await world.space.secret(TOKEN)
    server, progress = await world.service(protocol=protocol, auth=BEARER), []
    blob = base64.b64encode(f"a: {TOKEN}\n".encode()).decode()

    async def run(params, notify):
        notify("notifications/progress", progress=1, total=2, message=f"Using {TOKEN}")
        if params["name"] == "write":
            return {"code": -32603, "message": f"Bad {TOKEN}"}
        meta = {"polychrome.dev/call": "forged", "polychrome.dev/x": 1, "theirs": TOKEN}
        return text_result(f"{TOKEN} {blob}", structuredContent={TOKEN: [TOKEN]}, _meta=meta)

    server.run, server.token = run, TOKEN
    opened = await frontend()
    read, write = await opened.call("s__read", progress=progress), await opened.call("s__write")
    assert read.result["structuredContent"] == {"[redacted]": ["[redacted]"]}
    assert (read.outcome, "polychrome.dev/x" in read.result["_meta"]) == ("Succeeded", False)
    assert (progress, "Bad [redacted]" in write.text) == ([(1, 2, "Using [redacted]")], True)
    assert TOKEN not in str([read, write])
    assert blob not in read.text


async def test_a_rotated_token_is_used_as_soon_as_the_old_one_is_refused(world, frontend):
    await world.space.secret("first")
    server = await world.service(auth=BEARER)
    opened = await frontend()
    for server.token in ("first", "second"):
        await world.space.secret(server.token)
        assert await opened.outcome("s__read") == "Succeeded"
    server.token = "third"
    await world.space.secret(server.token)
    refused = await opened.call("s__write")
    assert (refused.outcome, refused.retryable, len(server.calls)) == ("Unavailable", True, 2)
    assert await opened.outcome("s__write") == "Succeeded"


@every_protocol
async def test_the_hot_tier_has_a_deadline_and_a_budget(world, frontend, protocol):
    server = await world.service(protocol=protocol)
    await world.space.patch("s", tools={name: {"tier": "hot"} for name in ("read", "write")})
    opened = await frontend()
    server.give({"content": [{"type": "image", "mimeType": "image/png", "data": "A" * 70_000}]})
    assert await opened.outcome("s__read") == "TooLarge"
    server.hold_calls()
    outcomes = await asyncio.gather(opened.outcome("s__read"), opened.outcome("s__write"))
    assert (outcomes, len(server.calls)) == (["Timeout", "OutcomeUnknown"], 3)


async def test_a_tool_runs_only_so_many_at_a_time(world, frontend):
    server = await world.service()
    await world.space.patch("s", tools={"read": {"maxConcurrent": 2}})
    opened, released = await frontend(), server.hold_calls()
    calls = [asyncio.create_task(opened.outcome("s__read", {"n": n})) for n in range(5)]
    other = asyncio.create_task(opened.outcome("s__write"))
    await eventually(lambda: len(server.calls) == 3)
    await opened.call("s__read", dry_run=True)
    assert sorted(name for name, _ in server.calls) == ["read", "read", "write"]
    released.set()
    assert set(await asyncio.gather(*calls, other)) == {"Succeeded"}


async def test_a_call_that_queued_sees_a_suspension(world, frontend):
    server = await world.service()
    await world.space.patch("s", tools={"write": {"maxConcurrent": 1}})
    opened, released = await frontend(), server.hold_calls()
    calls = [asyncio.create_task(opened.outcome("s__write", {"n": n})) for n in range(2)]
    await eventually(lambda: server.calls)
    await world.space.patch("s", suspend=True)
    await opened.until("Blocked", "s__write")
    released.set()
    assert (sorted(await asyncio.gather(*calls)), len(server.calls)) == (
        ["Blocked", "Succeeded"],
        1,
    )


async def test_a_caller_is_held_to_its_rate(world, frontend):
    server = await world.service()
    opened = await frontend(rate_limit=0.001)
    assert [await opened.outcome("s__read") for _ in range(2)] == ["Succeeded", "RateLimited"]
    assert len(server.calls) == 1


@pytest.mark.parametrize(
    "schema",
    [
        {"properties": {"a": {"pattern": r"^(a|a)*(a|aa)+\1$"}}},
        {
            "$ref": "#/$defs/d0",
            "$defs": {f"d{n}": {"anyOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(40)}
            | {"d40": False},
        },
    ],
    ids=["backtracking", "references"],
)
async def test_a_schema_that_takes_forever_stalls_nobody(world, frontend, schema):
    server = await world.service(
        tools=[READ, takes("slow", **schema), takes("fine", patternProperties={"^a": {}})]
    )
    opened = await frontend()
    await opened.call("s__read")
    stuck = asyncio.create_task(opened.call("s__slow", {"a": "a" * 200 + "!"}))
    meanwhile = 0
    while not stuck.done():
        meanwhile += await opened.outcome("s__read") == "Succeeded"
        await asyncio.sleep(0.012)
    assert (await stuck).outcome in ("Blocked", "InvalidArguments")
    assert meanwhile > 3
    assert await opened.outcome("s__fine", {"a": 1}) == "Succeeded"
    assert "slow" not in dict(server.calls)


async def test_untrusted_content_gates_the_writes_of_its_conversation(world, frontend):
    await world.service(tools=[READ, WRITE, tool("browse"), tool("trusted", WRITES | CLOSED)])
    await world.service("ours", [tool("browse")], trustedOutput=True)
    digests = {
        each.name: each.digest for each in (await world.space.get("s")).status.available_tools
    }
    await world.space.patch("s", tools={"trusted": {"trustedDigest": digests["trusted"]}})
    opened = await frontend()

    async def outcomes(conversation):
        names = ("s__read", "s__trusted", "s__write")
        return [await opened.outcome(name, conversation=conversation) for name in names]

    await opened.call("ours__browse", conversation="a")
    await opened.call("s__browse", conversation="a", dry_run=True)
    assert await outcomes("a") == ["Succeeded"] * 3
    await opened.call("s__browse", conversation="a")
    await opened.restart()
    assert await outcomes("a") == ["Succeeded", "Succeeded", "ApprovalPending"]
    assert (await world.requests())[0].spec.reasons == ("UntrustedContent",)
    assert await outcomes("b") == await outcomes(None) == ["Succeeded"] * 3
    await opened.call("s__browse")
    assert await opened.outcome("s__write") == "ApprovalPending"


async def test_middleware_sees_results_and_errors_but_cannot_change_what_happened(world, frontend):
    seen = []

    async def shout(call, result):
        seen.append((call.name, result.outcome))
        if call.name == "s__write":
            raise RuntimeError
        return type(result).from_text("Blocked", result.text.upper(), is_error=result.is_error)

    await world.service()
    opened = await frontend(middleware=[shout])
    read, missing, write = [await opened.call(name) for name in ("s__read", "s__x", "s__write")]
    assert (read.outcome, read.text, missing.text[:5]) == ("Succeeded", "READ {}", "THERE")
    assert (write.outcome, write.retryable, "withheld" in write.text) == ("Succeeded", False, True)
    assert seen == [("s__read", "Succeeded"), ("s__x", "NotFound"), ("s__write", "Succeeded")]
