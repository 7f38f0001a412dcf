"""The best recourse at outcomes that the user names."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from drodsl.base.arrays import Floats
from drodsl.base.diagnostics import error
from drodsl.data.distribution import outcomes_of
from drodsl.data.instance import Instance
from drodsl.ir.evaluate import Evaluator
from drodsl.ir.named import Named, entry_texts, named
from drodsl.rewrite.recourse.choices import Chooser
from drodsl.rewrite.recourse.outcomes import Reader
from drodsl.solve.answer import as_value


@dataclass(frozen=True, eq=False)
class Actions:
    source: Instance
    chooser: Chooser
    decisions: Mapping[str, Floats]

    def __call__(self, outcome: object, as_table: bool = False) -> dict[str, Named] | pd.DataFrame:
        stage, reader = self.chooser.stage, Reader(self.source, self.chooser.stage)
        table, is_single = reader.as_table(outcome)
        read, outcomes = reader.read(table)
        offsets = Evaluator(self.decisions, outcomes)(stage.offset)
        at_samples = Evaluator(self.decisions, outcomes_of(reader.samples))(stage.offset)
        found = self.chooser.widened(at_samples)(np.broadcast_to(offsets, (len(offsets), read.count)))
        for row in (failed := np.flatnonzero(np.isinf(found.costs)))[:1].tolist():
            place = "this outcome" if is_single else read.place(row)
            place += f", nor at {failed.size - 1:,} more after it" * (failed.size > 1)
            if not found.blamed[:, row].any():
                raise error("recourse", f"the constraints have no finite value at {place}", stage.span)
            message = f"no recourse meets {stage.named(np.flatnonzero(found.blamed[:, row]))} at {place}"
            span = stage.conditions[stage.owners[np.argmax(found.blamed[:, row])]].span
            raise error(
                "recourse",
                message,
                span,
                help="only the outcomes that the model covers are sure to have a feasible recourse",
            )
        if is_single and not as_table:
            actions = stage.split(found.actions[:, 0])
            return {v.name: named(v.name, as_value(actions[v.name]), v.axes) for v in stage.variables}
        columns = [
            f"{v.name}[{entry}]" if v.dims else v.name
            for v in stage.variables
            for entry in entry_texts(v.axes, v.dims)
        ]
        index = outcome.index if isinstance(outcome, pd.DataFrame) else None
        return pd.DataFrame(found.actions.T, index if read.keys is None else read.keys.index, columns)
