"""The flags of `diff` and `upgrade`."""

import click

from polychrome.cli.commands.flags import (
    cluster_flags,
    examples,
    features_flag,
    output_flag,
    pass_cluster_options,
    service_argument,
    timeout_flag,
    wait_flags,
)
from polychrome.cli.context import ClusterOptions, WaitOptions


@click.command(
    epilog=examples(
        "polychrome diff github",
        "polychrome diff github -o json",
        "polychrome diff github --from 1.0.0 --to 1.1.0",
    )
)
@service_argument()
@click.option(
    "--refresh/--no-refresh",
    default=True,
    help="First ask the operator to check the server, if you have permission. Default: refresh.",
)
@click.option(
    "--from", "older", metavar="VERSION", help="Compare this earlier version, not the server."
)
@click.option(
    "--to", "newer", metavar="VERSION", help="With --from: the other version. Default: the current."
)
@timeout_flag
@output_flag()
@cluster_flags
@pass_cluster_options
def diff(
    cluster_options: ClusterOptions,
    name: str,
    refresh: bool,
    older: str | None,
    newer: str | None,
    timeout: float | None,
    output: str | None,
) -> None:
    """Show how a server's current tools differ from the frozen ones.

    The current tools come from the operator's check, so you need no network access to the server.
    The exit status is 0 only if the server is known to list exactly the frozen tools.

    With --from, two versions from `polychrome history` are compared, and the server is not needed.
    """
    from polychrome.cli import cluster_client
    from polychrome.cli.actions import review as action
    from polychrome.cli.actions.history import diff_versions

    if older is None and newer is not None:
        raise click.UsageError("--to goes with --from.")
    wait_options = WaitOptions(refresh, timeout)
    if not cluster_client.run(
        cluster_options,
        lambda client: (
            action.diff(client, name, wait_options, output)
            if older is None
            else diff_versions(client, name, older, newer, output)
        ),
    ):
        raise click.exceptions.Exit(1)


@click.command(
    epilog=examples(
        "polychrome upgrade github --version 1.1.0",
        "polychrome upgrade github --version 1.1.0 --yes --digest DIGEST",
    )
)
@service_argument()
@click.option("--version", required=True, help="The version to freeze the reviewed tools as.")
@click.option(
    "-y",
    "--yes",
    is_flag=True,
    help="Do not ask for confirmation. Accept the tools from the operator's last check.",
)
@click.option(
    "--digest", help="Continue only if the server's tools have this digest, which `diff` prints."
)
@features_flag("those in the spec")
@wait_flags
@cluster_flags
@pass_cluster_options
def upgrade(
    cluster_options: ClusterOptions,
    name: str,
    version: str,
    yes: bool,
    digest: str | None,
    features: tuple[str, ...] | None,
    wait: bool,
    timeout: float | None,
) -> None:
    """Review a server's changes, and freeze its tools as a new version.

    This shows the diff and asks you to confirm. The new version is pinned to exactly the tools that
    you reviewed.
    """
    from polychrome.cli import cluster_client
    from polychrome.cli.actions import review as action

    given = {"version": version, "digest": digest, "yes": yes, "features": features}
    flags = action.UpgradeFlags.from_user(given)
    wait_options = WaitOptions(wait, timeout)
    cluster_client.run(
        cluster_options, lambda client: action.upgrade(client, name, flags, wait_options)
    )
