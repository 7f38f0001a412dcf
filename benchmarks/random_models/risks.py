"""A mean, a CVaR, or their sum under one distribution."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np

from .sketch import text


@dataclass(frozen=True)
class Risk:
    """The least mean, over t, of `mean * loss + tail * (t + max(loss - t, 0) / (1 - level))`."""

    mean: float = 1.0
    tail: float = 0.0
    level: float = 0.0

    @classmethod
    def draw(cls, sketch):
        level = sketch.pick(0.5, 0.9, sketch.uniform(0.1, 0.95))
        name, risk = sketch.pick(
            ("E", cls()),
            ("E", cls()),
            ("CVaR", cls(0.0, 1.0, level)),
            ("E + CVaR", cls(1.0, sketch.uniform(0.2, 2), level)),
        )
        sketch.tags.append(f"risk: {name}")
        return risk

    def written(self, loss):
        mean, tail = f"E[{loss}]", f"CVaR[{loss}, {text(self.level)}]"
        return mean if not self.tail else tail if not self.mean else f"({mean} + {text(self.tail)} * {tail})"

    def of_losses(self, losses):
        if not self.tail:
            return losses
        threshold = cp.Variable()
        return self.mean * losses + self.tail * (threshold + cp.pos(losses - threshold) / (1 - self.level))

    def of_pieces(self, slopes, intercepts):
        """The pieces below the threshold, and then those above it."""
        if not self.tail:
            return slopes, intercepts
        threshold, steep = cp.Variable(), self.tail / (1 - self.level)
        both = np.vstack([self.mean * np.eye(slopes.shape[0]), (self.mean + steep) * np.eye(slopes.shape[0])])
        shifts = np.repeat([self.tail, self.tail - steep], slopes.shape[0])
        return both @ slopes, both @ intercepts + shifts * threshold
