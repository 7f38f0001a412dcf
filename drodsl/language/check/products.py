"""Products, quotients and powers. One of decisions is restated where it is a known convex form."""

import math

import numpy as np

from drodsl.base.faults import quote
from drodsl.base.tolerances import ROUND_OFF
from drodsl.ir import atoms, shapes
from drodsl.ir import expressions as ex
from drodsl.ir.curvature import curvature, is_affine
from drodsl.ir.expressions import Constant, Expr, Uses
from drodsl.ir.ranges import sign_of, value_range
from drodsl.ir.rewrite import nodes, same
from drodsl.language.check import algebra, polynomials, quadratics
from drodsl.language.check.algebra import is_apply, split_factor, square
from drodsl.language.check.nodes import Nodes, awaits_data, number_of


def times(n: Nodes, left: Expr, right: Expr) -> Expr:
    if not isinstance(right, Constant):
        if same(left, right):
            return _alike(n, left, right)
        if (split := split_factor(left)) and same(split[1], right):
            return n.multiply(split[0], _alike(n, split[1], right))
    return _restated(n, left, right) or n.multiply(left, right)


def _alike(n: Nodes, left: Expr, right: Expr) -> Expr:
    """A square. While their indices await the data, w[0] and w[1] look alike too, and tell no curvature."""
    is_sure = left.span.text == right.span.text or not any(map(awaits_data, nodes([right])))
    return square(n, right) if is_sure else n.multiply(n.unknown(), square(n, right))


def dot(n: Nodes, left: Expr, right: Expr) -> Expr:
    # Scalars move outside, so that `-x @ w` leaves the samples as they are.
    if (split := split_factor(left)) and not split[0].shape:
        return n.multiply(split[0], dot(n, split[1], right))
    if len(left.shape) == len(right.shape) == 1 and not isinstance(right, Constant):
        if same(left, right):
            return n.total(square(n, right))
        if isinstance(left, ex.MatMul) and (form := quadratics.form(n, left.args[0], left.args[1], right)):
            return form
        if isinstance(right, ex.MatMul) and (form := quadratics.form(n, left, *right.args)):
            return form
        if not shapes.differ(left.shape[0], right.shape[0]) and (terms := _restated(n, left, right)):
            return n.total(terms)
    return n.matmul(left, right)


def divide(n: Nodes, left: Expr, right: Expr) -> Expr:
    if not isinstance(right, Constant):
        if is_affine(right) and (line := _in_terms_of(n, right, left)):  # as in x / (1 + x)
            return n.add(line[0], n.multiply(line[1], _raised(n, right, -1.0)))
        reciprocal = _raised(n, right, -1.0)
        return _restated(n, left, reciprocal) or n.multiply(left, reciprocal)
    if right.value is None:
        return n.multiply(left, right)
    if not right.value.all():
        raise n.error("value", "division by zero", f"{quote(right.span)} must not be 0")
    if isinstance(left, Constant):
        return algebra.on_constants(n, np.divide, left, right)
    return n.multiply(left, algebra.on_constants(n, np.divide, n.constant(1), right))


def power(n: Nodes, base: Expr, exponent: Expr) -> Expr:
    if isinstance(base, Constant):
        if isinstance(exponent, Constant):
            return algebra.on_constants(n, np.power, base, exponent)
        if value_range(base)[0] <= 0:
            help = "use a base above 0, or a constant exponent"
            raise n.error("value", "the base of a varying exponent must be positive", help)
        return n.apply(atoms.EXP, n.multiply(n.apply(atoms.LOG, base), exponent))
    p = number_of(exponent, "the exponent", n.span)
    if p is None:
        return n.multiply(n.unknown(), base)
    if not np.isfinite(p):
        raise n.error("value", "the exponent must be finite", "for the largest entry, use `linf(u)`")
    return _raised(n, base, p)


def root(n: Nodes, node: Expr) -> Expr:
    return n.apply(atoms.SQRT, node) if isinstance(node, Constant) else _raised(n, node, 0.5)


def logarithm(n: Nodes, node: Expr) -> Expr:
    found = algebra.logarithm(n, node)
    if is_apply(found, atoms.LOG) and (monomial := _monomial(n, node)) and monomial[1] != 1:
        return n.scale(monomial[1], n.apply(atoms.LOG, monomial[0]))
    return found


def _raised(n: Nodes, base: Expr, p: float) -> Expr:
    if p == 0.5 and (norm := algebra.root_of_squares(n, polynomials.gathered(n, base))):
        return norm
    if isinstance(base, ex.Sum) and is_apply(base.args[0], atoms.POWER):  # a norm that is written out
        entries, order = _as_power(n, base.args[0])
        if _whole(p * order) == 1:
            return n.norm(order, entries.args[0] if is_apply(entries, atoms.ABS) else entries)
    if p < 1 and (inner := _monomial(n, base)) and inner[1] > 1 >= _whole(p * inner[1]):  # as in sqrt(x * y)
        base, p = inner[0], _whole(p * inner[1])
    if p < 1 and is_apply(base, atoms.EXP):
        return n.apply(atoms.EXP, n.scale(p, base.args[0]))
    if p in (0, 1):
        return base if p else n.broadcast(n.constant(1), base.shape)
    if p in (2, 0.5):
        return square(n, base) if p == 2 else n.apply(atoms.SQRT, base)
    sign = sign_of(base)
    if p > 0:
        is_convex = p % 2 == 0 or sign in (1, None)
        return n.apply(atoms.ROOT if p < 1 else atoms.POWER if is_convex else atoms.RAISE, base, p)
    if Uses.DECISION in base.uses and (sign in (1, None) or (sign == 0 and p % 1)):
        return n.apply(atoms.POLE, n.scale(-1, base), p)
    if Uses.DECISION in base.uses and sign == -1 and not p % 1:
        return n.scale(-1 if p % 2 else 1, n.apply(atoms.POLE, base, p))
    return n.apply(atoms.RAISE, base, p)


def _whole(degree: float) -> float:
    """Exponents such as 0.1 + 0.2 + 0.7 are meant to add up to 1."""
    return 1.0 if math.isclose(degree, 1, rel_tol=ROUND_OFF) else degree


def _restated(n: Nodes, left: Expr, right: Expr) -> Expr | None:
    """A product of two functions of the decisions, in a form whose curvature the rules can tell."""
    if Uses.DECISION not in left.uses & right.uses:
        return None
    n.common_shape((left, right))
    for one, other in ((left, right), (right, left)):
        if split := _split_data(one):
            inner = _restated(n, split[1], other)
            return inner and n.multiply(split[0], inner)
    (base, p), (other_base, q) = _as_power(n, left), _as_power(n, right)
    keeps_domain = sign_of(base) in (1, None) or not (p % 1 or q % 1)
    if same(base, other_base) and p + q and keeps_domain:
        return _raised(n, base, p + q)
    if is_apply(left, atoms.EXP) and is_apply(right, atoms.EXP):
        return n.apply(atoms.EXP, n.add(left.args[0], right.args[0]))
    if is_affine(left) and (line := _in_terms_of(n, left, right)):  # as in p * (a - b * p)
        return n.add(n.multiply(line[0], square(n, left)), n.multiply(line[1], left))
    if (both := _joined(n, _monomial(n, left), _monomial(n, right))) and both[1] <= 1:
        return _raised(n, *both)
    return _uneven(n, left, right) or _uneven(n, right, left)


def _uneven(n: Nodes, one: Expr, other: Expr) -> Expr | None:
    """x^2 / y, x * log(x), x * log(x / y) or x * log(y / x)."""
    base, p = _as_power(n, other)
    if p == -1 and sign_of(base) in (1, None) and (size := algebra.root_of_squares(n, one)):
        return n.apply(atoms.QUOTIENT, n.stack([size, n.scale(-1, base)]))
    slope, core, rest = _as_line(n, other)
    if not is_apply(core, atoms.LOG):
        return None
    if core is not other:  # as in x * (log(x) - 1)
        entropy = _uneven(n, one, core)
        return entropy and n.add(n.multiply(slope, entropy), n.multiply(rest, one))
    if same(inside := other.args[0], one):
        return n.apply(atoms.RELATIVE_ENTROPY, n.stack([one, n.constant(1)]))
    for top, factor in (inside.args, inside.args[::-1]) if isinstance(inside, ex.Multiply) else ():
        if same(top, one) and sign_of(factor) in (1, None) and value_range(factor)[1] != 0:
            bottom, p = _as_power(n, factor)
            bottom = bottom if p == -1 else n.apply(atoms.RAISE, factor, -1.0)
            return n.apply(atoms.RELATIVE_ENTROPY, n.stack([one, bottom]))
        if _as_power(n, top)[1] == -1 and same(_as_power(n, top)[0], one) and sign_of(one) in (1, None):
            return n.scale(-1, n.apply(atoms.RELATIVE_ENTROPY, n.stack([one, factor])))
    return None


def _split_data(node: Expr) -> tuple[Expr, Expr] | None:
    """(c, u) for a product in which c uses no decision."""
    for factor, rest in (node.args, node.args[::-1]) if isinstance(node, ex.Multiply) else ():
        if Uses.DECISION not in factor.uses:
            return factor, rest
    return None


def _as_power(n: Nodes, node: Expr) -> tuple[Expr, float]:
    """(u, p) for u^p."""
    if isinstance(node, ex.Apply):
        if node.atom in (atoms.SQUARE, atoms.SQRT):
            return node.args[0], 2.0 if node.atom is atoms.SQUARE else 0.5
        if node.atom in (atoms.POWER, atoms.ROOT, atoms.RAISE):
            return node.args[0], node.parameter
        if node.atom is atoms.POLE:
            return algebra.under_pole(n, node), node.parameter
    return node, 1.0


def _monomial(n: Nodes, node: Expr) -> tuple[Expr, float] | None:
    """(u, p) for a product of powers that equals u^p, where u is concave and never negative."""
    if Uses.DECISION not in node.uses:
        return None
    if isinstance(node, ex.Multiply) and not (split := _split_data(node)):
        return _joined(n, *(_monomial(n, arg) for arg in node.args))
    if isinstance(node, ex.Multiply) and split and sign_of(split[0]) in (1, None):
        if (inner := _monomial(n, split[1])) is None or (inner[1] < 0 and value_range(split[0])[0] == 0):
            return None
        return n.multiply(n.apply(atoms.RAISE, split[0], 1 / inner[1]), inner[0]), inner[1]
    base, p = _as_power(n, node)
    return (base, p) if sign_of(base) in (1, None) and curvature(base).suits(-1) else None


def _joined(
    n: Nodes, one: tuple[Expr, float] | None = None, other: tuple[Expr, float] | None = None
) -> tuple[Expr, float] | None:
    """x^a y^b is a geometric mean to the power a + b, if a and b have one sign."""
    if one is None or other is None or one[1] * other[1] <= 0:
        return None
    degree = one[1] + other[1]
    return n.apply(atoms.GEOMETRIC_MEAN, n.stack([one[0], other[0]]), one[1] / degree), _whole(degree)


def _in_terms_of(n: Nodes, unit: Expr, node: Expr) -> tuple[Expr, Expr] | None:
    """(a, b) with node = a * unit + b, where a and b use no decision."""
    if Uses.DECISION not in unit.uses & node.uses:
        return None
    (ours, core, our_rest), (theirs, other, their_rest) = _as_line(n, unit), _as_line(n, node)
    if not (same(core, other) and isinstance(ours, Constant)) or (
        ours.value is not None and not ours.value.all()
    ):
        return None
    slope = divide(n, theirs, ours)
    return slope, n.subtract(their_rest, n.multiply(slope, our_rest))


def _as_line(n: Nodes, node: Expr) -> tuple[Expr, Expr, Expr]:
    """(a, u, b) with node = a * u + b, where only u uses decisions."""
    if split := _split_data(node):
        slope, core, rest = _as_line(n, split[1])
        return n.multiply(split[0], slope), core, n.multiply(split[0], rest)
    chosen = [arg for arg in node.args if Uses.DECISION in arg.uses]
    if isinstance(node, ex.Add) and len(chosen) == 1:
        slope, core, rest = _as_line(n, chosen[0])
        return slope, core, n.add(rest, *(arg for arg in node.args if arg is not chosen[0]))
    return n.constant(1), node, n.constant(0)
