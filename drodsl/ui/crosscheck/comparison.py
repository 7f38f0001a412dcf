"""One model solved in up to three ways."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from math import inf

from drodsl.api.problem import Problem
from drodsl.api.result import Result
from drodsl.base.diagnostics import error
from drodsl.base.tolerances import GAP
from drodsl.ui.crosscheck.closed_forms import optimum
from drodsl.ui.crosscheck.margin import NoClosedForm
from drodsl.ui.crosscheck.recognise import recognise

TOLERANCE = 2 * GAP  # each of two right answers may be off by the gap that `optimal` allows
_FLOOR = 5e-3  # an optimum counts as at least this share of the objective's natural size


@dataclass(frozen=True)
class Run:
    method: str
    status: str
    objective: float | None
    solver: str
    seconds: float
    variables: int | None = None


@dataclass(frozen=True)
class Comparison:
    runs: tuple[Run, ...]
    verdict: str  # "agree", "differ", or "undecided" where a solve did not finish or is only a bound
    difference: float | None  # the largest between two objectives, relative to their size
    closed_form: str | None
    messages: tuple[str, ...]


def compare(
    generic: Problem,
    reduced: Problem,
    solve: Callable[[Problem], Result] = Problem.solve,
    time_limit: float | None = None,
) -> Comparison:
    """The time limit is the closed form's."""
    instance = reduced.compiled.instance
    if instance.model.objective is None:
        message = "there is no optimum to compare, since the model has no objective"
        raise error("no-objective", message, help="add `minimize` or `maximize`")
    runs, inexact = [], set()
    messages = instance.notes
    for method, problem in (("generic", generic), ("reduced", reduced)):
        result = solve(problem)
        variables = result.size.variables
        runs.append(
            Run(method, str(result.status), result.objective, result.solver, result.seconds, variables)
        )
        if not result.exact:
            inexact.add(method)
        if result.objective is None or not result.exact:
            messages += [f"{method}: {message}" for message in result.messages if message not in messages]

    name, size = None, reduced.scaled.objective_scale / reduced.scaled.objective_factor
    try:
        started, match = time.monotonic(), recognise(instance)
        if all(run.status == "unattained" for run in runs):
            raise NoClosedForm("it has no optimum to find")
    except NoClosedForm as reason:
        messages.append(f"no closed form: {reason}")
    else:
        status, value = optimum(match.classifier, time_limit or inf)
        value = None if value is None else match.scale * value + match.shift
        runs.append(Run("closed form", status, value, "clarabel", time.monotonic() - started))
        name, size = match.classifier.name, abs(match.scale)
    verdict, difference = _verdict(runs, size)
    exact_runs = [run for run in runs if run.method not in inexact]
    if verdict == "differ" and _verdict(exact_runs, size)[0] != "differ":
        verdict = "undecided"  # an approximation need not reach the optimum
    return Comparison(tuple(runs), verdict, difference, name, tuple(messages))


def _verdict(runs: list[Run], natural_size: float) -> tuple[str, float | None]:
    finished = [run for run in runs if run.status not in ("limit", "failed")]
    values = [run.objective for run in finished if run.objective is not None]
    difference = None
    if len(values) > 1:
        difference = (max(values) - min(values)) / max(*map(abs, values), _FLOOR * natural_size)
    if len({run.status for run in finished}) > 1 or not (difference or 0.0) <= TOLERANCE:
        return "differ", difference
    return "agree" if len(finished) == len(runs) else "undecided", difference
