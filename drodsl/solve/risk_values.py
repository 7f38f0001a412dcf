"""The value of a risk once the decisions are numbers: a small problem of its own."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from drodsl.base.arrays import Floats, Ints
from drodsl.base.clock import OutOfTimeError
from drodsl.base.diagnostics import Diagnostic, DroError
from drodsl.base.tolerances import GAP
from drodsl.compile.assemble import assemble
from drodsl.compile.context import Mode
from drodsl.compile.set_registry import kind_of
from drodsl.data.instance import Instance
from drodsl.ir import build
from drodsl.ir import expressions as ex
from drodsl.ir.model import Objective
from drodsl.ir.rewrite import at_decisions, entries_of, nodes, optimised, risks_in, with_values
from drodsl.program.solver import Status
from drodsl.solve import dispatch, estimates
from drodsl.solve.outcome import Outcome
from drodsl.solve.request import Request
from drodsl.solve.worst_points import worst_points
from drodsl.verify.case import Case
from drodsl.verify.statistics import finite


class InfiniteWorstCaseError(DroError):
    """A worst case that has no value because it has no bound."""


class RiskValues:
    def __init__(self, instance: Instance, request: Request | None = None) -> None:
        self.instance, self.request = instance, (request or Request()).on_the_side()
        self.caveats: dict[str, None] = {}  # why some value is only a bound
        self.draws: dict[str, int] = {}  # behind each table that was sampled
        self._values: dict[ex.Expr, Floats | ex.Expr] = {}
        self._outcomes: dict[ex.Risk, Outcome] = {}

    @property
    def is_exact(self) -> bool:
        return not (self.caveats or self.draws)

    def outcome(self, risk: ex.Risk, decisions: Mapping[str, Floats]) -> Outcome:
        """The outcome of `solve`. That of a risk without decisions is found only once."""
        if ex.Uses.DECISION in risk.uses:
            return self.solve(risk, decisions)[1]
        if risk not in self._outcomes:
            self._outcomes[risk] = self.solve(risk, {})[1]
        return self._outcomes[risk]

    def solve(self, risk: ex.Risk, decisions: Mapping[str, Floats]) -> tuple[ex.Risk, Outcome]:
        """The risk with the user's decisions put in, and the checked sum of its entries.

        Only thresholds are free.
        """
        model = self.instance.model
        frozen = replace(risk, args=tuple(self.folded(arg, decisions) for arg in risk.args))
        thresholds = tuple(variable for variable in model.variables if variable.hidden)
        total = build.total(build.flat(frozen)) if frozen.shape else frozen
        alone = replace(
            model, variables=thresholds, objective=Objective(total, risk.direction), constraints=()
        )
        compiled = assemble(replace(self.instance, model=alone), Mode())
        outcome = dispatch.solve(compiled, self.request)
        if outcome.status is not Status.OPTIMAL and self.request.is_late:
            message = "the time limit was reached before the value of a worst case was found"
            raise OutOfTimeError(Diagnostic("unsettled", message, risk.span))
        if outcome.status is not Status.OPTIMAL:
            is_infinite = outcome.status is Status.INFEASIBLE
            reason = "it is infinite" if is_infinite else "; ".join(outcome.messages)
            message = f"this worst case has no checked value: {reason or outcome.status}"
            raise (InfiniteWorstCaseError if is_infinite else DroError)(
                Diagnostic("unsettled", message, risk.span)
            )
        self.caveats |= dict.fromkeys(() if outcome.is_exact else compiled.caveats)
        return frozen, outcome

    def folded(self, root: ex.Expr, decisions: Mapping[str, Floats] | None = None) -> ex.Expr:
        """Puts those decisions in, and replaces each risk without other decisions by its value."""

        def value_of(node: ex.Expr) -> Floats | ex.Expr | None:
            if (
                isinstance(node, ex.Risk)
                and node not in self._values
                and (value := self._value(node)) is not None
            ):
                self._values[node] = value
            return self._values.get(node)

        return with_values(at_decisions(root, decisions) if decisions else root, value_of)

    def _value(self, risk: ex.Risk) -> Floats | ex.Expr | None:
        if risk.ambiguity is not None and (restate := kind_of(risk.ambiguity.kind).member):
            member = restate(self.instance, replace(risk, args=tuple(map(self.folded, risk.args))))
            self.instance = replace(self.instance, tables={**self.instance.tables, **member.tables})
            self.draws |= member.draws
            return member.expression
        if ex.Uses.DECISION in risk.uses:
            return None
        if risk.ambiguity is None:
            return Case(self.instance, replace(risk, args=tuple(map(self.folded, risk.args))), {}).value()
        if risk.shape:
            return self._entries(risk, np.arange(math.prod(risk.dims))).reshape(risk.dims)
        return np.array(risk.direction * (self.outcome(risk, {}).upper or 0.0))

    def _entries(self, risk: ex.Risk, entries: Ints) -> Floats:
        """Solves them together. The gap of their sum says little of a small one, which is solved again."""
        frozen, outcome = self.solve(entries_of(risk, entries), {})
        assert outcome.candidate is not None
        values = outcome.candidate.checker.evaluate(frozen).ravel().copy()
        found = worst_points(outcome.candidate, frozen)
        unsure = np.arange(entries.size) if found is None else np.flatnonzero(~(found.shortfalls <= GAP))
        if unsure.size and entries.size > 1:
            for part in np.array_split(unsure, 1 + (2 * unsure.size > entries.size)):
                values[part] = self._entries(risk, entries[part])
        return values

    def interval(self, root: ex.Expr, decisions: Mapping[str, Floats]) -> tuple[Floats, Floats, bool]:
        """A confidence interval for the value at those decisions, and whether anything in it was sampled.

        Each sampled measure goes to the ends of its own interval in turn, and the changes are added up.
        """
        root = at_decisions(root, decisions)

        def value() -> Floats:
            folded = self.folded(root)
            assert isinstance(folded, ex.Constant)
            return np.asarray(folded.value)

        low = high = centre = value()
        members = [known for node in nodes([root]) if isinstance(known := self._values.get(node), ex.Expr)]
        sampled = [node for node in nodes(members) if isinstance(node, ex.Risk) and node.table in self.draws]
        for risk in sampled:
            estimate, changes = self._values[risk], [0 * centre]
            for end in estimates.interval(Case(self.instance, risk, {}), self.draws[risk.table]):
                self._values[risk] = np.array(end)
                changes.append(value() - centre)
            self._values[risk] = estimate
            low, high = low + np.min(changes, axis=0), high + np.max(changes, axis=0)
        return low, high, bool(sampled)

    def folded_model(self) -> Instance:
        """Replaces the constant risks. An objective that is one worst case is left for the user's solver."""
        model, objective = self.instance.model, self.instance.model.objective

        def folded(root: ex.Expr) -> ex.Expr:
            found = self.folded(root) if ex.Uses.RISK in root.uses else root
            return root if found is root else finite(self.instance, root, found)

        if objective is not None:
            root = objective.expression
            if isinstance(root, ex.Risk) and root.ambiguity is not None and root.direction == objective.sense:
                args = tuple(map(folded, root.args))
                objective = replace(objective, expression=replace(root, args=args))
            else:
                objective = replace(objective, expression=folded(root))
        constraints = tuple(replace(c, violation=folded(c.violation)) for c in model.constraints)
        model = replace(model, objective=objective, constraints=constraints)
        used = {*model.tables, *(risk.table for risk in risks_in(optimised(model)))}
        tables = {name: samples for name, samples in self.instance.tables.items() if name in used}
        return replace(self.instance, model=model, tables=tables)
