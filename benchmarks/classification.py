"""The two-class data and models that several benchmarks share."""

from dataclasses import dataclass

import numpy as np
from pandas import DataFrame

from benchmarks.rows import require
from drodsl.api.result import Result
from drodsl.base.arrays import Floats

FEATURES = 100
TITLES = {"hinge": "SVM", "logloss": "logistic"}
# With many exponential cones Clarabel may stop at its reduced accuracy, which CVXPY accepts.
TOLERANCES = {"hinge": 2e-6, "logloss": 5e-5}
_CHUNK = 10_000


@dataclass(frozen=True)
class Setting:
    """At the optimum either norm(w) = lambda, or the label flips alone set lambda."""

    eps: float
    kappa: float
    is_norm_active: bool

    @property
    def params(self) -> dict[str, float]:
        return {"eps": self.eps, "kappa": self.kappa}

    def work(self, loss: str, rows: int) -> str:
        return f"{TITLES[loss]}, {rows:,} x {FEATURES}, norm {'active' if self.is_norm_active else 'slack'}"

    def confirm(self, result: Result, frame: DataFrame, loss: str) -> None:
        length, price = np.linalg.norm(result["w"]), result.radius_price
        require(length > 0.1, f"the classifier is far from zero: its norm is {length}")
        holds = abs(length - price) <= 1e-4 * price if self.is_norm_active else length <= price / 2
        require(holds, f"{self} describes an optimum with norm(w) = {length} and lambda = {price}")
        features, labels = split(frame)
        margin = np.max(labels * (features @ result["w"] + result["b"]))
        gain = margin + min(margin, 1) if loss == "hinge" else margin  # L(-m) - L(m)
        require(gain >= self.kappa * price * (1 - 1e-4), "flipping a label pays")


ACTIVE, SLACK = Setting(0.05, 1.25, True), Setting(0.005, 0.05, False)


def model(loss: str, ambiguity: str = "wasserstein(radius = eps, norm = l2, label_cost = kappa)") -> str:
    return f"""
param eps = 0.1
param kappa = 1
data train = "train.csv"
random x = train[except y]
label y = train[y]
var w[len(x)]
var b
ambiguity P = {ambiguity}
minimize worst(P) E[{loss}(y * (w @ x + b))]
"""


def samples(rows: int) -> DataFrame:
    """Normal features with correlation 0.3 and scales from 0.1 to 10, and labels from a logistic model."""
    random = np.random.default_rng(0)
    slope = random.standard_normal(FEATURES)
    slope *= 2 / np.sqrt(0.7 * slope @ slope + 0.3 * slope.sum() ** 2)  # the score's deviation is 2
    features, labels = np.empty((FEATURES, rows)).T, np.empty(rows, int)  # by column, as pandas keeps them
    for start in range(0, rows, _CHUNK):  # in chunks, so that making the data sets no memory peak
        count = min(_CHUNK, rows - start)
        common, own = random.standard_normal((count, 1)), random.standard_normal((count, FEATURES))
        standard = np.sqrt(0.3) * common + np.sqrt(0.7) * own
        features[start : start + count] = standard * np.logspace(-1, 1, FEATURES)
        labels[start : start + count] = np.where(standard @ slope > random.logistic(size=count), 1, -1)
    frame = DataFrame(features, columns=[f"x{k}" for k in range(FEATURES)], copy=False)
    frame["y"] = labels
    return frame


def split(frame: DataFrame) -> tuple[Floats, Floats]:
    return frame.iloc[:, :-1].to_numpy(float), frame["y"].to_numpy(float)
