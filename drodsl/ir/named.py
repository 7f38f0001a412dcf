"""Values over sets as users get them: a Series with an entry for each member."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, TypeGuard

import numpy as np

from drodsl.base.arrays import Value
from drodsl.ir.index_sets import Axes, IndexSet, product
from drodsl.ir.model import Constraint, Variable
from drodsl.ir.policies import AffineRule

if TYPE_CHECKING:
    import pandas as pd  # imported where used, so that a model without sets is solved without it

Named: TypeAlias = "Value | pd.Series[float]"


def is_named(axis: object) -> TypeGuard[IndexSet]:
    """Whether the axis runs over a set of the model, and not just over a table's columns."""
    return isinstance(axis, IndexSet) and not axis.is_header


def entry_set(axes: Axes, dims: Sequence[int]) -> IndexSet | None:
    """The entries of a value, flattened, if any of its axes runs over a set of the model."""
    sets = tuple(axis if is_named(axis) else None for axis in axes)
    return product(sets, dims) if any(sets) else None


def entry_texts(axes: Axes, dims: Sequence[int], positions: Sequence[int] | None = None) -> Sequence[str]:
    """What stands between the brackets of each entry, or of those at some flat positions."""
    if entries := entry_set(axes, dims):
        return entries.texts if positions is None else list(map(entries.text, positions))
    places = np.ndindex(*dims) if positions is None else (np.unravel_index(k, dims) for k in positions)
    return [", ".join(map(str, place)) for place in places]


def named(name: str, value: Value, axes: Axes) -> Named:
    """A value that is declared by size stays as it is."""
    if (entries := entry_set(axes, np.shape(value))) is None:
        return value
    import pandas as pd

    return pd.Series(np.ravel(value), entries.index, name=name, copy=True)


def named_rule(decision: Variable, rule: AffineRule, columns: Sequence[str]) -> pd.Series[float]:
    """The keys are those of the decision's entry, and then `term`: "intercept", or a column that it sees."""
    import pandas as pd

    own = np.arange(rule.intercept.size)
    order = np.argsort(np.r_[own, rule.pairs[0]], kind="stable")
    entries, terms = np.r_[own, rule.pairs[0]][order], np.r_[0 * own, 1 + rule.pairs[1]][order]
    names = np.array(
        ["intercept", *(f"{c} (data)" if c == "intercept" else c for c in columns)], dtype=object
    )
    index = pd.Index(names[terms], name="term")
    if dims := decision.dims:
        keys = (entry_set(decision.axes, dims) or product((), dims)).index[entries]
        levels = [keys.get_level_values(k) for k in range(keys.nlevels)]
        index = pd.MultiIndex.from_arrays([*levels, index])
    return pd.Series(np.r_[rule.intercept.ravel(), rule.coefficients][order], index, name=decision.name)


def named_dual(name: str, value: Value, links: Sequence[Constraint]) -> Named:
    """A dual by its keys. In a chain, the first key `link` counts from 0, and a link may lack other keys."""
    if len(links) == 1:
        return named(name, value, links[0].axes)
    sets = [entry_set(link.axes, link.violation.dims) for link in links]
    if not any(sets):
        return value
    import pandas as pd

    keys: list[Any] = [
        (entries or product((), dims)).index.to_frame(index=False).astype(object)
        if (dims := link.violation.dims)
        else pd.DataFrame(index=[0])
        for link, entries in zip(links, sets, strict=True)
    ]
    table = pd.concat(keys, keys=range(len(keys)))
    levels = [table.index.get_level_values(0), *(table[column].to_numpy() for column in table)]
    names = ["link", *("link_2" if column == "link" else column for column in table)]
    return pd.Series(np.ravel(value), pd.MultiIndex.from_arrays(levels, names=names), name=name, copy=True)
