"""The status of a ToolService: its health, frozen catalog, gates and drift."""

import operator
from datetime import datetime
from typing import Annotated, TypeAlias

from pydantic import Field

from polychrome.api.fields import Feature
from polychrome.api.model import Condition, Model

MAX_HISTORY = 50

Flag: TypeAlias = Annotated[bool, Field(exclude_if=operator.not_)]


class ToolDescriptor(Model):
    """The definition of one tool, as it is frozen."""

    name: str = Field(description="The tool's name on its server.")
    title: str | None = Field(None, description="A display name.")
    description: str | None = Field(None, description="What the tool does, for a model to read.")
    input_schema: str = Field(description="The JSON Schema of the tool's arguments, as JSON text.")
    output_schema: str | None = Field(
        None, description="The JSON Schema of the tool's structured result, as JSON text."
    )
    read_only: Flag = Field(False, description="The server declares that the tool changes nothing.")
    destructive: Flag = Field(
        False,
        description="The server declares the tool destructive, or declares it neither read-only"
        " nor non-destructive.",
    )
    destructive_declared: Flag = Field(
        False, description="The server explicitly sets `destructiveHint: true`."
    )
    idempotent: Flag = Field(
        False, description="The server declares that a call is safe to repeat."
    )
    open_world: Flag = Field(
        False, description="The tool may deal with outside parties, as a web search does."
    )
    digest: str = Field(
        "",
        description="The SHA-256 digest of the tool's name, title, description, schemas and hints.",
    )
    expansion: str | None = Field(
        None, description="This tool's entry in `spec.toolExpansions` when it was frozen."
    )


class FeatureDescriptor(Model):
    """A server's instructions, a prompt or a resource template, as it is frozen."""

    feature: Feature = Field(description="The entry of `spec.features` that it belongs to.")
    name: str = Field(
        "",
        description="A prompt's name, or a template's `uriTemplate`. `Resources` also has an entry"
        " with no name, which says that the server's resources may be listed and read.",
    )
    definition: str = Field(description="What an agent is given, as JSON text.")
    digest: str = Field("", description="The SHA-256 digest of the feature and the definition.")

    @property
    def label(self) -> str:
        return label_of(self.feature, self.name)


def label_of(feature: Feature, name: str = "") -> str:
    """Name a FeatureDescriptor for people. No two in a catalog have the same label."""
    if not name:
        return feature.lower()
    return f"prompt {name}" if feature == "Prompts" else f"resource template {name}"


class RejectedTool(Model):
    """A tool, prompt or template that was left out of the catalog, and why."""

    name: str = Field(description="The tool's name, or its position in the list if it has no name.")
    reason: str = Field(description="Why the tool was rejected.")


class GatedTool(Model):
    """A tool that needs approval."""

    name: str = Field(description="The tool's name.")
    reason: str = Field(description="The first reason why the tool needs approval.")


class ToolHints(Model):
    """The cautious hints that one tool had in an earlier version."""

    name: str = Field(description="The tool's name.")
    hints: tuple[str, ...] = Field(
        description="Any of DeclaredDestructive, Destructive, NotReadOnly, NotIdempotent,"
        " OpenWorld and AppOnly."
    )


class FeatureDrift(Model):
    """How the server's instructions, prompts and resource templates differ from the frozen ones."""

    added: tuple[str, ...] = Field((), description="Those that are new. They are not served.")
    changed: tuple[str, ...] = Field(
        (), description="Those that differ. A prompt is withheld, and others are served as frozen."
    )
    removed: tuple[str, ...] = Field(
        (), description="Those that are gone. A prompt or template is withheld."
    )


class Drift(Model):
    """The differences between the catalog and the tools that the server lists now."""

    added: tuple[str, ...] = Field(
        (), description="Tools that are new on the server. They are not offered."
    )
    changed: tuple[str, ...] = Field(
        (), description="Tools that differ from their frozen definitions."
    )
    reworded: tuple[str, ...] = Field(
        (), description="The tools in `changed` that differ only in title or description."
    )
    removed: tuple[str, ...] = Field((), description="Tools that the server no longer lists.")
    features: FeatureDrift | None = Field(None, description="The changes in `spec.features`.")
    live_digest: str = Field(description="The digest of the tools that the server lists now.")


class BlobRef(Model):
    """A reference to a ConfigMap that holds data that is kept outside the status."""

    name: str = Field(description="A ConfigMap in this namespace, owned by the service.")
    digest: str = Field(
        description="The SHA-256 digest of the ConfigMap's data. Every reader verifies it."
    )


class FrozenVersion(Model):
    """A version that was frozen, and the ConfigMap that holds its catalog."""

    version: str = Field(max_length=255, description="The version.")
    catalog_digest: str = Field(description="The digest of the catalog that was frozen for it.")
    frozen_at: datetime | None = Field(None, description="When it was first frozen.")
    tool_count: int | None = Field(None, ge=0, le=2**31 - 1, description="The number of its tools.")
    catalog_ref: BlobRef | None = Field(
        None, description="The ConfigMap that holds the catalog, unless it could not be written."
    )
    app_only_digest: str | None = Field(
        None, description="The digest of the names of its app-only tools, if it has any."
    )
    hints_relaxed: Flag = Field(
        False, description="It relaxed an earlier version's hints, and had not been pinned."
    )
    restored: Flag = Field(
        False,
        description="This entry came from the `polychrome.dev/history` annotation. The catalog's"
        " digest is computed again before it is used.",
    )


class ToolServiceStatus(Model):
    """The server's health and frozen catalog, as the operator last recorded them."""

    healthy: bool | None = Field(
        None, description="Whether the last check connected and listed tools."
    )
    message: str | None = Field(
        None, description="The cause and the remedy, when something is wrong."
    )
    last_checked_at: datetime | None = Field(
        None,
        description="When a check last succeeded. Writes that change only this field are limited"
        " to two a second across all services, so the field lags in a large install.",
    )
    active_remote: str | None = Field(
        None, description="The remote that answered the last check, without its query string."
    )
    observed_version: str | None = Field(
        None, description="The version that the catalog was frozen for."
    )
    frozen_at: datetime | None = Field(None, description="When the catalog was frozen.")
    tool_count: int | None = Field(None, description="The number of frozen tools.")
    available_tools: tuple[ToolDescriptor, ...] | None = Field(
        None,
        description="The frozen catalog, sorted by name. It changes only with `observedVersion`."
        " A catalog above 256 KiB is stored under `catalogRef` instead, and this list"
        " is empty.",
    )
    available_features: tuple[FeatureDescriptor, ...] | None = Field(
        None,
        description="The frozen instructions, prompts and resource templates. They are part of the"
        " catalog, so a large one has them under `catalogRef` instead.",
    )
    server_features: tuple[Feature, ...] | None = Field(
        None, description="The features that the server has, whether or not the spec names them."
    )
    catalog_digest: str | None = Field(
        None,
        description="The digest of the frozen catalog. Copy it to `spec.catalogDigests` to pin"
        " the version.",
    )
    catalog_ref: BlobRef | None = Field(
        None, description="The ConfigMap that holds a large catalog."
    )
    history: tuple[FrozenVersion, ...] | None = Field(
        None,
        description="The versions that were frozen, starting with the current one. Setting"
        " `spec.version` to one of them brings its catalog back.",
    )
    gated_tools: tuple[GatedTool, ...] | None = Field(
        None, description="The frozen tools that need approval."
    )
    earlier_hints: tuple[ToolHints, ...] | None = Field(
        None,
        description="Cautious hints that an earlier version had and this version lacks. They"
        " still apply until this version is pinned, or the tool is trusted.",
    )
    app_only_tools: tuple[str, ...] | None = Field(
        None,
        description="Frozen tools that the server has marked as meant for its own user interface."
        " They are not offered.",
    )
    task_only_tools: tuple[str, ...] | None = Field(
        None,
        description="Frozen tools that the server runs only as MCP tasks, which Polychrome does"
        " not start. They are not offered.",
    )
    drift: Drift | None = Field(
        None, description="How the server's tools differ from the frozen ones, if they do."
    )
    live_ref: BlobRef | None = Field(
        None,
        description="The ConfigMap that holds the server's current tools for review, while they"
        " differ from the catalog.",
    )
    classifier: str | None = Field(
        None,
        description="The model that classifies tools. A tool needs approval until the model has"
        " classified it.",
    )
    verdicts_ref: BlobRef | None = Field(
        None, description="The ConfigMap that holds the model's classifications."
    )
    rejected_tools: tuple[RejectedTool, ...] | None = Field(
        None, description="The tools, prompts and templates that were left out of the catalog."
    )
    conditions: tuple[Condition, ...] = Field(
        (),
        description="`Ready`: the service is healthy, and the catalog is frozen for"
        " `spec.version`. `Drifted`: the server's tools differ from the frozen ones."
        " `Classified`: the model classifier, if there is one, has classified every"
        " tool. `RulesValid`: every rule compiles, if there are rules.",
        json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]},
    )
    observed_generation: int = Field(
        -1,
        description="The `metadata.generation` that was last checked, or -1 before the first"
        " check.",
    )
    last_handled_refresh: str | None = Field(
        None, description="The `polychrome.dev/refresh` annotation as of the last check."
    )

    @property
    def blob_refs(self) -> tuple[BlobRef, ...]:
        return tuple(ref for ref in (self.catalog_ref, self.live_ref, self.verdicts_ref) if ref)

    @property
    def kept_refs(self) -> frozenset[BlobRef]:
        """Every ConfigMap that the status names, including those of the history."""
        earlier = (each.catalog_ref for each in self.history or () if each.catalog_ref)
        return frozenset((*self.blob_refs, *earlier))

    def frozen_version(self, version: str) -> FrozenVersion | None:
        return next((each for each in self.history or () if each.version == version), None)

    def condition(self, kind: str) -> Condition | None:
        return next((each for each in self.conditions if each.type == kind), None)
