"""Puts the answer to an extensive form in the terms of the model with stages."""

from collections.abc import Mapping
from dataclasses import replace

from drodsl.base.arrays import Floats
from drodsl.ir.tree_policy import TreePolicy
from drodsl.program.solver import Status
from drodsl.rewrite.recourse import duals
from drodsl.rewrite.recourse.actions import Actions
from drodsl.rewrite.recourse.costs import has_one_cost
from drodsl.rewrite.recourse.extensive import Extensive
from drodsl.rewrite.recourse.following import Follower
from drodsl.rewrite.recourse.scenarios import first_samples, outcome_table
from drodsl.rewrite.recourse.taken import Taken
from drodsl.rewrite.step import Run
from drodsl.solve.answer import Answer, declared_values
from drodsl.solve.risk_values import RiskValues
from drodsl.verify import stages


def tree_answer(form: Extensive, answer: Answer, run: Run) -> Answer:
    model, later = form.source.model, form.later
    if run.outcome.decisions is None:
        return answer.saying(*_legend(form, answer))
    decisions, actions = declared_values(model, run.outcome.decisions), form.actions(run.outcome.decisions)
    if not run.is_edited and (fault := _fault(form, {**decisions, **actions})):
        return Answer(Status.FAILED, answer.solver, answer.size, (*answer.messages, fault), answer.exact)
    policy = None
    if len(form.views.columns) > 1 or not has_one_cost(model):  # or else it follows from the first stage
        paths = first_samples(form.tree.nodes[-1])
        outcomes = outcome_table(form.samples)[form.tree.rows[paths]]
        policy = TreePolicy(outcomes, {name: values[..., paths] for name, values in actions.items()})
    follower, each_outcome = Follower(form.source, decisions, policy), {c.name for c in later.constraints}
    return replace(
        answer.saying(*form.remarks),
        variables={name: value for name, value in answer.variables.items() if name in decisions},
        duals={name: value for name, value in answer.duals.items() if name not in each_outcome},
        sample_duals=duals.of_nodes(form, run.outcome),
        actions=Actions(form.source, follower),
        taken=Taken(form.samples, follower, actions),
        tree_policy=policy,
    )


def _fault(form: Extensive, decisions: Mapping[str, Floats]) -> str | None:
    fold = RiskValues(form.source).folded
    constraints = tuple(replace(c, violation=fold(c.violation)) for c in form.later.constraints)
    model = replace(form.source.model, second_stage=replace(form.later, constraints=constraints))
    return stages.fault(replace(form.source, model=model), decisions)


def _legend(form: Extensive, answer: Answer) -> list[str]:
    """How to read the entries that a conflict or a ray names."""
    names = [*(v.name for v in form.variables), *(c.name for c in form.constraints)]
    if not any(f"`{name}[" in message for message in answer.messages for name in names):
        return []
    keys = form.samples.keys
    sample = "its row, counted from 0" if keys is None else f"its `{', '.join(keys.columns)}`"
    return [f"what is decided or required for each outcome is indexed first by a sample: {sample}"]
