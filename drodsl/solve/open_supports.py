"""Names the random values that a bare support leaves unbounded, where that forces a decision.

Along a ray d of the support, a piece a(z) . x + b(z) of the loss is bounded only if a(z) . d <= 0. That is a
constraint on the decisions z which nobody wrote. It matters if the model's own bounds and linear constraints
do not imply it, and it binds at the solution or there is none.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import numpy as np
from numpy.linalg import matrix_rank
from scipy import sparse

from drodsl.base.arrays import Bools, Floats, Ints, dense
from drodsl.base.limits import FACTORED_SIDE
from drodsl.base.phrases import first_few, number
from drodsl.base.tolerances import GAP
from drodsl.compile.context import Context, Mode
from drodsl.compile.pieces import loss_at_origin
from drodsl.compile.scope import Scope
from drodsl.data.instance import Instance
from drodsl.ir import expressions as ex
from drodsl.ir.curvature import is_affine
from drodsl.ir.labels import decision_labels, entry_index
from drodsl.ir.rewrite import optimised, worst_cases
from drodsl.ir.set_options import BareSupport
from drodsl.ir.sets import Region, Support
from drodsl.program.affine import Affine
from drodsl.verify.robust import geometry_of
from drodsl.verify.supports import Face

_LINEAR_PROGRAMS = 100  # for the rays, and again for the rates: a note must cost little beside the solve
_NOTES = 8
_UNBOUNDED = 3  # a status of linprog


@dataclass
class _Finding:
    sides: set[str] = field(default_factory=set)
    effects: dict[str, None] = field(default_factory=dict)

    def add(self, effect: str) -> None:
        """The same limit from both sides is a value."""
        for side, other in (("be at most ", "be at least "), ("be at least ", "be at most ")):
            if side in effect and (opposite := effect.replace(side, other)) in self.effects:
                del self.effects[opposite]
                effect = effect.replace(side, "")
        self.effects[effect] = None


def notes_on_open_supports(instance: Instance, decisions: Mapping[str, Floats] | None) -> list[str]:
    """`decisions` is None if the model has no solution."""
    risks: dict[Support, list[ex.Risk]] = {}
    for risk in worst_cases(optimised(instance.model)):
        if bare := BareSupport.find(risk.ambiguity):
            risks.setdefault(bare.support, []).append(risk)
    rays = {support: _rays(instance, support) for support in risks}
    if not any(each.size for each in rays.values()):
        return []
    space, found = _Space(instance, decisions), dict[tuple[str, str], _Finding]()
    suspects = (
        (support, ray, rate)
        for support, own in risks.items()
        for ray, rate in space.rates(own, rays[support])
    )
    for support, ray, rate in islice(suspects, _LINEAR_PROGRAMS):
        if (effect := space.effect(rate)) is not None:
            columns = instance.samples(support.table).random_columns
            names = first_few([f"`{columns[k]}`" for k in ray.row], 4)
            finding = found.setdefault((support.name, names), _Finding())
            finding.sides.add("" if ray.row.size > 1 else " above" if ray.value[0] > 0 else " below")
            finding.add(effect)
    notes = [
        f"the support `{support}` leaves {names} unbounded{min(each.sides) * (len(each.sides) == 1)}, "
        f"which {first_few(list(each.effects), 3, ', and ')}"
        for (support, names), each in found.items()
    ]
    return notes[:_NOTES] + ["more random values are unbounded in the same way"] * (len(notes) > _NOTES)


def _rays(instance: Instance, support: Support) -> Affine:
    """One entry for each ray, whose features are the random values that it moves. Each moves few."""
    geometry = geometry_of(instance, support)
    down, up = (np.flatnonzero(np.isinf(ends)) for ends in geometry.hull)
    if geometry.is_box or not (free := np.union1d(down, up)).size:
        return Affine.stack([-Affine.of_features(down), Affine.of_features(up)])
    rising, fixed = _cone(geometry.faces, free)
    # A value that rises or falls alone has a ray of its own. Those that need company take linear programs.
    rays = []
    for side, ends in ((-1, down), (1, up)):
        is_plain = ((side * rising < 0).sum(axis=0) == 0) & (abs(fixed).sum(axis=0) == 0)
        rays.append(side * Affine.of_features(free[is_plain]))
        sides = [(k, side) for k in np.flatnonzero(np.isin(free, ends) & ~is_plain).tolist()]
        for ray in _directions(rising, fixed, sides):
            rays.append((Affine.of_features(free) * ray).sum())
    return Affine.stack(rays)


def _directions(rising: Any, fixed: Any, sides: list[tuple[int, int]]) -> Iterator[Floats]:
    """For each of those values and sides that is open, the ray of least 1-norm."""
    height, width = rising.shape
    if not sides or _has_no_ray(rising, fixed):
        return
    limits, equations = np.r_[np.zeros(height), -1], sparse.hstack([fixed, -fixed])
    for k, side in sides[: _LINEAR_PROGRAMS // 2]:
        rows = sparse.vstack([-rising, -side * sparse.eye_array(1, width, k=k)])
        ray = _least(np.ones(2 * width), sparse.hstack([rows, -rows]), limits, equations, (0, None)).x
        if ray is not None:
            yield ray[:width] - ray[width:]


def _has_no_ray(rising: Any, fixed: Any) -> bool:
    """A quick test for a small cone: no direction leaves every row as it is, and none makes a row rise."""
    rows, height = sparse.vstack([rising, fixed]), rising.shape[0]
    if math.prod(rows.shape) > 2 * FACTORED_SIDE**2 or matrix_rank(rows.toarray()) < rows.shape[1]:
        return False
    if not rising.count_nonzero():
        return True
    limits = np.r_[np.zeros(height), np.ones(height)]
    most = _least(-rising.sum(axis=0), sparse.vstack([-rising, rising]), limits, fixed, (None, None))
    return bool(most.fun > -0.5)


def _cone(faces: list[Face], free: Ints) -> tuple[Any, Any]:
    """Rows that are >= 0 and rows that are 0 along a ray. Of a curved cone this keeps a flat part."""
    rising, fixed = [], []
    for face in faces:
        rates = sparse.csr_array(face.rates)[:, free]
        sizes = abs(rates).max(axis=1).toarray().ravel()
        rates = sparse.diags_array(1 / np.where(sizes > 0, sizes, 1)) @ rates
        if face.member.region is Region.EXPONENTIAL:
            rates = sparse.diags_array([-1.0, 1.0, 1.0]) @ rates[[0, 2, 1]]
        cut = {Region.NONNEGATIVE: sizes.size, Region.BALL: 1, Region.EXPONENTIAL: 2}.get(
            face.member.region, 0
        )
        rising.append(rates[:cut])
        fixed.append(rates[cut:])
    return sparse.vstack(rising, format="csr"), sparse.vstack(fixed, format="csr")


def _entry(merged: Affine, k: int) -> Affine:
    terms = merged.where(np.arange(*np.searchsorted(merged.row, [k, k + 1])))
    return replace(terms, size=1, row=0 * terms.row)


def _least(cost: Floats, rows: Any, limits: Floats, zero_rows: Any, bounds: Any) -> Any:
    from scipy.optimize import linprog

    return linprog(cost, rows, limits, zero_rows, np.zeros(zero_rows.shape[0]), bounds)


class _Space:
    """The decisions, within their bounds and the linear constraints. Slot 0 is the constant 1."""

    def __init__(self, instance: Instance, decisions: Mapping[str, Floats] | None) -> None:
        self._instance, self._variables = instance, instance.model.variables
        self._context = Context(instance, Mode(), lambda context, _: context.builder.variables("risk"))
        columns = [np.ones((1, 4))]
        for each in self._variables:
            self._context.decisions[each.name] = self._context.builder.variables(each.name, each.dims)
            facts = (
                -np.inf if each.lower is None else each.lower,
                np.inf if each.upper is None else each.upper,
                (decisions or {}).get(each.name, 0.0),
                each.is_var,  # and not a coefficient of a rule for the recourse
            )
            columns.append(np.column_stack([np.broadcast_to(fact, each.dims).ravel() for fact in facts]))
        table = np.vstack(columns)
        self._bounds, self._is_written = table[:, :2], table[:, 3] > 0
        self._point = None if decisions is None else table[:, 2]
        self._rows, self._equations = self._constraints(False), self._constraints(True)
        # A constraint on one decision is a bound, which decides most rates without a linear program.
        alone = self._rows[np.flatnonzero(np.diff(self._rows[:, 1:].indptr) == 1)]
        terms, offsets = alone[:, 1:], dense(alone[:, [0]]).ravel()
        ends = -offsets / terms.data
        np.maximum.at(self._bounds[1:, 0], terms.indices, np.where(terms.data < 0, ends, -np.inf))
        np.minimum.at(self._bounds[1:, 1], terms.indices, np.where(terms.data > 0, ends, np.inf))

    def _constraints(self, is_equality: bool) -> Any:
        chosen = [
            each.violation for each in self._instance.model.constraints if each.is_equality == is_equality
        ]
        linear = [
            violation for violation in chosen if ex.Uses.RISK not in violation.uses and is_affine(violation)
        ]
        terms = Affine.stack([Affine.constant(0), *map(Scope(self._context).lower, linear)]).merged()
        return sparse.csr_array((terms.value, (terms.row, terms.slot)), (terms.size, len(self._bounds)))

    def rates(self, risks: list[ex.Risk], rays: Affine) -> Iterator[tuple[Affine, Affine]]:
        """Each ray, as a vector of the random values, with how fast a piece of a loss grows along it.

        A rate is left out if the bounds keep it from being positive, or if it is negative at the solution.
        """
        seen = set()
        is_box = np.unique(rays.row).size == rays.row.size  # then each ray meets one addend of a sum
        for risk in risks if rays.size else ():
            loss = loss_at_origin(self._context, risk)
            if loss.smooth_atoms:  # the support bounds all the values in such a loss
                continue
            pieces = (loss.separated()[0] if is_box else loss).expanded(far_only=True)[0]
            pieces = pieces.where(pieces.feature > 0)
            own, other = replace(rays, size=loss.group.width, row=rays.feature).terms_of(pieces.feature - 1)
            pairs, pair = np.unique(pieces.row[own] * rays.size + rays.row[other], return_inverse=True)
            values = pieces.value[own] * rays.value[other]
            rates = Affine(pairs.size, pair, pieces.slot[own], 0 * pair, values).merged()
            for k in np.flatnonzero(self._may_matter(rates)).tolist():
                rate, ray = _entry(rates, k), pairs[k] % rays.size
                if (key := (ray, rate.key())) not in seen:
                    seen.add(key)
                    moved = rays.take([ray])
                    yield Affine.constant(np.bincount(moved.feature, moved.value)), rate

    def _may_matter(self, rates: Affine) -> Bools:
        def total(parts: Floats | Bools) -> Floats:
            return np.bincount(rates.row, parts, rates.size).astype(float)

        is_plain = rates.slot < len(self._bounds)
        slots = rates.slot * is_plain
        can_rise = total((rates.value[:, None] * self._bounds[slots]).max(axis=1)) > 0
        if self._point is not None:
            at = self._point[slots]
            can_rise &= total(rates.value * at) >= -GAP * total(
                np.abs(rates.value) * np.maximum(np.abs(at), 1)
            )
        return np.asarray(can_rise & (total(~is_plain) == 0))

    def effect(self, rate: Affine) -> str | None:
        """What rate <= 0 does to the decisions, unless they meet it anyway."""
        low, high = self._range(rate)
        slack = GAP * np.abs(rate.value).max()
        if not high > slack:
            return None
        if low > slack:
            return "makes a worst case infinite, whatever the decisions"
        moving = rate.where(rate.slot > 0)
        if not self._is_written[moving.slot].all():
            return None  # a rule for the recourse is there to absorb such constraints
        names = self._names(moving.slot)
        if moving.slot.size > 1:
            is_pinned = low >= -slack and not np.ptp(np.sign(moving.value)) and rate.slot.all()
            if is_pinned and not self._bounds[moving.slot, int(moving.value[0] < 0)].any():
                return f"forces {names} to 0"
            return f"restricts {names}"
        limit = number(-rate.value[rate.slot == 0].sum() / moving.value[0])
        if low >= -slack:
            return f"forces {names} to {limit}"
        return f"forces {names} to be at {'most' if moving.value[0] > 0 else 'least'} {limit}"

    def _range(self, rate: Affine) -> tuple[float, float]:
        """The rate's least and largest value, or nan if the linear constraints have no solution."""
        cost, limits = np.bincount(rate.slot, rate.value, len(self._bounds)), np.zeros(self._rows.shape[0])
        size, ends = np.abs(cost).max(), []
        for side in (1, -1):
            found = _least(side * cost / size, self._rows, limits, self._equations, self._bounds)
            is_open = found.status == _UNBOUNDED
            ends.append(side * (size * found.fun if found.success else -np.inf if is_open else np.nan))
        return ends[0], ends[1]

    def _names(self, slots: Ints) -> str:
        labels, names = decision_labels(self._instance.model), []
        for each in self._variables:
            own = slots - self._context.decisions[each.name].slot[0]
            for k in own[(own >= 0) & (own < np.prod(each.dims))][:5]:
                index = (
                    f"[{entry_index(labels[each.name], np.unravel_index(k, each.dims))}]" if each.dims else ""
                )
                names.append(f"`{each.name}{index}`")
        return first_few(names, 4)
