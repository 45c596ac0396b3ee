"""Resolves a write whose outcome is unknown, using a person's evidence."""

import re
from typing import Annotated, Any

from mcp_types import ContentBlock
from pydantic import ConfigDict, Field

from polychrome.api.errors import Declined
from polychrome.api.model import Model, ValidatedModel, ValidationRule
from polychrome.api.spec import DIGEST
from polychrome.calls.audit import AdminAction, AuditEvent
from polychrome.calls.outcomes import Outcome, Result
from polychrome.calls.writes import Effect, Receipt, State, Write
from polychrome.catalog.digests import canonical, sha256

Id = Annotated[str, Field(pattern=r"^[-_.:a-zA-Z0-9]{1,128}$")]


class ActualResult(Model):
    """The result that the tool actually produced."""

    model_config = ConfigDict(extra="forbid")

    content: list[ContentBlock] = []  # noqa: RUF012 - pydantic copies defaults
    structured_content: Any = None


class Resolution(ValidatedModel):
    """Resolve a write whose outcome is unknown, with its result or with an error and its effect.

    The tool is not called. Sending the identical request again returns the same receipt.
    """

    model_config = ConfigDict(extra="forbid")
    validations = (
        ValidationRule(
            "has(self.result) != has(self.error) && has(self.error) == has(self.effect)",
            lambda given: (
                (given.result is None) != (given.error is None)
                and (given.error is None) == (given.effect is None)
            ),
            "give either result, or error and effect",
        ),
    )

    id: Id = Field(description="The write's ID.")
    event_id: Id = Field(description="A unique ID that you choose for this request.")
    attempt: int = Field(description="The write's attempt, as `calls` returned it.")
    revision: int = Field(description="The write's revision, as `calls` returned it.")
    digest: str = Field(description="The write's argumentsDigest.")
    evidence: str = Field(
        min_length=1,
        description="How you know, or a digest of that as sha256:HEX. Only the digest is stored.",
    )
    result: ActualResult | None = None
    error: str | None = Field(None, min_length=1, max_length=4096)
    effect: Effect | None = None

    @property
    def evidence_digest(self) -> str:
        given = re.fullmatch(DIGEST, self.evidence)
        return self.evidence if given else sha256(self.evidence.encode())

    def outcome(self) -> Result:
        """Return the result that retries of the write will get."""
        if self.result is None:
            took = "It did take effect." if self.effect == "applied" else "It took no effect."
            return Result.from_text(Outcome.TOOL_ERROR, f"{self.error} {took}")
        content, structured = self.result.to_json()["content"], self.result.structured_content
        if not content and structured is not None:
            content = [{"type": "text", "text": canonical(structured)}]
        return Result(Outcome.SUCCEEDED, content, structured, is_error=False)


def check_resolver(write: Write, resolver: str) -> None:
    if resolver == write.event.caller:
        raise Declined("denied", "You cannot resolve your own write. Ask someone else.")


def resolved_write(
    write: Write, request: Resolution, outcome: Result, resolver: str, time: str
) -> Write:
    """Return the resolved record, or `write` itself if the same request already resolved it."""
    check_resolver(write, resolver)
    digest = sha256(canonical([resolver, request.model_dump(mode="json")]).encode())
    if write.receipt and write.receipt.request_digest == digest:
        return write
    if write.state == State.SENDING:
        raise Declined("busy", "That write is still running. Wait until it ends.")
    if write.state != State.UNKNOWN:
        raise Declined("conflict", f"That write is already resolved, as {write.state}.")
    expected = request.attempt, request.revision, request.digest
    if expected != (write.attempt, write.revision, write.claim.arguments):
        raise Declined(
            "conflict", "The write has changed since you read it. Run `polychrome calls` again."
        )
    receipt = Receipt(
        event_id=request.event_id,
        call=write.id,
        state=State.FAILED if outcome.is_error else State.COMMITTED,
        effect=request.effect or "applied",
        revision=write.revision + 1,
        reconciler=resolver,
        time=time,
        evidence_digest=request.evidence_digest,
        request_digest=digest,
    )
    return write.replace(
        state=receipt.state,
        effect=receipt.effect,
        revision=receipt.revision,
        receipt=receipt,
        result=outcome.to_stored(),
    )


def event_of(write: Write, receipt: Receipt, granted_by: str) -> AuditEvent:
    shared_fields = {"namespace", "service", "version", "tool", "tool_digest", "arguments_digest"}
    return AuditEvent(
        **write.event.model_dump(include=shared_fields, by_alias=False),
        id=f"resolve:{receipt.event_id}",  # The prefix avoids any clash with a call's ID.
        time=receipt.time,
        caller=receipt.reconciler,
        granted_by=granted_by,
        outcome=AdminAction.RECONCILED.value,
        subject=write.id,
        effect=receipt.effect,
        evidence_digest=receipt.evidence_digest,
    )
