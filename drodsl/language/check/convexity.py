"""Finds the subexpression that is to blame for a wrong curvature."""

from dataclasses import replace

from drodsl.base.diagnostics import DroError, error
from drodsl.base.faults import each, quote
from drodsl.base.frozen import frozen
from drodsl.ir import atoms
from drodsl.ir import expressions as ex
from drodsl.ir.curvature import Curvature, bend, curvature, slopes, times
from drodsl.ir.expressions import Expr, Uses
from drodsl.ir.rewrite import same

_Signed = tuple[Expr, int | None]
_WANTED = {1: "convex", -1: "concave", 0: "affine"}
_FOR_REPORTS = {
    ex.Measure.QUANTILE: (
        "a quantile can bend either way",
        "keep `VaR` for a report, and use `CVaR`, which is never below it, or bound `Prob[X > c]`",
    ),
    ex.Measure.COVARIANCE: (
        "a covariance of decisions can bend either way",
        "keep it for a report, and use `Var[X]`, or `w @ Cov[x] @ w`",
    ),
}
_UNSIGNED_DIVISOR = (
    "this divides by a decision that can have either sign",
    "give it a sign by the bounds of its `var`, as in `var w >= 0`, or multiply a constraint by it",
)
_AS_DATA = "declare the column `given` if the adversary need not move it"


@frozen(eq=True)
class Demand:
    subject: str  # "the objective"
    need: str  # "`minimize` needs a convex objective"
    sign: int  # 1 for convex, -1 for concave and 0 for affine
    role: Uses = Uses.DECISION
    fix: str = _AS_DATA  # for a wrong curvature in the random values
    is_disproved: bool = False  # the rules show the opposite curvature; their mere failure shows nothing

    def error(self, culprit: Expr, label: str, fix: str) -> DroError:
        variables = "decisions" if self.role is Uses.DECISION else "random values"
        wanted = f"{_WANTED[self.sign]} in the {variables}"
        if self.is_disproved:
            message = f"{self.subject} is not {wanted}" + ", so the problem is not convex" * (self.sign != 1)
        else:
            message = f"cannot show that {self.subject} is {wanted}"
        return error("convexity", message, culprit.span, label, f"{self.need}; {fix}")


MINIMIZE = Demand("the objective", "`minimize` needs a convex objective", 1)
MAXIMIZE = Demand("the objective", "`maximize` needs a concave objective", -1)
INEQUALITY = Demand("the constraint", "the smaller side must be convex and the larger concave", 1)
EQUATION = Demand("the equation", "both sides of `==` must be affine", 0)
EVERY_OUTCOME = Demand("the equation", "both sides of `==` must be affine", 1)  # as one of two inequalities
_LOSS = Demand("the loss", "`minimize` needs a convex loss", 1)


def require(node: Expr, demand: Demand) -> None:
    if curvature(node, demand.role).suits(demand.sign):
        return
    # An inequality may bend the wrong way and still leave a convex set, as `sqrt(x) <= 2` does.
    if curvature(node, demand.role) is not Curvature.NEITHER and demand != INEQUALITY:
        demand = replace(demand, is_disproved=True)
    _blame(node, demand.sign, demand, set())


def _blame(
    node: Expr, sign: int | None, demand: Demand, seen: set[_Signed], whole: _Signed | None = None
) -> None:
    role = demand.role
    if curvature(node, role).suits(sign) or (node, sign) in seen:
        return
    seen.add((node, sign))
    own = bend(node, role)
    # The parts of a restated form stand for its text, and may bend the other way than the whole does.
    whole = whole if whole and whole[0].span == node.span else (node, sign)
    if own is not Curvature.NEITHER and not own.suits(sign) and whole[1] == times(-1, sign) != sign:
        raise demand.error(node, *_explain(whole[0], curvature(whole[0], role), whole[1], demand))
    if not own.suits(sign):
        raise demand.error(node, *_explain(node, own, sign, demand))
    if isinstance(node, ex.Risk) and demand.need == MINIMIZE.need and sign == 1:
        sides = zip(node.args, slopes(node), strict=True)
        demand = replace(_LOSS, is_disproved=all(curvature(arg).suits(times(-1, s)) for arg, s in sides))
    pairs = list(zip(node.args, slopes(node), strict=True))
    for arg, slope in pairs:
        if slope == 0 and curvature(arg, role) in (Curvature.CONVEX, Curvature.CONCAVE):
            raise demand.error(node, *_explain_slope(node, arg, curvature(arg, role)))
    each(lambda pair: _blame(pair[0], times(sign, pair[1]), demand, seen, whole), pairs)
    if sign is None:  # convex and concave parts meet here, so no data can help
        each(lambda pair: _blame(pair[0], pair[1], demand, seen), pairs)


def _explain_product(node: Expr) -> tuple[str, str]:
    for one, other in (node.args, node.args[::-1]):
        if isinstance(one, ex.Apply) and one.atom is atoms.RAISE and one.parameter < 0:
            return _UNSIGNED_DIVISOR
        is_form = isinstance(one, ex.MatMul) and any(same(arg, other) for arg in one.args)
        if is_form and isinstance(node, ex.MatMul) and any(isinstance(arg, ex.Constant) for arg in one.args):
            fix = "check its entries, or give more of their digits; the covariance of a table is `Cov[x]`"
            return "its matrix is not semidefinite, even allowing for rounding", fix
    fix = "make one factor a `param`, or use `u^2`, a semidefinite `u @ S @ u`, or `sqrt(x * y)` "
    return "both factors depend on the decisions", fix + "of decisions that are declared `>= 0`"


def _explain(node: Expr, own: Curvature, sign: int | None, demand: Demand) -> tuple[str, str]:
    in_decisions = demand.role is Uses.DECISION
    if isinstance(node, ex.Multiply | ex.MatMul) and bend(node, demand.role) is Curvature.NEITHER:
        return _explain_product(node) if in_decisions else ("both factors are random", demand.fix)
    if isinstance(node, ex.Apply) and not node.atom.curvature:
        if node.atom is not atoms.RAISE:
            return "no rule gives the curvature of this", "apply it to constants or `given` values only"
        if node.parameter > 1:
            return "the base of this power can be negative", f"write `abs(u)^{node.parameter:g}`"
        if not in_decisions:
            return "this divides by a random value", demand.fix
        return _UNSIGNED_DIVISOR
    if isinstance(node, ex.Risk) and node.terms[0].measure in _FOR_REPORTS:
        return _FOR_REPORTS[node.terms[0].measure]
    fix = "check its sign" if demand.sign else "use `<=` or `>=`"
    if not in_decisions:
        fix = demand.fix
    if curvature(node, demand.role) is Curvature.NEITHER and not isinstance(node, ex.Risk):
        fix = "if it is convex, restate it with a norm, `logsumexp` or `Std`; a root or a `log` can often go"
        return "no rule gives the curvature of this", fix if in_decisions else demand.fix
    if isinstance(node, ex.Extreme):
        label = f"a {'maximum' if node.sign > 0 else 'minimum'} of affine pieces is {own.value}"
        written = node.span.text.partition("(")[0].strip()
        if written in ("max", "min") and sign:
            fix = f"did you mean `{'min' if written == 'max' else 'max'}`?"
        elif written not in ("max", "min"):
            label = f"this is {own.value}"
    elif isinstance(node, ex.Risk) and node.ambiguity:
        label = f"the {'highest' if node.direction > 0 else 'lowest'} value over a set is {own.value}"
        fix = f"did you mean `worst({node.ambiguity.name})`?" if sign else fix
    elif isinstance(node, ex.Risk):
        is_tail = node.terms[0].measure is ex.Measure.CVAR
        label = f"{'a CVaR' if is_tail else 'this measure'} is convex"
        fix = "the mean of the smallest values is `-CVaR[-X, level]`" if sign and is_tail else fix
    else:
        label = f"this is {own.value}"
    if sign and sign != demand.sign:
        is_sought = in_decisions and sign < 0
        label += ", but it must be concave here" if is_sought else ", and it enters with a negative sign"
    return label, fix


def _explain_slope(node: Expr, arg: Expr, shape: Curvature) -> tuple[str, str]:
    if isinstance(node, ex.Risk) or (isinstance(node, ex.Apply) and node.atom.trend is atoms.Trend.UNKNOWN):
        label = f"{quote(arg.span)} is {shape.value}, and this does not always rise with it"
        return label, "make it affine in the decisions"
    if isinstance(node, ex.Apply):
        label = f"{quote(arg.span)} is {shape.value} and can have either sign"
        return label, "keep one side only, as in `max(u, 0)`"
    factor = node.args[node.args[0] is arg]
    label = f"{quote(arg.span)} is {shape.value}, and its factor {quote(factor.span)} can have either sign"
    if Uses.RANDOM in factor.uses:
        return label, "declare the factor `given`, so that its sign is read from the data"
    return label, "move the factor inside, or use one that is never negative"


def require_biaffine(node: Expr, reason: str, seen: set[Expr]) -> None:
    """Where the adversary moves the values, a decision and a random value may multiply only affinely."""
    if node in seen or Uses.RANDOM not in node.uses or Uses.DECISION not in node.uses:
        return
    seen.add(node)
    if isinstance(node, ex.Multiply | ex.MatMul):
        for chosen, moved in (node.args, node.args[::-1]):
            if Uses.DECISION in chosen.uses and Uses.RANDOM in moved.uses:
                for factor, role in ((chosen, Uses.DECISION), (moved, Uses.RANDOM)):
                    if curvature(factor, role) is not Curvature.AFFINE:
                        raise error(
                            "convexity",
                            "this product of a decision and a random value has no convex reformulation",
                            node.span,
                            f"{quote(factor.span)} is not affine",
                            f"{reason} needs both factors to be affine; {_AS_DATA}",
                        )
    for arg in node.args:
        require_biaffine(arg, reason, seen)
