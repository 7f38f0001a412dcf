"""The highest mean loss over weights within a kernel distance of the samples' own, at fixed decisions.

For any f = sum_k a_k K(x_k, .), the mean of f changes by at most radius sqrt(a' K a). So the mean loss is
at most mean f + radius sqrt(a' K a) + max_i (loss_i - f(x_i)).
"""

from dataclasses import dataclass

import numpy as np

from drodsl.base.arrays import Floats, Ints, dense
from drodsl.base.tolerances import EPSILON, GAP
from drodsl.data.samples import Samples
from drodsl.ir.set_options import Options, option
from drodsl.ir.sets import OptionKind
from drodsl.verify.case import Case

NOISE = 16 * EPSILON  # of an entry of the kernel
_LEAST_RADIUS = 10 ** np.ceil(np.log10(np.sqrt(2 * NOISE / GAP)))  # its square must stand clear of that


def _radius_fault(radius: float) -> tuple[str, str] | None:
    if radius == 0 or _LEAST_RADIUS <= radius < np.inf:
        return None
    return (
        f"the radius must be 0, or finite and at least {_LEAST_RADIUS:g}, but it is {radius:g}",
        "a smaller distance is lost in the kernel's round-off, and no distance is above 1.42",
    )


def _bandwidth_fault(bandwidth: float) -> tuple[str, str] | None:
    if 0 < bandwidth < np.inf:
        return None
    return (
        f"the bandwidth must be positive and finite, but it is {bandwidth:g}",
        "a usual choice is the typical distance between two samples",
    )


@dataclass(frozen=True)
class KernelBall(Options):
    radius: float = option(OptionKind.NUMBER, fault=_radius_fault)
    bandwidth: float = option(OptionKind.NUMBER, fault=_bandwidth_fault)


def kernel(samples: Samples, rows: Ints, bandwidth: float) -> Floats:
    from scipy.spatial.distance import cdist

    points = dense(samples.random[rows])
    with np.errstate(over="ignore"):
        return np.asarray(np.exp(-0.5 * (cdist(points, points) / bandwidth) ** 2))


def upper_bound(case: Case, coefficients: Floats | None) -> float:
    """The witness is a, with an entry for each sample that has weight."""
    options, rows = KernelBall.of(case.risk), np.flatnonzero(case.samples.weights)
    losses, weights = case.losses()[rows], case.samples.weights[rows]
    if not np.isfinite(losses).all():
        return np.inf
    if options.radius == 0 or coefficients is None:
        return float(losses.max() if options.radius else weights @ losses)
    f = kernel(case.samples, rows, options.bandwidth) @ coefficients
    size = np.sqrt(abs(coefficients @ f))
    return float(min(weights @ f + options.radius * size + (losses - f).max(), losses.max()))


def distance(case: Case, change: Floats) -> float:
    """Between two weightings that differ by `change`."""
    rows = np.flatnonzero(change)
    matrix = kernel(case.samples, rows, KernelBall.of(case.risk).bandwidth)
    return float(np.sqrt(max(float(change[rows] @ matrix @ change[rows]), 0)))
