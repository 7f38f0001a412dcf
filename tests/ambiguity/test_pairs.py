"""Each cell of the table of losses and sets is true, and the manual holds that table."""

import re
from pathlib import Path

import pandas as pd
import pytest

import drodsl
from drodsl.ambiguity import pairs
from drodsl.base import limits
from drodsl.compile.set_kind import Form

DOCS = Path(__file__).parents[2] / "docs" / "reference"
FRAME = pd.DataFrame({"a": [0.1, 0.9, 0.4, 0.8], "b": [0.9, 0.8, 0.1, 0.5], "g": list("uuvv")})

# The support is so tight that a worst case which ignores it cannot fit inside.
SETS = {
    "`wasserstein` of order 1": "wasserstein(1)",
    "`wasserstein` of order 1 with a support": "wasserstein(1, support = Y)",
    "`wasserstein` of order 2": "wasserstein(1, order = 2)",
    "`wasserstein` of order 2 with a support": "wasserstein(1, order = 2, support = X)",
    "`wasserstein` of order inf": "wasserstein(1, order = inf)",
    "`wasserstein` of order inf with a support": "wasserstein(1, order = inf, support = X)",
    "`wasserstein` with `support = samples`": "wasserstein(0.1, support = samples)",
    "`wasserstein` of order 1 with `price` or affine `bounds`": "wasserstein(1, bounds = [E[x] == 0.5])",
    "`wasserstein` of order 1 with `price` or affine `bounds`, and a support": (
        "wasserstein(price = 2, support = X)"
    ),
    "`wasserstein` with curved `bounds`, or with any at another order": "wasserstein(1, bounds = [E[x^2]])",
    "`mmd`": "mmd(0.1, 1)",
    "`kl`": "kl(0.1)",
    "`chi2`": "chi2(0.1)",
    "`tv`": "tv(0.1)",
    "`subpopulation`": "subpopulation(0.6)",
    "`groups`": "groups(t[g])",
    "`moments`": "moments()",
    "`moments` with a support, `bounds` or `any`": "moments(support = X)",
    "`conditional`": "conditional(y, x, 0.1)",
    "`independent`": "independent()",
    "`marginals`": "marginals()",
    "a bare polytope": "X",
    "any other bare support": "Y",
}
LOSSES = {
    Form.PIECEWISE: ["abs(sum(x) - m)"],
    Form.LIPSCHITZ: ["huber(sum(x) - m, 0.5)", "logloss(sum(x) - m)"],
    Form.SQUARE: ["(sum(x) - m)^2"],
    Form.ONE_SCORE: ["exp(sum(x) - m) + m"],
    Form.SOFTMAX: ["logsumexp([x[0] - m, 2 * x[1], m])"],
    Form.CONVEX: ["exp(x[0] - m) + (x[1] - m)^2"],
    Form.EVENT: ["sum(x) > m"],
}


def probe(ball, form, loss):
    head = 'data t = "t.csv"\nrandom x = t[a, b]\nvar m >= 0 <= 9\nsupport X { 0 <= x <= 1 }\n'
    head += "support Y { 0 <= x <= 1; l2(x) <= 1.4 }\n" + "label y = t[g]\n" * ("conditional" in ball)
    support, ball = (ball, None) if ball in "XY" else (None, ball)
    head, worst = (f"{head}ambiguity P = {ball}\n", "worst(P)") if ball else (head, f"worst({support})")
    if form is Form.EVENT:
        return f"{head}minimize m\nsubject to {{ {worst} Prob[{loss}] <= 0.5 }}"
    return f"{head}minimize {worst} {'E[' + loss + ']' if ball else '(' + loss + ')'}"


@pytest.mark.parametrize("form", Form, ids=lambda form: form.name)
@pytest.mark.parametrize("variant", pairs.variants(), ids=lambda variant: variant.name)
def test_a_cell_is_true(variant, form):
    for loss in LOSSES[form]:
        text = probe(SETS[variant.name], form, loss)
        if variant.fit(form) != "refused":
            result = drodsl.loads(text).compile(FRAME).solve()
            is_exact = variant.fit(form) == "exact"
            assert (result.status, result.exact) == ("optimal" if is_exact else "feasible", is_exact)
            continue
        with pytest.raises(drodsl.DroError) as refusal:
            drodsl.loads(text).compile(FRAME)
        (diagnostic,) = refusal.value.diagnostics
        if diagnostic.code == "set":  # the checker knows which sets take no probability at all
            assert form is Form.EVENT
            continue
        assert diagnostic.code == "pairing"
        assert f"{variant.name} takes piecewise affine" in diagnostic.help
        assert "`kl`, `chi2`" in diagnostic.help


def test_a_refusal_names_the_sets_that_take_the_loss():
    with pytest.raises(drodsl.DroError) as refusal:
        drodsl.loads(probe("wasserstein(1)", Form.SQUARE, "(sum(x) - m)^2")).compile(FRAME)
    assert refusal.value.diagnostics[0].help.endswith(
        "the square of one score goes with `wasserstein` of order 2, `wasserstein` of order inf, "
        "`wasserstein` with `support = samples`, `kl`, `chi2`, `tv`, `subpopulation`, `mmd`, `groups`, "
        "`moments`, `conditional`, `independent` and a bare polytope"
    )


def test_the_manual_holds_the_table():
    assert f"\n\n{pairs.table()}\n" in (DOCS / "sets.md").read_text(encoding="utf-8"), pairs.table()


def test_the_manual_states_every_limit():
    page = (DOCS / "limits.md").read_text(encoding="utf-8")
    stated = re.findall(r"^\| `([A-Z_]+)` \| ([\d,]+) \|", page, re.MULTILINE)
    actual = {name: f"{value:,}" for name, value in vars(limits).items() if name.isupper()}
    assert dict(stated) == actual, "give each limit a row in docs/reference/limits.md"
