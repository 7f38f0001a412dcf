"""What a solve returns."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from drodsl.base.arrays import plain
from drodsl.base.diagnostics import error, suggest
from drodsl.solve.answer import Answer, Bounds

if TYPE_CHECKING:
    from pandas import DataFrame

    from drodsl.learn.evaluation import Evaluation
    from drodsl.learn.fit import Fit


@dataclass(frozen=True, eq=False)
class Result(Answer):
    """An answer, with the means to read it, to save it and to use it on new data."""

    # By the name of its block, each problem that is attached to the Pyomo model, at the decisions found.
    attached: Mapping[str, Result] = field(default_factory=dict, repr=False)

    def __getitem__(self, name: str) -> Any:
        values = {**self.reports, **self.variables}
        if name in values:
            return values[name]
        if self.certificate is None:
            reason = f": {self.messages[-1]}" if self.messages else ""
            raise error("no-solution", f"`{name}` has no value, since the status is `{self.status}`{reason}")
        raise error(
            "unknown-name", f"there is no decision or report `{name}`", help=suggest(name, values, "names")
        )

    def _repr_html_(self) -> str:
        from drodsl.display import html

        return html.result(self)

    @property
    def worst_case(self) -> DataFrame | None:
        """The atoms of the first worst case: the objective's, if it has one."""
        return next((found.atoms for found in self.worst_cases.values()), None)

    def recourse(self, outcome: object) -> Any:
        """The best recourse decisions at new outcomes, given the returned first-stage decisions.

        One outcome (a dict, a Series or a row of values) gives a dict by name. A DataFrame, a 2-D array or a
        file gives a DataFrame with a row for each.
        """
        if self.actions is not None:
            return self.actions(outcome)
        if self.certificate is None:
            raise error("no-solution", f"there is no recourse to take, since the status is `{self.status}`")
        raise error("recourse", "the model has no `recourse` decisions")

    @cached_property
    def fit(self) -> Fit:
        """The model and its decisions, without the training rows."""
        from drodsl.learn.fit import Fit

        if self.certificate is None or self.origin is None:
            raise error("no-solution", f"there are no decisions to use, since the status is `{self.status}`")
        return Fit.of(*self.origin, self.variables, self.objective, self.status, self.exact)

    def predict(self, data: object) -> DataFrame:
        return self.fit.predict(data)

    def evaluate(self, data: object) -> Evaluation:
        return self.fit.evaluate(data)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes JSON that `drodsl.load_fit` opens. A solve that did not finish replaces no file."""
        self.fit.save(path)

    def to_dict(self) -> dict[str, Any]:
        """Plain values, fit for strict JSON: one that is not finite becomes None."""
        fields = {
            "status": str(self.status),
            "objective": self.objective,
            "variables": self.variables,
            "reports": self.reports,
            "exact": self.exact,
            "certificate": self.certificate and asdict(self.certificate),
            **(
                {"bounds": asdict(self.bounds or Bounds(None, None))} if self.bounds or not self.exact else {}
            ),
            "duals": self.duals,
            "radius_price": self.radius_price,
            **({"criticality": self.criticality} if self.criticality else {}),
            **({"intervals": self.intervals} if self.intervals else {}),
            "solver": self.solver,
            "size": asdict(self.size),
            "seconds": self.seconds,
            "messages": self.messages,
        }
        return {key: plain(value) for key, value in fields.items()}
