"""Runs the refits, and sums up how each plan fared."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from drodsl.api.backtest.realised import largest_rise, pooled
from drodsl.api.backtest.refits import PLAIN, ROBUST, Refits
from drodsl.api.comparison import simpler
from drodsl.api.problem import instance_of
from drodsl.api.tuning.held_out import Reader, columns_for, held_out, without_reports
from drodsl.api.tuning.schedule import Means, Record
from drodsl.api.tuning.splits import InTime, Scheme
from drodsl.api.tuning.trials import Trial
from drodsl.base import limits
from drodsl.base.arrays import plain
from drodsl.base.diagnostics import error
from drodsl.base.phrases import counted
from drodsl.data.beside import Timeline
from drodsl.data.table import as_text
from drodsl.display.lines import columns, notes, paragraphs
from drodsl.display.scores import frame_lines
from drodsl.ir import expressions as ex
from drodsl.ir.model import Model
from drodsl.ir.rewrite import nodes, optimised
from drodsl.ir.tables import NO_TABLE
from drodsl.language.syntax import Tree
from drodsl.learn.row_losses import named_loss
from drodsl.solve.alignment import aligned

_NO_LOSS = "the objective gives no loss for a single row; to follow one, name a `let` with --loss"


class _Along(Scheme):
    blocks = 20


@dataclass(frozen=True, eq=False)
class Backtest:
    """How the plans `model` and `plain` fared. docs/reference/comparisons.md defines the figures."""

    summary: pd.DataFrame  #: A DataFrame of the figures, with a row for each plan.
    refits: pd.DataFrame  #: A DataFrame with a row for each refit and plan.
    losses: pd.DataFrame  #: A DataFrame of each period's loss under each plan.
    #: A DataFrame by plan and refit, with a column for each entry.
    decisions: pd.DataFrame
    sense: str | None  #: "minimize" or "maximize", for the figures `promised` and `realised`.
    is_solved: bool  #: Whether the model was solved at every refit.
    messages: tuple[str, ...]  #: Notes on the run.

    def to_dict(self) -> dict[str, Any]:
        """Plain values, fit for strict JSON."""
        losses = self.losses.set_axis(self.losses.index.map(as_text)).rename_axis("period")
        fields = {
            "sense": self.sense,
            "summary": self.summary.to_dict("index"),
            "refits": self.refits.to_dict("records"),
            "losses": losses.reset_index().to_dict("records"),
            "decisions": self.decisions.reset_index().to_dict("records"),
            "messages": self.messages,
        }
        return {name: plain(value) for name, value in fields.items()}

    def __repr__(self) -> str:
        own = self.refits[self.refits["plan"] == "model"]
        facts = [("refits", f"{len(own):,}")]
        facts += [
            (name, f"trained on {own['trained'].iloc[k]}, tested on {own['tested'].iloc[k]}")
            for name, k in (("first", 0), ("last", -1))[: len(own)]
        ]
        if self.sense == "maximize":
            facts.append(("objective", "maximised, so a higher one is better, and a loss is minus a gain"))
        figures = self.summary.T.rename(index=lambda name: re.sub(r"^(\w+)_loss$", r"\1 loss", name))
        figures = figures.dropna(how="all").rename_axis("").reset_index()
        return "\n".join(paragraphs(columns(facts), frame_lines(figures), notes(self.messages)))


def backtest(
    whole: Tree,
    read: Reader,
    params: Mapping[str, object] | None = None,
    *,
    date: object = None,
    window: int | None = None,
    step: int | None = None,
    gap: int | None = None,
    folds: int | None = None,
    tables: Sequence[str] | None = None,
    loss: str | None = None,
    **how: Any,
) -> Backtest:
    scheme, tree = _Along("time", folds, date=date, window=window, step=step, gap=gap), without_reports(whole)
    means = Means(**how)
    samples, params = aligned(whole, read(columns_for(scheme, None)), params or {})
    model = instance_of(tree, samples, params).model
    if loss is not None:
        named_loss(model, loss)
    held = held_out(model, samples, scheme, tables)
    splits, timeline = held.splitting.splits, held.splitting.timeline
    assert isinstance(splits, InTime) and timeline is not None
    lack = _why_no_plain(model)
    plans = {"model": ROBUST} | ({} if lack else {"plain": PLAIN})
    if (solves := len(plans) * len(splits)) > limits.TUNING_SOLVES:
        message = f"the backtest needs {solves:,} solves, and the limit is {limits.TUNING_SOLVES:,}"
        raise error("limit", message, help="use a longer step")
    job = Refits(tree, model.tables, held.tables, params, splits, means.solving, loss=loss)
    trials = Record(job, len(plans), means).trials(list(plans.values()))
    trials.sort(key=lambda trial: trial["split"])
    by_plan = {name: [each for each in trials if each["setting"] == k] for k, name in enumerate(plans)}
    return _summed_up(model, by_plan, splits, timeline, [*held.notes, *filter(None, [lack])])


def _why_no_plain(model: Model) -> str:
    if any(isinstance(node, ex.Verdict) for node in nodes(optimised(model))):
        return "there is no plain model, since this predictor is defined by its adversary"
    if not any(risk.ambiguity and risk.table != NO_TABLE for risk in simpler.measures(model)):
        return "the model has no set around its samples, so it is its own plain model"
    return ""


def _summed_up(
    model: Model, by_plan: Mapping[str, list[Trial]], splits: InTime, timeline: Timeline, messages: list[str]
) -> Backtest:
    """The plans are compared on the same periods: those of the refits at which each was solved."""
    solved = {name: [each for each in own if "block" in each] for name, own in by_plan.items()}
    common = set(range(len(splits))).intersection(
        *({t["split"] for t in own} for own in solved.values() if own)
    )
    for name, own in by_plan.items():
        if failed := [each for each in own if "block" not in each]:
            first, when = failed[0], timeline.span(*splits.bounds[failed[0]["split"], 2:])
            messages.append(
                f"the plan `{name}` was not solved at {counted(len(failed), 'refit')}"
                + ", which the summary leaves out for each plan" * bool(solved[name])
                + f"; for {when} the status is `{first['status']}`: {first['message']}"
            )
    decisions = {name: _decisions(own) for name, own in solved.items()}
    kept = {name: [each for each in own if each["split"] in common] for name, own in solved.items()}
    losses = pd.DataFrame({name: _losses(own, splits) for name, own in kept.items()})
    if losses.empty and any(kept.values()):
        messages.append(_NO_LOSS)
    is_from_mean = is_one_sided(losses)
    if is_from_mean and not losses.empty:
        messages.append("the losses all have one sign, so the drawdown is measured from their mean")
    summary = {
        name: _figures(own, losses[name].dropna(), is_from_mean) | _turnover(decisions[name]) if own else {}
        for name, own in kept.items()
    }
    moved = {name: _moves(own).sum(axis=1) for name, own in decisions.items()}
    refits = [
        {
            "refit": k,
            "plan": name,
            "trained": timeline.span(*splits.bounds[k, :2]),
            "tested": timeline.span(*splits.bounds[k, 2:]),
            **{key: own[k].get(key, math.nan) for key in ("status", "promised", "realised")},
            "held": own[k].get("held", False),
            "turnover": moved[name].get(k, math.nan),
            "message": own[k]["message"],
        }
        for k in range(len(splits))
        for name, own in by_plan.items()
    ]
    entries = {name: own.droplevel(0, axis=1) for name, own in decisions.items() if own.size}
    return Backtest(
        pd.DataFrame(list(summary.values()), pd.Index(list(summary), name="plan")),
        pd.DataFrame(refits),
        losses.set_axis(
            pd.Index(
                [timeline.names[k] for k in losses.index],
                name=timeline.column or "period",
                tupleize_cols=False,
            )
        ),
        pd.concat(entries, names=["plan", "refit"]) if entries else pd.DataFrame(),
        {1: "minimize", -1: "maximize"}.get(model.objective.sense if model.objective else 0),
        len(solved["model"]) == len(splits),
        tuple(messages),
    )


def is_one_sided(losses: pd.DataFrame) -> bool:
    """Costs alone, or gains alone, only pile up. What tells is then how far they are from their mean."""
    return not ((losses < 0).any(axis=None) and (losses > 0).any(axis=None))


def _decisions(trials: Sequence[Trial]) -> pd.DataFrame:
    """An entry that a refit does not have is 0 there."""
    frame = pd.DataFrame([each["decisions"] for each in trials], [each["split"] for each in trials]).fillna(
        0.0
    )
    return frame.set_axis(
        pd.MultiIndex.from_tuples(list(map(tuple, frame.columns)), names=[None, None]), axis=1
    )


def _moves(decisions: pd.DataFrame) -> pd.DataFrame:
    """How far each decision is from the one before, summed over its entries."""
    return decisions.diff().iloc[1:].abs().T.groupby(level=0, sort=False).sum().T


def _turnover(decisions: pd.DataFrame) -> dict[str, float]:
    means = _moves(decisions).mean()
    own = {f"turnover[{name}]": float(value) for name, value in means.items() if len(means) > 1}
    return {"turnover": float(means.sum(min_count=1)), **own}


def _losses(trials: Sequence[Trial], splits: InTime) -> pd.Series[float]:
    """Each period's loss: the sum over its rows, whose weights are scaled to a mean of 1."""
    blocks = [each["block"] for each in trials]
    if not blocks or blocks[0].losses is None:
        return pd.Series(dtype=float)
    table = blocks[0].table
    periods = np.concatenate([splits.periods[table][splits[each["split"]].test[table]] for each in trials])
    weights = np.concatenate([block.weights[table] for block in blocks])
    losses = np.where(weights > 0, np.concatenate([block.losses for block in blocks]), 0)
    return pd.Series(losses * (weights / weights[weights > 0].mean())).groupby(periods).sum()


def _figures(trials: Sequence[Trial], losses: pd.Series[float], is_from_mean: bool) -> dict[str, float]:
    blocks = [each["block"] for each in trials]
    realised, excesses = pooled(blocks)
    shares = [block.weights[block.table].sum() for block in blocks]
    return {
        "promised": float(np.average([each["promised"] for each in trials], weights=shares)),
        "realised": realised,
        "held": float(np.mean([each["held"] for each in trials])),
        **{f"excess[{name}]": value for name, value in excesses.items()},
        "mean_loss": losses.mean(),
        "std_loss": losses.std(),
        "worst_loss": losses.max(),
        "drawdown": largest_rise(np.asarray(losses - is_from_mean * losses.mean(), float))
        if losses.size
        else math.nan,
    }
