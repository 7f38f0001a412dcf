"""Any text gives a model or a DroError.

For a longer search: PYTHONPATH=tests python tests/language/test_fuzz.py SECONDS
"""

import random
import re
import sys
import time
import warnings

import numpy as np
import pytest

import drodsl
from drodsl.base.diagnostics import DroError
from drodsl.ir import expressions as ex
from drodsl.ir.ranges import value_range
from language import generated_sets
from language.front import checked, facts
from language.generated import SEEDS, damaged, well_formed
from language.generated_sets import TABLES


def outcome(text, known):
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            return checked(text, known=known)
    except DroError as failure:
        assert failure.diagnostics and str(failure), text
        assert all(fault.code and fault.span and fault.help for fault in failure.diagnostics), text
        return None


def assert_complete(node):
    assert all(isinstance(length, int) and length > 0 for length in node.shape)
    assert not np.isnan(value_range(node)).any()
    assert node.uses or isinstance(node, ex.Constant)
    if isinstance(node, ex.Constant):
        assert node.value.shape == node.shape and np.isfinite(node.value).all()
    if isinstance(node, ex.Take):
        assert node.index.shape == node.shape
    if isinstance(node, ex.Risk):
        assert bool(node.direction) == bool(node.ambiguity)
        assert all((term.measure is ex.Measure.CVAR) == bool(term.threshold) for term in node.terms)
    for arg in node.args:
        assert_complete(arg)


def probe(text):
    without_data, model = outcome(text, None), outcome(text, facts())
    if model is None:
        return False
    assert without_data is not None, text
    roots = [each.violation for each in model.constraints] + list(model.reports.values())
    roots += [member.slack for support in model.supports for member in support.members]
    for root in roots + ([model.objective.expression] if model.objective else []):
        assert_complete(root)
    return True


@pytest.mark.parametrize("text", SEEDS)
def test_the_undamaged_models_pass(text):
    assert probe(text)


@pytest.mark.parametrize("generate", [well_formed, damaged])
def test_any_text_gives_a_model_or_an_error(generate):
    rng = random.Random(0)
    assert 10 < sum(probe(generate(rng)) for _ in range(400)) < 390


def probe_with_sets(text):
    """The same, with tables read by key, and on through `explain`."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            problem = drodsl.loads(text).compile(TABLES)
    except DroError as failure:
        assert str(failure) and all(fault.code and fault.help for fault in failure.diagnostics), text
        return False
    latex = re.sub(r"\\[{}]", "", problem.explain("latex"))
    assert latex.count("{") == latex.count("}") and "\0" not in latex + problem.explain(), text
    return True


@pytest.mark.parametrize("generate", [generated_sets.well_formed, generated_sets.damaged])
def test_any_text_over_sets_is_explained_or_refused(generate):
    rng = random.Random(0)
    assert 0 < sum(probe_with_sets(generate(rng)) for _ in range(60)) < 60


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("random r[s in S if s > 2, t in S]", "has no entries"),
        ("set T = [(1, 2)]\nreport r = sum(1 for (s, first(T)) in T)", "give 2 indices, not 3"),
    ],
)
def test_odd_clauses_are_refused(written, message):
    with pytest.raises(DroError, match=message):
        drodsl.loads(f"set S = 1..2\n{written}")


if __name__ == "__main__":
    stop = time.monotonic() + float(sys.argv[1])
    while time.monotonic() < stop:
        for generate in (well_formed, damaged):
            probe(generate(random))
        for generate in (generated_sets.well_formed, generated_sets.damaged):
            probe_with_sets(generate(random))
