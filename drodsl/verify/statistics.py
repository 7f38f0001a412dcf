"""Puts the values of statistics, such as `Max[x]`, into the supports, norms and options of sets."""

import math
from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np

from drodsl.base.arrays import dense
from drodsl.base.diagnostics import error
from drodsl.base.phrases import first_few, shown
from drodsl.data.instance import Instance
from drodsl.ir import build
from drodsl.ir import expressions as ex
from drodsl.ir.evaluate import Evaluator
from drodsl.ir.norms import NoNorm, norm_from
from drodsl.ir.rewrite import nodes, with_values
from drodsl.ir.set_options import Calibrated
from drodsl.ir.sets import Ambiguity, Membership, Norm, Option, OptionKind, Support
from drodsl.verify.case import Case
from drodsl.verify.confidence import confident_radius


def statistic(instance: Instance, root: ex.Expr) -> ex.Expr:
    """Replaces each measure in the expression by its value on the samples."""
    return with_values(root, lambda n: Case(instance, n, {}).value() if isinstance(n, ex.Risk) else None)


def finite(instance: Instance, root: ex.Expr, evaluated: ex.Expr, where: str = "on these samples") -> ex.Expr:
    """The root with constants for its statistics, unless one of those is not finite."""
    for node in nodes([evaluated]):
        if isinstance(node, ex.Constant) and not np.isfinite(np.asarray(node.value)).all():
            cause, help = _constant_columns(instance, root)
            help = help or "look for a division by a statistic that is 0, or a singular covariance's inverse"
            raise error("value", f"this has no finite value {where}{cause}", node.span, help=help)
    return evaluated


def _constant_columns(instance: Instance, root: ex.Expr) -> tuple[str, str]:
    """A clause that names the columns whose spread the root takes though they do not vary, and a fix."""
    spreads = (ex.Measure.VARIANCE, ex.Measure.DEVIATION, ex.Measure.COVARIANCE)
    risks = [n for n in nodes([root]) if isinstance(n, ex.Risk) and n.terms[0].measure in spreads]
    names: dict[str, None] = {}
    for leaf in nodes(risks):
        if isinstance(leaf, ex.Random | ex.Given) and (samples := instance.tables.get(leaf.table)):
            columns = samples.facts.columns.get(leaf.name, ())
            values = samples.random if isinstance(leaf, ex.Random) else samples.given
            own = dense(values[:, leaf.start : leaf.start + len(columns)])[samples.weights > 0]
            names |= dict.fromkeys(compress(columns, np.ptp(own, axis=0) == 0))
    if not names:
        return "", ""
    help = "leave a constant column out, or divide by a spread with a floor, as in `max(Std[x], 0.01)`"
    return f", where there is only one value of {first_few(list(map(shown, names)))}", help


def with_numbers_in_sets(instance: Instance) -> Instance:
    """The model with numbers in its supports, norms and numeric options. A set among options waits."""
    visit = partial(_with_numbers, SetEvaluator(instance), {})
    return replace(instance, model=build.mapped_in_both_stages(instance.model, visit))


def _with_numbers(evaluator: "SetEvaluator", done: dict[ex.Expr, ex.Expr], node: ex.Expr) -> ex.Expr:
    if ex.Uses.RISK in node.uses and node not in done:
        args = tuple(_with_numbers(evaluator, done, arg) for arg in node.args)
        if isinstance(node, ex.Risk) and node.ambiguity and evaluator(node.ambiguity) is not node.ambiguity:
            done[node] = replace(node, args=args, ambiguity=evaluator(node.ambiguity))
        else:
            done[node] = node if args == node.args else replace(node, args=args)
    return done.get(node, node)


class SetEvaluator:
    """Gives the same object for the same set or support, and the object itself if it has no statistic.

    A set computes its own means, covariances and bounds from its table, so these are evaluated only if
    `is_thorough`. `where` says in a message which rows the statistics are of.
    """

    def __init__(
        self, instance: Instance, is_thorough: bool = False, where: str = "on these samples"
    ) -> None:
        self._instance, self._is_thorough, self._where = instance, is_thorough, where
        self._known: dict[Ambiguity, Ambiguity] = {}
        self._supports: dict[Support, Support] = {}

    def __call__(self, ambiguity: Ambiguity) -> Ambiguity:
        if ambiguity not in self._known:
            values = {option.name: self._option(ambiguity, option) for option in ambiguity.signature.options}
            if isinstance(awaited := values.get("radius"), Calibrated):
                rows = self._instance.samples(awaited.table)
                values["radius"] = confident_radius(replace(ambiguity, options=values), rows, self._where)
            is_same = all(value is ambiguity.options[name] for name, value in values.items())
            self._known[ambiguity] = ambiguity if is_same else replace(ambiguity, options=values)
        return self._known[ambiguity]

    def _option(self, ambiguity: Ambiguity, option: Option) -> object:
        match value := ambiguity.options[option.name]:
            case Support() if value.has_statistics:
                if value not in self._supports:
                    self._supports[value] = replace(value, members=tuple(map(self._member, value.members)))
                return self._supports[value]
            case Norm(image=ex.Expr() as image):
                return self._norm(value, image)
            case ex.Expr() if option.kind is OptionKind.NUMBER and not isinstance(value, Calibrated):
                number, span = float(Evaluator()(self._finite(value))[0]), ambiguity.option_spans[option.name]
                if fault := option.fault(number):
                    raise error("option", fault[0], span, f"this is {number:g} {self._where}", fault[1])
                return number
            case ex.Expr() if option.kind is OptionKind.STATISTIC and self._is_thorough:
                return self._finite(value)
            case [Membership(), *_] if self._is_thorough:
                return tuple(map(self._member, value))
        return value

    def _member(self, member: Membership) -> Membership:
        return replace(member, slack=self._finite(member.slack))

    def _norm(self, norm: Norm, written: ex.Expr) -> Norm:
        image = statistic(self._instance, written)
        width = next(math.prod(node.dims) for node in nodes([image]) if isinstance(node, ex.Random))
        if isinstance(found := norm_from(norm.name, norm.order, image, width), NoNorm):
            cause, help = _constant_columns(self._instance, written)
            message = f"`{norm.name}` is not a norm {self._where}{cause}"
            raise error("norm", message, image.span, *(("", help) if cause else found))
        return found

    def _finite(self, root: ex.Expr) -> ex.Expr:
        return finite(self._instance, root, statistic(self._instance, root), self._where)
