"""Ambiguity sets: their options, and their norms once the table is known."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from drodsl.base.diagnostics import Span, error, suggest
from drodsl.ir import build
from drodsl.ir.axes import axis_of, outcome_of
from drodsl.ir.expressions import Constant, Expr, Uses
from drodsl.ir.index_sets import IndexSet
from drodsl.ir.model import Constraint, Model
from drodsl.ir.ranges import sign_of
from drodsl.ir.rewrite import optimised, price_of, worst_cases
from drodsl.ir.set_options import Calibrated
from drodsl.ir.sets import SAMPLES, Ambiguity, Norm, Option, OptionKind, SetSignature, Support
from drodsl.language.check import expectations, matching, norms, quadratics
from drodsl.language.check.arguments import Parameters
from drodsl.language.check.expressions import Typer
from drodsl.language.check.extrema import DeclaredSet
from drodsl.language.check.functions import Builtin
from drodsl.language.check.indexing import class_count
from drodsl.language.check.measures import find_leaf, one_table, require_statistics, table_name
from drodsl.language.check.nodes import Nodes, number_of
from drodsl.language.check.scope import Function
from drodsl.language.check.tables import Tables, columns_in
from drodsl.language.syntax import tree

_NORMS = "use `l1`, `l2`, `linf`, `lp(p)`, or one declared like `norm cost(u) = l1([1, 2] * u)`"


def norm_function(typer: Typer, node: tree.Node) -> Builtin | Function:
    scope = typer.names.scope
    meaning = typer.names.find(node, scope) if isinstance(node, tree.Name) else None
    if isinstance(node, tree.Call):
        callee = node.function
        meaning = (
            typer.function(node, scope) if isinstance(callee, tree.Name) and callee.text == "lp" else None
        )
    if (isinstance(meaning, Builtin) and meaning.order) or (
        isinstance(meaning, Function) and meaning.is_norm
    ):
        return meaning
    if isinstance(node, tree.Name):
        raise typer.names.misuse(node, scope, "a norm", _NORMS)
    raise error("type", "a norm is needed here", node.span, help=_NORMS)


def _features(n: Nodes, value: Expr, what: str) -> Expr:
    help = "give `random` or `given` values, or a function of them and of params"
    if others := value.uses & ~(Uses.RANDOM | Uses.GIVEN):
        message = f"{what} cannot use a label, a decision or a measure"
        raise error("option", message, find_leaf(value, others).span, help=help)
    if not value.uses:
        raise n.error("option", f"{what} must vary with the samples", help)
    return n.flatten(value)


def _in_order(n: Nodes, value: Expr, like: Expr) -> Expr:
    """A mean or a covariance whose axes have names, in the order of the random values."""
    if len(like.shape) > 1:
        return n.flatten(matching.conformed(n, value, like, "this option"))
    (own,) = like.axes
    for number, axis in enumerate(value.axes):
        matching.matched(n, [like, n.labelled(n.unknown(value.shape[number : number + 1]), (axis,))])
        if not (isinstance(own, IndexSet) and isinstance(axis, IndexSet) and own.places and axis.places):
            continue
        if len(own.columns) == len(axis.columns) and (found := axis.find(own.keys)).min() >= 0:
            value = n.labelled(n.picked(value, number, found, len(found)), value.axes)
    return value


def _follows_no_rule(declared: tree.Declaration) -> bool:
    if not isinstance(declared, tree.Shaped) or declared.keyword.text != "recourse":
        return False
    return all(each.word.text != "affine" for each in declared.attributes)


class Sets:
    def __init__(self, typer: Typer, tables: Tables, signatures: Mapping[str, SetSignature]) -> None:
        self._typer, self._tables, self._signatures = typer, tables, signatures
        self._fitted: dict[tuple[str, str], Ambiguity] = {}
        self._named_numbers: dict[tree.Node, tuple[Ambiguity, str]] = {}  # as in `radius = eps`

    def declare(self, statement: tree.Definition) -> DeclaredSet:
        declared = self._written(statement.name.text, statement.value, statement.span)
        signature, value = declared.ambiguity.signature, statement.value
        if signature.needs_marginals and any(map(_follows_no_rule, self._typer.names.declarations)):
            message = f"`{signature.name}` takes no `recourse` decisions, unless they are `affine`"
            help = "write the second stage's cost with `max`, as in `E[max(sum(c) - x, 0)]`"
            kind = value.function if isinstance(value, tree.Call) else value
            raise error("recourse", message, kind.span, help=help)
        return declared

    def _written(self, set_name: str, value: tree.Node, span: Span) -> DeclaredSet:
        kind, arguments = (value.function, value.arguments) if isinstance(value, tree.Call) else (value, ())
        if not isinstance(kind, tree.Name):
            help = "write it like `wasserstein(radius = 0.1)`"
            raise error("set", "an ambiguity set is a kind with its options", value.span, help=help)
        signature = self._signature(kind)
        options = {option.name: option for option in signature.options}
        written: dict[str, tree.Node] = {}
        tables: dict[str, str] = {}

        def evaluate(name: str, node: tree.Node) -> object:
            written[name] = node
            if options[name].kind is OptionKind.SET:
                part = self._part(f"{set_name}.{name}", tree.ungrouped(node))
                tables.update({f"{name}.{option}": table for option, table in part.tables.items()})
                return part.ambiguity
            return self._option(options[name], tree.ungrouped(node), tables)

        keywords = [options.get(each.keyword.text) for each in arguments if each.keyword]
        replaced = {option.replaces: option.name for option in keywords if option and option.replaces}
        required = [name for name, option in options.items() if option.required and name not in replaced]
        given = Parameters(kind.text, list(options), required, noun="option").bind(
            arguments, value.span, evaluate
        )
        for name in written:
            if (place := options[name].replaces) and (
                rival := place if place in written else replaced.get(place, name)
            ) != name:
                message = f"`{name}` takes the place of `{rival}`, and both are given"
                raise error("option", message, written[name].span, help="remove one of them")
        values = {name: given.get(name, option.default) for name, option in options.items()}
        spans = {name: node.span for name, node in written.items()}
        if is_calibrated := "confidence" in written and options["confidence"].replaces == "radius":
            values["radius"] = Calibrated(shape=(), span=spans["confidence"])
        ambiguity = Ambiguity(set_name, kind.text, values, spans, span, signature)
        if signature.refined:
            ambiguity = replace(ambiguity, signature=signature.refined(ambiguity))
        for name, node in written.items():
            if options[name].kind is OptionKind.NUMBER and isinstance(node, tree.Name) and not is_calibrated:
                self._named_numbers[node] = ambiguity, name
        return DeclaredSet(ambiguity, tables)

    def _part(self, name: str, node: tree.Node) -> DeclaredSet:
        """A set as an option of another: by its name, or written in place."""
        if not isinstance(node, tree.Name) or not self._is_declared(node.text):
            return self._written(name, node, node.span)
        names = self._typer.names
        if not isinstance(declared := names.find(node, names.scope), DeclaredSet):
            help = "give a set of distributions, such as `tv(0.1)` or `wasserstein(radius = 1, support = X)`"
            raise names.misuse(node, names.scope, "an ambiguity set", help)
        return declared

    def _is_declared(self, name: str) -> bool:
        return any(declaration.name.text == name for declaration in self._typer.names.declarations)

    def option_params(self, params: Iterable[str]) -> dict[str, list[tuple[Ambiguity, str]]]:
        """The params whose every mention is the whole value of a set's option."""
        mentions = self._typer.names.mentions
        return {
            name: [self._named_numbers[node] for node in mentions[name]]
            for name in params
            if name in mentions and mentions[name] <= self._named_numbers.keys()
        }

    def _signature(self, kind: tree.Name) -> SetSignature:
        if kind.text == "support":
            help = "a support needs no `ambiguity`: write `worst(X) (...)` with its name"
            raise error("set", "`support` is not a kind of ambiguity set", kind.span, help=help)
        if kind.text in self._signatures:
            return self._signatures[kind.text]
        kinds = list(self._signatures)  # this scans the installed packages
        help = suggest(kind.text, kinds, "kinds")
        raise error("set", f"unknown kind of set `{kind.text}`", kind.span, help=help)

    def _option(self, option: Option, node: tree.Node, tables: dict[str, str]) -> object:
        names, what = self._typer.names, f"`{option.name}`"
        if option.kind in (OptionKind.LABEL, OptionKind.FEATURES):
            n, column = self._typer.at(node.span), self._typer.value(node, names.scope)
            if option.kind is OptionKind.LABEL:
                class_count(n, column)
            else:
                column = _features(n, column, what)
            tables[option.name] = one_table(n, set(n.ledger.extent(column).tables), what)
            return column
        if option.kind in (OptionKind.NORM, OptionKind.PLAIN_NORM):
            function = norm_function(self._typer, node)
            if isinstance(function, Function) and option.kind is OptionKind.PLAIN_NORM:
                help = "use `l1`, `l2`, `linf` or `lp(p)`, and weight the values, as in `match = [1, 2] * x`"
                raise error("norm", "this set takes no declared norm", node.span, help=help)
            return function if isinstance(function, Function) else Norm(function.name, function.order or 2.0)
        supports = (each.name.text for each in names.declarations if each.keyword.text == "support")
        if option.kind is OptionKind.PLACES and node.span.text == SAMPLES and SAMPLES not in supports:
            return SAMPLES
        if option.kind in (OptionKind.SUPPORT, OptionKind.PLACES):
            help = "declare one above, as in `support X { 0 <= x <= 1 }`, and give its name"
            if not isinstance(node, tree.Name):
                raise error("option", f"{what} must be the name of a support", node.span, help=help)
            support = names.find(node, names.scope)
            if not isinstance(support, Support):
                raise names.misuse(node, names.scope, "a support", help)
            tables[option.name] = support.table
            return support
        if option.kind is OptionKind.BOUNDS:
            bounds, tables[option.name] = expectations.bounds(self._typer, node)
            return bounds
        if option.kind is OptionKind.STATISTIC:
            statistic = expectations.statistic(self._typer, node, what)
            if not isinstance(statistic, Constant) or (numbers := statistic.value) is None:
                return statistic
            if fault := option.fault(numbers):
                n = self._typer.at(node.span)
                if (meant := quadratics.as_meant(n, numbers)) is not None and not option.fault(meant):
                    return n.ledger.paired(n.labelled(n.constant(meant), statistic.axes), statistic)
                raise error("option", fault[0], node.span, help=fault[1])
            return statistic
        if option.kind is OptionKind.COLUMN:
            if (
                isinstance(node, tree.Index)
                and isinstance(node.base, tree.Name)
                and len(columns_in(node)) == 1
            ):
                table, (named,) = self._tables.find(node.base), columns_in(node)
                table.categories.setdefault(named.name, named)
                tables[option.name] = table.name
                return named.name
            help = f"write `{option.name} = t[column]`"
            raise error("option", f"{what} must be one column", node.span, help=help)
        return self._number(option, node)

    def _number(self, option: Option, node: tree.Node) -> Expr | float | None:
        value, what = self._typer.value(node, self._typer.names.scope), f"`{option.name}`"
        is_price = option.kind is OptionKind.PRICE
        if value.uses and not value.uses & (Uses.SAMPLE if is_price else Uses.SAMPLE | Uses.DECISION):
            require_statistics(value)
            number_of(self._typer.at(node.span).unknown(value.shape), what, node.span)
            return value
        number = number_of(value, what, node.span)
        if number is not None and (fault := option.fault(number)):
            label = "" if isinstance(node, tree.Number) else f"this is {number:g}"
            raise error("option", fault[0], node.span, label, fault[1])
        return value if is_price else number

    def fit(self, ambiguity: Ambiguity, table: str) -> Ambiguity:
        """The set as it covers that table. Every measure on the table gets the same object."""
        key = (ambiguity.name, table)
        if key not in self._fitted:
            options, randoms = dict(ambiguity.options), self._tables.randoms.get(table, [])
            like = randoms[0] if len(randoms) == 1 and randoms[0].axes else None
            for name, value in options.items():
                if isinstance(value, Ambiguity):
                    options[name] = self.fit(value, table)
                elif isinstance(value, Calibrated):
                    options[name] = replace(value, table=table)
                elif isinstance(value, Function):
                    if not (width := self._tables.width(table)):
                        message = f"{table_name(table)} has no random values for `{value.name}` to measure"
                        raise error("norm", message, ambiguity.option_spans[name], help="leave the norm out")
                    options[name] = norms.sized(self._typer, value, width, table, like)
                elif isinstance(value, Expr) and not value.uses & Uses.SAMPLE:  # a mean or a covariance
                    if like and value.axes:
                        n = self._typer.at(ambiguity.option_spans[name])
                        value = options[name] = _in_order(n, value, like)
                    for number, length in enumerate(value.shape):
                        if length == self._tables.width(table):
                            self._typer.ledger.join(outcome_of(table), axis_of(value, number))
            self._fitted[key] = replace(ambiguity, options=options)
        return self._fitted[key]


def with_price_signs(model: Model) -> Model:
    """A price that is a decision cannot be negative, even in a simpler model that leaves its set out."""
    prices = {
        risk.ambiguity.name: price
        for risk in worst_cases(optimised(model))
        if risk.ambiguity and (price := price_of(risk)) is not None and Uses.DECISION in price.uses
    }
    if not prices:
        return model
    signs = (
        Constraint(f"the price of {name}", False, build.times(-1, build.take(price, 0)), False, price.span)
        for name, price in prices.items()
        if sign_of(price) != 1
    )
    return replace(model, constraints=(*model.constraints, *signs))
