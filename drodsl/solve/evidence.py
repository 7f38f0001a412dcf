"""What all the attempts at one model have shown: points that are feasible, and a proven lower bound."""

import math
from collections.abc import Iterable
from itertools import chain

from drodsl.base.tolerances import EPSILON, GAP, GAP_FLOOR, GAP_FLOOR_CAP, ROUND_OFF
from drodsl.compile.assemble import Compiled
from drodsl.program.duality import Proof
from drodsl.solve.candidate import Candidate


class Evidence:
    def __init__(self) -> None:
        self.points: list[Candidate] = []
        self.lower = -math.inf
        self.cleared_by: set[str] = set()  # the solvers that have tried a chance constraint with a clearance
        self._proof: tuple[Compiled, Proof] | None = None

    def admit(self, candidate: Candidate) -> Candidate:
        """The candidate, or a repair of it if it breaks a constraint. Only one without a fault is kept."""
        found = next((each for each in chain([candidate], candidate.variants()) if not each.fault), None)
        if found is not None:
            self.points.append(found)
        return found or candidate

    def raise_bound(self, candidate: Candidate, proofs: Iterable[Proof]) -> None:
        """Takes proofs about the candidate's scaled program, until one is enough for it."""
        for proof in proofs:
            value = proof.value / candidate.compiled.scaled.objective_factor
            if candidate.upper == 0 and abs(value) <= GAP * GAP_FLOOR_CAP:
                value *= abs(proof.value) > ROUND_OFF * proof.terms  # it is 0 but for round-off
            if value >= self.lower:
                self.lower, self._proof = value, (candidate.compiled, proof)
            if candidate.fault or value >= candidate.upper or is_sharp(candidate, self.lower):
                break

    def certify(self, candidate: Candidate) -> None:
        """Gives the candidate the bound's multipliers, if they belong to its program."""
        if self._proof is not None and self._proof[0].scaled.original is candidate.compiled.scaled.original:
            candidate.multipliers = self._proof[0].scaled.original_multipliers(self._proof[1].multipliers)

    def contradiction(self, lower: float) -> Candidate | None:
        """A feasible point that is worth less than the bound allows.

        One that uses a constraint's tolerance does not count, since its gain may come from just that. Nor
        does a gain within the round-off of the rows that the proof adds up.
        """
        round_off = 0.0
        if self._proof is not None:
            compiled, proof = self._proof
            round_off = min(ROUND_OFF * proof.terms / compiled.scaled.objective_factor, GAP * GAP_FLOOR_CAP)
        beaten = (p for p in self.points if is_below(p, lower) and lower - p.upper > round_off)
        return next((point for point in beaten if not point.slight_violation), None)


def is_below(candidate: Candidate, lower: float) -> bool:
    """Whether the candidate's value lies below a bound, by more than the tolerance and than round-off."""
    return (
        candidate.upper < lower
        and candidate.distance(candidate.upper, lower) > GAP
        and lower - candidate.upper > EPSILON * candidate.terms
    )


def is_sharp(candidate: Candidate, lower: float) -> bool:
    """Whether the gap is closed with no help from its floor, or both bounds are far within that of zero."""
    upper = candidate.upper
    return abs(upper - lower) <= GAP * abs(upper) or (
        lower > -math.inf and max(abs(upper), abs(lower)) <= GAP * GAP_FLOOR * candidate.gap_floor
    )


def closest(candidate: Candidate, lower: float) -> Candidate:
    """Of a feasible candidate and its feasible variants, the one whose value is closest to the bound."""
    best = candidate
    for variant in candidate.variants() if lower > -math.inf else ():
        if not variant.fault and abs(variant.upper - lower) < abs(best.upper - lower):
            best = variant
        if is_sharp(best, lower):
            break
    return best
