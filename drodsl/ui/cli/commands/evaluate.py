from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from drodsl.ui.cli import options
from drodsl.ui.cli.exits import Exit
from drodsl.ui.cli.outputs import check_outputs
from drodsl.ui.cli.progress import bar, working
from drodsl.ui.cli.text import save_json, show


@click.command("evaluate")
@options.new_data_options
@options.by_option
@options.score_option
@options.threshold_options
@options.split_options
@options.set_option
@options.with_solver_options
@options.worker_options
@options.json_option
@options.output_option
def command(path: Path, wants_json: bool, output: Path | None, **rest: Any) -> int:
    """Test a saved fit on new rows, or a model on splits of its rows.

    FIT comes from `drodsl solve MODEL --save FIT`. It is scored as it is, also for each group with --by, or
    for each stretch of time with --window. A MODEL.dro in its place is solved anew for each split.
    """
    run = _on_splits if path.suffix.casefold() == ".dro" else _on_new_rows
    fields, lines, is_solved = run(path, output, **rest)
    try:
        save_json(fields, output)
    finally:  # a full disk must not cost the answer
        show(fields, lines, wants_json)
    return Exit.SOLVED if is_solved else Exit.NOT_SOLVED


def _on_new_rows(
    path: Path, output: Path | None, file: Path | None, data: dict[str, str], score: str, **how: Any
) -> tuple[dict[str, Any], list[str], bool]:
    how |= how.pop("solver").keywords
    by = how.pop("by") or how.pop("split_by")
    asked = {"by": by} | {name: how.pop(name) for name in ("window", "date", "threshold", "positive")}
    cluster = options.cluster_of(how.pop("cluster"))
    if unused := [each.opts[0] for each in command.params if how.get(each.name or "")]:
        raise click.UsageError(f"a fit is not trained again, so {unused[0]} needs the model in its place")
    given = options.new_data_of(path, file, data)
    check_outputs([output], given.files)
    found = given.fit.evaluate(given.data, score=score, cluster=cluster, **asked)
    return found.to_dict(), found.lines(score), True


def _on_splits(
    path: Path,
    output: Path | None,
    file: Path | None,
    data: dict[str, str],
    params: dict[str, str],
    solver: options.SolverOptions,
    **how: Any,
) -> tuple[dict[str, Any], list[str], bool]:
    inputs = options.inputs_of(path, params, data)
    if file and (data or len(inputs.model.ir.tables) != 1):
        raise click.UsageError("say which table the rows are for, with --data NAME=FILE")
    inputs = replace(inputs, data=dict.fromkeys(inputs.model.ir.tables, str(file))) if file else inputs
    check_outputs([output], inputs.files)
    with working("reading") as tell:
        found = inputs.model.evaluate(
            inputs.data, params, **solver.keywords, **how, progress=lambda *done: tell(bar(*done))
        )
    return found.to_dict(), [repr(found)], found.is_solved
