"""`predict` on a cluster. The workers predict and format, and this process writes a few parts at a time."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import click
import pandas as pd

from drodsl.base import files
from drodsl.base.diagnostics import DroError, error
from drodsl.base.parts import Parts
from drodsl.base.phrases import printable
from drodsl.data.distributed.pieces import Key, origin_of, read_parts
from drodsl.data.memory import on_workers
from drodsl.data.missing import all_dropped, dropped_note
from drodsl.data.selection import matches
from drodsl.data.sources import no_rows
from drodsl.data.table import Table
from drodsl.display.lines import notes
from drodsl.learn.fit import Fit
from drodsl.ui.cli.options import NewData
from drodsl.ui.cli.outputs import check_outputs, is_among
from drodsl.ui.cli.progress import working
from drodsl.ui.cli.text import say_csv

_AT_ONCE = 8  # parts
_OUR_FILE = re.compile(r"predictions-\d+\.parquet")


class _Summary(NamedTuple):
    header: pd.DataFrame | None  # with no rows. There is none if every row was dropped
    notes: tuple[str, ...]
    dropped: int
    first_dropped: str


class _Predicted(NamedTuple):
    rows: pd.DataFrame
    summary: _Summary


def predict_in_parts(given: NewData, cluster: object, output: Path | None, how: Mapping[str, Any]) -> None:
    is_folder = output is not None and _is_for_a_folder(output)
    if output and is_folder:
        _check_folder(output, given.files)
    else:
        check_outputs([output], given.files)
    fit, rule = given.fit, given.fit.rule
    if rule is None or rule.table not in fit.model.tables:
        message = "on a cluster, `predict` is for a fit that computes something for each row of a table"
        raise error("no-prediction", message, help="leave out --cluster")
    fit.require_separate_rows(rule)
    sources = given.data if isinstance(given.data, Mapping) else {rule.table: given.data}
    if rule.table not in sources:
        raise error("data", f"new rows are needed for the table `{rule.table}`", help="give them by name")
    spec = replace(fit.model.tables[rule.table], reads=())
    source = on_workers(sources, [rule.table], cluster)[rule.table]
    with working("predicting"):
        parts = read_parts(spec, source, partial(_predicted, fit, how))
        found, origin = parts.map(attrgetter("summary")), origin_of(spec, source)
    if not (headers := [each.header for each in found if each.header is not None]):
        raise all_dropped(origin) if found else no_rows(spec, origin)
    messages = [note for each in found for note in each.notes]
    for first in [each.first_dropped for each in found if each.dropped][:1]:
        messages.append(printable(dropped_note(origin, sum(each.dropped for each in found), first)))
    for note in notes(list(dict.fromkeys(messages))):
        click.echo(note, err=True)

    header = pd.concat(headers)
    frames = parts.viewed(_like, header)
    if output and is_folder:
        from pyarrow import unify_schemas

        schema = unify_schemas(frames.map(_schema), promote_options="permissive")
        contents = _fetched(frames, len(found), partial(_as_parquet, schema))
        files.write_folder(output, ((f"predictions-{k:06}.parquet", each) for k, each in enumerate(contents)))
        return
    texts = chain([files.as_csv(header).encode()], _fetched(frames, len(found), _as_csv))
    if output:
        files.write_atomically(output, texts)
    else:
        for text in texts:
            say_csv(text.decode())


def _is_for_a_folder(output: Path) -> bool:
    if os.path.exists(output):
        return os.path.isdir(output) or output.suffix.lower() in files.PARQUET_SUFFIXES
    return output.suffix.lower() in ("", *files.PARQUET_SUFFIXES)


def _check_folder(output: Path, inputs: list[Path]) -> None:
    """Refuses to replace any folder but one of earlier predictions."""
    if any(is_among(output / "predictions-0.parquet", table) for table in inputs):
        reason = "it would be part of the data"
    elif not os.path.exists(output):
        return check_outputs([output], inputs)
    elif not os.path.isdir(output):
        reason = "it is a file, and the predictions are a folder of files"
    elif not os.access(output, os.R_OK | os.W_OK) or not all(map(_OUR_FILE.fullmatch, os.listdir(output))):
        reason = "it is read-only, or holds other files than predictions"
    else:
        return None
    raise error("cannot-write", f"cannot write {output}: {reason}", help="choose a new folder")


def _fetched(
    parts: Parts[pd.DataFrame], count: int, text: Callable[[pd.DataFrame], bytes]
) -> Iterator[bytes]:
    for start in range(0, count, _AT_ONCE):
        yield from parts.at(range(start, min(start + _AT_ONCE, count))).map(text)


def _predicted(fit: Fit, how: Mapping[str, Any], _: Key, table: Table) -> _Predicted:
    assert table.places is not None
    try:
        rows = fit.predict(table, **how)
    except DroError as fault:
        if fault.diagnostics[0].code != "no-rows":
            raise
        kept = {table.names[k]: table.column(k).array for name in how["keep"] for k in matches(table, name)}
        rows = pd.DataFrame(kept, index=range(table.count))
        return _Predicted(rows, _Summary(None, (), table.count, table.places.name(0)))
    is_dropped, messages = rows.iloc[:, -1].isna().to_numpy(), rows.attrs.pop("messages")
    first = table.places.name(int(is_dropped.argmax()))
    return _Predicted(rows, _Summary(rows.iloc[:0], messages, int(is_dropped.sum()), first))


def _like(part: _Predicted, header: pd.DataFrame) -> pd.DataFrame:
    """The part's rows, with the columns and types that all the parts have together."""
    if part.summary.header is None:
        return part.rows.assign(**{str(name): None for name in header if name not in part.rows})[
            header.columns
        ]
    return part.rows.astype(header.dtypes)


def _as_csv(rows: pd.DataFrame) -> bytes:
    return files.as_csv(rows, has_header=False).encode()


def _schema(rows: pd.DataFrame) -> Any:
    from pyarrow import Schema

    return Schema.from_pandas(rows, preserve_index=False).remove_metadata()


def _as_parquet(schema: Any, rows: pd.DataFrame) -> bytes:
    return rows.to_parquet(schema=schema, index=False)
