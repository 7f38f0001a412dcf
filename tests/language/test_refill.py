"""`with_params` gives what a new compilation gives, and checks again only where it must."""

import numpy as np
import pytest

import drodsl
from support import PORTFOLIO, frame, returns

TABLE = frame(returns(12))
HEAD = f"param eps = 0.013\nparam k = 1.7\n{PORTFOLIO}ambiguity P = wasserstein(radius = eps)\n"
GOAL = "let risk = worst(P) E[-r @ w]\nminimize risk + k * l2(w)\nreport best = lowest(P) E[-r @ w]\n"


def test_a_new_radius_is_not_checked_again(monkeypatch):
    model = drodsl.loads(HEAD + GOAL)
    first, fresh = model.compile(TABLE), model.compile(TABLE, {"eps": 0.37})
    monkeypatch.setattr("drodsl.api.problem.check", None)
    changed = first.with_params({"eps": 0.37})
    assert changed.explain() == fresh.explain()
    result = changed.solve()
    w = result.variables["w"]
    plain, length = -TABLE.to_numpy().mean(axis=0) @ w, np.linalg.norm(w)
    assert result.objective == pytest.approx(plain + (0.37 + 1.7) * length)
    assert result.reports["best"] == pytest.approx(plain - 0.37 * length)


@pytest.mark.parametrize(
    ("more", "given"),
    [
        ("report twice = 2 * eps", {}),
        ("param twice = 2 * eps\nreport other = twice", {}),
        ("loss f(u) = eps * u\nreport other = f(3)", {}),
        ("ambiguity Q = kl(2 * eps)\nreport other = highest(Q) E[r[0]]", {}),
        ("", {"k": "3 * eps"}),
    ],
)
def test_every_other_use_of_the_param_follows_too(more, given):
    model = drodsl.loads(HEAD + GOAL + more)
    changed = model.compile(TABLE, given).with_params({"eps": 0.37})
    assert changed.explain() == model.compile(TABLE, {**given, "eps": 0.37}).explain()


@pytest.mark.parametrize(("value", "said"), [(-0.1, "not negative"), (np.nan, "not a number")])
def test_a_bad_value_is_refused(value, said):
    with pytest.raises(drodsl.DroError, match=said):
        drodsl.loads(HEAD + GOAL).compile(TABLE).with_params({"eps": value})
