"""Every solver call is under a time limit while compiling, and under the user's while solving."""

import pytest

from drodsl.base import limits
from drodsl.program import registry
from drodsl.program.solver import Solution, Status
from support import PORTFOLIO, SOLVERS, compiled, returns

# With the l1 norm, the worst mean of one column lies a radius below the samples' mean.
MODEL = f"""{PORTFOLIO}ambiguity P = wasserstein(radius = 0.0037, norm = l1)
maximize sum(w)
subject to {{ sum(w) <= 1 + lowest(P) E[r[1]] }}
report spread = highest(P) E[abs(r @ w)]"""
OPTIMUM = 1 + returns()[:, 1].mean() - 0.0037


@pytest.fixture
def time_limits(monkeypatch):
    seen = []
    for kind in {type(registry.find(name)) for name in SOLVERS}:

        def spy(self, program, settings, solve=kind.solve):
            seen.append(settings.time_limit)
            if settings.time_limit is not None and settings.time_limit < 0.01:
                return Solution(Status.LIMIT)
            return solve(self, program, settings)

        monkeypatch.setattr(kind, "solve", spy)
    return seen


def test_side_problems_have_the_limit_in_force(time_limits):
    problem = compiled(MODEL, returns())
    assert time_limits and None not in time_limits
    time_limits.clear()
    assert problem.solve(time_limit=377).objective == pytest.approx(OPTIMUM)
    assert len(time_limits) > 1 and all(300 < seconds <= 377 for seconds in time_limits)


def test_a_constant_that_compiling_had_no_time_for_is_left_to_the_solve(monkeypatch, time_limits):
    monkeypatch.setattr(limits, "COMPILE_SOLVER_SECONDS", 0)
    problem = compiled(MODEL, returns())
    late = problem.solve(time_limit=1e-9)
    assert (late.status, late.objective) == ("limit", None)
    assert "time limit" in late.messages[-1]
    result = problem.solve()
    assert result.status == "optimal" and result.objective == pytest.approx(OPTIMUM)
