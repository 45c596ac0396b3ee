"""The life of a release, by helm, kubectl and the CLI alone. `make e2e-kind` runs this too."""

import json
import shutil

import pytest
import yaml

from e2e.support import CHART
from tests.support.space import eventually

MANIFEST = """
apiVersion: polychrome.dev/v1alpha1
kind: ToolService
metadata: {name: elsewhere}
spec: {version: "1", suspend: true, remotes: [{url: "http://unused.invalid"}]}
"""


@pytest.fixture
def older_chart(tmp_path):
    """The chart, with a CRD that lacks a field."""
    chart = shutil.copytree(CHART, tmp_path / "polychrome")
    file = chart / "files/crds/toolservices.yaml"
    crd = yaml.safe_load(file.read_text())
    schema = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    del schema["properties"]["spec"]["properties"]["description"]
    file.write_text(yaml.safe_dump(crd))
    return chart


async def use_the_gateway(site, key):
    sh, served = site.shell, f"-n {site.served}"
    await sh(f"kubectl create serviceaccount agent {served}")
    for role in ("user", "auditor"):
        grant = f"--clusterrole polychrome-{role} --serviceaccount {site.served}:agent"
        await sh(f"kubectl create rolebinding {role} {grant} {served}")
    await sh(f"ssh-keygen -q -N '' -f {key} && polychrome approvers add ada {key}.pub {served}")
    async with site.gateway() as url:
        through = f"{served} --gateway {url} --service-account agent"
        call = f"""polychrome call notes__delete_note '{{"id": "2"}}' {through}"""
        await sh(call, status=1)
        name, phase, *_ = (await sh(f"kubectl get toolapprovals --no-headers {served}")).out.split()
        await sh(f"polychrome approve {name} --key {key} {served}")
        assert (phase, (await sh(call)).out) == ("Pending", "Deleted: Order more coffee.\n")
        assert "2 events" in (await sh(f"polychrome audit verify {through}")).err


@pytest.mark.parametrize("mode", ["cluster-wide", "namespaced"])
@pytest.mark.timeout(420)  # A minute alone, and three beside other tests.
async def test_install_failover_upgrade_and_uninstall(site, older_chart, tmp_path, mode):
    sh, served = site.shell, f"-n {site.served}"
    settings = (
        f"watchNamespaces={{{site.served}-gone,{site.served}}}" if mode == "namespaced" else ""
    )

    async def field(what, path):
        return (await sh(f"kubectl get {what} -o jsonpath='{{{path}}}'")).out

    async def leader():
        holder = await field(f"lease polychrome -n {site.system}", ".spec.holderIdentity")
        return holder.partition("_")[0]

    await sh(f"kubectl create namespace {site.served}-gone")
    await site.helm("install", settings, chart=older_chart)
    url = await site.start_sample()
    await sh(f"polychrome add notes {url} --version 1 --token-stdin {served}", stdin="sample-token")
    assert "lacks spec.description" in (await sh(f"polychrome check {served}", status=1)).out
    digest = await field(f"ts notes {served}", ".status.catalogDigest")

    operator = f"--as system:serviceaccount:{site.system}:polychrome-operator"
    await sh(f"kubectl auth can-i list secrets {served} {operator}", status=1)
    reaches_others = int(mode == "namespaced")
    await sh(f"kubectl auth can-i get secrets -n {site.other} {operator}", status=reaches_others)
    await sh(f"kubectl apply -n {site.other} -f -", stdin=MANIFEST)

    first = await leader()
    await site.change_sample()
    await site.delete_pod(first)
    assert "share_note" in (await sh(f"polychrome diff notes {served}", status=1)).out
    assert await leader() not in ("", first)

    await site.helm(
        "upgrade", f"{settings},gateway.enabled=true,gateway.approvalWait=0s".lstrip(",")
    )
    await sh(f"polychrome check {served}")
    await use_the_gateway(site, tmp_path / "key")
    checked = await field(f"ts elsewhere -n {site.other}", ".status.observedGeneration")
    assert checked == ("-1" if mode == "namespaced" else "1")

    await sh(f"kubectl delete namespace {site.served}-gone")
    await sh(f"helm uninstall polychrome -n {site.system} --wait")
    assert await field(f"ts notes {served}", ".status.catalogDigest") == digest

    async def nothing_is_left():
        kinds = "clusterroles,clusterrolebindings,roles,deployments,validatingadmissionpolicies"
        return "polychrome" not in (await sh(f"kubectl get {kinds} -A -o name")).out

    await eventually(nothing_is_left)
    await sh(f"kubectl delete ts elsewhere -n {site.other} --timeout 60s")
    await sh(f"kubectl delete namespace {site.served} --timeout 90s")


async def test_an_uninstall_is_quiet_and_a_reinstall_serves_again(local_site):
    site, sh, served = local_site, local_site.shell, f"-n {local_site.served}"
    await site.helm("install", "gateway.enabled=true")
    await sh(f"kubectl apply {served} -f -", stdin=MANIFEST)
    finalizers = f"kubectl get ts elsewhere {served} -o jsonpath='{{.metadata.finalizers}}'"

    async def attached():
        return (await sh(finalizers)).out

    await eventually(attached)
    logs = {log: len(log.read_text()) for log in site.kubelet.logs()}
    await sh(f"helm uninstall polychrome -n {site.system}")
    assert site.kubelet.urls == {}
    assert not await attached()
    lines = [line for log, seen in logs.items() for line in log.read_text()[seen:].splitlines()]
    assert [line for line in lines if json.loads(line)["level"].lower() != "info"] == []
    assert (await sh(f"kubectl get roles,rolebindings -n {site.system} -o name")).out == ""

    await site.helm("install", "operator.replicas=1")
    await eventually(attached)
