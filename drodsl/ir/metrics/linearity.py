"""Proves that a formula is linear in TP for fixed PP and AP, or says why it is not.

With TN, FP and FN substituted, the formula is a ratio of polynomials with exact coefficients in TP, PP,
AP, ALL and symbols that stand for functions free of TP. It is linear if dividing the polynomials in TP
leaves no remainder and a quotient of degree at most 1. No step looks at values, so the proof holds for
every number of rows.
"""

from __future__ import annotations

import math
from collections import defaultdict
from fractions import Fraction
from functools import reduce
from typing import NamedTuple, TypeAlias

from drodsl.base import limits
from drodsl.base.diagnostics import DroError, error
from drodsl.ir.metrics.formula import COUNTS, Formula

# A monomial lists its symbols in order, with repeats. Symbol 0 is TP.
Polynomial: TypeAlias = dict[tuple[int, ...], Fraction]

_ONE: Polynomial = {(): Fraction(1)}
_CELLS = ("TP", "TN", "FP", "FN")
_HIGHEST_POWER = 12
_HELP = (
    "TN, FP and FN all move with TP, so divide only by PP, PN, AP, AN and ALL, and apply functions only to "
    "those; Jaccard's TP / (TP + FP + FN) is f1 / (2 - f1), so `f1` ranks predictions as it does"
)


class _Ratio(NamedTuple):
    above: Polynomial
    below: Polynomial = _ONE


def require_linear(formula: Formula, name: str) -> None:
    _Prover(formula, name).prove()


def _sum(first: Polynomial, second: Polynomial, sign: int = 1) -> Polynomial:
    total = {term: first.get(term, 0) + sign * second.get(term, Fraction(0)) for term in first | second}
    return {term: value for term, value in total.items() if value}


def _degree(polynomial: Polynomial) -> int:
    return max((term.count(0) for term in polynomial), default=-1)


def _leading(polynomial: Polynomial, power: int = 0) -> Polynomial:
    """The coefficient of the highest power of TP, times TP^power."""
    top = _degree(polynomial)
    return {(0,) * power + term[top:]: value for term, value in polynomial.items() if term.count(0) == top}


def _count(name: str) -> Polynomial:
    return {(symbol,): Fraction(multiple) for symbol, multiple in enumerate(COUNTS[name]) if multiple}


class _Prover:
    def __init__(self, formula: Formula, name: str) -> None:
        self.formula, self.name = formula, name
        self._symbols: dict[Formula, int] = {}
        self._work = 0
        self._moving_divisor: Formula | None = None

    def prove(self) -> None:
        degree = self._degree_in_hits(self._ratio(self.formula))
        if degree is None:
            reason = "it divides by something that changes with TP"
            raise self._refusal(reason, self._moving_divisor or self.formula)
        if degree > 1:
            raise self._refusal(f"it has degree {degree} in TP", self.formula)

    def _refusal(self, reason: str, place: Formula) -> DroError:
        message = f"`{self.name}` is not linear in TP for fixed PP and AP: {reason}"
        return error("metric", message, place.span, help=_HELP)

    def _product(self, first: Polynomial, second: Polynomial) -> Polynomial:
        self._work += sum(1 + len(term) for term in first) * len(second)
        self._work += sum(map(len, second)) * len(first)
        if self._work > limits.METRIC_PROOF_STEPS:
            message = (
                f"proving `{self.name}` linear in TP takes more than {limits.METRIC_PROOF_STEPS:,} steps"
            )
            raise error("limit", message, self.formula.span, help="write it with fewer products and powers")
        total: Polynomial = defaultdict(Fraction)
        for one, left in first.items():
            for other, right in second.items():
                total[tuple(sorted(one + other))] += left * right
        return {term: value for term, value in total.items() if value}

    def _degree_in_hits(self, ratio: _Ratio) -> int | None:
        """The degree of the ratio as a polynomial in TP, if it is one. This is pseudo-division."""
        rest, lead = ratio.above, _leading(ratio.below)
        while _degree(ratio.below) and (excess := _degree(rest) - _degree(ratio.below)) >= 0:
            rest = _sum(self._product(lead, rest), self._product(_leading(rest, excess), ratio.below), -1)
        if rest and _degree(ratio.below):
            return None
        return max(_degree(ratio.above) - _degree(ratio.below), 0)

    def _symbol(self, formula: Formula) -> Polynomial:
        return {(self._symbols.setdefault(formula, 4 + len(self._symbols)),): Fraction(1)}

    def _ratio(self, formula: Formula) -> _Ratio:
        operation = formula.operation
        if operation in COUNTS:
            return _Ratio(_count(operation))
        if not operation:
            if math.isnan(formula.number):
                return _Ratio(self._symbol(formula))
            return _Ratio({(): Fraction(repr(formula.number))} if formula.number else {})
        first, *others = parts = [self._ratio(arg) for arg in formula.args]
        if operation in ("+", "-"):
            sign, second = 1 if operation == "+" else -1, others[0]
            if first.below == second.below:
                return _Ratio(_sum(first.above, second.above, sign), first.below)
            crossed = self._product(first.above, second.below), self._product(second.above, first.below)
            return _Ratio(_sum(*crossed, sign), self._product(first.below, second.below))
        if operation in ("*", "/"):
            return self._times(
                first, others[0] if operation == "*" else self._inverse(others[0], formula.args[1])
            )
        exponent = 0.5 if operation == "sqrt" else _exponent(formula)
        if exponent is not None and exponent.is_integer() and abs(exponent) <= _HIGHEST_POWER:
            base = first if exponent >= 0 else self._inverse(first, formula.args[0])
            return reduce(self._times, [base] * int(abs(exponent)), _Ratio(_ONE))
        if all(self._degree_in_hits(part) == 0 for part in parts):
            return _Ratio(self._symbol(formula))
        if exponent == 0.5:  # a count is never negative, so sqrt(c TP^2) is sqrt(c) TP
            for cell in map(_count, _CELLS):
                if self._degree_in_hits(self._times(first, _Ratio(_ONE, self._product(cell, cell)))) == 0:
                    return _Ratio(self._product(cell, self._symbol(formula)))
        what = "this power" if operation == "^" else f"`{operation}`"
        raise self._refusal(f"it takes {what} of something that changes with TP", formula)

    def _times(self, first: _Ratio, second: _Ratio) -> _Ratio:
        return _Ratio(self._product(first.above, second.above), self._product(first.below, second.below))

    def _inverse(self, ratio: _Ratio, divisor: Formula) -> _Ratio:
        if not ratio.above:
            raise error("metric", f"`{self.name}` divides by something that is always 0", divisor.span)
        if _degree(ratio.above) > 0:
            self._moving_divisor = self._moving_divisor or divisor
        return _Ratio(ratio.below, ratio.above)


def _exponent(formula: Formula) -> float | None:
    return formula.args[1].number if formula.operation == "^" and not formula.args[1].operation else None
