"""Classical robust optimisation, against support functions and vertices."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog
from scipy.sparse import csr_array

import drodsl
from drodsl.verify import robust
from drodsl.verify.case import Case

A = np.array([3.0, -1.0, 2.0])


@pytest.mark.parametrize(
    ("support", "expected"),
    [
        ("l2(z - 1) <= 2", A.sum() + 2 * np.linalg.norm(A)),
        ("l1(z) <= 2", 6),
        ("lp(3)(z) <= 1", np.linalg.norm(A, 1.5)),
        ("-1 <= z <= [1, 2, 3]", 10),
        ("linf(z) <= 1; l1(z) <= 1.5", 4),
        ("z >= 0; sum(z) == 1", 3),
        ("z <= 1e-8; z >= -1e-8", 6e-8),
        ("l2(z) <= 1e8", 1e8 * np.linalg.norm(A)),
        ("[z[0], 1, z[1]] in exp; z[2] == 0", 3 * np.log(3) - 3),
    ],
)
def test_the_highest_value_and_its_point(support, expected):
    result = (
        drodsl.loads(f"random z[3]\nsupport U {{ {support} }}\nreport top = highest(U) ({A.tolist()} @ z)")
        .compile()
        .solve()
    )
    assert result["top"] == pytest.approx(expected, rel=1e-6)
    assert result.worst_case.iloc[0, 2:].to_numpy(float) @ A == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("solver", ["highs", "clarabel"])
@pytest.mark.parametrize("seed", range(4))
def test_a_box_and_a_cross_polytope_are_their_vertices(seed, solver):
    rng = np.random.default_rng(seed)
    use, swing, profit = rng.uniform(1, 2, (2, 3)), rng.uniform(0.1, 0.6, (2, 3)), rng.uniform(1, 3, 3)
    support = "linf(z) <= 1" if seed % 2 else "l1(z) <= 1"
    vertices = list(itertools.product([-1, 1], repeat=3)) if seed % 2 else [*np.eye(3), *-np.eye(3)]
    text = f"""
    random z[3]
    var make[3] >= 0
    support U {{ {support} }}
    maximize {profit.tolist()} @ make
    subject to {{ hours: worst(U) (({use.tolist()} + {swing.tolist()} * z) @ make) <= [100, 80] }}
    """
    rows = np.concatenate([use + swing * vertex for vertex in vertices])
    expected = -linprog(-profit, rows, [100, 80] * len(vertices)).fun
    assert expected < -0.99 * linprog(-profit, use, [100, 80]).fun
    assert drodsl.loads(text).compile().solve(solver).objective == pytest.approx(expected, rel=1e-6)


def test_forty_separate_maxima_over_a_box():
    text = """random z[40]
    var m[40]
    support U { 1 <= z <= 4 }
    minimize worst(U) (sum(max(2 * (z - m), m - z)))"""
    result = drodsl.loads(text).compile().solve()
    assert result.objective == pytest.approx(80)
    assert result["m"] == pytest.approx(3, rel=1e-5)


def test_an_open_side_forces_the_slope_to_its_sign():
    text = """random z[2]
    var w[2]
    support U { z[0] >= 1; 0 <= z[1] <= 1 }
    minimize worst(U) (w @ z) + l1(w - 2) * 3"""
    result = drodsl.loads(text).compile().solve()
    assert result.objective == pytest.approx(8)
    assert result["w"] == pytest.approx([0, 2], abs=1e-6)


@pytest.mark.parametrize("solver", ["highs", "clarabel"])
def test_a_support_far_from_the_origin(solver):
    text = """random z[3]
    var w[3]
    support U { l2(z - 1e6) <= 2 }
    minimize worst(U) (w @ (z - 1e6))
    subject to { sum(w) == 1 }"""
    assert drodsl.loads(text).compile().solve(solver).objective == pytest.approx(2 / np.sqrt(3), rel=1e-6)


@pytest.mark.parametrize(("unit", "solver"), [(1e-8, "clarabel"), (1, "clarabel"), (1e8, None)])
def test_every_slope_is_forced_to_zero(unit, solver):
    text = f"random z[3]\nvar w[3]\nsupport U {{ z >= 0 }}\nminimize worst(U) (w @ z) + l1(w - {unit})"
    assert drodsl.loads(text).compile().solve(solver).objective == pytest.approx(3 * unit, rel=1e-6)


@pytest.mark.parametrize(
    ("support", "least"),
    [("l2(z) <= 1", 5e-12), ("z >= 0; sum(z) <= 1", 4e-12), ("z >= 0", np.inf), ("z[0] >= z[1]", np.inf)],
)
def test_a_useless_witness_proves_nothing_false(support, least):
    text = f"random z[2]\nvar w[2]\nvar other\nsupport U {{ {support} }}\nminimize worst(U) (w @ z) + other"
    compiled, w = drodsl.loads(text).compile().compiled, np.array([3e-12, 4e-12])
    case = Case(compiled.instance, next(iter(compiled.duals)), {"w": w, "other": np.array(1e6)})
    rows = sum(member.slack.dims[0] for member in case.risk.ambiguity.support.members)
    witness = robust.Witness(np.zeros(1, int), csr_array(w[None]), csr_array((1, rows)))
    assert robust.upper_bound(case, witness) >= least * (1 - 1e-9)


def test_a_table_lends_only_its_names():
    text = """data t = "t.csv"
    random x = t[a]
    var m
    support U { 10 <= x <= 20 }
    minimize worst(U) (abs(x - m))"""
    assert drodsl.loads(text).compile(pd.DataFrame({"a": [1.0, 2.0]})).solve().objective == pytest.approx(5)


def test_an_infinite_worst_case_is_said_to_be():
    text = "random z[1]\nvar w >= 1\nsupport U { z >= 0 }\nminimize worst(U) (w * z[0])"
    result = drodsl.loads(text).compile().solve()
    assert result.status == "infeasible"
    assert "infinite" in result.messages[-1]


@pytest.mark.parametrize(
    ("support", "loss", "says"),
    [("z >= 1; sum(z) <= 1", "w @ z", "is empty"), ("l2(z) <= 1", "(w @ z)^2", "piecewise affine")],
)
def test_refusals(support, loss, says):
    with pytest.raises(drodsl.DroError, match=says):
        drodsl.loads(
            f"random z[2]\nvar w[2]\nsupport U {{ {support} }}\nminimize worst(U) ({loss})"
        ).compile()
