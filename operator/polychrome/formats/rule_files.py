"""The files of `polychrome rules`: a ToolService manifest, a list of rules, and test cases."""

import json
from typing import Any, Literal, TypeAlias

from pydantic import Field

from polychrome.api.errors import InvalidInput
from polychrome.api.model import Json, Model
from polychrome.api.rules import Rule, Rules, StrictModel, check_field_names
from polychrome.api.spec import ToolServiceSpec
from polychrome.api.status import FrozenVersion, ToolDescriptor
from polychrome.api.text import excerpt
from polychrome.api.toolservice import ToolService
from polychrome.catalog.blobs import Unreadable
from polychrome.catalog.exports import export_name, listed_in
from polychrome.catalog.rules import compile_errors
from polychrome.catalog.schemas import InvalidTool, schema_text
from polychrome.catalog.stored import StoredCatalog, verify
from polychrome.formats.entries import InvalidFile

Expectation: TypeAlias = Literal["Allow", "RequireApproval", "Deny", "InvalidArguments"]


class CaseCaller(StrictModel):
    """Who makes the call of a test case."""

    name: str = "system:serviceaccount:default:agent"
    groups: tuple[str, ...] = ()
    delegated: bool = False


class CaseHints(StrictModel):
    """The MCP hints of a tool that the manifest does not describe."""

    read_only_hint: bool | None = None
    destructive_hint: bool | None = None
    idempotent_hint: bool | None = None
    open_world_hint: bool | None = None


class Case(StrictModel):
    """A call, and the decision that it should get."""

    name: str | None = None
    tool: str = Field(min_length=1)
    args: dict[str, Any] | None = None
    expect: Expectation
    rules: tuple[str, ...] | None = None
    caller: CaseCaller = Field(default_factory=CaseCaller)
    untrusted: bool = False
    user_message: str | None = None
    annotations: CaseHints | None = None


class _RuleList(Model):
    """A service's rules, as a model so that they can be validated."""

    rules: Rules


def service_in(documents: list[Any], name: str | None) -> ToolService:
    """Return the ToolService in a manifest, which may hold other objects too."""
    manifest = _manifest_in(documents, name)
    spec = manifest.get("spec")
    if isinstance(spec, dict):
        # A misspelt `rules` would leave nothing to test, and the API server would drop it.
        check_field_names(ToolServiceSpec, spec)
        _compiled(spec.get("rules") or [])
        manifest = manifest | {"spec": {k: v for k, v in spec.items() if v is not None}}
    service = ToolService.from_user(manifest)
    for tool in service.status.available_tools or ():
        _check_schemas(tool)
    return _with_exported_catalog(service, documents)


def _check_schemas(tool: ToolDescriptor) -> None:
    """The engine relies on the operator's validation, but a status in a file may be edited."""
    location = f"tool {excerpt(tool.name, 128)}"
    for field, text in (("inputSchema", tool.input_schema), ("outputSchema", tool.output_schema)):
        try:
            if text is not None:
                schema_text(json.loads(text), field).encode()  # Refuses a lone surrogate.
        except (ValueError, RecursionError):
            raise InvalidFile(location, f"{field} is not valid JSON.") from None
        except InvalidTool as problem:
            raise InvalidFile(location, f"{excerpt(str(problem))}.") from None


def _with_exported_catalog(service: ToolService, documents: list[Any]) -> ToolService:
    """Freeze the catalog that `export --with-catalog` puts beside a manifest, if it is there."""
    version = service.spec.version
    if service.status.observed_version or not (pin := service.spec.catalog_digests.get(version)):
        return service
    name = export_name(service, pin)
    for body in _objects(documents, "ConfigMap"):
        if _name_of(body) == name:
            wanted = FrozenVersion(version=version, catalog_digest=pin)
            found = verify(wanted, StoredCatalog(None, name, listed_in(body)))
            if isinstance(found, Unreadable):
                raise InvalidFile("", f"{found.why} Export the service again.")
            return service.with_status(
                observed_version=version, catalog_digest=pin, available_tools=found.catalog.tools
            )
    return service


def rules_in(documents: list[Any], name: str | None) -> tuple[Rule, ...]:
    """Return the rules in a list, under the key `rules`, or in a ToolService manifest."""
    match documents:
        case [list(listed)] | [{"rules": list(listed)}]:
            return _compiled(listed)
    only_one = len(_objects(documents)) == 1
    if not (rules := service_in(documents, None if only_one else name).spec.rules):
        raise InvalidFile("", "it has no spec.rules. To remove all rules, give the list [].")
    return rules


def cases_in(documents: list[Any]) -> list[Case]:
    if not documents or not all(isinstance(each, list) and each for each in documents):
        raise InvalidFile("", "it must be a list of cases, each with `tool`, `args` and `expect`.")
    cases = []
    for number, fields in enumerate((each for listed in documents for each in listed), start=1):
        try:
            cases.append(Case.from_user(fields))
        except InvalidInput as error:
            raise InvalidFile(f"case {number}", str(error)) from None
    return cases


def _objects(documents: list[Any], kind: str = "ToolService") -> list[Json]:
    objects = []
    for document in documents:
        match document:
            case {"kind": "List" | "ToolServiceList", "items": list(items)}:
                objects += items
            case _:
                objects.append(document)
    return [each for each in objects if isinstance(each, dict) and each.get("kind") == kind]


def _manifest_in(documents: list[Any], name: str | None) -> Json:
    manifests = _objects(documents)
    named = [each for each in manifests if name is None or _name_of(each) == name]
    if len(named) == 1:
        return named[0]
    if not manifests:
        raise InvalidFile("", "it holds no object of kind ToolService.")
    names = excerpt(", ".join(map(_name_of, manifests)))
    raise InvalidFile("", f"name exactly one of its ToolServices: {names}.")


def _name_of(manifest: Json) -> str:
    metadata = manifest.get("metadata")
    return str(metadata.get("name")) if isinstance(metadata, dict) else ""


def _compiled(listed: object) -> tuple[Rule, ...]:
    for number, fields in enumerate(listed if isinstance(listed, list) else (), start=1):
        try:
            Rule.from_user(fields)
        except InvalidInput as error:
            name = fields.get("name") if isinstance(fields, dict) else None
            raise InvalidFile(f"rule {excerpt(str(name or number), 64)}", str(error)) from None
    rules = _RuleList.from_user({"rules": listed}).rules
    if errors := compile_errors(rules):
        raise InvalidFile("", "\n".join(errors))
    return rules
