"""Whether each `worst` in the text is a supremum or an infimum.

The checked model cannot say: it may hold a probability as 1 less that of the opposite event.
"""

from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise

from drodsl.ir import expressions as ex
from drodsl.ir.curvature import is_probability, slopes
from drodsl.language.syntax import tree

_EXCESSES = {"<=": (1,), ">=": (-1,), "==": (1, -1)}  # how a constraint's violation moves with its left side
_Signed = tuple[object, int]


class Directions:
    def __init__(self, model: tree.Tree, meanings: Mapping[tree.Node, object]) -> None:
        self._meanings = meanings
        self._harms = _trends((meanings.get(node), sign) for node, sign in _sides(model))

    def of(self, node: tree.Extremum, is_in_loss: bool) -> int:
        """1 for a supremum and -1 for an infimum. 0 if it serves as both, or is not used."""
        if node.keyword.text != "worst":
            return 1 if node.keyword.text == "highest" else -1
        harms = [(risk, sign) for risk, sign in self._harms if risk.span == node.span]
        if is_in_loss and any(is_probability(risk) for risk, _ in harms):
            return 0  # its weight may differ between the calls
        own = {sign for risk, sign in _trends([(self._meanings.get(node), 1)]) if risk.span == node.span}
        found = {harm * trend for _, harm in harms for trend in own}
        return found.pop() if len(found) == 1 else 0


def _sides(model: tree.Tree) -> Iterator[tuple[tree.Node, int]]:
    """The objective and the sides of the constraints, with 1 where more is worse, and otherwise -1."""
    for statement in model.statements:
        if isinstance(statement, tree.Objective):
            yield statement.value, 1 if statement.keyword.text == "minimize" else -1
        for item in statement.items if isinstance(statement, tree.Constraints) else ():
            if isinstance(body := tree.ungrouped(item.body), tree.Comparison):
                for operator, (left, right) in zip(body.operators, pairwise(body.operands), strict=True):
                    for sign in _EXCESSES.get(operator.text, ()):
                        yield from ((left, sign), (right, -sign))


def _trends(roots: Iterable[_Signed]) -> set[tuple[ex.Risk, int]]:
    """The measures in those values, with 1 where sign * value rises with it, -1 where it falls, or 0."""
    pending, seen = list(roots), set[_Signed]()
    while pending:
        node, sign = signed = pending.pop()
        if isinstance(node, ex.Expr) and ex.Uses.RISK in node.uses and signed not in seen:
            seen.add(signed)
            pending += [
                (arg, sign * (slope or 0)) for arg, slope in zip(node.args, slopes(node), strict=True)
            ]
    return {(node, sign) for node, sign in seen if isinstance(node, ex.Risk)}
