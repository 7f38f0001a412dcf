"""Solves a model and writes the answer, for `solve` and `compile --solver`."""

from dataclasses import replace
from math import isfinite
from pathlib import Path
from typing import Any

from drodsl.api.problem import Problem
from drodsl.api.result import Result
from drodsl.base import files
from drodsl.base.diagnostics import DroError, error
from drodsl.display import sheets
from drodsl.display.noise import without_noise
from drodsl.display.tables import solution_lines
from drodsl.ir.rewrite import optimised, worst_cases
from drodsl.solve.worst_case import WorstCase
from drodsl.ui.cli.exits import Exit
from drodsl.ui.cli.options import Inputs, SolverOptions
from drodsl.ui.cli.outputs import check_outputs, program_paths
from drodsl.ui.cli.progress import working
from drodsl.ui.cli.recourse import RecourseFiles
from drodsl.ui.cli.text import as_json, save_json, say

_CHEAP_CELLS = 200_000  # for data up to this size, the worst case is summarised by default


def solve_and_show(
    inputs: Inputs,
    solver: SolverOptions,
    generic: bool,
    wants_json: bool,
    output: Path | None,
    worst_case: Path | None,
    recourse: RecourseFiles,
    tables: Path | None,
    save: Path | None = None,
    cluster: str | None = None,
) -> Exit:
    exported = program_paths(output)
    model, read = inputs.model.ir, [*inputs.files, *filter(None, [recourse.outcomes])]
    sheet_files = sheets.table_files(model, tables) if tables else []
    # A folder that is not there yet is checked as a new file would be.
    targets = sheet_files if tables and tables.is_dir() else [tables]
    check_outputs(
        [*exported, None if exported else output, worst_case, recourse.actions, save, *targets], read
    )
    recourse.check(model)
    if worst_case and not worst_cases([*optimised(model), *model.reports.values()]):
        message = "--worst-case has nothing to write: the model uses no ambiguity set with several members"
        raise error("usage", message, help="put `worst(P)` before an `E` or a `CVaR`")
    whole = {"--generic": generic, "--worst-case": worst_case, "writing the program": exported}
    for what in (what for what, is_asked in whole.items() if is_asked and cluster):
        raise error("distributed", f"{what} needs all the rows in one process", help="leave out --cluster")
    found, fault = None, None
    with working("compiling") as tell:
        problem = inputs.compile(generic, cluster)
        if exported:
            problem.write(exported[0])
        tell("solving")
        result = solver.solve(problem, tell)
        if worst_case or (not wants_json and solver.time_limit is None and _is_cheap(problem, result)):
            tell("finding the worst case")
            try:
                found = next(iter(result.worst_cases.values()), None)
            except DroError as failure:
                fault = failure

    # The records of a million entries take a while, so they are made only for those who read them.
    fields: dict[str, Any] = result.to_dict() if wants_json or output else {"messages": list(result.messages)}
    if worst_case:
        fields["worst_case"] = found and _fields(found)
        if found is None:
            reason = fault.diagnostics[0].message if fault else f"the status is `{result.status}`"
            fields["messages"].append(f"{worst_case} was not written: {reason}")
    for path in filter(None, [save, tables] if result.certificate is None else []):
        fields["messages"].append(f"{path} was not written: the status is `{result.status}`")
    # These files do not show the status to their reader, so an unfinished solve only makes new ones.
    answers = [save, worst_case, recourse.actions]
    is_unfinished = result.certificate is not None and not result.status.is_solved
    kept = [path for path in answers if is_unfinished and path and files.has_content(path)]
    kept += [tables] if tables and is_unfinished and any(map(files.has_content, sheet_files)) else []
    fields["messages"] += [f"{path} was not replaced: the status is `{result.status}`" for path in kept]
    if recourse.actions in kept:
        recourse = replace(recourse, actions=None)
    # The answer is written and shown even if a disk is full, or an outcome has no recourse.
    actions: list[str] = []
    try:
        try:
            if save and save not in kept and result.certificate is not None:
                result.save(save)
            if (taken := recourse.found(result, fields["messages"])) is not None:
                actions = recourse.answer(taken, fields)
        finally:
            save_json(fields, None if exported else output)
        if tables and tables not in kept and result.certificate is not None:
            later = {} if taken is None else sheets.action_tables(problem.instance.model, taken)
            sheets.write_tables(problem.instance.model, result.tables() | later, tables, read)
        if worst_case and found and worst_case not in kept:
            files.write_csv(found.atoms, worst_case)
    finally:
        if wants_json:
            say(as_json(fields))
        else:
            say(*solution_lines(without_noise(problem, result), fields["messages"], found), *actions)
    is_complete = result.status.is_solved and (found or not worst_case)
    return Exit.SOLVED if is_complete else Exit.NOT_SOLVED


def _is_cheap(problem: Problem, result: Result) -> bool:
    if any(table.distributed for table in problem.instance.tables.values()):
        return False
    cells = sum(table.count * (table.random.shape[1] + 1) for table in problem.instance.sampled.values())
    cells += sum(len(chances) ** 2 for chances in result.criticality.values())
    return result.status.is_solved and cells <= _CHEAP_CELLS


def _fields(found: WorstCase) -> dict[str, Any]:
    figures = ("value", "moved_mass", "mean_distance", "flipped_mass", "flipped_rows", "reweighted_mass")
    return {
        "summary": found.summary,
        "atoms": len(found.atoms),
        **{name: value if isfinite(value := getattr(found, name)) else None for name in figures},
    }
