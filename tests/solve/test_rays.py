"""A fall of the objective counts only if it exceeds the round-off in the costs."""

import numpy as np
import pytest

from drodsl.program.affine import Affine
from drodsl.program.duality import with_cancelled
from drodsl.program.program import Program, Role, Rows, Variables
from drodsl.solve import rays
from drodsl.solve.request import Request


@pytest.mark.parametrize(("cancelled", "is_ray"), [(0, True), (730, True), (1.3e10, False)])
def test_a_cost_that_cancelling_has_left_makes_no_ray(cancelled, is_ray):
    x = Affine.of_slots([1])
    objective = with_cancelled(x * -2.1e-5, np.array([0, cancelled]))
    program = Program((), (Variables("x", (1,), 1, role=Role.DECISION),), (Rows("sign", x),), objective)
    assert (rays.descent(program, Request()) is not None) == is_ray
