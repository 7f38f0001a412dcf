"""Evaluates the samples of a block whose locals have closed forms.

A pass through the nodes gives the locals. The chain rule, in reverse, gives the rows' multipliers.
"""

from dataclasses import dataclass

import numpy as np

from drodsl.base.arrays import Floats, Ints, Matrix
from drodsl.program.matrices import per_sample, times
from drodsl_solvers.block.forms import Envelope, Maximum, Perspective, Square
from drodsl_solvers.block.pieces import Node, Pieces

_NEAR = 0.2  # over this distance, a softplus's curvature changes by about this share at most
_SETTLED = 1e-5  # a maximum whose other pieces have this share in all adds no curvature worth a product


@dataclass(frozen=True, eq=False)
class State:
    """The samples at one point and temperature."""

    temperature: float
    arguments: Floats  # (arguments, samples), with the inputs put in
    shares: Floats
    values: Floats  # (locals, samples)
    costs: Floats

    def of(self, chosen: Ints) -> "State":
        arrays = (array[..., chosen] for array in (self.arguments, self.shares, self.values, self.costs))
        return State(self.temperature, *arrays)


class Losses:
    def __init__(self, pieces: Pieces, data: Matrix, weights: Floats) -> None:
        self.pieces, self.data, self.weights = pieces, data, weights
        self._ports, constants = pieces.template.ports, pieces.template.constants
        varying = data if constants.feature.any() else data[:1]
        self._constants = times(pieces.mixing, per_sample(constants, varying))
        self._prices = pieces.template.cost / pieces.units
        self._is_nested = any(node.inputs or not self._prices[node.local] for node in pieces.nodes)

    def values(self, shared: Floats) -> Floats:
        """The arguments without their inputs, which are affine in the point."""
        ports = np.empty((self._ports.count, self.weights.size))
        self._ports.values(self.data, shared, ports)
        values = times(self.pieces.slopes, ports)
        values += self._constants
        return values

    def divisors(self) -> list[Floats]:
        """The gradient of each b of a perspective that is not constant, in the mean."""
        slopes = (self.pieces.slopes[n.run][2] for n in self.pieces.nodes if isinstance(n.form, Perspective))
        shares = self.weights / self.weights.sum()
        return [self._ports.gradient(self.data, shares, np.outer(s, shares > 0)) for s in slopes if s.any()]

    def soften(self, values: Floats, temperature: float, settled: State | None = None) -> State:
        """With the maxima at this temperature, or held at the pieces that were the largest in `settled`."""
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
                own[node.local] = node.form.evaluate(arguments[run], temperature, shares[run])
        return State(temperature, arguments, shares, own, times(self._prices[None], own)[0])

    def leads(self, state: State) -> Floats:
        """How far each sample is from a kink: the least lead of a largest piece over the next."""
        least = np.full(self.weights.size, np.inf)
        for node in self.pieces.nodes:
            if node.is_kink:
                first, *others = state.arguments[node.run]
                second = np.full_like(least, -np.inf)
                for piece in others:
                    first, second = np.maximum(first, piece), np.maximum(second, np.minimum(first, piece))
                least = np.minimum(least, first - second)
        return least

    def _pulls(self, state: State) -> tuple[Floats, list[Floats]]:
        """The cost's slope in each argument, and in each node's value."""
        pulls, prices = state.shares.copy() if self._is_nested else state.shares, list(self._prices[:, None])
        for node in reversed(self.pieces.nodes if self._is_nested else []):
            pulls[node.run] *= prices[node.local]
            for k in node.inputs:
                prices[k] = prices[k] + times(self.pieces.couplings[None, node.run, k], pulls[node.run])[0]
        return pulls, prices

    def gradient(self, state: State, weights: Floats) -> Floats:
        return self._ports.gradient(self.data, weights, times(self.pieces.slopes.T, self._pulls(state)[0]))

    def gradients(self, state: State, sums: Matrix) -> Floats:
        """One for each row of weights."""
        return self._ports.gradients(self.data, sums, times(self.pieces.slopes.T, self._pulls(state)[0]))

    def hessian(self, state: State, weights: Floats) -> Floats:
        pieces, ports, data = self.pieces, self.pieces.bending_ports, self.data
        if all(isinstance(node.form, Maximum) for node in pieces.nodes):
            runs = [node.run for node in pieces.nodes if node.is_curved or state.temperature]
            is_bent = np.any([state.shares[run].max(axis=0) < 1 - _SETTLED for run in runs], axis=0)
            if is_bent.mean() < 0.6:
                bent = np.flatnonzero(is_bent)
                data, state, weights = data[bent], state.of(bent), weights[bent]
        first, second = np.triu_indices(ports.margins, m=ports.count)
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
            if node.is_kink and len(shares) > 2 and state.temperature and not node.inputs:
                # The covariance of constant slopes takes one product for all the pieces.
                slopes, scale, mean = (
                    pieces.slopes[node.run],
                    scale / state.temperature,
                    in_ports(node, shares),
                )
                squares = times((slopes[:, first] * slopes[:, second]).T, shares)
                curvatures += (squares - mean[first] * mean[second]) * scale
                summed += (slopes.T * (shares @ scale)) @ slopes - (mean * scale) @ mean.T
            else:
                for direction, bend in node.form.bends(state.arguments[node.run], state.temperature, shares):
                    v, size = in_ports(node, direction), bend * scale
                    curvatures += v[first] * v[second] * size
                    summed += (v * (size if v.shape[1] == size.size else size.sum())) @ v.T
            if node.local in inputs:
                gradients[node.local] = in_ports(node, shares)
        return ports.hessian(data, np.column_stack([first, second]), curvatures, summed)

    def bends_alike(self, state: State, other: State) -> bool:
        """Whether each softplus term bends about the same at both, and the other forms do in all."""
        for node in self.pieces.nodes:
            if isinstance(node.form, Maximum) and node.is_curved:
                moves = np.diff(state.arguments[node.run] - other.arguments[node.run], axis=0)
                if np.abs(moves).max() > _NEAR * node.form.fixed:
                    return False
            elif node.is_curved:
                new, old = (
                    next(node.form.bends(s.arguments[node.run], 0.0, s.shares[node.run]))[1]
                    for s in (state, other)
                )
                if np.abs(new - old).sum() > _NEAR**2 * old.sum():
                    return False
        return True

    def solution(self, state: State, relaxed: State) -> tuple[Floats, Floats]:
        """The locals at one state, and the families' multipliers at another."""
        pieces, own, (pulls, prices) = self.pieces, state.values.copy(), self._pulls(relaxed)
        for node in pieces.nodes:
            if node.form == Square(is_one_sided=True):
                inner = pieces.couplings[node.run.start + 1].argmax()
                own[inner] = np.maximum(own[inner], 0)
            elif node.hidden and isinstance(node.form, Envelope):
                (free, square), pulls = node.hidden, pulls.copy()
                own[free] = node.form.inner(state.shares[node.run])
                arguments = state.arguments[square.run] + pieces.couplings[square.run, free, None] * own[free]
                own[square.local] = square.form.evaluate(arguments, 0.0, pulls[square.run])
                pulls[square.run] *= prices[node.local] * pieces.couplings[node.run.start, square.local]
        # The two changes of coordinates cancel exactly. One after the other, they would cost a cone digits.
        return own / pieces.units[:, None], times(times(pieces.template.layout.back, -pieces.mixing.T), pulls)
