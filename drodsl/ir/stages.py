"""Where recourse decisions stand in expressions."""

from collections.abc import Iterable
from functools import cache

from drodsl.ir import expressions as ex
from drodsl.ir.model import Model
from drodsl.ir.rewrite import nodes, optimised
from drodsl.ir.set_options import Groups, MomentMatching, Wasserstein
from drodsl.ir.sets import Ambiguity


def holders(roots: Iterable[ex.Expr], within_measures: bool = True) -> set[ex.Expr]:
    """The nodes that are, or hold, a recourse decision."""
    found: set[ex.Expr] = set()

    @cache
    def holds(node: ex.Expr) -> bool:
        is_open = ex.Uses.DECISION in node.uses and (within_measures or not isinstance(node, ex.Risk))
        if isinstance(node, ex.Recourse) or (is_open and sum(map(holds, node.args))):
            found.add(node)
        return node in found

    for root in roots:
        holds(root)
    return found


def moves_outcomes(ambiguity: Ambiguity | None) -> bool:
    """Whether the set reaches outcomes other than the samples."""
    if ambiguity is None or ((ball := Wasserstein.find(ambiguity)) and ball.radius == 0):
        return False
    if groups := Groups.find(ambiguity):
        return moves_outcomes(groups.within)
    return ambiguity.signature.moves_values or MomentMatching.find(ambiguity) is not None


def recourse_measures(model: Model) -> list[ex.Risk]:
    """The measures of recourse decisions in the objective and the constraints."""
    holding = holders(optimised(model))
    return [node for node in nodes(optimised(model)) if isinstance(node, ex.Risk) and node in holding]


def stays_at_samples(model: Model) -> bool:
    """Whether the recourse decisions are needed at the samples alone."""
    return not any(moves_outcomes(risk.ambiguity) for risk in recourse_measures(model))


def values_used(model: Model) -> list[ex.Random | ex.Given | ex.Label]:
    """The declared values that the recourse decisions see by name, or that stand beside them."""
    later = model.second_stage
    assert later is not None
    roots = [*(each.violation for each in later.constraints), *recourse_measures(model)]
    roots += [value for each in later.variables if each.sight for value in each.sight.values]
    leaves = (node for node in nodes(roots) if isinstance(node, ex.Random | ex.Given | ex.Label))
    return list({leaf.name: leaf for leaf in leaves if leaf.table == later.table}.values())


def first_nonlinear(roots: Iterable[ex.Expr], holding: set[ex.Expr]) -> ex.Expr | None:
    """An operation on recourse decisions that is not linear with constant coefficients."""
    for node in filter(holding.__contains__, nodes(roots)):
        is_product = isinstance(node, ex.Multiply | ex.MatMul)
        if isinstance(node, ex.Extreme | ex.Apply) or (is_product and all(arg.uses for arg in node.args)):
            return node
    return None
