"""The formulas, evaluated on random numbers, against the program's rows and the model's expressions."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

import drodsl
from display.meaning import check, check_program
from drodsl.base.resources import bundled
from drodsl.display.explain.document import Explanation
from drodsl.display.explain.tree import Kind, is_op, parts, symbols
from support import CLASSIFIER, PORTFOLIO, REGRESSION, compiled, frame, linear_trend, returns, two_classes

MODELS = bundled("models")
X, Y = two_classes(12)
CLASSES, TREND, RETURNS = frame(X, y=Y), frame(X, t=linear_trend(12)[1]), frame(returns(12))
HINGE = "minimize worst(P) E[hinge(y * (w @ x + b))]"
CASES = {
    "box and labels": (
        f"{CLASSIFIER}support X {{ -3 <= x <= 3 }}\nambiguity P = wasserstein(0.1, linf, 0.5, X)\n{HINGE}",
        CLASSES,
    ),
    "tall norm": (
        f"{CLASSIFIER}norm n(u) = l2([[1, 0, 0], [0, 2, 0], [0, 1, 1], [1, 1, 3]] @ u)\n"
        f"ambiguity P = wasserstein(0.1, n, order = 2)\n{HINGE}",
        CLASSES,
    ),
    "class weights": (
        f"{CLASSIFIER}ambiguity P = wasserstein(0.1, l1, 2)\n"
        "minimize worst(P) E[[1, 3][y] * hinge(y * (w @ x + b))] + l2([w[0], w[2], b])",
        CLASSES,
    ),
    "one class costs nothing": (
        f"{CLASSIFIER}minimize E[(1 + y) / 2 * logloss(w @ x) + (1 - y) * (w[1] - b * x[0])^2]",
        CLASSES,
    ),
    "given times random": (
        f"{REGRESSION}ambiguity P = wasserstein(0.1)\nminimize worst(P) E[abs(t * (w @ x) - b * t^2 - 1)]",
        TREND,
    ),
    "products in a cone": (
        f"{REGRESSION}var W[2, 3]\nminimize E[l2(w * x - t) + l2(W @ x - b) + exp(w[0] * t)] - sqrt(b)",
        TREND,
    ),
    "semidefinite": (
        f"{PORTFOLIO}ambiguity P = moments()\nminimize worst(P) E[max(r @ w, r[0] - w[1], 2 * r[2], -r[3])]",
        RETURNS,
    ),
    "vector of risks": (
        f"{PORTFOLIO}ambiguity P = tv(0.1)\nmaximize sum(w)\n"
        "subject to { worst(P) CVaR[w * r, 0.8] <= 1; E[abs(w - r)] <= [1, 2, 3, 4]; w[:2] == w[2:] }",
        RETURNS,
    ),
}


@pytest.mark.parametrize("path", sorted(MODELS.glob("*.dro")), ids=lambda path: path.stem)
def test_every_example(path):
    explanation = check(drodsl.load(path).compile())
    written = [relation for statement in explanation.statements for relation in statement.relations]
    assert not any(is_op(node, "kronecker") for node in parts(written)), "a row that nobody can read"


@pytest.mark.parametrize("name", ["svm_iris", "svm_multiclass", "logistic_iris", "newsvendor", "portfolio"])
def test_generic_programs(name):
    check(drodsl.load(MODELS / f"{name}.dro").compile(generic=True))


@pytest.mark.parametrize("generic", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_awkward_models(name, generic):
    check(compiled(*CASES[name], generic))


def test_sparse_data():
    text = f"{PORTFOLIO}ambiguity P = wasserstein(0.1)\nminimize worst(P) E[hinge(w @ r)]"
    problem = compiled(text, sparse.csr_array(X * (X > 0)))
    check(problem)
    assert "1 - w·r_i ≤ s_i" in problem.explain()


@pytest.mark.parametrize("name", ["box and labels", "given times random"])
def test_the_users_names_stand_for_the_users_columns(name):
    text, table = CASES[name]
    problem = compiled(text, table)
    blocks, seen = problem.scaled.original.blocks, set()
    for statement in check(problem).statements:
        for symbol in symbols(statement.relations):
            if symbol.is_users and symbol.kind in (Kind.COLUMN, Kind.CLASS):
                seen.add(symbol.letters)
                for member, k in enumerate(statement.group.members):
                    theirs = table.filter(regex=f"^{symbol.letters}").to_numpy()[blocks[k].sources]
                    is_class = symbol.kind is Kind.CLASS
                    ours = symbol.value[member] if is_class else blocks[k].data[:, symbol.value.ravel() - 1]
                    assert (ours == theirs).all()
    assert seen and seen <= {"x", "y", "t"}


def test_a_wrong_row_is_noticed():
    problem = compiled(*CASES["box and labels"])
    explanation, program = Explanation(problem._subject()), problem.scaled.original
    for k, family in enumerate(program.rows):
        rows = (*program.rows[:k], replace(family, terms=family.terms * 1.001), *program.rows[k + 1 :])
        with pytest.raises(AssertionError):
            check_program(explanation, replace(program, rows=rows), np.random.default_rng(0))
