"""The commands' output, as text or JSON. Users' text is never interpreted as terminal escapes."""

import io
import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import click

from drodsl.base.diagnostics import error
from drodsl.base.files import write_atomically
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
    """Joins the parts that are not empty, with a blank line between them."""
    return [line for lines in parts if lines for line in ("", *lines)][1:]


def as_json(fields: Mapping[str, object]) -> str:
    return json.dumps(fields, allow_nan=False)


def show(fields: Mapping[str, object], lines: Iterable[str], wants_json: bool) -> None:
    """Prints a command's result, as one JSON object or as lines of text."""
    say(*[as_json(fields)] if wants_json else lines)


def save_json(fields: Mapping[str, object], path: Path | None) -> None:
    if path:
        write_atomically(path, as_json(fields) + "\n")


def say_csv(text: str) -> None:
    """Prints CSV: unchanged and in UTF-8 to a file or a pipe, and without escapes to a terminal."""
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8")
    lines = text.removesuffix("\n").split("\n")
    say(*map(printable, lines) if sys.stdout.isatty() else lines)


def say(*lines: str) -> None:
    """Prints to standard output. A character that its encoding lacks is shown as an escape code."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    try:
        click.echo("\n".join(lines).encode(encoding, "backslashreplace").decode(encoding))
    except BrokenPipeError:
        raise
    except OSError as failure:
        raise error("cannot-write", f"cannot write to standard output: {failure.strerror}") from None
