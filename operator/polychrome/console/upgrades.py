"""Ties an upgrade to the diff that the user was shown."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, Self

from polychrome.api.toolservice import ToolService
from polychrome.review.diff import Comparison


@dataclass(frozen=True)
class ReviewedDiff:
    """Identifies the diff on a page. The page sends it back with each poll and upgrade."""

    generation: str
    """The service's UID and generation."""
    digest: str
    """The digest of the server's tools."""

    @classmethod
    def of(cls, comparison: Comparison) -> Self:
        return cls(_generation(comparison.resolved.service), comparison.live.digest)

    @classmethod
    def from_fields(cls, fields: Mapping[str, str]) -> Self:
        return cls(fields.get("generation", ""), fields.get("digest", ""))

    def has_spec_of(self, service: ToolService) -> bool:
        return self.generation == _generation(service)

    def is_upgraded(self, service: ToolService) -> bool:
        """Return whether the service has since moved to a version pinned to the reviewed tools."""
        return (
            self.generation.startswith(f"{service.metadata.uid} ")
            and not self.has_spec_of(service)
            and service.spec.catalog_digests.get(service.spec.version) == self.digest
        )

    def state(
        self, service: ToolService, comparison: Comparison | None
    ) -> Literal["current", "upgraded", "outdated"]:
        if self.is_upgraded(service):
            return "upgraded"
        return "current" if comparison and self == self.of(comparison) else "outdated"


def _generation(service: ToolService) -> str:
    return f"{service.metadata.uid} {service.metadata.generation}"
