"""The coefficients of a rule, as decisions of one stage.

The program's rule is written around a central outcome, so that values with a large offset cost no digits.
Where the outcomes leave coefficients open, as when a value is constant or the sum of others, only enough of
them to span the rest are decisions. The rule that is returned acts alike at those outcomes, and has the least
coefficients of all that do, with each value measured in its standard deviation.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from drodsl.base import limits
from drodsl.base.arrays import Bools, Floats, Ints, dense
from drodsl.base.diagnostics import error
from drodsl.base.tolerances import ROUND_OFF
from drodsl.ir import build
from drodsl.ir import expressions as ex
from drodsl.ir.model import Model, Variable
from drodsl.ir.policies import AffineRule, rule_expression
from drodsl.rewrite.policies.outcomes import Reach

SHORTER = "let each decision see fewer values, such as those of the last few periods"


class Columns:
    """What the outcomes say of the values that rules can see: the random ones, and then the given."""

    def __init__(self, reach: Reach) -> None:
        samples = reach.instance.samples(reach.table)
        self.width, self._reach = int(samples.random.shape[1]), reach
        self.table = np.c_[dense(samples.random), dense(samples.given)][samples.weights > 0]
        self.has_given = all(each.signature.needs_samples for each in reach.sets)
        self.moves = np.arange(self.table.shape[1]) < (0 if reach.is_only_samples else self.width)
        self._spans: dict[bytes, tuple[Bools, Floats | None]] = {}

    @cached_property
    def centre(self) -> Floats:
        """The sample nearest to the medians, moved into the hull of a set that starts from no sample."""
        deviations = np.abs(self.table - np.median(self.table, axis=0))
        usual = deviations.mean(axis=0)
        centre: Floats = self.table[np.argmin(deviations @ (1 / np.where(usual > 0, usual, 1)))].copy()
        if not self.has_given:
            centre[: self.width] = np.clip(centre[: self.width], *self._reach.hull)
        return centre

    @cached_property
    def varies(self) -> Bools:
        varies = np.ptp(self.table, axis=0) > ROUND_OFF * np.abs(self.table).max(axis=0)
        if not self._reach.is_only_samples:
            varies[: self.width] = np.less(*self._reach.hull)
        return np.asarray(varies)

    def span(self, columns: Ints) -> tuple[Bools, Floats | None]:
        """Which of those unmoved columns span the rest, and the least coefficients that act like each.

        The second is None if all are needed.
        """
        if (key := columns.tobytes()) not in self._spans:
            values = self.table[:, columns]
            moves, is_needed, least = values - self.centre[columns], np.zeros(columns.size, dtype=bool), None
            triangle, order = linalg.qr(moves / np.abs(values).max(axis=0), mode="r", pivoting=True)
            rank = int((np.abs(np.diag(triangle)) > ROUND_OFF * math.sqrt(len(values))).sum())
            is_needed[order[:rank]] = True
            if rank < columns.size:
                deviations = moves.std(axis=0)
                left, sizes, right = np.linalg.svd(moves / deviations, full_matrices=False)
                least = (right[:rank].T / sizes[:rank]) @ (left[:, :rank].T @ moves[:, is_needed])
                least /= deviations[:, None]
            self._spans[key] = is_needed, least
        return self._spans[key]


@dataclass(frozen=True, eq=False)
class Unknowns:
    """The rule of one decision."""

    model: Model
    decision: Variable
    pairs: Ints
    centre: Floats
    level: Variable  # its value at the centre
    slope: Variable | None
    free: Ints  # the pair of each entry of `slope`
    # For each term of the map from `slope` to the coefficients: its pair, its entry of `slope`, its factor.
    spread: tuple[Ints, Ints, Floats]
    fits_any_actions: bool  # whether some entry can tell all the samples apart, though it sees only a part

    @classmethod
    def of(cls, model: Model, decision: Variable, columns: Columns) -> Unknowns:
        pairs = _pairs(decision, columns)
        is_free = columns.varies[pairs[1]]
        is_own, terms = is_free.copy(), []
        for group, is_needed, least in _open_groups(pairs, is_free & ~columns.moves[pairs[1]], columns):
            is_free[group], is_own[group] = is_needed, False
            terms.append(np.broadcast_arrays(group[:, None], group[is_needed], least))
        own = np.flatnonzero(is_own)
        terms.append((own, own, np.ones(own.size)))
        targets, sources, factors = (np.concatenate(parts, axis=None) for parts in zip(*terms, strict=True))
        free = np.flatnonzero(is_free)
        names = [next(build.free_names(model, f"{decision.name}_{part}")) for part in ("level", "slope")]
        level = Variable(names[0], decision.shape, decision.span, axes=decision.axes)
        slope = Variable(names[1], free.shape, decision.span) if free.size else None
        spread = targets, np.searchsorted(free, sources), factors
        seen, ranks = (
            np.bincount(own, minlength=math.prod(decision.dims)) for own in (pairs[0], pairs[0, free])
        )
        is_partial = ranks[seen < columns.table.shape[1]]
        fits_any = not columns.moves.any() and 0 < len(columns.table) - 1 <= is_partial.max(initial=0)
        return cls(model, decision, pairs, columns.centre, level, slope, free, spread, fits_any)

    @property
    def variables(self) -> list[Variable]:
        return [self.level, self.slope] if self.slope else [self.level]

    @cached_property
    def optimised(self) -> ex.Expr:
        """The rule at the outcomes that the measures reach."""
        level = build.decision(self.level)
        if self.slope is None:
            return level
        slope = build.decision(self.slope)
        return rule_expression(self.model, level, self.pairs[:, self.free], slope, self.centre)

    @cached_property
    def everywhere(self) -> ex.Expr:
        """The rule at any outcome."""
        targets, sources, factors = self.spread
        if self.slope is None or targets.size == self.free.size:
            return self.optimised
        terms = build.scale(factors, build.take(build.decision(self.slope), sources))
        coefficients = build.make(ex.Scatter, [terms], index=targets, shape=self.pairs[0].shape)
        return rule_expression(self.model, build.decision(self.level), self.pairs, coefficients, self.centre)

    def rule(self, decisions: Mapping[str, Floats]) -> AffineRule:
        (targets, sources, factors), (entries, columns) = self.spread, self.pairs
        slope = decisions[self.slope.name] if self.slope else np.zeros(0)
        coefficients = np.bincount(targets, factors * slope[sources], entries.size).astype(float)
        level = decisions[self.level.name]
        at_centre = np.bincount(entries, coefficients * self.centre[columns], level.size)
        return AffineRule(np.asarray(level - at_centre.reshape(level.shape)), self.pairs, coefficients)


def _pairs(decision: Variable, columns: Columns) -> Ints:
    """Each entry with each column that it sees, in order."""
    size, sight = math.prod(decision.dims), decision.sight
    width = columns.table.shape[1] if columns.has_given else columns.width
    count = sight.random.shape[1] + sight.given.shape[1] if sight else size * width
    if count > limits.RULE_COEFFICIENTS:
        message = (
            f"the rule of `{decision.name}` has {count:,} coefficients, and the limit is "
            f"{limits.RULE_COEFFICIENTS:,}"
        )
        raise error("limit", message, decision.span, help=SHORTER)
    if sight is None:
        return np.indices((size, width), np.intp).reshape(2, -1)
    if sight.given.size and not columns.has_given:
        message = f"`{decision.name}` sees a `given` value, but the set of its outcomes has no samples"
        raise error("recourse", message, sight.span, help="declare that value `random`, or use `wasserstein`")
    pairs = np.c_[sight.random, sight.given + np.array([[0], [columns.width]])]
    return np.asarray(pairs[:, np.lexsort(pairs[::-1])])


def _open_groups(pairs: Ints, is_unmoved: Bools, columns: Columns) -> Iterator[tuple[Ints, Bools, Floats]]:
    """The unmoved pairs of each entry whose coefficients the samples do not determine, with their span."""
    chosen = np.flatnonzero(is_unmoved)
    if chosen.size and columns.span(np.unique(pairs[1, chosen]))[1] is not None:
        for group in np.split(chosen, np.flatnonzero(np.diff(pairs[0, chosen])) + 1):
            is_needed, least = columns.span(pairs[1, group])
            if least is not None:
                yield group, is_needed, least
