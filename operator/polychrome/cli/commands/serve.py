"""The flags of `operator`, `gateway` and `ui`."""

import re
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import click

from polychrome.api import defaults
from polychrome.cli.commands.flags import (
    F,
    check_ledger_url,
    check_object_name,
    cluster_flags,
    env_flag,
    examples,
    login_flags,
    parse_duration,
    pass_cluster_options,
    selected_namespaces,
    stacked,
)
from polychrome.cli.context import ClusterOptions


def _parse_host_and_port(_: click.Context, option: click.Parameter, text: str) -> tuple[str, int]:
    host, colon, port = text.rpartition(":")
    if not (colon and port.isdecimal() and int(port) < 2**16):
        raise click.BadParameter("give HOST:PORT, such as 127.0.0.1:8080 or :8080.")
    return host.strip("[]"), int(port)


def _parse_origins(
    _: click.Context, option: click.Parameter, given: tuple[str, ...]
) -> tuple[str, ...]:
    """Spell origins as browsers send them: in lower case, with no path and no default port."""
    origins = [each.strip().lower().removesuffix("/") for each in given]
    if not all(re.fullmatch(r"\*|[a-z][-+.a-z0-9]*://[^/?#*@\s]+", each) for each in origins):
        raise click.BadParameter("give SCHEME://HOST[:PORT], such as chrome-extension://ID.")
    return tuple(re.sub(r"^(http://.*):80$|^(https://.*):443$", r"\1\2", each) for each in origins)


def _server_flags(port: int, serves: str) -> Callable[[F], F]:
    """Declare the flags that the operator and the gateway share."""
    return stacked(
        env_flag(
            "-n",
            "--namespace",
            "namespaces",
            multiple=True,
            metavar="NAME",
            help="Serve only this namespace. May be repeated. Default: all namespaces.",
        ),
        env_flag(
            "--listen",
            default=f"127.0.0.1:{port}",
            metavar="HOST:PORT",
            callback=_parse_host_and_port,
            help=f"The address on which to serve {serves}/healthz, /readyz and /metrics.",
        ),
        env_flag(
            "--allow-loopback",
            is_flag=True,
            help="Allow connections to MCP servers, and to an issuer, on loopback addresses.",
        ),
        env_flag(
            "--log-level",
            type=click.Choice(["debug", "info", "warning", "error"]),
            default="info",
            help="The lowest level that is logged.",
        ),
        env_flag(
            "--log-format",
            type=click.Choice(["text", "json"]),
            default="text",
            help="The format of log lines.",
        ),
    )


def _duration_flag(flag: str, default: timedelta, meaning: str) -> Callable[[F], F]:
    seconds, units = int(default.total_seconds()), {"d": 86400, "h": 3600, "s": 1}
    text = next(f"{seconds // size}{unit}" for unit, size in units.items() if seconds % size == 0)
    return env_flag(flag, default=text, metavar="DURATION", callback=parse_duration, help=meaning)


@click.command(epilog=examples("polychrome operator", "polychrome operator -n team-a -n team-b"))
@_server_flags(8080, "")
@env_flag(
    "--classifier-url",
    metavar="URL",
    help="The base URL of an OpenAI-compatible API, whose model will classify every tool."
    " If the API needs a key, set POLYCHROME_CLASSIFIER_API_KEY.",
)
@env_flag("--classifier-model", metavar="NAME", help="The model to use at --classifier-url.")
@_duration_flag(
    "--classifier-timeout", timedelta(seconds=60), "The timeout for one answer from that model."
)
@env_flag(
    "--leader-elect",
    is_flag=True,
    help="Work only while holding a Lease, so that other replicas can stand by.",
)
@env_flag(
    "--lease-name",
    default="polychrome",
    metavar="NAME",
    callback=check_object_name,
    help="The Lease's name.",
)
@env_flag(
    "--lease-namespace",
    metavar="NAME",
    help="The Lease's namespace. Default: the namespace of the pod or the kubeconfig context.",
)
@_duration_flag(
    "--lease-duration",
    timedelta(seconds=15),
    "How long the Lease lasts without a renewal, before another replica takes over.",
)
@env_flag(
    "--replica-name",
    metavar="NAME",
    help="This replica's name in the Lease. Default: the host name.",
)
@login_flags
@pass_cluster_options
def operator(cluster_options: ClusterOptions, /, namespaces: tuple[str, ...], **flags: Any) -> None:
    """Run the operator, which checks servers and freezes their tools."""
    from polychrome.cli.actions import serve as action

    action.operator(
        cluster_options, namespaces=selected_namespaces(cluster_options, namespaces), **flags
    )


@click.command(
    epilog=examples("polychrome gateway --ledger sqlite:////var/lib/polychrome/ledger.db")
)
@_server_flags(8081, "MCP, ")
@env_flag(
    "--ledger",
    default=defaults.LEDGER,
    metavar="URL",
    callback=check_ledger_url,
    help="The database in which calls are recorded: sqlite:///FILE or postgresql://….",
)
@_duration_flag(
    "--approval-wait",
    defaults.APPROVAL_WAIT,
    "How long a gated call waits for approval before it returns ApprovalPending.",
)
@_duration_flag(
    "--approval-lifetime",
    defaults.APPROVAL_LIFETIME,
    "How long an approval request and its decision are valid.",
)
@env_flag(
    "--rate-limit",
    type=click.FloatRange(0, min_open=True),
    default=defaults.RATE_LIMIT,
    help="The calls per second allowed for each caller. Bursts may be twice as large.",
)
@env_flag(
    "--max-request-bytes",
    type=click.IntRange(1024),
    default=defaults.MAX_REQUEST_BYTES,
    help="The largest request body that is accepted.",
)
@_duration_flag(
    "--key-retention",
    defaults.KEY_RETENTION,
    "How long finished writes and their idempotency keys are kept.",
)
@env_flag(
    "--max-stored-bytes",
    type=click.IntRange(2**20),
    default=defaults.MAX_STORED_BYTES,
    help="How many bytes of results and pages the ledger keeps for each caller.",
)
@_duration_flag("--audit-retention", defaults.AUDIT_RETENTION, "How long audit events are kept.")
@env_flag(
    "--audit-max-events",
    type=click.IntRange(1),
    default=defaults.AUDIT_MAX_EVENTS,
    help="The most audit events that are kept for each namespace.",
)
@_duration_flag(
    "--drain-timeout",
    defaults.DRAIN_TIMEOUT,
    "How long running calls get to finish when the gateway shuts down.",
)
@env_flag(
    "--public-url",
    metavar="URL",
    help="The URL at which people and clients reach the gateway. Sign-in requires it. Without"
    " it, registry entries use the address in each request.",
)
@env_flag(
    "--oidc-issuer",
    metavar="URL",
    help="Accept the access tokens of this OpenID Connect issuer, and serve the console at"
    " /console/.",
)
@env_flag(
    "--oidc-client-id",
    metavar="ID",
    help="The public client with which the console, the CLI and MCP clients sign in. If the"
    " console needs a secret, set POLYCHROME_OIDC_CLIENT_SECRET.",
)
@env_flag(
    "--oidc-audience",
    metavar="NAME",
    help="Accept access tokens for this audience, as well as those for the gateway's own URL.",
)
@env_flag(
    "--oidc-scope",
    multiple=True,
    default=defaults.OIDC_SCOPES,
    metavar="SCOPE",
    help="A scope to request at sign-in. May be repeated, and replaces the default.",
)
@env_flag(
    "--oidc-username-claim",
    default="email",
    metavar="CLAIM",
    help="The access token's claim that names the person. RBAC knows them as oidc:NAME.",
)
@env_flag(
    "--oidc-groups-claim",
    default="groups",
    metavar="CLAIM",
    help="The access token's claim that lists their groups. RBAC knows each as oidc:GROUP.",
)
@env_flag(
    "--oidc-ca-file",
    type=click.File("rb"),
    help="The issuer's CA as PEM, if it is not one of the system's CAs.",
)
@env_flag(
    "--encryption-key-file",
    type=click.Path(),
    help="The keys under which people's tokens for servers are stored, one on each line. The first"
    " encrypts. The file is read again every 30 s.",
)
@env_flag(
    "--allow-origin",
    multiple=True,
    metavar="ORIGIN",
    callback=_parse_origins,
    help="Accept requests from this web origin or browser extension. * allows any origin."
    " May be repeated.",
)
@env_flag(
    "--search-model",
    metavar="NAME",
    help="The embedding model for search: a folder, a name on the Hugging Face hub, or"
    f" none. Default: {defaults.SEARCH_MODEL}.",
)
@env_flag("--tls-cert-file", type=click.Path(), help="Serve HTTPS with this certificate.")
@env_flag(
    "--tls-key-file",
    type=click.Path(),
    help="The certificate's private key. Both files are read again every minute.",
)
@login_flags
@pass_cluster_options
def gateway(cluster_options: ClusterOptions, /, namespaces: tuple[str, ...], **flags: Any) -> None:
    """Run the gateway, which serves the frozen tools to MCP clients."""
    from polychrome.cli.actions import serve as action

    action.gateway(
        cluster_options, namespaces=selected_namespaces(cluster_options, namespaces), **flags
    )


@click.command(epilog=examples("polychrome ui -n agents --key ~/.ssh/id_ed25519"))
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    help="The port to listen on. Default: any free port.",
)
@env_flag(
    "--key",
    type=click.Path(exists=True, dir_okay=False),
    help="The file of your OpenSSH key. Without it, you can read approval requests but not"
    " approve or deny them.",
)
@env_flag(
    "--ledger",
    metavar="URL",
    callback=check_ledger_url,
    help="The ledger to read for the Audit page.",
)
@cluster_flags
@pass_cluster_options
def ui(cluster_options: ClusterOptions, port: int, key: str | None, ledger: str | None) -> None:
    """Review services, drift and approval requests in your browser."""
    from polychrome.cli.actions import serve as action

    action.ui(cluster_options, port, key, ledger)
