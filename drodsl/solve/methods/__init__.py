"""The ways from a checked model to a result: one module for each."""

from drodsl.compile.assemble import assemble
from drodsl.compile.context import Gathered, Mode
from drodsl.data.instance import Instance
from drodsl.solve.methods import batches
from drodsl.solve.methods.direct import Direct
from drodsl.solve.methods.method import Method
from drodsl.solve.request import Request
from drodsl.solve.risk_values import RiskValues


def method_for(instance: Instance, generic: bool, gathered: Gathered | None) -> Method:
    if instance.model.second_stage is None:
        return _of_one_stage(instance, generic, gathered)
    from drodsl.rewrite.recourse.restate import restate
    from drodsl.solve.methods.two_stages import TwoStages

    restated = restate(instance, generic)
    return TwoStages(restated, _of_one_stage(restated.instance, generic, gathered))


def _of_one_stage(instance: Instance, generic: bool, gathered: Gathered | None) -> Method:
    constants = RiskValues(instance, Request())
    folded = constants.folded_model()
    if not generic and (risk := batches.too_long(folded)) is not None:
        return batches.Batches(folded, risk, constants, batches.one_batch(folded, risk))
    return Direct(assemble(folded, Mode(generic), gathered), constants)
