"""Commands that only relay a client's stdio to a remote server. They are read, and never run."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from polychrome.formats.entries import Unusable
from polychrome.formats.settings import Setting, split_header
from polychrome.formats.variables import starts_with_variable

_PROGRAM = re.compile(
    r"(?:.*[/\\:])?(mcp[-_]remote|mcp[-_]proxy|supergateway)"
    r"(?:[@:=][^/\\\s]*|\.cmd|\.exe|[/\\]dist[/\\](?:proxy|index)\.js)?",
    re.IGNORECASE,
)
_COMMAND_LINE = re.compile(r"(?:mcp[-_]remote|mcp[-_]proxy|supergateway)\S*\s", re.IGNORECASE)
_SHELL_OPTION = re.compile(r"-[il]*c|/[ck]|-command", re.IGNORECASE)
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.+)")
_OPTION_NAME = re.compile(r"--[A-Za-z][A-Za-z0-9-]*(?==|$)|-[A-Za-z]$")

# How many values an option takes. Any other is taken to have none.
_SHARED_OPTIONS = dict.fromkeys(("--header", "--transport", "--host", "--port"), 1)
_OPTIONS = {
    "mcp-remote": dict.fromkeys(
        (
            *("--ignore-tool", "--resource", "--auth-timeout", "--callback-path", "--header-file"),
            *("--static-oauth-client-info", "--static-oauth-client-metadata"),
        ),
        1,
    ),
    "mcp-proxy": {"-H": 2, "--headers": 2, "-e": 2, "--env": 2}
    | dict.fromkeys(("--log-level", "--client-id", "--client-secret", "--token-url"), 1),
    "supergateway": dict.fromkeys(
        (
            "--sse",
            "--streamableHttp",
            "--stdio",
            "--oauth2Bearer",
            "--logLevel",
            "--outputTransport",
        ),
        1,
    ),
}
_URL_OPTIONS = {"--sse": "sse", "--streamableHttp": "http"}
# These concern only the bridge's own process.
_LOCAL_OPTIONS = {
    *("--", "-y", "--allow-http", "--debug", "--silent", "--host", "--port", "--log-level"),
    *("--logLevel", "--outputTransport"),
}


@dataclass(repr=False)
class Bridge:
    """What a bridge's command line says of the remote server."""

    program: str
    urls: list[Setting] = field(default_factory=list)
    transport: Setting | None = None
    headers: list[Setting] = field(default_factory=list)
    bearer_tokens: list[Setting] = field(default_factory=list)
    ignored_tools: list[Setting] = field(default_factory=list)
    env: dict[str, Setting] = field(default_factory=dict)
    unread: list[str] = field(default_factory=list)
    """The places of arguments that have no counterpart in a spec."""


def bridge_in(command: Sequence[Setting], env: Mapping[str, Setting]) -> Bridge | None:
    """None for any other command, and for a bridge that serves a local one."""
    words = list(_words(command))
    # A launcher may name the package before the program: `npx -p mcp-remote mcp-remote URL`.
    for index in reversed(range(len(words))):
        if not (program := _PROGRAM.fullmatch(words[index].value)):
            continue
        bridge = Bridge(program[1].lower().replace("_", "-"), env=dict(env))
        for word in words[:index]:
            if assignment := _ASSIGNMENT.fullmatch(word.value):
                bridge.env[assignment[1]] = replace(word, value=assignment[2])
        if _read_arguments(bridge, words[index + 1 :]):
            return bridge
    return None


def _words(command: Sequence[Setting]) -> Iterator[Setting]:
    is_line = True
    for given in command:
        text = given.as_text().strip()
        if is_line and _COMMAND_LINE.search(text):
            try:
                yield from (replace(given, value=word) for word in shlex.split(text))
            except ValueError:
                raise Unusable(given.place, "has a quote that is not closed.") from None
        elif text.startswith("--") and " " in text.partition("=")[0]:
            yield from (replace(given, value=word) for word in text.split(maxsplit=1))
        else:
            yield replace(given, value=text)
        is_line = bool(_SHELL_OPTION.fullmatch(text))


def _read_arguments(bridge: Bridge, words: list[Setting]) -> bool:
    """Whether they name a remote server."""
    arity = _SHARED_OPTIONS | _OPTIONS[bridge.program]
    while words:
        word = words.pop(0)
        if word.value.startswith("-"):
            option, equals, attached = word.value.partition("=")
            if equals:
                words.insert(0, replace(word, value=attached))
            count = arity.get(option, len(equals))
            if len(words) < count:
                raise Unusable(word.place, f"{option} lacks its value.")
            _read_option(bridge, replace(word, key=option), [words.pop(0) for _ in range(count)])
        elif bridge.program != "supergateway" and _is_url(word.value, first=not bridge.urls):
            bridge.urls.append(word)
        elif bridge.program == "mcp-proxy" and not bridge.urls:
            return False
        elif not word.value.isdigit():  # A number is the port for OAuth's redirect.
            bridge.unread.append(word.place)
    if len(bridge.urls) > 1:
        raise Unusable(bridge.urls[1].place, f"is a second URL for {bridge.program}. Keep one.")
    if bridge.program == "mcp-proxy":
        _apply_proxy_defaults(bridge)
    return bool(bridge.urls)


def _is_url(text: str, *, first: bool) -> bool:
    return text.lower().startswith(("http://", "https://")) or (
        first and starts_with_variable(text)
    )


def _read_option(bridge: Bridge, option: Setting, values: list[Setting]) -> None:
    match option.key, values:
        case "--header", [line]:
            bridge.headers.append(split_header(line))
        case "-H" | "--headers", [name, value]:
            bridge.headers.append(replace(value, key=name.value))
        case "--oauth2Bearer", [token]:
            bridge.bearer_tokens.append(token)
        case "--transport", [transport]:
            bridge.transport = transport
        case "--sse" | "--streamableHttp", [url]:
            bridge.urls.append(url)
            bridge.transport = replace(option, value=_URL_OPTIONS[option.key])
        case "--ignore-tool", [tool]:
            bridge.ignored_tools.append(tool)
        case name, _ if name not in _LOCAL_OPTIONS:
            shown = _OPTION_NAME.match(name)
            bridge.unread.append(f"{option.place} ({shown[0]})" if shown else option.place)


def _apply_proxy_defaults(bridge: Bridge) -> None:
    bridge.transport = bridge.transport or Setting("", "sse-first", "")
    if not bridge.urls and "SSE_URL" in bridge.env:
        bridge.urls.append(bridge.env.pop("SSE_URL"))
    if "API_ACCESS_TOKEN" in bridge.env:
        bridge.bearer_tokens.append(bridge.env.pop("API_ACCESS_TOKEN"))
