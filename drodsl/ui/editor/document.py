"""One version of an open model, and what is known of it without its data."""

from contextlib import suppress
from functools import cached_property
from pathlib import Path

from drodsl.base.diagnostics import Diagnostic, DroError, Source, Span
from drodsl.compile.set_registry import Signatures
from drodsl.language.check import check
from drodsl.language.check.predefined import PREDEFINED
from drodsl.language.syntax import roles
from drodsl.language.syntax.indices import Index, indices_at
from drodsl.language.syntax.parser import parse_what_parses
from drodsl.language.syntax.roles import Line, Placed, Role
from drodsl.language.syntax.tree import Node


class Document:
    def __init__(self, text: str, folder: Path | None) -> None:
        """Each character keeps its line and column: a byte-order mark becomes a space."""
        plain = text.replace("\r\n", "\n").replace("\r", "\n")
        self.source = Source("", " " + plain[1:] if plain.startswith("\ufeff") else plain)
        self.rows, self.folder = plain.split("\n"), folder
        self.meanings: dict[Node, object] = {}
        self.diagnostics: tuple[Diagnostic, ...] = ()
        try:
            tree, self.diagnostics = parse_what_parses(self.source)
            check(tree, Signatures(), meanings=self.meanings)
        except DroError as failure:
            # Beside a syntax error, other errors may only follow from the broken statement.
            self.diagnostics = self.diagnostics or failure.diagnostics

    @cached_property
    def lines(self) -> list[Line]:
        with suppress(DroError):  # past the limit on a model's words
            return roles.statements(self.source)
        return []

    def at(self, offset: int, prefers_operators: bool = False) -> tuple[Line, Placed] | None:
        """The word at the cursor. A name that ends there comes before the operator that starts there."""
        touched = [
            (line, placed)
            for line in self.lines
            for placed in line
            if placed.word.span.start <= offset < placed.word.span.stop + (placed.role is not Role.OTHER)
        ]
        operators = [found for found in touched if found[1].text in ("+", "-", "*", "/", "@", "^")]
        names = [found for found in touched if found[1].role is not Role.OTHER]
        return next(iter([*operators * prefers_operators, *names, *touched]), None)

    def index(self, line: Line, placed: Placed) -> Index | None:
        """The index that a name stands for."""
        return indices_at(line, line.index(placed)).get(placed.text) if placed.role is Role.USE else None

    def declaration(self, line: Line, placed: Placed) -> Line | None:
        """The statement that declares a name. A built-in has none unless one above shadows it."""
        if placed.role is Role.DECLARED:
            return line
        if placed.role is not Role.USE or placed.text in roles.parameters(line) or self.index(line, placed):
            return None
        if line[0].text == "ambiguity" and len(line) > 3 and line[3] is placed:
            return None  # a kind of set
        found = roles.declarations(self.lines).get(placed.text)
        is_above = found is not None and found[0].word.span.start < line[0].word.span.start
        return found if is_above or placed.text not in PREDEFINED else None

    def definition(self, offset: int) -> Span | None:
        if (found := self.at(offset)) is None:
            return None
        line, placed = found
        if placed.role in (Role.USE, Role.PARAMETER) and (own := roles.parameters(line).get(placed.text)):
            return own.word.span
        if index := self.index(line, placed):
            return index.name.word.span
        declared = self.declaration(line, placed)
        return declared[1].word.span if declared else None
