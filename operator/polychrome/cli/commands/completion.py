"""The flags of `completion`."""

import click

from polychrome.cli.commands.flags import examples


@click.command(
    epilog=examples(
        'eval "$(polychrome completion bash)"    # in ~/.bashrc',
        'eval "$(polychrome completion zsh)"     # in ~/.zshrc',
        "polychrome completion fish | source     # in config.fish",
    )
)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print a shell script that completes commands, flags and service names."""
    from polychrome.cli.actions import completion as action

    action.completion(ctx.find_root().command, shell)
