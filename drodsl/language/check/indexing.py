"""Indices, slices, and indexing by a label."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from drodsl.base.arrays import Ints
from drodsl.base.diagnostics import Span, error
from drodsl.ir import expressions as ex
from drodsl.ir import shapes
from drodsl.ir.axes import axis_of, classes_of
from drodsl.ir.expressions import Expr, Shape
from drodsl.language.check.nodes import Nodes, constant_of, number_of


class Subscript(NamedTuple):
    span: Span
    value: Expr | Sequence[Expr | None]  # a slice has three parts


class _Axis(NamedTuple):
    positions: Ints | None  # None while it awaits the data
    shape: Shape
    is_list: bool = False


def class_count(n: Nodes, label: Expr) -> int | str:
    if not isinstance(label, ex.Label):
        raise n.error(
            "type", "a label is needed here", "declare one with `label y = t[column]`, and pass `y`"
        )
    column, names = n.ledger.classes[label.table]
    if names is not None and len(names) < 2:
        message = f"`{label.name}` needs at least two classes, but column `{column}` has {len(names)}"
        raise error("classes", message, label.span, help="the data must hold rows of each class")
    return f"classes({label.name})" if names is None else len(names)


def one_hot(n: Nodes, label: Expr, length: int | str) -> Expr:
    """For a vector of that length, which must have an entry for each class."""
    count = class_count(n, label)
    assert isinstance(label, ex.Label)
    if shapes.differ(count, length):
        column = n.ledger.classes[label.table].column
        message = f"there are {length} entries for the {count} classes of column `{column}`"
        raise n.error("shape", message, f"give one for each class, as in `var b[classes({label.name})]`")
    chosen = ex.Label(shape=(count,), span=label.span, name=label.name, table=label.table)
    n.ledger.join(classes_of(label.table), axis_of(chosen, 0))
    return chosen


def index(n: Nodes, base: Expr, subscripts: list[Subscript]) -> Expr:
    if len(subscripts) > len(base.shape):
        message = f"too many indices for {shapes.describe(base.shape)}"
        help = f"give at most {len(base.shape)}" if base.shape else "leave the index out"
        raise n.error("index", message, help)
    for axis, (_, value) in enumerate(subscripts):
        if isinstance(value, ex.Label):
            chosen = one_hot(n, value, base.shape[axis])
            base = n.matmul(base, chosen) if axis else n.matmul(chosen, base)
            others = subscripts[:axis] + subscripts[axis + 1 :]
            return index(n, base, others) if others else base
    subscripts = subscripts + [Subscript(n.span, [None] * 3)] * (len(base.shape) - len(subscripts))
    axes = [_axis(subscript, length) for subscript, length in zip(subscripts, base.shape, strict=True)]
    is_paired = len(axes) == 2 and axes[0].is_list and axes[1].is_list  # as in NumPy: M[[0, 1], [2, 3]]
    shape = shapes.broadcast(axes[0].shape, axes[1].shape) if is_paired else sum((a.shape for a in axes), ())
    if shape is None:
        raise n.error(
            "shape", "the lists of rows and of columns differ in length", "give one column for each row"
        )
    known = [axis.positions for axis in axes if axis.positions is not None]
    if len(known) < len(axes):
        return n.take(base, None, shape)
    n.spend(n.require_room(shape))
    if len(known) == 1:
        return n.take(base, known[0])
    grids = known if is_paired else np.ix_(*map(np.ravel, known))
    flat = np.ravel_multi_index(grids, base.dims)
    return n.take(base, np.reshape(flat, [int(length) for length in shape]))


def _axis(subscript: Subscript, length: int | str) -> _Axis:
    span, value = subscript
    if not isinstance(value, Expr):
        return _slice(span, value, length)
    constant = constant_of(value, "an index", span)
    if len(constant.shape) > 1:
        raise error("index", "an index cannot be a matrix", span, help="give a number, a list or a slice")
    numbers = constant.value
    if numbers is not None and not (np.isfinite(numbers) & (numbers == np.floor(numbers))).all():
        raise error("index", "an index must be a whole number", span, help="the first entry is 0")
    if numbers is None or isinstance(length, str):
        return _Axis(None, constant.shape, bool(constant.shape))
    outside = numbers[(numbers >= length) | (numbers < -length)]
    if outside.size:
        message = f"index {outside[0]:g} is out of range for length {length}"
        raise error("index", message, span, help=f"indices run from 0 to {length - 1}")
    return _Axis(np.asarray(numbers.astype(np.intp) % length), constant.shape, bool(constant.shape))


def _slice(span: Span, parts: Sequence[Expr | None], length: int | str) -> _Axis:
    ends = [number_of(part, "each part of a slice", span) if part else None for part in parts]
    if any(end is not None and not end.is_integer() for end in ends):
        raise error("index", "a slice takes whole numbers", span, help="write it like `v[1:3]` or `v[::2]`")
    if ends[2] == 0:
        raise error("index", "the step of a slice cannot be 0", span, help="leave the step out")
    if isinstance(length, str) or ends.count(None) > parts.count(None):
        return _Axis(None, (f"len([{span.text}])" if any(parts) else length,))
    start, stop, step = (None if end is None else int(end) for end in ends)
    chosen = range(length)[start:stop:step]
    if not chosen:
        help = f"indices run from 0 to {length - 1}, and a slice stops before its end"
        raise error("index", "this slice is empty", span, help=help)
    step = chosen.step if len(chosen) > 1 else 1
    return _Axis(chosen.start + step * np.arange(len(chosen)), (len(chosen),))
