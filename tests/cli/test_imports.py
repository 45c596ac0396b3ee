"""Most of a command's time goes to imports, so none may load a slow library that it can spare."""

import subprocess
import sys

import pytest

NEVER = {
    "asyncssh",
    "filelock",
    "httpx2",
    "jsonschema",
    "jwt",
    "mcp",
    "referencing",
    "regex",
    "webauthn",
}


def imported_by(module):
    script = f"import sys, polychrome.{module}; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


@pytest.mark.parametrize(
    ("module", "also"),
    [
        ("cli.main", {"polychrome.cli.actions", "asyncio", "pydantic_core", "rich"}),
        ("cli.actions.call", {"kubernetes", "yaml"}),
        ("cli.actions.audit", {"kubernetes", "yaml", "polychrome.ledger"}),
        ("cli.actions.writes", {"kubernetes", "yaml", "polychrome.ledger"}),
        ("cli.actions.inspect", {"polychrome.search"}),
        ("cli.actions.approvals", set()),
        ("cli.actions.review", set()),
        ("kube.auth", set()),
    ],
)
def test_a_command_imports_no_library_that_it_can_spare(module, also):
    assert not imported_by(module) & (NEVER | also)
