"""`--recourse` and `--actions`: the best recourse at the outcomes in a file."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from drodsl.base.diagnostics import error
from drodsl.base.files import write_csv
from drodsl.base.phrases import number
from drodsl.base.records import key_texts, records, with_named_index
from drodsl.base.tolerances import SOLVER_NOISE
from drodsl.display.lines import columns

if TYPE_CHECKING:
    from pandas import DataFrame

    from drodsl.api.result import Result
    from drodsl.ir.model import Model

_LINES_SHOWN = 60


@dataclass(frozen=True)
class RecourseFiles:
    outcomes: Path | None = None
    actions: Path | None = None

    def check(self, model: Model) -> None:
        if self.actions and not self.outcomes:
            raise error("usage", "--actions has nothing to write", help="name outcomes with --recourse FILE")
        if self.outcomes and model.second_stage is None:
            raise error("usage", "--recourse needs a model with `recourse` decisions")
        if self.outcomes and not self.outcomes.exists():
            raise error("file", f"cannot read {self.outcomes}: there is no such file")

    def found(self, result: Result, messages: list[str]) -> DataFrame | None:
        if self.outcomes is not None and result.actions is None:
            messages.append(f"no recourse was found: the status is `{result.status}`")
        return result.recourse(self.outcomes) if self.outcomes and result.actions else None

    def answer(self, actions: DataFrame, fields: dict[str, Any]) -> list[str]:
        """Writes the actions, or else adds them to the fields and returns them as lines of text."""
        if self.actions:
            write_csv(with_named_index(actions), self.actions)
            return []
        fields["recourse"] = records(with_named_index(actions))
        return _shown(actions)


def _shown(actions: DataFrame) -> list[str]:
    values = actions.to_numpy()
    outcomes, entries = (abs(values) > SOLVER_NOISE * min(abs(values).max(), 1)).nonzero()
    if not outcomes.size:
        return ["", "the recourse is 0 at every outcome"]
    shown = zip(outcomes[:_LINES_SHOWN], entries[:_LINES_SHOWN], strict=True)
    names = key_texts(actions.index)
    rows = [
        (names[outcome], actions.columns[entry], number(values[outcome, entry])) for outcome, entry in shown
    ]
    lines = [
        "",
        *columns(
            [(", ".join(str(name or "outcome") for name in actions.index.names), "recourse", "value"), *rows],
            right=[2],
        ),
    ]
    if outcomes.size > _LINES_SHOWN:
        return [*lines, f"... and {outcomes.size - _LINES_SHOWN:,} more; --actions FILE.csv writes them all"]
    return lines + ["the rest is 0"] * (outcomes.size < values.size)
