"""The lower bound holds whatever the multipliers are."""

from dataclasses import replace

import numpy as np
import pytest

from drodsl.program import registry
from drodsl.program.duality import into_dual_cone
from drodsl.program.solver import Settings
from solvers.cases import CASES
from support import proved_bound

CONTINUOUS = [name for name, make in CASES.items() if not make().program.has_integers]


@pytest.mark.parametrize("name", CONTINUOUS)
def test_wrong_multipliers_never_prove_too_much(name):
    case, rng = CASES[name](), np.random.default_rng(0)
    program = case.program
    solution = registry.find("clarabel").solve(program, Settings())
    for noise in np.repeat([1e-6, 1e-2, 1, 100], 3):
        wrong = [y + noise * rng.normal(size=y.shape) for y in solution.multipliers]
        assert proved_bound(program, replace(solution, multipliers=wrong)) <= case.optimum + 1e-11
    zeros = [np.zeros_like(y) for y in solution.multipliers]
    origin = [np.zeros_like(z) for z in solution.values]
    assert proved_bound(program, replace(solution, values=origin, multipliers=zeros)) <= case.optimum + 1e-11
    for rows, y in zip(program.rows, solution.multipliers, strict=True):
        assert into_dual_cone(rows, y) == pytest.approx(y, abs=1e-7)
