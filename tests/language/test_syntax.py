import numpy as np
import pytest

from drodsl.base.diagnostics import DroError, Source
from drodsl.language.syntax import parse, tree
from language.front import checked


def statements(text):
    return parse(Source("m.dro", text)).statements


def faults(text):
    with pytest.raises(DroError) as caught:
        statements(text)
    return caught.value.diagnostics


def test_the_grammar_covers_every_statement():
    text = """
    param p = [[1, 0], [0, 1],]; data t = 'C:\\data\\t.csv'
    random x = t[except "a b", 2020]
    random z[3]
    random c ~ discrete([[1, 2]], [[0.5, 0.5]])
    label y = t[c]
    given g = t
    weight v = t[v]
    var h[2, 3] >= 0, <= 1 integer
    recourse sold[3] >= 0
    predictor guess of y
    let s = w @ x
    loss miss = costs(p)
    metric f2 = 5 * TP / (4 * AP + PP)
    norm n(u) = l1(u)
    support X
    { x in soc }
    ambiguity Q = conditional(label = y, match = x, norm = l2,)
    maximize worst(Q) E[miss(guess, y)]
    subject to { a: 0 <= h <= 1;; h[:, ::2] == 0

    }
    report r = lowest(Q) Prob[x < 1]
    """
    parsed = statements(text)
    assert " ".join(each.keyword.text for each in parsed) == (
        "param data random random random label given weight var recourse predictor let loss metric norm "
        "support ambiguity maximize subject report"
    )
    assert parsed[1].path.text == "C:\\data\\t.csv"
    assert [column.text for column in parsed[2].columns] == ["a b", "2020"]
    assert len(parsed[-2].items) == 2


@pytest.mark.parametrize(
    "word",
    [
        "label",
        "weight",
        "var",
        "E",
        "data",
        "norm",
        "support",
        "loss",
        "in",
        "to",
        "of",
        "integer",
        "worst",
        "highest",
        "except",
        "minimize",
        "order",
    ],
)
def test_no_word_is_reserved(word):
    model = checked(
        f'data t = "t.csv"\nrandom r = t[{word}]\ngiven g = t[\n{word},\nother]\nvar {word} >= 0 integer\n'
        f"minimize {word} + 1\nsubject to {{\n{word} <= 3\n}}"
    )
    assert model.tables["t"].random[0].columns[0].name == model.variables[0].name == word


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_files_as_saved(line_end, mark):
    lines = [
        "# co\u00fbt",
        "var gro\u0308\u00dfe",
        "var \u092e\u093e\u0924\u094d\u0930\u093e\t",
        "minimize\u00a0gr\u00f6\u00dfe",
    ]
    text = mark + line_end.join(lines)
    assert checked(text).variables[0].name == "gr\u00f6\u00dfe"
    (fault,) = faults(text + line_end + "var $")
    assert (fault.span.line, fault.span.column) == (5, 5)


def test_a_long_row_is_read_like_a_short_one():
    numbers = ["1e-5", ".5", "-2.", "+3E+2", "007", "1.25", "-0", "8", "9"]
    row, commented = (f"param p = [{joint.join(numbers)},\n]\nminimize 0" for joint in (", ", ", # c\n"))
    assert isinstance(statements(row)[0].value, tree.Row)
    for text in (row, commented):
        assert checked(text).params["p"].tolist() == list(map(float, numbers))


def test_long_sums_and_big_matrices_stay_flat():
    matrix = np.arange(90_000).reshape(300, 300)
    model = checked(f"param M = {matrix.tolist()}\nvar b\nminimize " + " + ".join(["b"] * 5000))
    assert np.array_equal(model.params["M"], matrix)
    assert len(model.objective.expression.args) == 5000


@pytest.mark.parametrize(
    ("text", "marked", "says"),
    [
        ("let a = max(1, 0\n\nvar b", "(", "add `)` before the `var` on line 3"),
        ("let a = E[(1 + 2]\nvar b", "(", "add `)` before the `]`"),
        ("let a = [1, 2", "[", "never closed"),
        ("subject to { a <= 1\nreport r = 1", "{", "add `}`"),
        ("subject to {\n(a <= 1\nb <= 2\n}", "(", "before the `}` on line 4"),
        ("let a = (1))", ")", "closes nothing"),
        ('data t = "a.csv\nvar b', '"', "quotation mark is never closed"),
        ("data t = a.csv", "a", 'data train = "file.csv"'),
        ("let a = b **2", "**", "write `^`"),
        ("let a = 2b", "b", "put an operator such as `*`"),
        ("let a = b +", "+", "put a long expression in parentheses"),
        ("let a = b\n + c", "+", "put a long expression in parentheses"),
        ("let a = CVaR[b, 95%]", "%", "such as 0.95"),
        ("let a = \u22121", "\u2212", "write `-`"),
        ("let a = \u200b1", "\u200b", "U+200B"),
        ("minimise b", "minimise", "did you mean `minimize`?"),
        ("s.t. { a <= 1 }", "s", "did you mean `subject to`?"),
        ("eps = 0.1", "eps", "write `param eps = ...`"),
        ("budget <= 1", "budget", "inside `subject to"),
        ("// note", "/", "a comment starts with `#`"),
        ("subject to { a = 1 }", "=", "write `==`"),
        ("subject to { a =< 1 }", "=<", "write `<=`"),
        ("subject to { a <= 1, b <= 1 }", ",", "with `;`"),
        ("subject to a <= 1", "a", "expected `{`"),
        ("random x = t[sepal length]", "length", 't["a b"]'),
        ("random x = t[price$]", "$", "in quotes"),
        ("var n integre", "integre", "did you mean `integer`?"),
        ("param a = 1 param b = 2", "param", "start a new line"),
        ("minimize wrost(P) E[b]", "E", "did you mean `worst`?"),
        ("minimize worst E[b]", "E", "`worst(P) E[...]`"),
        ("minimize worst(kl(0.1)) E[b]", "(", "`ambiguity P = kl(...)`"),
        ("minimize worst(P)", ")", "say what it applies to"),
    ],
)
def test_syntax_errors(text, marked, says):
    (fault,) = faults(text)
    assert (fault.code, fault.span.text) == ("syntax", marked)
    assert says in str(fault)


def test_one_run_finds_every_syntax_error():
    text = "param a 1\nlet b = (2\nvar c\nsubject to {\n c = 1\n c <= 2\n c >=\n}\nminimise c"
    assert [fault.span.line for fault in faults(text)] == [1, 2, 5, 7, 9]
