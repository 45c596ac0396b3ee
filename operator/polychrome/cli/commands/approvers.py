"""The flags of `approvers` and its subcommands."""

from typing import IO

import click

from polychrome.cli.commands.flags import cluster_flags, examples, output_flag, pass_cluster_options
from polychrome.cli.context import ClusterOptions


@click.group(invoke_without_command=True, epilog=examples("polychrome approvers add ada ada.pub"))
@output_flag()
@cluster_flags
@click.pass_context
def approvers(ctx: click.Context, output: str | None) -> None:
    """List, enrol and remove the people who may approve calls."""
    if ctx.invoked_subcommand is None:
        from polychrome.cli import cluster_client
        from polychrome.cli.actions import approvers as action

        cluster_client.run(
            ctx.ensure_object(ClusterOptions), lambda client: action.list_all(client, output)
        )


@approvers.command("add")
@click.argument("name")
@click.argument("file", metavar="[FILE.pub]", type=click.File("rb"), required=False)
@click.option(
    "--passkey",
    metavar="TEXT",
    help="Enrol a passkey instead of an SSH key. The console's Passkeys page shows the text.",
)
@click.option(
    "--group",
    "groups",
    metavar="NAME",
    multiple=True,
    help="Put the approver in this group, which a rule can require. May be repeated.",
)
@click.option(
    "--user",
    metavar="NAME",
    help="The person's user name in RBAC, such as oidc:ada@example.com. Keys with the same user"
    " count as one person.",
)
@cluster_flags
@pass_cluster_options
def add_approver(
    cluster_options: ClusterOptions,
    name: str,
    file: IO[bytes] | None,
    passkey: str | None,
    groups: tuple[str, ...],
    user: str | None,
) -> None:
    """Enrol an approver with an OpenSSH public key or a passkey.

    If NAME is already an approver, the new key, groups and user replace the old ones.
    """
    from polychrome.cli import cluster_client
    from polychrome.cli.actions import approvers as action

    if bool(file) == bool(passkey):
        raise click.UsageError("Give either the file of an SSH public key, or --passkey.")
    key = action.read_key(file) if file else action.read_passkey(passkey or "")
    cluster_client.run(cluster_options, lambda client: action.add(client, name, key, groups, user))


@approvers.command("remove")
@click.argument("name")
@cluster_flags
@pass_cluster_options
def remove_approver(cluster_options: ClusterOptions, name: str) -> None:
    """Remove an approver, which makes their signatures invalid."""
    from polychrome.cli import cluster_client
    from polychrome.cli.actions import approvers as action

    cluster_client.run(cluster_options, lambda client: action.remove(client, name))
