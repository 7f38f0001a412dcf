"""A risk under `groups`, taken apart: one risk for each group, and one that weighs the groups' values.

sup E[loss] = sup over the shares of sum_g share_g v_g, with v_g the supremum in group g's own set
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from drodsl.base import limits
from drodsl.base.arrays import Floats, Ints, Matrix
from drodsl.base.diagnostics import error
from drodsl.data.distribution import Distribution, outcomes_of
from drodsl.data.instance import Instance
from drodsl.data.samples import Samples
from drodsl.ir import build
from drodsl.ir import expressions as ex
from drodsl.ir.curvature import is_probability
from drodsl.ir.rewrite import highest_mean, integrand
from drodsl.ir.set_options import Groups
from drodsl.ir.tables import TableFacts
from drodsl.verify.case import Case
from drodsl.verify.statistics import SetEvaluator


@dataclass(frozen=True, eq=False)
class Part:
    """A risk on a table that is made for it."""

    instance: Instance
    risk: ex.Risk


def _group_losses(case: Case, by: str) -> Floats:
    column = case.samples.categories[by]
    return np.bincount(column.codes, case.samples.weights * case.losses(), len(column.names)).astype(float)


class Mixture:
    """The groups that have weight are numbered from 0."""

    def __init__(self, instance: Instance, risk: ex.Risk) -> None:
        self.instance, self.risk, self.options = instance, risk, Groups.of(risk)
        self.samples = instance.samples(risk.table)
        self._column, weights = self.samples.categories[self.options.by], self.samples.weights
        totals, self._counts = self.samples.category_sizes(self.options.by)
        self._held = np.flatnonzero(totals)
        self.sizes: Floats = totals[self._held]  # the shares in the data
        self.codes: Ints = np.where(weights > 0, (np.cumsum(totals > 0) - 1)[self._column.codes], -1)
        self.table = f"the groups of {risk.table}"
        self.values_name = f"the values of {self.table}"  # which no decision can be called

    def mean_losses(self, case: Case) -> Floats:
        """The mean loss in each group."""
        return np.asarray(case.parts.total(_group_losses, self.options.by)[self._held] / self.sizes)

    @cached_property
    def rows(self) -> list[Ints]:
        ends = np.cumsum(np.bincount(self.codes + 1))
        return np.split(np.argsort(self.codes, kind="stable"), ends)[1:-1]

    @cached_property
    def parts(self) -> list[Part]:
        """Each group's highest mean, under `within`. The groups share the threshold of a CVaR."""
        assert self.risk.ambiguity is not None and self.options.within is not None
        if self.sizes.size > limits.GROUPS_WITH_SETS:
            raise error(
                "limit",
                f"`{self.options.by}` has {self.sizes.size:,} groups, and the limit with `within` is "
                f"{limits.GROUPS_WITH_SETS:,}",
                self.risk.ambiguity.option_spans["by"],
                help="merge small groups, or leave `within` out",
            )
        whole = self.risk if is_probability(self.risk) else highest_mean(self.risk, integrand(self.risk))
        declared = self.risk.table.partition("[")[0]  # groups can be nested
        parts = []
        for rows, code, size in zip(self.rows, self._held.tolist(), self.sizes, strict=True):
            name = self._column.names[code]
            own = self.samples.among(rows, self.options.by, code, size, self._counts[code])
            fill = SetEvaluator(self._with(declared, own), is_thorough=True, where=f"in the group `{name}`")
            table = f"{self.risk.table}[{name}]"
            risk = replace(whole, table=table, ambiguity=fill(self.options.within))
            parts.append(Part(self._with(table, own), risk))
        return parts

    @cached_property
    def weighing(self) -> Part:
        """The highest mean of the decision `values_name` under `shares`, where each group is one sample."""
        from scipy import sparse

        count, span = self.sizes.size, self.risk.span
        member = ex.Random(shape=(count,), span=span, name=self.options.by, table=self.table, start=0)
        value = build.dot(member, ex.Decision(shape=(count,), span=span, name=self.values_name))
        return self.over_groups(value, sparse.csr_array(sparse.eye_array(count)), np.zeros((count, 0)))

    def over_groups(self, loss: ex.Expr, random: Matrix, given: Floats) -> Part:
        """The highest mean of a loss under `shares`, on a table with these values for each group."""
        names = [tuple(map(str, range(each.shape[1]))) for each in (random, given)]
        samples = Samples(
            self.table, random, names[0], given, names[1], None, {}, self.sizes, None, TableFacts({}, {})
        )
        shares = self.options.shares and SetEvaluator(self.instance)(self.options.shares)
        risk = replace(highest_mean(self.risk, loss), table=self.table, ambiguity=shares)
        return Part(self._with(self.table, samples), risk)

    def _with(self, table: str, samples: Samples) -> Instance:
        return replace(self.instance, tables={**self.instance.tables, table: samples})

    def joined(self, shares: Floats, members: Sequence[Distribution]) -> Distribution:
        """The mixture, from a distribution for each group that has a share."""
        rows = [self.rows[group] for group in np.flatnonzero(shares)]
        weights = np.concatenate([s * m.weights for s, m in zip(shares[shares > 0], members, strict=True)])
        pairs, is_limit = list(zip(rows, members, strict=True)), any(each.is_limit for each in members)
        if members[0].sources is None:
            groups = [
                r[np.zeros(m.weights.size, np.intp) if m.groups is None else m.groups] for r, m in pairs
            ]
            moves = np.vstack([np.asarray(each.moves) for each in members])
            return Distribution(weights, None, moves, is_limit=is_limit, groups=np.concatenate(groups))
        # Some groups may stay as they are, and so leave out what the others have.
        sources, own_labels = [r[m.sources] for r, m in pairs], outcomes_of(self.samples).labels
        found = Distribution(weights, np.concatenate(sources), is_limit=is_limit)
        if any(each.moves is not None for each in members):
            width = self.samples.random.shape[1]
            own = [np.zeros((m.weights.size, width)) if m.moves is None else m.moves for m in members]
            found = replace(found, moves=np.vstack(own))
        if any(each.labels is not None for each in members):
            labels = [own_labels[r[m.sources]] if m.labels is None else m.labels for r, m in pairs]
            found = replace(found, labels=np.concatenate(labels))
        if any(each.targets is not None for each in members):
            targets = [r[m.sources if m.targets is None else m.targets] for r, m in pairs]
            found = replace(found, targets=np.concatenate(targets))
        return found

    def split(self, whole: Distribution) -> tuple[Floats, list[Distribution]] | None:
        """The inverse of `joined`. None if some atom belongs to no group, or has left its own."""
        rows = whole.groups if whole.sources is None else whole.sources
        if rows is None or ((codes := self.codes[rows]) < 0).any():
            return None
        if whole.targets is not None and (self.codes[whole.targets] != codes).any():
            return None
        shares, members = np.bincount(codes, whole.weights, self.sizes.size).astype(float), []
        by_group = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes)))
        for group in np.flatnonzero(shares):
            atoms, own = by_group[group], self.rows[group]
            sources, targets, groups = (
                None if each is None else np.searchsorted(own, each[atoms])
                for each in (whole.sources, whole.targets, whole.groups)
            )
            moves = None if whole.moves is None else whole.moves[atoms]
            labels = None if whole.labels is None else whole.labels[atoms]
            weights = whole.weights[atoms] / shares[group]
            members.append(Distribution(weights, sources, moves, labels, targets=targets, groups=groups))
        return shares, members
