"""Sums up a tuning run's trials, and chooses the winner."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd

from drodsl.api.tuning.grid import Setting
from drodsl.api.tuning.record import Standing
from drodsl.api.tuning.trials import Trial
from drodsl.base.tolerances import GAP
from drodsl.learn.by_group import worst_of
from drodsl.learn.scorers import Score
from drodsl.program.solver import Status

_SCORED = ("zero", *(str(status) for status in Status if status.is_solved))


def column_names(names: Sequence[str], scores: Sequence[str]) -> dict[str, str]:
    """A param that has the name of one of our columns goes under `param NAME`."""
    ours = {*Standing.__annotations__, *scores, "split", "status", "score", "seconds", "message", "best"}
    ours |= {"tested", "group", "rows"}
    return {name: f"param {name}" if name in ours else name for name in names}


def tidy(
    trials: Sequence[Trial],
    settings: Sequence[Setting],
    columns: Mapping[str, str],
    scores: Sequence[str],
    tested: Sequence[str] | None,
) -> pd.DataFrame:
    """`scores` starts with the one that decides."""
    figures = list(dict.fromkeys(["promised", "objective", *scores, "seconds"]))
    frame = pd.DataFrame(
        [{**{columns[k]: v for k, v in settings[trial["setting"]].items()}, **trial} for trial in trials],
        columns=["setting", *columns.values(), "split", "status", "score", "holds", *figures, "message"],
    ).astype(dict.fromkeys(figures, float))
    frame = frame.assign(score=frame[scores[0]], holds=frame["holds"].eq(True))
    if tested is not None:
        frame.insert(len(columns) + 2, "tested", [tested[k] for k in frame["split"]])
    return frame.sort_values(["setting", "split"], ignore_index=True)


def tidy_groups(
    trials: Sequence[Trial],
    settings: Sequence[Setting],
    columns: Mapping[str, str],
    scores: Sequence[str],
    names: Sequence[object],
) -> pd.DataFrame:
    """A group's score is the mean over the splits that define it, each by the weight of the group's rows."""
    figures, keys = list(dict.fromkeys(scores)), ["setting", "group"]
    failed = {trial["setting"] for trial in trials if trial["status"] not in _SCORED}
    parts = pd.DataFrame(
        [
            {"setting": trial["setting"], **each}
            for trial in sorted(trials, key=lambda trial: trial["split"])
            if trial["setting"] not in failed
            for each in trial.get("groups", ())
        ],
        columns=[*keys, "rows", "weight", *figures],
    ).set_index(keys)
    values, weights = parts[figures].astype(float), parts["weight"].astype(float)
    sums, totals = (each.mul(weights, axis=0).groupby(keys).sum() for each in (values, values.notna()))
    means = sums / totals
    frame = pd.concat([parts["rows"].groupby(keys).sum(), means[scores[0]].rename("score"), means], axis=1)
    frame = frame.reset_index().assign(group=lambda frame: [str(names[k]) for k in frame["group"]])
    for place, (name, column) in enumerate(columns.items(), 1):
        frame.insert(place, column, pd.Series([settings[k][name] for k in frame["setting"]]))
    return frame


def with_worst(
    standings: Sequence[Standing], groups: pd.DataFrame, score: Score, is_criterion: bool
) -> tuple[list[Standing], list[str]]:
    """Names each setting's worst group, with notes on the groups that have no score."""
    found, notes = list(standings), dict[str, None]()
    for setting, own in groups.groupby("setting"):
        values, k = dict(zip(own["group"], own["score"], strict=True)), cast("int", setting)
        name, remarks = worst_of(values, score)
        worst = values.get(name, math.nan)
        found[k] = replace(
            found[k], worst_group=name, worst=worst, score=worst if is_criterion else found[k].mean
        )
        notes |= dict.fromkeys(remarks)
    return found, list(notes)


def standings_of(
    frame: pd.DataFrame, settings: Sequence[Setting], baselines: Sequence[int], grid_size: int
) -> list[Standing]:
    def by_setting(column: str) -> Any:
        return frame[column].to_numpy().reshape(len(settings), -1)

    statuses, scores = by_setting("status"), by_setting("score")
    has_failed = ~np.isin(statuses, _SCORED).all(axis=1)
    marks = np.where(has_failed, "failed", np.where((statuses == "zero").any(axis=1), "zero", ""))
    with np.errstate(all="ignore"):
        spread = scores.std(axis=1, ddof=1) if scores.shape[1] > 1 else np.full(len(settings), np.nan)
        means = [by_setting(column).mean(axis=1) for column in ("objective", "promised", "holds")]
        figures = np.where(has_failed, np.nan, [scores.mean(axis=1), spread, *means]).T.tolist()
    return [
        Standing(
            k,
            setting,
            mean,
            std,
            objective,
            promised,
            holds,
            str(marks[k]),
            k in baselines,
            k < grid_size,
            mean,
        )
        for k, (setting, (mean, std, objective, promised, holds)) in enumerate(
            zip(settings, figures, strict=True)
        )
    ]


def _is_clearly_below(value: float, other: float) -> bool:
    """A solve is precise only to its gap, so a smaller difference is the solver's noise."""
    return value < other and not math.isclose(value, other, rel_tol=GAP)


def best_of(standings: Sequence[Standing], sign: int, sense: int) -> Standing | None:
    """`sign` is 1 if a low score is good. The test objective breaks a tie, and then the grid's order."""
    able = [each for each in standings if not each.mark and np.isfinite(each.score)]
    if not able:
        return None
    least = min(sign * each.score for each in able)
    tied = [each for each in able if not _is_clearly_below(least, sign * each.score)]
    costs = (sense * np.nan_to_num([each.objective for each in tied])).tolist()
    least = min(costs)
    return next(each for each, cost in zip(tied, costs, strict=True) if not _is_clearly_below(least, cost))


def smallest_reliable(
    standings: Sequence[Standing], share: float, radius: str, growth: int, sign: int, sense: int
) -> Standing | None:
    """`growth` is 1 if the set grows with the param. Among settings of that radius, the score decides."""
    able = [each for each in standings if not each.mark and each.holds >= share - GAP]
    sizes = [growth * float(np.asarray(each.params[radius])) for each in able]
    least = [each for each, size in zip(able, sizes, strict=True) if size == min(sizes)]
    return best_of(least, sign, sense) or next(iter(least), None)


def failures(trials: Sequence[Trial]) -> list[str]:
    first: dict[str, str] = {}
    for trial in trials:
        if trial["status"] not in _SCORED:
            first.setdefault(trial["status"], trial["message"])
    return [f"the first solve with the status `{status}` says: {said}" for status, said in first.items()]


def remarks(
    standings: Sequence[Standing],
    trials: Sequence[Trial],
    best: Standing | None,
    baseline: Standing | None,
    sign: int,
    radius: str | None,
    reliability: float | None,
) -> Iterable[str]:
    """Yields remarks on failures, and on a winner that should not be taken at face value."""
    yield from failures(trials)
    if baseline is None:
        yield "there is no baseline, since no param is a set's radius"
    if best is None:
        if all(each.mark for each in standings if each.in_grid):
            yield "every setting failed or gave the zero model"
        elif reliability is None:
            yield "no setting has a finite score on every split"
        else:
            yield f"no setting kept its promise on {reliability:.0%} of the splits; try larger radii"
        return
    if (
        reliability is None
        and baseline
        and not baseline.mark
        and _is_clearly_below(sign * baseline.score, sign * best.score)
    ):
        yield "the baseline scores better than every setting of the grid"
    sizes = {each.params[radius] for each in standings if each.in_grid} if radius else set()
    if (
        reliability is None
        and radius
        and len(sizes) > 2
        and not best.baseline
        and best.params[radius] == max(sizes)
    ):
        yield f"the best `{radius}` is the largest of the grid, so a larger one may be better"
