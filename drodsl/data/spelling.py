"""Parses numbers and recognises dates in their common regional formats."""

import re
from typing import NamedTuple

_PLAIN = re.compile(r"[+-]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][+-]?\d+)?", re.ASCII)
_TWO_WAYS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", re.ASCII)
_GROUPED = re.compile(
    r"(?P<whole>[+-]?[1-9]\d{0,2}(?P<group>[., '])(?:\d{2,3}(?P=group))*\d{3})"
    r"(?:(?!(?P=group))(?P<mark>[.,])(?P<fraction>\d+))?",
    re.ASCII,
)
_ACCOUNTING = re.compile(r"\((\d[^()]*)\)|(\d.*)-")  # (5) and 5- are negative
_TYPOGRAPHY = str.maketrans("\u2212\u2013\u00a0\u202f\u2009\u2019", "--   '")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"\d{{1,4}}([-/.])\d{{1,2}}\1\d{{2,4}}\b|\d{{4}}-\d\d-\d\dT|\d{{4}}[-/ ]?q[1-4]$|\d{{4}}[-/]\d\d$"
    rf"|\d\d?:\d\d|\d\d?[-. ]+{_MONTH}|{_MONTH}[- ]\d",
    re.IGNORECASE,
)
OTHER_MARK = {".": ",", ",": "."}


class Reading(NamedTuple):
    value: float  # for an ambiguous text, with its mark read as the decimal mark
    mark: str | None  # the decimal mark that this reading implies
    ambiguous: bool = False  # 1.234 and 1,234 may also mean 1234


def read_number(text: str) -> Reading | None:
    text = (text if text.isascii() else text.translate(_TYPOGRAPHY)).strip()
    if negative := _ACCOUNTING.fullmatch(text):
        text = "-" + (negative[1] or negative[2])
    if _PLAIN.fullmatch(text):
        mark = "." if "." in text else "," if "," in text else None
        return Reading(float(text.replace(",", ".")), mark, _TWO_WAYS.fullmatch(text) is not None)
    if (parts := _GROUPED.fullmatch(text)) and not _DATE.match(text):
        value = float(f"{parts['whole'].replace(parts['group'], '')}.{parts['fraction'] or 0}")
        return Reading(value, parts["mark"] or OTHER_MARK.get(parts["group"]))
    return None


def decimal_marks(readings: list[Reading | None]) -> set[str]:
    """The decimal marks used by those of these numbers that are unambiguous."""
    return {reading.mark for reading in readings if reading and reading.mark and not reading.ambiguous}


def looks_like_date(text: str) -> bool:
    return _DATE.match(text.strip()) is not None
