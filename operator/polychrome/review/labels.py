"""The text and colours in which the CLI and the console show services, tools and requests."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Literal, NamedTuple

from polychrome.api.approval import Phase
from polychrome.api.fields import FEATURES
from polychrome.api.model import Json
from polychrome.api.names import READY
from polychrome.api.status import FeatureDescriptor, FrozenVersion
from polychrome.api.text import count
from polychrome.api.toolservice import ToolService
from polychrome.calls.outcomes import Outcome
from polychrome.calls.policy import LIFTED_BY_ALLOW
from polychrome.catalog.gates import Gate
from polychrome.catalog.messages import drift_summary
from polychrome.catalog.resolved import Hidden, ResolvedService
from polychrome.catalog.tool import Tool
from polychrome.review.staleness import Activity, is_stale

_NOT_OFFERED: dict[Hidden | None, str] = {
    Hidden.DISABLED: "spec.tools disables it",
    Hidden.APP_ONLY: "the server says that it is meant for a person's click, not for a model",
    Hidden.TASK_ONLY: "the server runs it only as an MCP task, which Polychrome does not start",
    Hidden.INVISIBLE_TEXT: "a name or an allowed value in it holds invisible text",
}


class Label(NamedTuple):
    """A word or two, and the colour to show them in."""

    text: str
    colour: Literal["", "green", "yellow", "red"] = ""


def state(service: ToolService, activity: Activity | None = None) -> Label:
    ready = service.status.condition(READY)
    if service.deleting:
        return Label("Terminating", "yellow")
    if service.spec.suspend:
        return Label("Suspended", "yellow")
    if ready is None or ready.observed_generation != service.metadata.generation:
        return Label("Pending", "yellow")
    if not service.ready:
        return Label(ready.reason, "red")
    if _is_stale(service, activity):
        return Label("Stale", "yellow")
    return Label("Ready", "green") if service.checked else Label("Pending", "yellow")


def why_unknown(service: ToolService, activity: Activity | None = None) -> str | None:
    """Explain why the status may not reflect the server's current tools, or return None."""
    status = service.status
    if service.spec.suspend:
        return f"{service.name} is suspended, so it is not checked."
    if not service.checked:
        return (
            f"The operator has not yet answered the request to check {service.name}. If this"
            f" lasts, `polychrome check -n {service.namespace}` tells whether one is running."
        )
    if not status.healthy:
        return status.message or "The last check failed."
    if _is_stale(service, activity):
        return (
            f"The last recorded check of {service.name} is {age(status.last_checked_at)} old, and"
            f" one is due every {service.spec.check_interval}. The operator has stopped, or is"
            f" slow to record checks: {service.command('refresh')} tells which."
        )
    return None


def drift(service: ToolService, activity: Activity | None = None) -> Label:
    if service.status.drift:
        return Label(drift_summary(service.status.drift) or "drifted", "yellow")
    if service.status.observed_version is None:
        return Label("-")
    return Label("unknown" if why_unknown(service, activity) else "none")


def unreadable_verdicts(resolved: ResolvedService) -> str | None:
    problem = resolved.problem_with(resolved.service.status.verdicts_ref)
    return problem and (
        "The model classifier's verdicts cannot be read, so more tools may run without approval"
        f" than are shown. {problem}"
    )


def gate_is_unknown(tool: Tool, resolved: ResolvedService) -> bool:
    """Return whether the gate depends on a classification that this user cannot read."""
    return (
        resolved.classifications is None
        and tool.gate == Gate.CLASSIFIER
        and replace(resolved.policy, classifications_expected=False).flag_reason(tool.descriptor)
        is None
    )


def tool_count(resolved: ResolvedService) -> str:
    status = resolved.service.status
    if status.observed_version is None:
        return "Tools"
    if resolved.frozen is None or resolved.classifications is None:
        # Use the operator's counts, since this user cannot read everything that they depend on.
        total, gated = status.tool_count or 0, len(status.gated_tools or ())
    else:
        total, gated = len(resolved.tools), sum(tool.requires_approval for tool in resolved.tools)
    return f"{count(total, 'tool')}, {gated} gated"


def effect(tool: Tool) -> str:
    """Say what a call of the tool does, and mark each hint that is a reviewer's."""
    read_only, open_world = tool.reviewer_hints
    if read_only is None or tool.descriptor.destructive_declared:
        parts = [_declared_effect(tool)]
    else:
        parts = ["read-only (reviewer)" if read_only else "writes (reviewer)"]
    if open_world is not None:
        parts.append("open-world (reviewer)" if open_world else "closed-world (reviewer)")
    return ", ".join(parts)


def _declared_effect(tool: Tool) -> str:
    if tool.descriptor.destructive:
        return "destructive" if tool.descriptor.destructive_declared else "not declared"
    if tool.descriptor.read_only:
        return "read-only" if tool.read_only else "in doubt"
    return "writes"


def hints(definition: Json) -> str:
    """List the hints that are true in a tool's definition."""
    names = [key for key, value in definition.items() if value is True]
    if "destructiveDeclared" in names:
        names.remove("destructiveDeclared")
    else:
        names = ["destructive (assumed)" if each == "destructive" else each for each in names]
    return ", ".join(names) or "none"


def depends_on_rules(tool: Tool) -> bool:
    may_be_allowed = tool.gate in LIFTED_BY_ALLOW and any(r.action == "Allow" for r in tool.rules)
    return tool.gate == Gate.RULE or may_be_allowed


def approval(tool: Tool, resolved: ResolvedService | None = None) -> Label:
    """Return the label that says whether a tool needs approval."""
    if hidden := resolved and resolved.hidden_reason(tool):
        return Label(hidden, "red")
    if not tool.available:
        return Label("unavailable", "red")
    if resolved and gate_is_unknown(tool, resolved):
        return Label("unknown", "yellow")
    if depends_on_rules(tool):
        return Label("depends on rules", "yellow")
    return Label(f"yes ({tool.gate})", "yellow") if tool.gate else Label("no")


def explain_approval(tool: Tool, resolved: ResolvedService) -> str:
    """Explain why a tool is hidden, gated or not gated."""
    if (hidden := resolved.hidden_reason(tool)) in _NOT_OFFERED:
        return _NOT_OFFERED[hidden]
    if not tool.available:
        return "the server no longer lists it"
    if gate_is_unknown(tool, resolved):
        return "the model classifier's verdict cannot be read"
    settings, reviewer = resolved.service.spec.settings_of(tool.tool), tool.reviewer_hints
    trusted = settings.trusted_digest
    notes = {
        "it was trusted with another digest": trusted not in (None, tool.descriptor.digest),
        "a reviewer's read-only hint does not apply": settings.read_only != reviewer.read_only,
        "a reviewer's closed-world hint does not apply": settings.open_world != reviewer.open_world,
        "an earlier version's hints still count": not tool.gate
        and resolved.policy.relaxed(tool.frozen),
        "agents get it without its invisible text": tool.has_invisible_text,
    }
    return "; ".join([tool.why, *(note for note, applies in notes.items() if applies)])


def version_notes(service: ToolService, version: FrozenVersion) -> str:
    notes = {
        "current": version.version == service.status.observed_version,
        "pinned": service.spec.catalog_digests.get(version.version) == version.catalog_digest,
        "not stored": version.catalog_ref is None,
    }
    return ", ".join(note for note, applies in notes.items() if applies)


def phase(name: str) -> Label:
    match name:
        case Phase.PENDING:
            return Label(name, "yellow")
        case Phase.APPROVED:
            return Label(name, "green")
        case Phase.DENIED | Phase.VOID:
            return Label(name, "red")
    return Label(name)


def outcome(name: str) -> Label:
    match name:
        case Outcome.SUCCEEDED:
            return Label(name, "green")
        case Outcome.APPROVAL_PENDING | Outcome.AUTHORIZATION_REQUIRED | Outcome.RATE_LIMITED:
            return Label(name, "yellow")
        case Outcome.DRY_RUN | Outcome.CANCELLED:
            return Label(name)
    return Label(name, "red" if name in set(Outcome) else "")


def age(moment: datetime | None) -> str:
    return "never" if moment is None else _duration(datetime.now(UTC) - moment)


def time_left(moment: datetime) -> str:
    return _duration(moment - datetime.now(UTC))


def _duration(period: timedelta) -> str:
    elapsed = max(0, int(period.total_seconds()))
    for unit, length in (("d", 86400), ("h", 3600), ("m", 60)):
        if elapsed >= 2 * length:
            return f"{elapsed // length}{unit}"
    return f"{elapsed}s"


def last_check(service: ToolService) -> str:
    checked = service.status.last_checked_at
    return f"{age(checked)} ago" if checked else "never"


def _is_stale(service: ToolService, activity: Activity | None) -> bool:
    return is_stale(service, activity or Activity(), datetime.now(UTC))


def features_left_out(service: ToolService) -> str | None:
    """Say what the server has and the spec leaves out, with the command that adds it."""
    wanted, has = service.spec.features, service.status.server_features or ()
    if not (missing := [each.lower() for each in has if each not in wanted]):
        return None
    flag = ",".join(each.lower() for each in FEATURES if each in (*wanted, *has))
    return (
        f"The server also has {', '.join(missing)}, which spec.features leaves out. To review and"
        f" serve that, run {service.command('upgrade', '--version', 'NEW', '--features', flag)}."
    )


def feature_state(entry: FeatureDescriptor, resolved: ResolvedService) -> Label:
    if entry.feature not in resolved.service.spec.features:
        return Label("not in spec.features", "yellow")
    changes = resolved.feature_drift
    how = "changed" if entry.label in changes.changed else entry.label in changes.removed and "gone"
    cause = f" ({how} on the server)" if how else ""
    if entry not in resolved.features:
        return Label(f"withheld{cause}", "red")
    return Label(f"served as frozen{cause}", "yellow") if how else Label("served")


def unguarded_resources(service: ToolService) -> str | None:
    spec = service.spec
    has = "Resources" in (service.status.server_features or ())
    if not (has and (spec.needs_approval or spec.rules)):
        return None
    advice = " To stop that, leave resources out of --features." * ("Resources" in spec.features)
    return f"If resources are served, reading one needs no approval and no rule applies.{advice}"
