"""Admits the models that can be solved while their rows stay on a cluster.

The compiler sees a pilot of the table, and takes from the whole only sums. So this lists what is known to
need no more, and refuses all else.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NoReturn, Self

from drodsl.base.diagnostics import Span
from drodsl.compile.set_registry import kind_of
from drodsl.data.instance import Instance
from drodsl.ir.curvature import is_affine
from drodsl.ir.expressions import Expr, Measure, Risk, Uses
from drodsl.ir.model import Model
from drodsl.ir.rewrite import nodes, optimised
from drodsl.rewrite.step import Rewrite, Run
from drodsl.solve.answer import Answer, WorstCases
from drodsl.solve.distributed import refusal

_SUMS = (Measure.MEAN, Measure.CVAR, Measure.DISTANCE)


@dataclass(frozen=True, eq=False)
class Distributed(Rewrite):
    """The rewrite that admits a model on a cluster, and leaves it as it is."""

    @staticmethod
    def accepts(instance: Instance, generic: bool) -> bool:
        return instance.is_distributed

    @classmethod
    def apply(cls, instance: Instance, generic: bool) -> Self:
        if generic:
            raise refusal("its generic program has rows for every sample")
        require_distributable(instance.model)
        return cls(instance)

    def invert(self, answer: Answer, run: Run) -> Answer:
        return replace(answer, worst_cases=WorstCases(dict.fromkeys(answer.worst_cases, self._no_worst_case)))

    def _no_worst_case(self) -> NoReturn:
        self.instance.require_at_hand("the worst-case distribution")
        raise AssertionError

    @property
    def reductions(self) -> Mapping[str, str]:
        return {"distributed": "the rows stay in their parts, which send back only sums and a few samples"}


def require_distributable(model: Model) -> None:
    """The model may be one that was checked without its data."""
    for reason, span in _obstacles(model):
        raise refusal(reason, span)


def _obstacles(model: Model) -> Iterator[tuple[str, Span | None]]:
    if model.second_stage is not None:
        yield "it has recourse decisions", model.second_stage.variables[0].span
    yield from ((f"`{each.name}` takes whole numbers", each.span) for each in model.variables if each.integer)
    if sum(bool(spec.has_samples or spec.listing) for spec in model.tables.values()) > 1:
        yield "it has more than one table of samples", None
    solved = set(nodes(optimised(model)))
    for risk in (
        node for node in nodes([*optimised(model), *model.reports.values()]) if isinstance(node, Risk)
    ):
        if risk.ambiguity and (reason := kind_of(risk.ambiguity.kind).needs_all_rows(risk.ambiguity)):
            yield reason, risk.span
        if risk.ambiguity or (risk in solved and Uses.DECISION in risk.uses):
            for term in risk.terms:
                if term.measure not in _SUMS or term.level == 1:
                    use = "optimised" if risk in solved else "reported under a set"
                    yield f"only `E`, and `CVaR` below level 1, can be {use} there", risk.span
            if risk.shape and not _is_linear(risk):
                yield "it has a vector of risks", risk.span
    bounded = _optimised_risks([constraint.violation for constraint in model.constraints])
    if (
        bounded
        and len(bounded + _optimised_risks([model.objective.expression] if model.objective else [])) > 1
    ):
        yield (
            "it bounds one risk in a constraint, and has another that is not linear",
            bounded[-1].span,
        )


def _optimised_risks(roots: Sequence[Expr]) -> list[Risk]:
    """Those that need variables for each sample."""
    risks = (node for node in nodes(roots) if isinstance(node, Risk))
    return [risk for risk in risks if Uses.DECISION in risk.uses and not _is_linear(risk)]


def _is_linear(risk: Risk) -> bool:
    is_mean = all(term.measure is Measure.MEAN for term in risk.terms)
    return risk.ambiguity is None and is_mean and all(map(is_affine, risk.args))
