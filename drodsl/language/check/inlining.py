"""What can be checked of losses before they are put in: their names, and how far they expand."""

from drodsl.base import limits
from drodsl.base.faults import each, too_big
from drodsl.language.check.scope import Function, Names, Scope, twice
from drodsl.language.syntax import tree


def require_small(statements: tuple[tree.Statement, ...]) -> None:
    """Losses that call each other twice double at each step, so count before any is put in."""
    sizes: dict[str, int] = {}
    total = 0
    for statement in statements:
        is_function = isinstance(statement, tree.Function)
        if not (is_function or sizes):
            continue
        nodes = [node for node in statement.walk() if not isinstance(node, tree.Word | tree.Argument)]
        size = sum(sizes.get(node.text, 0) for node in nodes if isinstance(node, tree.Name))
        if isinstance(statement, tree.Function):
            sizes.setdefault(statement.name.text, min(size + len(nodes), 10**15))
        if statement.keyword.text != "loss":
            total += size
        if total > limits.EXPRESSION_NODES:
            what, help = "with its losses written out, the model", "write repeated terms with vectors"
            raise too_big(what, total, "operations", limits.EXPRESSION_NODES, statement.span, help)


def function(names: Names, statement: tree.Function) -> Function:
    parameters: dict[str, tree.Word] = {}
    for word in statement.parameters:
        if parameters.setdefault(word.text, word) is not word:
            raise twice(word, parameters[word.text].span)
    horizon = names.scope.horizon
    nodes = list(statement.body.walk())
    points = {node.element.span.text for node in nodes if isinstance(node, tree.Membership)}
    points |= {part.span.text for node in nodes if isinstance(node, tree.Clause) for part in node.pattern}
    # Not names: `any` and `all`, which are words of `Prob`, and a network's source and sink.
    ends = {end for node in nodes if isinstance(node, tree.Call) for end in _ends(node)}
    free = [
        node
        for node in nodes
        if isinstance(node, tree.Name)
        and node not in ends
        and node.text not in (*parameters, "any", "all", *points)
    ]
    each(lambda name: names.find(name, Scope(horizon), parameters), reversed(free))
    is_norm = statement.keyword.text == "norm"
    return Function(statement.name.text, tuple(parameters), statement.body, horizon, is_norm)


def _ends(call: tree.Call) -> list[tree.Node]:
    if call.function.span.text not in ("max_flow", "connected"):
        return []
    return [argument.value for argument in call.arguments[2:]]
