"""Any solver that Pyomo drives, as an engine. It solves a well-scaled copy, never the user's own model."""

import math
from subprocess import TimeoutExpired
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.core.expr import replace_expressions
from scipy import sparse

from drodsl.base.arrays import Floats
from drodsl.base.collector import collector_paused
from drodsl.base.diagnostics import error
from drodsl.base.watch import NO_LIMIT, SHORTEST_LIMIT, Watch
from drodsl.program.cones import Cone
from drodsl.program.pyomo.expressions import cone_relations, relations, sums
from drodsl.program.solver import Settings, Status
from drodsl_solvers.options import loosens, sets_limit
from drodsl_solvers.pyomo.endings import ending, log_of
from drodsl_solvers.pyomo.known_options import checked_options
from drodsl_solvers.pyomo.problem import WHOLE_NOISE, Answer, Columns, Linear, Problem
from drodsl_solvers.pyomo.profiles import Profile
from drodsl_solvers.pyomo.quiet import quietly


class MirrorEngine:
    def __init__(
        self,
        name: str,
        interface: str,
        profile: Profile,
        problem: Problem,
        native: frozenset[Cone],
        settings: Settings,
        watch: Watch,
    ) -> None:
        self._name, self._interface, self._profile, self._problem = name, interface, profile, problem
        self._watch, self._progress = watch, settings.progress
        profile.prepare()
        self._options = checked_options(profile.maker, settings.options)
        self._is_first, self.is_loose = True, loosens(self._options, profile.options)
        self.tolerance = profile.tolerance / profile.sharpness
        self._model = model = pyo.ConcreteModel()
        model.x, model.rows, model.objective = pyo.VarList(), pyo.ConstraintList(), pyo.Objective(expr=0)
        self._x = [model.x.add() for _ in range(problem.columns.cost.size)]
        self._rows: list[Any] = []  # the constraint for each row, or None where it says nothing
        state = _with_roots if profile.takes_roots else cone_relations
        for cones in problem.cones:
            for entries in cones.entries.tolist() if cones.cone in native else []:
                for relation in state(cones.cone, cones.exponent, [self._x[j] for j in entries]):
                    model.rows.add(relation)
        self._curved = self._copy_extras()

    def _copy_extras(self) -> Any:
        """Returns the nonlinear part of the objective."""
        extras, model = self._problem.extras, self._model
        if not extras.any:
            return 0.0
        stand_ins = zip(extras.variables, sums(extras.matrix, self._x), extras.offset.tolist(), strict=True)
        table = {id(variable): total + offset for variable, total, offset in stand_ins}
        for constraint in extras.constraints:
            lower, body, upper = constraint.to_bounded_expression(evaluate_bounds=True)
            model.rows.add((lower, replace_expressions(body, table), upper))
        column = {id(variable): x for variable, x in zip(extras.variables, self._x, strict=True)}
        for k, ordered in enumerate(extras.ordered_sets):
            members, weights = zip(*ordered.get_items(), strict=True)
            lists = [column[id(variable)] for variable in members], list(weights)
            model.add_component(
                f"ordered_{k}", pyo.SOSConstraint(rule=lambda _, r=lists: r, sos=ordered.level)
            )
        return 0.0 if extras.objective is None else replace_expressions(extras.objective, table)

    def add(self, rows: Linear) -> None:
        factor = self._profile.sharpness if self._rows else 1.0
        says = (np.diff(rows.matrix.indptr) > 0) & (np.isfinite(rows.lower) | np.isfinite(rows.upper))
        with collector_paused(ages=True):
            self._x += [self._model.x.add() for _ in range(rows.matrix.shape[1] - len(self._x))]
            stated = relations(sums(rows.matrix * factor, self._x), rows.lower * factor, rows.upper * factor)
            self._rows += [self._model.rows.add(r) if s else None for r, s in zip(stated, says, strict=True)]

    def solve(self, columns: Columns, gap: float, seconds: float) -> Answer:
        model, is_mip = self._model, bool(columns.integer.any())
        sides = zip(self._x, columns.lower.tolist(), columns.upper.tolist(), columns.integer, strict=True)
        for x, lower, upper, integer in sides:
            x.domain, x.bounds = pyo.Integers if integer else pyo.Reals, (lower, upper)
        is_search_for_any_point = not columns.cost.any() and self._problem.columns.cost.any()
        (linear,) = sums(sparse.csr_array(columns.cost[None]), self._x)
        model.objective = linear + (0.0 if is_search_for_any_point else self._curved) + self._problem.constant
        model.del_component("dual")
        wants_duals, has_rows = self._profile.duals and not is_mip, any(row is not None for row in self._rows)
        if wants_duals and has_rows:
            model.dual = pyo.Suffix(direction=pyo.Suffix.IMPORT)
        self._progress(f"{self._name} is solving {len(model.rows)} constraints")

        solver = None
        try:
            with quietly(self._watch.remaining):
                solver = pyo.SolverFactory(self._interface)
                results = self._call(solver, gap, is_mip, min(seconds, self._watch.remaining))
                ended, point = ending(self._profile.maker, solver, results), self._load(results, columns)
        except (TimeoutError, TimeoutExpired):
            return Answer(Status.LIMIT, message="the time limit was reached")
        except Exception as cause:
            return self._failure(cause, log_of(solver))
        self._is_first = False
        for name in self._options:
            if f"No match for {name}" in log_of(solver):  # CBC goes on without it
                raise error("solver-option", f"{self._name} has no option `{name}`")
        # Pyomo has no name for the end at some limits, and some limits on iterations are not the user's.
        status, is_limited = ended.status, sets_limit(self._options)
        if status is None or (ended.words == "maxIterations" and self._watch.remaining):
            status = Status.LIMIT if is_limited or not self._watch.remaining else Status.FAILED
        if status in (Status.INFEASIBLE, Status.UNBOUNDED):
            return Answer(status)
        message = "" if status is Status.OPTIMAL else f"{self._name} ended with: {ended.words}"
        if status is Status.LIMIT and not self._watch.remaining:
            message = "the time limit was reached"
        # Only a search keeps a bound. Elsewhere Pyomo reports the value of the last point, or an old number.
        is_convex = not is_mip and not self._problem.extras.any
        has_searched = self._profile.integers and not (is_convex and self._profile.duals)
        has_bound = has_searched and status is not Status.FAILED
        bound = ended.bound - self._problem.constant if has_bound else -np.inf
        if point is None:
            status = Status.FAILED if status is Status.OPTIMAL else status
            return Answer(status, bound=bound, message=message)
        value = float(pyo.value(model.objective)) - self._problem.constant
        if status is Status.OPTIMAL and not np.isfinite(bound):
            if not (is_convex or self._profile.integers):
                message = f"{self._name} finds a local optimum of nonlinear additions"
            elif not (self._options if has_searched else self.is_loose):
                bound = value  # which is what the solver means by optimal
        duals = None
        if wants_duals and (not has_rows or len(model.dual)):
            duals = np.array([0.0 if row is None else model.dual.get(row, 0.0) for row in self._rows])
        return Answer(status, point, value, bound, duals, 1, message)

    def _call(self, solver: Any, gap: float, is_mip: bool, seconds: float) -> Any:
        profile = self._profile
        options, arguments = dict(profile.options), {}
        if not self._problem.extras.any:
            options |= profile.cone_options
            options |= {} if is_mip else profile.continuous_options
        if profile.gap_option:
            options[profile.gap_option] = gap
        if seconds < NO_LIMIT and profile.time_option:
            seconds = max(seconds, SHORTEST_LIMIT)
            options[profile.time_option] = math.ceil(seconds) if profile.whole_seconds else seconds
        elif seconds < NO_LIMIT:
            arguments["timelimit"] = math.ceil(seconds)
        given = {name.casefold() for name in self._options}
        options = {name: value for name, value in options.items() if name.casefold() not in given}
        for name, value in (options | self._options).items():
            solver.options[name] = value
        return solver.solve(self._model, load_solutions=False, **arguments)

    def _failure(self, cause: Exception, log: str) -> Answer:
        """A solver that refuses its first model refuses the user's options or additions, if there are any."""
        reason = " ".join([str(cause) or type(cause).__name__, *log.strip().splitlines()[-3:]])
        message, extras = f"{self._name} stopped with an error: {reason}", self._problem.extras
        if self._is_first and self._options:
            advice = "check the options " + ", ".join(f"`{name}`" for name in self._options)
            raise error("solver-option", message, help=advice) from cause
        if self._is_first and extras.any:
            raise error("solver-refused", message, help="check what was added to the Pyomo model") from cause
        return Answer(Status.FAILED, message=message)

    def _load(self, results: Any, columns: Columns) -> Floats | None:
        """A variable that no row holds gets the value nearest to zero."""
        if not len(results.solution) or str(results.solution(0).status) in ("infeasible", "other"):
            return None
        results.solver.status = pyo.SolverStatus.ok  # Pyomo would not load the point of a stopped solver
        for x in self._x:
            x.set_value(None)
        self._model.solutions.load_from(results)
        if self._x and all(x.value is None for x in self._x):
            return None
        point: Floats = np.array([x.value or 0.0 for x in self._x])
        if not np.isfinite(point).all():
            return None
        point = np.clip(point, columns.lower, columns.upper)
        if (np.abs(point - np.round(point))[columns.integer] > WHOLE_NOISE).any():
            return None
        for x, number in zip(self._x, point.tolist(), strict=True):
            x.set_value(number, skip_validation=True)
        return point


def _with_roots(cone: Cone, exponent: float, entries: list[Any]) -> list[Any]:
    if cone is Cone.SECOND_ORDER and len(entries) > 1:
        return [pyo.sqrt(sum(u**2 for u in entries[1:])) <= entries[0]]
    return cone_relations(cone, exponent, entries)
