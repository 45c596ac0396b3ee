"""`call`, `client-config`, `audit` and the approval commands, with a running gateway."""

import asyncio
import json
import os
import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner

from polychrome.calls.approvals import statement
from polychrome.cli.main import polychrome
from tests.support.server import text_result


@pytest.fixture
async def server(world):
    return await world.service()


@pytest.fixture
async def run(world, server, cli):
    """Run a command with the gateway and a ServiceAccount set in its environment."""
    gateway = await world.frontend("gateway")
    env = {"POLYCHROME_GATEWAY": gateway.base, "POLYCHROME_SERVICE_ACCOUNT": "agent"}
    return lambda line, **settings: cli(line, **{"env": env} | settings)


def new_key(folder, *flags):
    key = folder / "own"
    subprocess.run(["ssh-keygen", "-q", "-f", key, *flags], check=True)
    return key


async def test_call_prints_results_and_explains_failures(run, server):
    server.give(text_result("One\n\x1b[2Jtwo"))
    assert (await run("call s__read")).stdout == "One\n\\x1b[2Jtwo\n"
    result = json.loads((await run("call read - --service s -o json", input='{"n": 1}')).stdout)
    assert result["_meta"]["polychrome.dev/call"]["outcome"] == "Succeeded"
    assert "nothing was sent" in (await run("call s__write --dry-run")).stdout
    assert "InvalidArguments" in (await run("""call s__read '{"n": -1}'""", status=1)).stderr
    assert "not JSON" in (await run("call s__read {n:1}", status=2)).stderr
    assert "--gateway" in (await run("call s__read", status=2, env={})).stderr
    assert (
        "no connection" in (await run("call s__read --gateway http://127.0.0.1:1", status=1)).stderr
    )
    assert len(server.calls) == 2


async def test_approving_shows_all_that_is_signed_as_plain_text(world, run, server):
    call = """call s__destroy '{"path": "a\\u202eb\\n\\u001b[2J"}' --conversation talk"""
    await run(call, status=1)
    (request,) = await world.requests()
    assert "Pending" in (await run("approvals --pending")).stdout
    shown = (await run(f"approve {request.name} --key {world.key}")).stdout
    signed = request.spec.to_json() | {"uid": request.metadata.uid}
    for field in signed.keys() - {"arguments", "expiresAt"}:
        assert "".join(signed[field]) in shown, field
    assert '"path": "a\\u202eb\\n\\u001b[2J"' in shown
    await run(call)
    assert "already used" in (await run(f"deny {request.name} --key {world.key}", status=1)).stderr
    assert len(server.calls) == 1


async def test_an_approval_for_a_period_covers_any_arguments_until_it_is_denied(world, run):
    await run("call s__destroy", status=1)
    name = await world.asked()
    await run(f"approve {name} --key {world.key} --for 25h", status=2)
    assert "ANY arguments" in (await run(f"approve {name} --key {world.key} --for 1h")).stdout
    await run("""call s__destroy '{"n": 5}'""")
    await run(f"deny {name} --key {world.key}")
    assert "ada denied" in (await run("call s__destroy", status=1)).stdout


@pytest.mark.parametrize("kind", ["ed25519", "ecdsa", "rsa"])
async def test_a_key_with_a_passphrase_signs_through_ssh_keygen(
    world, run, tmp_path, kind, monkeypatch
):
    key, askpass = new_key(tmp_path, "-t", kind, "-N", "secret"), tmp_path / "askpass"
    askpass.write_text("#!/bin/sh\necho secret\n")
    askpass.chmod(0o700)
    monkeypatch.setenv("SSH_ASKPASS", str(askpass))
    monkeypatch.setenv("SSH_ASKPASS_REQUIRE", "force")
    await run("call s__destroy", status=1)
    name = await world.asked()
    assert "approvers add" in (await run(f"approve {name} --key {key}", status=1)).stderr
    await run(f"approvers add grace {key}.pub")
    await run(f"approve {name} --key {key}")
    await run("call s__destroy")


async def test_openssh_verifies_our_signature(world, run, tmp_path):
    key = new_key(tmp_path, "-N", "")
    await run(f"approvers add grace {key}.pub")
    await run("call s__destroy", status=1)
    await run(f"approve {await world.asked()} --key {key}")
    (request,) = await world.requests()
    (tmp_path / "signers").write_text(f"grace {key.with_suffix('.pub').read_text()}")
    (tmp_path / "signature").write_text(request.status.decision.signature)
    command = "ssh-keygen -Y verify -f signers -I grace -n approval@polychrome.dev -s signature"
    signed = statement(request, request.status.decision)
    assert subprocess.run(command.split(), input=signed, cwd=tmp_path).returncode == 0


async def test_approvers_are_enrolled_from_public_keys_and_removed(cli, tmp_path):
    key, given = new_key(tmp_path, "-N", "", "-C", "Zo\u00eb"), tmp_path / "given.pub"
    line = key.with_suffix(".pub").read_text()
    for saved in (line, "\ufeff" + line.replace("\n", "\r\n"), f"\n  {line}\n\n"):
        given.write_text(saved)
        await cli(f"approvers add zoe {given}")
    (item,) = json.loads((await cli("approvers -o json")).stdout)["items"]
    assert item["spec"]["publicKey"].split() == line.split()[:2]
    for saved, expected in (
        (key.read_text(), "private key"),
        (line * 2, "several"),
        ("?", "not an OpenSSH"),
    ):
        given.write_text(saved)
        assert expected in (await cli(f"approvers add zoe {given}", status=2)).stderr
    await cli("approvers remove zoe")
    assert "No approvers" in (await cli("approvers")).stderr


async def test_reading_the_audit_through_the_gateway_requires_the_audit_verb(world, run):
    await run("call s__read")
    assert "denied" in (await run("audit", status=1)).stderr
    await world.space.account("auditor", toolservices="audit")
    listed = await run(f"audit --service-account auditor --caller {world.space.name}:agent")
    assert "Succeeded" in listed.stdout
    assert "1 event from" in (await run("audit verify --service-account auditor")).stderr


async def test_client_config_holds_no_token(world, run):
    printed = json.loads((await run("client-config --enable a --enable b")).stdout)
    entry = printed["mcpServers"]["polychrome"]
    assert entry["url"].endswith(f"/namespaces/{world.space.name}/mcp?enable=a,b")
    assert entry["headers"] == {"Authorization": "Bearer ${POLYCHROME_TOKEN}"}


async def test_flags_override_environment_variables(world, cli):
    gateway = await world.frontend("gateway")
    await world.let("use audit")
    stale = {"POLYCHROME_LEDGER": "sqlite:///absent.db", "POLYCHROME_TOKEN_FILE": "absent"}
    for command in ("audit", "audit verify", "calls"):
        assert "absent.db" in (await cli(command, env=stale, status=1)).stderr
        await cli(f"{command} --gateway {gateway.base} --service-account agent", env=stale)
        assert "--ledger" in (await cli(command, status=2)).stderr


@pytest.mark.parametrize("line", ["call s__read", "audit", "calls", "client-config --auth token"])
async def test_a_command_runs_the_kubeconfigs_login_plugin_once(world, server, tmp_path, line):
    await world.let("use audit")
    await world.space.account("admin", **{"*": "*"})
    version, runs = "client.authentication.k8s.io/v1", tmp_path / "runs"
    status = {"token": await world.space.token("admin")}
    credential = json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": status})
    script = f"echo run >> {runs}; echo '{credential}'"
    plugin = {"apiVersion": version, "command": "sh", "args": ["-c", script]}
    env = {
        "KUBECONFIG": str(world.space.kubeconfig("plugin", {"exec": plugin})),
        "POLYCHROME_GATEWAY": (await world.frontend("gateway")).base,
        "POLYCHROME_SERVICE_ACCOUNT": "agent",
    }
    # The `cli` fixture would give -n, which spares looking the namespace up.
    result = await asyncio.to_thread(CliRunner().invoke, polychrome, line, env=env)
    assert result.exit_code == 0, result.output
    assert runs.read_text() == "run\n"


async def test_delegate_changes_the_mode_of_a_file_but_not_of_a_device(run, tmp_path):
    (file := tmp_path / "token").touch()
    controller, terminal = os.openpty()
    with os.fdopen(controller), os.fdopen(terminal):
        for path, mode in ((file, 0o600), (Path(os.ttyname(terminal)), 0o620)):
            path.chmod(0o620)
            await run(f"delegate sub --tool s__read --out {path}")
            assert path.stat().st_mode & 0o777 == mode
