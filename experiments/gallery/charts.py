"""The kinds of picture in the gallery. Each function returns one, which draws a problem on some axes."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from drodsl import Problem, pictures
from drodsl.ir.labels import decision_labels
from drodsl.pictures.canvas import ALERT, COLOURS, INK, prepared
from experiments.common import MODELS

Chart = Callable[[Problem, Axes], object]


def of_result(picture: Callable[..., Axes], **how: object) -> Chart:
    return lambda problem, axes: picture(problem.solve(), axes=axes, **how)


def worst(**how: object) -> Chart:
    return of_result(pictures.worst_case, **how)


def losses() -> Chart:
    return of_result(pictures.losses)


def over_time(name: str) -> Chart:
    return of_result(pictures.over_time, name=name)


def by_radius(radii: str, variable: str) -> Chart:
    return lambda problem, axes: pictures.decisions(problem, radii, variable=variable, axes=axes)


def boundaries() -> Chart:
    return lambda problem, axes: pictures.boundaries(problem, axes=axes)


def _entries(problem: Problem, name: str) -> pd.Series:
    """A decision, with the names that the command line prints for its entries."""
    value = problem.solve()[name]
    if isinstance(value, pd.Series):
        return value
    return pd.Series(value, decision_labels(problem.instance.model)[name][0] or None)


def _bars(values: pd.Series, label: str, axes: Axes) -> None:
    drawn = prepared(axes).barh(values.index.astype(str), values.round(6) + 0, color=COLOURS[0])
    axes.bar_label(drawn, fmt="%.3g", padding=3)
    axes.invert_yaxis()
    axes.set_xlabel(label)


def bars(name: str) -> Chart:
    return lambda problem, axes: _bars(_entries(problem, name), name, axes)


def duals(name: str) -> Chart:
    return lambda problem, axes: _bars(problem.solve().duals[name], f"dual of {name}", axes)


def criticality(name: str) -> Chart:
    return lambda problem, axes: _bars(pd.Series(problem.solve().criticality[name]), "probability", axes)


def reports(label: str, *names: str) -> Chart:
    def draw(problem: Problem, axes: Axes) -> None:
        result = problem.solve()
        _bars(pd.Series({name: result[name] for name in names}), label, axes)

    return draw


def stacked(name: str, param: str, *values: float) -> Chart:
    """A decision's entries, one on another, at each value of a param."""

    def draw(problem: Problem, axes: Axes) -> None:
        found = {f"{v:g}": _entries(problem.with_params({param: v}), name) for v in values}
        _stack(pd.DataFrame(found).T.rename_axis(param), name, axes)

    return draw


def _stack(table: pd.DataFrame, label: str, axes: Axes) -> None:
    table = table.clip(lower=0).loc[:, table.max() > table.max(axis=None) / 1000]
    table.plot.bar(stacked=True, width=0.85, rot=0, color=[*COLOURS, INK, "#bbbbbb"], ax=prepared(axes))
    axes.set_ylabel(label)
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, reverse=True)


def by_hour(name: str) -> Chart:
    def draw(problem: Problem, axes: Axes) -> None:
        table = problem.solve()[name].unstack(0, sort=False)
        _stack(table, name, axes)
        axes.set_xticks(range(0, len(table), 3), table.index[::3])

    return draw


def _cells(table: pd.DataFrame, axes: Axes, with_numbers: bool = True) -> None:
    """A table whose larger cells are darker."""
    top = table.max(axis=None)
    axes.imshow(table, cmap="Blues", vmin=0, vmax=1.2 * top, aspect="auto")
    step = 1 + table.shape[1] // 12
    axes.set_xticks(range(0, table.shape[1], step), table.columns[::step])
    axes.set_yticks(range(len(table)), table.index)
    axes.set(xlabel=table.columns.name, ylabel=table.index.name)
    for (row, column), value in np.ndenumerate(table) if with_numbers else ():
        colour = "white" if value > 0.6 * top else INK
        axes.text(
            column, row, f"{round(value, 1 if top > 10 else 2) + 0:g}", ha="center", va="center", color=colour
        )


def cells(name: str, with_numbers: bool = True) -> Chart:
    return lambda problem, axes: _cells(problem.solve()[name].unstack(sort=False), axes, with_numbers)


def rule(name: str, seen: str) -> Chart:
    """An affine rule's coefficients of one random value."""

    def draw(problem: Problem, axes: Axes) -> None:
        table = problem.solve().rules[name].unstack(fill_value=0).filter(like=seen)
        _cells(table, axes)

    return draw


def choices(name: str, param: str, *values: float) -> Chart:
    """The entries of a binary decision that are 1, at each value of a param."""

    def draw(problem: Problem, axes: Axes) -> None:
        found = {f"{v:g}": _entries(problem.with_params({param: v}), name) for v in values}
        _cells(pd.DataFrame(found).rename_axis(columns=param), axes, with_numbers=False)

    return draw


def predictions(file: str, x: str, y: str) -> Chart:
    """The flowers by two measurements. The colour is the prediction, and a ring marks a miss."""

    def draw(problem: Problem, axes: Axes) -> None:
        flowers = pd.read_csv(MODELS / "data" / file)
        predicted = problem.solve().predict(flowers)["prediction"]
        for k, name in enumerate(pd.concat([flowers["species"], predicted]).unique()):
            own = flowers[predicted == name]
            prepared(axes).scatter(
                own[x], own[y], 28, (*COLOURS[:3], ALERT)[k], "os^D"[k], alpha=0.8, label=name
            )
        missed = flowers[(predicted != flowers["species"]) & predicted.isin(flowers["species"])]
        if len(missed):
            axes.scatter(missed[x], missed[y], 130, "none", edgecolors=INK, label="wrong")
        axes.set(xlabel=x, ylabel=y)
        axes.figure.legend(loc="outside lower center", ncols=5, frameon=False, columnspacing=1)

    return draw


def errors_by_sex(problem: Problem, axes: Axes) -> None:
    patients = pd.read_csv(MODELS / "data" / "diabetes.csv")
    patients["prediction"] = problem.solve().predict(patients)["prediction"]
    for k, (sex, own) in enumerate(patients.groupby("sex")):
        label = f"sex {sex:g}: mean error {(own['progression'] - own['prediction']).abs().mean():.1f}"
        prepared(axes).scatter(own["prediction"], own["progression"], 16, COLOURS[k], "os"[k], label=label)
    axes.axline((150, 150), slope=1, color=INK, linewidth=1)
    axes.set(xlabel="prediction", ylabel="outcome")
    axes.figure.legend(loc="outside lower center", ncols=2, frameon=False)


def pixels(name: str) -> Chart:
    def draw(problem: Problem, axes: Axes) -> None:
        weights = problem.solve()[name].reshape(8, 8)
        reach = np.abs(weights).max()
        axes.figure.colorbar(axes.imshow(weights, cmap="RdBu", vmin=-reach, vmax=reach), label=name)
        axes.set(xticks=[], yticks=[])

    return draw


def ellipse(problem: Problem, axes: Axes) -> None:
    result, wells = problem.solve(), pd.read_csv(MODELS / "data" / "wells.csv", index_col="well")
    angles = np.linspace(0, 2 * np.pi, 200)
    circle = np.array([np.cos(angles), np.sin(angles)]) + result["c"].to_numpy()[:, None]
    prepared(axes).plot(*np.linalg.solve(result["L"].unstack(sort=False), circle), color=COLOURS[0])
    axes.scatter(*wells.to_numpy().T, color=INK, zorder=3)
    axes.set(xlabel=wells.columns[0], ylabel=wells.columns[1], aspect="equal")


def shed(problem: Problem, axes: Axes) -> None:
    result = problem.solve()
    lengths = {name: np.exp(result[name[0]]) for name in ("width", "depth", "height")}
    _bars(pd.Series(lengths), "metres", axes)


def sudoku(problem: Problem, axes: Axes) -> None:
    clues = pd.read_csv(MODELS / "data" / "sudoku.csv", index_col="row").fillna(0).to_numpy() > 0
    for (row, column), digit in np.ndenumerate(problem.solve()["grid"].unstack()):
        style = {"color": INK, "weight": "bold"} if clues[row, column] else {"color": COLOURS[0]}
        axes.text(column + 0.5, row + 0.55, f"{digit:.0f}", ha="center", va="center", size=14, **style)
    for lines in (axes.hlines, axes.vlines):
        lines(range(10), 0, 9, color=INK, linewidths=[2, 0.5, 0.5], clip_on=False)
    axes.set(xlim=(0, 9), ylim=(9, 0), xticks=[], yticks=[], aspect="equal")
