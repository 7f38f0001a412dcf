"""Which rows train and which test."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Integral, Real

import numpy as np

from drodsl.base.arrays import Ints
from drodsl.base.diagnostics import error, suggest
from drodsl.base.phrases import shown
from drodsl.data.filling import completed, unfilled
from drodsl.data.samples import Fills, Samples
from drodsl.ir.tables import TableSpec

_DEFAULT_COUNTS = {"kfold": 5, "holdout": 1, "time": 5}
_HELD_OUT = 0.3


@dataclass(frozen=True, eq=False)
class Split:
    """Row numbers by table. A table that is not named serves whole on both sides."""

    train: Mapping[str, Ints]
    test: Mapping[str, Ints]


@dataclass(frozen=True)
class Scheme:
    kind: str = "kfold"
    folds: int | None = None
    test_share: float | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if self.kind not in _DEFAULT_COUNTS:
            help = suggest(str(self.kind), _DEFAULT_COUNTS, "splits")
            raise error("argument", f"there is no split `{self.kind}`", help=help)
        least = 2 if self.kind == "kfold" else 1
        if not isinstance(self.count, Integral) or self.count < least:
            raise error("argument", f"the folds must be a whole number of at least {least}, not {self.folds}")
        if not isinstance(self.seed, Integral) or self.seed < 0:
            raise error("argument", f"the seed must be a whole number of at least 0, not {self.seed}")
        if self.test_share is not None:
            if not (isinstance(self.test_share, Real) and 0 < self.test_share < 1):
                raise error("argument", f"the test share must lie between 0 and 1, not {self.test_share}")
            if self.kind == "kfold":
                message = "a test share has no meaning for k folds, which test every row once"
                raise error("argument", message, help="choose the split `holdout` or `time`")

    @property
    def count(self) -> int:
        return _DEFAULT_COUNTS[self.kind] if self.folds is None else self.folds


def make_splits(tables: Mapping[str, Samples], scheme: Scheme) -> list[Split]:
    """Tables of one length may describe the same cases, so they are split alike."""
    by_length: dict[int, list[str]] = {}
    for name, samples in tables.items():
        by_length.setdefault(samples.count, []).append(name)
    if scheme.kind == "time" and len(by_length) > 1:
        message = "the tables differ in length, so nothing tells which of their rows are of the same time"
        raise error("split", message, help="name the one to split, with --table or `tables`")
    random = np.random.default_rng(scheme.seed)
    parts: dict[str, list[tuple[Ints, Ints]]] = {}
    for names in by_length.values():
        alike = [tables[name] for name in names]
        rows = np.flatnonzero(np.any([samples.weights > 0 for samples in alike], axis=0))
        if rows.size < scheme.count + (scheme.kind != "kfold"):
            message = f"{alike[0].origin} has {rows.size:,} rows, too few for {scheme.count:,} splits"
            raise error(
                "split", message, help="use fewer folds, or name other tables with --table or `tables`"
            )
        found = _in_time(rows, scheme) if scheme.kind == "time" else _at_random(rows, alike, scheme, random)
        parts |= dict.fromkeys(names, found)
    splits = [
        Split(*({name: found[k][side] for name, found in parts.items()} for side in (0, 1)))
        for k in range(scheme.count)
    ]
    for k, split in enumerate(splits):
        for name, samples in tables.items():
            _require_usable(samples, split.train[name], f"the training rows of split {k + 1}", needs_all=True)
            _require_usable(samples, split.test[name], f"the test rows of split {k + 1}", needs_all=False)
    return splits


def _in_time(rows: Ints, scheme: Scheme) -> list[tuple[Ints, Ints]]:
    """The last blocks are tested, each after training on all that came before it."""
    share = scheme.test_share
    size = rows.size // (scheme.count + 1) if share is None else max(1, round(share * rows.size))
    if size * scheme.count >= rows.size:
        message = f"{scheme.count} test blocks of {size:,} rows leave none of the {rows.size:,} to train on"
        raise error("split", message, help="use fewer folds or a smaller test share")
    starts = rows.size - size * np.arange(scheme.count, 0, -1)
    return [(rows[:start], rows[start : start + size]) for start in starts]


def _at_random(
    rows: Ints, tables: list[Samples], scheme: Scheme, random: np.random.Generator
) -> list[tuple[Ints, Ints]]:
    """Shuffled rows are sorted by class and group, and dealt out, so that each part gets its share."""
    columns = [samples.label for samples in tables if samples.label]
    columns += [groups for samples in tables for groups in samples.categories.values()]

    def dealt() -> Ints:
        order = np.lexsort([random.permutation(rows.size), *(column.codes[rows] for column in columns[::-1])])
        return np.argsort(order)

    if scheme.kind == "kfold":
        folds = dealt() % scheme.count
        tested = [folds == k for k in range(scheme.count)]
    else:
        size = min(max(round((scheme.test_share or _HELD_OUT) * rows.size), 1), rows.size - 1)
        places = (2 * np.arange(size) + 1) * rows.size // (2 * size)
        tested = [np.isin(dealt(), places) for _ in range(scheme.count)]
    return [(rows[~is_tested], rows[is_tested]) for is_tested in tested]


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
            help="use fewer folds; a split in time also needs the classes mixed along the table",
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
