"""Only the sides on which a value can raise the loss are corners. `generic` lists them all."""

import pytest

from rewrite.recourse.two_stage import demands
from support import compiled, optimum

pytestmark = pytest.mark.usefixtures("no_elimination")

MODEL = """data t = "t.csv"
random d = t
var stock[len(d)] >= 0 <= 6.3
recourse rush[len(d)] >= 0
recourse spare >= 0
support X {{ 0 <= d <= 10 }}
{ambiguity}
minimize 1.1 * sum(stock) + worst({name}) {loss}
subject to {{ {rows} }}"""
COVER, COST = "stock + rush >= d", "3.7 * sum(rush) + 0.6 * spare"
SETS = {
    "box": ("", "X"),
    "cubes": ("ambiguity P = wasserstein(1.4, norm = linf, order = inf, support = X)", "P"),
    "l1": ("ambiguity P = wasserstein(2.3, norm = l1, support = X)", "P"),
}


@pytest.mark.parametrize("kind", SETS)
@pytest.mark.parametrize(
    ("loss", "rows", "is_smaller"),
    [
        (f"E[{COST}]", COVER, True),
        (f"CVaR[{COST}, 0.6]", "stock + rush >= 9 - d", True),
        (f"E[{COST} - 2.9 * d[1]]", COVER, True),
        (f"E[{COST} - 2.9 * sum(d)]", COVER, False),
        (f"E[{COST} + 4 * sum(abs(d - 8))]", COVER, False),
        (f"E[{COST} + (1 - stock) @ d]", COVER, False),
        (f"E[{COST}]", f"{COVER}; spare >= 9 * sum(stock - d)", False),
        (f"E[{COST} + 9 * spare]", "sum(stock + rush - d) == spare", False),
    ],
)
def test_fewer_corners_give_the_same_optimum(kind, loss, rows, is_smaller):
    ambiguity, name = SETS[kind]
    if kind == "box":
        loss = f"({loss.partition('[')[2].removesuffix(']').removesuffix(', 0.6')})"
    text = MODEL.format(ambiguity=ambiguity, name=name, loss=loss, rows=rows)
    few, every = (compiled(text, demands(), generic) for generic in (False, True))
    assert (few.size.variables < every.size.variables) == is_smaller
    assert few.solve().objective == pytest.approx(every.solve().objective, rel=1e-6)


def test_one_corner_is_exact_for_any_number_of_values():
    data, (ambiguity, name) = demands(7, 12), SETS["cubes"]
    result = optimum(MODEL.format(ambiguity=ambiguity, name=name, loss=f"E[{COST}]", rows=COVER), data)
    at_the_top = MODEL.format(ambiguity="", name="X", loss=f"E[{COST}]", rows=COVER).replace("worst(X)", "")
    assert result.exact
    assert result.objective == pytest.approx(
        optimum(at_the_top, (data + 1.4).clip(0, 10)).objective, rel=1e-6
    )
