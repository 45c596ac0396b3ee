"""Gathers what `calls.policy.evaluate` needs for a call, and asks it."""

from asyncio import Future
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from polychrome.api.names import Method
from polychrome.api.rules import Rule
from polychrome.calls import admission, features, policy
from polychrome.calls.approval_requests import ApprovalRequest
from polychrome.calls.policy import PolicyDecision, PolicyInput
from polychrome.calls.request import Call
from polychrome.catalog.expressions import Failure, Match
from polychrome.catalog.tool import Tool
from polychrome.dispatch.admission import Connection, ResolvedTool
from polychrome.dispatch.rules import RuleMatcher
from polychrome.ledger import resource_links, rule_limits
from polychrome.ledger.store import Ledger, partition_of
from polychrome.runtime.tasks import has_failed

_MAX_PROMPT_LENGTH = 1000


class Evaluation(NamedTuple):
    """The decision on a call."""

    decision: PolicyDecision
    tainted_by: str | None
    """The call that tainted the conversation, if taint matters to this call."""


@dataclass(frozen=True)
class PolicyEvaluator:
    """Reads a call's taint, evaluates its tool's rules, and counts it against their limits."""

    matcher: RuleMatcher
    ledger: Ledger

    def read_taint_early(self, call: Call, target: ResolvedTool) -> Future[str | None] | None:
        """Queue the read that `evaluate` will need, to share the transaction that comes next.

        The call has arrived, so nothing that taints later can have shaped its arguments.
        """
        if not admission.gated_by_taint(call, *target):
            return None
        (taint := self.ledger.tainted_by(call)).add_done_callback(has_failed)
        return taint

    async def evaluate(
        self, call: Call, target: ResolvedTool, call_id: str, early_taint: Future[str | None] | None
    ) -> Evaluation:
        if call.method != Method.CALL_TOOL:
            await self._check_address(call, target)
            return Evaluation(policy.UNGATED, None)
        tool, gated_by_taint = target.tool, admission.gated_by_taint(call, *target)
        tainted_by = await (early_taint or self.ledger.tainted_by(call)) if gated_by_taint else None
        match = partial(
            self.matcher.match_rules, call, tool, gated=bool(tool.own_gate or tainted_by)
        )
        # A ledger read costs more than the rules, and `conversation.untrusted && false` needs none.
        matches = await match(untrusted=bool(tainted_by) if gated_by_taint else None)
        if not gated_by_taint and _may_need_taint(matches, tool):
            tainted_by = await self.ledger.tainted_by(call)
            matches = await match(untrusted=bool(tainted_by))
        given = PolicyInput(tool.own_gate, gated_by_taint and bool(tainted_by), matches)
        decision = policy.evaluate(given)
        if decision.rules and (limited := decision.limited_rules):
            # Checking and counting are one transaction, so racing replicas cannot pass a limit.
            check = partial(rule_limits.exhausted, call=call, service=tool.service, rules=limited)
            exhausted = await (
                self.ledger.read(check)
                if call.dry_run
                else self.ledger.write(partial(check, count_as=call_id), partition_of(call))
            )
            decision = policy.evaluate(given._replace(exhausted=exhausted))
        return Evaluation(decision, tainted_by)

    def approval_request(
        self, call: Call, connection: Connection, evaluation: Evaluation
    ) -> ApprovalRequest:
        """What a person must sign before the call is sent."""
        (resolved, tool), decision = connection.target, evaluation.decision
        live_digest = connection.pooled.live_digest(tool)
        prompt = tool.classifier_prompt(call.arguments)
        return ApprovalRequest(
            call.scope.namespace,
            admission.terms_of(call, resolved, tool, live_digest, decision),
            call.encoded,
            prompt and prompt[:_MAX_PROMPT_LENGTH],
            evaluation.tainted_by,
            policy.explain_rules(decision),
            partial(self._satisfies, call, tool),
        )

    async def _check_address(self, call: Call, target: ResolvedTool) -> None:
        """In a tainted conversation, an address that the agent made up could carry data out."""
        uri = call.arguments["uri"] if call.method == Method.READ_RESOURCE else ""
        if features.is_web_address(uri) and await self.ledger.tainted_by(call):
            owner = resource_links.owner(target.resolved.service.metadata.uid, call.caller.name)
            if not await self.ledger.read(partial(resource_links.has, owner=owner, uri=uri)):
                raise admission.unlisted_address()

    async def _satisfies(self, call: Call, tool: Tool, when: str) -> bool:
        untrusted = bool(await self.ledger.tainted_by(call))
        return await self.matcher.satisfies(call, tool, when, untrusted=untrusted)


def _may_need_taint(matches: Sequence[tuple[Rule, Match]], tool: Tool) -> bool:
    on_taint = tool.rule_set.needs.on_taint
    return bool(on_taint) and any(
        isinstance(match, Failure) and rule.when in on_taint for rule, match in matches
    )
