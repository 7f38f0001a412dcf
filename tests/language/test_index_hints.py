"""Sets and sums written as in other languages."""

import pytest

import drodsl

HEAD = "set P = 1..3\nvar x[P]\n"


@pytest.mark.parametrize(
    ("written", "help"),
    [
        ("minimize sum{p in P} x[p]", "sum(make[p] for p in Plants)"),
        ("minimize sum(p in P) x[p]", "sum(make[p] for p in Plants)"),
        ("subject to { c: max{p in P} x[p] <= 1 }", "max(make[p] for p in Plants)"),
        ("set S = {a, b}", '["oak", "pine"]'),
        ("var y{P} >= 0", "square brackets"),
        ("subject to { c{p in P}: x[p] <= 1 }", "square brackets"),
        ("subject to { forall p in P: x[p] <= 1 }", "a header"),
        ("subject to {\n  x[1] <= 2\n  x[p] <= 1 for p in P\n}", "a header"),
        ("subject to { x[p] <= 1 \N{FOR ALL} p in P }", "a header"),
        ("for p in P: x[p] <= 1", "a header"),
        ("set S = 1:5", "1..T"),
        ("var y[1:5]", "1..T"),
        ("minimize sum(x[p] for p in 1:3)", "1..T"),
        ("minimize sum(x[p] for p in range(3))", "1..T"),
        ("minimize sum(x[p] for p = 1..3)", "write `in`"),
        ("minimize sum(x[p] for p in P if p > 1 && p < 3)", "`and`"),
        ("minimize sum(x[p] for p in P if p > 1 || p < 3)", "`or`"),
        ("minimize sum(x[p] for p in P if p <> 1)", "`!=`"),
        ("minimize sum(x[p] for p in P if p = 1)", "`==`"),
        ("minimize sum(x[p] for p in P where p > 1)", "follows `if`"),
        ("minimize sum(x[p] for p in P | p > 1)", "follows `if`"),
        ("minimize sum(x[p] for p in P: p > 1)", "follows `if`"),
        ("minimize sum(x[p] if p > 1 for p in P)", "condition last"),
        ("let y[p in P] = x[p] if p > 1", "add `else`"),
        ("let y[p in P] = 2 * (x[p] if p > 1)", "add `else`"),
        ("let y[p in P] = if p > 1 then 1 else 2", "value first"),
        ("subject to { c[p in P]: x[p] <= 1 if p > 1 }", "in the header"),
        ("subject to { c[p in P] x[p] <= 1 }", "put `:`"),
        ("subject to { c[p in P if p > 1] x[p] <= 1 }", "put `:`"),
        ("subject to {\n  c[p in P]:\n    x[p] <= 1\n}", "a line continues"),
        ("subject to {\n  c[p in P]: x[p]\n    <= 1\n}", "a line continues"),
        ("subject to {\n  x[1] <= x[2]\n    + x[3]\n}", "a line continues"),
    ],
)
def test_the_help_says_how_it_is_written_here(written, help):
    with pytest.raises(drodsl.DroError) as failure:
        drodsl.loads(HEAD + written)
    assert help in failure.value.diagnostics[0].help
