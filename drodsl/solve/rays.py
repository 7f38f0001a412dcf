"""Directions in which the decisions can run away."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from drodsl.base.arrays import Floats
from drodsl.base.phrases import listed
from drodsl.base.tolerances import CLEAR_OF_ROUND_OFF, SOLVER_NOISE
from drodsl.compile.assemble import Compiled
from drodsl.ir import expressions as ex
from drodsl.ir.atoms import LOGSUMEXP, SOFTPLUS
from drodsl.ir.named import entry_texts
from drodsl.ir.rewrite import nodes
from drodsl.program.affine import Affine
from drodsl.program.cones import Cone
from drodsl.program.flat import flatten
from drodsl.program.products import Point
from drodsl.program.program import Program, Role, Rows, Variables
from drodsl.program.repair import feasible_values
from drodsl.program.solver import Status
from drodsl.solve.candidate import Candidate
from drodsl.solve.choice import too_large
from drodsl.solve.claims import bundled_claims
from drodsl.solve.request import Request

_FAR_MARGIN = 9.0  # the loss of a sample this far on the right side is about 1e-4
_FEW_SAMPLES, _PROBE_SAMPLES = 16, 2000
_ENTRIES_NAMED = 8


def descent(program: Program, request: Request) -> Sequence[Floats] | None:
    """A direction along which every constraint keeps holding and the objective falls without end."""
    free = _recession(program)
    if (ray := _direction(free, [Rows("falls", -free.objective - 1)], request, insists=True)) is None:
        return None
    # The row has lost the costs that cancel, to whose round-off the fall may be owed.
    sizes = replace(free.objective, value=np.abs(free.objective.value))
    return ray if CLEAR_OF_ROUND_OFF * Point(free, [np.abs(step) for step in ray])(sizes)[0] < 1 else None


def drift(candidate: Candidate, request: Request) -> Sequence[Floats] | None:
    """A direction like that of a failed solver's point, which breaks no constraint and never costs anything.

    The objective may keep improving that way at a fading rate, as a logarithm does, and no ray shows that.
    """
    program = _recession(candidate.compiled.program)
    heading = np.zeros(program.slot_count)
    for family, value in zip(program.variables, candidate.claim.values or (), strict=True):
        if family.role is Role.DECISION:
            heading[family.slots] = value
    if not heading.any():
        return None
    along = (Affine.of_slots(np.arange(heading.size)) * (heading / np.abs(heading).max())).sum()
    return _direction(program, [Rows("no_dearer", -program.objective), Rows("along", along - 2)], request)


def motion(compiled: Compiled, ray: Sequence[Floats]) -> str:
    """How the decisions move along a ray, in words."""
    families = compiled.program.variables
    steps = {name: k for name, k in compiled.decisions.items() if families[k].role is Role.DECISION}
    noise = 10 * SOLVER_NOISE * max(np.abs(ray[k]).max() for k in steps.values())
    axes = {variable.name: variable.axes for variable in compiled.instance.model.variables}
    moves, count = [], 0
    for name, k in steps.items():
        positions, shape = np.flatnonzero(np.abs(ray[k]) > noise), families[k].shape
        count, first = count + positions.size, positions[:_ENTRIES_NAMED].tolist()
        for position, entry in zip(first, entry_texts(axes.get(name, ()), shape, first), strict=True):
            index = f"[{entry}]" if shape else ""
            moves.append(f"`{name}{index}` {'grows' if ray[k][position] > 0 else 'falls'}")
    if count > _ENTRIES_NAMED:
        moves[_ENTRIES_NAMED - 1 :] = [f"{count - _ENTRIES_NAMED + 1} more entries move"]
    return listed(moves)


def may_be_separable(candidate: Candidate) -> bool:
    """A cheap sign: samples at whose margins the logistic loss has all but vanished."""
    program, point = candidate.compiled.program, candidate.scaled_point
    curved = [rows for rows in program.rows if rows.cone is Cone.SOFTPLUS]
    if not curved:
        return False

    def margins(rows: Rows, first: int | None = None) -> Floats:
        """By how much the largest of 0 and the arguments leads each of the others."""
        pieces = point(rows.terms, rows.block, first).reshape(-1, rows.dimension)
        pieces = np.sort(np.c_[np.zeros(len(pieces)), pieces[:, 1:]])
        return np.asarray(pieces[:, -1:] - pieces[:, :-1])

    # Where slopes are paid for, or samples are reweighted, all margins must grow. A few often show otherwise.
    is_paid = _prices_all_slopes(candidate.compiled) or _holds_all_slopes(program)
    if is_paid or not _is_plain_mean(program):
        return all(margins(r, first).min() > _FAR_MARGIN for first in (_FEW_SAMPLES, None) for r in curved)
    return any(margins(rows).max() > _FAR_MARGIN for rows in curved)


def separation(compiled: Compiled, request: Request) -> Sequence[Floats] | None:
    """A direction that costs nothing, lowers no margin of a logistic loss, and raises some."""
    program = compiled.program
    curved = [rows for rows in program.rows if rows.cone is Cone.SOFTPLUS]
    if not curved or not _gains_from_any_softplus(compiled):
        return None
    free = _recession(program)
    demands = [Rows("no_dearer", -free.objective)]
    # Under a plain mean one sample's gain is enough. Where the samples are reweighted, all must gain.
    is_plain = _is_plain_mean(program)
    rates = [Rows(rows.name, _linear(_leads(rows)), block=rows.block) for rows in curved]
    if is_plain:
        demands.append(Rows("gains", Affine.total([_total(program, rows) for rows in rates]) - 1))
    else:
        demands += [replace(rows, terms=rows.terms - 1) for rows in rates]
    if program.has_groups and (ray := _direction(_ungrouped(free), demands, request)) is not None:
        return ray
    is_large = max((block.count for block in program.blocks), default=0) > _PROBE_SAMPLES
    if is_large and _direction(_thinned(free), demands, request) is None:
        return None  # what some of the samples rule out, all of them do
    return _direction(free, demands, request)


def _is_plain_mean(program: Program) -> bool:
    """Whether the objective pays for each softplus directly."""
    is_paid = program.slots_of(lambda family: family.role is not Role.DECISION)
    is_paid &= np.bincount(program.objective.slot, minlength=program.slot_count) > 0
    bounds = (rows.entries()[0] for rows in program.rows if rows.cone is Cone.SOFTPLUS)
    return all(np.bincount(t.row, is_paid[t.slot] & (t.value > 0), t.size).all() for t in bounds)


def _prices_all_slopes(compiled: Compiled) -> bool:
    """A ball charges for the slopes in the values that it moves, which leaves out those that are given."""
    objective = compiled.instance.model.objective
    if objective and any(isinstance(node, ex.Given) for node in nodes([objective.expression])):
        return False
    return any(family.role is Role.PRICE for family in compiled.program.variables)


def _holds_all_slopes(program: Program) -> bool:
    """Whether each decision that multiplies data is in a shared row, as under a penalty."""
    is_free = program.slots_of(lambda family: family.role is Role.DECISION)
    for rows in (
        rows for rows in program.rows if rows.block is None and rows.origin is None and not rows.is_bound
    ):
        is_free[rows.terms.slot] = False
    slopes = np.concatenate([rows.terms.slot[rows.terms.feature > 0] for rows in program.rows])
    return bool(slopes.any()) and not is_free[slopes].any()


def _gains_from_any_softplus(compiled: Compiled) -> bool:
    """Whether each one lies in the objective, under nothing but sums and expectations."""
    model = compiled.instance.model

    def holds_softplus(roots: list[ex.Expr]) -> bool:
        return any(isinstance(node, ex.Apply) and node.atom in (SOFTPLUS, LOGSUMEXP) for node in nodes(roots))

    if model.objective is None or holds_softplus([constraint.violation for constraint in model.constraints]):
        return False
    curved = [node for node in nodes([model.objective.expression]) if isinstance(node, ex.Extreme | ex.Apply)]
    return not any(holds_softplus(list(node.args)) for node in curved)


def _leads(rows: Rows) -> Affine:
    """For each softplus, the sum of its heights above its asymptotes. As that grows, it nears the highest."""
    t, *u = rows.entries()
    return Affine.total([t, *(t - each for each in u)])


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


def _ungrouped(free: Program) -> Program:
    """The directions in which no sample worsens its group's mean. They need no row for each group."""
    rows, signs = [], set[tuple[int, float]]()
    for family in free.rows:
        is_mean = (family.terms.feature > 0) & (family.block is None and family.cone is Cone.NONNEGATIVE)
        means = family.terms.where(is_mean)
        signs |= set(zip(means.slot.tolist(), np.sign(means.value).tolist(), strict=True))
        rows.append(replace(family, terms=family.terms.where(~is_mean)))
    if any(t.feature.any() for t in (free.objective, *(r.terms for r in rows if r.block is None))):
        return free
    for slot, sign in sorted(signs):
        rows.append(Rows("no_worse", Affine.of_slots([slot]) * sign, block=int(free.slot_blocks[slot])))
    return replace(free, blocks=tuple(replace(b, groups=None) for b in free.blocks), rows=tuple(rows))


def _thinned(program: Program) -> Program:
    blocks = (b.part(np.arange(0, b.count, max(1, b.count // _PROBE_SAMPLES))) for b in program.blocks)
    return replace(program, blocks=tuple(blocks))


def _recession(program: Program) -> Program:
    """The directions in which a feasible point can move without end."""
    rows = [replace(family, terms=_linear(family.terms)).with_asymptotes() for family in program.rows]
    variables = tuple(replace(family, integer=False) for family in program.variables)
    return Program(program.blocks, variables, tuple(rows), _linear(program.objective))


def _direction(
    program: Program, demands: list[Rows], request: Request, insists: bool = False
) -> Sequence[Floats] | None:
    """One that meets the rows to round-off. A solver seeks the shortest in the 1-norm, which moves little.

    With `insists`, the next solver is asked where one says that there is none.
    """
    slots = np.arange(program.slot_count)
    decisions = [slots[family.slots] for family in program.variables if family.role is Role.DECISION]
    wanted = replace(program, rows=(*program.rows, *demands))
    if not decisions or too_large(wanted):
        return None
    steps = Affine.of_slots(np.concatenate(decisions))
    sizes = Affine.of_slots(program.slot_count + np.arange(steps.size))
    variables = (*program.variables, Variables("size", (steps.size,), program.slot_count))
    rows = (*wanted.rows, Rows("size_bound", Affine.stack([sizes - steps, sizes + steps])))
    for claim in bundled_claims(Program(program.blocks, variables, rows, sizes.sum()), request):
        if claim.status is Status.INFEASIBLE and not insists:
            break
        if claim.values is None or not (insists or claim.status is Status.OPTIMAL):
            continue
        for ray in feasible_values(wanted, claim.values[:-1]):
            if _gains_more_than_round_off(wanted, ray):
                return ray
    return None


def _gains_more_than_round_off(program: Program, ray: Sequence[Floats]) -> bool:
    """The only constants are the gains that were demanded. A very long ray could owe them to round-off."""
    flat = flatten(program)
    terms = abs(flat.matrix) @ np.abs(np.concatenate([step.ravel() for step in ray]))
    return bool((CLEAR_OF_ROUND_OFF * terms < np.abs(flat.offset))[flat.offset != 0].all())
