"""Gives each predictor its potentials, once the model shows which `conditional` set trains it.

The potentials are the multipliers of that set's moment conditions, so they belong to one game alone.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from math import isnan

from drodsl.base import limits
from drodsl.base.diagnostics import error
from drodsl.base.faults import each, too_big
from drodsl.ir import expressions as ex
from drodsl.ir import shapes
from drodsl.ir.build import mapped
from drodsl.ir.model import Model, Variable
from drodsl.ir.prediction import coefficients_shape, potentials_of
from drodsl.ir.rewrite import nodes, optimised
from drodsl.ir.set_options import MomentMatching
from drodsl.language.check.judges import Predictor
from drodsl.language.check.scope import Names
from drodsl.language.syntax import tree


def declare(names: Names, statement: tree.Definition) -> Predictor:
    assert isinstance(statement.value, tree.Name)
    label = names.find(statement.value, names.scope)
    if not isinstance(label, ex.Label):
        raise names.misuse(statement.value, names.scope, "a label", "declare one with `label y = t[column]`")
    return Predictor(statement.name.text, label, statement.span)


def with_potentials(model: Model, predictors: Mapping[str, Predictor]) -> Model:
    games: dict[str, ex.Risk] = {}
    each(lambda risk: _claim(risk, games), _judged(optimised(model)))
    each(lambda risk: _require_fixed_inputs(risk), _judged([*model.reports.values()]))
    variables = each(lambda predictor: _variable(predictor, games), predictors.values())
    potentials = {
        v.name: potentials_of(
            ex.Decision(shape=v.shape, span=v.span, name=v.name), MomentMatching.of(games[v.name]).match
        )
        for v in variables
    }

    @cache
    def bound(node: ex.Expr) -> ex.Expr:
        if isinstance(node, ex.Verdict):
            return replace(node, args=(potentials[node.predictor], node.args[1]))
        if (args := tuple(map(bound, node.args))) == node.args:
            return node
        if isinstance(node, ex.Risk) and node in games.values():
            assert node.ambiguity is not None and isinstance(args[0], ex.Verdict)
            kind = args[0].criterion.set_kind if args[0].criterion else node.ambiguity.kind
            return replace(node, args=args, ambiguity=replace(node.ambiguity, kind=kind))
        return replace(node, args=args)

    return replace(mapped(model, bound), variables=(*variables, *model.variables))


def _verdicts(risk: ex.Risk) -> list[ex.Verdict]:
    return [node for node in nodes(risk.args) if isinstance(node, ex.Verdict)]


def _judged(roots: list[ex.Expr]) -> list[ex.Risk]:
    return [node for node in nodes(roots) if isinstance(node, ex.Risk) and _verdicts(node)]


def _claim(risk: ex.Risk, games: dict[str, ex.Risk]) -> None:
    verdict, term = _verdicts(risk)[0], risk.terms[0]
    name, usage = verdict.predictor, f"E[{verdict.span.text}]"
    is_first = games.setdefault(name, risk) is risk
    if risk.ambiguity is None or not MomentMatching.find(risk.ambiguity):
        help = f"write `worst(Q) {usage}` with `ambiguity Q = conditional(...)`; a `report` can use others"
        raise error(
            "predictor", f"`{name}` is trained only against a `conditional` set", risk.span, help=help
        )
    if risk.args != (verdict,) or term.measure is not ex.Measure.MEAN:
        help = f"write `worst({risk.ambiguity.name}) {usage}`, with any factor or other term outside"
        raise error(
            "predictor", f"the game of `{name}` takes the mean of one loss alone", risk.span, help=help
        )
    if not is_first:
        label = f"it is already trained on line {games[name].span.line}"
        help = "declare a second predictor, or move this to a `report`"
        raise error("predictor", f"`{name}` can play only one game", risk.span, label, help)
    sense = verdict.criterion.sense if verdict.criterion else 0
    if not isnan(term.weight) and term.weight * risk.direction * sense < 0:
        what, help = ("loss", "use `minimize`") if sense > 0 else ("metric", "use `maximize`")
        message = f"the model asks `{name}` to make its {what} as bad as it can"
        raise error("direction", message, risk.span, help=f"{help}, with `worst({risk.ambiguity.name})`")


def _require_fixed_inputs(risk: ex.Risk) -> None:
    over = risk.ambiguity
    if over is not None and over.signature.moves_values:
        message = f"`{over.name}` moves the random values, and a prediction's loss is not convex in them"
        help = "use a plain `E[...]`, a `conditional` set, or one that reweights the samples, such as `kl`"
        raise error("predictor", message, risk.span, help=help)


def _variable(predictor: Predictor, games: Mapping[str, ex.Risk]) -> Variable:
    name, span = predictor.name, predictor.span
    if name not in games:
        help = (
            f"add `minimize worst(Q) E[zero_one({name}, {predictor.label.name})]`, with a `conditional` set"
        )
        raise error("predictor", f"nothing trains the predictor `{name}`", span, help=help)
    shape = coefficients_shape(games[name].args[0].args[1].shape[0], MomentMatching.of(games[name]).match)
    if (entries := shapes.size(shape) or 0) > limits.DECLARED_ENTRIES:
        raise too_big(f"`{name}`", entries, "weights", limits.DECLARED_ENTRIES, span, "match fewer features")
    return Variable(name, shape, span)
