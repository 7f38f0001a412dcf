import pytest
from pygments.lexers import get_lexer_by_name, get_lexer_for_filename
from pygments.token import Comment, Error, Keyword, Name, Number, String

from drodsl.base import limits
from drodsl.base.resources import bundled

LEXER = get_lexer_by_name("dro")


def kinds(text):
    return [(word, kind) for _, kind, word in LEXER.get_tokens_unprocessed(text) if word.strip()]


def test_every_model_is_covered_without_errors():
    paths = list(bundled("models").rglob("*.dro"))
    assert type(get_lexer_for_filename(paths[0].name)) is type(LEXER)
    for path in paths:
        text = path.read_text(encoding="utf-8")
        tokens = list(LEXER.get_tokens_unprocessed(text))
        assert "".join(word for *_, word in tokens) == text
        assert all(text.startswith(word, start) and kind is not Error for start, kind, word in tokens), path


@pytest.mark.parametrize(
    ("text", "word", "expected"),
    [
        ("label label = t[label]", "label", [Keyword, Name.Variable, String.Symbol]),
        ("norm n = l1\nambiguity P = wasserstein(norm = n)", "norm", [Keyword, Name.Attribute]),
        ("ambiguity P = kl(0.1)", "kl", [Name.Class]),
        ("var integer[2] >= 0, integer\nminimize 2 * integer", "integer", [Name.Variable, Keyword, Name]),
        ("let a = max(1); var max; minimize max", "max", [Name.Builtin, Name.Variable, Name]),
        ("random x = t[except except]", "except", [Keyword, String.Symbol]),
        ("minimize worst(P) E[worst]", "worst", [Keyword, Name]),
        ("subject to\n{\n  to: to >= 0 }", "to", [Keyword, Name.Label, Name]),
        ("support X { x in soc }", "in", [Keyword]),
        ("let a = (1 +\nvar b", "var", [Keyword]),
        ('data t = "#1" #1', "#1", [Comment.Single]),
        ("param p = [0, 1, 2, 3, 4, 5, 6, 7, 8, -1e-3]", "-1e-3", [Number]),
        ("var $", "$", [Error]),
    ],
)
def test_a_word_is_coloured_by_its_place(text, word, expected):
    assert [kind for each, kind in kinds(text) if each == word] == expected


def test_a_model_past_the_limit_is_plain_text(monkeypatch):
    monkeypatch.setattr(limits, "MODEL_WORDS", 3)
    assert [word for word, _ in kinds("var a; var b")] == ["var a; var b"]
