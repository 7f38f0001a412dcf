"""The policy of a second stage in standard form: at each outcome, its best recourse."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from drodsl.base.arrays import Floats
from drodsl.base.diagnostics import error
from drodsl.data.distribution import outcomes_of
from drodsl.data.samples import Samples
from drodsl.ir import expressions as ex
from drodsl.ir.evaluate import Evaluator
from drodsl.ir.rewrite import nodes
from drodsl.rewrite.recourse.choices import Choices, Chooser
from drodsl.rewrite.recourse.taken import COVERED, Place


@dataclass(frozen=True, eq=False)
class Best:
    chooser: Chooser
    decisions: Mapping[str, Floats]
    samples: Samples  # the model's own, which size the tolerances

    @cached_property
    def values_read(self) -> list[ex.Expr]:
        return [
            node
            for node in nodes([self.chooser.stage.offset])
            if node.uses & ex.Uses.SAMPLE and not node.args
        ]

    def __call__(self, samples: Samples, place: Place) -> dict[str, Floats]:
        stage, found = self.chooser.stage, self._choices(samples)
        for row in (failed := np.flatnonzero(np.isinf(found.costs)))[:1].tolist():
            where = place(row) + f", nor at {failed.size - 1:,} more after it" * (failed.size > 1)
            if not found.blamed[:, row].any():
                raise error("recourse", f"the constraints have no finite value at {where}", stage.span)
            message = f"no recourse meets {stage.named(np.flatnonzero(found.blamed[:, row]))} at {where}"
            span = stage.conditions[stage.owners[np.argmax(found.blamed[:, row])]].span
            raise error("recourse", message, span, help=COVERED)
        return stage.split(found.actions)

    def at_samples(self) -> Mapping[str, Floats]:
        """The best actions at the samples, with nan where there is no recourse."""
        return self._at_samples

    @cached_property
    def _at_samples(self) -> Mapping[str, Floats]:
        return self.chooser.stage.split(self._choices(self.samples).actions)

    def _choices(self, samples: Samples) -> Choices:
        usual, offsets = (
            Evaluator(self.decisions, outcomes_of(each))(self.chooser.stage.offset)
            for each in (self.samples, samples)
        )
        return self.chooser.widened(usual)(np.broadcast_to(offsets, (len(offsets), samples.count)))
