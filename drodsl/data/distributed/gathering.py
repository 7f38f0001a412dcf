"""Makes one table of the samples of many parts: its weights, its facts and notes, and its pilot."""

from collections import Counter
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Generic, Protocol, TypeVar

import numpy as np

from drodsl.base import limits
from drodsl.base.arrays import Bools, Floats, Ints, dense
from drodsl.base.diagnostics import DroError, error
from drodsl.base.parts import Parts, changed
from drodsl.base.phrases import printable, shown
from drodsl.data.distributed.pieces import Key, origin_of, read_parts
from drodsl.data.findings import Findings
from drodsl.data.load import filled_note, judge_weights
from drodsl.data.missing import all_dropped, dropped_note
from drodsl.data.places import Places
from drodsl.data.samples import Classes, Distributed, Samples
from drodsl.data.sources import no_rows
from drodsl.data.table import Table
from drodsl.ir.members import first_rows
from drodsl.ir.tables import TableFacts, TableSpec

PILOT_ROWS = 10_000
_PILOT_CELLS = 4_000_000


class Rows(Protocol):
    @property
    def count(self) -> int: ...
    @property
    def kept(self) -> Bools | None: ...


R = TypeVar("R", bound=Rows, covariant=True)


@dataclass(frozen=True, eq=False)
class Part(Generic[R]):
    key: Key
    rows: R


@dataclass(frozen=True, eq=False)
class _Read(Generic[R]):
    part: Part[R] | None  # unless every row was dropped
    dropped: int
    first_dropped: str


def kept_parts(
    spec: TableSpec, source: object, read: Callable[[Table], R]
) -> tuple[Parts[Part[R]], list[str]]:
    """The parts that have rows left, and a note on the rows that `fill = drop` left out."""
    parts, origin = read_parts(spec, source, partial(_read, read)), origin_of(spec, source)
    found = parts.map(_losses)
    if not found:
        raise no_rows(spec, origin)
    if not (left := [k for k, (key, _, _) in enumerate(found) if key]):
        raise all_dropped(origin)
    dropped, first = sum(count for _, count, _ in found), next(filter(None, (each[2] for each in found)), "")
    return parts.at(left).viewed(_part, {key for key, _, _ in found}), [
        printable(dropped_note(origin, dropped, first))
    ] * bool(dropped)


def _read(read: Callable[[Table], R], key: Key, table: Table) -> _Read[R]:
    assert table.places is not None
    try:
        rows = read(table)
    except DroError as fault:
        if [each.code for each in fault.diagnostics] != ["no-rows"]:
            raise
        return _Read(None, table.count, table.places.name(0))
    first = "" if rows.kept is None else table.places.name(int(rows.kept.argmin()))
    return _Read(Part(key, rows), table.count - rows.count, first)


def _losses(read: _Read[R]) -> tuple[Key | None, int, str]:
    return read.part.key if read.part else None, read.dropped, read.first_dropped


def _part(read: _Read[R], known: Container[Key | None]) -> Part[R]:
    if read.part is None or read.part.key not in known:
        raise changed()
    return read.part


@dataclass(frozen=True, eq=False)
class _Summary:
    """The figures of one part. The rows that it names have weight."""

    key: Key
    origin: str
    count: int
    weighted: int  # rows
    largest: float  # weight
    total: float  # of the weights, over the largest
    least: Floats  # of each column, of each column's negative, and of the weights
    least_rows: Ints
    class_rows: Sequence[Mapping[int, int]]  # for each column of classes, a row of each code
    facts: TableFacts
    notes: tuple[str, ...]
    filled: Mapping[tuple[str, str], int]


def _summary(part: Part[Samples]) -> _Summary:
    samples = part.rows
    if (width := samples.random.shape[1] + samples.given.shape[1]) > limits.DISTRIBUTED_COLUMNS:
        message = f"{samples.origin} gives {width:,} values for each sample"
        raise error("limit", f"{message}, and the limit on a cluster is {limits.DISTRIBUTED_COLUMNS:,}")
    held, largest = np.flatnonzero(samples.weights), float(samples.weights.max())
    least, rows = [np.full(2 * width + 1, np.inf)], [np.zeros(2 * width + 1, np.intp)]
    if held.size:
        least, rows, own = [], [], samples if held.size == samples.count else samples.part(held)
        for values in (dense(own.random), own.given):
            for sign, at in ((1, values.argmin(axis=0)), (-1, values.argmax(axis=0))):
                least.append(sign * values[at, np.arange(at.size)])
                rows.append(held[at])
        rows.append(held[[samples.weights[held].argmin()]])
        least.append(samples.weights[rows[-1]])
    return _Summary(
        part.key,
        samples.origin,
        samples.count,
        held.size,
        largest,
        float((samples.weights / (largest or 1)).sum()),
        np.concatenate(least),
        np.concatenate(rows),
        [_row_by_code(each.codes[held], held) for each in _class_columns(samples)],
        samples.facts,
        samples.notes,
        {column: len(gaps) for column, gaps in samples.gaps.items()},
    )


def _row_by_code(codes: Ints, rows: Ints) -> dict[int, int]:
    counts = np.bincount(codes)
    firsts = first_rows(codes, counts.size)[counts > 0]
    return dict(zip(codes[firsts].tolist(), rows[firsts].tolist(), strict=True))


def _class_columns(samples: Samples) -> list[Classes]:
    return [each for each in (samples.label, *samples.categories.values()) if each]


def gathered(spec: TableSpec, parts: Parts[Part[Samples]], notes: Sequence[str]) -> Samples:
    """The parts' weights are still as the table has them."""
    found, findings = parts.map(_summary), Findings()
    origin, largest = found[0].origin, max(each.largest for each in found)
    total = sum(each.total * (each.largest / (largest or 1)) for each in found)
    column = f", column {shown(spec.weight.columns[0].name)}" if spec.weight and spec.weight.columns else ""
    judge_weights(origin + column, largest, largest * total, findings)
    findings.raise_errors()
    ranges = {
        name: (
            min(each.facts.ranges[name][0] for each in found),
            max(each.facts.ranges[name][1] for each in found),
        )
        for name in found[0].facts.ranges
    }
    starts = np.cumsum([0, *(each.count for each in found)]).tolist()
    offsets = {each.key: start for each, start in zip(found, starts, strict=False)}
    whole = parts.derived(_as_share, offsets, largest, total, replace(found[0].facts, ranges=ranges))
    filled = sum((Counter(each.filled) for each in found), Counter[tuple[str, str]]())
    notes = [
        *notes,
        *findings.notes,
        *(note for each in found for note in each.notes),
        *filled_note(origin, filled),
    ]
    pilot = _pilot(whole, found, starts)
    return replace(pilot, notes=tuple(dict.fromkeys(notes)), distributed=Distributed(whole, starts[-1]))


def _as_share(
    part: Part[Samples], offsets: Mapping[Key, int], largest: float, total: float, facts: TableFacts
) -> Samples:
    samples, start = part.rows, offsets[part.key]
    assert samples.places is not None
    return replace(
        samples,
        weights=samples.weights / largest / total,
        facts=facts,
        positions=np.arange(start, start + samples.count),
        places=samples.places.moved(start),
    )


def _pilot(whole: Parts[Samples], found: Sequence[_Summary], starts: Sequence[int]) -> Samples:
    marked: list[list[int]] = [[] for _ in found]
    for column, k in enumerate(np.argmin([each.least for each in found], axis=0).tolist()):
        marked[k].append(int(found[k].least_rows[column]))
    for column in range(len(found[0].class_rows)):
        holders = {code: k for k, each in enumerate(found) for code in each.class_rows[column]}
        for code, k in holders.items():
            marked[k].append(found[k].class_rows[column][code])
    # The draw is by rank among the rows with weight, so it is the same however the table is cut.
    ends = np.cumsum([0, *(each.weighted for each in found)])
    size = min(int(ends[-1]), PILOT_ROWS, _PILOT_CELLS // max(found[0].least.size // 2, 1))
    ranks = np.sort(np.random.default_rng(0).choice(ends[-1], size, replace=False))
    drawn = np.split(ranks, np.searchsorted(ranks, ends[1:-1]))
    needed = [k for k in range(len(found)) if marked[k] or drawn[k].size]
    several = whole.at(needed).map(_rows, {starts[k]: (drawn[k] - ends[k], marked[k]) for k in needed})

    def classes(columns: Sequence[Classes]) -> Classes:
        return replace(columns[0], codes=np.concatenate([each.codes for each in columns]))

    first, weights = several[0], np.concatenate([each.weights for each in several])
    return replace(
        first,
        random=np.vstack([dense(each.random) for each in several]),
        given=np.vstack([each.given for each in several]),
        label=first.label and classes([each.label for each in several if each.label]),
        categories={name: classes([each.categories[name] for each in several]) for name in first.categories},
        weights=weights / weights.sum(),
        positions=np.concatenate([each.in_whole(np.arange(each.count)) for each in several]),
        places=Places.joined([each.places for each in several if each.places]),
    )


def _rows(samples: Samples, wanted: Mapping[int, tuple[Ints, list[int]]]) -> Samples:
    assert samples.positions is not None and samples.places is not None
    ranks, marked = wanted[int(samples.positions[0])]
    rows = np.union1d(np.flatnonzero(samples.weights)[ranks], np.array(marked, dtype=np.intp))
    places = samples.places.at(samples.positions[rows], samples.positions[rows])
    return replace(samples.part(rows), weights=samples.weights[rows], places=places, kept=None, gaps={})
