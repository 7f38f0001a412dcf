"""A bound on the optimum over all policies, from the side that affine rules cannot reach.

Each set is cut down to a few outcomes: a support to some of its points, and a set of distributions to the one
that is worst for the rules. Those outcomes form a scenario tree, on which each decision still knows only what
it sees. Any policy of the model is one of that tree too, and does no worse there.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from drodsl.base import limits
from drodsl.base.arrays import Floats, Ints, dense
from drodsl.base.diagnostics import DroError
from drodsl.data.distribution import Distribution, empirical
from drodsl.data.instance import Instance
from drodsl.ir import build
from drodsl.ir import expressions as ex
from drodsl.ir.curvature import is_probability
from drodsl.ir.policies import ruled
from drodsl.ir.rewrite import integrand, nodes
from drodsl.ir.set_options import BareSupport, Wasserstein
from drodsl.ir.stages import holders, recourse_measures
from drodsl.ir.vector_risks import entry_by_entry
from drodsl.rewrite.policies.outcomes import Reach
from drodsl.rewrite.policies.points import telling_points
from drodsl.rewrite.policies.restate import restate
from drodsl.rewrite.recourse import bound
from drodsl.rewrite.recourse.extensive import Extensive
from drodsl.solve.candidate import Candidate
from drodsl.solve.outcome import Outcome
from drodsl.solve.request import Request
from drodsl.solve.risk_names import named_risks
from drodsl.solve.worst_case import WorstCase


def relaxed_outcome(
    reach: Reach, candidate: Candidate | None, worst_cases: Mapping[str, WorstCase], request: Request
) -> Outcome | None:
    """Solves the model on such a tree. Without a candidate it only asks whether the constraints can hold."""
    with suppress(DroError):  # the tree is too large, or no worst case was found
        if not request.is_late and (instance := _Relaxation(reach, candidate, worst_cases).instance()):
            return bound.solved(instance, request)
    return None


class _Relaxation:
    def __init__(
        self, reach: Reach, candidate: Candidate | None, worst_cases: Mapping[str, WorstCase]
    ) -> None:
        source = reach.instance
        self._samples, self._worst_cases = source.samples(reach.table), worst_cases
        # What the model calls `affine` stays so, and what uses nothing else stays exact.
        declared = [each for each in ruled(source.model) if each.is_affine]
        self._source = restate(source, declared).instance if declared else source
        if candidate is None:
            self._source = replace(self._source, model=replace(self._source.model, objective=None))
        self._sources: list[Ints] = []  # the sample whose given values and label each outcome has
        self._values: list[Floats] = []
        self._own = self._added(empirical(self._samples)) if reach.covers_samples else None
        self._points = {}
        for support in reach.supports:
            points = telling_points(source, support, candidate)
            self._points[support.name] = self._added(Distribution(np.ones(len(points)), None, points))

    def _added(self, found: Distribution) -> tuple[Ints, Floats]:
        """Adds the atoms to the outcomes. Returns their positions there, and their weights."""
        start, count = sum(map(len, self._sources)), found.weights.size
        heaviest = np.full(count, np.argmax(self._samples.weights))
        rows = found.sources if found.targets is None else found.targets
        self._sources.append(heaviest if rows is None else rows)
        self._values.append(dense(found.outcomes(self._samples).random))
        return start + np.arange(count), found.weights

    def _atoms(self, risk: ex.Risk, name: str) -> tuple[Ints, Floats] | None:
        if is_probability(risk) or (risk.shape and risk.terms[0].measure is ex.Measure.CVAR):
            return None
        if bare := BareSupport.find(risk.ambiguity):
            return self._points[bare.support.name]
        if risk.ambiguity is None:
            return self._own
        if risk.ambiguity.price is not None:  # the samples cost nothing to reach
            return None if Wasserstein.of(risk).bounds else self._own
        found = self._worst_cases[name].distribution if name in self._worst_cases and not risk.shape else None
        return None if found is None else self._added(found)

    def instance(self) -> Instance | None:
        model = self._source.model
        names = {risk: name for name, risk in named_risks(model).items()}
        atoms = {risk: self._atoms(risk, names.get(risk, "")) for risk in recourse_measures(model)}
        sources, later = np.concatenate([np.zeros(0, np.intp), *self._sources]), model.second_stage
        assert later is not None
        if not 0 < sources.size * sum(math.prod(v.dims) for v in later.variables) <= limits.RELAXED_CELLS:
            return None
        form = Extensive(self._source)
        form.samples = replace(self._samples.outcomes_at(sources), random=np.concatenate(self._values))
        values: dict[ex.Expr, ex.Expr] = {
            risk: _measured(form, risk, *own) for risk, own in atoms.items() if own and own[0].size
        }
        model = build.replaced(model, values)
        # Leaving out a constraint whose measure has no such form only relaxes the model further.
        left = holders([*(c.violation for c in model.constraints)])
        if model.objective and holders([model.objective.expression]):
            return None
        # The threshold of a CVaR that has been written out is an ordinary decision.
        thresholds = {node.name for node in nodes(values.values()) if isinstance(node, ex.Decision)}
        first = (replace(v, hidden=False) if v.name in thresholds else v for v in model.variables)
        model = replace(
            model,
            variables=(*first, *form.variables),
            constraints=(*(c for c in model.constraints if c.violation not in left), *form.constraints),
            reports={},
            second_stage=None,
        )
        return replace(self._source, model=entry_by_entry(model))


def _measured(form: Extensive, risk: ex.Risk, outcomes: Ints, weights: Floats) -> ex.Expr:
    """The risk over those outcomes alone."""
    entries = np.arange(math.prod(risk.dims)).reshape(risk.dims)
    shape = (-1, *[1] * len(risk.dims))
    losses = form.unroller.at(integrand(risk), entries, outcomes.reshape(shape))
    if risk.terms[0].measure is ex.Measure.POINT:
        return build.times(risk.direction, build.largest(losses))
    return build.times(risk.direction or 1, build.total(build.scale(weights.reshape(shape), losses)))
