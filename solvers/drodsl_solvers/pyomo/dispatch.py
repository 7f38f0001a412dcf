"""From a model as arrays to a Solution: refuse what the solver cannot take, refine, and load."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from drodsl.base.diagnostics import error
from drodsl.base.watch import Watch
from drodsl.program.cones import Cone
from drodsl.program.solver import Settings, Solution, Status
from drodsl_solvers.options import for_scaled_objective
from drodsl_solvers.pyomo.apart import Apart, batches
from drodsl_solvers.pyomo.branching import BranchingEngine, has_switches
from drodsl_solvers.pyomo.direct import Direct
from drodsl_solvers.pyomo.highs import HighsEngine
from drodsl_solvers.pyomo.problem import Answer, Engine, Problem
from drodsl_solvers.pyomo.profiles import Profile
from drodsl_solvers.pyomo.ranges import out_of_range
from drodsl_solvers.pyomo.refine import Refiner
from drodsl_solvers.pyomo.waiting import Waiting

if TYPE_CHECKING:
    from drodsl_solvers.pyomo.reading import Reading


def dispatch(
    name: str,
    interface: str | None,
    profile: Profile,
    reading: "Direct | Reading",
    settings: Settings,
    watch: Watch,
) -> Solution:
    """Solves the model through that Pyomo interface, or without one, through HiGHS's own."""
    problem, native = reading.problem, profile.native[settings.attempt % len(profile.native)]
    _refuse_additions(name, profile, problem)
    factor = settings.objective_factor * reading.weight
    settings = replace(settings, options=for_scaled_objective(name, settings.options, factor))

    def refine(native: frozenset[Cone]) -> Answer:
        engine: Engine
        if interface is None:
            engine = _highs(reading, settings, watch)
        else:
            from drodsl_solvers.pyomo.mirror import MirrorEngine

            engine = MirrorEngine(name, interface, profile, problem, native, settings, watch)
        return Refiner(problem, engine, native, settings, watch, reading.weight).solve()

    answer = refine(native)
    if answer.status is Status.FAILED and any(cones.cone in native for cones in problem.cones):
        by_cuts = refine(frozenset())
        answer = answer if by_cuts.status is Status.FAILED and by_cuts.point is None else by_cuts
    if answer.status is Status.UNBOUNDED and reading.ignored_bound is not None:
        raise out_of_range(reading.ignored_bound, "has a bound so large that it counts as infinite")
    return Solution(
        answer.status,
        None if answer.point is None else reading.load(answer.point),
        None if answer.duals is None else reading.multipliers(answer.duals),
        (answer.bound + problem.constant) / reading.weight if np.isfinite(answer.bound) else None,
        answer.iterations,
        answer.message,
    )


def _highs(reading: "Direct | Reading", settings: Settings, watch: Watch) -> Engine:
    """A user's options and a second attempt are meant for the whole program."""
    problem = reading.problem
    is_plain = not (settings.options or settings.attempt)
    if is_plain and has_switches(problem):
        return BranchingEngine(problem.constant, settings, watch)
    if not (is_plain and isinstance(reading, Direct)) or problem.cones or problem.columns.integer.any():
        return HighsEngine(problem.constant, settings, watch)
    new = partial(HighsEngine, problem.constant, settings, watch, reading.is_sparse_plan)
    if (is_crowded := reading.crowded_rows()).any():
        return Waiting(new(), is_crowded)
    return Apart(new, members) if len(members := batches(problem.rows)) > 1 else new()


def _refuse_additions(name: str, profile: Profile, problem: Problem) -> None:
    extras, integers = problem.extras, np.flatnonzero(problem.columns.integer)
    if extras.constraints and not profile.nonlinear:
        what = f"the nonlinear constraint `{extras.constraints[0].name}`"
    elif extras.objective is not None and not profile.nonlinear:
        what = "a nonlinear objective"
    elif extras.ordered_sets and not profile.ordered_sets:
        what = f"the special ordered set `{extras.ordered_sets[0].name}`"
    elif integers.size and not profile.integers:
        what = f"the integer variable `{extras.variables[integers[0]].name}`"
    else:
        return
    raise error("solver-refused", f"{name} cannot take {what} in the Pyomo model", help="`scip` can")
