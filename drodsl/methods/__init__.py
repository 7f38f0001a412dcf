"""The ways from a checked model to a result: one module for each."""

from drodsl.compiler.assemble import assemble
from drodsl.data.instance import Instance
from drodsl.lowering.context import Gathered, Mode
from drodsl.methods import batches
from drodsl.methods.direct import Direct
from drodsl.methods.method import Method
from drodsl.solving.request import Request
from drodsl.solving.settle import Settler


def method_for(instance: Instance, generic: bool, gathered: Gathered | None) -> Method:
    if instance.model.second_stage is None:
        return _of_one_stage(instance, generic, gathered)
    from drodsl.methods.two_stages import TwoStages
    from drodsl.recourse.restate import restate

    restated = restate(instance, generic)
    return TwoStages(restated, _of_one_stage(restated.instance, generic, gathered))


def _of_one_stage(instance: Instance, generic: bool, gathered: Gathered | None) -> Method:
    constants = Settler(instance, Request())
    folded = constants.folded_model()
    if not generic and (risk := batches.too_long(folded)) is not None:
        return batches.Batches(folded, risk, constants, batches.one_batch(folded, risk))
    return Direct(assemble(folded, Mode(generic), gathered), constants)
