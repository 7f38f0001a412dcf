from dataclasses import asdict
from pathlib import Path

import click

from drodsl.base.diagnostics import error
from drodsl.display.lines import columns, notes, paragraphs
from drodsl.ui.cli import options
from drodsl.ui.cli.exits import Exit
from drodsl.ui.cli.outputs import check_outputs, program_paths
from drodsl.ui.cli.progress import working
from drodsl.ui.cli.recourse import RecourseFiles
from drodsl.ui.cli.text import save_json, show


@click.command("compile")
@options.with_inputs
@options.with_solver_options
@options.generic_option
@options.json_option
@options.program_option
@options.worst_case_option
@options.tables_option
@options.with_recourse
def command(
    inputs: options.Inputs,
    solver: options.SolverOptions,
    generic: bool,
    wants_json: bool,
    output: Path | None,
    worst_case: Path | None,
    recourse: RecourseFiles,
    tables: Path | None,
) -> int:
    """Compile a model and describe it; with --solver, solve it.

    Without --solver this prints the program's class, its size and the reductions used.
    With -o FILE.lp, .mps, .nl or .cbf it writes the program for another solver.
    """
    from drodsl.display.tables import data_notes, program_facts
    from drodsl.ui.cli.solving import solve_and_show

    if solver.name is not None:
        return solve_and_show(inputs, solver, generic, wants_json, output, worst_case, recourse, tables)
    given = {"--worst-case": worst_case, "--time-limit": solver.time_limit, "--option": solver.options}
    given |= {"--recourse": recourse.outcomes, "--actions": recourse.actions, "--tables": tables}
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
    save_json(fields, None if exported else output)
    show(fields, paragraphs(columns(program_facts(problem)), notes(data_notes(problem))), wants_json)
    return Exit.SOLVED
