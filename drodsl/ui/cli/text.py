"""Writing for people and for programs. Users' text is never read as markup or as a terminal's escapes."""

import io
import json
import sys
from collections.abc import Iterable, Mapping, Sequence

import click

from drodsl.base.diagnostics import error
from drodsl.base.phrases import printable


def columns(rows: Sequence[Sequence[object]], right: Iterable[int] = ()) -> list[str]:
    """Lines of aligned cells. A row may stop short; the columns listed in `right` are set to the right."""
    from rich.cells import cell_len

    cells, to_right = [[printable(cell) for cell in row] for row in rows], set(right)
    count = max(map(len, cells), default=0)
    widths = [max(cell_len(row[k]) for row in cells if k < len(row)) for k in range(count)]

    def padded(k: int, cell: str) -> str:
        room = " " * (widths[k] - cell_len(cell))
        return room + cell if k in to_right else cell + room

    return ["  ".join(padded(k, cell) for k, cell in enumerate(row)).rstrip() for row in cells]


def notes(messages: Iterable[str]) -> list[str]:
    return [f"note: {printable(message)}" for message in messages]


def paragraphs(*parts: list[str]) -> list[str]:
    """With an empty line between those that have any lines."""
    return [line for lines in parts if lines for line in ("", *lines)][1:]


def as_json(fields: Mapping[str, object]) -> str:
    return json.dumps(fields, allow_nan=False)


def say_csv(text: str) -> None:
    """As it is into a file or a pipe, in UTF-8 whatever the code page. A terminal gets no escapes."""
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8")
    lines = text.removesuffix("\n").split("\n")
    say(*map(printable, lines) if sys.stdout.isatty() else lines)


def say(*lines: str) -> None:
    """To standard output. What its encoding lacks is shown by its code."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    try:
        click.echo("\n".join(lines).encode(encoding, "backslashreplace").decode(encoding))
    except BrokenPipeError:
        raise
    except OSError as failure:
        raise error("cannot-write", f"cannot write to standard output: {failure.strerror}") from None
