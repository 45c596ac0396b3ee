"""Several gateways from the chart, on PostgreSQL with a private CA."""

import pytest

from tests.support.postgres_tls import running_with_tls


@pytest.fixture
def postgres():
    with running_with_tls() as server:
        yield server


async def test_a_key_holds_across_the_charts_replicas(postgres, local_site):
    sh, served = local_site.shell, f"-n {local_site.served}"
    secret = (
        f"kubectl create secret generic ledger -n {local_site.system} --from-file url=/dev/stdin"
    )
    await sh(secret, stdin=f"{postgres.new_ledger()}&sslmode=verify-full\n")
    ca = f"kubectl create configmap ca -n {local_site.system} --from-file pem=/dev/stdin"
    await sh(ca, stdin=postgres.authority.pem)
    ledger = "gateway.ledgerSecretRef.name=ledger,gateway.ledgerSecretRef.key=url"
    ledger += ",gateway.ledgerCa.configMapRef.name=ca,gateway.ledgerCa.configMapRef.key=pem"
    await local_site.helm(
        "install", f"operator.replicas=1,gateway.enabled=true,gateway.replicas=2,{ledger}"
    )
    url = await local_site.start_sample()
    await sh(f"polychrome add notes {url} --version 1 --token-stdin {served}", stdin="sample-token")
    grant = f"--clusterrole polychrome-user --serviceaccount {local_site.served}:agent"
    await sh(
        f"kubectl create sa agent {served} && kubectl create rolebinding agent {grant} {served}"
    )

    first, second = (url for name, url in local_site.kubelet.urls.items() if "gateway" in name)
    as_agent = f"{served} --gateway {first} --service-account agent"
    token = (await sh(f"polychrome delegate sub --tool notes__add_note {as_agent}")).out
    call = """polychrome call notes__add_note '{"text": "Once."}' --idempotency-key k"""
    again = f"POLYCHROME_TOKEN={token.strip()} {call} {served} --gateway {second}"
    assert (await sh(f"{call} {as_agent}")).out == (await sh(again)).out == "Kept as note 3.\n"
    assert (await sh(f"kubectl get pvc -n {local_site.system} -o name")).out == ""
