"""A model's objective and constraints at given decisions, in the user's units."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import reduce

import numpy as np

from drodsl.base.arrays import Floats, Value, dense, magnitudes
from drodsl.base.tolerances import FEASIBILITY, FEASIBILITY_CAP, GAP, ROUND_OFF
from drodsl.data.distribution import outcomes_of
from drodsl.data.instance import Instance
from drodsl.ir import expressions as ex
from drodsl.ir.atoms import ABS, NORM
from drodsl.ir.curvature import is_probability
from drodsl.ir.evaluate import Evaluator, Outcomes
from drodsl.ir.model import Constraint
from drodsl.ir.node import BY_THRESHOLDS
from drodsl.ir.rewrite import nodes
from drodsl.verify.case import Case

_PROBE_ROWS = 512


class Checker:
    """`upper_bound` bounds direction * risk from above. Convexity makes each use err on the safe side."""

    def __init__(
        self, instance: Instance, decisions: Mapping[str, Floats], upper_bound: Callable[[Case], Value]
    ) -> None:
        def bounded(risk: ex.Risk) -> Floats:
            case = Case(instance, risk, decisions)
            sign = risk.direction or 1  # a set with one member has no sides
            if risk.ambiguity is None:
                return case.value()
            return np.array(sign * reduce(np.fmin, map(upper_bound, (case, *_with_ample_scales(case)))))

        self.instance, self.decisions, self.evaluate = instance, decisions, Evaluator(decisions, risk=bounded)

    def cost(self) -> float:
        """The objective, as something to minimise."""
        objective = self.instance.model.objective
        return 0.0 if objective is None else objective.sense * float(self.evaluate(objective.expression)[0])

    def violation(self, constraint: Constraint) -> Floats:
        """By how much each entry is broken."""
        violation = self.evaluate(constraint.violation).ravel()
        return np.abs(violation) if constraint.is_equality else violation

    def holds(self, constraint: Constraint, to_round_off: bool = False) -> bool:
        """Whether each entry holds to round-off, or to FEASIBILITY where a solver's error can enter it."""
        if ((violation := self.violation(constraint)) <= 0).all():
            return True
        parts = list(nodes([constraint.violation]))
        names = {node.name for node in parts if isinstance(node, ex.Decision)}
        is_whole = names <= {variable.name for variable in self.instance.model.variables if variable.integer}
        allowed = ROUND_OFF * self.terms(constraint.violation, within_data=True)
        if _is_only_probabilities(constraint.violation):
            return bool((violation <= allowed).all())
        if not to_round_off and any(_has_solver_error(node, is_whole) for node in parts):
            allowed = allowed + np.minimum(FEASIBILITY * self.terms(constraint.violation), FEASIBILITY_CAP)
        elif is_whole:  # sums of whole numbers have no round-off, however large
            allowed = np.minimum(allowed, 0.5)
        return bool((violation <= allowed).all())

    def terms(self, node: ex.Expr, within_data: bool = False) -> Floats:
        """How far each entry could move for each unit of relative error in the numbers that it is made of.

        A part without decisions, such as `x - offset`, is one such number unless `within_data` is set.
        """
        is_split = within_data or ex.Uses.DECISION not in node.uses
        sizes = Terms(self.instance, self.evaluate, is_split)(node).ravel()
        return np.where(np.isfinite(sizes), sizes, 0.0)


def _with_ample_scales(case: Case) -> Iterator[Case]:
    """Any scale gives a bound. Where a spread vanishes, a solver's is noise, and the range does better."""
    scales = {}
    for term, operand in zip(case.risk.terms, case.risk.args, strict=True):
        if term.scale is not None and term.scale.name in case.decisions:  # a fit keeps no thresholds
            centre = case.decisions[term.threshold.name] if term.threshold else 0.0
            scales[term.scale.name] = np.array(np.max(case.parts.map(_farthest, operand, centre)))
    for name, scale in scales.items():
        if not case.decisions[name] > math.sqrt(GAP) * scale:
            yield (case := replace(case, decisions={**case.decisions, name: scale}))


def _farthest(case: Case, operand: ex.Expr, centre: Value) -> float:
    errors = np.abs(case.at(outcomes_of(case.samples))(operand) - centre)
    return float(np.where(case.samples.weights > 0, errors, 0).max())


def _is_only_probabilities(root: ex.Expr) -> bool:
    """Sums of weights, which a solver's error cannot enter."""
    parts = nodes([root], within_measures=False)
    return all(is_probability(node) for node in parts if isinstance(node, ex.Risk | ex.Decision))


def _has_solver_error(node: ex.Expr, is_whole: bool) -> bool:
    """An affine constraint can be met to round-off, and so can any function of whole numbers alone."""
    if isinstance(node, ex.Risk) and node.ambiguity is not None:
        return True
    is_curved = isinstance(node, ex.Apply | ex.Extreme) and ex.Uses.DECISION in node.uses
    is_tail = isinstance(node, ex.Risk) and any(term.measure in BY_THRESHOLDS for term in node.terms)
    return (is_curved or is_tail) and not is_whole


class Terms(Evaluator):
    """Evaluates with nothing cancelling."""

    def __init__(self, instance: Instance, plain: Evaluator, within_data: bool) -> None:
        at = plain.outcomes
        super().__init__(plain.decisions, Outcomes(magnitudes(at.random), at.given, at.labels))
        self.instance, self.plain, self.within_data = instance, plain, within_data

    def _compute(self, node: ex.Expr) -> Floats:
        result: Floats
        if not (self.within_data or ex.Uses.DECISION in node.uses):
            result = np.abs(self.plain(node))
        elif isinstance(node, ex.Risk):
            result = np.abs(self.plain(node)) + self._of_operands(node)
        elif isinstance(node, ex.Apply) and node.atom not in (ABS, NORM):
            nudged = self.plain(node.args[0]) + GAP * self(node.args[0])
            change = node.atom.value(nudged, node.parameter) - self.plain(node)
            result = np.abs(self.plain(node)) + np.abs(change) / GAP
        elif isinstance(node, ex.Extreme):  # an entry that does not decide it may be a far bound
            sizes = self(node.args[0])
            decides = np.abs(self.plain(node.args[0]) - self.plain(node)) <= GAP * sizes
            least = np.where(sizes > 0, sizes, sizes.max(axis=0)).min(axis=0)
            result = np.maximum(np.where(decides, sizes, 0).max(axis=0), least)
        else:
            result = np.abs(super()._compute(node))
        return result

    def _of_operands(self, risk: ex.Risk) -> Floats:
        """The operands' terms at the median sample, so that an outlier widens no tolerance."""
        case = Case(self.instance, risk, self.plain.decisions)
        rows = np.flatnonzero(case.table.weights)  # a pilot will do for a size
        probe = outcomes_of(case.table.pilot, rows[:: max(1, rows.size // _PROBE_ROWS)])
        if risk.terms[0].measure is ex.Measure.POINT:  # it may have too many entries to take at each sample
            random, given = (np.median(dense(a), axis=0, keepdims=True) for a in (probe.random, probe.given))
            probe = Outcomes(random, given, probe.labels[:1])
        plain = case.at(probe)
        sizes, total = Terms(self.instance, plain, self.within_data), np.zeros(1)
        for term, operand in zip(risk.terms, risk.args, strict=True):
            if term.measure is not ex.Measure.PROBABILITY:
                median = np.quantile(sizes(operand), 0.5, axis=-1, method="lower", keepdims=True)
                if term.measure in (ex.Measure.VARIANCE, ex.Measure.COVARIANCE):  # these are of squares
                    median = median * 2 * np.std(plain(operand), axis=-1, keepdims=True)
                total = total + abs(term.weight) * median
            elif risk.ambiguity is not None and risk.direction < 0:  # it is 1 less that of the opposite event
                total = total + abs(term.weight)
        return total
