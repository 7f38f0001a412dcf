"""Takes a solver's noise out of the decisions where it would decide on which side of an event a sample lies.

The verifier counts the samples at the decisions as they are. So nothing here needs to be right: each move is
a proposal, and is kept only if it passes the same check as any answer.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Protocol, TypeAlias

import numpy as np
from scipy import sparse

from drodsl.base.arrays import Bools, Floats, Ints
from drodsl.base.tolerances import GAP, LEAST_CLEARANCE, SOLVER_NOISE, TIE
from drodsl.compile.assemble import Compiled
from drodsl.data.distribution import outcomes_of
from drodsl.ir import expressions as ex
from drodsl.ir.curvature import is_probability
from drodsl.ir.evaluate import Evaluator
from drodsl.ir.rewrite import nodes, optimised, risks_in
from drodsl.ir.set_options import TransportBall
from drodsl.ir.sizes import typical
from drodsl.program.affine import Affine
from drodsl.program.cones import Cone
from drodsl.verify.case import Case

_WINDOWS = np.geomspace(SOLVER_NOISE**2, SOLVER_NOISE, 4).tolist()  # the first is round-off
_DEPTHS = (1.1, 1.5, 2, 3)  # in ties, for each round: rounding the decisions can undo a short move
_ELASTIC = 1e4  # the price of leaving a sample where it is, and the longest move, in units of the worst miss

Decisions: TypeAlias = Mapping[str, Floats]


class Checked(Protocol):
    @property
    def fault(self) -> str | None: ...

    @property
    def upper(self) -> float: ...

    def distance(self, one: float, other: float) -> float: ...


def without_noise(
    compiled: Compiled, decisions: Decisions, check: Callable[[Decisions], Checked]
) -> Decisions:
    """Moves decisions onto the samples that they all but tie with, and just clear of those to avoid."""
    model = compiled.instance.model
    constrained, reported = _events(compiled, optimised(model)), _events(compiled, model.reports.values())
    if compiled.instance.is_distributed:  # there an event is only reported, and a few ties hardly count
        return decisions
    if not (constrained or reported) or not (mover := _Mover(compiled, decisions)).slots.size:
        return decisions

    def costs_more(moved: Decisions, start: Decisions, share: float) -> bool:
        after, before = check(moved), check(start)
        return after.upper > before.upper and after.distance(after.upper, before.upper) > share

    def cleared(start: Decisions) -> Decisions:
        first = mover.off_ties(start, constrained, _WINDOWS[0])
        for window in _WINDOWS[1:] if constrained and check(first).fault else ():
            moved = mover.off_ties(start, constrained, window)
            if moved is not start and not check(moved).fault and not costs_more(moved, start, GAP):
                return moved
        return first

    found, tied = cleared(decisions), mover.onto_ties(decisions, constrained + reported)
    if tied is decisions or check(better := cleared(tied)).fault:
        return found
    return found if costs_more(better, found, GAP / 100) and not check(found).fault else better


def _events(compiled: Compiled, roots: Iterable[ex.Expr]) -> list[ex.Risk]:
    return [
        risk
        for risk in risks_in(roots)
        if is_probability(risk)
        and ex.Uses.DECISION in risk.uses
        and risk.table in compiled.instance.tables
        and not (risk.ambiguity and risk.ambiguity.signature.has_one_member)
    ]


@dataclass(frozen=True, eq=False)
class _Near:
    """The margins of one event that are close to 0: one row for each entry, and a column for each sample."""

    risk: ex.Risk
    chosen: Bools


class _Mover:
    """Finds the least change in the continuous decisions that gives margins the values asked of them."""

    def __init__(self, compiled: Compiled, decisions: Decisions) -> None:
        scaled, self.instance = compiled.scaled, compiled.instance
        self.program, self.variables = scaled.original, {v.name: v for v in self.instance.model.variables}
        self.families = {name: self.program.variables[compiled.decisions[name]] for name in decisions}
        self.scales = scaled.scales[: self.program.slot_count] * scaled.slot_factors
        self.free = [name for name, family in self.families.items() if not family.integer]
        everything = np.arange(self.program.slot_count)
        self.slots = np.concatenate(
            [everything[:0], *(everything[self.families[n].slots] for n in self.free)]
        )

    def onto_ties(self, decisions: Decisions, risks: Sequence[ex.Risk]) -> Decisions:
        near = []
        for risk in risks:
            margins, sizes = self._margins(decisions, risk)
            # An offset inflates the terms, so noise must also be far smaller than most other margins.
            apart = np.where(np.ptp(margins, axis=1, keepdims=True) == 0, np.inf, typical(margins, 0.75))
            near.append(_Near(risk, np.abs(margins) <= SOLVER_NOISE * np.minimum(sizes, 10 * apart)))
        return self._moved(decisions, near, is_exact=True)

    def off_ties(self, decisions: Decisions, risks: Sequence[ex.Risk], window: float) -> Decisions:
        """Out of the event, for each sample that is in it by no more than that share of its terms."""
        near = []
        for risk in risks:
            margins, sizes = self._margins(decisions, risk)
            is_close = (margins <= window * sizes).all(axis=0)
            near.append(_Near(risk, is_close & (margins >= -_ELASTIC * window * sizes)))

        return self._moved(decisions, near, is_exact=False)

    def _at(self, decisions: Decisions, risk: ex.Risk, samples: Ints | None = None) -> Evaluator:
        case = Case(self.instance, risk, decisions)
        return case.at(outcomes_of(case.samples, samples))

    def _margins(self, decisions: Decisions, risk: ex.Risk) -> tuple[Floats, Floats]:
        """The margins and the size of their terms, in which a decision counts as at least its scale."""
        (operand,), weights = risk.args, self.instance.samples(risk.table).weights
        sizes = {
            name: np.abs(value)
            + (name in self.free) * self.scales[self.families[name].slots].reshape(value.shape)
            for name, value in decisions.items()
        }
        margins = _by_entry(self._at(decisions, risk)(operand), weights.size)
        return np.where(weights > 0, margins, np.nan), _by_entry(
            self._at(sizes, risk).terms(operand), weights.size
        )

    def _moved(self, decisions: Decisions, near: Sequence[_Near], is_exact: bool) -> Decisions:
        """Newton's method, until those margins are exactly 0, or else until none is in its event."""
        near = [each for each in near if each.chosen.any()]
        for depth in _DEPTHS if near else ():
            views, amounts, (limits, room) = [], [], self._limits(decisions)
            is_off = bool((room < 0).any())  # a tie must not be avoided by means of a constraint's tolerance
            for each in near:
                samples, (operand,) = np.flatnonzero(each.chosen.any(axis=0)), each.risk.args
                at, chosen = self._at(decisions, each.risk, samples), each.chosen[:, samples]
                margins, terms = (_by_entry(f(operand), chosen.shape[1])[chosen] for f in (at, at.terms))
                # Over a ball, a sample that ties is carried into the event at no cost.
                if is_exact or (each.risk.terms[0].strict and not _moves_samples(each.risk)):
                    amounts.append(margins)
                    is_off |= bool((margins != 0 if is_exact else margins > 0).any())
                else:
                    amounts.append(margins + depth * TIE * terms + LEAST_CLEARANCE)
                    is_off |= bool((margins >= -TIE * terms).any())
                views.append((at, operand, chosen))
            if not is_off:
                break
            slopes = np.vstack([self._slopes(*view) for view in views])
            if (step := self._step(slopes, np.concatenate(amounts), limits, room, is_exact)) is None:
                break
            decisions = self._stepped(decisions, step)
        return decisions

    def _slopes(self, at: Evaluator, operand: ex.Expr, chosen: Bools) -> Floats:
        used = {node.name for node in nodes([operand]) if isinstance(node, ex.Decision)}
        columns = []
        for name in self.free:
            count = self.families[name].size
            for k in range(count):
                slope = _slope(at, operand, name, np.arange(count) == k) if name in used else np.zeros(1)
                columns.append(np.broadcast_to(slope.reshape(-1, slope.shape[-1]), chosen.shape)[chosen])
        return np.nan_to_num(np.column_stack(columns), posinf=0, neginf=0)

    def _step(
        self, slopes: Floats, misses: Floats, limits: sparse.csr_array, room: Floats, is_exact: bool
    ) -> Floats | None:
        """A linear program, magnified until the worst miss is 1."""
        from scipy.optimize import LinearConstraint, milp

        scales = self.scales[self.slots]
        lengths = np.abs(slopes * scales).max(axis=1)
        distinct = np.unique(np.c_[slopes * scales, misses][lengths > 0] / lengths[lengths > 0, None], axis=0)
        rates, misses = distinct[:, :-1], distinct[:, -1]
        if is_exact:
            rates, misses = np.r_[rates, -rates], np.r_[misses, -misses]
        if not (worst := max(misses.max(initial=0), -room.min(initial=0))) > 0:
            return None
        matrix = sparse.vstack([sparse.csr_array(rates), limits])
        both_ways = sparse.hstack([matrix, -matrix, -sparse.eye_array(matrix.shape[0], len(rates))])
        ends = np.minimum(np.r_[-misses, room], _ELASTIC**2 * worst) / worst
        costs = np.r_[np.ones(2 * scales.size), np.full(len(rates), _ELASTIC)]
        found = milp(costs, constraints=LinearConstraint(sparse.csr_array(both_ways), ub=ends))
        if found.x is None:
            return None
        step = worst * scales * (found.x[: scales.size] - found.x[scales.size : 2 * scales.size])
        return np.asarray(step) if step.any() else None

    def _limits(self, decisions: Decisions) -> tuple[sparse.csr_array, Floats]:
        """The linear rows that hold decisions alone, as limits @ step <= room."""
        values, is_known = np.zeros(self.program.slot_count), np.zeros(self.program.slot_count, dtype=bool)
        values[0] = is_known[0] = True
        for name, value in decisions.items():
            values[self.families[name].slots], is_known[self.families[name].slots] = value.ravel(), True
        parts = [Affine.constant([])]
        for rows in self.program.rows:
            if rows.block is None and rows.cone.is_linear and (rows.is_bound or rows.origin is not None):
                parts += [rows.terms, -rows.terms] if rows.cone is Cone.ZERO else [rows.terms]
        terms = Affine.stack(parts)
        matrix = sparse.csr_array((terms.value, (terms.row, terms.slot)), (terms.size, values.size))
        limits = matrix[:, self.slots] @ sparse.diags_array(-self.scales[self.slots])
        lengths, room = abs(limits).sum(axis=1), np.asarray(matrix @ values)
        room[(room < 0) & (-room <= TIE / 2 * np.asarray(abs(matrix) @ np.abs(values)))] = 0
        kept = np.flatnonzero((lengths > 0) & (abs(matrix) @ (1.0 - is_known) == 0))
        return sparse.diags_array(1 / lengths[kept]) @ limits[kept], room[kept] / lengths[kept]

    def _stepped(self, decisions: Decisions, step: Floats) -> Decisions:
        moved, ends = dict(decisions), np.cumsum([self.families[name].size for name in self.free])
        for name, part in zip(self.free, np.split(step, ends[:-1]), strict=True):
            variable, old = self.variables[name], decisions[name]
            new = old + part.reshape(old.shape)
            new = np.where(np.abs(new) <= SOLVER_NOISE * np.abs(old), 0, new)  # it was all noise
            moved[name] = variable.clipped(new)
        return moved


def _moves_samples(risk: ex.Risk) -> bool:
    ball = TransportBall.find(risk.ambiguity)
    return ball is not None and ball.radius > 0


def _by_entry(values: Floats, count: int) -> Floats:
    return values.reshape(-1, values.shape[-1]) + np.zeros(count)


def _slope(at: Evaluator, root: ex.Expr, name: str, direction: Bools) -> Floats:
    """The derivative along one decision, by the chain rule."""

    def through(node: ex.Expr, *args: Floats) -> Floats:
        apart = tuple(replace(arg) for arg in node.args)  # the two factors may be one node
        return Evaluator(known=dict(zip(apart, args, strict=True)))(replace(node, args=apart))

    @cache
    def of(node: ex.Expr) -> Floats:
        if isinstance(node, ex.Decision) and node.name == name:
            return direction.reshape(*node.dims, 1).astype(float)
        if ex.Uses.DECISION not in node.uses or isinstance(node, ex.Decision | ex.Risk | ex.Verdict):
            return np.zeros((*node.dims, 1))
        first, *others = node.args
        if isinstance(node, ex.Multiply | ex.MatMul):
            return through(node, of(first), at(others[0])) + through(node, at(first), of(others[0]))
        if isinstance(node, ex.AtSample):
            return through(node, of(first), at(others[0]))
        if isinstance(node, ex.Extreme):
            return np.asarray(
                np.where(at(first) == at(node), node.sign * of(first), -np.inf).max(0) * node.sign
            )
        if isinstance(node, ex.Apply):
            with np.errstate(all="ignore"):
                length = SOLVER_NOISE * np.abs(at(first)).max(axis=0) / np.abs(of(first)).max(axis=0)
                rise = through(node, at(first) + length * of(first)) - at(node)
                return np.asarray(np.nan_to_num(rise / length))
        return through(node, *map(of, node.args))

    return of(root)
