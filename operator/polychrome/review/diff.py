"""Compares a service's frozen tools with its live tools, which its server lists now."""

import json
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeVar

from polychrome.api.errors import InvalidInput, PolychromeError
from polychrome.api.fields import Feature, Version
from polychrome.api.model import Json, Model
from polychrome.api.rules import Rule
from polychrome.api.status import Drift, FeatureDrift, ToolDescriptor
from polychrome.catalog.descriptors import Catalog
from polychrome.catalog.digests import definition
from polychrome.catalog.drift import ABSENT, Change, by_label, changes_between, drift_between
from polychrome.catalog.features import UNLISTED, for_review, without_invisible_text
from polychrome.catalog.gates import Gate
from polychrome.catalog.hints import GATING, Hint
from polychrome.catalog.messages import drift_summary, not_listed, short_digest
from polychrome.catalog.resolved import ResolvedService
from polychrome.catalog.rules import rules_by_tool
from polychrome.catalog.tool import Tool

T = TypeVar("T")

_LOST_GATE_TEXTS: dict[str, str] = {
    Hint.APP_ONLY: "is app-only now, and would be offered to models",
    Gate.UNTRUSTED_CONTENT: "would count as read-only, and lose its gate (UntrustedContent)",
    Hint.OPEN_WORLD: "would no longer taint a conversation with its results",
}


class NotUpgraded(PolychromeError):
    """An upgrade was refused, and nothing was changed."""


class _VersionInput(Model):
    """Validates a version that a user typed."""

    version: Version


class NothingToCompare(PolychromeError):
    """The live tools or the frozen tools are not available."""


@dataclass(frozen=True)
class Comparison:
    """A service's frozen tools and live tools, and what an upgrade would change."""

    resolved: ResolvedService
    live: Catalog

    @classmethod
    def of(cls, resolved: ResolvedService) -> Self:
        """Compare the tools themselves, so that the diff and the digest to pin always agree."""
        service, status = resolved.service, resolved.service.status
        if resolved.live:
            return cls(resolved, resolved.live)
        if resolved.frozen is not None and not status.drift:
            return cls(resolved, resolved.catalog)
        if status.live_ref or status.drift:
            why = resolved.problem_with(status.live_ref) or (
                "The operator could not keep them: they are over 1 MiB compressed, or it may not"
                " write ConfigMaps (see its log)."
            )
            raise NothingToCompare(f"The live tools of {service.name} cannot be read. {why}")
        raise NothingToCompare(
            f"There is no listing of {service.name} to show. {status.message or ''}"
            f" {service.command('refresh')} checks it again."
        )

    @cached_property
    def drift(self) -> Drift | None:
        return drift_between(self.resolved.catalog, self.live)

    @property
    def unlisted(self) -> list[str]:
        """Why some features look removed, though the server may still have them."""
        return not_listed(self.live)

    def only(self, features: Collection[Feature]) -> Self:
        """Return the comparison for an upgrade that also sets `spec.features`."""
        dropped = [name for feature, name in UNLISTED.items() if feature not in features]
        live = replace(
            self.live,
            features=tuple(each for each in self.live.features if each.feature in features),
            rejected=tuple(each for each in self.live.rejected if each.name not in dropped),
        )
        return replace(self, live=live)

    def to_json(self) -> Json:
        service, status = self.resolved.service, self.resolved.service.status
        drift = self.drift or Drift(live_digest="")
        frozen, live = self.resolved.catalog, self.live
        tools = self._section(drift, _by_name(frozen.tools), _by_name(live.tools), definition)
        features = drift.features and {
            "features": self._section(drift.features, by_label(frozen), by_label(live), for_review)
        }
        return {
            "namespace": service.namespace,
            "name": service.name,
            "version": status.observed_version,
            "catalogDigest": status.catalog_digest,
            "liveDigest": self.live.digest,
            "drifted": self.live.digest != status.catalog_digest,
            **tools,
            **(features or {}),
            "lostGates": [{"name": name, "reason": why} for name, why in self.lost_gates.items()],
            "rules": [
                {"name": name, "rules": [r.name for r in rules]}
                for name, rules in self.affected_rules.items()
            ],
            "invisibleText": [t.tool for t in self.as_upgraded.tools if t.has_invisible_text],
        }

    def _section(
        self,
        drift: Drift | FeatureDrift,
        before: Mapping[str, T],
        after: Mapping[str, T],
        fields_of: Callable[[T], Json],
    ) -> Json:
        rejected = {each.name: each.reason for each in self.live.rejected}

        def changed(name: str) -> Json:
            if name not in after:
                return {"name": name, "changes": [], "rejected": rejected[name]}
            changes = changes_between(fields_of(before[name]), fields_of(after[name]))
            return {"name": name, "changes": [_change_json(change) for change in changes]}

        return {
            "added": [fields_of(after[name]) for name in drift.added],
            "changed": [changed(name) for name in drift.changed],
            "removed": list(drift.removed),
        }

    @property
    def summary(self) -> str:
        drift, frozen = self.drift, self.resolved.service.status.observed_version
        if self.resolved.frozen is None:
            return "There is no frozen catalog to compare with, so every tool is shown as new."
        if self.lost_gates and not drift:
            return f"The tools are as frozen for version {frozen}, but their hints were relaxed."
        return (
            f"{drift_summary(drift).capitalize() if drift else 'No change'} since version {frozen}."
        )

    @cached_property
    def as_upgraded(self) -> ResolvedService:
        """The service as it would be after an upgrade to the live tools."""
        return self.resolved.with_status(
            observed_version="next",
            available_tools=self.live.tools,
            available_features=self.live.features,
            catalog_ref=None,
            drift=None,
            earlier_hints=None,
            app_only_tools=tuple(self.live.app_only),
        )

    @cached_property
    def lost_gates(self) -> dict[str, str]:
        """The tools that an upgrade would make less restricted, each with what it would lose."""
        before = self.resolved.with_status(drift=None)
        # A gate that only awaits the model classifier may soon be lifted, so count it as lost.
        after = self.as_upgraded.with_status(classifier=None)
        earlier = before.policy.earlier_hints
        lost: dict[str, str | None] = {}
        for tool in after.offered:
            if was := before.by_upstream_name.get(tool.tool):
                lost[tool.tool] = _lost_gate(was, tool, hidden=was.tool in before.app_only)
            elif GATING & earlier.get(tool.tool, frozenset()) and not tool.own_gate:
                lost[tool.tool] = Gate.HINTS_RELAXED.value
        return {name: gate for name, gate in lost.items() if gate}

    @cached_property
    def affected_rules(self) -> dict[str, list[Rule]]:
        """The rules that name each changed or added tool."""
        names = (*self.drift.changed, *self.drift.added) if self.drift else ()
        found = rules_by_tool(names, self.resolved.service.spec.rules)
        return {name: rules for name, rules in found.items() if rules}

    @property
    def next_version(self) -> str | None:
        """The version to upgrade to, if only one version makes sense."""
        service = self.resolved.service
        pending = not service.status.frozen_version(service.spec.version) and (
            service.spec.version != service.status.observed_version
        )
        only_pins = self.resolved.relaxed and self.resolved.live is None
        return service.spec.version if pending or only_pins else None

    @property
    def warnings(self) -> list[str]:
        """What a reviewer must know before reading the rest."""
        lost = [
            f"{name} {_LOST_GATE_TEXTS.get(gate, f'would lose its gate ({gate})')}."
            for name, gate in self.lost_gates.items()
        ]
        ruled = [
            f"{name} is new or changed. Check that its rules still fit:"
            f" {', '.join(f'{rule.name} ({rule.action})' for rule in rules)}."
            for name, rules in self.affected_rules.items()
        ]
        return [*self.unlisted, *lost, *ruled, *invisible_text_notes(self.as_upgraded)]

    def upgrade(self, version: str, reviewed_digest: str | None) -> Json:
        """Return the spec changes that freeze exactly these live tools as `version`."""
        service, digest = self.resolved.service, self.live.digest
        frozen = (
            _VersionInput.from_user({"version": version}).version == service.status.observed_version
        )
        only_pins = digest == service.status.catalog_digest and not service.pinned
        if frozen and not only_pins:
            raise InvalidInput(
                f"Version {version} is frozen, and cannot change. Give a new version."
            )
        earlier = service.status.frozen_version(version)
        if earlier and earlier.catalog_digest != digest:
            raise InvalidInput(
                f"Version {version} was frozen with other tools, and cannot change. Give a new"
                f" version, or bring those tools back with"
                f" {service.command('rollback', '--to', version)}."
            )
        if self.unlisted:
            raise NotUpgraded(
                f"{' '.join(self.unlisted)} Nothing was changed. Mend the server, or leave that"
                " feature out with --features."
            )
        if reviewed_digest not in (None, digest):
            raise NotUpgraded(
                f"The server now lists {short_digest(digest)}, not what you reviewed."
                f" Nothing was changed."
                f" Read {service.command('diff')} again."
            )
        return {"version": version, "catalogDigests": {version: digest}}


def invisible_text_notes(resolved: ResolvedService) -> list[str]:
    found = {t.tool: resolved.hidden_reason(t) for t in resolved.tools if t.has_invisible_text}
    for each in resolved.frozen_features:
        if without_invisible_text(each) != json.loads(each.definition):
            found[each.label] = None
    return [
        f"{name} holds invisible text, which can hide instructions for a model. "
        + ("It is not offered." if hidden else "Agents get it without that text.")
        for name, hidden in found.items()
    ]


def _lost_gate(before: Tool, after: Tool, *, hidden: bool) -> str | None:
    if hidden:
        return Hint.APP_ONLY.value
    if before.own_gate and not after.own_gate:
        return before.own_gate.value
    if after.read_only and not (before.read_only or after.own_gate):
        return Gate.UNTRUSTED_CONTENT.value
    return Hint.OPEN_WORLD.value if before.open_world and not after.open_world else None


def _change_json(change: Change) -> Json:
    path = "".join(
        f".{step}"
        if re.fullmatch(r"[\w$-]+", str(step)) and isinstance(step, str)
        else as_text([step])
        for step in change.path
    )
    sides = {"before": change.before, "after": change.after}
    return {"path": path[1:]} | {
        side: value for side, value in sides.items() if value is not ABSENT
    }


def as_text(value: Any) -> str:
    return "" if value is ABSENT else json.dumps(value, ensure_ascii=False)


def _by_name(tools: Sequence[ToolDescriptor]) -> dict[str, ToolDescriptor]:
    return {tool.name: tool for tool in tools}
