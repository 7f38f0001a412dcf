"""The actions of an extensive form at new outcomes.

An entry takes the action of the node that agrees with what it sees, and so never looks ahead. Where there is
no such node, only an entry that sees the whole outcome can go on: it is chosen afresh, given the others.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from drodsl.base.arrays import Floats, Ints
from drodsl.base.diagnostics import DroError, Span, error
from drodsl.base.phrases import listed, number
from drodsl.base.tolerances import SOLVER_NOISE
from drodsl.data.distribution import outcomes_of
from drodsl.data.instance import Instance
from drodsl.data.samples import Samples
from drodsl.ir import build
from drodsl.ir import expressions as ex
from drodsl.ir.evaluate import Evaluator
from drodsl.ir.model import Objective, SecondStage, Variable
from drodsl.ir.stages import values_used
from drodsl.ir.tree_policy import TreePolicy
from drodsl.program.solver import Status
from drodsl.rewrite.recourse.costs import Cost, costs_of, distinct
from drodsl.rewrite.recourse.extensive import Extensive, side_problem, with_first_stage_at
from drodsl.rewrite.recourse.scenarios import Views, entry_name, first_samples, nodes_of, outcome_table
from drodsl.rewrite.recourse.taken import COVERED, NoRecourse, Place
from drodsl.solve import dispatch
from drodsl.solve.conflicts import conflict
from drodsl.solve.request import Request
from drodsl.solve.risk_values import RiskValues
from drodsl.verify import stages

_SAME_COST = math.sqrt(SOLVER_NOISE)  # of its terms: near its least, a curved cost pins an action no closer


@dataclass(frozen=True, eq=False)
class Follower:
    source: Instance
    decisions: Mapping[str, Floats]
    policy: TreePolicy | None

    @cached_property
    def _later(self) -> SecondStage:
        assert self.source.model.second_stage is not None
        return self.source.model.second_stage

    @cached_property
    def values_read(self) -> Sequence[ex.Expr]:
        return values_used(self.source.model)

    def __call__(self, samples: Samples, place: Place) -> dict[str, Floats]:
        """Each recourse decision's values, with the samples along a last axis."""
        actions = self._looked_up(samples, place)
        is_open = np.isnan(np.concatenate([np.zeros((0, samples.count)), *actions.values()])).any(axis=0)
        if (rows := np.flatnonzero(is_open)).size:
            for name, values in self._chosen(samples, rows, actions, place).items():
                actions[name][:, rows] = values.reshape(-1, rows.size)
        actions = {v.name: actions[v.name].reshape(*v.dims, -1) for v in self._later.variables}
        # The tree's actions were chosen for its own paths, and a new one may end otherwise.
        everywhere = {self._later.table: replace(samples, weights=np.full(samples.count, 1 / samples.count))}
        instance = Instance(replace(self.source.model, second_stage=self._each_outcome), everywhere)
        if found := stages.broken(instance, {**self.decisions, **actions}):
            raise _no_recourse(
                f"`{found[0].name}` (line {found[0].span.line})", place(found[1]), found[0].span
            )
        return actions

    def _looked_up(self, samples: Samples, place: Place) -> dict[str, Floats]:
        """A row for each entry, with nan where it is still to be chosen."""
        variables, policy = self._later.variables, self.policy
        if policy is None:
            return {v.name: np.full((math.prod(v.dims), samples.count), np.nan) for v in variables}
        views, known = Views.of(self.source.model, samples), len(policy.outcomes)
        table, paths = np.r_[policy.outcomes, outcome_table(samples)], []
        for view in np.argsort([len(columns) for columns in views.columns], kind="stable"):
            nodes = nodes_of(table[:, np.intersect1d(views.columns[view], views.used)])
            paths.append((view, first_samples(nodes)[nodes[known:]]))
            if views.hidden(view).size and (strays := np.flatnonzero(paths[-1][1] >= known)).size:
                raise self._off_the_tree(views, view, samples, strays, place)
        path_of, found = np.minimum([own for _, own in sorted(paths, key=lambda pair: pair[0])], known), {}
        for name, own in views.of_entries.items():
            stored = np.c_[policy.actions[name].reshape(-1, known), np.full(own.size, np.nan)]
            found[name] = np.take_along_axis(stored, path_of[own], axis=1)
        return found

    def _off_the_tree(self, views: Views, view: int, samples: Samples, rows: Ints, place: Place) -> DroError:
        assert self.policy is not None
        variable = next(v for v in self._later.variables if view in views.of_entries[v.name])
        name = entry_name(variable, int(np.argmax(views.of_entries[variable.name] == view)))
        seen, values = views.columns[view], outcome_table(samples)[rows[0]]
        # The first value at which the path parts from the one that it follows the longest.
        column = seen[(self.policy.outcomes[:, seen] != values[seen]).argmax(axis=1).max()]
        value = f"`{(*samples.random_columns, *samples.given_columns)[column]}` = {number(values[column])}"
        others = f" (and {rows.size - 1:,} more)" * (rows.size > 1)
        return error(
            "off-tree",
            f"{place(rows[0])}{others} leaves the scenario tree, so {name} has no action there",
            variable.span,
            f"no node has the history that it sees, with {value}",
            "a tree has actions for its own histories alone; an `affine` decision has one for any path",
        )

    def _chosen(
        self, samples: Samples, rows: Ints, known: Mapping[str, Floats], place: Place
    ) -> dict[str, Floats]:
        """The best actions at those rows. Nothing weighs the costs, so they must be best for each."""
        weights = np.bincount(rows, minlength=samples.count) / rows.size
        samples, costs = replace(samples, weights=weights), distinct(costs_of(self.source.model))
        if unsigned := [cost for cost in costs if not cost.sign]:
            raise _no_best(unsigned[0], place(rows[0]))
        losses = [build.flat(self._folded(cost.loss)) for cost in costs]
        nothing = build.constant(0, self._later.variables[0].span)
        best = self._least(build.add(nothing, *map(build.total, losses)), samples, known, place)
        if best is None:
            message = f"the recourse can improve without end at {place(rows[0])} or after it"
            raise error("recourse", message, nothing.span, help="add a bound or a constraint")
        pairs = zip(costs, losses, strict=True)
        parts = [(cost, build.take(loss, k)) for cost, loss in pairs for k in range(loss.dims[0])]
        outcomes = outcomes_of(samples, rows)
        together = Evaluator({**self.decisions, **best}, outcomes)
        for cost, loss in parts if len(parts) > 1 else ():
            if (own := self._least(loss, samples, known, place)) is None:
                raise _no_best(cost, place(rows[0]))
            alone = Evaluator({**self.decisions, **own}, outcomes)
            sizes = together.terms(cost.operand).mean() + alone.terms(loss)
            for row in rows[together(loss) - alone(loss) > _SAME_COST * sizes][:1]:
                raise _no_best(cost, place(row))
        return best

    def _folded(self, root: ex.Expr) -> ex.Expr:
        """A measure beside a recourse decision keeps the value that it has on the model's own samples."""
        values = RiskValues(self.source)
        return build.substitution(
            lambda node: values.folded(node, self.decisions) if isinstance(node, ex.Risk) else None
        )(root)

    @cached_property
    def _each_outcome(self) -> SecondStage:
        """The second stage, in which every decision has a value of its own at each outcome."""
        return SecondStage(
            self._later.table,
            tuple(replace(variable, sight=None) for variable in self._later.variables),
            tuple(replace(c, violation=self._folded(c.violation)) for c in self._later.constraints),
        )

    def _least(
        self, loss: ex.Expr, samples: Samples, known: Mapping[str, Floats], place: Place
    ) -> dict[str, Floats] | None:
        """The actions with the least loss at the samples that have weight, or None if there is no least."""
        table, model = self._later.table, self.source.model
        terms = (ex.RiskTerm(1.0, ex.Measure.MEAN),)
        mean = ex.Risk(shape=(), span=loss.span, args=(loss,), terms=terms, table=table)
        model = replace(
            model,
            variables=with_first_stage_at(model, self.decisions),
            objective=Objective(mean, 1),
            constraints=(),
            reports={},
            second_stage=self._each_outcome,
        )
        form = Extensive(Instance(model, {table: samples}))

        def pinned(variable: Variable) -> Variable:
            entries, at = form.tree.cells(form.tree.levels[variable.name], variable.span)
            values = known[variable.name][entries, form.tree.rows[at]]
            lower = np.where(np.isnan(values), -np.inf if variable.lower is None else variable.lower, values)
            upper = np.where(np.isnan(values), np.inf if variable.upper is None else variable.upper, values)
            return replace(variable, lower=lower, upper=upper, provenance=((), ()))

        variables = (*model.variables, *map(pinned, form.variables))
        instance = replace(form.instance, model=replace(form.instance.model, variables=variables))
        outcome = dispatch.solve(*side_problem(instance, Request()))
        if outcome.status is Status.INFEASIBLE:
            raise self._infeasible(form, instance, known, place)
        if outcome.status is Status.UNBOUNDED:
            return None
        if outcome.decisions is None or not outcome.status.is_solved:
            reason = "; ".join(outcome.messages) or str(outcome.status)
            raise error("unsettled", f"the best recourse was not found: {reason}", loss.span)
        return form.actions(outcome.decisions)

    def _infeasible(
        self, form: Extensive, instance: Instance, known: Mapping[str, Floats], place: Place
    ) -> NoRecourse:
        """Halves the rows down to one that has no recourse, and names the constraints that conflict there."""
        rows, samples, span = form.tree.rows, form.samples, self._later.variables[0].span
        for half in np.array_split(rows, 2) if rows.size > 1 else ():
            weights = np.bincount(half, minlength=samples.count) / half.size
            self._least(build.constant(0, span), replace(samples, weights=weights), known, place)
        conditions = conflict(instance, Request(), "none") or []
        names = {constraint.name for constraint in self._later.constraints}
        named = listed([str(replace(each, entries=())) for each in conditions if each.name in names])
        return _no_recourse(named or "its bounds", place(rows[0]), span)


def _no_recourse(conditions: str, place: str, span: Span) -> NoRecourse:
    return NoRecourse(
        *error("recourse", f"no recourse meets {conditions} at {place}", span, help=COVERED).diagnostics
    )


def _no_best(cost: Cost, place: str) -> DroError:
    return error(
        "recourse",
        f"there is no best recourse at {place}, which is not among the model's samples",
        cost.risk.span,
        "the model trades this measure against others, over all its samples at once",
        "make the decisions `affine`, which gives a rule for any outcome, or price this in the objective",
    )
