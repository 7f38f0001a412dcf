"""What the RSOME programs share: tables, solvers, and sets of distributions around samples."""

import time
from collections.abc import Mapping
from functools import partial
from itertools import product
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import cvxpy as cp
import ecos
import numpy as np
import pandas as pd
from rsome import E, dro, eco_solver, maxof, norm
from rsome.lp import Solution

from benchmarks.page import CHECKOUT

MODELS = CHECKOUT / "models"
Params = Mapping[str, Any]


def table(name: str, **options: Any) -> pd.DataFrame:
    return pd.read_csv(MODELS / "data" / f"{name}.csv", **options)


def numbers(name: str) -> np.ndarray:
    return table(name).select_dtypes("number").to_numpy(dtype=float)


def linear(model: Any) -> float:
    model.solve(display=False)
    return float(model.get())


def conic(model: Any) -> float:
    with patch("ecos.solve", partial(ecos.solve, verbose=False)):  # RSOME passes no option on
        model.solve(eco_solver, display=False)
    return float(model.get())


def semidefinite(model: Any) -> float:
    """RSOME passes matrix inequalities only to commercial solvers, so its program goes to Clarabel here."""
    model.solve(SimpleNamespace(solve=_on_clarabel), display=False)
    return float(model.get())


def _on_clarabel(program: Any, *_: object, **__: object) -> Solution:
    started = time.perf_counter()
    x = cp.Variable(program.linear.shape[1], bounds=[program.lb, program.ub])
    slack, is_equation = program.const - program.linear @ x, program.sense == 1
    rows = [slack[is_equation] == 0, slack[~is_equation] >= 0]
    rows += [cp.SOC(x[cone[0]], x[cone[1:]]) for cone in program.qmat]
    rows += [cp.ExpCone(x[power], x[scale], x[value]) for power, value, scale in program.xmat]
    for cone in program.lmi:
        entries = cone["linear"] @ x[: cone["linear"].shape[1]] - cone["const"].ravel()
        rows.append(cp.reshape(entries, (cone["dim"],) * 2, order="C") >> 0)
    problem = cp.Problem(cp.Minimize(program.obj.ravel() @ x), rows)
    problem.solve(cp.CLARABEL)
    return Solution("Clarabel", problem.value, x.value, problem.status, time.perf_counter() - started)


def around(samples: np.ndarray, radius: float, degree: int, low: Any, high: Any, order: float = 1) -> Any:
    """A model, its Wasserstein ball of order 1 or inf within a box, and the values that a rule may see."""
    model = dro.Model(len(samples))
    values = model.rvar(samples.shape[1])
    distance = model.rvar() if order == 1 else radius
    ball = model.ambiguity()
    box = [values >= low] + ([] if high is None else [values <= high])
    for scenario, sample in enumerate(samples):
        ball[scenario].suppset(*box, norm(values - sample, degree) <= distance)
    ball.probset(model.p == 1 / len(samples))
    if order == 1:
        ball.exptset(E(distance) <= radius)
    return model, ball, [values, distance] if order == 1 else [values]


def rule(model: Any, shape: Any, *sights: Any) -> Any:
    decision = model.dvar(shape)
    for sight in sights:
        decision.adapt(sight)
    return decision


def sum_of_maxima(base: Any, firsts: Any, seconds: Any, count: int) -> Any:
    """base + sum(max(firsts, seconds)), as one maximum of 2^count pieces, which needs no rule."""
    picks = np.array(list(product((0.0, 1.0), repeat=count)))
    return maxof(*(base + (pick * firsts + (1 - pick) * seconds).sum() for pick in picks))
