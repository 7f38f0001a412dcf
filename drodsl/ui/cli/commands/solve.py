from typing import Any

import click

from drodsl.ui.cli import options


@click.command("solve")
@options.with_inputs
@options.with_solver_options
@options.generic_option
@options.cluster_option
@options.json_option
@options.program_option
@options.worst_case_option
@options.tables_option
@options.save_option
@options.with_recourse
def command(**given: Any) -> int:
    """Solve a model, with the solver that suits it best."""
    from drodsl.ui.cli.solving import solve_and_show

    return solve_and_show(**given)
