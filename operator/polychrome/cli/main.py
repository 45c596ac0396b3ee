"""The entry point: lists the commands, and turns errors into messages and exit statuses."""

import gc
import io
import sys
from typing import Any

import click

from polychrome.api.errors import InvalidInput, PolychromeError
from polychrome.cli.commands.add import add
from polychrome.cli.commands.approvals import approvals, approve, deny
from polychrome.cli.commands.approvers import approvers
from polychrome.cli.commands.audit import audit
from polychrome.cli.commands.call import call
from polychrome.cli.commands.check import check
from polychrome.cli.commands.client_config import client_config
from polychrome.cli.commands.completion import completion
from polychrome.cli.commands.crds import crds
from polychrome.cli.commands.delegation import delegate, revoke
from polychrome.cli.commands.detach import detach
from polychrome.cli.commands.dev import dev
from polychrome.cli.commands.export import export
from polychrome.cli.commands.flags import cluster_flags
from polychrome.cli.commands.history import history, rollback
from polychrome.cli.commands.inspect import describe, get, tools
from polychrome.cli.commands.ledger import ledger
from polychrome.cli.commands.login import login, logout
from polychrome.cli.commands.manage import refresh, remove, resume, suspend
from polychrome.cli.commands.review import diff, upgrade
from polychrome.cli.commands.rules import rules
from polychrome.cli.commands.serve import gateway, operator, ui
from polychrome.cli.commands.trust import trust
from polychrome.cli.commands.writes import calls

_SECTIONS = {
    "Manage services": (add, rules, remove, refresh, suspend, resume),
    "Inspect services": (get, describe, tools),
    "Review changes": (diff, upgrade, history, rollback, trust, export, ui),
    "Call tools": (login, logout, call, client_config, delegate, revoke),
    "Approve and audit": (approvals, approve, deny, approvers, audit, calls),
    "Run Polychrome": (dev, operator, gateway, crds, check, ledger, detach, completion),
}
# Commands that users know from other tools, and the command to suggest for each.
_SUGGESTIONS = {"delete": "remove", "rm": "remove", "list": "get", "ls": "get", "create": "add"}


class _UsageError(click.ClickException):
    """An error in the user's input. It exits with status 2, without printing the usage line."""

    exit_code = 2


class _RootGroup(click.Group):
    """The `polychrome` command. It groups its help into sections, and reports errors."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            "".join(args).encode()
        except UnicodeEncodeError:
            raise _UsageError("An argument is not valid UTF-8. Check where it came from.") from None
        return super().parse_args(ctx, args)

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if (suggested := _SUGGESTIONS.get(args[0])) and not ctx.resilient_parsing:
            raise click.UsageError(f"No such command {args[0]!r}. Did you mean {suggested!r}?", ctx)
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except PolychromeError as error:
            from polychrome.api.text import visible  # It is slow to import.

            failure = _UsageError if isinstance(error, InvalidInput) else click.ClickException
            raise failure(visible(str(error), keep="\n")) from None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{c.name:<13}", c.get_short_help_str(80)) for c in commands])


@click.group(
    cls=_RootGroup,
    commands=[command for commands in _SECTIONS.values() for command in commands],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="To try Polychrome, run `polychrome dev`, which starts a local cluster with a sample"
    " server. `polychrome COMMAND --help` shows the flags of a command, with examples.",
)
@click.version_option(package_name="polychrome", message="polychrome %(version)s")
@cluster_flags
def polychrome() -> None:
    """A private registry of MCP servers for Kubernetes."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # As stderr does, in any locale.
    # A command's time goes mostly to imports, which make many objects and no garbage.
    gc.set_threshold(1_000_000)
    try:
        polychrome(prog_name="polychrome")
    finally:
        gc.freeze()  # Spares the collection at exit.
