"""Authentication and authorization through the API server."""

from typing import TYPE_CHECKING

from polychrome.api.errors import ClusterError, NotFound
from polychrome.api.model import Json
from polychrome.api.names import TOKEN_AUDIENCE
from polychrome.calls.request import Caller
from polychrome.kube.cluster import Cluster
from polychrome.kube.resources import (
    ACCESS_REVIEWS,
    ACCOUNTS,
    SELF_ACCESS_REVIEWS,
    SELF_REVIEWS,
    TOKEN_REVIEWS,
    TOOLSERVICES,
    Resource,
)

if TYPE_CHECKING:
    import jwt

_TOKEN_SECONDS = 600


async def review_token(cluster: Cluster, token: str) -> Caller | None:
    """Return the token's ServiceAccount, or None if the token is not valid for Polychrome."""
    review = {"spec": {"token": token, "audiences": [TOKEN_AUDIENCE]}}
    status = (await cluster.create(TOKEN_REVIEWS.path(), review)).get("status", {})
    # An authenticator that does not support audiences accepts tokens meant for other services.
    if not status.get("authenticated") or TOKEN_AUDIENCE not in status.get("audiences", ()):
        return None
    caller = _caller(status["user"], is_self=False)
    return caller if caller.namespace else None


async def signing_keys(cluster: Cluster) -> "dict[str, jwt.PyJWK]":
    """Return the keys that verify ServiceAccount tokens, by ID. Empty if they cannot be read."""
    import jwt  # It is slow to import, and commands that request a token do not need it.

    try:
        published = jwt.PyJWKSet.from_dict(await cluster.get("/openid/v1/jwks"))
    except (ClusterError, jwt.PyJWTError):
        return {}
    return {key.key_id: key for key in published.keys if key.key_id}


async def account_exists(cluster: Cluster, account: Caller) -> bool:
    """Whether the ServiceAccount still exists, with the same UID."""
    *_, namespace, name = account.name.split(":")
    try:
        found = await cluster.get(ACCOUNTS.path(namespace, name))
    except NotFound:
        return False
    return bool(found["metadata"]["uid"] == account.uid)


async def review_self(cluster: Cluster) -> Caller:
    review = await cluster.create(SELF_REVIEWS.path(), {})
    return _caller(review["status"]["userInfo"], is_self=True)


async def review_access(
    cluster: Cluster,
    caller: Caller,
    verb: str,
    namespace: str,
    name: str = "",
    resource: Resource = TOOLSERVICES,
) -> str | None:
    """Return what grants `caller` the verb, or None if access is denied.

    With no `name`, the review is for all objects of `resource` in the namespace. With no
    namespace, it is for all namespaces.
    """
    plural, _, subresource = resource.plural.partition("/")
    asked = {"group": resource.group, "resource": plural, "subresource": subresource}
    spec: Json = {
        "resourceAttributes": asked | {"namespace": namespace, "verb": verb, "name": name}
    }
    if not caller.is_self:
        spec |= {"user": caller.name, "uid": caller.uid}
        spec |= {"groups": caller.groups, "extra": dict(caller.extra)}
    kind = SELF_ACCESS_REVIEWS if caller.is_self else ACCESS_REVIEWS
    status = (await cluster.create(kind.path(), {"spec": spec}))["status"]
    return str(status.get("reason") or "the API server") if status["allowed"] else None


async def request_token(cluster: Cluster, namespace: str, account: str, seconds: float = 0) -> str:
    """Request a token for the gateway's audience, valid for `seconds` plus ten minutes."""
    lifetime = int(seconds) + _TOKEN_SECONDS
    asked = {"spec": {"audiences": [TOKEN_AUDIENCE], "expirationSeconds": lifetime}}
    made = await cluster.create(f"{ACCOUNTS.path(namespace, account)}/token", asked)
    return str(made["status"]["token"])


def _caller(user: Json, *, is_self: bool) -> Caller:
    extra = tuple((key, tuple(values)) for key, values in user.get("extra", {}).items())
    groups = tuple(user.get("groups", ()))
    return Caller(user["username"], user.get("uid", ""), groups, extra, is_self)
