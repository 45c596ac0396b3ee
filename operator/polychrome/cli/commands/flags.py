"""Flags that several commands share. As in kubectl, the cluster's may precede the command."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import click
from click.core import ParameterSource

from polychrome.api.errors import InvalidInput
from polychrome.cli.context import ClusterOptions, GatewayOptions

F = TypeVar("F", bound=Callable[..., Any])

_MAX_DURATION_SECONDS = 100 * 365 * 86400


pass_cluster_options = click.make_pass_decorator(ClusterOptions, ensure=True)


def check_namespace(name: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", name):
        raise click.BadParameter("a namespace's name has only lower-case letters, digits and '-'.")
    return name


def check_object_name(_: click.Context, option: click.Parameter, name: str | None) -> str | None:
    if name is None:
        return None
    from polychrome.cli.object_names import checked_name

    try:
        return checked_name(name)
    except InvalidInput as error:
        raise click.BadParameter(str(error)) from None


def selected_namespaces(cluster_options: ClusterOptions, given: tuple[str, ...]) -> tuple[str, ...]:
    """Return the namespaces from every `-n`, before or after the command. Commas separate names."""
    names = ",".join([*given, cluster_options.namespace or ""]).split(",")
    return tuple(dict.fromkeys(map(check_namespace, filter(None, names))))


def _store_cluster_option(ctx: click.Context, option: click.Parameter, value: str | None) -> None:
    if value and option.name == "namespace":
        check_namespace(value)
    if value:
        setattr(ctx.ensure_object(ClusterOptions), str(option.name), value)


def _cluster_flag(*names: str, **settings: Any) -> Callable[[F], F]:
    """Declare a flag whose value goes into `ClusterOptions`, not to the command's function."""
    return click.option(*names, expose_value=False, callback=_store_cluster_option, **settings)


def login_flags(command: F) -> F:
    context = _cluster_flag("--context", metavar="NAME", help="The kubeconfig context to use.")
    kubeconfig = _cluster_flag(
        "--kubeconfig", type=click.Path(), help="The kubeconfig file to use."
    )
    return context(kubeconfig(command))


def namespace_flag(meaning: str) -> Callable[[F], F]:
    return _cluster_flag("-n", "--namespace", metavar="NAME", help=meaning)


def cluster_flags(command: F) -> F:
    namespace: Callable[[F], F] = namespace_flag(
        "The namespace. Default: the kubeconfig context's namespace."
    )
    return namespace(login_flags(command))


def env_flag(*names: str, **settings: Any) -> Callable[[F], F]:
    """Declare a flag that can also be set with a POLYCHROME_* environment variable."""
    flag = next(name for name in names if name.startswith("--"))
    variable = "POLYCHROME_" + flag.removeprefix("--").replace("-", "_").upper()
    return click.option(*names, envvar=variable, show_envvar=True, show_default=True, **settings)


def check_ledger_url(ctx: click.Context, option: click.Parameter, url: str | None) -> str | None:
    """Refuse a database password on the command line, where other users could see it."""
    explicit = ctx.get_parameter_source(str(option.name)) == ParameterSource.COMMANDLINE
    if url and explicit and re.search(r"^postgres(ql)?://[^/]*:[^/]*@|[?&]password=", url):
        raise click.BadParameter("`ps` would show its password. Set POLYCHROME_LEDGER instead.")
    return url


def with_group_flags(ctx: click.Context, flags: dict[str, Any]) -> dict[str, Any]:
    """Return a subcommand's flags, using its group's value for each flag that it was not given."""
    group = ctx.parent or ctx
    for name in group.params.keys() - flags.keys():
        if group.get_parameter_source(name) == ParameterSource.COMMANDLINE:
            raise click.UsageError(f"--{name} does not go with `{ctx.info_name}`. Leave it out.")
    explicit = {
        name for name in flags if ctx.get_parameter_source(name) == ParameterSource.COMMANDLINE
    }
    return {
        name: value if name in explicit else group.params.get(name) or value
        for name, value in flags.items()
    }


def stacked(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    """Combine decorators into one, as if they were written above a function in this order."""

    def apply(command: F) -> F:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def output_flag(*extra: str) -> Callable[[F], F]:
    formats = click.Choice([*extra, "json", "yaml"])
    return click.option(
        "-o", "--output", type=formats, help="The output format. Default: human-readable text."
    )


def parse_duration(_: click.Context, option: click.Parameter, text: str | None) -> float | None:
    """Convert a duration such as `30s` to seconds."""
    import durationpy

    if text is None:
        return None
    with suppress(durationpy.DurationError, OverflowError):
        if 0 <= (seconds := durationpy.from_str(text).total_seconds()) < _MAX_DURATION_SECONDS:
            return float(seconds)
    raise click.BadParameter("give a duration with a unit, such as 30s or 2m.")


def timeout_flag(command: F) -> F:
    return click.option(
        "--timeout",
        metavar="DURATION",
        callback=parse_duration,
        help="How long to wait for the operator. Default: 15s, plus the time that a check may"
        " take.",
    )(command)


def wait_flags(command: F) -> F:
    wait = click.option(
        "--wait/--no-wait",
        default=True,
        help="Wait for the operator to act on the change. Default: wait.",
    )
    return wait(timeout_flag(command))


def features_flag(default: str) -> Callable[[F], F]:
    return click.option(
        "--features",
        metavar="LIST",
        callback=_parse_features,
        help="All that is served besides the tools: any of instructions, prompts and resources,"
        f" with commas between them, or none. Default: {default}.",
    )


def _parse_features(
    _: click.Context, __: click.Parameter, given: str | None
) -> tuple[str, ...] | None:
    if given is None:
        return None
    from polychrome.api.fields import FEATURES

    names = {each.strip().capitalize() for each in given.split(",")}
    if names != {"None"} and not names.issubset(FEATURES):
        raise click.BadParameter("give any of instructions, prompts and resources, or else none.")
    return tuple(each for each in FEATURES if each in names)


def complete_service(ctx: click.Context, _: click.Parameter, prefix: str) -> list[str]:
    from polychrome.cli.cluster_client import service_names

    return [
        name for name in service_names(ctx.ensure_object(ClusterOptions)) if name.startswith(prefix)
    ]


def service_argument(name: str = "name", **settings: Any) -> Callable[[F], F]:
    return click.argument(name, shell_complete=complete_service, **settings)


def examples(*lines: str) -> str:
    """Format example commands for the end of `--help`. The `\\b` stops click from wrapping them."""
    return "\b\nExamples:\n" + "\n".join(f"  {line}" for line in lines)


def gateway_url_flag(command: F) -> F:
    option: Callable[[F], F] = env_flag(
        "--gateway",
        metavar="URL",
        help="The gateway's URL, such as http://127.0.0.1:8081. If you call as yourself, the"
        " default is your latest login's.",
    )
    return option(command)


def gateway_flags(command: F) -> F:
    options: Callable[[F], F] = stacked(
        gateway_url_flag,
        click.option(
            "--service-account",
            metavar="NAME",
            callback=check_object_name,
            help="Authenticate as this ServiceAccount. Your kubeconfig is used to request its"
            " token.",
        ),
        env_flag(
            "--token-file",
            type=click.Path(),
            help="Authenticate with the token in this file. Default: the token in"
            " POLYCHROME_TOKEN, or else your login.",
        ),
        cluster_flags,
    )
    return options(command)


def pop_gateway_options(flags: dict[str, Any]) -> GatewayOptions:
    """Remove the values of `gateway_flags` from `flags`, and return them."""
    url, account, file = (flags.pop(name) for name in ("gateway", "service_account", "token_file"))
    return GatewayOptions(url, account, file)


def ledger_flags(command: F) -> F:
    option: Callable[[F], F] = env_flag(
        "--ledger",
        metavar="URL",
        callback=check_ledger_url,
        help="Read this ledger database directly, instead of through a gateway.",
    )
    return option(gateway_flags(command))


def select_ledger_or_gateway(ctx: click.Context, flags: dict[str, Any]) -> dict[str, Any]:
    """Require a ledger or a gateway. An explicit `--gateway` overrides POLYCHROME_LEDGER."""
    explicit = {
        name
        for each in (ctx, ctx.parent or ctx)
        for name in ("gateway", "ledger")
        if each.get_parameter_source(name) == ParameterSource.COMMANDLINE
    }
    if not (flags["ledger"] or flags["gateway"] or has_login()):
        raise click.UsageError("Name the ledger with --ledger, or a gateway with --gateway.")
    return flags | {"ledger": None} if explicit == {"gateway"} else flags


def has_login() -> bool:
    from polychrome.cli import logins

    return bool(logins.addresses())


def enable_flag(command: F) -> F:
    return click.option(
        "--enable",
        multiple=True,
        metavar="NAME",
        shell_complete=complete_service,
        help="Include this service's tools. May be repeated.",
    )(command)


def scope_flags(command: F) -> F:
    """Declare the flags that select the services and the conversation."""
    options: Callable[[F], F] = stacked(
        enable_flag,
        click.option(
            "--service",
            metavar="NAME",
            shell_complete=complete_service,
            help="Use only this service. Tool names then have no SERVICE__ prefix.",
        ),
        click.option(
            "--conversation",
            metavar="ID",
            help="The ID of the conversation that the calls belong to.",
        ),
    )
    return options(command)
