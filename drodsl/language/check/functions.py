"""The built-in functions, one record each."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import inf

from drodsl.ir import atoms, shapes
from drodsl.ir.expressions import Expr
from drodsl.ir.ranges import value_range
from drodsl.language.check import algebra
from drodsl.language.check.indexing import class_count, one_hot
from drodsl.language.check.nodes import Nodes, constant_of, number_of


@dataclass(frozen=True)
class Builtin:
    name: str
    parameters: tuple[str, ...]
    build: Callable[..., Expr] | None  # of a Nodes and the arguments; None for a function of a network
    has_axis: bool = False
    is_variadic: bool = False
    order: float | None = None  # of a norm


def _along(n: Nodes, u: Expr, axis: Expr | None) -> Expr:
    """The argument, with what is to be reduced along axis 0."""
    if axis is None:
        return n.flatten(u) if u.shape else u
    number = number_of(axis, "`axis`", n.span)
    if number not in range(-len(u.shape), len(u.shape)):
        help = "`axis = 0` goes down the columns of a matrix, and `axis = 1` along its rows"
        raise n.error("index", f"{shapes.describe(u.shape)} has no such axis", help)
    return n.transpose(u) if number in (1, -1) else u


def _count(n: Nodes, length: int | str) -> Expr:
    return n.unknown() if isinstance(length, str) else n.constant(length)


def _length(n: Nodes, u: Expr) -> Expr:
    if not u.shape:
        help = "one named column is a single number: declare its weight as `var w`, and multiply with `*`"
        raise n.error("shape", "a single number has no length", help)
    return _count(n, u.shape[0])


def _mean(n: Nodes, u: Expr, axis: Expr | None = None) -> Expr:
    if not u.shape and axis is None:
        message = "`mean` averages the entries of a vector, and this is a single number"
        raise n.error("shape", message, "the mean over the samples is `E[...]`")
    u = _along(n, u, axis)
    return algebra.divide(n, n.total(u), _length(n, u))


def _extreme(sign: int, n: Nodes, *args: Expr, axis: Expr | None = None) -> Expr:
    if len(args) == 1:
        return n.extreme(sign, _along(n, args[0], axis))
    if axis is not None:
        raise n.error("argument", "`axis` goes with one argument only", "several are compared entry by entry")
    return algebra.elementwise_extreme(n, sign, list(args))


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


def _multiclass_hinge(n: Nodes, s: Expr, y: Expr) -> Expr:
    if len(s.shape) != 1:
        message = f"`multiclass_hinge` needs a vector of scores, not {shapes.describe(s.shape)}"
        raise n.error(
            "shape", message, "give one score for each class, as in `multiclass_hinge(W @ x + b, y)`"
        )
    chosen = one_hot(n, y, s.shape[0])
    return n.subtract(n.extreme(1, n.add(s, n.constant(1), n.scale(-1, chosen))), n.matmul(chosen, s))


def norm_function(name: str, order: float) -> Builtin:
    def build(n: Nodes, u: Expr, axis: Expr | None = None) -> Expr:
        return n.norm(order, _along(n, u, axis))

    return Builtin(name, ("u",), build, has_axis=True, order=order)


def _bare_lp(n: Nodes, _: Expr) -> Expr:
    raise n.error("type", "`lp(p)` is a norm, not a value", "apply it, as in `lp(3)(u)`")


LP = Builtin("lp", ("p",), _bare_lp)


def of_atom(name: str, atom: atoms.Atom) -> Builtin:
    return Builtin(name, ("u",), lambda n, u: n.apply(atom, u))


BUILTINS = {
    builtin.name: builtin
    for builtin in (
        Builtin("sum", ("u",), lambda n, u, axis=None: n.total(_along(n, u, axis)), has_axis=True),
        Builtin("mean", ("u",), _mean, has_axis=True),
        Builtin("max", ("u",), partial(_extreme, 1), has_axis=True, is_variadic=True),
        Builtin("min", ("u",), partial(_extreme, -1), has_axis=True, is_variadic=True),
        *(of_atom(atom.name, atom) for atom in atoms.NAMED),
        # These two replace the plain atoms, to recognise a norm or a logistic loss that is written out.
        Builtin("sqrt", ("u",), algebra.root),
        Builtin("log", ("u",), algebra.logarithm),
        Builtin("len", ("u",), _length),
        Builtin("classes", ("y",), lambda n, y: _count(n, class_count(n, y))),
        Builtin("transpose", ("u",), Nodes.transpose),
        norm_function("l1", 1.0),
        norm_function("l2", 2.0),
        norm_function("linf", inf),
        LP,
        Builtin("hinge", ("z",), _hinge),
        Builtin("logloss", ("z",), lambda n, z: n.apply(atoms.SOFTPLUS, n.scale(-1, z))),
        Builtin("pinball", ("e", "q"), _pinball),
        Builtin("epsilon_insensitive", ("e", "eps"), _epsilon_insensitive),
        Builtin("huber", ("e", "delta"), _huber),
        Builtin("multiclass_hinge", ("s", "y"), _multiclass_hinge),
        Builtin("longest_path", ("network", "lengths"), None),
        Builtin("max_flow", ("network", "capacities", "source", "sink"), None),
        Builtin("connected", ("network", "states", "source", "sink"), None),
    )
}
