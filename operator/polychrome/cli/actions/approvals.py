"""`approvals`, `approve` and `deny`: show approval requests, and sign decisions."""

import json
import re
import sys
from contextlib import suppress

import click

from polychrome.api.approval import Decision, Phase, ToolApproval, Verdict
from polychrome.api.errors import Forbidden, InvalidInput, UnknownService
from polychrome.api.names import ACCOUNT_PREFIX
from polychrome.api.text import excerpt
from polychrome.calls import quorums
from polychrome.catalog.expression_needs import needs_of
from polychrome.catalog.expressions import Failure, evaluate
from polychrome.cli.output import (
    Cell,
    confirm,
    info,
    print_objects,
    show,
    styled,
    success,
    table,
    warn,
)
from polychrome.review import labels
from polychrome.review.approval_text import (
    readable_arguments,
    signed_fields,
    signed_so_far,
    standing_scope,
)
from polychrome.review.approvals import NotDecided, UnsignedDecision, list_requests
from polychrome.review.client import NamespaceClient
from polychrome.review.labels import age


async def approvals(
    client: NamespaceClient,
    *,
    name: str | None,
    pending: bool,
    all_namespaces: bool,
    output: str | None,
) -> None:
    found = await list_requests(client, name, all_namespaces=all_namespaces)
    found = [each for each in found if not pending or each.status.phase == Phase.PENDING]
    if output:
        items = [each.to_json() for each in found]
        print_objects(items, output, single=bool(name and items))
    elif not found:
        info(f"No {'pending ' * pending}requests for approval.")
    elif name:
        _show(found[0], found[0].status.decision, found[0].status.phase)
    else:
        headings = ("NAMESPACE", "ID", "PHASE", "TOOL", "CALLER", "REASONS", "AGE", "ARGUMENTS")
        first = 0 if all_namespaces else 1
        table(headings[first:], (_row(each)[first:] for each in found))


async def decide(
    client: NamespaceClient,
    verdict: Verdict,
    *,
    name: str,
    key: str,
    yes: bool,
    period: float | None = None,
    when: str | None = None,
) -> None:
    from polychrome.review.signing import SSHSigner  # It is slow to import.

    unsigned = await UnsignedDecision.of(client, name, verdict, SSHSigner(key), period, when)
    _show(unsigned.approval, unsigned.decision)
    if when:
        _check_own_arguments(unsigned.approval, when)
    if verdict == "Approved":
        await _warn_if_outdated(client, unsigned.approval)
    if not yes and sys.stdin.isatty() and not confirm("Sign this?"):
        raise NotDecided("Nothing was signed.")
    if needed := await unsigned.sign(client):
        success(f"You have signed {name}. It still needs {quorums.describe(needed)}.")
    else:
        scope = standing_scope(unsigned.decision)
        success(f"{name} is {verdict.lower()}{f' for {scope}' if scope else ''}.")


async def _warn_if_outdated(client: NamespaceClient, approval: ToolApproval) -> None:
    with suppress(Forbidden, UnknownService):
        service, spec = await client.service(approval.spec.service), approval.spec
        holding = {rule.name for rule in service.spec.rules if rule.action == "RequireApproval"}
        if service.status.observed_version != spec.version or set(spec.rules or ()) - holding:
            warn(
                "The service's version or rules have changed since this request was made, so an"
                " approval will not be used. Have the agent make the call again."
            )


def _check_own_arguments(approval: ToolApproval, when: str) -> None:
    """Only the arguments are known here, so an expression that needs more is not tried."""
    needs, arguments = needs_of((when,)), approval.spec.arguments
    if needs.user_message or not needs.cheap(len(arguments), arguments.count(",") + 1):
        return
    with suppress(ValueError, RecursionError):
        (match,) = evaluate((when,), {"args": json.loads(arguments)}, "")
        if isinstance(match, Failure) and not re.search(r"\b(tool|caller|conversation)\.", when):
            raise InvalidInput(
                f"--when fails on this request's arguments: {match.cause}. Nothing was signed."
                " Check the argument's name, and use has(args.NAME) for an optional one."
            )
        if match is False:
            warn("These arguments do not satisfy --when, so this call will ask for approval again.")


def _row(approval: ToolApproval) -> list[Cell]:
    spec, phase = approval.spec, approval.status.phase
    scope = standing_scope(approval.status.decision)
    return [
        approval.metadata.namespace,
        approval.name,
        styled(*labels.phase(phase)),
        f"{spec.service}/{spec.tool}",
        spec.caller.removeprefix(ACCOUNT_PREFIX),
        ",".join(spec.reasons),
        age(approval.metadata.creation_timestamp),
        styled(scope, "yellow") if scope else excerpt(spec.arguments, 60),
    ]


def _show(approval: ToolApproval, decision: Decision | None, phase: str | None = None) -> None:
    """Print a request. The arguments come last, so that they are next to the question."""
    rows: dict[str, Cell] = {**signed_fields(approval, decision)}
    if signed := signed_so_far(approval):
        rows["Signed so far by"] = signed
    if approval.tainted_by:
        rows["Tainted by"] = approval.tainted_by
    if phase:
        rows["Phase"] = styled(*labels.phase(phase))
    table(("", ""), ((f"{label}:", value) for label, value in rows.items()))
    caveat = " of the first call (the approval covers other arguments too)"
    show(styled(f"Arguments{caveat if standing_scope(decision) else ''}:", "bold"))
    click.echo(readable_arguments(approval))
