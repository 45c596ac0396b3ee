"""`add -f` on a registry's server.json: its remotes, name, version and description."""

import json

import pytest
import yaml
from click.testing import CliRunner

from polychrome.cli.main import polychrome

URL = "https://notes.example.com/mcp"
EU, US = "https://eu.example.com/mcp", "https://us.example.com/mcp"


def server_json(*addresses, name="com.example/notes"):
    remotes = [
        {"type": "sse" if "/sse" in url else "streamable-http", "url": url} for url in addresses
    ]
    return {"name": name, "version": "1", "remotes": remotes}


def add(content, *flags):
    text = content if isinstance(content, str) else json.dumps(content)
    arguments = ["add", "-f", "-", "--export", *flags]
    return CliRunner().invoke(polychrome, arguments, input=text, catch_exceptions=False)


def manifest(content):
    return yaml.safe_load(add(content).stdout)


def urls(exported):
    return [remote["url"] for remote in exported["spec"]["remotes"]]


@pytest.mark.parametrize(
    "content", [{"servers": [server_json(URL)], "metadata": {}}, [server_json(URL)]]
)
def test_a_server_is_found_in_a_list(content):
    assert urls(manifest(content)) == [URL]


@pytest.mark.parametrize(
    ("listed", "requested", "imported"),
    [
        ([EU, US], (), [EU]),
        ([EU, US], ("us.",), [US]),
        ([EU, US], ("us.example.com", "eu.example.com"), [US, EU]),
        ([EU, US, "https://eu.example.com/v1/sse"], (), [EU, "https://eu.example.com/v1/sse"]),
        ([f"{URL}/readonly", URL], (), [f"{URL}/readonly"]),
        ([f"{URL}/readonly", URL], (URL,), [URL]),
        ([f"{URL}?region=eu", f"{URL}?region=us"], ("=us",), [f"{URL}?region=us"]),
    ],
)
def test_only_remotes_of_the_same_endpoint_become_fallbacks_by_default(listed, requested, imported):
    result = add(server_json(*listed), *(f"--remote={each}" for each in requested))
    assert urls(yaml.safe_load(result.stdout)) == imported
    assert result.stderr.count("--remote") == len(listed) - len(imported)


@pytest.mark.parametrize(("text", "expected"), [("asia", "no remote"), ("example", "several")])
def test_the_remote_flag_must_match_exactly_one_endpoint(text, expected):
    assert expected in add(server_json(EU, US), "--remote", text).stderr


@pytest.mark.parametrize(
    ("given", "name"),
    [
        ("com.example.mcp/mcp", "example"),
        ("com.example.api.mcp/remote-mcp-server", "example"),
        ("io.github.ada/MCP_Server", "ada"),
        ("com.example/notes-mcp", "notes-mcp"),
    ],
)
def test_a_generic_name_is_replaced_by_the_owners_name(given, name):
    assert manifest(server_json(URL, name=given))["metadata"]["name"] == name


def test_only_the_latest_version_in_a_registrys_reply_is_imported():
    replies = [
        {
            "server": server_json(URL) | {"version": version},
            "_meta": {"io.modelcontextprotocol.registry/official": {"isLatest": version == "2"}},
        }
        for version in "123"
    ]
    assert manifest({"servers": replies})["spec"]["version"] == "2"


def exported_yaml(description):
    return add(server_json(URL) | {"description": description}).stdout


@pytest.mark.parametrize("description", ["チケットを検索します。", "Größe ändern 🎫", "ابحث"])
def test_exported_yaml_is_readable_in_any_script(description):
    assert f"description: {description}\n" in exported_yaml(description)


@pytest.mark.parametrize("hidden", "\x1b\x7f\x85\xa0\xad\u200b\u202e\u2028\u3164\ufe0f\U000e0041")
def test_exported_yaml_escapes_what_cannot_be_seen(hidden):
    description = f"検索{hidden}\\n " * 40
    text = exported_yaml(description)
    assert hidden not in text
    assert "検索" in text
    assert yaml.safe_load(text)["spec"]["description"] == description


def test_an_escaped_emoji_survives_a_file_with_comments():
    text = "// Notes.\n" + json.dumps(server_json(URL) | {"description": "🎫"})
    assert manifest(text)["spec"]["description"] == "🎫"
