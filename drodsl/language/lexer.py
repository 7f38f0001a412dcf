"""The Pygments lexer. Pygments imports every plug-in to look one up, so the language loads on first use."""

import re
from collections.abc import Iterator
from typing import Any

from pygments.lexer import Lexer
from pygments.token import (
    Comment,
    Error,
    Keyword,
    Name,
    Number,
    Operator,
    Punctuation,
    String,
    Text,
    Whitespace,
)

_LITERALS = {"NUMBER": Number, "STRING": String, "STRAY": Error, "NEWLINE": Whitespace}
_PUNCTUATION = set("()[]{},;:.")
_BETWEEN = re.compile(r"(?P<comment>#[^\n]*)|[^#]+")
_IN_A_ROW = re.compile(r"(?P<mark>[][,])|(?P<blank>\s+)|[^][,\s]+")


class DroLexer(Lexer):
    name = "drodsl"
    aliases = ["dro", "drodsl"]  # noqa: RUF012
    filenames = ["*.dro"]  # noqa: RUF012

    def get_tokens_unprocessed(self, text: str) -> Iterator[tuple[int, Any, str]]:
        done = 0
        for start, stop, kind in [*_words(text), (len(text), len(text), None)]:
            for gap in _BETWEEN.finditer(text, done, start):
                yield gap.start(), Comment.Single if gap["comment"] else Whitespace, gap[0]
            if kind is Number:  # perhaps a whole row of them
                for part in _IN_A_ROW.finditer(text, start, stop):
                    yield (
                        part.start(),
                        Punctuation if part["mark"] else Whitespace if part["blank"] else kind,
                        part[0],
                    )
            elif kind is not None:
                yield start, kind, text[start:stop]
            done = stop


def _words(text: str) -> Iterator[tuple[int, int, Any]]:
    from drodsl.base.diagnostics import DroError, Source
    from drodsl.language.check.predefined import PREDEFINED
    from drodsl.language.syntax.indices import indices
    from drodsl.language.syntax.roles import Role, parameters, statements

    try:
        lines = statements(Source("", text))
    except DroError:  # past the limit on a model's words
        yield 0, len(text), Text
        return
    by_role = {
        Role.KEYWORD: Keyword,
        Role.OPTION: Name.Attribute,
        Role.COLUMN: String.Symbol,
        Role.TAG: Name.Label,
    }
    declared: set[str] = set()
    for line in lines:
        own, previous = {*parameters(line), *(index.name.text for index in indices(line))}, ""
        for placed in line:
            word = placed.word
            if placed.role is Role.OTHER:
                sign = Punctuation if word.text in _PUNCTUATION else Operator
                kind = Number if word.type == "ROW" else _LITERALS.get(word.type, sign)
            elif placed.role is Role.USE and word.text not in declared and word.text not in own:
                is_kind = line[0].text == "ambiguity" and previous == "=" and not placed.brackets
                kind = Name.Class if is_kind else Name.Builtin if word.text in PREDEFINED else Name
            else:
                kind = Name.Variable if placed.role is Role.DECLARED else by_role.get(placed.role, Name)
            previous = word.text
            yield word.span.start, word.span.stop, kind
        declared.update(placed.text for placed in line if placed.role is Role.DECLARED)
