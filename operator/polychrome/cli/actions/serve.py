"""`operator`, `gateway` and `ui`: run a server until it is stopped."""

import asyncio
import gc
import os
import signal
import socket
from collections.abc import Coroutine
from contextlib import suppress
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from polychrome.api.credentials import is_header_value
from polychrome.api.errors import InvalidInput
from polychrome.api.names import CONSOLE_PATH
from polychrome.api.spec import checked_url
from polychrome.cli.context import ClusterOptions
from polychrome.cli.output import info, show

if TYPE_CHECKING:
    from polychrome.controller.classifier_client import Classifier


def operator(
    cluster_options: ClusterOptions,
    *,
    namespaces: tuple[str, ...],
    log_level: str,
    log_format: str,
    leader_elect: bool,
    lease_name: str,
    lease_namespace: str | None,
    lease_duration: float,
    replica_name: str | None,
    classifier_url: str | None,
    classifier_model: str | None,
    classifier_timeout: float,
    **flags: Any,
) -> None:
    from polychrome.controller import manager
    from polychrome.controller.election import Election
    from polychrome.runtime import logs

    logs.configure(log_level, log_format)
    if lease_duration < 3:
        raise InvalidInput("--lease-duration must be at least 3s.")
    replica = replica_name or socket.gethostname()
    election = Election(lease_name, lease_namespace, replica, round(lease_duration))
    settings = manager.Settings(
        target=cluster_options.target,
        namespaces=namespaces,
        webhook_url=_url(os.environ.get("POLYCHROME_WEBHOOK_URL"), "POLYCHROME_WEBHOOK_URL"),
        election=election if leader_elect else None,
        classifier=_classifier(classifier_url, classifier_model, classifier_timeout),
        **flags,
    )
    run_until_stopped(manager.run(settings))


def gateway(
    cluster_options: ClusterOptions,
    *,
    namespaces: tuple[str, ...],
    log_level: str,
    log_format: str,
    approval_wait: float,
    approval_lifetime: float,
    rate_limit: float,
    audit_retention: float,
    key_retention: float,
    audit_max_events: int,
    max_stored_bytes: int,
    tls_cert_file: str | None,
    tls_key_file: str | None,
    public_url: str | None,
    **flags: Any,
) -> None:
    from polychrome.calls.writes import RETRY_WINDOW_SECONDS
    from polychrome.cli.oidc_flags import oidc_settings
    from polychrome.dispatch.engine import Options
    from polychrome.gateway import server
    from polychrome.ledger.store import Retention
    from polychrome.runtime import logs

    logs.configure(log_level, log_format)
    if bool(tls_cert_file) != bool(tls_key_file):
        raise InvalidInput("--tls-cert-file and --tls-key-file go together.")
    if approval_lifetime < 1 or audit_retention < 1:
        raise InvalidInput("--approval-lifetime and --audit-retention must be at least 1s.")
    if key_retention < RETRY_WINDOW_SECONDS:
        raise InvalidInput("--key-retention must be at least 10m, so that retries are recognised.")
    retention = Retention(
        timedelta(seconds=audit_retention),
        audit_max_events,
        timedelta(seconds=key_retention),
        max_stored_bytes,
    )
    public_url = _url(public_url, "--public-url")
    oidc_flags = {name: flags.pop(name) for name in list(flags) if name.startswith("oidc_")}
    oidc = oidc_settings(public_url, allow_loopback=flags["allow_loopback"], **oidc_flags)
    if flags["encryption_key_file"] and not oidc:
        raise InvalidInput("--encryption-key-file is for people's tokens, and needs --oidc-issuer.")
    settings = server.Settings(
        target=cluster_options.target,
        namespaces=namespaces,
        webhook_url=_url(os.environ.get("POLYCHROME_WEBHOOK_URL"), "POLYCHROME_WEBHOOK_URL"),
        public_url=public_url,
        oidc=oidc,
        options=Options(
            approval_wait,
            approval_lifetime,
            rate_limit,
            retention,
            console_url=oidc.public_url + CONSOLE_PATH if oidc else None,
        ),
        tls_files=(tls_cert_file, tls_key_file) if tls_cert_file and tls_key_file else None,
        **flags,
    )
    run_until_stopped(server.run(settings))


def _classifier(url: str | None, model: str | None, timeout: float) -> "Classifier | None":
    from polychrome.controller.classifier_client import Classifier

    if not url and not model:
        return None
    if not url or not model:
        raise InvalidInput("--classifier-url and --classifier-model go together.")
    key = os.environ.get("POLYCHROME_CLASSIFIER_API_KEY", "").strip()
    if key and not is_header_value(key):
        raise InvalidInput("POLYCHROME_CLASSIFIER_API_KEY must be the key alone, on one line.")
    return Classifier(checked_url(url, "--classifier-url"), model, key or None, timeout)


def _url(text: str | None, source: str) -> str | None:
    return checked_url(text.strip(), source) if text else None


def ui(cluster_options: ClusterOptions, port: int, key: str | None, ledger: str | None) -> None:
    from polychrome.console.local import running_console

    async def serve() -> None:
        async with running_console(
            cluster_options.target, cluster_options.namespace, port, key, ledger
        ) as url:
            info("The console is at this address. It has your permissions, so do not share it.")
            show(url)
            await asyncio.Event().wait()

    run_until_stopped(serve())


def run_until_stopped(work: Coroutine[Any, Any, None]) -> None:
    """Run `work` on uvloop, and cancel it on SIGINT, SIGTERM or SIGHUP."""

    async def run_with_signal_handlers() -> None:
        task = asyncio.ensure_future(work)

        def stop() -> None:
            # A second signal must not cut the clean-up short.
            if not task.cancelling():
                task.cancel()

        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, stop)
        with suppress(asyncio.CancelledError):
            await task

    import uvloop

    # Imported modules are never garbage, yet would be most of what a full collection scans.
    gc.freeze()
    # Collect less often: most young objects belong to running calls, and are not yet garbage.
    gc.set_threshold(10_000)
    # Freeing one large block raises glibc's thresholds to its size. Otherwise each large result's
    # buffers go back to the kernel, and faulting them in again takes a third of the call.
    bytes(4 * 2**20)
    uvloop.run(run_with_signal_handlers())
