"""The paths of a recourse decision, or of a value that is made of some, over time."""

import math
from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from drodsl.api.result import Result
from drodsl.base.arrays import Floats, dense
from drodsl.base.diagnostics import suggest
from drodsl.data.distribution import outcomes_of
from drodsl.data.instance import Instance
from drodsl.data.samples import Samples
from drodsl.ir import expressions as ex
from drodsl.ir.evaluate import Evaluator
from drodsl.ir.model import Model
from drodsl.ir.named import entry_texts, is_named
from drodsl.ir.rewrite import nodes
from drodsl.ir.stages import holders, recourse_measures
from drodsl.pictures import canvas
from drodsl.pictures.canvas import COLOURS, FAINT, refusal
from drodsl.rewrite.recourse.actions import Actions
from drodsl.rewrite.recourse.outcomes import Reader
from drodsl.verify.case import Case
from drodsl.verify.robust import geometry_of

_PATHS, _DRAWN_POINTS = 60, 30  # the most that are drawn, and those taken from a support


def over_time(
    result: Result,
    name: str | None = None,
    paths: object = None,
    *,
    along: str | None = None,
    axes: Axes | None = None,
) -> Axes:
    """Plots a recourse decision or a `let` along each path, with a colour for each entry at one time.

    Args:
        result: A solved model with stages.
        name: The decision or `let`. By default it is the first that runs over time.
        paths: As for :meth:`drodsl.Result.recourse`. By default they are the samples.
        along: The name of the set of the times. By default it is the axis along which decisions see more.
    """
    if result.origin is None or not isinstance(result.actions, Actions):
        raise refusal("there is no policy to draw: that takes a solved model with `recourse` decisions")
    instance, known = result.origin[1], timed_values(result.origin[1].model, along)
    if not known:
        help = "name the set of the times with `along`" * (along is None)
        raise refusal("no recourse decision or `let` runs over time", help)
    name = next(iter(known)) if name is None else name
    if name not in known:
        message = f"`{name}` is no recourse decision or `let` that runs over time"
        raise refusal(message, suggest(str(name), known, "values"))
    node, time = known[name]
    samples, values, notes = _values(result, result.actions, instance, node, paths)
    values = np.moveaxis(values, time, -2).reshape(-1, node.dims[time], samples.count)
    rows = np.flatnonzero((samples.weights > 0) & np.isfinite(values).all(axis=(0, 1)))
    if not rows.size:
        raise refusal(f"`{name}` has no finite value along any path")
    drawn, means = canvas.subsample(rows, _PATHS), np.average(values[..., rows], -1, samples.weights[rows])
    entries = np.sort(np.argsort(-np.abs(means).sum(axis=1), kind="stable")[: len(COLOURS)])
    sets = list(node.axes or [None] * len(node.dims))
    times, others = sets.pop(time), node.dims[:time] + node.dims[time + 1 :]
    labels, steps = entry_texts(tuple(sets), others), np.arange(node.dims[time])

    axes, key = canvas.prepared(axes), canvas.Legend()
    for k, entry in enumerate(entries):
        thin = axes.plot(steps, values[entry][:, drawn], color=canvas.colour(k), linewidth=0.7, alpha=0.35)
        (mean,) = axes.plot(steps, means[entry], color=canvas.colour(k), linewidth=2.2, zorder=3)
        key += [(mean, canvas.name(labels[entry]))] if others else [(mean, "mean"), (thin[0], "one path")]
    ticks = entry_texts((times,), steps.shape)
    axes.xaxis.set_major_locator(MaxNLocator(max(3, 60 // (3 + max(map(len, ticks)))), integer=True))
    axes.xaxis.set_major_formatter(
        FuncFormatter(lambda x, _: canvas.name(ticks[int(x)]).replace("$", r"\$") if x in steps else "")
    )
    axes.grid(alpha=0.25, color=FAINT)
    notes += ["A thin line is one path, and a thick one their mean."] * bool(others)
    notes += [f"Shown: {drawn.size} of {rows.size:,} paths."] * (drawn.size < rows.size)
    notes += [f"Shown: the {entries.size} largest of {len(values):,} entries."] * (entries.size < len(values))
    return canvas.finish(
        axes, (canvas.name(times.name) if is_named(times) else "step", canvas.name(name)), key, notes
    )


def timed_values(model: Model, along: str | None = None) -> dict[str, tuple[ex.Expr, int]]:
    """The recourse decisions and the `let`s made of them that run over time, each with that axis.

    Time is the set `along`, or else an axis along which some decision sees more and more.
    """
    if (later := model.second_stage) is None:
        return {}
    times: list[object] = [among for name, among in model.sets.items() if name == along]
    for each in later.variables if along is None else ():
        pairs = np.r_[each.sight.random[0], each.sight.given[0]] if each.sight else np.zeros(0, np.intp)
        seen = np.bincount(pairs, minlength=math.prod(each.dims)).reshape(each.dims)
        times += [own for k, own in enumerate(_axes(each.axes, each.dims)) if np.diff(seen, axis=k).any()]
    values: dict[str, ex.Expr] = {
        v.name: ex.Recourse(shape=v.shape, axes=v.axes, span=v.span, name=v.name, table=later.table)
        for v in later.variables
    }
    holding = holders(model.lets.values(), within_measures=False)
    for name, value in model.lets.items():
        risks = (node for node in nodes([value]) if isinstance(node, ex.Risk))
        if value in holding and not any(risk.ambiguity or ex.Uses.DECISION in risk.uses for risk in risks):
            values[name] = value
    places = {
        k: [i for i, own in enumerate(_axes(v.axes, v.dims)) if own in times] for k, v in values.items()
    }
    return {name: (values[name], own[-1]) for name, own in places.items() if own}


def _axes(axes: tuple[object, ...], dims: tuple[int, ...]) -> list[object]:
    """The set of each axis, or else its length."""
    return [own if is_named(own) else length for own, length in zip(axes or dims, dims, strict=True)]


def _values(
    result: Result, actions: Actions, instance: Instance, node: ex.Expr, paths: object
) -> tuple[Samples, Floats, list[str]]:
    """The paths, the value along each of them, and what to say of them."""
    later, notes = instance.model.second_stage, []
    assert later is not None
    if paths is None and result.taken is not None:
        samples, taken = instance.samples(later.table), result.taken()
    else:
        if paths is None:
            samples, notes = (
                _of_the_support(result, instance, later.table),
                ["The paths are points of the support."],
            )
        else:
            own = (each for each in nodes([node]) if type(each) in (ex.Random, ex.Given, ex.Label))
            reader = Reader(instance, later.table, [*actions.policy.values_read, *own], node.span)
            samples = reader.read(reader.as_table(paths)[0])
        taken = actions.policy(samples, samples.place)
    decisions = {name: np.asarray(value) for name, value in result.variables.items()}
    at = Evaluator(
        {**decisions, **taken}, outcomes_of(samples), lambda risk: Case(instance, risk, {}).value()
    )
    return samples, at(node) + np.zeros(samples.count), notes


def _of_the_support(result: Result, instance: Instance, table: str) -> Samples:
    """For a model without samples: the worst outcomes, and some of the support's at random."""
    measure, points = recourse_measures(instance.model)[0], []
    blank, first = instance.samples(table), next(iter(result.worst_cases.values()), None)
    if first and first.distribution:
        points += list(dense(first.distribution.outcomes(blank).random))
    if measure.ambiguity and measure.ambiguity.support:
        geometry = geometry_of(instance, measure.ambiguity.support)
        if np.isfinite(geometry.hull).all():
            drawn = np.random.default_rng(0).uniform(*geometry.hull, (_DRAWN_POINTS, geometry.width))
            points += [point for point in drawn if geometry.outside(point[None]) <= 1]
    if not points:
        raise refusal("the model has no samples to draw", "pass some paths")
    return replace(blank.outcomes_at(np.zeros(len(points), np.intp)), random=np.array(points))
