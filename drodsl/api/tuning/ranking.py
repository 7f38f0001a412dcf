"""The outcome of a tuning run, and the choice of a winner."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd

from drodsl.api.result import Result
from drodsl.api.tuning.grid import Setting
from drodsl.api.tuning.trials import Trial
from drodsl.base.arrays import plain
from drodsl.base.diagnostics import error
from drodsl.base.tolerances import GAP
from drodsl.learn.by_group import worst_of
from drodsl.learn.scorers import Score
from drodsl.program.solver import Status

_SCORED = ("zero", *(str(status) for status in Status if status.is_solved))


@dataclass(frozen=True)
class Standing:
    """One setting over all splits. The figures are nan if it failed on any."""

    setting: int
    params: Setting  #: The values of the tuned params.
    mean: float  #: The mean score.
    std: float  #: Its standard deviation over the splits.
    objective: float  #: The mean objective on the test rows.
    promised: float  #: The mean objective on the training rows.
    holds: float  #: The share of splits on which the promise was kept.
    mark: str  #: "", or why it cannot win: "zero" for the zero model, or "failed".
    baseline: bool
    in_grid: bool
    score: float  #: What it is ranked by: the mean, or the worst group's.
    worst_group: str | None = None  #: The group with the worst score.
    worst: float = math.nan  #: That group's score.


@dataclass(frozen=True, eq=False)
class Tuning:
    """The scores of each setting of a grid, and the winner."""

    score: str  #: The name of the score.
    higher_is_better: bool  #: The sense of that score.
    reliability: float | None
    columns: Mapping[str, str]  # for each param that varies, its column in the frames
    radius: str | None  # the tuned param that sizes a set
    standings: Sequence[Standing] = field(repr=False)  #: A :class:`Standing` for each setting.
    best: Standing | None  #: That of the winner, if there is one.
    baseline: Standing | None  #: That of the model with each tuned radius at 0.
    scores: pd.DataFrame = field(repr=False)  #: A DataFrame with a row for each setting and split.
    result: Result | None = field(repr=False)  #: The winner, solved on all the rows.
    messages: tuple[str, ...]  #: Notes on the run.
    resumed: int  #: The number of solves that were taken from the checkpoint.
    checkpoint: Path | None
    by: str | None = None  # the column whose groups were scored one by one
    by_worst_group: bool = False
    #: A DataFrame with a row for each setting and group.
    groups: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)

    @property
    def params(self) -> Setting:
        """The winner's params."""
        if self.best is None:
            raise error("no-solution", f"there is no winner: {self.messages[-1]}")
        return self.best.params

    @property
    def summary(self) -> pd.DataFrame:
        """A DataFrame with a row for each setting."""
        return pd.DataFrame(
            {
                "setting": each.setting,
                **{self.columns[name]: value for name, value in each.params.items()},
                **{k: v for k, v in vars(each).items() if k not in ("setting", "params")},
                "best": each is self.best,
            }
            for each in self.standings
        )

    def to_dict(self) -> dict[str, Any]:
        """Plain values, fit for strict JSON. An infinite param is text, as `--set` takes it."""

        def spelt(value: Any) -> Any:
            return (
                list(map(spelt, value))
                if isinstance(value, tuple)
                else value
                if np.isfinite(value)
                else str(value)
            )

        def fields(each: Standing | None) -> dict[str, Any] | None:
            if each is None:
                return None
            return {**plain(vars(each)), "params": {name: spelt(v) for name, v in each.params.items()}}

        trials, groups = (
            each.drop(columns=list(self.columns.values()), errors="ignore")
            for each in (self.scores, self.groups)
        )
        return {
            "score": self.score,
            "higher_is_better": self.higher_is_better,
            "reliability": self.reliability,
            "best": fields(self.best),
            "baseline": fields(self.baseline),
            "settings": list(map(fields, self.standings)),
            "trials": plain(trials.to_dict("records")),
            "by": self.by,
            "by_worst_group": self.by_worst_group,
            "groups": plain(groups.to_dict("records")),
            "result": self.result and self.result.to_dict(),
            "resumed": self.resumed,
            "messages": list(self.messages),
        }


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
