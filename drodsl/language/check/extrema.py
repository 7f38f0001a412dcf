"""`worst`, `highest` and `lowest`: a measure, or a sum of them, under one distribution of a set."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice
from math import isnan, nan

import numpy as np

from drodsl.base import limits
from drodsl.base.diagnostics import DroError, error
from drodsl.base.faults import quote
from drodsl.base.frozen import frozen
from drodsl.base.phrases import listed
from drodsl.ir import expressions as ex
from drodsl.ir.curvature import is_probability
from drodsl.ir.expressions import Expr, Measure, Risk, RiskTerm, Uses
from drodsl.ir.node import NAMED_MEASURES, SPREADS
from drodsl.ir.rewrite import nodes
from drodsl.ir.set_options import every_point_of
from drodsl.ir.sets import Ambiguity, Support
from drodsl.ir.tables import NO_TABLE
from drodsl.language.check import algebra
from drodsl.language.check.measures import (
    complement,
    counted,
    entry_at,
    entrywise,
    find_leaf,
    flat_positions,
    inside_mean,
    item_by_item,
    mean,
    one_table,
    risk_of,
    table_name,
)
from drodsl.language.check.nodes import Nodes
from drodsl.language.check.scope import Names, Scope
from drodsl.language.syntax import tree

_WRITTEN = {Measure.ROOT_MEAN_SQUARE: "sqrt(E[X^2])", Measure.ENTROPIC: "log(E[exp(X)])"}
_INSTEAD = {
    **dict.fromkeys(
        Measure, "`{name}` takes {taken}; `Prob` goes with `kl`, or with a plain `wasserstein` ball"
    ),
    **dict.fromkeys(
        (Measure.MINIMUM, Measure.MAXIMUM),
        "it is a statistic of the samples: move it outside, or inside `E[...]`",
    ),
    **dict.fromkeys(
        SPREADS,
        "`{name}` has no exact form for a spread, and takes {taken}; `Var` and `Std` go with `wasserstein` "
        "of order 2, with `moments`, and with the sets that only shift weight",
    ),
    Measure.ENTROPIC: "it goes with the sets that only shift weight, such as `kl`",
    Measure.COVARIANCE: "no one distribution is worst for a whole matrix; write `Var[x @ w]`",
    Measure.QUANTILE: "a quantile is not convex; `CVaR` is never below it, and `Prob[X > c]` says the same",
}


@frozen()
class DeclaredSet:
    ambiguity: Ambiguity  # its declared norms are still functions, to be sized for a table
    tables: Mapping[str, str]  # of the options that belong to one


def extremum(n: Nodes, over: Support | DeclaredSet, direction: int, operand: Expr) -> Expr:
    if isinstance(over, Support):
        return _over_points(n, over, direction, operand)
    if operand.uses & Uses.SAMPLE:
        leaf, name = find_leaf(operand, Uses.SAMPLE), over.ambiguity.name
        message = f"`{leaf.span.text}` needs a measure, since `{name}` is a set of distributions"
        raise error(
            "random", message, leaf.span, help=f"write `worst({name}) E[...]`, or use `CVaR` or `Prob`"
        )
    if operand.shape and Uses.RISK in operand.uses and _is_uniform(n, operand, operand.shape):
        return counted(n, _over_distributions(n, over, direction, operand))
    return entrywise(n, operand, lambda entry: _over_distributions(n, over, direction, entry))


def refuse_plainly_certain(node: tree.Extremum, names: Names, scope: Scope) -> None:
    """Refuses a certain operand, unless an argument could be uncertain or parentheses show the intent."""
    used = {part.text for part in node.operand.walk() if isinstance(part, tree.Name)}
    kinds = {each.keyword.text for each in names.declarations if each.name.text in used}
    is_argument = any(isinstance(bound, Expr) for bound in scope.uses(node.operand))
    if kinds <= {"param", "var", "set"} and not is_argument and not isinstance(node.operand, tree.Group):
        head = f"{node.keyword.text}({node.over.text})"
        message = f"`{head}` covers only {quote(node.operand.span)}, in which nothing is uncertain"
        help = f"put all that it covers in parentheses, as in `{head} (w @ E[r])`"
        raise error("set", message, node.span, help=help)


def _over_points(n: Nodes, support: Support, direction: int, operand: Expr) -> Expr:
    if operand.uses & (Uses.GIVEN | Uses.LABEL):
        leaf = find_leaf(operand, Uses.GIVEN | Uses.LABEL)
        message = f"`{leaf.span.text}` belongs to a sample, and the support `{support.name}` has no samples"
        raise error("random", message, leaf.span, help="declare it `random`, or use an ambiguity set")
    if Uses.RANDOM not in operand.uses and Uses.RISK in operand.uses:
        help = f"leave the measure out, or make `{support.name}` the `support` of an ambiguity set"
        raise n.error("set", f"`{support.name}` is a support, so it holds points and not distributions", help)
    for table in sorted(n.ledger.extent(operand).tables - {support.table}):
        message = f"the support `{support.name}` is on {table_name(support.table)}, not {table_name(table)}"
        raise n.error("table", message, "use a support on the same random values")
    ambiguity = every_point_of(support)

    term = RiskTerm(1.0, Measure.POINT)
    return item_by_item(n, operand, lambda part: risk_of(n, [(term, part)], ambiguity, direction))


def _is_uniform(n: Nodes, node: Expr, shape: ex.Shape) -> bool:
    """Whether every entry is the same weighted sum of plain measures, so that one risk can hold them all."""
    if Uses.RISK not in node.uses:
        return True
    if isinstance(node := algebra.measure_of_data(n, node) or node, Risk):
        return node.ambiguity is None and node.shape == shape and not isinstance(node.args[0], ex.Stack)
    if (split := algebra.split_factor(node)) and not split[0].shape:
        return _is_uniform(n, split[1], shape)
    return isinstance(node, ex.Add) and all(_is_uniform(n, arg, shape) for arg in node.args)


def _over_distributions(n: Nodes, over: DeclaredSet, direction: int, operand: Expr) -> Expr:
    parts = list(islice(_terms(n, operand, 1.0), limits.RISK_ENTRIES + 1))
    if len(parts) > limits.RISK_ENTRIES:
        message = f"this sum has more than {limits.RISK_ENTRIES:,} terms"
        raise n.error("limit", message, "add up the values inside one `E[...]`")
    risks = [(weight, node) for weight, node in parts if isinstance(node, Risk)]
    certain = [_weighted(n, weight, node) for weight, node in parts if not isinstance(node, Risk)]
    if not risks:
        return operand
    _require_fit(n, over, [risk for _, risk in risks])
    weight, first = risks[0]
    if is_probability(first):
        if over.ambiguity.signature.has_one_member and weight < 0 and first.args[0].shape:
            # The opposite event, so that a small probability need not be taken from 1.
            certain = [n.add(*certain, n.constant(weight))]
            weight, first = -weight, complement(n, first)
        direction *= -1 if weight < 0 else 1
        risk = n.finish(replace(first, span=n.span, ambiguity=over.ambiguity, direction=direction))
        return n.add(*certain, _weighted(n, weight, risk))
    terms = [(replace(risk.terms[0], weight=weight), risk.args[0]) for weight, risk in risks]
    return n.add(risk_of(n, terms, over.ambiguity, direction), *certain)


def _require_fit(n: Nodes, over: DeclaredSet, risks: list[Risk]) -> None:
    name, signature = over.ambiguity.name, over.ambiguity.signature
    table = one_table(n, {risk.table for risk in risks}, f"this use of `{name}`")
    for risk in risks:
        if not signature.takes(measure := risk.terms[0].measure):
            taken = listed(sorted(f"`{each.value}`" for each in NAMED_MEASURES if signature.takes(each)))
            message = f"`{signature.name}` does not take `{_WRITTEN.get(measure, measure.value)}`"
            raise error("set", message, risk.span, help=_INSTEAD[measure].format(name=name, taken=taken))
        if signature.needs_marginals:
            _require_components(n, signature.name, risk)
        if is_probability(risk) and len(risks) > 1:
            message = "a probability cannot share its distribution with other terms"
            raise error("set", message, risk.span, help=f"give it a `worst({name})` of its own")
    if table == NO_TABLE and signature.needs_samples:
        help = "take them from a table, or use a bare support, as in `worst(X) (...)`"
        raise n.error("random", f"`{signature.name}` needs samples, and these random values have none", help)
    for option, other in over.tables.items():
        if other != table:
            message = f"the `{option}` of `{name}` is on {table_name(other)}, not {table_name(table)}"
            raise n.error("table", message, "declare one set for each table")


def _require_components(n: Nodes, kind: str, risk: ex.Risk) -> None:
    """Under `independent` and `marginals`, which know each value's distribution but no joint samples."""
    for node in nodes(risk.args, within_measures=False):
        if isinstance(node, Risk) and Uses.DECISION in node.uses:
            message = f"a measure of decisions cannot appear inside one under `{kind}`"
            raise error("set", message, node.span, help="move it outside")
        if isinstance(node, ex.Given | ex.Label):
            message = f"`{node.name}` belongs to a sample, and `{kind}` keeps only the marginals"
            raise error("set", message, node.span, help="declare it `random`")
        if isinstance(node, ex.Random) and node.table == NO_TABLE and node.name not in n.ledger.marginals:
            help = f"declare it like `random {node.name} ~ discrete(values, probs)`"
            raise error("marginal", f"`{kind}` needs the distribution of `{node.name}`", node.span, help=help)


def _weighted(n: Nodes, weight: float, node: Expr) -> Expr:
    return n.multiply(n.unknown(), node) if isnan(weight) else n.scale(weight, node)


def _terms(n: Nodes, node: Expr, weight: float) -> Iterator[tuple[float, Expr]]:
    """A number or a uniform array, as a weighted sum of plain measures and of terms with no measure."""
    if np.isinf(weight):
        raise n.error("value", "the weight of a term is not finite", "look for an overflow")
    split = algebra.split_factor(node)
    if Uses.RISK not in node.uses or (isinstance(node, Risk) and node.ambiguity is None):
        yield weight, node
    elif isinstance(node, ex.Add):
        for arg in node.args:
            yield from _terms(n, arg, weight)
    elif split:
        yield from _terms(n, split[1], weight * (nan if (factor := split[0].number) is None else factor))
    elif (inside := inside_mean(n, node)) is not None:
        yield weight, mean(n, inside)
    elif measure := algebra.measure_of_data(n, node):
        yield weight, measure
    elif vector := algebra.summed(n, node):
        for at in flat_positions(n, vector):
            yield from _terms(n, entry_at(n, vector, at), weight)
    elif isinstance(node, ex.Take) and (entry := _picked(n, node)):
        yield from _terms(n, entry, weight)
    else:
        raise _not_a_sum(node)


def _not_a_sum(node: Expr) -> DroError:
    if isinstance(node, Risk):
        return error(
            "set", "this measure already has a set", node.span, help="move it outside the parentheses"
        )
    return error(
        "set",
        "only a sum of measures with constant weights can share one distribution",
        node.span,
        "this is not such a sum",
        "move it outside, as in `max(worst(P) E[a], worst(P) E[b])`",
    )


def _picked(n: Nodes, node: ex.Take) -> Expr | None:
    entry = entry_at(n, node, 0)
    return None if isinstance(entry, ex.Take) else entry
