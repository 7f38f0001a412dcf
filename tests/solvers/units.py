"""One small program, seen in the user's units of any size."""

from dataclasses import replace

import numpy as np

from drodsl.program.affine import Affine
from drodsl.program.builder import Builder
from drodsl.program.cones import Cone
from drodsl.program.program import Role
from drodsl.program.scaled import Scaled


def in_units(unit=1.0, shift=0.0, factor=1.0):
    """Minimise |v - (1, 2)| + |c - 5| with v >= 0 and `cap`: v0 + v1 <= 2. The optimum is 1 / sqrt(2),
    at v = (0.5, 1.5). The user sees w = unit v, b = c - shift v0, and the objective over `factor`."""
    builder = Builder()
    v, c = builder.variables("w", 2, role=Role.DECISION), builder.variables("b", role=Role.DECISION)
    t, s = builder.variables("t"), builder.variables("s")
    builder.bound("w_lower", v)
    builder.constrain("cap", 2 - v.sum(), origin=0)
    builder.constrain("distance", Affine.stack([t, v - [1, 2]]), Cone.SECOND_ORDER, 3)
    builder.constrain("sides", Affine.stack([s - c + 5, s + c - 5]))
    program = builder.build(t + s)
    slots = Affine.stack([Affine.constant([1.0]), unit * v, c - shift * v.take([0]), t, s])
    return replace(Scaled.identity(program), slots=slots, objective_factor=factor)


OPTIMUM = 1 / np.sqrt(2)
