"""Starting everything that `polychrome dev` runs."""

import asyncio
import os
import secrets
import sys
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path

import aiohttp

from polychrome.api.errors import Forbidden
from polychrome.api.names import CONSOLE_PATH, OIDC_PREFIX
from polychrome.dev import issuer
from polychrome.dev.accounts import (
    AGENT,
    APPROVER,
    AUDITOR,
    admit_person,
    enrol_new_key,
    make_account,
)
from polychrome.dev.binaries import control_plane_binaries
from polychrome.dev.control_plane import ControlPlane
from polychrome.dev.processes import Processes, free_port
from polychrome.dev.roles import install_roles
from polychrome.dev.sample import TOKEN_VARIABLE
from polychrome.kube import crds
from polychrome.kube.cluster import connect
from polychrome.kube.login import Target
from polychrome.kube.secrets import store_credentials

SAMPLE_SECRET = "sample-token"
SAMPLE_PORT = 8765
GATEWAY_PORT = 8766
PYTHON = (sys.executable, "-P", "-m")


@dataclass(frozen=True)
class Stack:
    """A running operator, gateway and sample server, and how to reach them."""

    processes: Processes
    target: Target
    namespace: str
    sample_url: str
    console_url: str
    """Opening it signs the browser in to the hosted console."""
    binaries: Path | None
    """The folder that holds kubectl, or None if an existing cluster is used."""
    variables: Mapping[str, str]
    """Environment variables with which the commands that call, approve and audit need no flags."""


@asynccontextmanager
async def running_stack(
    report: Callable[[str], None], existing: Target | None = None, namespace: str | None = None
) -> AsyncIterator[Stack]:
    """Start a control plane, or use `existing`, and run the servers and the sample against it."""
    binaries = None if existing else await control_plane_binaries()
    with Processes() as processes:
        token = secrets.token_urlsafe(24)
        sample_port = free_port(SAMPLE_PORT)
        sample = (*PYTHON, "polychrome.dev.sample", f"127.0.0.1:{sample_port}")
        processes.start("sample", *sample, env={TOKEN_VARIABLE: token})
        issuer_port, issuer_secret = free_port(), secrets.token_urlsafe(18)
        issuer_url = f"http://localhost:{issuer_port}/"
        issuer_env = {issuer.SECRET_VARIABLE: issuer_secret}
        processes.start(
            "issuer", *PYTHON, "polychrome.dev.issuer", str(issuer_port), env=issuer_env
        )

        target = existing or Target()
        if binaries:
            report("Starting etcd, kube-apiserver and kube-controller-manager")
            plane = ControlPlane(processes, binaries)
            await plane.start()
            target = Target(plane.kubeconfig)

        report("Starting the operator, the gateway and the sample server")
        async with connect(target) as cluster:
            namespace = namespace or cluster.login.namespace
            if existing:
                await crds.install(cluster)
            try:
                # In a shared cluster, nobody should gain permissions through `view` or `edit`.
                await install_roles(cluster, aggregate=not existing)
            except Forbidden:
                report("Leaving out the ClusterRoles polychrome-*, which you may not create")
            await store_credentials(cluster, namespace, SAMPLE_SECRET, {"token": token}, "dev")
            await make_account(cluster, namespace, AGENT, "use")
            await make_account(cluster, namespace, AUDITOR, "audit", "reconcile", "revoke")
            await admit_person(cluster, namespace, OIDC_PREFIX + issuer.PERSON)
            key = await enrol_new_key(cluster, namespace, APPROVER, processes.folder)
        # In a shared cluster, another operator may manage the other namespaces.
        scope = ["-n", namespace] if existing else []
        ledger = f"sqlite:///{processes.folder}/ledger.db"
        await processes.until("issuer", lambda: responds_with(f"{issuer_url}keys", HTTPStatus.OK))
        # A passkey needs a host name.
        gateway = f"http://localhost:{(port := free_port(GATEWAY_PORT))}"
        (keys := processes.folder / "encryption-keys").write_text(secrets.token_urlsafe(32))
        flags = [
            f"--encryption-key-file={keys}",
            f"--ledger={ledger}",
            f"--public-url={gateway}",
            f"--oidc-issuer={issuer_url}",
            f"--oidc-client-id={issuer.CLIENT_ID}",
            f"--oidc-audience={issuer.AUDIENCE}",
        ]
        await asyncio.gather(
            start_server(processes, target, "operator", *scope),
            start_server(processes, target, "gateway", *scope, *flags, port=port),
        )
        console_url = f"{gateway}{CONSOLE_PATH}/sign-in?login_hint={issuer_secret}"
        sample_url = f"http://127.0.0.1:{sample_port}/mcp"
        await processes.until("sample", lambda: responds_with(sample_url, HTTPStatus.UNAUTHORIZED))
        variables = {
            "POLYCHROME_GATEWAY": gateway,
            "POLYCHROME_SERVICE_ACCOUNT": AGENT,
            "POLYCHROME_KEY": str(key),
            "POLYCHROME_LEDGER": ledger,
        }
        yield Stack(processes, target, namespace, sample_url, console_url, binaries, variables)


async def start_server(
    processes: Processes,
    target: Target,
    verb: str,
    *flags: str,
    name: str | None = None,
    port: int = 0,
    env: Mapping[str, str] | None = None,
) -> str:
    """Run `polychrome operator` or `gateway`, wait until it is ready, and return its URL."""
    name, listen = name or verb, f"127.0.0.1:{port or free_port()}"
    if target.kubeconfig:
        flags += ("--kubeconfig", os.fspath(target.kubeconfig))
    if target.context:
        flags += ("--context", target.context)
    command = (*PYTHON, "polychrome", verb, "--allow-loopback", "--listen", listen, *flags)
    processes.start(name, *command, env=env)
    await processes.until(name, lambda: responds_with(f"http://{listen}/readyz", HTTPStatus.OK))
    return f"http://{listen}"


async def responds_with(url: str, status: int) -> bool:
    """Return whether a GET of `url` gets this HTTP status."""
    try:
        async with aiohttp.request("GET", url) as response:
            return response.status == status
    except aiohttp.ClientError:
        return False
