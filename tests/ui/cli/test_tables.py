import numpy as np
import pandas as pd
import pytest

import drodsl
from drodsl.ir.labels import decision_labels

TABLE = pd.DataFrame(
    {
        "a": [1.0, 2, 4],
        "b": [0.0, 3, 1],
        "c": [5.0, 1, 2],
        "g": [1.0, 0, 2],
        "h": [0.0, 1, 3],
        "k": list("pqr"),
    }
)
HEAD = 'data t = "t.csv"\nrandom x = t[a, b, c]\ngiven z = t[g, h]\nlabel y = t[k]\n'
ABC = ("a", "b", "c")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("var w[3]\nminimize E[abs(w @ x - 1)]", [ABC]),
        ("var w[3]\nminimize E[sum(max(x - w, 0))] + sum(w)", [ABC]),
        ("var w[3]\nminimize l2(w - E[2 * x])", [ABC]),
        ("var w[2]\nminimize E[abs(z @ w - x[0])]", [("g", "h")]),
        ("var w[2]\nminimize E[abs(w @ x[1:] - 1)]", [("b", "c")]),
        ("var w[4]\nminimize E[abs(w[1:] @ x + w[0] - 1)]", [("0", *ABC)]),
        ("var w[3]\nminimize E[abs(w[::-1] @ x - 1)]", [ABC[::-1]]),
        ("var w[3]\nminimize l1(w[1:] - w[:-1]) + E[abs(w @ x - 1)]", [ABC]),
        ("var w[3]\nvar v[3]\nminimize sum(w) + E[abs(v @ x - 1)]\nsubject to { abs(v) <= w }", [ABC]),
        ("var w[3, 3]\nminimize E[multiclass_hinge(w @ x, y)]", [("p", "q", "r"), ABC]),
        ("var w[3]\nminimize l2(w - 1)", [None]),
        ("var w[3]\nminimize E[abs(w @ ([[1, 2, 3], [0, 1, 0], [4, 0, 1]] @ x) - 1)]", [None]),
    ],
)
def test_labels(text, expected):
    result = drodsl.loads(HEAD + text).compile(TABLE).solve()
    assert list(decision_labels(result.origin[1].model)["w"]) == expected


def test_column_names_stay_text(run, folder):
    (folder / "odd.csv").write_text("[bold]u[/bold],v\x1b[31m,species\n-1,0,:cat:\n1,1,[red]\n")
    model = (folder / "svm.dro").read_text().replace("sepal_length, sepal_width", "except species")
    done = run("solve m.dro --data train=odd.csv", model)
    assert "w[[bold]u[/bold]]" in done.out and "-1 for :cat: and +1 for [red]" in done.out
    assert "\x1b" not in done.out + done.err


def test_noise_is_zero_and_duals_and_reports_are_shown(run):
    model = """
var q[2] >= 0
minimize [1, 2] @ q
subject to { need: sum(q) >= 3; cap: q[0] <= 9 }
report twice = 2 * q[0]
"""
    assert {"q[0] 3", "q[1] 0", "need 1", "cap 0", "twice 6"} <= set(
        run("solve m.dro --solver clarabel", model).lines
    )


def test_a_small_weight_on_a_large_column_is_not_noise(run, folder):
    (folder / "t.csv").write_text("big,plain,target\n1e10,0,2\n0,1,3\n2e10,1,7\n")
    model = 'data t = "t.csv"\nrandom x = t[big, plain]\ngiven r = t[target]\n'
    model += "var w[2]\nminimize E[abs(w @ x - r)]"
    assert {"w[big] 2e-10", "w[plain] 3", "objective 0"} <= set(run("solve m.dro", model).lines)


def test_a_small_action_beside_a_large_one_is_shown(run, folder):
    (folder / "t.csv").write_text("grams,tonnes\n1e8,2\n")
    model = 'data t = "t.csv"\nrandom d = t\nvar q >= 0\nrecourse buy[2]\n'
    model += "minimize q + E[sum(buy)]\nsubject to { buy >= d }"
    assert run("solve m.dro --recourse t.csv", model).lines[-1] == "0 buy[1] 2"


def test_a_long_vector_shows_its_largest_entries(run):
    target = np.arange(40.0) - 10
    lines = run("solve m.dro", f"var q[40]\nminimize l1(q - {target.tolist()})").lines
    assert [line for line in lines if line.startswith("q[")] == [f"q[{k}] {k - 10}" for k in range(28, 40)]
    assert "... and 28 smaller entries" in lines
