"""A model over named sets as formulas. The checked model holds only positions, so these come from its text.

Whole arrays get indices too: `sum(cost * ship)` becomes a sum over the set that both are declared over.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, count

from drodsl.display.explain.directions import Directions
from drodsl.display.explain.primal import LAW, Primal, moved_in
from drodsl.display.explain.tree import SAMPLE, Kind, Node, Op, Symbol, at, named, op, product, transposed
from drodsl.ir import expressions as ex
from drodsl.ir.index_sets import IndexSet
from drodsl.ir.sets import Support
from drodsl.language.check.functions import Builtin
from drodsl.language.check.matching import axes_of, sets_of
from drodsl.language.check.predefined import PREDEFINED
from drodsl.language.syntax import tree

_SHOWN = 5  # members
_SIDES = {1: "sup", -1: "inf"}


@dataclass(frozen=True)
class Place:
    """Where a formula stands."""

    # The indices of the entry that is wanted. They cover all the value's axes, or it is wanted whole.
    entry: Mapping[IndexSet, tuple[Node, ...]] = field(default_factory=dict)
    bound: frozenset[str] = frozenset()  # indices and parameters
    law: tuple[Node, ...] = ()  # the distribution that measures are taken under
    sample: tuple[Node, ...] = ()  # the first subscript of what varies with the sample
    is_typed: bool = True  # not so in a loss, whose shapes differ between its calls

    @property
    def whole(self) -> Place:
        return replace(self, entry={})


class Indexed:
    def __init__(self, model: tree.Tree, meanings: Mapping[tree.Node, object], primal: Primal) -> None:
        self._meanings, self._primal = meanings, primal
        self._directions = Directions(model, meanings)
        declarations = [each for each in model.statements if isinstance(each, tree.Declaration)]
        self._declared = {d.name.text: d for d in declarations if d.keyword.text != "report"}
        self._unnamed: dict[IndexSet, Symbol] = {}
        self._habits: dict[str, str] = {}  # the user's own index for each column
        clauses = (n for s in model.statements for n in s.walk() if isinstance(n, tree.Clause))
        for clause in sorted(clauses, key=lambda each: each.span.start):
            among = meanings.get(clause.source)
            if isinstance(among, IndexSet) and len(among.columns) == len(clause.pattern):
                for column, part in zip(among.columns, clause.pattern, strict=True):
                    if isinstance(part, tree.Name):
                        self._habits.setdefault(column, part.text)

    def value(self, node: tree.Node) -> ex.Expr | None:
        """The node's checked value, or None if it was never looked up, as in a branch that is not taken."""
        meaning = self._meanings.get(node)
        return meaning if isinstance(meaning, ex.Expr) else None

    def sets(self, *nodes: tree.Node) -> list[IndexSet] | None:
        """The sets that the nodes run over, if each of their axes is a set, and none has one twice."""
        found: list[IndexSet] = []
        for value in map(self.value, nodes):
            if value is None or len(set(sets_of(value))) < len(axes_of(value)):
                return None
            found += sets_of(value)
        return list(dict.fromkeys(found))

    def symbol(self, among: IndexSet) -> Symbol:
        if among.name in self._declared:
            return named(among.name)
        about = f"the set [{among.name}]: {members_in_words(among)}"
        return self._unnamed.setdefault(among, Symbol(Kind.NAME, "S T U V", about, among))

    def entries(self, sets: Sequence[IndexSet], within: tree.Node, place: Place) -> tuple[Place, list[Node]]:
        """The place with new indices for those sets, and what they run over. They hide no name `within`."""
        taken = {*self._declared, *(n.text for n in within.walk() if isinstance(n, tree.Name))}
        ranges: list[Node] = []
        for among in sets:
            names: list[str] = []
            for column in among.columns:
                letter = next((c for c in column.lower() if c.isascii() and c.isalpha()), "k")
                wishes = chain(
                    [self._habits.get(column, letter), letter], "klmn", map("k{}".format, count(2))
                )
                names.append(next(x for x in wishes if x not in {*taken, *place.bound, *names}))
            indices = tuple(map(named, names))
            place = replace(place, entry={**place.entry, among: indices}, bound=place.bound | {*names})
            ranges.append(op("in", _tupled(indices), self.symbol(among)))
        return place, ranges

    def clauses(self, clauses: Sequence[tree.Clause], place: Place) -> tuple[Place, list[Node], list[Node]]:
        """The place inside them, what the new indices run over, and the conditions on those."""
        ranges: list[Node] = []
        conditions: list[Node] = []
        for clause in clauses:
            free, among = new_indices(clause, place), self.formula(clause.source, place.whole)
            place = replace(place, bound=place.bound | {*free})
            if clause.pattern:
                member = op("in", _tupled([self.formula(p, place.whole) for p in clause.pattern]), among)
                selects = len(free) < len(clause.pattern)
                ranges += map(named, free) if selects else [member]
                conditions += [member] * selects
            conditions += [self.formula(condition, place.whole) for condition in clause.conditions]
        return place, ranges, conditions

    def formula(self, node: tree.Node, place: Place) -> Node:
        node = tree.ungrouped(node)
        if not (sets := self.sets(node)) and not isinstance(node, tree.Comparison):
            place = place.whole
        if place.is_typed and sets is not None and (place.entry or not sets):
            entry = self._entry(node, sets, place)
            if entry is not None:
                return entry
        whole = self._plain(node, place if isinstance(node, tree.Comparison) else place.whole)
        return _subscripted(whole, [index for among in sets or () for index in place.entry.get(among, ())])

    def _entry(self, node: tree.Node, sets: list[IndexSet], place: Place) -> Node | None:
        """One entry of the node in terms of entries of its parts, if it can be written so."""
        match node:
            case tree.Product() if self.sets(*node.operands) is not None:
                return self._contracted(node, sets, place)
            case tree.Index() if not isinstance(self._built_in(node.base, place), ex.Measure):
                return self._picked(node, sets, place)
            case tree.Call() if isinstance(function := self._built_in(node.function, place), Builtin):
                first, *others = [each.value for each in node.arguments if not _is_axis(each)]
                if isinstance(tree.ungrouped(first), tree.Generator) and function.reduce and not others:
                    return self._plain(node, place) if self.sets(_element(first)) is not None else None
                if (inner := self.sets(first, *others)) is None or not function.build:
                    return None
                if function.reduce and not others and (summed := [s for s in inner if s not in sets]):
                    inside, ranges = self.entries(summed, node, place)
                    return _reduced(function, binder(ranges, []), self.formula(first, inside))
                if function.name == "cumsum" and len(inner) == 1:
                    inside, ranges = self.entries(inner, node, place)
                    order = op("<=", *(_tupled(each.entry[inner[0]]) for each in (inside, place)))
                    return op("over samples", binder(ranges, [order]), self.formula(first, inside))
                return self._plain(node, place) if function.is_entrywise or function.reduce else None
        parts = _entrywise_parts(node)
        return self._plain(node, place) if parts and self.sets(*parts) is not None else None

    def _contracted(self, node: tree.Product, sets: list[IndexSet], place: Place) -> Node | None:
        """`@` sums over the sets that its sides share. None if one of those occurs again later."""
        held, summed = self.sets(node.operands[0]) or [], list[IndexSet]()
        for operator, operand in zip(node.operators, node.operands[1:], strict=True):
            own = self.sets(operand) or []
            if {*own} & {*summed}:
                return None
            summed += [among for among in held if among in own and operator.text == "@"]
            held = [among for among in dict.fromkeys(held + own) if among not in summed]
        if {*held} != {*sets}:
            return None
        inside, ranges = self.entries(summed, node, place)
        body = self._product(node, inside, is_entry=True)
        return op("over samples", binder(ranges, []), body) if summed else body

    def _picked(self, node: tree.Index, sets: list[IndexSet], place: Place) -> Node | None:
        """A set or `:` among the subscripts stands for the next of the entry's indices."""
        left, subscripts, own = list(sets), list[Node](), self.sets(node.base) or []
        for written in node.subscripts:
            is_all = isinstance(written, tree.Slice) and not any(written.parts)
            if left and (self._meanings.get(written) is left[0] or (is_all and left[0] in own)):
                subscripts += place.entry[left.pop(0)]
            elif sets and (isinstance(written, tree.Slice | tree.Range | tree.Array) or self.sets(written)):
                return None
            else:
                subscripts.append(self.formula(written, place.whole))
        if left != own[len(own) - len(left) :]:
            return None
        subscripts += [index for among in left for index in place.entry[among]]
        return _subscripted(self.formula(node.base, place.whole), subscripts)

    def _built_in(self, node: tree.Node, place: Place) -> object:
        if not isinstance(node, tree.Name) or node.text in place.bound:
            return None
        own = self._declared.get(node.text)
        return None if own and own.span.stop <= node.span.start else PREDEFINED.get(node.text)

    def _plain(self, node: tree.Node, place: Place) -> Node:
        """The node as it is written, with each part at that place."""

        def write(part: tree.Node) -> Node:
            return self.formula(part, place)

        match node:
            case tree.Name():
                return self._name(node, place)
            case tree.Number():
                return node.value
            case tree.String():
                return op("member", node.text)
            case tree.Row():
                return self._primal.array(node.values)
            case tree.Array():
                return op("list", *map(write, node.entries))
            case tree.Tuple():
                return op("joined", *map(write, node.entries))
            case tree.Negation():
                return op("minus", write(node.operand))
            case tree.Sum():
                first, *rest = map(write, node.operands)
                signs = (operator.text for operator in node.operators)
                return op(
                    "sum",
                    first,
                    *(x if s == "+" else op("minus", x) for s, x in zip(signs, rest, strict=True)),
                )
            case tree.Product():
                return self._product(node, place, is_entry=False)
            case tree.Comparison() | tree.Logic():
                found, *rest = map(write, node.operands)
                for operator, other in zip(node.operators, rest, strict=True):
                    found = op("=" if operator.text == "==" else operator.text, found, other)
                return found
            case tree.Power():
                return op("power", write(node.base), write(node.exponent))
            case tree.Membership():
                return op("in", write(node.element), write(node.among))
            case tree.Denial(condition=tree.Membership() as member):
                return op("not in", write(member.element), write(member.among))
            case tree.Denial():
                return op("not", write(node.condition))
            case tree.Conditional():
                return op(
                    "cases",
                    write(node.taken),
                    self.formula(node.condition, place.whole),
                    write(node.otherwise),
                )
            case tree.Range():
                return op("from to", write(node.first), write(node.last))
            case tree.Slice():
                start, stop, step = (write(part) if part else "" for part in node.parts)
                return op("range", op("range", start, stop), step) if step != "" else op("range", start, stop)
            case tree.Generator():
                inside, *over = self.clauses(node.clauses, place)
                return op("family", self.formula(node.element, inside), binder(*over))
            case tree.Member():
                return transposed(write(node.base))
            case tree.Index() if isinstance(measure := self._built_in(node.base, place), ex.Measure):
                return op("measure", at(measure.value, *place.law), *map(write, node.subscripts))
            case tree.Index():
                return _subscripted(write(node.base), list(map(write, node.subscripts)))
            case tree.Call():
                return self._call(node, place)
            case tree.Extremum():
                return self._extremum(node, place)
        return node.span.text

    def _name(self, node: tree.Name, place: Place) -> Node:
        if node.text == "inf" and self._built_in(node, place):
            return math.inf
        if node.text not in place.bound and node.text not in self._declared:
            return node.text  # a function or a cone
        value = None if node.text in place.bound else self.value(node)
        return (
            at(named(node.text), *place.sample) if value and value.uses & ex.Uses.SAMPLE else named(node.text)
        )

    def _product(self, node: tree.Product, place: Place, is_entry: bool) -> Node:
        def is_array(part: tree.Node) -> bool:
            return not is_entry and (value := self.value(part)) is not None and bool(axes_of(value))

        found, has_axes = self.formula(node.operands[0], place), is_array(node.operands[0])
        for operator, operand in zip(node.operators, node.operands[1:], strict=True):
            other = self.formula(operand, place)
            if operator.text == "/":
                found = op("over", found, other)
            elif operator.text == "@" and not is_entry:
                found = op("dot", found, other)
            else:
                found = (
                    op("entrywise", found, other) if has_axes and is_array(operand) else product(found, other)
                )
            has_axes |= is_array(operand)
        return found

    def _call(self, node: tree.Call, place: Place) -> Node:
        function = self._built_in(node.function, place)
        only = tree.ungrouped(node.arguments[0].value) if len(node.arguments) == 1 else None
        if isinstance(function, Builtin) and function.reduce and isinstance(only, tree.Generator):
            inside, *over = self.clauses(only.clauses, place)
            return _reduced(function, binder(*over), self.formula(only.element, inside))
        arguments = [self.formula(each.value, place) for each in node.arguments]
        if isinstance(function, Builtin) and only and function.order:
            return op("norm", arguments[0], function.order)
        if isinstance(function, Builtin) and only and function.name == "abs":
            return op("abs", arguments[0])
        if isinstance(function, Builtin) and function.name == "len" and only and not self.value(only):
            return op("abs", arguments[0])
        keyed = zip(node.arguments, arguments, strict=True)
        arguments = [op("=", each.keyword.text, value) if each.keyword else value for each, value in keyed]
        return op("call", self.formula(node.function, place.whole), *arguments)

    def _extremum(self, node: tree.Extremum, place: Place) -> Node:
        declared, operand = self._declared.get(node.over.text), self.value(node.operand)
        is_support = declared and isinstance(self._meanings.get(declared.name), Support)
        over = op("in", moved_in([operand] if operand else []) if is_support else LAW, named(node.over.text))
        body = self.formula(node.operand, place if is_support else replace(place, law=(LAW,)))
        direction = self._directions.of(node, not place.is_typed)
        ambiguity = declared and getattr(self._meanings.get(declared.name), "ambiguity", None)
        if ambiguity and ambiguity.price is not None and direction:
            paid = product("price", op("call", "distance", LAW))
            body = op("sum", body, op("minus", paid) if direction > 0 else paid)
        return op(_SIDES[direction], over, body) if direction else op("each", "worst", over, body)


def is_indexed(model: tree.Tree) -> bool:
    def names_a_set(node: tree.Node) -> bool:
        if isinstance(node, tree.Clause):
            return (
                bool(node.pattern)
                or isinstance(node.source, tree.Array)
                or node.span.text.startswith("columns")
            )
        return isinstance(node, tree.Range) or (
            isinstance(node, tree.Definition) and node.keyword.text == "set"
        )

    return any(names_a_set(node) for statement in model.statements for node in statement.walk())


def new_indices(clause: tree.Clause, place: Place) -> list[str]:
    return [
        part.text for part in clause.pattern if isinstance(part, tree.Name) and part.text not in place.bound
    ]


def binder(ranges: Sequence[Node], conditions: Sequence[Node]) -> Node:
    """What stands under a sum."""
    lists = [op("listing", *each) for each in (ranges, conditions) if each]
    return op("such that", *lists) if len(lists) > 1 else lists[0]


def members_in_words(among: IndexSet) -> str:
    size, form = int(among.length), "({})" if len(among.columns) > 1 else "{}"
    shown = range(size) if size <= _SHOWN else [*range(_SHOWN - 2), None, size - 1]
    listed = ["…" if k is None else form.format(among.text(k)) for k in shown]
    return f"{size:,} member{'s' * (size != 1)}" + f": {', '.join(listed)}" * bool(size)


def _tupled(parts: Sequence[Node]) -> Node:
    return parts[0] if len(parts) == 1 else op("joined", *parts)


def _subscripted(base: Node, subscripts: Sequence[Node]) -> Node:
    if isinstance(base, Op) and base.args[1:] == (SAMPLE,):
        return op("at", *base.args, *subscripts)
    return op("at", base, *subscripts) if subscripts else base


def _reduced(function: Builtin, over: Node, body: Node) -> Node:
    if function.order:
        return op("norm", op("family", body, over), function.order)
    return op("over samples", over, body) if function.name == "sum" else op("each", function.name, over, body)


def _is_axis(argument: tree.Argument) -> bool:
    return argument.keyword is not None and argument.keyword.text == "axis"


def _element(generator: tree.Node) -> tree.Node:
    found = tree.ungrouped(generator)
    return found.element if isinstance(found, tree.Generator) else found


def _entrywise_parts(node: tree.Node) -> Sequence[tree.Node]:
    """The operands of a node that works entry by entry."""
    match node:
        case tree.Sum():
            return node.operands
        case tree.Negation() | tree.Extremum():
            return (node.operand,)
        case tree.Power():
            return node.base, node.exponent
        case tree.Conditional():
            return node.taken, node.otherwise
        case tree.Index():  # a measure
            return node.subscripts
    return ()
