"""A model together with its samples."""

from collections.abc import Mapping
from dataclasses import field

import numpy as np

from drodsl.base.arrays import Floats
from drodsl.base.diagnostics import Span
from drodsl.base.frozen import frozen
from drodsl.data.samples import Samples
from drodsl.ir.model import Model
from drodsl.ir.sets import Membership
from drodsl.ir.tables import NO_TABLE, TableFacts


@frozen()
class Instance:
    model: Model
    tables: Mapping[str, Samples]
    # What is added to a support's slack, so that samples which miss it by round-off are inside.
    allowances: Mapping[Membership, Floats] = field(default_factory=dict)
    long_sums: frozenset[Span] = frozenset()  # of the risks whose pieces the compiler has refused to list

    @property
    def notes(self) -> list[str]:
        """Messages for the user on how the tables were read."""
        return [*(note for samples in self.tables.values() for note in samples.notes), *self.model.notes]

    @property
    def is_distributed(self) -> bool:
        return any(samples.distributed is not None for samples in self.tables.values())

    def require_at_hand(self, what: str) -> None:
        for samples in self.tables.values():
            samples.require_at_hand(what)

    @property
    def sampled(self) -> dict[str, Samples]:
        """The tables, without those that only give sets and params."""
        unsampled = {
            name for name, spec in self.model.tables.items() if not (spec.has_samples or spec.listing)
        }
        return {name: samples for name, samples in self.tables.items() if name not in unsampled}

    def samples(self, table: str) -> Samples:
        """A table's samples. Random values that are declared without a table get one row of zeros.

        That is unless new outcomes have been given for them.
        """
        if table != NO_TABLE or table in self.tables:
            return self.tables[table]
        names = self.model.unsampled
        return Samples(
            origin="the model",
            random=np.zeros((1, len(names))),
            random_columns=names,
            given=np.zeros((1, 0)),
            given_columns=(),
            label=None,
            categories={},
            weights=np.ones(1),
            lines=None,
            facts=TableFacts({}, {}),
        )
