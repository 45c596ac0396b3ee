"""The entry point: the list of verbs, and the one place where an error becomes a message."""

from typing import Any

import click

from polychrome.api.errors import InvalidInput, PolychromeError
from polychrome.api.text import visible
from polychrome.cli.commands import (
    audit,
    govern,
    inspect,
    ledger,
    manage,
    review,
    servers,
    settle,
    setup,
)
from polychrome.cli.commands.options import cluster_options

_SECTIONS = {
    "Manage services": (manage.add, manage.remove, manage.refresh, manage.suspend, manage.resume),
    "Look at them": (inspect.get, inspect.describe, inspect.tools),
    "Review changes": (review.diff, review.upgrade, review.trust, review.export, review.ui),
    "Call tools": (govern.call, govern.client_config, settle.delegate, settle.revoke),
    "Approve and audit": (
        govern.approvals,
        govern.approve,
        govern.deny,
        govern.approvers,
        audit.audit,
        settle.calls,
    ),
    "Run Polychrome": (
        setup.dev,
        servers.operator,
        servers.gateway,
        setup.crds,
        setup.check,
        ledger.ledger,
        setup.detach,
        setup.completion,
    ),
}
_KNOWN_AS = {"delete": "remove", "rm": "remove", "list": "get", "ls": "get", "create": "add"}


class _WrongUsage(click.ClickException):
    exit_code = 2


class _Verbs(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            "".join(args).encode()
        except UnicodeEncodeError:
            raise _WrongUsage("An argument is not valid UTF-8. Check where it came from.") from None
        return super().parse_args(ctx, args)

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if (meant := _KNOWN_AS.get(args[0])) and not ctx.resilient_parsing:
            raise click.UsageError(f"No such command {args[0]!r}. Did you mean {meant!r}?", ctx)
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except PolychromeError as error:
            failure = _WrongUsage if isinstance(error, InvalidInput) else click.ClickException
            raise failure(visible(str(error), keep="\n")) from None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, verbs in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{v.name:<13}", v.get_short_help_str(80)) for v in verbs])


@click.group(
    cls=_Verbs,
    commands=[verb for verbs in _SECTIONS.values() for verb in verbs],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="New here? `polychrome dev` starts a local cluster with a sample server.",
)
@click.version_option(package_name="polychrome", message="polychrome %(version)s")
@cluster_options
def polychrome() -> None:
    """A private registry of MCP servers for Kubernetes."""


def main() -> None:
    polychrome(prog_name="polychrome")
