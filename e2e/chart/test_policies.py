"""What the chart lets each person, and the operator, do."""

import pytest

from polychrome.api.crd import all_crds
from polychrome.api.errors import Forbidden
from polychrome.kube.cluster import connect
from polychrome.kube.login import Target
from polychrome.kube.resources import ACCOUNTS, CONFIGMAPS, ROLES
from tests.support.builders import URL
from tests.support.space import Space, eventually

REMOTES = [{"url": URL}]
ELSEWHERE = [{"url": "http://elsewhere.invalid"}]


def naming(secret):
    """Specs that name `secret`, by the field that does."""
    ref = {"name": secret, "key": "k"}
    client = {"clientId": "c", "clientSecretRef": ref}
    oauth2 = client | {"tokenUrl": URL}
    return {
        "auth.bearerSecretRef": {"auth": {"bearerSecretRef": ref}},
        "auth.oauth2.clientSecretRef": {"auth": {"oauth2": oauth2}},
        "headers.secretRef": {
            "headers": [{"name": "A", "value": "a"}, {"name": "B", "secretRef": ref}]
        },
        "tls.clientSecretRef": {"tls": {"clientSecretRef": {"name": secret}}},
        "userAuth.oauth.clientSecretRef": {"userAuth": {"oauth": client | {"issuer": URL}}},
        "userAuth.tokenExchange.clientSecretRef": {"userAuth": {"tokenExchange": client}},
    }


def fullest(last):
    """A spec that names as many Secrets as can be."""
    names = ["mine"] * 15 + [last]
    headers = [{"name": f"H{n}", "secretRef": {"name": s, "key": "k"}} for n, s in enumerate(names)]
    mine = naming("mine")
    shared = mine["auth.oauth2.clientSecretRef"] | mine["tls.clientSecretRef"]
    return shared | mine["userAuth.oauth.clientSecretRef"] | {"headers": headers}


def secret_fields(schema, path=""):
    for name, field in schema.get("items", schema).get("properties", {}).items():
        if name.lower().endswith("secretref"):
            yield path + name
        yield from secret_fields(field, f"{path}{name}.")


def test_every_field_that_names_a_secret_is_tried():
    (version,) = all_crds()["toolservices"]["spec"]["versions"]
    spec = version["schema"]["openAPIV3Schema"]["properties"]["spec"]
    assert set(secret_fields(spec)) == set(naming(""))


async def refused(request):
    try:
        await request
    except Forbidden as error:
        return str(error)
    return None


@pytest.fixture
async def admin(nodeless_site):
    await nodeless_site.helm("install", flags="")
    return await Space(nodeless_site.plane, nodeless_site.cluster).open()


async def test_only_who_may_read_a_secret_says_where_it_goes(admin):
    kubeconfig = await admin.account("author", toolservices="*")
    role = await admin.cluster.get(ROLES.path(admin.name, "author"))
    mine = {
        "apiGroups": [""],
        "resources": ["secrets"],
        "resourceNames": ["mine"],
        "verbs": ["get"],
    }
    await admin.cluster.patch(ROLES.path(admin.name, "author"), {"rules": [*role["rules"], mine]})
    await admin.create("probe", remotes=REMOTES)
    async with connect(Target(kubeconfig)) as cluster:
        author = Space(admin.plane, cluster)
        author.name = admin.name
        change = {"spec": naming("theirs")["headers.secretRef"]}
        await eventually(lambda: refused(cluster.patch(admin.path("probe"), change, dryRun="All")))

        for number, (field, spec) in enumerate(naming("theirs").items()):
            denial = await refused(author.create("new", remotes=REMOTES, **spec))
            assert "who may get Secret theirs" in denial
            assert await refused(author.patch("probe", **spec))
            await author.create(f"mine-{number}", remotes=REMOTES, **naming("mine")[field])

            name = f"theirs-{number}"
            await admin.create(name, remotes=REMOTES, **spec)
            assert await refused(author.patch(name, remotes=ELSEWHERE))
            assert await refused(
                author.patch(name, tls={"caConfigMapRef": {"name": "a", "key": "k"}})
            )
            await author.patch(name, version="2", suspend=True)
        assert await refused(
            author.patch("theirs-1", auth={"oauth2": {"tokenUrl": ELSEWHERE[0]["url"]}})
        )
        assert await refused(
            author.patch("theirs-4", userAuth={"oauth": {"issuer": ELSEWHERE[0]["url"]}})
        )

        assert await refused(author.create("full", remotes=REMOTES, **fullest("theirs")))
        await author.create("full", remotes=REMOTES, **fullest("mine"))


async def test_only_who_has_the_verb_allow_adds_or_changes_an_allow_rule(admin):
    allow = {"name": "a", "tools": ["t"], "when": "args.n < 5", "action": "Allow"}
    deny = {"name": "d", "action": "Deny"}
    await admin.create("s", remotes=REMOTES, rules=[allow])
    kubeconfig = await admin.account("editor", toolservices="create patch")
    async with connect(Target(kubeconfig)) as cluster:
        editor = Space(admin.plane, cluster)
        editor.name = admin.name
        wider = {"spec": {"rules": [allow | {"when": "true"}]}}
        denial = await eventually(
            lambda: refused(cluster.patch(admin.path("s"), wider, dryRun="All"))
        )
        assert "RBAC verb allow" in denial
        for change in ({"tools": ["*"]}, {"name": "b"}, {"limit": {"calls": 1, "per": "1h"}}):
            assert await refused(editor.patch("s", rules=[allow | change]))
        assert await refused(editor.create("new", remotes=REMOTES, rules=[allow]))

        await editor.patch("s", version="2", rules=[deny, allow])
        await editor.patch("s", rules=[deny])
        assert await refused(editor.patch("s", rules=[deny | {"action": "Allow", "tools": ["t"]}]))

    kubeconfig = await admin.account("owner", toolservices="patch allow")
    async with connect(Target(kubeconfig)) as cluster:
        await cluster.patch(admin.path("s"), wider)


async def test_the_built_in_roles_and_the_operators(admin, nodeless_site):
    sh = nodeless_site.shell

    async def may(role, action):
        ran = await sh(f"kubectl auth can-i {action} -n {admin.name} --as {role} || true")
        return ran.out.strip() == "yes"

    for role in ("view", "edit", "admin"):
        await sh(
            f"kubectl create rolebinding {role} -n {admin.name} --clusterrole {role} --user {role}"
        )
    await eventually(lambda: may("admin", "create toolservices"))
    await eventually(lambda: may("edit", "list toolservices"))
    assert await may("view", "list toolservices")
    assert not await may("view", "create toolservices")
    assert not await may("admin", "patch toolservices --subresource status")
    await eventually(lambda: may("admin", "create toolapprovers"))
    assert await may("admin", "allow toolservices")
    for action in (
        "create toolapprovers",
        "patch toolapprovers",
        "use toolservices",
        "allow toolservices",
    ):
        assert not await may("edit", action)
    assert not await may("view", "list toolapprovals")

    await admin.config_map("settings", a="1")
    account = ACCOUNTS.path(nodeless_site.system, "polychrome-operator")
    token = (await admin.cluster.create(f"{account}/token", {}))["status"]["token"]
    async with connect(Target(admin.kubeconfig("operator", {"token": token}))) as cluster:
        path = CONFIGMAPS.path(admin.name, "settings")
        await eventually(lambda: refused(cluster.patch(path, {"data": {"a": "2"}}, dryRun="All")))
        assert "its own ConfigMaps" in await refused(cluster.delete(path))
        own = {"metadata": {"name": "notes-catalog-0123456789ab"}}
        await cluster.create(CONFIGMAPS.path(admin.name), own)
        await cluster.delete(CONFIGMAPS.path(admin.name, own["metadata"]["name"]))
