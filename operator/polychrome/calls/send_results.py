"""The ways in which an attempt to send a call can end, and the result that each produces."""

from dataclasses import dataclass
from typing import TypeAlias

from polychrome.calls.outcomes import Outcome, Result


@dataclass(frozen=True)
class Answered:
    """The server answered the call."""

    result: Result


@dataclass(frozen=True)
class Unsent:
    """The call never reached a live session. This is the only case in which it may be resent."""

    cause: str
    transmitted: bool = False
    """The request was transmitted, but the server said that the session no longer exists."""


@dataclass(frozen=True)
class Rejected:
    """The server refused the call, and the tool did not run. `result_of` words the result."""

    outcome: Outcome
    cause: str
    status: int | None = None


@dataclass(frozen=True)
class Indeterminate:
    """The tool may have run. `outcome` applies to a read; a write becomes `OutcomeUnknown`."""

    outcome: Outcome
    cause: str


@dataclass(frozen=True)
class Refused:
    """Like `Rejected`, but with a finished result, which holds none of the server's text."""

    result: Result


SendResult: TypeAlias = Answered | Unsent | Rejected | Refused | Indeterminate

_ADVICE = {
    Outcome.TOO_LARGE: "Ask for less",
    Outcome.BLOCKED: "Do not retry; tell the user that the server refused the credential",
}


def result_of(sent: SendResult, service: str, *, read_only: bool) -> Result:
    if isinstance(sent, Answered | Refused):
        return sent.result
    cause = f"Service {service}: {sent.cause}"
    if isinstance(sent, Indeterminate) and not read_only:
        return Result.from_text(
            Outcome.OUTCOME_UNKNOWN,
            "This call may have taken effect. Do not repeat it: check whether it did, or tell the"
            f" user. {cause}",
        )
    outcome = Outcome.UNAVAILABLE if isinstance(sent, Unsent) else sent.outcome
    advice = _ADVICE.get(outcome, "It is safe to try again")
    return Result.from_text(outcome, f"Nothing was changed. {advice}. {cause}")
