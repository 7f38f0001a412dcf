"""The robust SVM and robust logistic regression, written out directly.

With margins m_i = y_i (w . x_i + b), each minimises radius * price + mean(s_i), where s_i bounds the loss
of sample i whether it keeps its label or, at the cost label_cost * price, takes the other one.
"""

from math import inf

import numpy as np
from scipy import sparse

from drodsl.ui.crosscheck.classifier import Array, Classifier, Fence, standardised
from drodsl.ui.crosscheck.standard_form import Rows, StandardForm, ones, stacked


def optimum(given: Classifier, time_limit: float = inf) -> tuple[str, float | None]:
    """The status, and the least worst-case mean loss if the status is `optimal`."""
    problem, form = standardised(given), StandardForm()
    count, width = problem.features.shape
    decisions = stacked([ones(1), form.variables(problem.score.shape[1] - 1)])
    form.nonnegative(decisions.mapped(problem.nonnegative))
    form.zero(decisions.mapped(problem.zero))
    score = decisions.mapped(problem.score)
    slopes = score[1 + np.arange(width)]
    margins = score.mapped(problem.labels[:, None] * np.column_stack([np.ones(count), problem.features]))

    losses, price = form.variables(count), form.variables(1)
    objective = losses.mapped(problem.weights[None]) + price * problem.radius
    can_flip = problem.radius > 0 and problem.label_cost < inf

    if problem.radius == 0:
        form.zero(price)
    elif not problem.support:
        _dual_norms_within(form, problem, slopes, price)

    if problem.loss == "logistic":
        assert not problem.support, "logistic regression has no closed form with a support"
        kept = _logistic(form, margins)
        flipped = kept + margins if can_flip else None  # L(-m) = L(m) + m
    else:
        form.nonnegative(losses)
        kept = ones(count) - margins + _support_term(form, problem, slopes, price, problem.labels)
        flipped = None
        if can_flip:
            flipped = ones(count) + margins + _support_term(form, problem, slopes, price, -problem.labels)
    form.nonnegative(losses - kept)
    if flipped is not None:
        room = losses - flipped + price.repeated(count) * problem.label_cost
        form.nonnegative(room * (1 / max(problem.label_cost, 1)))
    return form.minimise(objective, time_limit)


def _logistic(form: StandardForm, margins: Rows) -> Rows:
    """t >= log(1 + exp(-m)), which is exp(-t) + exp(-m - t) <= 1."""
    count = len(margins)
    bound, share = form.variables(count), form.variables(count)
    form.exponential(bound * -1.0, ones(count), share)
    form.exponential((bound + margins) * -1.0, ones(count), ones(count) - share)
    return bound


def _support_term(
    form: StandardForm, problem: Classifier, slopes: Rows, price: Rows, labels: Array
) -> Rows | float:
    """g_i . (d - C x_i), with g_i in the dual cone and norm*(C' g_i + label_i w) <= price."""
    if not problem.support:
        return 0.0
    count = labels.size
    pulls = slopes.mapped(sparse.kron(labels[:, None], sparse.eye_array(len(slopes))))
    total = ones(count) * 0.0
    for fence in problem.support:
        multipliers = _in_dual_cone(form, fence)
        pulls += multipliers.mapped(
            sparse.kron(sparse.eye_array(count), sparse.csr_array(fence.matrix.T), "csr")
        )
        total += (multipliers * fence.slack.ravel()).sums(count)
    _dual_norms_within(form, problem, pulls, price.repeated(count))
    return total


def _in_dual_cone(form: StandardForm, fence: Fence) -> Rows:
    multipliers = form.variables(fence.slack.size)
    entry = np.arange(fence.slack.size).reshape(fence.slack.shape)
    if fence.cone == "nonneg":
        form.nonnegative(multipliers)
    elif fence.cone == "ball":
        form.norms_within(multipliers[entry[:, 1:]], multipliers[entry[:, 0]], _conjugate(fence.order))
    elif fence.cone == "exp":
        u, v, w = (multipliers[column] for column in entry.T)
        form.exponential(u - v, u * -1.0, w)  # -u exp(v / u - 1) <= w
    return multipliers


def _dual_norms_within(form: StandardForm, problem: Classifier, vectors: Rows, bounds: Rows) -> None:
    metric, count = problem.metric, len(bounds)
    assert metric is not None
    if metric.ndim == 1:
        lifted = vectors * np.tile(1 / metric, count)
    else:
        # The dual of |A u| at z is the least dual norm of a v with A' v = z.
        lifted, sizes = form.variables(count * len(metric)), np.abs(metric).max(axis=0)
        images = lifted.mapped(sparse.kron(sparse.eye_array(count), (metric / sizes).T, "csr"))
        form.zero(images - vectors * np.tile(1 / sizes, count))
    form.norms_within(lifted, bounds, _conjugate(problem.order))


def _conjugate(order: float) -> float:
    return inf if order == 1 else 1.0 if order == inf else order / (order - 1)
