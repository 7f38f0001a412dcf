"""Subscripts: members of sets, positions, slices, and a label."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from drodsl.base.arrays import Ints
from drodsl.base.diagnostics import DroError, Span, error
from drodsl.base.phrases import shown
from drodsl.ir import expressions as ex
from drodsl.ir import shapes
from drodsl.ir.axes import axis_of, classes_of
from drodsl.ir.expressions import Expr, Shape
from drodsl.ir.index_sets import Axes, IndexSet, Loop, header_of, members_of
from drodsl.ir.members import Keys
from drodsl.language.check import matching
from drodsl.language.check.members import Member, member_of, nearest
from drodsl.language.check.nodes import Nodes, constant_of, number_of


class Subscript(NamedTuple):
    span: Span
    value: Expr | Member | IndexSet | list[Expr | None]  # a slice has three parts
    uses_index: bool = False  # so that a negative position is a mistake, and does not count from the end


class _Picks(NamedTuple):
    """What the subscripts take from one axis."""

    positions: Ints | None  # None while they await the data
    shape: Shape = ()
    axes: Axes = ()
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


def one_hot(n: Nodes, label: Expr, length: int | str, axis: IndexSet | Loop | None = None) -> Expr:
    """The label's indicators along an axis, which needs an entry for each class. A set is matched by name."""
    count = class_count(n, label)
    assert isinstance(label, ex.Label)
    column, names = n.ledger.classes[label.table]
    if shapes.differ(count, length):
        message = f"there are {length} entries for the {count} classes of column `{column}`"
        raise n.error("shape", message, f"give one for each class, as in `var b[classes({label.name})]`")
    chosen = ex.Label(shape=(count,), span=label.span, name=label.name, table=label.table)
    n.ledger.join(classes_of(label.table), axis_of(chosen, 0))
    if not matching.is_set(axis):
        return chosen
    header = header_of(f"the classes of column `{column}`", names)
    ordered = matching.following(n, n.labelled(chosen, (header,)), [axis])
    matching.require_positional(n, None if ordered.axes == (axis,) else header, axis)
    return ordered


def index(n: Nodes, base: Expr, subscripts: list[Subscript], where: Callable[[int], str]) -> Expr:
    """`where` says which indices a row of the loop has."""
    axes, picks, left = matching.axes_of(base), [], list(subscripts)
    for number, (axis, length) in enumerate(zip(axes, base.shape, strict=False)):
        first = left[0] if left else Subscript(n.span, [None] * 3)
        if isinstance(first.value, ex.Label):
            chosen = one_hot(n, first.value, length, axis)
            base = matching.permuted(n, base, [number, *(k for k in range(len(base.shape)) if k != number)])
            others = subscripts[: len(subscripts) - len(left)] + left[1:]
            base = matching.dot(n, chosen, base)
            return index(n, base, others, where) if others else base
        if isinstance(first.value, list) and not any(first.value):
            picks.append(_Picks(np.arange(length) if isinstance(length, int) else None, (length,), (axis,)))
        elif isinstance(axis, IndexSet) and _is_by_key(axis, first):
            count = 1 if isinstance(first.value, IndexSet) else len(axis.columns)
            picks.append(_by_key(n, axis, left[:count], where))
            del left[1:count]
        else:
            picks.append(_by_position(n, first, length, where))
        del left[:1]
    if left:
        message = f"too many indices for {matching.described(base)}"
        help = f"give at most {len(subscripts) - len(left)}" if axes else "leave the index out"
        raise n.error("index", message, help)
    if loop := matching.loop_of(base):
        rows = loop[0].rows
        picks.append(_Picks(None if rows is None else np.arange(len(rows)), base.shape[-1:], loop))
    return _taken(n, base, picks)


def _taken(n: Nodes, base: Expr, picks: list[_Picks]) -> Expr:
    """Each list or slice gives an axis. All that depend on the loop share the last."""
    looped = [pick for pick in picks if pick.axes and isinstance(pick.axes[0], Loop)]
    spread = [pick for pick in picks if pick.shape and not isinstance(pick.axes[0], Loop)]
    if len(lists := [pick for pick in spread if pick.is_list]) > 1:  # as in NumPy: M[[0, 1], [2, 3]]
        if len(lists) < len(picks) or len({pick.shape for pick in lists} - {(1,)}) > 1:
            raise n.error("shape", "the lists of positions differ in length", "give one list for each axis")
        looped, spread = sorted(lists, key=lambda pick: pick.shape == (1,)), []
    shape = tuple(pick.shape[0] for pick in (*spread, *looped[:1]))
    axes = tuple(pick.axes[0] for pick in (*spread, *looped[:1]))
    if any(pick.positions is None for pick in picks) or shapes.size(base.shape) is None:
        return n.labelled(n.take(base, None, shape), axes)
    n.spend(n.require_room(shape))
    flat = np.zeros((), dtype=np.intp)
    for number, pick in enumerate(picks):
        after = next((len(shape) - 1 - k for k, each in enumerate(spread) if each is pick), 0)
        grid = np.reshape(np.asarray(pick.positions), (-1, *[1] * after) if pick.shape else ())
        flat = flat + grid * math.prod(base.dims[number + 1 :])
    is_whole = any(axes) and shape == base.shape and np.array_equal(flat.ravel(), np.arange(flat.size))
    return n.labelled(base if is_whole else n.take(base, np.asarray(flat)), axes)


def _is_by_key(axis: IndexSet, subscript: Subscript) -> bool:
    """A header takes positions too, unless its names are numbers."""
    value = subscript.value
    if not axis.is_header or isinstance(value, IndexSet):
        return True
    if isinstance(value, Member) and (value.keys is None or value.keys.members.numbers is None):
        return True
    return (
        not isinstance(value, list) and axis.places is not None and axis.keys[0].members.numbers is not None
    )


def _by_key(n: Nodes, axis: IndexSet, subscripts: Sequence[Subscript], where: Callable[[int], str]) -> _Picks:
    span, value, _ = subscripts[0]
    if isinstance(value, ex.Constant) and len(value.shape) == 1 and not matching.loop_of(value):
        rows = None if value.value is None else [Keys.of(value.value)]
        value = members_of(span.text, axis.columns[:1], rows, sort=False)
    if isinstance(value, IndexSet):
        members = [Member(place) for place in value.places or [None] * len(value.columns)]
        if len(members) > len(axis.columns):
            help = f"pick its tuples with indices, as in `[c[i, j] for (i, j) in {value.name}]`"
            raise error("index", f"`{value.name}` has more places than `{axis.name}`", span, help=help)
    else:
        members = [_member(subscript, axis) for subscript in subscripts]
    if len(members) != len(axis.columns):
        message = f"`{axis.name}` takes one index for each of its places: {', '.join(axis.columns)}"
        help = f"to pick some of its members, write a generator, as in `for (i, j) in {axis.name}`"
        raise n.error("index", message, help)
    over = value if isinstance(value, IndexSet) else next((each.loop for each in members if each.loop), None)
    keys = [each.keys for each in members if each.keys is not None]
    positions = None if axis.places is None or len(keys) < len(members) else axis.find(keys)
    if positions is not None and (positions < 0).any():
        row = int(positions.argmin())
        raise _outside(n, axis, keys, row, where(row) if isinstance(over, Loop) or over is None else "")
    return _Picks(positions, *(((over.length,), (over,)) if over else ()))


def _member(subscript: Subscript, axis: IndexSet) -> Member:
    if isinstance(subscript.value, Expr):
        return member_of(subscript.value, "an index", subscript.span)
    if not isinstance(subscript.value, Member):
        message = f"`{axis.name}` is indexed by its members, not by a slice or a set in one of its places"
        help = f"write a generator, as in `sum(x[t] for t in {axis.name} if t > 1)`"
        raise error("index", message, subscript.span, help=help)
    return subscript.value


def _outside(n: Nodes, axis: IndexSet, keys: list[Keys], row: int, where: str) -> DroError:
    one = [own.take(np.array([row if len(own.codes) > 1 else 0])) for own in keys]
    key, name = ", ".join(own.text(0) for own in one), axis.name if axis.is_header else f"`{axis.name}`"
    message = f"the index {shown(key)} is not in {name}"
    help = f"run over the set itself, as in `for (i, j) in {axis.name}`, or add a condition"
    for place, own in enumerate(one):
        if len(one) == 1 or axis.keys[place].members.find(own)[0] < 0:
            help = nearest(own.text(0), axis, place)
            if own.members.origin:
                message += f"; {shown(own.text(0))} comes from {own.members.place(int(own.codes[0]))}"
            elif where and own.members.numbers is not None:
                help += "; nothing wraps round, so write `a if t > 1 else b`, or add an `if` to the header"
            break
    return n.error("index", message, help, where)


def _by_position(n: Nodes, subscript: Subscript, length: int | str, where: Callable[[int], str]) -> _Picks:
    span, value, uses_index = subscript
    if isinstance(value, list):
        return _slice(span, value, length, uses_index)
    if isinstance(value, IndexSet):
        if len(value.columns) > 1 or value.length == 0:
            raise error(
                "index", f"`{value.name}` holds no positions", span, help="give a range, as in `0..3`"
            )
        each = Loop(value.name, None, None if value.places is None else np.zeros(int(value.length), np.intp))
        value = n.labelled(
            _position(n, Member(value.keys[0] if value.places else None, each), span), (value,)
        )
    elif isinstance(value, Member):
        value = _position(n, value, span)
    constant = constant_of(value, "an index", span)
    if len(constant.shape) > 1:
        raise error("index", "an index cannot be a matrix", span, help="give a number, a list or a slice")
    picks = _Picks(None, constant.shape, constant.axes or (None,), bool(constant.shape) and not constant.axes)
    if (places := constant.value) is None:
        return picks
    if not (np.isfinite(places) & (places == np.floor(places))).all():
        raise error("index", "an index must be a whole number", span, help="the first entry is 0")
    if isinstance(length, str):
        return picks
    if (outside := np.flatnonzero((places >= length) | (places < (0 if uses_index else -length)))).size:
        message = f"index {places.flat[outside[0]]:g} is out of range for length {length}"
        label = where(int(outside[0])) if uses_index and not picks.is_list else ""
        raise error("index", message, span, label, f"indices run from 0 to {length - 1}")
    return picks._replace(positions=np.asarray(places.astype(np.intp) % length))


def _position(n: Nodes, member: Member, span: Span) -> Expr:
    if member.keys is not None and member.keys.members.numbers is None:
        message = f"this axis has no set, so it takes a position and not {shown(member.keys.text(0))}"
        raise error("index", message, span, help="declare the value over a set, as in `var x[Plants]`")
    return member.number(Nodes(n.ledger, span))


def _slice(span: Span, parts: Sequence[Expr | None], length: int | str, uses_index: bool) -> _Picks:
    if uses_index:
        help = "write a generator, as in `sum(x[s] for s in 0..t)`"
        raise error("index", "a slice cannot depend on an index", span, help=help)
    ends = [number_of(part, "each part of a slice", span) if part else None for part in parts]
    if any(end is not None and not end.is_integer() for end in ends):
        raise error("index", "a slice takes whole numbers", span, help="write it like `v[1:3]` or `v[::2]`")
    if ends[2] == 0:
        raise error("index", "the step of a slice cannot be 0", span, help="leave the step out")
    if isinstance(length, str) or ends.count(None) > parts.count(None):
        return _Picks(None, (f"len([{span.text}])",), (None,))
    start, stop, step = (None if end is None else int(end) for end in ends)
    chosen = range(length)[start:stop:step]
    if not chosen:
        help = f"indices run from 0 to {length - 1}, and a slice stops before its end"
        raise error("index", "this slice is empty", span, help=help)
    step = chosen.step if len(chosen) > 1 else 1
    return _Picks(chosen.start + step * np.arange(len(chosen)), (len(chosen),), (None,))
