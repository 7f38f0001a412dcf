import itertools
import pickle

import numpy as np
import pytest
from scipy.optimize import minimize, minimize_scalar
from scipy.special import logsumexp, softmax

import drodsl
from support import compiled, frame, optimum, solved

HEAD = """data train = "train.csv"
random x = train[except y]
label y = train[y]
var W[classes(y), len(x)]
var b[classes(y)]
let s = W @ x + b
"""


def three_classes(rows=36, width=2, classes=3, seed=0):
    rng = np.random.default_rng(seed)
    y = np.arange(rows) % classes
    return rng.normal(size=(rows, width)) + 0.5 * rng.normal(size=(classes, width))[y], y


X, Y = three_classes()
TABLE = frame(X, y=Y)


def model(ambiguity, loss="cross_entropy(s, y)", penalty=""):
    return f"{HEAD}ambiguity P = {ambiguity}\nminimize worst(P) E[{loss}]{penalty}"


def losses(v):
    """Of each sample under each label. The last class's scores are 0."""
    scores = np.c_[X @ v[:4].reshape(2, 2).T + v[4:6], np.zeros(len(X))]
    return logsumexp(scores, axis=1)[:, None] - scores


def least(value, start, constraints=()):
    found = minimize(
        value, start, method="SLSQP", constraints=constraints, tol=1e-12, options={"maxiter": 500}
    )
    return found.fun


@pytest.mark.parametrize(("norm", "dual", "cost"), [("l2", 2, np.inf), ("l1", np.inf, 1e9), ("l2", 2, 0.83)])
@pytest.mark.parametrize("solver", ["clarabel", "block"])
def test_a_ball_against_its_dual_by_hand(norm, dual, cost, solver):
    def rows(v):
        slopes = np.vstack([v[:4].reshape(2, 2), [0, 0]])
        gaps = [a - b for a, b in itertools.permutations(slopes, 2)]
        steep = np.linalg.norm(gaps, axis=1) if dual == 2 else np.ravel(gaps)
        flipped = v[7:, None] - losses(v) + cost * v[6] * (Y[:, None] != range(3)) if cost < 9 else []
        return np.r_[v[6] - steep, v[7:] - losses(v)[range(36), Y], np.ravel(flipped)]

    start = np.r_[0.1, 0.2, -0.3, 0.1, 0, 0, 1, np.full(36, 3)]
    expected = least(lambda v: 0.037 * v[6] + v[7:].mean(), start, {"type": "ineq", "fun": rows})
    result = optimum(model(f"wasserstein(0.037, {norm}, {cost if cost < 9 else 'inf'})"), TABLE, solver)
    assert result.objective == pytest.approx(expected, rel=1e-5)
    assert result.objective > 1.03 * least(lambda v: losses(v)[range(36), Y].mean(), np.zeros(6))


def worst_under_kl(own):
    return minimize_scalar(lambda t: t * (0.07 + logsumexp(own / t, b=1 / 36)), bounds=(0.01, 99)).fun


@pytest.mark.parametrize(
    ("ambiguity", "worst"),
    [
        ("kl(0.07)", worst_under_kl),
        ("chi2(0.07)", lambda own: own.mean() + np.sqrt(0.07 * own.var())),
        ("subpopulation(0.75)", lambda own: np.sort(own)[9:].mean()),
        ("tv(1 / 18)", lambda own: (np.sort(own)[2:].sum() + 2 * own.max()) / 36),
        ("groups(train[y])", lambda own: max(own[k::3].mean() for k in range(3))),
    ],
)
def test_the_sets_that_shift_weight(ambiguity, worst):
    result = optimum(model(ambiguity), TABLE)
    found = np.r_[(result["W"][:2] - result["W"][2]).ravel(), result["b"][:2] - result["b"][2]]

    def value(v):
        return worst(losses(v)[range(36), Y])

    assert result.objective == pytest.approx(value(found), rel=1e-5)
    assert result.objective < minimize(value, found, method="Nelder-Mead").fun * (1 + 1e-5)


@pytest.mark.parametrize(
    "loss",
    [
        "cross_entropy(s, y)",
        "logsumexp(W @ x + b) - (W @ x + b)[y]",
        "-s[y] + log(sum(exp(s)))",
        "logsumexp(s[k] for k in 0..2) - s[y]",
    ],
)
def test_every_spelling_predicts_probabilities(tmp_path, loss):
    result = optimum(model("wasserstein(0.037)", loss), TABLE)
    assert result.objective == pytest.approx(
        optimum(model("wasserstein(0.037)"), TABLE, generic=True).objective
    )
    pickle.loads(pickle.dumps(result)).save(tmp_path / "fit.json")
    found = drodsl.load_fit(tmp_path / "fit.json").predict(TABLE)
    expected = softmax(X @ result["W"].T + result["b"], axis=1)
    np.testing.assert_allclose(found.filter(like="probability"), expected)
    assert found["prediction"].tolist() == expected.argmax(axis=1).tolist()


def test_scores_over_a_set_in_another_order():
    names = np.array(["ash", "elm", "oak"])
    text = model("kl(0.07)").replace("var W", 'set Woods = ["oak", "ash", "elm"]\nvar W')
    found = optimum(text.replace("classes(y)", "Woods"), frame(X, y=names[Y])).predict(TABLE)
    expected = optimum(model("kl(0.07)"), TABLE).predict(TABLE)
    np.testing.assert_allclose(
        found.filter(like="probability"), expected.filter(like="probability"), atol=1e-3
    )


def test_groups_of_unequal_size_and_large_arguments():
    text = """set Days = 1..7
    param c[t in Days] = 800 + t / 3
    var u[Days] >= 0
    minimize sum(logsumexp(u[k] + c[k] for k in Days if k <= t) for t in Days)"""
    assert optimum(text).objective == pytest.approx(np.logaddexp.accumulate(800 + np.arange(1, 8) / 3).sum())


def test_a_support_that_binds_gives_an_upper_bound():
    text = model("wasserstein(0.037, support = B)").replace(
        "ambiguity", "support B { -4 <= x <= 4 }\nambiguity"
    )
    result = solved(text, TABLE)
    assert not result.exact
    assert result.objective == pytest.approx(optimum(model("wasserstein(0.037)"), TABLE).objective)


@pytest.mark.parametrize("ambiguity", ["wasserstein(0.1, order = 2)", "wasserstein(0.1, order = inf)"])
def test_other_orders_are_refused(ambiguity):
    with pytest.raises(
        drodsl.DroError, match=r"(?s)several scores at once.*goes with `wasserstein` of order 1"
    ):
        compiled(model(ambiguity), TABLE)


@pytest.mark.parametrize(("ambiguity", "gaps"), [("kl(0)", [0, 0, 30]), ("chi2(0.1)", [-30, 0, 30])])
def test_separable_classes_have_no_optimum(ambiguity, gaps):
    table = frame(X + np.array(gaps)[Y, None], y=Y)
    assert compiled(model(ambiguity), table).solve().status == "unattained"
    optimum(model(ambiguity, penalty=" + 0.01 * sum(W^2)"), table)


@pytest.mark.parametrize(("miss", "status"), [(-0.003, "infeasible"), (0.003, "optimal")])
def test_a_bound_that_only_the_curvature_breaks(miss, status):
    """The least logsumexp of three numbers is their mean plus log(3), where their maximum is the mean."""
    text = f"""var x[3]
    minimize x[0]
    subject to {{ soft: logsumexp(x) <= {0.7 + np.log(3) + miss}; top: x <= 9; level: mean(x) >= 0.7 }}"""
    result = compiled(text).solve()
    assert result.status == status
    assert miss > 0 or result.messages == ("`soft` (line 3) and `level` (line 3) cannot hold together",)


def test_no_fit_is_better_than_the_best():
    text = model("wasserstein(0.037)")
    head, risk = text.split("minimize")
    table = TABLE.sample(400, replace=True, random_state=0)
    rows = f"fit: {risk.strip()} <= {0.99 * optimum(text, table).objective}; spare: b <= 50"
    result = compiled(f"{head}minimize l1(W)\nsubject to {{ {rows} }}", table).solve()
    assert result.status == "infeasible"
    assert "`fit`" in result.messages[-1] and "`spare`" not in result.messages[-1]


@pytest.mark.parametrize(("rows", "offset"), [(90, 731.0), (90, 2100.0), (90, 1.7e6), (3400, 731.0)])
def test_an_offset_in_a_column_changes_nothing(rows, offset):
    """The mean of the own class's score is summed before centring, which leaves round-off in the costs."""
    rng = np.random.default_rng(0)
    y = rng.choice(3, rows, p=[0.17, 0.33, 0.5])
    x = rng.normal(size=(rows, 3)) + 0.83 * np.cos(np.outer(y, [1.1, 2.3, 3.1]))
    text = model("wasserstein(radius = 0.043, norm = l2)")
    plain, moved = (optimum(text, frame(x + np.array([0, each, 0]), y=y)) for each in (0, offset))
    assert moved.objective == pytest.approx(plain.objective, rel=1e-6)


@pytest.mark.parametrize("changes", [0, 6])
@pytest.mark.parametrize("offset", [10.3, 1000.1, 1.1e8])
def test_nor_does_one_in_a_column_that_seldom_or_never_changes(offset, changes):
    x, y = three_classes(3900, 3)
    x[:, 0] = np.isin(np.arange(len(x)), [17, 400, 911, 1502, 2222, 3001][:changes])
    text = model("wasserstein(radius = 0.023, norm = l2)")
    tables = (frame(x + np.array([each, 0, 0]), y=y) for each in (0, offset))
    plain, moved = (compiled(text, table).solve(time_limit=5) for table in tables)
    assert moved.status == "optimal"
    assert moved.objective == pytest.approx(plain.objective, rel=1e-6)
