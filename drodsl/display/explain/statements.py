"""The statements of a model over named sets, each as one line however large its sets are."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from drodsl.display.explain.constants import Table, listed, size_in_words
from drodsl.display.explain.indexed import Indexed, Place, binder, members_in_words, new_indices
from drodsl.display.explain.primal import Primal
from drodsl.display.explain.tree import Line, Node, Sentence, named, op
from drodsl.ir import expressions as ex
from drodsl.ir.index_sets import IndexSet
from drodsl.ir.model import Model
from drodsl.language.check.matching import axes_of, is_set
from drodsl.language.check.scope import KINDS
from drodsl.language.syntax import tree

_ALL = op("range", "", "")
_LISTED = ("param", "random", "given", "var", "recourse")


class Statements:
    def __init__(
        self, written: tree.Tree, meanings: Mapping[tree.Node, object], model: Model, primal: Primal
    ) -> None:
        self._statements, self._meanings, self._model = written.statements, meanings, model
        self._write = Indexed(written, meanings, primal)
        self.items = [item for s in self._statements if isinstance(s, tree.Constraints) for item in s.items]
        self._declarations = [s for s in self._statements if isinstance(s, tree.Declaration)]
        self.bounded = {s.name.text: s for s in self._statements if isinstance(s, tree.Shaped) and _limits(s)}
        self.listed = {each.name.text for each in self._declarations if each.keyword.text in _LISTED}

    def declarations(self) -> Iterator[Sentence]:
        """The sets, and the values with their indices."""
        for each in self._declarations:
            name, meaning = each.name.text, self._meanings.get(each.name)
            if isinstance(meaning, IndexSet):
                yield named(name), f" has {members_in_words(meaning)}."
            elif name in self.listed and isinstance(meaning, ex.Expr):
                _, entry, scope = self._head(each, ())
                value = self._model.params.get(name)
                size = size_in_words(meaning.dims) if value is None else listed(Table.whole(value))
                over = [part for node in scope for part in (", ", node, ",")]
                yield entry, *over, f" is {KINDS[each.keyword.text]}: {size}."

    def objective(self) -> Node:
        found = next(each for each in self._statements if isinstance(each, tree.Objective))
        return self._write.formula(found.value, Place())

    def constraint(self, item: tree.Item, sample: tuple[Node, ...] = ()) -> Line:
        body = tree.ungrouped(item.body)
        place, ranges, conditions = self._write.clauses(item.dimensions, Place(sample=sample))
        sets = self._write.sets(*body.operands) if isinstance(body, tree.Comparison) else None
        place, more = self._write.entries(sets or [], item, place)
        name = item.name.text if item.name else ""
        return Line(
            "subject to", [self._write.formula(body, place)], _for_all(ranges + more, conditions), name
        )

    def constraints(self) -> Iterator[Line]:
        later = self._model.second_stage
        waiting = {each.span.start for each in later.constraints} if later else set()
        for item in self.items:
            line = self.constraint(item)
            yield replace(line, scope=[*line.scope, *["for every outcome"] * (item.span.start in waiting)])
        for each in self.bounded.values():
            line, is_later = self.domain(each), each.keyword.text == "recourse"
            yield replace(line, scope=[*line.scope, *["for every outcome"] * is_later])

    def domain(self, variable: tree.Shaped) -> Line:
        place, entry, scope = self._head(variable, [a.bound for a in variable.attributes if a.bound])
        formulas = [
            op(each.word.text, entry, self._write.formula(each.bound, place))
            if each.bound
            else op("in", entry, op("set", 0.0, 1.0))
            if each.word.text == "binary"
            else op("integer", entry)
            for each in _limits(variable)
        ]
        return Line("subject to", formulas, scope)

    def definitions(self, keyword: str, lead: str) -> Iterator[Line]:
        for each in self._declarations:
            if isinstance(each, tree.Definition) and each.keyword.text == keyword:
                place, entry, scope = self._head(each, [each.value])
                yield Line(lead, [op("=", entry, self._write.formula(each.value, place))], scope)

    def helpers(self) -> Iterator[Line]:
        """The subsets and the losses."""
        for each in self._declarations:
            name = named(each.name.text)
            if isinstance(each, tree.Function) and each.keyword.text == "loss":
                own = [word.text for word in each.parameters]
                body = self._write.formula(each.body, Place(bound=frozenset(own), is_typed=False))
                yield Line("where", [op("=", op("call", name, *map(named, own)) if own else name, body)])
            found = tree.ungrouped(each.value) if isinstance(each, tree.Definition) else None
            if each.keyword.text == "set" and isinstance(found, tree.Generator):
                place, ranges, conditions = self._write.clauses(found.clauses, Place())
                member = self._write.formula(found.element, place)
                yield Line("where", [op("=", name, op("set", binder([member], ranges + conditions)))])

    def supports(self) -> dict[str, Node]:
        def condition(item: tree.Item) -> Node:
            line = self.constraint(item)
            return op("beside", *line.formulas, *line.scope) if line.scope else line.formulas[0]

        found = (each for each in self._declarations if isinstance(each, tree.Support))
        return {each.name.text: op("conditions", *map(condition, each.items)) for each in found}

    def _head(
        self, declared: tree.Declaration, values: Sequence[tree.Node]
    ) -> tuple[Place, Node, list[Node]]:
        """Where the declaration's formulas stand, one entry of it, and what that entry's indices run over.

        An axis stays whole if it has no set, or if a formula pairs it by position.
        """
        clauses: Sequence[tree.Clause] = getattr(declared, "dimensions", ())
        meaning, own = self._meanings.get(declared.name), self._write.sets(*values)
        axes: list[object] = [self._meanings.get(clause.source) for clause in clauses if not clause.pattern]
        if isinstance(meaning, ex.Expr) and not any(clause.pattern for clause in clauses):
            axes = list(axes_of(meaning))
        axes += [among for among in own or () if among not in axes]
        sets = list(filter(is_set, axes))
        if own is None or (own and len(set(sets)) < len(axes)):
            axes = [None] * len(axes)
        place, subscripts, left = Place(), list[Node](), iter(axes)
        ranges: list[Node] = []
        conditions: list[Node] = []

        def indices(axis: object) -> Sequence[Node]:
            nonlocal place
            if not is_set(axis):
                return [_ALL]
            place, more = self._write.entries([axis], declared, place)
            ranges.extend(more)
            return place.entry[axis]

        for clause in clauses:
            subscripts += (
                map(named, new_indices(clause, place)) if clause.pattern else indices(next(left, None))
            )
            place, more, tests = self._write.clauses([clause], place)
            ranges += more
            conditions += tests
        subscripts += [index for axis in left for index in indices(axis)]
        name = named(declared.name.text)
        entry = op("at", name, *subscripts) if any(each != _ALL for each in subscripts) else name
        return place, entry, _for_all(ranges, conditions)


def _for_all(ranges: Sequence[Node], conditions: Sequence[Node]) -> list[Node]:
    return [op("for all", binder(ranges, conditions))] if ranges or conditions else []


def _limits(variable: tree.Shaped) -> list[tree.Attribute]:
    """What a decision sees is told among the conventions."""
    return [each for each in variable.attributes if each.word.text not in ("sees", "affine")]
