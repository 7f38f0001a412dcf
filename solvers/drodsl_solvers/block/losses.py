"""Evaluates the samples of a block whose locals have closed forms.

A pass through the nodes gives the locals. The chain rule, in reverse, gives the rows' multipliers.
"""

from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from drodsl.base.arrays import Floats, Ints, Matrix
from drodsl.program.matrices import per_sample, times
from drodsl_solvers.block.forms import (
    Anchored,
    Envelope,
    Form,
    Growth,
    Maximum,
    Perspective,
    Square,
    Wall,
)
from drodsl_solvers.block.pieces import Node, Pieces
from drodsl_solvers.block.ports import Bends

# Only the few largest of all the samples touch a wall, however many there are. So its cost is not weighted.
_STIFFNESS = 1e-3


@dataclass(frozen=True, eq=False)
class State:
    """The samples at one point and temperature."""

    temperature: float
    arguments: Floats  # (arguments, samples), with the inputs put in
    shares: Floats
    values: Floats  # (locals, samples)
    costs: Floats

    def of(self, chosen: Ints) -> "State":
        """Enough of some samples for their derivatives."""
        return replace(
            self, arguments=self.arguments.take(chosen, axis=1), shares=self.shares.take(chosen, axis=1)
        )


class Losses:
    def __init__(self, pieces: Pieces, data: Matrix, weights: Floats) -> None:
        self.pieces, self.data, self.weights = pieces, data, weights
        self.anchor: State | None = None  # if set, the maxima are smoothed around its shares
        self._ports = pieces.template.ports
        self._margin_slopes = pieces.slopes[:, : self._ports.margins]
        self._prices = pieces.prices
        self._is_nested = any(node.inputs or not self._prices[node.local] for node in pieces.nodes)

    def _form(self, node: Node, temperature: float) -> Form:
        if isinstance(node.form, Wall):
            return Wall(_STIFFNESS / self.weights)
        return (
            Anchored(self.anchor.shares[node.run])
            if self.anchor and node.is_kink and temperature
            else node.form
        )

    @cached_property
    def _constants(self) -> Floats:
        constants = self.pieces.template.constants
        return _mixed(
            self.pieces.mixing,
            per_sample(constants, self.data if constants.feature.any() else np.zeros((1, 0))),
        )

    def values(self, shared: Floats) -> Floats:
        """The arguments without their inputs, which are affine in the point."""
        plain, margins = self._ports.split(self.data, shared)
        values = _mixed(self._margin_slopes, margins)
        values += self._constants + (self.pieces.slopes @ plain)[:, None]
        return values

    def divisors(self) -> list[Floats]:
        """The gradient of each b of a perspective that is not constant, in the mean."""
        slopes = (self.pieces.slopes[n.run][2] for n in self.pieces.nodes if isinstance(n.form, Perspective))
        count, nowhere = self._ports.margins, slice(0)  # a b that is shared needs no pass over the data
        parts = ((s, slice(None) if s[:count].any() else nowhere) for s in slopes if s.any())
        shares = self.weights / self.weights.sum()
        return [self._ports.joined(self.data[rows], s, s[:count, None] * shares[rows]) for s, rows in parts]

    def soften(self, values: Floats, temperature: float, settled: State | None = None) -> State:
        """The state with maxima at this temperature, or held at the largest pieces of `settled`."""
        arguments, shares = values.copy() if self._is_nested else values, np.zeros_like(values)
        own = np.zeros((self._prices.size, self.weights.size))
        for node in self.pieces.nodes:
            run = node.run
            for k in node.inputs:
                for row in run.start + np.flatnonzero(self.pieces.couplings[run, k]):
                    arguments[row] += self.pieces.couplings[row, k] * own[k]
            if settled and node.is_kink:
                shares[run] = settled.shares[run]
                own[node.local] = np.einsum("jn,jn->n", shares[run], arguments[run])
            else:
                own[node.local] = self._form(node, temperature).evaluate(
                    arguments[run], node.heat * temperature, shares[run]
                )
        return State(temperature, arguments, shares, own, _mixed(self._prices[None], own)[0])

    def leads(self, state: State, sparser: float = 1.0) -> Floats:
        """How far each sample is from a kink: the least lead of a largest piece over the next.

        The distance from a wall is divided by `sparser`.
        """
        leads = []
        for node in self.pieces.nodes:
            if node.form == Wall():
                leads.append(np.maximum(-state.arguments[node.run].max(axis=0), 0) / sparser)
            elif node.is_kink:
                first, second, *others = state.arguments[node.run]
                for piece in others:
                    first, second = np.maximum(first, second), np.maximum(np.minimum(first, second), piece)
                leads.append(np.abs(first - second) / node.heat)
        return reduce(np.minimum, leads) if leads else np.full(self.weights.size, np.inf)

    def extremity(self, state: State) -> Floats:
        """A figure that rises with a sample's loss, also where the cost is flat or overflows."""
        for node in self.pieces.nodes:
            if isinstance(node.form, Wall | Growth):
                return np.asarray(state.arguments[node.run][1 if isinstance(node.form, Growth) else 0])
        return state.costs

    def standing(self, state: State, lead: float, sparser: float) -> Floats:
        """Rows in which two samples agree if their costs are the same affine function of nearby pieces."""
        rows = []
        for node in self.pieces.nodes:
            own = state.arguments[node.run]
            if node.is_kink:
                behind = own / sparser if node.form == Wall() else (own - own.max(axis=0)) / node.heat
                rows.append(np.maximum(behind, -lead))
            else:
                rows.append(lead * state.shares[node.run])
        return np.vstack(rows)

    def _pulls(self, state: State) -> tuple[Floats, list[Floats]]:
        """The cost's slope in each argument, and in each node's value."""
        pulls, prices = state.shares.copy() if self._is_nested else state.shares, list(self._prices[:, None])
        for node in reversed(self.pieces.nodes if self._is_nested else []):
            pulls[node.run] *= prices[node.local]
            for k in node.inputs:
                prices[k] = prices[k] + _mixed(self.pieces.couplings[None, node.run, k], pulls[node.run])[0]
        return pulls, prices

    def gradient(self, state: State, weights: Floats, absolute: bool = False) -> Floats:
        """Or the sizes of its terms."""
        pulls = self._pulls(state)[0] * weights
        sums, margins = self.pieces.slopes.T @ pulls.sum(axis=1), _mixed(self._margin_slopes.T, pulls)
        # The pieces of a margin cancel, so each sample's are added first.
        sums[: len(margins)] = (np.abs(margins, out=margins) if absolute else margins).sum(axis=1)
        return self._ports.joined(self.data, np.abs(sums) if absolute else sums, margins, absolute)

    @cached_property
    def _by_rows(self) -> Matrix:
        """The data in the order in which a sparse factor reads them. SciPy would copy them each time."""
        return np.ascontiguousarray(self.data) if isinstance(self.data, np.ndarray) else self.data

    def gradients(self, state: State, weights: Matrix) -> Floats:
        """One for each column of weights."""
        slopes = times(self.pieces.slopes.T, self._pulls(state)[0])
        return self._ports.gradients(self._by_rows, weights, slopes)

    def bending(self, state: State) -> Floats:
        """About the size of each sample's Hessian. A form inside another scales it in the margins alone."""
        pieces, prices = self.pieces, self._pulls(state)[1]
        sizes, in_margins = np.zeros((2, state.costs.size))
        gains: dict[int, Floats] = {}  # of the nodes' values, for a unit in the margins
        for node in pieces.nodes:
            shares, direct = state.shares[node.run], np.abs(self._margin_slopes[node.run]).sum(axis=1)
            sizes += (
                own := prices[node.local]
                * self._form(node, state.temperature).bending(
                    state.arguments[node.run], node.heat * state.temperature, shares
                )
            )
            if self._is_nested:
                gain = direct.sum() + sum(pieces.couplings[node.run, k].sum() * gains[k] for k in node.inputs)
                in_margins += own * gain**2
                gains[node.local] = gain if node.inputs else direct @ np.abs(shares)
        return sizes + in_margins * (3 * sizes.sum() / (in_margins.sum() or 1)) if self._is_nested else sizes

    def hessian(self, state: State, weights: Floats) -> Floats:
        return self.pieces.bending_ports.hessian(self.data, self.bends(state, weights))

    def bends(self, state: State, weights: Floats) -> Bends:
        pieces, ports = self.pieces, self.pieces.bending_ports
        first, second = np.nonzero(np.arange(ports.margins)[:, None] <= np.arange(ports.count))
        curvatures, summed = np.zeros((first.size, weights.size)), np.zeros((ports.count, ports.count))
        prices, inputs = self._pulls(state)[1], {k for node in pieces.nodes for k in node.inputs}
        gradients: dict[int, Floats] = {}  # of the nodes' values, in the ports

        def in_ports(node: Node, direction: Floats) -> Floats:
            total = times(pieces.slopes[node.run].T, direction)
            for k in node.inputs:
                total = total + times(pieces.couplings[None, node.run, k], direction) * gradients[k]
            return total

        for node in pieces.nodes:
            shares, scale = state.shares[node.run], weights * prices[node.local]
            if (
                node.form == Maximum()
                and len(shares) > 2
                and state.temperature
                and not (node.inputs or self.anchor)
            ):
                # The covariance of constant slopes takes one product for all the pieces.
                slopes, scale, mean = (
                    pieces.slopes[node.run],
                    scale / (node.heat * state.temperature),
                    in_ports(node, shares),
                )
                squares = times((slopes[:, first] * slopes[:, second]).T, shares)
                curvatures += (squares - mean[first] * mean[second]) * scale
                summed += (slopes.T * (shares @ scale)) @ slopes - (mean * scale) @ mean.T
            else:
                for direction, bend in self._form(node, state.temperature).bends(
                    state.arguments[node.run], node.heat * state.temperature, shares
                ):
                    v, size = in_ports(node, direction), bend * scale
                    curvatures += v[first] * v[second] * size
                    summed += (v * (size if v.shape[1] == size.size else size.sum())) @ v.T
            if node.local in inputs:
                gradients[node.local] = in_ports(node, shares)
        return Bends(np.column_stack([first, second]), curvatures, summed)

    def solution(self, state: State, relaxed: State) -> tuple[Floats, Floats]:
        """The locals at one state, and the families' multipliers at another."""
        pieces, own, (pulls, prices) = self.pieces, state.values.copy(), self._pulls(relaxed)
        for node in pieces.nodes:
            if node.form == Square(is_one_sided=True):
                inner = pieces.couplings[node.run.start + 1].argmax()
                own[inner] = np.maximum(own[inner], 0)
            elif node.hidden and isinstance(node.form, Envelope):
                (free, square), pulls = node.hidden, pulls.copy()
                for each in (state, relaxed):  # the second leaves its pulls, and the first its locals
                    inner = node.form.inner(each.shares[node.run])
                    moved = each.arguments[square.run] + pieces.couplings[square.run, free, None] * inner
                    value = square.form.evaluate(moved, 0.0, pulls[square.run])
                    if each is state:
                        own[free], own[square.local] = inner, value
                pulls[square.run] *= prices[node.local] * pieces.couplings[node.run.start, square.local]
        # The two changes of coordinates cancel exactly. One after the other, they would cost a cone digits.
        return (own / pieces.units[:, None])[: pieces.template.locals], times(
            times(pieces.template.layout.back, -pieces.mixing.T), pulls
        )


def _mixed(factors: Floats, rows: Floats) -> Floats:
    """factors @ rows, which BLAS is slow to find for one row."""
    return factors * rows if len(rows) == 1 else factors @ rows
