"""The editor and the lexer on named sets. In each text, `§` is the cursor."""

import re

import pytest
from pygments.token import Keyword, Name, String

from drodsl.ui.editor.completion import complete
from drodsl.ui.editor.document import Document
from drodsl.ui.editor.hover import hover
from drodsl.ui.editor.outline import outline
from language.generated_sets import HEAD, SEEDS, TABLES
from ui.editor.test_answers import at, offered
from ui.editor.test_lexer import kinds


@pytest.mark.parametrize(
    ("text", "word", "expected"),
    [
        ("set set = 1..3", "set", [Keyword, Name.Variable]),
        ("let a = sum(for for for in S)", "for", [Name, Keyword, Name]),
        ('let a = 1 if p != "u" and not q or and else 2', "and", [Keyword, Name]),
        ("let a = 1 if not p not in S else not + 1", "not", [Keyword, Keyword, Name]),
        ("let a = 1 if p not in S else in", "in", [Keyword, Name]),
        ("param by[S] = t[c] by (by, k) default default", "by", [Name.Variable, Keyword, String.Symbol]),
        ("param c[S] = t[c] by k default default", "default", [Keyword, Name]),
        ("random d[S] = t[c] per per", "per", [Keyword, String.Symbol]),
        ("ambiguity G = groups(by = t[c])", "by", [Name.Attribute]),
        ("subject to { cap[p in S]: cap[p] <= 1 }", "cap", [Name.Label, Name]),
        ("support U { b[p in S]: x[p] <= 1 }", "S", [Name]),
        ("let a = sum(x[E] for E in S)", "E", [Name, Name]),
    ],
)
def test_colours(text, word, expected):
    assert [kind for each, kind in kinds(text) if each == word] == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("minimize sum(ship[p, §s] for (p, s) in Lanes)", "An index that runs over Lanes"),
        ("let a[§t in 1..2 if t > 1] = t", "An index that runs over 1..2"),
        ("let a[p in Plants] = §make[p, 1]", "A decision; A value over [Plants, Weeks]"),
        ("let a[p in Plants] = 2 §* make[p]", "A value over [Weeks]; Affine"),
        ("let a[p in Plants] = 2 §* make[p, 1]", "A single number; Affine"),
        ("var y[§Weeks]", "A set; Members: 3"),
        ("var y[§Lanes]", "A set; Its members are tuples (plant, store)"),
        ("var y[§Big]", "A set; Part of Plants"),
    ],
)
def test_hover(text, expected):
    assert expected in "; ".join(hover(*at(HEAD + text)).facts)


@pytest.mark.parametrize(
    "text",
    [
        "minimize sum(x[§p] for ¶p in S)",
        "var p\nminimize sum(x[p] for p in S) + sum(x[§p] for q, ¶p in S)",
        "var ¶p\nminimize sum(x[p] for p in S) + §p",
        "subject to { a[p in S]: x[p] <= 1\n b[¶p in S]: sum(y[p, s] for (§p, s) in T) <= 1 }",
        "subject to { a[p in S]: x[p] <= 1\n x[§p] <= 1 }",
        "subject to { [¶p in S]: x[§p] <= 1 }",
        "var x[t in W if (p, t) in T, ¶s in S] <= c[§s]",
        "set ¶S = 1..2\nminimize sum(x[p] for p in §S)",
    ],
)
def test_definition(text):
    span = Document(re.sub("[§¶]", "", text), None).definition(text.replace("¶", "").index("§"))
    assert (span.start if span else -1) == text.replace("§", "").find("¶")


def test_completion(tmp_path):
    TABLES["sales"].to_csv(tmp_path / "sales.csv", index=False)
    sets = ["Plants", "Stores", "Lanes", "Weeks", "Big"]
    assert offered(HEAD + "minimize sum(1 for p in §") == offered(HEAD + "let a = sum(make, axis = §") == sets
    assert offered(HEAD + "subject to { c[t in Weeks]: sum(mix[§] for (p, s) in Lanes)")[:3] == [
        "t",
        "p",
        "s",
    ]
    names = offered(HEAD + "minimize sum(1 for p in Big) + §")
    assert {"first", "last", "prev", "next", "columns", "cumsum", *sets} <= set(names) and "p" not in names
    assert "for" in offered(HEAD + "minimize sum(make[p] §")
    assert offered(HEAD + "random d[Stores] = §") == ["lanes", "sales"]
    assert "per" in offered(HEAD + "random d[Stores] = sales[units] §")
    for text in ("set S = sales[§", "random d[Stores] = sales[units] per §", "param c[Stores] = sales by (§"):
        assert offered(HEAD + text, tmp_path) == ["week", "store", "units"]
    assert offered(HEAD + "random d[Stores] = sales[units] per (week, §", tmp_path) == ["store", "units"]


def test_outline():
    entries = [(entry.name.text, entry.kind) for entry in outline(Document(SEEDS[0], None))]
    assert entries[2] == ("Plants", "set") and entries[-2:] == [
        ("short", "recourse"),
        ("serve", "constraint"),
    ]


def test_a_model_can_be_typed_from_start_to_end():
    text = "set S = 1..2\n" + SEEDS[1].removeprefix(HEAD)
    for end in [match.end() for match in re.finditer(r"\w+|\S", text)]:
        document = Document(text[:end], None)
        assert complete(document, end)[0].stop == end
        found = hover(document, end - 1)
        assert found is None or found.span.start <= end - 1 <= found.span.stop
