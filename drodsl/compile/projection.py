"""The part of a support that decides the highest value of a slope, which may use few of the random values.

A value has a *resting place* if moving it there keeps every point of the support inside: its lower bound
under a budget `sum(z) <= G`, its upper bound under `sum(z) >= G`, and the centre under a norm. A slope that
does not use such a value loses nothing when the value is fixed there. All other values are *tied*. A slope
keeps the tied values that a chain of conditions joins to its own. The others form a separate factor of the
support, which is not empty, and so they drop out.
"""

from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from drodsl.base import limits
from drodsl.base.arrays import Bools, Floats, Ints, sums_without
from drodsl.base.diagnostics import Span, error
from drodsl.base.tolerances import FAINT, ROUND_OFF, TINY
from drodsl.compile.budgets import Budgeted
from drodsl.compile.set_kind import Point
from drodsl.compile.supports import ConicSupport
from drodsl.ir.atoms import norm_epigraph
from drodsl.ir.regions import in_dual_cone
from drodsl.ir.sets import Norm, Region
from drodsl.program.affine import Affine
from drodsl.program.builder import Place
from drodsl.program.cones import Cone
from drodsl.program.least_squares import damped_solver

_CENTRING_ROUNDS = 4
FEW_TERMS = 8  # of a slope that may be written twice, and is not worth shortening


class Pairs(NamedTuple):
    """Pairs of a slope's number and of a coordinate, or of a row of the support."""

    slope: Ints
    item: Ints


class ProjectedDual(NamedTuple):
    """For each slope a, the highest a . (x - centre) is the least `rise` at which `imbalance` is 0."""

    kept: Pairs  # the coordinates that are not fixed
    slopes: Affine  # a, at each of those
    is_equated: Bools  # which of those are not `budgeted`
    imbalance: Affine  # a - C'g, at each of these
    budgeted: Budgeted
    rows: Pairs  # the last are the l1 balls' entries at the budgeted coordinates, which have no variable
    multipliers: Affine  # g, for each of those; for the last, where it pulls as hard as it may against a rise
    rise: Affine

    def multipliers_at(self, point: Point) -> Floats:
        values, shares = point(self.multipliers), self.budgeted.shares(point)
        values[values.size - shares.size :] *= shares
        return values


class Projection:
    def __init__(self, support: ConicSupport) -> None:
        self._support, self.width, self.is_box = support, support.width, support.box is not None
        self.height = count = support.slack.size
        self._is_signed, self._is_equation, self._is_tail, self._is_exponential = np.zeros((4, count), bool)
        self._order = np.zeros(count)  # of the ball that a row belongs to
        self._condition = np.arange(count)  # a curved cone is one condition, named by its first row
        for region, rows, order in support.factors:
            self._is_signed[rows] = region is Region.NONNEGATIVE
            self._is_equation[rows] = region is Region.ZERO
            self._is_exponential[rows] = region is Region.EXPONENTIAL
            if not region.is_linear:
                self._condition[rows] = rows[0]
            if region is Region.BALL:
                self._order[rows], self._is_tail[rows[1:]] = order, True
        terms = support.rates.merged()
        terms = replace(terms, feature=terms.feature - 1)
        self._is_single = np.bincount(terms.row, minlength=count) == 1
        self._is_bound = self._is_single & (self._is_signed | self._is_equation)
        self.lower, self.upper = support.bounds
        # Only the tightest bound on each side needs a multiplier.
        is_loose = (self._is_bound & self._is_signed)[terms.row] & (self._ends(terms) != self._limits(terms))
        self._terms = terms.where(~is_loose)
        self._shared = self._terms.where(~self._is_bound[self._terms.row])
        self._by_coordinate = replace(self._terms, size=self.width, row=self._terms.feature)
        self.centre = self._centre()
        self._slack = support.slack_at(self.centre)
        rest = self._resting_places()
        self.is_tied = np.isnan(rest)
        self.rest = np.where(self.is_tied, self.centre, rest)

    def _ends(self, terms: Affine) -> Floats:
        """Where each term's row is 0, if that is its only term."""
        return np.asarray(-self._support.offset[terms.row] / terms.value)

    def _limits(self, terms: Affine) -> Floats:
        """The bound at which each term is least."""
        return np.where(terms.value > 0, self.lower[terms.feature], self.upper[terms.feature])

    def _resting_places(self) -> Floats:
        """The one place at which a value suits all its conditions best, or nan."""
        terms = self._shared
        row, lower, upper = terms.row, self.lower[terms.feature], self.upper[terms.feature]
        is_radius = (self._order > 0) & ~self._is_tail
        best = np.select(
            [(self._is_tail & self._is_single)[row], (self._is_signed | is_radius)[row], lower == upper],
            [self._ends(terms), self._limits(-terms), lower],
            np.inf,
        )
        inside = np.clip(best, lower, upper)
        low, high = np.full(self.width, np.inf), np.full(self.width, -np.inf)
        for places in (best, inside):
            np.minimum.at(low, terms.feature, places)
            np.maximum.at(high, terms.feature, places)
        with np.errstate(invalid="ignore"):
            agree = np.isfinite(low) & (high - low <= ROUND_OFF * np.abs(low))
        places = np.where(low > high, self.centre, np.where(agree, low, np.nan))
        return np.asarray(np.clip(places, self.lower, self.upper))

    def _centre(self) -> Floats:
        """A point near the support. Any point gives the same value, but from this no large terms cancel."""
        support, centre = self._support, np.zeros(self.width)
        tails = self._terms.where((self._is_tail & self._is_single)[self._terms.row])
        centre[tails.feature] = self._ends(tails)
        centre = np.clip(centre, self.lower, self.upper)
        # By least squares on the equations, and on each inequality and ball that has been found broken.
        is_held = self._is_equation.copy()
        for _ in range(_CENTRING_ROUNDS):
            slack = support.slack_at(centre)
            is_held |= self._is_signed & (slack < 0)
            for region, rows, order in support.factors:
                if region is Region.BALL and np.linalg.norm(slack[rows[1:]], order) > slack[rows[0]]:
                    is_held[rows[1:]] = True
            if not slack[is_held].any():
                break
            centre = _nearest(support, np.flatnonzero(is_held), centre)
        return centre + 0.0

    @cached_property
    def _is_own(self) -> Bools:
        """The rows that matter only while their one coordinate is kept."""
        return np.asarray(self._is_bound | (self._is_tail & self._is_single))

    @cached_property
    def _has_only_budgets(self) -> Bools:
        """The coordinates that rest at the centre, and meet just a box, or linear rows and l1 balls."""
        terms = self._shared
        counts = np.bincount(terms.feature, minlength=self.width)
        curved = np.bincount(terms.feature, (self._is_tail & (self._order != 1))[terms.row], self.width)
        is_at_rest = ~self.is_tied & (self.rest == self.centre) & (self.lower < self.upper)
        is_bounded = np.isfinite(self.lower) & np.isfinite(self.upper)
        return np.asarray(is_at_rest & ((counts > 0) | is_bounded) & (curved == 0))

    @cached_property
    def _clusters(self) -> tuple[Any, Any]:
        """Which clusters of conditions each coordinate is in, and the tied coordinates of each cluster."""
        terms, count = self._shared, self.height
        condition, is_tied = self._condition[terms.row], self.is_tied[terms.feature]
        nodes = count + self.width
        graph = _pattern(condition[is_tied], count + terms.feature[is_tied], (nodes, nodes))
        cluster = connected_components(graph, directed=False)[1][condition].astype(np.intp)
        return (
            _pattern(terms.feature, cluster, (self.width, nodes)),
            _pattern(cluster[is_tied], terms.feature[is_tied], (nodes, self.width)),
        )

    @cached_property
    def _rows_of(self) -> Any:
        """Matrices from coordinates to their own rows and their conditions, and from those to other rows."""
        terms, count = self._terms, self.height
        own, others = terms.where(self._is_own[terms.row]), np.flatnonzero(~self._is_own)
        return (
            _pattern(own.feature, own.row, (self.width, count)),
            _pattern(self._shared.feature, self._condition[self._shared.row], (self.width, count)),
            _pattern(self._condition[others], others, (count, count)),
        )

    def _selection(self, pieces: Affine, span: Span) -> tuple[Pairs, Pairs]:
        """The coordinates and the rows that each piece keeps."""
        used = _pattern(pieces.row, pieces.feature - 1, (pieces.size, self.width))
        (clusters, tied), (own, conditions, others) = self._clusters, self._rows_of
        reached, terms = used @ clusters, np.bincount(self._terms.feature, minlength=self.width)
        if (total := (reached @ (tied @ terms)).sum() + (used @ terms).sum()) > limits.SUPPORT_TERMS:
            raise error(
                "limit",
                f"this worst case's dual has about {total:,} terms; the limit is {limits.SUPPORT_TERMS:,}",
                span,
                help="an equation or a general inequality ties random values together, so that every row "
                "needs multipliers for all of them; a box, a budget or a norm ball does not",
            )
        kept = used + reached @ tied
        return _pairs(kept), _pairs(kept @ own + (kept @ conditions) @ others)

    def dual(self, place: Place, pieces: Affine, span: Span, generic: bool) -> ProjectedDual:
        """Adds the multipliers for the slope of each piece, in which feature k + 1 is x_k."""
        pieces = pieces.where(pieces.feature > 0)
        kept, rows = self._selection(pieces, span)
        size, count = kept.slope.size, self.height
        own = np.searchsorted(
            kept.slope * self.width + kept.item, pieces.row * self.width + pieces.feature - 1
        )
        slopes = replace(pieces, size=size, row=own, feature=np.zeros_like(own))
        is_budgeted = self._has_only_budgets[kept.item] & (np.bincount(own, minlength=size) <= FEW_TERMS)
        is_budgeted &= not generic

        # A budgeted coordinate needs no multipliers for its own rows.
        coordinate, term = self._by_coordinate.terms_of(kept.item)
        row, keys = self._terms.row[term], rows.slope * count + rows.item
        wanted, is_spared = kept.slope[coordinate] * count + row, is_budgeted[coordinate] & self._is_own[row]
        keys = np.delete(keys, np.searchsorted(keys, wanted[is_spared]))
        rows, is_entry = Pairs(*np.divmod(keys, count)), is_spared & self._is_tail[row]
        g = place.variables("support_multiplier", keys.size) if keys.size else Affine.constant([])
        self._in_dual_cones(replace(place, name="support_dual_cone"), g, rows)

        entries, owners = self._terms.where(term[is_entry]), coordinate[is_entry]
        radii = g.take(np.searchsorted(keys, kept.slope[owners] * count + self._condition[entries.row]))
        term, coordinate = term[~is_spared], coordinate[~is_spared]
        multiplier = np.searchsorted(keys, wanted[~is_spared])
        imbalance = slopes + replace(
            self._terms.where(term), size=size, row=coordinate, slot=g.slot[multiplier], feature=0 * term
        )
        chosen = np.flatnonzero(is_budgeted)
        items = kept.item[chosen]
        budgeted = Budgeted(
            replace(place, name="slope_cover"),
            imbalance.take(chosen),
            np.array([self.upper[items] - self.centre[items], self.centre[items] - self.lower[items]]),
            radii * np.abs(entries.value),
            np.searchsorted(chosen, owners),
        )

        # The slack at the centre, once the values that are not kept have gone to rest.
        gains = self._terms.value * (self.rest - self.centre)[self._terms.feature]
        gained = sums_without(gains, self._terms.row, rows.item, term, multiplier)
        slack = self._slack[rows.item] + gained
        slack[np.abs(slack) <= ROUND_OFF * np.abs(gained)] = 0
        rise = replace(g, value=slack).scatter(rows.slope, pieces.size)
        return ProjectedDual(
            kept,
            slopes,
            ~is_budgeted,
            imbalance.take(np.flatnonzero(~is_budgeted)),
            budgeted,
            Pairs(np.r_[rows.slope, kept.slope[owners]], np.r_[rows.item, entries.row]),
            Affine.stack([g, radii * -np.sign(entries.value)]),
            rise + budgeted.cost.scatter(kept.slope[chosen], pieces.size),
        )

    def _in_dual_cones(self, place: Place, g: Affine, rows: Pairs) -> None:
        if (signed := np.flatnonzero(self._is_signed[rows.item])).size:
            in_dual_cone(replace(place, name="support_multiplier_sign"), g.take(signed), Cone.NONNEGATIVE)
        if (exponential := np.flatnonzero(self._is_exponential[rows.item])).size:
            in_dual_cone(place, g.take(exponential), Cone.EXPONENTIAL)
        for first, face in self._support.convex.items():
            if (own := np.flatnonzero(self._condition[rows.item] == first)).size:
                face.lifted.require_multipliers(place, g.take(own))
        # The multiplier of a ball's radius is followed by those of its kept entries.
        orders, is_tail = self._order[rows.item], self._is_tail[rows.item]
        heads = np.flatnonzero(~is_tail)
        lengths = np.diff(heads, append=is_tail.size) - 1
        for order in np.unique(orders[orders > 0]).tolist():
            is_ball = orders[heads] == order
            if (bare := heads[is_ball & (lengths == 0)]).size:
                in_dual_cone(place, g.take(bare), Cone.NONNEGATIVE)
            if order == 1:  # the dual norm bounds each entry alone, so all lengths go together
                tails = np.flatnonzero(is_tail & (orders == 1))
                runs = [(heads[np.searchsorted(heads, tails) - 1], tails)] * bool(tails.size)
            else:
                alike = {n: heads[is_ball & (lengths == n)] for n in np.unique(lengths[is_ball]) if n}
                runs = [(own, own + np.arange(1, n + 1)[:, None]) for n, own in alike.items()]
            for radii, entries in runs:
                norm_epigraph(place, g.take(radii), g.take(entries), Norm("", order).dual_order)


def _nearest(support: ConicSupport, rows: Ints, point: Floats) -> Floats:
    """A point near the given one at which those rows are 0, or as small as they can be."""
    terms = support.rates.take(rows)
    column, units, lengths = terms.feature - 1, np.full(support.width, TINY), np.full(rows.size, TINY)
    np.maximum.at(units, column, np.abs(terms.value))
    np.maximum.at(lengths, terms.row, np.abs(terms.value) / units[column])
    values = terms.value / units[column] / lengths[terms.row]
    solve = damped_solver(
        sparse.csr_array((values, (terms.row, column)), (rows.size, support.width)), FAINT, 1
    )
    for _ in range(_CENTRING_ROUNDS):  # each takes out what the regularisation left
        point = point - solve(np.where(lengths > TINY, support.slack_at(point)[rows], 0) / lengths) / units
    # An entry that is only the round-off of the others in its rows is 0.
    parts, largest = np.abs(terms.value * point[column]), np.zeros(support.width)
    np.maximum.at(largest, column, np.bincount(terms.row, parts, rows.size)[terms.row] / np.abs(terms.value))
    return np.where(np.abs(point) <= ROUND_OFF * largest, 0.0, point)


def _pattern(rows: Ints, columns: Ints, shape: tuple[int, int]) -> Any:
    return sparse.csr_array((np.ones(rows.size, dtype=bool), (rows, columns)), shape)


def _pairs(pattern: Any) -> Pairs:
    entries = pattern.sorted_indices().tocoo()
    return Pairs(entries.row.astype(np.intp), entries.col.astype(np.intp))
