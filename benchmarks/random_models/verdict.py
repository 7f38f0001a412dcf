"""Solves a drawn model with drodsl, and judges what it says."""

import traceback
from dataclasses import dataclass

import numpy as np

import drodsl

from .families import draw
from .reference import Unsure

TOLERANCE = 2e-6  # of the optimum or of 1, whichever is larger, in the reference's units
TIME_LIMIT = 20  # a model that needs this long has failed
REFUSALS = {"solver-missing", "solver-unfit"}


@dataclass(frozen=True)
class Verdict:
    seed: int
    family: str
    solver: str
    truth: str
    redrawn: int
    kind: str  # right, inexact (a true `feasible`), unsure (the reference), failed or false
    reason: str = ""


def judge(seed, show=lambda _: None):
    sketch = draw(seed)
    tags = dict.fromkeys([sketch.family, *sketch.tags, *["--generic"] * sketch.is_generic])
    show(f"# {'; '.join(tags)}\n{sketch.text}\n")
    for table in sketch.tables.values():
        show(table.to_csv(index=False))
    show(f"reference: {sketch.truth.status} {sketch.factor * (sketch.truth.value - sketch.shift)}")
    try:
        result = solve(sketch)
        show(f"drodsl, on {sketch.solver or 'the automatic choice'}: {result.to_dict()}")
        kind, reason = compare(sketch, result)
    except Unsure:
        kind, reason = "unsure", "the reference is not accurate enough to judge"
    except Exception as error:
        show(traceback.format_exc())
        kind, reason = "false", f"{type(error).__name__}: {str(error).splitlines()[0]}"
    solver = sketch.solver or "automatic"
    return Verdict(seed, sketch.family, solver, sketch.truth.status, sketch.redrawn, kind, reason)


def solve(sketch):
    """A solver that is not installed, or does not take the model, gives way to the automatic choice."""
    problem = drodsl.loads(sketch.text).compile(sketch.tables, generic=sketch.is_generic)
    try:
        return problem.solve(sketch.solver, time_limit=TIME_LIMIT)
    except drodsl.DroError as refusal:
        if sketch.solver is None or refusal.diagnostics[0].code not in REFUSALS:
            raise
    sketch.solver = None
    return problem.solve(time_limit=TIME_LIMIT)


def compare(sketch, result):
    status, truth = str(result.status), sketch.truth
    if status in ("failed", "limit"):
        return "failed", f"{status}: {' '.join(result.messages)}"
    if status.replace("feasible", "optimal", status == "feasible") != truth.status:
        return "false", f"{status}, but it is {truth.status}"
    if truth.status != "optimal":
        return "right", ""
    fault = next(_faults(sketch, result), None)
    return ("false", fault) if fault else ("right" if status == "optimal" else "inexact", "")


def _faults(sketch, result):
    optimum = sketch.truth.value
    tolerance = TOLERANCE * max(1, abs(optimum))

    def restored(value):
        return value / sketch.factor + sketch.shift

    value, certificate = restored(result.objective), result.certificate
    if result.status == "optimal" and abs(value - optimum) > tolerance:
        sketch.reference.require_steady(tolerance)
    if value < optimum - tolerance or (result.status == "optimal" and value > optimum + tolerance):
        yield f"{result.status} at {value:.9g}, but the optimum is {optimum:.9g}"
    # Under an approximation, the certificate speaks of the approximation.
    for name, claim in (("certificate", certificate if result.exact else None), ("bounds", result.bounds)):
        lower, upper = (claim.lower, claim.upper)[:: int(np.sign(sketch.factor))] if claim else (None, None)
        if lower is not None and restored(lower) > optimum + tolerance:
            yield f"{name}: at least {restored(lower):.9g}, but the optimum is {optimum:.9g}"
        if upper is not None and restored(upper) < optimum - tolerance:
            yield f"{name}: at most {restored(upper):.9g}, but the optimum is {optimum:.9g}"
    if None not in (certificate.lower, certificate.upper, certificate.gap):
        spread, size = certificate.upper - certificate.lower, abs(result.objective)
        is_near_zero = result.status == "optimal" and spread > 1e-6 * size  # there the gap is absolute
        if not np.isclose(spread, certificate.gap * (1 if is_near_zero else size), rtol=1e-9, atol=0):
            yield f"a gap of {certificate.gap:.3g} between {certificate.lower!r} and {certificate.upper!r}"
    if result.status == "optimal":
        if len(result.worst_cases) < sketch.text.count("worst(") and "independent" not in sketch.family:
            yield "no worst case"
        list(result.worst_cases.values())  # each is found, and checked, on first use
    decisions = {name: original(result.variables) for name, original in sketch.originals.items()}
    if any((decisions[name] % 1).any() for name in sketch.whole):
        yield "a decision is not whole"
    if decisions:
        worth = sketch.reference.value_of(decisions, value + tolerance)
        if worth == np.inf:
            yield "the decisions break a constraint"
        elif worth > value + tolerance:
            yield f"the decisions are worth {worth:.9g}, not {value:.9g}"
