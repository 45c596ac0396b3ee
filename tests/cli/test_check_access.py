"""`check --as`, and bindings to a role that does not exist."""

import pytest

from polychrome.dev.roles import install_roles
from polychrome.kube.resources import ACCOUNTS, BINDINGS


async def bind(space, account, role):
    await space.cluster.create(ACCOUNTS.path(space.name), {"metadata": {"name": account}})
    binding = {
        "metadata": {"name": account},
        "roleRef": {"kind": "ClusterRole", "name": role},
        "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": space.name}],
    }
    await space.cluster.create(BINDINGS.path(space.name), binding)


@pytest.mark.parametrize("form", ["bot", "{}:bot", "system:serviceaccount:{}:bot"])
async def test_the_user_role_that_dev_installs_lets_an_account_use_tools(world, cli, form):
    await install_roles(world.space.cluster, aggregate=False)
    await bind(world.space, "bot", "polychrome-user")
    await world.service()
    output = (await cli(f"check --as {form.format(world.space.name)}")).stdout
    assert "s: destroy (with approval), read, write." in output


async def test_a_gate_that_a_rule_may_lift_is_not_shown_as_certain(world, cli):
    await world.service(rules=[{"name": "any", "action": "Allow", "tools": ["destroy"]}])
    assert "s: destroy (depends on rules), read, write." in (await cli("check --as agent")).stdout


async def test_each_unavailable_tool_is_listed_with_its_cause(world, cli):
    tools = {"write": {"requiredCapabilities": ["edits"]}, "destroy": {"disabled": True}}
    await world.service(tools=("read",), name="paused", suspend=True)
    await world.service(defaultEnabled=False)
    await world.space.patch("s", tools=tools)
    output = (await cli("check --as agent")).stdout
    assert "not write, because the account lacks the verb `use:edits`" in output
    assert "not destroy, withheld from everyone (disabled)" in output
    assert "paused: no tools. It is suspended." in output
    assert "?enable=s" in output
    assert "may use 1 tool" in output


async def test_a_role_that_does_not_exist_is_named(world, cli):
    await bind(world.space, "bot", "polychrome-usr")
    await world.service()
    output = (await cli("check --as bot", status=1)).stdout
    assert "bound to ClusterRole polychrome-usr, which does not exist" in output
    assert "s: no tools, because the account lacks the verb `use`" in output


async def test_check_without_as_fails_on_a_binding_to_a_missing_role(space, operator, cli):
    await bind(space, "bot", "polychrome-usr")
    assert (
        "RoleBinding bot names ClusterRole polychrome-usr" in (await cli("check", status=1)).stdout
    )


async def test_an_account_that_does_not_exist_is_named(cli):
    assert "has no ServiceAccount nobody" in (await cli("check --as nobody", status=1)).stdout


async def test_check_as_names_the_permission_that_it_requires(world, cli):
    output = (await cli("check --as agent", status=1, kubeconfig=world.kubeconfig)).stderr
    assert "localsubjectaccessreviews" in output
