"""Finding out why RBAC does not grant what someone expects."""

import re

from polychrome.api.names import ACCOUNT_PREFIX, GROUP
from polychrome.kube.cluster import Cluster
from polychrome.kube.resources import (
    BINDINGS,
    CLUSTER_ROLES,
    LOCAL_ACCESS_REVIEWS,
    ROLES,
    TOOLSERVICES,
)

_MISSING_ROLE = re.compile(r'(cluster)?role\.rbac\.authorization\.k8s\.io "([^"]+)" not found')


class AccountAccess:
    """Checks one ServiceAccount's permissions on a namespace's ToolServices.

    It uses LocalSubjectAccessReviews, which a namespace's admin is allowed to create.
    """

    def __init__(self, cluster: Cluster, namespace: str, account_namespace: str, name: str) -> None:
        self.granted: set[str] = set()
        """The verbs that were allowed so far, on any service."""
        self.missing_roles: set[str] = set()
        """Roles that the account is bound to, and that the API server could not find."""
        self._cluster = cluster
        self._namespace = namespace
        self._subject = {
            "user": f"{ACCOUNT_PREFIX}{account_namespace}:{name}",
            "groups": [
                "system:serviceaccounts",
                f"system:serviceaccounts:{account_namespace}",
                "system:authenticated",
            ],
        }
        self._allowed_on_all: dict[str, bool] = {}

    async def allows(self, verb: str, service: str = "") -> bool:
        """Whether the account has the verb on `service`, or on all services if none is named."""
        if verb not in self._allowed_on_all:
            self._allowed_on_all[verb] = await self._review(verb, "")
        return self._allowed_on_all[verb] or (bool(service) and await self._review(verb, service))

    async def _review(self, verb: str, service: str) -> bool:
        attributes = {"group": GROUP, "resource": TOOLSERVICES.plural, "namespace": self._namespace}
        spec = {**self._subject, "resourceAttributes": attributes | {"verb": verb, "name": service}}
        path = LOCAL_ACCESS_REVIEWS.path(self._namespace)
        status = (await self._cluster.create(path, {"spec": spec}))["status"]
        explanation = f"{status.get('reason')} {status.get('evaluationError')}"
        for cluster_wide, name in _MISSING_ROLE.findall(explanation):
            self.missing_roles.add(f"{'ClusterRole' if cluster_wide else 'Role'} {name}")
        if status["allowed"]:
            self.granted.add(verb)
        return bool(status["allowed"])


async def dangling_bindings(cluster: Cluster, namespace: str, word: str) -> list[tuple[str, str]]:
    """List the RoleBindings whose role does not exist, each with that role.

    A binding is included only if its name or its role's name contains `word`.
    """
    found = []
    for binding in await cluster.items(BINDINGS.path(namespace)):
        name = binding["metadata"]["name"]
        kind, role = binding["roleRef"]["kind"], binding["roleRef"]["name"]
        path = ROLES.path(namespace, role) if kind == "Role" else CLUSTER_ROLES.path(name=role)
        if (word in name or word in role) and not await cluster.exists(path):
            found.append((name, f"{kind} {role}"))
    return found
