"""The names that a model can use without declaring them."""

from math import inf

from drodsl.ir.expressions import Measure
from drodsl.language.check import functions, metrics, named_losses

PREDEFINED: dict[str, object] = {
    **functions.BUILTINS,
    **named_losses.BUILT_IN,
    **metrics.BUILT_IN,
    **{measure.value: measure for measure in Measure if measure not in (Measure.POINT, Measure.DISTANCE)},
    "inf": inf,
}
