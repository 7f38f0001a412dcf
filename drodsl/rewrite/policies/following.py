"""The actions of affine rules at any outcomes. A rule is followed even where it breaks a constraint."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from drodsl.base.arrays import Floats
from drodsl.data.distribution import outcomes_of
from drodsl.data.instance import Instance
from drodsl.data.samples import Samples
from drodsl.ir import build
from drodsl.ir import expressions as ex
from drodsl.ir.evaluate import Evaluator
from drodsl.ir.policies import AffineRules, bounds_of, rule_expressions, with_rules
from drodsl.ir.rewrite import nodes
from drodsl.rewrite.policies.each_sample import each_sample
from drodsl.rewrite.policies.outcomes import at_worst
from drodsl.rewrite.recourse.taken import Place, Policy


@dataclass(frozen=True, eq=False)
class RuleFollower:
    rules: Mapping[str, ex.Expr]  # of the outcome alone
    others: Policy | None  # of the decisions that follow no rule

    @property
    def values_read(self) -> list[ex.Expr]:
        own = [node for node in nodes(self.rules.values()) if isinstance(node, ex.Random | ex.Given)]
        return [*own, *(self.others.values_read if self.others else ())]

    def __call__(self, samples: Samples, place: Place) -> dict[str, Floats]:
        return self._own(samples) | (self.others(samples, place) if self.others else {})

    def taken(self, samples: Samples, others: Callable[[], Mapping[str, Floats]] | None) -> dict[str, Floats]:
        return {**self._own(samples), **(others() if others else {})}

    def _own(self, samples: Samples) -> dict[str, Floats]:
        at = Evaluator(outcomes=outcomes_of(samples))
        return {name: at(rule) + np.zeros(samples.count) for name, rule in self.rules.items()}


def with_fixed_rules(instance: Instance, rules: AffineRules) -> Instance:
    """A model to evaluate on new rows. What must hold for every outcome becomes its worst row."""
    written, expressions = instance.model, rule_expressions(instance.model, rules)
    assert written.second_stage is not None
    model, alone = with_rules(written, expressions)
    following = (each for each in written.second_stage.variables if each.name in rules)
    rows = [bound for each in following for bound in bounds_of(each, expressions[each.name])]
    table, constraints = written.second_stage.table, list(model.constraints)
    for row in (*rows, *alone.values()) if table in instance.tables else ():
        sides = [row.violation, build.times(-1, row.violation)][: 1 + row.is_equality]
        worst = at_worst(build.stack(sides), table, each_sample(row.span))
        constraints.append(replace(row, violation=worst, is_equality=False, axes=()))
    return replace(instance, model=replace(model, constraints=tuple(constraints)))
