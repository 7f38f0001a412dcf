"""The indices that a statement's headers and generators introduce, from its words alone."""

from collections.abc import Iterator
from dataclasses import dataclass

from drodsl.base.diagnostics import Span
from drodsl.language.syntax.roles import Line, Placed, Role, parameters
from drodsl.language.syntax.words import CLOSERS


@dataclass(frozen=True)
class Index:
    name: Placed
    reach: range  # the positions in the statement where it can be used
    clause: Span  # `(p, s) in Lanes`
    among: str  # the set, as written


def indices(line: Line) -> list[Index]:
    """The outer ones first. A name that is bound already selects, and so is no new index."""
    found, bound_until = [], dict.fromkeys(parameters(line), len(line))
    for index in sorted(_patterns(line), key=lambda index: index.reach.start):
        if bound_until.get(index.name.text, 0) <= index.reach.start:
            bound_until[index.name.text] = index.reach.stop
            found.append(index)
    return found


def indices_at(line: Line, position: int) -> dict[str, Index]:
    return {index.name.text: index for index in indices(line) if position in index.reach}


def _patterns(line: Line) -> Iterator[Index]:
    levels: dict[int, list[int]] = {}  # the words directly inside each bracket
    for at, placed in enumerate(line):
        if placed.brackets:
            levels.setdefault(placed.brackets[-1], []).append(at)
    for opener, level in levels.items():
        is_header = _is_header(line, opener)
        reach = range(opener, _end_of_item(line, opener) if is_header else _end(line, level))
        starts = {"for"} if not is_header else {"[", ","}
        marks = [at for at in level if line[at].role is Role.KEYWORD or (is_header and line[at].text == ",")]
        marks = [opener, *marks, _end(line, level)]
        for start, middle, stop in zip(marks, marks[1:], marks[2:], strict=False):
            if line[start].text in starts and line[middle].text == "in":
                clause, among = _span(line[start + 1 : stop]), line[middle + 1 : stop]
                for placed in line[start + 1 : middle]:
                    if placed.role is Role.USE:
                        yield Index(placed, reach, clause, _span(among).text if among else "")


def _is_header(line: Line, opener: int) -> bool:
    """Whether the bracket follows a declared name, or starts an item of a block or follows its first word."""
    if line[opener].text != "[" or opener < 2:
        return False
    outer = line[opener].brackets
    if not outer:
        return line[opener - 1].role is Role.DECLARED
    starts_item = any(placed.text in ("{", "\n", ";") for placed in line[opener - 2 : opener])
    return line[outer[-1]].text == "{" and starts_item and not _holds_generator(line, opener)


def _holds_generator(line: Line, opener: int) -> bool:
    for at in range(opener + 1, len(line)):
        if line[at].brackets == line[opener].brackets:
            break
        if line[at].text == "for" and line[at].brackets[-1:] == (opener,):
            return True
    return False


def _end(line: Line, level: list[int]) -> int:
    """The position after the last word of a level. If that opens a bracket, it is still being typed."""
    return len(line) if line[level[-1]].text in CLOSERS else level[-1] + 1


def _end_of_item(line: Line, start: int) -> int:
    return next((at for at in range(start, len(line)) if line[at].text in ("\n", ";")), len(line))


def _span(words: Line) -> Span:
    first = words[0].word.span
    return Span(first.source, first.start, words[-1].word.span.stop)
