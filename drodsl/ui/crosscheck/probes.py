"""What an expression means, read from its values."""

from collections.abc import Sequence
from math import prod

import numpy as np
from scipy import sparse

from drodsl.base.arrays import Floats
from drodsl.ir.curvature import is_affine
from drodsl.ir.evaluate import Evaluator, Outcomes
from drodsl.ir.expressions import Expr
from drodsl.ir.model import Variable

# A step so long that a coefficient is read in full, however large the terms beside it are.
STEP = 2.0**300
_ROUND_OFF = 2.0**-200  # of those terms, after division by the step


def coefficients(node: Expr, variables: Sequence[Variable], width: int = 0, label: int = 0) -> Floats:
    """T such that entry e of a bi-affine node is (1, decisions) @ T[e] @ (1, random values)."""
    ends = np.cumsum([0, *(prod(map(int, variable.shape)) for variable in variables)])
    corners = sparse.csr_array(STEP * sparse.eye_array(width + 1, width, k=-1))
    outcomes = Outcomes(corners, labels=np.array([label]))
    table = np.empty((prod(node.dims), ends[-1] + 1, width + 1))
    for k in range(ends[-1] + 1):
        point = np.split(STEP * (np.arange(1, ends[-1] + 1) == k), ends[1:])
        decisions = {variable.name: part for variable, part in zip(variables, point, strict=False)}
        table[:, k] = Evaluator(decisions, outcomes)(node).reshape(len(table), -1)
    with np.errstate(all="ignore"):
        table[:, 1:] = (table[:, 1:] - table[:, :1]) / STEP
        table[:, :, 1:] = (table[:, :, 1:] - table[:, :, :1]) / STEP
    return np.where(np.abs(table) < _ROUND_OFF, 0.0, table)


def affine_parts(root: Expr) -> list[Expr]:
    """The largest subexpressions that are affine in the decisions and in the random values."""
    parts, pending, seen = [], [root], {root}
    while pending:
        node = pending.pop()
        if is_affine(node):
            parts.append(node)
        else:
            pending += [arg for arg in dict.fromkeys(node.args) if arg not in seen]
            seen.update(node.args)
    return parts
