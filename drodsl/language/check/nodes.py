"""Makes typed nodes: checks shapes and limits, and folds constants."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import isfinite
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from drodsl.base import limits
from drodsl.base.arrays import Ints
from drodsl.base.diagnostics import DroError, Span, error
from drodsl.base.faults import Overrun, quote, too_big
from drodsl.base.provenance import Provenance
from drodsl.ir import atoms, build, shapes
from drodsl.ir import expressions as ex
from drodsl.ir.axes import Axis, Pairings
from drodsl.ir.curvature import is_affine, trend
from drodsl.ir.evaluate import Evaluator
from drodsl.ir.expressions import Constant, Expr, Shape
from drodsl.ir.index_sets import Axes, IndexSet
from drodsl.ir.marginals import Declared
from drodsl.ir.ranges import sign_of, value_range

_Node = TypeVar("_Node", bound=Expr)

_FLOPS_PER_ENTRY = 200  # a matrix product does about this many in the time that it takes to fill one entry


class Classes(NamedTuple):
    column: str
    names: tuple[str, ...] | None


class Extent(NamedTuple):
    depth: int
    nodes: int  # with shared ones counted at each use
    tables: frozenset[str]  # of the sample values outside any risk measure


_LEAF = Extent(1, 1, frozenset())


class Join(NamedTuple):
    """The members of one set select from a place of the tuples of another."""

    selecting: IndexSet
    among: IndexSet
    place: int


@dataclass
class Ledger:
    """What the nodes of one model have in common."""

    classes: dict[str, Classes] = field(default_factory=dict)  # by table
    extents: dict[Expr, Extent] = field(default_factory=dict)
    marginals: dict[str, Declared | None] = field(default_factory=dict)  # None while they await the data
    networks: dict[object, atoms.Atom] = field(default_factory=dict)  # by table, source and sink
    sets: dict[str, IndexSet] = field(default_factory=dict)  # as declared
    written_sets: dict[str, IndexSet] = field(default_factory=dict)  # those without a name, by their text
    joins: dict[Join, Span] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    is_preview: bool = False  # there is no data yet
    work: int = 0
    risk_entries: int = 0
    pairings: Pairings | None = None  # kept only where names must be matched

    def paired(self, node: _Node, *others: Expr) -> _Node:
        """For a node that goes with the others entry by entry, though they are not its arguments."""
        if self.pairings:
            for other in others:
                self.pairings.pair(node, other)
        return node

    def join(self, one: Axis, other: Axis) -> None:
        if self.pairings:
            self.pairings.join(one, other)

    def extent(self, node: Expr) -> Extent:
        if node.args:
            return self.extents[node]
        if isinstance(node, ex.Random | ex.Given | ex.Label | ex.Recourse):
            return Extent(1, 1, frozenset([node.table]))
        return _LEAF


def is_finite(node: Constant) -> bool:
    return node.value is None or all(map(isfinite, value_range(node)))


def awaits_data(node: Expr) -> bool:
    """Whether its own length, value or index is still unknown."""
    if isinstance(node, Constant):
        return node.value is None
    return node.index is None if isinstance(node, ex.Take | ex.Scatter) else shapes.size(node.shape) is None


def mentioned_at(leaf: _Node, span: Span) -> _Node:
    value_range(leaf)  # cached before the copy, since a big constant may be mentioned often
    mention = object.__new__(type(leaf))
    vars(mention).update(vars(leaf), span=span)
    return mention


def require_finite(node: Expr, span: Span) -> None:
    if isinstance(node, Constant) and not is_finite(node):
        help = "`inf` can only stand alone, as a bound or an option"
        raise error("value", f"{quote(node.span)} is infinite", span, "a finite number is needed here", help)


class Nodes:
    """Makes checked nodes, all at one place in the source."""

    def __init__(self, ledger: Ledger, span: Span) -> None:
        self.ledger, self.span = ledger, span

    def error(self, code: str, message: str, help: str, label: str = "") -> DroError:
        return error(code, message, self.span, label, help)

    def constant(self, value: ArrayLike, provenance: Provenance = ()) -> Constant:
        return build.constant(value, self.span, provenance)

    def unknown(self, shape: Shape = ()) -> Constant:
        return Constant(shape=shape, span=self.span, value=None)

    def spend(self, entries: int) -> None:
        """Call before computing that many numbers."""
        self.ledger.work += entries
        if self.ledger.work > limits.CONSTANT_WORK:
            what, help = "the arithmetic on constants", "compute them beforehand, and pass them as a `param`"
            fault = too_big(what, self.ledger.work, "entries", limits.CONSTANT_WORK, self.span, help)
            raise Overrun(*fault.diagnostics)

    def require_room(self, shape: Shape) -> int:
        entries = shapes.size(shape) or 0
        if entries > limits.ARRAY_ENTRIES:
            help = "check the shapes: a column combined with a row gives a whole matrix"
            raise too_big("this value", entries, "entries", limits.ARRAY_ENTRIES, self.span, help)
        return entries

    def finish(self, node: Expr) -> Expr:
        """Every node with arguments goes through here."""
        entries = self.require_room(node.shape) if node.shape else 1
        if any(0 in each.shape for each in (node, *node.args)):
            return self._of_nothing(node)
        constants = [arg for arg in node.args if isinstance(arg, Constant)]
        if self.ledger.pairings:
            self.ledger.pairings.add(node)
        if len(constants) == len(node.args) and not isinstance(node, ex.Risk):
            return self.ledger.paired(self._fold(node, constants, entries), node)
        for constant in constants:
            require_finite(constant, self.span)
        depth, count, tables = 0, 1, _LEAF.tables
        for arg in node.args:
            if isinstance(arg, ex.Label) and not arg.shape:
                self._require_two_classes(arg)
            extent = self.ledger.extent(arg)
            depth, count, tables = max(depth, extent.depth), count + extent.nodes, tables | extent.tables
        if depth >= limits.EXPRESSION_DEPTH:
            help = "write a long recurrence with vectors, or with a decision for each step"
            raise too_big("this expression", depth + 1, "levels", limits.EXPRESSION_DEPTH, self.span, help)
        if (most := max(count, len(self.ledger.extents))) > limits.EXPRESSION_NODES:
            help = "a `let` or a loss counts at each use; write repeated terms with vectors"
            fault = too_big(
                "written out, the model", most, "operations", limits.EXPRESSION_NODES, self.span, help
            )
            raise Overrun(*fault.diagnostics)
        self.ledger.extents[node] = Extent(
            depth + 1, count, _LEAF.tables if isinstance(node, ex.Risk) else tables
        )
        return node

    def _make(self, kind: type[Expr], args: Sequence[Expr], **fields: object) -> Expr:
        return self.finish(build.make(kind, args, self.span, **fields))

    def _of_nothing(self, node: Expr) -> Constant:
        """A value over an empty set is a constant without entries, and a sum of it is 0."""
        is_norm = isinstance(node, ex.Apply) and node.atom is atoms.NORM
        if not (0 in node.shape or is_norm or isinstance(node, ex.Sum | ex.MatMul | ex.Scatter)):
            raise self.error("index", "this has nothing to run over", "check the condition of its set")
        return self.zeros(node.shape)

    def zeros(self, shape: Shape) -> Constant:
        is_known = shapes.size(shape) is not None
        return self.constant(np.zeros([int(k) for k in shape])) if is_known else self.unknown(shape)

    def _fold(self, node: Expr, args: list[Constant], entries: int) -> Constant:
        if any(map(awaits_data, (node, *args))):
            return self.unknown(node.shape)
        if isinstance(node, ex.MatMul):
            self.spend(entries * args[1].dims[0] // _FLOPS_PER_ENTRY)
        if not isinstance(node, ex.Take):
            self.spend(sum(shapes.size(arg.shape) or 0 for arg in args))
        self.spend(entries * (len(args) - 1 if isinstance(node, ex.Add) else 1))
        return self.computed(Evaluator()(node)[..., 0], args, build.folded_provenance(node))

    def computed(self, value: ArrayLike, args: Sequence[Constant], provenance: Provenance) -> Constant:
        result = self.constant(value, provenance)
        if not is_finite(result):
            if np.isnan(value_range(result)[0]):
                help = "look for `inf - inf`, `0 * inf`, or a root or logarithm of a negative number"
                raise self.error("value", f"{quote(self.span)} is not a number (nan)", help)
            if all(map(is_finite, args)):
                help = "look for an overflow or `log(0)`; write `inf` where infinity is meant"
                raise self.error("value", f"{quote(self.span)} is not finite", help)
        return result

    def _require_two_classes(self, label: ex.Label) -> None:
        column, names = self.ledger.classes[label.table]
        if names is not None and len(names) != 2:
            listed = ", ".join(f"`{name}`" for name in names[:8]) + ", ..." * (len(names) > 8)
            raise error(
                "classes",
                f"`{label.name}` needs exactly two classes, but column `{column}` has {len(names)}: {listed}",
                label.span,
                "used as -1 or +1 here",
                "the data must hold rows of both classes"
                if len(names) < 2
                else f"correct any misspelt class, or use `multiclass_hinge(scores, {label.name})`",
            )

    def common_shape(self, args: Sequence[Expr]) -> Shape:
        shape: Shape = ()
        for arg in args:
            joined = shapes.broadcast(shape, arg.shape)
            if joined is None:
                raise self.error(
                    "shape",
                    f"cannot combine {shapes.describe(shape)} with {shapes.describe(arg.shape)}",
                    "entry by entry, the lengths must be equal or 1; `len(x)` gives the length of `x`",
                )
            shape = joined
        return shape

    def add(self, *args: Expr) -> Expr:
        if len(args) == 1:
            return args[0]
        self.common_shape(args)
        return self._make(ex.Add, args)

    def subtract(self, left: Expr, right: Expr) -> Expr:
        return self.add(left, self.scale(-1, right))

    def scale(self, factor: float, node: Expr) -> Expr:
        if factor == -1 and isinstance(node, Constant) and node.value is not None:
            self.spend(node.value.size)
            return self.ledger.paired(self.constant(0.0 - node.value, node.provenance), node)
        return node if factor == 1 else self.multiply(self.constant(factor), node)

    def multiply(self, left: Expr, right: Expr) -> Expr:
        self.common_shape((left, right))
        return self._product(build.make(ex.Multiply, (left, right), self.span))

    def matmul(self, left: Expr, right: Expr) -> Expr:
        def misfit(help: str, label: str = "") -> DroError:
            sides = f"{shapes.describe(left.shape)} by {shapes.describe(right.shape)}"
            return self.error("shape", f"`@` cannot multiply {sides}", help, label)

        if not left.shape or not right.shape:
            raise misfit("use `*` with a single number; one named column is a single number")
        if len(left.shape) > 2 or len(right.shape) > 2:
            raise misfit("write the sum with indices, as in `sum(a[i, j, k] * b[k] for k in 0..n - 1)`")
        if shapes.differ(left.shape[-1], right.shape[0]):
            help = "size a decision by its data, as in `var w[len(x)]`; `.T` transposes a matrix"
            raise misfit(help, f"{left.shape[-1]} against {right.shape[0]}")
        return self._product(build.make(ex.MatMul, (left, right), self.span))

    def _product(self, node: Expr) -> Expr:
        product = self.finish(node)
        # A term switched off by a zero has no curvature left, and no side for `worst` to take.
        for factor, other in (node.args, node.args[::-1]):
            is_zero = isinstance(factor, Constant) and value_range(factor) == (0, 0)
            if is_zero and (ex.Uses.RISK in other.uses or not is_affine(other)):
                return self.ledger.paired(self.broadcast(self.constant(0), node.shape), node)
        return product

    def stack(self, args: Sequence[Expr]) -> Expr:
        self.common_shape(args)
        return self._make(ex.Stack, args)

    def take(self, node: Expr, index: Ints | None, shape: Shape = ()) -> Expr:
        """`shape` counts only for an index that awaits the data."""
        return self._make(ex.Take, [node], index=index, shape=shape)

    def scatter(self, node: Expr, index: Ints | None, shape: Shape) -> Expr:
        return self._make(ex.Scatter, [node], index=index, shape=shape)

    def labelled(self, node: _Node, axes: Axes) -> _Node:
        """The same value, with those axes."""
        axes = axes if any(axes) else ()
        if node.axes == axes:
            return node
        twin = mentioned_at(node, node.span)
        vars(twin)["axes"] = axes
        if node.args:
            self.ledger.extents[twin] = self.ledger.extents[node]
        return self.ledger.paired(twin, node)

    def rearranged(self, node: Expr, order: Sequence[int], shape: Shape) -> Expr:
        """The node with its axes in that order, and then in that shape."""
        if node.shape == shape and list(order) == sorted(order):
            return node
        index = self.positions(node.shape)
        if index is None or shapes.size(shape) is None:
            return self.take(node, None, shape)
        return self.take(node, index.transpose(order).reshape([int(length) for length in shape]))

    def picked(self, node: Expr, axis: int, positions: Ints | None, length: int | str) -> Expr:
        """Those positions along one axis, which then has that length."""
        shape = (*node.shape[:axis], length, *node.shape[axis + 1 :])
        if positions is None or (index := self.positions(node.shape)) is None:
            return self.take(node, None, shape)
        if shape == node.shape and np.array_equal(positions, np.arange(len(positions))):
            return node
        self.spend(self.require_room(shape))
        return self.take(node, index.take(positions, axis))

    def positions(self, shape: Shape) -> Ints | None:
        if shapes.size(shape) is None:
            return None
        entries = self.require_room(shape)
        self.spend(entries)
        return np.arange(entries).reshape([int(length) for length in shape])

    def flatten(self, node: Expr) -> Expr:
        return self.rearranged(node, range(len(node.shape)), (shapes.joined(node.shape),))

    def transpose(self, node: Expr) -> Expr:
        return self.rearranged(node, range(len(node.shape))[::-1], node.shape[::-1])

    def broadcast(self, node: Expr, shape: Shape) -> Expr:
        if node.shape == shape:
            return node
        index = self.positions(node.shape)
        if index is None or shapes.size(shape) is None:
            return self.take(node, None, shape)
        self.spend(self.require_room(shape))
        return self.take(node, np.broadcast_to(index, [int(length) for length in shape]).copy())

    def total(self, node: Expr) -> Expr:
        """The sum along axis 0."""
        return self._make(ex.Sum, [node]) if node.shape else node

    def extreme(self, sign: int, node: Expr) -> Expr:
        """The maximum (sign 1) or the minimum (sign -1) along axis 0."""
        return self._make(ex.Extreme, [node], sign=sign) if node.shape else node

    def apply(self, atom: atoms.Atom, arg: Expr, parameter: float = 0.0) -> Expr:
        # The sign of an affine function of decisions rests on bounds, which can be loosened in Pyomo.
        is_kept = ex.Uses.DECISION in arg.uses and is_affine(arg)
        if atom is atoms.ABS and not is_kept and (sign := sign_of(arg)):
            return self.scale(sign, arg)
        return self._make(ex.Apply, [arg], atom=atom, parameter=parameter, trend=trend(atom, arg))

    def norm(self, order: float, node: Expr) -> Expr:
        """The norm along axis 0."""
        if not node.shape:
            return self.apply(atoms.ABS, node)
        if order == 1:
            return self.total(self.apply(atoms.ABS, node))
        if order == np.inf:
            return self.extreme(1, self.apply(atoms.ABS, node))
        return self.apply(atoms.NORM, node, order)


def constant_of(node: Expr, what: str, span: Span) -> Constant:
    if not isinstance(node, Constant):
        kind = "a decision" if ex.Uses.DECISION in node.uses else "the samples"
        help = "build it from numbers, params and `len(...)`"
        help += "; `let` can name a statistic" * (node.uses is ex.Uses.RISK)
        raise error("type", f"{what} must be a constant", span, f"this depends on {kind}", help)
    return node


def number_of(node: Expr, what: str, span: Span) -> float | None:
    """The node's number, or None while it awaits the data."""
    constant = constant_of(node, what, span)
    if constant.shape:
        label = f"this is {shapes.describe(constant.shape)}"
        raise error("shape", f"{what} must be a single number", span, label, "pick one entry, as in `v[0]`")
    return constant.number


def length_of(node: Expr, span: Span) -> int | str:
    """A declared dimension. While it awaits the data, it is the text at `span`."""
    length = number_of(node, "a dimension", span)
    if length is not None and (length < 1 or not length.is_integer()):
        message = f"a dimension must be a whole number from 1 up, not {length:g}"
        raise error(
            "shape", message, span, help="give the number of entries; a single number has no brackets"
        )
    return span.text if length is None else int(length)
