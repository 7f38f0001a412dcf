"""The commands' output, as text or JSON. Users' text is never interpreted as terminal escapes."""

import io
import json
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

import click

from drodsl.base.diagnostics import error
from drodsl.base.files import write_atomically
from drodsl.base.phrases import printable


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
