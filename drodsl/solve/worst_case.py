"""The least favourable distribution at a solution, checked on its own and put in the user's terms."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from drodsl.base.arrays import Floats, dense
from drodsl.base.diagnostics import DroError, error
from drodsl.base.phrases import counted, odds, shown
from drodsl.base.tolerances import GAP, GAP_FLOOR, SOLVER_FEASIBILITY
from drodsl.compile.set_registry import kind_of
from drodsl.data.distribution import Distribution, Points, require_room
from drodsl.data.instance import Instance
from drodsl.data.samples import Samples
from drodsl.ir.evaluate import Evaluator
from drodsl.ir.expressions import Risk
from drodsl.ir.rewrite import entries_of, optimised, worst_cases
from drodsl.ir.set_options import Groups, Wasserstein
from drodsl.ir.sets import Norm
from drodsl.solve.candidate import Candidate
from drodsl.solve.outcome import Outcome
from drodsl.solve.risk_values import RiskValues
from drodsl.solve.worst_points import WorstPoints, worst_points
from drodsl.verify import robust
from drodsl.verify.case import Case
from drodsl.verify.norms import column_prices, norm_of

if TYPE_CHECKING:
    from pandas import DataFrame

_SHORTFALL = 10 * GAP  # how far below the worst-case value a distribution's own may lie
_SLIVER = 0.01  # less than this share of one sample is described as a rare outcome


@dataclass(frozen=True, eq=False)
class WorstCase:
    """The adversary's distribution, as weighted atoms, and what it does to the samples."""

    # The table of one row among thousands is made when it is read, and is not kept.
    _atoms: DataFrame | Callable[[], DataFrame] = field(repr=False)
    value: float  #: The risk under these atoms.
    radius_price: float | None  #: How much worse the risk gets for each unit of radius.
    moved_mass: float  #: The probability that moved.
    mean_distance: float  #: How far it moved on average, in the set's norm.
    flipped_mass: float  #: The probability that changed its label.
    flipped_rows: int  #: The number of samples that have another label in some atom.
    reweighted_mass: float  #: The probability that was taken from some samples and given to others.
    is_limit: bool = False  #: Whether the supremum is only approached, by ever less mass moved ever farther.
    samples: Samples | None = field(default=None, repr=False)  # the rows that `source` counts
    distribution: Distribution | None = field(default=None, repr=False)  # the atoms, as arrays
    most_moved: str | None = None  # a column that takes most of the moves, as the set's norm prices them

    @property
    def atoms(self) -> DataFrame:
        """A DataFrame: the `source` row, the `weight`, a long table's `per` columns, and the values."""
        return self._atoms() if callable(self._atoms) else self._atoms

    @property
    def summary(self) -> str:
        """A sentence that says what it does."""
        parts = [self._moves()] if self.moved_mass else []
        if self.flipped_mass:
            rows = counted(self.flipped_rows, "label")
            parts.append(f"flips {rows} ({100 * self.flipped_mass:.3g}% of the weight)")
        if self.reweighted_mass:
            parts.append(f"shifts {100 * self.reweighted_mass:.3g}% of the weight to samples that fare worse")
        if not parts and (atoms := self.atoms)["source"].isna().all():
            spread = f"spread over {len(atoms):,} outcomes" if len(atoms) > 1 else "a single outcome"
            return f"the worst case is {spread}"
        text = "the worst case " + (", and ".join(parts) or "is the samples as they are")
        if self.is_limit:
            text += "; its value is only approached, since a rarer and more extreme outcome is a little worse"
        return text

    def _moves(self) -> str:
        """The odds and the size of a sliver are arbitrary, since only their product is limited."""
        where, samples = f", mostly in {shown(self.most_moved)}" if self.most_moved else "", self.samples
        if self.moved_mass >= _SLIVER / (samples.count if samples else 1):
            return f"moves {odds(self.moved_mass)}, by {self.mean_distance:.4g} on average{where}"
        budget = f"{self.moved_mass * self.mean_distance:.4g}{where}"
        return f"adds a very rare, extreme outcome that counts like moving every sample by {budget}"


def find_worst_case(
    instance: Instance, risk: Risk, outcome: Outcome, decisions: Mapping[str, Floats]
) -> WorstCase:
    """Reads it from the solve's own multipliers if they serve, or else solves the risk alone."""
    samples = instance.samples(risk.table)
    require_room(samples.count * samples.random.shape[1])
    objective = instance.model.objective
    if outcome.is_zero_model and objective is not None and risk in worst_cases([objective.expression]):
        return described(Case(instance, risk, decisions), _coin_flips(samples), 0.0)
    if (own := outcome.candidate) is None or not outcome.status.is_solved:
        return worst_case_at(instance, risk, decisions)
    try:
        return _audited(own, risk, must_reach=True) or worst_case_at(instance, risk, decisions)
    except DroError:
        # A risk that is 0 but for a solver's noise has no size of its own to measure a shortfall by.
        if (found := _audited(own, risk, must_reach=False)) and _is_as_bad(own, risk, found.value):
            return found
        raise


@dataclass(eq=False)
class EntryCases:
    """The worst cases of the entries of a vector under a bare support, which are found together."""

    instance: Instance
    risk: Risk
    outcome: Outcome
    decisions: Mapping[str, Floats]

    @cached_property
    def _own(self) -> WorstPoints | None:
        return worst_points(self.outcome.candidate, self.risk) if self.outcome.status.is_solved else None

    @cached_property
    def _alone(self) -> WorstPoints | None:
        """The solve's own multipliers say nothing of a row that does not bind."""
        try:
            frozen, alone = RiskValues(self.instance).solve(self.risk, self.decisions)
        except DroError:  # some other entry may be to blame
            return None
        return worst_points(alone.candidate, frozen)

    @cached_property
    def _case(self) -> Case:
        return Case(self.instance, self.risk, self.decisions)

    def find(self, entry: int) -> WorstCase:
        return (
            self._checked(self._own, entry)
            or self._checked(self._alone, entry)
            or worst_case_at(self.instance, entries_of(self.risk, entry), self.decisions)
        )

    def _checked(self, found: WorstPoints | None, entry: int) -> WorstCase | None:
        if found is None or not found.shortfalls[entry] <= _SHORTFALL:
            return None
        if not robust.violation(self._case, found.points.distribution(entry)) <= GAP:
            return None
        samples = self._case.samples
        atoms = partial(_point_atoms, samples, found.points, entry)
        return WorstCase(atoms, float(found.values[entry]), None, 0.0, 0.0, 0.0, 0, 0.0, samples=samples)


def _point_atoms(samples: Samples, points: Points, entry: int) -> DataFrame:
    return _atoms(samples, points.distribution(entry))


def _is_as_bad(candidate: Candidate, risk: Risk, value: float) -> bool:
    """Whether the objective and the constraints stay as they are with that value for the risk."""
    checker = candidate.checker
    other = Evaluator(candidate.decisions, risk=checker.evaluate, known={risk: np.array([value])})
    return all(
        (np.abs(other(root) - checker.evaluate(root)).ravel() <= GAP * GAP_FLOOR * checker.terms(root)).all()
        for root in optimised(candidate.compiled.instance.model)
    )


def worst_case_at(instance: Instance, risk: Risk, decisions: Mapping[str, Floats]) -> WorstCase:
    """Solves the risk alone, with those decisions put in."""
    samples = instance.samples(risk.table)
    require_room(samples.count * samples.random.shape[1])
    frozen, alone = RiskValues(instance).solve(risk, decisions)
    assert alone.candidate is not None
    found = _audited(alone.candidate, frozen, must_reach=alone.is_exact)
    if found is None:
        raise error("unsettled", "no distribution was found that passes its check", risk.span)
    return found


def _coin_flips(samples: Samples) -> Distribution:
    """The worst case of the zero model: each of two labels with probability 1/2."""
    rows = np.repeat(np.flatnonzero(samples.weights), 2)
    return Distribution(samples.weights[rows] / 2, rows, labels=np.arange(rows.size) % 2)


def _audited(candidate: Candidate, risk: Risk, must_reach: bool) -> WorstCase | None:
    assert risk.ambiguity is not None
    adversary = candidate.adversary(risk)
    if adversary is None:
        return None
    case = Case(candidate.compiled.instance, risk, candidate.decisions)
    kind, bound = kind_of(risk.ambiguity.kind), float(candidate.checker.evaluate(risk)[0])
    size = max(abs(bound), float(case.samples.weights @ np.abs(case.losses())))
    price = candidate.radius_price(risk)

    def reaches(value: float, target: float, shortfall: float) -> bool:
        return (
            risk.direction * (target - value) <= shortfall * size
            or candidate.distance(target, value) <= shortfall
        )

    found = adversary.distribution
    reached = float(case.value(found))
    for distribution in chain(kind.simpler(case, found), [found]):
        value = float(case.value(distribution))
        is_worst = reaches(value, reached, GAP) and (not must_reach or reaches(value, bound, _SHORTFALL))
        if is_worst and kind.violation(case, distribution) <= GAP:
            return described(case, distribution, price)
    return None


def described(case: Case, distribution: Distribution, radius_price: float | None) -> WorstCase:
    samples, weights, sources = case.samples, distribution.weights, distribution.sources
    distances, flipped, reweighted = np.zeros(weights.size), np.zeros(weights.size, dtype=bool), 0.0
    most_moved = None
    if sources is not None:
        if distribution.moves is not None:
            assert case.risk.ambiguity is not None
            sets = (case.risk.ambiguity, *case.risk.ambiguity.parts)
            ball = next(filter(None, map(Wasserstein.find, sets)), None)
            norm = ball.norm if ball else Norm("l2", 2)
            distances = norm_of(norm, distribution.moves.T)
            costs = weights @ np.abs(distribution.moves) * column_prices(norm)
            if len(names := samples.random_columns) > 1 and 2 * costs.max() > costs.sum():
                most_moved = names[costs.argmax()]
        if distribution.labels is not None and samples.label is not None:
            flipped = distribution.labels != samples.label.codes[sources]
        reweighted = float(np.abs(np.bincount(sources, weights, samples.count) - samples.weights).sum() / 2)
    moved = float(weights @ (distances > 0))
    return WorstCase(
        _atoms(samples, distribution, Groups.find(case.risk.ambiguity)),
        float(case.value(distribution)),
        radius_price,
        moved,
        float(weights @ distances) / (moved or 1),
        float(weights @ flipped),
        0 if sources is None else np.unique(sources[flipped]).size,
        reweighted if reweighted > SOLVER_FEASIBILITY else 0.0,
        distribution.is_limit,
        samples,
        distribution,
        most_moved,
    )


def _atoms(samples: Samples, distribution: Distribution, groups: Groups | None = None) -> DataFrame:
    import pandas as pd

    outcomes, count = distribution.outcomes(samples), distribution.weights.size
    sources = (
        pd.array([None] * count, dtype="Int64") if distribution.sources is None else distribution.sources
    )
    parts = [pd.DataFrame(dense(outcomes.random), columns=samples.random_columns)]
    if distribution.sources is not None:
        parts.append(
            pd.DataFrame(outcomes.given[:, : len(samples.given_columns)], columns=samples.given_columns)
        )
        if samples.label is not None:
            names = pd.Series(samples.label.names).to_numpy()
            parts.append(pd.DataFrame({samples.label.column: names[outcomes.labels]}))
    elif groups is not None and distribution.groups is not None:
        by = samples.categories[groups.by]
        names = pd.Series(by.names).to_numpy()
        parts.insert(0, pd.DataFrame({by.column: names[by.codes[distribution.groups]]}))
    table = pd.concat(parts, axis=1)
    if samples.keys is not None and distribution.sources is not None:
        keys = samples.keys.index[distribution.sources].to_frame(index=False)
        table = pd.concat([keys.drop(columns=keys.columns.intersection(table.columns)), table], axis=1)
    first = {"source": sources, "weight": distribution.weights}
    first |= {} if distribution.draws is None else {"draw": distribution.draws}
    table = table.rename(columns={name: f"{name} (data)" for name in first})
    return pd.concat([pd.DataFrame(first), table], axis=1)
