"""Checks each sample's recourse actions against the model as written. It knows nothing of nodes or trees."""

from collections.abc import Mapping

import numpy as np

from drodsl.base.arrays import Floats, dense
from drodsl.base.tolerances import FEASIBILITY, FEASIBILITY_CAP, ROUND_OFF
from drodsl.data.distribution import outcomes_of
from drodsl.data.instance import Instance
from drodsl.ir.evaluate import Evaluator, Outcomes
from drodsl.ir.model import Constraint, Variable
from drodsl.verify.decisions import Terms


def fault(instance: Instance, decisions: Mapping[str, Floats]) -> str | None:
    """Why the actions are no plan. Each has the samples with weight along a last axis.

    The constraints of the second stage must hold no measure.
    """
    later = instance.model.second_stage
    assert later is not None
    samples = instance.samples(later.table)
    rows = np.flatnonzero(samples.weights)
    outcomes = outcomes_of(samples, rows)
    for variable in later.variables:
        by_sample = np.moveaxis(decisions[variable.name], -1, 0)
        is_whole = not variable.integer or (by_sample == np.round(by_sample)).all()
        if not (is_whole and (by_sample == variable.clipped(by_sample)).all()):
            return f"`{variable.name}` takes a value that its declaration does not allow"
        if looks_ahead(variable, by_sample.reshape(rows.size, -1), outcomes):
            return f"`{variable.name}` differs between samples that it cannot tell apart"
    if (found := broken(instance, decisions)) is None:
        return None
    return f"the actions break `{found[0].name}` (line {found[0].span.line}) at {samples.place(found[1])}"


def broken(instance: Instance, decisions: Mapping[str, Floats]) -> tuple[Constraint, int] | None:
    """A constraint of the second stage that the actions do not meet, and a row at which they fail."""
    later = instance.model.second_stage
    assert later is not None
    rows = np.flatnonzero(instance.samples(later.table).weights)
    evaluate = Evaluator(decisions, outcomes_of(instance.samples(later.table), rows))
    for constraint in later.constraints:
        excess, terms = evaluate(constraint.violation), Terms(instance, evaluate, True)(constraint.violation)
        # The data may be rounded differently at samples that share a row of the program.
        allowed = 2 * ROUND_OFF * terms + np.minimum(FEASIBILITY * terms, FEASIBILITY_CAP)
        holds = (excess <= 0) | (excess <= allowed)
        holds &= (-excess <= allowed) if constraint.is_equality else True
        for sample in np.flatnonzero(~holds.reshape(-1, holds.shape[-1]).all(axis=0))[:1]:
            return constraint, int(rows[sample])
    return None


def looks_ahead(variable: Variable, actions: Floats, outcomes: Outcomes) -> bool:
    """Whether two samples agree on what an entry sees, and differ in it. `actions` has a row for each."""
    random, given = dense(outcomes.random), dense(outcomes.given)
    if variable.sight is None:
        return _differs(np.c_[random, given, outcomes.labels], actions)
    sees = np.zeros((actions.shape[1], random.shape[1] + given.shape[1]), dtype=bool)
    sees[tuple(variable.sight.random)] = sees[:, random.shape[1] :][tuple(variable.sight.given)] = True
    values, alike = np.c_[random, given], dict[bytes, list[int]]()
    for entry, own in enumerate(sees):
        alike.setdefault(own.tobytes(), []).append(entry)
    return any(_differs(values[:, sees[entries[0]]], actions[:, entries]) for entries in alike.values())


def _differs(seen: Floats, actions: Floats) -> bool:
    order = np.lexsort([np.zeros(len(seen)), *seen.T])
    seen, actions = seen[order], actions[order]
    return bool(((seen[1:] == seen[:-1]).all(axis=1) & (actions[1:] != actions[:-1]).any(axis=1)).any())
