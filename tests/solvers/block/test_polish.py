"""The block solver's multipliers are dual feasible to round-off, on each of its paths."""

import numpy as np
import pytest

from drodsl.program.duality import into_dual_cone
from drodsl.program.products import Point
from solvers.block import programs
from solvers.block.programs import SHAPES, dual_residual, random_program
from solvers.block.test_answers import certified, large


def assert_feasible(program, **settings):
    solution = certified(program, **settings)[1]
    for rows, y in zip(program.rows, solution.multipliers, strict=True):
        np.testing.assert_allclose(into_dual_cone(rows, y), y, rtol=1e-15)
    assert dual_residual(program, solution.multipliers) <= 1e-14
    return solution


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("shape", SHAPES)
def test_whole(shape, seed):
    assert_feasible(random_program(shape, seed))


@pytest.mark.parametrize(
    ("shape", "seed"),
    [("box", 41), ("box", 62), ("newsvendor", 37), ("pieces", 3), ("multiclass", 8), ("multiclass", 129)],
)
def test_multipliers_that_must_vanish_or_are_all_noise(shape, seed):
    assert_feasible(random_program(shape, seed))


@pytest.mark.parametrize("shape", ["hinge", "logistic", "no flips", "portfolio", "multiclass"])
def test_folded_and_from_a_start(shape):
    program = large(shape)
    assert_feasible(program, start=Point(program, assert_feasible(program).values).shared)


def test_a_column_that_only_folded_samples_have():
    rng = np.random.default_rng(0)
    x = programs.features(rng, 7000, 8)
    y = programs.labels(rng, x, 1.0)
    x[:, 4:] = 0
    for column in range(4, 8):
        x[[np.flatnonzero(y == label)[column] for label in (0, 1)], column] = 1
    assert_feasible(programs.classifier(x, y, 0.0, np.inf, pieces=()))
