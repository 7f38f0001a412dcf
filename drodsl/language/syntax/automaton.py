"""Runs the LALR table that Lark makes of the grammar.

Most steps only say that an operand of one level of precedence is also one of the next. Lark's own loop
builds a node for each, which takes most of its time.
"""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from lark import Lark
from lark.parsers.lalr_analysis import Shift

from drodsl.language.syntax.tree import Word

END = "$END"


class _Reduction(NamedTuple):
    symbol: str
    length: int
    build: Callable[[list[Any]], Any] | None  # None if the node is that of its one child


class Automaton:
    """The table for one start symbol. In each state, a symbol leads to another state or to a reduction."""

    def __init__(self, grammar: Lark, start: str) -> None:
        table = grammar.parse_interactive(start=start).parser_state.parse_conf

        def reduction(rule: Any) -> _Reduction:
            names = [symbol.name for symbol in rule.expansion]
            is_passed_on = rule.options.expand1 and not rule.alias and len(names) == 1 and names[0][0] != "_"
            return _Reduction(
                str(rule.origin.name), len(names), None if is_passed_on else table.callbacks[rule]
            )

        reductions = {rule: reduction(rule) for rule in grammar.rules}
        self.first, self.last = table.start_state, table.end_state
        self.steps: dict[int, dict[str, Any]] = {
            state: {
                str(symbol): to if action is Shift else reductions[to] for symbol, (action, to) in own.items()
            }
            for state, own in table.states.items()
        }


class Parse:
    """One run of an automaton. Once it has taken a word of the type END, `nodes` holds only the whole."""

    def __init__(self, automaton: Automaton) -> None:
        self._automaton, self._states = automaton, [automaton.first]
        self.nodes: list[Any] = []

    @property
    def expected(self) -> Collection[str]:
        return self._automaton.steps[self._states[-1]]

    def take(self, word: Word) -> bool:
        """False if the word cannot stand here."""
        steps, states, nodes, kind = self._automaton.steps, self._states, self.nodes, word.type
        while isinstance(step := steps[states[-1]].get(kind), _Reduction):
            symbol, length, build = step
            if build is not None:
                kept = len(nodes) - length
                nodes[kept:], states[kept + 1 :] = [build(nodes[kept:])], [0]
            states[-1] = steps[states[-2]][symbol]
        if step is None:
            return kind == END and states[-1] == self._automaton.last
        states.append(step)
        nodes.append(word)
        return True
