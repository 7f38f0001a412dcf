import numpy as np
import pytest

from drodsl import DroError
from drodsl.metrics import metric, play
from metric_games import BY_HAND, payoffs


@pytest.mark.parametrize("name", BY_HAND)
@pytest.mark.parametrize("n", [2, 5])
def test_the_tables_give_the_metric_of_every_pair_of_vectors(name, n):
    h, z, expected = payoffs(name, n)
    found, predicted, actual = metric(name), h.sum(axis=1).astype(int), z.sum(axis=1).astype(int)
    tables = found.tables(n)
    cells = np.ix_(np.searchsorted(tables.counts, predicted), actual)
    assert tables.slope[cells] * (h @ z.T) + tables.level[cells] == pytest.approx(expected, abs=1e-12)
    sizes = np.abs([tables.slope, tables.level])
    assert sizes[sizes > 0].min() > 1e-6  # a 0 is exactly 0
    assert found.at(h @ z.T, predicted[:, None], actual, n) == pytest.approx(expected, abs=1e-12)
    assert found.score(h[-1], z[1]) == pytest.approx(expected[-1, 1])


@pytest.mark.parametrize(
    ("written", "name"),
    [
        ("2 * TP / (2 * TP + FP + FN)", "f1"),
        ("2 * precision * recall / (precision + recall)", "f1"),
        ("2 / (precision^-1 + 1 / recall)", "f1"),
        ("fbeta(beta = 4 / 2)", "f2"),
        ("TP / (TP + 0.8 * FN + 0.2 * FP)", "f2"),
        ("(TP^2 / (AP * PP))^0.5", "gpr"),
        ("1 - (FP + FN) / (TP + TN + FP + FN)", "accuracy"),
        ("(accuracy - (AP * PP + AN * PN) / ALL^2) / (1 - (AP * PP + AN * PN) / ALL^2)", "kappa"),
        ("(TP * TN - FP * FN) / sqrt((TP + FP) * (TP + FN) * (TN + FP) * (TN + FN))", "mcc"),
        ("top(3, TP / min(PP, 3, ALL))", "precision_at(3)"),
    ],
)
def test_a_metric_is_recognised_however_it_is_written(written, name):
    one, other = metric(written).tables(9), metric(name).tables(9)
    assert one.slope == pytest.approx(other.slope, abs=1e-12)
    assert one.level == pytest.approx(other.level, abs=1e-12)


@pytest.mark.parametrize(
    ("written", "code", "reason", "place"),
    [
        ("TP / (TP + FP + FN)", "metric", "divides by something that changes with TP", "TP + FP + FN"),
        ("TP * TN / (FP * FN)", "metric", "divides by something", "FP * FN"),
        ("precision * recall", "metric", "degree 2 in TP", "precision * recall"),
        ("recall + 1e-30 * TP^3", "metric", "degree 3 in TP", None),
        ("TP * (TP - 1) * (TP - 2) * (TP - 3)", "metric", "degree 4", None),  # 0 on every small table
        ("sqrt(recall * specificity)", "metric", "takes `sqrt` of something", None),
        ("1 + min(precision, recall)", "metric", "takes `min`", "min(precision, recall)"),
        ("2^TP", "metric", "this power", None),
        ("TP / (PP - TP - FP)", "metric", "always 0", None),
        ("TP / (PP - 2)", "metric", "not finite where PP = 2", None),
        ("TP + 1 / 0", "metric", "not finite", "1 / 0"),
        ("precision_at(1.5)", "metric", "must be 1, 2, 3", None),
        ("precision_at(9)", "metric", "only 4 rows", None),
        ("precision_at(2) + recall", "metric", "whole metric", None),
        ("TP[0]", "metric", "cannot appear", None),
        ("f_1", "name", "did you mean `f1`", "f_1"),
        ("fbeta", "argument", "fbeta(beta)", None),
        ("f1(2)", "argument", "no arguments", None),
        ("TP +", "syntax", "", None),
        ("TP" + " + TN" * 300, "limit", "operations", None),
        ("(((TP + TN + AP + 1)^12)^12)^12", "limit", "steps", None),
        ("fbeta(" * 40 + "TP" + ")" * 40, "limit", "operations", None),
    ],
)
def test_a_formula_is_refused_with_the_reason(written, code, reason, place):
    with pytest.raises(DroError) as refused:
        play(written, np.zeros(4), [0, 1, 0, 1])
    (fault,) = refused.value.diagnostics
    assert fault.code == code
    assert reason in str(fault)
    assert place in (None, fault.span.text)


def test_a_score_on_many_rows_needs_no_table():
    labels = np.arange(100_000) % 4 == 0
    assert metric("f1").score(np.ones(labels.size), labels) == pytest.approx(0.4)
    assert metric("balanced_accuracy").score(np.ones(labels.size), labels) == 0
