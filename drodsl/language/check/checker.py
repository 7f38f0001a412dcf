"""Checks the statements in order, then finishes the objective, constraints and reports."""

from collections.abc import Callable, Mapping
from functools import partial
from types import MappingProxyType

from drodsl.base.arrays import Floats
from drodsl.base.collector import collector_paused
from drodsl.base.diagnostics import Diagnostic, DroError, Span, error, suggest
from drodsl.base.faults import each, together
from drodsl.ir import shapes
from drodsl.ir.axes import Pairings
from drodsl.ir.expressions import Expr, Given, Label, Random, Recourse
from drodsl.ir.model import Constraint, Model, Objective, Variable
from drodsl.ir.sets import SetSignature, Support
from drodsl.ir.tables import Selection, TableFacts, TableSpec
from drodsl.language.check import (
    convexity,
    index_sets,
    inlining,
    marginals,
    matching,
    norms,
    params,
    predictors,
    recourse,
    rules,
    supports,
    variables,
)
from drodsl.language.check.comparisons import Relation, difference, relations
from drodsl.language.check.conditions import require_covered
from drodsl.language.check.expressions import Typer
from drodsl.language.check.headers import header
from drodsl.language.check.judges import Predictor
from drodsl.language.check.lookups import by_key, columns_after
from drodsl.language.check.metrics import declare as declare_metric
from drodsl.language.check.metrics import require_whole_tables
from drodsl.language.check.named_losses import named_loss
from drodsl.language.check.orientation import Orientation, Place, is_robust
from drodsl.language.check.predefined import PREDEFINED
from drodsl.language.check.scope import Names, twice
from drodsl.language.check.sets import Sets, norm_function, with_price_signs
from drodsl.language.check.tables import Tables
from drodsl.language.syntax import tree


@collector_paused()
def check(
    tree: tree.Tree,
    signatures: Mapping[str, SetSignature],
    params: Mapping[str, object] = MappingProxyType({}),
    facts: Mapping[str, TableFacts] | None = None,
    meanings: dict[tree.Node, object] | None = None,
    is_fitted: bool = False,
    pairings: Pairings | None = None,
) -> Model:
    """Without facts, whatever only the data decides is left open and taken to be in order.

    `meanings` gains what each declared name and each expression stands for, even if the model has errors.
    `pairings` gains the axes that the model pairs. It leaves open the value of a param that has labels and no
    sets, which is otherwise taken in its own order.
    A model that `is_fitted` has its decisions already, so it is too late to ask what its author meant.
    """
    try:
        inlining.require_small(tree.statements)
        checker = _Checker(tree, signatures, params, facts or {}, is_fitted)
        checker.typer.meanings, checker.typer.ledger.pairings = meanings, pairings
        checker.typer.ledger.is_preview = facts is None
        return checker.model()
    except DroError as failure:
        raise DroError(*sorted(failure.diagnostics, key=partial(_position, tree))) from None


def require_params(model: tree.Tree, names: object) -> None:
    """They must be a mapping, and each of its keys the name of a param."""
    if not isinstance(names, Mapping):
        message = f"`params` must map names to values, but it is of the type {type(names).__name__}"
        raise error("param", message, help='pass a dict, as in `params={"eps": 0.1}`')
    declared = [each.name.text for each in model.statements if isinstance(each, tree.Param)]

    def require(name: str) -> None:
        if name not in declared:
            help = suggest(str(name), declared, "params")
            raise error("param", f"the model has no param `{name}`", help=help)

    each(require, names)


def table_specs(
    tree: tree.Tree,
    signatures: Mapping[str, SetSignature],
    params: Mapping[str, object],
    facts: Mapping[str, TableFacts],
) -> dict[str, TableSpec]:
    """What the model asks of its tables, once the facts give its sets but not yet its samples."""
    checker = _Checker(tree, signatures, params, facts, is_fitted=False)
    checker.declarations()
    return {name: table.spec() for name, table in checker.tables.declared.items()}


def _position(model: tree.Tree, fault: Diagnostic) -> int:
    return fault.span.start if fault.span and fault.span.source is model.source else -1


class _Checker:
    def __init__(
        self,
        model: tree.Tree,
        signatures: Mapping[str, SetSignature],
        overrides: Mapping[str, object],
        facts: Mapping[str, TableFacts],
        is_fitted: bool,
    ) -> None:
        self.tree, self.overrides, self._is_fitted = model, overrides, is_fitted
        self.names = Names(
            [each for each in model.statements if isinstance(each, tree.Declaration)], PREDEFINED
        )
        self.typer = Typer(self.names)
        self.tables = Tables(self.names, self.typer.ledger, facts)
        self.sets = Sets(self.typer, self.tables, signatures)
        self.params: dict[str, Floats | None] = {}
        self.variables: list[Variable] = []
        self._waiting: dict[str, str] = {}  # the table of each recourse decision
        self._values: list[Random | Given | Label] = []  # as declared
        self._predictors: dict[str, Predictor] = {}
        self.supports: list[Support] = []
        self.objective: Objective | None = None
        self.constraints: list[Constraint] = []
        self.reports: dict[str, Expr] = {}
        self.lets: dict[str, Expr] = {}
        self._decision_entries = 0
        self._first_objective: Span | None = None
        self._items = 0
        # A result lists decisions together with constraints, and together with reports.
        decisions = {
            d.name.text: d.span
            for d in self.names.declarations
            if d.keyword.text in ("var", "recourse", "predictor")
        }
        self._constraint_names, self._report_names = dict(decisions), dict(decisions)
        self._taken = {declaration.name.text for declaration in self.names.declarations}
        self._orientation = Orientation(self.typer.ledger, self.sets.fit, self._taken)
        # A norm covers all of a table's random values, so measures are oriented after the last declaration.
        self._pending: list[Callable[[], None]] = []

    def declarations(self) -> None:
        require_params(self.tree, self.overrides)
        each(self._statement, [d for d in self.names.declarations if d.keyword.text != "report"])

    def model(self) -> Model:
        together(
            lambda: require_params(self.tree, self.overrides),
            lambda: each(self._statement, self.tree.statements),
            self._finish,
            lambda: each(lambda join: require_covered(self.typer, *join), self.typer.ledger.joins.items()),
        )
        if not (self.objective or self._items or self.reports):
            end = len(self.tree.source.text.rstrip())
            span = Span(self.tree.source, max(end - 1, 0), end)
            help = "add `minimize`, `subject to` or `report`"
            raise error("objective", "the model asks for nothing", span, help=help)
        model = Model(
            self.tree.source,
            self.params,
            {name: table.spec() for name, table in self.tables.declared.items()},
            tuple(self.tables.unsampled),
            (*self.variables, *self._orientation.thresholds),
            tuple(self.supports),
            self.objective,
            tuple(self.constraints),
            self.reports,
            marginals={name: known for name, known in self.typer.ledger.marginals.items() if known},
            lets=self.lets,
            labels=self.tables.labels,
            sets=self.typer.ledger.sets,
            notes=tuple(dict.fromkeys(self.typer.ledger.notes)),
            # What a second stage may hold depends on whether the radius is 0.
            option_params={} if self._waiting else self.sets.option_params(self.params),
        )
        model = with_price_signs(model)
        if self._predictors and self._waiting:
            span = next(iter(self._predictors.values())).span
            message = "a `predictor` beside `recourse` is not supported"
            raise error("unsupported", message, span, help="write a model for each")
        if self._predictors:
            model = predictors.with_potentials(model, self._predictors)
            require_whole_tables(model)
        if self._waiting:
            model = recourse.with_second_stage(model, self._waiting, self._values)
            rules.require_stages(model)
        return model

    def _finish(self) -> None:
        """What is pending refers to the checker, which could not be freed at once if it kept that."""
        pending, self._pending = self._pending, []
        together(*pending)

    def _value(self, node: tree.Node) -> Expr:
        return self.typer.value(node, self.names.scope)

    def _statement(self, statement: tree.Statement) -> None:
        if isinstance(statement, tree.Objective):
            self._objective(statement)
        elif isinstance(statement, tree.Constraints):
            each(self._constraint, statement.items)
        elif isinstance(statement, tree.Definition) and statement.keyword.text == "report":
            self._report(statement)
        elif isinstance(statement, tree.Declaration):
            self.names.require_new(statement.name)
            try:
                meaning = self._meaning(statement)
            except DroError:
                self.names.declare(statement)
                raise
            self.names.declare(statement, meaning)
            self.typer.record(statement.name, meaning)
            if isinstance(meaning, Random | Given | Label) and statement.keyword.text != "let":
                self._values.append(meaning)
            if self.typer.ledger.pairings and isinstance(meaning, Expr):
                self.typer.ledger.pairings.declared[statement.name.text] = meaning

    def _meaning(self, statement: tree.Declaration) -> object:
        match statement, statement.keyword.text:
            case tree.Param() as param, _:
                constant = params.declare(self.typer, param, self.overrides)
                self.params[param.name.text] = constant.value
                return constant
            case tree.Definition() as definition, "set":
                return index_sets.declare(self.typer, definition)
            case tree.Definition() as definition, "let":
                return self.lets.setdefault(statement.name.text, self._formula(definition))
            case tree.Definition() as definition, "ambiguity":
                return self.sets.declare(definition)
            case tree.Definition() as definition, "predictor":
                self._predictors[definition.name.text] = predictors.declare(self.names, definition)
                return self._predictors[definition.name.text]
            case tree.Definition() as definition, "random":
                return marginals.declare(self.typer, self.tables, definition)
            case tree.Polytope() as polytope, _:
                from drodsl.language.check import polytopes

                return polytopes.declare(self.typer, polytope)
            case tree.Data() as data, _:
                return self.tables.declare(data)
            case tree.Selection() as selection, _:
                return self._selection(selection)
            case tree.Shaped() as shaped, "random":
                head = header(self.typer, shaped.dimensions)
                head.require_members(shaped.name)
                return self.tables.without_samples(shaped, head.shape, head.axes)
            case tree.Shaped() as shaped, "var" | "recourse":
                return self._decision(shaped)
            case tree.Function() as function, "metric":
                return declare_metric(self.names, function)
            case tree.Function() as function, "norm":
                return self._norm(function)
            case tree.Function() as function, "loss" if function.parameters:
                return inlining.function(self.names, function)
            case tree.Function() as function, "loss":
                return named_loss(self.typer, function)
            case tree.Support() as support, _:
                self.supports.append(supports.support(self.typer, support))
                return self.supports[-1]
        raise AssertionError(statement)

    def _decision(self, statement: tree.Shaped) -> Expr:
        declarations, head = self.names.declarations, header(self.typer, statement.dimensions)
        if head.is_empty:  # there is nothing to decide, but the result still has the name
            return self.reports.setdefault(statement.name.text, head.blank(self.typer.at(statement.span)))
        table = recourse.table_seen(statement, declarations) if statement.keyword.text == "recourse" else None
        variable, decision = variables.variable(self.typer, statement, head, self._decision_entries, table)
        self._decision_entries += shapes.size(variable.shape) or 0
        self.variables.append(variable)
        if table is None:
            return decision
        later = Recourse(**vars(decision), table=table)
        if not (self._is_fitted or variable.sight):
            recourse.require_one_side(later, declarations)
        self._waiting[variable.name] = table
        return later

    def _formula(self, statement: tree.Definition) -> Expr:
        head = header(self.typer, statement.dimensions)
        return head.formula(self.typer, statement.value)

    def _selection(self, statement: tree.Selection) -> object:
        head = header(self.typer, statement.dimensions)
        head.require_members(statement.name)

        def keyed(selection: Selection) -> Selection:
            if head.shape:
                return by_key(self.typer, selection, head, statement.lookups, has_samples=True)
            for lookup in statement.lookups:
                if lookup.word.text != "per":
                    message = f"`{lookup.word.text}` goes with a value that is declared over sets"
                    raise error("table", message, lookup.span, help=f"write `{selection.name}[Stores] = ...`")
            return selection

        return self.tables.select(statement, keyed, columns_after(statement.lookups, "per"))

    def _norm(self, statement: tree.Function) -> object:
        if not statement.parameters:
            return norm_function(self.typer, statement.body)
        if len(statement.parameters) > 1:
            help = "it stands for all of a table's random values, joined in order of declaration"
            raise error("norm", "a norm has one parameter", statement.parameters[1].span, help=help)
        function = inlining.function(self.names, statement)
        # Members can index the parameter only once a set gives it the axes of a table's random value.
        if not any(isinstance(node, tree.Generator | tree.String) for node in statement.body.walk()):
            norms.sized(self.typer, function, f"len({function.parameters[0]})")
        return function

    def _objective(self, statement: tree.Objective) -> None:
        keyword, span = statement.keyword, statement.value.span
        if self._first_objective:
            label = f"the first is on line {self._first_objective.line}"
            help = "add them up, or bound one of them"
            raise error("objective", "a model has only one objective", keyword.span, label, help)
        self._first_objective = keyword.span
        value = self._value(statement.value)
        if value.shape:
            message = f"the objective must be a single number, not {matching.described(value)}"
            raise error("shape", message, span, help="add up its entries with `sum`, or use `@` for `*`")
        demand = convexity.MINIMIZE if keyword.text == "minimize" else convexity.MAXIMIZE

        def finish() -> None:
            self.objective = Objective(
                self._orientation.oriented(value, span, Place.OBJECTIVE, demand), demand.sign
            )

        self._pending.append(finish)

    def _constraint(self, item: tree.Item) -> None:
        self._items += 1
        word = item.name or tree.Word(item.span, "NAME", f"constraint_{self._items}")
        self._taken.add(word.text)
        n, body = self.typer.at(item.body.span), tree.ungrouped(item.body)

        def finish(violation: Expr, sign: str) -> None:
            if sign == "==" and is_robust(violation):
                keep(violation, "<=", convexity.EVERY_OUTCOME)
                keep(n.labelled(n.scale(-1, violation), violation.axes), "<=", convexity.EVERY_OUTCOME)
            else:
                keep(violation, sign, convexity.EQUATION if sign == "==" else convexity.INEQUALITY)

        def keep(violation: Expr, sign: str, demand: convexity.Demand) -> None:
            axes = violation.axes
            is_later = self._waiting and recourse.is_for_each_outcome(violation)
            place = Place.EACH_OUTCOME if is_later else Place.CONSTRAINT
            violation = self._orientation.oriented(violation, n.span, place, demand)
            self.constraints.append(
                Constraint(word.text, item.name is not None, violation, sign == "==", item.span, axes)
            )

        def add(relation: Relation) -> None:
            (small, large), axes = matching.matched(n, relation[:2])
            violation = difference(n, small, large, 0 if relation.sign == "==" else -1, axes)
            if violation is not None:
                self._pending.append(partial(finish, violation, relation.sign))

        def add_all() -> None:
            if not isinstance(body, tree.Comparison):
                help = "compare it with `<=`, `>=` or `==`; a cone is written like `l2(u) <= t`"
                if isinstance(body, tree.Conditional):
                    help = "put the `if` and its `else` in parentheses, as in `x == (a if t > 1 else b)`"
                elif item.body.span.text.startswith(("+", "-")):
                    help = "a line continues only inside `( )`: put a long side in parentheses"
                raise n.error("type", "a constraint must be a comparison", help)
            if not (head := header(self.typer, item.dimensions)).is_empty:
                sides = self.typer.values(body.operands, head.scope)
                matching.require_related(n, sides)
                each(add, list(relations(body, [head.over(n, side) for side in sides])))

        together(lambda: _claim(word, self._constraint_names), add_all)

    def _report(self, statement: tree.Definition) -> None:
        def finish(value: Expr) -> None:
            self.reports[statement.name.text] = self._orientation.oriented(
                value, statement.value.span, Place.REPORT
            )

        together(
            lambda: _claim(statement.name, self._report_names),
            lambda: self._pending.append(partial(finish, self._formula(statement))),
        )


def _claim(name: tree.Word, taken: dict[str, Span]) -> None:
    if name.text in taken:
        raise twice(name, taken[name.text])
    taken[name.text] = name.span
