"""`polytope X of x[n] { ... }`, and `max(c @ x, x in X)`."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from drodsl.base import limits
from drodsl.base.diagnostics import error
from drodsl.base.faults import each, too_big
from drodsl.ir import expressions as ex
from drodsl.ir import shapes
from drodsl.ir.curvature import is_affine
from drodsl.ir.evaluate import Evaluator
from drodsl.ir.polytopes import Polytope
from drodsl.ir.rewrite import nodes
from drodsl.ir.structures import awaiting_data
from drodsl.language.check.comparisons import difference, relations
from drodsl.language.check.matching import matched
from drodsl.language.check.nodes import Nodes, awaits_data, length_of
from drodsl.language.check.scope import Scope, Typing
from drodsl.language.syntax import tree

_COLUMNS_AT_ONCE = 256


@dataclass(frozen=True, eq=False)
class DeclaredPolytope:
    length: int | str
    polytope: Polytope | None  # None while it awaits the data


def _point(name: tree.Word | tree.Name, length: int | str) -> ex.Decision:
    return ex.Decision(shape=(length,), span=name.span, name=f"point at {name.span.start}")


def _holds(root: ex.Expr, point: ex.Decision) -> bool:
    return any(isinstance(node, ex.Decision) and node.name == point.name for node in nodes([root]))


def declare(typer: Typing, statement: tree.Polytope) -> DeclaredPolytope:
    scope, size, name = typer.names.scope, statement.length, statement.point.text
    length = length_of(typer.value(size, scope), size.span)
    if isinstance(length, int) and length > (most := limits.POLYTOPE_COORDINATES):
        help = "for paths, use `longest_path` on a table of arcs"
        raise too_big("this polytope", length, "coordinates", most, size.span, help)
    point = _point(statement.point, length)

    def rows(item: tree.Item) -> list[tuple[ex.Expr, bool]]:
        n, body = typer.at(item.span), item.body
        if item.dimensions or not isinstance(body, tree.Comparison):
            raise n.error(
                "polytope",
                "an item of a polytope must be a comparison, with no header",
                f"write `A @ {name} <= b`",
            )
        written = each(lambda side: typer.value(side, Scope(scope.horizon, {name: point})), body.operands)
        sides, _ = matched(n, written)
        leaves = [node for node in nodes(sides) if node.uses and not node.args]
        if not all(map(is_affine, sides)) or not all(_holds(leaf, point) for leaf in leaves):
            help = f"use only constants and `{name}`, as in `A @ {name} <= b`"
            raise n.error("polytope", f"an item of a polytope must be linear in `{name}`", help)
        violations = [
            (difference(n, a, b, -(sign != "==")), sign == "==") for a, b, sign in relations(body, sides)
        ]
        return [(violation, is_equation) for violation, is_equation in violations if violation is not None]

    found = [row for listed in each(rows, statement.items) for row in listed]
    if any(map(awaits_data, nodes([point, *(violation for violation, _ in found)]))):
        return DeclaredPolytope(length, None)
    return DeclaredPolytope(length, _numbers(typer.at(statement.name.span), name, point, found))


def _numbers(n: Nodes, name: str, point: ex.Decision, found: list[tuple[ex.Expr, bool]]) -> Polytope:
    length, sizes = point.dims[0], [int(np.prod(violation.dims)) for violation, _ in found]

    def violations(points: np.ndarray) -> np.ndarray:
        evaluate, count = Evaluator({point.name: points}), points.shape[1]
        parts = [np.broadcast_to(evaluate(e), (*e.dims, count)).reshape(-1, count) for e, _ in found]
        if not all(np.isfinite(part).all() for part in parts):
            raise n.error("value", "the numbers of this polytope overflow", "use smaller coefficients")
        return np.concatenate([np.zeros((0, count)), *parts])

    offsets, width = violations(np.zeros((length, 1))), _COLUMNS_AT_ONCE
    units = (np.eye(length, min(width, length - at), -at) for at in range(0, length, width))
    matrix = sparse.csr_array(sparse.hstack([sparse.csr_array(violations(unit) - offsets) for unit in units]))
    scales = abs(matrix).max(axis=1).toarray().ravel()
    scales[scales == 0] = 1
    matrix.data /= np.repeat(scales, np.diff(matrix.indptr))
    bounds, is_equation = 0.0 - offsets[:, 0] / scales, np.repeat([e for _, e in found], sizes).astype(bool)

    # Only rows on one coordinate count as its bounds.
    single = np.flatnonzero(np.diff(matrix.indptr) == 1)
    signs, owners = matrix.data[matrix.indptr[single]], matrix.indices[matrix.indptr[single]]
    above = ((signs > 0) | is_equation[single]) & (signs * bounds[single] <= 1)
    below = ((signs < 0) | is_equation[single]) & (signs * bounds[single] >= 0)
    if (loose := np.setdiff1d(np.arange(length), np.intersect1d(owners[above], owners[below]))).size:
        message = f"a polytope must lie in the unit cube, and `{name}[{loose[0]}]` is not bounded by 0 and 1"
        raise n.error("polytope", message, f"add `0 <= {name} <= 1`")
    kept = np.setdiff1d(
        np.arange(bounds.size), single[(signs < 0) & (bounds[single] == 0) & ~is_equation[single]]
    )
    polytope = Polytope(matrix[kept], bounds[kept], is_equation[kept])
    if polytope.best(np.zeros((length, 1))) is None:
        raise n.error("polytope", "this polytope is empty", "look for a bound that is reversed")
    return polytope


def _scales(node: ex.Expr, part: ex.Expr) -> bool:
    """Whether the node is a product that takes each entry of that part once."""
    if isinstance(node, ex.MatMul):
        return not node.shape
    return isinstance(node, ex.Multiply) and shapes.same(part.shape, node.shape)


def extreme(typer: Typing, sign: int, call: tree.Call, scope: Scope) -> ex.Expr:
    n, (*bodies, member) = typer.at(call.span), (argument.value for argument in call.arguments)
    assert isinstance(member, tree.Membership)
    if len(bodies) != 1 or not isinstance(member.element, tree.Name):
        raise n.error(
            "polytope", "one expression and one point are needed here", "write `max(c @ x, x in X)`"
        )
    over = tree.Name(member.among.span, member.among.span.text)
    declared = typer.names.find(over, scope)
    if not isinstance(declared, DeclaredPolytope):
        help = "declare one like `polytope X of x[3] { 0 <= x <= 1; sum(x) == 1 }`"
        raise typer.names.misuse(over, scope, "a polytope", help)
    point, name = _point(member.element, declared.length), member.element.text
    body = typer.value(bodies[0], Scope(scope.horizon, {**scope.parameters, name: point}))
    slopes, rest = [], []

    def is_point(node: ex.Expr) -> bool:
        return isinstance(node, ex.Decision) and node.name == point.name

    def split(node: ex.Expr, factor: ex.Expr) -> None:
        """Files away sum(factor * node), where the factor is free of the point."""
        free = [arg for arg in node.args if not _holds(arg, point)]
        other = next((arg for arg in node.args if arg not in free), None)
        if is_point(node):
            slopes.append(n.broadcast(factor, point.shape))
        elif other is None:
            rest.append(n.total(n.multiply(factor, node)))
        elif isinstance(node, ex.Add) and all(
            shapes.same(a.shape, node.shape) or a in free for a in node.args
        ):
            for arg in node.args:
                split(n.broadcast(arg, node.shape), factor)
        elif isinstance(node, ex.Sum) and not node.shape:
            split(other, factor)
        elif free and len(node.shape) <= 1 and _scales(node, other):
            split(other, n.multiply(factor, free[0]))
        elif free and isinstance(node, ex.MatMul) and len(other.shape) == 1:
            matrix = free[0] if other is node.args[1] else n.transpose(free[0])
            split(other, n.matmul(n.broadcast(factor, node.shape), matrix))
        else:
            help = f"write it like `c @ {name} + b`, and put all that multiplies `{name}` into `c`"
            raise error(
                "polytope", f"this is not written as a linear function of `{name}`", node.span, help=help
            )

    if body.shape:
        raise error("shape", "a single number is needed here", bodies[0].span, help=f"write `c @ {name}`")
    split(body, n.constant(sign))
    if not slopes:
        return body
    weights = n.add(*slopes)
    if declared.polytope is None and not weights.uses:
        best: ex.Expr = n.unknown()
    else:
        best = n.apply(declared.polytope.atom if declared.polytope else awaiting_data(Polytope), weights)
    return n.scale(sign, n.add(best, *rest))
