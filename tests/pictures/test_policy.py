"""The paths of a policy over time."""

import numpy as np
import pytest

import drodsl
from drodsl import pictures
from drodsl.ui.report import page
from rewrite.policies.stock import HIGH, LOW, paths, stock_model, table
from support import solved


def lines(axes):
    return np.array([line.get_ydata() for line in axes.lines])


def test_a_decision_and_a_let_follow_each_path():
    result, new = solved(stock_model(), table(demand := paths(0))), paths(1, 4)
    orders = result["order"].unstack().to_numpy()
    assert lines(axes := pictures.over_time(result)) == pytest.approx(np.r_[orders, [orders.mean(axis=0)]])
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("T", "order")
    assert lines(pictures.over_time(result, "stock"))[:-1] == pytest.approx((orders - demand).cumsum(axis=1))
    stock = (result.recourse(table(new)).to_numpy() - new).cumsum(axis=1)
    assert lines(pictures.over_time(result, "stock", table(new)))[:-1] == pytest.approx(stock)
    with pytest.raises(drodsl.DroError, match="`cost` is no recourse decision or `let` that runs over time"):
        pictures.over_time(result, "cost")


def test_a_tree_branches_and_is_in_the_report():
    demand = np.array([[a, b, 20.2] for a in (13.1, 24.9) for b in (15.3, 28.7)])
    model = drodsl.loads(stock_model(affine=False))
    result = (problem := model.compile(table(demand))).solve()
    assert [np.unique(column).size for column in lines(pictures.over_time(result))[:-1].T[:2]] == [1, 2]
    assert "stock over time" in page(model, problem, result)


def test_without_samples_the_paths_are_in_the_support():
    text = stock_model("worst(X) (cost)").replace(" = past[units] by period per path", "")
    result = solved(text.replace('data past = "past.csv"', "") + "let sold = demand + 0.001 * order")
    drawn = lines(pictures.over_time(result, "sold"))
    assert len(drawn) == 32 and drawn.min() >= LOW and drawn.max() <= HIGH + 0.1
