"""The outcome of a tuning run as plain data, and as it is shown."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from drodsl.api.result import Result
from drodsl.api.tuning.grid import Setting
from drodsl.base.arrays import plain
from drodsl.base.diagnostics import error
from drodsl.base.phrases import counted, number
from drodsl.display.lines import columns, notes, paragraphs
from drodsl.display.scores import MOST_ROWS, frame_lines, score_text

_MARKS = {"zero": "zero model", "failed": "failed", "": ""}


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
    standings: Sequence[Standing]  #: A :class:`Standing` for each setting.
    best: Standing | None  #: That of the winner, if there is one.
    baseline: Standing | None  #: That of the model with each tuned radius at 0.
    scores: pd.DataFrame  #: A DataFrame with a row for each setting and split.
    result: Result | None  #: The winner, solved on all the rows.
    messages: tuple[str, ...]  #: Notes on the run.
    resumed: int  #: The number of solves that were taken from the checkpoint.
    checkpoint: Path | None
    by: str | None = None  # the column whose groups were scored one by one
    by_worst_group: bool = False
    #: A DataFrame with a row for each setting and group.
    groups: pd.DataFrame = field(default_factory=pd.DataFrame)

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

    def __repr__(self) -> str:
        return "\n".join(_lines(self))


def _lines(tuning: Tuning) -> list[str]:
    names, splits = list(tuning.columns), len(tuning.scores) // len(tuning.standings)
    score = "test objective" if tuning.score == "objective" else tuning.score

    def row(each: Standing) -> list[str]:
        marks = ["best" * (each is tuning.best), "baseline" * (each is tuning.baseline), _MARKS[each.mark]]
        held = "-" if each.mark == "failed" else f"{round(each.holds * splits)}/{splits}"
        worst = [score_text(each.worst), each.worst_group or "-"] * bool(tuning.by)
        figures = [score_text(each.mean), score_text(each.std, 2), *worst, score_text(each.promised), held]
        return [*(number(each.params[name]) for name in names), *figures, ", ".join(filter(None, marks))]

    def described(each: Standing) -> str:
        setting = ", ".join(f"{name} = {number(value)}" for name, value in each.params.items())
        spread = "" if math.isnan(each.std) else f" +- {number(each.std, 2)}"
        found = "failed" if each.mark == "failed" else f"{score} {score_text(each.mean)}{spread}"
        found += f", and {score_text(each.worst)} for {each.worst_group}" * (each.worst_group is not None)
        return f"{setting}: {found}" + " (zero model)" * (each.mark == "zero")

    shown, sign = list(tuning.standings), -1 if tuning.higher_is_better else 1
    if len(shown) > MOST_ROWS:
        ranked = sorted(shown, key=lambda each: (bool(each.mark), sign * np.nan_to_num(each.score)))
        kept = {each.setting for each in (*ranked[:MOST_ROWS], tuning.best, tuning.baseline) if each}
        shown = [each for each in shown if each.setting in kept]
    header = [*names, score, "spread", *["worst", "group"] * bool(tuning.by), "promised", "held"]
    lines = columns([header, *map(row, shown)], right=range(len(header)))
    if hidden := len(tuning.standings) - len(shown):
        lines.append(f"... and {hidden:,} worse; --json or to_dict() gives them all")
    side = "highest" if tuning.higher_is_better else "lowest"
    rule = f"the {side} mean {score} over {counted(splits, 'split')}"
    if tuning.by_worst_group:
        rule = f"the {side} {score} of the worst group by {tuning.by}, over {counted(splits, 'split')}"
    if tuning.reliability is not None:
        rule = (
            f"the smallest set whose promise held on {tuning.reliability:.0%} of {counted(splits, 'split')}"
        )
    facts = [("chosen by", rule), ("best", described(tuning.best) if tuning.best else "none")]
    if tuning.baseline:
        facts.append(("baseline", described(tuning.baseline)))
    if (result := tuning.result) is not None:
        promise = "" if result.objective is None else f", and promises {number(result.objective)}"
        facts.append(("on all rows", f"the best is {result.status}{promise}"))
    if tuning.resumed:
        facts.append(("resumed", f"{counted(tuning.resumed, 'solve')} came from the checkpoint"))
    return paragraphs(lines, _best_by_group(tuning), columns(facts), notes(tuning.messages))


def _best_by_group(tuning: Tuning) -> list[str]:
    if tuning.by is None or tuning.best is None:
        return []
    scores = tuning.groups.pivot(index="group", columns="setting", values="score")
    own = tuning.groups[tuning.groups["setting"] == tuning.best.setting].set_index("group")
    frame = own[["rows"]].assign(best=own["score"])
    if tuning.baseline and tuning.baseline.setting in scores:
        frame["baseline"] = scores[tuning.baseline.setting]
    return frame_lines(frame.rename_axis(tuning.by).reset_index(), tuning.best.worst_group)
