"""Where an automatic grid of radii goes next, given its scores so far."""

import math
from collections.abc import Sequence
from typing import cast

from drodsl.api.tuning.grid import Checking, Entry, radii_around
from drodsl.api.tuning.record import Standing
from drodsl.api.tuning.trials import Trial
from drodsl.base.diagnostics import DroError
from drodsl.compile.set_registry import kind_of
from drodsl.ir.rewrite import optimised, worst_cases
from drodsl.program.solver import Status

_WORTH_A_ROUND = 1e-4  # a relative change of the best score


def has_levelled(before: Standing | None, best: Standing | None) -> bool:
    if before is None or best is None:
        return False
    return math.isclose(before.score, best.score, rel_tol=_WORTH_A_ROUND)


def grown(
    name: str,
    standings: Sequence[Standing],
    trials: Sequence[Trial],
    best: Standing | None,
    checked: Checking,
) -> list[Entry]:
    """The values of that param, with those that are worth trying next."""
    radius_of = {each.setting: cast("float", each.params[name]) for each in standings}
    tried = sorted(set(radius_of.values()))
    smallest, largest, further = tried[1], tried[-1], []  # the first is 0
    if best is not None and radius_of[best.setting] > 0:
        further = radii_around(radius_of[best.setting], tried)
    elif any(
        trial["status"] in ("zero", Status.INFEASIBLE) and radius_of.get(trial["setting"]) == smallest
        for trial in trials
    ):
        further = radii_around(smallest, tried)
    elif best is None and any(not each.mark and radius_of[each.setting] == largest for each in standings):
        further = radii_around(largest, tried)
    others = dict(best.params) if best else {}
    return sorted([*tried, *(each for each in further if _is_open(checked, {**others, name: each}))])


def _is_open(checked: Checking, setting: dict[str, Entry]) -> bool:
    """Whether the sets take these radii, and leave something of the labels."""
    try:
        sets = [risk.ambiguity for risk in worst_cases(optimised(checked(setting))) if risk.ambiguity]
    except DroError:
        return False
    return not any(kind_of(each.kind).erases_labels(each.typed) for each in sets)
