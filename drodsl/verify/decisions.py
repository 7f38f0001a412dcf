"""A model's objective and constraints at given decisions, in the user's units."""

from collections.abc import Callable, Mapping

import numpy as np

from drodsl.arrays import Bools, Floats, magnitudes
from drodsl.data.components import marginals_of
from drodsl.data.distribution import outcomes_of
from drodsl.data.instance import Instance
from drodsl.ir import expressions as ex
from drodsl.ir.atoms import ABS, NORM
from drodsl.ir.evaluate import Evaluator, Outcomes
from drodsl.ir.model import Constraint
from drodsl.ir.sizes import ordinary
from drodsl.verify.case import Case

_PROBE_ROWS, _PROBE_DRAWS = 512, 16
_RARE = 1e-3  # a probability
_LEAST_SHARE = 1e-6  # of a risk's terms: with less, a tolerance would sink below their round-off


class Checker:
    """`highest` bounds direction * risk from above. Convexity makes each use of it err on the safe side."""

    def __init__(
        self, instance: Instance, decisions: Mapping[str, Floats], highest: Callable[[Case], float]
    ) -> None:
        self.instance, self.decisions, self._highest = instance, decisions, highest
        self.evaluate = Evaluator(decisions, risk=self._risk)

    def _risk(self, risk: ex.Risk) -> Floats:
        case = Case(self.instance, risk, self.decisions)
        return case.value() if risk.ambiguity is None else np.array(risk.direction * self._highest(case))

    def cost(self) -> float:
        """The objective, as something to minimise."""
        objective = self.instance.model.objective
        return 0.0 if objective is None else objective.sense * float(self.evaluate(objective.expression)[0])

    def excess(self, constraint: Constraint) -> Floats:
        """By how much each entry is broken."""
        excess = self.evaluate(constraint.excess).ravel()
        return np.abs(excess) if constraint.is_equality else excess

    def uncertainty(self, node: ex.Expr, precision: float, resolution: Mapping[str, Floats]) -> Floats:
        """How far each entry could move if every number in it had that relative error.

        A decision counts as no smaller than its `resolution`.
        """
        sizes = {name: np.abs(value) + resolution.get(name, 0) for name, value in self.decisions.items()}
        found = precision * _Sizes(self, self.evaluate, sizes, precision)(node).ravel()
        return np.nan_to_num(found, posinf=0)


class _Sizes(Evaluator):
    """Evaluates with nothing cancelling."""

    def __init__(
        self, checker: Checker, plain: Evaluator, decisions: Mapping[str, Floats], precision: float
    ) -> None:
        at = plain.outcomes
        super().__init__(decisions, Outcomes(magnitudes(at.random), at.given, at.labels))
        self.checker, self.plain, self.precision = checker, plain, precision

    def _compute(self, node: ex.Expr) -> Floats:
        result: Floats
        if isinstance(node, ex.Risk):
            result = np.abs(self.plain(node)) + self._of_operands(node)
        elif isinstance(node, ex.Apply) and node.atom not in (ABS, NORM):
            nudged = self.plain(node.args[0]) + self.precision * self(node.args[0])
            change = node.atom.value(nudged, node.parameter) - self.plain(node)
            result = np.abs(self.plain(node)) + np.abs(change) / self.precision
        elif isinstance(node, ex.Extreme):  # an entry that does not decide it may be a far bound
            sizes = self(node.args[0])
            decides = np.abs(self.plain(node.args[0]) - self.plain(node)) <= self.precision * sizes
            least = np.where(sizes > 0, sizes, sizes.max(axis=0)).min(axis=0)
            result = np.maximum(np.where(decides, sizes, 0).max(axis=0), np.minimum(least, ordinary(least)))
        else:
            result = np.abs(super()._compute(node))
        return result

    def _of_operands(self, risk: ex.Risk) -> Floats:
        case = Case(self.checker.instance, risk, self.checker.decisions)
        rows = np.flatnonzero(case.samples.weights)
        rows = rows[:: max(1, rows.size // _PROBE_ROWS)]
        plain, weights = case.at(outcomes_of(case.samples, rows)), case.samples.weights[rows]
        sizes, total = _Sizes(self.checker, plain, self.decisions, self.precision), np.zeros(1)
        for term, operand in zip(risk.terms, risk.args, strict=True):
            if term.measure is ex.Measure.PROBABILITY:
                total = total + abs(term.weight)
                continue
            own = sizes(operand)
            if own.shape[-1] > 1:
                side = risk.direction * term.weight if term.measure is ex.Measure.POINT else 1
                counts = _counted(term, side * plain(operand), weights)
                own = np.average(np.where(counts, own, np.minimum(own, ordinary(own))), -1, weights)[
                    ..., None
                ]
            total = total + abs(term.weight) * own
        is_coupled = risk.ambiguity is not None and risk.ambiguity.kind == "marginals"
        return np.minimum(total, _with_rare_outcomes(case, total)) if is_coupled else total


def _counted(term: ex.RiskTerm, losses: Floats, weights: Floats) -> Bools:
    """The samples that make up the measure. An outlier among the others must not widen its tolerance."""
    if term.measure is ex.Measure.MEAN:
        return np.ones(1, dtype=bool)
    level = term.level if term.measure is ex.Measure.CVAR else 1
    return losses >= np.quantile(losses, level, weights=weights, method="inverted_cdf")


def _with_rare_outcomes(case: Case, terms: Floats) -> Floats:
    """Terms that cancel at ordinary outcomes count only as often as the rarest value of a component comes.

    A chance of failure of 1e-9 would otherwise pass for round-off beside the 1 that it is taken from.
    """
    marginals = marginals_of(case.instance, case.risk.table)
    if (rarest := float(marginals.probabilities.min())) >= _RARE:
        return terms
    count, ends = len(marginals.names), np.cumsum(marginals.probabilities)  # component k's are in (k, k + 1]
    draws = np.arange(count) + np.random.default_rng(0).uniform(_RARE, 1 - _RARE, (_PROBE_DRAWS, count))
    evaluate = case.at(Outcomes(marginals.values[np.searchsorted(ends, draws)]))
    pairs = zip(case.risk.terms, case.risk.args, strict=True)
    usual = sum(abs(term.weight) * float(np.abs(evaluate(operand)).mean()) for term, operand in pairs)
    return usual / _RARE + terms * max(rarest / _RARE, _LEAST_SHARE)
