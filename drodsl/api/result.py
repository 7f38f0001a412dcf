"""What a solve returns."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from drodsl.base.arrays import plain
from drodsl.base.diagnostics import error, suggest
from drodsl.base.files import has_content
from drodsl.base.records import as_table
from drodsl.data.instance import Instance
from drodsl.ir.build import constant
from drodsl.ir.index_sets import Axes, IndexSet
from drodsl.ir.named import named, named_dual
from drodsl.language.syntax import Tree
from drodsl.solve.answer import Answer, Bounds, joined_links

if TYPE_CHECKING:
    from pandas import DataFrame

    from drodsl.learn.evaluation import Evaluation
    from drodsl.learn.fit import Fit


@dataclass(frozen=True, eq=False)
class Result(Answer):
    """A checked answer. `result[name]` is the value of a decision or a report.

    A value is a float, an array, or a Series if it is over named sets. Only a result that has a `certificate`
    holds values.
    """

    #: By the name of its block, each problem that is attached to the Pyomo model, at the decisions found.
    attached: Mapping[str, Result] = field(default_factory=dict)

    @classmethod
    def of(cls, answer: Answer, tree: Tree, instance: Instance) -> Result:
        """The answer to that model, with a Series for each value over sets."""
        model = instance.model
        axes = {v.name: v.axes for v in model.variables} | {k: v.axes for k, v in model.reports.items()}
        links = defaultdict(list)
        for constraint in model.all_constraints:
            links[constraint.name].append(constraint)
        values: dict[str, Any] = {
            "variables": {name: named(name, value, axes[name]) for name, value in answer.variables.items()},
            "reports": {name: named(name, value, axes[name]) for name, value in answer.reports.items()},
            "duals": {name: named_dual(name, value, links[name]) for name, value in answer.duals.items()},
            "intervals": {
                name: ends if name in links else tuple(named(name, end, axes.get(name, ())) for end in ends)
                for name, ends in answer.intervals.items()
            },
        }
        values["duals"] |= _sample_duals(answer, instance)
        return cls(**{**vars(answer), **values, "origin": (tree, instance)})

    def __getitem__(self, name: str) -> Any:
        values = {**self.reports, **self.variables}
        if name in values:
            return values[name]
        if self.certificate is None:
            reason = f": {self.messages[-1]}" if self.messages else ""
            raise error("no-solution", f"`{name}` has no value, since the status is `{self.status}`{reason}")
        later = self.origin[1].model.second_stage if self.origin else None
        if later and any(variable.name == name for variable in later.variables):
            if self._taken:
                return self._taken[name].copy()
            message = f"`{name}` is a recourse decision, and the model has no samples at which to give it"
            raise error("recourse", message, help="`result.recourse(outcomes)` gives those values")
        raise error(
            "unknown-name", f"there is no decision or report `{name}`", help=suggest(name, values, "names")
        )

    @cached_property
    def _taken(self) -> dict[str, Any]:
        """Each recourse decision at the samples."""
        if self.origin is None or self.taken is None or (later := self.origin[1].model.second_stage) is None:
            return {}
        samples, taken = self.origin[1].samples(later.table).index_set, self.taken()
        return {
            v.name: named(v.name, np.moveaxis(taken[v.name], -1, 0), _by_sample(samples, v.axes, v.dims))
            for v in later.variables
        }

    def __repr__(self) -> str:
        from drodsl.display.tables import solution_lines

        return "\n".join(solution_lines(self, self.messages))

    def _repr_html_(self) -> str:
        from drodsl.display import html

        return html.result(self)

    @property
    def worst_case(self) -> DataFrame | None:
        """The atoms of the first worst case: the objective's, if it has one."""
        return next((found.atoms for found in self.worst_cases.values()), None)

    def recourse(self, outcome: object, *, as_table: bool = False) -> Any:
        """The recourse decisions at new outcomes: by their rules or tree, or else the best there are.

        One outcome (a dict, a Series or a row of values) gives a dict by name. A DataFrame, a 2-D array or a
        file gives a DataFrame with a row for each, as does any outcome with `as_table`.
        """
        if self.actions is not None:
            return self.actions(outcome, as_table)
        if self.certificate is None:
            raise error("no-solution", f"there is no recourse to take, since the status is `{self.status}`")
        raise error("recourse", "the model has no `recourse` decisions")

    @cached_property
    def fit(self) -> Fit:
        """The model and its decisions, without the training rows."""
        from drodsl.learn.fit import Fit

        if self.certificate is None or self.origin is None:
            raise error("no-solution", f"there are no decisions to use, since the status is `{self.status}`")
        return Fit.of(
            *self.origin,
            self.variables,
            self.objective,
            self.status,
            self.exact,
            self.tree_policy,
            self.affine_rules,
        )

    def predict(self, data: object, **how: Any) -> DataFrame:
        """Predicts for new rows, as :meth:`.Fit.predict` does."""
        return self.fit.predict(data, **how)

    def evaluate(self, data: object, **how: Any) -> Evaluation:
        """Scores the decisions on new rows, as :meth:`.Fit.evaluate` does."""
        return self.fit.evaluate(data, **how)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes JSON to a path, for :func:`load_fit`. A solve that did not finish replaces no file."""
        self.fit.save(path)

    def tables(self, outcomes: object = None) -> dict[str, DataFrame]:
        """A table of keys and values for each decision and report, and under `NAME.dual` for each dual.

        That of a recourse decision has its values at the samples, or at the `outcomes`.
        An affine rule's coefficients are under `NAME.rule`.
        """
        from drodsl.display import sheets

        if self.certificate is None or self.origin is None:
            raise error("no-solution", f"there are no tables, since the status is `{self.status}`")
        found = sheets.answer_tables(self)
        if outcomes is None:
            return found | {name: as_table(values) for name, values in self._taken.items()}
        return found | sheets.action_tables(self.origin[1].model, self.recourse(outcomes, as_table=True))

    def write_tables(self, path: str | os.PathLike[str], outcomes: object = None) -> None:
        """Writes :meth:`tables` at those outcomes as CSV files in a folder, or to a path ending in .xlsx."""
        from drodsl.display import sheets

        tables, target = self.tables(outcomes), Path(path)
        assert self.origin is not None
        instance = self.origin[1]
        if not self.status.is_solved and any(map(has_content, sheets.table_files(instance.model, target))):
            message = (
                f"{path} was not replaced, since the solve did not finish: the status is `{self.status}`"
            )
            raise error("cannot-write", message, help="to keep these values, write them under a new name")
        inputs = [*(samples.file for samples in instance.tables.values()), outcomes]
        sheets.write_tables(
            instance.model, tables, target, [Path(p) for p in inputs if isinstance(p, str | os.PathLike)]
        )

    def to_dict(self) -> dict[str, Any]:
        """Plain values, fit for strict JSON: one that is not finite becomes None."""
        fields = {
            "status": str(self.status),
            "objective": self.objective,
            "variables": self.variables,
            **({"rules": self.rules} if self.rules else {}),
            "reports": self.reports,
            "exact": self.exact,
            "certificate": self.certificate and asdict(self.certificate),
            **(
                {"bounds": asdict(self.bounds or Bounds(None, None))} if self.bounds or not self.exact else {}
            ),
            "duals": self.duals,
            **({"radii": self.radii} if self.radii else {}),
            "radius_price": self.radius_price,
            **({"criticality": self.criticality} if self.criticality else {}),
            **({"intervals": self.intervals} if self.intervals else {}),
            "solver": self.solver,
            "size": asdict(self.size),
            "seconds": self.seconds,
            "messages": self.messages,
        }
        actions = {name: plain(values) for name, values in self._taken.items()}
        return {key: plain(value) for key, value in fields.items()} | (
            {"actions": actions} if actions else {}
        )


def _by_sample(samples: IndexSet, axes: Axes, dims: Sequence[int]) -> Axes:
    return (samples, *(axes if len(axes) == len(dims) else [None] * len(dims)))


def _sample_duals(answer: Answer, instance: Instance) -> dict[str, Any]:
    later, found = instance.model.second_stage, {}
    for name, duals in answer.sample_duals.items() if later else ():
        assert later is not None
        links = [link for link in later.constraints if link.name == name]
        if [link.violation.dims for link in links] == [dual.shape[1:] for dual in duals]:
            samples = instance.samples(later.table).index_set
            links = [
                replace(c, violation=constant(dual, c.span), axes=_by_sample(samples, c.axes, dual.shape[1:]))
                for c, dual in zip(links, duals, strict=True)
            ]
            found[name] = named_dual(name, joined_links(duals), links)
    return found
