"""A set's options reach the code as typed values, and say what the set can do."""

import math
import pickle

import pytest

from drodsl.compile.set_registry import Signatures
from drodsl.ir.set_options import Ball, BareSupport, MomentMatching, TransportBall
from language.front import model


def declared(text):
    lines = f"support X {{ x <= 9 }}\nambiguity Q = {text}\nminimize worst(Q) E[w @ x]"
    return model(lines).objective.expression.ambiguity


def test_positional_named_and_default_options():
    ambiguity = declared("wasserstein(0.37, l1, order = 2, support = X)")
    ball = TransportBall.find(ambiguity)
    assert (ball.radius, ball.norm.order, ball.label_cost, ball.order) == (0.37, 1, math.inf, 2)
    assert ball.support is ambiguity.support and ball.support.name == "X"


@pytest.mark.parametrize(
    ("text", "classes"),
    [
        ("wasserstein(0.37)", {Ball, TransportBall}),
        ("kl(0.37)", {Ball}),
        ("conditional(y, x, radius = 0.37)", {MomentMatching}),
        ("moments(support = X)", set()),
    ],
)
def test_a_set_answers_only_to_the_classes_that_describe_it(text, classes):
    ambiguity = declared(text)
    assert {
        cls for cls in (Ball, TransportBall, MomentMatching, BareSupport) if cls.find(ambiguity)
    } == classes


def test_signatures_can_be_sent_to_a_worker():
    signatures = dict(Signatures())
    assert pickle.loads(pickle.dumps(signatures)) == signatures
