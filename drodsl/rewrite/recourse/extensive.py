"""The extensive form: an ordinary model with one variable for each entry and node of the scenario tree."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from drodsl.base import limits
from drodsl.base.arrays import Floats, Ints
from drodsl.base.diagnostics import error
from drodsl.compile.assemble import Compiled, assemble
from drodsl.compile.context import Mode
from drodsl.data.instance import Instance
from drodsl.data.samples import Samples
from drodsl.ir import build
from drodsl.ir import expressions as ex
from drodsl.ir.index_sets import Axes, IndexSet, product
from drodsl.ir.model import Constraint, Model, SecondStage, Variable
from drodsl.ir.named import is_named
from drodsl.ir.rewrite import measured
from drodsl.ir.stages import recourse_measures
from drodsl.rewrite.recourse.scenarios import Tree, Views, foresight
from drodsl.rewrite.recourse.unroll import Unroller
from drodsl.solve.request import Request
from drodsl.solve.risk_values import RiskValues


@dataclass(eq=False)
class Extensive:
    source: Instance
    remarks: tuple[str, ...] = ()  # for the user

    @classmethod
    def checked(cls, source: Instance) -> Extensive:
        """Refuses a model in which a decision would know its future."""
        form = cls(source)
        if (count := len(form.views.columns) - 1) > limits.TREE_VIEWS:
            message = f"the decisions see {count:,} lists of values, and the limit is {limits.TREE_VIEWS:,}"
            help = "let the entries of one stage see the same values, or make them `affine`"
            raise error("limit", message, form.later.variables[0].span, help=help)
        form.remarks = tuple(foresight(source.model, form.views, form.tree, form.samples))
        return form

    @cached_property
    def later(self) -> SecondStage:
        assert self.source.model.second_stage is not None
        return self.source.model.second_stage

    @cached_property
    def samples(self) -> Samples:
        return self.source.samples(self.later.table)

    @cached_property
    def views(self) -> Views:
        return Views.of(self.source.model, self.samples)

    @cached_property
    def tree(self) -> Tree:
        return Tree.of(self.views, self.samples)

    @cached_property
    def unroller(self) -> Unroller:
        return Unroller(self.tree, self.samples)

    @cached_property
    def variables(self) -> tuple[Variable, ...]:
        return tuple(map(self._variable, self.later.variables))

    @cached_property
    def constraints(self) -> tuple[Constraint, ...]:
        """The constraints that hold for every outcome."""
        return tuple(map(self._constraint, self.later.constraints))

    @cached_property
    def instance(self) -> Instance:
        model, samples = self.source.model, self.samples
        model = build.replaced(model, {risk: self._measure(risk) for risk in recourse_measures(model)})
        model = replace(
            model,
            variables=(*model.variables, *self.variables),
            constraints=(*model.constraints, *self.constraints),
            second_stage=None,
        )
        positions = np.maximum(np.cumsum(samples.weights > 0) - 1.0, 0)
        tables = {**self.source.tables, self.later.table: samples.with_given(positions)}
        return replace(self.source, model=model, tables=tables)

    def actions(self, decisions: Mapping[str, Floats]) -> dict[str, Floats]:
        """Each recourse decision's values, with the samples that have weight along a last axis."""
        return {
            v.name: self.tree.by_sample(self.tree.levels[v.name], decisions[v.name]).reshape(*v.dims, -1)
            for v in self.later.variables
        }

    def _variable(self, variable: Variable) -> Variable:
        entries, samples = self.tree.cells(self.tree.levels[variable.name], variable.span)
        lower, upper = (
            None if bound is None else np.broadcast_to(bound, variable.dims).ravel()[entries]
            for bound in (variable.lower, variable.upper)
        )
        axes = self._axes(variable.axes, variable.dims, entries, samples)
        return replace(variable, shape=entries.shape, lower=lower, upper=upper, axes=axes, sight=None)

    def _constraint(self, constraint: Constraint) -> Constraint:
        violation = constraint.violation
        entries, samples = self.tree.cells(self.unroller(violation).levels, constraint.span)
        axes = self._axes(constraint.axes, violation.dims, entries, samples)
        return replace(constraint, violation=self.unroller.at(violation, entries, samples), axes=axes)

    def _axes(self, axes: Axes, dims: tuple[int, ...], entries: Ints, samples: Ints) -> Axes:
        """The keys of the cells: a node's first sample, and then the entry's own."""
        sets = [(self.samples.index_set, self.tree.rows[samples])]
        if dims:
            own = tuple(axis if is_named(axis) else None for axis in axes) if len(axes) == len(dims) else ()
            sets.append((product(own, dims), entries))
        places = tuple(place.take(chosen) for among, chosen in sets for place in among.keys)
        return (IndexSet("nodes", sum((among.columns for among, _ in sets), ()), places),)

    def _measure(self, risk: ex.Risk) -> ex.Expr:
        """A plain mean is a weighted sum over the nodes. Any other measure still needs its samples."""
        if risk.ambiguity is None and all(term.measure is ex.Measure.MEAN for term in risk.terms):
            pairs = zip(risk.terms, risk.args, strict=True)
            return build.add(*(build.times(term.weight, self.unroller.mean(arg)) for term, arg in pairs))
        start = self.samples.given.shape[1]
        position = ex.Given(shape=(), span=risk.span, name="the sample", table=risk.table, start=start)
        own = [
            ex.AtSample(shape=arg.shape, span=arg.span, args=(self.unroller.by_sample(arg), position))
            for _, arg in measured(risk)
        ]
        return replace(risk, args=(*own, *risk.args[len(own) :]))  # the price of a distance stays


def with_first_stage_at(model: Model, decisions: Mapping[str, Floats]) -> tuple[Variable, ...]:
    """The decisions fixed by bounds. As variables, their size still counts in each constraint's tolerance."""
    return tuple(
        replace(v, lower=decisions[v.name], upper=decisions[v.name], integer=False, provenance=((), ()))
        for v in model.variables
        if not v.hidden
    )


def side_problem(instance: Instance, request: Request) -> tuple[Compiled, Request]:
    """A linear one goes to HiGHS, whose answer is a vertex, with exact zeros and ties."""
    compiled = assemble(RiskValues(instance).folded_model(), Mode())
    is_linear = all(cone.is_linear for cone in compiled.program.cones)
    return compiled, replace(request.on_the_side(), solver="highs" if is_linear else None)
