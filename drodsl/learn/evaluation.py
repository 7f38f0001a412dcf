"""Fixed decisions on new rows: each set of distributions gives way to the rows themselves."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from drodsl.base.arrays import Bools, Floats, Value, plain
from drodsl.base.tolerances import FEASIBILITY_CAP, GAP, ROUND_OFF
from drodsl.data.distribution import outcomes_of
from drodsl.data.instance import Instance
from drodsl.data.samples import Samples
from drodsl.display.lines import columns, notes, paragraphs
from drodsl.display.scores import entries_text, frame_lines, named_rows, score_text
from drodsl.ir import expressions as ex
from drodsl.ir.criteria import Costs
from drodsl.ir.evaluate import Evaluator
from drodsl.ir.model import Constraint, Model
from drodsl.ir.named import Named, named
from drodsl.ir.node import SPREADS
from drodsl.ir.prediction import Classifier, Regressor, Rule
from drodsl.ir.rewrite import measured, nodes, optimised, worst_cases
from drodsl.learn import scores
from drodsl.learn.scorers import Score
from drodsl.learn.thresholds import Cut
from drodsl.rewrite.policies.each_sample import is_worst_row
from drodsl.verify.case import Case
from drodsl.verify.decisions import Checker

_SET = re.compile(r"^(?:worst|highest|lowest) ?\( ?\w+ ?\) ?")

# On a cluster the AUC is exact up to that many rows, and else within 1 / _LEAST_RANKS.
_RANKED_ROWS, _LEAST_RANKS = 100_000, 10_000

_FORMS = {
    ex.Measure.CVAR: "CVaR[{}, {:g}]",
    ex.Measure.QUANTILE: "VaR[{}, {:g}]",
    ex.Measure.ROOT_MEAN_SQUARE: "sqrt(E[({})^2])",
    ex.Measure.ENTROPIC: "log(E[exp({})])",
}


@dataclass(frozen=True)
class Violation:
    excess: float  # the most by which an entry is broken; at most 0 where there is room
    holds: bool
    share: float | None = None  # of the rows that break it, for one that must hold for every outcome


@dataclass(frozen=True, eq=False)
class Evaluation:
    """How fixed decisions fare on new rows, which take the place of each ambiguity set."""

    rows: int  #: The number of samples.
    objective: float | None  #: The objective on the new rows.
    promised: float | None  #: The objective of the solve.
    holds: bool  #: Whether the objective is no worse than promised, and every constraint is met.
    loss: float | None  #: The mean of what the first measure measures, or that measure if it is a spread.
    risks: Mapping[str, Value]  #: Each mean and CVaR of the objective and the constraints, by its text.
    #: For each constraint that depends on the rows, its `excess` and whether it `holds`.
    constraints: Mapping[str, Violation]
    scores: Mapping[str, float]  #: Those of a classifier or a regression, by name.
    reports: Mapping[str, Named]  #: The reports that can be worked out on the new rows.
    messages: tuple[str, ...]  #: Notes on how the rows were read.
    by: str | None = None  #: The column whose groups were scored one by one.
    groups: Mapping[str, Evaluation] = field(default_factory=dict)  #: An evaluation for each of them.
    worst_group: str | None = None  #: The one with the worst score.

    @property
    def figures(self) -> dict[str, float]:
        """The objective and the scores, by name."""
        return {"objective": math.nan if self.objective is None else self.objective, **self.scores}

    def to_dict(self) -> dict[str, Any]:
        """Plain values, fit for strict JSON."""
        return {key: plain(value) for key, value in asdict(self).items()}

    def __repr__(self) -> str:
        return "\n".join(self.lines())

    def lines(self, score: str | None = None) -> list[str]:
        """As text. `score` is the one by which the worst group was chosen."""
        import pandas as pd

        facts = [("rows", f"{self.rows:,}")]
        if self.objective is not None:
            facts += [("objective", score_text(self.objective)), ("promised", score_text(self.promised))]
        facts.append(("promise", "kept" if self.holds else "broken"))
        if self.loss is not None:
            facts.append(("mean loss", score_text(self.loss)))
        constraints = [
            (name, score_text(each.excess), "met" if each.holds else f"violated{_how_often(each.share)}")
            for name, each in self.constraints.items()
        ]
        tables: dict[tuple[str, ...], Sequence[tuple[str, ...]]] = {
            ("risk", "value"): [(name, entries_text(value)) for name, value in self.risks.items()],
            ("constraint", "excess"): constraints,
            ("score", "value"): [(name, score_text(value)) for name, value in self.scores.items()],
            ("report", "value"): [
                row for name, value in self.reports.items() for row in named_rows(name, value)
            ],
        }
        shown = [columns([header, *rows], right=[1]) for header, rows in tables.items() if rows]
        groups = [{"": name, "rows": each.rows, **each.figures} for name, each in self.groups.items()]
        if self.worst_group is not None:
            figures = self.groups[self.worst_group].figures
            worst = f", with {score} {score_text(figures[score])}" if score else ""
            facts.append(("worst group", self.worst_group + worst))
        shown.append(frame_lines(pd.DataFrame(groups).rename(columns={"": self.by}), self.worst_group))
        return paragraphs(columns(facts), *shown, notes(self.messages))


def measures(root: ex.Expr) -> list[ex.Risk]:
    return [node for node in nodes([root]) if isinstance(node, ex.Risk)]


def _on_the_rows(case: Case) -> Floats:
    """direction * risk. A bare support promises something of every point, so the worst row counts."""
    if case.risk.terms[0].measure is ex.Measure.POINT:
        return np.asarray(np.max(case.parts.map(_worst_row), axis=0))
    return (case.risk.direction or 1) * case.value()


def _worst_row(case: Case) -> Floats:
    return np.asarray(case.losses()[..., case.samples.weights > 0].max(axis=-1, initial=-np.inf))


def checker_of(instance: Instance, decisions: Mapping[str, Floats]) -> Checker:
    return Checker(instance, decisions, _on_the_rows)


def evaluate(
    instance: Instance,
    decisions: Mapping[str, Floats],
    rule: Rule | None,
    promised: float | None,
    score: Score | None = None,
) -> Evaluation:
    model, checker = instance.model, checker_of(instance, decisions)

    def is_met(excess: Floats, node: ex.Expr) -> bool:
        """Allows the precision of a solve, so that a promise which is met exactly counts as kept."""
        if not np.isfinite(excess).all() or (excess <= 0).all():
            return bool((excess <= 0).all())
        return bool((excess <= GAP * checker.terms(node)).all())

    def value(node: ex.Expr) -> Value:
        found = checker.evaluate(node)[..., 0]
        return found if found.ndim else float(found)

    each_row = [c for c in model.constraints if is_worst_row(c.violation)]
    model = replace(model, constraints=tuple(c for c in model.constraints if c not in each_row))
    constraints = _row_by_row(instance, decisions, each_row)
    for constraint in model.constraints:
        if ex.Uses.RISK in constraint.violation.uses:
            excess, other = checker.violation(constraint), constraints.get(constraint.name)
            found = Violation(float(excess.max()), is_met(excess, constraint.violation))
            constraints[constraint.name] = Violation(
                max(found.excess, (other or found).excess), found.holds and (other or found).holds
            )
    objective, holds = None, all(each.holds for each in constraints.values())
    if model.objective is not None:
        objective = model.objective.sense * checker.cost() + 0.0
        if promised is not None and _is_promise(model):
            shortfall = np.array([model.objective.sense * (objective - promised)])
            holds = holds and is_met(shortfall, model.objective.expression)

    risks: dict[str, Value] = {}
    loss = None
    for risk in (risk for root in optimised(model) for risk in measures(root)):
        for term, operand in measured(risk):
            if term.measure is ex.Measure.PROBABILITY:
                continue  # it may be of the opposite event, and its constraint tells the same
            alone = replace(risk, terms=(replace(term, weight=1.0),), args=(operand,))
            risks[_name(alone, len(measured(risk)) == 1, risks)] = value(alone)
            if loss is None and not operand.shape:
                measure = term.measure if term.measure in SPREADS else ex.Measure.MEAN
                loss = float(value(replace(alone, terms=(ex.RiskTerm(1.0, measure),), ambiguity=None)))
    reports = {
        name: named(name, value(report), report.axes)
        for name, report in model.reports.items()
        if all(risk.table in instance.tables for risk in measures(report))
    }
    tables, scored = (
        instance.tables.values(),
        _scores(instance, decisions, rule, score.cut if score else None),
    )
    if score and score.scorer and rule:
        scored[score.name] = score.of(rule, decisions, instance.tables[rule.table])
    return Evaluation(
        sum(samples.total_count for samples in instance.sampled.values()),
        objective,
        promised,
        holds,
        loss,
        risks,
        constraints,
        scored,
        reports,
        tuple(note for samples in tables for note in samples.notes),
    )


def _row_by_row(
    instance: Instance, decisions: Mapping[str, Floats], constraints: Sequence[Constraint]
) -> dict[str, Violation]:
    """The constraints on affine rules. A row breaks one if it misses any entry by more than a solve may."""
    found, broken = dict[str, Violation](), dict[str, Bools]()
    for constraint in constraints:
        name, risk = constraint.name, constraint.violation
        assert isinstance(risk, ex.Risk)
        case = Case(instance, risk, decisions)
        at, weights = case.at(outcomes_of(case.samples)), case.samples.weights
        excess, terms = (
            each(risk.args[0]).reshape(math.prod(risk.dims), -1) + 0 * weights for each in (at, at.terms)
        )
        allowed = ROUND_OFF * terms + np.minimum(GAP * terms.max(axis=0), FEASIBILITY_CAP)
        broken[name] = broken.get(name, False) | ~(excess <= allowed).all(axis=0)
        most = max(float(excess[:, weights > 0].max()), found[name].excess if name in found else -math.inf)
        share = float(weights @ broken[name])
        found[name] = Violation(most, share == 0, share)
    return found


def _is_promise(model: Model) -> bool:
    """Whether the objective is a promise. It is an estimate if only the constraints are under a set."""
    objective, *constraints = optimised(model)
    return ex.Uses.RISK in objective.uses and bool(worst_cases([objective]) or not worst_cases(constraints))


def _name(risk: ex.Risk, is_whole: bool, taken: Mapping[str, object]) -> str:
    (term,), operand = risk.terms, " ".join(risk.args[0].span.text.split())
    written = _SET.sub("", " ".join(risk.span.text.split()))
    if term.measure is ex.Measure.POINT:
        name = f"the worst row's {written}"
    elif is_whole and written.startswith(term.measure.value):
        name = written
    else:
        name = _FORMS.get(term.measure, term.measure.value + "[{}]").format(operand, term.level)
    count = 1
    while (numbered := name if count == 1 else f"{name} ({count})") in taken:
        count += 1
    return numbered


def _scores(
    instance: Instance, decisions: Mapping[str, Floats], rule: Rule | None, cut: Cut | None
) -> dict[str, float]:
    if not isinstance(rule, Classifier | Regressor):
        return {}
    samples = instance.tables[rule.table]
    if isinstance(rule, Regressor):
        return scores.regression(samples.parts.derived(_predicted, rule, decisions))
    assert samples.label is not None
    classes, whole = len(samples.label.names), samples.distributed
    marked = samples.parts.derived(_marked, rule, decisions, cut, whole.count if whole else None)
    positive = cut.positive if cut else rule.positive if classes == 2 else None
    figures = scores.classification(marked, classes, positive)
    return figures if rule.costs is None else {"cost": marked.total(_cost, rule.costs), **figures}


def _predicted(part: Samples, rule: Regressor, decisions: Mapping[str, Floats]) -> scores.Predicted:
    at = Evaluator(decisions, outcomes_of(part))
    return scores.Predicted(at(rule.target), at(rule.score), part.weights)


def _marked(
    part: Samples, rule: Classifier, decisions: Mapping[str, Floats], cut: Cut | None, of_rows: int | None
) -> scores.Marked:
    """`of_rows` is the count of a distributed table."""
    assert part.label is not None
    found = Evaluator(decisions, outcomes_of(part))(rule.score)
    ranks = math.inf if of_rows is None else max(_LEAST_RANKS, _RANKED_ROWS * part.count / of_rows)
    chosen = cut.choose(rule, found) if cut else rule.choose(found)
    return scores.Marked(part.label.codes, chosen, found, part.weights, ranks)


def _cost(part: scores.Marked, costs: Costs) -> float:
    return float(part.weights @ costs.matrix[np.searchsorted(costs.codes, part.chosen), part.truth])


def _how_often(share: float | None) -> str:
    return "" if share is None else f" on {100 * share:.3g}% of the rows"
