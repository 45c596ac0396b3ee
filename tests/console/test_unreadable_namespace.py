"""The hosted console, when the gateway cannot read one of its namespaces."""

import pytest

from polychrome.dev.accounts import grant
from polychrome.kube.resources import BINDINGS, Resource
from tests.support.issuer import sign_in, visitor
from tests.support.passkeys import APPROVER
from tests.support.space import Space, eventually

CLUSTER_BINDINGS = Resource(BINDINGS.api_version, "clusterrolebindings")
WARNING = "The gateway cannot read these namespaces now"


@pytest.fixture
async def other(space):
    return await Space(space.plane, space.cluster).open()


@pytest.fixture
async def kubeconfig(other):
    """The kubeconfig of a gateway that may review access, and may read only `other`."""
    path = await other.account("gateway", **{"*": "*"})
    binding = {
        "metadata": {"name": other.name},
        "roleRef": {"kind": "ClusterRole", "name": "system:auth-delegator"},
        "subjects": [{"kind": "ServiceAccount", "name": "gateway", "namespace": other.name}],
    }
    await other.cluster.create(CLUSTER_BINDINGS.path(), binding)
    return path


@pytest.fixture
async def page_text(world, issuer, other, kubeconfig):
    """`await page_text(path)` loads a page as Bob, who may use the namespace `other`."""
    await world.service("unread")
    await other.create("shown", remotes=[{"url": "http://unused.invalid"}])
    await other.admit("bob", toolservices="list", **APPROVER)
    namespaces = world.space.name, other.name
    gateway = await world.gateway_for_people(issuer, namespaces=namespaces, kubeconfig=kubeconfig)
    async with visitor() as http:
        await sign_in(http, f"{gateway.console}/connections", "bob")

        async def load(path):
            async with http.get(f"{gateway.console}/{path}", raise_for_status=True) as page:
                return await page.text()

        yield load


@pytest.fixture
async def admitted(world):
    await world.space.admit("bob", toolservices="list", **APPROVER)


async def test_each_list_names_the_namespace_that_it_leaves_out(world, admitted, page_text):
    for path in ("approvals", "services", "passkeys"):
        assert (await page_text(path)).count(f"{WARNING}: {world.space.name}.") == 1
    services = await page_text("services")
    assert "services/shown" in services
    assert "services/unread" not in services


async def test_the_warning_names_no_namespace_that_the_person_may_not_see(world, page_text):
    for path in ("approvals", "services", "passkeys"):
        assert world.space.name not in await page_text(path)


async def test_the_namespace_appears_once_it_can_be_read(world, other, admitted, page_text):
    subject = {"kind": "ServiceAccount", "name": "gateway", "namespace": other.name}
    everything = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}
    await grant(world.space.cluster, world.space.name, "gateway", subject, [everything])

    async def is_whole():
        text = await page_text("services")
        return "services/unread" in text and WARNING not in text

    await eventually(is_whole)


async def test_a_connection_is_not_said_to_be_gone(world, accounts, provider, other, kubeconfig):
    await accounts.register(await accounts.server(provider), {"oauth": {}})
    http = await accounts.connect("ada")
    replica = await world.replica_of(
        accounts.gateway.oidc,
        encryption_key_file=str(accounts.keys),
        namespaces=(world.space.name, other.name),
        kubeconfig=kubeconfig,
    )
    url = f"{replica.base.replace('127.0.0.1', 'localhost')}/console/connections"
    async with http.get(url, allow_redirects=False) as page:
        text = await page.text()
    assert "Disconnect" in text
    assert "No longer available" not in text
    assert f"{WARNING}: {world.space.name}." in text
