"""A formula over the confusion matrix, and its value on numbers."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from drodsl.base.arrays import Floats
from drodsl.base.diagnostics import Span

# Each count as multiples of TP, PP, AP and ALL.
COUNTS: Mapping[str, tuple[int, int, int, int]] = {
    "TP": (1, 0, 0, 0),
    "FP": (-1, 1, 0, 0),
    "FN": (-1, 0, 1, 0),
    "TN": (1, -1, -1, 1),
    "PP": (0, 1, 0, 0),
    "PN": (0, -1, 0, 1),
    "AP": (0, 0, 1, 0),
    "AN": (0, 0, -1, 1),
    "ALL": (0, 0, 0, 1),
}
UNARY: Mapping[str, Callable[..., Any]] = {"sqrt": np.sqrt, "abs": np.abs, "exp": np.exp, "log": np.log}
VARIADIC: Mapping[str, Callable[..., Any]] = {"max": np.maximum, "min": np.minimum}
_BINARY: Mapping[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    **VARIADIC,
}


@dataclass(frozen=True)
class Formula:
    """A count, a number, or an operator or function with its arguments. Equal if written alike."""

    operation: str  # "" for a number
    args: tuple[Formula, ...] = ()
    number: float = 0.0  # nan while it awaits the data
    span: Span | None = field(default=None, compare=False)

    def __call__(self, hits: ArrayLike, predicted: ArrayLike, actual: ArrayLike, size: int) -> Floats:
        """At TP = hits, PP = predicted and AP = actual, broadcast. It need not be finite."""
        basis = np.broadcast_arrays(*(np.asarray(c, dtype=float) for c in (hits, predicted, actual, size)))
        with np.errstate(all="ignore"):
            return np.array(np.broadcast_to(self._value(np.stack(basis, axis=-1)), basis[0].shape))

    def _value(self, basis: Floats) -> Any:
        if not self.operation:
            return np.float64(self.number)
        if self.operation in COUNTS:
            return basis @ COUNTS[self.operation]
        values = [arg._value(basis) for arg in self.args]
        if self.operation in UNARY:
            return UNARY[self.operation](*values)
        return reduce(_BINARY[self.operation], values)
