"""Which rows train and which test."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from drodsl.base import limits
from drodsl.base.arrays import Ints
from drodsl.base.diagnostics import error, suggest
from drodsl.base.phrases import counted, shown
from drodsl.data.filling import completed, unfilled
from drodsl.data.samples import Classes, Fills, Samples
from drodsl.ir.tables import TableSpec

if TYPE_CHECKING:
    from drodsl.data.beside import Beside, Timeline  # they need pandas, as a worker does not

_IN_TIME = ("folds", "test_share", "date", "window", "step", "gap")
_OPTIONS = {
    "kfold": ("folds",),
    "holdout": ("folds", "test_share"),
    "group": ("folds", "split_by"),
    "time": _IN_TIME,
    "rolling": _IN_TIME,
}
_FOLDS, _HELD_OUT = 5, 0.3


@dataclass(frozen=True, eq=False)
class Split:
    """Row numbers by table. A table that is not named serves whole on both sides."""

    train: Mapping[str, Ints]
    test: Mapping[str, Ints]


@dataclass(frozen=True, eq=False)
class InTime(Sequence[Split]):
    """Splits that are made when asked for, since there may be thousands of them, each of most rows."""

    periods: Mapping[str, Ints]  # of each row, and -1 for one that takes no part
    bounds: Ints  # for each split, the first period and the end of its training rows, then of its test rows

    def __len__(self) -> int:
        return len(self.bounds)

    def __getitem__(self, number: Any) -> Any:
        def rows(periods: Ints, start: int, stop: int) -> Ints:
            found = np.flatnonzero((start <= periods) & (periods < stop))
            return found[np.argsort(periods[found], kind="stable")]

        sides = self.bounds[number].reshape(2, 2)
        return Split(*({name: rows(own, *side) for name, own in self.periods.items()} for side in sides))


@dataclass(frozen=True, eq=False)
class Splitting:
    splits: Sequence[Split]
    tested: Sequence[str] | None = None  # for each split, the groups or the periods that it holds out
    timeline: Timeline | None = None


@dataclass(frozen=True, eq=False)
class Scheme:
    """docs/reference/validation.md describes the fields."""

    split: Any = None
    folds: int | None = None
    test_share: float | None = None
    seed: int = 0
    split_by: object = None
    date: object = None
    window: int | None = None
    step: int | None = None
    gap: int | None = None
    blocks: ClassVar[int] = 0  # if not 0, the default step cuts the tested periods into this many

    def __post_init__(self) -> None:
        kind = self.kind
        if kind is not None and kind not in _OPTIONS:
            raise error("argument", f"there is no split `{kind}`", help=suggest(kind, _OPTIONS, "splits"))
        least = {"folds": 1 + (kind in ("kfold", "group")), "seed": 0, "window": 1, "step": 1, "gap": 0}
        for name, low in least.items():
            if (value := getattr(self, name)) is not None and not (
                isinstance(value, Integral) and int(value) >= low
            ):
                raise error("argument", f"the {name} must be a whole number of at least {low}, not {value}")
        share = self.test_share
        if share is not None and not (isinstance(share, Real) and 0 < share < 1):
            raise error("argument", f"the test share must lie between 0 and 1, not {share}")
        for name in (*_IN_TIME, "split_by"):
            if getattr(self, name) is not None and name not in _OPTIONS.get(kind or "", ("split_by", "date")):
                what = f"the split `{kind}`" if kind else "splits that you supply"
                suited = " or ".join(f"`{each}`" for each, options in _OPTIONS.items() if name in options)
                message = f"`{name.replace('_', ' ')}` has no meaning for {what}"
                raise error("argument", message, help=f"leave it out, or choose the split {suited}")
        if kind == "group" and self.split_by is None:
            raise error("argument", "a split by group needs a column", help="name it with --split-by")
        for one, other in (("test_share", "step"), ("split_by", "date")):
            if getattr(self, one) is not None and getattr(self, other) is not None:
                raise error("argument", f"give `{one.replace('_', ' ')}` or `{other}`, not both")

    @property
    def kind(self) -> str | None:
        """The split's name, or None for a splitter or pairs of rows. With none named, the options tell."""
        if self.split is not None:
            return self.split if isinstance(self.split, str) else None
        if self.split_by is not None:
            return "group"
        return "kfold" if all(getattr(self, name) is None for name in _IN_TIME[2:]) else "time"


def make_splits(tables: Mapping[str, Samples], scheme: Scheme, beside: Beside | None = None) -> Splitting:
    """The scheme's splits. Only a split at random needs no columns `beside` the samples."""
    if scheme.kind in ("kfold", "holdout"):
        return Splitting(_shuffled(tables, scheme))
    assert beside is not None
    groups = None if scheme.split_by is None else beside.groups(scheme.split_by)
    if scheme.kind is None:
        timeline = None if scheme.date is None else beside.timeline(scheme.date)
        return Splitting(_supplied(tables, scheme.split, groups, timeline), None, timeline)
    return (
        _by_group(tables, scheme, groups)
        if groups
        else _in_time(tables, scheme, beside.timeline(scheme.date))
    )


def _weighted(tables: Iterable[Samples]) -> Ints:
    return np.flatnonzero(np.any([samples.weights > 0 for samples in tables], axis=0))


def _shuffled(tables: Mapping[str, Samples], scheme: Scheme) -> list[Split]:
    """Tables of one length may describe the same cases, so they are split alike."""
    by_length: dict[int, list[str]] = {}
    for name, samples in tables.items():
        by_length.setdefault(samples.count, []).append(name)
    random = np.random.default_rng(scheme.seed)
    count = scheme.folds or (_FOLDS if scheme.kind == "kfold" else 1)
    parts: dict[str, list[tuple[Ints, Ints]]] = {}
    for names in by_length.values():
        alike = [tables[name] for name in names]
        rows = _weighted(alike)
        if rows.size < count + (scheme.kind != "kfold"):
            message = f"{alike[0].origin} has {rows.size:,} rows, too few for {count:,} splits"
            raise error(
                "split", message, help="use fewer folds, or name other tables with --table or `tables`"
            )
        parts |= dict.fromkeys(names, _at_random(rows, alike, scheme, count, random))
    return [
        Split(*({name: found[k][side] for name, found in parts.items()} for side in (0, 1)))
        for k in range(count)
    ]


def _by_group(tables: Mapping[str, Samples], scheme: Scheme, groups: Mapping[str, Classes]) -> Splitting:
    """Each group is left out once. With fewer folds, the largest go first, each to the smallest fold."""
    first = next(iter(groups.values()))
    sizes = sum(np.bincount(own.codes, tables[k].weights > 0, len(own.names)) for k, own in groups.items())
    present = np.flatnonzero(sizes)
    count = scheme.folds or max(present.size, 2)
    if present.size < count:
        message = f"{shown(first.column)} has {counted(present.size, 'group')}, too few for {count:,} splits"
        raise error("split", message)
    folds, filled = np.full(len(first.names), -1), np.zeros(count)
    for code in (
        present if count == present.size else present[np.argsort(-np.take(sizes, present), stable=True)]
    ):
        folds[code] = filled.argmin()
        filled[folds[code]] += np.take(sizes, code)
    of_rows = {name: folds[own.codes] for name, own in groups.items()}
    splits = [
        Split(
            *({name: np.flatnonzero((own == k) == side) for name, own in of_rows.items()} for side in (0, 1))
        )
        for k in range(count)
    ]
    tested = ["; ".join(str(first.names[code]) for code in np.flatnonzero(folds == k)) for k in range(count)]
    return Splitting(splits, tested)


def _in_time(tables: Mapping[str, Samples], scheme: Scheme, timeline: Timeline) -> Splitting:
    """Blocks of periods are tested in turn, each after training on earlier periods alone."""
    present = np.unique(np.concatenate([own[tables[k].weights > 0] for k, own in timeline.periods.items()]))
    numbers = np.full(len(timeline.names), -1)
    numbers[present] = np.arange(total := present.size)
    gap, window, step = scheme.gap or 0, scheme.window, scheme.step
    if scheme.test_share is not None:
        step = max(1, round(scheme.test_share * total))
    if scheme.folds is None and (scheme.blocks or scheme.step or (step and window)):  # as many as fit
        first = (window or total // 2) + gap
        step = step or max(math.ceil((total - first) / scheme.blocks), 1)
        starts = np.arange(first, total, step)
    else:
        count = scheme.folds or _FOLDS
        step = step or max((total - window - gap) // count if window else (total - gap) // (count + 1), 1)
        starts = total - step * np.arange(min(count, total), 0, -1)
    if not starts.size or starts[0] - gap < (window or 1):
        unit = (
            f"{counted(total, 'period')} of {shown(timeline.column)}"
            if timeline.column
            else counted(total, "row")
        )
        needs = f"{counted(scheme.folds or max(starts.size, 1), 'test block')} of {step:,}"
        needs += f" after a window of {window:,}" if window else " and some to train on"
        help = "use fewer folds, or a smaller window, step or test share"
        if timeline.column and scheme.date is None:
            help += "; with --date none, each row is a period"
        raise error(
            "split", f"{unit} are too few for {needs}" + f", with a gap of {gap:,}" * bool(gap), help=help
        )
    if scheme.kind == "rolling":
        window = window or int(starts[0] - gap)
    ends = starts - gap
    bounds = np.c_[ends - window if window else 0 * ends, ends, starts, np.minimum(starts + step, total)]
    timeline = replace(
        timeline,
        periods={name: numbers[own] for name, own in timeline.periods.items()},
        names=[timeline.names[k] for k in present],
    )
    tested = [timeline.span(start, stop) for start, stop in bounds[:, 2:]]
    return Splitting(InTime(timeline.periods, bounds), tested, timeline)


def _supplied(
    tables: Mapping[str, Samples], given: Any, groups: Mapping[str, Classes] | None, timeline: Timeline | None
) -> list[Split]:
    """A scikit-learn splitter's, or pairs of row numbers. With dates, they split the periods."""
    name, first = next(iter(tables.items()))
    if timeline is None and any(samples.count != first.count for samples in tables.values()):
        raise error("split", "the tables differ in length", help="name the one to split with `tables`")
    units = timeline.periods if timeline else dict.fromkeys(tables, np.arange(first.count))
    count = len(timeline.names) if timeline else first.count
    if hasattr(given, "split"):
        labels = None if timeline or first.label is None else first.label.codes
        rows = np.arange(count)[:, None] if timeline or not first.random_columns else first.random
        extra = {"groups": groups[name].codes} if groups else {}
    elif not np.iterable(given):
        message = f"a split is a name, a splitter, or pairs of training and test rows, not {given!r}"
        raise error("argument", message, help="give the number of splits as `folds`")
    elif timeline is None and first.kept is not None:  # the pairs count the rows that were dropped too
        units, count = dict.fromkeys(tables, np.flatnonzero(first.kept)), first.kept.size
    splits: list[Split] = []
    try:
        for train, test in given.split(rows, labels, **extra) if hasattr(given, "split") else given:
            sides = [np.arange(count)[np.asarray(side)] for side in (train, test)]
            if (both := np.intersect1d(*sides)).size:
                raise error("split", f"split {len(splits) + 1} both trains and tests on row {both[0]}")
            splits.append(Split(*({k: _rows_of(own, side) for k, own in units.items()} for side in sides)))
            if len(splits) > limits.TUNING_SOLVES:
                raise error(
                    "limit", f"there are more splits than the limit of {limits.TUNING_SOLVES:,} solves"
                )
    except (ValueError, TypeError, IndexError) as cause:
        help = "a splitter of groups takes them from `split_by`" * ("groups" in str(cause))
        raise error("split", f"the splits cannot be made: {cause}", help=help) from None
    if not splits:
        raise error("split", "no split was supplied")
    return splits


def _rows_of(units: Ints, chosen: Ints) -> Ints:
    """The rows of the chosen units. One that is drawn twice, as by a bootstrap, is there twice."""
    times = np.bincount(chosen, minlength=units.max() + 1)
    return np.repeat(np.arange(units.size), times[units])


def _at_random(
    rows: Ints, tables: list[Samples], scheme: Scheme, count: int, random: np.random.Generator
) -> list[tuple[Ints, Ints]]:
    """Shuffled rows are sorted by class and group, and dealt out, so that each part gets its share."""
    columns = [samples.label for samples in tables if samples.label]
    columns += [groups for samples in tables for groups in samples.categories.values()]

    def dealt() -> Ints:
        order = np.lexsort([random.permutation(rows.size), *(column.codes[rows] for column in columns[::-1])])
        return np.argsort(order)

    if scheme.kind == "kfold":
        folds = dealt() % count
        tested = [folds == k for k in range(count)]
    else:
        size = min(max(round((scheme.test_share or _HELD_OUT) * rows.size), 1), rows.size - 1)
        places = (2 * np.arange(size) + 1) * rows.size // (2 * size)
        tested = [np.isin(dealt(), places) for _ in range(count)]
    return [(rows[~is_tested], rows[is_tested]) for is_tested in tested]


def require_usable(tables: Mapping[str, Samples], splitting: Splitting, needs_two: bool) -> None:
    """Training needs every class. With `needs_two`, the test rows need two."""
    is_named = splitting.timeline is None or splitting.timeline.column
    for k, split in enumerate(splitting.splits):
        which = f"split {k + 1}" + (
            f" (testing {splitting.tested[k]})" if splitting.tested and is_named else ""
        )
        for name, samples in tables.items():
            _require_usable(samples, split.train[name], f"the training rows of {which}", needs_all=True)
            tested = samples if needs_two else replace(samples, label=None)
            _require_usable(tested, split.test[name], f"the test rows of {which}", needs_all=False)


def _require_usable(samples: Samples, rows: Ints, part: str, needs_all: bool) -> None:
    if not samples.weights[rows].any():
        raise error("split", f"{part} have no weight in {samples.origin}", help="use fewer folds")
    if (label := samples.label) is None:
        return
    counts = np.bincount(label.codes[rows], samples.weights[rows], len(label.names))
    totals = np.bincount(label.codes, samples.weights > 0, len(label.names))
    missing = np.flatnonzero((counts == 0) & (totals > 0))
    if missing.size and (needs_all or np.count_nonzero(counts) < 2):
        code = missing[0]
        lone = label.names[int(counts.argmax())]
        fault = f"have only the class {shown(lone)}" if np.count_nonzero(counts) == 1 else "lack a class"
        raise error(
            "split",
            f"{part} {fault}: {shown(label.names[code])} has {totals[code]:,.0f} of the "
            f"{samples.count:,} rows of {samples.origin}, and none of them is there",
            help="use fewer folds; a split in time or by group also needs the classes mixed among its parts",
        )


def subset(spec: TableSpec, samples: Samples, rows: Ints, trained: Fills | None = None) -> Samples:
    """Those rows as a table of their own. Only the columns' and the classes' names come from the others.

    Empty cells are filled anew: from these rows, or for test rows with the `trained` values.
    """
    (random, given), weights = unfilled(spec, samples), samples.weights[rows]
    part = replace(
        samples,
        random=random[rows],
        given=given[rows],
        label=samples.label and replace(samples.label, codes=samples.label.codes[rows]),
        categories={name: replace(each, codes=each.codes[rows]) for name, each in samples.categories.items()},
        weights=weights / weights.sum(),
        lines=None if samples.lines is None else samples.lines[rows],
        notes=(),
        kept=None,
        keys=samples.keys and samples.keys.subset(samples.keys.name, rows),
    )
    return completed(spec, part, trained)
