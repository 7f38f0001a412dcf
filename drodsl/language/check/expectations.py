"""Options that speak of expectations: statistics of the samples, and bounds that a set's members meet."""

from collections.abc import Iterator
from dataclasses import replace

from drodsl.base.diagnostics import error
from drodsl.base.faults import each
from drodsl.ir.curvature import is_affine
from drodsl.ir.expressions import Expr, Measure, Risk, Uses
from drodsl.ir.rewrite import nodes
from drodsl.ir.sets import ANY, Membership, Region
from drodsl.ir.tables import NO_TABLE
from drodsl.language.check import convexity
from drodsl.language.check.comparisons import difference, relations
from drodsl.language.check.expressions import Typer
from drodsl.language.check.measures import (
    find_leaf,
    inside_mean,
    is_plain_mean,
    one_table,
    require_statistics,
)
from drodsl.language.check.nodes import Nodes, require_finite
from drodsl.language.check.supports import at_most
from drodsl.language.syntax import tree

_EXAMPLE = "write it like `bounds = [E[abs(x - m)] <= 2, 0 <= E[x] <= 1]`"
_CONVEX = convexity.Demand(
    "this bound",
    "`bounds` takes upper bounds on means of convex functions, and lower bounds for concave ones",
    1,
    Uses.RANDOM,
)
_AFFINE = convexity.Demand(
    "this equation", "only the mean of an affine function can be fixed", 0, Uses.RANDOM
)


def statistic(typer: Typer, node: tree.Node, what: str) -> object:
    """`any`, or an expression of constants and of plain measures of the samples."""
    declared = {declaration.name.text for declaration in typer.names.declarations}
    if isinstance(node, tree.Name) and node.text == "any" and "any" not in declared:
        return ANY
    value = typer.value(node, typer.names.scope)
    if varying := value.uses & ~Uses.RISK:
        help = "give numbers, a statistic of the samples such as `E[x]`, or `any` to leave it free"
        raise error("option", f"{what} must be a constant", find_leaf(value, varying).span, help=help)
    require_finite(value, node.span)
    require_statistics(value)
    return value


def bounds(typer: Typer, node: tree.Node) -> tuple[tuple[Membership, ...], str]:
    """Conditions that the mean of each slack meets, and their table."""
    tables: set[str] = set()

    def members(item: tree.Node) -> list[Membership]:
        n, body = typer.at(item.span), tree.ungrouped(item)
        sides = typer.sides(
            body.operands if isinstance(body, tree.Comparison) else (body,), typer.names.scope
        )
        fixed = [side for side in sides if _is_statistic(side)]
        for side in fixed:
            require_statistics(side)
        tables.update(mean.table for mean in _means(n, [side for side in sides if side not in fixed]))
        if isinstance(body, tree.Comparison):
            return [each for relation in relations(body, sides) for each in _related(n, *relation, fixed)]
        (alone,) = sides
        if not isinstance(alone, Risk) or alone.table == NO_TABLE:
            raise n.error("option", "this bound needs a comparison", _EXAMPLE)
        convexity.require(alone.args[0], _CONVEX)
        return [Membership(n.flatten(n.subtract(alone, alone.args[0])), Region.NONNEGATIVE, n.span)]

    found = each(members, node.entries if isinstance(node, tree.Array) else (node,))
    return tuple(m for listed in found for m in listed), one_table(typer.at(node.span), tables, "`bounds`")


def _outermost(roots: list[Expr]) -> list[Risk]:
    return [node for node in nodes(roots, within_measures=False) if isinstance(node, Risk)]


def _is_statistic(side: Expr) -> bool:
    """A side such as `0.1 * Std[x]` is of the samples. Beside an `E`, it could be meant of the member."""
    measures = {risk.terms[0].measure for risk in _outermost([side])}
    return side.uses is Uses.RISK and not measures & {Measure.MEAN, Measure.CVAR, Measure.PROBABILITY}


def _means(n: Nodes, sides: list[Expr]) -> list[Risk]:
    means = _outermost(sides)
    for side in sides:
        if side.uses & Uses.SAMPLE:
            help = "put it inside `E[...]`; what holds for every outcome belongs in a `support`"
            span = find_leaf(side, Uses.SAMPLE).span
            raise error("option", "a bound is on expectations, not on outcomes", span, help=help)
    for part in [*sides, *(mean.args[0] for mean in means)]:
        if others := part.uses & ~(Uses.RANDOM | Uses.RISK):
            span = find_leaf(part, others).span
            raise error("option", "a bound can use only random values and constants", span, help=_EXAMPLE)
    for mean in means:
        if not is_plain_mean(mean):
            raise error("option", "a bound takes only a plain `E[...]`", mean.span, help=_EXAMPLE)
        require_finite(mean.args[0], mean.span)
        require_statistics(mean.args[0])
    if not means:
        raise n.error("option", "this bound has no `E[...]` of a random value", _EXAMPLE)
    return means


def _related(n: Nodes, small: Expr, large: Expr, sign: str, fixed: list[Expr]) -> Iterator[Membership]:
    violation = difference(n, small, large, 0 if sign == "==" else -1)
    means = _outermost([side for side in (small, large) if side not in fixed])
    if violation is None or Uses.RISK not in violation.uses:
        return
    if not means:
        raise n.error("option", "this comparison has no `E[...]` of a random value", _EXAMPLE)
    if (inside := inside_mean(n, violation, fixed)) is not None:
        convexity.require(inside, _AFFINE if sign == "==" else _CONVEX)
        region = Region.ZERO if sign == "==" else Region.NONNEGATIVE
        yield Membership(n.flatten(n.scale(-1, inside)), region, n.span)
    elif sign != "==" and all(is_affine(mean.args[0]) for mean in means):
        # The mean lies in a convex set, which is written as a support is.
        done = {side: side for side in fixed}
        yield from at_most(n, _at_the_mean(n, small, done), _at_the_mean(n, large, done))
    else:
        help = "keep it linear in the means, as in `E[(x - m)^2] <= s^2`, or bound a norm of `E[x] - m`"
        raise n.error("convexity", "this is not one of the convex forms that `bounds` takes", help)


def _at_the_mean(n: Nodes, node: Expr, done: dict[Expr, Expr]) -> Expr:
    if isinstance(node, Risk) and node not in done:
        return node.args[0]
    if Uses.RISK in node.uses and node not in done:
        done[node] = n.finish(replace(node, args=tuple(_at_the_mean(n, arg, done) for arg in node.args)))
    return done.get(node, node)
