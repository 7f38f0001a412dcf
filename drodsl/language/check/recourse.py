"""Decisions taken after the outcome is seen: what they see, and where they may stand."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from drodsl.base.diagnostics import error
from drodsl.base.faults import each, quote
from drodsl.ir import expressions as ex
from drodsl.ir.curvature import is_probability
from drodsl.ir.model import Constraint, Model, SecondStage, Variable
from drodsl.ir.rewrite import nodes
from drodsl.ir.set_options import TransportBall
from drodsl.ir.sets import Ambiguity
from drodsl.ir.stages import first_nonlinear, holders, moves_outcomes, recourse_measures, stays_at_samples
from drodsl.ir.tables import NO_TABLE
from drodsl.ir.vector_risks import is_split
from drodsl.language.check import convexity
from drodsl.language.check.convexity import Demand
from drodsl.language.check.measures import table_name
from drodsl.language.syntax import tree

_KEEP_THE_SAMPLES = "use a plain measure or a set that only reweights, such as `kl`"


def table_seen(decision: tree.Declaration, declarations: Iterable[tree.Declaration]) -> str:
    """The table of the nearest `random` above the decision, or else of the first below."""
    randoms = [each for each in declarations if each.keyword.text == "random"]
    if not randoms:
        message = f"`{decision.name.text}` is a recourse decision, but nothing in the model is `random`"
        raise error("recourse", message, decision.span, help="declare it with `var`")
    return _table_of([randoms[0], *(each for each in randoms if each.span.start < decision.span.start)][-1])


def _table_of(random: tree.Declaration) -> str:
    return random.table.text if isinstance(random, tree.Selection) else NO_TABLE


def require_one_side(decision: ex.Recourse, declarations: Iterable[tree.Declaration]) -> None:
    """Between two `random`s it reads as a decision that knows only the first, but it would see both."""
    own = [d for d in declarations if d.keyword.text == "random" and _table_of(d) == decision.table]
    above = [each.name.text for each in own if each.span.start < decision.span.start]
    if 0 < len(above) < len(own):
        name, later = decision.name, own[len(above)].name.text
        raise error(
            "recourse",
            f"`{name}` is declared between the random values `{above[-1]}` and `{later}`",
            decision.span,
            f"a recourse decision sees the whole outcome, so it would know `{later}` too",
            f"if it may, move it below `{own[-1].name.text}`; if not, add `sees({above[-1]})`",
        )


def is_for_each_outcome(violation: ex.Expr) -> bool:
    """Whether a recourse decision stands in it outside any measure."""
    return ex.Uses.RANDOM in violation.uses and violation in holders([violation], within_measures=False)


def with_second_stage(
    model: Model, waiting: Mapping[str, str], values: Iterable[ex.Random | ex.Given | ex.Label]
) -> Model:
    """Sets apart the decisions `waiting`, each given with its table, and the constraints that hold them."""
    later = tuple(variable for variable in model.variables if variable.name in waiting)
    constraints = tuple(c for c in model.constraints if is_for_each_outcome(c.violation))
    table = waiting[later[0].name]
    for variable in later:
        if waiting[variable.name] != table:
            message = f"`{variable.name}` and `{later[0].name}` depend on the outcomes of different tables"
            help = "a recourse decision sees the table of the nearest `random` above it"
            raise error("recourse", message, variable.span, help=help)
    return replace(
        model,
        variables=tuple(variable for variable in model.variables if variable.name not in waiting),
        constraints=tuple(c for c in model.constraints if c not in constraints),
        second_stage=SecondStage(table, later, constraints, tuple(v for v in values if v.table == table)),
    )


def require_solvable(model: Model) -> None:
    """Checks where the recourse decisions stand. None of them follows a rule."""
    assert model.second_stage is not None
    later, constraints = model.second_stage.variables, model.second_stage.constraints
    table = model.second_stage.table
    violations, risks = [constraint.violation for constraint in constraints], recourse_measures(model)
    operands = [*violations, *(arg for risk in risks for arg in risk.args)]
    each(require_no_inner_measure, operands)
    each(lambda violation: require_one_outcome(violation, table), violations)
    each(_require_samples_alone, model.reports.values())
    require_measure(risks, later[0])
    if stays_at_samples(model):
        return
    moving = next(risk.ambiguity for risk in risks if risk.ambiguity and moves_outcomes(risk.ambiguity))
    each(lambda root: _require_linear(root, moving.name), operands)
    _require_one_measure(risks, moving.name)
    ambiguity = risks[0].ambiguity
    require_one_reach(moving)
    ball = TransportBall.find(ambiguity)
    if ambiguity and ambiguity.signature.moves_values and (not ball or ball.radius):
        each(lambda variable: require_continuous(variable, ambiguity.name), later)
        for constraint in constraints:
            require_convex_in_values(constraint, ambiguity.name)


def require_one_reach(ambiguity: Ambiguity) -> None:
    if not ambiguity.signature.takes_recourse:
        raise error(
            "recourse",
            f"`{ambiguity.name}` takes no `recourse`, since no one support says which values it reaches",
            ambiguity.span,
            help="write its cost with `max`; or use `moments` or a `wasserstein` ball of order 1 or 2, whose "
            "support is the same for all samples, or a set that keeps the values",
        )


def require_convex_in_values(constraint: Constraint, name: str) -> None:
    reason = f"`{name}` moves the random values, and so"
    need = f"{reason} needs {'affine sides' if constraint.is_equality else 'a convex smaller side'}"
    demand = Demand("the constraint", need, int(not constraint.is_equality), ex.Uses.RANDOM)
    convexity.require(constraint.violation, demand)
    convexity.require_biaffine(constraint.violation, reason, set())


def require_no_inner_measure(root: ex.Expr) -> None:
    holding = holders([root])
    for node in (node for node in nodes([root]) if isinstance(node, ex.Risk) and node in holding):
        message = "a measure of recourse decisions cannot appear inside another, or beside one of them"
        help = "give it a name with a `var` and a constraint of its own, and use that here"
        raise error("recourse", message, node.span, help=help)


def _require_samples_alone(report: ex.Expr) -> None:
    holding = holders([report])
    for risk in (node for node in nodes([report]) if isinstance(node, ex.Risk) and node in holding):
        if risk.ambiguity and moves_outcomes(risk.ambiguity):
            message = (
                f"a report has the recourse at the samples alone, but `{risk.ambiguity.name}` moves them"
            )
            raise error("recourse", message, risk.span, help=_KEEP_THE_SAMPLES)


def _require_linear(root: ex.Expr, name: str) -> None:
    holding = holders([root])
    if (node := first_nonlinear([root], holding)) is None:
        return
    if isinstance(node, ex.Extreme | ex.Apply):
        message = f"recourse decisions must appear linearly, since `{name}` moves the outcomes"
        help = "add a recourse decision for this value, and bound it with linear constraints"
        raise error("recourse", message, node.span, help=help)
    raise error(
        "recourse",
        f"the coefficients of recourse decisions must be constants, since `{name}` moves the outcomes",
        node.span,
        f"{quote(node.args[node.args[0] in holding].span)} is not a constant",
        f"make it a `param`, or {_KEEP_THE_SAMPLES}",
    )


def require_one_outcome(violation: ex.Expr, table: str) -> None:
    parts = nodes([violation], within_measures=False)
    for other in sorted({n.table for n in parts if isinstance(n, ex.Random | ex.Given | ex.Label)} - {table}):
        message = f"this uses {table_name(other)}, but its recourse decisions see {table_name(table)}"
        help = "a recourse decision sees the table of the nearest `random` above it"
        raise error("table", message, violation.span, help=help)
    for node in nodes([violation]):
        if isinstance(node, ex.Risk) and ex.Uses.DECISION in node.uses:
            message = "a measure of decisions cannot appear in a constraint that holds for every outcome"
            raise error("recourse", message, node.span, help="bound it by a `var`, and use that here")


def require_measure(risks: Sequence[ex.Risk], first: Variable) -> None:
    if not risks:
        raise error(
            "recourse",
            "no measure contains a recourse decision, so the model does not say which outcomes count",
            first.span,
            help=f"add the cost of `{first.name}` under `E`, `CVaR` or `worst`; its factor may be 0",
        )


def _require_one_measure(risks: Sequence[ex.Risk], name: str) -> None:
    for risk in risks:
        if is_probability(risk):
            message = f"`Prob` cannot take recourse decisions, since `{name}` moves the outcomes"
            raise error("recourse", message, risk.span, help=f"use a `CVaR`, or {_KEEP_THE_SAMPLES}")
        is_tails = risk.ambiguity is None and risk.terms[0].measure is ex.Measure.CVAR
        if risk.shape and not (is_tails or (is_split(risk) and risk.shape == (1,))):
            message = "a measure of recourse decisions must be a single number"
            raise error("recourse", message, risk.span, help="move the sum or the product inside it")
    if len(risks) > 1:
        raise error(
            "recourse",
            "recourse decisions appear in two measures, with different distributions",
            risks[1].span,
            f"the first is on line {risks[0].span.line}",
            "join them under one set, as in `worst(P) (E[cost] + CVaR[cost, 0.9])`",
        )


def require_continuous(variable: Variable, name: str) -> None:
    if variable.integer:
        raise error(
            "recourse",
            f"`{variable.name}` cannot be integer, since `{name}` moves the random values",
            variable.span,
            help=f"make it continuous, or {_KEEP_THE_SAMPLES}",
        )
