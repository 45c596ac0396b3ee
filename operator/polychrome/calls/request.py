"""A request to call a tool: the caller, the services in scope, and the arguments."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

from pydantic_core import from_json

from polychrome.api.errors import InvalidInput
from polychrome.api.names import ACCOUNT_PREFIX, OIDC_PREFIX, Method
from polychrome.catalog.digests import sha256
from polychrome.catalog.naming import may_own
from polychrome.catalog.resolved import ResolvedService
from polychrome.catalog.schemas import deeper_than
from polychrome.catalog.tool import Tool
from polychrome.catalog.toolset import enabled

MAX_USER_MESSAGE_LENGTH = 256 * 1024

_MAX_DEPTH = 100
_LABEL = re.compile(r"[!-~]([ -~]{0,254}[!-~])?")
_encode = json.JSONEncoder(allow_nan=False, ensure_ascii=False).encode
encode_arguments = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


@dataclass(frozen=True)
class Caller:
    """A Kubernetes user, a signed-in person, or a sub-agent that either delegated to.

    A `Delegation` stores a caller, so the field names are a stored format.
    """

    name: str
    uid: str = ""
    groups: tuple[str, ...] = ()
    extra: tuple[tuple[str, tuple[str, ...]], ...] = ()
    is_self: bool = False
    """The caller is this process, so a SelfSubjectAccessReview checks its permissions."""
    # RBAC ignores the remaining fields. Leaving them out of comparisons lets one cached RBAC answer
    # serve all of a caller's tokens.
    expires: float | None = field(default=None, compare=False)
    delegation: tuple[str, ...] = field(default=(), compare=False)
    """The delegation chain, with each step as NAME/ID."""
    only: frozenset[str] | None = field(default=None, compare=False)
    """The tools that a delegated token allows: listed names, or SERVICE__* for a whole service."""
    conversation: str | None = field(default=None, compare=False)
    """The conversation that the token is bound to, if any."""
    access_token: str | None = field(default=None, compare=False, repr=False)
    """A person's own token, for a token exchange. A delegation never holds it."""

    @property
    def identity(self) -> str:
        """The name and the delegation chain, which together tell sub-agents apart."""
        return " ".join([self.name, *self.delegation])

    @property
    def namespace(self) -> str | None:
        """The caller's namespace, if the caller is a ServiceAccount."""
        return self.name.split(":")[2] if self.name.startswith(ACCOUNT_PREFIX) else None

    @property
    def is_person(self) -> bool:
        """Whether the caller signed in at the company's issuer, or is such a person's sub-agent."""
        return self.name.startswith(OIDC_PREFIX) and not self.is_self

    def allows(self, tool: Tool) -> bool:
        """Return whether the caller's token allows `tool`. RBAC is checked separately."""
        return self.allows_all(tool.service) or tool.name in (self.only or ())

    def allows_all(self, service: str) -> bool:
        return self.only is None or f"{service}__*" in self.only


@dataclass(frozen=True)
class Scope:
    """The services that a call can reach.

    If `service` is set, the scope is that one service, and its tools keep the server's names.
    Otherwise it holds the enabled services, and tools are named SERVICE__TOOL.
    """

    namespace: str
    enable: frozenset[str] = frozenset()
    service: str | None = None
    globs: tuple[str, ...] = ()
    """If there are any, a listing or a search has only the tools whose names match one."""

    def resolved_services(self, services: Mapping[str, ResolvedService]) -> list[ResolvedService]:
        if self.service is None:
            return enabled(services, self.enable)
        return [services[self.service]] if self.service in services else []

    def name_of(self, tool: Tool) -> str:
        return tool.name if self.service is None else tool.tool

    def lists(self, tool: Tool) -> bool:
        return not self.globs or any(fnmatchcase(self.name_of(tool), each) for each in self.globs)

    def service_named(
        self, services: Mapping[str, ResolvedService], name: str
    ) -> ResolvedService | None:
        """Return the service, if it is in the scope."""
        if not (resolved := services.get(name)) or self.service is not None:
            return resolved if name == self.service else None
        return resolved if resolved.service.spec.default_enabled or name in self.enable else None

    def find(
        self, services: Mapping[str, ResolvedService], name: str
    ) -> tuple[ResolvedService, Tool] | None:
        """Return the tool that has this name in the scope, with its service."""
        if self.service is not None:
            resolved = services.get(self.service)
            return (
                (resolved, resolved.by_upstream_name[name])
                if resolved and name in resolved.by_upstream_name
                else None
            )
        resolved = services.get(name.partition("__")[0])
        if not (resolved and name in resolved.by_name) and "__" in name:
            # The service's part of the name was shortened, or had a dot replaced.
            owners = (each for service, each in services.items() if may_own(service, name))
            resolved = next((each for each in owners if name in each.by_name), None)
        if resolved and name in resolved.by_name:
            is_enabled = self.service_named(services, resolved.service.name)
            return (resolved, resolved.by_name[name]) if is_enabled else None
        return None


@dataclass(frozen=True)
class Call:
    """One request to call a tool, or to get a prompt or resources."""

    caller: Caller
    scope: Scope
    name: str
    """The name of the tool or the prompt. For resources, that of their service."""
    given: Mapping[str, Any] = field(repr=False)
    """The arguments, as passed to the constructor. Read `arguments` instead."""
    conversation: str | None = None
    dry_run: bool = False
    idempotency_key: str | None = field(default=None, repr=False)
    approval_wait: float | None = None
    """Seconds to wait for an approval, overriding the gateway's setting."""
    user_message: str | None = field(default=None, repr=False)
    """What the user wrote, for `mentioned()` in rules. It is never stored or sent to a server."""
    method: Method = Method.CALL_TOOL
    arguments: dict[str, Any] = field(init=False, repr=False, compare=False)
    """A copy of `given`, so that the caller cannot change the arguments after approval."""
    encoded: str = field(init=False, repr=False, compare=False)
    """The arguments as ASCII JSON, with sorted keys."""
    arguments_digest: str = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        check_identifier("A conversation's id", self.conversation)
        check_identifier("An idempotency key", self.idempotency_key)
        _check_user_message(self.user_message)
        arguments = checked_arguments(self.given)
        encoded = encode_arguments(arguments)
        vars(self).update(
            given=arguments,  # So that only one copy stays in memory.
            arguments=arguments,
            encoded=encoded,
            arguments_digest=sha256(encoded.encode()),
            conversation=self.conversation or self.caller.conversation,
        )


def checked_arguments(given: Mapping[str, Any]) -> dict[str, Any]:
    """Return a deep copy of `given`. Raise `InvalidInput` if it is not JSON, or is too deep."""
    try:
        text = _encode(dict(given))
        copy: dict[str, Any] = from_json(text.encode())
        if len(text) <= 2 * _MAX_DEPTH or not deeper_than(_MAX_DEPTH, copy):
            return copy
    except (TypeError, ValueError, RecursionError):
        pass
    raise InvalidInput(f"The arguments must be a JSON object, at most {_MAX_DEPTH} levels deep.")


def check_identifier(what: str, text: object) -> None:
    """Validate an ID that a client chose. `what` names the ID in the error."""
    if text is not None and not (isinstance(text, str) and _LABEL.fullmatch(text)):
        raise InvalidInput(
            f"{what} must be 1 to 256 printable ASCII characters, with no space at either end."
        )


def _check_user_message(text: object) -> None:
    if text is not None and not (isinstance(text, str) and len(text) <= MAX_USER_MESSAGE_LENGTH):
        raise InvalidInput(
            f"The user's message must be text of at most {MAX_USER_MESSAGE_LENGTH:,} characters."
            " Pass only its latest part."
        )
