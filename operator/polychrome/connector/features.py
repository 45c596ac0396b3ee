"""Listing a server's instructions, prompts and resource templates."""

import asyncio
from collections.abc import Sequence
from typing import Any

from polychrome.api.durations import seconds
from polychrome.api.errors import ServiceUnavailable
from polychrome.api.fields import FEATURES, Feature
from polychrome.api.model import Json
from polychrome.api.names import Reason
from polychrome.catalog.features import KEYS
from polychrome.catalog.limits import MIB
from polychrome.catalog.observations import Failed
from polychrome.connector.jsonrpc import HTTPStatusError
from polychrome.connector.pagination import ListRefused, Pager, all_pages
from polychrome.connector.protocol import METHOD_NOT_FOUND
from polychrome.connector.session import FAILURES, Session
from polychrome.net.read_limits import ReadLimit, ResponseTooLarge

_MAX_LIST_BYTES = 4 * MIB
_METHODS = {"Prompts": "prompts/list", "Resources": "resources/templates/list"}


def features_in(instructions: object, capabilities: object) -> tuple[Feature, ...]:
    """Return the features that a server announces in `initialize` or `server/discover`."""
    announced = dict(capabilities) if isinstance(capabilities, dict) else {}
    announced["instructions"] = instructions or None
    return tuple(each for each in FEATURES if announced.get(each.lower()) is not None)


async def list_features(
    session: Session,
    wanted: Sequence[Feature],
    expected: tuple[Feature, ...],
    timeout: str,
    read_limit: ReadLimit,
) -> tuple[tuple[Feature, ...], Json]:
    """Return the features that the server has, and the wanted ones in `catalog.features`' form.

    If the server does not say which it has, it is taken to have the `expected` ones.
    """
    # Each step has its own limits, so that one list cannot cost the other.
    step_timeout = seconds(timeout) / 2
    try:
        async with asyncio.timeout(step_timeout):
            greeting = await session.open(read_limit)
            greeting = greeting or await session.request("server/discover", {}, read_limit)
    except (TimeoutError, *FAILURES) as error:
        return expected, {KEYS[each]: _failed(error) for each in wanted if each in expected}

    async def read(feature: Feature) -> Any:
        if feature == "Instructions":
            return greeting["instructions"]
        try:
            async with asyncio.timeout(step_timeout):
                own_limit = ReadLimit(_MAX_LIST_BYTES, read_limit.reservation)
                return await all_pages(session, own_limit, Pager(_METHODS[feature], KEYS[feature]))
        except (TimeoutError, *FAILURES) as error:
            # Many servers that have resources do not know the method for templates.
            return [] if _code_of(error) == METHOD_NOT_FOUND else _failed(error)

    has = features_in(greeting.get("instructions"), greeting.get("capabilities"))
    return has, {KEYS[each]: await read(each) for each in has if each in wanted}


def _code_of(error: Exception) -> object:
    if isinstance(error, HTTPStatusError):
        return (error.error or {}).get("code")
    return error.code if isinstance(error, ListRefused) else None


def _failed(error: Exception) -> Failed:
    match error:
        case TimeoutError():
            cause = "it gave no answer within half of spec.timeout."
        case ServiceUnavailable():
            cause = str(error)
        case ResponseTooLarge():
            cause = f"its answer is {error}."
        case HTTPStatusError():
            cause = f"it answered HTTP {error.status}."
        case ListRefused(code=int(code)):
            cause = f"it answered with error {code}."
        case _:
            cause = "it gave no valid answer."
    return Failed(Reason.PROTOCOL_ERROR, cause)
