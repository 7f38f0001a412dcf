import numpy as np
import pandas as pd
import pytest

import drodsl
from drodsl.ui.crosscheck.closed_forms import optimum
from drodsl.ui.crosscheck.margin import NoClosedForm
from drodsl.ui.crosscheck.recognise import recognise

_rng = np.random.default_rng(0)
_labels = np.resize([-1, 1], 16)
TABLE = pd.DataFrame(_rng.normal(size=(16, 3)) + 0.7 * _labels[:, None], columns=list("abg")).assign(
    y=_labels
)
HEAD = """
data t = "t.csv"
random x = t[a, b]
given g = t[g]
label y = t[y]
var w[2]
var b
let s = w @ x + b
let m = y * s
support X { -9 <= x <= 9 }
ambiguity P = wasserstein(0.1, l2, 1)
"""
SVM = "minimize worst(P) E[hinge(m)]"


def compiled(text):
    return drodsl.loads(HEAD + text).compile(TABLE)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (SVM, "SVM"),
        ("minimize worst(P) E[-min(m - 1, 0)]", "SVM"),
        ("minimize worst(P) E[(abs(1 - m) + 1 - m) / 2]", "SVM"),
        ("minimize worst(P) E[max(1, m) - m]", "SVM"),
        ("minimize worst(P) E[max(0, 1 - sum(y * x * w) - b * y, 0.5 - m / 2)]", "SVM"),
        ("minimize worst(P) E[max(3 - m, 0)]", "SVM"),  # 3 hinge(m / 3)
        ("minimize worst(P) E[max(1 - m, -1)]", "SVM"),
        ("minimize worst(P) E[hinge(y * (1e-7 * w @ (x - 4) - 2 * b + 5))]", "SVM"),
        ("minimize worst(P) E[hinge(y * (w[0] * x[1] + x[0]))]", "SVM"),
        ("minimize 2 + worst(P) (E[hinge(m)] + 3 * E[hinge(m)]) / 8", "SVM"),
        ("maximize worst(P) E[1 - hinge(m)]", "SVM"),
        ("maximize -worst(P) E[hinge(m)]", "SVM"),
        ("var v[2] <= 0.1\nminimize worst(P) E[hinge(y * (v @ x))]", "SVM"),
        (SVM + "\nsubject to { -0.2 <= w <= [0.1, inf]; b == 2 * w[0] }", "SVM"),
        (SVM + "\nreport tail = CVaR[hinge(m), 0.9]", "SVM"),
        ("minimize E[hinge(m)]", "plain SVM"),
        ("ambiguity Q = wasserstein(0.1)\nminimize worst(Q) E[hinge(m)]", "regularised SVM"),
        ("minimize worst(P) E[log(1 + exp(-m))]", "logistic regression"),
        ("minimize worst(P) E[logloss(-m) - m]", "logistic regression"),
        ("minimize worst(P) E[logloss(-s) - (1 + y) / 2 * s]", "logistic regression"),
    ],
)
def test_spellings(text, name):
    problem = compiled(text)
    match = recognise(problem.compiled.instance)
    assert match.classifier.name == name
    value = match.scale * optimum(match.classifier)[1] + match.shift
    assert value == pytest.approx(problem.solve().objective, rel=2e-6)


@pytest.mark.parametrize(
    "text",
    [
        "minimize worst(P) E[max(1 - m, 0, m - 1e9)]",
        "minimize worst(P) E[max(1 - m, 0, -2 * m - 1e9)]",
        "minimize worst(P) E[max(1 - m, 0, 0.500001 - m / 2)]",
        "minimize worst(P) E[max(1 - m, 0, w[0] - 1e9)]",
        "minimize worst(P) E[hinge(m) + 1e-9 * x[0]]",
        "minimize worst(P) E[hinge(m) + 0.01 * y]",
        "minimize worst(P) E[hinge(m + g)]",
        "minimize worst(P) E[hinge(m + b)]",
        "minimize worst(P) E[hinge(s)]",
        "minimize worst(P) E[(2 + y) * hinge(m)]",
        "minimize worst(P) E[logloss(m - 1)]",
        "minimize worst(P) E[logloss(m) + 0.001 * hinge(m)]",
        "minimize worst(P) CVaR[hinge(m), 0.1]",
        "minimize worst(P) E[hinge(m)] + 0.1 * b",
        "minimize max(worst(P) E[hinge(m)], 0.9)",
        "minimize E[hinge(m) ^ 2]",
        SVM + "\nsubject to { l2(w) <= 0.1 }",
        SVM + "\nsubject to { E[s] >= 1 }",
        "var k integer\nminimize worst(P) E[hinge(y * (s + k))]",
        "ambiguity Q = wasserstein(0.1, order = 2)\nminimize worst(Q) E[hinge(m)]",
        "ambiguity Q = wasserstein(0.1, support = X)\nminimize worst(Q) E[logloss(m)]",
    ],
)
def test_near_misses(text):
    with pytest.raises(NoClosedForm):
        recognise(compiled(text).compiled.instance)
