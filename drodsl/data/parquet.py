"""A table in several Parquet files: a folder, perhaps with folders like `year=2024` in it, or a pattern."""

import glob
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from drodsl.base.diagnostics import error
from drodsl.base.entry_points import require_extra
from drodsl.base.files import PARQUET_SUFFIXES
from drodsl.data.places import Places

_BUFFER_BYTES = 2**16  # for each column, so that a large row group is not held whole


class Chunk(NamedTuple):
    frame: pd.DataFrame
    places: Places


@dataclass(frozen=True)
class File:
    origin: str
    path: str  # absolute, as a worker needs it
    groups: Sequence[int]  # the number of rows in each row group
    constants: Mapping[str, object]  # the columns that its folders' names give


class Stretch(NamedTuple):
    """Consecutive rows of a file."""

    file: File
    start: int
    stop: int


def is_several(path: Path) -> bool:
    if os.path.exists(path):
        return os.path.isdir(path)
    return ":/" not in str(path) and re.search(r"[*?]|\[.+\]", str(path.relative_to(_root(path)))) is not None


def _root(path: Path) -> Path:
    """The folder at which a pattern starts."""
    return next((folder for folder in (path, *path.parents) if os.path.isdir(folder)), Path(path.anchor))


def list_files(path: Path) -> tuple[list[File], list[str]]:
    """The files in the order of their names, with 2 before 10, and the columns that any of them has."""
    require_extra("pyarrow", "parquet", f"reading {path} needs pyarrow")
    from pyarrow.parquet import ParquetFile

    root, paths = _matching(path) if is_several(path) else (path.parent, [path])
    files, columns, schema = [], dict[str, None](), None
    for each, constants in zip(paths, _constants(root, paths), strict=True):
        with readable(str(each)), each.open("rb") as stream:
            file = ParquetFile(stream)
            if schema is None or not file.schema_arrow.equals(schema):
                schema = file.schema_arrow
                columns |= dict.fromkeys(names := schema.empty_table().to_pandas().columns)
                if names.has_duplicates:
                    raise ValueError(f"two columns are named {names[names.duplicated()][0]}")
        groups = [file.metadata.row_group(k).num_rows for k in range(file.num_row_groups)]
        files.append(File(str(each), str(each.absolute()), groups, constants))
    return files, list(columns | {name: None for file in files for name in file.constants})


def _matching(path: Path) -> tuple[Path, list[Path]]:
    """The folder that the files are under, and the files. Writers start their own notes with . or _."""
    root = _root(path)
    matches = [root / name for name in glob.glob(str(path.relative_to(root)), root_dir=root, recursive=True)]
    paths = {
        each
        for match in matches
        for each in (match.rglob("*") if match.is_dir() else [match])
        if each.suffix.lower() in PARQUET_SUFFIXES and not each.is_dir()
        if not any(name.startswith((".", "_")) and "=" not in name for name in each.relative_to(root).parts)
    }
    if not paths:
        problem = "it is a folder with no Parquet files" if path.is_dir() else "it matches no Parquet files"
        raise error("cannot-read", f"cannot read {path}: {problem}", help="their names must end in .parquet")
    return root, sorted(paths, key=_naturally)


def _naturally(path: Path) -> tuple[list[Any], Path]:
    return [int(text) if k % 2 else text for k, text in enumerate(re.split(r"([0-9]+)", str(path)))], path


def _constants(root: Path, paths: Sequence[Path]) -> list[dict[str, object]]:
    if not any("=" in str(path.parent.relative_to(root)) for path in paths):
        return [{} for _ in paths]
    from pyarrow.dataset import dataset, get_partition_keys

    with readable(str(root)):
        names, base = [path.absolute().as_posix() for path in paths], root.absolute().as_posix()
        files = dataset(names, partitioning="hive", partition_base_dir=base).get_fragments()
        return [get_partition_keys(file.partition_expression) for file in files]


def stretches(files: Sequence[File], limit: int | None) -> list[Stretch]:
    """Each row group that has rows, as far as the first `limit` rows of the table go."""
    found, left = [], sum(sum(file.groups) for file in files) if limit is None else limit
    for file in files:
        start = 0
        for rows in file.groups:
            if rows := min(rows, left):
                found.append(Stretch(file, start, start + rows))
            start, left = start + rows, left - rows
    return found


def chunks(stretch: Stretch, rows: int) -> Iterator[Chunk]:
    """The stretch, at most that many rows at a time."""
    from pyarrow import default_memory_pool
    from pyarrow.parquet import ParquetFile

    file, groups, at, end = stretch.file, [], 0, 0
    for k, count in enumerate(file.groups):
        if (end := end + count) <= stretch.start:
            at = end
        elif end - count < stretch.stop:
            groups.append(k)
    with readable(file.origin), ParquetFile(file.path, pre_buffer=False, buffer_size=_BUFFER_BYTES) as opened:
        if opened.metadata.num_rows != end:
            raise ValueError("it has changed since the reading began")
        for batch in opened.iter_batches(rows, groups, use_threads=False):
            start, stop = max(at, stretch.start), min(at + len(batch), stretch.stop)
            if start < stop:
                frame = batch.slice(start - at, stop - start).to_pandas(use_threads=False)
                constants = {name: value for name, value in file.constants.items() if name not in frame}
                yield Chunk(frame.assign(**constants) if constants else frame, Places.of(file.origin, start))
            if (at := at + len(batch)) >= stretch.stop:
                break
    default_memory_pool().release_unused()  # or it would count against a worker's limit from now on


def joined(several: Sequence[Chunk], columns: Sequence[object]) -> Chunk:
    """One below the other. A column that one of them lacks is empty there."""
    frames = [each.frame for each in several]
    frame = frames[0] if len(frames) == 1 else pd.concat(frames)
    if list(frame.columns) != list(columns):
        frame = frame.reindex(columns=pd.Index(columns))
    return Chunk(frame, Places.stacked([each.places for each in several], list(map(len, frames))))


@contextmanager
def readable(origin: str) -> Iterator[None]:
    try:
        yield
    except Exception as failure:  # a damaged file can fail in any layer of the library
        reason = getattr(failure, "strerror", None) or failure
        raise error("cannot-read", f"cannot read {origin} as Parquet: {reason}") from None
