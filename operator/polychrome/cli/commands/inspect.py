"""The flags of `get`, `describe` and `tools`."""

import click

from polychrome.api.errors import InvalidInput, NoKubeconfig
from polychrome.cli.commands.flags import (
    cluster_flags,
    enable_flag,
    examples,
    has_login,
    output_flag,
    pass_cluster_options,
    service_argument,
)
from polychrome.cli.context import ClusterOptions, GatewayOptions


@click.command(epilog=examples("polychrome get -A", "polychrome get github -o yaml"))
@service_argument("names", nargs=-1)
@click.option("-A", "--all-namespaces", is_flag=True, help="List services in all namespaces.")
@output_flag("wide")
@cluster_flags
@pass_cluster_options
def get(
    cluster_options: ClusterOptions,
    names: tuple[str, ...],
    all_namespaces: bool,
    output: str | None,
) -> None:
    """List services with their health, version and number of tools."""
    from polychrome.cli import cluster_client
    from polychrome.cli.actions import inspect as action

    if names and all_namespaces:
        raise click.UsageError("-A cannot be used with a name. Select the namespace with -n.")
    cluster_client.run(
        cluster_options, lambda client: action.get(client, names, all_namespaces, output)
    )


@click.command(epilog=examples("polychrome describe github -n agents"))
@service_argument()
@cluster_flags
@pass_cluster_options
def describe(cluster_options: ClusterOptions, name: str) -> None:
    """Show a service's remotes, health, frozen tools and Events."""
    from polychrome.cli import cluster_client
    from polychrome.cli.actions import inspect as action

    cluster_client.run(cluster_options, lambda client: action.describe(client, name))


@click.command(
    epilog=examples(
        "polychrome tools --enable jira --query 'open a ticket'",
        "polychrome tools --enable github --enable jira -o json",
    )
)
@enable_flag
@click.option(
    "--query", metavar="TEXT", help="Show only the tools that best match this text, best first."
)
@click.option("--limit", type=int, help="How many tools --query shows. Default: 5.")
@click.option(
    "--gateway",
    metavar="URL",
    help="Ask this gateway which tools you may use. Without a kubeconfig, your login's is asked.",
)
@output_flag()
@cluster_flags
@pass_cluster_options
def tools(
    cluster_options: ClusterOptions,
    enable: tuple[str, ...],
    query: str | None,
    limit: int | None,
    gateway: str | None,
    output: str | None,
) -> None:
    """Show the tools that an agent would be offered.

    These are the tools of every service that has `defaultEnabled`, and of the services that you
    name with --enable.
    """
    from polychrome.cli import cluster_client
    from polychrome.cli.actions import inspect as action

    names = [name for given in enable for name in given.split(",") if name]
    if query is None and limit is not None:
        raise InvalidInput("--limit goes with --query.")
    if gateway is None:
        try:
            return cluster_client.run(
                cluster_options, lambda client: action.tools(client, names, query, limit, output)
            )
        except NoKubeconfig:
            if not has_login():
                raise
    from polychrome.cli.actions import gateway_tools
    from polychrome.cli.gateway_client import Gateway

    asked = Gateway(cluster_options, GatewayOptions(gateway))
    return gateway_tools.tools(asked, names, query, limit, output)
