"""`E`, `CVaR`, `Prob` and the other measures, and how those of a vector come apart into single numbers."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from itertools import pairwise
from math import nan

import numpy as np

from drodsl.base import limits
from drodsl.base.diagnostics import Span, error
from drodsl.base.faults import Overrun, too_big
from drodsl.ir import atoms, shapes
from drodsl.ir import expressions as ex
from drodsl.ir.expressions import Constant, Expr, Measure, Risk, RiskTerm, Uses
from drodsl.ir.node import SPREADS
from drodsl.ir.rewrite import nodes
from drodsl.ir.sets import Ambiguity
from drodsl.ir.tables import NO_TABLE
from drodsl.language.check import algebra
from drodsl.language.check.nodes import Nodes, number_of
from drodsl.language.syntax.tree import Word


def find_leaf(node: Expr, kinds: Uses) -> Expr:
    """The first use of one of those kinds of value, which the node must have."""
    while node.args and not (isinstance(node, Risk) and Uses.RISK in kinds):
        node = next(arg for arg in node.args if arg.uses & kinds)
    return node


def table_name(table: str) -> str:
    return "the random values without samples" if table == NO_TABLE else f"table `{table}`"


def one_table(n: Nodes, tables: set[str], what: str) -> str:
    if len(tables) > 1:
        first, second, *_ = map(table_name, sorted(tables))
        raise n.error("table", f"{what} mixes {first} with {second}", "use a separate one for each table")
    return tables.pop()


def require_statistics(root: Expr) -> None:
    """Each measure in it must be a statistic: a number that the samples alone decide."""
    for risk in nodes([root]):
        if isinstance(risk, Risk) and (risk.ambiguity is not None or risk.table == NO_TABLE):
            reason = "it ranges over a set" if risk.ambiguity else "these random values have no samples"
            message = f"a measure here is a statistic of the samples, but {reason}"
            raise error("option", message, risk.span, help="give its value as a `param`")


def risk_of(
    n: Nodes, terms: Sequence[tuple[RiskTerm, Expr]], ambiguity: Ambiguity | None = None, direction: int = 0
) -> Expr:
    kinds, args = zip(*terms, strict=True)
    tables = {table for arg in args for table in n.ledger.extent(arg).tables}
    table = one_table(n, tables, "this measure")
    risk = Risk(
        shape=args[0].shape,
        span=n.span,
        args=args,
        terms=kinds,
        table=table,
        ambiguity=ambiguity,
        direction=direction,
    )
    return n.finish(risk)


def mean(n: Nodes, operand: Expr) -> Expr:
    return risk_of(n, [(RiskTerm(1.0, Measure.MEAN), operand)]) if operand.uses & Uses.SAMPLE else operand


def end_of_range(n: Nodes, measure: Measure, operand: Expr) -> Expr:
    """`Min` or `Max`."""
    if Uses.DECISION in operand.uses:
        message = f"`{measure.value}` is a statistic of the data alone, and this depends on a decision"
        help = "for the largest loss at any sample, use `worst(P) E[...]` with `ambiguity P = tv(1)`"
        raise error("type", message, find_leaf(operand, Uses.DECISION).span, help=help)
    return risk_of(n, [(RiskTerm(1.0, measure), operand)]) if operand.uses & Uses.SAMPLE else operand


def cvar(n: Nodes, operand: Expr, level: Expr, span: Span) -> Expr:
    share = number_of(level, "the level of `CVaR`", span)
    if share is not None and not 0 <= share < 1:
        help = f"for {share:g}%, write {share / 100:g}" if 1 < share < 100 else "0.95 averages the largest 5%"
        message = f"the level of `CVaR` must be at least 0 and below 1, not {share:g}"
        raise error("value", message, span, help=help)
    if not operand.uses & Uses.SAMPLE:
        return operand
    term = RiskTerm(1.0, Measure.CVAR, nan if share is None else share)
    return item_by_item(n, operand, lambda part: counted(n, risk_of(n, [(term, part)])))


def spread(n: Nodes, measure: Measure, operand: Expr) -> Expr:
    """`Var` or `Std`."""
    if not operand.uses & Uses.SAMPLE:
        return n.ledger.paired(n.zeros(operand.shape), operand)
    risk = risk_of(n, [(RiskTerm(1.0, measure), operand)])
    return counted(n, risk) if Uses.DECISION in risk.uses else risk


def covariance(n: Nodes, operand: Expr) -> Expr:
    if not operand.shape:
        return spread(n, Measure.VARIANCE, operand)
    if len(operand.shape) > 1:
        message = f"`Cov` takes a vector, not {shapes.describe(operand.shape)}"
        raise n.error("shape", message, "pick one row or column; `Var` goes entry by entry")
    if not operand.uses & Uses.SAMPLE:
        return n.zeros(operand.shape * 2)
    table, terms = (
        one_table(n, set(n.ledger.extent(operand).tables), "`Cov`"),
        RiskTerm(1.0, Measure.COVARIANCE),
    )
    return n.finish(Risk(shape=operand.shape * 2, span=n.span, args=(operand,), terms=(terms,), table=table))


def quantile(n: Nodes, operand: Expr, level: Expr, span: Span) -> Expr:
    share = number_of(level, "the level of `VaR`", span)
    if share is not None and not 0 < share <= 1:
        help = f"for {share:g}%, write {share / 100:g}" if 1 < share < 100 else "0.5 gives the median"
        message = f"the level of `VaR` must be above 0 and at most 1, not {share:g}"
        raise error("value", message, span, help=help)
    term = RiskTerm(1.0, Measure.QUANTILE, nan if share is None else share)
    return risk_of(n, [(term, operand)]) if operand.uses & Uses.SAMPLE else operand


def item_by_item(n: Nodes, node: Expr, build: Callable[[Expr], Expr]) -> Expr:
    """A measure of all that varies. Each item of a list gets its own, since it has its own curvature."""
    if not node.uses & Uses.SAMPLE:
        return node
    if isinstance(node, ex.Stack):
        return n.ledger.paired(n.stack([item_by_item(n, item, build) for item in node.args]), node)
    return build(node)


def counted(n: Nodes, risk: Expr) -> Expr:
    """Counts the entries of a risk that will be written out."""
    if risk.shape:
        flat_positions(n, risk)
    return risk


def probability(n: Nodes, sides: list[Expr], relations: Sequence[Word], in_some_entry: bool) -> Expr:
    texts = {relation.text for relation in relations}
    for sign in texts & {"==", "!="}:
        raise n.error(
            "type", f"`Prob` cannot take `{sign}`", "bound it from both sides, as in `Prob[a <= x <= b]`"
        )
    if len({len(text) for text in texts}) > 1:
        raise n.error("type", "this chain mixes strict and weak comparisons", "use only `<=` or only `<`")
    if in_some_entry and len(relations) > 1:
        raise n.error(
            "type", "`any` takes one comparison, not a chain", "list the cases: `any([a - b, c - d] >= 0)`"
        )
    strict = len(relations[0].text) == 1
    pairs = [
        pair if ">" in word.text else pair[::-1]
        for pair, word in zip(pairwise(sides), relations, strict=True)
    ]
    if not any(side.uses & Uses.SAMPLE for side in sides):
        raise n.error("random", "nothing in this event is random", "compare a `random` value")
    if in_some_entry or (len(pairs) == 1 and not n.common_shape(sides)):
        margin = n.subtract(*pairs[0])
        return _event(n, n.flatten(margin) if margin.shape else margin, strict)
    # It holds in every entry unless it fails in some.
    shortfalls = [n.subtract(small, large) for large, small in pairs]
    failure = algebra.concatenate(n, shortfalls) if len(pairs) > 1 else n.flatten(shortfalls[0])
    return n.subtract(n.constant(1), _event(n, failure, not strict))


def _event(n: Nodes, margin: Expr, strict: bool) -> Expr:
    table = one_table(n, set(n.ledger.extent(margin).tables), "this measure")
    terms = (RiskTerm(1.0, Measure.PROBABILITY, strict=strict),)
    return n.finish(Risk(shape=(), span=n.span, args=(margin,), terms=terms, table=table))


def complement(n: Nodes, risk: Risk) -> Risk:
    """The probability of the opposite event, which is lowest where this one is highest."""
    (margin,), event = risk.args, replace(risk.terms[0], strict=not risk.terms[0].strict)
    largest = margin if shapes.size(margin.shape) == 1 else n.extreme(1, margin)
    opposite = replace(risk, args=(n.scale(-1, largest),), terms=(event,), direction=-risk.direction)
    n.finish(opposite)
    return opposite


def inside_mean(n: Nodes, node: Expr, fixed: Collection[Expr] = ()) -> Expr | None:
    """X such that the node is E[X], if it is linear in plain means. What is `fixed` counts as a constant."""
    if Uses.RISK not in node.uses or node in fixed:
        return node
    if isinstance(node, Risk):
        return node.args[0] if is_plain_mean(node) else None
    is_product = isinstance(node, ex.Multiply | ex.MatMul)
    if isinstance(node, ex.Apply | ex.Extreme) or (
        is_product and all(Uses.RISK in a.uses for a in node.args)
    ):
        return None
    args = [inside for arg in node.args if (inside := inside_mean(n, arg, fixed))]
    return n.finish(replace(node, args=tuple(args))) if len(args) == len(node.args) else None


def is_plain_mean(risk: Risk) -> bool:
    return risk.ambiguity is None and risk.terms[0].measure is Measure.MEAN


def flat_positions(n: Nodes, node: Expr) -> Sequence[int | None]:
    """The positions of the node's entries. While their number awaits the data, None stands for any."""
    count = shapes.size(node.shape)
    n.ledger.risk_entries += count or 0
    if (total := n.ledger.risk_entries) > limits.RISK_ENTRIES:
        help = "each entry is a problem of its own; bound their `max` or `sum` instead"
        fault = too_big(
            "the model",
            total,
            "entries under `CVaR`, `Var`, `Std` or a set of distributions",
            limits.RISK_ENTRIES,
            n.span,
            help,
        )
        raise Overrun(*fault.diagnostics)
    return [None] if count is None else range(count)


def entrywise(n: Nodes, node: Expr, build: Callable[[Expr], Expr]) -> Expr:
    if not node.shape:
        return build(node)
    if isinstance(node, Constant):
        return node
    stack = n.stack([build(entry_at(n, node, at)) for at in flat_positions(n, node)])
    shaped = stack if stack.shape == node.shape else n.take(stack, n.positions(node.shape), node.shape)
    return n.ledger.paired(shaped, node)


def entry_at(n: Nodes, node: Expr, at: int | None) -> Expr:
    """The entry at a flat position, with the index moved inside the sums and products of measures."""
    if isinstance(node, ex.Take) and Uses.RISK in node.uses:
        return entry_at(
            n, node.args[0], None if at is None or node.index is None else int(node.index.flat[at])
        )
    if not node.shape:
        return node
    if shapes.size(node.shape) is None:
        at = None
    if isinstance(node, ex.Stack):
        if at is None:
            return n.multiply(n.unknown(), entry_at(n, node.args[0], None))
        row, at = divmod(at, int(np.prod(node.dims[1:])))
        return entry_at(n, node.args[row], _before_broadcast(at, node.shape[1:], node.args[row].shape))
    if Uses.RISK in node.uses:
        if isinstance(node, ex.Add | ex.Multiply):
            args = [entry_at(n, arg, _before_broadcast(at, node.shape, arg.shape)) for arg in node.args]
            return n.add(*args) if isinstance(node, ex.Add) else n.multiply(*args)
        if isinstance(node, Risk) and node.ambiguity is None and node.shape == node.args[0].shape:
            entry = entry_at(n, node.args[0], at)
            own = Nodes(n.ledger, node.span)
            if entry.uses & Uses.SAMPLE:
                return risk_of(own, [(node.terms[0], entry)])
            if node.terms[0].measure is Measure.ROOT_MEAN_SQUARE:
                return own.apply(atoms.ABS, entry)
            return own.constant(0) if node.terms[0].measure in SPREADS else entry
    return n.take(node, None if at is None else np.array(at))


def _before_broadcast(at: int | None, shape: ex.Shape, original: ex.Shape) -> int | None:
    if at is None or shapes.size(original) is None:
        return None
    position, stride = 0, 1
    for length, own in zip(reversed(shape), reversed(original), strict=False):
        at, offset = divmod(at, int(length))
        position, stride = position + stride * (offset % int(own)), stride * int(own)
    return position
