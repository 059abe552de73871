"""The `estate` command. A subcommand's module is imported when it is asked for, and keeps its heavy imports inside."""

import gc
import importlib
import os
import sys
import traceback
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import click

from estate.cli.options import ERROR, cluster_options
from estate.client.where import Where

# By heading of the help: each command, and its module in commands/.
SECTIONS = {
    "Try it": {"demo": "demo", "sandbox": "sandbox"},
    "Set up": {"install": "install", "check": "checkup", "create": "create", "run": "run", "completion": "completion"},
    "Move over": {"migrate": "migrate"},
    "Look": dict.fromkeys(("get", "status", "tree", "who"), "query") | {"history": "revisions", "ui": "ui"},
    "Check a change": dict.fromkeys(("lint", "plan"), "lint_and_plan") | {"diff": "diff"},
    "Steer": dict.fromkeys(("approve", "reconcile", "suspend", "resume", "release"), "control")
    | {"rollback": "revisions", "notify": "notify"},
    "Extend": {"ducks": "ducks"},
}
_MODULES = {name: module for section in SECTIONS.values() for name, module in section.items()}
_INTERRUPTED = 130


class _Lazy(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        module = importlib.import_module(f"estate.cli.commands.{_MODULES[cmd_name]}")
        command: click.Command = getattr(module, cmd_name)
        return command

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] not in _MODULES and not ctx.resilient_parsing and (near := get_close_matches(args[0], _MODULES, 1)):
            ctx.fail(f"No such command {args[0]!a}. Did you mean {near[0]}?")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, names in SECTIONS.items():
            commands = {name: command for name in names if (command := self.get_command(ctx, name))}
            with formatter.section(title):
                formatter.write_dl([(name.ljust(10), each.get_short_help_str(64)) for name, each in commands.items()])

    def main(self, *args: Any, **settings: Any) -> Any:
        gc.set_threshold(10_000)  # imports make many objects and no garbage
        if Path(sys.argv[0]).name == "kubectl-estate":
            settings.setdefault("prog_name", "kubectl estate")
        return super().main(*args, **settings)

    def invoke(self, ctx: click.Context) -> Any:
        """Click and Python would exit with 1, which a script takes for an answer."""
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit, BrokenPipeError):
            raise
        except (KeyboardInterrupt, click.Abort):
            click.echo(err=True)
            ctx.exit(_INTERRUPTED)
        except Exception:
            click.echo(f"{traceback.format_exc()}Error: this is a fault in estate itself.", err=True)
            ctx.exit(ERROR)


@click.group(cls=_Lazy, context_settings={"help_option_names": ["-h", "--help"]})
@cluster_options
@click.version_option(package_name="estate-operator")
def main(where: Where) -> None:
    """Keep Kubernetes manifests applied, see who holds a field, and delete only what is provably yours."""
    context = click.get_current_context()
    if where != Where() and context.invoked_subcommand in ("run", "demo", "sandbox"):
        raise click.UsageError(f"write the options after `{context.invoked_subcommand}`")
    if os.environ.get("NO_COLOR"):
        context.color = False


def complete_for_kubectl() -> None:
    """kubectl asks a program named kubectl_complete-estate, with the words so far."""
    from click.shell_completion import ShellComplete

    *words, unfinished = sys.argv[1:] or [""]
    found = ShellComplete(main, {}, "estate", "").get_completions(words, unfinished)
    plain = [item.value for item in found if item.type == "plain"]
    click.echo("\n".join([*plain, ":4" if len(plain) == len(found) else ":0"]))  # 4 keeps file names out
