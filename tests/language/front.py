"""Signatures and tables for the front end's tests, written by hand."""

from math import inf

from drodsl.base.diagnostics import Source
from drodsl.ir.expressions import Measure
from drodsl.ir.sets import Norm, Option, OptionKind, SetSignature
from drodsl.ir.tables import TableFacts
from drodsl.language.check import check
from drodsl.language.syntax import parse

RADIUS = Option(
    "radius",
    OptionKind.NUMBER,
    required=True,
    fault=lambda r: ("the radius cannot be negative", "use 0 for the samples alone") if r < 0 else None,
)
SUPPORT = Option("support", OptionKind.SUPPORT)
SIGNATURES = {
    signature.name: signature
    for signature in (
        SetSignature(
            "wasserstein",
            (
                RADIUS,
                Option("norm", OptionKind.NORM, default=Norm("l2", 2)),
                Option("label_cost", OptionKind.NUMBER, default=inf),
                SUPPORT,
                Option("order", OptionKind.NUMBER, default=1.0),
            ),
            moves_values=True,
            measures=frozenset({Measure.MEAN, Measure.CVAR, Measure.PROBABILITY}),
        ),
        SetSignature("kl", (RADIUS,), moves_values=False),
        SetSignature("groups", (Option("by", OptionKind.COLUMN, required=True),), moves_values=False),
        SetSignature("moments", (Option("mean", OptionKind.STATISTIC), SUPPORT), True, needs_samples=False),
    )
}
HEAD = """data t = "t.csv"
random x = t[except c, g]
label y = t[c]
given g = t[g]
var w[len(x)]
var b
var q >= 0
ambiguity P = wasserstein(radius = 0.1)
ambiguity K = kl(0.1)
"""


def facts(width=3, classes=("no", "yes"), given=(0.5, 2.0)):
    columns = {"x": tuple(f"x{k}" for k in range(width)), "g": ("g",)}
    return {"t": TableFacts(columns, {"g": given}, classes)}


def checked(text, params=None, known=None):
    return check(parse(Source("m.dro", text)), SIGNATURES, params or {}, known)


def model(body, params=None, **table):
    """After HEAD, and with the data. What passes with the data must pass without."""
    result = checked(HEAD + body, params, facts(**table))
    checked(HEAD + body, params)
    return result
