"""A model as the user holds it: parsed and checked, with no data yet."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from drodsl.base import limits
from drodsl.base.diagnostics import Diagnostic, DroError, Source, error, suggest
from drodsl.compile.set_registry import Signatures
from drodsl.language.check import check, require_params, table_specs
from drodsl.language.syntax import parse

if TYPE_CHECKING:
    from drodsl.api.backtest.run import Backtest
    from drodsl.api.problem import Problem
    from drodsl.api.tuning.ranking import Tuning
    from drodsl.api.tuning.validation import Validation
    from drodsl.data.samples import Samples


class Model:
    def __init__(self, source: Source, folder: Path) -> None:
        self.source, self.folder = source, folder
        self.tree = parse(source)
        self.ir = check(self.tree, Signatures())

    def __repr__(self) -> str:
        return f"<drodsl.Model {self.source.name}>"

    def _repr_html_(self) -> str:
        from drodsl.display import html

        return html.listing(self.source.text)

    def compile(
        self,
        data: object = None,
        params: Mapping[str, object] | None = None,
        generic: bool = False,
        *,
        cluster: object = None,
    ) -> Problem:
        """`data` maps tables' names to paths, DataFrames or arrays. A lone table needs no name.

        A Dask dataframe stays on the workers of the current client. With a `cluster`, which is a Dask
        client, a scheduler's address or "local", its workers also read the samples that are in Parquet files.
        """
        from drodsl.api.problem import Problem

        require_params(self.tree, params or {})  # a misspelt name is reported before any file is read
        return Problem(self.tree, self.read(data, params, cluster=cluster), params or {}, generic)

    def tune(
        self,
        grid: Mapping[str, object] | None = None,
        data: object = None,
        params: Mapping[str, object] | None = None,
        **how: Any,
    ) -> Tuning:
        """Tries each setting of the grid on held-out rows. `how` is as for `api.tuning.search.tune`."""
        from drodsl.api.tuning.search import tune

        return tune(self.tree, self.ir, partial(self.read, data, params, in_parts=False), grid, params, **how)

    def evaluate(
        self, data: object = None, params: Mapping[str, object] | None = None, **how: Any
    ) -> Validation:
        """Solves on each split's training rows, and scores on the rest. `how` is as for `tune`."""
        from drodsl.api.tuning.validation import validate

        return validate(self.tree, partial(self.read, data, params, in_parts=False), params, **how)

    def backtest(
        self, data: object = None, params: Mapping[str, object] | None = None, **how: Any
    ) -> Backtest:
        """Refits along time, beside the plain model. `how` is as for `api.backtest.run.backtest`."""
        from drodsl.api.backtest.run import backtest

        return backtest(self.tree, partial(self.read, data, params, in_parts=False), params, **how)

    def read(
        self,
        data: object = None,
        params: Mapping[str, object] | None = None,
        beside: tuple[str, ...] | None = None,
        *,
        cluster: object = None,
        in_parts: bool = True,
    ) -> dict[str, Samples]:
        """The samples of each table that the model uses. `params` may decide the sets that they are over.

        A table on a cluster gives a pilot with `distributed` set, or is refused unless `in_parts`.
        """
        from drodsl.data.memory import on_workers
        from drodsl.data.reading import read_tables

        specs = self.ir.tables
        if beside is not None:
            specs = {name: replace(spec, beside=beside) for name, spec in specs.items()}
        if data is not None and not isinstance(data, Mapping):
            if len(specs) != 1:
                raise error("data", "`data` must say which table it is for", help="pass data={name: table}")
            data = dict.fromkeys(specs, data)
        sources: Mapping[str, object] = data or {}
        faults = [
            Diagnostic(
                "unknown-table", f"the model has no table `{name}`", help=suggest(str(name), specs, "tables")
            )
            for name in sources
            if name not in specs
        ]
        if faults:
            raise DroError(*faults)
        sources = {name: sources.get(name, self.folder / spec.path) for name, spec in specs.items()}
        if cluster is not None:
            sources = on_workers(sources, [name for name, spec in specs.items() if spec.has_samples], cluster)
        with_sets = partial(table_specs, self.tree, Signatures(), params or {})
        return read_tables(specs, sources, with_sets, in_parts and beside is None)


def loads(text: str, name: str = "<model>") -> Model:
    """Paths in the text are relative to the working directory."""
    if not isinstance(text, str):
        raise error("model", f"a model is text, not {type(text).__name__}", help="`drodsl.load` takes a path")
    return Model(Source(name, text), Path())


def load(path: str | os.PathLike[str]) -> Model:
    file = Path(path)
    try:
        with file.open(encoding="utf-8-sig") as stream:
            text = stream.read(limits.MODEL_CHARACTERS + 1)  # the parser refuses what is longer
    except UnicodeDecodeError:
        raise error("encoding", f"{file} is not UTF-8 text", help="save it as UTF-8") from None
    except (OSError, ValueError) as cause:
        reason = cause.strerror if isinstance(cause, OSError) else cause
        hint = "`drodsl.loads` takes a model's text" if "\n" in str(path) else ""
        raise error("file", f"cannot read {str(file)[:300]}: {reason}", help=hint) from None
    return Model(Source(str(file), text), file.absolute().parent)
