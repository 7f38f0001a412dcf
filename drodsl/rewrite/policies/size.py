"""Counts the terms that rules put into a model's expressions, so that too many are refused unbuilt."""

from collections.abc import Iterable, Mapping

import numpy as np

from drodsl.base import limits
from drodsl.base.arrays import Floats, Ints
from drodsl.base.diagnostics import error
from drodsl.ir import expressions as ex
from drodsl.ir.evaluate import Evaluator
from drodsl.ir.rewrite import nodes
from drodsl.ir.stages import holders
from drodsl.rewrite.policies.unknowns import SHORTER


def require_few_terms(roots: Iterable[ex.Expr], counts: Mapping[str, Ints]) -> None:
    """`counts` has the number of coefficients in each entry of each decision that follows a rule."""
    roots = list(roots)
    holding = holders(roots)
    terms = _Terms(counts, holding)
    for node in filter(holding.__contains__, [*nodes(roots)][::-1]):
        if (count := int(terms(node).sum())) > limits.RULE_TERMS:
            total = int(sum(each.sum() for each in counts.values()))
            raise error(
                "limit",
                f"the rules have {total:,} coefficients, which make {count:,} terms here, and the limit is "
                f"{limits.RULE_TERMS:,}",
                node.span,
                help=f"{SHORTER}; or give a running sum an `affine` decision and an equation of its own",
            )


class _Terms(Evaluator):
    """The number of terms in each entry, before like ones are added."""

    def __init__(self, counts: Mapping[str, Ints], holding: set[ex.Expr]) -> None:
        super().__init__()
        self._counts, self._holding = counts, holding

    def _compute(self, node: ex.Expr) -> Floats:
        match node:
            case ex.Recourse() if node.name in self._counts:
                return self._counts[node.name].reshape(*node.dims, 1).astype(float)
            case ex.Constant():
                return np.asarray(super()._compute(node) != 0, dtype=float)
            case ex.Recourse() | ex.Extreme() | ex.Apply() | ex.Risk():
                return np.ones((*node.dims, 1))
        return super()._compute(node) if node in self._holding else np.ones((*node.dims, 1))
