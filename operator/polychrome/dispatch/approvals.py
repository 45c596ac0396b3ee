"""Requesting an approval, waiting for it, and consuming it."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import NoReturn
from weakref import WeakValueDictionary

from polychrome.api.approval import (
    MAX_ARGUMENTS_BYTES,
    Approvers,
    Phase,
    ToolApproval,
    ToolApprovalSpec,
)
from polychrome.api.errors import ClusterError, Conflict, NotFound
from polychrome.calls import approvals
from polychrome.calls.approval_requests import (
    ApprovalRequest,
    Denied,
    check_can_be_approved,
    still_pending,
    used_by_another,
)
from polychrome.calls.evidence import SignedApproval
from polychrome.calls.outcomes import Outcome, Refusal
from polychrome.calls.request import Call
from polychrome.catalog.tool import Tool
from polychrome.dispatch.approval_cache import ApprovalCache
from polychrome.kube import toolapprovals
from polychrome.kube.cluster import Cluster
from polychrome.kube.resources import APPROVALS
from polychrome.runtime.tasks import Background

log = logging.getLogger(__name__)

MAX_PENDING = 100
_KEPT_AFTER_EXPIRY = timedelta(hours=1)
_SWEEP_SECONDS = 30
_REMINDER_SECONDS = 5.0
_SHORTEST_WAIT = 0.01


class ApprovalBroker:
    """Finds, creates and consumes the ToolApprovals of one gateway or harness."""

    def __init__(
        self,
        cluster: Cluster,
        namespaces: Sequence[str],
        default_wait: float,
        lifetime: timedelta,
        console_url: str | None,
        background: Background,
    ) -> None:
        self.waiting: dict[tuple[str, str], asyncio.Event] = {}
        """The waiting calls, by namespace and digest. Setting an event ends that call's wait."""
        self.on_request: Callable[[ToolApproval, str | None], None] = lambda *_: None
        """Called with each new request, and its URL."""
        self._cluster = cluster
        self._default_wait = default_wait
        self._lifetime = lifetime
        self._console_url = console_url
        self._background = background
        self._stopping = False
        self.cache = ApprovalCache(cluster, namespaces)
        self._caller_locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        background.start(self.cache.follow())
        background.start(self._keep_sweeping())

    def url_of(self, namespace: str, name: str) -> str | None:
        """The request's page in the hosted console, if there is one."""
        return self._console_url and f"{self._console_url}/namespaces/{namespace}/approvals/{name}"

    def stop_waiting(self) -> None:
        """Make waiting calls answer `ApprovalPending` now. Their requests stay open."""
        self._stopping = True
        for stop in self.waiting.values():
            stop.set()

    async def check_not_denied(self, call: Call, tool: Tool) -> None:
        """Refuse a call that a person has denied: in any conversation, and gated or not."""
        namespace = call.scope.namespace
        await self.cache.ensure_current(namespace)
        if not (
            live := self.cache.live_of_tool(namespace, call.caller.name, tool.service, tool.tool)
        ):
            return
        schema = tool.descriptor.input_schema
        digests = [approvals.arguments_digest(call.encoded, each) for each in ("{}", schema)]
        names = [
            each.approval.name for each in live if each.may_deny(digests[0], digests[1], schema)
        ]
        for approval in await self.cache.read(namespace, names):
            now = datetime.now(UTC)
            if approvals.claimed_phase(approval, now) == Phase.DENIED:
                approvers = await toolapprovals.approvers_by_name(self._cluster, namespace)
                if approvals.verified_phase(approval, approvers, now) == Phase.DENIED:
                    raise Denied(SignedApproval(approval, approvers))

    async def obtain(
        self,
        request: ApprovalRequest,
        started: float,
        wait: float | None,
        on_waiting: Callable[[str, str | None], Awaitable[None]],
    ) -> ToolApproval:
        """Return a valid approval for the call, or raise a Refusal.

        It waits until `wait` seconds after the time `started`, and calls `on_waiting` with the
        request's name and URL every few seconds meanwhile.
        """
        until = 0.0 if self._stopping else started + (self._default_wait if wait is None else wait)
        found = await self._find_or_create(request)
        if isinstance(found, ToolApproval):
            return found
        # A client that repeats a call has stopped waiting for the earlier one.
        key, stop = (request.namespace, request.digest), asyncio.Event()
        self.waiting.get(key, asyncio.Event()).set()
        self.waiting[key] = stop
        announced = None
        try:
            while isinstance(found, str) and (left := until - time.monotonic()) > 0:
                if announced != found or self._is_shown_as_gone(request.namespace, found):
                    announced = found
                    await self._announce_wait(request.namespace, found, left)
                await on_waiting(found, self.url_of(request.namespace, found))
                await self._wait(request.namespace, found, stop, left)
                if stop.is_set():
                    break
                found = await self._find_or_create(request, waited_for=found)
        except asyncio.CancelledError:
            if announced and self.waiting.get(key) is stop:
                self._background.start(self._announce_wait(request.namespace, announced, 0))
            raise
        finally:
            if self.waiting.get(key) is stop:
                del self.waiting[key]
        if isinstance(found, str):
            raise still_pending(request, found, self.url_of(request.namespace, found))
        return found

    async def consume(
        self, request: ApprovalRequest, approval: ToolApproval, call_id: str
    ) -> SignedApproval | None:
        """Verify an approval again and mark it as used. None if it is no longer valid."""
        while True:
            try:
                fresh = await toolapprovals.read(self._cluster, request.namespace, approval.name)
            except NotFound:
                return None
            approvers = await toolapprovals.approvers_by_name(self._cluster, request.namespace)
            phase = await _phase(fresh, request, approvers)
            if phase == Phase.USED:
                raise used_by_another(fresh)
            if phase != Phase.APPROVED or fresh.status.decision != approval.status.decision:
                return None
            if fresh.status.decision and fresh.status.decision.any_arguments_until:
                return SignedApproval(fresh, approvers)
            with suppress(Conflict):
                used = {"phase": Phase.USED, "usedBy": call_id}
                await toolapprovals.write_status(self._cluster, fresh.metadata, used)
                return SignedApproval(fresh, approvers)

    async def sweep(self, now: datetime) -> None:
        """Mark expired ToolApprovals as such, and delete them an hour later."""
        for approval in (each.approval for each in self.cache):
            expiry, metadata = approvals.expires_at(approval), approval.metadata
            with suppress(NotFound, Conflict):
                if now > expiry + _KEPT_AFTER_EXPIRY:
                    path = APPROVALS.path(metadata.namespace, metadata.name)
                    await self._cluster.delete(path, uid=metadata.uid)
                elif now > expiry and approval.status.phase in (Phase.PENDING, Phase.APPROVED):
                    await toolapprovals.write_status(
                        self._cluster, metadata, {"phase": Phase.EXPIRED}
                    )

    async def _keep_sweeping(self) -> NoReturn:
        while True:
            await asyncio.sleep(_SWEEP_SECONDS)
            try:
                await self.sweep(datetime.now(UTC))
            except ClusterError as error:
                log.warning("Old ToolApprovals were not removed: %s", error)

    def _is_shown_as_gone(self, namespace: str, name: str) -> bool:
        """Whether the same call's shorter wait on another replica has replaced this one's."""
        seen = self.cache.of(namespace).get(name)
        until = seen.approval.status.waiting_until if seen else None
        return until is not None and until < datetime.now(UTC)

    async def _announce_wait(self, namespace: str, name: str, seconds: float) -> None:
        """Show approvers how long the caller still waits. A failure does not affect the call."""
        with suppress(ClusterError):
            until = datetime.now(UTC) + timedelta(seconds=seconds)
            await toolapprovals.write_waiting_until(self._cluster, namespace, name, until)

    async def _wait(self, namespace: str, name: str, stop: asyncio.Event, left: float) -> None:
        def is_open() -> bool:
            seen = self.cache.of(namespace).get(name)
            return bool(seen and seen.is_live and not seen.approval.status.decision)

        async def until_decided() -> None:
            while is_open():
                await self.cache.next_change().wait()

        began = time.monotonic()
        waits = [asyncio.ensure_future(each) for each in (until_decided(), stop.wait())]
        try:
            timeout = min(left, _REMINDER_SECONDS)
            await asyncio.wait(waits, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for wait in waits:
                wait.cancel()
        if time.monotonic() - began < _SHORTEST_WAIT:
            await asyncio.sleep(_SHORTEST_WAIT)  # A stale cache must not cause a busy loop.

    async def _find_or_create(
        self, request: ApprovalRequest, waited_for: str | None = None
    ) -> ToolApproval | str:
        """A valid approval, or else the name of the pending request, which is created if needed."""
        namespace, cache = request.namespace, self.cache
        unseen = [waited_for] if waited_for else []
        while True:
            await cache.ensure_current(namespace)
            approvers = await toolapprovals.approvers_by_name(self._cluster, namespace)
            exact = cache.of_call(namespace, request.digest)
            live = [
                *(each for each in exact if each.is_live),
                *cache.standing(namespace, request.terms),
            ]
            candidates = await cache.read(
                namespace, [*unseen, *(each.approval.name for each in live)]
            )
            by_phase = {await _phase(each, request, approvers): each for each in candidates}
            if denied := by_phase.get(Phase.DENIED):
                raise Denied(SignedApproval(denied, approvers))
            if approved := by_phase.get(Phase.APPROVED):
                return approved
            for used in candidates:
                if used.name == waited_for and used.status.used_by:
                    raise used_by_another(used)
            check_can_be_approved(request, approvers)
            if pending := by_phase.get(Phase.PENDING):
                cache.note(pending)
                return pending.name
            taken = [each.approval.name for each in exact] + unseen
            name = approvals.next_name(request.terms, request.digest, taken)
            with suppress(Conflict):
                return await self._create(request, name)
            # The name is taken: by another replica's copy of this request, or by something else.
            unseen.append(name)

    async def _create(self, request: ApprovalRequest, name: str) -> str:
        namespace, caller, now = request.namespace, request.terms.caller, datetime.now(UTC)
        if len(request.arguments) > MAX_ARGUMENTS_BYTES:
            raise Refusal(
                Outcome.TOO_LARGE,
                f"A call that needs approval may have {MAX_ARGUMENTS_BYTES // 1024} KiB of"
                " arguments. Send less, or ask the user for a rule that allows the call.",
            )
        async with self._caller_locks.setdefault(caller, asyncio.Lock()):
            if len(self.cache.pending_of(namespace, caller)) >= MAX_PENDING:
                raise Refusal(
                    Outcome.RATE_LIMITED,
                    f"{MAX_PENDING} of your calls wait for approval. Have those decided first.",
                )
            spec = ToolApprovalSpec(
                **dict(request.terms),
                arguments=request.arguments,
                prompt=request.prompt,
                expires_at=(now + self._lifetime).replace(microsecond=0),
            )
            created = await toolapprovals.create(
                self._cluster, namespace, name, request.digest, spec, request.tainted_by
            )
            self.cache.note(created)
        self.on_request(created, self.url_of(namespace, name))
        log.info("%s/%s waits for approval.", namespace, name)
        return name


async def _phase(
    approval: ToolApproval, request: ApprovalRequest, approvers: Approvers
) -> Phase | None:
    """The verified phase of a ToolApproval, or None if it is invalid or for another call."""
    if not approvals.covers(approval, request.terms, request.arguments):
        return None
    phase = approvals.verified_phase(approval, approvers, datetime.now(UTC))
    when = approval.status.decision.when if approval.status.decision else None
    if phase == Phase.APPROVED and when and not await request.satisfies(when):
        return None
    return phase
