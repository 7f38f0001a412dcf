"""One affine rule for all outcomes, for a bare support or a set that does not start from the samples."""

from dataclasses import replace

import numpy as np

from drodsl.base import limits
from drodsl.base.arrays import Floats, Ints
from drodsl.base.diagnostics import error
from drodsl.data.instance import Instance
from drodsl.ir import build
from drodsl.ir import expressions as ex
from drodsl.ir.model import Constraint, Model, Variable
from drodsl.rewrite.recourse import pieces
from drodsl.rewrite.recourse.stage import Stage


def with_one_rule(instance: Instance, stage: Stage, risk: ex.Risk) -> tuple[Model, ex.Expr]:
    """y = intercept + slope @ outcome, whose rows hold at every point. With the cost of that y."""
    assert risk.ambiguity is not None
    model, span, (height, entries) = instance.model, stage.span, stage.matrix.shape
    if stage.offset.uses & (ex.Uses.GIVEN | ex.Uses.LABEL):
        message = (
            f"under `{risk.ambiguity.name}`, constraints on recourse cannot use `given` values or labels"
        )
        raise error("recourse", message, span, help="declare them `random`, or use `wasserstein`")
    if height > limits.RISK_ENTRIES:
        message = f"the second stage has {height:,} rows, and affine rules take {limits.RISK_ENTRIES:,}"
        raise error("limit", message, span)
    width = instance.samples(stage.table).random.shape[1]
    intercept, slope = (
        Variable(next(build.free_names(model, name)), shape, span)
        for name, shape in (("rule_intercept", (entries,)), ("rule_slope", (entries, width)))
    )
    outcome = ex.Random(shape=(width,), span=span, name="outcome", table=stage.table, start=0)

    def weighted(columns: Ints, weights: Floats) -> ex.Expr:
        rates = build.take(build.decision(slope), columns[:, None] * width + np.arange(width))
        actions = build.add(build.take(build.decision(intercept), columns), build.dot(rates, outcome))
        return build.dot(build.constant(weights, span), actions)

    model = replace(model, variables=(*model.variables, intercept, slope))
    for k, condition in enumerate(stage.conditions):
        rows = []
        for entry, row in enumerate(np.flatnonzero(stage.owners == k)):
            terms, violation = stage.matrix[[row]], build.take(condition.offset, entry)
            if terms.nnz:
                violation = build.add(violation, weighted(terms.indices.astype(np.intp), terms.data))
            rows += [violation, build.scale(-1, violation)][: 1 + condition.is_equality]
        worst = build.stack([pieces.at_worst_point(row, stage, risk.ambiguity) for row in rows])
        name = next(build.free_names(model, f"{condition.name}_rule"))
        constraint = Constraint(name, False, worst, False, condition.span)
        model = replace(model, constraints=(*model.constraints, constraint))
    return model, weighted(np.arange(entries), stage.cost)
