import re
from pathlib import Path

import numpy as np
import pytest

from drodsl.base import limits
from drodsl.base.diagnostics import DroError
from language.front import HEAD, checked, facts

LINES = (Path(__file__).parent / "mistakes.txt").read_text(encoding="utf-8").splitlines()
MISTAKES = [line.split(" | ") for line in LINES if line and not line.startswith("#")]
DOCS = Path(__file__).parents[2] / "docs" / "reference"


def faults(body, params=None, **table):
    with pytest.raises(DroError) as caught:
        checked(HEAD + body, params, facts(**table))
    return caught.value.diagnostics


@pytest.mark.parametrize("mistake", MISTAKES, ids=[text for _, text, *_ in MISTAKES])
def test_each_mistake_is_one_error(mistake):
    code, text, *phrases = mistake
    before, marked, after = re.split("[«»]", text)
    (fault,) = faults(before + marked + after)
    assert (fault.code, fault.span.text, fault.span.start) == (code, marked, len(HEAD + before))
    assert fault.help
    for phrase in [*phrases, "convex" * (code == "convexity")]:
        assert phrase in f"{fault.message}\n{fault.label}\n{fault.help}"


def test_how_an_error_looks():
    (fault,) = faults("loss hinge(z) = min(1 - z, 0)\nminimize worst(P) E[hinge(y * (w @ x + b))]")
    assert str(fault).splitlines() == [
        "error[convexity]: the loss is not convex in the decisions",
        "  --> m.dro:10:17",
        "10 | loss hinge(z) = min(1 - z, 0)",
        "   |                 ^^^^^^^^^^^^^ a minimum of affine pieces is concave",
        "help: `minimize` needs a convex loss; did you mean `max`?",
    ]


def test_one_run_finds_the_independent_errors_and_no_others():
    text = """var v[0]
    let s = v @ x + one + two
    ambiguity Q = wasserstein(-1, nrom = l1)
    minimize min(b, 0) + sqrt(q)
    subject to { worst(Q) E[s] <= 1; w[7] <= 1; b * q <= 1 }"""
    assert [fault.span.text for fault in faults(text, {"eps": 1})[1:]] == [
        *("0", "one", "two", "-1", "nrom", "min(b, 0)", "sqrt(q)", "7", "b * q")
    ]


@pytest.mark.parametrize(
    ("use", "classes", "says"),
    [
        ("y * b + y", ("a", "b", "bb"), "exactly two classes, but column `c` has 3: `a`, `b`, `bb`"),
        ("y", ("a",), "exactly two classes, but column `c` has 1: `a`"),
        ("multiclass_hinge([b], y)", ("a",), "at least two classes, but column `c` has 1"),
    ],
)
def test_a_label_with_the_wrong_classes(use, classes, says):
    (fault,) = faults(f"minimize E[{use}]", classes=classes)
    assert (fault.code, fault.span.text) == ("classes", "y") and says in fault.message


def test_a_selection_without_columns():
    (fault,) = faults("minimize E[w @ x]", width=0)
    assert fault.message == "no column is left for `x`"


@pytest.mark.parametrize(
    ("params", "says"),
    [
        ({"epsilon": 1}, "did you mean `eps`?"),
        ({"eps": "nan"}, "nan is not a number"),
        ({"eps": [1, np.nan]}, "holds nan"),
        ({"eps": "0,1"}, "a list such as `[1, 2]`"),
        ({"eps": ""}, "the value is empty"),
        ({"eps": "b"}, "must be a constant"),
        ({"eps": None}, "not made of real numbers"),
        ({"eps": 1j}, "not made of real numbers"),
        ({"eps": [[1], [1, 2]]}, "not made of real numbers"),
        ({"eps": []}, "has the shape (0,)"),
    ],
)
def test_bad_overrides(params, says):
    (fault,) = faults("param eps = 1\nminimize eps * b", params)
    assert says in str(fault)


def chain(step, count):
    return "\n".join(step.format(new=k + 1, old=k) for k in range(count))


PAST_A_LIMIT = {
    "MODEL_CHARACTERS": "#" * limits.MODEL_CHARACTERS,
    "MODEL_WORDS": "minimize b" + "+b" * 1_000_000,
    "NESTING parentheses": "minimize " + "(" * 3000 + "b" + ")" * 3000,
    "NESTING signs": "minimize " + "-" * 3000 + "b",
    "NESTING calls": "minimize " + "hinge(" * 3000 + "b" + ")" * 3000,
    "NESTING losses": "loss f0(z) = z\n" + chain("loss f{new}(z) = f{old}(z)", 99) + "\nminimize f99(b)",
    "EXPRESSION_DEPTH lets": "let a0 = b\n" + chain("let a{new} = a{old} + 1", 200),
    "EXPRESSION_DEPTH product": "minimize b" + " * 2" * 200,
    "EXPRESSION_NODES lets": "let a0 = b\n" + chain("let a{new} = a{old} + a{old}", 60),
    "EXPRESSION_NODES losses": "loss f0(z) = z\n"
    + chain("loss f{new}(z) = f{old}(f{old}(z))", 25)
    + "\nminimize f25(1)",
    "DECLARED_ENTRIES": "var v[1e300]",
    "DECLARED_ENTRIES in all": "var u[2000, 2000]\nvar v[2000, 2000]",
    "UNSAMPLED_ENTRIES": "random z[1000000]",
    "ARRAY_ENTRIES": "var u[100000, 1]\nminimize sum(u + u.T)",
    "CONSTANT_WORK": f"param r = [{[1] * 3000}]\nparam m = r.T + r\nparam p = m @ m",
    "FACTORED_SIDE": f"param r = [{[1] * 1600}]\nvar v[1600]\nminimize v @ (r.T * r) @ v",
    "RISK_ENTRIES": "var v[5000]\nsubject to { worst(P) E[g * v] <= 1 }",
    "RISK_ENTRIES terms": "let a0 = E[g]\n"
    + chain("let a{new} = a{old} + a{old}", 12)
    + "\nminimize worst(P) a12",
}


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_limits_are_refused_with_the_figure(name):
    (fault,) = faults(PAST_A_LIMIT[name])
    assert fault.code == "limit" and f"{getattr(limits, name.split()[0]):,}" in fault.message


def test_the_deepest_model_within_the_limits_does_not_exhaust_the_stack():
    lets = "let a0 = worst(P) E[w @ x]\n" + chain("let a{new} = a{old} + 1", limits.EXPRESSION_DEPTH - 6)
    inner = f"exp(a{limits.EXPRESSION_DEPTH - 6})"
    calls = limits.NESTING - 2
    assert checked(HEAD + f"{lets}\nminimize {'sum(' * calls}{inner}{')' * calls}").objective


def test_the_list_of_errors_is_cut_short():
    assert len(faults(chain("let a{new} = missing{old}", 500))) == limits.REPORTED_ERRORS


def test_the_manual_lists_every_code():
    page = (DOCS / "errors.md").read_text(encoding="utf-8")
    for code in {mistake[0] for mistake in MISTAKES} | {"syntax", "classes", "param", "limit"}:
        assert f"| `{code}` |" in page
