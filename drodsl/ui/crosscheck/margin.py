"""Whether a loss is the hinge or the logistic loss of a margin, however it is written.

First, every affine part of the loss must be a multiple of one bi-affine form u plus a constant, which
makes the loss a function of u for each label. The checker has shown that function to be convex, and a
convex function that meets another on a fine grid and far out on both sides cannot stray from it between.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np
from scipy.optimize import brentq

from drodsl.base.arrays import Floats
from drodsl.base.tolerances import GAP, ROUND_OFF
from drodsl.ir.evaluate import Evaluator
from drodsl.ir.expressions import Expr
from drodsl.ir.model import Variable
from drodsl.ui.crosscheck.classifier import Loss
from drodsl.ui.crosscheck.probes import affine_parts, coefficients

_LOSSES: Mapping[Loss, Callable[[Floats], Floats]] = {
    "hinge": lambda margin: np.maximum(1 - margin, 0),
    "logistic": lambda margin: np.logaddexp(0, -margin),
}
_FAR = 2.0**330
_GRID = np.arange(-40 * 1024, 40 * 1024 + 1) / 1024  # a chord of this length misses the logistic loss by 3e-8
_AGREEMENT = GAP / 10_000  # so that the losses' difference cannot show in the optimum
_MOST_COEFFICIENTS, _MOST_PIECES = 20_000_000, 200


@dataclass(frozen=True, eq=False)
class MarginLoss:
    """scale * loss(y s) + shift, where s = (1, random values) @ score @ (1, decisions)."""

    loss: Loss
    score: Floats
    scale: float
    shift: float


class NoClosedForm(Exception):
    """The model has no closed form. The message gives the reason."""


def margin_loss(loss: Expr, variables: Sequence[Variable], width: int) -> MarginLoss:
    parts = affine_parts(loss)
    entries = sum(prod(part.dims) for part in parts)
    decisions = sum(prod(map(int, variable.shape)) for variable in variables)
    if entries > _MOST_PIECES or entries * decisions * width > _MOST_COEFFICIENTS:
        raise NoClosedForm("the loss is too large to recognise")
    tables = [{part: coefficients(part, variables, width, label) for part in parts} for label in (0, 1)]
    form = _common_form([table for by_part in tables for table in by_part.values()])
    negative, positive = (_profile(loss, by_part, form) for by_part in tables)
    with np.errstate(all="ignore"):
        for name in _LOSSES:
            if found := _fitted(name, negative, positive, form):
                return found
    raise NoClosedForm("the loss is neither the hinge nor the logistic loss of a margin")


def _common_form(tables: list[Floats]) -> Floats:
    """The form u, with no constant and a largest coefficient of 1."""
    forms = np.concatenate(tables)
    forms[:, 0, 0] = 0
    if np.isfinite(forms).all() and forms[:, 1:].any():
        entry, row, column = np.unravel_index(np.abs(forms).argmax(), forms.shape)
        form: Floats = forms[entry] / forms[entry, row, column]
        if np.allclose(forms, forms[:, row, column, None, None] * form, rtol=3 * ROUND_OFF, atol=0):
            return form
    raise NoClosedForm("the loss is not a function of one linear score")


def _profile(loss: Expr, tables: Mapping[Expr, Floats], form: Floats) -> Callable[[Floats | float], Floats]:
    """The loss at one label, as a function of u."""
    row, column = np.unravel_index(form.argmax(), form.shape)

    def at(u: Floats | float) -> Floats:
        values = {
            part: (np.outer(table[:, row, column], u) + table[:, :1, 0]).reshape(*part.dims, -1)
            for part, table in tables.items()
        }
        return Evaluator(known=values)(loss).reshape(np.shape(u))

    return at


def _fitted(
    name: Loss,
    negative: Callable[[Floats | float], Floats],
    positive: Callable[[Floats | float], Floats],
    form: Floats,
) -> MarginLoss | None:
    # At y = +1 the loss levels out at `shift` on one side, and climbs at the rate scale * ds/du on the other.
    reference, ends = _LOSSES[name], positive(np.array([-_FAR, _FAR]))
    shift, rate = float(ends.min()), float(ends[0] - ends[1]) / _FAR
    leads = np.sign(ends - negative(np.array([-_FAR, _FAR])))
    if not np.isfinite(ends).all() or leads.prod() != -1:
        return None
    # The two labels cost the same where the score is 0. Over asinh(u), the search is short at any scale.
    reach = float(np.arcsinh(_FAR))

    def lead(t: float) -> float:
        return float(positive(np.sinh(t)) - negative(np.sinh(t)))

    middle = np.sinh(brentq(lead, -reach, reach, xtol=np.finfo(float).tiny, disp=False))
    scale = float(positive(middle) - shift) / float(reference(np.zeros(())))
    if not (scale > 0 and rate):
        return None
    slope, scores = rate / scale, np.r_[-_FAR, _GRID, _FAR]
    for sign, profile in ((-1, negative), (1, positive)):
        found = (profile(middle + scores / slope) - shift) / scale
        if not np.allclose(found, reference(sign * scores), rtol=_AGREEMENT, atol=_AGREEMENT):
            return None
    score = slope * form.T
    score[0, 0] = -slope * middle
    return MarginLoss(name, score, scale, shift)
