"""What the admin tools do: read the ledger, resolve writes, and delegate."""

import json
import time
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial

from pydantic import ConfigDict, Field

from polychrome.api.errors import Declined
from polychrome.api.model import Json, Model
from polychrome.calls import delegation
from polychrome.calls.audit import (
    AdminAction,
    AuditEvent,
    Filter,
    FilterValue,
    admin_event,
    format_time,
)
from polychrome.calls.audit_totals import GroupBy
from polychrome.calls.outcomes import Result
from polychrome.calls.request import Caller, Scope
from polychrome.calls.resolution import Resolution, check_resolver
from polychrome.calls.writes import State, Write
from polychrome.dispatch.engine import Engine
from polychrome.kube.auth import review_access
from polychrome.kube.resources import APPROVALS
from polychrome.ledger import delegations, writes
from polychrome.ledger.store import Ledger


class AuditQuery(Filter):
    """The namespace's audit events, oldest first."""

    model_config = ConfigDict(extra="forbid")

    after: int = Field(0, ge=0, lt=2**63, description="The `seq` of the last event that you have.")


class ShowQuery(Model):
    """One audit event. With get on toolapprovals, also its signatures and arguments."""

    model_config = ConfigDict(extra="forbid")

    id: FilterValue


class TopQuery(Filter):
    """The tools, callers or reasons with the most calls that needed approval."""

    model_config = ConfigDict(extra="forbid")

    by: GroupBy = "tool"
    limit: int = Field(20, ge=1, le=1000)


class CallsQuery(Model):
    """The records of the namespace's writes, oldest first."""

    model_config = ConfigDict(extra="forbid")

    id: FilterValue = None
    state: State | None = None
    after: FilterValue = Field(None, description="The `after` of the previous page.")


class Revocation(Model):
    """Revoke a delegated token, and all tokens that were derived from it."""

    model_config = ConfigDict(extra="forbid")

    id: str = Field(pattern=delegation.ID)


@dataclass(frozen=True)
class AdminCaller:
    """The caller of an admin tool, and the RBAC binding that permits the call."""

    caller: Caller
    namespace: str
    granted_by: str | None


@dataclass(frozen=True)
class AdminOperations:
    """The handlers of the admin tools."""

    ledger: Ledger
    engine: Engine

    async def audit(self, admin: AdminCaller, query: AuditQuery) -> Json:
        wanted = Filter.model_validate(query.to_json())
        return await self.ledger.audit_page(admin.namespace, wanted, query.after)

    async def audit_show(self, admin: AdminCaller, query: ShowQuery) -> Json:
        cluster = self.engine.service_cache.cluster
        stored = await self.ledger.stored_call(admin.namespace, query.id or "")
        # Whoever may get every ToolApproval sees calls' arguments anyway.
        may_see = await review_access(cluster, admin.caller, "get", admin.namespace, "", APPROVALS)
        if stored and not may_see:
            stored = stored.without_evidence()
        return {"call": stored.to_json() if stored else None}

    async def audit_top(self, admin: AdminCaller, query: TopQuery) -> Json:
        return {"rows": await self.ledger.audit_top(admin.namespace, query, query.by, query.limit)}

    async def calls(self, admin: AdminCaller, query: CallsQuery) -> Json:
        wanted = query.state, query.id, query.after or ""
        return await self.ledger.query(lambda db: writes.page(db, admin.namespace, *wanted))

    async def resolve(self, admin: AdminCaller, request: Resolution) -> Json:
        write = await self.ledger.read(
            partial(writes.find, namespace=admin.namespace, id=request.id)
        )
        if write is None:
            raise writes.no_such_call()
        check_resolver(write, admin.caller.name)
        outcome = await self._checked_result(admin, write, request.outcome())
        by = admin.caller.name, admin.granted_by or ""
        receipt = await self.ledger.write(lambda db: writes.resolve(db, request, outcome, *by))
        if isinstance(receipt, Declined):
            raise receipt
        return receipt.to_json()

    async def delegate(self, admin: AdminCaller, request: delegation.DelegationRequest) -> Json:
        everything = Scope(
            admin.namespace, frozenset(self.engine.service_cache.of(admin.namespace))
        )
        usable = await self.engine.list_tools(admin.caller, everything)
        created, token = delegation.mint(
            admin.caller, admin.namespace, request, usable, time.time()
        )
        event = _event(admin, AdminAction.DELEGATED, created)
        parent = delegation.delegation_id_of(admin.caller)
        if not await self.ledger.write(lambda db: delegations.add(db, created, parent, event)):
            raise Declined("denied", "Your own token has just been revoked.")
        expires = format_time(datetime.fromtimestamp(created.expires, UTC))
        return {"id": created.id, "expiresAt": expires, "token": token}

    async def revoke(self, admin: AdminCaller, revocation: Revocation) -> Json:
        target = await self.ledger.read(partial(delegations.find, id=revocation.id))
        caller, namespace = admin.caller, admin.namespace
        granted_by = (
            None
            if caller.delegation
            else await self.engine.authorizer.grant(caller, "revoke", namespace)
        )
        if (
            not target
            or target.namespace != namespace
            or not (granted_by or delegation.is_derived_from(target, caller))
        ):
            raise Declined(
                "denied",
                "No token with that ID was derived from yours. Revoking someone else's requires"
                " the RBAC verb revoke.",
            )
        event = _event(replace(admin, granted_by=granted_by), AdminAction.REVOKED, target)
        return {
            "revoked": await self.ledger.write(lambda db: delegations.revoke(db, target, event))
        }

    async def _checked_result(self, admin: AdminCaller, write: Write, outcome: Result) -> Result:
        """Validate and redact a recorded result, since retries get it as the tool's own."""
        if write.output_schema and not outcome.is_error:
            structured = json.dumps(outcome.structured_content)
            problems = await self.engine.validator.problems(
                admin.caller.name,
                f"{admin.namespace}/{write.event.service}",
                write.output_schema,
                structured,
            )
            if problems != []:
                listed = "; ".join(
                    problems or ["that schema cannot be applied, so give an error and its effect"]
                )
                raise Declined(
                    "invalid", f"structuredContent must fit the frozen outputSchema: {listed}."
                )
        if resolved := self.engine.service_cache.of(admin.namespace).get(write.event.service or ""):
            redact = await self.engine.credentials.redactor(resolved)
            content, structured = redact.in_json([outcome.content, outcome.structured_content])
            return replace(outcome, content=content, structured_content=structured)
        return outcome


def _event(admin: AdminCaller, action: AdminAction, about: delegation.Delegation) -> AuditEvent:
    return admin_event(
        action,
        admin.namespace,
        admin.caller.name,
        granted_by=admin.granted_by,
        delegation=admin.caller.delegation or None,
        subject=about.links[-1],
    )
