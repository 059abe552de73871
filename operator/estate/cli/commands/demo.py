"""`estate demo`."""

import sys

import click


@click.command()
@click.option("--fast", is_flag=True, help="Do not pause for reading.")
def demo(fast: bool) -> None:
    """Take a short tour on a real local control plane.

    It needs no input, neither reads nor changes your kubeconfig, and cleans up after itself.
    """
    from estate.cli.actions import demo as action

    action.run(pause=0 if fast or not sys.stdout.isatty() else 3)
