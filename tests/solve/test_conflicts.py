"""Conflicts among many rows."""

import re

import numpy as np
import pytest
from scipy.optimize import linprog

import drodsl
from drodsl.solve import conflicts


def message(text):
    result = drodsl.loads(text).compile().solve()
    assert result.status == "infeasible"
    return result.messages[-1]


@pytest.mark.parametrize("seed", range(8))
def test_the_named_entries_conflict_and_none_can_be_spared(seed):
    rng = np.random.default_rng(seed)
    rates, ends = rng.normal(size=(40, 4)).round(3), rng.normal(0.3, 1, 40).round(3)
    said = message(
        f"""var x[4] >= -0.7
        subject to {{ a: {rates[:25].tolist()} @ x <= {ends[:25].tolist()}
        b: {rates[25:].tolist()} @ x <= {ends[25:].tolist()} }}"""
    )
    rates, ends = np.r_[rates, -np.eye(4)], np.r_[ends, [0.7] * 4]
    rows = [{"a": 0, "b": 25, "x": 40}[name] + int(k) for name, k in re.findall(r"`(\w)\[(\d+)\]`", said)]

    def is_feasible(kept):
        return linprog(np.zeros(4), rates[kept], ends[kept], bounds=(None, None)).success

    assert not is_feasible(rows)
    assert all(is_feasible([row for row in rows if row != spared]) for spared in rows)


def test_a_robust_row_is_named_by_its_entry():
    text = """random z[9]; var x[9] >= 1
    support U { 0 <= z <= 1; sum(z) <= 1.5 }
    subject to { room: worst(U) ((1 + z) * x) <= [3, 3, 3, 3, 1.9, 3, 3, 3, 3]; spare: sum(x) <= 99 }"""
    assert message(text) == "the bounds of `x[4]` (line 1) and `room[4]` (line 3) cannot hold together"


def test_many_entries_are_counted():
    text = "var x[50]\nsubject to { need: x >= 1; total: sum(x[:40]) <= 39 }"
    assert "`need[5]`, ... (40 entries, line 2) and `total` (line 2)" in message(text)


def test_the_domain_of_a_constraint_counts_as_part_of_it():
    text = "var x; var y\nsubject to { a: x <= -1; spare: y <= 3; b: sqrt(x) >= y }"
    assert message(text) == "`a` (line 2) and `b` (line 2) cannot hold together"


@pytest.mark.parametrize("form", ["{}", "abs({})"])
def test_a_long_conflict_is_compiled_only_a_few_times(form, monkeypatch):
    calls, assemble = [], conflicts.assemble
    monkeypatch.setattr(conflicts, "assemble", lambda *args: calls.append(1) or assemble(*args))
    rows = "\n".join(f"c{k}: x[{k + 1}] >= {form.format(f'x[{k}]')} + 1" for k in range(30))
    said = message(f"var x[31]\nsubject to {{ {rows}\nends: x[30] <= x[0] + 29.5; spare: x[3] <= 50 }}")
    assert set(re.findall(r"`(\w+)`", said)) == {"ends", *(f"c{k}" for k in range(30))}
    assert len(calls) < 10


def test_entries_over_sets_are_named_by_their_keys():
    text = """set Towns = ["Leeds", "York"]; set Weeks = 1..2
    var ship[Towns, Weeks] <= 3
    subject to { serve[c in Towns]: sum(ship[c, t] for t in Weeks) >= (7 if c == "York" else 2) }"""
    expected = "the bounds of `ship[York, 1]`, `ship[York, 2]` (line 2) and `serve[York]` (line 3)"
    assert message(text) == f"{expected} cannot hold together"
