"""Vectors under a bare support, whose rows use few of the random values."""

import itertools
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

import drodsl
from drodsl.base import limits
from drodsl.base.arrays import sums_without

WIDTH, ROWS = 5, 4
EYE, ONES = np.eye(WIDTH), np.ones((1, WIDTH))
SIGNS = np.array(list(itertools.product([-1, 1], repeat=WIDTH)))
MIDDLE = np.array([0.31, 0.62, 0.17, 0.83, 0.44])


def box(low, high):
    return [(EYE, high), (-EYE, -low)]


def equal(row, value):
    return [(np.atleast_2d(row), value), (-np.atleast_2d(row), -value)]


def diamond(centre, radius):
    return [(SIGNS, radius + SIGNS @ (centre * ONES[0]))]


# Each with its inequalities C z <= d, written by hand.
POLYTOPES = {
    "-0.7 <= z <= 1.3": box(-0.7, 1.3),
    "0 <= z <= 1; sum(z) <= 1.4": [*box(0, 1), (ONES, 1.4)],
    "0.2 <= z <= 1; sum(z) <= 1.9": [*box(0.2, 1), (ONES, 1.9)],
    "-1 <= z <= 1; sum(z) <= -3.3": [*box(-1, 1), (ONES, -3.3)],
    "0 <= z <= 1; sum(z) >= 4.3": [*box(0, 1), (-ONES, -4.3)],
    "0 <= z <= 1; sum(z) >= 2": [*box(0, 1), (-ONES, -2)],
    "0 <= z <= 0.6; 2.1 <= sum(z) <= 2.3": [*box(0, 0.6), (ONES, 2.3), (-ONES, -2.1)],
    "0 <= z <= 0.23; sum(z) == 1": [*box(0, 0.23), *equal(ONES, 1)],
    "z >= 0; sum(z) == 1": [(-EYE, 0), *equal(ONES, 1)],
    "-1 <= z <= [1, 0.3, 1, 1, 1]; z[0] <= z[1]": [*box(-1, np.r_[1, 0.3, 1, 1, 1]), (EYE[:1] - EYE[1], 0)],
    "-1 <= z <= 1; z[:4] + 0.37 <= z[1:]": [*box(-1, 1), (EYE[:4] - EYE[1:], -0.37)],
    "l1(z) <= 1.6; linf(z) <= 1": [*box(-1, 1), *diamond(0, 1.6)],
    f"l1(z - {MIDDLE.tolist()}) <= 0.9": diamond(MIDDLE, 0.9),
    f"l1(z - {MIDDLE.tolist()}) <= 1.5; l1(z) <= 1.7": diamond(MIDDLE, 1.5) + diamond(0, 1.7),
    "-0.4 <= z <= 0.9; l1(z * [1, -2, 1, 0.5, 1]) <= 1.1": [
        *box(-0.4, 0.9),
        (SIGNS * [1, 2, 1, 0.5, 1], 1.1),
    ],
    "z <= 0.6; l1(z) <= 1.3; l1(z[1:3]) <= 0.35": [
        (EYE, 0.6),
        *diamond(0, 1.3),
        (SIGNS * [0, 1, 1, 0, 0], 0.35),
    ],
    "z >= 0; l1(z) <= 1.2; z[0] + 3 * z[2] <= 0.7": [
        (-EYE, 0),
        *diamond(0, 1.2),
        (EYE[:1] + 3 * EYE[2], 0.7),
    ],
    "-0.8 <= z <= 0; sum(z) >= -1.1": [*box(-0.8, 0), (-ONES, 1.1)],
    "z >= 0.21; l1(z) <= 1.8": [(-EYE, -0.21), *diamond(0, 1.8)],
    "z[4] == 0.45; l1(z) <= 1.2": [*equal(EYE[4], 0.45), *diamond(0, 1.2)],
    "0 <= z <= 1; z[0] + z[1] == 0.9; z[3] + z[4] == 1.95; z[1] + z[2] <= 0.8": [
        *box(0, 1),
        *equal(EYE[0] + EYE[1], 0.9),
        *equal(EYE[3] + EYE[4], 1.95),
        (EYE[1:2] + EYE[2], 0.8),
    ],
    "0 <= z <= 1; l1(z[:4]) <= 0.4 + z[4]": [*box(0, 1), (np.c_[ONES[:, :4], -1], 0.4)],
}
CURVED = [
    "l2(z) <= 1.3",
    "l2(z) <= 1.3; linf(z) <= 1; l1(z) <= 1.7",
    f"l2(z - {MIDDLE.tolist()}) <= 0.7; z >= 0",
    f"l2(z - {MIDDLE.tolist()}) <= 0.9; l2(z) <= 0.8",
    "lp(3)(z) <= 1.1; z >= 0.3",
    "l2(z) <= 1.2; sum(z) == 1",
    "l2(z[:4] - z[1:]) <= 0.5; linf(z) <= 1; z[2] <= 0.1",
    "l2(z[:2]) <= 0.8; l2(z[2:]) <= z[0] + 0.5",
    "[z[0], 1, z[1]] in exp; -1 <= z <= 1.4",
]
LOSSES = {
    "(use + swing * z) @ make": lambda plain, move: [plain + move],
    "use @ make + abs((swing * z) @ make - 0.2 * make[0])": lambda plain, move: [
        plain + side * (move - 0.2 * EYE[0]) for side in (1, -1)
    ],
}


def drawn(seed):
    """Row k uses k random values."""
    rng = np.random.default_rng(seed)
    used = np.array([rng.permutation(WIDTH) < k for k in range(ROWS)])
    use, swing = rng.uniform(1, 2, (ROWS, WIDTH)), rng.uniform(-0.9, 0.9, (ROWS, WIDTH)) * used
    profit, limit = rng.uniform(1, 3, WIDTH), np.r_[9, rng.uniform(4, 6, ROWS - 1)]
    head = f"""param use = {use.tolist()}; param swing = {swing.tolist()}; param limit = {limit.tolist()}
    random z[{WIDTH}]; var make[{WIDTH}] >= 0 <= 1
    maximize {profit.tolist()} @ make
    """
    return head, use, swing, profit, limit


def inequalities(support):
    parts = POLYTOPES[support]
    return np.vstack([c for c, _ in parts]), np.concatenate([d * np.ones(len(c)) for c, d in parts])


def worst_row(loss, use, swing, make, rates, ends):
    """The coefficients of the row at its worst point, by a linear program for each sign."""
    points = [linprog(side * swing * make, rates, ends, bounds=(None, None)).x for side in (1, -1)]
    return max((row for z in points for row in LOSSES[loss](use, swing * z)), key=lambda row: row @ make)


@pytest.mark.parametrize(("seed", "support"), list(enumerate(POLYTOPES)))
def test_a_polytope_against_cutting_planes(seed, support):
    head, use, swing, profit, limit = drawn(seed)
    loss, (rates, ends) = list(LOSSES)[seed % 2], inequalities(support)
    text = f"""{head}support U {{ {support} }}
    subject to {{ hours: worst(U) ({loss}) <= limit }}
    report top = highest(U) ({loss})"""
    result = drodsl.loads(text).compile().solve(["highs", "clarabel"][seed // 2 % 2])

    def rows_at(make):
        return np.array([worst_row(loss, *row, make, rates, ends) for row in zip(use, swing, strict=True)])

    cuts = [rows_at(np.ones(WIDTH))]
    while True:
        best = linprog(-profit, np.vstack(cuts), np.tile(limit, len(cuts)), bounds=(0, 1))
        cuts.append(rows_at(best.x))
        if (cuts[-1] @ best.x <= limit + 1e-7).all():
            break
    assert result.status == "optimal"
    assert result.objective == pytest.approx(-best.fun, rel=1e-6)
    assert result.duals["hours"].shape == (ROWS,) and result.duals["hours"][1:].max() > 0.1

    make = result["make"]
    tops = rows_at(make) @ make
    assert result["top"] == pytest.approx(tops, rel=1e-6)
    for k, name in enumerate(["hours", "hours 2", "hours 3", "hours 4"]):
        found = result.worst_cases[name]
        point = found.atoms.iloc[0, 2:].to_numpy(float)
        assert (rates @ point <= ends + 1e-6).all()
        value = max(row @ make for row in LOSSES[loss](use[k], swing[k] * point))
        assert value == pytest.approx(tops[k], rel=1e-5) and found.value == pytest.approx(value)


@pytest.mark.parametrize(("seed", "support"), list(enumerate(CURVED)))
def test_a_curved_support_against_rows_that_use_every_value(seed, support):
    head, loss = drawn(seed)[0], list(LOSSES)[seed % 2]
    unrolled = "\n".join(f"worst(U) (({loss})[{k}] + nothing * sum(z)) <= limit[{k}]" for k in range(ROWS))
    vector, full = (
        drodsl.loads(f"{head}var nothing >= 0 <= 0\nsupport U {{ {support} }}\nsubject to {{ {rows} }}")
        .compile()
        .solve()
        for rows in (f"hours: worst(U) ({loss}) <= limit", unrolled)
    )
    assert vector.status == full.status == "optimal"
    assert vector.objective == pytest.approx(full.objective, rel=2e-6)
    values = [found.value for found in vector.worst_cases.values()]
    assert values == pytest.approx([found.value for found in full.worst_cases.values()], rel=1e-3)


def test_an_array_of_any_shape_with_separate_maxima_over_a_box():
    rng = np.random.default_rng(3)
    low, weight, level = rng.uniform(-2, -1, 30), rng.uniform(0.5, 2, (2, 30)), rng.uniform(-1, 1, (1, 3))
    text = f"""random z[30]
    support U {{ {low.tolist()} <= z <= 1.5 }}
    report least = lowest(U) ({level.tolist()} * z[0] - [{weight.tolist()} @ abs(z[1] * 0 + z)].T)"""
    rest = weight[:, 1:] @ np.maximum(-low[1:], 1.5)
    first = [level * end - weight[:, :1] * abs(end) for end in (low[0], 1.5)]
    assert drodsl.loads(text).compile().solve()["least"] == pytest.approx(np.minimum(*first) - rest[:, None])


def test_each_entry_of_a_report_has_its_own_six_digits():
    text = """random z[2]
    support U { l2(z) <= 1.3 }
    report top = highest(U) ([[3e7, 4e7], [3e-7, 0], [0, 0], [5e-2, -12e-2]] @ z)"""
    top = drodsl.loads(text).compile().solve()["top"]
    assert top == pytest.approx(1.3 * np.array([5e7, 3e-7, 0, 13e-2]), rel=1e-6, abs=0)


def chain(rows, support):
    """Row k uses the random values k, k + 1 and k + 2."""
    return f"""random z[{rows + 2}]; var x[{rows + 2}] >= 0 <= 1
    support U {{ {support} }}
    let load = (1 + 0.3 * z) * x
    maximize sum(x)
    subject to {{ row: worst(U) (load[2:] + load[1:-1] + load[:-2]) <= 2.1 }}"""


@pytest.mark.parametrize(
    ("support", "each"),
    [
        ("-1 <= z <= 1", 3),
        ("0 <= z <= 1; sum(z) <= 1.5", 4),
        ("0 <= z <= 1; sum(z) >= len(z) - 1.5", 7),
        ("l1(z) <= 1.5; linf(z) <= 1", 4),
        ("l2(z - 0.2) <= 1.5; linf(z) <= 1", 10),
    ],
)
def test_only_the_values_that_a_row_uses_get_multipliers(support, each):
    program = drodsl.loads(chain(600, support)).compile().compiled.program
    assert sum(v.size for v in program.variables if v.name.endswith("_multiplier")) == 600 * each


def test_the_worst_cases_of_many_rows_take_little_memory():
    result = drodsl.loads(chain(1500, "0 <= z <= 1; sum(z) <= 1.5")).compile().solve()
    assert result.worst_cases["row 1500"].atoms.shape == (1, 1504)
    tracemalloc.start()
    values = [found.value for found in [result.worst_cases[f"row {k}"] for k in range(2, 302)]]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 300 * 1502 * 8 / 2
    used = np.sort(np.lib.stride_tricks.sliding_window_view(result["x"], 3))[1:301]
    assert values == pytest.approx(used @ [1, 1.15, 1.3])
    assert pickle.loads(pickle.dumps(result)).worst_cases["row 2"].value == values[0]


def test_a_dual_that_cannot_be_projected_is_refused_before_it_is_built():
    with pytest.raises(drodsl.DroError, match=f"{limits.SUPPORT_TERMS:,}"):
        drodsl.loads(chain(6000, "z >= 0; sum(z) == 1")).compile()


def test_leaving_a_large_value_out_of_a_sum_costs_no_digits():
    values, groups = np.array([1e17, 0.3, 0.004, np.inf, 0.7]), np.array([0, 0, 0, 1, 1])
    found = sums_without(values, groups, np.array([0, 1, 1]), np.array([0, 3]), np.array([0, 1]))
    assert found == pytest.approx([0.304, 0.7, np.inf], rel=1e-15)


def test_a_vector_of_worst_cases_can_stand_inside_a_measure():
    text = """data t = "t.csv"
    random d = t[d]
    support U { 0 <= d <= 10 }
    report tail = CVaR[d * highest(U) ([1, 2] * d), 0.5]"""
    result = drodsl.loads(text).compile(pd.DataFrame({"d": [1.0, 3.0]})).solve()
    assert result["tail"] == pytest.approx([30, 60])


@pytest.mark.parametrize("relation", [">= 1.5", "== 1.5"])
def test_thousands_of_conditions_that_leave_out_the_origin(relation):
    """In each week the two values are at least 0.5, so a yield of 1.2 z is at least 0.6."""
    text = f"""set T = 1..3000; set K = 1..2
    random z[K, T]; var x[T]
    support U {{ 0 <= z <= 1; week[t in T]: sum(z[k, t] for k in K) {relation} }}
    minimize sum(x)
    subject to {{ need[t in T]: worst(U) (1.2 * z[1, t] * x[t]) >= 1 }}"""
    result = drodsl.loads(text).compile().solve()
    assert result.objective == pytest.approx(3000 / 0.6)
    point = list(result.worst_cases.values())[1].atoms.iloc[0, 2:].to_numpy(float).reshape(2, -1)
    assert point[0, 1] == pytest.approx(0.5) and point.sum(axis=0).min() >= 1.5 - 1e-6
