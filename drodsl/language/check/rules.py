"""Decisions that follow rules. They count as affine in the decisions and in the outcome."""

from drodsl.base.diagnostics import error
from drodsl.base.faults import each
from drodsl.ir import expressions as ex
from drodsl.ir.model import Model, Variable
from drodsl.ir.policies import reaching, ruled, with_rules
from drodsl.ir.stages import moves_outcomes, recourse_measures
from drodsl.language.check import recourse


def require_stages(model: Model) -> None:
    """Checks the decisions that follow rules, and then the others as if the rules had been put in."""
    assert model.second_stage is not None
    table, violations = model.second_stage.table, [c.violation for c in model.second_stage.constraints]
    if following := ruled(model):
        measures = recourse_measures(model)
        recourse.require_measure(measures, following[0])
        each(recourse.require_no_inner_measure, [*(a for risk in measures for a in risk.args), *violations])
        sets = [risk.ambiguity for risk in measures if risk.ambiguity]
        each(recourse.require_one_reach, map(reaching, sets))
        moving = [own.name for own in sets if moves_outcomes(own) or own.signature.needs_marginals]
        each(lambda variable: _require_continuous(variable, moving), following)
        model, rows = with_rules(model, {variable.name: _any_rule(variable, table) for variable in following})
        each(lambda row: recourse.require_one_outcome(row.violation, table), rows.values())
        for row in rows.values() if moving else ():
            recourse.require_convex_in_values(row, moving[0])
        if model.second_stage and moving and len({r.ambiguity and r.ambiguity.name for r in measures}) > 1:
            other = model.second_stage.variables[0]
            message = f"`{other.name}` follows no rule, and recourse decisions appear under several sets"
            raise error("recourse", message, other.span, help="make it `affine`, or use one set")
    if model.second_stage:
        recourse.require_solvable(model)


def _any_rule(variable: Variable, table: str) -> ex.Expr:
    """Stands for the rule: it is affine in the decisions, and in the outcome."""
    shape, span = variable.shape, variable.span
    outcome = ex.Random(shape=(), span=span, name=variable.name, table=table, start=0)
    return ex.Add(
        shape=shape, span=span, args=(ex.Decision(shape=shape, span=span, name=variable.name), outcome)
    )


def _require_continuous(variable: Variable, moving: list[str]) -> None:
    if variable.integer and variable.is_affine:
        message = f"`{variable.name}` cannot be both integer and `affine`, since a rule gives fractions"
        help = "make it continuous, or leave `affine` out and give the samples as a scenario tree"
        raise error("recourse", message, variable.span, help=help)
    if moving:
        recourse.require_continuous(variable, moving[0])
