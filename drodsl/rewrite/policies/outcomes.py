"""The outcomes that the measures of recourse decisions reach, and constraints that hold at all of them."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from drodsl.base.arrays import Floats, dense
from drodsl.base.diagnostics import error
from drodsl.compile.norms import unit_lengths
from drodsl.data.components import marginals_of
from drodsl.data.instance import Instance
from drodsl.ir import build
from drodsl.ir import expressions as ex
from drodsl.ir.curvature import Curvature, curvature
from drodsl.ir.model import Constraint
from drodsl.ir.policies import reaching
from drodsl.ir.rewrite import nodes
from drodsl.ir.set_options import MomentMatching, TransportBall, every_point_of
from drodsl.ir.sets import Ambiguity, Membership, Region, Support
from drodsl.ir.stages import moves_outcomes, recourse_measures
from drodsl.rewrite.policies.each_sample import Boxes, each_sample
from drodsl.rewrite.recourse.scenarios import Tree, nodes_of, outcome_table
from drodsl.rewrite.recourse.unroll import Unroller
from drodsl.verify.robust import geometry_of


@dataclass(frozen=True, eq=False)
class Reach:
    """Together these cover the outcomes of all the measures."""

    instance: Instance
    table: str
    sets: tuple[Ambiguity, ...]  # those that the measures range over
    supports: tuple[Support, ...]  # whose every point is reached
    balls: tuple[Ambiguity, ...]  # of order inf, which reach the points near a sample
    has_samples: bool  # whether some measure stays at the samples, and no other covers them

    @classmethod
    def of(cls, instance: Instance) -> Reach:
        assert instance.model.second_stage is not None
        table, measures = instance.model.second_stage.table, recourse_measures(instance.model)
        sets = {risk.ambiguity.name: reaching(risk.ambiguity) for risk in measures if risk.ambiguity}
        supports, balls, staying = dict[str, Support](), [], any(risk.ambiguity is None for risk in measures)
        for each in sets.values():
            if each.signature.needs_marginals:
                supports.setdefault("", _hull_of_marginals(instance, table, each))
            elif not moves_outcomes(each):
                staying = True
            elif (ball := TransportBall.find(each)) and ball.order == math.inf:
                balls.append(each)
            else:
                support = each.support or Support(each.name, table, (), each.span)
                supports.setdefault(support.name, support)
        is_covered = any(moves_outcomes(each) and each.signature.needs_samples for each in sets.values())
        return cls(instance, table, (*sets.values(),), (*supports.values(),), (*balls,), staying > is_covered)

    @property
    def is_only_samples(self) -> bool:
        return not (self.supports or self.balls)

    @property
    def covers_samples(self) -> bool:
        return self.has_samples or any(each.signature.needs_samples for each in self.sets)

    @cached_property
    def hull(self) -> tuple[Floats, Floats]:
        """The least and the greatest of each random value, as far as the supports show it."""
        width = self.instance.samples(self.table).random.shape[1]
        limits = [*self.supports, *(ball.support for ball in self.balls), *[None] * self.has_samples]
        everywhere = np.full(width, -np.inf), np.full(width, np.inf)
        ends = np.array([geometry_of(self.instance, own).hull if own else everywhere for own in limits])
        return ends[:, 0].min(axis=0), ends[:, 1].max(axis=0)

    def rows(self, constraint: Constraint) -> Iterator[Constraint]:
        """Constraints of one stage which say that this one holds at every outcome."""
        violation = constraint.violation
        if not violation.uses & ex.Uses.SAMPLE:
            yield replace(constraint, is_named=False)
            return
        for each in self.sets if ex.Uses.LABEL in violation.uses else ():
            if MomentMatching.find(each) or each.options.get("label_cost", math.inf) < math.inf:
                message = f"`{each.name}` changes labels, which a constraint on a rule cannot follow"
                raise error("recourse", message, constraint.span, help="use a set that keeps the labels")
        for side in [violation, build.times(-1, violation)][: 1 + constraint.is_equality]:
            for worst in self._worst(side):
                axes = constraint.axes if worst.shape == violation.shape else ()
                yield replace(constraint, is_named=False, violation=worst, is_equality=False, axes=axes)

    def _worst(self, operand: ex.Expr) -> Iterator[ex.Expr]:
        moves = ex.Uses.RANDOM in operand.uses
        if self.has_samples or not moves:
            yield at_worst(operand, self.table, each_sample(operand.span))
        for support in self.supports if moves else ():
            yield at_worst(self._in_each_setting(operand), self.table, every_point_of(support))
        for ball in self.balls if moves else ():
            if curvature(operand, ex.Uses.RANDOM) is Curvature.AFFINE and (boxes := self._boxes(ball)):
                yield at_worst(operand, self.table, each_sample(operand.span, boxes))
                continue
            # The largest value within reach of any sample is its CVaR at level 1.
            largest = build.stack([build.largest(build.flat(operand))])
            tail = ex.RiskTerm(1.0, ex.Measure.CVAR, 1.0)
            yield replace(at_worst(largest, self.table, ball), terms=(tail,))

    def _boxes(self, ball: Ambiguity) -> Boxes | None:
        """What the ball reaches from each sample, if that is a box."""
        options, points = TransportBall.find(ball), dense(self.instance.samples(self.table).random)
        assert options is not None
        norm, geometry = options.norm, ball.support and geometry_of(self.instance, ball.support)
        is_turned = norm.factor is not None and norm.factor.ndim > 1
        if norm.order < math.inf or is_turned or (geometry and not geometry.is_box):
            return None
        lower, upper = geometry.hull if geometry else (-np.inf, np.inf)
        reach = options.radius / unit_lengths(norm, points.shape[1])
        return Boxes(np.clip(points - lower, 0, reach), np.clip(upper - points, 0, reach))

    def _in_each_setting(self, operand: ex.Expr) -> ex.Expr:
        """Written out for the given values and the label of each sample, which stay while its values move."""
        if not operand.uses & (ex.Uses.GIVEN | ex.Uses.LABEL):
            return operand
        for each in (each for each in self.sets if not each.signature.needs_samples):
            message = f"under `{each.name}`, constraints on recourse cannot use `given` values or labels"
            raise error("recourse", message, operand.span, help="declare them `random`, or use `wasserstein`")
        samples = self.instance.samples(self.table)
        rows = np.flatnonzero(samples.weights)
        settings = nodes_of(outcome_table(samples)[rows, samples.random.shape[1] :])
        tree = Tree(rows, np.array([0 * settings, settings]), {})
        # The random values are hidden as decisions meanwhile, since those are the same for all samples.
        moved = [node for node in nodes([operand], within_measures=False) if isinstance(node, ex.Random)]
        hidden: dict[ex.Expr, ex.Expr] = {
            n: ex.Decision(shape=n.shape, span=n.span, name=n.name) for n in moved
        }
        fixed = build.substitution(lambda n: n if isinstance(n, ex.Risk) else hidden.get(n))(operand)
        unroller = Unroller(tree, samples)
        unrolled = unroller.at(fixed, *tree.cells(unroller(fixed).levels, operand.span))
        return build.substitution({twin: node for node, twin in hidden.items()}.get)(unrolled)


def at_worst(operand: ex.Expr, table: str, points: Ambiguity) -> ex.Risk:
    """The largest value of each entry over those points."""
    return ex.Risk(
        shape=operand.shape,
        span=operand.span,
        args=(operand,),
        terms=(ex.RiskTerm(1.0, ex.Measure.POINT),),
        table=table,
        ambiguity=points,
        direction=1,
    )


def _hull_of_marginals(instance: Instance, table: str, ambiguity: Ambiguity) -> Support:
    """Each corner of this box is an outcome, and a convex row is largest at some corner."""
    marginals, span = marginals_of(instance, table), ambiguity.span
    least, greatest = marginals.values[marginals.starts[:-1]], marginals.values[marginals.starts[1:] - 1]
    outcome = ex.Random(shape=least.shape, span=span, name="outcome", table=table, start=0)
    slacks = (
        build.add(outcome, build.constant(-least, span)),
        build.add(build.scale(-1, outcome), build.constant(greatest, span)),
    )
    return Support(
        ambiguity.name, table, tuple(Membership(s, Region.NONNEGATIVE, span) for s in slacks), span
    )
