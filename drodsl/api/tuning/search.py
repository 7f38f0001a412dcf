"""Checks the arguments, runs every setting on every split, and picks the winner."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from drodsl.api.problem import Problem, instance_of
from drodsl.api.tuning import ranking
from drodsl.api.tuning.checkpoint import checkpoint_of
from drodsl.api.tuning.grid import baselines_of, entry, is_auto, roles_of, settings_of, too_many, values_of
from drodsl.api.tuning.growth import grown, has_levelled
from drodsl.api.tuning.held_out import Reader, classes_of, columns_for, held_out, without_reports
from drodsl.api.tuning.record import Tuning
from drodsl.api.tuning.schedule import Record, means_and_scheme, run_length
from drodsl.api.tuning.splits import subset
from drodsl.api.tuning.trials import Job
from drodsl.api.tuning.yardstick import yardstick_of
from drodsl.base import limits
from drodsl.base.diagnostics import error, suggest
from drodsl.data.samples import Samples
from drodsl.ir import expressions as ex
from drodsl.ir.model import Model
from drodsl.ir.rewrite import optimised, worst_cases
from drodsl.language.check.params import is_labelled
from drodsl.language.syntax import Tree
from drodsl.learn.scorers import offered_by, score_of
from drodsl.solve.alignment import aligned, in_order_of

_ROUNDS = 5  # in which an automatic grid may grow
_RELIABILITY = 0.8  # where the objective alone would reward breaking a constraint


def tune(
    whole: Tree,
    declared: Model,
    read: Reader,
    grid: Mapping[str, object] | None = None,
    params: Mapping[str, object] | None = None,
    *,
    tables: Sequence[str] | None = None,
    by: object = None,
    worst_group: bool = False,
    score: object = "objective",
    threshold: float | None = None,
    positive: object = None,
    reliability: float | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    refit: bool = True,
    **how: Any,
) -> Tuning:
    """`declared` is the model `whole` without its data. `Model.tune` describes the other arguments."""
    params, (means, scheme) = dict(params or {}), means_and_scheme(how)
    _require_arguments(declared, grid, params, reliability)
    samples, params, grid = _in_one_order(whole, read(columns_for(scheme, by)), params, grid or {})
    tree = without_reports(whole)

    def checked(changes: Mapping[str, object]) -> Model:
        return instance_of(tree, samples, {**params, **changes}).model

    own = checked({})
    criterion, offered = score_of(own, score, classes_of(samples), threshold, positive), offered_by(own)
    held = held_out(own, samples, scheme, tables, by, worst_group, criterion)
    samples, splits = held.tables, held.splitting.splits
    roles = roles_of(checked)
    sizing = [name for name, role in roles.items() if role.trusting is not None]
    if not grid and not (grid := dict.fromkeys([name for name in sizing if name not in params][:1])):
        message = "no free param is a set's radius, so there is nothing to tune by default"
        raise error("grid", message, help="declare one, or give values for another, as in --grid c=1,2,5")
    first = {name: subset(own.tables[name], samples[name], rows) for name, rows in splits[0].train.items()}
    varied = {name: entry(np.asarray(own.params[name])) for name in sizing if name not in grid}
    values = values_of(grid, checked, roles, {**samples, **first})
    asked = settings_of(values)
    plain = baselines_of(asked, roles)
    settings = asked + [each for each in plain if each not in asked]
    if len(settings) * len(splits) > limits.TUNING_SOLVES:
        raise too_many(len(settings) * len(splits))

    messages = list(held.notes)
    radius = next((name for name in grid if name in sizing), None)
    is_measured = own.objective is not None and ex.Uses.RISK in own.objective.expression.uses
    is_guarded = radius is not None and worst_cases(constraint.violation for constraint in own.constraints)
    if reliability is None and criterion.name == "objective" and (is_guarded or not is_measured):
        reliability = _RELIABILITY
        messages.append("the constraints depend on the rows, so the choice is by how often they hold")
    if reliability is not None and radius is None:
        message = "a choice by reliability needs a set's radius in the grid"
        raise error("grid", message, help=suggest("", sizing, "params that are a radius"))
    yardstick = yardstick_of(own, params, (_same_decisions(own, checked(each)) for each in settings))
    messages += yardstick.messages if yardstick else ()
    # Whatever the compiler or the solver would refuse on every split shows here.
    length = run_length(Problem(tree, samples, {**params, **asked[-1]}).program, means.solver)

    job = Job(tree, own.tables, samples, params, splits, means.solving, criterion, settings, yardstick)
    store = checkpoint_of(checkpoint, job, own.params)
    sense = own.objective.sense if own.objective else 1
    sign, names = criterion.sign, [criterion.name, *offered]
    growing = [name for name in grid if is_auto(grid[name]) and roles[name].option == "radius"]
    record, best = Record(job, length, means, store), None
    for rounds_left in range(_ROUNDS, -1, -1):
        trials, before = record.trials(settings), best
        shown = [{**each, **{name: each.get(name, v) for name, v in varied.items()}} for each in settings]
        columns = ranking.column_names(list(shown[0]), names)
        frame = ranking.tidy(trials, shown, columns, names, held.splitting.tested)
        groups = ranking.tidy_groups(trials, shown, columns, names, held.groups.names if held.groups else ())
        standings = ranking.standings_of(frame, shown, [settings.index(each) for each in plain], len(asked))
        standings, undefined = ranking.with_worst(standings, groups, criterion, worst_group)
        if reliability is None or radius is None:
            best = ranking.best_of(standings[: len(asked)], sign, sense)
        else:
            growth = -1 if roles[radius].option == "share" else 1
            best = ranking.smallest_reliable(
                standings[: len(asked)], reliability, radius, growth, sign, sense
            )
        if not rounds_left or (reliability is None and has_levelled(before, best)):
            break
        wider = values | {
            name: grown(name, standings[: len(asked)], trials, best, checked) for name in growing
        }
        if wider == values or math.prod(map(len, wider.values())) * len(splits) > limits.TUNING_SOLVES:
            break
        values, asked = wider, settings_of(wider)
        settings = asked + [each for each in plain if each not in asked]
    bases = [each for each in standings if each.baseline]
    baseline = ranking.best_of(bases, sign, sense) or next(iter(bases), None)
    messages += [*undefined, *ranking.remarks(standings, trials, best, baseline, sign, radius, reliability)]
    result = None
    if refit and best is not None:
        result = job.solve(Problem(whole, samples, {**params, **settings[best.setting]}))
    return Tuning(
        criterion.name,
        sign < 0,
        reliability,
        columns,
        radius,
        standings,
        best,
        baseline,
        frame,
        result,
        tuple(messages),
        record.resumed,
        store.path if store else None,
        held.groups.column if held.groups else None,
        worst_group,
        groups,
    )


def _in_one_order(
    tree: Tree, samples: Mapping[str, Samples], params: Mapping[str, object], grid: Mapping[str, Any]
) -> tuple[Mapping[str, Samples], dict[str, object], dict[str, object]]:
    """Names are matched before the rows are split, and alike for every setting."""
    lists = {name: list(values) if isinstance(values, Iterator) else values for name, values in grid.items()}
    firsts = {
        name: first
        for name, values in lists.items()
        if np.iterable(values) and (first := next(filter(is_labelled, values), None)) is not None
    }
    samples, ordered = aligned(tree, samples, {**params, **firsts})
    for name in firsts:
        lists[name] = [in_order_of(value, ordered[name]) for value in lists[name]]
    return samples, {name: ordered[name] for name in params}, lists


def _require_arguments(
    model: Model,
    grid: object,
    params: Mapping[str, object],
    reliability: object,
) -> None:
    if grid is not None and not isinstance(grid, Mapping):
        raise error("argument", "the grid must map params to their values", help='as in {"eps": [0.01, 0.1]}')
    for name in [*(grid or {}), *params]:
        if name not in model.params:
            help = suggest(str(name), model.params, "params")
            raise error("param", f"the model has no param `{name}`", help=help)
        if name in params and name in (grid or {}):
            raise error("grid", f"`{name}` is both set and in the grid", help="keep one of them")
    if not optimised(model):
        raise error("grid", "a model with only reports has nothing to tune")
    if reliability is not None and not (isinstance(reliability, Real) and 0 < float(reliability) <= 1):
        raise error("argument", f"the reliability must be above 0 and at most 1, not {reliability}")


def _same_decisions(own: Model, tuned: Model) -> Model:
    for ours, theirs in zip(own.variables, tuned.variables, strict=False):
        if ours.shape != theirs.shape:
            message = f"the grid changes the shape of `{ours.name}`, so the settings share no objective"
            raise error("grid", message, ours.span, help="keep its size, and bound the spare entries to 0")
    return tuned
