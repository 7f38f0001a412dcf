"""Gives each written expression its typed one."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import inf, isinf
from typing import Any

from drodsl.base import limits
from drodsl.base.diagnostics import DroError, Span, error
from drodsl.base.faults import each, quote, together
from drodsl.ir import shapes
from drodsl.ir.expressions import Constant, Expr, Measure, Uses
from drodsl.ir.index_sets import IndexSet
from drodsl.ir.ranges import value_range
from drodsl.ir.sets import Support
from drodsl.language.check import (
    conditions,
    extrema,
    generators,
    headers,
    index_sets,
    loops,
    matching,
    networks,
    products,
    written_measures,
)
from drodsl.language.check.arguments import Parameters
from drodsl.language.check.functions import COLUMNS, LENGTH, LP, ONEHOT, Builtin, norm_function
from drodsl.language.check.indexing import Subscript, index
from drodsl.language.check.judges import Judge, Predictor, verdict
from drodsl.language.check.metrics import MetricJudge, with_arguments
from drodsl.language.check.nodes import Ledger, Nodes, mentioned_at, number_of
from drodsl.language.check.scope import Function, Names, Scope
from drodsl.language.syntax import tree

_PRODUCTS = {"*": products.times, "/": products.divide}
_DIRECTIONS = {"worst": 0, "highest": 1, "lowest": -1}


class Typer:
    def __init__(self, names: Names) -> None:
        self.names, self.ledger = names, Ledger()
        self.meanings: dict[tree.Node, object] | None = None  # kept only for an editor
        self._depth = 0

    def at(self, span: Span) -> Nodes:
        return Nodes(self.ledger, span)

    def value(self, node: tree.Node, scope: Scope) -> Expr:
        if self._depth >= limits.NESTING:
            message = f"this expression is nested more than {limits.NESTING} levels deep"
            raise error("limit", message, node.span, help="name its inner parts with `let`")
        self._depth += 1
        try:
            value = self._value(node, scope, Nodes(self.ledger, node.span))
        finally:
            self._depth -= 1
        self.record(node, value)
        return value

    def record(self, node: tree.Node, meaning: object) -> None:
        if self.meanings is not None:
            self.meanings.setdefault(node, meaning)

    def values(self, nodes: tuple[tree.Node, ...], scope: Scope) -> list[Expr]:
        return each(lambda node: self.value(node, scope), nodes)

    def _value(self, node: tree.Node, scope: Scope, n: Nodes) -> Expr:
        match node:
            case tree.Name():
                return self._name(node, scope, n)
            case tree.Number():
                return _literal(n, (node.value,), ())
            case tree.Call():
                return self._call(node, scope, n)
            case tree.Sum():
                (first, *others), axes = matching.matched(n, self.values(node.operands, scope))
                for at, operator in enumerate(node.operators):
                    if operator.text == "-":
                        others[at] = self.at(_joined(operator, node.operands[at + 1])).scale(-1, others[at])
                return n.labelled(n.add(first, *others), axes)
            case tree.Product():
                result, *others = factors = self.values(node.operands, scope)
                for operator, operand, other in zip(node.operators, node.operands[1:], others, strict=True):
                    own = self.at(_joined(node, operand))
                    if operator.text == "@":
                        result = matching.dot(own, result, other)
                    else:
                        build = partial(_PRODUCTS[operator.text], own)
                        result = matching.entrywise(own, build, (result, other), factors)
                return result
            case tree.Conditional():
                return generators.chosen(self, node, scope, n)
            case tree.Generator() if scope.loop is None:
                return headers.header(self, node.clauses, scope).formula(self, node.element)
            case tree.Group():
                return self.value(node.inner, scope)
            case tree.Negation():
                return matching.entrywise(n, partial(n.scale, -1), [self.value(node.operand, scope)])
            case tree.Index():
                return self._index(node, scope, n)
            case tree.Extremum():
                return self._extremum(node, scope, n)
            case tree.Power():
                return matching.entrywise(
                    n, partial(products.power, n), self.values((node.base, node.exponent), scope)
                )
            case tree.Row():
                return _literal(n, node.values, (len(node.values),))
            case tree.Array() if self.meanings is None and (matrix := node.matrix) is not None:
                n.spend(2 * n.require_room(matrix.shape))  # as much as its rows would take one by one
                return n.constant(matrix)
            case tree.Array():
                return _array(n, self.values(node.entries, scope))
            case tree.Member(name=tree.Word(text="T")):
                return matching.transposed(n, self.value(node.base, scope))
            case tree.Member():
                help = "only `.T` follows a value; pick columns with `random x = t[a, b]`"
                raise error("type", f"unknown attribute `.{node.name.text}`", node.name.span, help=help)
        raise n.error("type", *_no_value(node))

    def sides(self, nodes: tuple[tree.Node, ...], scope: Scope) -> list[Expr]:
        """The sides of a comparison, lined up."""
        return matching.matched(self.at(_joined(nodes[0], nodes[-1])), self.values(nodes, scope))[0]

    def is_set(self, node: tree.Node, scope: Scope) -> bool:
        return index_sets.is_set(self, node, scope)

    def index_set(self, node: tree.Node, scope: Scope, names: Sequence[str] = ()) -> IndexSet:
        return index_sets.index_set(self, node, scope, names)

    def _name(self, name: tree.Name, scope: Scope, n: Nodes) -> Expr:
        meaning = self.names.find(name, scope)
        if isinstance(meaning, tuple) and len(meaning) == 1:
            return conditions.members(self, name, scope)[0].number(n)
        if isinstance(meaning, Expr) and scope.loop and matching.loop_of(meaning):
            return loops.spread(n, meaning, scope.loop)
        if isinstance(meaning, Expr):
            # A leaf is copied to have this span. Anything else is shared, and so computed once.
            if meaning.args:
                return meaning
            mention = mentioned_at(meaning, name.span)
            # A constant such as a vector of ones has no order, and may serve unrelated axes.
            is_level = self.ledger.pairings and isinstance(meaning, Constant) and _is_level(meaning)
            return mention if is_level else self.ledger.paired(mention, meaning)
        if isinstance(meaning, float):
            return n.constant(meaning)
        if isinstance(meaning, MetricJudge):  # `kappa` is as often a param that was left out
            help = f"call it, as in `{name.text}(guess, y)`, or declare `{name.text}` above this line"
        elif isinstance(meaning, Builtin | Function | Judge):
            help = f"call it, as in `{name.text}({', '.join(meaning.parameters)})`"
        elif isinstance(meaning, Predictor):
            help = f"compare it with its label, as in `zero_one({name.text}, {meaning.label.name})`"
        elif isinstance(meaning, Measure):
            help = f"write `{name.text}[...]`"
        elif isinstance(meaning, Support | extrema.DeclaredSet):
            help = f"use it in `worst({name.text}) ...`"
        elif isinstance(meaning, IndexSet | tuple):
            help = "run over a set as in `sum(x[i] for i in S)`, or use it as an index; `len(S)` is its size"
        else:
            help = "name its columns first: `random x = t[a, b]`, `set S = t[a]` or `param c[S] = t[b]`"
        raise self.names.misuse(name, scope, "a value", help)

    def function(self, node: tree.Node, scope: Scope) -> Builtin | Function | Judge:
        if isinstance(node, tree.Name):
            meaning = self.names.find(node, scope)
            if isinstance(meaning, Builtin | Function | Judge):
                return meaning
            help = "put `*` before the parenthesis to multiply; an index goes in `[ ]`"
            if isinstance(meaning, Measure):
                help = f"use square brackets: `{node.text}[...]`"
            raise self.names.misuse(node, scope, "a function", help)
        if isinstance(node, tree.Call) and isinstance(node.function, tree.Name):
            called = self.function(node.function, scope)
            if isinstance(called, MetricJudge):
                return with_arguments(self.names, scope, node)
            if called is LP:
                return self._lp(node, scope)
        help = "put `*` before the parenthesis to multiply"
        raise error("type", f"{quote(node.span)} is not a function", node.span, help=help)

    def _lp(self, call: tree.Call, scope: Scope) -> Builtin:
        given = Parameters("lp", ("p",), ("p",)).nodes(call)
        order = number_of(self.value(given["p"], scope), "the order of `lp`", call.span)
        if order is not None and order < 1:
            message = f"the order of `lp` must be at least 1, not {order:g}"
            raise error("norm", message, call.span, help="below 1 it is not a norm, and not convex")
        return norm_function(f"lp({order or 2:g})", order or 2.0)

    def _call(self, call: tree.Call, scope: Scope, n: Nodes) -> Expr:
        try:
            function = self.function(call.function, scope)
        except DroError as failure:
            inner = [
                a.value for a in call.arguments if not isinstance(a.value, tree.Comparison | tree.Generator)
            ]
            guesses = {d.name.text for d in self.names.declarations if d.keyword.text == "predictor"}
            inner = [node for node in inner if node.span.text not in guesses]
            self._fail_with(failure, tuple(inner), scope)
            raise
        if isinstance(function, Judge):
            return self._verdict(function, call, scope, n)
        if isinstance(function, Function):
            return self._inlined(function, call, scope)
        if index := conditions.named_members(self, call, scope):
            if len(index) > 1:
                raise n.error("type", *_no_value(tree.Tuple(call.span, ())))
            return index[0].number(n)
        if function is ONEHOT:
            help = "write `given c = onehot(t[region, plan])`, and use `c` here"
            raise n.error("table", "`onehot` goes only in a declaration", help)
        if function is COLUMNS:
            raise n.error("type", "`columns(t)` is a set, not a value", "name it with `set S = columns(t)`")
        if function.build is None:
            return loops.for_each_row(self, scope, call.span, partial(networks.call, self, function, call))
        last = tree.ungrouped(call.arguments[-1].value) if call.arguments else None
        if function.name in ("max", "min") and isinstance(last, tree.Membership):
            from drodsl.language.check import polytopes

            extreme = partial(polytopes.extreme, self, 1 if function.name == "max" else -1, call)
            return loops.for_each_row(self, scope, call.span, extreme)
        if function.reduce and isinstance(last, tree.Generator) and len(call.arguments) == 1:
            return generators.reduced(self, function, last, scope, n)
        positional = function.parameters
        if function.is_variadic:
            positional += tuple(f"u{at}" for at, each in enumerate(call.arguments) if at and not each.keyword)

        def argument(name: str, node: tree.Node) -> Any:
            may_be_set = name == "axis" or function is LENGTH
            return (
                self.index_set(node, scope)
                if may_be_set and self.is_set(node, scope)
                else self.value(node, scope)
            )

        parameters = Parameters(function.name, positional, positional, ("axis",) * function.has_axis)
        given = parameters.bind(call.arguments, call.span, argument)
        arguments = [given.pop(name) for name in positional]
        if function.is_entrywise:
            return matching.entrywise(n, partial(function.build, n), arguments)
        return function.build(n, *arguments, **given)

    def _inlined(self, function: Function, call: tree.Call, scope: Scope) -> Expr:
        given = Parameters(function.name, function.parameters, function.parameters).bind(
            call.arguments,
            call.span,
            lambda _, node: conditions.named_members(self, node, scope) or self.value(node, scope),
        )
        try:
            return self.value(function.body, Scope(function.horizon, given, scope.loop))
        except DroError as failure:
            label = f"in the call on line {call.span.line}"
            raise type(failure)(*(replace(d, label=d.label or label) for d in failure.diagnostics)) from None

    def _verdict(self, judge: Judge, call: tree.Call, scope: Scope, n: Nodes) -> Expr:
        guess, label = judge.parameters
        if isinstance(judge, MetricJudge):
            judge.require_arguments(n)
        optional = ("positive",) if isinstance(judge, MetricJudge) else ()
        given = Parameters(judge.name, judge.parameters, judge.parameters, optional).nodes(call)
        if isinstance(judge, MetricJudge):
            judge = MetricJudge.of(judge.definition, given.get("positive"))
        name, help = given[guess], "declare `predictor guess of y`, and pass it before the label"
        if not isinstance(name, tree.Name):
            raise error("type", "a predictor is needed here", name.span, help=help)
        if not isinstance(predictor := self.names.find(name, scope), Predictor):
            raise self.names.misuse(name, scope, "a predictor", help)
        options = tuple(f"{key} = {given[key].span.text}" for key in optional if key in given)
        return verdict(n, judge, predictor, self.value(given[label], scope), options)

    def _fail_with(self, failure: DroError, nodes: tuple[tree.Node, ...], scope: Scope) -> None:
        """Adds the errors of those nodes, which do not depend on the failure."""

        def fail() -> list[Expr]:
            raise failure

        together(fail, lambda: self.values(nodes, scope))

    def _index(self, node: tree.Index, scope: Scope, n: Nodes) -> Expr:
        if isinstance(node.base, tree.Name):
            meaning = self.names.find(node.base, scope)
            if isinstance(meaning, Measure):
                return written_measures.typed(self, meaning, node, scope, n)
        base = self.value(node.base, scope)

        def subscripts(written: tree.Node) -> list[Subscript]:
            uses_index = any(isinstance(bound, tuple) for bound in scope.uses(written))
            values: Sequence[Any]
            if isinstance(written, tree.Slice):
                values = [[self.value(part, scope) if part else None for part in written.parts]]
            elif self.is_set(written, scope):
                values = [self.index_set(written, scope)]
            else:
                values = conditions.named_members(self, written, scope) or [self.value(written, scope)]
            return [Subscript(written.span, value, uses_index) for value in values]

        return index(
            n, base, [part for found in each(subscripts, node.subscripts) for part in found], scope.where
        )

    def _extremum(self, node: tree.Extremum, scope: Scope, n: Nodes) -> Expr:
        try:
            over = self.names.find(node.over, scope)
            if not isinstance(over, Support | extrema.DeclaredSet):
                help = "declare one, as in `ambiguity P = wasserstein(radius = 0.1)`"
                raise self.names.misuse(node.over, scope, "an ambiguity set or a support", help)
        except DroError as failure:
            self._fail_with(failure, (node.operand,), scope)
            raise
        operand = self.value(node.operand, scope)
        if not operand.uses & ~Uses.DECISION:
            extrema.refuse_plainly_certain(node, self.names, scope)
        return n.labelled(extrema.extremum(n, over, _DIRECTIONS[node.keyword.text], operand), operand.axes)


def _is_level(constant: Constant) -> bool:
    low, high = value_range(constant)
    return constant.value is not None and low == high


def _joined(first: tree.Node, last: tree.Node) -> Span:
    return Span(first.span.source, first.span.start, last.span.stop)


def _literal(n: Nodes, numbers: tuple[float, ...], shape: tuple[int, ...]) -> Constant:
    if inf in numbers or isinf(min(numbers)):
        raise n.error(
            "value", "this number is too large", "the largest is about 1e308; write `inf` for infinity"
        )
    return n.constant(numbers if shape else numbers[0])


def _array(n: Nodes, entries: list[Expr]) -> Expr:
    first = matching.own_shape(entries[0])
    if len(first) >= limits.AXES:
        raise n.error("shape", f"a value can have at most {limits.AXES} axes", "use a set of tuples")
    for entry in entries:
        if not (shapes.same(first, own := matching.own_shape(entry)) or matching.sets_of(entry)):
            message = f"this list mixes {shapes.describe(first)} with {shapes.describe(own)}"
            raise n.error("shape", message, "a list holds single numbers, or rows of one length")
    rows, axes = matching.matched(n, entries)
    return n.labelled(n.stack(rows), axes and (None, *axes))


def _no_value(node: tree.Node) -> tuple[str, str]:
    """A message and its help."""
    match node:
        case tree.String():
            return "text is not a value", 'remove the quotes; a member is an index, as in `x["Leeds"]`'
        case tree.Range():
            return "a range is a set, not a value", "run over it, as in `sum(x[t] for t in 1..T)`"
        case tree.Tuple():
            return "a tuple is not a value", "write a vector in square brackets, as in `[a, b]`"
        case tree.Generator():
            return (
                "this list would differ in length between the indices",
                "put it inside `sum`, `max` or a norm",
            )
        case tree.Excepting():
            return "`except` picks the columns of a table", "name them first, as in `random x = t[except a]`"
        case tree.Logic() | tree.Denial():
            return "a condition is not a value", "write `1 if condition else 0`, or `Prob[all(...)]`"
    help = "compare in `subject to`, `support` or `Prob[...]`; write `worst(P) E[...] <= c`"
    return "a comparison is not a value", help
