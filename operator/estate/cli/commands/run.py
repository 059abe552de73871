"""`estate run`: the operator."""

from typing import Any

import click

from estate.manager.flags import FLAGS


@click.command(params=list(FLAGS))
def run(**flags: Any) -> None:
    """Run the operator."""
    from estate.cli.actions import run as action

    action.run(flags)
