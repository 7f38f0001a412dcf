"""The worst of many groups' means, with the samples kept in their blocks."""

import numpy as np
import pytest

import drodsl
from drodsl.program.flat import flatten
from drodsl.program.products import Point, transposed_product

HEAD = """data t = "t.csv"; random x = t[except y, z, g]; label y = t[y]; given z = t[z]; var w[len(x)]; var b
ambiguity P = groups(by = t[g])
"""
LOGISTIC, ERROR = "logloss(y * (w @ x + b))", "z - w @ x - b"
MODELS = [
    f"minimize worst(P) E[{LOGISTIC}]",
    f"minimize worst(P) E[({ERROR})^2 + 0.3 * (w @ x)] + 0.11 * l1(w)",
    f"minimize worst(P) E[huber({ERROR}, 0.9)]\nsubject to {{ sum(w) == 1.3 }}",
    f"minimize l2(w - 3)\nsubject to {{ worst(P) E[({ERROR})^2] <= 31 }}",
    f"minimize l2(w - 0.1) + b^2\nsubject to {{ worst(P) E[{LOGISTIC}] <= 9 }}",
]


def problem_of(text, **arguments):
    rng = np.random.default_rng(8)
    g = rng.permutation(np.r_[np.arange(41), rng.integers(0, 41, 500)])
    x = rng.normal(0.2, 1, (g.size, 3)) * [1, 4.3, 0.3]
    z = x @ [1.2, -0.3, 2.1] + rng.normal(size=g.size) * (1 + g / 41)
    table = {"x": x, "y": np.where(z + rng.normal(size=g.size) > 0, 1, -1), "z": z, "g": g}
    return drodsl.loads(HEAD + text).compile(data={"t": table}, **arguments)


@pytest.mark.parametrize("text", MODELS)
def test_it_has_the_optimum_of_a_block_for_each_group(text, monkeypatch):
    monkeypatch.setattr("drodsl_solvers.block.table._CHUNK_ROWS", 190)
    problem = problem_of(text)
    assert problem.program.has_groups
    result = problem.solve()
    assert result.status == "optimal"
    assert result.solver == "block" or text not in MODELS[:4]
    monkeypatch.setattr("drodsl.ambiguity.groups._FEW", 100)
    assert result.objective == pytest.approx(problem_of(text).solve("clarabel").objective, rel=2e-6, abs=1e-7)


def test_the_flat_matrix_and_the_products_agree():
    program, rng = problem_of(MODELS[0]).program, np.random.default_rng(1)
    flat = flatten(program)
    values = [rng.normal(size=program.array_shape(family)) for family in program.variables]
    multipliers = [rng.normal(size=program.array_shape(rows)) for rows in program.rows]

    def joined(arrays):
        return np.concatenate([array.ravel() for array in arrays])

    rows = joined(Point(program, values)(family.terms, family.block) for family in program.rows)
    assert rows == pytest.approx(flat.matrix @ joined(values) + flat.offset)
    slopes = joined(transposed_product(program, multipliers)[1])
    assert slopes == pytest.approx(flat.cost - flat.matrix.T @ joined(multipliers))


def test_the_explanation_names_the_shares():
    assert "share in the mean of each group" in str(problem_of(MODELS[0]).explain())


KINKED = [
    "minimize worst(P) E[hinge(y * (w @ x + b))]",
    f"minimize worst(P) E[1.7 * pinball({ERROR}, 0.8) + 0.3 * (w @ x)] + 0.11 * l2(w)",
    f"minimize l2(w - 3)\nsubject to {{ worst(P) E[abs({ERROR})] <= 4.1 }}",
]


@pytest.mark.parametrize("text", KINKED)
def test_a_loss_with_a_kink_is_folded(text, monkeypatch):
    expected, lines = problem_of(text).solve("clarabel").objective, []
    monkeypatch.setattr("drodsl.ambiguity.groups._TALL", 100)
    monkeypatch.setattr("drodsl_solvers.block.table._CHUNK_ROWS", 190)
    problem = problem_of(text)
    result = problem.solve("block", progress=lines.append)
    assert problem.program.has_groups
    assert any(line.startswith("folding") for line in lines)
    assert (result.status, result.objective) == ("optimal", pytest.approx(expected, rel=2e-6))


@pytest.mark.parametrize("text", [KINKED[0], MODELS[0]])
def test_all_samples_are_taken_where_the_steps_fail(text, monkeypatch):
    expected = problem_of(text).solve("clarabel").objective
    monkeypatch.setattr("drodsl.ambiguity.groups._TALL", 100)
    monkeypatch.setattr("drodsl_solvers.block.group_steps._MOST_STEPS", 1)
    monkeypatch.setattr("drodsl_solvers.block.groups._MOST_ROUNDS", 0)
    result = problem_of(text).solve("block")
    assert (result.status, result.objective) == ("optimal", pytest.approx(expected, rel=2e-6))


@pytest.mark.parametrize(
    ("text", "status"),
    [
        (MODELS[0], "unattained"),
        (MODELS[0] + "\nsubject to { sum(w) >= 1.3; w <= 0.4 }", "infeasible"),
        ("minimize worst(P) E[hinge(y * (w @ x + b))]", "optimal"),
    ],
)
def test_separable_classes_and_conflicts_get_their_verdicts(text, status):
    rng = np.random.default_rng(3)
    x = rng.normal(0.2, 1, (3100, 3))
    table = {"x": x, "y": np.sign(x @ [1.2, -0.3, 2.1]), "z": x[:, 0], "g": np.arange(3100) % 59}
    result = drodsl.loads(HEAD + text).compile(data={"t": table}).solve("block", time_limit=60)
    assert result.status == status
    assert status != "optimal" or result.objective == pytest.approx(0, abs=1e-9)
