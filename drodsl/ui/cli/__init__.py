"""The command line."""

import os
import pkgutil
import sys
from collections.abc import Sequence
from importlib import import_module

import click

from drodsl.base.diagnostics import DroError, error, suggest
from drodsl.base.phrases import printable
from drodsl.ui.cli import commands
from drodsl.ui.cli.exits import Exit


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in pkgutil.iter_modules(commands.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in (known := self.list_commands(ctx)):
            is_model = cmd_name.endswith(".dro")
            hint = f"try `drodsl solve {cmd_name}`" if is_model else suggest(cmd_name, known, "commands")
            raise error("usage", f"there is no command `{cmd_name}`", help=hint)
        command: click.Command = import_module(f"{commands.__name__}.{cmd_name}").command
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="drodsl", message="drodsl %(version)s")
def drodsl() -> None:
    """A modeling language for distributionally robust optimization.

    To begin, run `drodsl examples demo`, then `drodsl solve demo/svm_iris.dro`.
    """


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs one command, and returns its exit code."""
    for descriptor, name in ((1, "stdout"), (2, "stderr")):
        if getattr(sys, name) is None:  # the caller closed it
            _discard(descriptor)
            setattr(sys, name, os.fdopen(descriptor, "w"))
    try:
        return _run(list(sys.argv[1:] if arguments is None else arguments))
    except BrokenPipeError:
        # Python flushes both streams once more on its way out.
        for stream in (sys.stdout, sys.stderr):
            _discard(stream.fileno())
        return Exit.CLOSED_PIPE
    except BaseException as raised:
        if not _is_interrupt(raised):
            raise
        click.echo("interrupted", err=True)
        return Exit.INTERRUPTED


def _run(arguments: list[str]) -> int:
    try:
        with drodsl.make_context("drodsl", arguments or ["--help"]) as context:
            return int(drodsl.invoke(context) or Exit.SOLVED)
    except click.exceptions.Exit as finished:
        return finished.exit_code
    except click.UsageError as misuse:
        path = misuse.ctx.command_path if misuse.ctx else "drodsl"
        fault = error("usage", printable(misuse.format_message()), help=f"see `{path} --help`")
    except MemoryError:
        advice = "use fewer samples or columns, leave out --generic, or let `drodsl solve` choose the solver"
        fault = error("memory", "there is not enough memory for this model", help=advice)
    except DroError as refused:
        fault = refused
    click.echo(str(fault), err=True)
    return Exit.BAD_INPUT


def _discard(descriptor: int) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)


def _is_interrupt(raised: BaseException | None) -> bool:
    """An extension module that is interrupted while it loads raises ImportError instead."""
    return raised is not None and (isinstance(raised, KeyboardInterrupt) or _is_interrupt(raised.__context__))
