"""HiGHS as an engine. It keeps its basis from one round of cuts to the next."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import highspy
import numpy as np

from drodsl.base.arrays import Bools, Floats
from drodsl.base.tolerances import LEAST_COEFFICIENT, SOLVER_FEASIBILITY, SOLVER_GAP, SOLVER_NOISE
from drodsl.base.watch import Watch
from drodsl.program.solver import Settings, Status, is_wide
from drodsl_solvers.options import bad_value, converted, loosens, unknown_option
from drodsl_solvers.pyomo.problem import Answer, Columns, Linear

_OPTIONS = {
    "output_flag": False,
    "primal_feasibility_tolerance": SOLVER_FEASIBILITY,
    "dual_feasibility_tolerance": SOLVER_FEASIBILITY,
    "mip_feasibility_tolerance": SOLVER_FEASIBILITY,
    "mip_rel_gap": SOLVER_GAP,
    "small_matrix_value": LEAST_COEFFICIENT,
}
ATTEMPTS: tuple[dict[str, object], ...] = (
    {},
    {
        "primal_feasibility_tolerance": SOLVER_FEASIBILITY / 10,
        "dual_feasibility_tolerance": SOLVER_FEASIBILITY / 10,
        "presolve": "off",
    },
    {"solver": "ipm", "mip_feasibility_tolerance": SOLVER_NOISE},
)
_STATUSES = {
    "kOptimal": Status.OPTIMAL,
    "kModelEmpty": Status.OPTIMAL,
    "kInfeasible": Status.INFEASIBLE,
    "kUnbounded": Status.UNBOUNDED,
    "kUnboundedOrInfeasible": Status.UNBOUNDED,
    "kTimeLimit": Status.LIMIT,
    "kIterationLimit": Status.LIMIT,
    "kSolutionLimit": Status.LIMIT,
    "kObjectiveTarget": Status.LIMIT,
    "kObjectiveBound": Status.LIMIT,
    "kInterrupt": Status.LIMIT,
}
_SMALL, _MEDIUM, _LARGE = 10_000, 50_000, 200_000  # nonzeros
_MANY_ROWS = 2000  # the simplex method takes about a step for each
_USUAL = {"solver": "choose", "presolve": "choose", "simplex_dual_edge_weight_strategy": -1}
# On networks, recourse and trees, presolve and exact edge weights cost more than they save. 1 is Devex.
_FOR_WIDE: dict[str, object] = {"presolve": "off", "simplex_dual_edge_weight_strategy": 1}
_FOR_PLANS = _FOR_WIDE | {"simplex_dual_edge_weight_strategy": 0}  # sparse bases need no weights at all
# In a small search, nodes are cheaper than the heuristics, restarts and trial branches that would save some.
_FOR_SMALL_SEARCH: dict[str, object] = {
    "mip_heuristic_run_rins": False,
    "mip_heuristic_run_root_reduced_cost": False,
    "mip_heuristic_run_feasibility_jump": False,
    "mip_allow_restart": False,
    "mip_allow_cut_separation_at_nodes": False,
    "mip_pscost_minreliable": 2,
}
# Each round takes few steps, so whatever HiGHS would set up for them costs more than it saves. 1 is Devex.
FOR_ROUNDS: dict[str, object] = {
    "solver": "simplex",
    "presolve": "off",
    "simplex_scale_strategy": 0,
    "simplex_dual_edge_weight_strategy": 1,
    "dual_simplex_cost_perturbation_multiplier": 0.0,
    "simplex_iteration_limit": 100_000,
}
_FEW_INTEGERS = 500
_POLL_SECONDS = 0.05
_CALLBACKS = highspy.cb.HighsCallbackType
_STEPS = (_CALLBACKS.kCallbackSimplexInterrupt, _CALLBACKS.kCallbackIpmInterrupt)


class HighsEngine:
    def __init__(self, constant: float, settings: Settings, watch: Watch, is_plan: bool = False) -> None:
        self._highs: Any = highspy.Highs()
        self._watch, self._constant, self._has_basis = watch, constant, False
        self._is_first_attempt, self._is_plan = not settings.attempt, is_plan
        self._last: Answer | None = None
        self._chosen = ATTEMPTS[settings.attempt % len(ATTEMPTS)] | dict(settings.options)
        for name, value in (_OPTIONS | self._chosen).items():
            self._set(name, value)
        self.tolerance = float(self._highs.getOptions().primal_feasibility_tolerance)
        self.is_loose = loosens(settings.options, _OPTIONS)
        self._highs.changeObjectiveOffset(constant)  # the relative gap is measured with it

    def _set(self, name: str, value: object) -> None:
        status, default = self._highs.getOptionValue(name)
        if status != highspy.HighsStatus.kOk:
            raise unknown_option("highs", name, (n for n in dir(highspy.HighsOptions) if n[0] != "_"))
        if isinstance(default, str) and isinstance(value, bool):
            value = "on" if value else "off"
        typed = converted("highs", name, value, default)
        if self._highs.setOptionValue(name, typed) != highspy.HighsStatus.kOk:
            raise bad_value("highs", name, value, default)

    def add(self, rows: Linear) -> None:
        highs, matrix = self._highs, rows.matrix
        self._last = None if rows.lower.size else self._last  # new rows may cut it off
        new = matrix.shape[1] - highs.getNumCol()
        _require(highs.addVars(new, np.zeros(new), np.zeros(new)))
        starts, columns = matrix.indptr[:-1].astype(np.int32), matrix.indices.astype(np.int32)
        _require(highs.addRows(starts.size, rows.lower, rows.upper, matrix.nnz, starts, columns, matrix.data))

    def drop(self, is_idle: Bools) -> Bools:
        """Deletes those of the rows that the last basis can do without, and says which."""
        if not is_idle.any():
            return is_idle
        basic = self._highs.getBasicVariables()[1]
        is_gone = is_idle & (np.bincount(-1 - basic[basic < 0], None, is_idle.size) > 0)
        _require(self._highs.deleteRows(int(is_gone.sum()), np.flatnonzero(is_gone).astype(np.int32)))
        return is_gone

    def correction(self, reduced: Floats) -> Floats:
        """The change of the rows' duals that cancels those reduced costs in the basic columns."""
        basic = self._highs.getBasicVariables()[1]
        misses = np.where(basic >= 0, reduced[np.maximum(basic, 0)], 0)
        if not (size := np.abs(misses).max(initial=0)):
            return misses
        # HiGHS takes tiny entries for zeros.
        change: Floats = size * self._highs.getBasisTransposeSolve(misses / size)[1]
        return change

    def solve(self, columns: Columns, gap: float, seconds: float) -> Answer:
        highs, count, is_mip = self._highs, columns.cost.size, bool(columns.integer.any())
        every = np.arange(count, dtype=np.int32)
        _require(highs.changeColsCost(count, every, columns.cost))
        _require(highs.changeColsBounds(count, every, columns.lower, columns.upper))
        _require(highs.changeColsIntegrality(count, every, columns.integer.astype(np.uint8)))
        defaults = {"mip_abs_gap": gap} | _USUAL | ({} if is_mip or self._has_basis else self._from_scratch())
        start = self._start(columns) if is_mip else None
        is_small = columns.integer.sum() <= _FEW_INTEGERS and highs.getNumNz() < _MEDIUM
        if is_mip and is_small and self._is_first_attempt:
            defaults |= _FOR_SMALL_SEARCH | {"mip_heuristic_run_rens": start is None}
        for name, value in defaults.items():
            self._set(name, self._chosen.get(name, value))
        if is_mip:
            self._set("solver", "choose")  # some versions drop integrality under any other choice
        answer = self._search(start, seconds) if is_mip else self._run(False, seconds)
        if answer.status is Status.FAILED and self._has_basis:  # a basis can go bad under close cuts
            highs.clearSolver()
            answer = self._run(is_mip, min(seconds, self._watch.remaining))
        self._has_basis = answer.status is Status.OPTIMAL and not is_mip
        self._last = answer if self._has_basis else None
        return answer

    def _start(self, columns: Columns) -> Answer | None:
        """The last linear program's answer, if it lies within these bounds and its integers are whole."""
        if self._last is None or (point := self._last.point) is None or (point[columns.integer] % 1).any():
            return None
        if (np.abs(point - point.clip(columns.lower, columns.upper)) > self.tolerance).any():
            return None
        return Answer(Status.FEASIBLE, point, float(columns.cost @ point))

    def _search(self, start: Answer | None, seconds: float) -> Answer:
        if start is not None and start.point is not None:
            self._highs.setSolution(
                start.point.size, np.arange(start.point.size, dtype=np.int32), start.point
            )
        return self._run(True, seconds)

    def _from_scratch(self) -> dict[str, object]:
        """The quickest method for a linear program with no basis to start from."""
        rows, nonzeros = self._highs.getNumRow(), self._highs.getNumNz()
        if nonzeros < _SMALL or "solver" in self._chosen:
            return {}
        if self._is_plan:
            return _FOR_PLANS
        if is_wide(rows, self._highs.getNumCol()):
            return _FOR_WIDE
        return {"solver": "ipm"} if rows >= _MANY_ROWS or nonzeros >= _LARGE else {"presolve": "off"}

    def _run(self, is_mip: bool, seconds: float) -> Answer:
        highs = self._highs
        # HiGHS counts a linear program's time over all runs, and a search's from its own start.
        if "time_limit" not in self._chosen:
            self._set("time_limit", seconds + (0 if is_mip else highs.getRunTime()))
        callbacks = [highs.cbMipInterrupt] if is_mip else [highs.cbSimplexInterrupt, highs.cbIpmInterrupt]
        for callback in callbacks:
            callback.subscribe(self._on_node if is_mip else self._on_iteration)
        if "threads" in self._chosen:  # HiGHS keeps the threads of its first run until told otherwise
            highs.resetGlobalScheduler(True)
        is_brief = highs.getNumNz() < (_MEDIUM if self._has_basis else _SMALL)  # not worth a timer
        try:
            with self._watch.running(), nullcontext() if is_mip or is_brief else self._polling():
                highs.run()
        finally:
            for callback in callbacks:
                callback.clear()
        ending, info, solution = highs.getModelStatus(), highs.getInfo(), highs.getSolution()
        status = _STATUSES.get(ending.name, Status.FAILED)
        iterations = max(info.simplex_iteration_count, 0) + max(info.ipm_iteration_count, 0)
        message = "" if status is Status.OPTIMAL else f"highs ended with: {highs.modelStatusToString(ending)}"
        if status is Status.LIMIT and not self._watch.remaining:
            message = "the time limit was reached"
        has_searched = is_mip and info.mip_node_count >= 0  # not so under the option `solve_relaxation`
        has_bound = has_searched and status is not Status.FAILED
        bound = info.mip_dual_bound - self._constant if has_bound else -np.inf
        if ending.name == "kModelEmpty":
            return Answer(status, np.zeros(0), 0.0, 0.0, np.zeros(highs.getNumRow()))
        if status in (Status.INFEASIBLE, Status.UNBOUNDED):
            return Answer(status, iterations=iterations)
        is_feasible = info.primal_solution_status == highspy.kSolutionStatusFeasible
        if not solution.value_valid or (status is Status.LIMIT and not is_feasible):
            return Answer(status, bound=bound, iterations=iterations, message=message)
        value = info.objective_function_value - self._constant
        if status is Status.OPTIMAL and not has_searched and not self.is_loose:
            bound = value
        duals = np.array(solution.row_dual) if solution.dual_valid and not is_mip else None
        return Answer(status, np.array(solution.col_value), value, bound, duals, iterations, message)

    @contextmanager
    def _polling(self) -> Iterator[None]:
        """A call of Python can outlast a step of HiGHS. So each turns itself off, and a timer turns it on."""
        is_over = threading.Event()

        def tick() -> None:
            while not is_over.wait(_POLL_SECONDS):
                for step in _STEPS:
                    self._highs.startCallback(step)

        (timer := threading.Thread(target=tick, daemon=True)).start()
        try:
            yield
        finally:
            is_over.set()
            timer.join()

    def _on_iteration(self, event: Any) -> None:
        for step in () if self._watch.should_stop() else _STEPS:
            self._highs.stopCallback(step)
        count = max(event.data_out.simplex_iteration_count, event.data_out.ipm_iteration_count)
        self._poll(event, f"iteration {count}" if self._watch.is_due() else None)

    def _on_node(self, event: Any) -> None:
        nodes, gap = event.data_out.mip_node_count, event.data_out.mip_gap
        self._poll(event, f"{nodes} nodes, gap {gap:.0e}" if self._watch.is_due() else None)

    def _poll(self, event: Any, progress: str | None) -> None:
        event.interrupt(self._watch.should_stop(progress) or not self._watch.remaining)


def _require(status: Any) -> None:
    if status == highspy.HighsStatus.kError:
        raise RuntimeError("HiGHS refused a part of the model")
