"""A number that remembers its params computes exactly as a float does."""

import operator
import pickle

import numpy as np
import pytest

from drodsl.base.provenance import Factor, provenance_of, traced
from support import compiled

P = traced(0.37, (Factor("p", 0.37),))


@pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv", "pow"])
@pytest.mark.parametrize("other", [3, 1.91, np.float64(1.91), np.array([1.91, 2.3])], ids=repr)
def test_arithmetic_is_that_of_a_float(name, other):
    operation = getattr(operator, name)
    assert np.array_equal(operation(P, other), operation(0.37, other))
    assert np.array_equal(operation(other, P), operation(other, 0.37))


def test_numpy_still_divides_by_zero():
    with np.errstate(divide="ignore"):
        assert P / np.float64(0) == np.inf


def test_provenance_survives_pickling():
    assert provenance_of(pickle.loads(pickle.dumps(1 - P))) == (Factor("p", 1 - 0.37, 1, -1),)


def test_repeated_squaring_stays_small():
    lets = "".join(f"let p{k + 1} = p{k} * p{k}\n" for k in range(80))
    assert compiled(f"param p0 = 1\n{lets}var a >= 2\nminimize p80 * a").solve().objective == pytest.approx(2)
