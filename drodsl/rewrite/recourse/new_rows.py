"""A solved model with stages over new rows, as a model of one stage that can be evaluated."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from drodsl.base.arrays import Floats
from drodsl.data.instance import Instance
from drodsl.ir import build
from drodsl.ir.expressions import Expr
from drodsl.ir.stages import holders
from drodsl.ir.tables import NO_TABLE
from drodsl.ir.tree_policy import TreePolicy
from drodsl.rewrite.recourse.best import Best
from drodsl.rewrite.recourse.costs import Cost, DifferentCosts, costs_of, may_be_standard
from drodsl.rewrite.recourse.following import Follower
from drodsl.rewrite.recourse.restate import with_best_recourse
from drodsl.rewrite.recourse.taken import NoRecourse, Taken, with_actions, without_reports


def with_recourse(instance: Instance, decisions: Mapping[str, Floats], policy: TreePolicy | None) -> Instance:
    """Each row takes the actions that the policy gives it.

    If some row has none it costs inf, and the reports that use actions are left out.
    """
    model, later = instance.model, instance.model.second_stage
    assert later is not None
    if later.table not in instance.tables and later.table != NO_TABLE:  # only another table's rows are wanted
        return instance
    samples = instance.samples(later.table)
    rows = np.flatnonzero(samples.weights)
    if policy is None and may_be_standard(model):
        with suppress(DifferentCosts):
            valued, chooser = with_best_recourse(instance)
            instance = replace(instance, model=valued)
            if not holders(model.reports.values()):
                return instance
            actions = Best(chooser, decisions, samples).at_samples()
            if any(np.isnan(values[..., rows]).any() for values in actions.values()):
                return without_reports(instance)
            return with_actions(replace(instance, model=replace(valued, second_stage=later)), actions)
    follower = Follower(instance, decisions, policy)
    try:
        weighted = follower(samples.outcomes_at(rows), lambda row: samples.place(rows[row]))
    except NoRecourse as none:
        worst = {cost.operand: _at_its_worst(cost) for cost in costs_of(model)}
        noted = replace(samples, notes=(*samples.notes, none.diagnostics[0].message))
        model = replace(build.replaced(model, worst), second_stage=None)
        return without_reports(Instance(model, {**instance.tables, later.table: noted}))
    return with_actions(instance, Taken(samples, follower, weighted)())


def _at_its_worst(cost: Cost) -> Expr:
    return build.constant(np.full(cost.operand.dims, (cost.sign or 1) * np.inf), cost.operand.span)
