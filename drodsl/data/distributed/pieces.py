"""Cuts a source into parts of a handy size, each of which is read where it will stay."""

import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import pandas as pd

from drodsl.base import limits
from drodsl.base.cluster.clients import connect
from drodsl.base.diagnostics import error
from drodsl.base.parts import InMemory, Parts
from drodsl.data import parquet
from drodsl.data.memory import OnWorkers, from_frame
from drodsl.data.parquet import Chunk, Stretch
from drodsl.data.places import Places
from drodsl.data.selection import selections
from drodsl.data.table import Table
from drodsl.ir.tables import Part, TableSpec

if TYPE_CHECKING:
    from drodsl.base.cluster.passes import OnCluster  # which needs Dask

T = TypeVar("T")
Key = tuple[int, int, int]  # of a part: its piece of the source, its number in that, and its fingerprint

PART_CELLS = 2**22  # work on a part takes several times its 32 MB
_PART_ROWS = 2**18
_FINGERPRINT_ROWS = 16
_FEW_PARTITIONS = 64  # more are worth a pass to find the small ones


@dataclass(frozen=True)
class _Cutter:
    origin: str
    columns: Sequence[object]
    rows: int  # of a part, at most
    read: Callable[[Key, Table], object]

    def files(self, piece: "_Listed") -> Iterator[object]:
        chunks = (chunk for stretch in piece.stretches for chunk in parquet.chunks(stretch, self.rows))
        return self._parts(piece.number, chunks)

    def partitions(self, first: int, *frames: pd.DataFrame) -> Iterator[object]:
        chunks = (
            Chunk(frame.iloc[start : start + self.rows], Places.of(f"{self.origin}, partition {k}", start))
            for k, frame in enumerate(frames, first)
            for start in range(0, len(frame), self.rows)
        )
        return self._parts(first, chunks)

    def _parts(self, piece: int, chunks: Iterable[Chunk]) -> Iterator[object]:
        for number, run in enumerate(_runs(chunks, lambda chunk: len(chunk.frame), self.rows)):
            frame, places = parquet.joined(run, self.columns)
            yield self.read(
                (piece, number, _fingerprint(frame)),
                replace(from_frame(self.origin, frame), places=places, is_part=True),
            )


@dataclass(frozen=True)
class _Listed:
    number: int
    stretches: Sequence[Stretch]


def _fingerprint(frame: pd.DataFrame) -> int:
    """Of a few rows. It tells if a part that is read again has other rows, or has them in another order."""
    rows = frame.iloc[:: len(frame) // _FINGERPRINT_ROWS + 1]
    return zlib.crc32(ascii((len(frame), rows.to_numpy().tolist())).encode())


def _runs(items: Iterable[T], size: Callable[[T], int], limit: int) -> Iterator[list[T]]:
    """Consecutive items, as many at a time as keep within the limit."""
    run, total = list[T](), 0
    for item in items:
        if run and total + size(item) > limit:
            yield run
            run, total = [], 0
        run.append(item)
        if (total := total + size(item)) >= limit:
            yield run
            run, total = [], 0
    if run:
        yield run


def origin_of(spec: TableSpec, source: object) -> str:
    return (
        str(source.source) if isinstance(source, OnWorkers) and isinstance(source.source, Path) else spec.name
    )


def read_parts(spec: TableSpec, source: Any, read: Callable[[Key, Table], T]) -> Parts[T]:
    """Keeps what `read` makes of each part that has rows. `InMemory` frames stand for a Dask dataframe."""
    require_plain(spec)
    origin = origin_of(spec, source)
    if isinstance(source, InMemory):
        cutter = _cutter(spec, origin, _columns(source), read)
        values: list[Any] = [
            part for k, frame in enumerate(source.values) for part in cutter.partitions(k, frame)
        ]
        return InMemory(values)
    source, cluster = (source.source, source.cluster) if isinstance(source, OnWorkers) else (source, None)
    if isinstance(source, Path):
        files, columns = parquet.list_files(source)
        cut = partial(_of_files, parquet.stretches(files, spec.options.rows))
    else:
        source = source.to_frame() if source.ndim == 1 else source
        columns, files = list(source.columns), _files_of(source)
        cut = partial(_of_files, parquet.stretches(files, None)) if files else partial(_of_partitions, source)
    with ExitStack() as stack:
        parts = cut(connect(cluster, stack), _cutter(spec, origin, columns, read))
        parts.store.closes(stack.pop_all())
    return parts


def _of_files(stretches: Sequence[Stretch], client: Any, cutter: _Cutter) -> "OnCluster[Any]":
    """Each of the workers' threads gets as many rows."""
    from drodsl.base.cluster.passes import Piece, distribute

    homes = [address for address, threads in sorted(client.nthreads().items()) for _ in range(threads)]
    pieces = list[Piece]()
    for home, share in zip(homes or [None], _shares(stretches, len(homes) or 1), strict=True):
        for run in _runs(share, lambda stretch: stretch.stop - stretch.start, cutter.rows):
            pieces.append(Piece([_Listed(len(pieces), run)], home))
    return distribute(client, cutter.files, pieces)


def _of_partitions(frame: Any, client: Any, cutter: _Cutter) -> "OnCluster[Any]":
    from drodsl.base.cluster.link import lengths
    from drodsl.base.cluster.passes import Piece, distribute

    delayed = frame.to_delayed()
    sizes = [cutter.rows] * len(delayed)
    if len(delayed) > _FEW_PARTITIONS:
        sizes = lengths(client, delayed)
    limit = min(cutter.rows, sum(sizes) // max(sum(client.nthreads().values()), 1) + 1)
    runs = _runs(range(len(delayed)), sizes.__getitem__, limit)
    return distribute(
        client, cutter.partitions, [Piece([run[0], *(delayed[k] for k in run)]) for run in runs]
    )


def _cutter(
    spec: TableSpec, origin: str, columns: Sequence[object], read: Callable[[Key, Table], T]
) -> _Cutter:
    has_onehot = any(each.is_onehot for each in selections(spec))
    rows = min(_PART_ROWS, PART_CELLS // max(len(columns), 1))
    return _Cutter(
        origin, columns, min(rows, limits.ONEHOT_CELLS // limits.ONEHOT_ENTRIES) if has_onehot else rows, read
    )


def _shares(stretches: Sequence[Stretch], count: int) -> list[list[Stretch]]:
    """The rows in that many equal shares."""
    size = -(-sum(each.stop - each.start for each in stretches) // count)
    shares, done = [list[Stretch]() for _ in range(count)], 0
    for file, start, stop in stretches:
        while rows := min(stop - start, size - done % size):
            shares[done // size].append(Stretch(file, start, start + rows))
            start, done = start + rows, done + rows
    return shares


def _files_of(frame: Any) -> list[parquet.File]:
    """The local files of a dataframe that is straight from `read_parquet`, whose rows can then be named."""
    node = frame.expr
    if not type(node).__name__.startswith("ReadParquet") or frame.ndim == 1:
        return []
    if any(map(node.operand, ("filters", "_partitions", "storage_options"))):
        return []
    path = node.operand("path")
    if not isinstance(path, str | Path) or ":/" in str(path):
        return []
    files, columns = parquet.list_files(Path(path))
    theirs = {Path(each).absolute() for each in node._dataset_info["ds"].files}
    return (
        files if theirs == {Path(file.path) for file in files} and set(frame.columns) <= set(columns) else []
    )


def require_plain(spec: TableSpec) -> None:
    """A row is a sample, and only the header may give or name the members of a set."""
    reads_rows = any(part is not Part.HEADER for part, _ in spec.reads)
    if spec.per or spec.listing or reads_rows:
        message = f"`{spec.name}` is read by key, or for sets or params, which needs it in one process"
        help = (
            "a table on a cluster has a row for each sample; give sets and params a small table of their own"
        )
        raise error("distributed", message, spec.span, help=help)
    for each in (each for each in selections(spec) if each.default is not None):
        message = f"`{each.name}` has a default, which needs its table in one process"
        raise error("distributed", message, each.span, help="give the table a column for each member")


def header_of(spec: TableSpec, source: Any) -> Table:
    """The source's columns, with no rows."""
    require_plain(spec)
    return from_frame(origin_of(spec, source), pd.DataFrame(columns=_columns(source)))


def _columns(source: Any) -> list[Any]:
    if isinstance(source, InMemory):
        return list(dict.fromkeys(name for frame in source.values for name in frame.columns))
    source = source.source if isinstance(source, OnWorkers) else source
    if isinstance(source, Path):
        return parquet.list_files(source)[1]
    return list((source.to_frame() if source.ndim == 1 else source).columns)
