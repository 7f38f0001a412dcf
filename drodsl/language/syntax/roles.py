"""The role of each token, inferred from its neighbours alone, so that the text need not parse."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import Enum, auto

from drodsl.base.diagnostics import Source
from drodsl.language.syntax.parser import is_keyword, scanner
from drodsl.language.syntax.tree import Word
from drodsl.language.syntax.words import CLOSERS, DIRECTIONS, SELECTIONS, STATEMENTS, starts_statement


class Role(Enum):
    KEYWORD = auto()
    DECLARED = auto()  # the name that a statement declares
    PARAMETER = auto()  # where it is introduced
    USE = auto()  # of a declared name, a parameter or a built-in
    OPTION = auto()  # before the = of an argument
    COLUMN = auto()
    TAG = auto()  # a constraint's name, a cone, or the T of a transpose
    OTHER = auto()  # not a name


@dataclass(frozen=True)
class Placed:
    word: Word
    role: Role
    brackets: tuple[int, ...]  # the positions in its statement of those that are open around it

    @property
    def text(self) -> str:
        return self.word.text


Line = list[Placed]  # one statement


def statements(source: Source) -> list[Line]:
    """Every word but the line ends between statements."""
    words = scanner().scan(source)
    found: list[Line] = [[]]
    opened: list[int] = []
    tables: set[str] = set()
    for at, word in enumerate(words):
        line = found[-1]
        following = words[at + 1].text if at + 1 < len(words) else ""
        if word.text in ("\n", ";"):
            if (not opened and following != "{") or (word.text == "\n" and starts_statement(words, at + 1)):
                line += [Placed(word, Role.OTHER, ())] * (word.text == ";")
                found.append([])
                opened = []
                continue
            if word.text == "\n" and not (opened and line[opened[-1]].text == "{"):
                continue
        if opened and word.text == CLOSERS[line[opened[-1]].text]:
            named = opened.pop() - 1
            is_header = following == ":" and opened and line[opened[-1]].text == "{"
            if is_header and line[named].role is Role.USE:
                line[named] = replace(line[named], role=Role.TAG)
        placed = Placed(word, Role.OTHER, tuple(opened[-2:]))
        if word.type == "NAME":
            placed = replace(placed, role=_role(line, placed, following, tables))
            if placed.role is Role.DECLARED and line[0].text == "data":
                tables.add(word.text)
        if word.text in CLOSERS:
            opened.append(len(line))
        line.append(placed)
    return [line for line in found if line]


def _role(line: Line, placed: Placed, following: str, tables: set[str]) -> Role:
    if not line:
        return Role.KEYWORD if placed.text in STATEMENTS else Role.USE
    head, before = line[0], line[-1]
    bracket = placed.brackets[-1] if placed.brackets else 0
    opener = line[bracket].text if placed.brackets else ""
    if len(line) == 1 and head.role is Role.KEYWORD and head.text not in ("minimize", "maximize"):
        return Role.KEYWORD if head.text == "subject" else Role.DECLARED
    if opener == "[" and bracket and is_table(line, bracket - 1, tables):
        is_exception = before.text == "[" and placed.text == "except" and is_keyword("except", following)
        return Role.KEYWORD if is_exception else Role.COLUMN
    if names_keys(line, len(line), placed):
        return Role.COLUMN
    if placed.text in scanner().keywords and placed.text not in STATEMENTS:
        if ends_operand(before) or (before.text == "," and not opener):
            return Role.KEYWORD
        if placed.text == "not" and is_keyword("not", following):
            return Role.KEYWORD
        if placed.text == "in" and _is(before, "not"):
            return Role.KEYWORD
        if following == "(" and (
            placed.text in DIRECTIONS or (head.text == "data" and placed.text == "table")
        ):
            return Role.KEYWORD
    if before.text == "." or (_is(before, "in") and opener == "{"):
        return Role.TAG
    if opener == "{" and following == ":":
        return Role.TAG
    if opener == "(" and bracket == 2 and line[1].role is Role.DECLARED:
        return Role.PARAMETER
    if head.text == "polytope" and len(line) == 3:
        return Role.PARAMETER
    return Role.OPTION if opener == "(" and following == "=" else Role.USE


def _is(placed: Placed, *keywords: str) -> bool:
    return placed.role is Role.KEYWORD and placed.text in keywords


def names_keys(line: Line, at: int, placed: Placed) -> bool:
    """Whether the word at that position is among the columns after `by` or `per`."""
    before = (placed.brackets[-1] if placed.brackets else at) - 1
    return before > 0 and _is(line[before], "by", "per")


def ends_operand(placed: Placed) -> bool:
    """Whether the token ends an operand, so that only an operator or a keyword can follow."""
    is_name = placed.role not in (Role.KEYWORD, Role.OTHER)
    return is_name or placed.word.type in ("NUMBER", "ROW", "STRING") or placed.text in CLOSERS.values()


def is_table(line: Line, at: int, tables: set[str]) -> bool:
    """Whether a bracket after that word holds columns."""
    return line[at].text in tables or (at == 3 and line[0].text in SELECTIONS and line[2].text == "=")


def declarations(lines: list[Line]) -> dict[str, Line]:
    """The first statement to declare each name. Reports are left out, since a model cannot use them."""
    found: dict[str, Line] = {}
    for line in lines:
        if len(line) > 1 and line[1].role is Role.DECLARED and line[0].text != "report":
            found.setdefault(line[1].text, line)
    return found


def parameters(line: Line) -> dict[str, Placed]:
    return {placed.text: placed for placed in line if placed.role is Role.PARAMETER}
