"""One objective by which all settings are compared.

A param that enters the objective itself changes what is measured: a weaker penalty or a lower CVaR level
would always win. So a term that is a tuned penalty is left out, and the rest take the model's own params.
"""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from drodsl.base.arrays import Floats
from drodsl.data.instance import Instance
from drodsl.ir import build
from drodsl.ir import expressions as ex
from drodsl.ir.model import Model
from drodsl.learn.evaluation import checker_of


@dataclass(frozen=True)
class Yardstick:
    params: Mapping[str, object]
    penalties: frozenset[tuple[int, int]]  # the spans of the terms left out
    messages: tuple[str, ...]

    def objective(self, instance: Instance, decisions: Mapping[str, Floats]) -> float:
        objective = instance.model.objective
        assert objective is not None
        kept = tuple(
            term
            for term in _terms(objective.expression)
            if (term.span.start, term.span.stop) not in self.penalties
        )
        total = replace(objective, expression=build.plus(kept, objective.expression.span))
        checker = checker_of(replace(instance, model=replace(instance.model, objective=total)), decisions)
        return objective.sense * checker.cost() + 0.0


def _terms(node: ex.Expr) -> list[ex.Expr]:
    return [term for arg in node.args for term in _terms(arg)] if isinstance(node, ex.Add) else [node]


def _forms(model: Model) -> list[Hashable]:
    """A key for each term of the objective. It is the same for terms that differ only in their sets."""

    @cache
    def form(node: ex.Expr) -> int:
        own: Hashable = None
        if isinstance(node, ex.Constant | ex.Take):
            own = np.asarray(node.value if isinstance(node, ex.Constant) else node.index).tobytes()
        elif isinstance(node, ex.Apply):
            own = (node.atom.name, repr(node.parameter))
        elif isinstance(node, ex.Risk):
            own = repr([(term.weight, term.level) for term in node.terms])
        return hash((type(node).__name__, node.span.start, own, *map(form, node.args)))

    return list(map(form, _terms(model.objective.expression))) if model.objective else []


def yardstick_of(own: Model, params: Mapping[str, object], tuned: Iterable[Model]) -> Yardstick | None:
    """Returns None if every setting has the same objective already."""
    forms = _forms(own)
    steady = set(forms).intersection(*map(_forms, tuned))
    if own.objective is None or steady.issuperset(forms):
        return None
    terms = _terms(own.objective.expression)
    varying = [term for term, form in zip(terms, forms, strict=True) if form not in steady]
    penalties = [term.span for term in varying if ex.Uses.RISK not in term.uses]
    if len(penalties) == len(terms):
        penalties = []
    messages = [f"the test objective leaves out `{span.text}`, which the grid changes" for span in penalties]
    if len(penalties) < len(varying):
        messages.append(
            "the grid changes the objective itself, so every setting is tested with the model's own"
        )
    return Yardstick(params, frozenset((span.start, span.stop) for span in penalties), tuple(messages))
