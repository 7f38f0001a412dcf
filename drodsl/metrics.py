"""Metrics of a confusion matrix, and the game between a predictor and an adversary who relabels."""

from numpy.typing import ArrayLike

from drodsl.ir.metrics import game
from drodsl.ir.metrics.game import Equilibrium
from drodsl.ir.metrics.tables import Metric
from drodsl.language import metrics as formulas
from drodsl.language.metrics import metric

__all__ = ["Equilibrium", "Metric", "metric", "play"]


def play(
    metric: str | Metric, potentials: ArrayLike, labels: ArrayLike, tolerance: float = game.TOLERANCE
) -> Equilibrium:
    """Solves the game between a predictor and an adversary. Returns an :class:`Equilibrium`.

    Args:
        metric: A :class:`Metric`, or its text.
        potentials: What the adversary gains by making each row positive.
        labels: The rows' true labels, 0 or 1.
        tolerance: The gap to reach, as a share of the metric's range.
    """
    return game.play(formulas.metric(metric), potentials, labels, tolerance)
