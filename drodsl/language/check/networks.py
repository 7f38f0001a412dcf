"""`longest_path`, `max_flow` and `connected`, on the network of a table of arcs."""

from __future__ import annotations

import unicodedata

import numpy as np

from drodsl.base.diagnostics import error, suggest
from drodsl.ir import expressions as ex
from drodsl.ir import shapes
from drodsl.ir.evaluate import Evaluator
from drodsl.ir.marginals import Network
from drodsl.ir.networks import Arcs, LongestPath, MaxFlow, digraph
from drodsl.ir.rewrite import nodes
from drodsl.ir.structures import awaiting_data
from drodsl.language.check import algebra
from drodsl.language.check.arguments import Parameters
from drodsl.language.check.functions import Builtin
from drodsl.language.check.matching import sets_of
from drodsl.language.check.nodes import Nodes, number_of
from drodsl.language.check.scope import Scope, Typing
from drodsl.language.check.tables import Table
from drodsl.language.syntax import tree

_NODES_NAMED = 20


def call(typer: Typing, function: Builtin, written: tree.Call, scope: Scope) -> ex.Expr:
    n, keys = typer.at(written.span), function.parameters
    given = Parameters(function.name, keys, keys).nodes(written)
    named = given["network"]
    table = typer.names.find(named, scope) if isinstance(named, tree.Name) else None
    if not (isinstance(table, Table) and table.listing and table.listing.ends):
        help = "name a table that is read like `random c ~ discrete(t[value], t[p], arcs = t[from, to])`"
        raise error("network", f"`{function.name}` starts with a table of arcs", named.span, help=help)
    network = table.facts.components.network if table.facts and table.facts.components else None
    values = typer.value(given[keys[1]], scope)
    for axis in sets_of(values):
        help = f"read the arcs' numbers from their own table, as in `param cost = {table.name}[cost]`"
        raise n.error("sets", f"the arcs of `{table.name}` are not the members of `{axis.name}`", help)
    count = network.tails.size if network else f"len({table.listing.name})"
    if not shapes.same(values.shape, (count,)):
        message = f"table `{table.name}` has {count} arcs, but this is {shapes.describe(values.shape)}"
        raise error("shape", message, given[keys[1]].span, help="give one value for each arc")
    kind = LongestPath if function.name == "longest_path" else MaxFlow
    if kind is LongestPath and not table.listing.is_directed:
        raise n.error("network", "a longest path needs arcs that go one way", "write `arcs` for `edges`")
    ends = [_node(typer, given[key], scope, network) for key in keys[2:]]
    if network is None:
        result = n.apply(awaiting_data(kind), values) if values.uses else n.unknown()
    else:
        if ends and ends[0] == ends[1]:
            raise n.error("network", "the source and the sink are the same node", "name two nodes")
        if ends:
            _require_range(n, values, network, function.name == "connected")
        if (key := (table.name, *ends)) not in typer.ledger.networks:
            structure = MaxFlow.between(network, *np.c_[ends]) if ends else _project(n, network, table.name)
            typer.ledger.networks[key] = structure.atom
        result = n.apply(typer.ledger.networks[key], values)
    return (
        algebra.elementwise_extreme(n, -1, [result, n.constant(1)])
        if function.name == "connected"
        else result
    )


def _node(typer: Typing, node: tree.Node, scope: Scope, network: Network | None) -> int:
    declared = {*scope.parameters, *(each.name.text for each in typer.names.declarations)}
    if isinstance(node, tree.String) or (isinstance(node, tree.Name) and node.text not in declared):
        name = unicodedata.normalize("NFC", node.text.strip())
    else:
        name = f"{number_of(typer.value(node, scope), 'a node without quotes', node.span) or 0:.15g}"
    if network is not None and name not in network.nodes:
        help = suggest(name, network.nodes, "nodes")
        raise error("network", f"the network has no node `{name}`", node.span, help=help)
    return network.nodes.index(name) if network else 0


def _project(n: Nodes, network: Network, table: str) -> Arcs:
    """The longest path from the nodes that no arc enters to those that none leaves."""
    import networkx as nx

    graph = digraph(network.tails, network.heads)
    if not nx.is_directed_acyclic_graph(graph):
        knot = next(c for c in nx.strongly_connected_components(graph) if graph.subgraph(c).number_of_edges())
        names = [network.nodes[tail] for tail, _ in nx.find_cycle(graph.subgraph(knot), min(knot))]
        cycle = " -> ".join([*names[:_NODES_NAMED], *["..."] * (len(names) > _NODES_NAMED), names[0]])
        help = "no activity can wait for itself: reverse or remove one of these arcs"
        raise n.error("network", f"the project in table `{table}` has a cycle: {cycle}", help)
    starts, ends = np.setdiff1d(network.tails, network.heads), np.setdiff1d(network.heads, network.tails)
    return LongestPath.between(network, starts, ends)


def _require_range(n: Nodes, values: ex.Expr, network: Network, are_states: bool) -> None:
    """Tries the components' lowest values together, then their second lowest, and so on."""
    known: dict[ex.Expr, np.ndarray] = {}
    leaves = {
        node: n.ledger.marginals.get(node.name) for node in nodes([values]) if isinstance(node, ex.Random)
    }
    for node, declared in leaves.items():
        if declared is None:
            return
        starts = declared.marginals.starts
        entries = np.minimum(starts[:-1, None] + [0, 1, 2, starts[-1]], starts[1:, None] - 1)
        known[node] = declared.marginals.values[entries].reshape(*node.dims, -1)
    if values.uses & ~ex.Uses.RANDOM:
        return
    found = Evaluator(known=known)(values)
    if (bad := np.argwhere((found != 0) & (found != 1) if are_states else found < 0)).size:
        what = "state" if are_states else "capacity"
        help = "an arc is up at 1 and down at 0" if are_states else "a capacity cannot be negative"
        tail, head = (network.nodes[ends[bad[0, 0]]] for ends in (network.tails, network.heads))
        raise n.error(
            "network", f"the arc from `{tail}` to `{head}` can have the {what} {found[*bad[0]]:g}", help
        )
