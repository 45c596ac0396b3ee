"""`call`: calls a tool through the gateway, and prints the result."""

import asyncio
import json
import sys
from collections.abc import Sequence

import click

from polychrome.api.errors import InvalidInput
from polychrome.api.model import Json
from polychrome.api.names import (
    CALL_META,
    CURSOR_META,
    DRY_RUN_META,
    KEY_META,
    ORIGINAL_META,
    USER_MESSAGE_META,
)
from polychrome.api.text import visible
from polychrome.calls.pages import CONTINUE_TOOL, STRUCTURE_NOTE
from polychrome.calls.request import checked_arguments
from polychrome.cli.context import ClusterOptions, GatewayOptions
from polychrome.cli.gateway_client import Gateway, mcp_path
from polychrome.cli.output import info, print_data, warn


def call(
    cluster_options: ClusterOptions,
    gateway_options: GatewayOptions,
    *,
    tool: str,
    arguments: str,
    enable: Sequence[str],
    service: str | None,
    conversation: str | None,
    dry_run: bool,
    idempotency_key: str | None,
    user_message: str | None,
    output: str | None,
) -> bool:
    """Call the tool, print every page of its result, and return whether the call succeeded."""
    given, last_message = _parse_arguments(arguments), None
    path = mcp_path([*enable, tool.partition("__")[0]], service, conversation)
    meta: Json = {DRY_RUN_META: True} if dry_run else {}
    meta |= {} if idempotency_key is None else {KEY_META: idempotency_key}
    meta |= {} if user_message is None else {USER_MESSAGE_META: user_message}

    async def on_progress(params: Json) -> None:
        nonlocal last_message
        if (message := params.get("message")) and message != last_message:
            info(last_message := str(message))

    async def run() -> bool:
        async with Gateway(cluster_options, gateway_options).connect(path) as client:
            result = await client.call(tool, given, meta, on_progress)
            if output:
                print_data(result, output)
                return _report_outcome(result)
            succeeded = True
            while True:
                cursor = _print_page(result)
                succeeded &= _report_outcome(result)
                if not cursor:
                    return succeeded
                result = await client.call(CONTINUE_TOOL["name"], {"cursor": cursor})

    return asyncio.run(run())


def _report_outcome(result: Json) -> bool:
    """Warn if the call failed or was replayed, and return whether it succeeded."""
    call_meta = result.get("_meta", {}).get(CALL_META, {})
    succeeded = call_meta.get("outcome") in ("Succeeded", "DryRun")
    if call_meta.get("replayed"):
        warn(f"This did not run again: it is the result of call {result['_meta'][ORIGINAL_META]}.")
    if not succeeded:
        warn(f"{call_meta.get('outcome')} (call {call_meta.get('id')})")
    if call_meta.get("outcome") == "NotFound":
        info(
            "A tool's name is SERVICE__TOOL, and `polychrome tools --enable SERVICE` lists them. If"
            " the name is right, check -n, and that you have the role polychrome-user there."
            " Admins can look with `polychrome describe SERVICE` and `check --as ACCOUNT`."
        )
    return succeeded


def _parse_arguments(arguments: str) -> Json:
    try:
        given = json.loads(sys.stdin.buffer.read() if arguments == "-" else arguments)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"ARGUMENTS is not JSON ({error}). Put it in single quotes.") from None
    if not isinstance(given, dict):
        raise InvalidInput("""ARGUMENTS must be a JSON object, such as '{"query": "coffee"}'.""")
    return checked_arguments(given)


def _print_page(result: Json) -> str | None:
    """Print one page of a result, and return the cursor of the next page, if there is one."""
    cursor: str | None = result.get("_meta", {}).get(CURSOR_META)
    texts = [
        each.get("text", f"[{each.get('type')}: see -o json]") for each in result.get("content", ())
    ]
    for position, text in enumerate(texts):
        # On stdout, a note or other content would interrupt the paged text.
        if not position or not (cursor or text.startswith(STRUCTURE_NOTE)):
            click.echo(visible(text, keep="\n\t"), nl=not cursor)
        elif not (cursor and cursor in text):
            info(text)
    if not texts and "structuredContent" in result:
        print_data(result["structuredContent"], "json")
    return cursor
