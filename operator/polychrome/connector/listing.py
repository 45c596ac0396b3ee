"""Listing a service's tools, from the first of its remotes that works."""

import hashlib
from dataclasses import dataclass, field, replace
from typing import Any

import anyio
from pydantic_core import to_json

from polychrome.api.credentials import Headers
from polychrome.api.durations import seconds
from polychrome.api.fields import Feature
from polychrome.api.model import Json
from polychrome.api.names import Reason
from polychrome.api.spec import Remote, ToolServiceSpec
from polychrome.api.text import plain_url
from polychrome.catalog.observations import Failed
from polychrome.connector.credentials import ConnectionAuth
from polychrome.connector.diagnosis import timed_out
from polychrome.connector.features import list_features
from polychrome.connector.negotiation import negotiate
from polychrome.connector.pagination import Pager, all_pages
from polychrome.connector.session import FAILURES, Session
from polychrome.connector.sse_session import new_session
from polychrome.net.client import HTTPClient
from polychrome.net.egress import Egress
from polychrome.net.read_limits import ReadLimit


@dataclass(frozen=True, slots=True)
class Negotiated:
    """What a check found at a remote: its protocol, its features and a digest of its tools."""

    remote: Remote
    protocol: str
    features: tuple[Feature, ...]
    digest: bytes


@dataclass(frozen=True, repr=False)
class Listing:
    """The tools as the server sent them. They are not validated, and may quote a credential."""

    tools: list[Any]
    size: int
    negotiated: Negotiated
    skipped_remotes: tuple[Failed, ...] = ()
    features: Json = field(default_factory=dict)
    """What `list_features` returned."""

    @property
    def url(self) -> str:
        return self.negotiated.remote.url

    @property
    def fingerprint(self) -> object:
        features = hashlib.sha256(to_json(self.features)).digest() if self.features else None
        return self.negotiated, self.skipped_remotes, features


async def list_tools(
    spec: ToolServiceSpec,
    auth: ConnectionAuth,
    egress: Egress,
    read_limit: ReadLimit,
    negotiated: Negotiated | None = None,
) -> Listing | Failed:
    """Try each remote in turn, and return the first listing.

    If every remote fails, the result has the first remote's reason and all their messages.
    """
    failures: list[Failed] = []
    for remote in spec.remotes:
        async with HTTPClient(
            egress, auth.tls, credential=auth.headers.hold_credential
        ) as http_client:
            settings = auth.headers, spec.timeout, http_client, read_limit
            result = None
            if negotiated and negotiated.remote == remote and remote.transport != "sse":
                result = await _recheck(negotiated, *settings)
            if result is None:
                found = await negotiate(remote, *settings)
                result = found if isinstance(found, Failed) else _listing(remote, *found)
            if spec.features and isinstance(result, Listing):
                result = await _with_features(result, spec.features, *settings)
        if isinstance(result, Listing):
            return replace(result, skipped_remotes=tuple(failures))
        failures.append(replace(result, message=f"{plain_url(remote.url)}: {result.message}"))
    refused = any(failure.reason == Reason.UNAUTHORIZED for failure in failures)
    message = " ".join(failure.message for failure in failures)
    return replace(failures[0], message=message, refused=refused)


async def _recheck(
    negotiated: Negotiated,
    headers: Headers,
    timeout: str,
    http_client: HTTPClient,
    read_limit: ReadLimit,
) -> Listing | Failed | None:
    """List the tools without the SDK, using the protocol version that the last check negotiated.

    Most checks find the same tools as the last one, and this is much cheaper than negotiating.
    Returns None if the tools differ or the request fails, so that the caller negotiates again.
    A timeout is reported directly, to avoid waiting for the server twice.
    """
    read_limit.restart()
    # Use a new session each time, as an old session may keep listing the tools that it began with.
    session = Session(http_client, negotiated.remote.url, negotiated.protocol, headers)
    try:
        with anyio.move_on_after(seconds(timeout)):
            await session.open(read_limit)
            tools = await all_pages(session, read_limit, Pager())
            listing = _listing(negotiated.remote, tools, negotiated.protocol, negotiated.features)
            return listing if listing.negotiated == negotiated else None
    except FAILURES:
        return None
    finally:
        await session.close()
    return timed_out(timeout, None)


async def _with_features(
    listing: Listing,
    wanted: tuple[Feature, ...],
    headers: Headers,
    timeout: str,
    http_client: HTTPClient,
    read_limit: ReadLimit,
) -> Listing:
    """Add the features. They have their own session and time limit, so no failure costs a tool."""
    negotiated = listing.negotiated
    session = new_session(
        http_client, negotiated.remote, negotiated.protocol, headers, read_limit.reservation
    )
    try:
        has, found = await list_features(session, wanted, negotiated.features, timeout, read_limit)
    finally:
        await session.close()
    size = listing.size + len(to_json(found))
    return replace(listing, negotiated=replace(negotiated, features=has), size=size, features=found)


def _listing(
    remote: Remote, tools: list[Any], protocol: str, features: tuple[Feature, ...]
) -> Listing:
    encoded = to_json(tools)
    negotiated = Negotiated(remote, protocol, features, hashlib.sha256(encoded).digest())
    return Listing(tools, len(encoded), negotiated)
