"""A comparison as plain data, and as it is shown."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING, Any

from drodsl.base.arrays import plain
from drodsl.base.phrases import number
from drodsl.display.lines import columns, notes, paragraphs
from drodsl.display.tables import Facts, Table
from drodsl.ir.named import Named

if TYPE_CHECKING:
    from pandas import DataFrame, Series

WRITTEN, ON_SAMPLES, WORST_CASE = "as written", "on the samples", "in the worst case"
_DIGITS, _MOST_ROWS = 7, 24
_VALUES = {
    "price_of_robustness": "price of robustness",
    "worst_case_gain": "gain in the worst case",
    "stochastic_solution": "value of the stochastic solution",
    "perfect_information": "value of perfect information",
}


class Accuracy(StrEnum):
    EXACT = "exact"
    BOUND = "bound"  # the truth is no worse
    ESTIMATE = "estimate"


@dataclass(frozen=True)
class Breach:
    excess: float  # the most by which an entry is broken, in the constraint's own units
    entry: str | None = None
    accuracy: Accuracy = Accuracy.EXACT


@dataclass(frozen=True)
class Standing:
    """One plan in one setting."""

    objective: float | None = None
    accuracy: Accuracy = Accuracy.EXACT
    holds: bool | None = None  # whether every constraint can be met; None if that is not known
    breaches: Mapping[str, Breach] = field(default_factory=dict)
    reason: str | None = None  # why there is no objective

    def remarks(self) -> Iterator[str]:
        for name, breach in self.breaches.items():
            entry = name if breach.entry is None else f"{name}[{breach.entry}]"
            amount = "without limit" if math.isinf(breach.excess) else f"by {number(breach.excess)}"
            if breach.accuracy is Accuracy.EXACT:
                yield f"breaks `{entry}` {amount}"
            else:
                known = (
                    "as far as a safe bound shows" if breach.accuracy is Accuracy.BOUND else "by an estimate"
                )
                yield f"may break `{entry}` {amount}, {known}"
        if self.reason:
            yield f"{'cannot be carried out' if self.holds is False else 'has no figure'}: {self.reason}"


@dataclass(frozen=True, eq=False)
class Plan:
    status: str  # of the solve that found it
    promised: float | None  # the objective of that solve
    variables: Mapping[str, Named]  # what is decided before anything is seen; nan for an entry that waits
    rules: Mapping[str, Series[float]]
    standings: Mapping[str, Standing]  # by setting


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """How three plans fare. Each of the four values is None if it does not exist or is not known exactly."""

    sense: str | None  #: "minimize" or "maximize".
    #: By name, each plan's `status`, `promised`, `variables`, `rules` and `standings`.
    plans: Mapping[str, Plan]
    differing: Mapping[str, Mapping[str, float]]  #: Each entry in which the plans differ, by plan.
    nominal: Mapping[str, float]  #: The outcome that stands for values without samples.
    is_complete: bool  #: Whether the model as written was solved, and nothing ran out of time.
    messages: tuple[str, ...]  #: Notes on the comparison.
    #: What the robust plan loses on the samples, against the plan that is made for them.
    price_of_robustness: float | None = None
    worst_case_gain: float | None = None  #: What it gains against that plan in the worst case.
    #: What planning on the samples gains there, against planning at their mean.
    stochastic_solution: float | None = None
    perfect_information: float | None = None  #: What knowing each outcome in advance would gain.

    def to_dict(self) -> dict[str, Any]:
        """Plain values, fit for strict JSON: one that is not finite becomes None."""
        return {key: plain(value) for key, value in asdict(self).items()}

    @property
    def table(self) -> DataFrame:
        """A row for each plan and setting."""
        import pandas as pd

        rows = [
            (name, setting, each.objective, str(each.accuracy), each.holds, "; ".join(each.remarks()))
            for name, setting, each in self._standings()
        ]
        frame = pd.DataFrame(rows, columns=["plan", "setting", "objective", "accuracy", "holds", "remarks"])
        return frame.astype({"objective": float, "holds": "boolean"}).set_index(["plan", "setting"])

    @property
    def decisions(self) -> DataFrame:
        """A row for each entry in which the plans differ, and a column for each plan."""
        import pandas as pd

        return pd.DataFrame(list(self.differing.values()), list(self.differing), list(self.plans), float)

    def __repr__(self) -> str:
        right = range(1, 4)
        tables = (
            columns(self._costs(), right),
            columns(self._values(), right),
            columns(self._differences(), right),
        )
        remarks = [f"* {line}" for line in columns([[remark] for remark in self._remarks()])]
        return "\n".join(paragraphs(tables[0], remarks, *tables[1:], notes(self.messages)))

    def _repr_html_(self) -> str:
        from drodsl.display import html

        tables = [html.table(rows) for rows in (self._costs(), self._differences()) if rows]
        remarks = [f"* {remark}" for remark in self._remarks()]
        return html.page([*tables[:1], html.facts(self._values()), *tables[1:]], [*remarks, *self.messages])

    def _standings(self) -> Iterator[tuple[str, str, Standing]]:
        return ((name, *pair) for name, plan in self.plans.items() for pair in plan.standings.items())

    def _remarks(self) -> list[str]:
        return [
            f"{setting}, the plan made {name} {remark}"
            for name, setting, each in self._standings()
            for remark in each.remarks()
        ]

    def _costs(self) -> Table:
        settings = next((plan.standings for plan in self.plans.values()), {})
        rows: Table = [(name, *map(self._cell, plan.standings.values())) for name, plan in self.plans.items()]
        return [("plan made", *settings), *rows] if rows else []

    def _cell(self, standing: Standing) -> str:
        mark = " *" * bool(standing.breaches or standing.reason)
        if standing.objective is None:
            return {True: "feasible", False: "infeasible", None: "unknown"}[standing.holds] + mark
        bound = "at most " if self.sense == "minimize" else "at least "
        words = {Accuracy.EXACT: "", Accuracy.BOUND: bound, Accuracy.ESTIMATE: "about "}
        return words[standing.accuracy] + number(standing.objective, _DIGITS) + mark

    def _values(self) -> Facts:
        found = ((label, getattr(self, name)) for name, label in _VALUES.items())
        return [(label, number(value)) for label, value in found if value is not None]

    def _differences(self) -> Table:
        """Of many, the first."""
        shown = list(self.differing.items())[:_MOST_ROWS]
        rows: Table = [(entry, *map(number, values.values())) for entry, values in shown]
        if hidden := len(self.differing) - len(shown):
            rows.append((f"... and {hidden:,} more",))
        return [("decision", *self.plans), *rows] if rows else []
