"""Squares, roots and logarithms, with the convex forms that hide in them."""

from dataclasses import replace

import numpy as np

from drodsl.base import limits
from drodsl.base.faults import too_big
from drodsl.base.provenance import combined, raised
from drodsl.ir import atoms, shapes
from drodsl.ir import expressions as ex
from drodsl.ir.curvature import is_affine
from drodsl.ir.expressions import Constant, Expr, Measure, Uses
from drodsl.ir.ranges import sign_of, value_range
from drodsl.ir.stages import holders
from drodsl.language.check.nodes import Nodes, is_finite


def split_factor(node: Expr) -> tuple[Constant, Expr] | None:
    """(c, u) for c * u or u * c."""
    if isinstance(node, ex.Multiply):
        for factor, rest in (node.args, node.args[::-1]):
            if isinstance(factor, Constant):
                return factor, rest
    return None


def split_weight(node: Expr) -> tuple[Expr, Expr] | None:
    """(c, u) for c * u or u * c, where c is a constant or a statistic."""
    if isinstance(node, ex.Multiply):
        for factor, rest in (node.args, node.args[::-1]):
            if factor.uses is Uses.RISK and rest.uses & ~Uses.RISK:
                return factor, rest
    return split_factor(node)


def is_apply(node: Expr, atom: atoms.Atom) -> bool:
    return isinstance(node, ex.Apply) and node.atom is atom


def under_pole(n: Nodes, pole: ex.Apply) -> Expr:
    """u for u^p with p < 0, which the atom holds as -u."""
    split = split_factor(pole.args[0])
    is_negated = split and not split[0].shape and split[0].value == -1
    return split[1] if split and is_negated else n.scale(-1, pole.args[0])


def spend_on_factoring(n: Nodes, rows: int, columns: int) -> None:
    if columns > limits.FACTORED_SIDE:
        help = "use weights, as in `l2(c * u)`"
        raise too_big("this matrix", columns, "columns", limits.FACTORED_SIDE, n.span, help)
    n.spend(rows * columns * (1 + columns // 100))


def on_constants(n: Nodes, operation: np.ufunc, left: Constant, right: Constant) -> Constant:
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
    if isinstance(node, ex.Risk) and _measure_of(node) is Measure.DEVIATION and node.ambiguity is None:
        return restated(n, node, Measure.VARIANCE, node.args[0])
    return n.apply(atoms.SQUARE, node)


def restated(n: Nodes, risk: ex.Risk, measure: Measure, operand: Expr) -> Expr:
    """Another measure under the same distribution."""
    terms = (ex.RiskTerm(1.0, measure),)
    return n.finish(replace(risk, shape=operand.shape, axes=(), span=n.span, args=(operand,), terms=terms))


def _measure_of(risk: ex.Risk) -> Measure | None:
    """A single term's measure. A rising function of its highest value is the function's highest value."""
    (term, *others), ambiguity = risk.terms, risk.ambiguity
    is_plain = (
        ambiguity is None or risk.direction == 0 or (risk.direction > 0 and ambiguity.signature.shifts_weight)
    )
    return term.measure if is_plain and not others and term.weight == 1 else None


def _is_mean_for(risk: ex.Risk, measure: Measure) -> bool:
    """Whether it is a mean of decisions that can become part of that measure."""
    if _measure_of(risk) is not Measure.MEAN or Uses.DECISION not in risk.uses or holders([risk]):
        return False
    return risk.ambiguity is None or risk.ambiguity.signature.takes(measure)


def root_of_squares(n: Nodes, node: Expr) -> Expr | None:
    """The root of each entry as a norm, if it is a sum of squares."""
    if isinstance(node, ex.Add) and node.shape:
        legs = [leg for arg in node.args if (leg := root_of_squares(n, arg))]
        return n.norm(2, n.stack(legs)) if len(legs) == len(node.args) else None
    if isinstance(node, ex.Sum) and node.shape:
        inner = squared_vector(n, node.args[0])
        return inner and n.norm(2, inner)
    inner = squared_vector(n, node)
    return inner and (n.apply(atoms.ABS, inner) if node.shape else n.norm(2, inner))


def squared_vector(n: Nodes, node: Expr) -> Expr | None:
    """v, if the node is a sum of squares with weights that are not negative: sum(node) = sum(v^2)."""
    if isinstance(node, Constant):
        return n.apply(atoms.SQRT, node) if sign_of(node) in (1, None) else None
    if is_apply(node, atoms.SQUARE):
        return node.args[0]
    if isinstance(node, ex.Risk):
        return _root_of_measure(n, node)
    if not node.shape and (terms := summed(n, node)):
        return squared_vector(n, terms)
    if isinstance(node, ex.Add) and not node.shape:
        parts = [part for arg in node.args if (part := squared_vector(n, arg))]
        if not all(map(is_affine, parts)):  # a norm of curved entries needs them all to have one sign
            parts = [n.apply(atoms.ABS, part) for part in parts]
        return concatenate(n, parts) if len(parts) == len(node.args) else None
    if (split := split_weight(node)) and sign_of(split[0]) in (1, None):
        inner = squared_vector(n, split[1])
        if inner and (split[1].shape or not split[0].shape):
            return n.multiply(n.apply(atoms.SQRT, split[0]), inner)
    if isinstance(node, ex.Take) and (inner := squared_vector(n, node.args[0])):
        return n.take(inner, node.index, node.shape) if node.args[0].shape else None
    return None


def _root_of_measure(n: Nodes, risk: ex.Risk) -> Expr | None:
    if _measure_of(risk) is Measure.VARIANCE:
        return restated(n, risk, Measure.DEVIATION, risk.args[0])
    return _root_mean_square(n, risk) if _is_mean_for(risk, Measure.ROOT_MEAN_SQUARE) else None


def _root_mean_square(n: Nodes, mean: ex.Risk) -> Expr | None:
    if (size := root_of_squares(n, mean.args[0])) is None:
        return None
    return restated(n, mean, Measure.ROOT_MEAN_SQUARE, size.args[0] if is_apply(size, atoms.ABS) else size)


def _entropic_risk(n: Nodes, mean: ex.Risk) -> Expr | None:
    exponent = _log_of_exponentials(n, mean.args[0])
    return exponent and restated(n, mean, Measure.ENTROPIC, n.broadcast(exponent, mean.shape))


def measure_of_data(n: Nodes, node: Expr) -> Expr | None:
    """`sqrt(E[X^2])` or `log(E[exp(X)])` without decisions as one measure, for a set to apply to."""
    if not isinstance(node, ex.Apply) or not isinstance(mean := node.args[0], ex.Risk):
        return None
    if mean.ambiguity or Uses.DECISION in mean.uses or _measure_of(mean) is not Measure.MEAN:
        return None
    if node.atom is atoms.SQRT:
        return _root_mean_square(n, mean)
    return _entropic_risk(n, mean) if node.atom is atoms.LOG else None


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


def logsumexp(n: Nodes, u: Expr) -> Expr:
    """Along axis 0."""
    return n.total(u) if u.shape[:1] in ((), (1,)) else n.apply(atoms.LOGSUMEXP, u)


def _log_of_exponentials(n: Nodes, node: Expr) -> Expr | None:
    """The logarithm of a product, quotient or sum of `exp(u)` and positive constants, such as a sigmoid."""
    if isinstance(node, Constant):
        return n.apply(atoms.LOG, node) if value_range(node)[0] > 0 else None
    if is_apply(node, atoms.EXP):
        return node.args[0]
    if isinstance(node, ex.Apply) and node.atom is atoms.RAISE:
        base = _log_of_exponentials(n, node.args[0])
        return base and n.scale(node.parameter, base)
    if isinstance(node, ex.Apply) and node.atom is atoms.POLE:
        base = _log_of_exponentials(n, under_pole(n, node))
        return base and n.scale(node.parameter, base)
    if isinstance(node, ex.Risk) and _is_mean_for(node, Measure.ENTROPIC):
        return _entropic_risk(n, node)
    if isinstance(node, ex.Sum):
        exponents = _log_of_exponentials(n, node.args[0])
        return exponents and logsumexp(n, n.broadcast(exponents, node.args[0].shape))
    if isinstance(node, ex.Add) and len(node.args) > 2:
        parts = [part for arg in node.args if (part := _log_of_exponentials(n, arg))]
        return logsumexp(n, n.stack(parts)) if len(parts) == len(node.args) else None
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
