from dataclasses import asdict
from pathlib import Path

import click

from drodsl.base.diagnostics import error
from drodsl.base.files import write_atomically
from drodsl.ui.cli import options
from drodsl.ui.cli.exits import Exit
from drodsl.ui.cli.outputs import check_outputs, program_paths
from drodsl.ui.cli.progress import working
from drodsl.ui.cli.recourse import Asked
from drodsl.ui.cli.text import as_json, say


@click.command("compile")
@options.with_inputs
@options.with_dispatch
@options.generic_option
@options.json_option
@options.program_option
@options.worst_case_option
@options.with_recourse
def command(
    inputs: options.Inputs,
    dispatch: options.Dispatch,
    generic: bool,
    wants_json: bool,
    output: Path | None,
    worst_case: Path | None,
    recourse: Asked,
) -> int:
    """Compile a model and describe it; with --solver, solve it.

    Without --solver this prints the program's class, its size and the reductions used.
    With -o FILE.lp, .mps, .nl or .cbf it writes the program for another solver.
    """
    from drodsl.display.tables import data_notes
    from drodsl.ui.cli import summary
    from drodsl.ui.cli.solving import solve_and_show

    if dispatch.solver is not None:
        return solve_and_show(inputs, dispatch, generic, wants_json, output, worst_case, recourse)
    given = {"--worst-case": worst_case, "--time-limit": dispatch.time_limit, "--option": dispatch.options}
    given |= {"--recourse": recourse.outcomes, "--actions": recourse.actions}
    for flag in filter(given.get, given):
        raise error("usage", f"{flag} needs a solve", help="add --solver NAME, or use `drodsl solve`")
    exported = program_paths(output)
    check_outputs(exported or [output], inputs.files)
    with working("compiling"):
        problem = inputs.compile(generic)
        if exported:
            problem.write(exported[0])
    fields = {
        "class": problem.program.kind,
        "size": asdict(problem.size),
        "reductions": dict(problem.reductions),
        "exact": problem.exact,
        "messages": data_notes(problem),
    }
    if output and not exported:
        write_atomically(output, as_json(fields) + "\n")
    say(*[as_json(fields)] if wants_json else summary.program(problem))
    return Exit.SOLVED
