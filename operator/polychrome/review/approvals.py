"""Reads approval requests, and signs and stores decisions."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Self

from polychrome.api.approval import (
    MAX_PARTIAL_APPROVALS,
    Approvers,
    Decision,
    Phase,
    ToolApproval,
    Verdict,
)
from polychrome.api.errors import (
    ClusterUnreachable,
    Conflict,
    InvalidInput,
    NotFound,
    PolychromeError,
)
from polychrome.api.model import Json
from polychrome.api.rules import MAX_EXPRESSION_LENGTH, Quorum
from polychrome.calls import approvals, quorums
from polychrome.catalog.expressions import compile_error
from polychrome.kube import toolapprovals
from polychrome.review.client import ATTEMPTS, RETRY_SECONDS, NamespaceClient, Unconfirmed

if TYPE_CHECKING:  # It is slow to import.
    from polychrome.review.signing import Signer

_MAX_PERIOD = timedelta(hours=24)


class NotDecided(PolychromeError):
    """No decision was stored."""


class UnknownRequest(NotDecided):
    """No approval request has that name."""


class AlreadyDecided(NotDecided):
    """The request already has the verdict that was to be signed."""


async def list_requests(
    client: NamespaceClient, name: str | None = None, *, all_namespaces: bool = False
) -> list[ToolApproval]:
    """Return approval requests, oldest first, each with its verified phase."""
    scope, now = None if all_namespaces else client.namespace, datetime.now(UTC)
    found = (
        [await read_request(client, name)]
        if name
        else await toolapprovals.read_all(client.cluster, scope)
    )
    namespaces = {each.metadata.namespace for each in found}
    approvers = {
        each: await toolapprovals.approvers_by_name(client.cluster, each) for each in namespaces
    }
    verified = (
        with_verified_phase(each, approvers[each.metadata.namespace], now) for each in found
    )
    return sorted(verified, key=lambda each: str(each.metadata.creation_timestamp))


def with_verified_phase(
    approval: ToolApproval, approvers: Approvers, now: datetime
) -> ToolApproval:
    """Return `approval` with its verified phase, and only its valid partial approvals.

    The phase is `Void` if the decision is invalid.
    """
    phase = approvals.verified_phase(approval, approvers, now) or Phase.VOID
    approval = _with_valid_partials(approval, approvers)
    return approval.replace(status=approval.status.replace(phase=str(phase)))


def _with_valid_partials(approval: ToolApproval, approvers: Approvers) -> ToolApproval:
    valid = tuple(approvals.partial_approvals(approval, approvers)) or None
    return approval.replace(status=approval.status.replace(partial_approvals=valid))


@dataclass(frozen=True)
class UnsignedDecision:
    """A decision that is ready to be shown to the approver and signed."""

    approval: ToolApproval
    decision: Decision
    signer: "Signer"

    @classmethod
    async def of(
        cls,
        client: NamespaceClient,
        name: str,
        verdict: Verdict,
        signer: "Signer",
        period: float | None = None,
        when: str | None = None,
        *,
        uid: str | None = None,
    ) -> Self:
        """Prepare a decision on the request `name`.

        `period` makes a standing approval for that many seconds, and `when` limits it to calls that
        satisfy an expression. `uid` refuses a newer request that has the same name.
        """
        now = datetime.now(UTC).replace(microsecond=0)
        _check_scope(period, when)
        approval = await read_request(client, name)
        if uid not in (None, approval.metadata.uid):
            raise NotDecided(f"{name} is no longer the request that you saw.")
        approvers = await toolapprovals.approvers_by_name(client.cluster, client.namespace)
        _require_undecided(approval, verdict, approvers, now)
        approver = signer.approver_name(approvers, client.namespace)
        if verdict == "Approved":
            _require_eligible(approval, approver, approvers, standing=bool(period))
        until = now + timedelta(seconds=int(period)) if period else None
        return cls(
            _with_valid_partials(approval, approvers),
            Decision(verdict=verdict, approver=approver, any_arguments_until=until, when=when),
            signer,
        )

    @property
    def statement(self) -> bytes:
        return approvals.statement(self.approval, self.decision)

    async def sign(self, client: NamespaceClient) -> list[Quorum]:
        """Sign the decision and store it. Return whose signatures the request still needs."""
        signature = await asyncio.to_thread(self.signer.sign, self.statement)
        # The request may have expired while the approver typed a confirmation or a passphrase.
        if datetime.now(UTC) >= approvals.expires_at(self.approval):
            raise NotDecided(f"{self.approval.name} expired meanwhile. Make the call again.")
        return await _store(client, self.approval, self.decision.replace(signature=signature))


def _check_scope(period: float | None, when: str | None) -> None:
    if period is not None and not 1 <= period <= _MAX_PERIOD.total_seconds():
        raise InvalidInput("--for must be between 1s and 24h.")
    if when is None:
        return
    if period is None:
        raise InvalidInput("--when limits a standing approval. Give --for as well.")
    if not 0 < len(when) <= MAX_EXPRESSION_LENGTH:
        raise InvalidInput(f"--when must have 1 to {MAX_EXPRESSION_LENGTH:,} characters.")
    if error := compile_error(when):
        raise InvalidInput(f"--when does not compile: {error}.")


def _require_eligible(
    approval: ToolApproval, approver: str, approvers: Approvers, *, standing: bool
) -> None:
    """Raise unless this approval would bring a request that names its approvers closer to them."""
    if not approval.spec.approvers:
        return
    if standing:
        raise NotDecided(
            f"A rule names who must sign {approval.name}, so each call needs its own approval."
            " Leave out --for."
        )
    signed = [each.approver for each in approvals.partial_approvals(approval, approvers)]
    if quorums.would_count(approval.spec, signed, approver, approvers):
        return
    needed = quorums.missing(approval.spec, signed, approvers)
    still = f"{approval.name} still needs {quorums.describe(needed)}."
    if approver in signed:
        raise AlreadyDecided(f"You have signed already. {still}")
    raise NotDecided(f"{still} {approver} does not count: see `polychrome approvers`.")


def _require_undecided(
    approval: ToolApproval, verdict: Verdict, approvers: Approvers, now: datetime
) -> None:
    """Raise unless the request is pending, or `verdict` withdraws an unused approval."""
    name, claimed = approval.name, approvals.claimed_phase(approval, now)
    if claimed == Phase.PENDING or (claimed, verdict) == (Phase.APPROVED, "Denied"):
        return
    if approvals.verified_phase(approval, approvers, now) is None:
        raise NotDecided(
            f"{name} is void: the signature on its decision is invalid. Make the call again to"
            " create a new request."
        )
    error_type = AlreadyDecided if claimed == Phase(verdict) else NotDecided
    undo = f" To allow a new request: `kubectl delete toolapproval {name}`."
    raise error_type(f"{name} is already {claimed.lower()}.{undo * (claimed == Phase.DENIED)}")


async def _store(client: NamespaceClient, approval: ToolApproval, signed: Decision) -> list[Quorum]:
    """Store the decision. The update is conditional, so it is safe to retry after no answer."""
    current, failures = approval, 0
    while True:
        try:
            approvers = await toolapprovals.approvers_by_name(client.cluster, client.namespace)
            changes, needed = _status_with(current, signed, approvers)
            with suppress(Conflict, NotFound):
                await toolapprovals.write_status(client.cluster, current.metadata, changes)
                return needed
            current = await read_request(client, approval.name)
        except ClusterUnreachable as error:
            if (failures := failures + 1) == ATTEMPTS:
                raise Unconfirmed(
                    "The decision may or may not be stored:"
                    f" `polychrome approvals {approval.name}` will tell. {error}"
                ) from None
            await asyncio.sleep(RETRY_SECONDS)
            continue
        if current.status.decision == signed:
            return []
        if _settled_state(current) != _settled_state(approval):
            raise NotDecided(f"{approval.name} changed meanwhile. Look at it again.")


def _status_with(
    approval: ToolApproval, signed: Decision, approvers: Approvers
) -> tuple[Json, list[Quorum]]:
    """Return the change of status that adds a decision, and whose signatures are then missing."""
    valid = approvals.partial_approvals(approval, approvers)
    all_signed = {each.approver: each for each in (*valid, signed)}
    needed = quorums.missing(approval.spec, all_signed, approvers)
    if signed.verdict == "Denied" or not needed:
        return {"phase": signed.verdict, "decision": signed.model_dump(mode="json")}, []
    kept = list(all_signed.values())[-MAX_PARTIAL_APPROVALS:]
    return {"partialApprovals": [each.to_json() for each in kept]}, needed


def _settled_state(approval: ToolApproval) -> object:
    """A new partial approval, or a caller that waits anew, is no reason to sign again."""
    return approval.metadata.uid, approval.status.replace(
        partial_approvals=None, waiting_until=None
    )


async def read_request(client: NamespaceClient, name: str) -> ToolApproval:
    try:
        return await toolapprovals.read(client.cluster, client.namespace, name.strip(".") or "-")
    except NotFound:
        raise UnknownRequest(
            f"Namespace {client.namespace} has no request {name}. A request is deleted an hour"
            " after it expires. See `polychrome approvals`."
        ) from None
