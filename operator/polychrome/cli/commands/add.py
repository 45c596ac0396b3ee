"""The flags of `add`."""

from typing import Any

import click

from polychrome.cli.commands.flags import (
    cluster_flags,
    examples,
    features_flag,
    output_flag,
    pass_cluster_options,
    wait_flags,
)
from polychrome.cli.context import ClusterOptions


def _parse_pairs(
    _: click.Context, option: click.Parameter, given: tuple[str, ...]
) -> dict[str, str]:
    if not all("=" in pair for pair in given):
        raise click.BadParameter(f"give {option.metavar}.")
    return {name: value for name, _, value in (pair.partition("=") for pair in given)}


@click.command(
    epilog=examples(
        "polychrome add docs http://docs-mcp.tools:8000/mcp --version 1.4.0 --default-enabled",
        "polychrome add jira https://mcp.example.com/mcp --version 2.0 --token-prompt",
        "polychrome add jira https://mcp.example.com/mcp --version 2.0 --secret jira --export",
        "polychrome add -f server.json --var tenant=acme --var-env api_key=ACME_KEY",
        "polychrome add github -f .vscode/mcp.json --version 2026.1",
        "polychrome add -f ~/.codex/config.toml --version 1 --export",
    )
)
@click.argument("name", required=False)
@click.argument("urls", metavar="[URL]...", nargs=-1)
@click.option(
    "-f",
    "--file",
    metavar="FILE",
    help="Read servers from a server.json, or from an MCP client's configuration in JSON,"
    " TOML or YAML. Use - for standard input.",
)
@click.option(
    "--remote",
    "remotes",
    multiple=True,
    metavar="TEXT",
    help="With a server.json, use the remote whose URL contains this text. Repeat the flag"
    " to add fallbacks.",
)
@click.option(
    "--project", metavar="PATH", help="With -f ~/.claude.json, use the servers of this project."
)
@click.option(
    "--var",
    "variables",
    multiple=True,
    metavar="NAME=VALUE",
    callback=_parse_pairs,
    help="Set a variable that the file uses. May be repeated.",
)
@click.option(
    "--var-env",
    "variables_from_environment",
    multiple=True,
    metavar="NAME=VARIABLE",
    callback=_parse_pairs,
    help="Set a variable that the file uses from an environment variable. Use this for secrets.",
)
@click.option(
    "--version",
    help="The version to freeze the server's tools as. Required, unless the file gives a version.",
)
@click.option(
    "--transport",
    type=click.Choice(["streamable-http", "sse"]),
    help="The transport of the URLs. Default for a new URL: streamable-http.",
)
@click.option("--token-prompt", is_flag=True, help="Prompt for the server's bearer token.")
@click.option("--token-stdin", is_flag=True, help="Read the bearer token from standard input.")
@click.option(
    "--token-env", metavar="VARIABLE", help="Read the bearer token from this environment variable."
)
@click.option(
    "--secret",
    metavar="NAME[:KEY]",
    help="Use the bearer token in this existing Secret. Default key: token.",
)
@click.option("--description", help="What the service is for.")
@click.option(
    "--server-name", help="The server's name in MCP registries, such as com.example/notes."
)
@click.option(
    "--default-enabled/--no-default-enabled",
    default=None,
    help="Offer the tools to every conversation in the namespace, even if it does not"
    " enable the service.",
)
@click.option(
    "--needs-approval/--no-needs-approval",
    default=None,
    help="Require approval for calls to every tool of the service.",
)
@features_flag("for a new service, all that its server has")
@click.option(
    "--approval-tool",
    "approval_tools",
    multiple=True,
    metavar="TOOL",
    help="Require approval for calls to this tool. May be repeated.",
)
@click.option(
    "--rules",
    metavar="FILE",
    help="Replace the service's rules with those in this YAML list or ToolService manifest.",
)
@click.option(
    "--check-interval",
    metavar="DURATION",
    help="How often the operator checks the server. Default: 60s.",
)
@click.option(
    "--check-timeout", metavar="DURATION", help="The timeout for checking one URL. Default: 10s."
)
@click.option(
    "--allow-key-in-url", is_flag=True, help="Accept a URL that seems to contain a credential."
)
@click.option(
    "--export", is_flag=True, help="Print the manifest instead of applying it. Needs no cluster."
)
@output_flag()
@wait_flags
@cluster_flags
@pass_cluster_options
def add(cluster_options: ClusterOptions, /, **flags: Any) -> None:
    """Register an MCP server, and print the tools that were frozen.

    This creates a ToolService called NAME, waits for the operator to freeze the server's tools, and
    pins the version to those tools. Any URL after the first is a fallback. A token is stored in a
    Secret, never in the ToolService. If the service exists, it keeps the settings that you do not
    give.

    With -f, the servers come from a file. If the file has several servers, NAME selects one. If it
    has only one, NAME becomes the service's name.
    """
    from polychrome.cli.actions import add as action

    action.add(cluster_options, action.AddFlags(**flags))
