"""sup E[f_1 + f_2 + ...] is at most the sum of the sup E[f_k + a_k . x], for any a_k that add up to 0.

So is a CVaR. The transfers a_k are decisions. Over a bare support this is the bound of one affine rule for
each maximum; over a ball each rule also has a level for each sample, and a slope in the distance from it.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from drodsl.base import limits
from drodsl.base.arrays import Ints
from drodsl.base.diagnostics import error
from drodsl.data.instance import Instance
from drodsl.ir import build
from drodsl.ir import expressions as ex
from drodsl.ir.curvature import Curvature, curvature, is_probability
from drodsl.ir.evaluate import Evaluator
from drodsl.ir.model import Variable
from drodsl.ir.rewrite import optimised, price_of, worst_cases
from drodsl.ir.set_options import BareSupport
from drodsl.ir.vector_risks import entry_by_entry
from drodsl.verify.moments_options import MomentOptions, moments_of
from drodsl.verify.pieces import Linearisation
from drodsl.verify.vertices import values_in


@dataclass(frozen=True, eq=False)
class Split:
    source: Instance
    risks: tuple[ex.Risk, ...]  # of the source, that were split
    instance: Instance


def split(source: Instance) -> Split:
    risks = tuple(
        risk
        for risk in worst_cases(optimised(source.model))
        if risk.span in source.long_sums and not is_probability(risk) and price_of(risk) is None
    )
    splitter = _Splitter(source)
    model = build.replaced(source.model, {risk: splitter.parts(risk) for risk in risks})
    model = replace(model, variables=(*model.variables, *splitter.transfers))
    return Split(source, risks, replace(source, model=entry_by_entry(model)))


class _Splitter:
    def __init__(self, source: Instance) -> None:
        self.transfers: list[Variable] = []
        self._count = 0  # of the parts under sets of distributions
        self._source, self._names = source, build.free_names(source.model, "transfer")

    def parts(self, risk: ex.Risk) -> ex.Expr:
        size, parts = math.prod(risk.dims), []
        for term, operand in zip(risk.terms, risk.args, strict=True):
            for part, entries in self._addends(risk, term, build.flat(operand)):
                terms = (replace(term, threshold=None),)  # each entry gets its own when it is written out
                own = replace(risk, shape=part.shape, axes=(), args=(part,), terms=terms)
                parts.append(build.make(ex.Scatter, [own], index=entries, shape=(size,)))
        return replace(build.take(build.plus(parts), np.arange(size).reshape(risk.dims)), axes=risk.axes)

    def _addends(self, risk: ex.Risk, term: ex.RiskTerm, loss: ex.Expr) -> Iterator[tuple[ex.Expr, Ints]]:
        """Vectors of addends, with the entry of the loss that each belongs to. The last is affine."""
        curved, rest = _curved_terms(loss)
        samples = self._source.samples(risk.table)
        if not BareSupport.find(risk.ambiguity):
            self._count += sum(entries.size for _, entries in curved)
        if self._count > limits.RISK_ENTRIES:
            message = (
                f"the sum has too many pieces, and its safe form needs {self._count:,} worst cases; "
                f"the limit is {limits.RISK_ENTRIES:,}"
            )
            raise error(
                "limit", message, risk.span, help="use fewer maxima, or a set that reweights the samples"
            )
        # A mean that is fixed leaves nothing to gain from a transfer.
        is_idle = term.measure is ex.Measure.MEAN and MomentOptions.find(risk.ambiguity) is not None
        is_idle = is_idle and moments_of(self._source, risk).has_mean
        centre = np.asarray(samples.weights @ samples.random)
        outcome = ex.Random(shape=centre.shape, span=risk.span, name="outcome", table=risk.table, start=0)
        for part, entries in curved:
            addend, column = (index.astype(np.intp) for index in values_in(part, centre.size).nonzero())
            if addend.size and not is_idle:
                self.transfers.append(Variable(next(self._names), addend.shape, risk.span))
                moves = build.add(build.take(outcome, column), build.constant(-centre[column], risk.span))
                shifts = build.make(ex.Multiply, [build.decision(self.transfers[-1]), moves])
                part = build.add(part, build.make(ex.Scatter, [shifts], index=addend, shape=part.shape))
                taken = build.make(ex.Scatter, [shifts], index=entries[addend], shape=loss.shape)
                rest = build.add(rest, build.scale(-1, taken))
            yield part, entries
        yield rest, np.arange(loss.dims[0])


def _curved_terms(loss: ex.Expr) -> tuple[list[tuple[ex.Expr, Ints]], ex.Expr]:
    """The weighted terms that are curved in the random values, the entry of each, and the loss's rest."""
    terms: dict[ex.Expr, int] = {}  # each with the position of its first entry among all

    def zero(node: ex.Expr) -> ex.Expr:
        return build.constant(np.zeros(node.dims), node.span)

    def entrywise(node: ex.Expr) -> ex.Expr | None:
        if (
            isinstance(node, ex.MatMul)
            and not node.shape
            and curvature(node, ex.Uses.RANDOM) is not Curvature.AFFINE
        ):
            return build.total(build.make(ex.Multiply, [opened(arg) for arg in node.args]))
        return None if node.args and not isinstance(node, ex.Risk) else node

    def stand_in(node: ex.Expr) -> ex.Expr | None:
        if isinstance(node, ex.Constant):
            return node
        if curvature(node, ex.Uses.RANDOM) is Curvature.AFFINE or ex.Uses.RANDOM not in node.uses:
            return zero(node)
        is_product = isinstance(node, ex.Multiply | ex.MatMul) and all(arg.uses for arg in node.args)
        if not (is_product or isinstance(node, ex.Apply | ex.Extreme)):
            return None
        terms[node] = sum(math.prod(term.dims) for term in terms)
        return ex.Random(shape=node.shape, span=node.span, name="", table="", start=terms[node])

    opened = build.substitution(entrywise)
    loss = opened(loss)
    form = build.substitution(stand_in)(loss)
    count = sum(math.prod(term.dims) for term in terms)
    weights, found = Linearisation(form, Evaluator(), np.zeros(count)).pieces(False).slopes.tocoo(), []
    for term, start in terms.items():
        if (
            own := np.flatnonzero((start <= weights.col) & (weights.col < start + math.prod(term.dims)))
        ).size:
            weighted = build.scale(weights.data[own], build.take(term, weights.col[own] - start))
            found.append((weighted, weights.row[own].astype(np.intp)))
    return found, build.substitution(lambda node: zero(node) if node in terms else None)(loss)
