"""`estate run`: the operator."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import click


def _option(flag: str, *names: str, **settings: Any) -> Callable[[Callable[..., None]], Callable[..., None]]:
    variable = "ESTATE_" + flag.removeprefix("--").replace("-", "_").upper()
    return click.option(flag, *names, envvar=variable, show_envvar=True, show_default=True, **settings)


def _address(_: click.Context, __: click.Parameter, value: str) -> tuple[str, int]:
    match = re.fullmatch(r"\[?(.*?)\]?:([0-9]{1,5})", value)
    if not match or int(match[2]) > 65535:
        raise click.BadParameter("write it as HOST:PORT, such as 127.0.0.1:8080")
    return match[1] or "0.0.0.0", int(match[2])


def _split(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(part for value in values for part in value.split(",") if part))


def _namespaces(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> tuple[str, ...]:
    names = _split(context, parameter, values)
    for name in names:
        if not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", name):
            raise click.BadParameter(f"{name!r} is not the name of a namespace")
    return names


@click.command()
@_option("--kubeconfig", metavar="FILE", help="Default: $KUBECONFIG, the pod's account, or ~/.kube/config.")
@_option("--context", help="The kubeconfig's context to use.")
@_option("--listen", metavar="HOST:PORT", default="127.0.0.1:8080", callback=_address, help="For metrics and probes.")
@_option("--leader-elect", is_flag=True, help="Act only while holding a Lease, so that replicas can stand by.")
@_option("--lease-duration", type=click.IntRange(2), default=15, metavar="SECONDS", help="How long a crash blocks it.")
@_option("--namespace", "namespaces", multiple=True, metavar="NS", callback=_namespaces, help="Serve only these.")
@_option("--operator-namespace", metavar="NS", help="Default: the pod's own, or estate-system outside a cluster.")
@_option(
    "--allow-source",
    multiple=True,
    metavar="[TYPE=]HOST_GLOB",
    callback=_split,
    help="Let Estates in other namespaces reach this private or loopback host.",
)
@_option(
    "--webhook-secret-file",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Take pushes at /hooks/push, verified by the secret in this file.",
)
@_option("--cache-dir", type=click.Path(file_okay=False, path_type=Path), help="Default: ~/.cache/estate.")
@_option(
    "--watch-timeout",
    type=click.IntRange(2),
    default=120,
    metavar="SECONDS",
    help="How often a watch is renewed, and so how long a stalled one goes unnoticed.",
)
@_option("--log-format", type=click.Choice(["json", "console"]), default="json", help="How logs are written.")
@_option(
    "--log-level", type=click.Choice(["debug", "info", "warning", "error"]), default="info", help="The least told."
)
def run(
    *,
    kubeconfig: str | None,
    context: str | None,
    listen: tuple[str, int],
    leader_elect: bool,
    lease_duration: int,
    namespaces: tuple[str, ...],
    operator_namespace: str | None,
    allow_source: tuple[str, ...],
    webhook_secret_file: Path | None,
    cache_dir: Path | None,
    watch_timeout: int,
    log_format: Literal["json", "console"],
    log_level: str,
) -> None:
    """Run the operator."""
    import uvloop

    from estate.cluster.credentials import Credentials, CredentialsError
    from estate.manager import process
    from estate.manager.settings import OPERATOR_NAMESPACE, Settings
    from estate.sources.addresses import AllowRule
    from estate.telemetry import logs

    try:
        allowed = tuple(map(AllowRule.parse, allow_source))
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--allow-source") from error
    logs.configure(log_format, log_level)
    try:
        credentials = Credentials(kubeconfig, context)
        settings = Settings(
            cache_dir=(cache_dir or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "estate").expanduser())
            / "sources",
            host=listen[0],
            port=listen[1],
            operator_namespace=operator_namespace
            or (credentials.namespace if credentials.in_cluster else OPERATOR_NAMESPACE),
            namespaces=namespaces,
            allowed_sources=allowed,
            leader_elect=leader_elect,
            lease_seconds=lease_duration,
            watch_seconds=watch_timeout,
            webhook_secret_file=webhook_secret_file,
        )
        uvloop.run(process.run(credentials, settings))
    except (CredentialsError, process.CannotGoOn) as error:
        raise click.ClickException(str(error)) from error
