"""The actions that a policy takes at outcomes that the user names."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from drodsl.data.instance import Instance
from drodsl.ir.named import Named, entry_texts, named
from drodsl.rewrite.recourse.outcomes import Reader
from drodsl.rewrite.recourse.taken import Policy
from drodsl.solve.answer import as_value


@dataclass(frozen=True, eq=False)
class Actions:
    source: Instance
    policy: Policy

    def __call__(self, outcome: object, as_table: bool = False) -> dict[str, Named] | pd.DataFrame:
        stage = self.source.model.second_stage
        assert stage is not None
        reader = Reader(self.source, stage.table, self.policy.values_read, stage.variables[0].span)
        table, is_single = reader.as_table(outcome)
        read = reader.read(table)
        actions = self.policy(read, (lambda _: "this outcome") if is_single else read.place)
        if is_single and not as_table:
            return {v.name: named(v.name, as_value(actions[v.name][..., 0]), v.axes) for v in stage.variables}
        columns = [
            f"{v.name}[{entry}]" if v.dims else v.name
            for v in stage.variables
            for entry in entry_texts(v.axes, v.dims)
        ]
        values = np.concatenate([actions[v.name].reshape(-1, read.count) for v in stage.variables])
        index = outcome.index if isinstance(outcome, pd.DataFrame) else None
        return pd.DataFrame(values.T, index if read.keys is None else read.keys.index, columns)
