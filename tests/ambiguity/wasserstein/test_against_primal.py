"""Optima and worst cases against the transport problem itself."""

from dataclasses import replace

import numpy as np
import pytest

from ambiguity.wasserstein.primal import (
    LOSSES,
    NORMS,
    SMOOTH,
    SUPPORTS,
    Loss,
    Setting,
    check_worst_case,
    least_worst_case,
    most,
    score,
    size,
)
from support import optimum, solved

INF, BOX = np.inf, "-1 <= x <= 1"
HINGE = LOSSES["hinge"]
ROUTES = [("highs", False), ("block", False), ("clarabel", True), ("highs", True)]


def agrees(setting, turn):
    """On Clarabel and on one other route, which the tests take in turns."""
    result = optimum(setting.text, setting.table, "clarabel")
    assert result.exact
    check_worst_case(setting, result)
    expected = least_worst_case(setting, result.worst_case[["a", "b"]].to_numpy())
    assert result.objective == pytest.approx(expected, rel=2e-5)
    other = optimum(setting.text, setting.table, *ROUTES[turn % len(ROUTES)])
    assert other.objective == pytest.approx(result.objective, rel=2e-6)
    check_worst_case(setting, other)
    return result


def numbered(*cases):
    return [pytest.param(k, case, id=str(case)) for k, case in enumerate(cases)]


@pytest.mark.parametrize(("turn", "name"), numbered(*LOSSES))
@pytest.mark.parametrize(
    ("shift", "norm", "support", "order"), [(0, "l2(u)", "", 1), (1, "l1([1, 2] * u)", BOX, 1)]
)
def test_a_piecewise_loss_however_it_is_written(turn, name, shift, norm, support, order):
    agrees(Setting(LOSSES[name], norm, support, order, radius=0.2, label_cost=0.8), turn + shift)


@pytest.mark.parametrize(("turn", "norm"), numbered(*NORMS))
def test_each_norm(turn, norm):
    agrees(Setting(HINGE, norm, radius=0.15, label_cost=1, seed=1), turn)


@pytest.mark.parametrize(("turn", "support"), numbered(*filter(None, SUPPORTS)))
def test_each_support_where_it_binds(turn, support):
    order = (1, 2, INF)[turn % 3]
    norm = list(NORMS)[(turn + {1: 0, 2: 3, INF: 5}[order]) % len(NORMS)]
    setting = Setting(
        LOSSES["maximised" if support == "x >= -1" or "soc" in support else "by coordinate"],
        norm,
        support,
        order,
        radius=1.6,
    )
    free = replace(setting, support="")
    assert abs(agrees(setting, turn).objective - optimum(free.text, setting.table).objective) > 1e-3


@pytest.mark.parametrize(("turn", "order"), numbered(1, 2, INF))
def test_a_maximum_that_recurs_in_a_mean_and_a_cvar_with_a_support_that_binds(turn, order):
    def function(v, x, y, g):
        miss = size(2 * y - 1 - score(v, x))
        return miss + v[3] + 2.5 * most(miss - v[3], 0) - 3.3 * v[0]

    loss = Loss(
        "minimize worst(P) (E[abs(y - s)] + CVaR[abs(y - s), 0.6]) - 3.3 * v[0]", function, thresholds=1
    )
    setting = Setting(loss, "l2(u)", BOX, order, radius=1.3)
    free = replace(setting, support="")
    assert agrees(setting, turn).objective < optimum(free.text, setting.table).objective - 0.1


@pytest.mark.parametrize(
    ("turn", "name", "support", "order", "label_cost"),
    [
        (0, "hinge", BOX, 2, 0.6),
        (1, "three classes", "", 2, 0.6),
        (2, "given slope", BOX, 2, 0.6),
        (1, "mean and CVaR", "", 2, 0.6),
        (3, "sum", "", INF, 0.2),
        (0, "sum", BOX, INF, 0.25),
    ],
)
def test_label_flips_at_higher_orders(turn, name, support, order, label_cost):
    setting = Setting(LOSSES[name], "l2(u)", support, order, 0.25, label_cost)
    assert agrees(setting, turn).worst_cases["objective"].flipped_mass > 0


@pytest.mark.parametrize(
    ("turn", "name", "norm", "support", "order", "label_cost"),
    [
        (2, "logistic", 1, "", 1, 0.5),
        (1, "logistic", 0, "", 1, INF),
        (0, "huber", 2, "", 1, 1),
        (1, "logistic and hinge", 1, "", 1, 1),
        (0, "squared", 6, "", 2, INF),
        (1, "squared", 1, "", 2, INF),
        (2, "logistic", 6, "", INF, INF),
        (1, "huber", 1, BOX, INF, INF),
        (0, "squared", 0, "l2(x) <= 1.1", INF, INF),
    ],
)
def test_a_smooth_loss(turn, name, norm, support, order, label_cost):
    agrees(Setting(SMOOTH[name], list(NORMS)[norm], support, order, 0.1, label_cost, seed=10), turn)


@pytest.mark.parametrize(("name", "order"), [("logistic", 1), ("huber", 1), ("squared", 2)])
def test_a_smooth_loss_with_a_support_that_binds_is_only_bounded(name, order):
    setting = Setting(SMOOTH[name], "l1(u)", BOX, order, radius=1.5)
    setting = replace(
        setting, loss=replace(setting.loss, objective=f"{setting.loss.objective}\nsubject to {{ v[0] >= 2 }}")
    )
    result = solved(setting.text, setting.table)
    atoms, v = result.worst_case, result["v"]
    assert not result.exact
    assert result.bounds.upper == result.objective
    assert np.abs(atoms[["a", "b"]]).max(axis=None) <= 1 + 1e-9
    assert (
        atoms.weight @ setting.loss.function(v, atoms[["a", "b"]].to_numpy(), atoms.y, atoms.g)
        < result.objective
    )


@pytest.mark.parametrize(("name", "order", "radius"), [("huber", 1, 0.1), ("squared", 2, 0.01)])
def test_a_smooth_loss_with_a_support_that_holds_its_worst_case_is_exact(name, order, radius):
    agrees(Setting(SMOOTH[name], "l2(u)", BOX, order, radius), 1)
