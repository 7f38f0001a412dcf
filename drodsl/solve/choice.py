"""Which solvers to try."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Protocol, TypeGuard

from drodsl.base import limits
from drodsl.base.diagnostics import DroError, error
from drodsl.program import registry
from drodsl.program.holdings import holdings
from drodsl.program.pivots import is_mostly_crowded, is_sparse_plan
from drodsl.program.program import Program, Role
from drodsl.program.pyomo_solver import PyomoSolver
from drodsl.program.scales import MANY_TERMS
from drodsl.program.solver import Solver, is_wide, refusal
from drodsl.program.stages import second_stages

_GENERAL = ("block", "clarabel", "highs", "scip")  # the quickest first
_FOR_PLANS = ("highs", "clarabel", "block", "scip")
_FOR_HOLDINGS = ("clarabel", "block", "highs", "scip")
_FOR_TINY = ("clarabel", "highs", "scip", "block")
_FOR_PYOMO = ("highs", "scip", "ipopt")
_FEW_TERMS, _MANY_SAMPLES = 10_000, 20_000  # the simplex method pays only between these
_TINY = 2000  # terms, up to which weighing the solvers would cost more than it could save
_FEW_PRICES = 0.05  # of the variables
_SPARSE = 5  # nonzeros for each variable
_BYTES_PER_ENTRY, _BYTES_PER_FLAT_NONZERO, _BYTES_PER_PYOMO_NONZERO = 80, 150, 400


class Specialist(Solver, Protocol):
    """A solver that works on the samples' structure, and knows where that pays."""

    def is_fastest(self, program: Program) -> bool: ...


def _is_specialist(solver: object) -> TypeGuard[Specialist]:
    return hasattr(solver, "is_fastest")


def too_large(program: Program, flat: bool = True, pyomo: bool = False) -> str | None:
    size = program.size
    tests = [
        (size.variables + size.constraints, "variables and rows", limits.PROGRAM_ENTRIES, _BYTES_PER_ENTRY)
    ]
    if flat:
        tests.append((size.nonzeros, "nonzeros as one matrix", limits.FLAT_NONZEROS, _BYTES_PER_FLAT_NONZERO))
    if pyomo:
        tests.append(
            (size.nonzeros, "nonzeros as a Pyomo model", limits.PYOMO_NONZEROS, _BYTES_PER_PYOMO_NONZERO)
        )
    for count, what, limit, each in reversed(tests):
        if count > limit:
            memory = f"about {count * each / 1e9:,.0f} GB"
            return f"the program has {count:,} {what}, {memory}, and the limit is {limit:,}"
    return None


def obstacle(solver: Solver, program: Program, is_edited: bool = False) -> str | None:
    if is_edited and not isinstance(solver, PyomoSolver):
        return "it would not see the changes made in Pyomo"
    if (reason := refusal(solver, program)) or not too_large(program, flat=True, pyomo=True):
        return reason  # most programs fit every form, and a protocol is slow to test
    return too_large(program, not _is_specialist(solver), isinstance(solver, PyomoSolver))


def named(name: str, program: Program, is_edited: bool = False) -> Solver:
    solver = registry.find(name)
    if reason := obstacle(solver, program, is_edited):
        others = [
            f"`{other.name}`" for other in registry.installed() if not obstacle(other, program, is_edited)
        ]
        advice = (
            f"use {' or '.join(others)}"
            if others
            else "no installed solver can; make the model smaller or simpler"
        )
        raise error("solver-unfit", f"`{solver.name}` cannot solve this model: {reason}", help=advice)
    return solver


def automatic(program: Program, is_edited: bool = False) -> Iterator[Solver]:
    """The solvers of `able`. It is an error if there is none."""
    solvers = able(program, is_edited)
    if (first := next(solvers, None)) is None:
        unfit = _by_speed(_names(program, is_edited), program)
        reasons = "; ".join(f"`{solver.name}`: {obstacle(solver, program, is_edited)}" for solver in unfit)
        raise error("solver-unfit", "no installed solver can solve this model", help=reasons)
    return chain([first], solvers)


def able(program: Program, is_edited: bool = False) -> Iterator[Solver]:
    """The solvers that fit in order of preference, each loaded only when its turn comes."""
    solvers = _by_speed(_names(program, is_edited), program)
    return (solver for solver in solvers if not obstacle(solver, program, is_edited))


def _names(program: Program, is_edited: bool) -> tuple[str, ...]:
    """HiGHS suits a large network, whose factors may fill in, and many copies of a small one.

    An interior-point method is quicker on dualised rows, and on rows of dense data.
    """
    if is_edited:
        return _FOR_PYOMO
    is_linear = all(cone.is_linear for cone in program.cones)
    if is_linear and sum(r.terms.row.size * program.copies(r.block) for r in program.rows) <= _TINY:
        return _FOR_TINY
    if second_stages(program):
        return _FOR_PLANS
    if holdings(program).size:
        return _FOR_HOLDINGS
    is_large = is_linear and program.size.nonzeros > _FEW_TERMS
    if is_large and (is_sparse_plan(program) or is_mostly_crowded(program)):
        return _FOR_PLANS
    is_dualised = program.slots_of(lambda v: v.role is Role.PRICE).mean() > _FEW_PRICES
    if is_dualised or not is_linear:
        return _GENERAL
    size, samples = program.size, sum(block.count for block in program.blocks)
    is_plan = not program.blocks and size.nonzeros > MANY_TERMS
    is_sparse = _FEW_TERMS < size.nonzeros <= _SPARSE * size.variables and samples <= _MANY_SAMPLES
    return _FOR_PLANS if is_plan or (is_sparse and is_wide(size.constraints, size.variables)) else _GENERAL


def _by_speed(names: tuple[str, ...], program: Program) -> Iterator[Solver]:
    slower: list[Solver] = []
    for name in names:
        solver = None
        with suppress(DroError):
            solver = registry.find(name)
        if _is_specialist(solver) and (too_large(program, flat=False) or not solver.is_fastest(program)):
            slower.append(solver)
        elif solver is not None:
            yield solver
    yield from slower
