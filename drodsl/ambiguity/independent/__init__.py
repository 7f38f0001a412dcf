"""The product of the marginals. Each measure becomes a plain one, on a table of its own outcomes."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from hashlib import sha256

import numpy as np

from drodsl.ambiguity.independent.laws import MOST_PLACES
from drodsl.ambiguity.independent.outcomes import Known, Outcomes
from drodsl.ambiguity.independent.terms import Op, Term, Terms, below
from drodsl.base import limits
from drodsl.base.diagnostics import DroError, error
from drodsl.base.phrases import figure
from drodsl.compile.set_kind import EVERYTHING, Member, Variant, with_one_member
from drodsl.data.components import marginals_of
from drodsl.data.instance import Instance
from drodsl.data.samples import Samples
from drodsl.ir import evaluate
from drodsl.ir import expressions as ex
from drodsl.ir.expressions import Measure, Risk, RiskTerm
from drodsl.ir.networks import Arcs
from drodsl.ir.set_options import Options, option
from drodsl.ir.sets import Fault, OptionKind, SetSignature
from drodsl.ir.structures import Combinatorial
from drodsl.ir.tables import TableFacts


def _whole(name: str, least: int) -> Fault:
    def fault(value: float) -> tuple[str, str] | None:
        if least <= value < 2**53 and not value % 1:
            return None
        return f"`{name}` must be a whole number from {least} up", "write `samples = 10000, seed = 0`"

    return fault


@dataclass(frozen=True)
class Sampling(Options):
    samples: float | None = option(OptionKind.NUMBER, None, _whole("samples", 100))
    seed: float = option(OptionKind.NUMBER, 0, _whole("seed", 0))


def member(instance: Instance, risk: Risk) -> Member:
    restater = _Restater(instance, risk)
    parts = tuple(
        part for pair in zip(risk.terms, risk.args, strict=True) for part in restater.measure(*pair)
    )
    parts += (ex.Constant(shape=(), span=risk.span, value=np.array(restater.certain)),)
    total = ex.Add(shape=(), span=risk.span, args=parts) if len(parts) > 1 else parts[0]
    return Member(total, restater.tables, restater.draws)


class _Restater:
    def __init__(self, instance: Instance, risk: Risk) -> None:
        self._risk, self._marginals = risk, marginals_of(instance, risk.table)
        self._terms = Terms(self._marginals)
        self.tables: dict[str, Samples] = {}
        self.draws: dict[str, int] = {}
        self.certain = 0.0  # the sum of the means that need no table

    def _number(self, value: float) -> ex.Expr:
        return ex.Constant(shape=(), span=self._risk.span, value=np.array(value))

    def measure(self, measure: RiskTerm, operand: ex.Expr) -> Iterator[ex.Expr]:
        """Yields the measure's addends. A mean splits over a sum, so its terms may share components."""
        root = self._terms.join(Op.MAX, self._terms.of(operand))  # an event holds if it does in some entry
        if measure.measure is not Measure.MEAN:
            whole = self._plain(measure, root)
            is_rounded = measure.measure is Measure.PROBABILITY and root.places > MOST_PLACES
            yield self._with_terms(whole, operand) if is_rounded and not root.is_chosen else whole
            return
        # For each term, its weight beside each factor that the decisions give it.
        weights: dict[Term, dict[Term | None, float]] = defaultdict(lambda: defaultdict(float))
        weights[root][None], certain = measure.weight, []
        for term in reversed(below(root)):
            for factor, weight in weights.pop(term, {}).items():
                fixed = [arg for arg in term.args if not arg.is_random] if term.op is Op.MULTIPLY else []
                if term.op is Op.ADD:
                    for arg in term.args:
                        weights[arg][factor] += weight
                elif fixed and (fixed[0].op is Op.NUMBER or (fixed[0].is_chosen and factor is None)):
                    other = term.args[term.args[0] is fixed[0]]
                    if fixed[0].is_chosen:
                        weights[other][fixed[0]] += weight
                    else:
                        weights[other][factor] += weight * fixed[0].detail
                elif term.op in (Op.COMPONENT, Op.NUMBER) and factor is None:
                    certain.append(weight * self._mean(term))
                else:
                    is_leaf = term.op in (Op.COMPONENT, Op.NUMBER)
                    plain = replace(measure, weight=weight)
                    mean = self._number(weight * self._mean(term)) if is_leaf else self._plain(plain, term)
                    if factor is not None:
                        scale = self._plain(RiskTerm(1.0, Measure.MEAN), factor)
                        mean = ex.Multiply(shape=(), span=self._risk.span, args=(scale, mean))
                    yield mean
        self.certain += math.fsum(certain)

    def _with_terms(self, event: ex.Expr, operand: ex.Expr) -> ex.Expr:
        """A table of margins has lost the terms that tell a tie, so their mean size is put back."""
        known = self._marginals
        sizes = np.bincount(known.owners, np.abs(known.values) * known.probabilities).astype(float)[None]
        terms = evaluate.Evaluator(outcomes=evaluate.Outcomes(sizes)).terms(operand).max()
        zero = ex.Constant(shape=(), span=operand.span, value=np.array(0.0), terms=np.array(2 * terms))
        return replace(event, args=(ex.Add(shape=(), span=operand.span, args=(*event.args, zero)),))

    def _mean(self, leaf: Term) -> float:
        return float(self._marginals.means[leaf.detail] if leaf.op is Op.COMPONENT else leaf.detail)

    def _plain(self, measure: RiskTerm, root: Term) -> ex.Expr:
        """The measure of one term, as a plain one over a table of the term's outcomes."""
        span = self._risk.span
        if root.op is Op.CHOSEN and measure.measure is Measure.MEAN:
            entry = _expression(root, [], self._risk)
            return ex.Multiply(shape=(), span=span, args=(self._number(measure.weight), entry))
        outcomes = Outcomes(root, self._marginals, span)
        table = self._table(outcomes, root.is_chosen)
        names = self.tables[table].random_columns
        done: dict[Term | Known, ex.Expr] = {
            column: ex.Random(shape=(), span=span, name=names[k], table=table, start=k)
            for k, column in enumerate(outcomes.columns)
        }
        depths = dict.fromkeys(done, 0)
        for term, args in outcomes.open.items():
            if term.is_chosen:
                done[term] = _expression(term, [done[arg] for arg in args], self._risk)
                depths[term] = 2 + max((depths[arg] for arg in args), default=0)
                if depths[term] > limits.EXPRESSION_DEPTH:
                    message = f"the decisions are nested more than {limits.EXPRESSION_DEPTH} levels deep here"
                    raise error("limit", message, span, help="`marginals()` takes them at any depth")
        return Risk(shape=(), span=span, args=(done[outcomes.root],), terms=(measure,), table=table)

    def _table(self, outcomes: Outcomes, is_chosen: bool) -> str:
        """Adds the table of all the outcomes, or else of samples of them, and returns its name."""
        is_solved = len(outcomes.columns) > 1 or any(map(_is_polytope, outcomes.open))
        most = limits.SOLVED_OUTCOMES if is_solved else limits.INDEPENDENT_OUTCOMES
        most = min(most, limits.OUTCOME_WORK // outcomes.operations)
        options, count = Sampling.of(self._risk), 0
        if not outcomes.columns:
            rows, weights = np.zeros((1, 0)), np.ones(1)
        elif outcomes.count <= most:
            rows, weights = outcomes.enumerated()
        elif count := int(options.samples or 0):
            self._require_room(count, outcomes)
            # The decisions get draws of their own, so that they are judged on others.
            rows, weights = outcomes.sampled(count, np.random.default_rng([int(options.seed), is_chosen]))
        else:
            raise _too_hard(self._risk, outcomes.count, most)
        # Named by content, since rows that were gathered for one compilation serve the next.
        table = f"outcomes {sha256(rows.tobytes() + weights.tobytes() + b'%d' % count).hexdigest()[:16]}"
        names = tuple(f"outcome_{k}" for k in range(rows.shape[1]))
        self.tables[table] = Samples(
            "the joint outcomes", rows, names, rows[:, :0], (), None, {}, weights, None, TableFacts({}, {})
        )
        if count:
            self.draws[table] = count
        return table

    def _require_room(self, count: int, outcomes: Outcomes) -> None:
        most = min(limits.OUTCOME_WORK // outcomes.operations, limits.SAMPLED_CELLS // len(outcomes.columns))
        if count > most:
            message = f"this measure can take {most:,} samples at most, not {count:,}"
            raise error("limit", message, self._risk.span, help="lower `samples`")


def _is_polytope(term: Term) -> bool:
    atom = term.detail[0] if term.op is Op.APPLY else None
    return isinstance(atom, Combinatorial) and not isinstance(atom.structure, Arcs)


def _expression(term: Term, args: list[ex.Expr], risk: Risk) -> ex.Expr:
    span = risk.span
    if term.op is Op.CHOSEN:
        return ex.Take(shape=(), span=span, args=(term.detail[0],), index=np.array(term.detail[1]))
    if term.op in (Op.ADD, Op.MULTIPLY):
        return (ex.Add if term.op is Op.ADD else ex.Multiply)(shape=(), span=span, args=tuple(args))
    stack = ex.Stack(shape=(len(args),), span=span, args=tuple(args))
    if term.op is not Op.APPLY:
        return ex.Extreme(shape=(), span=span, args=(stack,), sign=1 if term.op is Op.MAX else -1)
    atom, parameter = term.detail
    return ex.Apply(
        shape=(), span=span, args=(stack if atom.reduces else args[0],), atom=atom, parameter=parameter
    )


def _too_hard(risk: Risk, count: int, most: int) -> DroError:
    return error(
        "limit",
        f"this measure would take {figure(count)} joint outcomes, and the limit is {most:,}",
        risk.span,
        "under independence such a measure is #P-hard in general",
        "to estimate it with a confidence interval, write `independent(samples = 10000, seed = 0)`; "
        "sums, maxima and minima that use each component once are exact, if their values have few decimals",
    )


KIND = with_one_member(
    SetSignature(
        "independent",
        Sampling,
        moves_values=False,
        measures=frozenset({Measure.MEAN, Measure.CVAR, Measure.PROBABILITY}),
        needs_samples=False,
        needs_marginals=True,
        has_one_member=True,
    ),
    member,
    Variant("`independent`", EVERYTHING),
)
