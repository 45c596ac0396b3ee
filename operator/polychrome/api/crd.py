"""The CustomResourceDefinitions, derived from the models."""

from collections.abc import Sequence

from polychrome.api.approval import ToolApproval, ToolApprover
from polychrome.api.model import Json, Model
from polychrome.api.names import GROUP, VERSION
from polychrome.api.toolservice import ToolService


def _column(name: str, path: str, kind: str = "string", *, wide: bool = False) -> Json:
    return {"name": name, "type": kind, "jsonPath": path} | ({"priority": 1} if wide else {})


_AGE = _column("Age", ".metadata.creationTimestamp", "date")
# A signature stays valid after its approval is used or overruled, so the API server has to keep
# those changes from being undone.
_APPROVAL_TRANSITION_RULES = {
    "self.spec == oldSelf.spec": "a request cannot be edited",
    "!has(oldSelf.status.usedBy)"
    " || has(self.status.usedBy) && self.status.usedBy == oldSelf.status.usedBy": (
        "an approval that was used stays used"
    ),
    "!has(oldSelf.status.decision) || has(self.status.decision)"
    " && (self.status.decision == oldSelf.status.decision"
    " || self.status.decision.verdict == 'Denied')": "a decision can be replaced only by a denial",
}


def all_crds() -> dict[str, Json]:
    """Return every CRD, by its plural name."""
    crds = _service_crd(), _approval_crd(), _approver_crd()
    return {crd["spec"]["names"]["plural"]: crd for crd in crds}


def _service_crd() -> Json:
    columns = [
        _column("Healthy", ".status.healthy", "boolean"),
        _column("Version", ".status.observedVersion"),
        _column("Tools", ".status.toolCount", "integer"),
        _column("Drifted", '.status.conditions[?(@.type=="Drifted")].status'),
        _AGE,
        _column("Message", ".status.message", wide=True),
    ]
    schema = _schema(ToolService)
    # Flux treats an object with no status as ready. With this default, it waits for the first
    # check.
    schema["properties"]["status"]["default"] = {"observedGeneration": -1}
    return _crd("ToolService", schema, columns, short_names=["ts"])


def _approval_crd() -> Json:
    columns = [
        _column("Phase", ".status.phase"),
        _column("Service", ".spec.service"),
        _column("Tool", ".spec.tool"),
        _column("Reason", ".spec.reasons[0]"),
        _column("Caller", ".spec.caller"),
        _column("Approver", ".status.decision.approver"),
        _column("Any-Arguments-Until", ".status.decision.anyArgumentsUntil"),
        _column("When", ".status.decision.when"),
        _AGE,
        _column("Expires", ".spec.expiresAt", wide=True),
        _column("Arguments", ".spec.arguments", wide=True),
    ]
    schema = _schema(ToolApproval)
    schema["properties"]["status"]["default"] = {"phase": "Pending"}
    schema["x-kubernetes-validations"] = [
        {"rule": r, "message": m} for r, m in _APPROVAL_TRANSITION_RULES.items()
    ]
    return _crd("ToolApproval", schema, columns)


def _approver_crd() -> Json:
    columns = [
        _column("Groups", ".spec.groups"),
        _column("User", ".spec.user"),
        _AGE,
        _column("Key", ".spec.publicKey", wide=True),
    ]
    return _crd("ToolApprover", _schema(ToolApprover), columns)


def _schema(model: type[Model]) -> Json:
    described = model.model_json_schema()
    fields = _structural(described, described["$defs"])["properties"]
    return {
        "type": "object",
        "description": described["description"],
        "required": ["spec"],
        "properties": fields
        | {
            "apiVersion": {"type": "string", "description": "The version of this schema."},
            "kind": {"type": "string", "description": f"Always `{model.__name__}`."},
            "metadata": {"type": "object"},
        },
    }


def _crd(kind: str, schema: Json, columns: list[Json], short_names: Sequence[str] = ()) -> Json:
    singular = kind.lower()
    names = {
        "kind": kind,
        "listKind": f"{kind}List",
        "plural": f"{singular}s",
        "singular": singular,
    }
    version = {
        "name": VERSION,
        "served": True,
        "storage": True,
        **({"subresources": {"status": {}}} if "status" in schema["properties"] else {}),
        "additionalPrinterColumns": columns,
        "schema": {"openAPIV3Schema": schema},
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{singular}s.{GROUP}"},
        "spec": {
            "group": GROUP,
            "scope": "Namespaced",
            "names": {
                **names,
                **({"shortNames": list(short_names)} if short_names else {}),
                "categories": ["polychrome"],
            },
            "versions": [version],
        },
    }


def _structural(schema: Json, definitions: Json) -> Json:
    """Convert pydantic's JSON Schema to a structural schema, which has no references or nulls."""
    node = dict(schema)
    if choices := node.pop("anyOf", None):
        (present,) = (choice for choice in choices if choice != {"type": "null"})
        node = present | node
    if reference := node.pop("$ref", None):
        node = definitions[reference.rpartition("/")[2]] | node
    node.pop("title", None)
    if node.get("type") == "integer":
        node["format"] = "int64"
    # The API server stores a default in every object, and an empty one means the same as none.
    if not node.get("default"):
        node.pop("default", None)
    if "properties" in node:
        node["properties"] = {
            name: _structural(field, definitions) for name, field in node["properties"].items()
        }
    for key in ("items", "additionalProperties"):
        if key in node:
            node[key] = _structural(node[key], definitions)
    return node
