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
    from drodsl.api.tuning.record import Tuning
    from drodsl.api.tuning.validation import Validation
    from drodsl.data.samples import Samples


class Model:
    """A model that is parsed and checked, and has no data yet. `load` and `loads` make one."""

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
        """Reads the data and derives the program. Returns a :class:`Problem`.

        Args:
            data: Maps tables' names to paths, DataFrames or arrays, in place of the files that the model
                names. A lone table needs no name.
            params: Maps params' names to numbers, arrays, Series or DataFrames, in place of the model's.
            generic: Whether to leave out every reduction. The optimum is the same.
            cluster: A Dask client, the address of a scheduler, or "local". Its workers read and keep the
                samples that are in Parquet files. A Dask dataframe needs none: it takes the current client.
        """
        from drodsl.api.problem import Problem

        require_params(self.tree, {} if params is None else params)  # before any file is read
        return Problem(self.tree, self.read(data, params, cluster=cluster), params or {}, generic)

    def tune(
        self,
        grid: Mapping[str, object] | None = None,
        data: object = None,
        params: Mapping[str, object] | None = None,
        **how: Any,
    ) -> Tuning:
        """Tries each setting of a grid on held-out rows. Returns a :class:`~.Tuning`.

        It also takes the keywords of :meth:`evaluate`. docs/how-to/tuning.md has examples.

        Args:
            grid: Maps params' names to a list of values, a log range such as "0.001:1:7", or "auto". By
                default the first param that sizes a set is tuned with "auto".
            data, params: As for :meth:`compile`.
            worst_group: Whether a setting is ranked by the score of its worst group.
            reliability: Chooses the smallest radius whose promise held on at least this share of the splits.
            refit: Whether the winner is then solved on all the rows, as it is by default.
        """
        from drodsl.api.tuning.search import tune

        return tune(self.tree, self.ir, partial(self.read, data, params, in_parts=False), grid, params, **how)

    def evaluate(
        self, data: object = None, params: Mapping[str, object] | None = None, **how: Any
    ) -> Validation:
        """Solves on each split's training rows, and scores on the rest. Returns a :class:`~.Validation`.

        Args:
            data, params: As for :meth:`compile`.
            split: "kfold", "holdout", "group", "time", "rolling", a scikit-learn splitter, or pairs of
                training and test row numbers. By default the other keywords decide, or else it is "kfold".
            folds: The number of splits.
            test_share: The share of the rows, or of the periods, that one split tests.
            seed: Of the shuffle.
            split_by: The column whose groups are held out whole.
            date, window, step, gap: For splits in time, as for :meth:`backtest`.
            tables: The names of the tables to split. Any others are used whole.
            by: The column whose groups are scored one by one.
            score: "objective", a score such as "auc" or "rmse", or a scikit-learn scorer.
            threshold, positive: As for :meth:`~.Fit.predict`.
            solver, time_limit, options: For each solve, as for :meth:`Problem.solve`.
            jobs: The number of processes. By default a long run takes one for each core.
            cluster: The address of a Dask scheduler, or a client, to run the solves on.
            checkpoint: A folder that keeps each finished solve, so that an interrupted run can resume.
            progress: Is called with the numbers of finished solves and of all.
        """
        from drodsl.api.tuning.validation import validate

        return validate(self.tree, partial(self.read, data, params, in_parts=False), params, **how)

    def backtest(
        self, data: object = None, params: Mapping[str, object] | None = None, **how: Any
    ) -> Backtest:
        """Refits along time, beside the plain model. Returns a :class:`~.Backtest`.

        Args:
            data, params: As for :meth:`compile`.
            date: The column that tells time. By default it is found in the table. Each date is one period.
            window: The number of periods to train on. By default it is all the earlier ones.
            step: The number of periods between refits. By default there are at most 20 refits.
            gap: The number of periods that are left out between training and testing.
            folds: Makes only this many refits, the last.
            loss: The `let` that is a row's loss, or "-NAME" for a gain. By default the objective tells.
            tables, solver, time_limit, options, jobs, cluster, progress: As for :meth:`evaluate`.
        """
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
        from drodsl.data.memory import is_distributed, on_workers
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
        in_parts = in_parts and beside is None
        if in_parts and any(map(is_distributed, sources.values())):
            self._require_distributable(params or {})
        with_sets = partial(table_specs, self.tree, Signatures(), params or {})
        return read_tables(specs, sources, with_sets, in_parts)

    def _require_distributable(self, params: Mapping[str, object]) -> None:
        """Before the table is read. A param with labels can be judged only against the data."""
        from drodsl.language.check.params import is_labelled
        from drodsl.rewrite.distributed import require_distributable

        if not any(map(is_labelled, params.values())):
            require_distributable(check(self.tree, Signatures(), params) if params else self.ir)


def loads(text: str, name: str = "<model>") -> Model:
    """The :class:`Model` in a text, which errors call `name`. Its paths start at the working directory."""
    if not isinstance(text, str):
        raise error("model", f"a model is text, not {type(text).__name__}", help="`drodsl.load` takes a path")
    return Model(Source(name, text), Path())


def load(path: str | os.PathLike[str]) -> Model:
    """The :class:`Model` in the `.dro` file at this path. Its own paths start from that file's folder."""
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
