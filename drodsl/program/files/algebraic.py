"""LP, MPS and NL files, through Pyomo's writers. The model is ours to change."""

import io
import math
import re
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pyomo.environ as pyo
from pyomo.core.expr import identify_variables
from pyomo.repn.plugins.lp_writer import LPWriter
from pyomo.repn.plugins.mps import ProblemWriter_mps
from pyomo.repn.plugins.nl_writer import NLWriter

from drodsl.base.tolerances import SOLVER_FEASIBILITY
from drodsl.program.files.changes import add_free
from drodsl.program.files.names import indices, stems

_NEGATED = "The model maximises: this file minimises the negative of its objective"


def contents(model: Any, suffix: str, remarks: Iterable[str]) -> list[str]:
    """The text of each of the format's files."""
    _state_domains(model)
    model.name = "drodsl"
    labels = _Labels(model, "[,]" if suffix == ".nl" else "(_)")
    if suffix == ".nl":
        return _nl(model, labels, remarks)
    (objective,) = model.component_data_objects(pyo.Objective, active=True)
    if suffix == ".mps" and not objective.is_minimizing():
        # MPS has no maximum. Of the readers that lack the extension for one, CBC goes on and minimises.
        objective.expr, objective.sense = -objective.expr, pyo.minimize
        remarks = [*remarks, _NEGATED]
    mark, text = ("\\", _lp(model, labels)) if suffix == ".lp" else ("*", _mps(model, labels))
    return ["".join(f"{mark} {remark}\n" for remark in remarks) + text]


class _Labels:
    """Called with a variable, a constraint or an objective, as Pyomo's labelers are."""

    def __init__(self, model: Any, brackets: str) -> None:
        opener, comma, closer = list(brackets)
        components = list(
            model.component_objects((pyo.Var, pyo.Constraint, pyo.Objective, pyo.SOSConstraint))
        )
        self._labels: dict[int, str] = {}
        for component, stem in zip(components, stems([_name(c) for c in components]), strict=True):
            keys = (key if isinstance(key, tuple) else (key,) for key in component)
            for member, index in zip(component.values(), indices(keys, comma), strict=True):
                label = f"{stem}{opener}{index}{closer}" if component.is_indexed() else stem
                self._labels.setdefault(id(member), label)

    def __call__(self, member: Any) -> str:
        if id(member) not in self._labels and member.parent_block() is not None:
            raise ValueError(f"`{member.name}` belongs to another model")
        return self._labels.get(id(member), "ONE_VAR_CONSTANT")


def _name(component: Any) -> str:
    return str(component.local_name if component.parent_block() is component.model() else component.name)


def _state_domains(model: Any) -> None:
    """The writers leave out a variable that is fixed or in no row, and its bounds with it."""
    stated = model.component_data_objects((pyo.Constraint, pyo.Objective), active=True)
    used = {id(variable) for each in stated for variable in identify_variables(each.expr)}
    loose = []
    for variable in model.component_data_objects(pyo.Var, active=True):
        lower, upper = variable.bounds
        lower, upper = -math.inf if lower is None else lower, math.inf if upper is None else upper
        if variable.fixed:
            lower, upper = max(lower, pyo.value(variable)), min(upper, pyo.value(variable))
            variable.unfix()
        if variable.is_integer():
            # Readers differ on a bound that is not whole, and on one that narrows a binary.
            lower = math.ceil(lower - SOLVER_FEASIBILITY) if math.isfinite(lower) else lower
            upper = math.floor(upper + SOLVER_FEASIBILITY) if math.isfinite(upper) else upper
            variable.domain = pyo.Binary if (lower, upper) == (0, 1) else pyo.Integers
        if lower > upper:  # which makes a file invalid, where the model is only infeasible
            loose.append(variable <= upper)
            upper = math.inf
        elif id(variable) not in used and math.isfinite(lower):
            loose.append(variable >= lower)
        elif id(variable) not in used and math.isfinite(upper):
            loose.append(variable <= upper)
        variable.bounds = (lower, upper)
        variable.set_value(None)
    if loose:
        add_free(model, "domain", pyo.Constraint(range(len(loose)), rule=lambda _, k: loose[k]))


def _lp(model: Any, labels: _Labels) -> str:
    stream = io.StringIO()
    LPWriter().write(model, stream, labeler=labels)
    text = stream.getvalue().replace(" ^ 2\n", " ^2\n")  # SCIP does not read the first spelling
    # CBC takes the signs of a quadratic term for variables, and solves another program. It refuses a row
    # that names a variable twice, so the first such term is written as two halves.
    return re.sub(
        r"(?m)(?<=\[\n)(\S+)( .*\n)", lambda term: 2 * f"{float(term[1]) / 2:+}{term[2]}", text, count=1
    )


def _mps(model: Any, labels: _Labels) -> str:
    options = {"labeler": labels, "skip_objective_sense": True}
    with tempfile.TemporaryDirectory() as folder:  # this writer takes no stream
        path = Path(folder) / "program.mps"
        ProblemWriter_mps(int_marker=True)(model, str(path), lambda _: True, options)
        text = path.read_text(encoding="ascii")
    # For an integer without a bound Pyomo writes 1e21, which some readers take at its word.
    text = re.sub(r"(?m)^ LI (BOUND \S+) -10E20$", r" MI \1", text)
    return re.sub(r"(?m)^ UI (BOUND \S+) 10E20$", r" PL \1", text)


def _nl(model: Any, labels: _Labels, remarks: Iterable[str]) -> list[str]:
    stream = io.StringIO()
    options = dict.fromkeys(("scale_model", "linear_presolve", "skip_trivial_constraints"), False)
    written = NLWriter().write(model, stream, **options)
    rows = [labels(row) for row in (*written.constraints, *written.objectives)]
    columns = [labels(column) for column in written.variables]
    # This writer takes no labeler, so the header's lengths of names are filled in here.
    lines = stream.getvalue().split("\n", 9)
    lines[0] += "".join(f". {remark}" for remark in remarks)
    longest = (max(map(len, names), default=0) for names in (rows, columns))
    lines[8] = " {} {}\t# max name lengths: constraints, variables".format(*longest)
    return ["\n".join(lines), *("".join(f"{name}\n" for name in names) for names in (rows, columns))]
