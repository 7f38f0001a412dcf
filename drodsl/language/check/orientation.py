"""Gives each measure its direction and thresholds, and checks the curvature that these call for.

A node's polarity is 1 if the model wants it low, -1 if high, 0 if neither, and None if the data decides.
"""

from collections.abc import Callable, Collection
from dataclasses import replace
from enum import Enum, auto
from itertools import count
from math import nan
from typing import NamedTuple

from drodsl.base.diagnostics import Span, error
from drodsl.base.faults import each
from drodsl.ir import expressions as ex
from drodsl.ir.curvature import is_probability, slopes, times, trend
from drodsl.ir.expressions import Expr, Measure, Risk, Uses
from drodsl.ir.model import Variable
from drodsl.ir.node import BY_THRESHOLDS, SPREADS
from drodsl.ir.rewrite import has_spread, nodes, with_thresholds
from drodsl.ir.sets import Ambiguity
from drodsl.ir.stages import holders, moves_outcomes
from drodsl.ir.tables import NO_TABLE
from drodsl.language.check import convexity, measures, polynomials
from drodsl.language.check.convexity import Demand
from drodsl.language.check.nodes import Ledger, Nodes, require_finite


class Place(Enum):
    OBJECTIVE = auto()
    CONSTRAINT = auto()
    REPORT = auto()
    EACH_OUTCOME = auto()  # a constraint with a recourse decision


class _Context(NamedTuple):
    place: Place
    is_inner: bool = False  # inside another measure


class Orientation:
    def __init__(
        self, ledger: Ledger, fit: Callable[[Ambiguity, str], Ambiguity], taken: Collection[str]
    ) -> None:
        self.thresholds: list[Variable] = []
        self._ledger, self._fit = ledger, fit
        names = ("threshold" if k == 1 else f"threshold_{k}" for k in count(1))
        self._free_names = (name for name in names if name not in taken)
        self._known: dict[tuple[Expr, int | None, _Context], Expr] = {}
        self._moved: list[tuple[Risk, str]] = []  # with the names of the sets that move their values

    def oriented(self, node: Expr, span: Span, place: Place, demand: Demand | None = None) -> Expr:
        """A whole objective, constraint or report, ready for the back end."""
        require_finite(node, span)
        if node.uses & Uses.SAMPLE and place is not Place.EACH_OUTCOME:
            leaf = measures.find_leaf(node, Uses.SAMPLE)
            message = f"`{leaf.span.text}` varies with the outcome, but appears outside any measure"
            help = "put it inside `E[...]`, `CVaR[...]` or `Prob[...]`, or after `worst(X)` with a support"
            raise error("random", message, leaf.span, help=help)
        self._moved.clear()
        if demand:
            node = polynomials.gathered(Nodes(self._ledger, span), node)
        node = self._orient(node, demand.sign if demand else 0, _Context(place))
        if demand:
            convexity.require(node, demand)
        # After the decisions, since one wrong `min` usually spoils both curvatures.
        each(lambda moved: _require_convex_in_values(moved[0], moved[1], place), self._moved)
        return node

    def _orient(self, node: Expr, polarity: int | None, context: _Context) -> Expr:
        if Uses.RISK not in node.uses:
            return node
        key = (node, polarity, context)
        if key not in self._known:
            if isinstance(node, Risk):
                self._known[key] = self._risk(node, polarity, context)
            else:
                result = replace(node, args=self._arguments(node, polarity, context))
                if isinstance(result, ex.Apply):
                    result = replace(result, trend=trend(result.atom, result.args[0]))
                self._known[key] = Nodes(self._ledger, node.span).finish(result)
        return self._known[key]

    def _arguments(self, node: Expr, polarity: int | None, context: _Context) -> tuple[Expr, ...]:
        if not any(Uses.RISK in arg.uses for arg in node.args):
            return node.args
        pairs = zip(node.args, slopes(node), strict=True)
        return tuple(each(lambda pair: self._orient(pair[0], times(polarity, pair[1]), context), pairs))

    def _risk(self, risk: Risk, polarity: int | None, context: _Context) -> Expr:
        n = Nodes(self._ledger, risk.span)
        if risk.ambiguity and (price := risk.ambiguity.price) is not None:
            side = risk.direction or polarity
            paid = ex.RiskTerm(-float(side) if side else nan, Measure.DISTANCE)
            risk = replace(risk, terms=(*risk.terms, paid), args=(*risk.args, n.broadcast(price, risk.shape)))
        _require_place(n, risk, polarity, context)
        is_chance = is_probability(risk) and context.place is Place.CONSTRAINT
        if is_chance and polarity == -1 and risk.args[0].shape in ((), (1,)):
            # A chance constraint always bounds a probability from above: that of the opposite event.
            return n.subtract(n.constant(1), self._risk(measures.complement(n, risk), 1, context))
        direction: int | None = 0
        ambiguity = None
        if risk.ambiguity:
            direction = 0 if risk.ambiguity.signature.has_one_member else risk.direction or polarity
            ambiguity = self._fit(risk.ambiguity, risk.table)
        args = self._arguments(
            risk, direction if _has_sides(risk) else polarity, _Context(context.place, True)
        )
        terms = tuple(  # the entries of a vector get their thresholds when they are written out
            term if risk.shape else with_thresholds(term, ambiguity, lambda: self._threshold(risk.span))
            for term in risk.terms
        )
        result = replace(risk, args=args, terms=terms, ambiguity=ambiguity, direction=direction or 0)
        n.finish(result)
        if is_chance and Uses.DECISION in result.uses and polarity is not None:
            _require_chance(n, result, polarity)
        if ambiguity and direction:
            _require_concave_in_distribution(n, result, ambiguity.name)
        if (
            ambiguity
            and ambiguity.signature.moves_values
            and (moves_outcomes(ambiguity) or not holders(args))
        ):
            self._moved.append((result, ambiguity.name))
        return result

    def _threshold(self, span: Span) -> ex.Decision:
        self.thresholds.append(Variable(next(self._free_names), (), span, hidden=True))
        return ex.Decision(shape=(), span=span, name=self.thresholds[-1].name)


def is_robust(violation: Expr) -> bool:
    """Whether it has a `worst` of decisions. An equation then holds from both sides."""
    return Uses.RISK in violation.uses and any(
        isinstance(risk, Risk)
        and Uses.DECISION in risk.uses
        and _has_sides(risk)
        and not (risk.direction or is_probability(risk))
        for risk in nodes([violation], within_measures=False)
    )


def _has_sides(risk: Risk) -> bool:
    return risk.ambiguity is not None and not risk.ambiguity.signature.has_one_member


def _require_place(n: Nodes, risk: Risk, polarity: int | None, context: _Context) -> None:
    if risk.ambiguity is None and risk.table == NO_TABLE:
        help = "take them from a table, or use a support, as in `worst(X) (...)`"
        if n.ledger.marginals:
            help = (
                "say how they depend on each other: declare `ambiguity I = independent()`, and use `worst(I)`"
            )
        raise n.error("random", "these random values have no samples to average", help)
    is_nestable = risk.ambiguity is None and risk.terms[0].measure not in (Measure.CVAR, Measure.PROBABILITY)
    if context.is_inner and Uses.DECISION in risk.uses and not is_nestable:
        help = "a set, a `CVaR` or a `Prob` can only if it has no decisions; move this one outside"
        raise n.error("set", "this measure cannot appear inside another", help)
    if has_spread(risk) and context.place is not Place.REPORT and holders(risk.args):
        help = "a spread falls when a good outcome is made worse on purpose; use a `CVaR`, or a report"
        raise n.error("recourse", "`Var` and `Std` of recourse decisions cannot be optimised", help)
    if is_probability(risk) and context.place is Place.OBJECTIVE:
        help = "bound it in `subject to`, or minimise a `CVaR` or a `hinge` instead"
        raise n.error("convexity", "a probability is not convex, so it cannot be in the objective", help)
    if risk.ambiguity and _has_sides(risk) and not risk.direction and polarity == 0:
        name = risk.ambiguity.name
        help = f"write `highest({name})` or `lowest({name})`"
        if context.place is Place.REPORT:
            raise n.error(
                "direction",
                "in a report, `worst` could mean highest or lowest",
                help,
                "neither minimised nor maximised",
            )
        if Uses.DECISION in risk.uses:
            help = "use it in `<=`, `>=` or the objective, with a factor of known sign"
        label = "it is neither minimised, maximised nor bounded from one side"
        raise n.error(
            "direction", "`worst` could mean highest or lowest here, so it cannot be made convex", help, label
        )


def _require_chance(n: Nodes, risk: Risk, polarity: int) -> None:
    if polarity == 0:
        help = "bound it from one side, as in `Prob[...] <= 0.05`"
        raise n.error("convexity", "a probability has no convex form here", help)
    if polarity < 0:
        help = "ask that all entries hold with a high probability, or that `any` fails with a low one"
        raise n.error("convexity", "asking that some entry holds is a disjunction, which is not convex", help)
    if risk.ambiguity and risk.direction < 0:
        help = f"did you mean `worst({risk.ambiguity.name})`?"
        raise n.error("convexity", "the most favourable distribution has no convex form here", help)
    convexity.require(
        risk.args[0],
        Demand("the event", "in a chance constraint, the amount of violation must be convex", 1),
    )


def _require_concave_in_distribution(n: Nodes, risk: Risk, name: str) -> None:
    for term in risk.terms:
        if term.measure in BY_THRESHOLDS and term.weight * risk.direction < 0:
            what, help = "entropic risk", "it is a cost: keep it low, as in `minimize log(E[exp(-gain)])`"
            if term.measure is Measure.CVAR:
                what = "CVaR"
                help = (
                    "a CVaR is a cost: keep it low, and write the mean of the smallest values as "
                    "`-CVaR[-X, level]`"
                )
            elif term.measure in SPREADS:
                what, help = "spread", "a spread is a cost: add it to a loss, or subtract it from a gain"
            message = f"finding the distribution in `{name}` with the lowest {what} is not a convex problem"
            raise n.error("convexity", message, help)


def _require_convex_in_values(risk: Risk, name: str, place: Place) -> None:
    reason = f"`{name}` moves the random values, and so"
    for term, arg, slope in zip(risk.terms, risk.args, slopes(risk), strict=True):
        if term.measure in SPREADS:
            need = f"{reason} takes the spread only of an affine function of them"
            convexity.require(arg, Demand("what is measured", need, 0, Uses.RANDOM))
        elif sign := times(risk.direction, slope):
            subject = "the event" if is_probability(risk) else "the loss" if sign > 0 else "the gain"
            need = f"{reason} needs it {'convex' if sign > 0 else 'concave'} in them"
            convexity.require(arg, Demand(subject, need, sign, Uses.RANDOM))
        if place is not Place.REPORT:
            convexity.require_biaffine(arg, reason, set())
