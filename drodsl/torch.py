"""A PyTorch loss that trains a network for a metric of the confusion matrix."""

import numpy as np

from drodsl import metrics
from drodsl.base.arrays import Floats
from drodsl.base.diagnostics import error
from drodsl.ir.metrics.game import play
from drodsl.ir.metrics.tables import Metric

try:
    import torch
except ModuleNotFoundError as missing:
    raise ModuleNotFoundError(
        "drodsl.torch needs PyTorch: pip install 'drodsl[torch]'", name="torch"
    ) from missing

__all__ = ["MetricLoss"]


class MetricLoss(torch.nn.Module):
    """The value of the metric's game at the potentials scores / n, for a batch of n rows.

    `metric` is a built-in's name, such as "f2" or "fbeta(3)", or a formula, such as "TP / (AP + PP)".
    A trained network predicts the positive class where its score is above 0.
    """

    def __init__(self, metric: str | Metric) -> None:
        super().__init__()
        self.metric = metrics.metric(metric)

    def extra_repr(self) -> str:
        return repr(self.metric.name)

    def forward(self, scores: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        """Both have the shape (n,) or (n, 1), and the labels are 0 and 1, or booleans."""
        potentials = _numbers(scores, "scores")
        size = max(potentials.size, 1)
        found = play(self.metric, potentials / size, _numbers(labels, "labels"))
        if not scores.is_floating_point():
            scores = scores.to(torch.get_default_dtype())
        # The game's tangent plane, which has its value here and its subgradient.
        slope = scores.new_tensor(found.gradient / size).reshape(scores.shape)
        return scores.new_tensor(found.value) + ((scores - scores.detach()) * slope).sum().to(scores.dtype)


def _numbers(tensor: torch.Tensor, what: str) -> Floats:
    if not isinstance(tensor, torch.Tensor) or tensor.is_complex():
        raise error("metric", f"the {what} must be a tensor of real numbers")
    if tensor.ndim not in (1, 2) or tensor.shape[1:] not in ((), (1,)):
        help = "a metric has two classes and one score a row; from two logits, pass out[:, 1] - out[:, 0]"
        message = f"the {what} must have the shape (n,) or (n, 1), not {tuple(tensor.shape)}"
        raise error("metric", message, help=help)
    return np.asarray(tensor.detach().cpu().double().numpy()).ravel()
