"""One risk at fixed decisions."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, cast

import numpy as np

from drodsl.base.arrays import Floats, Ints
from drodsl.base.parts import InMemory, Parts
from drodsl.data.distribution import Distribution, outcomes_of
from drodsl.data.instance import Instance
from drodsl.data.samples import Samples
from drodsl.ir import expressions as ex
from drodsl.ir.atoms import STEP
from drodsl.ir.criteria import Costs
from drodsl.ir.evaluate import Evaluator, Outcomes, stored_factor
from drodsl.ir.model import Model
from drodsl.ir.rewrite import indicator, integrand, measured, nodes, price_of
from drodsl.ir.set_options import Wasserstein
from drodsl.verify.measures import BY_RANKS, Weighted, measure_of, measure_over
from drodsl.verify.norms import norm_of

if TYPE_CHECKING:
    from drodsl.ir.metrics.criterion import Scored

_CELLS_AT_ONCE = 2**20


def rows_at_once(samples: Samples) -> int:
    """How many rows to work on at a time, so that no intermediate array is as large as the table."""
    return max(_CELLS_AT_ONCE // max(samples.random.shape[1] + samples.given.shape[1], 1), 16)


@dataclass(frozen=True, eq=False)
class Case:
    """One risk at fixed decisions, which the verifier works out on numbers alone."""

    instance: Instance
    risk: ex.Risk  #: The :class:`Risk`.
    decisions: Mapping[str, Floats]  #: Their values, by name.

    @property
    def ball(self) -> Wasserstein:
        """The options, for the bounds that belong to a transport ball."""
        return Wasserstein.of(self.risk)

    @cached_property
    def table(self) -> Samples:
        """The risk's table, whose rows may be only a pilot."""
        return self.instance.samples(self.risk.table)

    @cached_property
    def samples(self) -> Samples:
        """All the rows. Code that asks for them cannot take a pilot for the whole."""
        self.table.require_at_hand("this measure", self.risk.span)
        return self.table

    @property
    def parts(self) -> Parts[Case]:
        """The case on each part of the table. Weights stay shares of the whole, and may all be 0."""
        if self.table.distributed is None:
            return InMemory([self])
        return self.table.parts.viewed(_on_part, self._template)

    @cached_property
    def _template(self) -> _OnPart:
        return self._to_send(self.loss)

    def _to_send(self, loss: ex.Expr) -> _OnPart:
        """The case for the workers: with that loss, and with neither a table nor the rest of the model."""
        parts = list(nodes([loss, *self.risk.args], within_measures=False))
        if any(map(_links_rows, parts)):
            self.table.require_at_hand("this measure", self.risk.span)
        statistics = {node: self._statistic(node) for node in parts if isinstance(node, ex.Risk)}
        bare = Instance(Model(self.instance.model.source, {}, {}, (), (), (), None, (), {}), {})
        return _OnPart(bare, self.risk, dict(self.decisions), loss, statistics)

    def _statistic(self, inner: ex.Risk) -> Floats:
        return Case(self.instance, inner, self.decisions).value()

    def pilot_losses(self) -> Floats:
        """A guess at where the losses lie, on which no figure may rest."""
        return _on_part(self.table.pilot, self._template).losses()

    @cached_property
    def loss(self) -> ex.Expr:
        """The integrand. Any threshold of a CVaR gives an upper bound, so the solver's will do."""
        return integrand(self.risk)

    @cached_property
    def products(self) -> dict[ex.Expr, Floats]:
        """The products of shared coefficients and the samples, if the loss sees those in no other way.

        One pass over the table then serves every label and every piece.
        """
        found, seen, pending = [], set(), [self.loss]
        while pending:
            if (node := pending.pop()) in seen or ex.Uses.RANDOM not in node.uses:
                continue
            seen.add(node)
            if isinstance(node, ex.MatMul) and stored_factor(*node.args):
                found.append(node)
            elif not node.args or (isinstance(node, ex.Apply) and node.atom is STEP):
                return {}  # a step needs the sizes of its terms too
            else:
                pending += node.args
        cells = self.samples.count * sum(math.prod(node.dims) for node in found)
        if cells > max(_CELLS_AT_ONCE, self.samples.random.size):
            return {}
        evaluate = self.at(Outcomes(self.samples.random))
        return {node: evaluate(node) for node in found}

    def at(self, outcomes: Outcomes, known: Mapping[ex.Expr, Floats] | None = None) -> Evaluator:
        return Evaluator(self.decisions, outcomes, self._statistic, known)

    def rows(self, rows: slice | Ints) -> tuple[Outcomes, dict[ex.Expr, Floats]]:
        """Those samples without labels, and their `products`. If it has some, the random values are 0."""
        random, known = self.samples.random, {node: value[..., rows] for node, value in self.products.items()}
        if known:
            random = np.zeros((1, random.shape[1]))
        elif not isinstance(rows, slice) or rows.stop - rows.start < self.samples.count:
            random = random[rows]
        return Outcomes(random, self.samples.given[rows]), known

    def losses(self, label: int | None = None) -> Floats:
        """The loss at each sample, with its own label or with this one."""
        own, losses = outcomes_of(self.samples), np.empty((*self.risk.dims, self.samples.count))
        step = rows_at_once(self.samples) if isinstance(own.random, np.ndarray) else self.samples.count
        for rows in (slice(start, start + step) for start in range(0, self.samples.count, step)):
            labels = own.labels[rows] if label is None else np.array([label])
            outcomes, known = self.rows(rows)
            losses[..., rows] = self.at(replace(outcomes, labels=labels), known)(self.loss)
        weights = self.samples.weights
        return losses if weights.all() else np.where(weights > 0, losses, 0.0)

    def mean_loss(self) -> float:
        return self.parts.total(_weighted_loss)

    def value(self, distribution: Distribution | None = None) -> Floats:
        """The risk under one distribution, by default the samples', straight from its definition."""
        if distribution is not None and distribution.draws is not None:
            # A metric under a mixture of relabellings, for the predictor that answers the mixture best.
            best = criterion_of(self.risk).best_against(*distribution.relabellings())
            return np.array(self.risk.terms[0].weight * best)
        if distribution is None and self.table.distributed is not None:
            return self._value_on_parts()
        if distribution is None:
            weights, evaluate = self.samples.weights, self.at(outcomes_of(self.samples))
        else:
            weights, evaluate = distribution.weights, self.at(distribution.outcomes(self.samples))
        total = np.zeros(self.risk.dims)
        for term, operand in measured(self.risk):
            total = total + term.weight * measure_of(term, _values(evaluate, term, operand, weights), weights)
        if distribution is not None and price_of(self.risk) is not None:
            total = total - self.risk.direction * self.price * (weights @ self.distances(distribution))
        return total

    def _value_on_parts(self) -> Floats:
        cases = self.table.parts.viewed(_on_part, self._to_send(self.risk.args[0]))
        total = np.zeros(self.risk.dims)
        for term, operand in measured(self.risk):
            # Ranks take several passes, so their values are kept, unless those are as large as a table.
            is_kept = term.measure in BY_RANKS and not operand.dims
            values = (cases.derived if is_kept else cases.viewed)(_weighted_values, term, operand)
            total = total + term.weight * measure_over(term, values)
        return total

    @cached_property
    def price(self) -> float:
        """What the adversary pays for each unit of distance, under a set that has a price."""
        price = price_of(self.risk)
        assert price is not None
        return float(self.at(outcomes_of(self.table.pilot))(price).item())

    def distances(self, distribution: Distribution) -> Floats:
        """How far each atom is from its sample, under a set that transports them."""
        distances, label = np.zeros(distribution.weights.size), self.samples.label
        if distribution.moves is not None:
            distances = norm_of(self.ball.norm, distribution.moves.T)
        if distribution.labels is not None and label is not None:
            is_flipped = distribution.labels != label.codes[distribution.sources]
            distances = distances + np.where(is_flipped, self.ball.label_cost, 0)
        return distances


@dataclass(frozen=True, eq=False)
class _OnPart(Case):
    """The measures within the loss are of the whole table, so their values come along."""

    whole_loss: ex.Expr
    statistics: Mapping[ex.Risk, Floats]

    @cached_property
    def loss(self) -> ex.Expr:
        return self.whole_loss

    def _statistic(self, inner: ex.Risk) -> Floats:
        return self.statistics[inner]


def _links_rows(node: ex.Expr) -> bool:
    """Whether its value at a sample depends on the other samples, or on its place among them."""
    is_metric = isinstance(node, ex.Verdict) and not isinstance(node.criterion, Costs)
    return is_metric or isinstance(node, ex.AtSample)


def _on_part(part: Samples, template: _OnPart) -> Case:
    return replace(template, instance=replace(template.instance, tables={template.risk.table: part}))


def _weighted_loss(case: Case) -> float:
    return float(case.samples.weights @ case.losses())


def _values(evaluate: Evaluator, term: ex.RiskTerm, operand: ex.Expr, weights: Floats) -> Floats:
    is_event = term.measure is ex.Measure.PROBABILITY
    return np.where(weights > 0, evaluate(indicator(operand, term) if is_event else operand), 0.0)


def _weighted_values(case: Case, term: ex.RiskTerm, operand: ex.Expr) -> Weighted:
    weights = case.samples.weights
    return Weighted(_values(case.at(outcomes_of(case.samples)), term, operand, weights), weights)


def criterion_of(risk: ex.Risk) -> Scored:
    (verdict,) = risk.args
    assert isinstance(verdict, ex.Verdict)
    return cast("Scored", verdict.criterion)
