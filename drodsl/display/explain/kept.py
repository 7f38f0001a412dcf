"""Which of the user's constraints the program holds just as written, so that they can keep their indices.

No rewrite is trusted for this: the rows and the constraint are compared at a random point.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from drodsl.base.arrays import Floats, dense
from drodsl.base.tolerances import CLEAR_OF_ROUND_OFF
from drodsl.data.instance import Instance
from drodsl.display.explain.layout import Group, Layout
from drodsl.ir import expressions as ex
from drodsl.ir.evaluate import Evaluator, Outcomes
from drodsl.ir.rewrite import nodes
from drodsl.program.affine import Affine
from drodsl.program.program import Program

_LINEAR = ex.Constant | ex.Add | ex.Multiply | ex.MatMul | ex.Take | ex.Scatter | ex.Stack | ex.Sum


class Comparer:
    def __init__(self, program: Program, layout: Layout, instance: Instance) -> None:
        self._program, self._layout, self._instance = program, layout, instance
        self._point = np.r_[1, np.random.default_rng(0).uniform(1, 2, program.slot_count - 1)]

    def is_objective(self, expression: ex.Expr, sense: int) -> bool:
        return self._agree(self._program.objective * sense, [expression], None, None)

    def are_rows(self, name: str, violations: Sequence[ex.Expr], group: Group | None) -> bool:
        """Whether the rows of that name are those violations, negated, in each block of the group."""
        for block in group.members if group else [None]:
            own = [self._program.rows[k] for k in self._layout.rows[block]]
            terms = Affine.stack([Affine.constant([]), *(rows.terms for rows in own if rows.name == name)])
            if not self._agree(-terms, violations, block, group.table if group else None):
                return False
        return True

    def _agree(self, terms: Affine, values: Sequence[ex.Expr], block: int | None, table: str | None) -> bool:
        families = {v.name: v for v in self._program.variables if v.block in (None, block)}
        decisions: dict[str, Floats] = {}
        for node in nodes(values):
            if isinstance(node, ex.Decision):
                family = families.get(node.name)
                is_own = family and isinstance(node, ex.Recourse) == (family.block is not None)
                if not (family and is_own and node.name in self._layout.users):
                    return False
                decisions[node.name] = self._point[family.slots].reshape(node.dims)
            elif not (
                node.table == table if isinstance(node, ex.Random | ex.Given) else isinstance(node, _LINEAR)
            ):
                return False
        features, outcome = np.ones(1), None
        if block is not None:
            if table is None:
                return False
            rows, samples = self._program.blocks[block], self._instance.tables[table]
            features, first = np.r_[1, dense(rows.data[:1]).ravel()], rows.sources[:1]
            outcome = Outcomes(samples.random[first], samples.given[first])
        evaluate = Evaluator(decisions, outcome)
        theirs = np.concatenate([evaluate(value).ravel() for value in values])
        addends = terms.value * self._point[terms.slot] * features[terms.feature]
        ours, sizes = (np.bincount(terms.row, each, terms.size) for each in (addends, np.abs(addends)))
        return ours.shape == theirs.shape and bool(
            (np.abs(ours - theirs) <= CLEAR_OF_ROUND_OFF * sizes).all()
        )
