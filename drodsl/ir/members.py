"""The members of sets: numbers, dates or texts, and the keys by which they are compared."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from drodsl.base.arrays import Floats, Ints
from drodsl.base.diagnostics import error
from drodsl.base.phrases import fold, fold_all, shown

if TYPE_CHECKING:
    import pandas as pd  # imported where used, so that a model without sets is checked without it

Cells: TypeAlias = NDArray[Any]

_WHOLE = re.compile(r"[+-]?[0-9]{1,300}")
_DECIMAL = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-][0-9]{2})?")  # `1E5` is more often a code
_DAY = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}([t ].+)?")
_CLOCK = re.compile(r"0?([0-9]{1,2}:[0-9]{2})(:00)?")


def key_of(label: object) -> object:
    """Equal for all spellings of one member: `leeds ` and `Leeds`, or `"7"`, `7` and `7.0`."""
    if isinstance(label, date):
        moment = label if isinstance(label, datetime) else datetime(label.year, label.month, label.day)
        return moment.replace(tzinfo=None)
    if isinstance(label, int | float | np.number):
        return label
    text = fold(str(label))
    if text[:1].isalpha():
        return text
    if _WHOLE.fullmatch(text):
        return int(text)
    if _DECIMAL.fullmatch(text):
        return float(text)
    if _DAY.fullmatch(text):
        with suppress(ValueError):
            return key_of(datetime.fromisoformat(text.upper()))
    return clock[1] if (clock := _CLOCK.fullmatch(text)) else text


def _instants(labels: Cells) -> Cells | None:
    """The dates in universal time, if each has a time zone."""
    found = []
    for label in labels:
        moment = datetime.fromisoformat(fold(label).upper()) if isinstance(label, str) else label
        if getattr(moment, "tzinfo", None) is None:
            return None
        found.append(moment.astimezone(UTC).replace(tzinfo=None))
    return np.array(found, dtype="datetime64[us]")


def _keys_of(labels: Cells) -> Cells:
    """`key_of` each. Names need only be folded."""
    listed = labels.tolist()
    if {*map(type, listed)} != {str}:
        return np.fromiter(map(key_of, listed), object, len(listed))
    keys = [text if text[:1].isalpha() else key_of(text) for text in fold_all(listed)]
    return np.fromiter(keys, object, len(keys))


@dataclass(frozen=True, eq=False)
class Members:
    """Distinct members, in order. Both arrays are numeric or datetime64 where they can be."""

    labels: Cells  # as they are shown
    keys: Cells
    origin: str = ""  # the table that they were read from
    lines: Ints | None = None  # where each first occurs in its file
    instants: Cells | None = None  # of dates with time zones, whose keys are the local times
    date_format: str = ""  # of dates that a table wrote as text
    is_in_doubt: bool = False  # text that may be dates with the day or the month first

    def __len__(self) -> int:
        return len(self.keys)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_index", "_found")}

    @property
    def numbers(self) -> Floats | None:
        return self.keys.astype(float) if self.keys.dtype.kind in "iuf" else None

    @cached_property
    def texts(self) -> NDArray[np.object_]:
        if self.labels.dtype.kind != "M":
            return np.fromiter(map(str, self.labels.tolist()), object, len(self))
        is_days = (self.labels == self.labels.astype("datetime64[D]")).all()
        return np.datetime_as_string(self.labels, "D" if is_days else "s").astype(object)

    @cached_property
    def _index(self) -> pd.Index[Any]:
        import pandas as pd

        return pd.Index(self.keys, dtype=self.keys.dtype)

    def find(self, keys: Keys) -> Ints:
        """The position of each key among these members, or -1."""
        if keys.members is self:
            return keys.codes
        if keys.members not in self._found:
            self._found[keys.members] = self._positions(keys.members)
        return self._found[keys.members][keys.codes]

    @cached_property
    def _found(self) -> WeakKeyDictionary[Members, Ints]:
        """Where the members of others are among these. A model looks the same ones up many times."""
        return WeakKeyDictionary()

    def _positions(self, others: Members) -> Ints:
        import pandas as pd

        own, wanted = self.keys_beside(others), others.keys_beside(self)
        if own.dtype.kind != wanted.dtype.kind:  # as objects, no number is rounded and none equals a date
            own, wanted = own.astype(object), wanted.astype(object)
        index = self._index if own is self.keys else pd.Index(own, dtype=own.dtype)
        if index.is_unique:
            return index.get_indexer(pd.Index(wanted, dtype=wanted.dtype))
        message = f"{self.origin}: the date {shown(index[index.duplicated()][0])} is spelt in two ways"
        raise error("duplicate-key", message, help="write the dates like 2024-01-31")

    def keys_beside(self, others: Members) -> Cells:
        """The keys as they compare with those of the others, whose dates may settle what these mean."""
        import pandas as pd

        if self.instants is not None and others.instants is not None:
            return self.instants
        if self.keys.dtype != object or others.keys.dtype.kind != "M":
            return self.keys
        if others.date_format:
            days = pd.to_datetime(pd.Index(self.texts), format=others.date_format, errors="coerce")
            if not days.hasnans:
                return np.asarray(days, dtype=others.keys.dtype)
        if self.is_in_doubt:
            message = f"{self.place(0)}: {shown(self.texts[0])} could have the day or the month first"
            raise error("ambiguous-date", message, help="write the dates like 2024-01-31")
        return self.keys

    def place(self, code: int) -> str:
        """Where a member was read, for messages."""
        return self.origin + ("" if self.lines is None else f", line {self.lines[code]}")


@dataclass(frozen=True, eq=False)
class Keys:
    """One member for each of several rows."""

    members: Members
    codes: Ints
    source: tuple[Keys, Ints] | None = None  # the keys that these were taken from, and at which rows

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "source": None}

    @staticmethod
    def of(
        cells: Cells | Sequence[object], sort: bool = True, origin: str = "", lines: Ints | None = None
    ) -> Keys:
        """With `sort`, numbers and dates are sorted. Text keeps its order, and its first spelling."""
        import pandas as pd

        array = cells if isinstance(cells, np.ndarray) else np.fromiter(cells, object, len(cells))
        codes, labels = pd.factorize(array, use_na_sentinel=False)
        instants = None
        if labels.dtype.kind in "iufM":
            labels = keys = _typed(labels)
        else:
            labels = labels.astype(object)
            merged, keys = pd.factorize(_keys_of(labels))
            codes, labels, keys = merged[codes], labels[first_rows(merged, len(keys))], _typed(keys)
            instants = _instants(labels) if keys.dtype.kind == "M" else None
            if keys.dtype != object and not any(re.match(r"\s*0[0-9]", str(label)) for label in labels):
                labels = keys  # but a code such as 007 is given back as it was written
        if sort and keys.dtype != object:
            order = np.argsort(keys)
            codes, labels, keys = np.argsort(order)[codes], labels[order], keys[order]
            instants = None if instants is None else instants[order]
        first = None if lines is None else lines[first_rows(codes, len(keys))]
        return Keys(Members(labels, keys, origin, first, instants), codes)

    def take(self, rows: Ints) -> Keys:
        return Keys(self.members, self.codes[rows], (self, rows))

    def is_from(self, other: Keys, rows: Ints) -> bool:
        return self.source is not None and self.source[0] is other and self.source[1] is rows

    def is_same(self, other: Keys) -> bool:
        """Whether both were taken from the same members, row for row."""
        return self is other or (self.members is other.members and np.array_equal(self.codes, other.codes))

    def text(self, row: int) -> str:
        return str(self.members.texts[self.codes[row]])


def first_rows(codes: Ints, count: int) -> Ints:
    """The first row that has each of the codes."""
    first = np.zeros(count, dtype=np.intp)
    first[codes[::-1]] = np.arange(len(codes) - 1, -1, -1)
    return first


def joint_codes(codes: Sequence[Ints], counts: Sequence[int]) -> Ints:
    """One code for each tuple of codes, in their lexicographic order. It is -1 if any of them is."""
    if len(codes) == 1:
        return codes[0]
    joint = codes[0].astype(np.intp if np.prod(counts, dtype=float) < 2.0**62 else object)
    for own, count in zip(codes[1:], counts[1:], strict=True):
        joint *= count
        joint += own
    for own in codes:
        joint[own < 0] = -1
    return joint


def _typed(keys: Cells) -> Cells:
    import pandas as pd

    kind = pd.api.types.infer_dtype(keys)
    if kind in ("datetime", "datetime64"):
        return keys.astype("datetime64[us]")
    if kind not in ("integer", "floating", "mixed-integer-float"):
        return keys
    with suppress(OverflowError), np.errstate(invalid="ignore"):
        whole = keys.astype(np.int64)
        if (whole == keys).all():
            return whole
    exact = keys.astype(object)  # Python compares a whole number with a float without rounding it
    with suppress(OverflowError):
        if (keys.astype(float).astype(object) == exact).all() or keys.dtype.kind == "f":
            return keys.astype(float)
    return exact
