"""From a metric as written to its formula, with the metrics that it names put in."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files

from drodsl.base import limits
from drodsl.base.diagnostics import DroError, Source, Span, error, suggest
from drodsl.ir.metrics.formula import COUNTS, UNARY, VARIADIC, Formula
from drodsl.ir.metrics.linearity import require_linear
from drodsl.ir.metrics.tables import Metric
from drodsl.language.syntax import parse, parse_expression, tree

TOP = "top"


@dataclass(frozen=True, eq=False)
class Definition:
    """A `metric` statement. `find` gives what another name in it stands for, or None."""

    name: str
    parameters: tuple[str, ...]
    body: tree.Node
    find: Callable[[tree.Name], Definition | float | None]


def definition(
    statement: tree.Function, find: Callable[[tree.Name], Definition | float | None]
) -> Definition:
    return Definition(statement.name.text, tuple(p.text for p in statement.parameters), statement.body, find)


@cache
def built_in() -> Mapping[str, Definition]:
    text = (files(__package__) / "metrics.dro").read_text(encoding="utf-8")
    found: dict[str, Definition] = {}
    for statement in parse(Source("<built-in metrics>", text)).statements:
        assert isinstance(statement, tree.Function)
        found[statement.name.text] = definition(statement, lambda name: found.get(name.text))
    return found


def metric(text: str | Metric) -> Metric:
    """The metric of a text: a name, such as "f1" or "fbeta(3)", or a formula, such as "TP / (AP + PP)"."""
    if isinstance(text, Metric):
        return text
    if not isinstance(text, str):
        help = 'pass a name such as "f1", or a formula such as "2 * TP / (AP + PP)"'
        raise error("metric", f"a metric is text, not {type(text).__name__}", help=help)
    body = parse_expression(Source("<metric>", text))
    return read(Definition(" ".join(text.split()), (), body, lambda name: built_in().get(name.text)))


def read(written: Definition) -> Metric:
    reader = _Reader(written.name)
    formula, count = reader.formula(written.body, written, {}, 0), None
    if formula.operation == TOP:
        wanted, formula = formula.args
        if wanted.operation or not (
            math.isnan(wanted.number) or (wanted.number.is_integer() and wanted.number >= 1)
        ):
            raise error("metric", "the number of positive predictions must be 1, 2, 3, ...", wanted.span)
        count = None if math.isnan(wanted.number) else int(wanted.number)
    require_linear(formula, written.name)
    return Metric(written.name, formula, count)


class _Reader:
    def __init__(self, name: str) -> None:
        self._name = name
        self._sizes: dict[int, tuple[Formula, int]] = {}  # of each formula, with its arguments written out
        self._steps = 0

    def formula(
        self, node: tree.Node, within: Definition, bound: Mapping[str, Formula], depth: int
    ) -> Formula:
        self._steps += 1
        if depth > limits.NESTING or self._steps > 4 * limits.METRIC_NODES:
            raise self._too_long(node.span)

        def inner(part: tree.Node) -> Formula:
            return self.formula(part, within, bound, depth + 1)

        match node:
            case tree.Number(value=value):
                return _number(value, node.span)
            case tree.Group():
                return inner(node.inner)
            case tree.Negation():
                return self._apply("-", (_number(0, node.span), inner(node.operand)), node.span)
            case tree.Power():
                return self._apply("^", (inner(node.base), inner(node.exponent)), node.span)
            case tree.Sum() | tree.Product() if all(sign.text != "@" for sign in node.operators):
                result = inner(node.operands[0])
                for sign, operand in zip(node.operators, node.operands[1:], strict=True):
                    span = Span(node.span.source, node.span.start, operand.span.stop)
                    result = self._apply(sign.text, (result, inner(operand)), span)
                return result
            case tree.Name(text=text) if text in bound:
                return bound[text]
            case tree.Name(text=text) if text in COUNTS:
                return Formula(text, span=node.span)
            case tree.Name():
                return self._named(node, (), {}, within, node.span, depth)
            case tree.Call(function=tree.Name() as name):
                plain = tuple(inner(each.value) for each in node.arguments if not each.keyword)
                named = {each.keyword.text: inner(each.value) for each in node.arguments if each.keyword}
                if len(plain) + len(named) == len(node.arguments):
                    return self._named(name, plain, named, within, node.span, depth)
        help = (
            "it is made of the counts, numbers, params, other metrics, `+ - * / ^` and functions like `sqrt`"
        )
        raise error("metric", "this cannot appear in a metric's formula", node.span, help=help)

    def _named(
        self,
        name: tree.Name,
        plain: tuple[Formula, ...],
        named: Mapping[str, Formula],
        within: Definition,
        span: Span,
        depth: int,
    ) -> Formula:
        meaning = within.find(name)
        if isinstance(meaning, float):
            if plain or named:
                raise error("type", f"`{name.text}` is not a function", span, help="multiply with `*`")
            return _number(meaning, span)
        if isinstance(meaning, Definition):
            wanted = meaning.parameters
            if len(plain) + len(named) != len(wanted) or set(named) != set(wanted[len(plain) :]):
                raise _usage(name, wanted, span)
            given = {**dict(zip(wanted, plain, strict=False)), **named}
            formula = self.formula(meaning.body, meaning, given, depth + 1)
            return formula if meaning.body.span.source is span.source else self._moved(formula, span)
        usages = {
            **dict.fromkeys(UNARY, ("u",)),
            **dict.fromkeys(VARIADIC, ("a", "b")),
            TOP: ("k", "formula"),
        }
        if name.text not in usages:
            help = suggest(name.text, [*built_in(), *COUNTS, *usages], "metrics")
            raise error("name", f"unknown metric or count `{name.text}`", name.span, help=help)
        if named or not (len(plain) == len(usages[name.text]) or (name.text in VARIADIC and len(plain) > 2)):
            raise _usage(name, usages[name.text], span)
        return self._apply(name.text, plain, span)

    def _apply(self, operation: str, args: tuple[Formula, ...], span: Span) -> Formula:
        if any(arg.operation == TOP for arg in args):
            message = "a fixed number of positive predictions holds for the whole metric, not for a part"
            raise error("metric", message, span, help="write `top(k, formula)` around all of it")
        formula = Formula(operation, args, span=span)
        if operation != TOP and not any(arg.operation for arg in args):
            value = float(formula(0, 0, 0, 0))
            if math.isnan(value) and not any(math.isnan(arg.number) for arg in args):
                value = math.inf
            return _number(value, span)
        size = 1 + sum(self._sizes.get(id(arg), (arg, 1))[1] for arg in args)
        if size > limits.METRIC_NODES:
            raise self._too_long(span)
        self._sizes[id(formula)] = formula, size
        return formula

    def _moved(self, formula: Formula, span: Span) -> Formula:
        """A built-in's formula, at the place in the user's text that names it."""
        if not formula.args:
            return replace(formula, span=span)
        return self._apply(formula.operation, tuple(self._moved(arg, span) for arg in formula.args), span)

    def _too_long(self, span: Span) -> DroError:
        message = (
            f"written out, `{self._name}` has more than {limits.METRIC_NODES} operations, "
            f"or is nested more than {limits.NESTING} levels deep"
        )
        return error("limit", message, span)


def _number(value: float, span: Span) -> Formula:
    if math.isinf(value):
        raise error("metric", "this number is not finite", span)
    return Formula("", number=float(value), span=span)


def _usage(name: tree.Name, parameters: tuple[str, ...], span: Span) -> DroError:
    if not parameters:
        return error("argument", f"`{name.text}` takes no arguments here", span, help="write its name alone")
    usage = f"{name.text}({', '.join(parameters)})"
    return error("argument", f"these are not the arguments of `{name.text}`", span, help=f"write `{usage}`")
