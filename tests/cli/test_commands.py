"""The commands that inspect and manage services, and the errors that all commands share."""

import json
import re

import pytest
import yaml

from polychrome.cli.main import polychrome
from polychrome.dev.control_plane import ControlPlane
from polychrome.dev.processes import free_port
from tests.support.builders import URL, tool

CLUSTER_COMMANDS = [
    *("get", "describe a", "tools", "refresh a", "suspend a", "resume a", "remove a", "check"),
    *("diff a", "upgrade a --version 2", "trust a b", "export a"),
    f"add a {URL} --version 1",
]


def test_every_command_has_an_example():
    assert all(
        f"polychrome {name}" in command.epilog for name, command in polychrome.commands.items()
    )


async def test_get(cli, space, serve, operator):
    assert "No ToolServices in namespace" in (await cli("get")).stderr
    await space.register("good", await serve())
    await space.register("locked", await serve(token="another"))
    assert re.sub(r"\d+s$", "0s", (await cli("get")).stdout, flags=re.MULTILINE) == (
        "NAME     HEALTHY   STATUS         VERSION   TOOLS   DRIFTED   AGE\n"
        "good     true      Ready          1         1       false     0s\n"
        "locked   false     Unauthorized   -         -       -         0s\n"
    )
    assert "HTTP 401" in (await cli("get locked -o wide")).stdout
    assert re.search(rf"{space.name} +good", (await cli("get -A")).stdout)
    assert yaml.safe_load((await cli("get good -o yaml")).stdout)["status"]["toolCount"] == 1
    assert len(json.loads((await cli("get -o json")).stdout)["items"]) == 2
    assert "Did you mean good?" in (await cli("get god", status=1)).stderr
    assert "has no ToolService" in (await cli("describe ''", status=1)).stderr


async def test_tools_as_json(cli, space, serve, operator):
    server = await serve("a")
    await space.register("base", server, defaultEnabled=True)
    await space.register("extra", server, needsApproval=True)
    assert "extra" not in (await cli("tools")).stdout
    assert json.loads((await cli("tools --enable extra -o json")).stdout)[1] == {
        "name": "extra__a",
        "service": "extra",
        "tool": "a",
        "description": "Does a.",
        "inputSchema": {"type": "object"},
        "requiresApproval": True,
    }


@pytest.mark.parametrize(
    "line",
    ["describe s", "trust s a", "tools --enable s", "tools --enable s -o json", "get s -o yaml"],
)
async def test_markup_and_control_characters_from_a_server_are_not_interpreted(
    cli, space, serve, operator, line
):
    control_text = "[red]:smile:\x1b]0;title\x07\u202e\U000e0041\x9b"
    server = await serve(tool("a", description=control_text))
    await space.register("s", server, description=control_text)
    shown = (await cli(line)).stdout
    assert "[red]:smile:" in shown
    assert shown.replace("\n", "").isprintable()


async def test_describe(cli, space, serve, operator):
    server = await serve("read", {"name": "broken"})
    await space.register("notes", remotes=[{"url": f"{server.url}?key=marker"}])
    await space.events("notes", 1)
    shown = " ".join((await cli("describe notes")).stdout.split())
    for part in (
        "Status: Ready",
        f"{server.url} streamable-http active",
        "read read-only no the server declares it read-only Does read.",
        "broken inputSchema is missing",
        "Normal CatalogFrozen",
    ):
        assert part in shown
    assert "marker" not in shown


async def test_refresh_waits_for_its_own_check(cli, space, serve, operator):
    server = await serve()
    await space.register("notes", server)
    await cli("refresh notes")
    assert server.listings == 2
    await server.stop()
    assert "(Unreachable)" in (await cli("refresh notes", status=1)).stderr


async def test_suspend_and_resume(cli, space, serve, operator):
    await space.register("notes", await serve(), defaultEnabled=True)
    await cli("suspend notes")
    result = await cli("tools -o json")
    assert (result.stdout, "suspended" in result.stderr) == ("[]\n", True)
    await cli("resume notes")
    assert (await space.get("notes")).ready


async def test_remove_needs_force_if_no_operator_runs(cli, space, serve, operator):
    await space.register("notes", await serve())
    await operator.stop()
    assert "--force" in (await cli("remove notes --timeout 200ms", status=1)).stderr
    await cli("remove notes --force")
    assert not await space.exists(space.path("notes"))


async def test_check(cli, space, serve, operator):
    await space.register("good", await serve())
    assert "The operator answers" in (await cli("check")).stdout
    reader = await space.account("reader", toolservices="list")
    assert "but not create" in (await cli("check", kubeconfig=reader)).stdout
    await space.register("locked", await serve(token="another"))
    assert "✘ locked: Unauthorized" in (await cli("check", status=1)).stdout
    await operator.stop()
    assert "✘ No operator answered" in (await cli("check", status=1)).stdout
    assert len(await space.cluster.items(space.path())) == 2


@pytest.mark.parametrize("line", CLUSTER_COMMANDS)
async def test_a_missing_cluster_or_permission_is_explained(cli, space, tmp_path, line):
    assert "polychrome dev" in (await cli(line, kubeconfig=tmp_path / "none", status=1)).output
    closed = tmp_path / "closed"
    closed.write_text(
        space.plane.kubeconfig_for({}).replace(f":{space.plane.port}", f":{free_port()}")
    )
    assert "does not answer" in (await cli(line, kubeconfig=closed, status=1)).output
    nobody = await space.account("nobody")
    assert "for that permission" in (await cli(line, kubeconfig=nobody, status=1)).output


async def test_a_missing_crd_is_explained(cli, binaries, processes):
    bare = ControlPlane(processes, binaries)
    await bare.start(with_crd=False)
    for line in CLUSTER_COMMANDS:
        assert "polychrome crds |" in (await cli(line, kubeconfig=bare.kubeconfig, status=1)).output
    processes.stop("kube-apiserver", grace_seconds=0)


@pytest.mark.parametrize(
    ("line", "status", "expected"),
    [
        ("delete notes", 2, "Did you mean 'remove'?"),
        ("revoke ID", 2, "16 hex digits"),
        ("delegate sub --tool a__b --for 48h", 2, "24h"),
        ("call a__b --gateway http://127.0.0.1:1/namespaces/a/mcp", 2, "takes a base URL"),
        ("call a__b --gateway http://127.0.0.1:1 --service-account nope", 1, "kubectl create"),
        ("audit --ledger sqlite:///absent.db --outcome Denied", 2, "ApprovalDenied"),
        ("audit --ledger sqlite:///absent.db --id a top", 2, "--id does not go with `top`"),
        ("audit --ledger sqlite:///absent.db --tool a__b", 1, "--service a --tool b"),
    ],
)
async def test_common_mistakes_get_a_remedy(cli, line, status, expected):
    assert expected in (await cli(line, status=status)).stderr
