"""What a plan settles before anything is seen, and a model that is held to it."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from drodsl.api.comparison.simpler import with_recourse
from drodsl.base.arrays import Bools, Floats
from drodsl.data.instance import Instance
from drodsl.ir.model import Model, Variable
from drodsl.ir.policies import AffineRule, AffineRules, bounds_of, rule_expressions, with_rules
from drodsl.rewrite.policies.outcomes import Reach
from drodsl.solve.answer import Answer


def blind(variable: Variable) -> Bools:
    """The entries of a recourse decision that see nothing."""
    found = np.full(math.prod(variable.dims), variable.sight is not None)
    if variable.sight:
        found[np.r_[variable.sight.random[0], variable.sight.given[0]]] = False
    return found.reshape(variable.dims)


@dataclass(frozen=True, eq=False)
class Commitment:
    variables: Mapping[str, Floats]
    rules: AffineRules
    openings: Mapping[str, Floats]  # of other recourse decisions: the entries that see nothing, and else nan

    @classmethod
    def of(cls, answer: Answer, solved: Instance, written: Model, ruled: Collection[str]) -> Commitment:
        """`ruled` names the decisions whose rule is part of a plan. At one outcome, a rule is a constant."""
        later, rules, openings = written.second_stage, {}, {}

        def action(name: str) -> Floats:
            if name in answer.affine_rules:
                return answer.affine_rules[name].intercept
            assert later is not None
            assert answer.taken is not None
            return answer.taken()[name][..., np.argmax(solved.samples(later.table).weights)]

        for variable in later.variables if later else ():
            if (name := variable.name) in ruled:
                constant = AffineRule(action(name), np.zeros((2, 0), dtype=np.intp), np.zeros(0))
                rules[name] = answer.affine_rules.get(name, constant)
            elif (is_blind := blind(variable)).any():
                openings[name] = np.where(is_blind, action(name), np.nan)
        return cls({name: np.asarray(value) for name, value in answer.variables.items()}, rules, openings)

    def imposed(self, instance: Instance) -> Instance:
        """Fixed decisions stay variables, so that their size counts in the tolerance of each constraint."""
        instance = with_recourse(instance, lambda v: _fixed(v, self.openings.get(v.name)))
        model = instance.model
        if self.rules and (later := model.second_stage):
            reach, rules = Reach.of(instance), rule_expressions(model, self.rules)
            bounds = [
                bound for v in later.variables if v.name in rules for bound in bounds_of(v, rules[v.name])
            ]
            model, everywhere = with_rules(model, rules)
            rows = (row for constraint in (*bounds, *everywhere.values()) for row in reach.rows(constraint))
            model = replace(model, constraints=(*model.constraints, *rows))
        variables = tuple(
            v if v.hidden else replace(_fixed(v, self.variables[v.name]), integer=False)
            for v in model.variables
        )
        return replace(instance, model=replace(model, variables=variables))


def _fixed(variable: Variable, values: Floats | None) -> Variable:
    if values is None:
        return variable
    sides = ((variable.lower, -np.inf), (variable.upper, np.inf))
    lower, upper = (np.where(np.isnan(values), far if end is None else end, values) for end, far in sides)
    return replace(variable, lower=lower, upper=upper, provenance=((), ()))
