"""Each mistake gets one error that names it."""

import pytest

import drodsl
from ambiguity.adversarial.relabelling import table, text

GAME = "worst(Q) E[miss(guess, y)]"
MISTAKES = [
    (text("costs([1, 2])"), "must be a matrix"),
    (text("costs([[0, 1], [1, 0]])"), "2 columns, but column `y` has 3 classes"),
    (text("costs([[0, 1, 1], [1, 0, 1]])"), "2 rows, for 3 classes"),
    (text("costs([[0, 1, inf], [1, 0, 1], [1, 1, 0]])"), "is infinite"),
    (text('costs([[0, 1, 1], [1, 0, 1], [1, 1, 0], [1, 1, 1]], extra = "2")'), "both a class and"),
    (text("ordinal([0, 1])"), "the class `2` of column `y` is not listed"),
    (text("ordinal([0, 1, 2, 1.0])"), "listed twice"),
    (text("ordinal([0, [1, 2]])"), "cannot hold lists"),
    (text("ordinal([low, high])"), "a name from the data"),
    (text("taxonomy()"), "branches of a tree"),
    (text("costs"), "a loss of a prediction"),
    (text().replace("E[miss", "E[mis"), "unknown name `mis`"),
    (text(match="y"), "cannot use a label"),
    (text(match="x - E[x]"), "or a measure"),
    (text(match="[1, 2]"), "must vary"),
    (text(match="log(x)"), "no finite value"),
    (text(norm="n").replace("loss", "norm n(u) = l1(2 * u)\nloss"), "no declared norm"),
    (text().replace("label = y", "label = x"), "a label is needed"),
    (text().replace("of y", "of x"), "not a label"),
    (text().replace("(guess, y)", "(y, guess)"), "not a predictor"),
    (text().replace("(guess, y)", "(guess, -1)"), "only with its label"),
    (text().replace("minimize", "maximize"), "as bad as it can"),
    (text().replace("worst(Q)", "lowest(Q)"), "not convex"),
    (text().replace("worst(Q) ", ""), "only against a `conditional` set"),
    (text().replace("E[miss", "E[2 * miss"), "one loss alone"),
    (text().replace(GAME, "worst(Q) CVaR[miss(guess, y), 0.5]"), "one loss alone"),
    (text(more="subject to { worst(Q) E[ordinal(guess, y)] <= 1 }"), "only one game"),
    (text(more="subject to { guess <= 1 }"), "a predictor, not a value"),
    (text(more="predictor other of y"), "nothing trains the predictor `other`"),
    (text(more="ambiguity P = wasserstein(1)\nreport w = highest(P) E[miss(guess, y)]"), "moves the random"),
]


@pytest.mark.parametrize(("model", "words"), MISTAKES, ids=[words for _, words in MISTAKES])
def test_a_mistake_is_named(model, words):
    with pytest.raises(drodsl.DroError) as refusal:
        drodsl.loads(model).compile(table(9))
    (diagnostic,) = refusal.value.diagnostics
    assert words in diagnostic.message and diagnostic.span is not None


def test_too_many_classes_are_refused():
    with pytest.raises(drodsl.DroError, match="the limit is 20,000,000"):
        drodsl.loads(text()).compile(table(9000, 300))
