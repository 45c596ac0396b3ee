"""A service together with the ConfigMaps (blobs) that its status points to."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Any

from polychrome.api.names import Method
from polychrome.api.rules import Rule
from polychrome.api.status import BlobRef, Drift, FeatureDescriptor, FeatureDrift, ToolDescriptor
from polychrome.api.toolservice import ToolService
from polychrome.catalog.blobs import Contents, Unreadable
from polychrome.catalog.classification import Classification
from polychrome.catalog.descriptors import Catalog
from polychrome.catalog.digests import canonical, sha256, tool_digest
from polychrome.catalog.drift import combined
from polychrome.catalog.features import request_descriptors
from polychrome.catalog.gates import Gate, GatePolicy, decide_gate
from polychrome.catalog.hints import Hint, ReviewerHints, cautious_hints
from polychrome.catalog.naming import offered_name
from polychrome.catalog.rules import rules_by_tool
from polychrome.catalog.tool import Tool


class Hidden(StrEnum):
    """Why a frozen tool is not offered."""

    DISABLED = "disabled"
    APP_ONLY = "app-only"
    TASK_ONLY = "task-only"
    INVISIBLE_TEXT = "invisible text"
    BLOCKED = "blocked"


@dataclass(frozen=True)
class ResolvedService:
    """One revision of a ToolService, with the blobs that its status points to."""

    service: ToolService
    stored: Mapping[BlobRef, Contents | Unreadable] = field(default_factory=dict, repr=False)

    def problem_with(self, ref: BlobRef | None) -> str | None:
        """Return why the blob cannot be read, or None."""
        found = self.stored.get(ref) if ref else None
        return found.why if isinstance(found, Unreadable) else None

    @property
    def blobs_intact(self) -> bool:
        """Whether every blob that was looked up could be read."""
        return not any(self.problem_with(ref) for ref in self.service.status.blob_refs)

    @cached_property
    def frozen(self) -> tuple[ToolDescriptor, ...] | None:
        """The catalog, from the status or its blob. None if it is not yet frozen, or is lost."""
        status = self.service.status
        if status.catalog_ref:
            contents = self._contents(status.catalog_ref)
            return contents.tools if contents else None
        if status.observed_version is None:
            return None
        # A status written by another program may have no digests.
        return tuple(
            tool if tool.digest else tool.replace(digest=tool_digest(tool))
            for tool in status.available_tools or ()
        )

    @cached_property
    def live(self) -> Catalog | None:
        """The server's last listing, if it differs from the catalog and was stored."""
        kept = self._contents(self.service.status.live_ref)
        return kept.catalog if kept else None

    @cached_property
    def frozen_features(self) -> tuple[FeatureDescriptor, ...]:
        status = self.service.status
        contents = self._contents(status.catalog_ref)
        return (contents.features if contents else status.available_features) or ()

    @cached_property
    def catalog(self) -> Catalog:
        """All that is frozen. It is empty if `frozen` is None."""
        return Catalog(self.frozen or (), app_only=self.app_only, features=self.frozen_features)

    @cached_property
    def classifications(self) -> Mapping[str, Classification] | None:
        """The model's classifications by tool digest, or None if their blob cannot be read."""
        ref = self.service.status.verdicts_ref
        if ref is None:
            return {}
        kept = self._contents(ref)
        return kept.verdicts if kept else None

    @property
    def unclassified(self) -> list[ToolDescriptor]:
        classified = self.classifications or {}
        return [tool for tool in self.frozen or () if tool.digest not in classified]

    @property
    def withheld(self) -> str | None:
        """Why the service offers no tools at all, or None."""
        status = self.service.status
        if self.service.deleting:
            return "It is being deleted."
        if self.service.spec.suspend:
            return "It is suspended."
        if status.observed_version is None:
            return f"It has no catalog yet. {status.message or ''}".strip()
        if self.frozen is None:
            return f"Its catalog cannot be read. {self.problem_with(status.catalog_ref)}"
        return None

    @cached_property
    def policy(self) -> GatePolicy:
        return GatePolicy.of(self.service, self.classifications)

    @cached_property
    def tools(self) -> tuple[Tool, ...]:
        """Every frozen tool with its gate, offered or not."""
        drift = self.service.status.drift
        removed = frozenset(drift.removed if drift else ())
        frozen, rules = self.frozen or (), self.service.spec.rules
        rules_of = rules_by_tool(tuple(each.name for each in frozen), rules) if rules else {}
        return tuple(
            self._tool(each, each.name not in removed, tuple(rules_of.get(each.name, ())))
            for each in frozen
        )

    @cached_property
    def by_name(self) -> Mapping[str, Tool]:
        return {tool.name: tool for tool in self.tools}

    @cached_property
    def by_upstream_name(self) -> Mapping[str, Tool]:
        return {tool.tool: tool for tool in self.tools}

    @cached_property
    def route_digest(self) -> str:
        """A digest of the settings that say where calls go, and with which credentials."""
        spec, fields = self.service.spec, {"remotes", "auth", "headers", "tls"}
        # Without userAuth, the digest stays what 0.1.0 signed.
        route = spec.model_dump(include=fields | {"user_auth"} if spec.user_auth else fields)
        return sha256(canonical(route).encode())

    @cached_property
    def app_only(self) -> frozenset[str]:
        return frozenset(self.service.status.app_only_tools or ())

    def with_status(self, **fields: Any) -> "ResolvedService":
        return ResolvedService(self.service.with_status(**fields), self.stored)

    def with_drift(self, drift: Drift | None, app_only: frozenset[str]) -> "ResolvedService":
        """Return a copy that adds drift and app-only tools that the operator has not yet seen."""
        known = self.service.status.drift
        return self.with_status(
            drift=combined(known, drift) if drift else known,
            app_only_tools=tuple(sorted(self.app_only | app_only)) or None,
        )

    @property
    def feature_drift(self) -> FeatureDrift:
        drift = self.service.status.drift
        return (drift.features if drift else None) or FeatureDrift()

    @cached_property
    def features(self) -> tuple[FeatureDescriptor, ...]:
        """The frozen features that are served: the spec names them, and drift withholds none."""
        if not (wanted := self.service.spec.features) or self.withheld:
            return ()
        changed, removed = set(self.feature_drift.changed), set(self.feature_drift.removed)
        return tuple(
            each
            for each in self.frozen_features
            if each.feature in wanted
            and not (each.name and each.label in removed)
            and not (each.feature == "Prompts" and each.label in changed)
        )

    @cached_property
    def feature_requests(self) -> Mapping[tuple[Method, str], Tool]:
        """What `features` lets a caller send, by method and prompt name.

        Each is a read with no gate or rule, whose answer may hold outside content.
        """
        return {
            (method, each.name): Tool(
                # No delegated token can name this, so only one for the whole service allows it.
                name=f"{self.service.name} {descriptor.name}",
                service=self.service.name,
                frozen=descriptor,
                own_gate=None,
                why="it only reads",
                read_only=True,
                available=True,
                open_world=True,
                idempotent=True,
                reviewer_hints=ReviewerHints(),
                rules=(),
                _classification=None,
                method=method,
            )
            for each in self.features
            for method, descriptor in request_descriptors(each)
        }

    @cached_property
    def serves_resources(self) -> bool:
        return any(each.feature == "Resources" for each in self.features)

    @cached_property
    def offered(self) -> tuple[Tool, ...]:
        return () if self.withheld else tuple(t for t in self.tools if not self.hidden_reason(t))

    @property
    def ungated_by_hints(self) -> list[Tool]:
        """The tools that run without approval only because of the server's hints."""
        return [
            tool
            for tool in self.tools
            if not (
                tool.own_gate or self.hidden_reason(tool) or self.policy.trusts(tool.descriptor)
            )
        ]

    @property
    def relaxed(self) -> list[str]:
        """The names of the tools to which an earlier version's stricter hints still apply."""
        return [tool.name for tool in self.frozen or () if self.policy.relaxed(tool)]

    def hints_in_force(self, tool: ToolDescriptor) -> frozenset[str]:
        """Return the tool's cautious hints, plus those of an earlier version that still apply."""
        return cautious_hints(tool, app_only=tool.name in self.app_only) | self.policy.relaxed(tool)

    def hidden_reason(self, tool: Tool) -> Hidden | None:
        """Return why the tool is not offered, or None if it is."""
        spec = self.service.spec
        if spec.settings_of(tool.tool).disabled:
            return Hidden.DISABLED
        if tool.tool in self.app_only:
            return Hidden.APP_ONLY
        if tool.tool in (self.service.status.task_only_tools or ()):
            return Hidden.TASK_ONLY
        if tool.keeps_invisible_text:
            return Hidden.INVISIBLE_TEXT
        if tool.gate == Gate.DRIFTED and spec.drift_policy == "Block":
            return Hidden.BLOCKED
        return None

    def _tool(self, descriptor: ToolDescriptor, available: bool, rules: tuple[Rule, ...]) -> Tool:
        decision = decide_gate(descriptor, self.policy)
        drifted, relaxed = decision.gate == Gate.DRIFTED, self.policy.relaxed(descriptor)
        flagged = self.policy.flag_reason(descriptor) is not None
        read_only = descriptor.read_only and not (
            drifted or flagged or Hint.NOT_READ_ONLY in relaxed
        )
        open_world = descriptor.open_world or drifted or Hint.OPEN_WORLD in relaxed
        # A write that was declared read-only is not known to be safe to repeat.
        disputed = self.policy.disputes_read_only(descriptor)
        reviewer = self.policy.reviewer_hints(descriptor)
        stricter = next((rule.name for rule in rules if rule.action != "Allow"), None)
        by_rule = stricter and not decision.gate and f"a rule may hold or deny a call: {stricter}"
        return Tool(
            name=offered_name(self.service.name, descriptor.name),
            service=self.service.name,
            frozen=descriptor,
            own_gate=decision.gate,
            rules=rules,
            why=by_rule or decision.why,
            read_only=read_only if reviewer.read_only is None else reviewer.read_only,
            available=available,
            open_world=open_world if reviewer.open_world is None else reviewer.open_world,
            idempotent=descriptor.idempotent
            and not (drifted or disputed or Hint.NOT_IDEMPOTENT in relaxed),
            reviewer_hints=reviewer,
            _classification=self.policy.classifications.get(descriptor.digest),
        )

    def _contents(self, ref: BlobRef | None) -> Contents | None:
        found = self.stored.get(ref) if ref else None
        return found if isinstance(found, Contents) else None
