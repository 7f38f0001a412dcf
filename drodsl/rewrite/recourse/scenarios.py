"""The scenario tree: which samples a recourse decision cannot tell apart.

What an entry sees splits the samples into nodes. Such a split is a level of the tree. Levels need not be
nested, since one decision may see the price and another the demand.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from drodsl.base import limits
from drodsl.base.arrays import Bools, Floats, Ints, dense, joined_ranges
from drodsl.base.diagnostics import Span, error
from drodsl.data.distribution import outcomes_of
from drodsl.data.samples import Samples
from drodsl.ir import expressions as ex
from drodsl.ir.model import Model, Variable
from drodsl.ir.named import entry_texts
from drodsl.ir.stages import values_used


def outcome_table(samples: Samples) -> Floats:
    """A row for each sample: its random values, its given values and its label."""
    given = dense(samples.given)[:, : len(samples.given_columns)]
    table: Floats = np.column_stack([dense(samples.random), given, outcomes_of(samples).labels])
    return table + 0.0  # which makes -0.0 the same bytes as 0.0


def nodes_of(table: Floats) -> Ints:
    """Numbers the distinct rows in the order in which they first occur."""
    if not table.shape[1]:
        return np.zeros(len(table), dtype=np.intp)
    whole = np.ascontiguousarray(table).view(np.dtype((np.void, table.itemsize * table.shape[1]))).ravel()
    is_head = np.ones(whole.size, dtype=bool)  # the paths through one node often follow each other
    is_head[1:] = whole[1:] != whole[:-1]
    _, first, found = np.unique(whole[is_head], return_index=True, return_inverse=True)
    return np.asarray(np.argsort(np.argsort(first))[found][is_head.cumsum() - 1])


def first_samples(nodes: Ints) -> Ints:
    """The first sample of each node."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(nodes), prepend=-1))


def entry_name(variable: Variable, entry: int) -> str:
    index = f"[{entry_texts(variable.axes, variable.dims)[entry]}]" if variable.dims else ""
    return f"`{variable.name}{index}`"


def require_room(cells: int, span: Span) -> None:
    if cells > limits.TREE_CELLS:
        message = f"over all samples this has {cells:,} entries, and the limit is {limits.TREE_CELLS:,}"
        raise error("limit", message, span, help="use fewer samples, or make the decisions `affine`")


@dataclass(frozen=True, eq=False)
class Views:
    """The distinct lists of columns of the outcome table that the recourse decisions see."""

    columns: list[Ints]  # the first is the whole outcome
    of_entries: Mapping[str, Ints]  # for each flat position in each decision
    used: Ints  # the columns that the decisions see by name, or that stand beside them

    @classmethod
    def of(cls, model: Model, samples: Samples) -> Views:
        assert model.second_stage is not None
        width = samples.random.shape[1]
        everything = np.arange(width + len(samples.given_columns) + 1)
        known, of_entries = {everything.tobytes(): 0}, {}
        for variable in model.second_stage.variables:
            size = math.prod(variable.dims)
            of_entries[variable.name] = np.zeros(size, dtype=np.intp)
            if variable.sight:
                entry, column = np.c_[variable.sight.random, variable.sight.given + np.array([[0], [width]])]
                order = np.lexsort((column, entry))
                parts = np.split(column[order], np.searchsorted(entry[order], np.arange(1, size)))
                of_entries[variable.name][:] = [known.setdefault(own.tobytes(), len(known)) for own in parts]
        used = np.zeros(everything.size, dtype=bool)
        for leaf in values_used(model):
            if isinstance(leaf, ex.Label):
                used[-1] = True
            else:
                used[width * isinstance(leaf, ex.Given) + leaf.start + np.arange(math.prod(leaf.dims))] = True
        return cls([np.frombuffer(key, np.intp) for key in known], of_entries, np.flatnonzero(used))

    def hidden(self, view: int) -> Ints:
        """The columns that matter, and that the view lacks."""
        return np.setdiff1d(self.used, self.columns[view])


@dataclass(frozen=True, eq=False)
class Tree:
    """The tree of the samples with weight. The first level is one node; the last has one for each outcome."""

    rows: Ints  # of the table
    nodes: Ints  # for each level, the node of each sample
    levels: Mapping[str, Ints]  # for each flat position in each recourse decision

    @classmethod
    def of(cls, views: Views, samples: Samples) -> Tree:
        rows = np.flatnonzero(samples.weights)
        table = outcome_table(samples)[rows]
        splits = [nodes_of(table[:, columns]) for columns in views.columns]
        distinct = {each.tobytes(): each for each in (np.zeros_like(rows), *splits)}
        places = {key: k for k, key in enumerate(sorted(distinct, key=lambda key: distinct[key].max()))}
        of_views = np.array([places[each.tobytes()] for each in splits])
        levels = {name: of_views[own] for name, own in views.of_entries.items()}
        return cls(rows, np.array([distinct[key] for key in places]), levels)

    @cached_property
    def counts(self) -> Ints:
        """The number of each level's nodes."""
        return np.asarray(self.nodes.max(axis=1) + 1)

    @cached_property
    def _firsts(self) -> list[Ints]:
        return list(map(first_samples, self.nodes))

    def is_known(self, values: Floats | Ints) -> Bools:
        """For each row of values over the samples, and each level, whether it is constant in every node."""
        pairs = zip(self._firsts, self.nodes, strict=True)
        return np.column_stack([(values == values[:, first[own]]).all(axis=1) for first, own in pairs])

    @cached_property
    def finer(self) -> Bools:
        """For each level, those that know all that it does."""
        return self.is_known(self.nodes)

    def totals(self, values: Floats) -> Floats:
        """For each level and sample, the sum of the values over the sample's node."""
        return np.array([np.bincount(own, values)[own] for own in self.nodes])

    def by_sample(self, levels: Ints, cells: Floats) -> Floats:
        """Values in the order of `cells`, with a row for each entry and a column for each sample."""
        counts = self.counts[levels]
        return np.asarray(cells[(np.cumsum(counts) - counts)[:, None] + self.nodes[levels]])

    def cells(self, levels: Ints, span: Span) -> tuple[Ints, Ints]:
        """Each entry at each node of its level: the entry, and the node's first sample."""
        counts = self.counts[levels]
        require_room(int(counts.sum()), span)
        entries, nodes = joined_ranges((np.cumsum(self.counts) - self.counts)[levels], counts)
        return entries, np.concatenate(self._firsts)[nodes]


def foresight(model: Model, views: Views, tree: Tree, samples: Samples) -> list[str]:
    """Refuses a decision that can read its future off its history, and remarks on one that mostly can.

    In a tree the last stages may hold no surprise. But then some earlier history is shared by samples that go
    on to differ, which measured series do not have.
    """
    assert model.second_stage is not None
    if len(views.columns) == 1:
        return []
    table, width = outcome_table(samples)[tree.rows], samples.random.shape[1]
    distinct = table[first_samples(nodes_of(table[:, views.used]))]
    splits = [nodes_of(distinct[:, columns]) for columns in views.columns]
    alone = [int((np.bincount(own) == 1).sum()) for own in splits]

    def is_history(view: int, later: int) -> bool:
        """Whether it is an earlier stage that some samples share. Given values are only the setting."""
        own, seen = views.columns[view], views.columns[later]
        setting = nodes_of(distinct[:, own[own >= width] if (seen < width).any() else own[:0]])
        is_shared = alone[view] < len(distinct) and splits[view].max() > setting.max()
        return bool(is_shared and np.isin(own, seen).all())

    remarks, stages = [], range(1, len(splits))
    for view in (k for k in stages if 2 * alone[k] > len(distinct) > 1):
        hidden = views.hidden(view)
        if not (hidden := hidden[np.ptp(distinct[:, hidden], axis=0) > 0]).size:
            continue
        variable = next(v for v in model.second_stage.variables if view in views.of_entries[v.name])
        name = entry_name(variable, int(np.argmax(views.of_entries[variable.name] == view)))
        column = (*samples.random_columns, *samples.given_columns, "the label")[hidden[0]]
        if alone[view] == len(distinct) and not any(is_history(k, view) for k in stages):
            assert variable.sight is not None
            raise error(
                "recourse",
                f"no two samples agree on what {name} sees, so it would know its future",
                variable.sight.span,
                f"this tells it the sample, and with that `{column}`",
                "add `affine` after `sees(...)`, so that one rule serves all samples; without it, the "
                "samples must form a scenario tree, in which several share each history",
            )
        remarks.append(
            f"in {alone[view]:,} of the {len(distinct):,} outcomes, what {name} sees also tells it "
            f"`{column}`; if the samples are measured series and not a scenario tree, the plan knows its "
            "future there, which `affine` prevents"
        )
    return remarks[:1]
