"""The value that the status functions pass along while they compute a new status."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Self

from polychrome.api.model import Condition
from polychrome.api.names import Reason
from polychrome.api.status import BlobRef, ToolServiceStatus
from polychrome.catalog import messages
from polychrome.catalog.blobs import Blob, BlobKind, Contents, pack
from polychrome.catalog.limits import MAX_BLOB_BYTES
from polychrome.catalog.observations import Failed
from polychrome.catalog.resolved import ResolvedService
from polychrome.catalog.stored import StoredCatalog


@dataclass(frozen=True)
class StatusDraft:
    """A status being computed, with the blobs that must be stored before it is written."""

    resolved: ResolvedService
    """The service as it will be once the draft is written."""
    now: datetime
    storage_problem: str | None = None
    """Why blobs cannot be written, if an earlier attempt failed."""
    blobs: tuple[Blob, ...] = ()
    stored_catalogs: Mapping[str, StoredCatalog] = field(default_factory=dict, repr=False)
    """What was read for `history.catalogs_to_read`, by version."""

    @property
    def refs(self) -> set[BlobRef]:
        return {blob.ref for blob in self.blobs}

    @property
    def status(self) -> ToolServiceStatus:
        return self.resolved.service.status

    def set(self, **fields: Any) -> Self:
        return replace(self, resolved=self.resolved.with_status(**fields))

    def store(
        self, kind: BlobKind, contents: Contents, existing: BlobRef | None = None
    ) -> tuple[Self, BlobRef] | Failed:
        """Add a blob to the draft, unless it is the `existing` one.

        Return the new draft and the blob's reference, or a failure.
        """
        blob = pack(self.resolved.service, kind, contents)
        if blob.ref == existing:
            return self, blob.ref
        if self.storage_problem:
            return messages.not_stored(self.storage_problem)
        if len(blob.data) > MAX_BLOB_BYTES:
            return messages.too_large(
                "Compressed, the catalog takes", len(blob.data), MAX_BLOB_BYTES
            )
        blobs = self.blobs if blob.ref in self.refs else (*self.blobs, blob)
        return replace(self.with_contents(blob.ref, contents), blobs=blobs), blob.ref

    def with_contents(self, ref: BlobRef, contents: Contents) -> Self:
        stored = {**self.resolved.stored, ref: contents}
        return replace(self, resolved=replace(self.resolved, stored=stored))

    def without_unused_blobs(self) -> Self:
        kept = self.status.kept_refs
        return replace(self, blobs=tuple(blob for blob in self.blobs if blob.ref in kept))

    def with_condition(self, kind: str, is_true: bool, reason: Reason, message: str) -> Self:
        before = self.status.condition(kind)
        unchanged = before is not None and before.status == str(is_true)
        conditions = {condition.type: condition for condition in self.status.conditions}
        conditions[kind] = Condition(
            type=kind,
            status="True" if is_true else "False",
            reason=reason.value,
            message=message,
            last_transition_time=before.last_transition_time if before and unchanged else self.now,
            observed_generation=self.status.observed_generation,
        )
        return self.set(conditions=tuple(conditions.values()))

    def without_condition(self, kind: str) -> Self:
        return self.set(conditions=tuple(c for c in self.status.conditions if c.type != kind))
