import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from polychrome.catalog.metaschemas import first_error

DIALECTS = [getattr(jsonschema, f"Draft{n}Validator") for n in (3, 4, 6, 7, 201909, 202012)]
KEYWORDS = st.sampled_from(
    [
        *("type", "properties", "items", "prefixItems", "required", "enum", "anyOf", "not", "$ref"),
        *("$defs", "definitions", "dependencies", "$id", "id", "$anchor", "minLength", "title"),
        *("exclusiveMinimum", "minimum", "unevaluatedItems", "contentSchema", "format", "a"),
    ]
)
VALUES = st.recursive(
    st.sampled_from([None, True, -1, 2, 0.5, "string", "int", "#a b", [], ["a"], ["a", "a"], {}]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYWORDS, inner, max_size=2),
    max_leaves=4,
)


@pytest.mark.parametrize("dialect", DIALECTS)
@settings(max_examples=300)
@given(st.dictionaries(KEYWORDS, VALUES, min_size=1, max_size=2))
def test_the_validator_agrees_with_jsonschema(dialect, keywords):
    schema = {"$schema": dialect.META_SCHEMA["$schema"], "properties": {"p": keywords}}
    assert (first_error(schema) is None) == dialect(dialect.META_SCHEMA).is_valid(schema)


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("keyword", ["enum", "type"])
def test_the_items_of_a_list_are_not_compared_in_pairs(dialect, keyword, monkeypatch):
    monkeypatch.delattr("jsonschema._keywords.uniq")
    items = [{"title": "a"}, {"title": "b"}]
    assert first_error({"$schema": dialect.META_SCHEMA["$schema"], keyword: items, "title": 1})


@pytest.mark.parametrize("dialect", DIALECTS)
def test_huge_integers_are_not_compared_in_pairs(dialect):
    # In pairs this takes hours, with the GIL held.
    items = [10**30 + n for n in range(200_000)]
    assert first_error({"$schema": dialect.META_SCHEMA["$schema"], "enum": items}) is None


def test_a_repeated_item_is_an_error():
    assert first_error({"required": ["a", "a"]}).message == "['a', 'a'] has non-unique elements"


@pytest.mark.parametrize(
    ("items", "repeats"),
    [
        ([1, 1.0], True),
        ([1, True], False),
        (["1", 1], False),
        ([{"a": 1, "b": 2}, {"b": 2, "a": 1}], True),
    ],
)
def test_items_repeat_if_they_are_equal_as_json(items, repeats):
    schema = {"$schema": "http://json-schema.org/draft-04/schema#", "enum": items}
    assert bool(first_error(schema)) == repeats
