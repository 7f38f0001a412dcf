"""All that is asked of a run of rows, where the losses have closed forms.

Only small things are sent to a chunk: a point, a temperature, a `Cut`. It remembers what it worked out for
the last of them, which saves time and nothing else. So a chunk can live anywhere.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from drodsl.base.arrays import Bools, Floats, Ints, Matrix, dense, rows_of
from drodsl.program.matrices import times
from drodsl.program.program import Block
from drodsl_solvers.block.cells import SKETCH, Cells, Rows, hashed, merged
from drodsl_solvers.block.forms import Maximum
from drodsl_solvers.block.losses import Losses, State
from drodsl_solvers.block.pieces import Pieces
from drodsl_solvers.block.ports import Bends, Ports, Stored
from drodsl_solvers.block.samples import Samples
from drodsl_solvers.block.unfolding import Cut, Unfolding

REACH = 6  # temperatures from a kink, beyond which a sample's active piece is taken as settled
EXACT = np.inf  # as the share of the rows that a Hessian is taken from
# The bits of a lead in single precision that are left out of its bin. At first 16 bins span a factor of 2.
LEAD_BITS, _BINS = (19, 7), 2**12
SPARSER = 10  # the samples at a wall lie far apart, so they are kept from farther away than at a kink
_EXTREME = 0.05  # the share of a pilot that is chosen for its losses
_LEAST_EXTREME = 10  # such rows from each chunk
FINE = 2.0**-20  # of the temperature: samples whose pieces agree this closely are as good as equal
RARE = 5  # drawn samples that differ in a column, below which more are sought
_NUDGE = 1e-3  # of the temperature, for a derivative in it
_SETTLED = 1e-5  # a sample that bends by this share of the mean is not worth a product


@dataclass(frozen=True, eq=False)
class Expansion:
    """The samples' cost and its gradient at a point."""

    point: Floats
    temperature: float
    total: float
    gradient: Floats
    near: int  # samples within reach of a kink
    at_kinks: float  # the weight of those within one temperature
    hessian: Floats | None = None  # an estimate, if it came in the same pass


class Chunk(Losses):
    """Some consecutive rows of one block."""

    def __init__(self, pieces: Pieces, part: Samples | Block, block: int, first: int) -> None:
        super().__init__(pieces, part.data, part.weights)
        self.block, self.first, self._groups = block, first, part.groups
        self._point, self._cut = np.zeros(0), Cut(np.zeros(0), 0.0)
        self._bends: Bends | None = None

    @cached_property
    def _draws(self) -> Floats:
        return np.random.default_rng([self.block, self.first]).random(self.weights.size)

    @cached_property
    def _members(self) -> Matrix:
        """Each sample's share in each group. With no groups, all samples make one."""
        return self.weights[:, None] if self._groups is None else Stored(self._groups.T)

    def _values_at(self, point: Floats) -> Floats:
        if point is not self._point and not np.array_equal(point, self._point):
            self._point, self._values = point, self.values(point)
            self._states: dict[float, State] = {}
        return self._values

    def at(self, point: Floats, temperature: float) -> State:
        values = self._values_at(point)
        if temperature not in self._states:
            self._states, self._bends = {temperature: self.soften(values, temperature)}, None
        return self._states[temperature]

    def expansion(self, point: Floats, temperature: float, slopes: bool) -> tuple[float, Floats, int, float]:
        state, near, at_kinks = self.at(point, temperature), 0, 0.0
        if self.pieces.has_kinks:
            leads = self.leads(state)
            near = int(np.count_nonzero(leads < REACH * temperature))
            at_kinks = float(self.weights @ (leads < temperature))
        gradient = self.gradient(state, self.weights) if slopes else point[:0]
        return float(state.costs @ self.weights), gradient, near, at_kinks

    def _chances(self, state: State, share: float) -> Floats:
        """Each sample's chance of being drawn, in proportion to its curvature."""
        sizes = self.bending(state) * self.weights
        return np.minimum(sizes * (min(share, 1 / _SETTLED) * sizes.size / (sizes.sum() or 1)), 1)

    def curvature(self, point: Floats, temperature: float, share: float, ports: Sequence[Ports]) -> Floats:
        """The Hessian, or an unbiased estimate of it from about this share of the rows."""
        state, own, weights = self.at(point, temperature), ports[self.block], self.weights
        chances, rows = self._chances(state, share), None
        if (drawn := np.flatnonzero(self._draws < chances)).size < 0.7 * weights.size:
            rows, state, weights = drawn, state.of(drawn), weights[drawn] / chances[drawn]
        return own.hessian(own.picked(self.data, rows), self.bends(state, weights), is_rough=share < EXACT)

    def with_curvature(
        self, point: Floats, temperature: float, share: float
    ) -> tuple[tuple[float, Floats, int, float], Floats]:
        ports = [self.pieces.bending_ports] * (self.block + 1)
        return self.expansion(point, temperature, True), self.curvature(point, temperature, share, ports)

    def _bends_at(self, here: Expansion) -> Bends:
        state = self.at(here.point, here.temperature)
        self._bends = self._bends or self.bends(state, self.weights)
        return self._bends

    def bent(self, here: Expansion, direction: Floats) -> Floats:
        """The Hessian times a vector."""
        return self.pieces.bending_ports.bent(self.data, self._bends_at(here), direction)

    def diagonal(self, here: Expansion) -> Floats:
        return self.pieces.bending_ports.diagonal(self.data, self._bends_at(here))

    def projected(self, here: Expansion, directions: Floats) -> Floats:
        return self.pieces.bending_ports.projected(self.data, self._bends_at(here), directions)

    def terms(self, here: Expansion) -> Floats:
        """The sizes of the gradient's terms."""
        return self.gradient(self.at(here.point, here.temperature), self.weights, absolute=True)

    def anchored(self, point: Floats, temperature: float) -> None:
        """Takes the step of the method of multipliers."""
        self.anchor, self._states = self.at(point, temperature), {}

    def roughness(self, point: Floats, temperature: float) -> float:
        """What the multipliers at this temperature leave unproved of the cost of affine pieces."""
        mixed = self.soften(self._values_at(point), 0.0, self.at(point, temperature))
        return float((self.soften(self._values, 0.0).costs - mixed.costs) @ self.weights)

    def undecided(self, point: Floats, temperature: float) -> float:
        """The number of samples that the smoothing spreads over other pieces than their largest."""
        shares = self.at(point, temperature).shares
        runs = (node.run for node in self.pieces.nodes if node.form == Maximum())
        return sum(float((1 - shares[run].max(axis=0)).sum()) for run in runs)

    def foreseen(self, point: Floats, temperature: float, colder: float) -> Floats:
        """The gradient at a colder temperature, along its tangent in the temperature."""
        near, here = (self.gradient(self.at(point, t * temperature), self.weights) for t in (1 - _NUDGE, 1))
        return here + (near - here) * ((1 - colder / temperature) / _NUDGE)

    def lead_counts(self, point: Floats, first: int, shift: int, sparser: float) -> Ints:
        """A histogram of the leads' bits from `first` on. Positive floats are ordered as their bits are."""
        leads = np.fmin(self.leads(self.at(point, 0.0), sparser), np.finfo(np.float32).max).astype(np.float32)
        bins = ((leads.view(np.int32) - first) >> shift).clip(0, _BINS)
        return np.bincount(bins, None, _BINS + 1)

    def evenly(self, share: float) -> Bools:
        return self._draws < share + 50 / self.weights.size  # a small class is not left out

    def stratified(self, share: float, points: Sequence[Floats]) -> Floats:
        """Weights for a pilot that has the most extreme samples at these points, and some of the others."""
        size = self.weights.size
        count, is_extreme = min(int(_EXTREME * share * size) + _LEAST_EXTREME, size), np.zeros(size, bool)
        for point in points:
            is_extreme[np.argpartition(-self.extremity(self.at(point, 0.0)), count - 1)[:count]] = True
        others = self.weights * ~is_extreme
        drawn = others * self.evenly(share)
        return np.asarray(self.weights * is_extreme + drawn * (others.sum() / (drawn.sum() or 1)))

    def unusual(self, usual: Sequence[Floats], are_rare: Sequence[Bools], share: float) -> Bools:
        """The first few samples that differ from the usual value, in each rare column."""
        columns = np.flatnonzero(are_rare[self.block])
        differs = dense(self.data[:, columns]) != usual[self.block][columns]
        is_early = differs.cumsum(axis=0) <= RARE + share * self.weights.size / 10
        return np.asarray((differs & is_early).any(axis=1))

    def by_curvature(self, here: Expansion, share: float) -> Bools:
        return self._draws < self._chances(self.at(here.point, here.temperature), share)

    def kept(self, cut: Cut) -> Bools:
        if cut is not self._cut:
            self._cut, self._settled = cut, self.at(cut.point, 0.0)
            leads = self.leads(self._settled, SPARSER)
            self._kept: Bools = (leads <= cut.lead) & np.isfinite(leads)
            for point in cut.strays:
                self._kept |= self._regrets(point) > 0
            if cut.prices is not None:
                self._kept &= self.priced(cut.prices) > 0
                self._kept[:1] = True  # no block is left empty
            self._folded = self.weights * ~self._kept
        return self._kept

    def _keys(self, cut: Cut) -> Ints:
        """The keys of the kept samples' cells."""
        chosen = np.flatnonzero(self.kept(cut))
        features = [np.rint(self.standing(self._settled.of(chosen), cut.lead, SPARSER) / cut.grain)]
        for point in cut.strays:
            shares = self.at(point, 0.0).shares
            features += [shares[node.run, chosen] > 0 for node in self.pieces.nodes if node.is_kink]
        if self._groups is not None:
            numbers = np.arange(self._groups.shape[0], dtype=float)
            features.append(np.rint(self.priced(numbers) / self.priced(np.ones_like(numbers)))[chosen])
        return hashed(np.vstack([*features, np.full(chosen.size, self.block)]))

    def sketch(self, cut: Cut) -> Ints:
        return np.unique(self._keys(cut))[:SKETCH]

    def cells(self, cut: Cut) -> Cells:
        return Cells({self.block: merged(self._keys(cut), self.rows(Chunk.kept, cut)[1])})

    def _held(self, point: Floats) -> State:
        """The state with each maximum held at the piece that was the largest at the cut."""
        if point is self._cut.point or not self.pieces.has_kinks:
            return self.at(point, 0.0)
        return self.soften(self._values_at(point), 0.0, self._settled)

    def _regrets(self, point: Floats) -> Floats:
        return self.at(point, 0.0).costs - self._held(point).costs

    def folded(self, cut: Cut, point: Floats, bends: bool) -> tuple[float, Floats, Floats]:
        """The cost of the samples that are not kept, its gradient, and its Hessian if that is asked for."""
        self.kept(cut)
        state, weights, hessian = self._held(point), self._folded, np.zeros((point.size, point.size))
        if bends:
            hessian = self.hessian(state, weights)
        return float(state.costs @ weights), self.gradient(state, weights), hessian

    def hidden(self, cut: Cut, point: Floats) -> tuple[float, int]:
        """What folding hides of the cost at this point, and from how many samples.

        The whole cost of the samples in cells is counted in.
        """
        kept = self.kept(cut)
        regrets = self._regrets(point) * self._folded
        in_cells = self.at(point, 0.0).costs @ (self.weights * kept) if cut.grain else 0.0
        return float(regrets.sum() + in_cells), int(np.count_nonzero(regrets > 0))

    def group_means(self, point: Floats, temperature: float) -> Floats:
        return times(self._members.T, self.at(point, temperature).costs)

    def group_near(self, point: Floats, temperature: float, prices: Floats) -> int:
        """The samples within reach of a kink, in the groups that have a price."""
        is_near = self.leads(self.at(point, temperature)) < REACH * temperature
        return int(np.count_nonzero(is_near * self.priced(prices)))

    def group_folded(self, cut: Cut) -> tuple[Floats, Floats]:
        """What the samples that are not kept add to each group's mean, and to its gradient."""
        is_folded = ~self.kept(cut)
        state = replace(self._settled, shares=self._settled.shares * is_folded)
        return times(self._members.T, state.costs * is_folded), self.gradients(state, self._members)

    def group_slopes(self, point: Floats, temperature: float, prices: Floats) -> tuple[Floats, Floats]:
        """The gradient of each group's mean, and the Hessian of their sum at these prices."""
        state, weights = self.at(point, temperature), self.priced(prices)
        is_near = self.leads(state) < 2 * REACH * temperature if temperature else True
        drawn = np.flatnonzero((weights > 0) & is_near)
        hessian = self.pieces.bending_ports.hessian(
            rows_of(self._by_rows, drawn), self.bends(state.of(drawn), weights[drawn])
        )
        return self.gradients(state, self._members), hessian

    def group_model(self, point: Floats, temperature: float, prices: Floats) -> tuple[Floats, ...]:
        return self.group_means(point, temperature), *self.group_slopes(point, temperature, prices)

    def priced(self, prices: Floats) -> Floats:
        """The samples' weights in the sum of the groups' means."""
        return times(self._members, prices)

    def priced_slopes(self, point: Floats, prices: Floats) -> Floats:
        return self.gradient(self.at(point, 0.0), self.priced(prices))

    def by_price(self, prices: Floats, count: int) -> Bools:
        """About this many samples from the whole table, drawn by their weights in that sum."""
        return np.asarray(self._draws * prices.sum() < count * self.priced(prices))

    def unfolded(self, how: Unfolding) -> tuple[Floats, Floats]:
        if how.cut:
            self.kept(how.cut)
        state = self.at(how.point, how.temperature)
        relaxed = self._held(how.point) if how.cut else self.at(*how.nearby) if how.nearby else state
        if how.cut and how.cells:
            (keys, of_cells), shares = how.cells[self.block], relaxed.shares.copy()
            shares[:, self._kept] = of_cells[:, keys.searchsorted(self._keys(how.cut))]
            relaxed = replace(relaxed, shares=shares)
        own, pulls = self.solution(state, relaxed)
        if how.prices is not None:
            pulls = pulls * (self.priced(how.prices) / self.weights)
        if how.places:
            places = how.places[self.block]
            span = slice(*places.searchsorted([self.first, self.first + self.weights.size]))
            for whole, given in ((own, how.locals), (pulls, how.multipliers)):
                if given:
                    whole[:, places[span] - self.first] = given[self.block][:, span]
        return own, pulls

    def rows(self, choose: Callable[..., Bools | Floats], *given: object) -> tuple[int, Rows]:
        marks = choose(self, *given)
        chosen, weights = np.flatnonzero(marks), self.weights if marks.dtype == bool else marks.astype(float)
        groups = None if self._groups is None else self._groups[:, chosen]
        data, weights = self.data[chosen], weights[chosen]
        # The shared cost of a softmax holds the data's mean. A pilot with another mean would be unbounded.
        if marks.dtype != bool and self._ports.margins > 1 and isinstance(data, np.ndarray):
            data = data + (self.weights @ self.data - weights @ data) / weights.sum()
        return self.block, Rows(self.first + chosen, data, weights, groups)
