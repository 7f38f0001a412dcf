"""The few points of a polytope among which a convex loss is highest."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from drodsl.base import limits
from drodsl.base.arrays import Bools, Floats, Ints
from drodsl.base.diagnostics import DroError, error
from drodsl.base.phrases import figure
from drodsl.data.instance import Instance
from drodsl.ir import build
from drodsl.ir import expressions as ex
from drodsl.ir.atoms import ABS
from drodsl.ir.evaluate import Evaluator, Outcomes
from drodsl.ir.rewrite import integrand
from drodsl.ir.set_options import BareSupport
from drodsl.program.affine import Affine
from drodsl.program.cones import Cone
from drodsl.program.extreme_rays import TooManyRaysError, extreme_rays
from drodsl.verify.case import Case
from drodsl.verify.pieces import Linearisation
from drodsl.verify.ranges import Geometry
from drodsl.verify.robust import geometry_of

_DIMENSIONS = 256  # past this, even a simplex takes long to list


@dataclass(frozen=True, eq=False)
class Vertices:
    """Each entry of the loss is a sum of addends, and each addend is highest at one of the points."""

    points: Floats
    addends: ex.Expr
    entries: Ints  # of each addend
    uses: Any  # a row for each addend, with an entry for each random value in it

    def upper_bound(self, case: Case) -> Floats:
        highest = case.at(Outcomes(self.points))(self.addends).max(axis=1)
        return np.bincount(self.entries, highest).reshape(case.risk.dims).astype(float)


def vertices_of(instance: Instance, risk: ex.Risk) -> Vertices | None:
    """Returns None if a curved condition bounds the values that the loss uses."""
    geometry, loss = geometry_of(instance, BareSupport.of(risk).support), build.flat(integrand(risk))
    if geometry.is_box:
        addends, entries = _separated(loss, geometry.width)
        uses = values_in(addends, geometry.width)
        return Vertices(_corners(geometry, uses, risk), addends, entries, uses)
    points = _of_polytope(geometry, np.unique(values_in(loss, geometry.width).indices), risk)
    everything = sparse.csr_array(np.ones((loss.dims[0], geometry.width)))
    return None if points is None else Vertices(points, loss, np.arange(loss.dims[0]), everything)


def values_in(root: ex.Expr, width: int) -> Any:
    """Which random values each entry depends on, whatever the decisions are."""

    def as_kink(node: ex.Expr) -> ex.Expr | None:
        if not isinstance(node, ex.Apply) or ex.Uses.RANDOM not in node.uses:
            return None
        sizes = build.make(ex.Apply, [kinked(node.args[0])], atom=ABS)
        return build.total(sizes) if node.atom.reduces else sizes

    def size(node: ex.Expr) -> Floats:
        return np.ones((*node.dims, 1)) if node.uses else np.abs(Evaluator()(node))

    kinked = build.substitution(as_kink)
    uses = Linearisation(kinked(root), size, np.zeros(width), as_terms=True).slopes
    uses.eliminate_zeros()
    return uses


def _separated(loss: ex.Expr, width: int) -> tuple[ex.Expr, Ints]:
    """The loss as addends that share no random value within an entry, and the entry of each."""
    terms: list[ex.Expr] = []  # of which the loss is a linear function

    def stand_in(node: ex.Expr) -> ex.Expr | None:
        is_product = isinstance(node, ex.Multiply | ex.MatMul) and all(arg.uses for arg in node.args)
        if is_product and isinstance(node, ex.MatMul) and not node.shape:
            return linear(build.total(build.make(ex.Multiply, node.args)))
        if not (is_product or isinstance(node, ex.Apply | ex.Extreme | ex.Risk | ex.Random | ex.Decision)):
            return None
        start = sum(term.dims[0] for term in terms)
        terms.append(build.flat(node))
        return ex.Random(shape=node.shape, span=node.span, name="", table="", start=start)

    linear = build.substitution(stand_in)
    form, starts = linear(loss), np.cumsum([0, *(term.dims[0] for term in terms)])
    found = Linearisation(form, Evaluator(), np.zeros(starts[-1])).pieces(False)
    weights, size = found.slopes.tocoo(), loss.dims[0]
    # The nodes of a graph are the weighted terms, and the random values within each entry.
    used = sparse.vstack([values_in(term, width) for term in terms], format="csr")[weights.col].tocoo()
    keys, value = np.unique(weights.row[used.row].astype(np.intp) * width + used.col, return_inverse=True)
    links = sparse.coo_array((used.data, (used.row, weights.nnz + value)), (weights.nnz + keys.size,) * 2)
    count, component = connected_components(links, directed=False)
    addend = size + component[: weights.nnz].astype(np.intp)  # the first addends are the entries' constants
    entries = np.r_[np.arange(size), np.zeros(count, dtype=np.intp)]
    entries[addend] = weights.row
    parts: list[ex.Expr] = [build.constant(np.r_[found.values, np.zeros(count)], loss.span)]
    for term, start, end in zip(terms, starts, starts[1:], strict=False):
        if (own := np.flatnonzero((start <= weights.col) & (weights.col < end))).size:
            weighted = build.scale(weights.data[own], build.take(term, weights.col[own] - start))
            parts.append(build.make(ex.Scatter, [weighted], index=addend[own], shape=entries.shape))
    return build.plus(parts), entries


def _corners(geometry: Geometry, uses: Any, risk: ex.Risk) -> Floats:
    """Points that show each addend every corner of its own values. Values that never meet switch together."""
    (lower, upper), used = geometry.hull, np.unique(uses.indices)
    if not np.isfinite(upper - lower)[used].all():
        raise _unbounded(risk)
    free = used[(lower < upper)[used]]
    own = uses[:, free]
    if 2 ** (most := int(np.diff(own.indptr).max())) > limits.VERTICES:
        raise _too_many(risk, figure(2**most))
    meets, colours = sparse.csr_array(own.T @ own), np.full(free.size, -1)
    for k in range(free.size):
        taken = colours[meets.indices[meets.indptr[k] : meets.indptr[k + 1]]]
        colours[k] = np.setdiff1d(np.arange(taken.size + 1), taken)[0]
    if (count := 2 ** int(colours.max(initial=-1) + 1)) > limits.VERTICES:
        raise _too_many(risk, figure(count))
    _require_room(risk, count, max(geometry.width, uses.shape[0]))
    points = np.tile(geometry.start, (count, 1))
    points[:, free] = np.where(np.arange(count)[:, None] >> colours & 1, upper[free], lower[free])
    return points


def _of_polytope(geometry: Geometry, used: Ints, risk: ex.Risk) -> Floats | None:
    """The vertices of the factor of the support that holds those values, as its scaled program gives it."""
    program, width = geometry.program.program, geometry.width
    matrix, values = (
        sparse.csr_array((terms.value, (terms.row, terms.slot)), (terms.size, program.slot_count))
        for terms in (
            Affine.stack([rows.terms for rows in program.rows]),
            geometry.program.slots.take(1 + np.arange(width)),
        )
    )
    cones = np.concatenate([np.full(rows.terms.size, rows.cone) for rows in program.rows])
    rates = abs(matrix[:, 1:])
    component = connected_components(rates.T @ rates, directed=False)[1]
    is_kept: Bools = np.isin(component, component[values[used][:, 1:].indices])
    is_met = rates @ is_kept > 0
    if not all(cone.is_linear for cone in set(cones[is_met])):
        return None
    if (count := int(is_kept.sum())) > _DIMENSIONS:
        raise _too_many(risk, f"too many to list, in {count:,} dimensions")
    slots = np.flatnonzero(np.r_[True, is_kept])
    rows = matrix[np.flatnonzero(is_met)][:, slots].toarray()
    try:
        rays = extreme_rays(
            np.vstack([np.eye(1, 1 + count), rows, -rows[cones[is_met] == Cone.ZERO]]), limits.VERTICES
        )
    except TooManyRaysError:
        raise _too_many(risk, f"more than {limits.VERTICES:,}") from None
    if rays is None or not len(rays) or not (rays[:, 0] > 0).all():
        raise _unbounded(risk)
    _require_room(risk, len(rays), max(width, math.prod(risk.dims)))
    points, moving = (
        np.tile(geometry.inner_point, (len(rays), 1)),
        np.flatnonzero(abs(values[:, 1:]) @ is_kept),
    )
    points[:, moving] = (rays / rays[:, :1]) @ values[moving][:, slots].toarray().T
    return points


def _require_room(risk: ex.Risk, count: int, width: int) -> None:
    if count * width > limits.SAMPLED_CELLS:
        message = (
            f"{count:,} vertices with {width:,} values each exceed the limit of {limits.SAMPLED_CELLS:,}"
        )
        raise error("limit", message, risk.span, help="use fewer random values in each curved term")


def _too_many(risk: ex.Risk, count: str) -> DroError:
    return error(
        "limit",
        f"a curved loss is taken at each vertex of the support; there are {count}, and the limit is "
        f"{limits.VERTICES:,}",
        risk.span,
        help="bound the argument instead: `worst(U) (abs(e))^2` is the worst `e^2`, and needs no vertices",
    )


def _unbounded(risk: ex.Risk) -> DroError:
    message = "a curved loss needs a support that bounds the random values in it"
    return error("pairing", message, risk.span, help="bound each of them from both sides")
