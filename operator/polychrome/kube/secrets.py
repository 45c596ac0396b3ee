"""Reading and storing credentials. No other module reads the values of Secrets.

Only Secrets with the credential label are read. The author of a ToolService chooses both a Secret
and a URL, and could otherwise send any Secret in the namespace to their own server.
"""

import base64
from collections.abc import Mapping
from contextlib import suppress
from typing import Protocol

from polychrome.api.auth import ConfigMapKeyRef, SecretKeyRef
from polychrome.api.credentials import Credentials, TLSMaterial, is_header_value
from polychrome.api.errors import Conflict, Forbidden, InvalidInput, NotFound, ServiceUnavailable
from polychrome.api.key_detection import keys_in_query
from polychrome.api.model import Json
from polychrome.api.names import CREDENTIAL_LABEL, MADE_FOR_ANNOTATION, Reason
from polychrome.api.toolservice import ToolService
from polychrome.kube.cluster import Cluster
from polychrome.kube.resources import CONFIGMAPS, SECRETS


class Reader(Protocol):
    """Reads an object from the API server, as a Cluster does."""

    async def get(self, path: str) -> Json: ...


async def read_credentials(cluster: Reader, service: ToolService) -> Credentials:
    """Read the service's credentials. Nothing is cached, so a rotation applies immediately."""
    spec, namespace = service.spec, service.namespace
    secret_data = {
        name: await _read(cluster, namespace, name)
        for name in dict.fromkeys(ref.name for ref in spec.shared_secret_refs)
    }
    headers: dict[str, str] = {}
    urls = [remote.url for remote in spec.remotes]
    secrets: list[str] = []
    for header in spec.headers:
        value = (
            _header_value(secret_data, header.secret_ref)
            if header.secret_ref
            else header.value or ""
        )
        headers[header.name] = value
        if header.secret_ref:
            # A server may quote the token without its scheme, as in "Basic TOKEN".
            secrets += [value, value.rpartition(" ")[2]]
    if spec.bearer:
        secrets.append(token := _header_value(secret_data, spec.bearer))
        headers["Authorization"] = f"Bearer {token}"
    client_secret = ""
    if spec.oauth2:
        secrets.append(client_secret := _header_value(secret_data, spec.oauth2.client_secret_ref))
        urls.append(spec.oauth2.token_url)
    secrets += [key for url in urls for key in keys_in_query(url)]

    ca = certificate = key = b""
    if spec.tls and spec.tls.ca_config_map_ref:
        ca = await _read_ca(cluster, namespace, spec.tls.ca_config_map_ref)
    if spec.tls and (client := spec.tls.client_secret_ref):
        certificate, key = (
            _value(secret_data, client.name, each) for each in ("tls.crt", "tls.key")
        )
    tls = TLSMaterial(ca, certificate, key)
    return Credentials(headers, client_secret, tls, tuple(secrets), tuple(urls))


async def read_client_secret(cluster: Cluster, service: ToolService) -> str | None:
    """Read the secret of the OAuth client in `spec.userAuth`, if it has one."""
    if not (ref := service.spec.user_auth and service.spec.user_auth.client_secret_ref):
        return None
    return _header_value({ref.name: await _read(cluster, service.namespace, ref.name)}, ref)


async def store_credentials(
    cluster: Cluster, namespace: str, name: str, values: Mapping[str, str], made_for: str
) -> None:
    """Create or update a labelled Secret. Refuse to overwrite one not created for `made_for`."""
    data = {key: base64.b64encode(value.encode()).decode() for key, value in values.items()}
    metadata = {
        "name": name,
        "labels": {CREDENTIAL_LABEL: "true"},
        "annotations": {MADE_FOR_ANNOTATION: made_for},
    }
    try:
        await cluster.create(SECRETS.path(namespace), {"metadata": metadata, "data": data})
    except Conflict:
        if not await _was_made_for(cluster, namespace, name, made_for):
            raise InvalidInput(
                f"Secret {name} exists in namespace {namespace}, and Polychrome did not create it"
                " for this service. Delete it, or use another namespace."
            ) from None
        await cluster.patch(SECRETS.path(namespace, name), {"data": data})


async def discard_credentials(cluster: Cluster, namespace: str, name: str, made_for: str) -> bool:
    """Delete the Secret if it was created for `made_for`, and return whether it was deleted."""
    with suppress(NotFound, Forbidden):
        if await _was_made_for(cluster, namespace, name, made_for):
            await cluster.delete(SECRETS.path(namespace, name))
            return True
    return False


async def _was_made_for(cluster: Cluster, namespace: str, name: str, made_for: str) -> bool:
    secret = await cluster.get(SECRETS.path(namespace, name))
    return bool(secret["metadata"].get("annotations", {}).get(MADE_FOR_ANNOTATION) == made_for)


def _header_value(secret_data: Mapping[str, Json], ref: SecretKeyRef) -> str:
    value = _value(secret_data, ref.name, ref.key).decode("utf-8-sig", errors="replace").strip()
    if not is_header_value(value):
        raise _unavailable(
            f"The key {ref.key} of Secret {ref.name} has a line break or another character that a"
            " header cannot carry. Store the token alone, on one line."
        )
    return value


def _value(secret_data: Mapping[str, Json], name: str, key: str) -> bytes:
    if key not in secret_data[name]:
        raise _unavailable(
            f"Secret {name} has no key {key}. Add it, or name one of its keys:"
            f" {', '.join(sorted(secret_data[name])[:10]) or 'it has none'}."
        )
    value = base64.b64decode(secret_data[name][key] or "")
    if not value.strip():
        raise _unavailable(f"The key {key} of Secret {name} is empty. Store its value there.")
    return value


async def _read(cluster: Reader, namespace: str, name: str) -> Json:
    label = f"`kubectl label secret {name} -n {namespace} {CREDENTIAL_LABEL}=true --overwrite`"
    try:
        secret = await cluster.get(SECRETS.path(namespace, name))
    except NotFound:
        raise _unavailable(
            f"Secret {name} does not exist in namespace {namespace}. Create it, then run {label}."
        ) from None
    except Forbidden as error:
        raise _unavailable(f"Secret {name} cannot be read: {error}") from None
    if secret["metadata"].get("labels", {}).get(CREDENTIAL_LABEL) != "true":
        raise _unavailable(
            f"Secret {name} is not marked as a credential for MCP servers."
            f" To allow sending it to this server, run {label}."
        )
    return secret.get("data") or {}


async def _read_ca(cluster: Reader, namespace: str, ref: ConfigMapKeyRef) -> bytes:
    try:
        found = await cluster.get(CONFIGMAPS.path(namespace, ref.name))
    except (NotFound, Forbidden) as error:
        raise ServiceUnavailable(
            Reason.TLS_ERROR, f"The CA in spec.tls.caConfigMapRef cannot be read: {error}"
        ) from None
    if not (pem := found.get("data", {}).get(ref.key)):
        raise ServiceUnavailable(
            Reason.TLS_ERROR,
            f"ConfigMap {ref.name} has nothing under the key {ref.key}. Put the CA's PEM there.",
        )
    return str(pem).encode()


def _unavailable(message: str) -> ServiceUnavailable:
    return ServiceUnavailable(Reason.SECRET_UNAVAILABLE, message)
