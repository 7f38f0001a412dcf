"""Var, Std, Cov, VaR, the root mean square and the entropic risk, alone and under sets."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize

import drodsl
from drodsl import DroError
from support import PORTFOLIO, REGRESSION, compiled, frame, linear_trend, optimum, returns

R = returns(41, 3)
DATA = {"history": frame(R)}
BUDGET = "\nsubject to { sum(w) == 1 }\n"
COVARIANCE = np.cov(R.T, bias=True)


def least(cost):
    """Over the simplex, by a search that knows nothing of cones."""
    budget = {"type": "eq", "fun": lambda w: w.sum() - 1}
    options = {"bounds": [(0, 1)] * 3, "constraints": budget, "tol": 1e-13}
    return minimize(lambda w: 100 * cost(w), np.full(3, 1 / 3), **options).fun / 100


def portfolio(objective, ambiguity="", more="", data=DATA, **options):
    declared = f"ambiguity P = {ambiguity}\n" * bool(ambiguity)
    return optimum(PORTFOLIO + more + declared + objective + BUDGET, data, **options)


def spread(x, p):
    return np.sqrt(p @ (x - p @ x) ** 2)


def test_the_statistics_have_their_textbook_values_with_weights():
    counts = np.arange(41) % 4
    rows = R.repeat(counts, axis=0)
    text = """data t = "t.csv"
    random r = t[except p]
    weight p = t[p]
    report v = Var[r + 1e6]
    report s = Std[abs(r)]
    report c = Cov[r]
    report q = VaR[r, 0.95]
    report median = VaR[r, 0.5]
    report one = Cov[r][0, 2]
    report skew = E[((r - E[r]) / Std[r])^3]"""
    result = optimum(text, {"t": frame(R, p=counts)})
    assert result["v"] == pytest.approx(rows.var(axis=0), rel=1e-7)
    assert result["s"] == pytest.approx(np.abs(rows).std(axis=0))
    assert result["c"] == pytest.approx(np.cov(rows.T, bias=True))
    assert result["one"] == pytest.approx(result["c"][0, 2])
    assert result["skew"] == pytest.approx((((rows - rows.mean(0)) / rows.std(0)) ** 3).mean(0))
    assert (result["q"] == np.sort(rows, axis=0)[56]).all()  # 57 of 60 are exactly 95%
    assert (result["median"] == np.sort(rows, axis=0)[29]).all()


@pytest.mark.parametrize("generic", [False, True])
@pytest.mark.parametrize(
    ("objective", "cost"),
    [
        ("E[-r @ w] + 7.3 * Var[r @ w]", lambda w: -(R @ w).mean() + 7.3 * (R @ w).var()),
        ("E[-r @ w] + 0.4 * sqrt(w @ Cov[r] @ w)", lambda w: -(R @ w).mean() + 0.4 * (R @ w).std()),
        ("sum(Std[r * w]^2)", lambda w: (R * w).var(axis=0).sum()),
        ("w @ inv(Cov[r]) @ w", lambda w: w @ np.linalg.solve(COVARIANCE, w)),
        ("sqrt(E[max(-r @ w, 0)^2])", lambda w: np.sqrt((np.maximum(-R @ w, 0) ** 2).mean())),
        ("log(E[exp(-30 * r @ w)]) / 30", lambda w: np.log(np.exp(-30 * R @ w).mean()) / 30),
    ],
)
def test_on_the_samples(objective, cost, generic):
    assert portfolio(f"minimize {objective}", generic=generic).objective == pytest.approx(least(cost), 1e-5)


def test_a_limit_on_the_spread_binds():
    result = portfolio("maximize E[r @ w]\nsubject to { risk: Std[r @ w] <= 0.018 }")
    assert (R @ result["w"]).std() == pytest.approx(0.018, 1e-5) and result.duals["risk"] > 0


def test_a_variance_counts_the_spread_between_classes():
    y = np.arange(41) % 3
    text = (
        'data t = "t.csv"\nrandom x = t[except y]\nlabel y = t[y]\nvar w[3]\nparam c = [0.03, -0.01, 0.08]\n'
    )
    result = optimum(text + "minimize Var[c[y] - x @ w]", {"t": frame(R, y=y)})
    errors = np.linalg.lstsq(np.c_[R, np.ones(41)], np.array([0.03, -0.01, 0.08])[y])[1]
    assert result.objective == pytest.approx(errors[0] / 41, 1e-6)


@pytest.mark.parametrize("ambiguity", ["", "wasserstein(0.004, order = 2)"])
def test_the_program_does_not_grow_with_the_table(ambiguity):
    text = f"ambiguity P = {ambiguity or 'moments()'}\nminimize {'worst(P)' * bool(ambiguity)} Var[r @ w]"
    sizes = [compiled(PORTFOLIO + text, {"history": frame(returns(rows, 3))}).size for rows in (50, 5000)]
    assert sizes[0] == sizes[1]


def worst_in_ball(w, k, power, dual):
    """By trying ways to divide the radius between a shift and a stretch."""
    angles, reach = np.linspace(0, np.pi / 2, 4001), 0.004 * np.linalg.norm(w, dual)
    return (
        -(R @ w).mean() + reach * np.cos(angles) + k * ((R @ w).std() + reach * np.sin(angles)) ** power
    ).max()


@pytest.mark.parametrize(("norm", "dual"), [("l2", 2), ("l1", np.inf), ("lp(3)", 1.5), ("twice", np.inf)])
@pytest.mark.parametrize(("measure", "k", "power"), [("Std", 1.7, 1), ("Var", 23.0, 2)])
def test_in_a_ball_of_order_two(norm, dual, measure, k, power):
    more = "norm twice(u) = l1([[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 0, 0], [0, 1, 0], [0, 0, 1]] @ u / 2)\n"
    objective = f"maximize worst(P) (E[r @ w] - {k} * {measure}[r @ w])"
    result = portfolio(objective, f"wasserstein(0.004, {norm}, order = 2)", more)
    assert -result.objective == pytest.approx(least(lambda w: worst_in_ball(w, k, power, dual)), 1e-5)
    atoms = pickle.loads(pickle.dumps(result)).worst_case
    moved, p = atoms[["x0", "x1", "x2"]].to_numpy(), atoms["weight"].to_numpy()
    gains, lengths = (
        moved @ result["w"],
        np.linalg.norm(moved - R[atoms["source"]], 1 / (1 - 1 / dual), axis=1),
    )
    assert p @ gains - k * spread(gains, p) ** power == pytest.approx(result.objective, 1e-5)
    assert np.sqrt(p @ lengths**2) == pytest.approx(0.004, 1e-6)
    wider = portfolio(objective, f"wasserstein(0.00401, {norm}, order = 2)", more)
    assert (result.objective - wider.objective) / 1e-5 == pytest.approx(result.radius_price, 1e-2)


def test_reports_under_sets_that_move_the_values():
    text = (
        PORTFOLIO
        + """param a = [0.3, -1.1, 0.6]
    ambiguity P = wasserstein(0.01, order = 2)
    ambiguity M = moments()
    ambiguity Z = wasserstein(0)
    report each = highest(P) Std[r]
    report apart = highest(P) (E[r[0]] + 2 * Std[r @ a])
    report variance = highest(P) Var[r @ a]
    report both = lowest(M) (E[r[0]] - 2 * Std[r @ a] - 5 * Var[r[1]])
    report plain = highest(Z) (E[r[0]] + Std[r[1]])"""
    )
    result, a = optimum(text, DATA), np.array([0.3, -1.1, 0.6])
    mean, std, reach = R[:, 0].mean(), (R @ a).std(), 0.01 * np.linalg.norm(a)
    assert result["each"] == pytest.approx(R.std(axis=0) + 0.01, 1e-6)
    assert result["apart"] == pytest.approx(mean + 2 * std + np.hypot(0.01, 2 * reach), 1e-6)
    assert result["variance"] == pytest.approx((std + reach) ** 2, 1e-6)
    assert result["both"] == pytest.approx(mean - 2 * std - 5 * R[:, 1].var(), 1e-6)
    assert result["plain"] == pytest.approx(mean + R[:, 1].std(), 1e-6)
    for name in ("apart", "variance", "both", "plain"):
        assert result.worst_cases[name].value == pytest.approx(result[name], 1e-5)


def test_with_known_moments_and_no_samples():
    text = f"""random r[3]
    var w[3] >= 0
    ambiguity P = moments(mean = {R.mean(0).tolist()}, covariance = {COVARIANCE.tolist()})
    minimize worst(P) (E[-r @ w] + 0.3 * Std[r @ w])"""
    result = optimum(text + BUDGET)
    assert result.objective == pytest.approx(least(lambda w: -(R @ w).mean() + 0.3 * (R @ w).std()), 1e-5)
    assert result.worst_cases["objective"].value == pytest.approx(result.objective, 1e-5)


def test_the_root_of_a_worst_squared_error_is_a_norm_penalty():
    x, t = linear_trend()
    text = REGRESSION + "ambiguity P = wasserstein(0.07, order = 2)\n"
    result = optimum(text + "minimize sqrt(worst(P) E[(t - w @ x - b)^2])", {"train": frame(x, t=t)})

    def cost(z):
        return np.sqrt(((t - x @ z[:3] - z[3]) ** 2).mean()) + 0.07 * np.linalg.norm(z[:3])

    assert result.objective == pytest.approx(minimize(cost, np.ones(4)).fun, 1e-6)
    assert result.predict(frame(x)).iloc[:, 0].to_numpy() == pytest.approx(x @ result["w"] + result["b"])


FORMS = {
    "(E[-r @ w] + 1.3 * Std[r @ w])": lambda x, q: -q @ x + 1.3 * spread(x, q),
    "(E[-r @ w] + 21 * Var[r @ w])": lambda x, q: -q @ x + 21 * spread(x, q) ** 2,
    "sqrt(E[(r @ w)^2])": lambda x, q: np.sqrt(q @ x**2),
    "log(E[exp(-20 * r @ w)])": lambda x, q: np.log(q @ np.exp(-20 * x)),
}
EVEN = np.full(9, 1 / 9)
SHIFTS = {  # each with what is not negative inside it
    "chi2(0.3)": lambda q: 0.3 - 9 * ((q - EVEN) ** 2).sum(),
    "kl(0.2)": lambda q: 0.2 - q @ np.log(9 * q),
    "subpopulation(0.4)": lambda q: EVEN / 0.4 - q,
}


@pytest.mark.parametrize(("form", "ambiguity"), list(itertools.product(FORMS, SHIFTS)))
def test_the_adversary_who_shifts_weight_uses_its_own_mean(form, ambiguity):
    result = portfolio(f"minimize worst(P) {form}", ambiguity, data={"history": frame(R[:9])})
    x, measure = R[:9] @ result["w"], FORMS[form]
    rules = [{"type": "eq", "fun": lambda q: q.sum() - 1}, {"type": "ineq", "fun": SHIFTS[ambiguity]}]
    search = minimize(
        lambda q: -100 * measure(x, q), EVEN, bounds=[(1e-12, 1)] * 9, constraints=rules, tol=1e-12
    )
    assert result.objective == pytest.approx(-search.fun / 100, 1e-5)
    atoms = result.worst_case
    assert measure(x, np.bincount(atoms["source"], atoms["weight"], 9)) == pytest.approx(
        result.objective, 1e-4
    )


@pytest.mark.parametrize(
    "ambiguity",
    ["tv(0.1)", "kl(0)", "mmd(0.1, 0.05)", "groups(history[x3])", "wasserstein(0.01, support = samples)"],
)
def test_every_other_set_that_shifts_weight(ambiguity):
    text = PORTFOLIO.replace("= history\n", "= history[except x3]\n") + f"ambiguity P = {ambiguity}\n"
    text += "minimize worst(P) (E[-r @ w] + 1.3 * Std[r @ w])" + BUDGET
    result = optimum(text, {"history": frame(R[:15], x3=np.arange(15) % 3)})
    atoms = result.worst_case
    gains, q = atoms[["x0", "x1", "x2"]].to_numpy() @ result["w"], atoms["weight"].to_numpy()
    assert -q @ gains + 1.3 * spread(gains, q) == pytest.approx(result.objective, 1e-4)


@pytest.mark.parametrize("ambiguity", ["chi2(0.2)", "subpopulation(0.5)", "kl(0.1)", "moments()"])
def test_cash_has_no_spread(ambiguity):
    data = {"history": frame(R).assign(cash=0.001)}
    result = portfolio("maximize worst(P) (E[r @ w] - 3 * Std[r @ w])", ambiguity, data=data)
    assert result.objective == pytest.approx(0.001, 1e-5)
    assert result.worst_cases["objective"].value == pytest.approx(0.001, 1e-4)


@pytest.mark.parametrize(
    ("ambiguity", "objective", "words"),
    [
        ("wasserstein(0.1)", "Std[r @ w]", "infinite; write `order = 2`"),
        ("wasserstein(0.1, order = inf)", "Var[r @ w]", "write `order = 2`"),
        ("wasserstein(0.1, order = 2, support = X)", "Var[r @ w]", "within a support"),
        ("wasserstein(price = 2)", "Var[r @ w]", "go with `wasserstein` of order 2"),
        ("wasserstein(0.1, l1, order = 2)", "(E[r[0]] + Std[r @ w])", "needs an `l2` norm"),
        ("wasserstein(0.1, order = 2)", "(Var[r @ w] + Std[r @ w])", "only one spread"),
        ("wasserstein(0.1, order = 2)", "(CVaR[r @ w, 0.9] + Std[r @ w])", "only a mean of an affine"),
        ("wasserstein(0.1, order = 2)", "Std[r @ w + r[0] * r[1]]", "only of an affine function"),
        ("wasserstein(0.1, order = 2)", "log(E[exp(r @ w)])", "only shift weight"),
        ("moments(support = X)", "Std[r @ w]", "no support"),
        ("kl(0.1)", "(E[r @ w] - Std[r @ w])", "a spread is a cost"),
        ("kl(0.1)", "VaR[r @ w, 0.9]", "`CVaR` is never below it"),
        ("kl(0.1)", "Var[abs(r @ w)]", "make it affine"),
    ],
)
def test_a_refusal_says_why_and_what_works(ambiguity, objective, words):
    with pytest.raises(DroError, match=words):
        portfolio(f"minimize worst(P) {objective}", ambiguity, "support X { -1 <= r <= 1 }\n")


@pytest.mark.parametrize(
    ("norm", "inverse"),
    [
        ("l2(u / Std[r])", np.diag(COVARIANCE.diagonal())),
        ("sqrt(sum(u^2 / Var[r]))", np.diag(COVARIANCE.diagonal())),
        ("sqrt(u @ inv(Cov[r]) @ u)", COVARIANCE),
    ],
)
def test_a_norm_in_the_units_of_the_data(norm, inverse):
    result = portfolio("minimize worst(P) E[-r @ w]", "wasserstein(0.3, cost)", f"norm cost(u) = {norm}\n")
    assert result.objective == pytest.approx(
        least(lambda w: -(R @ w).mean() + 0.3 * np.sqrt(w @ inverse @ w)), 1e-5
    )


def test_an_ellipsoid_in_the_units_of_the_data():
    more = "support X { (r - E[r]) @ inv(Cov[r]) @ (r - E[r]) <= 0.09 }\n"
    result = portfolio("minimize worst(X) (-r @ w)", more=more)
    assert result.objective == pytest.approx(least(lambda w: -(R @ w).mean() + 0.3 * (R @ w).std()), 1e-5)


@pytest.mark.parametrize("bound", ["E[abs(r - E[r])] <= 0.3 * Std[r]", "abs(E[r] - m) <= 0.3 * Std[r]"])
def test_a_statistic_can_be_one_side_of_a_bound(bound):
    text = f"param m = {R.mean(0).tolist()}\nambiguity P = moments(any, any, bounds = [{bound}])\n"
    result = optimum(PORTFOLIO + text + "report top = highest(P) E[r[1]]", DATA)
    assert result["top"] == pytest.approx(R[:, 1].mean() + 0.3 * R[:, 1].std(), 1e-6)


@pytest.mark.parametrize("objective", ["sum(w / Std[r])", "E[abs(w @ (r / Std[r]))]", "w @ inv(Cov[r]) @ w"])
def test_a_column_that_does_not_vary_is_named_as_the_cause(objective):
    with pytest.raises(DroError, match="only one value of `cash`"):
        portfolio(f"minimize {objective}", data={"history": frame(R).assign(cash=0.1)})


def test_a_fit_keeps_the_spread_of_its_training_rows(tmp_path):
    x, t = linear_trend()
    text = REGRESSION + "minimize E[(t - w @ ((x - VaR[x, 0.5]) / Std[x]) - b)^2]\nreport sd = Std[t - w @ x]"
    result = optimum(text, {"train": frame(x, t=t)})
    result.save(tmp_path / "fit.json")
    fit, new = drodsl.load_fit(tmp_path / "fit.json"), 3 * x[:7] + 1
    standard = (new - np.sort(x, axis=0)[14]) / x.std(axis=0)
    assert fit.predict(frame(new)).iloc[:, 0].to_numpy() == pytest.approx(
        standard @ result["w"] + result["b"]
    )
    assert fit.evaluate(frame(new, t=t[:7])).reports["sd"] == pytest.approx((t[:7] - new @ result["w"]).std())


def test_evaluation_takes_the_new_rows_own_mean_and_spread():
    result = portfolio("minimize worst(P) (E[-r @ w] + 2 * Std[r @ w])", "chi2(0.1)")
    new = returns(11, 3, seed=5)
    found, gains = result.evaluate(frame(new)), new @ result["w"]
    assert found.objective == pytest.approx(-gains.mean() + 2 * gains.std())
    assert found.risks["Std[r @ w]"] == pytest.approx(gains.std())


def test_over_named_sets():
    text = """data history = "history.csv"
    set Assets = columns(history)
    random r[Assets] = history
    var w[Assets] >= 0
    minimize w @ Cov[r] @ w
    subject to { sum(w) == 1; alone[a in Assets]: Std[r[a] * w[a]] <= 0.009 }
    report c = Cov[r]
    report q[a in Assets] = VaR[r[a] * w[a], 1]"""
    result = optimum(text, DATA)
    w = result["w"].to_numpy()
    assert result.objective == pytest.approx(w @ COVARIANCE @ w, 1e-6)
    assert (w * R.std(axis=0)).max() == pytest.approx(0.009, 1e-5)
    assert result["c"]["x0", "x2"] == pytest.approx(COVARIANCE[0, 2])
    pd.testing.assert_series_equal(result["q"], result["w"] * R.max(axis=0), check_names=False)


def test_the_spread_of_recourse_can_be_reported_but_not_optimised():
    text = 'data t = "t.csv"\nrandom d = t[x0]\nrecourse y >= 0\nsubject to { y >= d }\nminimize E[y]'
    result = optimum(text + "\nreport sd = Std[y]\nreport q = VaR[y, 1]", {"t": frame(R)})
    assert (result["sd"], result["q"]) == pytest.approx((np.maximum(R[:, 0], 0).std(), R[:, 0].max()), 1e-5)
    with pytest.raises(DroError, match="cannot be optimised"):
        compiled(text + " + Std[y]", {"t": frame(R)})


@pytest.mark.parametrize("written", ["w @ E[-r]", "2 * Var[r @ w]", "w @ Cov[r] @ w", "sum(w) + E[-r @ w]"])
def test_a_set_that_would_miss_its_measure_is_an_error(written):
    text = "ambiguity P = kl(0.1)\nminimize worst(P) "
    with pytest.raises(DroError, match="nothing is uncertain"):
        portfolio(text + written)
    assert portfolio(f"{text}({written})").objective > portfolio(f"minimize {written}").objective


@pytest.mark.parametrize("measure", ["sqrt(E[r^2])", "log(E[exp(7 * r)])"])
def test_a_root_or_a_logarithm_of_data_alone_goes_under_a_set(measure):
    text = f"""data history = "t.csv"; random r = history; ambiguity P = tv(0.13)
    report each = highest(P) {measure}
    report one = highest(P) {measure.replace("r^", "r[1]^").replace("* r", "* r[1]")}"""
    losses, outer = (R**2, np.sqrt) if "sqrt" in measure else (np.exp(7 * R), np.log)
    kept = np.clip(np.arange(1, 42) / 41 - 0.13, 0, 1 / 41)  # the weight comes off the smallest losses
    expected = outer(kept @ np.sort(losses, axis=0) + 0.13 * losses.max(axis=0))
    result = optimum(text, DATA)
    assert result["each"] == pytest.approx(expected, rel=1e-6)
    assert result["one"] == pytest.approx(expected[1], rel=1e-6)
