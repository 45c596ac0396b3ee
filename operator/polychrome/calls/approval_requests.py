"""A call's request for approval, and what its caller is told while it has none."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from polychrome.api.approval import Approvers, Terms, ToolApproval
from polychrome.calls import approvals, quorums
from polychrome.calls.evidence import SignedApproval
from polychrome.calls.outcomes import Outcome, Refusal


@dataclass(frozen=True)
class ApprovalRequest:
    """What a person must sign for one call. It is stored as a ToolApproval."""

    namespace: str
    terms: Terms
    arguments: str
    prompt: str | None
    tainted_by: str | None = field(compare=False)
    rule_notes: Sequence[str] = field(compare=False)
    """Sentences for the caller on what the rules did."""
    satisfies: Callable[[str], Awaitable[bool]] = field(compare=False)
    """Evaluates a standing approval's expression on the call."""

    @cached_property
    def digest(self) -> str:
        return approvals.call_digest(self.terms, self.arguments)


def still_pending(request: ApprovalRequest, name: str, url: str | None) -> Refusal:
    terms = request.terms
    how = f"run `polychrome approve {name} -n {request.namespace} --key KEY`"
    if url:
        how = f"have it approved at {url} (or {how})"
    sentences = [
        f"This call has not run: it needs approval ({', '.join(terms.reasons)}). Ask the user to"
        f" {how}, then make exactly the same call again.",
        *request.rule_notes,
    ]
    if terms.approvers:
        sentences.append(f"It must be signed by {quorums.describe(terms.approvers)}.")
    if request.tainted_by:
        sentences.append(f"The conversation was tainted by {request.tainted_by}.")
    return Refusal(Outcome.APPROVAL_PENDING, " ".join(sentences), name, approval_url=url)


class Denied(Refusal):
    """The Refusal of a call that an approver denied."""

    def __init__(self, signed: SignedApproval) -> None:
        self.signed, (by,) = signed, signed.signers
        text = f"{by} denied this call. Do not retry it or work around it; tell the user."
        super().__init__(Outcome.APPROVAL_DENIED, text, signed.approval.name)


def used_by_another(approval: ToolApproval) -> Refusal:
    text = "An identical call has just used this approval, and runs in its place. Do not repeat it."
    return Refusal(Outcome.IN_FLIGHT, text, approval.name)


def check_can_be_approved(request: ApprovalRequest, approvers: Approvers) -> None:
    terms, lacking = request.terms, quorums.missing(request.terms, approvers, approvers)
    if approvers and not lacking:
        return
    needed, flags = "an approver", ""
    if lacking:
        needed = f"{quorums.describe(lacking)}, besides those who are enrolled"
        flags = f" --group {lacking[0].group}" if lacking[0].group else ""
        flags += " --user USER" if lacking[0].exclude_caller else ""
    sentences = [
        f"This call needs approval ({', '.join(terms.reasons)}), and nobody can give it. Do not"
        f" retry. Tell the user to enrol {needed}:"
        f" `polychrome approvers add NAME KEY.pub{flags} -n {request.namespace}`, or a passkey"
        " from the console.",
        *request.rule_notes,
    ]
    raise Refusal(Outcome.BLOCKED, " ".join(sentences))
