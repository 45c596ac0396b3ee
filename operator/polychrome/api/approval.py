"""The ToolApproval and ToolApprover resources."""

from enum import StrEnum
from typing import Literal, TypeAlias

from pydantic import AwareDatetime, Field

from polychrome.api.model import Model, ObjectMeta
from polychrome.api.names import API_VERSION, TAINTED_BY_ANNOTATION

MAX_ARGUMENTS_BYTES = 256 * 1024

Verdict: TypeAlias = Literal["Approved", "Denied"]


class Phase(StrEnum):
    PENDING = "Pending"
    APPROVED = "Approved"
    DENIED = "Denied"
    USED = "Used"
    EXPIRED = "Expired"
    VOID = "Void"
    """Never stored: it is shown for a decision whose signature does not hold."""


class Terms(Model):
    """All that a decision holds for, but the arguments."""

    caller: str = Field(description="Who calls, as Kubernetes knows them.")
    delegation: tuple[str, ...] | None = Field(
        None, description="The sub-agents through which the caller's right was handed, in order."
    )
    conversation: str | None = Field(None, description="The conversation, if the call named one.")
    service: str = Field(description="The ToolService.")
    service_uid: str = Field(description="Its uid.")
    version: str = Field(description="The version that is frozen.")
    remotes: tuple[str, ...] = Field(description="Where the call may go, without query strings.")
    route_digest: str = Field(description="The digest of its remotes, auth, headers and tls.")
    tool: str = Field(description="The tool, as its server names it.")
    tool_digest: str = Field(description="The digest of the tool as it is frozen.")
    live_digest: str = Field(description="The digest of the tool as the server lists it now.")
    reasons: tuple[str, ...] = Field(description="Why the call needs approval.")


class ToolApprovalSpec(Terms):
    arguments: str = Field(
        max_length=MAX_ARGUMENTS_BYTES, description="The exact arguments, as JSON text in ASCII."
    )
    prompt: str | None = Field(None, description="The model classifier's wording of the question.")
    expires_at: AwareDatetime = Field(description="After this, the request and its decision lapse.")


class Decision(Model):
    verdict: Verdict = Field(description="`Approved` or `Denied`.")
    approver: str = Field(description="The ToolApprover whose key signed.")
    any_arguments_until: AwareDatetime | None = Field(
        None, description="If set, it approves any number of calls, with any arguments, until then."
    )
    signature: str = Field(
        "",
        max_length=16384,
        description="An OpenSSH signature over the object's identity, its spec and the above.",
    )


class ToolApprovalStatus(Model):
    phase: str = Field(
        Phase.PENDING.value,
        description="Pending, Approved, Denied, Used or Expired. It authorizes nothing.",
    )
    decision: Decision | None = Field(None, description="`polychrome approve` and `deny` set it.")
    used_by: str | None = Field(
        None, max_length=64, description="The id of the one call that it let through."
    )


class ToolApproval(Model):
    """A call of a gated tool that waits for a person's signature."""

    api_version: str = API_VERSION
    kind: str = "ToolApproval"
    metadata: ObjectMeta
    spec: ToolApprovalSpec = Field(description="The call. It cannot be edited.")
    status: ToolApprovalStatus = Field(
        default_factory=ToolApprovalStatus, description="The decision, and whether it was used."
    )

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def tainted_by(self) -> str | None:
        """In words, the call whose result tainted the conversation. It is not signed."""
        return self.metadata.annotations.get(TAINTED_BY_ANNOTATION)


class ToolApproverSpec(Model):
    public_key: str = Field(
        max_length=4096,
        pattern=r"^(ssh|ecdsa|sk)-[-@.a-z0-9]+ [A-Za-z0-9+/]+=*( [ -~]*)?\n?$",
        description="An OpenSSH public key, as the line in a `.pub` file.",
    )


class ToolApprover(Model):
    """A person whose signature approves or denies calls in this namespace."""

    api_version: str = API_VERSION
    kind: str = "ToolApprover"
    metadata: ObjectMeta
    spec: ToolApproverSpec = Field(description="Their key.")
