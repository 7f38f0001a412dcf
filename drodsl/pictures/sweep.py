"""One problem under other radii and label costs."""

from collections.abc import Callable, Iterable, Mapping
from typing import TypeAlias

import numpy as np

from drodsl.api.problem import Problem, instance_of
from drodsl.api.result import Result
from drodsl.api.tuning.grid import roles_of, values_of
from drodsl.ir.model import Model
from drodsl.pictures.canvas import refusal

Solve: TypeAlias = Callable[[Problem], Result]


class Sweep:
    """`radius` and `label_cost` are the names of the params that play those parts."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.tables = problem, problem.instance.tables
        self.model, self.roles = self._checked({}), roles_of(self._checked)
        radius = next((name for name, role in self.roles.items() if role.trusting is not None), None)
        if radius is None:
            message = "no param is a set's radius, so there is nothing to vary"
            raise refusal(message, "write `param eps = 0.1` and `radius = eps`")
        self.radius = radius
        self.label_cost = next((k for k, role in self.roles.items() if role.option == "label_cost"), None)

    def _checked(self, changes: Mapping[str, object]) -> Model:
        return instance_of(self.problem.tree, self.tables, {**self.problem.params, **changes}).model

    def own(self, name: str) -> float:
        return float(np.asarray(self.model.params[name]))

    def values(self, name: str, given: Iterable[float] | str | None) -> list[float]:
        """The sorted values of a param. They are given as for a tuning grid, and have the same default."""
        values = values_of({name: given}, self._checked, self.roles, self.tables)[name]
        return sorted(float(np.asarray(value)) for value in values)
