"""`estate completion`."""

import click


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print a shell's completion script.

    \b
    source <(estate completion bash)
    """
    from click.shell_completion import get_completion_class

    if script := get_completion_class(shell):
        click.echo(script(click.get_current_context().find_root().command, {}, "estate", "_ESTATE_COMPLETE").source())
