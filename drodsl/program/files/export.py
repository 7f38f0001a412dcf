"""Checks that a format can hold the program as it stands, and writes it."""

from pathlib import Path
from typing import Any

from pyomo.common.errors import PyomoException

from drodsl.base.collector import collector_paused
from drodsl.base.diagnostics import DroError, error
from drodsl.base.files import write_together
from drodsl.program.cones import Cone
from drodsl.program.files import CONES, algebraic, cbf, format_of, paths_of
from drodsl.program.files.changes import changed_model
from drodsl.program.flat import flatten
from drodsl.program.pyomo import Written, write
from drodsl.program.pyomo.edits import changes_in
from drodsl.program.pyomo.naming import BY_POSITION, Naming
from drodsl.program.pyomo.ranges import require_faithful, require_readable_costs
from drodsl.program.scaled import Scaled

_INEXACT = "This program only approximates its model: the two optima may differ"


def export(
    path: Path,
    scaled: Scaled,
    sense: int,
    is_exact: bool,
    edited: Written | None,
    naming: Naming = BY_POSITION,
) -> None:
    """`edited` is the Pyomo model, if the user has changed it."""
    suffix, program = format_of(path), scaled.program
    if not program.variables and edited is None:
        raise error("format", "the model has no decisions, so there is no program to write")
    obstacles = {each: _obstacle(each, program.cones, edited) for each in CONES}
    if obstacles[suffix]:
        able = " or ".join(each for each, obstacle in obstacles.items() if not obstacle)
        help = f"write {able}" if able else "no format can; solve it with `solve`"
        raise error("format", f"{suffix} files cannot hold {obstacles[suffix]}", help=help)
    flat = flatten(program)
    require_faithful(scaled, flat, naming, "the file")
    if flat.cost.any() and not (edited and edited.changes().objective_changed):
        require_readable_costs(scaled.objective_scale / scaled.objective_factor)
    remarks = [] if is_exact else [_INEXACT]
    with collector_paused(ages=True):
        if suffix == ".cbf":
            texts = [cbf.contents(scaled, flat, sense, naming, remarks)]
        else:
            try:
                model = changed_model(edited) if edited else _fresh(scaled, sense, naming)
                texts = algebraic.contents(model, suffix, remarks)
            except (PyomoException, ValueError, ArithmeticError) as cause:  # of what a user has changed
                reason = " ".join(str(cause).split())
                raise error("pyomo-edit", f"the Pyomo model cannot be written: {reason}") from None
    write_together(dict(zip(paths_of(path), texts, strict=True)))


def _obstacle(suffix: str, cones: frozenset[Cone], edited: Written | None) -> str:
    if lacking := [cone.value for cone in Cone if cone in cones - CONES[suffix]]:
        return f"this program's {' and '.join(lacking)} constraints"
    if edited is None:
        return ""
    if suffix == ".cbf":
        return "the changes made to `problem.pyomo`"
    changes = changes_in(edited.model, [edited.own])  # an attached problem counts as an addition
    for other in (*changes.others, *changes.objectives[1:]):
        raise _unwritable(other.name, "transform it into constraints, or deactivate it")
    for variable in changes.deleted:
        raise _unwritable(variable.name, "fix the variable, in place of deleting it")
    if suffix != ".nl":
        for ordered in changes.ordered_sets:  # which some readers of these formats skip
            return f"the special ordered set `{ordered.name}`"
        bodies = [(c.name, c.body) for c in changes.constraints] + [
            (o.name, o.expr) for o in changes.objectives
        ]
        for name, body in bodies:
            if body.polynomial_degree() not in (0, 1, 2):
                return f"`{name}`, which is neither linear nor quadratic"
    return ""


def _unwritable(name: str, help: str) -> DroError:
    return error("pyomo-edit", f"no file can state what was done with `{name}` in the Pyomo model", help=help)


def _fresh(scaled: Scaled, sense: int, naming: Naming) -> Any:
    written = write(scaled, sense, naming)
    layout = written.own.layout
    layout.objective.expr = layout.objective_value.expr  # always in the user's units
    return written.model
