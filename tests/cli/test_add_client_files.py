"""`add -f` on the configuration files that MCP clients really write."""

import json
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from polychrome.api.errors import InvalidInput
from polychrome.cli.actions.add_file import Selection, VariableValues, servers_in
from polychrome.cli.main import polychrome

FILES = sorted(Path(__file__).with_name("client_files").iterdir())
TOKEN = "tok-5ecret-marker"
URL = "https://notes.example.com/mcp"
EU, US = "https://eu.example.com/mcp", "https://us.example.com/mcp"
BEARER = {"Authorization": f"Bearer {TOKEN}"}


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    monkeypatch.setenv("NOTES_TOKEN", TOKEN)
    monkeypatch.setenv("NOTES_URL", URL)
    for name in ("TEAM", "UNSET_KEY"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def save(tmp_path):
    def write(content):
        file = tmp_path / "given"
        file.write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
        return file

    return write


@pytest.fixture
def read(save):
    def servers(content, **variables):
        file = content if isinstance(content, Path) else save(content)
        values = VariableValues({}, variables, secrets_needed=True)
        selection = Selection(None, (), None)
        return servers_in(str(file), selection, values, without_authorization=False)

    return servers


@pytest.fixture
def notes(read):
    """Return a function that reads one server, `notes`, from a client's file with its settings."""
    return lambda **settings: read({"mcpServers": {"notes": settings}})["notes"]


def add(file, *flags):
    return CliRunner().invoke(polychrome, ["add", "-f", str(file), *flags], catch_exceptions=False)


def header_values(server):
    return {name: value.text for name, value in server.headers.items()}


def urls(server):
    return [remote["url"] for remote in server.spec["remotes"]]


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.name)
@pytest.mark.parametrize("from_windows", [False, True])
def test_each_clients_file_gives_the_same_server(read, save, file, from_windows):
    variables = {"Authorization": "NOTES_TOKEN"} if file.name == "older-server.json" else {}
    if from_windows:
        file = save("\ufeff" + file.read_text().replace("\n", "\r\n"))
    servers = read(file, **variables)
    assert list(servers) == ["notes"]
    assert servers["notes"].spec["remotes"] == [{"url": URL, "transport": "streamable-http"}]
    assert header_values(servers["notes"]) == BEARER | {"X-Team": "red"}
    assert servers["notes"].notes == ()


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.name)
def test_each_clients_token_is_exported_as_a_reference(file):
    result = add(file, "--version", "1", "--export")
    assert "bearerSecretRef" in yaml.safe_load(result.stdout)["spec"]["auth"]
    assert TOKEN not in result.output


@pytest.mark.parametrize(
    "content",
    [
        {"name": "notes", "type": "http", "url": URL},
        {"type": "http", "url": URL},
        {"メモ": {"url": URL}},
        [{"type": "mcp", "server_label": "notes", "server_url": URL}],
        {"servers": [{"name": "notes", "url": URL}]},
        {"mcp.servers": {"notes": {"url": URL}}},
        {"settings": {"mcp": {"servers": {"notes": {"url": URL}}}}},
        {"customizations": {"vscode": {"mcp": {"servers": {"notes": {"url": URL}}}}}},
        {"experimental": {"modelContextProtocolServers": [{"transport": {"url": URL}}]}},
        {"mcpServers": {"//": "A comment.", "Nötes": {"url": f" {URL} "}}, "deniedMcpServers": [1]},
        f'"notes": {{"url": "{URL}"}},',
        f'"mcpServers": {{"notes": {{"url": "{URL}"}}}}',
        f'```json\n{{"notes": {{"url": "{URL}"}}}}\n```\n',
        f'[mcp_servers.notes]\rurl = "{URL}"\r',
        f'# Codex\n[mcp_servers."notes"]\nurl = "{URL}"',
        f"base: &base\n  type: http\nmcpServers:\n  notes:\n    <<: *base\n    url: {URL}",
    ],
    ids=str,
)
def test_servers_are_found_wherever_clients_keep_them(read, content):
    assert {name: urls(server) for name, server in read(content).items()} == {"notes": [URL]}


@pytest.mark.parametrize("name", ["mcp", "server", "servers", "name", "url", "transport", "kind"])
@pytest.mark.parametrize("wrapped", [False, True])
def test_a_server_may_be_named_like_a_key(read, name, wrapped):
    servers = {name: {"url": URL}}
    assert list(read({"mcpServers": servers} if wrapped else servers)) == [name]


@pytest.mark.parametrize(
    ("settings", "transport"),
    [
        ({"url": URL, "transportType": "SSE"}, "sse"),
        ({"url": URL, "type": "remote", "transport": "sse"}, "sse"),
        ({"url": f"{URL}/sse/?a=b", "type": "remote"}, "sse"),
        ({"transport": {"type": "sse", "url": URL}}, "sse"),
        ({"httpUrl": f"{URL}/sse"}, "streamable-http"),
        ({"url": f"{URL}/sse", "transport": "streamable_http"}, "streamable-http"),
        ({"command": f"npx mcp-remote {URL} --transport sse-only", "type": "stdio"}, "sse"),
        ({"command": f"npx mcp-remote {URL}/sse"}, "sse"),
        ({"command": f"mcp-proxy {URL}/events"}, "sse"),
        ({"command": f"npx supergateway --sse {URL}"}, "sse"),
    ],
    ids=str,
)
def test_spellings_of_the_transport(notes, settings, transport):
    assert notes(**settings).spec["remotes"][0]["transport"] == transport


@pytest.mark.parametrize(
    "command",
    [
        ["bunx", "mcp-remote@0.1.38", URL, "9696", "--allow-http", "--header=X-Team:red"],
        ["npx", "-p", "mcp-remote@latest", "mcp-remote", "--header", "X-Team: red", URL],
        ["C:\\Program Files\\nodejs\\mcp-remote.cmd", "${NOTES_URL}", "--header X-Team:red"],
        ["node", "/lib/node_modules/mcp-remote/dist/proxy.js", URL, "--header", "X-Team:red"],
        ["bash", "-lc", f"TEAM=red npx mcp-remote {URL} --header 'X-Team: $TEAM'"],
        ["cmd", "/c", f'npx mcp-remote {URL} --header "X-Team: red"'],
        ["uvx", "--from", "mcp-proxy==0.8", "mcp-proxy", "--headers", "X-Team", "red", URL],
        ["python", "-m", "mcp_proxy", URL, "-H", "X-Team", "red"],
        ["docker", "run", "-i", "supercorp/supergateway", "--sse", URL, "--header", "X-Team:red"],
    ],
    ids=" ".join,
)
def test_a_bridge_gives_its_url_and_headers(notes, command):
    server = notes(command=command[0], args=command[1:])
    assert urls(server) == [URL]
    assert header_values(server) == {"X-Team": "red"}
    assert server.notes == ()


@pytest.mark.parametrize(
    "command",
    [
        f"npx some-server {URL}",
        f"mcp-proxy --port 80 -- fetch {URL}",
        f"supergateway --stdio {URL}",
    ],
)
def test_a_url_in_another_command_is_not_the_server(notes, command):
    with pytest.raises(InvalidInput, match="runs a local command"):
        notes(command=command)


def test_a_tool_that_a_bridge_ignores_stays_off(notes):
    server = notes(command=f"mcp-remote {URL} --ignore-tool wipe")
    assert server.spec["tools"] == {"wipe": {"disabled": True}}


@pytest.mark.parametrize(
    "settings",
    [
        {"headers": {"Authorization": "${UNSET_KEY:-}"}},
        {"headers": {"Authorization": "Bearer ${UNSET_KEY:-}"}},
        {"headers": {"X-Team": "${env:UNSET_KEY:-}"}},
        {"env_http_headers": {"X-Api-Key": "UNSET_KEY"}},
    ],
    ids=str,
)
def test_an_empty_optional_variable_gives_no_header(notes, settings):
    server = notes(url=URL, **settings)
    assert header_values(server) == {}
    assert "has no value" in server.notes[0]


@pytest.mark.parametrize(
    "settings",
    [
        {"headers": [{"name": "Authorization", "value": "Bearer %NOTES_TOKEN%"}]},
        {"headers": ["Authorization: Bearer ${NOTES_TOKEN:?needed}"]},
        {"requestInit": {"headers": BEARER}, "eventSourceInit": {"headers": BEARER}},
        {"headers": {"Authorization": "${A}"}, "env": {"A": "Bearer ${env:NOTES_TOKEN}"}},
        {"bearer_token": TOKEN},
    ],
    ids=str,
)
def test_a_token_is_found_in_each_clients_syntax(notes, settings):
    assert header_values(notes(url=URL, **settings)) == BEARER


def test_a_codex_header_from_the_environment_overrides_a_fixed_one(notes):
    server = notes(url=URL, http_headers={"X-A": "1"}, env_http_headers={"X-A": "NOTES_TOKEN"})
    assert header_values(server) == {"X-A": TOKEN}


def test_a_key_with_no_scheme_is_sent_as_the_client_sends_it(save):
    file = save({"notes": {"url": URL, "headers": {"Authorization": TOKEN}}})
    spec = yaml.safe_load(add(file, "--version", "1", "--export").stdout)["spec"]
    assert [header["secretRef"]["key"] for header in spec["headers"]] == ["header-authorization"]


def test_a_file_that_a_header_names_is_not_opened(notes, tmp_path):
    (tmp_path / "key").write_text(TOKEN)
    with pytest.raises(InvalidInput, match="Give one with --var-env"):
        notes(url=URL, headers={"X-A": f"{{file:{tmp_path}/key}}"})


def test_yaml_keeps_values_as_written(read):
    text = f"notes:\n  url: {URL}\n  version: 1.10\n  headers:\n    X-Id: 010\n    X-Country: NO"
    server = read(text)["notes"]
    assert server.spec["version"] == "1.10"
    assert header_values(server) == {"X-Id": "010", "X-Country": "NO"}


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"timeout": 60}, "notes.timeout is not imported: set --check-timeout"),
        ({"enabled_tools": ["a"]}, "notes.enabled_tools is not imported: hide"),
        ({"needsApproval": True}, "use --needs-approval"),
        ({"auth": {"CLIENT_SECRET": TOKEN}}, "notes.auth is not imported"),
        ({"requestInit": {"credentials": TOKEN}}, "notes.requestInit.credentials is not"),
        ({"env": {"API_KEY": TOKEN}}, "notes.env.API_KEY is not imported"),
        ({"header": BEARER}, "notes.header is not imported"),
        ({"headers": {"Host": "other"}}, "the transport sets that header"),
        ({"headers": {"X-Key": "<your key>"}}, "looks like a placeholder"),
        ({"url": URL + "/{tenant}"}, "notes.url looks like a placeholder"),
        ({"disabledTools": ["delete*"]}, "without wildcards"),
        ({"url": None, "command": f"mcp-remote {URL} --key={TOKEN}"}, "(--key) is not imported"),
    ],
    ids=str,
)
def test_every_setting_that_is_not_imported_gets_a_note(notes, settings, expected):
    (note,) = notes(**{"url": URL} | settings).notes
    assert expected in note
    assert TOKEN not in note


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (f'[mcp_servers.a]\nurl = {TOKEN}"', "line 2, column 7: this is not TOML"),
        (f"mcpServers:\n\ta: {TOKEN}", "line 2, column 1: this is not YAML"),
        (f"a:\n  url: {URL}\n  url: {EU}", "a.url: Duplicate key"),
        (f'{{"a": {{"url": "{URL}"}}, "a": {{}}}}', "a: Duplicate key"),
        ("[mcp_servers.a]\nurl =\xa0''", "which is U+00A0"),
        ("a: 1\n---\nb: 2", "several YAML documents"),
        ("a: !!python/name:os.getcwd ''", "this is not YAML"),
        ("mcp: &a\n  mcp: *a", "nested too deep"),
        ({"a": {"url": URL, "type": "sse", "transport": "http"}}, "name different transports"),
        ({"a": {"url": URL, "headers": BEARER, "bearer_token": "b"}}, "given twice"),
        ({"a": {"url": URL, "bearer_token_env_var": TOKEN}}, "not its value"),
        ({"a": {"url": URL, "headers": {"X-A": "$(cat key)"}}}, "holds a command"),
        ({"a": {"url": URL, "headers": {"X-A": "{{USER_ID}}"}}}, "--var USER_ID="),
        ({"a": {"url": URL, "disabled": "perhaps"}}, "must be true or false"),
        ({"a": {"command": f"mcp-remote {URL} --header {TOKEN}"}}, "`Name: value`"),
        ({"a": {"command": f"mcp-remote {URL} --header"}}, "lacks its value"),
        ({"a": {"command": f"mcp-remote --new {EU} {URL}"}}, "a second URL"),
        ({"url": "http://10.0.0.1/mcp"}, "give it a NAME"),
    ],
    ids=str,
)
def test_an_ambiguous_or_broken_file_is_refused_with_the_cause(save, content, expected):
    result = add(save(content), "--version", "1", "--export")
    assert result.exit_code == 2
    assert expected in result.stderr
    assert TOKEN not in result.output


def projects(**addresses):
    servers = {path: {"mcpServers": {"notes": {"url": url}}} for path, url in addresses.items()}
    return {"projects": servers}


def test_a_server_that_projects_share_is_added_once(read):
    assert urls(read(projects(a=EU, b=EU))["notes"]) == [EU]


def test_projects_that_disagree_need_a_choice(save):
    file = save(projects(a=EU, b=US))
    assert "Choose with --project" in add(file, "--version", "1", "--export").stderr
    assert US in add(file, "--version", "1", "--export", "--project", "b/").stdout


def test_the_users_server_takes_precedence_over_a_projects(read, capsys):
    servers = read(projects(a=EU) | {"mcpServers": {"notes": {"url": US}}})
    assert urls(servers["notes"]) == [US]
    assert "Select it with --project" in capsys.readouterr().err


def test_plain_json_may_be_large(read):
    assert list(read(projects(a=EU) | {"history": ["a prompt"] * 200_000})) == ["notes"]


async def test_a_server_behind_a_bridge_is_registered(cli, space, serve, operator, save):
    server = await serve(token=TOKEN)
    arguments = ["mcp-remote", server.url, "--header", "Authorization: Bearer ${NOTES_TOKEN}"]
    file = save(f'[mcp_servers.notes]\ncommand = "npx"\nargs = {json.dumps(arguments)}')
    await cli(f"add -f {file} --version 1", env={"NOTES_TOKEN": TOKEN})
    assert (await space.get("notes")).ready
