"""A classifier's separating line under several label costs."""

import math
from collections.abc import Iterable
from typing import TypeAlias

import numpy as np
from matplotlib.axes import Axes

from drodsl.api.problem import Problem
from drodsl.ir.prediction import rule_of
from drodsl.pictures import canvas
from drodsl.pictures.canvas import FAINT, INK, marker, name, refusal
from drodsl.pictures.plane import Dashes, columns_of, draw_boundary, predicts_by_sign, score_of, values_of
from drodsl.pictures.sweep import Solve, Sweep

_Line: TypeAlias = tuple[str, dict[str, float], tuple[str, Dashes, float]]  # a label, params and a style

_ROWS = 1000
_FLIPPABLE = (0.25, 0.1, 0.05)  # by default, the shares of the labels that the radius can flip


def boundaries(
    problem: Problem,
    label_costs: Iterable[float] | str | None = None,
    *,
    solve: Solve = Problem.solve,
    axes: Axes | None = None,
) -> Axes:
    """Draws a line for each label cost, one with fixed labels (regularised) and one at radius 0 (plain).

    Args:
        problem: A classifier of two classes on two features, whose radius is a param.
        label_costs: A list, or a log range such as "0.1:1:4". By default they are the model's own, and those
            at which the radius is just enough to flip 25%, 10% and 5% of the labels.
        solve: Is called with each problem, and returns its result.
    """
    instance = problem.instance
    rule = rule_of(instance.model)
    samples = instance.tables[rule.table] if rule and predicts_by_sign(rule) else None
    if samples is None or samples.label is None or len(samples.label.names) != 2:
        raise refusal("a separating line needs a classifier of two classes that predicts by a score's sign")
    samples.require_at_hand("a picture of the rows")
    if len(columns := columns_of(samples)) != 2:
        message = f"a separating line needs two features, and the model has {len(columns):,}"
        raise refusal(message, "`worst_case` draws any number of them, against the score")
    sweep = Sweep(problem)
    lines = _settings(sweep, label_costs)
    results = [solve(problem.with_params(params)) for _, params, _ in lines]

    axes = canvas.prepared(axes)
    rows = canvas.subsample(np.flatnonzero(samples.weights), _ROWS)
    key = canvas.scatter(axes, samples, rows, values_of(samples, rows), 22)
    axes.set(xlim=axes.get_xlim(), ylim=axes.get_ylim())
    for (label, _, style), result in zip(lines, results, strict=True):
        if not result.status.is_solved:
            key.append((marker(""), f"{label}: {result.status}"))
        elif result.fit.is_zero_model(sweep.tables):
            key.append((marker(""), f"{label}: zero model"))
        else:
            score = score_of(result.fit, samples)
            line = score and draw_boundary(axes, score, *style)
            key.append((line, label) if line else (marker(""), f"{label}: out of view"))
    notes = [f"Shown: {rows.size:,} of the {samples.count:,} samples, at random."] * (samples.count > _ROWS)
    return canvas.finish(axes, [name(column) for column in columns], key, notes)


def _settings(sweep: Sweep, given: Iterable[float] | str | None) -> list[_Line]:
    radius, cost = sweep.radius, sweep.label_cost
    lines: list[_Line] = []
    if cost is None and given is not None:
        raise refusal("no param is a set's label cost", "write `param kappa = 1` and `label_cost = kappa`")
    if cost is None:
        lines.append((f"{name(radius)} = {sweep.own(radius):g}", {}, (canvas.colour(2), "-", 2.0)))
    else:
        if given is None:
            budget = sweep.own(radius) * sweep.roles[radius].factor / sweep.roles[cost].factor
            given = [sweep.own(cost), *(float(f"{budget / share:.3g}") for share in _FLIPPABLE if budget)]
        for k, value in enumerate(filter(math.isfinite, sweep.values(cost, given))):
            lines.append((f"{name(cost)} = {value:g}", {cost: value}, (canvas.colour(2 + k), "-", 2.0)))
        lines.append(("regularised", {cost: math.inf}, (INK, "--", 1.2)))
    return [*lines, ("plain", {radius: sweep.roles[radius].trusting or 0.0}, (FAINT, ":", 2.0))]
