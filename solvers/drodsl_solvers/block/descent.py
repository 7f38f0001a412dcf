"""Newton-CG on logistic losses and a 2-norm. It reads the data only through X v and X' u."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import expit

from drodsl.base.arrays import Floats, Matrix
from drodsl.base.tolerances import FAINT, GAP
from drodsl.program.matrices import times

_MOST_STEPS, _MOST_PRODUCTS = 30, 100
_FORCING = 0.1  # what CG leaves of the gradient


@dataclass(frozen=True, eq=False)
class Logistic:
    """A Lagrangian around a point, as a function of the slopes w and of some free variables after them."""

    design: Matrix  # of the softplus terms' arguments
    arguments: Floats
    masses: Floats  # of those terms
    pulls: Floats  # the multipliers of the arguments
    gradient: Floats  # in w, without the norm's
    price: float  # of the norm


def descended(model: Logistic, start: Floats) -> Floats:
    """The slopes at its minimum, or on the way there."""
    design, masses, count = model.design, model.masses, start.size
    if not np.linalg.norm(start) * model.price > 0:
        return start
    transposed, free = design.T, np.zeros(design.shape[1] - count)
    squares = (design**2).T
    linear = np.r_[model.gradient, free] - times(transposed, model.pulls)
    x: Floats = np.r_[start, free]
    arguments = model.arguments

    def cost(x: Floats, arguments: Floats) -> float:
        losses = np.maximum(arguments, 0) + np.log1p(np.exp(-np.abs(arguments)))
        return float(linear @ x + masses @ losses + model.price * np.linalg.norm(x[:count]))

    def newton(x: Floats, arguments: Floats) -> tuple[Floats, Floats]:
        """The gradient and the step."""
        shares, size = expit(arguments), np.linalg.norm(x[:count])
        curvatures, axis = masses * shares * (1 - shares), np.r_[x[:count] / size, free]
        ridge = np.r_[np.full(count, model.price / size), free]
        gradient = linear + times(transposed, masses * shares) + ridge * x
        flat = ridge * axis  # a norm does not bend along its own argument
        diagonal, shape = times(squares, curvatures) + ridge + FAINT * ridge[0], (x.size, x.size)

        def product(v: Floats) -> Floats:
            bent: Floats = ridge * v - (axis @ v) * flat
            return bent + times(transposed, curvatures * times(design, v))

        hessian = LinearOperator(shape, product, dtype=float)
        jacobi = LinearOperator(shape, lambda v: v / diagonal, dtype=float)
        return gradient, cg(hessian, -gradient, rtol=_FORCING, maxiter=_MOST_PRODUCTS, M=jacobi)[0]

    value = cost(x, arguments)
    for _ in range(_MOST_STEPS):
        gradient, step = newton(x, arguments)
        change, length = times(design, step), 1.0
        while not (reached := cost(x + length * step, arguments + length * change)) < value:
            if (length := length / 2) < GAP:
                return x[:count]
        x, arguments, value = x + length * step, arguments + length * change, reached
        if np.linalg.norm(gradient) <= 100 * GAP * model.price:
            break
    return x[:count]
