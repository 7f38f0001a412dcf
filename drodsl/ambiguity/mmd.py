"""Weights q on the samples with (q - p)' K (q - p) <= radius^2, for a Gaussian kernel K = L L'.

sup E[loss] = min over eta and y of eta + mean (L y)_i + radius |y|, with loss_i <= eta + (L y)_i
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from drodsl.ambiguity import reweighting
from drodsl.base import limits
from drodsl.base.arrays import Floats, Ints, dense
from drodsl.base.diagnostics import error
from drodsl.base.tolerances import FAINT
from drodsl.compile.context import Context
from drodsl.compile.scope import Scope
from drodsl.compile.set_kind import EVERYTHING, Dual, Point, SetKind, Variant, single_member
from drodsl.data.samples import Samples
from drodsl.ir.expressions import Risk, Uses
from drodsl.ir.rewrite import integrand
from drodsl.ir.sets import WITH_PROBABILITY, SetSignature
from drodsl.program.affine import Affine
from drodsl.program.cones import Cone
from drodsl.verify import kernel as verify
from drodsl.verify.case import Case
from drodsl.verify.kernel import KernelBall


def dualise(context: Context, risk: Risk) -> Dual:
    samples, radius = context.instance.samples(risk.table), KernelBall.of(risk).radius
    rows = np.flatnonzero(samples.weights)
    _require_kernel(risk, samples, rows)
    if radius == 0:
        return single_member(context, risk)
    factor, pivots = _factored(samples, rows, KernelBall.of(risk))
    weighing = reweighting.Reweighting(context, risk)
    level, size = weighing.shared("level"), weighing.shared("radius_price")
    y = context.builder.variables("kernel_coefficient", pivots.size)
    context.builder.constrain("kernel_norm", Affine.stack([size, y]), Cone.SECOND_ORDER, 1 + y.size)
    for group in weighing.losses:
        features = group.fixed(factor[np.searchsorted(rows, group.rows)].T)
        weighing.cap("kernel_bound", group, level + Scope(context, group).product(features, y).sum())

    def overshoot(_: Case, q: Floats, p: Floats) -> float:
        return reweighting.beyond(float(np.linalg.norm((q - p)[rows] @ factor)), radius)

    def witness(point: Point) -> Floats:
        """The a with K a = L y. The pivots' rows of L are a triangle."""
        from scipy.linalg import solve_triangular

        coefficients = np.zeros(rows.size)
        coefficients[pivots] = solve_triangular(factor[pivots].T, point(y), check_finite=False)
        return coefficients

    value = level + (y * (samples.weights[rows] @ factor)).sum() + radius * size
    return replace(weighing.dual(value, overshoot, size), witness=witness)


def _factored(samples: Samples, rows: Ints, options: KernelBall) -> tuple[Floats, Ints]:
    """L by Cholesky's method with pivots. It stops once the rest of K is as nothing beside radius^2."""
    from scipy.linalg.lapack import dpstrf

    negligible = max(FAINT * min(options.radius, 1) ** 2, verify.NOISE)
    matrix = verify.kernel(samples, rows, options.bandwidth)
    triangle, order, rank, _ = dpstrf(matrix.T, negligible, lower=True, overwrite_a=True)
    return np.tril(triangle[:, :rank])[np.argsort(order)], order[:rank].astype(np.intp) - 1


def _require_kernel(risk: Risk, samples: Samples, rows: Ints) -> None:
    assert risk.ambiguity is not None
    name, span = risk.ambiguity.name, risk.ambiguity.span
    if not samples.random.shape[1]:
        message = f"`{name}` measures distances between `random` values, and `{risk.table}` has none"
        raise error("set", message, span, help="declare the columns that tell samples apart `random`")
    if KernelBall.of(risk).radius > 0 and rows.size > limits.KERNEL_SAMPLES:
        message = f"`{name}` has {rows.size:,} samples, and the limit for `mmd` is {limits.KERNEL_SAMPLES:,}"
        raise error("limit", message, span, help="use fewer samples, or `chi2`, which needs no kernel")
    may_differ = KernelBall.of(risk).radius == 0 and integrand(risk).uses & (Uses.GIVEN | Uses.LABEL)
    if may_differ and len(np.unique(dense(samples.random[rows]), axis=0)) < rows.size:
        message = f"at radius 0, `{name}` can still shift weight between samples with equal `random` values"
        raise error("set", message, span, help="give a small radius; `tv(0)` keeps the samples as they are")


def _overshoot(case: Case, q: Floats, p: Floats) -> float:
    return reweighting.beyond(verify.distance(case, q - p), KernelBall.of(case.risk).radius)


def _conventions(*_: object) -> Iterator[str]:
    yield (
        "only the samples' weights change, by at most {radius} in the norm of a Gaussian kernel of "
        "bandwidth {bandwidth} on the random values."
    )


KIND = SetKind(
    SetSignature("mmd", KernelBall, moves_values=False, measures=WITH_PROBABILITY),
    dualise,
    verify.upper_bound,
    partial(reweighting.violation, _overshoot),
    variants=(Variant("`mmd`", EVERYTHING),),
    conventions=_conventions,
)
