"""Reads and writes the MCP registry's `server.json`.

It writes schema 2025-12-11, and reads older schemas too.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial

from polychrome.api.errors import InvalidInput
from polychrome.api.key_detection import is_secret_name, suspected_keys
from polychrome.api.model import Json
from polychrome.api.names import TOKEN_AUDIENCE
from polychrome.api.text import excerpt, plain_url
from polychrome.api.toolservice import ToolService
from polychrome.formats.entries import (
    NOT_IMPORTED,
    Entry,
    HeaderSet,
    InvalidFile,
    Lookup,
    NotImportable,
    Server,
    Value,
    Variable,
    check_variable_name,
    checked_url,
    expect_type,
    optional_member,
    transport_of,
)
from polychrome.formats.naming import name_from_registry
from polychrome.formats.remotes import select_remotes
from polychrome.formats.settings import Setting, Settings

_SCHEMA = "https://static.modelcontextprotocol.io/schemas/2025-12-11/server.schema.json"
_MAX_NAME = 200
_NAME = re.compile(rf"(?=.{{3,{_MAX_NAME}}}$)[a-zA-Z0-9.-]+/[a-zA-Z0-9._-]+")
_VERSION_RANGE_OR_LATEST = re.compile(r"^latest$|^[\^~<>=*]|\.[x*]($|\.)| - |\|\|")
_PLACEHOLDER = re.compile(r"\$?\{([\w.-]+)\}")
_MAX_DESCRIPTION = 100
_REQUIRED_SECRET: Json = {"isRequired": True, "isSecret": True}


@dataclass(frozen=True, repr=False)
class _Remote:
    """An item of `remotes`, before its variables have values."""

    url: str
    transport: str
    headers: list[Setting]
    variables: Json
    unread: list[str]

    @property
    def header_source(self) -> object:
        """The declarations that decide this remote's headers, to compare with another remote's."""
        declared = [each.value for each in self.headers]
        templates = (each.get("value") for each in declared if isinstance(each, dict))
        uses_variables = any(isinstance(each, str) and "{" in each for each in templates)
        return declared, self.variables if uses_variables else None


def entry(given: object, location: str, requested: Sequence[str]) -> Entry:
    """Return the entry for a server.json. `requested` holds the values of `--remote`."""
    name = Settings(given, location).text("name") or ""
    return Entry(name_from_registry(name), location, partial(_read, given, location, requested))


def _read(
    given: object,
    location: str,
    requested: Sequence[str],
    lookup: Lookup,
    without_authorization: bool,
) -> Server:
    server = Settings(given, location)
    remotes, notes = _remotes(server)
    selected = select_remotes(
        {remote_location: each.url for remote_location, each in remotes.items()}, requested
    )
    first = remotes[selected[0]]
    # A service has one set of headers, and those meant for one remote must not go to another.
    imported = [
        remote_location
        for remote_location in selected
        if remotes[remote_location].header_source == first.header_source
    ]
    for remote_location, each in remotes.items():
        if remote_location in imported:
            notes += [f"{unread} {NOT_IMPORTED}." for unread in each.unread]
        elif remote_location in selected:
            notes.append(
                f"{remote_location} is left out: its headers differ from those of {selected[0]}."
            )
        else:
            notes.append(
                f"{remote_location} is left out: {plain_url(each.url)} may not serve the same"
                f" data as {plain_url(first.url)}. Choose with --remote."
            )
    spec: Json = {
        "version": _version(server),
        "serverName": (server.text("name") or "").strip(),
        "description": server.text("description"),
        "remotes": [
            _filled_remote(remotes[remote_location], remote_location, lookup)
            for remote_location in imported
        ],
    }
    headers = HeaderSet(without_authorization)
    for header in first.headers:
        _add_header(headers, header, first.variables, lookup)
    urls = [each.url for each in remotes.values()]
    spec["description"] = headers.redact_description(spec["description"], urls)
    misplaced = server.take_all("headers", "auth", "authentication", "authorization", "url")
    notes += [
        f"{each.location} {NOT_IMPORTED}: a remote has its own url and headers."
        for each in misplaced
    ]
    return Server(
        {key: value for key, value in spec.items() if value},
        headers.values,
        (*notes, *headers.notes),
    )


def _remotes(server: Settings) -> tuple[dict[str, _Remote], list[str]]:
    """Return the supported remotes by location, and notes on the other remotes."""
    remotes, skipped = {}, []
    for item in server.items("remotes"):
        try:
            remotes[item.location] = _remote(Settings(item.value, item.location))
        except NotImportable as reason:
            skipped.append(reason)
    if remotes:
        return remotes, [f"Skipped {reason}" for reason in skipped]
    if skipped:
        raise skipped[0]
    cause = "has only packages to run locally" if server.items("packages") else "has no remotes"
    raise NotImportable(
        server.location, f"the server {cause}. Serve it over HTTP, and register that URL instead."
    )


def _remote(remote: Settings) -> _Remote:
    remote.flatten("transport")
    location = f"{remote.location}.url"
    url = checked_url(Value(expect_type(remote.text("url"), str, location), False), location)
    stated = remote.take_all("type", "transportType", "transport")
    transport = transport_of({each.location: each.as_type(str) for each in stated}, url)
    headers, variables = remote.items("headers"), remote.mapping("variables")
    remote.take_all("name", "description")
    return _Remote(url, transport, headers, variables, [each.location for each in remote.unread()])


def _version(server: Settings) -> str | None:
    """Return the version, or None if it is `latest` or a range, so that the user must give one."""
    detail = Settings(
        server.mapping("versionDetail"), f"{server.location}.version_detail".lstrip(".")
    )
    version = (server.text("version") or detail.text("version") or "").strip()
    return None if _VERSION_RANGE_OR_LATEST.search(version) else version


def _filled_remote(remote: _Remote, location: str, lookup: Lookup) -> Json:
    url = _fill(remote.url, remote.variables, f"{location}.url", lookup, required=True)
    assert url is not None
    return {"url": checked_url(url, f"{location}.url"), "transport": remote.transport}


def _add_header(headers: HeaderSet, given: Setting, variables: Json, lookup: Lookup) -> None:
    header = Settings(given.value, given.location)
    name = expect_type(header.text("name"), str, f"{given.location}.name").strip()
    if not headers.accepts(name, given.location):
        return
    value = _input(name, header, lookup, variables | header.mapping("variables"), required=False)
    if not (value and value.text.strip()):
        return
    # When asked for an Authorization header, people give the token without its scheme.
    from_user = not given.value.get("value")
    if from_user and name.lower() == "authorization" and " " not in value.text.strip():
        value = Value(f"Bearer {value.text.strip()}", True)
    headers.add(name, value, given.location)


def _input(
    name: str,
    declared: Settings,
    lookup: Lookup,
    variables: Json,
    *,
    required: bool,
    secret: bool = False,
) -> Value | None:
    """Return a header's or a variable's value, from the file or else from the user."""
    location = declared.location
    secret |= bool(declared.flag("isSecret")) or is_secret_name(name)
    required |= bool(declared.flag("isRequired"))
    if fixed := declared.take("value"):
        value = _fill(
            fixed.as_text(), variables, location, lookup, required=required, secret=secret
        )
        return value and Value(value.text, value.secret or secret)
    default = declared.take("default")
    text = lookup(
        Variable(name, location, secret, required, default.as_text() if default else None)
    )
    if text is None:
        return None
    text = text.strip()
    choices = [each.as_text().strip() for each in declared.items("choices")]
    if choices and text not in choices:
        raise InvalidFile(location, f"{name} must be one of {excerpt(', '.join(choices))}.")
    return Value(text, secret)


def _fill(
    template: str,
    variables: Json,
    location: str,
    lookup: Lookup,
    *,
    required: bool,
    secret: bool = False,
) -> Value | None:
    """Fill in a template's variables. Return None if an optional variable has no value."""
    values: dict[str, Value | None] = {}
    for name in dict.fromkeys(_PLACEHOLDER.findall(template)):
        if name not in variables and (required or secret):
            check_variable_name(name, location)
        declared = Settings(
            optional_member(variables, name, dict, f"{location}.variables") or {}, location
        )
        values[name] = _input(name, declared, lookup, {}, required=required, secret=secret)
        if not (values[name] or secret or name in variables):
            del values[name]  # Braces around an undeclared name are plain text.
    found = {name: value for name, value in values.items() if value}
    if len(found) < len(values):
        return None
    text = _PLACEHOLDER.sub(lambda m: found[m[1]].text if m[1] in found else m[0], template)
    return Value(text, any(value.secret for value in found.values()))


def write(service: ToolService) -> Json:
    """Return a service as a server.json. Its credentials are declared, but never included."""
    spec = service.spec
    name = spec.server_name or _local_name(service)
    if not _NAME.fullmatch(name):
        raise InvalidInput("A server.json needs a spec.serverName such as com.example/notes.")
    if _VERSION_RANGE_OR_LATEST.search(spec.version):
        raise InvalidInput("A server.json needs one spec.version, not `latest` or a range.")
    if any(suspected_keys(remote.url) for remote in spec.remotes):
        raise InvalidInput(
            "A remote's URL seems to hold a credential. Move that to a header's Secret."
        )
    headers: list[Json] = [
        {"name": header.name} | (_REQUIRED_SECRET if header.secret_ref else {"value": header.value})
        for header in spec.headers
    ]
    headers += [_bearer({})] if spec.bearer or spec.oauth2 else []
    remotes = [
        {"type": remote.transport, "url": remote.url} | ({"headers": headers} if headers else {})
        for remote in spec.remotes
    ]
    return _document(service, name, spec.version, remotes)


def registry_names(services: Collection[ToolService]) -> dict[str, str]:
    """Return each service's name in the registry, by service name.

    That is its `serverName` if that is valid and unique, and otherwise a name under `local.`.
    """
    uses = Counter(service.spec.server_name for service in services)

    def name_of(service: ToolService) -> str:
        requested = service.spec.server_name or ""
        own = (
            uses[requested] == 1
            and _NAME.fullmatch(requested)
            and not requested.startswith("local.")
        )
        return requested if own else _local_name(service)

    return {service.name: name_of(service) for service in services}


def behind_gateway(service: ToolService, name: str, version: str, url: str) -> Json:
    """Return a server.json that points at the gateway, and omits the server's own remotes."""
    how = f"From `kubectl create token ACCOUNT --audience {TOKEN_AUDIENCE}`."
    remote = {"type": "streamable-http", "url": url, "headers": [_bearer({"description": how})]}
    return _document(service, name, version, [remote])


def _document(service: ToolService, name: str, version: str, remotes: list[Json]) -> Json:
    description = excerpt(service.spec.description or service.name, _MAX_DESCRIPTION)
    return {
        "$schema": _SCHEMA,
        "name": name,
        "description": description or service.name[:_MAX_DESCRIPTION],
        "version": version,
        "remotes": remotes,
    }


def _bearer(about: Json) -> Json:
    variables = {"token": _REQUIRED_SECRET | about}
    return {
        "name": "Authorization",
        "value": "Bearer {token}",
        "variables": variables,
        **_REQUIRED_SECRET,
    }


def _local_name(service: ToolService) -> str:
    name = f"local.{service.namespace}/{service.name}"
    if len(name) <= _MAX_NAME:
        return name
    # A service's name cannot contain an underscore, so this cannot collide with an uncut name.
    return f"{name[: _MAX_NAME - 13]}_{hashlib.sha256(name.encode()).hexdigest()[:12]}"
