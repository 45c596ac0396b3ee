import asyncssh
import pytest

from polychrome.api.approval import ToolApproverSpec
from polychrome.api.rules import Quorum, Rule
from polychrome.review.rules import approver_warnings

TWO = Rule(name="two", action="RequireApproval", approvers=Quorum(count=2))
ONE_KEY, OTHER_KEY = (
    asyncssh.generate_private_key("ssh-ed25519").export_public_key().decode() for _ in range(2)
)


def warnings(*enrolled):
    approvers = {
        f"approver-{number}": ToolApproverSpec(public_key=key, user=user)
        for number, (key, user) in enumerate(enrolled)
    }
    return list(approver_warnings([TWO], approvers))


def test_two_people_can_meet_a_quorum_of_two():
    assert warnings((ONE_KEY, "ada"), (OTHER_KEY, "bob")) == []


@pytest.mark.parametrize(
    "second",
    [(OTHER_KEY, "oidc:Ada"), (ONE_KEY, "bob"), ("ssh-ed25519 AAAA", "bob")],
    ids=["same user", "same key", "broken key"],
)
def test_approvers_are_counted_as_the_engine_counts_them(second):
    (warning,) = warnings((ONE_KEY, "ada"), second)
    assert "needs 2 approvers, and 1 is enrolled" in warning
