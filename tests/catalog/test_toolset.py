import pytest

from polychrome.api.errors import UnknownService
from polychrome.catalog.resolved import ResolvedService
from polychrome.catalog.toolset import resolve
from tests.support.builders import NOON, edited, listed, service
from tests.support.status import after


def frozen(name, *tools, **spec):
    return after(service(name, **spec), listed(*tools))


def toolset(services, enable=()):
    return resolve({each.name: ResolvedService(each) for each in services}, "agents", enable)


@pytest.mark.parametrize(
    ("enable", "expected"),
    [
        ([], ["base__a"]),
        (["extra", "base"], ["base__a", "extra__a"]),
    ],
)
def test_a_conversation_gets_the_defaults_and_those_it_names(enable, expected):
    services = [
        frozen("extra", "a"),
        frozen("base", "a", defaultEnabled=True),
        frozen("other", "a"),
    ]
    assert [each.name for each in toolset(services, enable)] == expected


def test_an_unknown_name_is_refused_with_the_nearest():
    with pytest.raises(UnknownService, match=r"no ToolService githb\. Did you mean github\?"):
        toolset([frozen("github")], ["githb"])


def test_services_that_offer_nothing_say_why():
    leaving = frozen("leaving", "a")
    services = [
        service("new"),
        edited(frozen("off", "a"), suspend=True),
        leaving.replace(metadata=leaving.metadata.replace(deletion_timestamp=NOON)),
    ]
    result = toolset(services, ["new", "off", "leaving"])
    assert list(result) == []
    assert result.withheld == {
        "leaving": "It is being deleted.",
        "new": "It has no catalog yet.",
        "off": "It is suspended.",
    }


def test_a_disabled_tool_is_not_offered():
    service = edited(frozen("s", "a", "b"), tools={"a": {"disabled": True}})
    assert [each.tool for each in toolset([service], ["s"])] == ["b"]


def test_editing_a_schema_does_not_edit_the_catalog():
    offered = toolset([frozen("s", "a")], ["s"])["s__a"]
    offered.input_schema.clear()
    assert offered.input_schema == {"type": "object"}
