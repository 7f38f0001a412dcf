"""Clarabel, an interior-point method for every cone, given the flat program directly."""

import math
from collections.abc import Mapping
from typing import Any

import clarabel
import numpy as np
from scipy import sparse

from drodsl.base.arrays import Floats
from drodsl.base.diagnostics import error
from drodsl.base.tolerances import SOLVER_FEASIBILITY
from drodsl.base.watch import NO_LIMIT, Watch
from drodsl.program.cones import Cone
from drodsl.program.flat import Flat, flatten
from drodsl.program.holdings import holdings
from drodsl.program.matrices import compressed, row_sums
from drodsl.program.program import Program, Role
from drodsl.program.solver import Capabilities, Settings, Solution, Status
from drodsl_solvers.clarabel_reduced import run_on_few, run_without_implied
from drodsl_solvers.clarabel_run import RefusedError, Run, Task, run_apart, run_here
from drodsl_solvers.options import STOPPED_SHORT, bad_value, converted, loosens, unknown_option

_ATTEMPTS: tuple[dict[str, object], ...] = (
    {},
    {"max_step_fraction": 0.8},
    {"max_step_fraction": 0.9, "equilibrate_enable": False, "static_regularization_constant": 1e-10},
    {"max_step_fraction": 0.6, "static_regularization_constant": 1e-7, "min_switch_step_length": 0.01},
)
_TOLERANCE = SOLVER_FEASIBILITY / 10  # the last digits cost an interior-point method little
_LARGE, _LARGE_LINEAR = 100_000, 5_000  # nonzeros
# With this many, the factor may outgrow the memory. Clarabel then aborts, which must not end our process.
_MAY_NOT_FIT = 500_000
_NARROW = 200  # columns, up to which the plain factorisation beats the supernodal one
_STATUSES = {
    "Solved": Status.OPTIMAL,
    "PrimalInfeasible": Status.INFEASIBLE,
    "DualInfeasible": Status.UNBOUNDED,
    "MaxTime": Status.LIMIT,
    "CallbackTerminated": Status.LIMIT,
}


class ClarabelSolver:
    name = "clarabel"
    capabilities = Capabilities(
        frozenset(Cone), False, True, "interior-point method for every cone", len(_ATTEMPTS)
    )

    def missing(self) -> str | None:
        return None

    def declines(self, program: Program) -> str | None:
        return None

    def solve(self, program: Program, settings: Settings) -> Solution:
        if program.has_integers:
            raise error("solver-refused", "clarabel does not take integer decisions", help="use `highs`")
        watch, flat = Watch(settings.time_limit, settings.progress), flatten(program)
        flat.require_finite()
        matrix, offset, cones, lift = _standard_form(flat)
        # With weights of 1 / N the multipliers would vanish beside the stopping tolerances.
        used = {rows.block for rows in program.rows} | {family.block for family in program.variables}
        samples = max(sum(map(program.copies, used - {None})), 1)
        weight = math.sqrt(samples) if settings.attempt % 2 else samples
        cost = _padded(flat.cost * weight, matrix.shape[1] - flat.cost.size)

        ours, users = _our_settings(settings, weight), _checked(settings.options)

        def run(task: Task) -> Run:
            # A semidefinite cone is a dense block of the system that each iteration factors.
            orders = (cone[1] for cone in task.cones if cone[0] == "PSDTriangleConeT")
            size = task.matrix.nnz + sum(math.comb(order + 1, 2) ** 2 for order in orders)
            chosen = ours | _by_size(task, program, settings) | {"time_limit": watch.remaining} | users
            task = task._replace(settings=chosen)
            try:
                if size >= (_LARGE if watch.remaining < NO_LIMIT else _MAY_NOT_FIT):
                    settings.progress("clarabel is solving")
                    return run_apart(task, min(watch.remaining, NO_LIMIT))
                with watch.running():
                    return run_here(task, report)
            except MemoryError:
                raise error(
                    "memory",
                    f"`clarabel` ran out of memory on a program with {matrix.nnz:,} nonzeros",
                    help="use fewer samples or features, or a machine with more memory",
                ) from None
            except RefusedError as cause:
                if not settings.options:
                    raise
                raise error("solver-option", f"clarabel refused its options: {cause}") from None

        def report(info: Any) -> bool:
            return watch.should_stop(f"iteration {info.iterations}, gap {info.gap_rel:.0e}")

        if not cost.size:  # Clarabel needs a column
            cost, matrix = np.zeros(1), sparse.csc_array((offset.size, 1))
        task, found = Task(cost, matrix, offset, cones, {}), None
        # A user's options and a second attempt are meant for the whole program.
        if not (settings.options or settings.attempt):
            if (slots := holdings(program)).size:
                found = run_on_few(task, slots - 1, run)
            elif matrix.nnz >= _LARGE_LINEAR and program.slots_of(lambda v: v.role is Role.PRICE).any():
                found = run_without_implied(task, run)
        ending, x, z, dual_value, iterations = found or run(task)
        status = _STATUSES.get(ending, Status.FAILED)
        # At a limit it says AlmostSolved if the point is nearly good enough.
        is_limited = iterations == users.get("max_iter") or not watch.remaining
        if status is Status.FAILED and is_limited:
            status = Status.LIMIT
        if status is Status.UNBOUNDED:  # a ray proves it only if some point is feasible
            ending = run(task._replace(cost=np.zeros_like(cost))).ending.removeprefix("Almost")
            status = status if ending == "Solved" else _STATUSES.get(ending, Status.FAILED)
            return Solution(status, iterations=iterations)
        message = "" if status is Status.OPTIMAL else f"clarabel ended with {ending}"
        if ending in ("MaxTime", "CallbackTerminated"):
            message = "the time limit was reached"
        if x is None or "Infeasible" in ending or not (np.isfinite(x).all() and np.isfinite(z).all()):
            return Solution(status, iterations=iterations, message=message)
        bound = dual_value / weight + flat.constant if status is Status.OPTIMAL else None
        if status is Status.OPTIMAL and loosens(settings.options, ours):
            status, message = Status.FEASIBLE, STOPPED_SHORT
            # The dual value is a bound only as far as the multipliers are feasible.
            bound = None if loosens({"tol_feas": settings.options.get("tol_feas", 0)}, ours) else bound
        multipliers = flat.multipliers((z if lift is None else lift.T @ z)[: flat.offset.size] / weight)
        return Solution(status, flat.values(x), multipliers, bound, iterations, message)


def _padded(values: Floats, count: int, padding: float = 0.0) -> Floats:
    return np.concatenate([values, np.full(count, padding)])


def _with_identity(matrix: Any, count: int) -> Any:
    """The matrix with that many more rows and columns, which hold an identity."""
    if not count:
        return matrix
    (height, width), each = matrix.shape, np.arange(count)
    indices, starts = np.append(matrix.indices, width + each), np.append(matrix.indptr, matrix.nnz + 1 + each)
    return sparse.csr_array(
        (_padded(matrix.data, count, 1), indices, starts), (height + count, width + count)
    )


def _our_settings(settings: Settings, weight: float) -> dict[str, object]:
    return {
        "verbose": False,
        "max_iter": 400,
        "tol_feas": _TOLERANCE,
        "tol_gap_rel": _TOLERANCE,
        "tol_gap_abs": _TOLERANCE * min(1.0, 10 * weight * settings.objective_floor),
        "presolve_enable": False,  # it only drops rows whose constant is 1e20 or more
    } | _ATTEMPTS[settings.attempt % len(_ATTEMPTS)]


def _by_size(task: Task, program: Program, settings: Settings) -> dict[str, object]:
    is_large = task.matrix.nnz >= (_LARGE_LINEAR if all(cone.is_linear for cone in program.cones) else _LARGE)
    is_narrow = task.cost.size <= _NARROW and Cone.SEMIDEFINITE not in program.cones
    return {
        # On a large program refinement takes a third of the time, so it waits for a second attempt.
        "iterative_refinement_enable": settings.attempt > 0 or not is_large,
        "direct_solve_method": "qdldl" if is_narrow else "auto",
    }


def _checked(options: Mapping[str, object]) -> dict[str, object]:
    if not options:
        return {}
    trial = clarabel.DefaultSettings()
    known = [name for name in dir(trial) if isinstance(getattr(trial, name), int | float | str)]
    known = [name for name in known if not name.startswith("_")]
    for name, value in options.items():
        if name not in known:
            raise unknown_option("clarabel", name, known)
        default = getattr(trial, name)
        try:
            setattr(trial, name, converted("clarabel", name, value, default))
        except (OverflowError, TypeError, ValueError):
            raise bad_value("clarabel", name, value, default) from None
    return {name: getattr(trial, name) for name in options}


def _standard_form(flat: Flat) -> tuple[Any, Floats, list[Any], Any]:
    """(matrix, offset, cones, lift), with offset - matrix @ x in the cones. Plain rows need no lift."""
    factors, matrix, offset, lift = _row_factors(flat), flat.matrix, flat.offset, None
    if flat.program.cones & {Cone.ROTATED, Cone.SOFTPLUS} or (factors != 1).any():
        lift, shift, cones = _lifted(flat, factors)
        added = lift.shape[1] - offset.size
        matrix, offset = lift @ _with_identity(matrix, added), lift @ _padded(offset, added) + shift
    else:
        cones = []
        for rows, height in zip(flat.program.rows, flat.heights.tolist(), strict=True):
            if dimension := height if rows.cone.is_linear else rows.dimension:
                cones += _one_cone(rows.cone, dimension, rows.exponent)[2] * (height // dimension)
    by_columns = matrix.tocsc()
    by_columns.data *= -1
    return by_columns, offset, cones, lift


def _lifted(flat: Flat, factors: Floats) -> tuple[Any, Floats, list[Any]]:
    """(lift, shift, cones): lift @ (the rows, then new variables) + shift lies in Clarabel's cones.

    The multipliers of the rows are then lift' times Clarabel's.
    """
    nothing, height, width = np.zeros(0, np.intp), 0, flat.offset.size
    entries, shifts, cones = [(np.zeros(0), nothing, nothing)], [np.zeros(0)], list[Any]()
    # Clarabel's rows come in any order, so all cones of one shape are lifted at once.
    for cone, exponent, members in flat.cones():
        if not members.size:
            continue
        members = members.T if cone.is_linear else members
        count, dimension = members.shape
        (i, j, values), shift, pieces = _one_cone(cone, dimension, exponent)
        if cone is Cone.SOFTPLUS:
            shares = width + np.arange(count * (dimension - 1)).reshape(count, -1)
            members, width = np.c_[members, shares], width + shares.size
        rows = height + shift.size * np.arange(count)[:, None] + i
        entries.append((np.tile(values, count), rows.ravel(), members[:, j].ravel()))
        shifts.append(np.tile(shift, count))
        cones, height = cones + pieces * count, height + shift.size * count
    value, row, column = map(np.concatenate, zip(*entries, strict=True))
    value *= _padded(factors, width - flat.offset.size, 1)[column]
    return compressed(row, column, value, (height, width)), np.concatenate(shifts), cones


def _row_factors(flat: Flat) -> Any:
    """Clarabel's own scaling stops at 1e4, so a linear row beyond that is scaled here."""
    sizes = row_sums(flat.matrix, np.abs(flat.matrix.data))
    unusual = flat.lies_in(Cone.ZERO, Cone.NONNEGATIVE) & (sizes > 0) & ((sizes < 1e-4) | (sizes > 1e6))
    # A far bound is left as it is, since a huge constant would spoil the starting point.
    return 1 / np.where(unusual & (flat.offset < 1e6 * sizes), sizes, 1.0)


def _one_cone(kind: Cone, dimension: int, exponent: float) -> tuple[Any, Floats, list[Any]]:
    """The same for one cone, with its lift as (rows, columns, values)."""
    each = np.arange(dimension)
    lift: Any = each, each, np.ones(dimension)
    cone: tuple[Any, ...]
    match kind:
        case Cone.ZERO:
            cone = ("ZeroConeT", dimension)
        case Cone.NONNEGATIVE:
            cone = ("NonnegativeConeT", dimension)
        case Cone.SECOND_ORDER:
            cone = ("SecondOrderConeT" if dimension > 1 else "NonnegativeConeT", dimension)
        case Cone.ROTATED:  # a b = ((a + b) / 2)^2 - ((a - b) / 2)^2
            lift = np.r_[1, 0, each], np.r_[0, 1, each], np.r_[0.5, 0.5, 0.5, -0.5, np.ones(dimension - 2)]
            cone = ("SecondOrderConeT", dimension)
        case Cone.EXPONENTIAL:
            cone = ("ExponentialConeT",)
        case Cone.POWER:
            cone = ("PowerConeT", exponent)
        case Cone.SEMIDEFINITE:
            cone = ("PSDTriangleConeT", math.isqrt(2 * dimension))
        case Cone.SOFTPLUS:  # exp(-t) <= 1 - sum(p) and exp(u - t) <= p, for new variables p
            u, p, shift = each[1:], dimension + each[:-1], np.tile([0.0, 1, 0], dimension)
            rows, columns = np.r_[3 * each, 3 * u, 3 * u + 2, 0 * u + 2], np.r_[0 * each, u, p, p]
            shift[2], values = 1, np.repeat([-1.0, 1, -1], [dimension, 2 * u.size, u.size])
            return (rows, columns, values), shift, [("ExponentialConeT",)] * dimension
    return lift, np.zeros(dimension), [cone]
