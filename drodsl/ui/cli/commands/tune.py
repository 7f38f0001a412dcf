import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from drodsl.base import files
from drodsl.ui.cli import options
from drodsl.ui.cli.exits import Exit
from drodsl.ui.cli.outputs import check_outputs, require_pictures
from drodsl.ui.cli.progress import bar, working
from drodsl.ui.cli.text import save_json, show


@click.command("tune")
@options.with_inputs
@options.pairs(
    "--grid",
    "grid",
    "NAME=VALUES",
    "Try these: a list 0.1,0.2, a log range LOW:HIGH:COUNT, or auto. By default, the radius is auto.",
)
@options.split_options
@options.score_option
@options.threshold_options
@options.by_option
@click.option("--worst-group", is_flag=True, help="Choose by the worst group's score, not the mean.")
@click.option(
    "--reliability",
    type=float,
    metavar="SHARE",
    help="Pick the smallest radius whose promise holds on this share of the splits.",
)
@options.with_solver_options
@options.worker_options
@click.option("--checkpoint", type=options.FILE, metavar="DIR", help="Keep finished solves in this folder.")
@click.option(
    "--scores", type=options.FILE, metavar="FILE.csv", help="Write each setting's score on each split."
)
@click.option("--plot", type=options.FILE, metavar="FILE", help="Draw the scores, as .png, .svg or .pdf.")
@options.save_option
@options.json_option
@options.output_option
def command(
    inputs: options.Inputs,
    solver: options.SolverOptions,
    grid: dict[str, str],
    checkpoint: Path | None,
    scores: Path | None,
    plot: Path | None,
    save: Path | None,
    wants_json: bool,
    output: Path | None,
    **how: Any,
) -> int:
    """Choose params by their score on held-out rows.

    An interrupted run resumes when the same command is given again.
    """
    check_outputs([output, scores, plot, save], inputs.files)
    if plot:
        require_pictures(plot)
    with working("reading") as tell:
        tuning = inputs.model.tune(
            grid,
            inputs.data,
            inputs.params,
            **solver.keywords,
            **how,
            checkpoint=checkpoint or _cache_folder(),
            progress=lambda done, total: tell(bar(done, total)),
        )
    fields, result = tuning.to_dict(), tuning.result
    is_solved = result is not None and result.status.is_solved
    if save and not is_solved:
        fields["messages"].append(f"{save} was not written, since there is no solved winner")
    try:
        save_json(fields, output)
        if scores:
            files.write_csv(tuning.scores, scores)
        if save and result is not None and is_solved:
            result.save(save)
        if plot:
            from drodsl import pictures

            pictures.save(pictures.scores(tuning), plot)
    finally:  # a full disk must not cost the answer
        show(fields, [repr(replace(tuning, messages=tuple(fields["messages"])))], wants_json)
    if checkpoint is None and tuning.checkpoint:
        tuning.checkpoint.unlink(missing_ok=True)
    return Exit.SOLVED if is_solved else Exit.NOT_SOLVED


def _cache_folder() -> Path | None:
    """The folder for checkpoints, or None if it cannot be written. A run then works but cannot resume."""
    try:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "drodsl")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except (OSError, RuntimeError):
        return None
    return folder if os.access(folder, os.W_OK) else None
