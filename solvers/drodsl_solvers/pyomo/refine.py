"""Outer approximation: solve, cut off the point where it leaves a cone, and solve again."""

from dataclasses import replace

import numpy as np

from drodsl.base.arrays import Floats
from drodsl.base.tolerances import GAP, SOLVER_FEASIBILITY, SOLVER_GAP
from drodsl.base.watch import Watch
from drodsl.program.cones import Cone
from drodsl.program.solver import Settings, Status
from drodsl_solvers.options import STOPPED_SHORT, sets_limit
from drodsl_solvers.pyomo.cuts import CUTS, Cuts
from drodsl_solvers.pyomo.problem import WHOLE_NOISE, Answer, Columns, Engine, Linear, Problem

_GUESSED_PRICE = 30.0
_ROUNDS = 500
_IDLE_ROUNDS = 30  # in a row, in which the bound does not rise and the violation does not halve
# A convex solve that takes this many seconds, and this many more for each nonzero, is going round in circles.
_PATIENCE, _PATIENCE_PER_NONZERO = 20.0, 0.01
_COMPLETION = 0.1  # the share of the time left that a search under cuts may not use
_BOXES = (1e2, 1e4, 1e6, 1e8)


class Refiner:
    """The engine holds the `native` cones itself. The costs are `weight` times the program's."""

    def __init__(
        self,
        problem: Problem,
        engine: Engine,
        native: frozenset[Cone],
        settings: Settings,
        watch: Watch,
        weight: float,
    ) -> None:
        self._problem, self._engine, self._watch, self._weight = problem, engine, watch, weight
        self._floor, self._progress = settings.objective_floor * weight, settings.progress
        self._strictness = 10.0**settings.attempt
        self._cuts: list[Cuts] = []
        self._native = [CUTS[cones.cone](cones, 0) for cones in problem.cones if cones.cone in native]
        self._rounds = self._iterations = self._nonzeros = 0
        self._has_options = bool(settings.options)
        self._is_limited = settings.time_limit is not None or sets_limit(settings.options)
        width = own = problem.columns.cost.size
        for cones in problem.cones:
            if cones.cone not in native:
                self._cuts.append(CUTS[cones.cone](cones, width))
                width += self._cuts[-1].new_columns
        self._columns = problem.columns.widened(width - own)
        self._add(problem.rows)
        if self._cuts:
            self._add(Linear.stack([seed for cuts in self._cuts for seed in cuts.seeds(width)]))

    def solve(self) -> Answer:
        columns, rows = self._columns, self._problem.rows
        empty = np.diff(rows.matrix.indptr) == 0
        impossible = empty & ((rows.lower > SOLVER_FEASIBILITY) | (rows.upper < -SOLVER_FEASIBILITY))
        if (columns.lower > columns.upper).any() or (rows.lower > rows.upper).any() or impossible.any():
            return Answer(Status.INFEASIBLE)
        answer = self._search(columns) if columns.integer.any() else self._converge(columns)
        if answer.status in (Status.INFEASIBLE, Status.UNBOUNDED):
            answer = self._without_optimum(answer)
        if answer.status is Status.OPTIMAL and self._is_short(answer) and not columns.integer.any():
            answer = replace(answer, status=Status.FEASIBLE, message=STOPPED_SHORT)
        if answer.status is Status.OPTIMAL and answer.point is not None:
            # A tolerance of 1e-9 on |u|^2 <= t^2 allows an error of 3e-5 near the tip.
            worst = max((_violations(cuts, answer.point)[1].max() for cuts in self._native), default=0)
            if worst > SOLVER_GAP:
                answer = replace(answer, status=Status.FAILED, message=f"a cone is missed by {worst:.0e}")
        return replace(answer, iterations=self._rounds if self._cuts else self._iterations)

    def _add(self, rows: Linear) -> None:
        self._engine.add(rows)
        self._nonzeros += rows.matrix.nnz

    def _is_short(self, answer: Answer) -> bool:
        """Whether the user's options let the engine stop short of the optimum."""
        is_open = np.isfinite(answer.bound) and answer.value - answer.bound > 3 * self._gap(answer.value)
        return self._engine.is_loose or (self._has_options and is_open)

    def _gap(self, value: float) -> float:
        """The absolute gap that counts as closed."""
        return SOLVER_GAP * max(abs(value + self._problem.constant), self._floor)

    def _run(self, columns: Columns) -> Answer:
        if not self._watch.remaining:
            return Answer(Status.LIMIT, message="the time limit was reached")
        # A search over integers or nonlinear additions may rightly take any time. One with cones given
        # as such may branch for ever, and cuts take over when it fails.
        is_search = self._problem.extras.any or (columns.integer.any() and not self._native)
        patience = (
            np.inf if is_search or self._is_limited else _PATIENCE + _PATIENCE_PER_NONZERO * self._nonzeros
        )
        # Integers that were chosen under cuts are no answer until the rest has been solved for them.
        kept = _COMPLETION * self._watch.remaining if self._cuts and columns.integer.any() else 0.0
        seconds = self._watch.remaining - kept if np.isfinite(kept) else np.inf
        answer = self._engine.solve(columns, SOLVER_GAP * self._floor, min(seconds, patience))
        if answer.status in (Status.LIMIT, Status.FAILED) and 0 < self._watch.remaining <= kept < np.inf:
            answer = replace(answer, status=Status.LIMIT, message="the time limit was reached")
        if answer.status is Status.LIMIT and np.isfinite(patience):
            answer = replace(answer, status=Status.FAILED, message=f"it did not finish in {patience:.0f} s")
        self._rounds += 1
        self._iterations += answer.iterations
        return answer

    def _converge(self, columns: Columns) -> Answer:
        """Solves over continuous columns, cutting until the point lies in every cone."""
        last, highest, least, idle = Answer(Status.LIMIT), -np.inf, np.inf, 0
        for _ in range(_ROUNDS):
            answer = self._run(columns)
            if not self._cuts or answer.status in (Status.INFEASIBLE, Status.UNBOUNDED):
                return answer
            if answer.status is not Status.OPTIMAL or answer.point is None:
                return replace(last, status=answer.status, message=answer.message)
            stuck = idle >= _IDLE_ROUNDS or (
                last.point is not None and np.array_equal(answer.point, last.point)
            )
            violation, added = self._cut(answer, stuck)
            idle += 1
            if answer.value > highest + self._gap(answer.value) or violation < least / 2:
                highest, least, idle = max(highest, answer.value), min(least, violation), 0
            objective = (answer.value + self._problem.constant) / self._weight
            self._progress(f"round {self._rounds}, bound {objective:.6g}, cone violation {violation:.0e}")
            if not added:
                # No cut can move the point. A small violation is left to the check.
                if violation <= GAP or self._engine.is_loose:
                    return answer
                return replace(answer, status=Status.FAILED, message=f"the cuts stalled at {violation:.0e}")
            last = answer
        return replace(last, status=Status.FAILED, message=f"the cuts did not converge in {_ROUNDS} rounds")

    def _cut(self, answer: Answer, stuck: bool = False) -> tuple[float, int]:
        """Adds the cuts that the answer needs. Returns its largest relative violation and their number."""
        point, gap, depth = answer.point, self._gap(answer.value) / self._strictness, self._engine.tolerance
        assert point is not None
        measured = [_violations(cuts, point) for cuts in self._cuts]
        excesses, relative = [pair[0] for pair in measured], [pair[1] for pair in measured]
        worst = max((float(part.max()) for part in relative), default=0.0)
        allowed = min(gap / self._weight, SOLVER_GAP / self._strictness)
        # To first order, repairing a violation costs its size times the cone's multiplier.
        costs = [price * excess for price, excess in zip(self._prices(answer), excesses, strict=True)]
        cost, count = sum(float(part.sum()) for part in costs), sum(part.size for part in costs)
        if stuck or (worst <= allowed and cost <= gap):
            return worst, 0
        found = Linear.stack(
            [
                cuts.separate(point, (share > allowed / 2) | (price > gap / (2 * count)), depth)
                for cuts, share, price in zip(self._cuts, relative, costs, strict=True)
            ]
        )
        self._add(found)
        return worst, found.lower.size

    def _prices(self, answer: Answer) -> list[Floats]:
        """The length of each cone's multiplier; with no duals, a generous guess."""
        rows = self._problem.rows
        if answer.duals is None:
            return [
                np.full(len(cuts.entries), _GUESSED_PRICE * self._weight / len(cuts.entries))
                for cuts in self._cuts
            ]
        pull = rows.matrix.T @ answer.duals[: rows.lower.size]
        return [np.linalg.norm(pull[cuts.entries], axis=1) for cuts in self._cuts]

    def _search(self, columns: Columns) -> Answer:
        """Alternates between choosing the integers under the cuts so far, and solving the rest exactly."""
        bound = -np.inf
        # The continuous relaxation gathers cuts cheaply, and spares a search that has no bound.
        if self._cuts or (self._native and not self._problem.extras.any):
            root = self._converge(columns.relaxed())
            if root.status is not Status.OPTIMAL and (root.point is None or self._native):
                return Answer(root.status, message=root.message)
            if root.status is Status.LIMIT:
                return Answer(root.status, bound=root.bound, message=root.message)
            bound = root.bound
        best, seen = Answer(Status.FAILED), set()
        for _ in range(_ROUNDS):
            master = self._run(columns)
            bound = max(bound, master.bound)
            if master.point is None:
                if best.point is None:
                    return replace(master, bound=bound)
                status = Status.LIMIT if master.status is Status.LIMIT else Status.FAILED
                return replace(best, status=status, bound=bound, message=master.message)
            fixed = columns.with_integers_at(master.point)
            choice = (fixed.lower[columns.integer] + 0.0).tobytes()
            candidate = self._candidate(master, fixed)
            if candidate is not None and candidate.value < best.value:
                point = np.where(columns.integer, fixed.lower, candidate.point)  # type: ignore[arg-type]
                best = replace(candidate, point=point, duals=None)
            best = replace(best, bound=bound)
            # The engine's gap and that of the cuts add up.
            slack = 3 * self._gap(master.value)
            if bound > best.value + 10 * slack:
                return replace(best, status=Status.FAILED, message="its bound contradicts a feasible point")
            if best.value - bound <= slack:
                return replace(best, status=Status.OPTIMAL, message="")
            if master.status is not Status.OPTIMAL:
                return replace(best, status=master.status, message=master.message)
            is_last = choice in seen or not self._cuts
            if (
                best.point is not None
                and self._has_options
                and (is_last or best.value - master.value <= slack)
            ):
                return replace(best, status=Status.FEASIBLE, message=STOPPED_SHORT)
            if is_last:
                break
            seen.add(choice)
            self._progress(
                f"{len(seen)} choices of the integers, gap {(best.value - bound) / self._weight:.0e}"
            )
        status = Status.FAILED if self._watch.remaining else Status.LIMIT
        return replace(best, status=status, message="the search over integers left a gap")

    def _candidate(self, master: Answer, fixed: Columns) -> Answer | None:
        """The best point with the master's integers, rounded: a large coefficient magnifies their error."""
        (violation, _), whole = self._cut(master), self._columns.integer
        exact = self._converge(fixed)
        if exact.status is Status.OPTIMAL:
            return exact
        is_whole = np.allclose(master.point[whole], fixed.lower[whole], rtol=0, atol=WHOLE_NOISE)  # type: ignore[index]
        return (
            master if is_whole and violation <= SOLVER_GAP and exact.status is not Status.INFEASIBLE else None
        )

    def _without_optimum(self, claim: Answer) -> Answer:
        """Solvers confuse infeasible with unbounded, and cuts may allow a ray that the cones do not."""
        columns = self._columns
        solve = self._search if columns.integer.any() else self._converge
        anywhere = solve(replace(columns, cost=np.zeros_like(columns.cost)))
        # With no cost to steer them the cuts may stall, but their point still shows where to look.
        if anywhere.status is Status.LIMIT or anywhere.point is None:
            status = Status.INFEASIBLE if anywhere.status is Status.UNBOUNDED else anywhere.status
            return Answer(status, message=anywhere.message)
        if not self._cuts and claim.status is Status.UNBOUNDED:
            return claim
        # Gather cuts in ever larger boxes around a feasible point, until the relaxation is bounded.
        values = []
        for size in _BOXES:
            reach = size * max(1.0, float(np.abs(anywhere.point).max()))
            lower = np.where(np.isfinite(columns.lower), columns.lower, -reach)
            upper = np.where(np.isfinite(columns.upper), columns.upper, reach)
            boxed = self._converge(replace(columns.relaxed(), lower=lower, upper=upper))
            if boxed.point is not None:
                values.append(boxed.value)
            answer = solve(columns)
            if answer.point is not None or answer.status is Status.LIMIT:
                return answer
        falls = -np.diff(values)
        if falls.size >= 2 and falls[-1] >= max(falls[-2] / 2, 10 * self._gap(values[-1])):
            return Answer(Status.UNBOUNDED)
        return Answer(Status.FAILED, message="no optimum was found, yet the objective seems to be bounded")


def _violations(cuts: Cuts, point: Floats) -> tuple[Floats, Floats]:
    """Each cone's violation: absolute, and relative to its entries."""
    excess = np.maximum(cuts.violations(point), 0)
    return excess, excess / np.maximum(np.abs(point[cuts.entries]).max(axis=1), 1)
