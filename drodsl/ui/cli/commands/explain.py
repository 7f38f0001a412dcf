from pathlib import Path

import click

from drodsl.base.files import write_atomically
from drodsl.ui.cli import options
from drodsl.ui.cli.outputs import check_outputs
from drodsl.ui.cli.progress import working
from drodsl.ui.cli.text import say

_BY_SUFFIX = {".md": "markdown", ".tex": "latex"}


@click.command("explain")
@options.with_inputs
@options.generic_option
@click.option(
    "--format",
    type=click.Choice(["text", "markdown", "latex"]),
    help="By default text, unless FILE ends in .md or .tex.",
)
@click.option("-o", "--output", type=options.FILE, metavar="FILE", help="Write to this file instead.")
def command(inputs: options.Inputs, generic: bool, format: str | None, output: Path | None) -> None:
    """Show a model and its program as mathematics.

    This prints the model, its conventions, the reductions used, and the program that is solved.
    """
    check_outputs([output], inputs.files)
    suffix = output.suffix.casefold() if output else ""
    with working("compiling"):
        text = inputs.compile(generic).explain(format or _BY_SUFFIX.get(suffix, "text"))
    if output:
        write_atomically(output, text)
    else:
        say(text.removesuffix("\n"))
