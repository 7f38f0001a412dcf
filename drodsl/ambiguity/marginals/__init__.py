"""Every joint distribution with the given marginals."""

from collections.abc import Sequence

from drodsl.ambiguity.marginals import coupling
from drodsl.ambiguity.marginals.bound import Bound
from drodsl.base.arrays import Floats
from drodsl.compile.context import Context
from drodsl.compile.set_kind import Adversary, Dual, Form, Point, SetKind, Variant
from drodsl.ir.expressions import Risk
from drodsl.ir.set_options import Options
from drodsl.ir.sets import SetSignature
from drodsl.verify import marginals as verifier

_FRACTIONAL = (
    "is only bounded, from the safe side: the bound for known marginals is tight where a polytope's vertices "
    "are all 0/1, and these are not known to be"
)


def dualise(context: Context, risk: Risk) -> Dual:
    bound = Bound(context, risk)
    is_tight = all(choice.structure is None or choice.structure.is_integral for choice in bound.choices)

    def adversary(point: Point, multipliers: Sequence[Floats]) -> Adversary | None:
        if (taken := bound.taken(multipliers)) is None:
            return None
        slopes = coupling.pieces(bound.choices, taken[0], bound.slopes(point), len(bound.marginals.names))
        return Adversary(coupling.joint(slopes, bound.marginals), is_whole=is_tight)

    return Dual(
        bound.value,
        adversary,
        lambda point: point(bound.charges),
        is_only_a_bound=not is_tight,
        caveat=_FRACTIONAL,
        criticality=bound.criticality,
    )


KIND = SetKind(
    SetSignature("marginals", Options, moves_values=True, needs_samples=False, needs_marginals=True),
    dualise,
    verifier.upper_bound,
    verifier.violation,
    variants=(Variant("`marginals`", Form.PIECEWISE),),
    conventions=lambda *_: [
        "each random value has its declared distribution, and they may depend in any way."
    ],
)
