"""Blocks whose locals have a closed form, so that a sample is just a convex function of its ports.

Where a local only bounds some affine pieces from above, its cost is their maximum. Where it only bounds
a softplus, its cost is T log sum exp(piece / T) of two pieces, for a fixed temperature T. The maximum is
the limit T = 0 of the same function, and in both cases the multipliers are the shares softmax(piece / T).
"""

from dataclasses import dataclass

import numpy as np

from drodsl.base.arrays import Bools, Floats, Ints, Matrix, dense
from drodsl.program.matrices import per_sample, times
from drodsl_solvers.block.cones import Nonnegative
from drodsl_solvers.block.entropic import Softplus
from drodsl_solvers.block.plan import Plan
from drodsl_solvers.block.ports import Ports
from drodsl_solvers.block.structure import Template

_MOST_LOCALS = 8  # with more, nearly every sample is close to some kink
_NEAR = 0.2  # over this distance, a softplus's curvature changes by about this share at most


@dataclass(frozen=True, eq=False)
class Pieces:
    """Piece j is slopes[j] . ports - factors[j] h[rows[j]]. Each local's pieces are one run."""

    template: Template
    bending_ports: Ports
    rows: Ints
    factors: Floats
    slopes: Floats
    runs: list[tuple[slice, float]]  # with the fixed temperature, or 0


def find_pieces(plan: Plan) -> Pieces | None:
    template = plan.template
    if plan.varying.size or template.links.row.size or not 0 < template.locals <= _MOST_LOCALS:
        return None
    own, ports = np.hsplit(dense(plan.fixed), [template.locals])
    if (own < 0).any() or ((own > 0).sum(axis=1) != 1).any() or (template.cost <= 0).any():
        return None
    local = own.argmax(axis=1)
    factors, counts = template.cost[local] / own.max(axis=1), np.bincount(local, minlength=template.locals)
    temperatures = np.zeros(template.locals)
    for run in template.layout.runs:
        if run.kind is Softplus:
            first, second = np.arange(run.start, run.rows.stop).reshape(2, -1)
            if (own[first] != own[second]).any() or (counts[local[first]] != 2).any():
                return None
            temperatures[local[first]] = factors[first]
        elif run.kind is not Nonnegative:
            return None
    if not counts.all():
        return None
    rows, ends = np.argsort(local, kind="stable"), np.cumsum(counts)
    runs = [(slice(end - n, end), float(t)) for end, n, t in zip(ends, counts, temperatures, strict=True)]
    return Pieces(template, plan.bending_ports, rows, factors[rows], -(factors[:, None] * ports)[rows], runs)


class Losses:
    """Some samples of such a block. Values and shares of pieces have the shape (pieces, samples)."""

    def __init__(self, pieces: Pieces, data: Matrix, weights: Floats) -> None:
        self.pieces, self.data, self.weights = pieces, data, weights
        self._ports, constants = pieces.template.ports, pieces.template.constants
        varying = data if constants.feature.any() else data[:1]
        self._constants = -pieces.factors[:, None] * per_sample(constants, varying)[pieces.rows]

    def values(self, shared: Floats) -> Floats:
        ports = np.empty((self._ports.count, self.weights.size))
        self._ports.values(self.data, shared, ports)
        return times(self.pieces.slopes, ports) + self._constants

    def soften(self, values: Floats, temperature: float) -> tuple[Floats, Floats]:
        """Each local's cost and the shares, with the maxima at this temperature. At 0 ties share equally."""
        costs, shares = np.empty((len(self.pieces.runs), self.weights.size)), np.empty_like(values)
        for cost, (run, fixed) in zip(costs, self.pieces.runs, strict=True):
            heat, share = fixed or temperature, shares[run]
            values[run].max(axis=0, out=cost)
            if heat:
                np.exp(np.maximum((values[run] - cost) * (1 / heat), -60), out=share)
            else:
                share[:] = values[run] == cost
            total = share.sum(axis=0)
            share /= total
            if heat:
                cost += heat * np.log(total)
        return costs, shares

    def leads(self, values: Floats) -> Floats:
        """How far each sample is from a kink: the least lead of a largest piece over the next."""
        least = np.full(self.weights.size, np.inf)
        for run, fixed in self.pieces.runs:
            if not fixed:
                first, second = values[run.start], np.full_like(least, -np.inf)
                for piece in values[run][1:]:
                    first, second = np.maximum(first, piece), np.maximum(second, np.minimum(first, piece))
                least = np.minimum(least, first - second)
        return least

    def gradient(self, shares: Floats, weights: Floats) -> Floats:
        return self._ports.gradient(self.data, weights, times(self.pieces.slopes.T, shares))

    def hessian(self, shares: Floats, weights: Floats, temperature: float) -> Floats:
        """In the ports it is the covariance of the slopes under the shares, over the temperature."""
        ports, data = self.pieces.bending_ports, self.data
        runs = [(run, fixed or temperature) for run, fixed in self.pieces.runs if fixed or temperature]
        is_bent: Bools = np.any([shares[run].max(axis=0) < 1 - 1e-5 for run, _ in runs], axis=0)
        if is_bent.mean() < 0.6:
            bent = np.flatnonzero(is_bent)
            data, shares, weights = data[bent], shares[:, bent], weights[bent]
        first, second = np.triu_indices(ports.margins, m=ports.count)
        curvatures, summed = np.zeros((first.size, weights.size)), np.zeros((ports.count, ports.count))
        for run, heat in runs:
            slopes, scale = self.pieces.slopes[run], weights / heat
            mean = times(slopes.T, shares[run])
            squares = times((slopes[:, first] * slopes[:, second]).T, shares[run])
            curvatures += (squares - mean[first] * mean[second]) * scale
            summed += (slopes.T * (shares[run] @ scale)) @ slopes - (mean * scale) @ mean.T
        return ports.hessian(data, np.column_stack([first, second]), curvatures, summed)

    def bends_alike(self, values: Floats, others: Floats) -> bool:
        """Whether each softplus term has about the same curvature at both."""
        moves = (
            (np.diff(values[run] - others[run], axis=0), fixed) for run, fixed in self.pieces.runs if fixed
        )
        return all(np.abs(move).max() <= _NEAR * fixed for move, fixed in moves)

    def solution(self, costs: Floats, shares: Floats) -> tuple[Floats, Floats]:
        """The locals and the rows' multipliers."""
        multipliers = np.empty_like(shares)
        multipliers[self.pieces.rows] = shares * self.pieces.factors[:, None]
        return costs / self.pieces.template.cost[:, None], multipliers
