"""The flags of `detach`."""

import click

from polychrome.cli.commands.flags import (
    check_namespace,
    check_object_name,
    examples,
    login_flags,
    pass_cluster_options,
    selected_namespaces,
)
from polychrome.cli.context import ClusterOptions


def _check_lease(ctx: click.Context, option: click.Parameter, lease: str | None) -> str | None:
    if lease is not None:
        namespace, slash, name = lease.partition("/")
        if not slash:
            raise click.BadParameter("give NAMESPACE/NAME.")
        check_namespace(namespace)
        check_object_name(ctx, option, name)
    return lease


def _check_names(
    ctx: click.Context, option: click.Parameter, names: tuple[str, ...]
) -> tuple[str, ...]:
    for name in names:
        check_object_name(ctx, option, name)
    return names


@click.command(epilog=examples("polychrome detach -A", "polychrome detach -n team-a -n team-b"))
@click.option(
    "-n",
    "--namespace",
    "namespaces",
    multiple=True,
    metavar="NAME",
    help="A namespace to detach. May be repeated. Default: the kubeconfig context's namespace.",
)
@click.option("-A", "--all-namespaces", is_flag=True, help="Detach services in all namespaces.")
@click.option(
    "--lease",
    metavar="NAMESPACE/NAME",
    callback=_check_lease,
    help="First stop the operator from working, by taking over this Lease.",
)
@click.option(
    "--delete-deployment",
    "deployments",
    multiple=True,
    metavar="NAME",
    callback=_check_names,
    help="Before taking the Lease, delete this Deployment from the Lease's namespace, and"
    " wait for its pods to end. May be repeated.",
)
@login_flags
@pass_cluster_options
def detach(
    cluster_options: ClusterOptions,
    namespaces: tuple[str, ...],
    all_namespaces: bool,
    lease: str | None,
    deployments: tuple[str, ...],
) -> None:
    """Remove the finalizer from all services, once no operator watches them.

    The services and their namespaces can then be deleted without an operator. Their frozen tools
    are kept, and an operator that starts later manages them again. `helm uninstall` runs this
    command.
    """
    from polychrome.cli import cluster_client
    from polychrome.cli.actions import detach as action

    if deployments and not lease:
        raise click.UsageError("--delete-deployment goes with --lease.")
    chosen = [None] if all_namespaces else selected_namespaces(cluster_options, namespaces)
    cluster_client.run(
        cluster_options,
        lambda client: action.detach(client, chosen or [client.namespace], lease, deployments),
    )
