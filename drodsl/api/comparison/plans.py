"""Makes each plan, judges it in each setting, and works out what the differences are worth."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from drodsl.api.comparison import differences, simpler
from drodsl.api.comparison.commitment import Commitment
from drodsl.api.comparison.foresight import with_foresight
from drodsl.api.comparison.nominal import AT_MEAN, nominal_outcome
from drodsl.api.comparison.record import ON_SAMPLES, WORST_CASE, WRITTEN, Accuracy, Comparison, Plan, Standing
from drodsl.api.comparison.standing import answer_to, judged, standing_of, why_unsolved
from drodsl.base import clock
from drodsl.base.diagnostics import DroError, error
from drodsl.base.tolerances import GAP
from drodsl.data.instance import Instance
from drodsl.ir import expressions as ex
from drodsl.ir.rewrite import nodes, optimised
from drodsl.ir.tables import NO_TABLE
from drodsl.program.solver import Status
from drodsl.solve.answer import Answer
from drodsl.solve.request import Request

_NO_FALLBACK = (
    "the value of the stochastic solution is infinite, since the plan made at the mean fails on the samples"
)


def compare(instance: Instance, request: Request) -> Comparison:
    model = replace(instance.model, reports={})
    if not simpler.measures(model):
        help = "it needs a `worst(...)`, or a measure of decisions such as `E[...]`"
        raise error("compare", "nothing uncertain enters this model's plan, so there is only one", help=help)
    for node in nodes(optimised(model)):
        if isinstance(node, ex.Verdict):
            message = "this predictor is defined by its adversary, so it has no plan without one"
            raise error("compare", message, node.span, help="`drodsl tune` compares radii on held-out rows")
    return _Run(replace(instance, model=model), request).comparison()


@dataclass(frozen=True, eq=False)
class _Made:
    instance: Instance  # that was solved
    answer: Answer


class _Run:
    def __init__(self, written: Instance, request: Request) -> None:
        self.written, self.request, self.messages = written, request, list(written.notes)
        self.risks = simpler.measures(written.model)
        self.sense = written.model.objective.sense if written.model.objective else 0
        self.has_set = any(risk.ambiguity for risk in self.risks)
        self.has_samples = any(risk.table != NO_TABLE for risk in self.risks)
        self.made: dict[str, _Made] = {}  # the solves that found a plan
        self.settings: dict[str, Instance] = {}
        self.nominal: dict[str, float] = {}
        self.single = AT_MEAN  # the name of the plan for one outcome
        self.is_cut_short = False

    def comparison(self) -> Comparison:
        self._solve_all()
        later = self.settings.get(ON_SAMPLES, self.written).model.second_stage
        ruled = [variable.name for variable in later.variables if variable.is_affine] if later else []
        commitments = {
            name: Commitment.of(made.answer, made.instance, self.written.model, ruled)
            for name, made in self.made.items()
        }
        plans = {name: self._plan(name, commitment) for name, commitment in commitments.items()}
        values = self._robustness(plans)
        if later and self.sense:
            values |= self._information(plans)
        is_solved = WRITTEN in self.made and self.made[WRITTEN].answer.status.is_solved
        return Comparison(
            {1: "minimize", -1: "maximize"}.get(self.sense),
            plans,
            differences.differing(self.written, commitments),
            self.nominal,
            is_solved and not (self.is_cut_short or self.request.is_late),
            tuple(self.messages),
            **values,
        )

    @contextmanager
    def _or_note(self, lack: str) -> Iterator[None]:
        try:
            yield
        except DroError as failure:
            self.messages.append(f"{lack}: {failure.diagnostics[0].message}")

    @contextmanager
    def _step(self, doing: str) -> Iterator[None]:
        """A step gets half of the time that is left, so that one hard search leaves some for the rest."""
        self.request.progress(doing)
        left = clock.seconds_left()
        with clock.limit(None if left is None else left / 2):
            yield
            self.is_cut_short |= self.request.is_late

    def _solve_all(self) -> None:
        self._solve(WRITTEN, self.written)
        if not self.has_set:
            self.settings[ON_SAMPLES] = self.written
        elif self.has_samples:
            self.settings[ON_SAMPLES] = simpler.on_samples(self.written)
            with self._or_note(f"there is no plan made {ON_SAMPLES}"):
                self._solve(ON_SAMPLES, self.settings[ON_SAMPLES])
        else:
            self.messages.append(f"there is no plan made {ON_SAMPLES}: the random values have none")
        point, unsampled = None, [risk for risk in self.risks if risk.table == NO_TABLE]
        with self._or_note("there is no plan made for a single outcome"):
            if unsampled:
                self.single, point = nominal_outcome(self.written, unsampled)
                self.nominal = dict(zip(self.written.model.unsampled, point.tolist(), strict=True))
            if unsampled and self.has_samples:
                self.single = AT_MEAN if self.single == AT_MEAN else "at the nominal outcome"
                self.messages.append(f"{ON_SAMPLES}, the random values without samples keep their worst case")
            single = simpler.at_outcome(self.written, point)
            if not self.has_samples:
                self.settings[self.single] = single
            self._solve(self.single, single)
        if self.has_set:
            sets = {risk.ambiguity.name: risk.ambiguity for risk in self.risks if risk.ambiguity}
            is_known = all(each.signature.has_one_member for each in sets.values())
            self.settings[f"under {', '.join(sets)}" if is_known else WORST_CASE] = self.written

    def _solve(self, name: str, instance: Instance) -> None:
        with self._step(f"solving {name}"):
            answer = answer_to(instance, self.request)
        self.is_cut_short |= answer.status is Status.LIMIT
        if answer.certificate is None:
            self.messages.append(f"there is no plan made {name}: {why_unsolved(answer)}")
            return
        self.made[name] = _Made(instance, answer)
        if answer.status is not Status.OPTIMAL or not answer.exact:
            self.messages.append(f"the plan made {name} may not be the best: {why_unsolved(answer)}")

    def _plan(self, name: str, commitment: Commitment) -> Plan:
        made, standings = self.made[name], {}
        for setting, instance in self.settings.items():
            if instance is made.instance:
                standings[setting] = standing_of(made.answer, instance)
                continue
            with self._step(f"judging the plan made {name}, {setting}"):
                standings[setting] = judged(commitment, instance, self.request)
        variables = differences.named_values(self.written.model, commitment)
        rules = differences.named_rules(self.written, commitment)
        return Plan(str(made.answer.status), made.answer.objective, variables, rules, standings)

    def _excess(self, worse: Standing, better: Standing) -> float | None:
        """How much worse one is than another that holds. One that breaks a constraint cannot be priced."""
        if better.objective is None or not better.holds or better.accuracy is not Accuracy.EXACT:
            return None
        if worse.objective is None or not worse.holds or worse.accuracy is not Accuracy.EXACT:
            return None
        difference = self.sense * (worse.objective - better.objective)
        return 0.0 if abs(difference) <= GAP * abs(better.objective) else difference

    def _robustness(self, plans: dict[str, Plan]) -> dict[str, float | None]:
        """Against the plan that is best on the samples, or for the nominal outcome if there are none."""
        trusting = ON_SAMPLES if self.has_samples else self.single
        if WORST_CASE not in self.settings or not {WRITTEN, trusting} <= plans.keys():
            return {}
        robust, other = plans[WRITTEN].standings, plans[trusting].standings
        return {
            "price_of_robustness": self._excess(robust[trusting], other[trusting]),
            "worst_case_gain": self._excess(other[WORST_CASE], robust[WORST_CASE]),
        }

    def _information(self, plans: dict[str, Plan]) -> dict[str, float | None]:
        """The values of the stochastic solution and of perfect information, both on the samples."""
        found: dict[str, float | None] = {}
        lack = "the values of the stochastic solution and of perfect information are not given"
        if any(risk.table == NO_TABLE for risk in self.risks):
            self.messages.append(f"{lack}: they need samples of every random value")
            return found
        best = self.made.get(ON_SAMPLES if self.has_set else WRITTEN)
        if best is None or best.answer.status is not Status.OPTIMAL or not best.answer.exact:
            self.messages.append(f"{lack}: they need the optimum on the samples")
            return found
        optimum = standing_of(best.answer, best.instance)
        if self.single in plans:
            average = plans[self.single].standings[ON_SAMPLES]
            found["stochastic_solution"] = (
                math.inf if average.holds is False else self._excess(average, optimum)
            )
            if average.holds is False:
                self.messages.append(_NO_FALLBACK)
        self.request.progress("solving with perfect information")
        with self._or_note("the value of perfect information is not given"):
            answer = answer_to(with_foresight(best.instance), self.request)
            if answer.status is Status.UNBOUNDED:
                found["perfect_information"] = math.inf
                self.messages.append("with perfect information, the objective has no bound")
            elif answer.status is Status.OPTIMAL and answer.exact:
                found["perfect_information"] = self._excess(optimum, Standing(answer.objective, holds=True))
            else:
                raise error("unsettled", why_unsolved(answer))
        return found
