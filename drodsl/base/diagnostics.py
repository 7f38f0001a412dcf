"""Spans, errors and how they are shown."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from difflib import get_close_matches

from drodsl.base.frozen import frozen
from drodsl.base.phrases import first_few, printable

_EXCERPT_WIDTH = 100


@dataclass(frozen=True)
class Source:
    name: str
    text: str = field(repr=False)


@frozen(eq=True)
class Span:
    """The characters `start` to `stop` of a source."""

    source: Source
    start: int
    stop: int

    @property
    def line(self) -> int:
        return self.source.text.count("\n", 0, self.start) + 1

    @property
    def column(self) -> int:
        return self.start - self.source.text.rfind("\n", 0, self.start)

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.stop]


@dataclass(frozen=True)
class Diagnostic:
    """One cause of an error."""

    code: str  #: One of those in docs/reference/errors.md.
    message: str  #: What is wrong.
    span: Span | None = None  #: The place in the model, with its `line`, `column` and `text`.
    label: str = ""  #: The words that are shown under that place.
    help: str = ""  #: A likely fix.

    def __str__(self) -> str:
        lines = [f"error[{self.code}]: {self.message}"]
        if self.span is not None:
            lines += _excerpt(self.span, self.label)
        if self.help:
            lines.append(f"help: {self.help}")
        return "\n".join(map(printable, lines))


def _excerpt(span: Span, label: str) -> list[str]:
    indent = span.column - 1
    line = span.source.text[span.start - indent :].partition("\n")[0].rstrip()
    if indent > _EXCERPT_WIDTH:
        skipped = indent - _EXCERPT_WIDTH // 2
        line, indent = "..." + line[skipped:], indent - skipped + 3
    if len(line) > indent + _EXCERPT_WIDTH:
        line = line[: indent + _EXCERPT_WIDTH] + "..."
    width = max(1, min(span.stop - span.start, len(line) - indent))
    gutter = " " * len(str(span.line))
    return [
        f"{gutter}--> {span.source.name}:{span.line}:{span.column}",
        f"{span.line} | {line}",
        f"{gutter} | {' ' * indent}{'^' * width} {label}".rstrip(),
    ]


class DroError(Exception):
    """A bad model, table or argument. `diagnostics` has a :class:`~.Diagnostic` for each cause."""

    def __init__(self, *diagnostics: Diagnostic) -> None:
        super().__init__(*diagnostics)
        self.diagnostics = diagnostics

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.diagnostics))

    def _render_traceback_(self) -> list[str]:
        """What IPython shows in place of a traceback."""
        return str(self).split("\n")


def error(code: str, message: str, span: Span | None = None, label: str = "", help: str = "") -> DroError:
    return DroError(Diagnostic(code, message, span, label, help))


def suggest(word: str, known: Iterable[str], plural: str = "choices") -> str:
    """Help for an unknown word: the nearest known one, or else the first few."""
    by_folded = {name.casefold(): name for name in known}
    if nearest := get_close_matches(word.casefold()[:100], by_folded, n=1):
        return f"did you mean `{by_folded[nearest[0]]}`?"
    if not by_folded:
        return f"there are no {plural}"
    return f"the {plural} are " + first_few([f"`{name}`" for name in by_folded.values()], 12)
