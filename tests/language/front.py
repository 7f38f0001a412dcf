"""Models and tables for the front end's tests, written by hand."""

from drodsl.base.diagnostics import Source
from drodsl.compile.set_registry import Signatures
from drodsl.ir.tables import TableFacts
from drodsl.language.check import check
from drodsl.language.syntax import parse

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
    return check(parse(Source("m.dro", text)), Signatures(), params or {}, known)


def model(body, params=None, **table):
    """After HEAD, and with the data. What passes with the data must pass without."""
    result = checked(HEAD + body, params, facts(**table))
    checked(HEAD + body, params)
    return result
