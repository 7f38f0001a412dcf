"""Parses numbers and recognises dates in their common regional formats."""

import re
from collections.abc import Iterable
from typing import NamedTuple

_PLAIN = re.compile(r"[+-]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][+-]?\d+)?", re.ASCII)
_TWO_WAYS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", re.ASCII)
_GROUPED = re.compile(
    r"(?P<whole>[+-]?[1-9]\d{0,2}(?P<group>[., '])(?:\d{2,3}(?P=group))*\d{3})"
    r"(?:(?!(?P=group))(?P<mark>[.,])(?P<fraction>\d+))?",
    re.ASCII,
)
_UNIT = re.compile(r" *([A-Z]{0,2}\$|[\u00a3\u00a5\u20a0-\u20c0]|%(?=\)?$)) *")  # a currency, or per cent
_ACCOUNTING = re.compile(r"\((\d[^()]*)\)|(\d.*)-")  # (5) and 5- are negative
_TYPOGRAPHY = str.maketrans("\u2212\u2013\u00a0\u202f\u2009\u2019", "--   '")
_TYPOGRAPHY |= {0xFF00 + code: 0x20 + code for code in range(1, 0x20)}  # full-width digits and signs
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
DATE = re.compile(
    rf"\d{{1,4}}([-/.])\d{{1,2}}\1\d{{2,4}}\b|\d{{4}}-\d\d-\d\dT|\d{{4}}[-/ ]?q[1-4]$|\d{{4}}[-/]\d\d$"
    rf"|\d\d?:\d\d|\d\d?[-. ]+{_MONTH}|{_MONTH}[- ]\d",
    re.IGNORECASE,
)
OTHER_MARK = {".": ",", ",": "."}


class Reading(NamedTuple):
    value: float
    mark: str | None  # the decimal mark that this value implies
    grouped: float | None = None  # 1.234 and 1,234 may also mean 1234
    unit: str = ""


def read_number(text: str) -> Reading | None:
    text, unit = (text if text.isascii() else text.translate(_TYPOGRAPHY)).strip(), ""
    if sign := _UNIT.search(text):
        before, unit, after = text[: sign.start()], sign[1], text[sign.end() :]
        if before.strip("(+-") and after.strip(")-"):
            return None
        text = "0" if after == "-" and not before else before + after  # accountants write zero as $ -
    if negative := _ACCOUNTING.fullmatch(text):
        text = "-" + (negative[1] or negative[2])
    scale, grouped = 100 if unit == "%" else 1, None
    if _PLAIN.fullmatch(text):
        digits, mark = text.replace(",", "."), "." if "." in text else "," if "," in text else None
        if _TWO_WAYS.fullmatch(text):
            grouped = int(digits.replace(".", "")) / scale
    elif (parts := _GROUPED.fullmatch(text)) and not DATE.match(text):
        digits = f"{parts['whole'].replace(parts['group'], '')}.{parts['fraction'] or 0}"
        mark = parts["mark"] or OTHER_MARK.get(parts["group"])
    else:
        return None
    # Moving the exponent makes 1.1% the same float as 0.011, which a division would not.
    value = float(digits + "e-2") if unit == "%" and "e" not in digits.lower() else float(digits) / scale
    return Reading(value, mark, grouped, unit)


def decimal_marks(readings: Iterable[Reading | None]) -> set[str]:
    """The decimal marks used by those of these numbers that can mean only one thing."""
    return {reading.mark for reading in readings if reading and reading.mark and reading.grouped is None}
