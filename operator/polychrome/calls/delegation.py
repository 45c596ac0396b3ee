"""Delegated tokens, with which a caller gives a sub-agent some of its tools for a limited time.

Each token is an EdDSA JWT with its own key pair. A token is trusted because the ledger holds its
public key. The private key is never stored, so nobody can forge a token from stored data.
"""

import re
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Annotated

import jwt
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from pydantic import ConfigDict, Field

from polychrome.api.errors import Declined, PolychromeError
from polychrome.api.model import Model
from polychrome.api.names import TOKEN_AUDIENCE
from polychrome.api.text import excerpt
from polychrome.calls.request import Caller, check_identifier
from polychrome.catalog.tool import Tool

MAX_CHAIN_LENGTH = 5
DEFAULT_SECONDS = 900
MAX_SECONDS = 86400
ID = r"^[0-9a-f]{16}$"

_TYPE = "polychrome+jwt"


class InvalidDelegatedToken(PolychromeError):
    """A delegated token is expired, revoked or otherwise invalid."""


class DelegationRequest(Model):
    """Create a token that lets a sub-agent use some of your tools. It cannot outlast your token."""

    model_config = ConfigDict(extra="forbid")

    name: str = Field(pattern=r"^[-_.a-zA-Z0-9]{1,32}$", description="Its name in the audit.")
    tools: tuple[Annotated[str, Field(max_length=256)], ...] = Field(
        min_length=1, max_length=64, description="Tool names, or SERVICE__* for a whole service."
    )
    seconds: int | None = Field(
        None, ge=1, le=MAX_SECONDS, description=f"Default: up to {DEFAULT_SECONDS}."
    )
    conversation: str | None = Field(
        None, description="The only conversation that the token may name. Default: your token's."
    )


class Delegation(Model):
    """The ledger's record of one delegated token."""

    id: str
    namespace: str
    first_caller: Caller
    """The ServiceAccount or person at the start of the delegation chain."""
    links: tuple[str, ...]
    """The delegation chain, with each step as NAME/ID. The last step is this delegation."""
    expires: int
    public_key: str
    revoked: bool = False
    conversation: str | None = None


def mint(
    parent: Caller, namespace: str, request: DelegationRequest, usable: Sequence[Tool], now: float
) -> tuple[Delegation, str]:
    """Create a delegation and its token. `usable` holds the tools that `parent` may use."""
    if len(parent.delegation) >= MAX_CHAIN_LENGTH:
        cause = f"Your token has already been delegated {MAX_CHAIN_LENGTH} times"
        raise Declined("denied", f"{cause}, which is the limit. Delegate from an earlier token.")
    check_identifier("A conversation's id", request.conversation)
    conversation = request.conversation or parent.conversation
    if parent.conversation not in (None, conversation):
        cause = f"Your own token is for conversation {parent.conversation}"
        raise Declined("denied", f"{cause}, so you cannot delegate for another.")
    wildcards = {f"{tool.service}__*" for tool in usable}
    allowed = {tool.name for tool in usable} | (
        wildcards if parent.only is None else wildcards & parent.only
    )
    if forbidden := sorted(set(request.tools) - allowed):
        cause = "it does not exist, or you may not use it"
        raise Declined("denied", f"You cannot delegate {excerpt(forbidden[0])}: {cause}.")
    remaining = int((parent.expires or now + MAX_SECONDS) - now)
    seconds = request.seconds or min(DEFAULT_SECONDS, remaining)
    if not 0 < seconds <= remaining:
        raise Declined(
            "denied",
            f"Your own token expires in {remaining}s, and the new one may not outlast it."
            " Ask for less time, or name none.",
        )

    key, id = Ed25519PrivateKey.generate(), secrets.token_hex(8)
    delegation = Delegation(
        id=id,
        namespace=namespace,
        first_caller=Caller(parent.name, parent.uid, parent.groups, parent.extra),
        links=(*parent.delegation, f"{request.name}/{id}"),
        expires=int(now) + seconds,
        public_key=key.public_key().public_bytes_raw().hex(),
        conversation=conversation,
    )
    claims = {
        "aud": _audience(namespace),
        "sub": parent.name,
        "exp": delegation.expires,
        "links": delegation.links,
        "tools": sorted(set(request.tools)),
    }
    return delegation, jwt.encode(claims, key, "EdDSA", headers={"typ": _TYPE, "kid": id})


def claimed_id(token: str) -> str | None:
    """Return the delegation ID that `token` claims, without verifying the token.

    Returns None if this is not a delegated token, and the empty string if the ID is malformed.
    """
    try:
        header = jwt.get_unverified_header(token)
    except jwt.InvalidTokenError:
        return None
    if header.get("typ") != _TYPE:
        return None
    return str(header["kid"]) if re.fullmatch(ID, header.get("kid", "")) else ""


def verify_token(token: str, stored: Delegation | None, namespace: str) -> Caller:
    """Verify `token` against its stored delegation, and return the caller that holds it."""
    try:
        if stored is None:
            raise jwt.InvalidSignatureError
        key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(stored.public_key))
        claims = jwt.decode(token, key, ["EdDSA"], audience=_audience(namespace))
    except jwt.ExpiredSignatureError:
        raise InvalidDelegatedToken("This delegated token has expired.") from None
    except jwt.InvalidAudienceError:
        raise InvalidDelegatedToken(
            "This delegated token is for another audience. Use it in its own namespace."
        ) from None
    except jwt.InvalidTokenError:
        raise InvalidDelegatedToken(
            "This delegated token was altered, or not issued by this gateway."
        ) from None
    if stored.revoked:
        raise InvalidDelegatedToken("This delegated token was revoked.")
    only = frozenset(claims["tools"])
    return replace(
        stored.first_caller,
        expires=stored.expires,
        delegation=stored.links,
        only=only,
        conversation=stored.conversation,
    )


def expiry_of(reviewed_token: str) -> float | None:
    """Return the expiry of a token that a TokenReview has already verified."""
    try:
        claims: Mapping[str, float] = jwt.decode(
            reviewed_token, options={"verify_signature": False}
        )
    except jwt.InvalidTokenError:
        return None
    return claims.get("exp")


def delegation_id_of(holder: Caller) -> str | None:
    """Return the ID of the delegation that `holder` uses, if any."""
    return holder.delegation[-1].rpartition("/")[2] if holder.delegation else None


def is_derived_from(delegation: Delegation, caller: Caller) -> bool:
    """Return whether `caller` holds `delegation`, or comes earlier in its chain."""
    ancestors = delegation.links[: len(caller.delegation)]
    return delegation.first_caller.name == caller.name and ancestors == caller.delegation


def _audience(namespace: str) -> str:
    return f"{TOKEN_AUDIENCE}/namespaces/{namespace}"
