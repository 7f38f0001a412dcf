"""The built-in functions, one record each."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from math import inf, isqrt

import numpy as np

from drodsl.base import limits
from drodsl.base.faults import too_big
from drodsl.ir import atoms, shapes
from drodsl.ir.expressions import Constant, Expr, Uses
from drodsl.ir.index_sets import Axes, IndexSet
from drodsl.ir.ranges import value_range
from drodsl.ir.semidefinite import is_invertible
from drodsl.language.check import algebra, matching, products
from drodsl.language.check.indexing import class_count, one_hot
from drodsl.language.check.nodes import Nodes, constant_of, number_of


@dataclass(frozen=True)
class Builtin:
    name: str
    parameters: tuple[str, ...]
    build: Callable[..., Expr] | None  # of a Nodes and the arguments; None if it reads them as written
    is_entrywise: bool = True  # so its arguments are lined up for it
    has_axis: bool = False
    is_variadic: bool = False
    reduce: Callable[[Nodes, Expr], Expr] | None = None  # along axis 0, if it also takes a generator
    order: float | None = None  # of a norm


def _axis_number(n: Nodes, u: Expr, axis: Expr | IndexSet) -> int:
    axes = matching.axes_of(u)
    if isinstance(axis, IndexSet):
        if axes.count(axis) != 1:
            message = f"{matching.described(u)} has {'two axes' if axis in axes else 'no axis'} `{axis.name}`"
            raise n.error("index", message, "name one of its sets or give its number, or use a generator")
        return axes.index(axis)
    number = number_of(axis, "`axis`", n.span)
    if number not in range(-len(axes), len(axes)):
        help = "`axis = 0` goes down the columns of a matrix, and `axis = 1` along its rows"
        raise n.error("index", f"{matching.described(u)} has no such axis", help)
    return int(number or 0) % len(axes)


def _along(n: Nodes, u: Expr, axis: Expr | IndexSet | None) -> tuple[Expr, Axes]:
    """The argument with what is to be reduced along axis 0, and the axes that remain."""
    if axis is not None:
        u = matching.following(n, u, [axis] if isinstance(axis, IndexSet) and axis not in u.axes else [])
        return matching.along(n, u, [_axis_number(n, u, axis)])
    return matching.along(n, u, range(len(matching.own_shape(u)))) if u.shape else (u, ())


def _reduction(name: str, reduce: Callable[[Nodes, Expr], Expr], order: float | None = None) -> Builtin:
    def build(n: Nodes, u: Expr, axis: Expr | IndexSet | None = None) -> Expr:
        if name == "mean" and not matching.own_shape(u) and axis is None:
            message = "`mean` averages the entries of a vector, and this is a single number"
            raise n.error("shape", message, "the mean over the samples is `E[...]`")
        vector, axes = _along(n, u, axis)
        return n.labelled(reduce(n, vector), axes)

    return Builtin(name, ("u",), build, is_entrywise=False, has_axis=True, reduce=reduce, order=order)


def _cumulative(n: Nodes, u: Expr, axis: Expr | IndexSet | None = None) -> Expr:
    if axis is None and len(matching.own_shape(u)) != 1:
        help = "name it, as in `cumsum(u, axis = Weeks)`"
        raise n.error("shape", f"`cumsum` runs along one axis, and this is {matching.described(u)}", help)
    number = 0 if axis is None else _axis_number(n, u, axis)
    length, others = u.shape[number], [k for k in range(len(u.shape)) if k != number]
    if isinstance(u, Constant) and u.value is not None:
        return n.labelled(n.computed(u.value.cumsum(number), [u], ()), u.axes)
    if isinstance(length, int) and length**2 > limits.ARRAY_ENTRIES:
        help = "give the running sum a decision, as in `stock[t] == stock[t - 1] + make[t]`"
        raise too_big("this running sum", length, "steps", isqrt(limits.ARRAY_ENTRIES), n.span, help)
    ones = n.constant(np.tri(length)) if isinstance(length, int) else n.unknown((length, length))
    rest = tuple(u.shape[k] for k in others)
    sums = n.matmul(ones, n.rearranged(u, [number, *others], (length, shapes.joined(rest))[: len(u.shape)]))
    sums = n.rearranged(sums, range(len(sums.shape)), (length, *rest))
    return n.labelled(n.rearranged(sums, np.argsort([number, *others]).tolist(), u.shape), u.axes)


def _inverse(n: Nodes, matrix: Expr) -> Expr:
    shape = matching.own_shape(matrix)
    if len(shape) != 2 or (shapes.size(shape) is not None and shape[0] != shape[1]):
        message = f"`inv` needs a square matrix, not {matching.described(matrix)}"
        raise n.error("shape", message, "for the reciprocal of each entry, write `1 / u`")
    axes = (*matrix.axes[1::-1], *matrix.axes[2:])
    if matrix.uses is Uses.RISK and shape == matrix.shape:  # a statistic, such as a covariance
        if isinstance(side := shape[0], int):
            algebra.spend_on_factoring(n, side, side)
        return n.labelled(n.apply(atoms.INV, matrix), axes)
    if (constant := constant_of(matrix, "the argument of `inv`", n.span)).value is None:
        return n.labelled(n.unknown(matrix.shape), axes)
    n.spend(constant.value.size * (1 + len(constant.value) // 100))
    stack = np.moveaxis(constant.value, (0, 1), (-2, -1))
    if not is_invertible(stack):
        help = "no row may be a combination of the others, and no entry infinite"
        raise n.error("value", "this matrix has no inverse", help)
    return n.labelled(n.computed(np.moveaxis(np.linalg.inv(stack), (-2, -1), (0, 1)), [constant], ()), axes)


def _count(n: Nodes, length: int | str) -> Expr:
    return n.unknown() if isinstance(length, str) else n.constant(length)


def _length(n: Nodes, u: Expr | IndexSet) -> Expr:
    if isinstance(u, IndexSet):
        return _count(n, u.length)
    if not matching.own_shape(u):
        help = "one named column is a single number: declare its weight as `var w`, and multiply with `*`"
        raise n.error("shape", "a single number has no length", help)
    return _count(n, u.shape[0])


def _mean(n: Nodes, u: Expr) -> Expr:
    return products.divide(n, n.total(u), _count(n, u.shape[0]))


def _extreme(sign: int, n: Nodes, *args: Expr) -> Expr:
    return algebra.elementwise_extreme(n, sign, list(args))


def _max_or_min(name: str, sign: int) -> Builtin:
    of_one = _reduction(name, lambda n, u: n.extreme(sign, u))

    def build(n: Nodes, *args: Expr, axis: Expr | IndexSet | None = None) -> Expr:
        if len(args) == 1 and of_one.build:
            return of_one.build(n, args[0], axis)
        if axis is not None:
            help = "several are compared entry by entry"
            raise n.error("argument", "`axis` goes with one argument only", help)
        return matching.entrywise(n, partial(_extreme, sign, n), args)

    return replace(of_one, build=build, is_variadic=True)


def _hinge(n: Nodes, z: Expr) -> Expr:
    return _extreme(1, n, n.subtract(n.constant(1), z), n.constant(0))


def _pinball(n: Nodes, e: Expr, q: Expr) -> Expr:
    low, high = value_range(constant_of(q, "the quantile of `pinball`", n.span))
    if low < 0 or high > 1:
        help = f"for {high:g}%, write {high / 100:g}" if 1 < high <= 100 else "the median is 0.5"
        raise n.error("value", "the quantile of `pinball` must lie between 0 and 1", help)
    return _extreme(1, n, n.multiply(q, e), n.multiply(n.add(q, n.constant(-1)), e))


def _epsilon_insensitive(n: Nodes, e: Expr, eps: Expr) -> Expr:
    if value_range(constant_of(eps, "the width of `epsilon_insensitive`", n.span))[0] < 0:
        raise n.error("value", "the width of `epsilon_insensitive` cannot be negative", "0 gives `abs(e)`")
    return _extreme(1, n, n.subtract(e, eps), n.subtract(n.scale(-1, e), eps), n.constant(0))


def _huber(n: Nodes, e: Expr, delta: Expr) -> Expr:
    width = number_of(delta, "the `delta` of `huber`", n.span)
    if width is None:
        return n.multiply(n.unknown(), n.apply(atoms.HUBER, e, 1.0))
    if width <= 0:
        raise n.error("value", "the `delta` of `huber` must be positive", "it is where the loss turns linear")
    return n.scale(0.5, algebra.square(n, e)) if width == inf else n.apply(atoms.HUBER, e, width)


def _own_class(n: Nodes, loss: str, s: Expr, y: Expr) -> Expr:
    """The label's indicator, in the order of the scores."""
    if len(s.shape) != 1 or matching.loop_of(s):
        message = f"`{loss}` needs a vector of scores, not {shapes.describe(s.shape)}"
        raise n.error("shape", message, f"give one score for each class, as in `{loss}(W @ x + b, y)`")
    return one_hot(n, y, s.shape[0], matching.axes_of(s)[0])


def _cross_entropy(n: Nodes, s: Expr, y: Expr) -> Expr:
    chosen = _own_class(n, "cross_entropy", s, y)
    return n.subtract(algebra.logsumexp(n, s), n.matmul(chosen, s))


def _multiclass_hinge(n: Nodes, s: Expr, y: Expr) -> Expr:
    chosen = _own_class(n, "multiclass_hinge", s, y)
    return n.subtract(n.extreme(1, n.add(s, n.constant(1), n.scale(-1, chosen))), n.matmul(chosen, s))


def norm_function(name: str, order: float) -> Builtin:
    return _reduction(name, lambda n, u: n.norm(order, u), order)


def _bare_lp(n: Nodes, _: Expr) -> Expr:
    raise n.error("type", "`lp(p)` is a norm, not a value", "apply it, as in `lp(3)(u)`")


LP = Builtin("lp", ("p",), _bare_lp)


def of_atom(name: str, atom: atoms.Atom) -> Builtin:
    def reduced(n: Nodes, u: Expr) -> Expr:
        vector, axes = matching.along(n, u, range(len(matching.own_shape(u)))[:1])
        return n.labelled(n.apply(atom, vector), axes)

    return Builtin(name, ("u",), reduced if atom.reduces else lambda n, u: n.apply(atom, u), not atom.reduces)


LENGTH = Builtin("len", ("u",), _length, is_entrywise=False)
COLUMNS = Builtin("columns", ("table",), None)
ONEHOT = Builtin("onehot", ("columns",), None)
STEPS = {
    name: Builtin(name, (parameter,), None)
    for name, parameter in {"first": "set", "last": "set", "prev": "member", "next": "member"}.items()
}
BUILTINS = {
    builtin.name: builtin
    for builtin in (
        _reduction("sum", Nodes.total),
        _reduction("mean", _mean),
        _reduction("logsumexp", algebra.logsumexp),
        _max_or_min("max", 1),
        _max_or_min("min", -1),
        Builtin("cumsum", ("u",), _cumulative, is_entrywise=False, has_axis=True),
        *(of_atom(atom.name, atom) for atom in atoms.NAMED),
        # These two replace the plain atoms, to recognise a norm or a logistic loss that is written out.
        Builtin("sqrt", ("u",), products.root),
        Builtin("log", ("u",), products.logarithm),
        LENGTH,
        COLUMNS,
        ONEHOT,
        *STEPS.values(),
        Builtin("classes", ("y",), lambda n, y: _count(n, class_count(n, y))),
        Builtin("transpose", ("u",), matching.transposed, is_entrywise=False),
        Builtin("inv", ("matrix",), _inverse, is_entrywise=False),
        norm_function("l1", 1.0),
        norm_function("l2", 2.0),
        norm_function("linf", inf),
        LP,
        Builtin("hinge", ("z",), _hinge),
        Builtin("logloss", ("z",), lambda n, z: n.apply(atoms.SOFTPLUS, n.scale(-1, z))),
        Builtin("pinball", ("e", "q"), _pinball),
        Builtin("epsilon_insensitive", ("e", "eps"), _epsilon_insensitive),
        Builtin("huber", ("e", "delta"), _huber),
        Builtin("multiclass_hinge", ("s", "y"), _multiclass_hinge, is_entrywise=False),
        Builtin("cross_entropy", ("s", "y"), _cross_entropy, is_entrywise=False),
        Builtin("longest_path", ("network", "lengths"), None),
        Builtin("max_flow", ("network", "capacities", "source", "sink"), None),
        Builtin("connected", ("network", "states", "source", "sink"), None),
    )
}
