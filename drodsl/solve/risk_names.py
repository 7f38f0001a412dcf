"""The names of a model's worst cases: "objective", or that of a constraint or report, with its member."""

import math
from collections import Counter
from collections.abc import Iterator
from graphlib import TopologicalSorter

import numpy as np

from drodsl.base.arrays import Ints
from drodsl.ir import expressions as ex
from drodsl.ir.index_sets import Axes
from drodsl.ir.model import Model
from drodsl.ir.named import entry_set
from drodsl.ir.rewrite import nodes, worst_cases


def places(model: Model) -> list[tuple[str, ex.Expr, Axes]]:
    found: list[tuple[str, ex.Expr, Axes]] = [(c.name, c.violation, c.axes) for c in model.constraints]
    found += [(name, report, report.axes) for name, report in model.reports.items()]
    return [("objective", model.objective.expression, ()), *found] if model.objective else found


def named_risks(model: Model) -> dict[str, ex.Risk]:
    """Each worst case, under the name of its first entry."""
    return {names[0]: risk for names, risk in named_entries(model)}


def place_of(name: str) -> str:
    """The objective, constraint or report that a worst case belongs to."""
    return name.partition(" ")[0].partition("[")[0]


def named_entries(model: Model) -> Iterator[tuple[list[str], ex.Risk]]:
    """Each worst case with a name for each of its entries. A name is numbered from its second use on."""
    counts = Counter[str]()
    for place, expression, axes in places(model):
        risks = worst_cases([expression])
        rows = entry_set(axes, expression.dims) if risks else None
        texts, users = (rows.texts, _users(expression)) if rows else ((), {})
        for risk in risks:
            names = []
            for row in users.get(risk, np.full(math.prod(risk.dims), -1)).tolist():
                name = place if row < 0 else f"{place}[{texts[row]}]"
                counts[name] += 1
                names.append(f"{name} {counts[name]}" if counts[name] > 1 else name)
            yield names, risk


def _users(root: ex.Expr) -> dict[ex.Expr, Ints]:
    """For each entry of each measure, the one entry of the root that depends on it, or else -1."""
    graph = {
        node: [arg for arg in node.args if ex.Uses.RISK in arg.uses]
        for node in nodes([root])
        if ex.Uses.RISK in node.uses
    }
    count = math.prod(root.dims)
    first = {node: np.full(math.prod(node.dims), count) for node in graph}
    last = {node: np.full(math.prod(node.dims), -1) for node in graph}
    first[root] = last[root] = np.arange(count)
    for node in reversed(list(TopologicalSorter(graph).static_order())):
        for position, arg in enumerate(node.args):
            if arg in graph:
                own, used = _dependence(node, position)
                np.minimum.at(first[arg], used, first[node][own])
                np.maximum.at(last[arg], used, last[node][own])
    return {node: np.where(first[node] == last[node], last[node], -1) for node in graph}


def _dependence(node: ex.Expr, position: int) -> tuple[Ints, Ints]:
    """Pairs of flat positions: an entry of the node, and one of that argument which it depends on."""
    own, used = (np.arange(math.prod(each.dims)).reshape(each.dims) for each in (node, node.args[position]))
    match node:
        case ex.Take():
            used = np.asarray(node.index)
        case ex.Scatter():
            own = np.asarray(node.index)
        case ex.Stack():
            own = own[position]
        case ex.MatMul(args=(left, right)):
            own = own.reshape(math.prod(left.dims[:-1]), 1, -1)
            inner = right.dims[0]
            used = used.reshape(inner, -1) if position else used.reshape(-1, inner, 1)
            if isinstance(other := node.args[1 - position], ex.Constant):
                weights = np.reshape(np.asarray(other.value), (-1, inner, 1) if position else (inner, -1))
                own, used, weights = np.broadcast_arrays(own, used, weights)
                return own[weights != 0], used[weights != 0]
    own, used = np.broadcast_arrays(own, used)
    return own.ravel(), used.ravel()
