"""What the problems that are attached to a Pyomo model add to its answer."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING

from drodsl.api.result import Result
from drodsl.base.tolerances import GAP
from drodsl.program.solver import Status
from drodsl.solve.answer import NO_BOUNDS, Certificate
from drodsl.solve.candidate import Candidate
from drodsl.solve.joint import Joint
from drodsl.solve.outcome import Outcome
from drodsl.solve.request import Request

if TYPE_CHECKING:
    from drodsl.program.pyomo import Part, Written

_APPROXIMATE = "`{}` holds only an approximation of its model, so the true optimum may differ"
_ONE_WAY = "the `value` of an attached problem can always get worse, so the objective must not reward that"
_WEAKER = {Status.OPTIMAL: Status.FEASIBLE, Status.INFEASIBLE: Status.FAILED}


def with_attached(result: Result, outcome: Outcome | None, written: Written, request: Request) -> Result:
    """Adds each problem's own result. A status speaks of the models as written, and not of approximations."""
    parts, messages, attached = written.attached(), list(result.messages), {}
    if outcome and outcome.decisions is not None and isinstance(joint := outcome.candidate, Joint):
        for part in parts:
            name = part.block.name
            attached[name] = _result_of(part, joint.attached[name], result.solver, request)
            messages += [f"`{name}`: {message}" for message in attached[name].messages]
    inexact = [part.block.name for part in parts if not part.owner.exact]
    if result.status is Status.UNBOUNDED:
        messages += [_ONE_WAY] * any(part.owner.instance.model.objective for part in parts)
    elif inexact:
        messages += map(_APPROXIMATE.format, inexact)
        result = replace(result, status=_WEAKER.get(result.status, result.status), exact=False)
        if result.certificate is not None:
            is_safe = all(each.certificate != NO_BOUNDS for each in attached.values())
            attained = _attained(result.certificate, written.current_sense())
            result = replace(result, certificate=attained if is_safe else NO_BOUNDS)
    return replace(result, messages=tuple(messages), attached=attached)


def _result_of(part: Part, candidate: Candidate, solver: str, request: Request) -> Result:
    """The problem at the decisions that were found. They need not be the best for it alone."""
    problem, upper, stated, messages = part.owner, candidate.upper, candidate.claimed, []
    if stated > upper and candidate.distance(upper, stated) > 10 * GAP:
        figures = f"{part.sense * stated:.6g} where the objective is {part.sense * upper:.6g}"
        messages = [f"nothing pushes `value` to its best, so it is {figures}"]
    outcome = Outcome.at(candidate, Status.FEASIBLE, solver, messages, -math.inf)
    answer = problem._inverted(outcome, request, part.sense, is_edited=True)
    return Result.of(answer, problem.tree, problem.instance)


def _attained(certificate: Certificate, sense: int) -> Certificate:
    """Keeps the side that the decisions guarantee."""
    if sense > 0:
        return Certificate(None, certificate.upper, None, ("upper",))
    return Certificate(certificate.lower, None, None, ("lower",))
