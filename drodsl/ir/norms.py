"""Reads the weights or the matrix of a declared norm off its formula."""

from typing import NamedTuple

import numpy as np

from drodsl.base.arrays import Floats
from drodsl.ir import expressions as ex
from drodsl.ir.evaluate import Evaluator, Outcomes
from drodsl.ir.rewrite import nodes
from drodsl.ir.sets import Norm


class NoNorm(NamedTuple):
    label: str
    help: str


def is_weighted(image: ex.Expr, width: int) -> bool:
    """Whether the formula only multiplies each entry by a number, so that no matrix is needed."""
    moving = [part for part in nodes([image], within_measures=False) if ex.Uses.RANDOM in part.uses]
    return all(
        isinstance(part, ex.Add | ex.Multiply | ex.Random) and part.shape == (width,) for part in moving
    )


def norm_from(name: str, order: float, image: ex.Expr, width: int) -> Norm | NoNorm:
    """u -> |image|, where the image is affine in that many random values u and uses nothing else."""
    parts = list(nodes([image]))
    has_weights = is_weighted(image, width)
    factor = _at(image, np.ones((1, width)))[:, 0] if has_weights else _at(image, np.eye(width))
    if not np.isfinite(factor).all():
        return NoNorm("its weights overflow", "use smaller weights, and divide by nothing that is 0")
    if _at(image, np.zeros((1, width))).any():
        parameter = next(part.name for part in parts if isinstance(part, ex.Random))
        return NoNorm(f"this is not 0 where `{parameter}` is 0", "remove the constant term")
    if factor.shape == (width, width) and np.count_nonzero(factor) == np.count_nonzero(factor.diagonal()):
        factor = factor.diagonal()
    if not _has_full_rank(factor):
        fix = "give every entry a weight above 0" if factor.ndim == 1 else f"the matrix needs rank {width}"
        return NoNorm("some move would cost nothing", fix)
    is_product = not any(isinstance(part, ex.Add | ex.Stack) for part in parts)
    provenance = sum((part.provenance for part in parts if is_product and isinstance(part, ex.Constant)), ())
    if factor.ndim == 1:
        return Norm(name, order, None if (np.abs(factor) == 1).all() else np.abs(factor), provenance)
    return Norm(name, order, factor, provenance)


def _at(node: ex.Expr, points: Floats) -> Floats:
    """One column for each row of `points`."""
    return Evaluator(outcomes=Outcomes(points))(node).reshape(-1, len(points))


def _has_full_rank(factor: Floats) -> bool:
    if factor.ndim == 1:
        return bool(factor.all())
    for axis in (0, 1):  # so that the units of the columns and rows do not matter
        largest = np.abs(factor).max(axis=axis, keepdims=True)
        factor = factor / np.where(largest > 0, largest, 1)
    return bool(np.linalg.matrix_rank(factor) == factor.shape[1])
