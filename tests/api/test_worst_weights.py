import runpy
from pathlib import Path

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest

import drodsl
from drodsl import DroError, worst_weights

SETS = [("kl", 0.13), ("kl", 1.7), ("chi2", 0.07), ("chi2", 3.3), ("tv", 0.23), ("subpopulation", 0.31)]


def member(kind, size, q, p, total=1):
    """The conditions for q / total to lie in the set around p."""
    return {
        "kl": lambda: cp.sum(cp.rel_entr(q, total * p)) <= size * total,
        "chi2": lambda: cp.norm(cp.multiply(q - total * p, p**-0.5)) <= size**0.5 * total,
        "tv": lambda: cp.norm1(q - total * p) <= 2 * size * total,
        "subpopulation": lambda: q * size <= total * p,
    }[kind]()


def assert_solves_the_primal(found, losses, q, conditions):
    best = cp.Problem(cp.Maximize(losses @ q), [cp.sum(q) == 1, *conditions]).solve(cp.CLARABEL)
    assert found @ losses == pytest.approx(best, abs=2e-6)
    q.value = found
    assert found.sum() == pytest.approx(1, abs=1e-14)
    assert max(np.max(each.violation()) for each in conditions) < 1e-12


def sample(seed, count=23):
    """With ties, at the top too, and rows without weight, one of which has the largest loss."""
    generator = np.random.default_rng(seed)
    losses, weights = generator.normal(size=count).round(1) * 1.37, generator.random(count) + 0.05
    losses[:3], weights[[0, 5]] = losses.max() + np.array([9, 0.3, 0.3]), 0
    return losses, weights


@pytest.mark.parametrize(("kind", "size"), [*SETS, ("kl", 9), ("chi2", 500), ("tv", 0.97), ("tv", 2)])
def test_the_weights_solve_the_primal_problem(kind, size):
    for seed in range(2):
        losses, weights = sample(seed)
        found, has = worst_weights(losses, f"{kind}({size})", weights=7 * weights), weights > 0
        q = cp.Variable(has.sum(), nonneg=True)
        conditions = [member(kind, size, q, weights[has] / weights.sum())]
        assert_solves_the_primal(found[has], losses[has], q, conditions)
        assert not found[~has].any()
        assert found[1] / weights[1] == pytest.approx(found[2] / weights[2])


@pytest.mark.parametrize("within", [None, SETS[0], SETS[3], SETS[4], SETS[5]])
@pytest.mark.parametrize("shares", [None, SETS[0], SETS[2], SETS[5]])
def test_composed_sets_solve_the_primal_problem(within, shares):
    losses, weights = sample(3)
    groups = np.array(["gone", *np.resize(["b", "a", "c", "a"], losses.size - 1)])
    written = [f"{name} = {s[0]}({s[1]})" for name, s in (("within", within), ("shares", shares)) if s]
    found, has = worst_weights(losses, f"groups({', '.join(written)})", groups, weights), weights > 0
    p, q = weights[has] / weights.sum(), cp.Variable(has.sum(), nonneg=True)
    rows = groups[has] == np.array(["a", "b", "c"])[:, None]
    conditions = [member(*shares, rows @ q, rows @ p)] if shares else []
    for own in rows:
        around, total = p[own] / p[own].sum(), cp.sum(q[own])
        conditions.append(member(*within, q[own], around, total) if within else q[own] == total * around)
    assert_solves_the_primal(found[has], losses[has], q, conditions)


def test_a_plain_set_shifts_weight_among_the_groups():
    found = worst_weights([1, 5, 2, 2.5], "tv(0.1)", groups=pd.Series(["x", "x", 3, 3]))
    assert found == pytest.approx([0.3, 0.3, 0.2, 0.2])


@pytest.mark.parametrize(("kind", "size"), SETS)
def test_the_size_of_the_losses_does_not_matter(kind, size):
    losses, text = np.random.default_rng(1).integers(-40, 40, 50) / 41, f"{kind}({size})"
    expected = worst_weights(losses, text)
    for changed in (losses * 1.7e308, losses * 1e-300, losses * 41 + 2.0**50):
        assert worst_weights(changed, text) == pytest.approx(expected, abs=1e-12)
    assert worst_weights(np.full(4, -3.3), text) == pytest.approx(np.full(4, 0.25))
    beside = [worst_weights([*losses, -far], text, weights=[1] * 50 + [0.1]) for far in (1e9, 1e250)]
    assert beside[0] == pytest.approx(beside[1], abs=1e-7)
    assert worst_weights([0.0], text) == [1]


@pytest.mark.parametrize("kind", ["kl", "chi2"])
def test_the_divergence_is_the_radius_at_any_scale(kind):
    generator = np.random.default_rng(2)
    for _ in range(300):
        losses = generator.normal(size=30) * np.exp(generator.normal(size=30) * generator.choice([0, 3, 20]))
        p = np.exp(generator.normal(size=30) * generator.choice([0, 1, 8]))
        p, radius = p / p.sum(), 10 ** generator.uniform(-9, 1.5)
        q, top = worst_weights(losses, f"{kind}({float(radius):.0e})", weights=p), p[losses.argmax()]
        reached = q[q > 0] @ np.log(q / p, where=q > 0, out=q * 0)[q > 0], ((q - p) ** 2 / p).sum()
        most = -np.log(top) if kind == "kl" else 1 / top - 1
        assert reached[kind == "chi2"] == pytest.approx(min(float(f"{radius:.0e}"), most), rel=1e-5)
        assert (np.diff((q / p)[losses.argsort()]) >= -1e-12).all()


@pytest.mark.parametrize("text", ["kl(0)", "chi2(0)", "tv(0)", "subpopulation(1)"])
def test_the_least_set_keeps_the_weights(text):
    losses, weights = sample(4)
    assert worst_weights(losses, text, weights=weights) == pytest.approx(weights / weights.sum(), abs=1e-15)


def test_a_model_has_the_same_worst_case():
    generator = np.random.default_rng(5)
    frame = pd.DataFrame({"x": generator.normal(size=40), "g": generator.integers(3, size=40)})
    options = "within = chi2(0.4), shares = kl(1 / 20)"
    text = f'data t = "t.csv"\nrandom x = t[x]\nvar w\nambiguity P = groups(t[g], {options})\n'
    result = drodsl.loads(text + "minimize worst(P) E[abs(x - w)]").compile(frame).solve()
    losses = (frame.x - result["w"]).abs()
    assert worst_weights(losses, f"groups({options})", frame.g) @ losses == pytest.approx(result.objective)


def test_the_boosting_example_trades_the_mean_for_the_worst_group():
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "robust_boosting.py"))
    plain, balanced, robust = example["experiment"](0, 1000, 0.3).values()
    assert robust[1] < balanced[1] < plain[1]
    assert robust[0] > plain[0]


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (([1, np.nan], "kl(1)"), "row 1 has nan"),
        (([], "kl(1)"), "an entry for each row"),
        (([[1, 2]], "kl(1)"), "an entry for each row"),
        (([1, 2], "kl(-1)"), "not negative"),
        (([1, 2], "kl"), "needs the option `radius`"),
        (([1, 2], "chi(1)"), "did you mean `chi2`"),
        ((np.ma.array([1, 2], mask=[0, 1]), "kl(1)"), "row 1 has nan"),
        (([1, 2], 0.1), "must be text"),
        (([1, 2], "kl(E[x])"), "must be numbers"),
        (([1, 2], "wasserstein(1)"), "needs more than"),
        (([1, 2], "mmd(0.1, 1)"), "needs more than"),
        (([1, 2], "groups"), "needs the rows' groups"),
        (([1, 2], "groups", [1]), "there are 2 rows"),
        (([1, 2], "groups", ["a", None]), "row 1 has no group"),
        (([1, 2], "kl(1)", None, [1]), "1 weights for 2 losses"),
        (([1, 2], "kl(1)", None, [1, -1]), "negative"),
        (([1, 2], "kl(1)", None, [0, 0]), "positive"),
    ],
)
def test_bad_input_is_named(arguments, reason):
    with pytest.raises(DroError, match=reason):
        worst_weights(*arguments)
