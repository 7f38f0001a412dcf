"""The scaler is sabotaged and the solver lies. An answer may be lost, but no false verdict may pass."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import linprog, minimize

import drodsl
from drodsl.program import conditioning
from drodsl.program.affine import Affine
from drodsl.program.solver import Solution, Status
from drodsl_solvers.clarabel import ClarabelSolver
from support import CLASSIFIER, PORTFOLIO, compiled, frame, returns

RNG = np.random.default_rng(7)
Y = np.resize([-1, 1], 24)
X = RNG.normal(size=(24, 2)) + 0.43 * Y[:, None]
R = returns(12, 3)


def least_hinge(radius):
    """With the dual norm l1, over (w+, w-, b+, b-, losses)."""
    signed = Y[:, None] * np.c_[X, -X, np.ones(24), -np.ones(24)]
    cost = np.r_[np.full(4, radius), 0, 0, np.full(24, 1 / 24)]
    return linprog(cost, np.c_[-signed, -np.eye(24)], -np.ones(24)).fun


def least_ridge_logistic():
    def loss(v):
        return np.logaddexp(0, -Y * (X @ v[:2] + v[2])).mean() + 0.013 * v[:2] @ v[:2]

    return minimize(loss, np.zeros(3), tol=1e-12).fun


def least_cvar():
    """Over (w, threshold, excesses)."""
    cost, bounds = (
        np.r_[0, 0, 0, 1, np.full(12, 1 / 12 / 0.3)],
        [(0, 0.57)] * 3 + [(None, None)] + [(0, None)] * 12,
    )
    rows = np.c_[-R, -np.ones(12), -np.eye(12)]
    return linprog(cost, rows, np.zeros(12), [np.r_[1, 1, 1, np.zeros(13)]], [1], bounds).fun


SVM = f"{CLASSIFIER}ambiguity P = wasserstein(0.037, linf)\nminimize worst(P) E[hinge(y * (w @ x + b))]"
BALL = "random a[2]\nvar x[2] >= 0\nsupport U { l2(a - [1.3, 1.3]) <= 0.41 }\n"
# The text, the table, and the optimum or the status.
MODELS = {
    "svm": (SVM, frame(X, y=Y), least_hinge(0.037)),
    "svm on timestamps": (SVM, frame(X + 1.7e8, y=Y), least_hinge(0.037)),
    "ridge": (
        f"{CLASSIFIER}minimize E[logloss(y * (w @ x + b))] + 0.013 * sum(w^2)",
        frame(X, y=Y),
        least_ridge_logistic(),
    ),
    "tiny cvar": (
        f"{PORTFOLIO}minimize CVaR[-r @ w, 0.7]\nsubject to {{ sum(w) == 1; w <= 0.57 }}",
        frame(1e-9 * R),
        1e-9 * least_cvar(),
    ),
    "ball": (
        f"{BALL}minimize -sum(x)\nsubject to {{ worst(U) (a @ x) <= 7.7 }}",
        None,
        -7.7 / (1.3 + 0.41 / np.sqrt(2)),
    ),
    "thin wedge": (
        "var x >= 0 <= 5e7\nvar y\nminimize y - x + 1\nsubject to { y >= (1 - 1e-8) * x }",
        None,
        0.5,
    ),
    "thin ray": (
        "var x >= 0\nvar y\nminimize y - x + 1\nsubject to { y >= (1 - 1e-8) * x }",
        None,
        "unbounded",
    ),
    "clash": (
        f"{BALL}minimize x[0]\nsubject to {{ worst(U) (a @ x) <= 7.7; sum(x) >= 4.85 }}",
        None,
        "infeasible",
    ),
}


def sabotage(monkeypatch, scaler, rng):
    def units(template, *_):
        size = template.is_price.size
        bits = {"identity": 0, "random": rng.integers(-20, 21, size), "absurd": rng.integers(-150, 151, size)}
        return np.exp2(np.where(np.arange(size) > 0, bits[scaler], 0))

    if scaler == "honest":
        return
    monkeypatch.setattr(conditioning, "estimate", units)
    monkeypatch.setattr(conditioning, "noticeable", units)
    if scaler == "identity":

        def uncentred(program):
            sizes = [np.ones(1 + block.data.shape[1]) for block in program.blocks]
            return program, Affine.of_slots(np.arange(program.slot_count)), sizes

        monkeypatch.setattr(conditioning, "centre", uncentred)
        monkeypatch.setattr(conditioning, "group_sizes", lambda template, _: np.ones(template.count))
        monkeypatch.setattr(conditioning, "objective_scale", lambda *_: 1.0)


def lying(lie, rng):
    """Each lie is called optimal, with a bound of its own invention."""
    honest = ClarabelSolver.solve

    def shaken(arrays, size):
        return tuple(a * (1 + size * rng.normal(size=a.shape)) for a in arrays)

    def solve(self, program, settings):
        if lie in ("infeasible", "unbounded"):
            return Solution(Status(lie))
        if lie == "stale":  # the answer to other constants
            rows = [
                replace(r, terms=replace(r.terms, value=r.terms.value * np.where(r.terms.slot, 1, 0.999)))
                for r in program.rows
            ]
            program = replace(program, rows=tuple(rows))
        claim = honest(self, program, settings)
        zeros = [
            tuple(np.zeros(program.array_shape(f)) for f in of) for of in (program.variables, program.rows)
        ]
        values, multipliers = claim.values or zeros[0], claim.multipliers or zeros[1]
        if lie == "perturbed":
            values, multipliers = shaken(values, 1e-4), shaken(multipliers, 1e-4)
        if lie.startswith("zero"):
            values, multipliers = zeros[0], zeros[1] if lie == "zeros" else multipliers
        return claim if lie == "none" else Solution(Status.OPTIMAL, values, multipliers, 0.0)

    return solve


def assert_true(result, truth):
    if result.status == "failed":
        return
    if isinstance(truth, str):
        assert result.status == truth, result.messages
        return
    assert result.status in ("optimal", "feasible"), result.messages
    slack, ends = 1.1e-6 * abs(truth), result.certificate
    assert (ends.lower is None or ends.lower - slack <= truth) and truth <= ends.upper + slack
    if result.status == "optimal":
        assert result.objective == pytest.approx(truth, rel=2e-6, abs=0)
        assert ends.gap == pytest.approx((ends.upper - ends.lower) / abs(ends.upper))


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("solver", [None, "highs"])
def test_each_model_is_solved_when_nothing_is_attacked(name, solver):
    text, table, truth = MODELS[name]
    result = compiled(text, table).solve(solver)
    assert result.status == (truth if isinstance(truth, str) else "optimal"), result.messages
    assert_true(result, truth)


SCALERS = ["honest", "identity", "random", "absurd"]
LIES = ["none", "perturbed", "zeros", "zero point", "stale", "infeasible", "unbounded"]


@pytest.mark.parametrize("lie", LIES)
@pytest.mark.parametrize("name", MODELS)
def test_no_false_verdict_passes(monkeypatch, name, lie):
    """Each model meets each lie, and the scalers take turns. Only the lying solver can be asked."""
    turn = list(MODELS).index(name) + LIES.index(lie)
    for scaler in SCALERS[1:] if lie == "none" else [SCALERS[turn % 4]]:
        with monkeypatch.context() as patch:
            attack(patch, name, scaler, lie, turn)


def attack(patch, name, scaler, lie, seed):
    (text, table, truth), rng = MODELS[name], np.random.default_rng(seed)
    sabotage(patch, scaler, rng)
    patch.setattr(ClarabelSolver, "solve", lying(lie, rng))
    patch.setattr("drodsl.solve.choice.able", lambda *_: iter([ClarabelSolver()]))
    result = compiled(text, table).solve("clarabel")
    assert_true(result, truth)
    return result.status


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("scaler", ["random", "absurd"])
def test_a_search_over_integers_is_not_believed_at_a_bad_scale(monkeypatch, scaler, seed):
    text = """var open[3] binary
var make[3] >= 0
minimize [3.1, 4.7, 2.2] @ open + [0.9, 0.3, 1.6] @ make
subject to { make <= [4.1, 3.3, 5.2] * open; sum(make) >= 6.4 }"""
    sabotage(monkeypatch, scaler, np.random.default_rng(seed))
    try:
        result = compiled(text).solve("highs")
    except drodsl.DroError as refusal:
        assert refusal.diagnostics[0].code == "solver-range"
    else:
        assert_true(result, 3.1 + 4.7 + 0.3 * 3.3 + 0.9 * 3.1)
