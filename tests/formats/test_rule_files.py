import pytest

from polychrome.formats.entries import InvalidFile
from polychrome.formats.rule_files import service_in
from polychrome.formats.typed_yaml import parse_documents
from tests.support.builders import service


def manifest(**schemas):
    frozen = {"name": "pay", "inputSchema": "{}"} | schemas
    return service().to_json() | {"status": {"observedVersion": "1", "availableTools": [frozen]}}


def test_a_manifest_may_have_its_catalog_in_its_status():
    assert [tool.name for tool in service_in([manifest()], None).status.available_tools] == ["pay"]


@pytest.mark.parametrize("field", ["inputSchema", "outputSchema"])
@pytest.mark.parametrize(
    "text", ["", "x", "[]", '{"properties": 1}', r'{"title": "\ud800"}', "[" * 5000], ids=len
)
def test_a_broken_schema_in_the_status_is_refused(field, text):
    with pytest.raises(InvalidFile, match=f"tool pay: {field} is"):
        service_in([manifest(**{field: text})], None)


@pytest.mark.parametrize(
    ("text", "expected"), [('{"": 1, "": 2}', "given twice"), ('{"\\ud800": 1}', "surrogate")]
)
def test_every_key_is_checked(text, expected):
    with pytest.raises(InvalidFile, match=expected):
        parse_documents(text.encode())
