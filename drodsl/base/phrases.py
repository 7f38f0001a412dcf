"""Names and numbers as they are put before people."""

import math
import unicodedata
from collections.abc import Sequence
from typing import Any

_TYPESET = str.maketrans("\u2018\u2019\u201c\u201d\u2010\u2013\u2014", "''\"\"---")
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\u2060"))


def tidy(text: str) -> str:
    """The text without surrounding spaces and invisible characters."""
    return text.strip() if text.isascii() else text.translate(_INVISIBLE).strip()


def fold(text: str) -> str:
    """The key by which names are compared, which ignores case, spacing and typography."""
    plain = text if text.isascii() else unicodedata.normalize("NFKC", tidy(text)).translate(_TYPESET)
    return " ".join(plain.casefold().split())


def fold_all(texts: Sequence[str]) -> list[str]:
    """`fold` of each. They are folded as one text, which is several times as quick."""
    folded = fold("\0".join(texts)).replace(" \0", "\0").replace("\0 ", "\0").split("\0")
    return folded if len(folded) == len(texts) else list(map(fold, texts))


def positions_as_names(count: int) -> tuple[str, ...]:
    """The names of an array's columns."""
    return tuple(map(repr, range(count)))


def are_positions(names: Sequence[str]) -> bool:
    return not names or (names[0] == "0" and tuple(names) == positions_as_names(len(names)))


def printable(text: object) -> str:
    """The text on one line, with nothing that could drive a terminal."""
    return "".join(c if c.isprintable() else " " for c in str(text))


def number(value: float | tuple[Any, ...], digits: int = 6) -> str:
    """A tuple is written as a model writes an array. Adding 0 turns -0 into 0."""
    if isinstance(value, tuple):
        return f"[{', '.join(number(entry, digits) for entry in value)}]"
    rounded = float(f"{value:.{digits}g}") + 0.0
    return f"{rounded:.{max(digits, 6)}g}"  # two digits of 512 are 510, and not 5.1e+02


def odds(probability: float) -> str:
    """A small one is easier to picture as a count than as a percentage."""
    if probability >= 0.001:
        return f"{100 * probability:.3g}% of the outcomes"
    return f"1 outcome in {float(f'{1 / probability:.2g}'):,.0f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def first_few(words: Sequence[str], most: int = 8, joint: str = ", ") -> str:
    return joint.join([*words[:most], *["..."] * (len(words) > most)])


def shown(cell: object) -> str:
    text = str(cell)
    return f"`{text[:57]}...`" if len(text) > 60 else f"`{text}`"


def listed(items: Sequence[str]) -> str:
    return " and ".join([", ".join(items[:-1]), items[-1]] if len(items) > 1 else items)


def figure(count: int) -> str:
    """Words for a count that may be exponentially large."""
    return f"{count:,}" if count < 10**9 else f"about 10^{math.log10(count):.0f}"
