"""The options that commands share."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache, reduce, wraps
from os.path import expanduser
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import click

if TYPE_CHECKING:
    from drodsl.api.model import Model
    from drodsl.api.problem import Problem
    from drodsl.api.result import Result
    from drodsl.learn.fit import Fit

Callback: TypeAlias = Callable[..., Any]


@dataclass(frozen=True)
class Inputs:
    """MODEL, with `--set` and `--data`."""

    path: Path
    model: Model
    params: Mapping[str, str]
    data: Mapping[str, str]

    def compile(self, generic: bool = False, cluster: str | None = None) -> Problem:
        return self.model.compile(self.data, self.params, generic, cluster=cluster_of(cluster))

    @property
    def files(self) -> list[Path]:
        """The model, the tables that it names, and those given in their place."""
        named = [self.model.folder / table.path for table in self.model.ir.tables.values()]
        return [self.path, *named, *map(Path, self.data.values())]


@dataclass(frozen=True)
class SolverOptions:
    """`--solver`, `--time-limit` and `--option`."""

    name: str | None
    time_limit: float | None
    options: Mapping[str, str]

    def solve(self, problem: Problem, progress: Callable[[str], None] | None = None) -> Result:
        return problem.solve(self.name, time_limit=self.time_limit, options=self.options, progress=progress)

    @property
    def keywords(self) -> dict[str, Any]:
        return {"solver": self.name, "time_limit": self.time_limit, "options": self.options}


@dataclass(frozen=True)
class NewData:
    """FIT, with DATA or `--data`."""

    fit: Fit
    data: Path | Mapping[str, Path]
    files: list[Path]


def pairs(flag: str, name: str, metavar: str, help: str) -> Callable[[Callback], Callback]:
    """A repeatable NAME=VALUE option, which arrives as a dict."""

    def split(_: click.Context, __: click.Parameter, items: tuple[str, ...]) -> dict[str, str]:
        found: dict[str, str] = {}
        for item in items:
            key, _sign, value = (part.strip() for part in item.partition("="))
            if not key or not value:
                raise click.BadParameter(f"`{item}` is not of the form {metavar}")
            if found.setdefault(key, value) != value:
                raise click.BadParameter(f"`{key}` is given twice, as `{found[key]}` and as `{value}`")
        return found

    return click.option(flag, name, multiple=True, metavar=metavar, callback=split, help=help)


def _seconds(_: click.Context, __: click.Parameter, value: float | None) -> float | None:
    if value is not None and not value > 0:
        raise click.BadParameter(f"{value:g} is not a positive number of seconds")
    return value


FILE = click.Path(path_type=Path, readable=False)  # the code that opens the file reports any error

model_argument = click.argument("path", metavar="MODEL", type=FILE)
set_option = pairs("--set", "params", "NAME=VALUE", "Override a param.")
data_option = pairs("--data", "data", "NAME=FILE", "Read a table from this file.")
generic_option = click.option("--generic", is_flag=True, help="Use no reductions.")
cluster_option = click.option(
    "--cluster", metavar="ADDRESS", help="Work on the Dask cluster with this scheduler, or on a `local` one."
)
json_option = click.option("--json", "wants_json", is_flag=True, help="Print one JSON object.")


def cluster_of(address: str | None) -> Callable[[], Any] | None:
    """Gives a client when it is first called. That lasts as long as the command, and Dask keeps quiet."""
    if address is None:
        return None
    from drodsl.base.cluster.clients import connect, silence

    stack = click.get_current_context().with_resource(ExitStack())
    stack.enter_context(silence())
    return cache(lambda: connect(address, stack))


def inputs_of(path: Path, params: Mapping[str, str], data: Mapping[str, str]) -> Inputs:
    from drodsl.api.model import load

    # A shell leaves the ~ in NAME=~/FILE as it is.
    return Inputs(path, load(path), params, {name: expanduser(file) for name, file in data.items()})


def with_inputs(callback: Callback) -> Callback:
    """Gives the command `inputs`, with the model parsed and checked."""

    @model_argument
    @set_option
    @data_option
    @wraps(callback)
    def loading(path: Path, params: dict[str, str], data: dict[str, str], **rest: Any) -> Any:
        return callback(inputs=inputs_of(path, params, data), **rest)

    return loading


def new_data_of(path: Path, file: Path | None, data: Mapping[str, str]) -> NewData:
    if bool(file) == bool(data):
        raise click.UsageError("give the new rows either as DATA or with --data NAME=FILE")
    from drodsl.base.diagnostics import error, suggest
    from drodsl.learn.saved import load_fit

    fit, tables = load_fit(path), {name: Path(expanduser(each)) for name, each in data.items()}
    for name in tables.keys() - fit.schemas.keys():
        help = suggest(name, fit.schemas, "tables")
        raise error("unknown-table", f"the model has no table `{name}`", help=help)
    return NewData(fit, file or tables, [path, *filter(None, [file]), *tables.values()])


def together(*decorators: Callable[[Callback], Callback]) -> Callable[[Callback], Callback]:
    return lambda callback: reduce(lambda inner, outer: outer(inner), reversed(decorators), callback)


def columns_option(flag: str, help: str) -> Callable[[Callback], Callback]:
    """A repeatable column, which arrives as the Python interface takes it."""

    def named(_: click.Context, __: click.Parameter, names: tuple[str, ...]) -> object:
        if flag == "--date" and names == ("none",):
            return False
        return names[0] if len(names) == 1 else names or None

    return click.option(flag, multiple=True, metavar="COLUMN", callback=named, help=help)


new_data_options = together(
    click.argument("path", metavar="FIT", type=FILE),
    click.argument("file", metavar="[DATA]", type=FILE, required=False),
    pairs("--data", "data", "NAME=FILE", "New rows for this table, in place of DATA."),
)
by_option = columns_option("--by", "Score each group of this column, and name the worst.")
score_option = click.option(
    "--score", default="objective", metavar="NAME", help="objective, auc, accuracy, f1, rmse, ..."
)
threshold_options = together(
    click.option(
        "--threshold", type=float, help="Say the positive class from this probability, or score, on."
    ),
    click.option("--positive", metavar="CLASS", help="The positive class; of two, the second by default."),
)
time_options = together(
    columns_option("--date", "The column that tells time; `none` if the rows are oldest first."),
    click.option("--window", type=int, metavar="N", help="Train on the last N periods only."),
    click.option("--step", type=int, metavar="N", help="Test on N periods before training again."),
    click.option("--gap", type=int, metavar="N", help="Leave N periods between training and testing."),
    click.option("--table", "tables", multiple=True, metavar="NAME", help="Split only this table."),
)
split_options = together(
    click.option(
        "--split",
        type=click.Choice(["kfold", "holdout", "group", "time", "rolling"]),
        help="By default kfold, or the one that the other options are for.",
    ),
    columns_option("--split-by", "Leave out each group of this column in turn."),
    click.option("--folds", type=int, metavar="K", help="The number of splits."),
    click.option("--test-share", type=float, metavar="SHARE", help="The share of test rows in a split."),
    click.option("--seed", type=int, default=0, show_default=True, help="For shuffling the rows."),
    time_options,
)
worker_options = together(
    click.option(
        "--jobs", type=int, metavar="N", help="Local processes; by default all cores, for long runs."
    ),
    cluster_option,
)


def with_solver_options(callback: Callback) -> Callback:
    """Gives the command `solver`."""

    @click.option("--solver", metavar="NAME", help="Solve with this solver; see `drodsl solvers`.")
    @click.option(
        "--time-limit", type=float, metavar="SECONDS", callback=_seconds, help="The solve's time limit."
    )
    @pairs("--option", "options", "KEY=VALUE", "Pass an option to the solver.")
    @wraps(callback)
    def choosing(solver: str | None, time_limit: float | None, options: dict[str, str], **rest: Any) -> Any:
        if solver is not None:
            from drodsl.program import registry

            registry.find(solver)  # a misspelt name is reported before any data is read
        return callback(solver=SolverOptions(solver, time_limit, options), **rest)

    return choosing


def with_recourse(callback: Callback) -> Callback:
    """Gives the command `recourse`."""

    @click.option("--recourse", type=FILE, metavar="FILE", help="Find the best recourse at these outcomes.")
    @click.option("--actions", type=FILE, metavar="FILE.csv", help="Write that recourse to a file.")
    @wraps(callback)
    def asking(recourse: Path | None, actions: Path | None, **rest: Any) -> Any:
        from drodsl.ui.cli.recourse import RecourseFiles

        return callback(recourse=RecourseFiles(recourse, actions), **rest)

    return asking


output_option = click.option("-o", "--output", type=FILE, metavar="FILE", help="Write the result as JSON.")
program_option = click.option(
    "-o",
    "--output",
    type=FILE,
    metavar="FILE",
    help="Write the program (.lp, .mps, .nl, .cbf), or else JSON.",
)
save_option = click.option(
    "--save", type=FILE, metavar="FIT.json", help="Save the fit, for `predict` and `evaluate`."
)
tables_option = click.option(
    "--tables", type=FILE, metavar="DIR|FILE.xlsx", help="Write a table for each decision, report and dual."
)
worst_case_option = click.option(
    "--worst-case", type=FILE, metavar="FILE.csv", help="Write the worst-case distribution."
)
