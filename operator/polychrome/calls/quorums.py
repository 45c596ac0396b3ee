"""Whether enough of the right people have signed for a call."""

from collections.abc import Iterable, Sequence

from polychrome.api.approval import Approvers, Terms, ToolApproverSpec
from polychrome.api.errors import InvalidInput
from polychrome.api.names import ACCOUNT_PREFIX, OIDC_PREFIX
from polychrome.api.rules import Quorum
from polychrome.api.text import count
from polychrome.calls.signatures import fingerprint


def missing(terms: Terms, signers: Iterable[str], approvers: Approvers) -> list[Quorum]:
    """Return the quorums that these signers do not complete, each with the count still needed."""
    if not terms.approvers:
        return []
    signed, people, incomplete = set(signers), _people(approvers), []
    for quorum in terms.approvers:
        counted = sum(_counts(quorum, person, signed, terms.caller) for person in people)
        if counted < quorum.count:
            incomplete.append(quorum.replace(count=quorum.count - counted))
    return incomplete


def would_count(terms: Terms, signers: Sequence[str], approver: str, approvers: Approvers) -> bool:
    """Return whether this approver's signature would bring a request closer to its quorums."""
    needed = missing(terms, signers, approvers)
    return not needed or needed != missing(terms, [*signers, approver], approvers)


def enrolled(quorum: Quorum, approvers: Approvers) -> int:
    """Count the people who could sign for this quorum, if none of them is the caller."""
    return sum(
        any(_in_group(quorum, each) for each in person.values()) for person in _people(approvers)
    )


def _in_group(quorum: Quorum, approver: ToolApproverSpec) -> bool:
    return quorum.group in (None, *approver.groups)


def _counts(quorum: Quorum, person: Approvers, signed: set[str], caller: str) -> bool:
    if quorum.exclude_caller:
        users = {_person(approver.user) for approver in person.values() if approver.user}
        # Someone with no user name could be any person, but cannot be a ServiceAccount.
        if _person(caller) in users or not (users or caller.startswith(ACCOUNT_PREFIX)):
            return False
    return any(name in signed and _in_group(quorum, approver) for name, approver in person.items())


def describe(quorums: Iterable[Quorum]) -> str:
    return " and ".join(
        count(quorum.count, "approver")
        + (f" from group {quorum.group}" if quorum.group else "")
        + (" other than the caller" if quorum.exclude_caller else "")
        for quorum in quorums
    )


def _people(approvers: Approvers) -> list[Approvers]:
    """Group the approvers into people. Those that share a key or a user name are one person."""
    people: list[tuple[set[str], dict[str, ToolApproverSpec]]] = []
    for name, approver in approvers.items():
        try:
            identities = {f"key {fingerprint(approver.key)}"}
        except InvalidInput:
            continue  # Such a key can sign nothing.
        identities |= {f"user {_person(approver.user)}"} if approver.user else set()
        person = {name: approver}
        for same in [each for each in people if each[0] & identities]:
            people.remove(same)
            identities, person = identities | same[0], person | same[1]
        people.append((identities, person))
    return [person for _, person in people]


def _person(user: str) -> str:
    """One person may be ada@example.com to kubectl, and oidc:Ada@example.com to the gateway."""
    return user.removeprefix(OIDC_PREFIX).casefold()
