"""What the operator remembers about a service between checks.

This state holds no catalog. No status is computed from it: each starts from a fresh read.
"""

import asyncio
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import anyio

from polychrome.api.durations import seconds
from polychrome.api.model import Json
from polychrome.api.names import DRIFTED, FINALIZER, READY, REFRESH_ANNOTATION
from polychrome.api.status import BlobRef, ToolServiceStatus
from polychrome.api.toolservice import ToolService
from polychrome.connector.listing import Negotiated


class HealthSummary(NamedTuple):
    """The parts of a service's status that are exported as metrics."""

    healthy: bool = False
    ready: bool = False
    reason: str = "Unchecked"
    drifted: bool = False

    @classmethod
    def of(cls, status: ToolServiceStatus) -> Self:
        ready, drifted = status.condition(READY), status.condition(DRIFTED)
        if ready is None:
            return cls()
        is_drifted = drifted is not None and drifted.status == "True"
        return cls(
            bool(status.healthy), ready.status == "True", sys.intern(ready.reason), is_drifted
        )


class Snapshot(NamedTuple):
    """A ToolService without its status, kept as JSON text in a tenth of a model's memory."""

    namespace: str
    name: str
    uid: str
    generation: int
    resource_version: str
    check_request: object
    """What `check_request_of` returned."""
    interval: float
    text: str


def snapshot_of(service: ToolService) -> Snapshot:
    meta, refresh = service.metadata, service.refresh_request
    metadata = meta.replace(labels={}, annotations={REFRESH_ANNOTATION: refresh} if refresh else {})
    text = service.replace(metadata=metadata).model_dump_json(
        exclude={"status"}, exclude_defaults=True
    )
    where = sys.intern(meta.namespace), meta.name, meta.uid, meta.generation, meta.resource_version
    return Snapshot(*where, check_request_of(service), seconds(service.spec.check_interval), text)


@dataclass(frozen=True, slots=True)
class WatchEvent:
    """What the scheduler needs from one watch event about a ToolService."""

    snapshot: Snapshot
    checked: bool
    failing: bool
    health: HealthSummary
    gated_generation: int | None

    @classmethod
    def of(cls, body: Json) -> Self:
        status = body.get("status", {}) | dict.fromkeys(["availableTools", "gatedTools", "drift"])
        service = ToolService.model_validate({**body, "status": status})
        frozen = service.status.observed_version is not None
        held = FINALIZER in service.metadata.finalizers and not service.deleting
        return cls(
            snapshot=snapshot_of(service),
            checked=service.checked and held,
            failing=not service.ready and not service.spec.suspend,
            health=HealthSummary.of(service.status),
            gated_generation=service.status.observed_generation if frozen else None,
        )


@dataclass(frozen=True, slots=True)
class LastReconciled:
    """A check's result, and the revision of the object whose status already reflects it."""

    revision: str
    result: object
    healthy: bool
    ready: bool
    blobs: tuple[BlobRef, ...] | None
    """The blobs that must still be intact for that to be true. None if one was already damaged."""


@dataclass(slots=True, eq=False)
class ServiceState:
    """The operator's in-memory state for one service."""

    snapshot: Snapshot
    on_check_requested: "Callable[[ServiceState], None]" = lambda _: None
    checked: bool = False
    health: HealthSummary = field(default_factory=HealthSummary)
    failures: int = 0
    negotiated: Negotiated | None = None
    gated_generation: int | None = None
    """The generation that `status.gatedTools` reflects. None while there is no catalog."""
    last_reconciled: LastReconciled | None = None
    maybe_gone: bool = False
    """Set from a gap in the watch, which may hide a deletion, until the service is seen again."""
    check_requested: bool = False
    write_lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    cancel_scope: anyio.CancelScope | None = None
    """Cancels the current wait, for a slot or for the server, when a new check is requested."""

    @property
    def service(self) -> ToolService:
        return ToolService.model_validate_json(self.snapshot.text)

    def update(self, later: Snapshot) -> None:
        """Store a newer snapshot, and request a check if the change calls for one."""
        if later.generation < self.snapshot.generation:
            return
        outdated = later.check_request != self.snapshot.check_request
        self.snapshot, self.maybe_gone = later, False
        if outdated:
            self.request_check()

    def request_check(self) -> None:
        """Abandon the current wait, and have the service checked immediately."""
        self.failures, self.check_requested = 0, True
        if self.cancel_scope:
            self.cancel_scope.cancel()
        self.on_check_requested(self)

    def __str__(self) -> str:
        return f"{self.snapshot.namespace}/{self.snapshot.name}"


def check_request_of(service: ToolService) -> object:
    """Return the fields whose change makes a check's result out of date."""
    return service.metadata.generation, service.refresh_request, service.deleting
