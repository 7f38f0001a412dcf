"""sup over a box of loss(x) - price * |x - x_i|_1, which splits by coordinate."""

import numpy as np

from drodsl.base.arrays import Bools, Floats
from drodsl.ir.sets import Norm
from drodsl.verify.branches import Branching, Maximum


class BoxBound:
    def __init__(self, lower: Floats, upper: Floats, norm: Norm) -> None:
        self.lower, self.upper = lower, upper
        self.rates = (np.ones(lower.size) if norm.factor is None else norm.factor)[:, None]

    def least_price(self, loss: Branching) -> float:
        """The least price with a finite supremum: it must cover each slope towards an open side."""
        low, high = loss.slope_range()
        rises, falls = (high / self.rates)[np.isinf(self.upper)], (-low / self.rates)[np.isinf(self.lower)]
        return float(max(rises.max(initial=0), falls.max(initial=0)))

    def __call__(self, loss: Branching, points: Floats, price: float) -> Floats:
        above = np.where(np.isinf(self.upper), 0, np.maximum(self.upper - points, 0)).T
        below = np.where(np.isinf(self.lower), 0, np.maximum(points - self.lower, 0)).T

        def gain(slope: Floats, among: Bools) -> Floats:
            slope, transport_cost = slope[among], price * self.rates[among]
            gains = (
                np.maximum(slope - transport_cost, 0) * above[among]
                + np.maximum(-slope - transport_cost, 0) * below[among]
            )
            result: Floats = gains.sum(axis=0)
            return result

        total, untouched = loss.value, np.ones(len(self.rates), dtype=bool)
        for touched, maxima in self._independent_maxima(loss):
            part = Branching(np.zeros(1), loss.slope, maxima)
            tops = [value + gain(slope, touched) for value, slope in part.pieces()]
            total, untouched = total + np.max(np.broadcast_arrays(*tops), axis=0), untouched & ~touched
        return total + gain(loss.slope, untouched)

    def _independent_maxima(self, loss: Branching) -> list[tuple[Bools, list[Maximum]]]:
        """The maxima in groups that share no coordinate, with the coordinates of each."""
        groups: list[tuple[Bools, list[Maximum]]] = []
        for maximum in loss.maxima:
            low, high = Branching(np.zeros(1), np.zeros((len(self.rates), 1)), [maximum]).slope_range()
            touched, maxima = np.asarray((low != 0).any(axis=1) | (high != 0).any(axis=1)), [maximum]
            apart = []
            for coordinates, others in groups:
                if (coordinates & touched).any():
                    touched, maxima = touched | coordinates, maxima + others
                else:
                    apart.append((coordinates, others))
            groups = [*apart, (touched, maxima)]
        return groups
