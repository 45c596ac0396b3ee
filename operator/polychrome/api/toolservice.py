"""The ToolService resource."""

import shlex
from typing import Any, Self

from pydantic import Field

from polychrome.api.model import Model, ObjectMeta
from polychrome.api.names import API_VERSION, READY, REFRESH_ANNOTATION
from polychrome.api.spec import Remote, ToolServiceSpec
from polychrome.api.status import ToolServiceStatus
from polychrome.api.text import without_query


class ToolService(Model):
    """An MCP server, and the tools that were frozen for its version."""

    api_version: str = API_VERSION
    kind: str = "ToolService"
    metadata: ObjectMeta
    spec: ToolServiceSpec = Field(description="Where the server is, and how it may be used.")
    status: ToolServiceStatus = Field(
        default_factory=ToolServiceStatus, description="The server's health and frozen catalog."
    )

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def namespace(self) -> str:
        return self.metadata.namespace

    @property
    def deleting(self) -> bool:
        return self.metadata.deletion_timestamp is not None

    @property
    def refresh_request(self) -> str | None:
        return self.metadata.annotations.get(REFRESH_ANNOTATION) or None

    @property
    def checked(self) -> bool:
        """Whether the status reflects the current spec and the latest refresh request."""
        return (
            self.status.observed_generation == self.metadata.generation
            and self.status.last_handled_refresh == self.refresh_request
        )

    @property
    def ready(self) -> bool:
        condition = self.status.condition(READY)
        return (
            condition is not None
            and condition.status == "True"
            and condition.observed_generation == self.metadata.generation
        )

    @property
    def pinned(self) -> bool:
        """Whether the spec pins the frozen catalog's digest, which shows that it was reviewed."""
        pin = self.spec.catalog_digests.get(self.status.observed_version or "")
        return pin is not None and pin == self.status.catalog_digest

    @property
    def remotes(self) -> tuple[Remote, ...]:
        """The remotes in the order to try: the active remote, then the rest in spec order."""
        return tuple(sorted(self.spec.remotes, key=lambda each: not self.is_active(each)))

    def is_active(self, remote: Remote) -> bool:
        return without_query(remote.url) == self.status.active_remote

    def with_status(self, **fields: Any) -> Self:
        return self.replace(status=self.status.replace(**fields))

    def command(self, verb: str, *arguments: str) -> str:
        """Format a `polychrome` command for this service, in backticks, for use in a message."""
        return f"`{shlex.join(['polychrome', verb, self.name, '-n', self.namespace, *arguments])}`"

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"
