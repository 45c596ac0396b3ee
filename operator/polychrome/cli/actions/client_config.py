"""`client-config`: prints the entry that points an MCP client at the gateway."""

import asyncio
from collections.abc import Sequence
from contextlib import nullcontext, suppress

from polychrome.api.defaults import LOGIN_PORT
from polychrome.api.model import Json
from polychrome.api.names import TOKEN_AUDIENCE
from polychrome.cli.context import ClusterOptions, GatewayOptions
from polychrome.cli.gateway_client import Gateway, endpoint_url, identity_variables, mcp_path
from polychrome.cli.output import info, print_data
from polychrome.cli.sign_in import NoSignIn, ResourceMetadata, resource_metadata

_PLACEHOLDERS = {
    "claude": "${POLYCHROME_TOKEN}",
    "cursor": "${env:POLYCHROME_TOKEN}",
    "vscode": "${env:POLYCHROME_TOKEN}",
}


def client_config(
    cluster_options: ClusterOptions,
    gateway_options: GatewayOptions,
    *,
    client: str,
    auth: str | None,
    search: bool,
    enable: Sequence[str],
    service: str | None,
    conversation: str | None,
) -> None:
    gateway = Gateway(cluster_options, gateway_options)
    base, namespace, metadata = gateway.base_url, asyncio.run(gateway.namespace()), None
    if auth == "oidc" or not (auth or identity_variables()):
        with nullcontext() if auth else suppress(NoSignIn):
            metadata = asyncio.run(resource_metadata(base))
    if metadata:
        # A client refuses metadata for any URL but the one that it called.
        base = metadata.resource
        credentials = _sign_in_settings(client, metadata)
        advice = "The client asks you to sign in when it first connects."
    else:
        credentials = {"headers": {"Authorization": f"Bearer {_PLACEHOLDERS[client]}"}}
        advice = (
            "Before you start the client, run: export POLYCHROME_TOKEN=$(kubectl create token"
            f" ACCOUNT -n {namespace} --audience {TOKEN_AUDIENCE} --duration 8h)"
        )
    url = endpoint_url(base, namespace, mcp_path(enable, service, conversation, search=search))
    entries = {service or "polychrome": {"type": "http", "url": url} | credentials}
    print_data({"servers" if client == "vscode" else "mcpServers": entries}, "json")
    info(advice)


def _sign_in_settings(client: str, metadata: ResourceMetadata) -> Json:
    """Name the client's ID, since most issuers let no client register itself."""
    if client == "cursor":
        return {"auth": {"CLIENT_ID": metadata.client_id, "scopes": metadata.scopes_supported}}
    port = {"callbackPort": LOGIN_PORT} if client == "claude" else {}
    return {"oauth": {"clientId": metadata.client_id, **port}}
