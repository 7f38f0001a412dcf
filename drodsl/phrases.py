"""Names and numbers as they are put before people."""

from collections.abc import Sequence
from typing import Any


def printable(text: object) -> str:
    """On one line, and with nothing that could drive a terminal."""
    return "".join(c if c.isprintable() else " " for c in str(text))


def number(value: float | tuple[Any, ...], digits: int = 6) -> str:
    """A tuple is written as a model writes an array. Adding 0 turns -0 into 0."""
    if isinstance(value, tuple):
        return f"[{', '.join(number(entry, digits) for entry in value)}]"
    return f"{value + 0.0:.{digits}g}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def first_few(words: Sequence[str], most: int = 8, joint: str = ", ") -> str:
    return joint.join([*words[:most], *["..."] * (len(words) > most)])
