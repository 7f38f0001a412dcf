"""The multipliers of the moment conditions, and what the conditions charge for them."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from drodsl.base.arrays import Floats
from drodsl.base.tolerances import CLEAR_OF_ROUND_OFF
from drodsl.compile.context import Context
from drodsl.compile.norms import length
from drodsl.compile.sample_groups import SampleGroup
from drodsl.compile.scope import Scope
from drodsl.compile.set_kind import Adversary, Dual, Point
from drodsl.ir import expressions as ex
from drodsl.ir.atoms import norm_epigraph
from drodsl.ir.prediction import coefficients_shape, potentials_of
from drodsl.ir.set_options import MomentMatching
from drodsl.program.affine import Affine
from drodsl.program.cones import Cone
from drodsl.verify.conditional import dual_size

# Families of rows, each with the matrix that turns its multipliers into mass on the classes.
Relabelling: TypeAlias = list[tuple[int, Floats]]


def hides_features(context: Context, groups: Sequence[SampleGroup], options: MomentMatching) -> bool:
    """Whether the set holds the relabelling that draws every label from the class frequencies."""
    means = [context.mean(Scope(context, each).lower(options.match), each) for each in groups]
    moments = np.array([np.bincount(mean.row, mean.value, mean.size) for mean in means])
    change = np.outer([each.weights.sum() for each in groups], moments.sum(axis=0)) - moments
    round_off = CLEAR_OF_ROUND_OFF * np.abs(moments).sum(axis=0)
    return bool(length(options.norm, (np.abs(change) + round_off).reshape(1, -1))[0] < options.radius)


class Potentials:
    """W x + b for each class: a predictor's own where one is trained, and otherwise new variables."""

    def __init__(self, context: Context, risk: ex.Risk, classes: int) -> None:
        self.context, self.options, verdict = context, MomentMatching.of(risk), risk.args[0]
        self.shape = tuple(map(int, coefficients_shape(classes, self.options.match)))
        if isinstance(verdict, ex.Verdict) and ex.Uses.DECISION in verdict.uses:
            name = verdict.predictor
        else:
            name = f"potentials {context.builder.slot_count}"  # no declaration has such a name
            context.decisions[name] = context.builder.variables("potentials", self.shape)
        self.coefficients = context.decisions[name]
        decision = ex.Decision(shape=self.shape, span=risk.span, name=name)
        self._expression = potentials_of(decision, self.options.match)

    def at(self, group: SampleGroup) -> Affine:
        return Scope(self.context, group).lower(self._expression)

    def penalty(self) -> Affine:
        """Returns an epigraph of the radius times the dual norm of the weights.

        Adding one function to every class's potential changes nothing else, so the columns of coefficients
        that the norm does not hold in place are made to add up to 0.
        """
        radius, positions = self.options.radius, np.arange(self.coefficients.size).reshape(self.shape)
        free = positions[:, -1:] if radius else positions
        sums = self.coefficients.take(free).scatter(np.arange(free.size) % free.shape[1], free.shape[1])
        self.context.builder.constrain("potentials_centred", sums, Cone.ZERO)
        if not radius:
            return Affine.constant(0)
        place = self.context.place("potentials_norm_bound")
        size = place.variables("potentials_norm", 1)
        norm_epigraph(place, size, self.coefficients.take(positions[:, :-1]), self.options.norm.dual_order)
        penalty: Affine = size * radius
        return penalty

    def dual(
        self, value: Affine, factor: float, adversary: Callable[[Point, Sequence[Floats]], Adversary | None]
    ) -> Dual:
        """Returns the Dual of a risk that is `factor` times the game's value."""

        def witness(point: Point) -> Floats:
            return factor * point(self.coefficients).reshape(self.shape)

        return Dual(
            factor * value, adversary, witness, lambda point: dual_size(self.options.norm, witness(point))
        )
