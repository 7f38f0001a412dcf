"""A sparse L D L' factor of every sample's Newton matrix at once.

The pattern is the same for all samples, so each entry is one row of numbers, and each front is a few array
operations. What is left on the ports is the sample's Schur complement.
"""

from collections.abc import Sequence

import numpy as np

from drodsl.base.arrays import Floats
from drodsl.base.tolerances import EPSILON, LEAST_DIVISOR
from drodsl.program.matrices import times
from drodsl_solvers.block.cones import Cones
from drodsl_solvers.block.plan import Plan
from drodsl_solvers.block.ports import Bends


class Factor:
    def __init__(
        self,
        plan: Plan,
        cones: Sequence[Cones],
        coefficients: Floats,
        weights: Floats,
        spans: Sequence[slice],
        proximal: float,
    ) -> None:
        """`coefficients` are the entries of A that vary by sample. Each span of samples has its own ports."""
        self._plan = plan
        # These become 1 / D and L.
        self._entries = entries = np.repeat(plan.initial[:, None], weights.size, axis=1)
        if cones:
            self._assemble(cones, coefficients)
        ports, pairs = plan.template.ports, plan.pattern.pairs
        sums = [(span, np.zeros((ports.count, ports.count))) for span in spans]
        is_whole = False
        for front in plan.pattern.fronts:
            if front.phase and not is_whole:
                # The short terms are all in. A pivot that cancels must stay above its own round-off.
                entries[plan.local_pivots] *= 1 + 8 * EPSILON
                is_whole = True
            pivots, columns = entries[front.pivots], entries[front.columns]
            # A pivot's sign is known, so another is round-off. The floor on a local's is a proximal term.
            floor = proximal if front.phase % 2 else EPSILON / 2
            np.divide(plan.signs[front.nodes, None], np.abs(pivots) + floor, out=pivots)
            scaled = pivots.take(front.owners, axis=0)
            scaled *= columns
            front.update.subtract(entries, scaled, columns)
            for run in front.outer:
                where = front.others[run] - plan.signs.size
                for span, summed in sums:
                    summed[np.ix_(where, where)] -= (scaled[run, span] * weights[span]) @ columns[run, span].T
            columns[:] = scaled
        between, (first, second) = entries[len(entries) - len(pairs) :], pairs.T
        for span, summed in sums:
            totals = between[:, span] @ weights[span]
            summed[first, second] += totals
            summed[second, first] += totals * (first != second)
        coupled = int(np.searchsorted(first, ports.margins))
        self.schur = [
            Bends(pairs[:coupled], between[:coupled, span] * weights[span], summed) for span, summed in sums
        ]

    def _assemble(self, cones: Sequence[Cones], coefficients: Floats) -> None:
        plan, entries, samples = self._plan, self._entries, coefficients.shape[1]
        diagonal = np.concatenate([cone.diagonal.reshape(-1, samples) for cone in cones])
        entries[plan.assembled] = times(plan.assembly, diagonal)
        if not plan.terms:
            return
        parts = (vector.reshape(-1, samples) for cone in cones for vector in cone.vectors)
        vectors = np.concatenate([np.ones((1, samples)), *parts])
        columns = times(plan.from_fixed, vectors)
        source, entry = plan.varying_sources
        if source.size:
            columns += times(plan.from_varying, vectors[source] * coefficients[entry])
        entries[plan.columns] = columns
        entries[plan.term_pivots[: plan.term_rows.size]] = -1 / np.maximum(
            diagonal[plan.term_rows], LEAST_DIVISOR
        )
        self._long_vectors = vectors[plan.long_members[2]]
        self._long_pivots = entries[plan.term_pivots[plan.long_terms]]

    def forward(self, right_side: Floats, long_side: Floats | float) -> Floats:
        """Eliminates from the right-hand sides of the nodes and long terms. The ports come last."""
        plan, work = self._plan, right_side
        if plan.terms:
            work = np.concatenate([np.zeros((plan.terms, work.shape[1])), work])
            work[plan.long_terms] = long_side
        for front in plan.pattern.fronts:
            if front.phase:  # short terms have no right-hand side, and their forces are not needed
                front.forward.subtract(work, self._entries[front.columns], work)
        return work

    def backward(self, work: Floats) -> Floats:
        """Completes the solution, once the ports' part of `work` has been replaced by theirs."""
        for front in reversed(self._plan.pattern.fronts):
            if front.phase:
                work[front.nodes] *= self._entries[front.pivots]
                front.backward.subtract(work, self._entries[front.columns], work)
        return work[self._plan.terms :]

    def reconcile(self, change: Floats, forces: Floats) -> tuple[Floats, Floats]:
        """The residuals of the long terms' equations, and what their forces as solved add to H change.

        Recomputing a force as d e . dx would multiply the round-off in dx by d, which grows without bound.
        """
        plan = self._plan
        rows, terms, _ = plan.long_members
        mismatch = times(plan.into_long_terms, self._long_vectors * change[rows]) + self._long_pivots * forces
        return mismatch, times(
            plan.from_long_terms, self._long_vectors * (mismatch / self._long_pivots)[terms]
        )
