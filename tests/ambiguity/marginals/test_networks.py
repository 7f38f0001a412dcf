"""Networks from a table of arcs, against lists of all their paths and cuts."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

import drodsl
from ambiguity.marginals.oracles import Components, cuts, paths
from drodsl.ir.networks import MaxFlow
from support import optimum

SETS = "ambiguity I = independent()\nambiguity M = marginals()\n"
BRIDGE = [("s", "a"), ("s", "b"), ("a", "b"), ("a", "t"), ("b", "t")]


def head(kind="arcs"):
    columns = f"net[value], net[p], by = net[name], {kind} = net[from, to]"
    return f'data net = ""\nrandom c ~ discrete({columns})\n{SETS}'


def drawn_arcs(seed, count, nodes):
    rng = np.random.default_rng(seed)
    return [tuple(rng.choice(nodes, 2, replace=False).tolist()) for _ in range(count)]


@pytest.mark.parametrize("seed", range(5))
def test_the_longest_path(seed):
    arcs = BRIDGE + [("b", "t")] * 2 if seed == 0 else [tuple(sorted(arc)) for arc in drawn_arcs(seed, 7, 5)]
    known, rows = Components.drawn(seed, 7, most=2), paths(arcs)
    result = optimum(
        f"""{head()}let length = longest_path(net, c)
        report apart = worst(I) E[length]
        report most = highest(M) E[length]
        report late = highest(M) E[max(length - 7, 0)]
        report price = highest(M) E[length] / worst(I) E[length]""",
        known.table(arcs),
    )
    lengths = (known.outcomes @ rows.T).max(axis=1)
    apart, most, late = (
        known.weights @ lengths,
        known.highest(lengths),
        known.highest(np.maximum(lengths - 7, 0)),
    )
    assert dict(result.reports) == pytest.approx(
        {"apart": apart, "most": most, "late": late, "price": most / apart}, rel=1e-6, abs=1e-8
    )
    assert known.mean_under(result.worst_case, lambda c: (rows @ c).max()) == pytest.approx(most)
    atoms = result.worst_cases["late"].atoms
    assert known.mean_under(atoms, lambda c: max((rows @ c).max() - 7, 0)) == pytest.approx(late, abs=1e-6)
    # The criticalities are those of some mixture of paths.
    chances = [result.criticality["most"][f"c[a{k}]"] for k in range(7)]
    gap = linprog(
        np.r_[0 * rows[:, 0], 1], np.c_[np.r_[rows.T, -rows.T], -np.ones(14)], np.r_[chances, -np.r_[chances]]
    )
    assert gap.fun < 1e-6


@pytest.mark.parametrize("kind", ["arcs", "edges"])
@pytest.mark.parametrize("seed", range(4))
def test_the_maximum_flow(seed, kind):
    arcs = [*BRIDGE, ("t", "a"), ("b", "x")]
    if seed:
        arcs = [("s", "a"), ("b", "t"), *drawn_arcs(seed, 5, list("stabx"))]
    known, rows = Components.drawn(seed, 7, most=2, low=0), cuts(arcs, "s", "t", kind == "arcs")
    result = optimum(
        f"""{head(kind)}let flow = max_flow(net, c, "s", "t")
        report apart = worst(I) E[flow]\nreport least = lowest(M) E[flow]""",
        known.table(arcs),
    )
    flows = (known.outcomes @ rows.T).min(axis=1)
    expected = {"apart": known.weights @ flows, "least": -known.highest(-flows)}
    assert dict(result.reports) == pytest.approx(expected, abs=1e-6)
    reached = known.mean_under(result.worst_case, lambda c: (rows @ c).min())
    assert reached == pytest.approx(expected["least"], abs=1e-6)


def test_round_off_in_the_planned_times_stays_out_of_the_program():
    """As a row's only constant, 1e-14 would shrink its variables' units until they could not move."""
    rng = np.random.default_rng(0)
    tails = np.repeat(np.arange(150), 2)
    frame = pd.DataFrame({"from": tails, "to": tails + 1, "value": rng.integers(1, 99, 300) / 10, "p": 0.5})
    text = f"{head()}minimize worst(M) E[longest_path(net, c)]"
    program = drodsl.loads(text).compile(frame.assign(name=tails)).scaled.original
    assert min(np.abs(rows.terms.value[rows.terms.slot == 0]).min(initial=1) for rows in program.rows) > 0.09


@pytest.mark.parametrize("noise", [1e-11, 1e-9])
def test_near_ties_between_paths_change_nothing(noise):
    rng = np.random.default_rng(1)
    tails = np.r_[np.arange(60), rng.integers(0, 60, 140)]
    arcs = np.c_[tails, np.minimum(tails + rng.integers(1, 9, 200), 60)].repeat(2, axis=0)
    frame = pd.DataFrame(arcs, columns=["from", "to"]).assign(name=np.arange(400) // 2, p=0.5)
    text, values = f"{head()}minimize worst(M) E[longest_path(net, c)]", rng.integers(1, 9, 400)
    tied, near = (optimum(text, frame.assign(value=values + e * rng.random(400))) for e in (0, noise))
    assert near.objective == pytest.approx(tied.objective, rel=1e-7)


def test_flows_of_any_size_are_exact():
    capacities = np.random.default_rng(0).lognormal(0, 4, (5, 200))
    flows = MaxFlow(np.array([0, 0, 2, 2, 3]), np.array([2, 3, 3, 1, 1])).value(capacities)
    np.testing.assert_allclose(flows, (cuts(BRIDGE, "s", "t", True) @ capacities).min(axis=0), rtol=1e-9)


LINKS = f'data net = ""\nrandom up ~ bernoulli(net[p], edges = net[from, to])\n{SETS}'


def test_the_reliability_of_a_bridge_and_a_decision_against_it():
    p = 0.9
    result = optimum(
        f"""{LINKS}let works = connected(net, up, "s", "t")\nvar backup >= 0
        minimize 0.01 * backup + worst(I) E[max(1 - works - backup, 0)]
        report apart = worst(I) Prob[works >= 1]\nreport least = lowest(M) E[works]""",
        pd.DataFrame(BRIDGE, columns=["from", "to"]).assign(p=p),
    )
    assert result["apart"] == pytest.approx(2 * p**2 + 2 * p**3 - 5 * p**4 + 2 * p**5, rel=1e-13)
    assert result["least"] == pytest.approx(1 - 2 * (1 - p))  # the best path, whose links fail in turn
    assert (result.objective, result["backup"]) == pytest.approx((0.01, 1))
    assert result.size.variables == 3


def test_a_long_series_parallel_network_is_not_enumerated():
    """Each level puts a link in series with all so far, and another in parallel."""
    links, chance = [(0, 1)], 0.6
    for node in range(2, 700):
        links += [(node, node - 1), (0, node)]
        chance = 1 - (1 - 0.6 * chance) * 0.4
    frame = pd.DataFrame(links, columns=["from", "to"]).assign(p=0.6)
    result = optimum(f"{LINKS}report up_ = worst(I) E[connected(net, up, 0, 699)]", frame)
    assert (result.exact, result["up_"]) == (True, pytest.approx(chance, rel=1e-12))


def test_a_small_chance_of_failure_keeps_its_digits():
    frame = pd.DataFrame([("s", "t", 0.5)] * 200, columns=["from", "to", "p"])
    result = optimum(f'{LINKS}report down = worst(I) Prob[connected(net, up, "s", "t") < 1]', frame)
    assert result["down"] == pytest.approx(0.5**200, rel=1e-12, abs=0)


@pytest.mark.parametrize(("kind", "solver"), [("M", "highs"), ("M", "clarabel"), ("I", None)])
def test_crashing_under_a_budget(kind, solver):
    known, rows, costs = Components.drawn(2, 5, most=2, low=20), paths(BRIDGE), [1, 2, 0.5, 1.5, 3]
    frame = known.table(BRIDGE).assign(cost=np.repeat(costs, 2))
    result = optimum(
        f"""{head()}param cost = net[cost]\nvar crash[len(c)] >= 0 <= 2
        minimize worst({kind}) E[longest_path(net, c - crash)]\nsubject to {{ cost @ crash <= 4 }}""",
        frame,
        solver,
    )
    # The variables: crash, a length for each joint outcome, and a price for each value of each activity.
    count, has = (
        len(known.outcomes),
        np.array([known.outcomes[:, k] == v for k in range(5) for v in known.values[k]]),
    )
    pays = np.c_[np.zeros((count, count)), has.T] if kind == "M" else np.c_[np.eye(count), 0 * has.T]
    above = np.concatenate([np.c_[np.tile(row, (count, 1)), pays] for row in rows])
    expected = linprog(
        np.r_[np.zeros(5), known.weights @ pays],
        np.r_[-above, [np.r_[costs, np.zeros(count + 10)]]],
        np.r_[-(rows @ known.outcomes.T).ravel(), 4],
        bounds=[(0, 2)] * 5 + [(None, None)] * (count + 10),
    )
    assert result.objective == pytest.approx(expected.fun, rel=1e-6)
    assert result["crash"] @ costs == pytest.approx(4, rel=1e-5)
