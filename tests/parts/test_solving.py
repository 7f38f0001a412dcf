"""A model whose rows are in parts has the optimum that it has in memory, or is refused."""

import dataclasses
import re
from pathlib import Path

import numpy as np
import pytest

import drodsl
from drodsl import DroError
from drodsl.api.problem import Problem
from drodsl.program import distributed, registry
from drodsl.program.products import Point
from drodsl.program.solver import ByPart, Settings
from drodsl_solvers.block import BlockSolver
from parts.scattered import INVESTED, LABELLED, SOFTMAX, TARGETED, scattered, skewed
from support import PORTFOLIO, REGRESSION, frame, returns

HINGE = LABELLED, "E[hinge(y * (w @ x + b))]"
LOGISTIC = LABELLED, "E[logloss(y * (w @ x + b))]"
SQUARES = TARGETED, "E[(w @ x + b - t)^2]"
HUBER = TARGETED, "E[huber(w @ x + b - t, 0.9)]"
SCALED = TARGETED, "E[abs(s * (w @ x) + b - t)]"
TAIL = INVESTED, "(E[-w @ x] + 0.7 * CVaR[-w @ x, 0.93])"
ENTROPY = SOFTMAX, "E[cross_entropy(W @ x + b, y)]"
EXAMPLES = sorted((Path(__file__).parents[2] / "models").glob("*.dro"))
SAMPLED = [path for path in EXAMPLES if re.search(r"\nrandom .* = ", path.read_text())]
BALL = "wasserstein(radius = 0.043, norm = l2)"


def text_of(model, ambiguity):
    return f"{model[0]}ambiguity P = {ambiguity}\nminimize worst(P) {model[1]}\n"


def in_parts(model, data=None, params=None, generic=False):
    model = drodsl.loads(model) if isinstance(model, str) else model
    tables = {
        name: scattered(samples) if model.ir.tables[name].has_samples else samples
        for name, samples in model.read(data).items()
    }
    return Problem(model.tree, tables, params or {}, generic)


def agree(text, data, solver="clarabel"):
    found, expected = in_parts(text, data).solve(), drodsl.loads(text).compile(data).solve(solver)
    assert (found.status, found.exact) == ("optimal", True), found.messages
    assert found.certificate.checked == ("lower", "upper")
    assert found.objective == pytest.approx(expected.objective, rel=1e-6)
    return found, expected


def refusal(text, data=None, **how):
    with pytest.raises(DroError) as caught:
        in_parts(text, skewed() if data is None else data, **how).solve()
    assert caught.value.diagnostics[0].code == "distributed"
    return caught.value.diagnostics[0].message


@pytest.mark.parametrize(
    ("model", "ambiguity"),
    [
        (HINGE, BALL),
        (HINGE, "wasserstein(radius = 0.043, norm = l1, label_cost = 0.8)"),
        (HINGE, "wasserstein(price = 1.9, norm = linf)"),
        (LOGISTIC, "wasserstein(radius = 0.043, norm = l2, label_cost = 0.8)"),
        (LOGISTIC, "wasserstein(radius = 0.13, norm = l2, order = inf)"),
        (LOGISTIC, "kl(0.07)"),
        (LOGISTIC, "groups(train[g])"),
        (SQUARES, "wasserstein(radius = 0.13, norm = l2, order = 2)"),
        (HUBER, BALL),
        (HUBER, "chi2(0.23)"),
        (SCALED, "subpopulation(0.61)"),
        (TAIL, "wasserstein(radius = 0.043, norm = l1, order = 2)"),
        (ENTROPY, BALL),
    ],
)
def test_the_optimum_is_that_in_memory(model, ambiguity):
    data = skewed(3 if model is ENTROPY else 2, rows=3400)
    found, expected = agree(
        text_of(model, ambiguity), data.assign(x1=data.x1 + 731.0 * (model is not TAIL)), None
    )
    assert (found.radius_price or 0) == pytest.approx(expected.radius_price or 0, rel=2e-3)


@pytest.mark.parametrize("ambiguity", [BALL, "tv(0.07)", "tv(1)", "groups(train[g])"])
def test_an_affine_loss_and_reports_without_decisions(ambiguity):
    reports = "report least = lowest(P) E[w @ x]\nreport most = highest(P) E[x[1]]"
    found, expected = agree(text_of((INVESTED, "E[-w @ x]"), ambiguity) + reports, skewed(rows=3400))
    assert found.reports == pytest.approx(expected.reports, rel=1e-6)


def test_sums_are_over_all_rows_and_not_over_the_pilot():
    data = skewed()
    x, weights = np.c_[data[["x0", "x1", "x2"]], np.ones(len(data))], data.p / data.p.sum()
    root = np.sqrt(weights.to_numpy())
    residual = np.linalg.lstsq(x * root[:, None], data.t * root)[1].item()
    found = in_parts(f"{TARGETED}minimize {SQUARES[1]}", data).solve()
    assert found.objective == pytest.approx(residual, rel=1e-7)

    floor = np.sort(weights @ x[:, :3])[-2:].mean()
    found, expected = agree(text_of(TAIL, BALL) + f"subject to {{ mean: E[w @ x] >= {floor} }}", data)
    assert weights @ x[:, :3] @ found["w"] == pytest.approx(floor, abs=1e-7)
    assert found.duals["mean"] == pytest.approx(expected.duals["mean"], rel=1e-3)


def test_columns_that_agree_in_the_pilot_stay_apart():
    """Two rare indicators, which are both 1 in the one row of theirs that the pilot has."""
    data = skewed().assign(u=0.0, v=0.0)
    data.loc[200:230, "u"] = data.loc[[200, *range(300, 330)], "v"] = 1.0
    data["t"] += 3.1 * data.u - 2.3 * data.v
    head = TARGETED + "given u = train[u]\ngiven v = train[v]\nvar c[2]\n"
    found, _ = agree(text_of((head, "E[abs(w @ x + c[0] * u + c[1] * v + b - t)]"), BALL), data)
    assert found["c"][0] > 2 > -1 > found["c"][1]


def test_one_feature():
    data = skewed()
    agree(text_of((REGRESSION, HUBER[1]), BALL), data[["x1", "t"]])


def test_a_value_that_is_not_finite_is_named_though_the_pilot_lacks_it():
    data = skewed()
    data.loc[377, "s"] = 1.25
    with pytest.raises(DroError, match=r"no finite value at .*37[78]"):
        in_parts(text_of((TARGETED, "E[abs(w @ x + b - t / (s - 1.25))]"), BALL), data).solve()


@pytest.mark.parametrize(
    "options", ["norm = l1", "norm = l2", "norm = l2, order = 2", "norm = l2, order = inf"]
)
def test_a_support_is_left_out_only_where_it_does_not_bind(options):
    data = frame(returns(600, 4))
    text = (
        f"{PORTFOLIO}support S {{ r >= {{}} }}\n"
        f"ambiguity P = wasserstein(radius = 0.011, support = S, {options})\n"
        "minimize worst(P) CVaR[-w @ r, 0.9]\nsubject to { sum(w) == 1 }"
    )
    loose, _ = agree(text.replace("{}", "-1"), data)
    assert "does not bind" in loose.messages[0]
    text, data = text.replace("{}", "-0.02"), data.clip(-0.02)
    free = drodsl.loads(text.replace("support = S, ", "")).compile(data).solve()
    assert drodsl.loads(text).compile(data).solve().objective < 0.99 * free.objective
    assert "its support binds" in refusal(text, data)


def test_conflicting_constraints_are_named():
    found = in_parts(text_of(TAIL, BALL) + "subject to { greedy: E[w @ x] >= 9.1 }", skewed()).solve()
    assert found.status == "infeasible"
    assert "`greedy`" in found.messages[-1]


@pytest.mark.parametrize("lie", ["multipliers", "point"])
def test_a_false_claim_is_not_called_optimal(lie, monkeypatch):
    honest = BlockSolver.solve

    def lying(solver, program, settings):
        claim = honest(solver, program, settings)
        by_part = claim.by_part and ByPart(Distorted(claim.by_part.of, lie), claim.by_part.places)
        return dataclasses.replace(claim, by_part=by_part)

    monkeypatch.setattr(BlockSolver, "solve", lying)
    assert in_parts(text_of(LOGISTIC, BALL), skewed(rows=4000)).solve().status == "failed"


@dataclasses.dataclass
class Distorted:
    of: object
    lie: str

    def __call__(self, program):
        values, multipliers = self.of(program)
        if self.lie == "point":
            return tuple(1.03 * each for each in values), multipliers
        return values, tuple(1.03 * each for each in multipliers)


def test_the_relaxation_keeps_few_samples_and_has_the_optimum_of_the_whole():
    text, data = text_of(HINGE, BALL), skewed(rows=9000)
    problem = in_parts(text, data)
    claim = BlockSolver().solve(problem.program, Settings())
    small = distributed.relaxed(problem.scaled, claim)[0].program
    assert sum(block.count for block in small.blocks) < 1000
    solved = registry.find("clarabel").solve(small, Settings())
    value = Point(small, solved.values).cost / problem.scaled.objective_factor
    assert value == pytest.approx(drodsl.loads(text).compile(data).solve().objective, rel=1e-6)


def test_other_parameters_need_no_new_reading():
    text, data = "param eps = 0.043\n" + text_of(HINGE, "wasserstein(radius = eps, norm = l2)"), skewed()
    first = in_parts(text, data)
    first.solve()
    expected = drodsl.loads(text).compile(data, {"eps": 0.071}).solve()
    assert first.with_params({"eps": 0.071}).solve().objective == pytest.approx(expected.objective, rel=1e-6)
    assert first.size == expected.size


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (text_of(TAIL, "moments(mean = E[x], covariance = Cov[x])"), "`moments` needs them all"),
        (text_of(HINGE, "groups(train[g], shares = kl(0.1))"), "`within` or `shares`"),
        (text_of(HINGE, "wasserstein(radius = 0.1, norm = l2, support = samples)"), "`support = samples`"),
        (f"{INVESTED}minimize Var[w @ x]", "only `E`, and `CVaR`"),
        (text_of(TAIL, BALL) + "var k integer\nsubject to { k >= w[0] }", "`k` takes whole numbers"),
        (text_of(TAIL, "kl(0.1)") + "report v = highest(P) Var[w @ x]", "can be reported under a set"),
        (text_of(SCALED, BALL), "closed form"),
    ],
)
def test_other_models_are_refused_with_the_reason(text, reason):
    assert reason in refusal(text)


def test_what_needs_all_rows_is_refused(tmp_path):
    problem = in_parts(text_of(HINGE, BALL), skewed())
    result = problem.solve()
    for wish in (
        lambda: problem.pyomo,
        lambda: problem.write(tmp_path / "program.cbf"),
        lambda: problem.solve("clarabel"),
        lambda: result.worst_case,
        problem.explain,
        problem.compare,
    ):
        with pytest.raises(DroError, match="all the rows"):
            wish()
    assert "generic" in refusal(text_of(HINGE, BALL), generic=True)


@pytest.mark.parametrize("path", SAMPLED, ids=lambda p: p.stem)
def test_no_example_takes_the_pilot_for_the_table(path):
    model = drodsl.load(path)
    try:
        found = in_parts(model).solve()
    except DroError as refused:
        assert refused.diagnostics[0].code == "distributed"
    else:
        assert (found.objective or 0) == pytest.approx(model.compile().solve().objective or 0, rel=1e-6)
