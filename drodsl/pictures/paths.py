"""The decisions as the radius grows."""

from collections.abc import Iterable, Sequence

import numpy as np
from matplotlib.axes import Axes

from drodsl.api.problem import Problem
from drodsl.base.diagnostics import DroError, suggest
from drodsl.ir.labels import decision_labels, entry_index
from drodsl.ir.model import AxisLabels
from drodsl.pictures import canvas
from drodsl.pictures.canvas import COLOURS, FAINT, INK, marker, name, refusal
from drodsl.pictures.sweep import Solve, Sweep

_ENTRIES = 200  # the most that are drawn; the legend names one for each colour


def decisions(
    problem: Problem,
    radii: Iterable[float] | str | None = None,
    *,
    variable: str | None = None,
    solve: Solve = Problem.solve,
    axes: Axes | None = None,
) -> Axes:
    """Plots each entry of one decision against the radius.

    Args:
        problem: Its radius must be a param.
        radii: A list, or a log range such as "0.001:1:10". By default they are those that `tune` tries.
        variable: The decision's name. By default it is the one with most entries.
        solve: Is called with each problem, and returns its result.
    """
    sweep = Sweep(problem)
    shapes = {v.name: v.dims for v in sweep.model.variables if not v.hidden}
    if not shapes:
        raise refusal("the model has no decisions to draw")
    if variable is None:
        variable = max(shapes, key=lambda each: int(np.prod(shapes[each])))
    if variable not in shapes:
        raise refusal(f"there is no decision `{variable}`", suggest(str(variable), shapes, "decisions"))
    own, shape = sweep.own(sweep.radius), shapes[variable]
    values = sweep.values(sweep.radius, radii)
    sizes = np.unique([*values, own] if radii is None else values)
    sizes = sizes[np.isfinite(sizes)]

    paths, statuses = np.full((sizes.size, int(np.prod(shape))), np.nan), []
    for row, size in zip(paths, sizes.tolist(), strict=True):
        try:
            changed = problem.with_params({sweep.radius: size})
        except DroError as refused:
            if radii is not None or size == own or refused.diagnostics[0].code == "edited":
                raise
            statuses.append("refused")
            continue
        result = solve(changed)
        statuses.append("solved" if result.status.is_solved else str(result.status))
        if result.status.is_solved:
            row[:] = np.ravel(result[variable])
    if "solved" not in statuses:
        raise refusal(f"there are no decisions to draw, since no `{sweep.radius}` was solved")

    axes = canvas.prepared(axes)
    canvas.scale_x(axes, sizes)
    order = np.argsort(-np.nan_to_num(np.abs(paths)).sum(axis=0), kind="stable")
    named, others, key = np.sort(order[: len(COLOURS)]), order[len(COLOURS) : _ENTRIES], canvas.Legend()
    labels = decision_labels(sweep.model)[variable]
    for k, entry in enumerate(named):
        (line,) = axes.plot(sizes, paths[:, entry], ".-", color=canvas.colour(k), zorder=3)
        key.append((line, _entry_name(variable, labels, np.unravel_index(entry, shape))))
    if others.size:
        rest = order.size - named.size
        count = f"{rest:,}" if others.size == rest else f"{others.size:,} of {rest:,}"
        key.append(
            (axes.plot(sizes, paths[:, others], color="#cccccc", linewidth=0.7)[0], f"{count} smaller")
        )
    if sizes[0] <= own <= sizes[-1]:
        key.append((axes.axvline(own, color=FAINT, linestyle=":"), f"{name(sweep.radius)} = {own:g}"))
    for status, sign in zip(sorted(set(statuses) - {"solved"}), "x+1234", strict=False):
        canvas.mark_on_x_axis(axes, sizes[np.array(statuses) == status], sign, INK)
        key.append((marker(sign), status))
    axes.grid(alpha=0.25)
    return canvas.finish(axes, (name(sweep.radius), name(variable)), key)


def _entry_name(variable: str, labels: Sequence[AxisLabels], place: Sequence[np.intp]) -> str:
    index = entry_index(labels, place)
    return name(index if any(labels) else f"{variable}[{index}]" if place else variable)
