"""Benders' decomposition, against the same program solved whole and against a closed form."""

import numpy as np
import pytest
from scipy.optimize import minimize_scalar

from drodsl.program import stages
from drodsl_solvers.pyomo import benders
from support import compiled, frame, optimum

RNG = np.random.default_rng(4)
DEMAND = RNG.uniform(5, 95, (45, 20))
SHORT, STALE = RNG.uniform(2, 8, 20), RNG.uniform(0.5, 2, 20)
ITEMS = f"""param short = {SHORT.tolist()}; param stale = {STALE.tolist()}
data t = "t.csv"; random demand = t
var order[len(demand)] >= 0
support X {{ 0 <= demand <= 100 }}
support Half {{ demand >= 0 }}
ambiguity P = wasserstein(radius = 71.3, norm = l1, support = X)
let loss = sum(max(short * (demand - order), stale * (order - demand)))
"""
DEPOTS = f"""param haul = {RNG.uniform(1, 9, (4, 4)).tolist()}; data t = "t.csv"; random demand = t
var stock[len(demand)] >= 0 <= 99
recourse ship[len(demand), len(demand)] >= 0 <= 21.7
recourse rush[len(demand)] >= 0
let served = stock + sum(ship, axis = 0) - sum(ship, axis = 1) + rush
let cost = sum(haul * ship) + 31 * sum(rush)
"""
SERVED = "subject to { served >= demand }"
MODELS = {
    "budget": ITEMS + "minimize worst(P) E[loss]\nsubject to { sum(order) <= 803 }",
    "open side": ITEMS.replace("= X)", "= Half)") + "minimize worst(P) E[loss]",
    "no support": ITEMS.replace(", support = X)", ")") + "minimize worst(P) E[loss]",
    "in a constraint": ITEMS + "minimize sum(order)\nsubject to { worst(P) E[loss] <= 2111 }",
    "two maxima an item": ITEMS
    + "minimize worst(P) E[short @ max(demand - order, 0) + stale @ abs(order - demand) + 0.3 * sum(demand)]",
    "mean": DEPOTS + "minimize 10 * sum(stock) + E[cost]\n" + SERVED,
    "tail": DEPOTS + "minimize 10 * sum(stock) + CVaR[cost, 0.7]\n" + SERVED,
    "reweighted": DEPOTS + "ambiguity P = tv(0.13)\nminimize 10 * sum(stock) + worst(P) E[cost]\n" + SERVED,
    "no rush": DEPOTS.replace("rush[len(demand)] >= 0", "rush[len(demand)] >= 0 <= 1.3")
    + "minimize 29 * sum(stock) + E[cost]\n"
    + SERVED,
    "yields": DEPOTS
    + "minimize 10 * sum(stock) + E[cost]\nsubject to { served - stock * demand / 300 >= demand }",
}


@pytest.fixture
def solutions(monkeypatch):
    """What each decomposition returned. Small programs are decomposed too."""
    found, decomposed = [], benders.decomposed
    monkeypatch.setattr(stages, "_LEAST_OWN", 0)
    monkeypatch.setattr(benders, "decomposed", lambda *given: found.append(decomposed(*given)) or found[-1])
    return found


@pytest.mark.parametrize("name", MODELS)
def test_cuts_reach_the_optimum_of_the_whole_program(name, solutions):
    data = frame(DEMAND[:, :4] if "recourse" in MODELS[name] else DEMAND)
    result = optimum(MODELS[name], data)
    assert result.solver == "highs"
    assert [bool(solution) for solution in solutions] == [True]
    assert result.objective == pytest.approx(optimum(MODELS[name], data, "clarabel").objective, rel=1e-6)


@pytest.mark.parametrize("share", [None, 0.0, -1.0, 1 / 7001, 313.0])
@pytest.mark.parametrize("name", ["tail", "no rush"])
def test_a_bad_first_point_changes_nothing(name, share, solutions, monkeypatch):
    data, guess = frame(DEMAND[:, :4]), benders._Master._guess
    monkeypatch.setattr(
        benders._Master, "_guess", lambda *given: None if share is None else share * guess(*given)
    )
    result = optimum(MODELS[name], data)
    assert [bool(solution) for solution in solutions] == [True]
    assert result.objective == pytest.approx(optimum(MODELS[name], data, "clarabel").objective, rel=1e-6)


def test_many_items_meet_the_closed_form(solutions):
    def dual(price):
        """A demand stays or goes to an end of its range, so each item has a quantile as its order."""
        left = np.maximum(-STALE * DEMAND, -price * DEMAND)
        right = np.maximum(SHORT * DEMAND, SHORT * 100 - price * (100 - DEMAND))
        orders = ((right - left) / (SHORT + STALE))[:, None]
        losses = np.maximum(left + STALE * orders, right - SHORT * orders)
        return 71.3 * price + losses.mean(axis=1).min(axis=0).sum()

    result = optimum(ITEMS + "minimize worst(P) E[loss]", frame(DEMAND))
    best = minimize_scalar(dual, bounds=(0, 8), options={"xatol": 1e-9})
    assert solutions[0]
    assert result.objective == pytest.approx(best.fun, rel=1e-6)
    assert result.worst_cases["objective"].value == pytest.approx(best.fun, rel=1e-6)


@pytest.mark.parametrize(
    ("status", "text"),
    [
        ("infeasible", MODELS["no rush"].replace("<= 99", "<= 9")),
        ("unbounded", MODELS["mean"].replace(" <= 99", "").replace("10 * sum", "-sum")),
    ],
)
def test_a_program_without_an_optimum_is_left_whole(status, text, solutions):
    assert compiled(text, frame(DEMAND[:, :4])).solve().status == status
    assert solutions[0] is None


@pytest.mark.parametrize("demand", [DEMAND, DEMAND.round(-1)], ids=["distinct", "tied"])
def test_critical_fractiles_take_two_rounds(demand, solutions):
    result = optimum(ITEMS + "minimize E[loss]", frame(demand))
    misses = demand[:, None] - demand  # every sample is tried as the order
    costs = np.maximum(SHORT * misses, -STALE * misses).mean(axis=0)
    assert result.objective == pytest.approx(costs.min(axis=0).sum(), rel=1e-7)
    assert solutions[0].iterations == 2


def test_a_tight_budget_on_many_items_takes_few_rounds(solutions):
    rng = np.random.default_rng(5)
    text = ITEMS.replace(str(SHORT.tolist()), str(rng.uniform(2, 8, 150).tolist()))
    text = text.replace(str(STALE.tolist()), "1.3").replace("71.3", "1500")
    optimum(
        text + "minimize worst(P) E[loss]\nsubject to { sum(order) <= 5000 }",
        frame(rng.uniform(5, 95, (60, 150))),
    )
    assert solutions[0].iterations < 30
