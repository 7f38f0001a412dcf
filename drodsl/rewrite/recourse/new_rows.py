"""A solved model with stages over new rows, as a model of one stage that can be evaluated."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from drodsl.base.arrays import Floats
from drodsl.data.instance import Instance
from drodsl.ir import build
from drodsl.ir.stages import holders
from drodsl.ir.tree_policy import TreePolicy
from drodsl.rewrite.recourse.best import Best
from drodsl.rewrite.recourse.costs import DifferentCosts, costs_of, may_be_standard
from drodsl.rewrite.recourse.following import Follower
from drodsl.rewrite.recourse.restate import with_best_recourse
from drodsl.rewrite.recourse.taken import NoRecourse, Taken, with_actions


def with_recourse(instance: Instance, decisions: Mapping[str, Floats], policy: TreePolicy | None) -> Instance:
    """Each row takes the actions that the policy gives it. One that has none costs inf."""
    model, later = instance.model, instance.model.second_stage
    assert later is not None
    if policy is None and may_be_standard(model):
        with suppress(DifferentCosts):
            valued, chooser = with_best_recourse(instance)
            if not holders(model.reports.values()) or later.table not in instance.tables:
                return replace(instance, model=valued)
            actions = Best(chooser, decisions, instance.tables[later.table]).at_samples()
            return with_actions(replace(instance, model=replace(valued, second_stage=later)), actions)
    samples, follower = instance.tables[later.table], Follower(instance, decisions, policy)
    rows = np.flatnonzero(samples.weights)
    try:
        weighted = follower(samples.outcomes_at(rows), lambda row: samples.place(rows[row]))
    except NoRecourse as none:
        worst = {
            c.operand: build.constant(np.full(c.operand.dims, (c.sign or 1) * np.inf), c.operand.span)
            for c in costs_of(model)
        }
        noted = replace(samples, notes=(*samples.notes, none.diagnostics[0].message))
        instance = Instance(build.replaced(model, worst), {**instance.tables, later.table: noted})
        return with_actions(
            instance, {v.name: np.full((*v.dims, samples.count), np.nan) for v in later.variables}
        )
    return with_actions(instance, Taken(samples, follower, weighted)())
