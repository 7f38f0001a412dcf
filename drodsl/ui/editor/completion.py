"""What can be typed at the cursor, from the words before it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum

from drodsl.base.diagnostics import DroError, Source, Span
from drodsl.compile.set_registry import Signatures
from drodsl.ir.metrics.formula import COUNTS
from drodsl.ir.sets import OptionKind, SetSignature
from drodsl.language.check.named_losses import CALLED
from drodsl.language.check.predefined import PREDEFINED
from drodsl.language.check.scope import KINDS
from drodsl.language.check.supports import CONES
from drodsl.language.syntax import roles
from drodsl.language.syntax.hints import FORMS
from drodsl.language.syntax.indices import indices_at
from drodsl.language.syntax.parser import scanner
from drodsl.language.syntax.roles import Line, Role
from drodsl.language.syntax.words import DIRECTIONS, SELECTIONS, STATEMENTS
from drodsl.ui.editor.document import Document
from drodsl.ui.editor.hover import about_option, built_in_form, set_form, set_of

_CURSOR = "_"  # typed at the cursor, so that a name always ends there
_DECLARED_BY = {
    OptionKind.PLACES: "support",
    OptionKind.SET: "ambiguity",
    OptionKind.SUPPORT: "support",
    OptionKind.LABEL: "label",
    OptionKind.COLUMN: "data",
}


class Kind(Enum):
    """The values are the protocol's names for the icons."""

    KEYWORD = "Keyword"
    NAME = "Variable"
    FUNCTION = "Function"
    SET = "Class"
    OPTION = "Property"
    COLUMN = "Field"


@dataclass(frozen=True)
class Choice:
    label: str
    kind: Kind
    detail: str = ""
    insertion: str = ""  # if it is not the label


def complete(document: Document, offset: int) -> tuple[Span, list[Choice]]:
    """The text to replace, and the choices. The editor narrows them by what is typed."""
    text, nothing = document.source.text, Span(document.source, offset, offset)
    try:
        lines = roles.statements(Source("", text[:offset] + _CURSOR))
    except DroError:
        return nothing, []
    if not lines or lines[-1][-1].word.span.stop <= offset:  # in a comment
        return nothing, []
    line, declared = lines[-1], roles.declarations(lines[:-1])
    start, stop, here = line[-1].word.span.start, offset, line[-1]
    row = text.rfind("\n", 0, offset) + 1
    quotes = [each for each in line if each.text in ('"', "'") and each.word.span.start >= row]
    if quotes:  # in a string, which is replaced whole
        here, start = quotes[0], quotes[0].word.span.start
        rest = re.compile(f"[^{here.text}\n\\]]*{here.text}").match(text, offset)
        stop = rest.end() if rest else offset
    elif len(line) > 1 and line[-2].word.type == "NUMBER" and line[-2].word.span.stop == start:
        return nothing, []
    span, bracket = Span(document.source, start, stop), here.brackets[-1] if here.brackets else 0
    tables = {name for name, statement in declared.items() if statement[0].text == "data"}
    if bracket and line[bracket].text == "[" and roles.is_table(line, bracket - 1, tables):
        table = declared.get(line[bracket - 1].text)
        return span, list(_columns(document, table, line, bracket, here.text if quotes else ""))
    if roles.names_keys(line, at := line.index(here), here):
        table = next(
            (declared[each.text] for each in line if each.text in tables and not each.brackets), None
        )
        return span, list(_columns(document, table, line, bracket or at, here.text if quotes else ""))
    return span, [] if quotes else list(_words(line, declared, _indices(text, offset, len(line) - 1)))


def _indices(text: str, offset: int, position: int) -> list[Choice]:
    """The indices in scope at the cursor. A generator names its own after it, so the rest is read too."""
    try:
        lines = roles.statements(Source("", text[:offset] + _CURSOR + text[offset:]))
    except DroError:
        return []
    line = next(line for line in reversed(lines) if line[0].word.span.start <= offset)
    found = (index for index in indices_at(line, position).values() if index.name is not line[position])
    return [Choice(index.name.text, Kind.NAME, f"an index over {index.among}") for index in found]


def _columns(
    document: Document, table: Line | None, line: Line, bracket: int, quote: str
) -> Iterator[Choice]:
    from drodsl.ui.editor.columns import column_names

    if line[-2].text == "[" and line[bracket - 2].text in ("=", "(") and line[0].text in ("random", "given"):
        yield Choice("except", Kind.KEYWORD)
    path = next((each.text[1:-1] for each in table or () if each.word.type == "STRING"), None)
    if table is None or path is None or document.folder is None:
        return
    listed = {each.text.strip("\"'") for each in line[bracket + 1 : -1]}
    for name in column_names(document.folder / path, "".join(f"{each.text} " for each in table)):
        words = [(word.type, word.text) for word in scanner().scan(Source("", name[:1000]))]
        marks = [mark for mark in (quote or '"', '"', "'") if mark not in name]
        if name in listed or not marks or "\n" in name:
            continue
        is_bare = not quote and words == [("NAME", name)] and name != "except"
        yield Choice(
            name, Kind.COLUMN, f"a column of {table[1].text}", "" if is_bare else marks[0] + name + marks[0]
        )


def _words(line: Line, declared: dict[str, Line], indices: list[Choice]) -> Iterator[Choice]:
    if len(line) == 1:
        for word in STATEMENTS:
            yield Choice(word, Kind.KEYWORD, FORMS.get(word, ""), "subject to" * (word == "subject"))
        return
    head, before, here = line[0].text, line[-2], line[-1]
    signature = set_of(line) if len(line) > 5 and here.brackets == (4,) else None
    follows_a_set = len(line) > 4 and line[-5].text in DIRECTIONS and before.text == ")"
    if here.role in (Role.DECLARED, Role.PARAMETER) or head == "data" or before.text == ".":
        return
    if here.role is Role.TAG:
        yield from (Choice(cone, Kind.SET, "a cone") for cone in CONES)
    elif (roles.ends_operand(before) and not follows_a_set) or (head == "subject" and len(line) == 2):
        yield from _after_an_operand(line)
    elif before.role is Role.KEYWORD and before.text == "for":
        yield from indices
    elif (before.role is Role.KEYWORD and before.text == "in") or (
        before.text == "=" and line[-3].text == "axis"
    ):
        yield from _declared(declared, "set", "polytope")
    elif head == "ambiguity" and len(line) == 4:
        yield from (Choice(name, Kind.SET, set_form(kind)) for name, kind in Signatures().items())
    elif head in SELECTIONS and not here.brackets and before.text == "=":
        yield from _declared(declared, "data")
        if head in ("random", "given") and len(line) == 4:
            yield Choice("onehot", Kind.FUNCTION, built_in_form("onehot"))
    elif head in SELECTIONS and before.text == "(" and line[-3].text == "onehot":
        yield from _declared(declared, "data")
    elif before.text == "(" and len(line) > 2 and line[-3].text in DIRECTIONS:
        yield from _declared(declared, "ambiguity", "support", "polytope")
    elif signature and before.text in ("(", ","):
        given = {each.text for each in line if each.role is Role.OPTION and each.brackets == (4,)}
        for option in (option for option in signature.options if option.name not in given):
            yield Choice(option.name, Kind.OPTION, about_option(option), f"{option.name} = ")
    elif signature and before.text == "=":
        yield from _option_values(signature, line, declared)
    else:
        yield from indices
        bound = {index.label for index in indices}
        yield from (choice for choice in _values(line, declared) if choice.label not in bound)


def _after_an_operand(line: Line) -> Iterator[Choice]:
    head = line[0].text
    if line[-1].brackets:
        is_inside = line[line[-1].brackets[-1]].text != "{"
        words = ["for", "in", "if", "else", "and", "or", "not"] if is_inside else ["in"] * (head == "support")
    elif head in ("param", *SELECTIONS) and any(each.text == "=" for each in line):
        words = ["by", "default"] if head == "param" else ["per", "by", "default"]
    elif head in ("var", "recourse"):
        words = ["integer", "binary"]
    else:
        words = [word for word in ("to", "of") if len(line) < 4 and word in FORMS.get(head, "").split()]
    return (Choice(word, Kind.KEYWORD) for word in words)


def _declared(declared: dict[str, Line], *keywords: str) -> Iterator[Choice]:
    for name, line in declared.items():
        if not keywords or line[0].text in keywords:
            kind = (
                Kind.FUNCTION if roles.parameters(line) else Kind.SET if line[0].text == "set" else Kind.NAME
            )
            yield Choice(name, kind, KINDS.get(line[0].text, ""))


def _option_values(signature: SetSignature, line: Line, declared: dict[str, Line]) -> Iterator[Choice]:
    kind = next((option.kind for option in signature.options if option.name == line[-3].text), None)
    if kind in (OptionKind.NORM, OptionKind.PLAIN_NORM):
        norms = [
            name for name, meaning in PREDEFINED.items() if getattr(meaning, "order", None) or name == "lp"
        ]
        yield from (Choice(name, Kind.FUNCTION, "a norm") for name in norms)
        yield from _declared(declared, "norm") if kind is OptionKind.NORM else ()
    elif kind in _DECLARED_BY:
        yield from _declared(declared, _DECLARED_BY[kind])
    else:
        yield from _values(line, declared)


def _values(line: Line, declared: dict[str, Line]) -> Iterator[Choice]:
    own = roles.parameters(line)
    yield from (Choice(name, Kind.NAME, "a parameter") for name in own)
    yield from (choice for choice in _declared(declared) if choice.label not in own)
    for name in (name for name in PREDEFINED if name not in declared and name not in own):
        yield Choice(name, Kind.FUNCTION, built_in_form(name))
    if line[0].text == "loss" and not own:
        yield from (Choice(name, Kind.FUNCTION) for name in CALLED if name not in PREDEFINED)
    if line[0].text == "metric":
        yield from (Choice(name, Kind.NAME, "a count") for name in COUNTS if name not in declared)
    yield from (Choice(word, Kind.KEYWORD) for word in DIRECTIONS)
