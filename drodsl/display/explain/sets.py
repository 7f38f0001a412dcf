"""A model's sets and supports as formulas, and the conventions that go with them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

import numpy as np

from drodsl.base.arrays import Floats
from drodsl.base.provenance import Provenance, raised
from drodsl.compile.set_registry import kind_of
from drodsl.display.explain.primal import LAW, Primal, bare
from drodsl.display.explain.tree import Kind, Node, Op, Sentence, Symbol, at, named, op, span, transposed
from drodsl.ir import expressions as ex
from drodsl.ir.build import substitution
from drodsl.ir.set_options import Calibrated
from drodsl.ir.sets import Ambiguity, Membership, Norm, OptionKind, Region, Support

_MOVE = Symbol(Kind.NAME, "Δ")


class Sets:
    """The sets that the formulas of `primal` have mentioned."""

    def __init__(self, primal: Primal) -> None:
        self._primal = primal

    def definitions(self, written: Mapping[str, Node]) -> Iterator[Op]:
        """`written` has the supports that are already formulas."""
        parts = [part for ambiguity in self._primal.sets.values() for part in ambiguity.parts]
        self._primal.sets.update({part.name: part for part in parts})
        for name, ambiguity in list(self._primal.sets.items()):
            values = {option: self._option(ambiguity, option) for option in ambiguity.options}
            options = [op("=", option, value) for option, value in values.items() if value is not None]
            yield op("=", named(name), op("call", ambiguity.signature.name, *options))
        for name, support in self._primal.supports.items():
            yield op("=", named(name), written.get(name) or op("set", *map(self._condition, support.members)))

    def conventions(self, has_label: bool) -> Iterator[Sentence]:
        for name, ambiguity in self._primal.sets.items():
            yield from (["In ", named(name), ", ", *said] for said in self._of_set(ambiguity, has_label))

    def _of_set(self, ambiguity: Ambiguity, has_label: bool) -> Iterator[Sentence]:
        kind = kind_of(ambiguity.kind)
        for option in kind.signature.options:
            if option.kind is OptionKind.NORM and (norm := ambiguity.options[option.name]) and not norm.image:
                length, dual = self._norm(norm), self._dual_norm(norm)
                yield "a move by ", _MOVE, " has length ", length, ". The dual norm is ", dual, "."
        for sentence in kind.conventions(ambiguity.typed, has_label):
            if isinstance(ambiguity.options.get("radius"), Calibrated):  # it may differ by group
                sentence = sentence.replace("{radius}", "the radius that its confidence gives")
            parts = re.split(r"\{(\w+)\}", sentence)  # words and options' names, in turn
            yield [self._option(ambiguity, part) or 0.0 if k % 2 else part for k, part in enumerate(parts)]

    def _option(self, ambiguity: Ambiguity, name: str) -> Node | None:
        value = ambiguity.options[name]
        match value:
            case None | () | Calibrated():
                return None
            case Ambiguity() | Norm(image=ex.Expr()):  # the weights of such a norm differ by group
                return named(value.name)
            case Norm():
                return self._norm(value)
            case Support():
                self._primal.supports[value.name] = value
                return named(value.name)
            case ex.Expr():
                self._primal.meet([value])
                return self._primal.formula(value)
            case [Membership(), *_]:
                return op("list", *(self._condition(member, True) for member in value))
            case str():
                return value
            case float() | int() | np.ndarray():
                return self._primal.array(value)
        return "as written"

    def _condition(self, member: Membership, on_average: bool = False) -> Op:
        self._primal.meet([member.slack])
        sign = {Region.NONNEGATIVE: ">=", Region.CONVEX: ">=", Region.ZERO: "="}.get(member.region)
        if on_average and member.region is Region.CONVEX:
            return self._primal.compared(">=", bare(_at_the_mean(member.slack)))
        if sign and not on_average:
            return self._primal.compared(sign, bare(member.slack))
        slack = self._primal.formula(bare(member.slack) if sign else member.slack)
        if sign == ">=" and isinstance(slack, Op) and slack.name == "minus":
            sign, slack = "<=", slack.args[0]
        slack = op("measure", at("E", LAW), slack) if on_average else slack
        if sign:
            return op(sign, slack, 0.0)
        if member.region is Region.EXPONENTIAL:
            return op("in", slack, "the exponential cone")
        head, tail = at(slack, 0.0), at(slack, span(1, member.slack.dims[0]))
        if isinstance(slack, Op) and slack.name == "joined" and not member.slack.args[0].args[0].dims:
            head, tail = slack.args[0], op("joined", *slack.args[1:]) if slack.args[2:] else slack.args[1]
        elif isinstance(slack, Op) and slack.name == "list" and slack.args[1:]:
            head, tail = slack.args[0], op("list", *slack.args[1:])
        return op("<=", op("norm", tail, float(member.order)), head)

    def _norm(self, norm: Norm) -> Op:
        inside = _MOVE if norm.factor is None else self._applied(norm.factor, norm.provenance, _MOVE)
        return op("norm", inside, float(norm.order))

    def _dual_norm(self, norm: Norm) -> Op:
        slope, order, factor = Symbol(Kind.NAME, "θ"), float(norm.dual_order), norm.factor
        dual: Node = op("norm", slope, order)
        if factor is not None and factor.ndim == 1:
            dual = op("norm", self._applied(1 / factor, raised(norm.provenance, -1), slope), order)
        elif factor is not None:
            part, turned = Symbol(Kind.NAME, "ω"), transposed(self._primal.array(factor, norm.provenance))
            dual = op("least", op("=", op("matrix", turned, part), slope), op("norm", part, order))
        return op("=", op("norm", slope, "*"), dual)

    def _applied(self, factor: Floats, provenance: Provenance, vector: Node) -> Node:
        return op(
            "entrywise" if factor.ndim == 1 else "matrix", self._primal.array(factor, provenance), vector
        )


def _at_the_mean(slack: ex.Expr) -> ex.Expr:
    def mean(node: ex.Expr) -> ex.Expr | None:
        if not isinstance(node, ex.Random):
            return None
        terms = (ex.RiskTerm(1.0, ex.Measure.MEAN),)
        return ex.Risk(shape=node.shape, span=node.span, args=(node,), terms=terms, table=node.table)

    return substitution(mean)(slack)
