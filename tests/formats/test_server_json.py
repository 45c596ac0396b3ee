import pytest

from polychrome.api.errors import InvalidInput
from polychrome.formats import server_json
from tests.support.builders import service

KEY = "q8Zr2LmX9vTb4KcW7nHd"


def written(url):
    return server_json.write(service(remotes=[{"url": url}]))


@pytest.mark.parametrize("rest", [f"mcp?api_key={KEY}", f"s/{KEY}/mcp", f"mcp?c={KEY}"])
def test_a_key_anywhere_in_a_url_is_not_written(rest):
    with pytest.raises(InvalidInput, match="credential") as raised:
        written(f"https://mcp.example.com/{rest}")
    assert KEY not in str(raised.value)


def test_an_identifier_in_a_url_is_written():
    url = f"https://mcp.example.com/projects/{KEY}/mcp?region=eu"
    assert written(url)["remotes"][0]["url"] == url
