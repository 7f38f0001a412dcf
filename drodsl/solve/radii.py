"""The radii that confidence levels have given, for a result to show."""

from collections.abc import Iterator

from drodsl.data.instance import Instance
from drodsl.ir.build import constant
from drodsl.ir.expressions import Risk
from drodsl.ir.rewrite import highest_mean, optimised, worst_cases
from drodsl.ir.set_options import Groups
from drodsl.ir.sets import Ambiguity
from drodsl.verify.mixtures import Mixture


def radii_of(instance: Instance) -> dict[str, float]:
    """The radii by set. One that serves several tables or groups is named with each of them."""
    model, found = instance.model, dict[str, dict[str, float]]()
    risks = worst_cases([*optimised(model), *model.reports.values()])
    for risk in {(each.ambiguity, each.table): each for each in risks}.values():
        for name, table, radius in _radii(instance, risk):
            found.setdefault(name, {})[table] = radius
    return {
        name if len(tables) == 1 else f"{name} on {table}": radius
        for name, tables in found.items()
        for table, radius in tables.items()
    }


def _is_calibrated(ambiguity: Ambiguity | None) -> bool:
    sets = (ambiguity, *ambiguity.parts) if ambiguity else ()
    return any("confidence" in each.option_spans for each in sets)


def _radii(instance: Instance, risk: Risk) -> Iterator[tuple[str, str, float]]:
    if risk.ambiguity is None or not _is_calibrated(risk.ambiguity):
        return
    if (options := Groups.find(risk.ambiguity)) is None:
        yield risk.ambiguity.name, risk.table, float(risk.ambiguity.options["radius"])
        return
    mixture = Mixture(instance, highest_mean(risk, constant(0, risk.span)))
    for part in [*(mixture.parts if _is_calibrated(options.within) else ()), mixture.weighing]:
        yield from _radii(part.instance, part.risk)
