"""The second stage in standard form: Q(h) = min {cost . y : matrix @ y + h <= 0}, some rows being equations.

Only the offset h depends on the first-stage decisions and the outcome.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from drodsl.base import limits
from drodsl.base.arrays import Bools, Floats, Ints
from drodsl.base.diagnostics import Span, error
from drodsl.base.phrases import first_few, listed, printable
from drodsl.base.tolerances import CLEAR_OF_ROUND_OFF
from drodsl.ir import build
from drodsl.ir import expressions as ex
from drodsl.ir.evaluate import Evaluator
from drodsl.ir.index_sets import IndexSet
from drodsl.ir.model import Model, Variable
from drodsl.ir.named import entry_set
from drodsl.ir.rewrite import optimised
from drodsl.ir.stages import holders
from drodsl.program.affine import Affine
from drodsl.rewrite.recourse.costs import DifferentCosts, polarities

Sparse: TypeAlias = "sparse.csr_array[np.float64, tuple[int, int]]"

_COLUMNS_AT_ONCE = 128
_NAMED = 6  # members of one condition


@dataclass(frozen=True, eq=False)
class Condition:
    """The rows of one constraint, or of one side of a decision's bounds."""

    name: str
    span: Span
    offset: ex.Expr  # a vector
    is_equality: bool = False
    is_bound: bool = False
    members: IndexSet | None = None  # of its rows, if it is over sets

    def named(self, rows: Ints) -> str:
        entries = (
            [f"[{self.members.text(row)}]" for row in rows[: _NAMED + 1].tolist()] if self.members else [""]
        )
        subject = printable(first_few([f"`{self.name}{entry}`" for entry in entries], _NAMED))
        return f"{'the bounds of ' * self.is_bound}{subject} (line {self.span.line})"


@dataclass(frozen=True, eq=False)
class Stage:
    table: str
    variables: tuple[Variable, ...]
    conditions: tuple[Condition, ...]
    matrix: Sparse
    cost: Floats

    @property
    def span(self) -> Span:
        return self.variables[0].span

    @cached_property
    def owners(self) -> Ints:
        """The condition of each row."""
        return np.repeat(np.arange(len(self.conditions)), [each.offset.dims[0] for each in self.conditions])

    @cached_property
    def is_equality(self) -> Bools:
        return np.array([each.is_equality for each in self.conditions])[self.owners]

    @cached_property
    def is_bound(self) -> Bools:
        return np.array([each.is_bound for each in self.conditions])[self.owners]

    @cached_property
    def offset(self) -> ex.Expr:
        rows = np.arange(self.owners.size)
        return build.total(self.terms(rows[None], np.ones((1, rows.size))))

    def per_entry(self, value_of: Callable[[Variable], Floats | float]) -> Floats:
        return np.concatenate([np.broadcast_to(value_of(v), v.dims).ravel() for v in self.variables])

    def split(self, entries: Floats) -> dict[str, Floats]:
        """Splits the entries by decision, with any further axes last."""
        return _split(self.variables, entries)

    def named(self, rows: Iterable[int]) -> str:
        ordered = np.unique(np.fromiter(rows, np.intp))
        owners = self.owners[ordered]
        within = ordered - np.searchsorted(self.owners, owners)
        return listed(
            [*dict.fromkeys(self.conditions[k].named(within[owners == k]) for k in np.unique(owners))]
        )

    def terms(self, rows: Ints, weights: Floats) -> ex.Expr:
        """weights * h[rows], which mentions only the conditions that it needs."""
        owners, parts = np.where(weights != 0, self.owners[rows], -1), []
        for owner in np.unique(owners[owners >= 0]).tolist():
            within = np.where(owners == owner, rows - np.searchsorted(self.owners, owner), 0)
            entries = build.take(self.conditions[owner].offset, within)
            parts.append(build.scale(weights * (owners == owner), entries))
        return build.add(*parts) if parts else build.constant(np.zeros(rows.shape), self.span)


def applied(matrix: Sparse, vectors: Affine) -> Affine:
    """matrix @ v for each of the vectors v, which follow one another."""
    (height, width), entries = matrix.shape, matrix.tocoo()
    copies = np.arange(vectors.size // width)[:, None]
    products = vectors.take(copies * width + entries.coords[1]) * np.tile(entries.data, copies.size)
    return products.scatter((copies * height + entries.coords[0]).ravel(), copies.size * height)


def standard_form(
    model: Model, fold: Callable[[ex.Expr], ex.Expr]
) -> tuple[Stage, Mapping[ex.Risk, Sequence[tuple[ex.Expr, float]]]]:
    """Returns the stage, and each term of its measures as (rest, factor), meaning rest + factor * Q.

    `fold` gives the values of measures that hold no decision.
    """
    second = model.second_stage
    assert second is not None
    if (entries := sum(math.prod(v.dims) for v in second.variables)) > limits.RECOURSE_ENTRIES:
        message = (
            f"the model has {entries:,} recourse decisions, and the limit is {limits.RECOURSE_ENTRIES:,}"
        )
        raise error("limit", message, second.variables[0].span)
    holding = holders([*optimised(model), *(c.violation for c in second.constraints)])
    rest = build.substitution(lambda node: _without_recourse(node, holding))

    def coefficients(node: ex.Expr) -> Sparse:
        return _coefficients(node, holding, second.variables, entries)

    conditions = [
        Condition(
            c.name,
            c.span,
            build.flat(fold(rest(c.violation))),
            c.is_equality,
            members=entry_set(c.axes, c.violation.dims),
        )
        for c in second.constraints
    ]
    blocks = [coefficients(c.violation) for c in second.constraints]
    columns = _split(second.variables, np.arange(entries))
    for variable in second.variables:
        for sign, bound in ((-1, variable.lower), (1, variable.upper)):
            ends = np.broadcast_to(np.inf if bound is None else bound, variable.dims)
            if (finite := np.isfinite(ends)).any():
                offset = build.constant(-sign * ends[finite], variable.span)
                members = entry_set(variable.axes, variable.dims)
                members = members and members.subset(members.name, np.flatnonzero(finite))
                conditions.append(
                    Condition(variable.name, variable.span, offset, is_bound=True, members=members)
                )
                blocks.append(sign * sparse.eye_array(entries, format="csr")[columns[variable.name][finite]])
    if not any(not condition.is_bound for condition in conditions):  # no array below may be empty
        first = second.variables[0]
        conditions.append(Condition(first.name, first.span, build.constant([0], first.span)))
        blocks.append(sparse.csr_array((1, entries)))

    cost = np.zeros(entries)
    measures: dict[ex.Risk, list[tuple[ex.Expr, float]]] = {}
    for risk, polarity in polarities(model).items():
        if not polarity:
            message = "this measure of recourse decisions is neither minimised nor maximised"
            help = "minimise it, maximise it, or bound it from one side"
            raise error("recourse", message, risk.span, help=help)
        measures[risk] = []
        for term, operand in zip(risk.terms, risk.args, strict=True):
            wanted = polarity * np.sign(term.weight) * coefficients(operand).toarray().ravel()
            cost = cost if cost.any() else wanted
            factor = polarity * np.sign(term.weight) * _multiple(wanted, cost, operand.span)
            measures[risk].append((rest(operand), float(factor)))
    matrix = sparse.csr_array(sparse.vstack(blocks, format="csr"))
    return Stage(second.table, second.variables, tuple(conditions), matrix, cost), measures


def _split(variables: Sequence[Variable], entries: NDArray[Any]) -> dict[str, NDArray[Any]]:
    parts = np.split(entries, np.cumsum([math.prod(v.dims) for v in variables])[:-1])
    return {v.name: part.reshape(v.dims + part.shape[1:]) for v, part in zip(variables, parts, strict=True)}


def _without_recourse(node: ex.Expr, holding: set[ex.Expr]) -> ex.Expr | None:
    if isinstance(node, ex.Recourse):
        return build.constant(np.zeros(node.dims), node.span)
    return None if node in holding else node


def _coefficients(root: ex.Expr, holding: set[ex.Expr], variables: Sequence[Variable], width: int) -> Sparse:
    """The coefficients of the recourse decisions, found by evaluating the linear part at unit vectors."""
    if root not in holding:
        return sparse.csr_array((math.prod(root.dims), width))
    addends: dict[ex.Expr, Floats] = {
        arg: np.zeros((*arg.dims, 1))
        for node in holding
        if isinstance(node, ex.Add | ex.Stack)
        for arg in node.args
        if arg not in holding
    }
    blocks = []
    for start in range(0, width, _COLUMNS_AT_ONCE):
        units = np.eye(width, min(_COLUMNS_AT_ONCE, width - start), -start)
        values = _Linear(_split(variables, units), addends)(root)
        blocks.append(sparse.csr_array(values.reshape(-1, units.shape[1])))
    matrix = sparse.csr_array(sparse.hstack(blocks, format="csr"))
    if not np.isfinite(matrix.data).all():
        raise error("overflow", "the coefficients here multiply out to more than a float can hold", root.span)
    return matrix


class _Linear(Evaluator):
    """Leaves out the addends, which may be factors elsewhere."""

    def __init__(self, decisions: Mapping[str, Floats], addends: Mapping[ex.Expr, Floats]) -> None:
        super().__init__(decisions)
        self._addends = addends

    def _compute(self, node: ex.Expr) -> Floats:
        if not isinstance(node, ex.Add | ex.Stack):
            return super()._compute(node)
        known = {arg: self._addends[arg] if arg in self._addends else self(arg) for arg in node.args}
        return Evaluator(known=known)(node)


def _multiple(wanted: Floats, cost: Floats, span: Span) -> float:
    """The positive factor from `cost` to `wanted`. Without one, no recourse is best for both terms."""
    if not wanted.any():
        return 0.0
    leading = np.argmax(np.abs(cost))
    factor = float(wanted[leading] / cost[leading])
    if factor <= 0 or np.abs(wanted - factor * cost).max() > CLEAR_OF_ROUND_OFF * np.abs(wanted).max():
        refusal = error(
            "recourse",
            "recourse decisions appear in two measures with different costs",
            span,
            "this is not a positive multiple of the first cost",
            "use one cost in both, as in `let cost = ...` and `E[cost] + CVaR[cost, 0.9]`",
        )
        raise DifferentCosts(*refusal.diagnostics)
    return factor
