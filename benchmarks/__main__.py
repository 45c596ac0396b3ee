"""`make bench`, which prints the figures of docs/performance.md as Markdown tables.

It needs Linux and an otherwise idle machine.
"""

import os
import platform
import re
from pathlib import Path

import click
import uvloop

from benchmarks import agentdojo, coding, gateway, real_calls, replicas, scale, search
from benchmarks.endpoints import endpoints
from benchmarks.load import MCP_2025, MCP_2026
from benchmarks.rivals import RIVALS
from tests.support import postgres


def _cell(value):
    if value is None:
        return "-"
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _table(heading, columns, cell=_cell):
    """Print `columns`, which maps each column's heading to its values by row name."""
    click.echo(f"\n| {heading} | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for row in max(columns.values(), key=len):
        click.echo(f"| {row} | {' | '.join(cell(each.get(row)) for each in columns.values())} |")


def _ratio(row, numerator, denominator):
    """Divide one column's value in `row` by another's. Return None if either was not measured."""
    above, below = numerator.get(row), denominator.get(row)
    return above / below if above and below else None


def _operator_ratios(results, few, many):
    # A run in which some services never became Ready has no comparable figures.
    complete = {key: each for key, each in results.items() if each["services Ready"] == key[1]}
    small, large, baseline = (
        complete.get(key, {})
        for key in (("Polychrome", few), ("Polychrome", many), ("baseline", few))
    )
    growth = f"{many:,} services to {few:,}"
    return {
        "CPU of a steady check: Polychrome to baseline": _ratio(scale.CHECK_CPU, small, baseline),
        f"steady CPU: {growth}": _ratio(scale.STEADY_CPU, large, small),
        f"CPU until Ready: {growth}": _ratio(scale.FIRST_CPU, large, small),
    }


async def _calls(targets, names, seconds):
    ratios = {}
    for protocol in (MCP_2025, MCP_2026):
        columns = await gateway.calls(targets, names, protocol, seconds)
        _table(f"MCP {protocol}", columns)
        ratios[f"MCP {protocol}"] = {
            f"{tool}: Polychrome to {label}": _ratio(
                f"{tool}: CPU ms", columns["Polychrome"], columns.get(other, {})
            )
            for tool, other, label in (
                ("read", "FastMCP", "FastMCP"),
                ("read", "forwarder", "the forwarder"),
                ("write", "FastMCP", "FastMCP"),
            )
        }
    _table("Ratio of CPU time", ratios)


async def _rules(targets, _, seconds):
    _table("Rules", await gateway.rules(targets, seconds))


async def _listings(targets, names, seconds):
    _table("tools/list", {name: await gateway.listings(targets, name, seconds) for name in names})


async def _growth(targets, _, seconds):
    _table("Growth", columns := await gateway.growth(targets, seconds, 1_000_000))
    (smallest, base), *others = columns.items()
    ratios = {name: {row: _ratio(row, column, base) for row in base} for name, column in others}
    _table(f"Ratio to {smallest}", ratios)


async def _memory(targets, *_):
    column = await gateway.memory(targets, 100_000)
    early, late = column.values()
    _table("Memory", {"Polychrome": column | {"ratio": late / early}})


async def _commands(targets, *_):
    times = {f"`{name}`": ms for name, ms in (await gateway.commands(targets)).items()}
    approval = "from sending a signature until the waiting call has its result"
    _table("Operation", {"median ms": times | {approval: await gateway.approval_latency(targets)}})
    kubectl = times.pop("`kubectl get ts`")
    ratios = {name: ms / kubectl for name, ms in times.items()}
    _table("Command", {"ratio to `kubectl get ts`": ratios})


_PARTS = {
    "calls": _calls,
    "rules": _rules,
    "listings": _listings,
    "growth": _growth,
    "memory": _memory,
    "waits": _commands,
}


@click.group(chain=True)
def main():
    """Measure Polychrome."""
    click.echo(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")


@main.command("search")
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
def measure_search(folder):
    """Measure the recall, time and memory of tool search."""
    costs = uvloop.run(search.cost(folder, (1000, 10_000)))
    _table("Recall@5", uvloop.run(search.recall(folder)), cell="{:.3f}".format)
    _table("Cost", costs)


@main.command("agentdojo")
@click.option(
    "--setting",
    "settings",
    type=click.Choice(agentdojo.SETTINGS),
    multiple=True,
    default=list(agentdojo.SETTINGS),
)
def measure_agentdojo(settings):
    """Count AgentDojo's tasks that need a person, and its attacks that run."""
    _table("AgentDojo", uvloop.run(agentdojo.measure(settings)), cell=str)


@main.command("coding")
def measure_coding():
    """Count the signatures for a coding agent's calls, with and without the example rules."""
    _table("A coding agent", uvloop.run(coding.measure()), cell=str)


@main.command("calls")
@click.option("--seconds", default=0.5, show_default=True, help="Seconds of load per round.")
@click.option(
    "--rival", "rivals", type=click.Choice(RIVALS), multiple=True, default=["FastMCP", "LiteLLM"]
)
@click.option("--case", "wanted", default="", help="Only the cases whose names match this pattern.")
def measure_real_calls(seconds, rivals, wanted):
    """Compare the gateway with others on calls as agents make them."""
    cases = [label for label in real_calls.CASES if re.search(wanted, label)]

    async def measure(database):
        async with real_calls.setting(database) as setting:
            names = "Polychrome", *rivals, real_calls.SYNCING
            return await real_calls.measure(setting, names, cases, seconds)

    with postgres.running() as database:
        columns = uvloop.run(measure(database))
    ours, fastmcp = columns["Polychrome"], columns.get("FastMCP", {})
    ratios = {label: _ratio(label, ours, fastmcp) for label in cases}
    _table("CPU ms of a call", columns | {"ratio to FastMCP": ratios})


@main.command("replicas")
@click.option("--seconds", default=5.0, show_default=True, help="Seconds of load per figure.")
def measure_replicas(seconds):
    """Measure the throughput of two gateways on a distant PostgreSQL."""

    async def measure(database):
        async with real_calls.setting(database) as setting:
            return await replicas.measure(setting, seconds)

    with postgres.running() as database:
        _table("PostgreSQL, 2 ms away", uvloop.run(measure(database)))


@main.command("gateway")
@click.option("--seconds", default=1.0, show_default=True, help="Seconds of load per two rounds.")
@click.option("--rival", "rivals", type=click.Choice(RIVALS), multiple=True, default=list(RIVALS))
@click.option("--part", "parts", type=click.Choice(_PARTS), multiple=True, default=list(_PARTS))
def measure_gateway(seconds, rivals, parts):
    """Compare the gateway with a direct call, a bare forwarder and other gateways."""

    async def measure():
        async with endpoints() as targets:
            names = "direct", "forwarder", "Polychrome", *rivals
            for part in parts:
                await _PARTS[part](targets, names, seconds)

    uvloop.run(measure())


@main.command("operator")
@click.option("--services", type=int, multiple=True, default=(500, 5000), show_default=True)
@click.option("--interval", default=60, show_default=True, help="Seconds between checks.")
@click.option(
    "--patience", "timeout", default=420, show_default=True, help="Seconds to wait for Ready."
)
@click.option("--baseline/--no-baseline", default=True)
@click.option("--tls", is_flag=True, help="Check the servers over TLS.")
def measure_operator(services, interval, timeout, baseline, tls):
    """Compare the operator with a plain kopf operator."""
    results = {}
    for operator in ("Polychrome", "baseline")[: 1 + baseline]:
        for count in services:
            results[operator, count] = uvloop.run(
                scale.measure(operator, count, interval, timeout, tls)
            )
            click.echo(f"{operator}, {count}: {results[operator, count]}", err=True)
    alone, with_hung = uvloop.run(scale.with_hung_servers(interval))
    _table("Services", {f"{name}, {count:,}": each for (name, count), each in results.items()})
    _table("Comparison", {"ratio": _operator_ratios(results, min(services), max(services))})
    until_ready = {
        f"ms with {scale.HUNG} servers hanging": with_hung,
        "ms with none hanging": alone,
        "ratio": with_hung / alone,
    }
    _table("Time until a new service is Ready", {"Polychrome": until_ready})


main()
