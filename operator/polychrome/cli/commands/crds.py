"""The flags of `crds`."""

import click

from polychrome.cli.commands.flags import examples


@click.command(epilog=examples("polychrome crds | kubectl apply --server-side -f -"))
@click.argument(
    "plural", required=False, type=click.Choice(["toolservices", "toolapprovals", "toolapprovers"])
)
def crds(plural: str | None) -> None:
    """Print Polychrome's CustomResourceDefinitions, or only the one that you name."""
    from polychrome.cli.actions import crds as action

    action.crds(plural)
