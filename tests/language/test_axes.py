"""The IR takes any number of axes, and carries the labels that were declared for them."""

from dataclasses import replace

import numpy as np
import pytest

from drodsl.base.diagnostics import Source, Span
from drodsl.compile.assemble import assemble
from drodsl.compile.context import Mode
from drodsl.data.instance import Instance
from drodsl.ir import build
from drodsl.ir import expressions as ex
from drodsl.ir.evaluate import Evaluator
from drodsl.ir.labels import decision_labels
from drodsl.ir.model import Model, Objective, Variable
from drodsl.language.check.indexing import Subscript, index
from drodsl.language.check.nodes import Ledger, Nodes

SOURCE = Source("cube", "cube")
SPAN = Span(SOURCE, 0, 4)
CUBE = np.random.default_rng(0).normal(size=(2, 3, 4))
X = Variable("x", CUBE.shape, SPAN)


def minimising(terms):
    while terms.shape:
        terms = build.total(terms)
    return Model(SOURCE, {}, {}, (), (X,), (), Objective(terms, 1), (), {})


def test_indexing_follows_numpy():
    n = Nodes(Ledger(), SPAN)
    parts = [[None] * 3, n.constant(2), [n.constant(1), None, n.constant(2)]]
    picked = index(n, build.decision(X), [Subscript(SPAN, part) for part in parts], str)
    assert np.array_equal(Evaluator({"x": CUBE})(picked)[..., 0], CUBE[:, 2, 1::2])


def test_a_sum_over_three_axes_is_compiled():
    model = minimising(build.scale(CUBE[0], build.decision(X)))
    objective = assemble(Instance(model, {}), Mode()).scaled.original.objective
    assert objective.value == pytest.approx(np.broadcast_to(CUBE[0], CUBE.shape).ravel())


def test_declared_labels_reach_the_decision_on_each_axis():
    labels = (("north", "south"), ("a", "b", "c"), ("1", "2", "3", "4"))
    demand = ex.Given(shape=CUBE.shape, span=SPAN, name="demand", table="t", start=0)
    model = replace(minimising(build.add(demand, build.decision(X))), labels={"demand": labels})
    assert decision_labels(model)["x"] == labels
