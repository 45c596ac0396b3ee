"""`delegate` and `revoke`: create and revoke tokens for sub-agents."""

import os
import re
import stat
import sys
from collections.abc import Sequence

import click

from polychrome.api.errors import InvalidInput
from polychrome.api.text import count
from polychrome.calls.delegation import DEFAULT_SECONDS, ID, MAX_SECONDS
from polychrome.cli.context import ClusterOptions, GatewayOptions
from polychrome.cli.gateway_client import Gateway
from polychrome.cli.output import print_data, success


def delegate(
    cluster_options: ClusterOptions,
    gateway_options: GatewayOptions,
    *,
    name: str,
    tools: Sequence[str],
    period: float | None,
    conversation: str | None,
    out: str | None,
    output: str | None,
) -> None:
    if not out and sys.stdout.isatty():
        raise InvalidInput("A token is not shown in a terminal. Use --out FILE, or $(…).")
    if period is not None and not 1 <= period <= MAX_SECONDS:
        raise InvalidInput("--for must be between 1s and 24h.")
    request = {"name": name, "tools": tools, "seconds": None if period is None else int(period)}
    request |= {} if conversation is None else {"conversation": conversation}
    if out:  # Fail before the token is created, if the file cannot be written.
        _write_private_file(out, "", "a")
    delegation = Gateway(
        cluster_options, gateway_options, min_token_seconds=period or DEFAULT_SECONDS
    ).call_admin("delegate", request)
    if out:
        _write_private_file(out, f"{delegation.pop('token')}\n", "w")
    if output:
        print_data(delegation, output)
    elif not out:
        click.echo(delegation["token"])
    success(f"{name} has a token until {delegation['expiresAt']}. Its ID is {delegation['id']}.")


def revoke(cluster_options: ClusterOptions, gateway_options: GatewayOptions, *, id: str) -> None:
    if not re.fullmatch(ID, id := id.rpartition("/")[2]):
        raise InvalidInput("An ID is 16 hex digits, as `delegate` and `audit -o json` print it.")
    answer = Gateway(cluster_options, gateway_options).call_admin("revoke", {"id": id})
    success(f"Revoked {count(answer['revoked'], 'token')}.")


def _write_private_file(path: str, text: str, mode: str) -> None:
    try:
        with open(path, mode, opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            # An existing file may have a wider mode. A device's mode is not ours to change.
            if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                os.fchmod(file.fileno(), 0o600)
            file.write(text)
    except OSError as error:
        raise InvalidInput(f"{path}: {error.strerror}.") from None
