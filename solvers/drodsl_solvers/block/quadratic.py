"""Minimises a quadratic subject to the shared rows.

From one of Newton's steps to the next, mostly the same rows bind. So those are guessed, the equations that
hold them at their boundaries are solved, and the guess is mended from the signs. That is semismooth Newton on
r = project(r - y). It takes a few solves where it works. Where guesses at linear rows go astray, nonnegative
least squares gives a better one. Elsewhere the interior-point iteration stands in.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from drodsl.base.arrays import Bools, Floats, dense
from drodsl.base.tolerances import EPSILON, ROUND_OFF, SOLVER_FEASIBILITY, TINY
from drodsl.program.matrices import times
from drodsl.program.solver import Status
from drodsl_solvers.block.cones import Nonnegative, SecondOrder, Zero
from drodsl_solvers.block.driver import solve_whole
from drodsl_solvers.block.iteration import Iterate
from drodsl_solvers.block.layout import Run
from drodsl_solvers.block.options import Options
from drodsl_solvers.block.structure import Core

_MOST_GUESSES, _MOST_NEW, _MOST_CONES, _MOST_ENTRIES = 14, 4, 10, 1_000_000
_MOST_DIMENSIONS = 300  # of a cone, each guess at which costs an LU factor of that order
_WARM_ITERATIONS = 15
_PATIENCE = 5  # guesses
_MOST_RESTARTED = 160  # variables, beyond which the interior-point iteration beats Lawson and Hanson's method
_FLATTEST = 1e-5  # of the mean curvature: what a variable that bends nothing is given, for a guess
_YIELD = SOLVER_FEASIBILITY / 100  # of a binding row for each unit of its multiplier, since rows may repeat


class Step(NamedTuple):
    change: Floats
    multipliers: Floats  # of the shared rows


def with_model(core: Core, at: Floats, value: float, gradient: Floats, hessian: Floats) -> Core:
    """The shared problem with a quadratic, given by its expansion at a point, added to the objective."""
    curved = hessian @ at
    constant = core.constant + value - float((gradient - curved / 2) @ at)
    return replace(core, constant=constant, cost=core.cost + gradient - curved, quadratic=hessian)


def can_guess(core: Core) -> bool:
    """With more rows or cones, as a softmax of many classes has, the first guesses mostly fail."""
    runs = core.layout.runs
    return (
        core.offset.size <= max(_MOST_ENTRIES / max(core.size, 1), core.size + _MOST_NEW)
        and sum(run.count for run in runs if run.kind is SecondOrder) <= _MOST_CONES
        and not any(run.kind.is_curved or run.dimension > _MOST_DIMENSIONS for run in runs)
    )


def minimised(
    core: Core,
    at: Floats,
    gradient: Floats,
    hessian: Floats,
    multipliers: Floats,
    error: float,
    options: Options,
) -> Step | None:
    """The step from `at` to within `error` of the least of the shared costs plus that quadratic."""
    if can_guess(core) and (step := _by_guesses(core, at, core.cost + gradient, hessian, multipliers, error)):
        return step
    model = with_model(core, at, -core.constant - float(core.cost @ at), gradient, hessian)
    # The model is 0 at this point. What it can gain is not known, so a share of that is good enough too.
    quiet = replace(options, progress=lambda _: None, tolerance=1e-2, objective_floor=100 * error)
    warm = Iterate(at, np.asarray(multipliers[:, None]), [], []), 10 * error
    for start in (warm, None) if multipliers.any() else (None,):
        most = _WARM_ITERATIONS if start else Options.max_iterations
        outcome = solve_whole(model, [], replace(quiet, max_iterations=most), None, start=start)
        if outcome.status is Status.OPTIMAL:
            return Step(outcome.point.shared - at, outcome.point.shared_multipliers[:, 0])
    return None


def has_point(core: Core, options: Options) -> bool:
    """Whether a point is found that meets the shared rows. If not, the samples can make no difference."""
    zero, y = np.zeros(core.size), np.zeros(core.offset.size)
    return minimised(core, zero, -core.cost, np.eye(core.size), y, 1.0, options) is not None


def _by_guesses(
    core: Core, at: Floats, slope: Floats, hessian: Floats, y: Floats, error: float
) -> Step | None:
    matrix, size = dense(core.matrix), core.size
    is_signed, is_fixed = (_rows_of(core, kind) for kind in (Nonnegative, Zero))
    cones = [
        slice(run.start + k, run.rows.stop, run.count)
        for run in core.layout.runs
        if run.kind is SecondOrder
        for k in range(run.count)
    ]
    rows = start = matrix @ at + core.offset
    squares, found = [matrix[cone][1:].T @ matrix[cone][1:] for cone in cones], None
    can_restart, worst = not cones and size <= _MOST_RESTARTED, [np.inf, np.inf]
    for count in range(_MOST_GUESSES):
        binds = is_fixed | (is_signed & (rows <= y))
        is_stuck = np.count_nonzero(binds) > size or worst[-1] > worst[-2] or count == _PATIENCE
        if can_restart and is_stuck:
            can_restart, y = False, _least_distance(matrix, start, is_fixed, slope, hessian)
            binds, rows = is_fixed | (y > 0), 1.0 * (y == 0)
        u, curved, touching = rows - y, hessian, []
        if len(rows) > 4 * size and (new := np.flatnonzero(is_signed & (u <= 0) & (y == 0))).size > _MOST_NEW:
            binds[new[np.argsort(u[new])[_MOST_NEW:]]] = False  # only a few of so many rows can bind
        for cone, square in zip(cones, squares, strict=True):
            head, length = u[cone.start], float(np.linalg.norm(u[cone][1:]))
            if length <= -head:  # at the apex
                binds[cone] = True
            elif length > head:  # r_0 = |r_1|, which bends across the axis
                normal, tail = u[cone] / -length, matrix[cone][1:]
                normal[0] = 1
                along, bend, base = normal[1:] @ tail, (length - head) / (length + head), start[cone][1:]
                curved = curved + bend * (square - along * along[:, None])
                touching.append((cone, normal, bend, bend * (base @ tail - (normal[1:] @ base) * along)))
        held = np.vstack([matrix[binds], *(normal @ matrix[cone] for cone, normal, *_ in touching)])
        if len(held) > 2 * size + 2:
            break
        known = np.concatenate([y[binds], [y[cone.start] for cone, *_ in touching]])
        room = np.concatenate([start[binds], [normal @ start[cone] for cone, normal, *_ in touching]])
        pull = known @ held - slope - sum(force for *_, force in touching)
        system = np.zeros((size + len(held),) * 2, order="F")
        system[:size, :size], system[size:, :size], system[:size, size:] = curved, held, held.T
        np.fill_diagonal(system[size:, size:], -_YIELD)
        *_, solved, failure = lapack.dgesv(system, np.concatenate([pull, -room]), True, True)
        if failure:
            break
        change, prices = solved[:size], known - solved[size:]
        rows, y = start + matrix @ change, np.zeros_like(y)
        y[binds], prices = prices[: len(held) - len(touching)], prices[len(held) - len(touching) :]
        for (cone, normal, bend, _), price in zip(touching, prices, strict=True):
            y[cone], tail = price * normal, rows[cone][1:]
            y[cone][1:] -= bend * (tail - (normal[1:] @ tail) * normal[1:])
        errors = [np.abs(np.where(is_signed, np.minimum(rows, y), is_fixed * rows)).max(initial=0)]
        errors += [np.abs(rows[cone] - _projected(rows[cone] - y[cone])).max() for cone in cones]
        worst.append(float(np.max(errors)))
        if worst[-1] <= SOLVER_FEASIBILITY / 4:
            if found or worst[-1] * np.abs(y).sum() <= max(error, ROUND_OFF):
                return Step(change, y)
            found = Step(change, y)  # one more solve squares the error
    return found


def _least_distance(matrix: Floats, start: Floats, is_fixed: Bools, slope: Floats, hessian: Floats) -> Floats:
    """About the multipliers of linear rows, by Lawson and Hanson's method, which cannot cycle.

    In the coordinates of the Hessian's factor, the least point is the feasible one nearest to the origin.
    """
    from scipy.optimize import nnls

    lower, failure = lapack.dpotrf(hessian + np.eye(slope.size) * (_FLATTEST * hessian.diagonal().mean()), 1)
    if failure:
        return np.zeros_like(start)
    mapped = lapack.dtrtrs(lower, np.vstack([matrix, slope]).T, lower=True)[0]
    normals, heights = mapped[:, :-1], mapped[:, -1] @ mapped[:, :-1] - start
    lengths = np.linalg.norm(normals, axis=0) + TINY
    scale = float(np.abs(np.maximum(heights, -heights * is_fixed).clip(0) / lengths).max()) or 1.0
    sides = np.vstack([normals, heights / scale]) / lengths
    try:
        both, rest = nnls(np.hstack([sides, -sides[:, is_fixed]]), np.eye(1, len(sides), len(normals))[0])
    except (RuntimeError, ValueError):  # too many steps, or an overflow
        return np.zeros_like(start)
    y: Floats = both[: start.size]
    y[is_fixed] -= both[start.size :]
    y *= scale / max(rest * rest, EPSILON) / lengths
    return y


def _rows_of(core: Core, kind: type) -> Bools:
    runs = core.layout.runs
    return np.repeat(
        [False, *(run.kind is kind for run in runs)], [0, *(r.dimension * r.count for r in runs)]
    )


def _projected(u: Floats) -> Floats:
    """Onto a second-order cone."""
    length = float(np.linalg.norm(u[1:]))
    if length <= abs(u[0]):
        return u if u[0] > 0 else 0 * u
    projected: Floats = u * ((u[0] + length) / (2 * length))
    projected[0] = (u[0] + length) / 2
    return projected


def admissible(core: Core, multipliers: Floats) -> Floats:
    """Moved into the linear and second-order cones."""
    y = multipliers.copy()
    for run in core.layout.runs:
        own = run.of(y)
        if run.kind in (Nonnegative, SecondOrder):
            np.maximum(own[0], np.sqrt((own[1:] ** 2).sum(axis=0)), out=own[0])
    return y


def violation(core: Core, point: Floats) -> float:
    rows = times(core.matrix, point) + core.offset
    cones = ((run.kind(run.of(rows), run.emphasis), run.of(rows)) for run in core.layout.runs)
    return max((float(each.violation(own).max()) for each, own in cones), default=0.0)


def with_rows(core: Core, kept: Bools, matrix: Floats, cost: Floats, bounds: int = 0) -> Core:
    """The shared problem in other variables, with some of its rows and then `bounds` more inequalities.

    Rows are left out only from inequalities, or from a cone that is alone in its run.
    """
    runs: list[Run] = []
    for run in core.layout.runs:
        own, start = kept[run.rows], runs[-1].rows.stop if runs else 0
        if run.dimension > 1:
            runs.append(replace(run, start=start, dimension=int(own.sum()) // run.count))
        elif count := int(own.sum()):
            runs.append(replace(run, start=start, count=count, emphasis=np.full(count, 1 / count)))
    if bounds:
        runs.append(Run(Nonnegative, 1, bounds, len(matrix) - bounds, np.full(bounds, 1 / bounds)))
    offset, layout = (
        np.concatenate([core.offset[kept], np.zeros(bounds)]),
        replace(core.layout, runs=tuple(runs)),
    )
    return replace(core, layout=layout, matrix=matrix, offset=offset, cost=cost)
