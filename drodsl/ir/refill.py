"""Gives params new values in a model that is already checked.

This is possible for a param that serves only as an option of sets, such as a radius. No shape, sign or
curvature depends on it, so checking the model again would find the same nodes.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cache

import numpy as np

from drodsl.base.provenance import Factor, traced
from drodsl.ir import expressions as ex
from drodsl.ir.build import mapped
from drodsl.ir.model import Model
from drodsl.ir.sets import Ambiguity


def refilled(model: Model, params: Mapping[str, object]) -> Model | None:
    """The model with these values, or None if it must be checked again, which also reports a bad value."""
    values: dict[str, dict[str, float]] = {}  # by set and option
    for name, value in params.items():
        if name not in model.option_params or not isinstance(value, float) or math.isnan(value):
            return None
        for ambiguity, option in model.option_params[name]:
            if next(each for each in ambiguity.signature.options if each.name == option).fault(value):
                return None
            number = traced(float(value), (Factor(name, float(value)),))
            values.setdefault(ambiguity.name, {})[option] = number

    @cache
    def new_set(old: Ambiguity) -> Ambiguity:
        parts = {name: new_set(part) for name, part in old.options.items() if isinstance(part, Ambiguity)}
        return replace(old, options={**old.options, **parts, **values.get(old.name, {})})

    @cache
    def new(node: ex.Expr) -> ex.Expr:
        if ex.Uses.RISK not in node.uses:
            return node
        args = tuple(map(new, node.args))
        if isinstance(node, ex.Risk) and node.ambiguity:
            return replace(node, args=args, ambiguity=new_set(node.ambiguity))
        return replace(node, args=args)

    return replace(
        mapped(model, new),
        params={**model.params, **{name: np.array(value, dtype=float) for name, value in params.items()}},
        lets={name: new(value) for name, value in model.lets.items()},
    )
