"""Models over named sets: what a reader sees, and that it is true when worked out member by member."""

import itertools
import operator
import random
import re
from functools import reduce

import numpy as np
import pandas as pd
import pytest

import drodsl
from display.meaning import check
from drodsl.display.explain.document import Explanation
from drodsl.display.explain.tree import Op, Symbol
from drodsl.ir.evaluate import Evaluator
from drodsl.ir.index_sets import IndexSet
from language.generated_sets import HEAD, SEEDS, TABLES, well_formed

SIGNS = {
    "sum": lambda *args: sum(args),
    "times": lambda *args: reduce(operator.mul, args),
    "joined": lambda *args: args,
    "member": str,
    "norm": lambda number, order: abs(number),
    "from to": lambda first, last: [(k,) for k in range(int(first), int(last) + 1)],
    "in": lambda member, among: tupled(member) in among,
    "not in": lambda member, among: tupled(member) not in among,
    "minus": operator.neg,
    "over": operator.truediv,
    "abs": abs,
    "not": operator.not_,
    "=": operator.eq,
    "!=": operator.ne,
    ">": operator.gt,
    "and": operator.and_,
    "or": operator.or_,
    "<=": operator.le,
}
REDUCTIONS = {"max": max, "mean": np.mean}


def tupled(member):
    return member if isinstance(member, tuple) else (member,)


def members(among):
    return list(map(tupled, among.index))


class ByMembers:
    """A formula's value by plain loops. A KeyError for a sign means that a whole array is left in it."""

    def __init__(self, model, meanings, decisions):
        self.sets = {name: members(among) for name, among in model.sets.items()}
        self.values = {}
        for node, meaning in meanings.items():
            if (array := {**model.params, **decisions}.get(getattr(node, "text", None))) is not None:
                keys = (sum(key, ()) for key in itertools.product(*map(members, meaning.axes)))
                self.values[node.text] = dict(zip(keys, array.ravel(), strict=True))

    def rows(self, binder, at):
        ranges, conditions = binder.args if binder.name == "such that" else (binder, Op("listing", ()))
        rows, conditions = [at], list(conditions.args)
        for each in ranges.args:
            if isinstance(each, Symbol):  # its set is among the conditions
                anything = {key for among in self.sets.values() for member in among for key in member}
                rows = [{**row, each.letters: key} for row in rows for key in anything]
            elif each.name == "in" and not {x.letters for x in self.indices(each)} & set(at):
                names = [index.letters for index in self.indices(each)]
                rows = [
                    row | dict(zip(names, m, strict=True)) for row in rows for m in self(each.args[1], row)
                ]
            else:
                conditions.append(each)
        return [row for row in rows if all(self(condition, row) for condition in conditions)]

    def indices(self, member):
        return member.args[0].args if isinstance(member.args[0], Op) else member.args[:1]

    def __call__(self, node, at):
        if isinstance(node, Symbol):
            return members(node.value) if isinstance(node.value, IndexSet) else (self.sets | at)[node.letters]
        if not isinstance(node, Op):
            return node
        match node.name, node.args:
            case "at", (Symbol(letters=name), *subscripts):
                return self.values[name][tuple(self(each, at) for each in subscripts)]
            case "cases", (taken, condition, otherwise):
                return self(taken if self(condition, at) else otherwise, at)
            case "over samples", (binder, body):
                return sum(self(body, row) for row in self.rows(binder, at))
            case "each", (name, binder, body):
                return REDUCTIONS[name]([self(body, row) for row in self.rows(binder, at)])
            case "norm", (Op(name="family", args=(body, binder)), order):
                return np.linalg.norm([self(body, row) for row in self.rows(binder, at)] or [0], order)
            case "call", ("last", among):
                return self(among, at)[-1][0]
            case "call", ("sum", number):
                return self(number, at)
            case "call", ("next", week):
                return self(week, at) + 1
            case "call", (name, _, _):
                return REDUCTIONS[name](self(each, at) for each in node.args[1:])
        return SIGNS[node.name](*(self(each, at) for each in node.args))


def test_random_formulas_are_true():
    rng, numbers, compared, whole = random.Random(1), np.random.default_rng(1), 0, 0
    for text in (text for text in (well_formed(rng) for _ in range(300)) if "report" in text):
        try:
            subject = drodsl.loads(text).compile(TABLES)._subject()
        except drodsl.DroError:
            continue
        decisions = {v.name: numbers.uniform(-2, 2, v.dims) for v in subject.model.variables}
        meaning = ByMembers(subject.model, subject.meanings(), decisions)
        (line,) = Explanation(subject).indexed.definitions("report", "")
        try:
            ours = [meaning(line.formulas[0].args[1], row) for row in meaning.rows(line.scope[0].args[0], {})]
        except KeyError:
            whole += 1
            continue
        assert np.allclose(ours, Evaluator(decisions)(subject.model.reports["r"]).ravel()), text
        compared += 1
    assert compared > 25 and whole < compared / 3


def explained(text, format="text", tables=TABLES):
    return " ".join(drodsl.loads(text).compile(tables).explain(format).split())


@pytest.mark.parametrize(
    ("seed", "shown"),
    [
        (0, "Lanes has 4 members: (B, u), (A, v), (B, v), (C, u)."),
        (0, "mix_{p,s,t}, for all p ∈ Plants, s ∈ Stores, t ∈ Weeks, is a decision: 3 by 2 by 3 entries"),
        (0, "minimise Σ_{(p, s) ∈ Lanes} cost_{p,s} ship_{p,s} + sup_{Q ∈ P} E_Q[4 Σ_{s ∈ Stores} short_s]"),
        (0, "Σ_{p : (p, s) ∈ Lanes} ship_{p,s} + short_s ≥ demand_s for all s ∈ Stores, for every outcome"),
        (0, "Σ_{t ∈ Weeks} make_{p,t} ≤ size_p for all p ∈ Plants (constraint_2)"),
        (1, "0 ≤ make_{p,t} - make_{p,prev(t)} ≤ 1 for all p ∈ Plants, t ∈ Weeks : t > first(Weeks) (up)"),
        (1, "Big = {p : p ∈ Plants, size_p > 1}"),
        (1, "on_p ∈ {0, 1}"),
        (2, "U = {0 ≤ slow_p ≤ size_p for all p ∈ Plants; Σ_{p ∈ Plants} slow_p ≤ 2}"),
        (2, "inf_{Q ∈ P} Prob_Q[all("),
        (2, "late(p, z) = size_p max(z, 0)"),
    ],
)
def test_what_a_reader_sees(seed, shown):
    assert shown in explained(SEEDS[seed])


@pytest.mark.parametrize(
    ("written", "side"),
    [
        ("worst(P) Prob[demand[s] >= X] <= 0.6", "sup"),
        ("worst(P) Prob[demand[s] <= X] >= 0.4", "inf"),
        ("worst(P) (1 - Prob[demand[s] <= X]) <= 0.6", "sup"),
        ("-0.4 >= worst(P) (-Prob[all(demand <= X)])", "sup"),
        ("3 - 2 * worst(P) E[X - demand[s]] <= 9", "inf"),
        ("worst(P) (-2 * E[X - demand[s]]) <= 9", "sup"),
        ("-9 <= worst(P) E[X - demand[s]] <= 9", "worst"),
    ],
)
def test_worst_is_the_side_that_does_harm(written, side):
    constraint = written.replace("X", 'mix["A", s, 1]')
    assert f" {side}_{{Q ∈ P}}" in explained(f"{HEAD}subject to {{ c[s in Stores]: {constraint} }}")


def test_the_program_keeps_only_the_rows_that_it_holds_as_written():
    program = explained(
        SEEDS[0].replace("wasserstein(0.1, l1)", "tv(0.1)") + "\nsubject to { sum(short) <= 9 }"
    )
    assert "ship_{p,s} + short_{i,s} ≥ demand_{i,s} for all s ∈ Stores, i ∈ I (serve)" in program
    program = explained(SEEDS[2]).split("The program")[1]
    assert "3 rows (time)" in program and "sup" not in program.replace("support", "")


@pytest.mark.parametrize("text", SEEDS)
def test_the_matrix_forms_are_true(text):
    check(drodsl.loads(text).compile(TABLES))


def test_the_length_does_not_grow_with_the_sets():
    small, large = (explained(SEEDS[2].replace("1..3", f"1..{weeks}")) for weeks in (30, 900))
    assert len(large) < 1.05 * len(small)


def test_members_stay_text():
    odd = "}$\\input{a_%"
    tables = {"t": pd.DataFrame({"k": [odd, "<b>"]})}
    text = f'data t = "t.csv"\nset S = t[k]\nvar x[S] >= 0\nminimize x["{odd}"] if len(S) > 1 else 0'
    latex, markdown = (explained(text, format, tables) for format in ("latex", "markdown"))
    assert r"x_{\text{\}\$\texttt{\char92}input\{a\_\%}}" in latex and r"\begin{cases}" in latex
    assert "<b>" not in markdown and not re.search(r"(?<!\\)\\input", markdown + latex)
