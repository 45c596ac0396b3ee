"""What the author of a service's rules should know about them."""

import re
from collections.abc import Iterable, Iterator, Sequence, Sized

from polychrome.api.approval import Approvers
from polychrome.api.errors import CRDMissing
from polychrome.api.rules import Rule
from polychrome.api.text import count
from polychrome.api.toolservice import ToolService
from polychrome.calls import quorums
from polychrome.calls.rules import declared_arguments, sample_arguments
from polychrome.catalog.expression_needs import needs_of
from polychrome.catalog.expressions import Failure, evaluate
from polychrome.catalog.gates import Gate
from polychrome.catalog.resolved import ResolvedService
from polychrome.catalog.rules import compile_errors
from polychrome.catalog.tool import Tool

_MAX_NAMES = 8
_SAMPLE_BYTES, _SAMPLE_VALUES = 256, 8


def describe_action(rule: Rule) -> str:
    if rule.limit:
        return f"Allow, {count(rule.limit.calls, 'call')} per {rule.limit.per}"
    if rule.approvers:
        return f"RequireApproval, by {quorums.describe([rule.approvers])}"
    return rule.action


def rule_warnings(resolved: ResolvedService) -> list[str]:
    """Return sentences on rules that may not do what their author meant."""
    rules = resolved.service.spec.rules
    tools_of: dict[str, list[Tool]] = {rule.name: [] for rule in rules}
    for tool in resolved.tools:
        for rule in tool.rules:
            tools_of[rule.name].append(tool)
    warnings = compile_errors(rules)
    for rule in rules:
        warnings += _undeclared_arguments(rule, tools_of[rule.name])
        warnings += _wrong_types(rule, tools_of[rule.name])
        if rule.action == "Allow":
            warnings += _unchecked_arguments(rule, tools_of[rule.name])
            warnings += _limit_without_gate(rule, tools_of[rule.name])
            warnings += _gates_that_stay(rule, tools_of[rule.name])
    return warnings


def approver_warnings(rules: Iterable[Rule], approvers: Approvers) -> Iterator[str]:
    for rule in rules:
        quorum = rule.approvers
        if quorum and (people := quorums.enrolled(quorum, approvers)) < quorum.count:
            yield (
                f"Rule {rule.name} needs {quorums.describe([quorum])}, and {people}"
                f" {'is' if people == 1 else 'are'} enrolled. Its calls are blocked until you run"
                " `polychrome approvers add`."
            )


def check_rules_stored(service: ToolService, sent: Sized) -> None:
    """The API server drops a field that its CRD lacks, which would lose a `Deny` in silence."""
    if sent and not service.spec.rules:
        raise CRDMissing(
            "The rules were not stored, because the ToolService CRD is older than this command."
            " Upgrade the chart, or run `polychrome crds | kubectl apply --server-side -f -`."
        )


def _undeclared_arguments(rule: Rule, tools: Sequence[Tool]) -> Iterator[str]:
    when = rule.when or ""
    for name in sorted(needs_of((when,)).arguments):
        lacking = [tool.tool for tool in tools if name not in declared_arguments(tool)]
        guarded = re.search(
            rf"""has\(args\.{re.escape(name)}\)|{re.escape(name)}["'] in args""", when
        )
        if not lacking or (guarded and len(lacking) < len(tools)):
            continue
        effect = "allows nothing" if rule.action == "Allow" else "counts as a match"
        advice = "" if guarded else f" Reading it then fails, and a rule that fails {effect}."
        where = f"the schema of {_some(lacking)}"
        yield f"Rule {rule.name} reads {name}, which is not in {where}.{advice}"


def _unchecked_arguments(rule: Rule, tools: Sequence[Tool]) -> Iterator[str]:
    read = needs_of((rule.when or "",)).arguments
    by_unchecked: dict[frozenset[str], list[str]] = {}
    for tool in tools:
        by_unchecked.setdefault(declared_arguments(tool) - read, []).append(tool.tool)
    for unchecked, names in by_unchecked.items():
        if unchecked:
            listed = ", ".join(sorted(unchecked))
            yield f"Rule {rule.name} leaves these arguments of {_some(names)} unchecked: {listed}."


def _wrong_types(rule: Rule, tools: Sequence[Tool]) -> Iterator[str]:
    """Try the expression on arguments of the declared types, to find one that it cannot take."""
    needs = needs_of((rule.when or "true",))
    if compile_errors([rule]) or not needs.cheap(_SAMPLE_BYTES, _SAMPLE_VALUES):
        return
    for tool in tools[:_MAX_NAMES]:
        (match,) = evaluate(needs.texts, {"args": needs.select(sample_arguments(tool))}, "")
        if isinstance(match, Failure) and "No matching overloads" in match.cause:
            yield f"Rule {rule.name} does not fit the argument types of {tool.tool}: {match.cause}."
            return


def _limit_without_gate(rule: Rule, tools: Sequence[Tool]) -> Iterator[str]:
    if rule.limit and (names := [tool.tool for tool in tools if not tool.own_gate]):
        yield (
            f"The limit of rule {rule.name} does not stop calls to {_some(names)}, which need no"
            " approval unless the conversation is tainted."
        )


def _gates_that_stay(rule: Rule, tools: Sequence[Tool]) -> Iterator[str]:
    staying = Gate.NEEDS_APPROVAL, Gate.APPROVAL_TOOLS
    if names := [tool.tool for tool in tools if tool.own_gate in staying]:
        yield (
            f"Rule {rule.name} cannot allow {_some(names)}: no rule lifts spec.needsApproval or"
            " spec.approvalTools."
        )


def _some(names: Iterable[str]) -> str:
    listed = list(names)
    more = f" and {len(listed) - _MAX_NAMES} more" if len(listed) > _MAX_NAMES else ""
    return ", ".join(listed[:_MAX_NAMES]) + more
