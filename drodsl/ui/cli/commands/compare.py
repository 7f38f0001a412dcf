from pathlib import Path

import click

from drodsl.ui.cli import options
from drodsl.ui.cli.exits import Exit
from drodsl.ui.cli.outputs import check_outputs
from drodsl.ui.cli.progress import working
from drodsl.ui.cli.text import save_json, show


@click.command("compare")
@options.with_inputs
@options.with_solver_options
@options.json_option
@options.output_option
def command(
    inputs: options.Inputs, solver: options.SolverOptions, wants_json: bool, output: Path | None
) -> int:
    """Show what robustness buys, and what it costs.

    The model is solved as written, on the samples alone and at the mean outcome. Each plan is then judged on
    the samples and in the worst case. The time limit is for all of that.
    """
    check_outputs([output], inputs.files)
    with working("compiling") as tell:
        problem = inputs.compile()
        found = problem.compare(
            solver.name, time_limit=solver.time_limit, options=solver.options, progress=tell
        )
    fields = found.to_dict() if wants_json or output else {}
    try:
        save_json(fields, output)
    finally:  # a full disk must not cost the answer
        show(fields, [repr(found)], wants_json)
    return Exit.SOLVED if found.is_complete else Exit.NOT_SOLVED
