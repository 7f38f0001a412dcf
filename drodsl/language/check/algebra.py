"""Products, quotients and powers, with the convex forms that hide in them."""

import numpy as np

from drodsl.base import limits
from drodsl.base.provenance import combined, raised
from drodsl.base.tolerances import CLEAR_OF_ROUND_OFF, ROUND_OFF
from drodsl.ir import atoms, shapes
from drodsl.ir import expressions as ex
from drodsl.ir.axes import axis_of
from drodsl.ir.expressions import Constant, Expr
from drodsl.ir.ranges import sign_of, value_range
from drodsl.ir.rewrite import same
from drodsl.language.check.faults import quote, too_big
from drodsl.language.check.nodes import Nodes, is_finite, number_of


def split_factor(node: Expr) -> tuple[Constant, Expr] | None:
    """(c, u) for c * u or u * c."""
    if isinstance(node, ex.Multiply):
        for factor, rest in (node.args, node.args[::-1]):
            if isinstance(factor, Constant):
                return factor, rest
    return None


def is_apply(node: Expr, atom: atoms.Atom) -> bool:
    return isinstance(node, ex.Apply) and node.atom is atom


def times(n: Nodes, left: Expr, right: Expr) -> Expr:
    if not isinstance(right, Constant):
        if same(left, right):
            return square(n, right)
        if (split := split_factor(left)) and same(split[1], right):
            return n.multiply(split[0], square(n, right))
    return n.multiply(left, right)


def dot(n: Nodes, left: Expr, right: Expr) -> Expr:
    # Scalars move outside, so that `-x @ w` leaves the samples as they are.
    if (split := split_factor(left)) and not split[0].shape:
        return n.multiply(split[0], dot(n, split[1], right))
    if len(left.shape) == len(right.shape) == 1 and not isinstance(right, Constant):
        if same(left, right):
            return n.total(square(n, right))
        if isinstance(left, ex.MatMul) and (form := _quadratic(n, left.args[0], left.args[1], right)):
            return form
        if isinstance(right, ex.MatMul) and (form := _quadratic(n, left, *right.args)):
            return form
    return n.matmul(left, right)


def _quadratic(n: Nodes, u: Expr, matrix: Expr, v: Expr) -> Expr | None:
    """u @ S @ u = sum((R @ u)^2), where S = R'R."""
    if not (isinstance(matrix, Constant) and same(u, v)) or shapes.differ(*matrix.shape):
        return None
    for number in (0, 1):
        n.ledger.join(axis_of(u, 0), axis_of(matrix, number))
    if matrix.value is None:
        return n.multiply(n.unknown(), n.total(square(n, u)))
    side = len(matrix.value)
    spend_on_factoring(n, side, side)
    symmetric = matrix.value / 2 + matrix.value.T / 2
    scales = np.sqrt(np.abs(symmetric.diagonal()))
    if symmetric[scales == 0].any():
        return None
    scales[scales == 0] = 1
    with np.errstate(all="ignore"):
        scaled = symmetric / scales / scales[:, None]
    if not np.isfinite(scaled).all():
        return None
    values, vectors = np.linalg.eigh(scaled)
    kept = np.abs(values) > 2 * CLEAR_OF_ROUND_OFF * side  # the diagonal is 1, so the rest is round-off
    if len(signs := set(np.sign(values[kept]))) != 1:
        return None if signs else n.constant(0)
    vectors[np.abs(vectors) < ROUND_OFF] = 0  # such an entry would be taken for a sign of other units
    root = (vectors[:, kept] * np.sqrt(np.abs(values[kept]))).T * scales
    return n.scale(signs.pop(), n.total(square(n, n.matmul(n.constant(root), u))))


def spend_on_factoring(n: Nodes, rows: int, columns: int) -> None:
    if columns > limits.FACTORED_SIDE:
        help = "use weights, as in `l2(c * u)`"
        raise too_big("this matrix", columns, "columns", limits.FACTORED_SIDE, n.span, help)
    n.spend(rows * columns * (1 + columns // 100))


def divide(n: Nodes, left: Expr, right: Expr) -> Expr:
    if not isinstance(right, Constant):
        return n.multiply(left, n.apply(atoms.RAISE, right, -1.0))
    if right.value is None:
        return n.multiply(left, right)
    if not right.value.all():
        raise n.error("value", "division by zero", f"{quote(right.span)} must not be 0")
    if isinstance(left, Constant):
        return _on_constants(n, np.divide, left, right)
    return n.multiply(left, _on_constants(n, np.divide, n.constant(1), right))


def _on_constants(n: Nodes, operation: np.ufunc, left: Constant, right: Constant) -> Constant:
    shape = n.common_shape((left, right))
    n.spend(n.require_room(shape))
    if left.value is None or right.value is None:
        return n.ledger.paired(n.unknown(shape), left, right)
    provenance = combined(left.provenance + raised(right.provenance, -1))
    if operation is np.power:
        provenance = () if right.shape or right.provenance else raised(left.provenance, float(right.value))
    with np.errstate(all="ignore"):
        result = n.computed(operation(left.value, right.value), (left, right), provenance)
    return n.ledger.paired(result, left, right)


def square(n: Nodes, node: Expr) -> Expr:
    if is_apply(node, atoms.ABS):
        node = node.args[0]
    if isinstance(node, ex.Apply) and node.atom is atoms.NORM and node.parameter == 2:
        return n.total(n.apply(atoms.SQUARE, node.args[0]))
    return n.apply(atoms.SQUARE, node)


def power(n: Nodes, base: Expr, exponent: Expr) -> Expr:
    if isinstance(base, Constant):
        if isinstance(exponent, Constant):
            return _on_constants(n, np.power, base, exponent)
        if value_range(base)[0] <= 0:
            help = "use a base above 0, or a constant exponent"
            raise n.error("value", "the base of a varying exponent must be positive", help)
        return n.apply(atoms.EXP, n.multiply(n.apply(atoms.LOG, base), exponent))
    p = number_of(exponent, "the exponent", n.span)
    if p is None:
        return n.multiply(n.unknown(), base)
    if not np.isfinite(p):
        raise n.error("value", "the exponent must be finite", "for the largest entry, use `linf(u)`")
    if p in (0, 1):
        return base if p else n.broadcast(n.constant(1), base.shape)
    if p in (2, 0.5):
        return square(n, base) if p == 2 else root(n, base)
    is_convex = p > 1 and (p % 2 == 0 or sign_of(base) in (1, None))
    return n.apply(atoms.POWER if is_convex else atoms.RAISE, base, p)


def root(n: Nodes, node: Expr) -> Expr:
    if isinstance(node, Constant):
        return n.apply(atoms.SQRT, node)
    if is_apply(node, atoms.SQUARE):
        return n.apply(atoms.ABS, node.args[0])
    if not node.shape and (inner := squared_vector(n, node)):
        return n.norm(2, inner)
    return n.apply(atoms.SQRT, node)


def squared_vector(n: Nodes, node: Expr) -> Expr | None:
    """v, if the node is a sum of squares with weights that are not negative: sum(node) = sum(v^2)."""
    if isinstance(node, Constant):
        return n.apply(atoms.SQRT, node) if sign_of(node) in (1, None) else None
    if is_apply(node, atoms.SQUARE):
        return node.args[0]
    if not node.shape and (terms := summed(n, node)):
        return squared_vector(n, terms)
    if isinstance(node, ex.Add) and not node.shape:
        parts = [part for arg in node.args if (part := squared_vector(n, arg))]
        return concatenate(n, parts) if len(parts) == len(node.args) else None
    if (split := split_factor(node)) and sign_of(split[0]) in (1, None):
        inner = squared_vector(n, split[1])
        if inner and (split[1].shape or not split[0].shape):
            return n.multiply(n.apply(atoms.SQRT, split[0]), inner)
    if isinstance(node, ex.Take) and node.shape and (inner := squared_vector(n, node.args[0])):
        return n.take(inner, node.index, node.shape) if node.args[0].shape else None
    return None


def summed(n: Nodes, node: Expr) -> Expr | None:
    """The vector of terms of a single number written as `sum(v)` or `c @ v`."""
    if isinstance(node, ex.Sum):
        return node.args[0]
    return n.multiply(*node.args) if isinstance(node, ex.MatMul) else None


def concatenate(n: Nodes, parts: list[Expr]) -> Expr:
    """One vector of the entries of all the parts."""
    if not any(part.shape for part in parts):
        return n.stack(parts)
    sizes = [size for part in parts if (size := shapes.size(part.shape))]
    if len(sizes) < len(parts):
        return n.take(n.stack([n.take(part, None) for part in parts]), None, ("several",))
    longest = max(sizes)
    n.spend(n.require_room((len(parts), longest)))
    padded = [
        part if part.shape in ((), (longest,)) else n.take(part, np.minimum(np.arange(longest), size - 1))
        for part, size in zip(parts, sizes, strict=True)
    ]
    return n.take(n.stack(padded), np.flatnonzero(np.arange(longest) < np.array(sizes)[:, None]))


def logarithm(n: Nodes, node: Expr) -> Expr:
    if isinstance(node, Constant) or (found := _log_of_exponentials(n, node)) is None:
        return n.apply(atoms.LOG, node)
    return n.broadcast(found, node.shape)


def _log_of_exponentials(n: Nodes, node: Expr) -> Expr | None:
    """The logarithm of a product, quotient or sum of `exp(u)` and positive constants, such as a sigmoid."""
    if isinstance(node, Constant):
        return n.apply(atoms.LOG, node) if value_range(node)[0] > 0 else None
    if is_apply(node, atoms.EXP):
        return node.args[0]
    if isinstance(node, ex.Apply) and node.atom is atoms.RAISE:
        base = _log_of_exponentials(n, node.args[0])
        return base and n.scale(node.parameter, base)
    if not isinstance(node, ex.Add | ex.Multiply) or len(node.args) != 2:
        return None
    one, other = sorted(node.args, key=lambda arg: not isinstance(arg, Constant))
    if not ((first := _log_of_exponentials(n, one)) and (second := _log_of_exponentials(n, other))):
        return None
    if isinstance(node, ex.Add):
        if isinstance(one, Constant) and value_range(one) == (1, 1):
            return n.apply(atoms.SOFTPLUS, second)
        second = n.apply(atoms.SOFTPLUS, n.subtract(second, first))
    return n.add(first, second)


def elementwise_extreme(n: Nodes, sign: int, args: list[Expr]) -> Expr:
    """`max` or `min` of several arguments. One that is infinite and never attained is left out."""
    shape = n.common_shape(args)
    idle = (-sign * np.inf,) * 2
    kept = [a for a in args if not isinstance(a, Constant) or is_finite(a) or value_range(a) != idle] or args
    return n.broadcast(n.extreme(sign, n.stack(kept)) if len(kept) > 1 else kept[0], shape)
