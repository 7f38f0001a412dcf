"""Puts the columns of tables, and params that have labels, in the order of what the model pairs them with.

The model is checked once with those params' values left open, to learn which axes it pairs. What comes out
is in one order, so that everything after this goes by position.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from drodsl.base.arrays import Ints
from drodsl.base.diagnostics import DroError, error
from drodsl.base.phrases import are_positions, first_few, fold, shown
from drodsl.compile.set_registry import Signatures
from drodsl.data.samples import Samples
from drodsl.ir import expressions as ex
from drodsl.ir.axes import Axis, Pairings, axis_of, classes_of, outcome_of
from drodsl.ir.index_sets import IndexSet
from drodsl.ir.model import Model
from drodsl.language.check import check
from drodsl.language.check.matching import is_set, sets_of
from drodsl.language.check.params import is_labelled
from drodsl.language.check.tables import has_sets
from drodsl.language.syntax import Tree
from drodsl.language.syntax.tree import Definition, Param, Selection

_BY_POSITION = "correct the labels, or pass `.to_numpy()` to go by position"
_SPELL_OUT = "list the columns of both in the order in which they belong together, as in `t[a, b]`"


@dataclass(frozen=True)
class _Order:
    """The names along one axis."""

    what: str
    names: tuple[str, ...]
    is_binding: bool = True  # positions are not: labels may follow them, but need not


def aligned(
    tree: Tree, tables: Mapping[str, Samples], params: Mapping[str, object]
) -> tuple[Mapping[str, Samples], dict[str, object]]:
    """The tables and the params in order. The params keep their labels, and a second call moves nothing."""
    keyed = _over_sets(tree)
    labelled: dict[str, Any] = {
        k: value for k, value in params.items() if is_labelled(value) and k not in keyed
    }
    if not (labelled or _may_be_shuffled(tables) or _may_meet_sets(tree, tables)):
        return tables, dict(params)
    pairings = Pairings()
    try:
        model = check(tree, Signatures(), params, {k: t.facts for k, t in tables.items()}, pairings=pairings)
    except DroError as refused:
        if refused.diagnostics[0].code == "shape":  # a label too few or too many is the better explanation
            known = [order for name, samples in tables.items() for order in _orders_of(name, samples)]
            _require_no_near_miss(labelled, known, refused)
        raise
    matching = _Matching(model, pairings, tables)
    matching.require_one_order(params)
    return matching.tables, {**params, **matching.params(labelled)}


def _over_sets(tree: Tree) -> set[str]:
    """The params that are declared over named sets. The checker looks their labels up by key."""
    sets = {
        each.name.text
        for each in tree.statements
        if isinstance(each, Definition) and each.keyword.text == "set"
    }
    return {
        each.name.text
        for each in tree.statements
        if isinstance(each, Param) and any(c.pattern or c.source.span.text in sets for c in each.dimensions)
    }


def _may_meet_sets(tree: Tree, tables: Mapping[str, Samples]) -> bool:
    """Whether the model has sets, and also a vector from a table that is not declared over them."""
    selections = (each for each in tree.statements if isinstance(each, Selection) and not each.dimensions)
    return has_sets(tree.statements) and (
        any(each.excepting or each.encoding or len(each.columns) > 1 for each in selections)
        or any(entries.names for samples in tables.values() for entries in samples.facts.entries.values())
    )


def in_order_of(value: Any, earlier: Any) -> Any:
    """A param's new value, with its labels in the order of the earlier value's if they are the same."""
    if is_labelled(value) and is_labelled(earlier) and value.ndim == earlier.ndim:
        for number, index in enumerate(earlier.axes):
            if (places := _places(_labels(value.axes[number]), _labels(index))) is not None:
                value = value.take(places, axis=number)
    return value


class _Matching:
    def __init__(self, model: Model, pairings: Pairings, tables: Mapping[str, Samples]) -> None:
        self.tables = tables
        self._model, self._pairings = model, pairings
        self._orders: dict[Axis, list[_Order]] = defaultdict(list)  # by group
        for table, spec in model.tables.items():
            if len(spec.random) == 1:
                pairings.join(outcome_of(table), self._group(spec.random[0].name))
        self._members = self._of_sets()
        self._match_columns()
        self._name_the_rest()
        self._wholes = pairings.wholes()

    def _group(self, name: str, number: int = 0) -> Axis:
        return self._pairings.group(axis_of(self._pairings.declared[name], number))

    def _of_sets(self) -> dict[Axis, list[_Order]]:
        """For each group, the members of the sets that its axes are declared over."""
        found: dict[Axis, dict[IndexSet, None]] = defaultdict(dict)
        for name, node in self._pairings.declared.items():
            for k, axis in enumerate(node.axes):
                if is_set(axis) and axis.places and len(axis.columns) == 1:
                    found[self._group(name, k)][axis] = None
        return {group: list(map(_of_members, sets)) for group, sets in found.items()}

    def require_one_order(self, given: Mapping[str, object]) -> None:
        """Refuses to pair a set, or a param in its table's order, with the same names in another order."""
        fixed = [(group, order) for group, orders in self._members.items() for order in orders]
        for samples in self.tables.values():
            for name, entries in samples.facts.entries.items():
                count = len(self._pairings.declared[name].shape) if entries.names and name not in given else 0
                for k, names in enumerate(entries.names[:count]):
                    side = ("rows", "columns")[k]
                    fixed.append((self._group(name, k), _Order(f"the {side} of `{name}`", names)))
                    self._orders[fixed[-1][0]].append(replace(fixed[-1][1], is_binding=False))
        for group, own in fixed:
            for other in (*self._orders[group], *self._sliced(group, set())):
                if (places := _places(own.names, other.names)) is not None and places != sorted(places):
                    message = f"{own.what} are paired with {other.what}, which come in another order"
                    help = "declare the values over one set, as in `param cost[Plants] = t[cost]`"
                    raise error("labels", message, help=help)

    def _match_columns(self) -> None:
        """A set, or a list that is written out, stays as it is. The others follow it, or else the first."""
        selections = [
            (table, replace(each, excepting=each.excepting and not each.sets))
            for table, spec in self._model.tables.items()
            for each in (*spec.random, *spec.given)
            if len(self._pairings.declared[each.name].shape) == 1
        ]
        selections.sort(key=lambda item: (item[1].excepting, item[1].span.start))
        for at, (table, own) in enumerate(selections):
            for members in self._members.get(self._group(own.name), [])[:1] if own.excepting else ():
                if (places := _places(self._columns(table, own.name), members.names)) is not None:
                    self._move(table, own.name, places)
            for other_table, other in selections[:at] if own.excepting else ():
                names, theirs = self._columns(table, own.name), self._columns(other_table, other.name)
                if are_positions(names) or are_positions(theirs):
                    continue
                is_paired, places = self._group(own.name) == self._group(other.name), _places(names, theirs)
                if places is not None and is_paired:
                    if places != sorted(places):
                        self._move(table, own.name, places)
                        order = f"the order of `{other.name}`: {first_few(theirs)}"
                        self._note(table, f"the columns of `{own.name}` were matched by name, in {order}")
                    break
                if is_paired and table != other_table and _displaced(names, theirs):
                    message = f"`{own.name}` is paired with `{other.name}`, but {_difference(names, theirs)}"
                    label = f"by position, {shown(_displaced(names, theirs)[0])} would pair with another one"
                    raise error("labels", message, own.span, label, f"correct the headers, or {_SPELL_OUT}")
        for (table, one), (other_table, other) in combinations(selections, 2):
            places = _places(self._columns(table, one.name), self._columns(other_table, other.name))
            is_apart = other.excepting and self._group(one.name) != self._group(other.name)
            if is_apart and places is not None and places != sorted(places):
                both = f"`{one.name}` and `{other.name}` have the same columns in different orders"
                self._note(table, f"{both}; each keeps its own, as they are never paired as vectors")

    def _columns(self, table: str, name: str) -> tuple[str, ...]:
        return self.tables[table].facts.columns[name]

    def _note(self, table: str, note: str) -> None:
        if note not in (samples := self.tables[table]).notes:
            self.tables = {**self.tables, table: replace(samples, notes=(*samples.notes, note))}

    def _move(self, table: str, name: str, places: list[int]) -> None:
        samples, node = self.tables[table], self._pairings.declared[name]
        assert isinstance(node, ex.Random | ex.Given)
        role = "random" if isinstance(node, ex.Random) else "given"
        order = np.arange(len(names := getattr(samples, f"{role}_columns")))
        order[node.start : node.start + len(places)] = np.add(places, node.start)
        columns = {**samples.facts.columns, name: tuple(names[node.start + k] for k in places)}
        self.tables = {**self.tables, table: samples.changed(_reordered, role, order, columns)}

    def _name_the_rest(self) -> None:
        def offer(axis: Axis, orders: Iterable[_Order]) -> None:
            self._orders[self._pairings.group(axis)] += orders

        single = {}
        for table, samples in self.tables.items():
            for name, columns in samples.facts.columns.items():
                offer(self._group(name), _of_columns(f"`{name}`", columns))
                single[name] = columns[0]
            if len(self._model.tables[table].random) > 1:
                offer(outcome_of(table), _of_columns(f"table `{table}`", samples.random_columns))
            if samples.label:
                offer(classes_of(table), [_of_classes(samples)])
        for name, known in self._model.marginals.items():
            if known.is_named:
                offer(self._group(name), [_Order(f"the components of `{name}`", known.marginals.names)])
        for axis, orders in self._members.items():
            offer(axis, orders)
        for axis, listed in self._pairings.listed:
            offer(axis, [_Order(listed.what, tuple(listed.names))])
        for node in self._pairings.lists:
            names = [arg.name for arg in node.args if isinstance(arg, ex.Random | ex.Given | ex.Decision)]
            if len(names) == len(node.args):
                spellings = (tuple(names), tuple(single.get(name, name) for name in names))
                offer(axis_of(node, 0), (_Order(shown(node.span.text), each, False) for each in spellings))

    def params(self, labelled: Mapping[str, Any]) -> dict[str, Any]:
        values = {name: labelled[name].copy() for name in self._model.params if name in labelled}
        values = {k: v for k, v in values.items() if not sets_of(self._pairings.declared[k])}
        of_data = [order for orders in self._orders.values() for order in orders if order.is_binding]
        axes = [(name, k) for name, value in values.items() for k in range(value.ndim)]
        plain = [(name, k) for name, k in axes if self._is_plain(values[name].axes[k], self._group(name, k))]
        for name, k in plain:
            order = _Order(f"the positions of `{name}`", _labels(values[name].axes[k]), False)
            self._orders[self._group(name, k)].append(order)
        earlier: list[_Order] = []
        # An axis that is paired with a slice comes after the axis that was sliced.
        for name, k in sorted(axes, key=lambda axis: self._group(*axis) in self._wholes):
            if (name, k) in plain:
                continue
            group, own = self._group(name, k), _order_of(name, values[name], k)
            places = _matched(
                own, [self._orders[group], list(self._sliced(group, set()))], [of_data, earlier]
            )
            if places != sorted(places) and (name, 1 - k) in plain and self._group(name, 1 - k) == group:
                message = f"{own.what} are in another order, and its other axis has no labels to follow them"
                raise error("labels", message, help="give its rows and its columns the same labels")
            values[name] = values[name].take(places, axis=k)
            earlier.append(_order_of(name, values[name], k))
            self._orders[group].append(earlier[-1])
        return values

    def _is_plain(self, index: Any, group: Axis) -> bool:
        """The labels 0, 1, ... are mere positions, unless they meet columns that have those names."""
        named = (order.names for order in self._orders[group] if order.is_binding)
        return _is_default(index) and all(_places(_labels(index), names) is None for names in named)

    def _sliced(self, group: Axis, seen: set[Axis]) -> Iterator[_Order]:
        seen.add(group)
        for whole, positions in self._wholes.get(group, ()):
            if whole not in seen:
                for order in (*self._orders[whole], *self._sliced(whole, seen)):
                    names = tuple(order.names[k] for k in positions)
                    yield _Order(f"a part of {order.what}", names, order.is_binding)


def _matched(own: _Order, paired: Sequence[list[_Order]], others: Sequence[list[_Order]]) -> list[int]:
    """Where each entry comes from. Names that are paired with `own` must fit it; the others may."""
    for orders in (*paired, *others):
        fitting = {
            tuple(places): order
            for order in orders
            if (places := _places(own.names, order.names)) is not None
        }
        if len(fitting) > 1:
            first, second, *_ = fitting.values()
            message = f"{own.what} match both {first.what} and {second.what}, which differ in their order"
            raise error(
                "labels", message, help="put those in one order, or pass `.to_numpy()` to go by position"
            )
        if fitting:
            return list(next(iter(fitting)))
        is_paired = any(orders is each for each in paired)
        for order in sorted(orders, key=lambda order: -_shared(own, order)):
            is_near = (
                len(order.names) == len(own.names) and _shared(own, order) and not are_positions(order.names)
            )
            if (is_paired and (order.is_binding or is_near)) or (is_near and orders is others[0]):
                raise _mismatch(own, order)
    return list(range(len(own.names)))


def _require_no_near_miss(labelled: Mapping[str, Any], known: list[_Order], cause: DroError) -> None:
    for name, value in labelled.items():
        for own in (_order_of(name, value, k) for k in range(value.ndim) if not _is_default(value.axes[k])):
            nearest = max(known, key=lambda order: _shared(own, order) / len(order.names), default=None)
            is_known = any(_places(own.names, order.names) is not None for order in known)
            if nearest and _shared(own, nearest) and not is_known:
                raise DroError(*_mismatch(own, nearest).diagnostics, *cause.diagnostics)
            known.append(own)


def _mismatch(own: _Order, order: _Order) -> DroError:
    message = f"{own.what} do not match {order.what}: {_difference(own.names, order.names)}"
    return error("labels", message, help=_BY_POSITION)


def _difference(names: Sequence[str], wanted: Sequence[str]) -> str:
    ours, theirs = set(map(_key, names)), set(map(_key, wanted))
    kinds = {
        "it lacks {}": [shown(name) for name in wanted if _key(name) not in ours],
        "it has {} besides": [shown(name) for name in names if _key(name) not in theirs],
    }
    said = [text.format(first_few(found)) for text, found in kinds.items() if found]
    return ", and ".join(said) or "some names occur twice, or differ only in case or spacing"


def _may_be_shuffled(tables: Mapping[str, Samples]) -> bool:
    """Whether two selections of one length have a name in different places."""
    lists = [names for samples in tables.values() for names in samples.facts.columns.values()]
    lists += [names for t in tables.values() for each in t.facts.entries.values() for names in each.names]
    distinct, places = set(lists), dict[tuple[int, str], int]()
    lengths = Counter(map(len, distinct))
    rivals = (names for names in distinct if lengths[len(names)] > 1)
    return any(places.setdefault((len(a), _key(name)), k) != k for a in rivals for k, name in enumerate(a))


def _displaced(names: Sequence[str], others: Sequence[str]) -> list[str]:
    places = {_key(name): k for k, name in enumerate(others)}
    return [name for k, name in enumerate(names) if places.get(_key(name), k) != k]


def _places(names: Sequence[str], wanted: Sequence[str]) -> list[int] | None:
    """Where `names` has each of `wanted`, if they are the same but for their order."""
    for key in (str, _key) if len(names) == len(wanted) else ():
        places = {key(name): k for k, name in enumerate(names)}
        if len(places) == len(names) and places.keys() == set(map(key, wanted)):
            return [places[key(name)] for name in wanted]
    return None


def _key(name: str) -> str:
    """Names are compared as headers are. A whole number or a day is one, however it was printed."""
    return re.sub(r"(?<=\d)(\.0|_00:00:00)$", "", fold(name).replace(" ", "_"))


def _shared(one: _Order, other: _Order) -> int:
    return len(set(map(_key, one.names)) & set(map(_key, other.names)))


def _labels(index: Any) -> tuple[str, ...]:
    return tuple(map(str, index))


def _is_default(index: Any) -> bool:
    return index.dtype.kind in "iu" and are_positions(_labels(index))


def _order_of(name: str, value: Any, number: int) -> _Order:
    side = "labels" if value.ndim == 1 else ("row labels", "column labels")[number]
    index = value.axes[number]
    if index.has_duplicates:
        message = f"the {side} of the param `{name}` hold {shown(index[index.duplicated()][0])} twice"
        raise error("labels", message, help=_BY_POSITION)
    return _Order(f"the {side} of the param `{name}`", _labels(index))


def _of_columns(owner: str, names: tuple[str, ...]) -> list[_Order]:
    what = f"the columns of {owner}"
    if are_positions(names):  # of an array, whose columns also answer to x0, x1, ...
        return [_Order(what, names, False), _Order(what, tuple(f"x{name}" for name in names), False)]
    return [_Order(what, names)]


def _of_members(among: IndexSet) -> _Order:
    return _Order(f"the members of `{among.name}`", names := among.texts, not are_positions(names))


def _of_classes(samples: Samples) -> _Order:
    assert samples.label is not None
    return _Order(f"the classes of column {shown(samples.label.column)}", samples.facts.classes)


def _orders_of(table: str, samples: Samples) -> Iterator[_Order]:
    for name, columns in samples.facts.columns.items():
        if len(columns) > 1:
            yield from _of_columns(f"`{name}`", columns)
    if samples.random_columns:
        yield from _of_columns(f"table `{table}`", samples.random_columns)
    if samples.label:
        yield _of_classes(samples)
    if samples.facts.components:
        yield _Order(f"the components of table `{table}`", samples.facts.components.marginals.names)


def _reordered(samples: Samples, role: str, order: Ints, columns: Mapping[str, tuple[str, ...]]) -> Samples:
    values, names = getattr(samples, role), getattr(samples, f"{role}_columns")
    moved: dict[str, Any] = {role: values[:, order], f"{role}_columns": tuple(names[k] for k in order)}
    return replace(samples, facts=replace(samples.facts, columns=columns), **moved)
