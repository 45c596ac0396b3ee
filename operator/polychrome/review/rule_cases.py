"""Decides the calls of `polychrome rules test`, with the engine's own code and no cluster."""

from dataclasses import dataclass

from polychrome.api.credentials import Redactor
from polychrome.api.errors import InvalidInput
from polychrome.api.text import excerpt, suggestion
from polychrome.api.toolservice import ToolService
from polychrome.calls import admission, policy
from polychrome.calls.outcomes import Outcome, Refusal
from polychrome.calls.request import Call, Caller, Scope
from polychrome.catalog.descriptors import describe_tools
from polychrome.catalog.resolved import ResolvedService
from polychrome.catalog.tool import Tool
from polychrome.dispatch.rules import RuleMatcher
from polychrome.dispatch.validation import Validator
from polychrome.dispatch.workers import WorkerPool
from polychrome.formats.rule_files import Case, Expectation


@dataclass(frozen=True)
class CaseResult:
    """The decision that a test case got."""

    case: Case
    decision: Expectation
    rules: tuple[str, ...]
    explanation: str

    @property
    def passed(self) -> bool:
        named = self.case.rules
        return self.decision == self.case.expect and (
            named is None or set(named) == set(self.rules)
        )


async def run_case(service: ToolService, case: Case, workers: WorkerPool) -> CaseResult:
    resolved, tool = _tool_of(service, case)
    delegation = ("sub-agent/0",) if case.caller.delegated else ()
    caller = Caller(case.caller.name, groups=case.caller.groups, delegation=delegation)
    scope = Scope(service.namespace)
    call = Call(caller, scope, tool.name, case.args or {}, user_message=case.user_message)
    try:
        admission.check_offered(call, resolved, tool)
        schema = tool.descriptor.input_schema
        problems = await Validator(workers).problems(caller.name, "", schema, call.encoded)
        admission.check_arguments(problems)
        matches = await RuleMatcher(workers).match_rules(call, tool, untrusted=case.untrusted)
    except Refusal as refusal:
        invalid = refusal.result.outcome == Outcome.INVALID_ARGUMENTS
        text = " ".join(refusal.result.text.split("\n"))
        return CaseResult(case, "InvalidArguments" if invalid else "Deny", (), text)
    gated_by_taint = case.untrusted and admission.gated_by_taint(call, resolved, tool)
    decision = policy.evaluate(policy.PolicyInput(tool.own_gate, gated_by_taint, matches))
    reasons = [f"Reasons: {', '.join(decision.reasons)}."] if decision.reasons else []
    explanation = " ".join([*reasons, *policy.explain_rules(decision)]) or "It has no gate."
    return CaseResult(case, decision.action, decision.rule_names, explanation)


def _tool_of(service: ToolService, case: Case) -> tuple[ResolvedService, Tool]:
    """Take the tool from the manifest's catalog. With none, make one that accepts any arguments."""
    resolved = ResolvedService(service)
    if resolved.frozen is None:
        hints = case.annotations.to_json() if case.annotations else {}
        listed = {"name": case.tool, "inputSchema": {"type": "object"}, "annotations": hints}
        tools = describe_tools([listed], Redactor()).tools
        resolved = resolved.with_status(
            observed_version=service.spec.version, available_tools=tools, catalog_ref=None
        )
    if (tool := resolved.by_upstream_name.get(case.tool)) is None:
        shown = excerpt(case.tool, 128)
        hint = suggestion(shown, resolved.by_upstream_name)
        raise InvalidInput(f"the service has no tool {shown}.{hint}")
    return resolved, tool
