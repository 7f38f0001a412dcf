"""Losses: on the samples beside the worst case, and as they add up along a backtest."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from drodsl.api.backtest.run import Backtest, is_one_sided
from drodsl.api.result import Result
from drodsl.base.phrases import odds
from drodsl.data.table import as_text
from drodsl.ir.prediction import Classifier
from drodsl.ir.rewrite import worst_cases
from drodsl.learn.diagnostics import Losses, losses_of
from drodsl.learn.evaluation import measures
from drodsl.pictures import canvas
from drodsl.pictures.canvas import ALERT, FAINT, name, refusal

_TICKS, _BINS = 4, 30
_TAIL = 0.001  # the most probability that may lie beyond one side


def loss_cases(result: Result) -> dict[str, Losses]:
    """The loss of each sample, and of each outcome of the objective's worst case if it has one."""
    if result.certificate is None or result.origin is None:
        raise refusal(f"there are no losses to draw, since the status is `{result.status}`")
    fit, instance = result.fit, result.origin[1]
    objective, rule = instance.model.objective, fit.rule
    risks = [r for r in measures(objective.expression) if r.table in instance.tables] if objective else []
    risks = worst_cases(risks) or risks
    is_of_all_rows = isinstance(rule, Classifier) and rule.criterion and not rule.costs
    table = risks[0].table if risks and not is_of_all_rows else None
    if (
        table is None
        or instance.model.tables[table].listing
        or not (own := losses_of(fit, instance.tables, table))
    ):
        raise refusal("the objective gives no loss for a single sample")
    cases = {"on the samples": own}
    found = result.worst_cases.get("objective") if result.status.is_solved else None
    if (
        found
        and found.distribution
        and found.samples
        and found.samples.origin == instance.tables[table].origin
    ):
        worst = losses_of(fit, instance.tables, table, found.distribution)
        cases |= {"in the worst case": worst} if worst else {}
    if not all(np.isfinite(each.values).all() for each in cases.values()):
        raise refusal("some losses are not finite")
    return cases


def losses(result: Result, *, axes: Axes | None = None) -> Axes:
    """Draws a result's losses on the samples and in the worst case, or its gains if they are maximised."""
    cases, objective = loss_cases(result), result.fit.model.objective
    assert objective is not None
    return draw_losses(cases, objective.sense, axes)


def draw_losses(cases: Mapping[str, Losses], sign: int, axes: Axes | None = None) -> Axes:
    what = "loss" if sign > 0 else "gain"
    ends = [sign * each.quantile(level) for each in cases.values() for level in (_TAIL, 1 - _TAIL)]
    ends += [sign * each.mean for each in cases.values()]
    rows = cases["on the samples"].values.size
    edges = np.histogram_bin_edges(ends, int(np.clip(2 * np.sqrt(rows), 8, _BINS)))
    axes, key, notes = canvas.prepared(axes), canvas.Legend(), []
    for (label, each), colour, is_filled in zip(
        cases.items(), (canvas.colour(0), ALERT), (True, False), strict=False
    ):
        values = sign * each.values
        shares = np.histogram(values, edges, weights=each.weights)[0]
        steps = axes.stairs(
            shares, edges, fill=is_filled, color=colour, alpha=0.4 if is_filled else 1, linewidth=1.5
        )
        key.append((steps, f"{label} (mean {sign * each.mean:.4g})"))
        axes.axvline(sign * each.mean, color=colour, linestyle="--", linewidth=1)
        if (is_far := (values < edges[0]) | (values > edges[-1])).any():
            far, chance = values[np.abs(values - edges.mean()).argmax()], odds(each.weights[is_far].sum())
            notes.append(f"Out of view {label}: {chance}, with a {what} as far out as {far:.3g}.")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return canvas.finish(axes, (f"{what} of one outcome", "probability"), key, notes)


def backtest(found: Backtest, *, axes: Axes | None = None) -> Axes:
    """Draws each plan's gain so far in the backtest `found`.

    With only costs or only gains, the mean of all periods is taken off.
    """
    losses = found.losses.dropna(axis=1)
    if losses.empty:
        raise refusal("the backtest has no loss for each period")
    axes, key = canvas.prepared(axes), canvas.Legend()
    usual = losses.to_numpy().mean() if is_one_sided(losses) else 0
    sign = 1 if usual > 0 else -1
    for k, (plan, own) in enumerate(losses.items()):
        path = sign * np.cumsum(own.to_numpy() - usual)
        key.append((axes.plot(path, color=canvas.colour(k))[0], str(plan)))
    axes.axhline(0, color=FAINT, linewidth=0.8)
    ticks = np.unique(np.linspace(0, len(losses) - 1, _TICKS).astype(int))
    axes.set_xticks(ticks, [name(as_text(losses.index[k])) for k in ticks], **canvas.VERBATIM)
    what = f"{'cost' if sign > 0 else 'gain'} so far" + f", less {abs(usual):.4g} a period" * bool(usual)
    return canvas.finish(axes, (name(losses.index.name), what), key)
