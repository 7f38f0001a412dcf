"""Members as the checker handles them: one for each row of a loop, or a single one."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from drodsl.base.diagnostics import Span, error, suggest
from drodsl.base.phrases import shown
from drodsl.ir import shapes
from drodsl.ir.expressions import Expr
from drodsl.ir.index_sets import IndexSet, Loop
from drodsl.ir.members import Keys
from drodsl.language.check.matching import loop_of, own_shape
from drodsl.language.check.nodes import Nodes, constant_of


@dataclass(frozen=True, eq=False)
class Member:
    keys: Keys | None  # None while it awaits the data
    loop: Loop | None = None
    home: IndexSet | None = None  # the set that it runs over
    place: int = 0  # in that set's tuples

    def within(self, loop: Loop | None) -> Member:
        """For each row of a loop inside its own."""
        if loop is self.loop or loop is None:
            return self
        rows = loop.rows_in(self.loop)
        return replace(
            self, keys=None if self.keys is None or rows is None else self.keys.take(rows), loop=loop
        )

    def number(self, n: Nodes) -> Expr:
        """The members that are numbers, as a value."""
        loop = (self.loop,) if self.loop else ()
        if self.keys is None:
            return n.labelled(n.unknown(tuple(each.length for each in loop)), loop)
        if (numbers := self.keys.members.numbers) is None:
            example = shown(self.keys.text(0))
            help = "use it as an index, or in a condition; `prev` and `next` step through a set"
            raise n.error("type", f"the member {example} is not a number", help)
        values = numbers[self.keys.codes]
        return n.labelled(n.constant(values if loop else values[0]), loop)


Index: TypeAlias = tuple[Member, ...]  # what an index stands for: a member for each place of a tuple


def member_of(value: Expr, what: str, span: Span) -> Member:
    """A number as a member."""
    constant = constant_of(value, what, span)
    if own_shape(value):
        message = f"{what} must be a single member or number, not {shapes.describe(own_shape(value))}"
        raise error("shape", message, span, help="pick one entry, as in `capacity[p]`")
    keys = None if constant.value is None else Keys.of(np.ravel(constant.value))
    return Member(keys, next(iter(loop_of(value)), None))


def nearest(text: str, among: IndexSet, place: int = 0) -> str:
    """Help for a key that a set lacks."""
    keys = among.keys[place]
    codes = np.unique(keys.codes)
    if keys.members.keys.dtype != object and codes.size:
        return f"`{among.name}` runs from {keys.members.texts[codes[0]]} to {keys.members.texts[codes[-1]]}"
    return suggest(text, keys.members.texts[codes[:20_000]], "members")
