from pathlib import Path
from typing import Any

import click

from drodsl.base import files
from drodsl.ui.cli import options
from drodsl.ui.cli.exits import Exit
from drodsl.ui.cli.outputs import check_outputs, require_pictures
from drodsl.ui.cli.progress import bar, working
from drodsl.ui.cli.text import save_json, show


@click.command("backtest")
@options.with_inputs
@options.time_options
@click.option("--folds", type=int, metavar="K", help="Test only the last K blocks.")
@click.option("--loss", metavar="NAME", help="The `let` that is a row's loss, or -NAME for a gain.")
@options.with_solver_options
@options.worker_options
@click.option("--scores", type=options.FILE, metavar="FILE.csv", help="Write each refit, with its decisions.")
@click.option("--losses", type=options.FILE, metavar="FILE.csv", help="Write each period's loss.")
@click.option("--plot", type=options.FILE, metavar="FILE", help="Draw the losses, as .png, .svg or .pdf.")
@options.json_option
@options.output_option
def command(
    inputs: options.Inputs,
    solver: options.SolverOptions,
    scores: Path | None,
    losses: Path | None,
    plot: Path | None,
    wants_json: bool,
    output: Path | None,
    **how: Any,
) -> int:
    """Refit along time, and set what was realised against what was promised.

    The same is done for the plain model, which trusts the samples.
    """
    check_outputs([output, scores, losses, plot], inputs.files)
    if plot:
        require_pictures(plot)
    with working("reading") as tell:
        found = inputs.model.backtest(
            inputs.data,
            inputs.params,
            **solver.keywords,
            **how,
            progress=lambda *done: tell(bar(*done)),
        )
    fields = found.to_dict()
    try:
        save_json(fields, output)
        if scores:
            own = found.decisions.rename(columns={name: f"{name} (decision)" for name in found.refits})
            files.write_csv(found.refits.join(own, ["plan", "refit"]) if own.size else found.refits, scores)
        if losses:
            files.write_csv(found.losses.reset_index(allow_duplicates=True), losses)
        if plot:
            from drodsl import pictures

            pictures.save(pictures.backtest(found), plot)
    finally:  # a full disk must not cost the answer
        show(fields, [repr(found)], wants_json)
    return Exit.SOLVED if found.is_solved else Exit.NOT_SOLVED
