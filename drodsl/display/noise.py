"""Tells a solver's noise from small values, by the units in which the program was solved."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from drodsl.base.arrays import Bools, Floats, Value
from drodsl.base.records import is_series
from drodsl.base.tolerances import GAP, SOLVER_FEASIBILITY
from drodsl.display.tables import shared_duals
from drodsl.ir.named import Named
from drodsl.rewrite.driver import Driver
from drodsl.solve.answer import Answer

_BESIDE_OTHERS, _ALONE = GAP, SOLVER_FEASIBILITY  # of an entry's own unit


def without_noise(problem: Driver, result: Answer) -> Answer:
    """The result with 0 for each decision and dual that is too small to be anything but noise."""
    if result.certificate is None:
        return result
    return replace(result, variables=_decisions(problem, result), duals=_duals(problem, result))


def _decisions(problem: Driver, result: Answer) -> dict[str, Value]:
    scaled, families = problem.scaled, problem.compiled.decisions
    units = np.abs(scaled.slot_factors) * scaled.scales[: scaled.original.slot_count]
    sizes = {}
    for variable in problem.compiled.instance.model.variables:
        if variable.name in result.variables and variable.name in families and not variable.integer:
            value = np.reshape(np.asarray(result.variables[variable.name]), variable.dims)
            unit = units[scaled.original.variables[families[variable.name]].slots].reshape(np.shape(value))
            low = -np.inf if variable.lower is None else variable.lower
            high = np.inf if variable.upper is None else variable.upper
            sizes[variable.name] = np.where((low <= 0) & (high >= 0), np.abs(value) / unit, np.inf)
    return _cleaned(result.variables, sizes)


def _duals(problem: Driver, result: Answer) -> dict[str, Value]:
    scaled, compiled = problem.scaled, problem.compiled
    factors: dict[str, list[Floats]] = {}
    for constraint, family in zip(compiled.instance.model.constraints, compiled.constraints, strict=True):
        factors.setdefault(constraint.name, []).append(scaled.row_factors[family])
    unit = scaled.objective_scale / scaled.objective_factor
    sizes = {
        name: np.abs(np.asarray(dual) / (unit * np.concatenate(factors[name]).reshape(np.shape(dual))))
        for name, dual in shared_duals(result).items()
    }
    return _cleaned(shared_duals(result), sizes, largest=1.0)


def _cleaned(
    values: Mapping[str, Value], sizes: Mapping[str, Floats], largest: float = 0.0
) -> dict[str, Value]:
    largest = max([largest, *(float(size.max(initial=0)) for size in sizes.values())])
    noise = max(_BESIDE_OTHERS * min(largest, 1.0), _ALONE)
    return {
        name: _zeroed(value, np.asarray(sizes.get(name, np.inf)) <= noise) for name, value in values.items()
    }


def _zeroed(value: Named, is_noise: Bools) -> Any:
    if is_series(value):
        return value.mask(np.broadcast_to(is_noise.ravel(), value.shape), 0.0)
    return np.where(is_noise, 0.0, value)
