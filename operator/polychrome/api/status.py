"""What the operator found and froze."""

import operator
from datetime import datetime
from typing import Annotated, TypeAlias

from pydantic import Field

from polychrome.api.model import Condition, Model

Flag: TypeAlias = Annotated[bool, Field(exclude_if=operator.not_)]


class ToolDescriptor(Model):
    name: str = Field(description="The name that the server knows the tool by.")
    title: str | None = Field(None, description="A name for people.")
    description: str | None = Field(None, description="What the tool does, for a model.")
    input_schema: str = Field(description="The JSON Schema of its arguments, as JSON text.")
    output_schema: str | None = Field(
        None, description="The JSON Schema of its structured result, as JSON text."
    )
    read_only: Flag = Field(False, description="Declared to change nothing.")
    destructive: Flag = Field(
        False, description="Declared destructive, or not declared to be anything else."
    )
    destructive_declared: Flag = Field(
        False, description="The server itself says `destructiveHint: true`."
    )
    idempotent: Flag = Field(False, description="Declared safe to repeat.")
    open_world: Flag = Field(False, description="May reach beyond the server's own data.")
    digest: str = Field("", description="The SHA-256 of all of the above.")
    expansion: str | None = Field(
        None, description="This tool's entry in `spec.toolExpansions` when it was frozen."
    )


class RejectedTool(Model):
    name: str = Field(description="The tool's name, or its place in the list if it has none.")
    reason: str = Field(description="What is wrong with it.")


class GatedTool(Model):
    name: str = Field(description="The tool's name.")
    reason: str = Field(description="The first reason that it needs approval.")


class ToolHints(Model):
    """The cautious hints that one tool had in an earlier version."""

    name: str = Field(description="The tool's name.")
    hints: tuple[str, ...] = Field(
        description="Of DeclaredDestructive, Destructive, NotReadOnly, NotIdempotent, OpenWorld"
        " and AppOnly."
    )


class Drift(Model):
    added: tuple[str, ...] = Field((), description="New on the server, and not offered.")
    changed: tuple[str, ...] = Field((), description="No longer as they were frozen.")
    reworded: tuple[str, ...] = Field(
        (), description="Those of `changed` with only a new title or description."
    )
    removed: tuple[str, ...] = Field((), description="No longer listed by the server.")
    live_digest: str = Field(description="The digest of the catalog that the server lists now.")


class BlobRef(Model):
    name: str = Field(description="A ConfigMap in this namespace, owned by the service.")
    digest: str = Field(description="The SHA-256 of its data, which every reader checks.")


class ToolServiceStatus(Model):
    healthy: bool | None = Field(None, description="The last check connected and listed tools.")
    message: str | None = Field(
        None, description="When something is wrong: the cause and what to do."
    )
    last_checked_at: datetime | None = Field(
        None,
        description="The last check that succeeded. Writes that would move only this field share"
        " a budget of two a second for the whole operator, so in a large install it lags.",
    )
    active_remote: str | None = Field(
        None, description="The remote that answered the last check, without its query string."
    )
    observed_version: str | None = Field(
        None, description="The version that the catalog was frozen for."
    )
    frozen_at: datetime | None = Field(None, description="When that was.")
    tool_count: int | None = Field(None, description="The number of frozen tools.")
    available_tools: tuple[ToolDescriptor, ...] | None = Field(
        None,
        description="The frozen catalog, by name. It changes only with `observedVersion`. Above"
        " 256 KiB it is empty, and `catalogRef` says where the catalog is.",
    )
    catalog_digest: str | None = Field(
        None, description="The digest of the frozen catalog, as `spec.catalogDigests` pins it."
    )
    catalog_ref: BlobRef | None = Field(None, description="Where a large catalog is kept.")
    gated_tools: tuple[GatedTool, ...] | None = Field(
        None, description="The frozen tools that need approval."
    )
    earlier_hints: tuple[ToolHints, ...] | None = Field(
        None,
        description="Cautious hints that an earlier version had and this one lacks. They count"
        " until this version is pinned, or the tool is trusted.",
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
        None, description="Where the server's tools are kept while they differ, for review."
    )
    classifier: str | None = Field(
        None, description="The model that judges tools. One with no verdict yet needs approval."
    )
    verdicts_ref: BlobRef | None = Field(None, description="Where a model's verdicts are kept.")
    rejected_tools: tuple[RejectedTool, ...] | None = Field(
        None, description="Tools that were left out when the catalog was frozen."
    )
    conditions: tuple[Condition, ...] = Field(
        (),
        description="`Ready`: healthy, and the catalog is the one for `spec.version`."
        " `Drifted`: the server's tools differ from the frozen ones."
        " `Classified`: the model classifier, if there is one, has judged every tool.",
        json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]},
    )
    observed_generation: int = Field(
        -1, description="The `metadata.generation` that was last checked; -1 before the first."
    )
    last_handled_refresh: str | None = Field(
        None, description="The `polychrome.dev/refresh` annotation as of the last check."
    )

    @property
    def blob_refs(self) -> tuple[BlobRef, ...]:
        return tuple(ref for ref in (self.catalog_ref, self.live_ref, self.verdicts_ref) if ref)

    def condition(self, kind: str) -> Condition | None:
        return next((each for each in self.conditions if each.type == kind), None)
