"""Directions in which the decisions can run away."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from drodsl.arrays import Floats
from drodsl.compiler.assemble import Compiled
from drodsl.conic.affine import Affine
from drodsl.conic.cones import Cone
from drodsl.conic.products import Point
from drodsl.conic.program import Program, Role, Rows, Variables
from drodsl.conic.solver import Solution, Status
from drodsl.ir import expressions as ex
from drodsl.ir.atoms import SOFTPLUS
from drodsl.ir.rewrite import nodes
from drodsl.solving import choice
from drodsl.solving.attempts import guarded
from drodsl.solving.certificate import Candidate
from drodsl.solving.request import Request

_FAR_MARGIN = 9.0  # the loss of a sample this far on the right side is about 1e-4
_LONGEST_RAY = 1e7  # a longer one is round-off: it gains 1 in the scaled objective only by its length
_SHORTEST_RAY = 1e-3
_PROBE_SAMPLES = 2000


def descent(compiled: Compiled, request: Request) -> Mapping[str, Floats] | None:
    """A direction along which every constraint keeps holding and the objective falls without end."""
    program = _recession(compiled.program)
    ray = _direction(compiled, program, [Rows("falls", -program.objective - 1)], request)
    if ray is None or (length := sum(float(np.abs(step).sum()) for step in ray.values())) > _SHORTEST_RAY:
        return ray
    # Beside a large cost the solver's tolerance alone can gain 1. A true ray can be made longer.
    falls = Rows("falls", -program.objective * length - 1)
    return _direction(compiled, program, [falls], request)


def drift(candidate: Candidate, request: Request) -> Mapping[str, Floats] | None:
    """A direction like that of a failed solver's point, which breaks no constraint and never costs anything.

    The objective may keep improving that way at a fading rate, as a logarithm does, and no ray shows that.
    """
    compiled, values = candidate.compiled, candidate.claim.values or ()
    program = _recession(compiled.program)
    heading = np.zeros(program.slot_count)
    for family, value in zip(program.variables, values, strict=True):
        if family.role is Role.DECISION:
            heading[family.slots] = value
    if not heading.any():
        return None
    along = (Affine.of_slots(np.arange(heading.size)) * (heading / np.abs(heading).max())).sum()
    return _direction(
        compiled, program, [Rows("no_dearer", -program.objective), Rows("along", along - 2)], request
    )


def may_be_separable(candidate: Candidate) -> bool:
    """A cheap sign: samples at whose margins the logistic loss has all but vanished."""
    program = candidate.compiled.program
    point = Point(program, candidate.claim.values or ())
    arguments = [point(_arguments(rows), rows.block) for rows in program.rows if rows.cone is Cone.SOFTPLUS]
    if not arguments:
        return False
    if any(family.role is Role.PRICE for family in program.variables):  # the slopes are paid for
        return max(float(u.max()) for u in arguments) < -_FAR_MARGIN
    return min(float(u.min()) for u in arguments) < -_FAR_MARGIN


def separation(compiled: Compiled, request: Request) -> Mapping[str, Floats] | None:
    """A direction that costs nothing, lowers no margin of a logistic loss, and raises some."""
    program = compiled.program
    curved = [rows for rows in program.rows if rows.cone is Cone.SOFTPLUS]
    if not curved or not _gains_from_any_softplus(compiled):
        return None
    free = _recession(program)
    demands = [Rows("no_dearer", -free.objective)]
    # Under a plain mean one sample's gain is enough. Where the samples are reweighted, all must gain.
    is_plain = all(
        np.isin(rows.terms.slot[rows.terms.row % 2 == 0], program.objective.slot).all() for rows in curved
    )
    rates = [
        replace(rows, terms=_linear(_arguments(rows)), cone=Cone.NONNEGATIVE, dimension=1) for rows in curved
    ]
    demands += [replace(rows, terms=-rows.terms - (0 if is_plain else 1)) for rows in rates]
    if is_plain:
        demands.append(Rows("gains", -Affine.total([_total(program, rows) for rows in rates]) - 1))
    is_large = max((block.count for block in program.blocks), default=0) > _PROBE_SAMPLES
    if is_large and _direction(compiled, _thinned(free), demands, request) is None:
        return None  # what some of the samples rule out, all of them do
    return _direction(compiled, free, demands, request)


def _gains_from_any_softplus(compiled: Compiled) -> bool:
    """Whether each one lies in the objective, under nothing but sums and expectations."""
    model = compiled.instance.model

    def holds_softplus(roots: list[ex.Expr]) -> bool:
        return any(isinstance(node, ex.Apply) and node.atom is SOFTPLUS for node in nodes(roots))

    if model.objective is None or holds_softplus([constraint.excess for constraint in model.constraints]):
        return False
    curved = [node for node in nodes([model.objective.expression]) if isinstance(node, ex.Extreme | ex.Apply)]
    return not any(holds_softplus(list(node.args)) for node in curved)


def _arguments(rows: Rows) -> Affine:
    return rows.terms.take(np.arange(1, rows.terms.size, 2))


def _linear(terms: Affine) -> Affine:
    return terms.where(terms.slot > 0)


def _total(program: Program, rows: Rows) -> Affine:
    """The weighted sum of the rows over the samples, in shared slots where it can be."""
    terms = rows.terms.sum()
    for definition in program.rows:
        if definition.defines is not None and definition.block == rows.block:
            slots = program.variables[definition.defines].slots
            used = terms.where((terms.slot >= slots.start) & (terms.slot < slots.stop))
            terms += (definition.terms.take(used.slot - slots.start) * used.value).sum()
    if rows.block is None:
        return terms
    block = program.blocks[rows.block]
    means = np.r_[block.weights.sum(), block.weights @ block.data][terms.feature]
    value = terms.value * np.where(program.slot_blocks[terms.slot] < 0, means, 1)
    return replace(terms, feature=0 * terms.feature, value=value).merged()


def _thinned(program: Program) -> Program:
    blocks = []
    for block in program.blocks:
        kept = slice(None, None, max(1, block.count // _PROBE_SAMPLES))
        blocks.append(
            replace(block, data=block.data[kept], weights=block.weights[kept], sources=block.sources[kept])
        )
    return replace(program, blocks=tuple(blocks))


def _recession(program: Program) -> Program:
    """Without constants, and with softplus(u) as max(u, 0)."""
    rows = []
    for family in program.rows:
        terms = _linear(family.terms)
        if family.cone is Cone.SOFTPLUS:
            above = terms.take(np.arange(0, terms.size, 2))
            terms = Affine.stack([above, above - _linear(_arguments(family))])
            family = replace(family, cone=Cone.NONNEGATIVE, dimension=1)
        rows.append(replace(family, terms=terms))
    variables = tuple(replace(family, integer=False) for family in program.variables)
    return Program(program.blocks, variables, tuple(rows), _linear(program.objective))


def _direction(
    compiled: Compiled, program: Program, demands: list[Rows], request: Request
) -> Mapping[str, Floats] | None:
    """The shortest one in the 1-norm, which moves few decisions. The result is in the program's scale."""
    decisions = [family for family in program.variables if family.role is Role.DECISION]
    if not decisions:
        return None
    steps = Affine.of_slots(
        np.concatenate([np.arange(program.slot_count)[family.slots] for family in decisions])
    )
    sizes = Affine.of_slots(program.slot_count + np.arange(steps.size))
    variables = (*program.variables, Variables("size", (steps.size,), program.slot_count))
    rows = (*program.rows, *demands, Rows("size_bound", Affine.stack([sizes - steps, sizes + steps])))
    search = Program(program.blocks, variables, rows, sizes.sum())
    claim = Solution(Status.FAILED)
    for solver in choice.automatic(search):
        claim = guarded(partial(solver.solve, search, request.on_the_side().settings()))
        if claim.status is not Status.FAILED:
            break
    if claim.status is not Status.OPTIMAL or claim.values is None or claim.values[-1].sum() > _LONGEST_RAY:
        return None
    least = 1e-6 * claim.values[-1].max()
    found = {
        name: claim.values[k] for name, k in compiled.decisions.items() if program.variables[k] in decisions
    }
    return {name: np.where(np.abs(step) > least, step, 0) for name, step in found.items()}
