"""Finds the classifier that a model states, if it states one."""

from dataclasses import dataclass, replace
from math import prod

import numpy as np

from drodsl.base.arrays import Floats, dense
from drodsl.data.instance import Instance
from drodsl.ir import expressions as ex
from drodsl.ir.curvature import is_affine
from drodsl.ir.evaluate import Evaluator, Outcomes
from drodsl.ir.model import Model, Variable
from drodsl.ir.rewrite import nodes
from drodsl.ir.set_options import TransportBall
from drodsl.ir.sets import Ambiguity, Membership, Region
from drodsl.ui.crosscheck.classifier import Classifier, Fence
from drodsl.ui.crosscheck.margin import NoClosedForm, margin_loss
from drodsl.ui.crosscheck.probes import STEP, coefficients

_MOST_CELLS = 100_000_000  # of the samples as a dense array
_MOST_DECISIONS = 5000


@dataclass(frozen=True, eq=False)
class Match:
    """The model's optimum is scale * (the classifier's) + shift."""

    classifier: Classifier
    scale: float
    shift: float


def recognise(instance: Instance) -> Match:
    """Raises NoClosedForm, with the reason, for any other model."""
    model = instance.model
    risk, scale, shift = _objective(model)
    samples = instance.samples(risk.table)
    if samples.label is None or len(samples.label.names) != 2:
        raise NoClosedForm("the model has no label of two classes")
    variables = [variable for variable in model.variables if not variable.hidden]
    if any(variable.integer for variable in variables):
        raise NoClosedForm("the model has integer decisions")
    count, width = samples.random.shape
    if count * width > _MOST_CELLS or sum(prod(map(int, v.shape)) for v in variables) > _MOST_DECISIONS:
        raise NoClosedForm("the model is too large to recognise")
    if not width or any(arg.uses & (ex.Uses.GIVEN | ex.Uses.RISK) for arg in risk.args):
        raise NoClosedForm("the loss is not a function of the random values and the label alone")

    assert model.objective is not None
    sign = 1 if scale * model.objective.sense > 0 else -1  # sign * risk is minimised
    if risk.ambiguity is not None and risk.direction != sign:
        raise NoClosedForm("the objective is not a worst case")
    found = margin_loss(_integrand(risk, sign), variables, width)
    classifier = Classifier(
        found.loss,
        dense(samples.random),
        2.0 * samples.label.codes - 1,
        samples.weights,
        found.score,
        *_constraints(model, variables),
    )
    if risk.ambiguity is not None:
        classifier = _in_ball(classifier, risk.ambiguity, instance)
    return Match(classifier, sign * scale * found.scale, sign * scale * found.shift + shift)


def _objective(model: Model) -> tuple[ex.Risk, float, float]:
    """The one risk, and the scale and shift that make the objective of it."""
    fault = NoClosedForm("the objective is not one expected loss")
    if model.objective is None:
        raise fault
    root = model.objective.expression
    risks = [node for node in nodes([root]) if isinstance(node, ex.Risk)]
    if (
        len(risks) != 1
        or risks[0].dims
        or any(term.measure is not ex.Measure.MEAN for term in risks[0].terms)
    ):
        raise fault
    node = root
    while node is not risks[0]:
        varying = [arg for arg in node.args if arg.uses]
        if not isinstance(node, ex.Add | ex.Multiply) or len(varying) != 1:
            raise fault
        node = varying[0]
    shift, far = Evaluator(known={node: np.array([0.0, STEP])})(root).ravel()
    if far == shift:
        raise fault
    return risks[0], float(far - shift) / STEP, float(shift)


def _integrand(risk: ex.Risk, sign: int) -> ex.Expr:
    """Not the compiler's, whose mistakes would then be ours."""

    def weighted(weight: float, node: ex.Expr) -> ex.Expr:
        factor = ex.Constant(shape=(), span=node.span, value=np.array(weight, dtype=float))
        return ex.Multiply(shape=(), span=node.span, args=(factor, node))

    terms = (weighted(sign * term.weight, arg) for term, arg in zip(risk.terms, risk.args, strict=True))
    return ex.Add(shape=(), span=risk.span, args=tuple(terms))


def _constraints(model: Model, variables: list[Variable]) -> tuple[Floats, Floats]:
    """The rows, over (1, decisions), that must be nonnegative, and those that must be zero."""

    def entries(variable: Variable, end: Floats | None, default: float) -> Floats:
        return np.full([*map(int, variable.shape)], default if end is None else end).ravel()

    lower = np.concatenate([entries(v, v.lower, -np.inf) for v in variables])
    upper = np.concatenate([entries(v, v.upper, np.inf) for v in variables])
    bounds = np.block([[-lower[:, None], np.eye(lower.size)], [upper[:, None], -np.eye(upper.size)]])
    nonnegative, zero = [bounds[np.isfinite(bounds[:, 0])]], [bounds[:0]]
    for constraint in model.constraints:
        violation = constraint.violation
        if violation.uses & ~ex.Uses.DECISION or not is_affine(violation):
            raise NoClosedForm(
                f"the constraint on line {constraint.span.line} is not linear in the decisions"
            )
        if prod(violation.dims) * lower.size > _MOST_CELLS:
            raise NoClosedForm(f"the constraint on line {constraint.span.line} is too large to recognise")
        (zero if constraint.is_equality else nonnegative).append(-coefficients(violation, variables)[:, :, 0])
    return np.vstack(nonnegative), np.vstack(zero)


def _in_ball(classifier: Classifier, ambiguity: Ambiguity, instance: Instance) -> Classifier:
    options = TransportBall.find(ambiguity)
    if type(options) is not TransportBall or options.order != 1:
        raise NoClosedForm("the set is not a Wasserstein ball of order 1")
    if options.radius == 0:
        return classifier
    members = options.support.members if options.support else ()
    if members and classifier.loss == "logistic":
        raise NoClosedForm("logistic regression has none with a support")
    return replace(
        classifier,
        radius=options.radius,
        label_cost=options.label_cost,
        order=options.norm.order,
        metric=options.norm.factor,
        support=tuple(_fence(member, classifier.features, instance) for member in members),
    )


def _fence(member: Membership, features: Floats, instance: Instance) -> Fence:
    if member.region is Region.CONVEX:
        raise NoClosedForm("the support has an inequality that is not written as a cone")
    matrix = -coefficients(member.slack, (), features.shape[1])[:, 0, 1:]
    slack = Evaluator(outcomes=Outcomes(features))(member.slack).T + instance.allowances.get(member, 0.0)
    return Fence(
        matrix, np.broadcast_to(slack, (len(features), len(matrix))), member.region.value, member.order
    )
