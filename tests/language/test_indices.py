"""Index expressions are nearly Python, so Python itself gives their values, one entry at a time."""

import itertools
import math
import re
import statistics

import numpy as np
import pandas as pd
import pytest

import drodsl

HEAD = """data plants = "plants.csv"
data lanes = "lanes.csv"
data book = "book.csv"
set Plants = plants[plant]
set Stores = lanes[store]
set Lanes = lanes[plant, store]
set Weeks = 1..4
param cap[Plants] = plants[cap]
param cost[Lanes] = lanes[cost]
param due[Stores, Weeks] = book
set Big = [p for p in Plants if cap[p] > 5]
var ship[Lanes] >= cost - 2 <= cost - 2
var make[p in Plants, t in Weeks] >= cap[p] - 2.3 * t <= cap[p] - 2.3 * t
"""
FORMULAS = [
    ("p in Plants", "sum(cost[p, s] * ship[p, s] for (p, s) in Lanes)"),
    ("s in Stores", "sum(ship[p, s] / cap[p] for (p, s) in Lanes if cap[p] > 3)"),
    ("s in Stores, t in Weeks", "sum(make[p, t] for p in Plants if (p, s) in Lanes) - due[s, t]"),
    ("t in Weeks, p in Plants", "make[p, t] - (make[p, t - 1] if t > 1 else cap[p])"),
    ("p in Plants, t in Weeks if t > 2 and cap[p] < 8", "make[p, t] * t + make[p, t - 2]"),
    ("p in Plants, (p, s) in Lanes", "ship[p, s] + due[s, 4] * make[p, 1]"),
    ("p in Big", "max(ship[p, s] for (p, s) in Lanes)"),
    ("s in Stores", "-min(cost[p, s] * ship[p, s] for (p, s) in Lanes)"),
    ("s in Stores", "mean(ship[p, s] for (p, s) in Lanes)"),
    ("s in Stores", "l2(ship[p, s] for (p, s) in Lanes if cap[p] > 4)"),
    (
        "s in Stores",
        "l1(ship[p, s] for (p, s) in Lanes) + linf(ship[p, s] for (p, s) in Lanes if cap[p] > 4)",
    ),
    ("p in Plants, t in Weeks", "sum(u * make[p, u] for u in span(t - 1, t) if u >= 1)"),
    ("t in Weeks", "sum(abs(make[p, u]) for p in Big for u in Weeks if u < t)"),
    ("t in Weeks", "max(max(make[p, t], 0) + sum(ship[p, s] for (p, s) in Lanes) for p in Plants)"),
    ("p in Plants", "sum(make[q, 2] for q in Plants if q != p and not (cap[q] < 2 or q in Big))"),
    ("p in Plants", 'make[p, 1] if p == "Derby" else 2 * make["Luton", 3] if p not in Big else 0.5'),
    ("t in Weeks if t == 1 or due['York', t - 1] > 1.5", "make['Derby', t]"),
]


def network(seed):
    rng = np.random.default_rng(seed)
    plants, stores = ["Derby", "Crewe", "Luton", "Ayr", "Rye"], ["York", "Bath", "Ely", "St Albans"]
    pairs = [(p, s) for p in plants for s in stores if rng.random() < 0.5 or "Derby" in p or s == "Ely"]
    lanes = pd.DataFrame(rng.permutation(pairs), columns=["plant", "store"])
    book = pd.DataFrame(rng.uniform(0, 3, (4, 4)), columns=[3, 1, 4, 2]).assign(store=stores[::-1])
    return {
        "plants": pd.DataFrame({"cap": rng.permutation([1.37, 3.41, 4.63, 7.19, 9.53]), "plant": plants}),
        "lanes": lanes.assign(cost=rng.uniform(0.5, 4, len(lanes))),
        "book": book,
    }


def in_python(header, formula, data):
    cap = dict(zip(data["plants"]["plant"], data["plants"]["cap"], strict=True))
    cost = {(p, s): c for p, s, c in data["lanes"].itertuples(index=False)}
    names = {
        "Plants": list(cap),
        "Stores": list(dict.fromkeys(s for _, s in cost)),
        "Lanes": list(cost),
        "Weeks": [1, 2, 3, 4],
        "Big": [p for p in cap if cap[p] > 5],
        "cap": cap,
        "cost": cost,
        "due": data["book"].set_index("store").stack().to_dict(),
        "ship": {lane: c - 2 for lane, c in cost.items()},
        "make": {(p, t): cap[p] - 2.3 * t for p, t in itertools.product(cap, range(1, 5))},
        "mean": statistics.fmean,
        "l1": lambda terms: sum(map(abs, terms)),
        "l2": lambda terms: math.hypot(*terms),
        "linf": lambda terms: max(map(abs, terms), default=0),
        "span": lambda first, last: range(first, last + 1),
    }
    clauses = re.sub(r", (?=(\w|\(p, s\)) in )", " for ", header)
    text = f"[{formula} for {clauses}]"
    # Python binds both names anew, where the model selects by the one that is bound.
    if header.startswith("s in"):
        text = text.replace("for (p, s) in Lanes", "for (p, z) in Lanes if z == s")
    return eval(text.replace("for (p, s) in Lanes", "for (z, s) in Lanes if z == p"), names)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(("header", "formula"), FORMULAS)
def test_a_formula_has_its_value_in_a_report_and_in_a_constraint(header, formula, seed):
    data, written = network(seed), formula.replace("span(t - 1, t)", "t - 1..t")
    indices = ", ".join(dict.fromkeys(re.findall(r"\b[pst]\b", header.split(" if ")[0])))
    text = f"""{HEAD}var top[{header}]
    minimize sum(top)
    subject to {{ above[{header}]: top[{indices}] >= ({written}) }}
    report value[{header}] = {written}"""
    result, expected = drodsl.loads(text).compile(data).solve(), in_python(header, formula, data)
    assert np.ravel(result.reports["value"]) == pytest.approx(expected)
    assert np.ravel(result.variables["top"]) == pytest.approx(expected, abs=1e-5)


WHOLE = [
    ("cap * make", "[p in Plants, t in Weeks]", "cap[p] * make[p, t]"),
    ("make.T - cap", "[t in Weeks, p in Plants]", "make[p, t] - cap[p]"),
    ("make + make.T", "[p in Plants, t in Weeks]", "2 * make[p, t]"),
    ("cap @ make", "[t in Weeks]", "sum(cap[p] * make[p, t] for p in Plants)"),
    ("make @ cap", "[t in Weeks]", "sum(cap[p] * make[p, t] for p in Plants)"),
    ("make @ due", "[p in Plants, s in Stores]", "sum(make[p, t] * due[s, t] for t in Weeks)"),
    ("make @ (make.T + 1)", "", "sum(make[p, t] * (make[p, t] + 1) for p in Plants for t in Weeks)"),
    ("make * [1, 2, 3, 4]", "[p in Plants, t in Weeks]", "t * make[p, t]"),
    ("sum(make, axis = Weeks)", "[p in Plants]", "sum(make[p, t] for t in Weeks)"),
    ("max(make, axis = Plants)", "[t in Weeks]", "max(make[p, t] for p in Plants)"),
    ("sum(make[p] for p in Big)", "[t in Weeks]", "sum(make[p, t] for p in Big)"),
    ("sum(make[Big, 2..3])", "", "sum(make[p, t] for p in Big for t in [2, 3])"),
    ("cumsum(make, axis = Weeks)", "[p in Plants, t in Weeks]", "sum(make[p, u] for u in 1..t)"),
    ("cumsum(cap)", "[p in Plants]", "sum(cap[q] for q in Plants if q <= p)"),
    (
        "cap * due[first(Stores)] * make",
        "[p in Plants, t in Weeks]",
        "cap[p] * due[first(Stores), t] * make[p, t]",
    ),
    (
        "[make[p] @ due[s] for (p, s) in Lanes]",
        "[(p, s) in Lanes]",
        "sum(make[p, t] * due[s, t] for t in Weeks)",
    ),
    ("[due @ make[p] for p in Plants]", "[p in Plants, s in Stores]", "make[p] @ due[s]"),
    ("[l2(make[:, t]) for t in Weeks]", "[t in Weeks]", "sqrt(sum(make[p, t]^2 for p in Plants))"),
    ("[ship[l] for l in Lanes]", "[(p, s) in Lanes]", "cost[p, s] - 2"),
    ("cap[last(Plants)] + make['luton ', next(1, Weeks)]", "", "cap['Rye'] + cap['Luton'] - 4.6"),
    ("[cap[prev(p)] for p in Plants if p != first(Plants)]", "[p in Plants if p < 'Rye']", "cap[p]"),
]


@pytest.mark.parametrize(("whole", "header", "indexed"), WHOLE)
def test_whole_arrays_are_matched_by_set(whole, header, indexed):
    result = (
        drodsl.loads(f"{HEAD}report a = {whole}\nreport b{header} = {indexed}").compile(network(3)).solve()
    )
    assert np.ravel(result.reports["a"]) == pytest.approx(np.ravel(result.reports["b"]))
    assert np.ptp(result.reports["a"]) or not header


MISTAKES = [
    ("report a = sum(cap * due[:, 1])", "`Plants` and `Stores` are different sets"),
    ("report a = sum(make + due)", "`Plants` and `Stores` are different sets"),
    ("report a = cap @ due[:, 1]", "`Plants` and `Stores` are different sets"),
    ("var y[Big]\nreport a = sum(y * cap)", r"`a\[Big\]`"),
    ("report a[t in Weeks] = make['Derby', t - 1]", "(?s)`0` is not in `Weeks`.*where t = 1.*nothing wraps"),
    ("report a = cap['Darby']", "(?s)`Darby` is not in `Plants`.*did you mean `Derby`"),
    ("report a[p in Plants] = sum(ship[p, s] for s in Stores)", "is not in `Lanes`"),
    ("report a[s in Stores] = cap[s]", "is not in `Plants`; .* comes from lanes"),
    ("report a[p in Plants] = cap[prev(p)]", "`Derby` is the first of `Plants`"),
    ("report a = sum(cap[p] for p in Plants if p != 'Lutn')", "(?s)`Lutn` is in no set.*`Luton`"),
    ("report a = sum(cap[p] for p in Plants if p in ['Rye', 'Lutn'])", "`Lutn` is in no set"),
    ("report a = sum(ship[p, s] for (p, s) in Lanes if ship[p, s] > 0)", "depends on a decision"),
    ("report a = sum(ship['Derby'])", "one index for each of its places: plant, store"),
    ("report a[p in Plants] = cap[p] / sum(cap[p] for p in Plants)", "`p` is bound already"),
    ("report a[p in Big] = cap[p] / sum(cap[p] for p in Plants)", "`p` is bound already"),
    ("report a[(p, s) in Lanes] = max(cost[p, s] for (p, s) in Lanes)", "`p, s` is bound already"),
    ("report a[p in Plants] = sum(1 for (s, p) in Lanes)", r"in the order \(plant, store\)"),
    ("report a[p in Plants] = sum(1 for s in Stores if (s, p) in Lanes)", "would select nothing"),
    ("report a = sum(cap[p] for p in Plants if p != 1)", "not numbers, so none is 1"),
    ("report a = make[Lanes]", r"for \(i, j\) in Lanes"),
    ("report a = sum(1 for (p, s, t) in Lanes)", r"tuples \(plant, store\)"),
    ("report a = sum(p for p in Plants)", "`Derby` is not a number"),
    ("report a[t in Weeks] = max(u for u in Weeks if u < t)", "(?s)nothing to run over.*where t = 1"),
    ("subject to { c[p in Plants]: make <= cap[p] }", "runs over all of `Plants`"),
    ("subject to { c[t in Weeks]: make['Rye', t] == 1 if t > 1 else 2 }", "in parentheses"),
    ("subject to { make != 0 }", "only in a condition"),
    ("var y[4]\nreport a[t in 0..3] = y[t - 1]", "index -1 is out of range"),
    ("random y[p in Plants if cap[p] > 99]\nreport a = 1", "has no entries"),
    ("var y[p in Plants if cap[p] > 99]\nreport a = max(y)", "nothing to run over"),
    ("param c[Plants] = [1, 2]\nreport a = 1", "2 entries with the 5 members"),
    ("param c[Plants]\nreport a = 1", "`c` has no value"),
    ("set S = ['oak', 'Oak ']\nreport a = 1", "listed twice"),
    ("set S = [oak, pine]\nreport a = 1", "in quotes"),
    ("set S = 1..2.5\nreport a = 1", "whole number"),
    ("param c[Weeks] = lanes[cost]\nreport a = 1", "name the key columns with `by`"),
    ("param c[Plants] = lanes[cost]\nreport a = 1", "occurs twice"),
    ("param c[Plants, Plants] = lanes[cost]\nreport a = 1", r"by \(origin, target\)"),
    ("report a = sum(1 for i in 1..100000 for j in 1..100000)", "the limit is"),
    (
        "set S = ['Derby']\nset T = [('Derby', 1), ('Hull', 2)]\nreport a[p in S] = sum(t for (p, t) in T)",
        "`Hull`",
    ),
]


@pytest.mark.parametrize(("body", "message"), MISTAKES)
def test_a_mistake_with_sets_is_named(body, message):
    with pytest.raises(drodsl.DroError, match=message):
        drodsl.loads(HEAD + body).compile(network(0))


def test_a_sparse_set_never_becomes_a_product():
    count = 20_000
    arcs = pd.DataFrame({"tail": np.arange(count), "head": (7 * np.arange(count) + 3) % count})
    text = """data arcs = "arcs.csv"
    set Nodes = arcs[tail]
    set Arcs = arcs[tail, head]
    report a[i in Nodes] = sum(j for j in Nodes if (i, j) in Arcs) + sum(j for (j, i) in Arcs)"""
    expected = arcs["head"].to_numpy() + np.argsort(arcs["head"].to_numpy())
    assert np.array_equal(drodsl.loads(text).compile(arcs).solve().reports["a"], expected)


def test_an_inverse_swaps_its_sets_whatever_the_units():
    uses = np.array([[2.3e-9, 0.7], [-1.1, 4.9e9]])
    text = f"""
    set Inputs = ["ore", "coal"]; set Goods = ["iron", "steel"]
    param uses[Inputs, Goods] = {uses.tolist()}
    param scaled[k in 1..3, i in Inputs, g in Goods] = k * uses[i, g]
    report makes = inv(uses)
    report each[k in 1..3] = inv(scaled[k])["steel", "ore"]
    """
    result = drodsl.loads(text).compile().solve()
    expected = 1.1 / (2.3 * 4.9 + 0.7 * 1.1)
    assert result["makes"]["steel", "ore"] == pytest.approx(expected)
    assert list(result["each"]) == pytest.approx([expected / k for k in (1, 2, 3)])


def test_no_word_of_the_sets_is_reserved():
    text = """param set = 2; param by = 3; param for = 5; param default = 7; param first = 11; param if = 13
    report per = set * by + for * default + first * if"""
    assert drodsl.loads(text).compile().solve()["per"] == 184


def test_one_place_of_a_set_of_tuples_is_sorted_as_a_column_is():
    text = """set Orders = [("oak", 3), ("pine", 1), ("pine", 2)]
    set Weeks = [t for (w, t) in Orders]
    report a = cumsum([t for t in Weeks])"""
    assert drodsl.loads(text).compile().solve()["a"].to_dict() == {1: 1, 2: 3, 3: 6}


def test_a_member_that_a_condition_can_never_meet_gets_a_message():
    text = (
        HEAD
        + 'data shut = "shut.csv"\nset Shut = shut[plant]\nreport a = sum(1 for p in Plants if p in Shut)'
    )
    problem = drodsl.loads(text).compile({**network(0), "shut": pd.DataFrame({"plant": ["Rye", "Lutn"]})})
    assert any(re.search("`Lutn`.*did you mean `Luton`", note) for note in problem.solve().messages)


@pytest.mark.parametrize("least", [8, 99])
def test_values_over_an_empty_set_count_for_nothing(least):
    text = f"""{HEAD}set Huge = [p for p in Plants if cap[p] > {least}]
    param fee[p in Huge] = cap[p] / 2
    var extra[Huge, Weeks] >= fee
    var top
    let total[p in Huge] = sum(extra[p])
    minimize top + sum(fee @ extra) + sum(total) + l2(cap[Huge])
    subject to {{ extra <= cap[Huge]; floor[t in Weeks]: top >= 1.3 + sum(extra[:, t]) }}"""
    result, cap = drodsl.loads(text).compile(network(0)).solve(), 9.53 * (least < 9.53)
    assert result.objective == pytest.approx(1.3 + cap / 2 + cap**2 + 2 * cap + cap)
    assert result["extra"].tolist() == pytest.approx([cap / 2] * 4 * bool(cap))
