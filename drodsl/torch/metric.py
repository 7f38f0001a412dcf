"""A PyTorch loss that trains a network for a metric of the confusion matrix."""

import torch

from drodsl import metrics
from drodsl.ir.metrics.game import play
from drodsl.ir.metrics.tables import Metric
from drodsl.torch.tensors import column, numbers

_HELP = "a metric has two classes and one score a row; from two logits, pass out[:, 1] - out[:, 0]"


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
        """`scores` and `labels` have the shape (n,) or (n, 1), and the labels are 0 and 1, or booleans."""
        potentials = numbers(column(scores, "scores", "metric", _HELP))
        size = max(potentials.size, 1)
        found = play(self.metric, potentials / size, numbers(column(labels, "labels", "metric", _HELP)))
        if not scores.is_floating_point():
            scores = scores.to(torch.get_default_dtype())
        # The game's tangent plane, which has its value here and its subgradient.
        slope = scores.new_tensor(found.gradient / size).reshape(scores.shape)
        return scores.new_tensor(found.value) + ((scores - scores.detach()) * slope).sum().to(scores.dtype)
