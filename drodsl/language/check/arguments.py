"""Matches the arguments of a call to the parameters of a function or the options of a set."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from drodsl.base.diagnostics import Span, error, suggest
from drodsl.base.faults import each
from drodsl.base.frozen import frozen
from drodsl.language.syntax import tree

_Value = TypeVar("_Value")


@frozen(eq=True)
class Parameters:
    owner: str
    positional: Sequence[str]
    required: Sequence[str]
    by_name_only: Sequence[str] = ()
    noun: str = "argument"  # also the errors' code

    def nodes(self, call: tree.Call) -> dict[str, tree.Node]:
        """The arguments as written, for a caller that reads them itself."""
        return self.bind(call.arguments, call.span, lambda _, node: tree.ungrouped(node))

    def bind(
        self, arguments: Sequence[tree.Argument], span: Span, evaluate: Callable[[str, tree.Node], _Value]
    ) -> dict[str, _Value]:
        named: set[str] = set()
        values: dict[str, _Value] = {}
        usage = f"write `{self.owner}({', '.join(self.positional)})`"

        def bind_one(position: int) -> None:
            argument = arguments[position]
            if argument.keyword:
                name, known = argument.keyword.text, [*self.positional, *self.by_name_only]
                if name not in known:
                    message = f"`{self.owner}` has no {self.noun} `{name}`"
                    raise error(
                        self.noun, message, argument.keyword.span, help=suggest(name, known, f"{self.noun}s")
                    )
            elif position and arguments[position - 1].keyword:
                message = f"an {self.noun} without a name cannot follow one with a name"
                raise error(self.noun, message, argument.span, help="write it as `name = value`")
            elif position >= len(self.positional):
                raise error(self.noun, f"too many {self.noun}s for `{self.owner}`", span, help=usage)
            else:
                name = self.positional[position]
            if name in named:
                raise error(self.noun, f"`{name}` is given twice", argument.span, help="remove one of them")
            named.add(name)
            values[name] = evaluate(name, argument.value)

        each(bind_one, range(len(arguments)))
        if missing := [name for name in self.required if name not in named]:
            message = f"`{self.owner}` needs the {self.noun} `{missing[0]}`"
            raise error(
                self.noun, message, span, help=f"add `{missing[0]} = ...`" if self.noun == "option" else usage
            )
        return values
