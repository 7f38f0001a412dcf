import json

import pytest

import drodsl
from rewrite.recourse.two_stage import DATA

HEAD = """data t = "t.csv"
random d = t
var x[2] >= 0 <= 9.5
recourse y[2] >= 0
support X { 0 <= d <= 10 }
ambiguity P = wasserstein(0.5, support = X)
ambiguity Open = wasserstein(0.5, l1)
"""
MEAN = "minimize E[sum(y)]; "
WORST = "minimize worst(P) E[sum(y)]; "


@pytest.mark.parametrize(
    ("rest", "marked", "message"),
    [
        ("recourse k integer; " + WORST, "recourse k integer", "cannot be integer"),
        ("minimize worst(P) E[sum(y)] + E[d @ y]", "d @ y", "must be constants"),
        (WORST + "subject to { d * y >= 1 }", "d * y", "must be constants"),
        (WORST + "subject to { l2(y) <= 1 }", "l2(y)", "linearly"),
        (WORST + "subject to { E[y[0]] <= 1 }", "E[y[0]]", "two measures"),
        ("minimize worst(P) (E[y[0]] + CVaR[y[1], 0.5])", "y[1]", "with different costs"),
        ("minimize sum(worst(P) E[y])", "worst(P) E[y]", "a single number"),
        ("minimize E[max(y[0] - E[y[0]], 0)]", "E[y[0]]", "inside another"),
        ("minimize sum(y)", "y", "outside any measure"),
        ("minimize sum(x); subject to { y >= d }", "recourse y[2] >= 0", "which outcomes count"),
        (MEAN + "report r = highest(P) E[y[0]]", "highest(P) E[y[0]]", "at the samples alone"),
        (WORST + "subject to { Prob[y[0] >= 1] <= 0.1 }", "Prob[y[0] >= 1]", "cannot take recourse"),
        (WORST + "subject to { y >= min(d, 3) }", "min(d, 3)", "not convex in the random values"),
        (MEAN + "subject to { x >= d }", "d", "outside any measure"),
        ("maximize E[sum(y)]; subject to { y[0] <= d[0] }", "recourse y[2] >= 0", "without end"),
        ("random z; " + MEAN + "subject to { y >= z }", "y >= z", "recourse decisions see table `t`"),
        (
            MEAN + "subject to { low: y <= d - 2 }",
            "recourse y[2] >= 0",
            "`low` (line 8) and the bounds of `y`",
        ),
    ],
)
def test_what_is_not_supported_is_marked(rest, marked, message):
    with pytest.raises(drodsl.DroError) as caught:
        drodsl.loads(HEAD + rest).compile(DATA)
    (found,) = caught.value.diagnostics
    assert found.span.text == marked and message in found.message


SERVE = "subject to { spare: sum(x) <= 100; need: y >= d; room: y <= x }"
CLASH = "the bounds of `x` (line 3), `need` (line 8) and `room` (line 8) cannot hold together"


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        (
            WORST + SERVE,
            f"some outcome has no feasible recourse: {CLASH} at every outcome that `P` can reach",
        ),
        (MEAN + SERVE.replace(">= d", ">= 2 * d"), f"some sample has no feasible recourse: {CLASH}"),
        ("minimize worst(Open) E[sum(y)]; subject to { top: y <= d }", "without a `support`"),
        (
            MEAN + "subject to { y >= d - x; a: x[0] >= 11 }",
            "the bounds of `x` (line 3) and `a` (line 8) cannot",
        ),
    ],
)
def test_infeasible_recourse_names_the_constraints(rest, message):
    result = drodsl.loads(HEAD + rest).compile(DATA).solve()
    assert result.status == "infeasible" and result.exact and message in result.messages[-1]
    with pytest.raises(drodsl.DroError, match="the status is `infeasible`"):
        result.recourse([1, 1])


@pytest.mark.parametrize("factor", [0, 1])
def test_corners_notice_a_far_outcome_without_recourse(no_elimination, factor):
    text = HEAD + f"minimize worst(Open) E[{factor} * sum(y)]; subject to {{ need: d <= y <= 20 }}"
    result = drodsl.loads(text).compile(DATA).solve()
    assert result.status == "infeasible" and "`need` (line 8) cannot hold at every" in result.messages[-1]


def test_infeasible_rules_do_not_condemn_the_model(rules_only):
    # y = |z| is feasible in the diamond, and no affine y is.
    text = """random z[2]
    var x <= 0
    recourse y[2]
    support U { l1(z) <= 1 }
    minimize worst(U) (0 * y[0]) - x
    subject to { y >= z; y >= -z; sum(y) <= 1 + x }"""
    result = drodsl.loads(text).compile().solve()
    assert result.status == "failed" and not result.exact and "under affine rules" in result.messages[0]


STAGES = "{first}\nvar x >= 0\nrecourse y >= 0\n{second}\nminimize x + E[y]\nsubject to {{ x + y >= a + b }}"
TWO_RANDOMS = {"first": 'data t = "t.csv"\nrandom a = t[a]', "second": "random b = t[b]"}


@pytest.mark.parametrize("randoms", [TWO_RANDOMS, {"first": "random a", "second": "random b"}])
def test_a_recourse_between_two_randoms_of_its_table_is_refused(randoms):
    with pytest.raises(drodsl.DroError, match="between the random values `a` and `b`") as refused:
        drodsl.loads(STAGES.format(**randoms))
    (fault,) = refused.value.diagnostics
    assert fault.span.text == "recourse y >= 0" and "move it below `b`" in fault.help


def test_a_later_random_of_another_table_is_no_stage():
    first, second = 'data t = "t.csv"\nrandom a = t[a]\nrandom b = t[b]', 'data u = "u.csv"\nrandom c = u[c]'
    assert drodsl.loads(STAGES.format(first=first, second=second)).ir.second_stage.table == "t"


def test_a_saved_fit_with_a_recourse_between_randoms_opens(tmp_path):
    rows, path = {"a": [1.5, 2.25, 4.0], "b": [0.5, 3.0, 1.25]}, tmp_path / "fit.json"
    text = STAGES.format(first=TWO_RANDOMS["first"] + "\n" + TWO_RANDOMS["second"], second="")
    drodsl.loads(text).compile({"t": rows}).solve().save(path)
    path.write_text(json.dumps({**json.loads(path.read_text()), "model": STAGES.format(**TWO_RANDOMS)}))
    assert drodsl.load_fit(path).evaluate({"t": rows}).objective == pytest.approx(12.5 / 3)
