"""`estate sandbox`: a local control plane and the operator, left running."""

from contextlib import suppress
from pathlib import Path

import click

from estate.cli.options import Failure
from estate.sandbox.errors import SandboxError
from estate.sandbox.programs import KUBERNETES, Programs

_FOLDER = click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path)


@click.command()
@click.argument("folder", metavar="[DIR]", type=_FOLDER, required=False)
@click.option("--path", default=".", help="What to render inside DIR, such as overlays/dev.")
@click.option("--binaries", type=_FOLDER, help="A folder of programs to use instead of fetching them.")
@click.option("--k8s", metavar="VERSION", help=f"The Kubernetes version: {', '.join(KUBERNETES)}. Default: the last.")
def sandbox(folder: Path | None, path: str, binaries: Path | None, k8s: str | None) -> None:
    """Run a local control plane and the operator until Ctrl-C.

    With DIR, its manifests are kept applied as an Estate, and edits are picked up. Your own kubeconfig is neither
    read nor changed. There are no nodes, so pods stay Pending.
    """
    from estate.cli.actions import sandbox as action

    if path != "." and not (folder and (folder / path).exists()):
        raise click.BadParameter(f"{path} is not in DIR", param_hint="--path")
    try:
        with suppress(KeyboardInterrupt):
            action.run(Programs.from_environment(binaries, k8s), folder, path)
    except SandboxError as error:
        raise Failure(str(error)) from error
    click.echo("\nThe sandbox is gone.")
