import pytest

from polychrome.formats.entries import InvalidFile
from polychrome.formats.syntax import parse
from polychrome.formats.typed_yaml import parse_documents

pytestmark = pytest.mark.parametrize(
    "read", [lambda data: parse(data, "a.yaml"), lambda data: parse_documents(data)[0]]
)


def nested_aliases(levels, width):
    lines = (f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * width}]" for n in range(levels))
    return "\n".join(["a0: &a0 [x]", *lines])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("url: &x [*x]", "nested too deep"),
        ("env: &x {KEY: *x}", "nested too deep"),
        ("env: &x !!pairs [KEY: *x]", "nested too deep"),
        (nested_aliases(300, 1), "nested too deep"),
        (nested_aliases(12, 10), "too large"),
        (f"a: &a {'x' * 9000}\nb: [{'*a,' * 9000}]", "too large"),
    ],
    ids=["list", "map", "pairs", "deep", "wide", "long text"],
)
def test_aliases_that_expand_too_far_are_refused(read, text, expected):
    with pytest.raises(InvalidFile, match=expected):
        read(text.encode())


def test_ordinary_aliases_are_expanded(read):
    assert read(nested_aliases(1, 2).encode())["a1"] == [["x"], ["x"]]
