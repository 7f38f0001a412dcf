"""`metric` statements, the built-in metrics, and where a metric of a predictor can stand."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from math import nan

from drodsl.base.diagnostics import error, suggest
from drodsl.base.faults import each
from drodsl.ir import expressions as ex
from drodsl.ir.criteria import Costs
from drodsl.ir.metrics.criterion import Scored
from drodsl.ir.metrics.formula import COUNTS
from drodsl.ir.model import Model
from drodsl.ir.rewrite import nodes, optimised
from drodsl.language import metrics as reading
from drodsl.language.check.functions import Builtin
from drodsl.language.check.judges import Judge
from drodsl.language.check.nodes import Classes, Nodes
from drodsl.language.check.scope import Names, Scope
from drodsl.language.metrics import Definition
from drodsl.language.syntax import tree


@dataclass(frozen=True, eq=False)
class MetricJudge(Judge):
    definition: Definition
    noun = "a metric"

    @staticmethod
    def of(definition: Definition, positive: tree.Node | None = None) -> MetricJudge:
        return MetricJudge(definition.name, partial(_criterion, definition, positive), definition)

    def require_arguments(self, n: Nodes) -> None:
        if parameters := self.definition.parameters:
            help = f"write `{self.name}({', '.join(parameters)})(guess, y)`, or name it with `metric`"
            raise n.error("argument", f"`{self.name}` needs its parameters first", help)


def declare(names: Names, statement: tree.Function) -> MetricJudge:
    """One with parameters is proved linear wherever it is given their values."""
    definition = reading.definition(statement, partial(_find, names, names.scope))
    if not definition.parameters:
        reading.read(definition)
    return MetricJudge.of(definition)


def with_arguments(names: Names, scope: Scope, call: tree.Call) -> MetricJudge:
    """The `fbeta(3)` of `fbeta(3)(guess, y)`."""
    return MetricJudge.of(Definition(call.span.text, (), call, partial(_find, names, scope)))


def _find(names: Names, scope: Scope, name: tree.Name) -> Definition | float | None:
    if name.text == reading.TOP and all(each.name.text != name.text for each in names.declarations):
        return None
    meaning = names.find(name, scope, COUNTS)
    if isinstance(meaning, MetricJudge):
        return meaning.definition
    if isinstance(meaning, ex.Constant) and not meaning.shape:
        return nan if meaning.value is None else float(meaning.value)
    if isinstance(meaning, Builtin):
        return None
    help = f"a formula uses {', '.join(COUNTS)}, other metrics, and params that are single numbers"
    raise names.misuse(name, scope, "a count or a single constant", help)


def _criterion(definition: Definition, positive: tree.Node | None, n: Nodes, classes: Classes) -> Scored:
    name = definition.name
    if classes.names is not None and len(classes.names) != 2:
        message = f"`{name}` needs two classes, but column `{classes.column}` has {len(classes.names)}"
        raise n.error("classes", message, "a confusion matrix has a positive class and a negative one")
    return Scored(reading.read(definition), 1 if positive is None else _class_of(positive, classes))


def _class_of(written: tree.Node, classes: Classes) -> int:
    number = written.operand if isinstance(written, tree.Negation) else written
    if not (isinstance(written, tree.String) or isinstance(number, tree.Number)):
        help = 'write it as the data does: text in quotes, as in "fraud", or a plain number'
        raise error("type", "`positive` must be a class from the data", written.span, help=help)
    text = written.text if isinstance(written, tree.String) else "".join(written.span.text.split())
    for code, name in enumerate(classes.names or (text, text)):
        try:
            if name == text or (isinstance(number, tree.Number) and float(name) == float(text)):
                return code
        except ValueError:
            continue
    message = f"column `{classes.column}` has no class `{text}`"
    raise error("classes", message, written.span, help=suggest(text, classes.names or (), "classes"))


BUILT_IN = {name: MetricJudge.of(definition) for name, definition in reading.built_in().items()}


def require_whole_tables(model: Model) -> None:
    """A metric is one number for all the rows, so nothing can reweight it or mix it with a row's values."""
    trained = {
        node.predictor: node.criterion for node in nodes(optimised(model)) if isinstance(node, ex.Verdict)
    }

    def require(risk: ex.Risk, verdict: ex.Verdict, is_report: bool) -> None:
        own, trainer, name = verdict.criterion, trained[verdict.predictor], verdict.predictor
        if not isinstance(own, Scored):
            if isinstance(trainer, Scored):
                message = (
                    f"`{name}` is trained for a metric, so it gives no probabilities to evaluate a loss on"
                )
                raise error("predictor", message, verdict.span, help="report a metric, such as `accuracy`")
            return
        if (weight := model.tables[risk.table].weight) is not None:
            message = f"`{own.metric.name}` counts rows, so it cannot take their weights"
            raise error(
                "metric", message, weight.span, help="remove this, and repeat rows in the data instead"
            )
        is_plain = risk.ambiguity is None and risk.terms[0].measure is ex.Measure.MEAN
        if is_report and not (is_plain and risk.args == (verdict,)):
            message = (
                f"`{own.metric.name}` is one number for the whole table, which only a plain `E` can report"
            )
            raise error("metric", message, risk.span, help=f"write `E[{verdict.span.text}]`")
        is_other_rule = (isinstance(trainer, Costs) and not trainer.is_zero_one) or (
            isinstance(trainer, Scored) and trainer.metric.count is not None and own.metric.count is None
        )
        if is_other_rule:
            message = (
                f"`{own.metric.name}` takes the class of higher potential, which is not how `{name}` predicts"
            )
            help = "`evaluate` scores the predictions themselves; for a fixed count, use `top(k, formula)`"
            raise error("predictor", message, verdict.span, help=help)

    places = [
        (risk, verdict, is_report)
        for is_report, roots in ((False, optimised(model)), (True, list(model.reports.values())))
        for risk in nodes(roots)
        if isinstance(risk, ex.Risk)
        for verdict in nodes(risk.args, within_measures=False)  # an inner measure is a number to this one
        if isinstance(verdict, ex.Verdict)
    ]
    each(lambda place: require(*place), places)
