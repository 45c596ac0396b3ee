"""The inbox, the page of one request, and deciding on a request."""

import asyncio
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from datetime import UTC, datetime
from http import HTTPStatus

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from polychrome.api.approval import Verdict
from polychrome.api.errors import Forbidden
from polychrome.console import inbox
from polychrome.console.forms import read_form
from polychrome.console.inbox import Card, Enrolment, Inbox
from polychrome.console.rendering import page, redirect
from polychrome.console.threads import in_thread
from polychrome.console.users import User, client_of, user_of
from polychrome.kube import toolapprovals
from polychrome.review.approvals import (
    AlreadyDecided,
    UnknownRequest,
    UnsignedDecision,
    read_request,
)
from polychrome.review.signing import NotSigned, Signer

_VERDICTS: dict[str, Verdict] = {"approve": "Approved", "deny": "Denied"}


class ApprovalPages:
    """The request handlers for listing, showing and deciding approval requests."""

    def __init__(self) -> None:
        self._terminal = asyncio.Lock()

    async def inbox(self, request: Request) -> Response:
        user, shown = user_of(request), (await read_form(request)).get("cards", "").split()
        found = await user.approvals()
        namespaces = {each.metadata.namespace for each in found}
        if not user.hosted:  # Say at once if the key is of no use, even with nothing to decide.
            namespaces.add(client_of(request).namespace)
        enrolments = {each: await _enrolment(user, each) for each in sorted(namespaces)}
        now = datetime.now(UTC)
        return await page(
            request,
            "approvals",
            inbox=await in_thread(Inbox.of, found, enrolments, shown, now),
            enrolments=list(enrolments.values()),
            waiting=inbox.waiting(found, now),
        )

    async def show(self, request: Request) -> Response:
        """A poll names the UID of the request that the page shows, and gets only its state."""
        user, client, uid = user_of(request), client_of(request), request.query_params.get("uid")
        approval = None
        if not await user.may_see_arguments(client.namespace):
            raise Forbidden(
                "Only an approver can open this request. If the call is yours, send this link to"
                " someone who has the role polychrome-approver in its namespace."
            )
        with suppress(UnknownRequest) if uid else nullcontext():
            approval = await read_request(client, request.path_params["name"])
        enrolment = await _enrolment(user, client.namespace)
        if approval and uid not in (None, approval.metadata.uid):
            approval = None
        return await page(
            request,
            "approval",
            card=approval and Card.of(approval, enrolment, datetime.now(UTC)),
            uid=uid or (approval and approval.metadata.uid),
            is_poll=bool(uid),
            enrolments=[enrolment],
            tool=await user.frozen_tool(approval) if approval and not uid else None,
        )

    async def decide(self, request: Request) -> Response:
        user, form = user_of(request), await read_form(request)
        # An SSH key may ask for its passphrase in the terminal, so it signs one at a time.
        async with nullcontext() if user.hosted else self._terminal:
            with suppress(AlreadyDecided):  # The card shows who decided.
                unsigned = await unsigned_decision(request, form, user.signer(form))
                await unsigned.sign(client_of(request))
                await user.catch_up(unsigned.approval.metadata)
        return redirect(request, "approvals")


async def unsigned_decision(
    request: Request, form: Mapping[str, str], signer: Signer
) -> UnsignedDecision:
    if not (verdict := _VERDICTS.get(request.path_params["verdict"])):
        raise HTTPException(HTTPStatus.NOT_FOUND)
    name, uid = request.path_params["name"], form.get("uid", "")
    return await UnsignedDecision.of(client_of(request), name, verdict, signer, uid=uid)


async def _enrolment(user: User, namespace: str) -> Enrolment:
    approvers = await toolapprovals.approvers_by_name(user.client(namespace).cluster, namespace)
    try:
        return Enrolment(approvers, user.keys(approvers, namespace))
    except NotSigned as error:
        return Enrolment(approvers, problem=str(error))
