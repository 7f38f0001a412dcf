"""The items of a support, as memberships of cones."""

from collections.abc import Iterator
from math import inf

from drodsl.base.diagnostics import DroError, Span, error, suggest
from drodsl.base.faults import each
from drodsl.ir import atoms, shapes
from drodsl.ir import expressions as ex
from drodsl.ir.curvature import is_affine
from drodsl.ir.expressions import Constant, Expr, Uses
from drodsl.ir.ranges import sign_of, value_range
from drodsl.ir.rewrite import nodes
from drodsl.ir.sets import Membership, Region, Support
from drodsl.language.check import algebra, convexity, products
from drodsl.language.check.comparisons import difference, relations
from drodsl.language.check.expressions import Typer
from drodsl.language.check.headers import header
from drodsl.language.check.loops import row_by_row
from drodsl.language.check.measures import find_leaf, one_table, require_statistics
from drodsl.language.check.nodes import Nodes, is_finite
from drodsl.language.check.norms import as_norm
from drodsl.language.check.scope import Scope
from drodsl.language.syntax import tree

CONES = {"nonneg": Region.NONNEGATIVE, "zero": Region.ZERO, "soc": Region.BALL, "exp": Region.EXPONENTIAL}
_CONVEX = convexity.Demand(
    "this condition",
    "the smaller side must be convex and the larger concave",
    1,
    Uses.RANDOM,
    "a set that is not convex has no dual",
)


def support(typer: Typer, statement: tree.Support) -> Support:
    tables: set[str] = set()

    def members_in(item: tree.Item, scope: Scope) -> list[Membership]:
        n, body = typer.at(item.span), tree.ungrouped(item.body)
        if not isinstance(body, tree.Comparison | tree.Membership):
            raise n.error(
                "support", "an item of a support must be a comparison", "write it like `0 <= x <= 1`"
            )
        sides = typer.sides(body.operands if isinstance(body, tree.Comparison) else (body.element,), scope)
        tables.update(_tables(n, sides))
        if isinstance(body, tree.Membership):
            return [_in_cone(n, sides[0], body.among.span)]
        found: list[Membership] = []
        for small, large, sign in relations(body, sides):
            found += _equal(n, small, large) if sign == "==" else at_most(n, small, large)
        return found

    def members(item: tree.Item) -> list[Membership]:
        head = header(typer, item.dimensions)
        if head.is_empty:
            return []
        if head.scope.loop and isinstance(item.body, tree.Comparison):
            try:
                return members_in(item, head.scope)
            except DroError as refused:  # a ball for each index is a cone of its own
                if any(fault.code not in ("convexity", "shape") for fault in refused.diagnostics):
                    raise
        return [
            found for row in row_by_row(typer.at(item.span), head.scope) for found in members_in(item, row)
        ]

    n = typer.at(statement.name.span)
    if not statement.items:
        raise n.error(
            "support", f"the support `{statement.name.text}` has no items", "add one, such as `x >= 0`"
        )
    found = [member for listed in each(members, statement.items) for member in listed]
    return Support(statement.name.text, one_table(n, tables, "this support"), tuple(found), statement.span)


def _tables(n: Nodes, sides: list[Expr]) -> set[str]:
    for side in sides:
        if others := side.uses & ~(Uses.RANDOM | Uses.RISK):
            help = "a support says where the `random` values can lie, in terms of constants"
            span = find_leaf(side, others).span
            raise error("support", "a support can use only random values and constants", span, help=help)
        require_statistics(side)
    if not (tables := {table for side in sides for table in n.ledger.extent(side).tables}):
        raise n.error("support", "this item has no random value", "bound a `random` value, as in `x >= 0`")
    return tables


def _in_cone(n: Nodes, element: Expr, cone: Span) -> Membership:
    if cone.text not in CONES:
        raise error("support", f"unknown cone `{cone.text}`", cone, help=suggest(cone.text, CONES, "cones"))
    if not is_affine(element):
        raise n.error("support", "the member of a cone must be affine", "write it as `d - C @ x`")
    size, shown = shapes.size(element.shape), shapes.describe(element.shape)
    if cone.text == "soc" and (len(element.shape) != 1 or size == 1):
        raise n.error(
            "shape",
            f"`soc` takes a bound and then a vector, not {shown}",
            "`[t, a, b]` means l2([a, b]) <= t",
        )
    if cone.text == "exp" and not shapes.same(element.shape, (3,)):
        raise n.error(
            "shape", f"`exp` takes three entries, not {shown}", "`[a, b, c]` means b * exp(a / b) <= c"
        )
    return Membership(n.flatten(element), CONES[cone.text], n.span)


def _rows(n: Nodes, slack: Expr | None, region: Region) -> Iterator[Membership]:
    if isinstance(slack, Constant):
        low, high = value_range(slack)
        if low < 0 or (region is Region.ZERO and high > 0):
            raise _empty(n)
    elif slack is not None:
        yield Membership(n.flatten(slack), region, n.span)


def _empty(n: Nodes) -> DroError:
    return n.error("support", "the support is empty", "check the bound and its sign", "no point meets this")


def _equal(n: Nodes, left: Expr, right: Expr) -> Iterator[Membership]:
    if not (is_affine(left) and is_affine(right)):
        raise n.error(
            "convexity", "a curved equation does not give a convex support", "use `<=` for the whole ball"
        )
    return _rows(n, difference(n, right, left, 0), Region.ZERO)


def at_most(n: Nodes, small: Expr, large: Expr) -> Iterator[Membership]:
    """Peels the operations off the curved side, so that bounds and balls are known as such."""
    if is_affine(small) and is_affine(large):
        yield from _rows(n, difference(n, large, small, 1), Region.NONNEGATIVE)
        return
    n.common_shape((small, large))
    sign, curved, bound = (-1, large, small) if is_affine(small) else (1, small, large)
    if not is_affine(bound):
        yield from _convex(n, small, large)
        return
    if (
        isinstance(bound, Constant)
        and not is_finite(bound)
        and difference(n, bound, n.constant(0), sign) is None
    ):
        return

    def bounded(part: Expr, limit: Expr, side: int = sign) -> Iterator[Membership]:
        return at_most(n, part, limit) if side > 0 else at_most(n, limit, part)

    split = algebra.split_factor(curved)
    if split and (side := _strict_sign(split[0], sign)):
        yield from bounded(split[1], products.divide(n, bound, split[0]), sign * side)
    elif isinstance(curved, ex.Add) and (plain := [arg for arg in curved.args if is_affine(arg)]):
        others = [arg for arg in curved.args if not is_affine(arg)]
        yield from bounded(n.add(*others), n.subtract(bound, n.add(*plain)))
    elif isinstance(curved, ex.Extreme) and curved.sign == sign and isinstance(curved.args[0], ex.Stack):
        for arg in curved.args[0].args:
            yield from bounded(arg, bound)
    elif isinstance(curved, ex.Extreme) and curved.sign == sign and len(bound.shape) <= len(curved.shape):
        yield from bounded(curved.args[0], bound)
    elif sign > 0:
        yield from _ball(n, curved, bound)
    else:
        yield from _convex(n, small, large)


def _strict_sign(factor: Constant, side: int) -> int:
    low, high = value_range(factor)
    return side if factor.value is None else 1 if low > 0 else -1 if high < 0 else 0


def _ball(n: Nodes, curved: Expr, radius: Expr) -> Iterator[Membership]:
    if isinstance(radius, Constant):
        if sign_of(curved) == 1 and value_range(radius)[0] < 0:
            raise _empty(n)
        if algebra.is_apply(curved, atoms.SQUARE) or (not curved.shape and algebra.squared_vector(n, curved)):
            yield from at_most(n, products.root(n, curved), products.root(n, radius))
            return
    if algebra.is_apply(curved, atoms.ABS) and is_affine(curved.args[0]):
        yield from at_most(n, n.scale(-1, radius), curved.args[0])
        yield from at_most(n, curved.args[0], radius)
        return
    form = as_norm(n, curved)
    if form is None or not is_affine(form[1]):
        yield from _convex(n, curved, radius)
        return
    if radius.shape:
        message = f"the radius of a ball must be a single number, not {shapes.describe(radius.shape)}"
        raise n.error("shape", message, "to bound each entry, write `abs(x) <= r`")
    order, vector = form
    if order == inf:
        yield from at_most(n, n.apply(atoms.ABS, vector), radius)
    else:
        yield Membership(algebra.concatenate(n, [radius, vector]), Region.BALL, n.span, order)


def _convex(n: Nodes, small: Expr, large: Expr) -> Iterator[Membership]:
    """Any other convex inequality. It also keeps each root and logarithm within its domain."""
    if (violation := difference(n, small, large, -1)) is None:
        return
    convexity.require(violation, _CONVEX)
    yield Membership(n.flatten(n.scale(-1, violation)), Region.CONVEX, n.span)
    for node in nodes([violation]):
        if isinstance(node, ex.Apply) and node.atom in atoms.ONE_SIDED:
            yield from at_most(n, n.constant(0), node.args[0])
