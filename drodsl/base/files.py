"""Output files: written whole or not at all, with users' text kept as text."""

import csv
import os
import re
import secrets
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from drodsl.base.diagnostics import error

if TYPE_CHECKING:
    from pandas import DataFrame

PARQUET_SUFFIXES = (".parquet", ".pq", ".parq")
# Apostrophes already in front count too, so that removing one undoes `protect` exactly.
_FORMULA = re.compile(r"['\s]*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_SIGNED_NUMBER = re.compile(r"[+-](?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?")


def has_content(path: str | os.PathLike[str]) -> bool:
    """Whether writing there would replace something."""
    return os.path.isfile(path) and os.path.getsize(path) > 0


def is_same(output: Path, other: Path) -> bool:
    """Whether writing the output would replace the other file."""
    try:
        return output.samefile(other) and output.is_file()
    except OSError:
        return os.path.realpath(output) == os.path.realpath(other)
    except ValueError:  # a path in the model holds a null character
        return False


def make_folder(path: Path) -> None:
    try:
        path.mkdir(exist_ok=True)
    except (OSError, ValueError) as failure:
        raise error("cannot-write", f"cannot make {path}: {getattr(failure, 'strerror', failure)}") from None


def write_atomically(path: str | os.PathLike[str], content: str | bytes | Iterable[bytes]) -> None:
    """Replace the file in one step, keeping its permissions. On failure the old file stays."""
    write_together({Path(path): content})


def write_together(contents: Mapping[Path, str | bytes | Iterable[bytes]]) -> None:
    """Writes files that belong together: none is replaced until all are written."""
    drafts: dict[Path, Path] = {}
    try:
        for path, content in contents.items():
            data = content.encode() if isinstance(content, str) else content
            data = [data] if isinstance(data, bytes) else data
            if path.exists() and not path.is_file():
                with path.open("wb") as stream:  # a pipe or a device must not be replaced
                    stream.writelines(data)
            else:
                target = Path(os.path.realpath(path))
                drafts[path] = target.with_name(f".drodsl-{secrets.token_hex(8)}.tmp")
                _write_draft(drafts[path], target, data)
        for path, draft in drafts.items():
            draft.replace(os.path.realpath(path))
    except (OSError, ValueError) as failure:
        reason = getattr(failure, "strerror", None) or failure
        raise error("cannot-write", f"cannot write {path}: {reason}") from None
    finally:
        for draft in drafts.values():
            with suppress(OSError):
                draft.unlink()


def write_folder(path: Path, contents: Iterable[tuple[str, bytes]]) -> None:
    """A folder of those files, which takes the place of any that is there once they are all written."""
    target = Path(os.path.realpath(path))
    draft, old = (target.with_name(f".drodsl-{secrets.token_hex(8)}.tmp") for _ in range(2))
    try:
        draft.mkdir()
        for name, content in contents:
            _write_draft(draft / name, draft / name, [content])
        if target.exists():
            shutil.copymode(target, draft)
            target.rename(old)
        draft.rename(target)
    except (OSError, ValueError) as failure:
        reason = getattr(failure, "strerror", None) or failure
        raise error("cannot-write", f"cannot write {path}: {reason}") from None
    finally:
        if old.exists() and not target.exists():
            old.rename(target)
        for leftover in (draft, old):
            shutil.rmtree(leftover, ignore_errors=True)


def _write_draft(draft: Path, target: Path, data: Iterable[bytes]) -> None:
    with draft.open("xb") as stream:
        if target.exists():
            os.close(os.open(target, os.O_WRONLY))  # a rename would get past a read-only file
            shutil.copymode(target, draft)
        stream.writelines(data)
        stream.flush()
        os.fsync(stream.fileno())


def protect(cell: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if isinstance(cell, str) and _FORMULA.match(cell) and not _SIGNED_NUMBER.fullmatch(cell):
        return "'" + cell
    return cell


def unprotect(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def write_csv(frame: "DataFrame", path: str | os.PathLike[str]) -> None:
    """Write the columns, without the index, as UTF-8 with floats that read back exactly."""
    write_atomically(path, as_csv(frame))


def as_csv(frame: "DataFrame", has_header: bool = True) -> str:
    safe = frame.copy(deep=False)
    header = [str(protect(str(name))) for name in frame.columns]
    texts = set(header)
    for position, dtype in enumerate(frame.dtypes):
        if dtype.kind not in "biufcmM":
            cells = frame.iloc[:, position].astype(object)
            distinct = cells.unique()  # a column of keys repeats a few texts many times
            texts.update(map(str, distinct))
            if any(protect(cell) is not cell for cell in distinct):
                safe.isetitem(position, cells.map(protect).array)
    # Where a spreadsheet splits at these, what follows them would start a cell of its own.
    splits = re.search(r"[;\t\r]", "".join(texts))
    quoting: Any = csv.QUOTE_NONNUMERIC if splits else csv.QUOTE_MINIMAL
    return safe.to_csv(index=False, header=has_header and header, lineterminator="\n", quoting=quoting)
