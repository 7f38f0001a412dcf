"""The decisions of plans under the model's own names, and those in which they differ."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from drodsl.api.comparison.commitment import Commitment
from drodsl.base.arrays import Floats
from drodsl.base.records import key_texts
from drodsl.base.tolerances import GAP
from drodsl.data.instance import Instance
from drodsl.ir.labels import decision_labels, entry_index
from drodsl.ir.model import Model, Variable
from drodsl.ir.named import Named, entry_set, entry_texts, named, named_rule
from drodsl.solve.answer import as_value

if TYPE_CHECKING:
    from pandas import Series


def _declared(model: Model) -> dict[str, Variable]:
    return {variable.name: variable for variable in model.all_variables}


def named_values(model: Model, plan: Commitment) -> dict[str, Named]:
    declared, values = _declared(model), {**plan.variables, **plan.openings}
    return {name: named(name, as_value(value), declared[name].axes) for name, value in values.items()}


def named_rules(instance: Instance, plan: Commitment) -> dict[str, Series[float]]:
    if (later := instance.model.second_stage) is None:
        return {}
    samples, declared = instance.samples(later.table), _declared(instance.model)
    columns = samples.random_columns + samples.given_columns
    return {name: named_rule(declared[name], rule, columns) for name, rule in plan.rules.items()}


def differing(instance: Instance, plans: Mapping[str, Commitment]) -> dict[str, dict[str, float]]:
    entries = _entries(instance, list(plans.values())) if len(plans) > 1 else ()
    return {entry: dict(zip(plans, values.tolist(), strict=True)) for entry, values in entries}


def _entries(instance: Instance, plans: Sequence[Commitment]) -> Iterator[tuple[str, Floats]]:
    declared, labels = _declared(instance.model), decision_labels(instance.model)
    settled = [{**plan.variables, **plan.openings} for plan in plans]
    for name in settled[0]:
        variable, axes = declared[name], labels.get(name)
        values, rows = _apart(np.column_stack([np.ravel(each[name]) for each in settled]), variable.integer)
        if axes and not entry_set(variable.axes, variable.dims):
            texts: Sequence[str] = [entry_index(axes, np.unravel_index(k, variable.dims)) for k in rows]
        else:
            texts = entry_texts(variable.axes, variable.dims, rows)
        for text, row in zip(texts, rows, strict=True):
            yield f"{name}[{text}]" if variable.dims else name, values[row]
    rules = [named_rules(instance, plan) for plan in plans]
    for name in rules[0]:
        index = max((each[name].index for each in rules), key=len)  # a constant rule has only intercepts
        table = np.column_stack([each[name].reindex(index, fill_value=0) for each in rules])
        is_intercept = index.get_level_values(-1) == "intercept"
        for part in (is_intercept, ~is_intercept):  # they are in different units
            values, rows = _apart(table[part], False)
            for text, row in zip(key_texts(index[part][rows]), rows, strict=True):
                yield f"{name}.rule[{text}]", values[row]


def _apart(values: Floats, is_whole: bool) -> tuple[Floats, list[int]]:
    """The values without a solver's noise around zero, and the rows that differ by more than that."""
    noise = 0 if is_whole else GAP * np.nan_to_num(np.abs(values)).max(initial=0)
    values = np.where(np.abs(values) <= noise, 0.0, values)
    return values, np.flatnonzero(np.ptp(values, axis=1) > noise).tolist()
