"""One model, solved on each split's training rows and scored on its test rows."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from drodsl.api.problem import instance_of
from drodsl.api.tuning import ranking
from drodsl.api.tuning.checkpoint import checkpoint_of
from drodsl.api.tuning.held_out import Reader, classes_of, columns_for, held_out, without_reports
from drodsl.api.tuning.schedule import Record, means_and_scheme
from drodsl.api.tuning.trials import Job
from drodsl.base.arrays import plain
from drodsl.base.phrases import counted, number
from drodsl.display.lines import columns, notes, paragraphs
from drodsl.display.scores import frame_lines, score_text
from drodsl.language.syntax import Tree
from drodsl.learn.scorers import offered_by, score_of
from drodsl.solve.alignment import aligned


@dataclass(frozen=True, eq=False)
class Validation:
    """A model's scores on held-out rows. The figures are nan if a solve failed."""

    score: str  #: The name of the score.
    mean: float  #: Its mean over the splits.
    std: float  #: Its standard deviation.
    promised: float  #: The mean objective on the training rows.
    holds: float  #: The share of splits on which the promise was kept.
    by: str | None  #: The column whose groups were scored one by one.
    worst_group: str | None  #: The group with the worst score.
    worst: float  #: That group's score.
    is_solved: bool  #: Whether every split was solved.
    messages: tuple[str, ...]  #: Notes on the run.
    scores: pd.DataFrame  #: A DataFrame with a row for each split.
    groups: pd.DataFrame  #: A DataFrame with a row for each group.

    def to_dict(self) -> dict[str, Any]:
        """Plain values, fit for strict JSON."""
        frames = {name: getattr(self, name).to_dict("records") for name in ("scores", "groups")}
        return {name: plain(value) for name, value in (vars(self) | frames).items()}

    def __repr__(self) -> str:
        scores, count = self.scores, len(self.scores)
        names = list(scores.loc[:, "objective":"seconds"].columns[:-1])
        held = (
            scores["holds"]
            .map({True: "kept", False: "broken"})
            .where(scores["objective"].notna(), scores["status"])
        )
        first = scores["tested"] if "tested" in scores else (scores["split"] + 1).rename("split")
        splits = pd.concat([first, scores[[*names, "promised"]], held.rename("promise")], axis=1)
        groups = self.groups[["group", "rows", *names]].rename(columns={"group": self.by})
        spread = "" if math.isnan(self.std) else f" +- {number(self.std, 2)}"
        facts = [(f"mean {self.score}", f"{score_text(self.mean)}{spread} over {counted(count, 'split')}")]
        facts.append(("promise", f"kept on {scores['holds'].sum()} of them"))
        if self.worst_group is not None:
            facts.append(("worst group", f"{self.worst_group}, with {self.score} {score_text(self.worst)}"))
        are_splits = groups.iloc[:, 0].tolist() == first.tolist()
        tables = [frame_lines(splits, self.worst_group if are_splits else None)]
        tables += [] if are_splits else [frame_lines(groups, self.worst_group)]
        return "\n".join(paragraphs(*tables, columns(facts), notes(self.messages)))


def validate(
    whole: Tree,
    read: Reader,
    params: Mapping[str, object] | None = None,
    *,
    tables: Sequence[str] | None = None,
    by: object = None,
    score: object = "objective",
    threshold: float | None = None,
    positive: object = None,
    checkpoint: str | os.PathLike[str] | None = None,
    **how: Any,
) -> Validation:
    (means, scheme), tree = means_and_scheme(how), without_reports(whole)
    samples, params = aligned(whole, read(columns_for(scheme, by)), params or {})
    model = instance_of(tree, samples, params).model
    criterion = score_of(model, score, classes_of(samples), threshold, positive)
    held = held_out(model, samples, scheme, tables, by, score=criterion)
    splits, names = held.splitting.splits, [criterion.name, *offered_by(model)]
    job = Job(tree, model.tables, held.tables, params, splits, means.solving, criterion, [{}])
    trials = Record(job, 1, means, checkpoint_of(checkpoint, job, model.params)).trials([{}])
    frame = ranking.tidy(trials, [{}], {}, names, held.splitting.tested)
    groups = ranking.tidy_groups(trials, [{}], {}, names, held.groups.names if held.groups else ())
    (found,), notes = ranking.with_worst(ranking.standings_of(frame, [{}], [], 1), groups, criterion, False)
    return Validation(
        criterion.name,
        found.mean,
        found.std,
        found.promised,
        found.holds,
        held.groups.column if held.groups else None,
        found.worst_group,
        found.worst,
        found.mark != "failed",
        (*held.notes, *notes, *ranking.failures(trials)),
        frame.drop(columns="setting"),
        groups.drop(columns="setting"),
    )
