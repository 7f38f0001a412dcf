from pathlib import Path

import click

from drodsl.cli import options
from drodsl.cli.exits import Exit
from drodsl.cli.outputs import check_outputs, require_pictures
from drodsl.cli.progress import working
from drodsl.cli.text import columns, say
from drodsl.files import write_atomically


@click.command("report")
@options.with_inputs
@options.with_dispatch
@click.option("-o", "--output", type=options.FILE, metavar="FILE.html", required=True, help="The page.")
@click.option(
    "--picture-time",
    type=click.FloatRange(min=0),
    default=30,
    show_default=True,
    metavar="SECONDS",
    help="For the further solves that some pictures need.",
)
def command(inputs: options.Inputs, dispatch: options.Dispatch, output: Path, picture_time: float) -> int:
    """Write one HTML page with a model, its answer and pictures."""
    check_outputs([output], inputs.files)
    require_pictures()
    from drodsl.report import page

    with working("compiling") as tell:
        problem = inputs.compile()
        tell("solving")
        result = dispatch.solve(problem, tell)
        tell("drawing")
        text = page(
            inputs.model,
            problem,
            result,
            data=inputs.data,
            picture_time=picture_time,
            solver=dispatch.solver,
            options=dispatch.options,
        )
    write_atomically(output, text)
    say(*columns([("status", result.status), ("page", output)]))
    return Exit.SOLVED if result.status.is_solved else Exit.NOT_SOLVED
