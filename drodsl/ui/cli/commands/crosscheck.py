from dataclasses import asdict

import click

from drodsl.base.phrases import number
from drodsl.display.lines import columns, notes
from drodsl.ui.cli import options
from drodsl.ui.cli.exits import Exit
from drodsl.ui.cli.progress import working
from drodsl.ui.cli.text import show

_VERDICTS = {
    "agree": "the answers agree",
    "differ": "the answers DIFFER",
    "undecided": "undecided, since a solve did not finish or is not exact",
}


@click.command("crosscheck")
@options.with_inputs
@options.with_solver_options
@options.json_option
def command(inputs: options.Inputs, solver: options.SolverOptions, wants_json: bool) -> int:
    """Solve a model in independent ways, and compare.

    The ways are the generic program, the reduced one and, for an SVM or logistic regression, a closed
    form written without the compiler. The exit code is 1 unless they agree.
    """
    from drodsl.ui.crosscheck.comparison import compare

    with working("compiling") as tell:
        generic, reduced = inputs.compile(generic=True), inputs.compile()
        tell("solving")
        found = compare(generic, reduced, lambda problem: solver.solve(problem, tell), solver.time_limit)
    rows = [("program", "status", "objective", "variables", "solver", "time")]
    for run in found.runs:
        method = run.method if run.variables is not None else f"{run.method}: {found.closed_form}"
        objective = "" if run.objective is None else number(run.objective, 9)
        variables = "" if run.variables is None else f"{run.variables:,}"
        rows.append((method, run.status, objective, variables, run.solver, f"{run.seconds:.2f} s"))
    spread = "" if found.difference is None else f" (relative difference {found.difference:.1g})"
    lines = [*columns(rows, right=[3, 5]), "", _VERDICTS[found.verdict] + spread]
    lines += notes(found.messages)
    show(asdict(found), lines, wants_json)
    return Exit.SOLVED if found.verdict == "agree" else Exit.NOT_SOLVED
