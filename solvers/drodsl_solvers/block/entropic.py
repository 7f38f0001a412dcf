"""Softplus and the exponential cone, each as an orthant whose rows gain the gradient of an entropy.

Both sets are the points that satisfy one linear inequality for every y >= 0. Taking that y as the dual
point leaves only s y = mu to centre and only signs to keep, and no exponential is ever taken of a row.
"""

import numpy as np

from drodsl.base.arrays import Floats
from drodsl_solvers.block.cones import Aim, Cones, inner

_LEAST = 1e-300  # stands for 0 in a logarithm or a divisor


class Softplus(Cones):
    """sum(exp(-r)) <= 1, which for r = (t - u, t) says softplus(u) <= t.

    With the mass m = sum(y), the conditions are r + log(y / m) = s and s y = mu. Eliminating ds leaves

        (diag((1 + s) / y) - 1 1' / m) dy = target / y - r - log(y / m) - dr

    and the inverse of that matrix is H = diag(e) + e e' / (e . s), where e = y / (1 + s).
    """

    signs = (1,)
    is_curved = True

    def resume(self, rows: Floats, dual: Floats, mu: float, metric: float) -> None:
        self.y = dual + mu * self.emphasis  # about the root of y log(y / dual) = mu
        self.s = mu * self.emphasis / self.y

    def linearize(self, rows: Floats, mu: float) -> None:
        self._implied = rows + self._log_shares()
        self.diagonal = self.y / (1 + self.s)
        self.vectors = (self.diagonal / np.sqrt(inner(self.diagonal, self.s)),)

    def _log_shares(self) -> Floats:
        shares: Floats = np.log(self.y / self.y.sum(axis=0))
        return shares

    def offset(self, aim: Aim) -> Floats:
        self._aim = self._products(aim) / self.y
        return self.stiffness(self._aim - self._implied)

    def follow(self, change: Floats, dual_change: Floats) -> None:
        self.ds, self.dy = self._aim - self.s * (1 + dual_change / self.y), dual_change

    def gap(self, rows: Floats) -> Floats:
        return inner(self.y, rows + self._log_shares())

    def violation(self, rows: Floats) -> Floats:
        excess: Floats = np.logaddexp.reduce(-rows)
        return excess


class Exponential(Cones):
    """b exp(a / b) <= c, as the rows r = (-a, c, b).

    The multipliers are (y_0, y_1, y_2 + psi) with psi = y_0 log(y_0 / y_1) - y_0, which is in the dual cone
    for any y >= 0. With q the gradient of psi, the conditions are s y = mu and

        r_01 + s_2 q = s_01,    r_2 = s_2.

    Eliminating ds leaves M dy_01 = target / y_01 - r_01 - q r_2 - (dr_01 + q dr_2), where M is
    diag(s_01 / y_01) plus s_2 times the Hessian of psi. The last pair is an ordinary inequality.
    """

    signs = (1, 1)
    is_curved = True

    @property
    def multipliers(self) -> Floats:
        y = self.y.copy()
        y[2] += y[0] * (np.log(y[0] / y[1]) - 1)
        return y

    @classmethod
    def leeway(cls, multipliers: Floats) -> tuple[Floats, tuple[Floats, ...]]:
        """y_0 and y_1 move along the boundary, and the third entry within what it has to spare."""
        mass, price = np.maximum(multipliers[:2], _LEAST)
        slope, none = np.log(mass) - np.log(price), np.zeros_like(mass)
        spare = np.maximum(multipliers[2] - mass * (slope - 1), 0)
        first, second = np.stack([mass, none, mass * slope]), np.stack([none, price, -mass])
        return np.stack([none, none, spare]), (first / np.sqrt(mass), second / np.sqrt(price))

    def linearize(self, rows: Floats, mu: float) -> None:
        s, y = self.s, self.y
        ratio = y[0] / y[1]
        self._slope = np.stack([np.log(ratio), -ratio])
        self._implied = rows.copy()
        self._implied[:2] += self._slope * rows[2]
        # M^-1 = f f' + g g', from Cholesky's factor of M.
        share = s[2] / (s[0] + s[2])
        first, second = np.zeros_like(s), np.zeros_like(s)
        first[0] = np.sqrt(y[0] / (s[0] + s[2]))
        second[1] = np.sqrt(y[1] / (s[1] + ratio * share * s[0]))
        second[0] = second[1] * ratio * share
        first[2], second[2] = first[0] * self._slope[0], inner(second[:2], self._slope)
        self.vectors = (first, second)
        self.diagonal = np.zeros_like(s)
        self.diagonal[2] = y[2] / s[2]

    def offset(self, aim: Aim) -> Floats:
        self._aim = self._products(aim) / self.y
        pull = self._aim - self._implied
        offset = self.diagonal * pull
        for vector in self.vectors:
            offset += vector * inner(vector[:2], pull[:2])
        return offset

    def follow(self, change: Floats, dual_change: Floats) -> None:
        self.dy = dual_change.copy()
        self.dy[2] = self.diagonal[2] * (self._aim[2] - self._implied[2] - change[2])
        self.ds = self._aim - self.s * (1 + self.dy / self.y)

    def advance(self, primal: float, dual: float) -> None:
        super().advance(primal, dual)
        # psi has risen above its tangent. What y_2 can spare keeps the multipliers on their straight line.
        y, slope = self.y, self._slope
        rise = y[0] * (np.log(y[0] / y[1]) - 1 - slope[0]) - y[1] * slope[1]
        y[2] -= np.clip(rise, 0, y[2] / 2)

    def violation(self, rows: Floats) -> Floats:
        a, (c, b) = -rows[0], np.maximum(rows[1:], _LEAST)
        by_c = b * np.exp(np.minimum(a / b, 700)) - c
        excess: Floats = np.maximum(np.minimum(by_c, a - b * (np.log(c) - np.log(b))), -rows[1:].min(axis=0))
        return excess
