"""`check --as`: finds which tools a ServiceAccount may use, and why it may not use others."""

import re
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress

from polychrome.api.errors import Forbidden, InvalidInput
from polychrome.api.names import ACCOUNT_PREFIX
from polychrome.api.text import count
from polychrome.catalog.resolved import ResolvedService
from polychrome.catalog.tool import Tool
from polychrome.cli.actions.check_findings import Finding
from polychrome.kube import rbac, toolservices
from polychrome.kube.blobs import load_resolved
from polychrome.kube.resources import ACCOUNTS
from polychrome.review.client import NamespaceClient
from polychrome.review.labels import depends_on_rules

_ADMIN_VERBS = ("audit", "reconcile", "revoke")
_ROLE_REMEDY = "Bind a role that exists. The chart makes polychrome-user, if rbac.aggregate is on."


async def binding_findings(client: NamespaceClient) -> list[Finding]:
    """Find RoleBindings to a missing role. Kubernetes accepts them, but they grant nothing."""
    with suppress(Forbidden):
        return [
            Finding("bad", f"RoleBinding {name} names {role}, which does not exist. {_ROLE_REMEDY}")
            for name, role in await rbac.dangling_bindings(
                client.cluster, client.namespace, "polychrome"
            )
        ]
    return []


async def account_findings(client: NamespaceClient, account: str) -> AsyncIterator[Finding]:
    cluster, namespace = client.cluster, client.namespace
    account_namespace, name = _parse_account(account, namespace)
    with suppress(Forbidden):
        if not await cluster.exists(ACCOUNTS.path(account_namespace, name)):
            create = f"kubectl create serviceaccount {name} -n {account_namespace}"
            remedy = f"Check the name, or use `{create}`."
            yield Finding(
                "bad", f"Namespace {account_namespace} has no ServiceAccount {name}. {remedy}"
            )
            return
    access, usable = rbac.AccountAccess(cluster, namespace, account_namespace, name), 0
    services = await toolservices.read_all(cluster, namespace)
    for service in services:
        if not await access.allows("use", service.name):
            yield Finding(
                "note", f"{service.name}: no tools, because the account lacks the verb `use`."
            )
            continue
        if service.spec.user_auth:
            yield Finding("note", f"{service.name}: only people can call it, because of userAuth.")
            continue
        resolved = await load_resolved(cluster, service)
        required = {verb for tool in resolved.offered for verb in _capability_verbs(resolved, tool)}
        missing = {verb for verb in required if not await access.allows(verb, service.name)}
        tools = [
            tool for tool in resolved.offered if not missing & _capability_verbs(resolved, tool)
        ]
        usable += len(tools)
        for finding in _service_findings(resolved, tools, missing):
            yield finding
    if admin_verbs := [verb for verb in _ADMIN_VERBS if await access.allows(verb)]:
        yield Finding("good", f"It has these admin verbs: {', '.join(admin_verbs)}.")
    for role in sorted(access.missing_roles):
        yield Finding("bad", f"It is bound to {role}, which does not exist. {_ROLE_REMEDY}")
    summary = (
        f"{account_namespace}:{name} may use {count(usable, 'tool')} in namespace {namespace}."
    )
    if usable:
        yield Finding("good", summary)
    elif await access.allows("use") or "use" in access.granted:
        yield Finding("bad", f"{summary} It has the verb `use`, but no service gives it a tool.")
    else:
        yield Finding(
            "bad",
            f"{summary} Grant the verb `use`: kubectl create rolebinding {name}-tools"
            f" -n {namespace} --clusterrole polychrome-user"
            f" --serviceaccount {account_namespace}:{name}",
        )


def _parse_account(account: str, namespace: str) -> tuple[str, str]:
    """Return the ServiceAccount's namespace and name."""
    match = re.fullmatch(
        r"(?:([-a-z0-9]+)[:/])?([-.a-z0-9]+)", account.removeprefix(ACCOUNT_PREFIX)
    )
    if not match:
        raise InvalidInput("--as takes a ServiceAccount, as NAME or NAMESPACE:NAME.")
    return match[1] or namespace, match[2]


def _capability_verbs(resolved: ResolvedService, tool: Tool) -> set[str]:
    """Return the RBAC verbs that the tool requires, other than `use`."""
    return set(resolved.service.spec.settings_of(tool.tool).verbs) - {"use"}


def _with_approval_note(tool: Tool) -> str:
    if depends_on_rules(tool):
        return f"{tool.tool} (depends on rules)"
    return f"{tool.tool} (with approval)" if tool.requires_approval else tool.tool


def _service_findings(
    resolved: ResolvedService, usable: list[Tool], missing: set[str]
) -> Iterator[Finding]:
    name = resolved.service.name
    if resolved.withheld:
        yield Finding("note", f"{name}: no tools. {resolved.withheld}")
        return
    if usable:
        names = map(_with_approval_note, usable)
        yield Finding("good", f"{name}: {', '.join(names)}.")
        if not resolved.service.spec.default_enabled:
            yield Finding("note", f"{name}: listed only for a client whose URL has ?enable={name}.")
    excluded = defaultdict(list)
    for tool in resolved.tools:
        if hidden := resolved.hidden_reason(tool):
            excluded[f"withheld from everyone ({hidden})"].append(tool.tool)
        elif verbs := sorted(missing & _capability_verbs(resolved, tool)):
            excluded[f"because the account lacks the verb `{'` and `'.join(verbs)}`"].append(
                tool.tool
            )
    for cause, tools in excluded.items():
        yield Finding("note", f"{name}: not {', '.join(tools)}, {cause}.")
