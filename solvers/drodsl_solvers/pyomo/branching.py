"""Plain branch and bound over switches: binaries that cost nothing, turn rows on or off, and are counted.

A limit on holdings has them, and so has a chance constraint. Cuts add little to such a relaxation, and a node
of HiGHS's own search costs about three times its linear program. So HiGHS only presolves, and solves those.
"""

import heapq
from dataclasses import replace
from typing import Any, NamedTuple

import highspy
import numpy as np

from drodsl.base.arrays import Floats
from drodsl.base.tolerances import SOLVER_FEASIBILITY, SOLVER_GAP
from drodsl.base.watch import Watch
from drodsl.program.solver import Status
from drodsl_solvers.pyomo.highs import FOR_ROUNDS, HighsEngine
from drodsl_solvers.pyomo.problem import Answer, Problem

_MOST_SWITCHES, _MOST_NONZEROS = 64, 50_000  # from measurements
_NODES = 20_000  # after these, HiGHS's own search starts from the best point
_LEAST_RATE = 0.3  # of the mean rate, so that a branch with no gain does not hide the other's
_PRUNED = ("kInfeasible", "kObjectiveBound")


def has_switches(problem: Problem) -> bool:
    """Whether all integers are switches, each in at most one count, and the search is small."""
    columns, matrix, whole = problem.columns, problem.rows.matrix, problem.columns.integer
    if not 0 < whole.sum() <= _MOST_SWITCHES or matrix.nnz > _MOST_NONZEROS:
        return False
    if columns.cost[whole].any() or (columns.upper[whole] > columns.lower[whole] + 1).any():
        return False
    counts = matrix[np.diff(matrix[:, whole].indptr) > 1]
    return bool(whole[counts.indices].all() and np.bincount(counts.indices).max(initial=0) <= 1)


class _Node(NamedTuple):
    bound: float
    number: int  # breaks ties
    lower: Floats
    upper: Floats
    basis: Any = None  # its parent's
    branch: tuple[int, int, float] | None = None  # down (0) or up (1), on which integer, and how far


class _Tree:
    """A search that dives up the branches, and then takes the open node with the least bound."""

    def __init__(self, program: Any, options: Any, best: float) -> None:
        self._highs: Any = highspy.Highs()
        self._highs.passOptions(options)
        for name, value in (FOR_ROUNDS | {"time_limit": np.inf, "objective_bound": best}).items():
            self._highs.setOptionValue(name, value)
        is_whole = [kind == highspy.HighsVarType.kInteger for kind in program.integrality_]
        self._whole, program.integrality_ = np.flatnonzero(is_whole).astype(np.int32), []
        self._highs.passModel(program)
        lower, upper = (np.array(side)[self._whole] for side in (program.col_lower_, program.col_upper_))
        self.open = [_Node(-np.inf, 0, lower, upper)]
        # Pseudo-costs: the rise of the bound for each unit that an integer was pushed down or up.
        self._rises, self._counts = np.zeros((2, 2, self._whole.size))
        self._gap, self._least_closed, self.best = options.mip_abs_gap, np.inf, best
        self.solution: Any = None
        self.nodes = self.iterations = 0

    @property
    def bound(self) -> float:
        return min(self.best, self._least_closed, self.open[0].bound if self.open else np.inf)

    def grow(self, watch: Watch) -> None:
        """Stops when no node is open, at a limit, or at a node that the simplex method cannot settle."""
        while self.open and self.nodes < _NODES and watch.remaining:
            node: _Node | None = heapq.heappop(self.open)
            while node is not None and not self._closes(node.bound):
                if node.basis is not None:
                    self._highs.setBasis(node.basis)
                ending = self._relax(node) if watch.remaining else "kTimeLimit"
                if ending not in ("kOptimal", *_PRUNED):
                    heapq.heappush(self.open, node)
                    return
                value = self._highs.getObjectiveValue() if ending == "kOptimal" else self.best
                if node.branch is not None and np.isfinite(value):
                    side, k, distance = node.branch
                    self._rises[side, k] += max(value - node.bound, 0) / distance
                    self._counts[side, k] += 1
                node = None if self._closes(value) else self._branch(node, value)
            if watch.should_stop(f"{self.nodes} nodes, {len(self.open)} open" if watch.is_due() else None):
                return

    def _closes(self, bound: float) -> bool:
        """Whether nothing above that bound is worth finding. The whole's bound then allows for it."""
        slack = max(self._gap, SOLVER_GAP * abs(self.best)) if np.isfinite(self.best) else 0
        if is_closed := bound >= self.best - slack:
            self._least_closed = min(self._least_closed, bound)
        return bool(is_closed)

    def _relax(self, node: _Node) -> str:
        self._highs.changeColsBounds(self._whole.size, self._whole, node.lower, node.upper)
        self._highs.run()
        self.nodes += 1
        self.iterations += self._highs.getInfoValue("simplex_iteration_count")[1]
        return str(self._highs.getModelStatus().name)

    def _branch(self, node: _Node, value: float) -> _Node | None:
        """Opens the lower child and returns the upper one. A point that is whole becomes the best."""
        solution = self._highs.getSolution()
        point = np.array(solution.col_value)[self._whole].clip(node.lower, node.upper)
        distances = np.array([point % 1, -point % 1])
        if not (is_fractional := distances.min(axis=0) > SOLVER_FEASIBILITY).any():
            self.best, self.solution = value, solution
            self._highs.setOptionValue("objective_bound", value)
            return None
        # An integer stays at its bound if one step away would cost more than the best point.
        reduced, room = np.array(solution.col_dual)[self._whole], self.best - value
        is_fixed = (np.abs(reduced) > room) & ~is_fractional
        lower, upper = (np.where(is_fixed, point.round(), side) for side in (node.lower, node.upper))

        means = self._rises.sum(axis=1, keepdims=True) / self._counts.sum(axis=1, keepdims=True).clip(1)
        rates = np.where(self._counts > 0, self._rises / self._counts.clip(1), means)
        scores = (rates.clip(_LEAST_RATE * means.max() or 1) * distances).prod(axis=0)
        k = int(np.where(is_fractional, scores, -1).argmax())
        below, above = upper.copy(), lower.copy()
        below[k], above[k] = np.floor(point[k]), np.ceil(point[k])
        basis = self._highs.getBasis()
        heapq.heappush(self.open, _Node(value, -2 * self.nodes, lower, below, basis, (0, k, distances[0, k])))
        return _Node(value, 1 - 2 * self.nodes, above, upper, None, (1, k, distances[1, k]))


class BranchingEngine(HighsEngine):
    """Whatever the tree leaves undecided, such as an infeasible program, goes to HiGHS's own search."""

    def _search(self, start: Answer | None, seconds: float) -> Answer:
        highs, watch = self._highs, self._watch.within(seconds)
        highs.presolve()
        if highs.getModelPresolveStatus().name not in ("kReduced", "kNotReduced"):
            return super()._search(start, watch.remaining)
        best = start or Answer(Status.LIMIT)
        tree = _Tree(highs.getPresolvedLp(), highs.getOptions(), best.value + self._constant)
        with watch.running():
            tree.grow(watch)
        if tree.solution is not None:
            if highs.postsolve(tree.solution) == highspy.HighsStatus.kError:
                return super()._search(start, watch.remaining)
            best = Answer(Status.LIMIT, np.array(highs.getSolution().col_value), tree.best - self._constant)
        best = replace(best, bound=tree.bound - self._constant, duals=None, iterations=tree.iterations)
        if not tree.open and best.point is not None:
            return replace(best, status=Status.OPTIMAL)
        if not watch.remaining:
            return replace(best, status=Status.LIMIT, message="the time limit was reached")
        return super()._search(None if best.point is None else best, watch.remaining)
