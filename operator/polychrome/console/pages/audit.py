"""The audit's list of events, and the page of one event."""

from functools import partial
from http import HTTPStatus

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from polychrome.api.errors import InvalidInput
from polychrome.api.model import Json
from polychrome.calls import verification
from polychrome.console.rendering import page
from polychrome.console.threads import in_thread
from polychrome.console.users import client_of, user_of
from polychrome.ledger import audit
from polychrome.review.audit_text import parse_filter

EVENTS_PER_PAGE = 50

_FILTERS = ("caller", "service", "tool", "outcome", "approver", "conversation")
_AFTER_ALL = 2**62


async def list_events(request: Request) -> Response:
    user, query = user_of(request), request.query_params
    namespaces = await user.audited_namespaces()
    chosen = query.get("namespace") or next(iter(namespaces), "")
    filters = {name: value for name in _FILTERS if (value := query.get(name, "").strip())}
    before = query.get("before", "")
    events: list[Json] = []
    problem = None
    if namespace := chosen and user.client(chosen).namespace:
        try:
            ledger = await user.ledger(namespace)
            newest = partial(
                audit.newest,
                namespace=namespace,
                filters=parse_filter(filters),
                before=int(before[:18]) if before.isdecimal() else _AFTER_ALL,
                limit=EVENTS_PER_PAGE + 1,
            )
            events = await ledger.query(newest)
        except InvalidInput as error:
            problem = str(error)
    return await page(
        request,
        "audit",
        namespaces=namespaces,
        namespace=namespace,
        filters=filters,
        events=events[:EVENTS_PER_PAGE],
        more=len(events) > EVENTS_PER_PAGE,
        problem=problem,
    )


async def show(request: Request) -> Response:
    namespace, id = client_of(request).namespace, request.path_params["id"]
    ledger = await user_of(request).ledger(namespace)
    parse_filter({"id": id})
    if not (stored := await ledger.stored_call(namespace, id)):
        raise HTTPException(HTTPStatus.NOT_FOUND)
    found = await in_thread(verification.verify, stored)
    withheld = not await user_of(request).may_see_arguments(namespace)
    return await page(request, "event", event=stored.event, found=found, withheld=withheld)
