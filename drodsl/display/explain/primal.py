"""The checked model as formulas."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from drodsl.base.arrays import Floats, Ints
from drodsl.base.provenance import Provenance, provenance_of
from drodsl.display.explain.constants import Constants, Table, listed, same, size_in_words
from drodsl.display.explain.tree import (
    Kind,
    Node,
    Op,
    Symbol,
    Term,
    at,
    named,
    op,
    parts,
    product,
    span,
    symbols,
    total,
    transposed,
)
from drodsl.ir import atoms
from drodsl.ir import expressions as ex
from drodsl.ir.build import negated
from drodsl.ir.criteria import Costs
from drodsl.ir.model import Constraint, Model, Variable
from drodsl.ir.rewrite import in_both_stages, nodes
from drodsl.ir.set_options import BareSupport
from drodsl.ir.sets import Ambiguity, Support

_ABBREVIATED = 14  # a longer formula that is used twice gets a name
LAW = Symbol(Kind.NAME, "Q R")


def roots(model: Model) -> list[ex.Expr]:
    return [*in_both_stages(model), *model.reports.values()]


class Primal:
    def __init__(self, model: Model, constants: Constants) -> None:
        self._model, self._constants = model, constants
        self._uses: Counter[ex.Expr] = Counter()
        self._known: dict[ex.Expr, Term] = {}
        self._lets = {node: name for name, node in model.lets.items()}
        self.meet(roots(model))
        self.abbreviations: list[Op] = []
        # What the formulas written so far mention.
        self.sets: dict[str, Ambiguity] = {}
        self.supports: dict[str, Support] = {}
        self.predictors: set[str] = set()

    def meet(self, expressions: list[ex.Expr]) -> None:
        """Counts the uses of their parts, before they are written."""
        self._uses.update(arg for node in nodes(expressions) for arg in node.args)

    def mention_all(self) -> None:
        """Notes the sets and the predictors, for a model whose formulas are written elsewhere."""
        for node in nodes(roots(self._model)):
            if isinstance(node, ex.Verdict):
                self.predictors.add(node.predictor)
            elif isinstance(node, ex.Risk) and node.ambiguity:
                self._adversary(node, node.ambiguity)

    def formula(self, node: ex.Expr) -> Node:
        return total(self._addends(node))

    def constraint(self, constraint: Constraint) -> Op:
        return self.compared("=" if constraint.is_equality else "<=", constraint.violation)

    def domain(self, variable: Variable) -> list[Op]:
        name = named(variable.name)
        sides = zip((">=", "<="), (variable.lower, variable.upper), variable.provenance, strict=True)
        bounds = [
            op(sign, name, self._bound(end, made_of)) for sign, end, made_of in sides if end is not None
        ]
        return bounds + [op("integer", name)] * variable.integer

    def array(self, value: Any, provenance: Provenance = ()) -> Node:
        return total([self._constant(value, provenance)])

    def _bound(self, value: Floats, provenance: Provenance) -> Node:
        return self.array(value.flat[0] if value.size and same(value, value.flat[0]) else value, provenance)

    def _constant(self, value: Any, provenance: Provenance = ()) -> Term:
        table = Table.whole(np.asarray(value, dtype=float))
        return self._constants.term(table, provenance=provenance or provenance_of(value))

    def compared(self, sign: str, violation: ex.Expr) -> Op:
        terms = [term for term in self._addends(violation) if term.factors != (0.0,)]
        left = [term for term in terms if term.sign > 0]
        if len(left) == len(terms):  # r >= -1 is not written r + 1 >= 0
            left = [term for term in left if not _is_constant(term.unsigned)]
        sides = [total(left), total(-term for term in terms if term not in left)]
        if _is_constant(sides[0]):
            return op(sign.translate(str.maketrans("<>", "><")), *sides[::-1])
        return op(sign, *sides)

    def _addends(self, node: ex.Expr) -> list[Term]:
        if isinstance(node, ex.Add) and self._uses[node] < 2:
            return [term for arg in node.args for term in self._addends(arg)]
        return [self._term(node)]

    def _term(self, node: ex.Expr) -> Term:
        if node not in self._known:
            term = self._compute(node)
            if self._uses[node] > 1 and term.body and len(list(parts([term.body]))) > _ABBREVIATED:
                name = named(self._lets[node]) if node in self._lets else Symbol(Kind.NAME, "m e")
                self.abbreviations.append(op("=", name, total([term])))
                term = Term(body=name)
            self._known[node] = term
        return self._known[node]

    def _compute(self, node: ex.Expr) -> Term:
        match node:
            case ex.Constant():
                return self._constant(node.value, node.provenance)
            case ex.Multiply() | ex.MatMul():
                return self._product(node)
        return Term(body=self._body(node))

    def _product(self, node: ex.Multiply | ex.MatMul) -> Term:
        left, right = map(self._term, node.args)
        bodies = [term.body for term in (left, right) if term.body is not None]
        body = product(*bodies) if bodies else None
        if isinstance(node, ex.MatMul):
            body = op("dot" if len(node.args[0].dims) == 1 else "matrix", *bodies)
        elif left.body and isinstance(right.body, Op) and right.body == op("over", 1.0, right.body.args[-1]):
            body = op("over", left.body, right.body.args[1])
        elif all(arg.dims for arg in node.args):
            body = op("entrywise", *bodies)
        return Term(left.sign * right.sign, left.factors + right.factors, body)

    def _body(self, node: ex.Expr) -> Node:
        match node:
            case ex.Decision():
                when = ", taken for each outcome" if isinstance(node, ex.Recourse) else ""
                return named(node.name, f"the decision {node.name}{when}: {size_in_words(node.dims)}", node)
            case ex.Label() if node.dims:
                return op("call", "onehot", named(node.name, "", node))
            case ex.Random() | ex.Given() | ex.Label():
                return named(node.name, "", node)
            case ex.Add():
                return total(term for arg in node.args for term in self._addends(arg))
            case ex.Take():
                return self._taken(node, node.args[0], np.asarray(node.index))
            case ex.Scatter():
                return self._scattered(node, node.args[0])
            case ex.Stack():
                return op("list", *map(self.formula, node.args))
            case ex.Sum() | ex.Extreme():
                return self._reduced(node, node.args[0])
            case ex.Apply():
                return self._atom(node)
            case ex.Risk():
                return self._risk(node)
            case ex.Verdict():
                return self._verdict(node)
        return op("call", type(node).__name__.lower(), *map(self.formula, node.args))

    def _verdict(self, node: ex.Verdict) -> Node:
        self.predictors.add(node.predictor)
        judge: Node = node.judge
        if isinstance(node.criterion, Costs):
            costs = listed(Table.whole(node.criterion.matrix))
            judge = named(
                node.judge, f"costs, with a row for each prediction and a column for each class: {costs}"
            )
        labels = [named(n.name) for n in nodes(node.args[1:]) if isinstance(n, ex.Label)]
        return op("call", judge, named(node.predictor, "a randomised prediction"), *labels, *node.options)

    def _taken(self, node: ex.Expr, source: ex.Expr, index: Ints) -> Node:
        inner = self.formula(source)
        places = np.arange(math.prod(source.dims)).reshape(source.dims)
        if np.array_equal(index, places):
            return inner
        if isinstance(source, ex.Stack) and len(source.dims) == 2 and len(source.args) > 1:
            runs = [row[: math.prod(arg.dims)] for row, arg in zip(places, source.args, strict=True)]
            if np.array_equal(index, np.concatenate(runs)):
                return op("joined", *map(self.formula, source.args))
        if not source.dims:
            return product(inner, op("ones", *map(float, node.dims)))
        if places.ndim == 2 and np.array_equal(index, places.T):
            return transposed(inner)
        first = int(index.flat[0])
        if len(source.dims) > 1:
            if np.array_equal(index, places[row := first // places[0].size]):
                return at(inner, float(row))
            inner = op("call", "vec", inner)
        if not index.ndim:
            return at(inner, float(first))
        if np.array_equal(index, first + np.arange(index.size)):
            return inner if index.size == places.size else at(inner, span(first, first + index.size))
        return at(inner, self._constants.positions(index))

    def _scattered(self, node: ex.Scatter, source: ex.Expr) -> Node:
        """A matrix of zeros and ones times the entries."""
        rows, size = np.ravel(np.asarray(node.index)), math.prod(node.dims)
        ones = Table.of((size, rows.size), rows * rows.size + np.arange(rows.size), np.ones(rows.size))
        inner = self.formula(source) if len(source.dims) == 1 else op("call", "vec", self.formula(source))
        sums = op("matrix", total([self._constants.term(ones)]), inner)
        if len(node.dims) == 1:
            return sums
        return at(sums, self._constants.positions(np.arange(size).reshape(node.dims)))

    def _reduced(self, node: ex.Sum | ex.Extreme, source: ex.Expr) -> Node:
        name = "sum" if isinstance(node, ex.Sum) else "max" if node.sign > 0 else "min"
        if isinstance(source, ex.Stack) and len(source.args) > 1 and name != "sum":
            return op("call", name, *map(self.formula, source.args))
        if node.dims:
            return op("call", f"col{name}", self.formula(source))
        if isinstance(source, ex.Apply) and source.atom.name == "abs" and name != "min":
            return op("norm", self.formula(source.args[0]), 1.0 if name == "sum" else math.inf)
        return op("call", name, self.formula(bare(source)))

    def _atom(self, node: ex.Apply) -> Node:
        is_pair = node.atom in (atoms.QUOTIENT, atoms.GEOMETRIC_MEAN, atoms.RELATIVE_ENTROPY)
        if is_pair and isinstance(node.args[0], ex.Stack):
            return self._of_pair(node, *node.args[0].args)
        if node.atom is atoms.POLE:
            base = self.formula(negated(node.args[0]))
            is_reciprocal = node.parameter == -1
            return op("over", 1.0, base) if is_reciprocal else op("power", base, self.array(node.parameter))
        u, parameter = self.formula(node.args[0]), self.array(node.parameter)
        match node.atom.name:
            case "abs":
                return op("abs", u)
            case "softplus":
                return op("call", "log", op("sum", 1.0, op("call", "exp", u)))
            case "square":
                return op("power", u, 2.0)
            case "raise" if parameter == op("minus", 1.0):
                return op("over", 1.0, u)
            case "power" | "raise" | "root":
                return op("power", op("abs", u) if node.atom.name == "power" else u, parameter)
            case "norm" if not node.dims:
                return op("norm", u, parameter)
        name = "col" * bool(node.atom.reduces and node.dims) + node.atom.name
        return op("call", name, u, *[parameter] * bool(node.parameter))

    def _of_pair(self, node: ex.Apply, first: ex.Expr, second: ex.Expr) -> Node:
        a, b = self.formula(first), self.formula(negated(second) if node.atom is atoms.QUOTIENT else second)
        if node.atom is atoms.QUOTIENT:
            return op("over", op("power", a, 2.0), b)
        if node.atom is atoms.RELATIVE_ENTROPY:
            return op("entrywise", a, op("call", "log", a if b == 1.0 else op("over", a, b)))
        shares = map(self.array, (node.parameter, 1 - node.parameter))
        return op("entrywise", op("power", a, next(shares)), op("power", b, next(shares)))

    def _risk(self, node: ex.Risk) -> Node:
        ambiguity, mean = node.ambiguity, at("E", *[LAW] * bool(node.ambiguity))
        terms, is_point = [], node.terms[0].measure is ex.Measure.POINT
        for term, operand in zip(node.terms, node.args, strict=True):
            inner = self.formula(operand) if term.measure is not ex.Measure.PROBABILITY else 0.0
            if term.measure is ex.Measure.PROBABILITY:
                inner = self.compared(">" if term.strict else ">=", bare(operand))
                inner = op("call", "any", inner) if operand.dims else inner
            levels = [self.array(term.level)] * (term.measure in (ex.Measure.CVAR, ex.Measure.QUANTILE))
            if term.measure is ex.Measure.DISTANCE:
                inner = product(inner, op("call", "distance", LAW))
            elif term.measure is ex.Measure.ROOT_MEAN_SQUARE:
                inner = op("call", "sqrt", op("measure", mean, op("power", inner, 2.0)))
            elif term.measure is ex.Measure.ENTROPIC:
                inner = op("call", "log", op("measure", mean, op("call", "exp", inner)))
            elif not is_point:
                inner = op("measure", at(term.measure.value, *[LAW] * bool(ambiguity)), inner, *levels)
            terms.append(replace(self._constant(term.weight), body=inner))
        if ambiguity is None:
            return total(terms)
        side = "sup" if node.direction >= 0 else "inf"
        return op(side, op("in", self._adversary(node, ambiguity), named(ambiguity.name)), total(terms))

    def _adversary(self, node: ex.Risk, ambiguity: Ambiguity) -> Node:
        """What the adversary chooses."""
        if node.terms[0].measure is ex.Measure.POINT:
            self.supports[ambiguity.name] = BareSupport.of(node).support
            return moved_in(node.args)
        self.sets[ambiguity.name] = ambiguity
        return LAW


def moved_in(values: Sequence[ex.Expr]) -> Node:
    moved = {n.name: named(n.name) for n in nodes(values) if isinstance(n, ex.Random)}
    return op("joined", *moved.values()) if len(moved) > 1 else next(iter(moved.values()), "the outcome")


def _is_constant(formula: Node) -> bool:
    return all(symbol.kind is Kind.CONSTANT for symbol in symbols([formula]))


def bare(node: ex.Expr) -> ex.Expr:
    """The node without a mere change of shape."""
    is_reshaped = isinstance(node, ex.Take) and np.array_equal(
        np.ravel(np.asarray(node.index)), np.arange(math.prod(node.args[0].dims))
    )
    return bare(node.args[0]) if is_reshaped else node
