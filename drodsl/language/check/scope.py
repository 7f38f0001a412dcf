"""What names stand for."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

import numpy as np

from drodsl.base.arrays import Bools
from drodsl.base.diagnostics import DroError, Span, error, suggest
from drodsl.base.phrases import listed
from drodsl.ir.atoms import plugged_in
from drodsl.ir.expressions import Expr, Measure
from drodsl.ir.index_sets import IndexSet, Loop
from drodsl.language.check.functions import of_atom
from drodsl.language.check.judges import Judge
from drodsl.language.check.matching import loop_of
from drodsl.language.check.members import Index
from drodsl.language.check.nodes import Ledger, Nodes
from drodsl.language.syntax import tree

KINDS = {
    "param": "a param",
    "set": "a set",
    "data": "a table",
    "random": "a random value",
    "given": "a given value",
    "label": "a label",
    "weight": "the samples' weights",
    "var": "a decision",
    "recourse": "a recourse decision",
    "predictor": "a predictor",
    "let": "an expression",
    "loss": "a loss",
    "metric": "a metric",
    "norm": "a norm",
    "support": "a support",
    "polytope": "a polytope",
    "ambiguity": "an ambiguity set",
}
_ELSEWHERE = {  # names from other languages
    "range": "write a range with both its ends, as in `1..T`",
    "softmax": "`-log(softmax(s)[y])` is `cross_entropy(s, y)`, and a fit then predicts the probabilities",
    "sigmoid": "`-log(sigmoid(z))` is `logloss(z)`, and a fit then predicts the probabilities",
    "card": "the size of a set is `len(S)`",
    "logistic": "the logistic loss of a margin z is `logloss(z)`, and `log(1 + exp(z))` is `logloss(-z)`",
}
_FAILED = object()
_LOOK_UPS = 3  # each scans the installed packages, and a model with this many unknown names has failed anyway


@dataclass(frozen=True)
class Scope:
    """The first `horizon` declarations, and the parameters of the function being put in."""

    horizon: int
    parameters: Mapping[str, Expr | Index] = field(default_factory=dict)  # with the indices that are bound
    loop: Loop | None = None

    @property
    def count(self) -> int | None:
        """The number of rows, or None while it awaits the data."""
        return 1 if self.loop is None else None if self.loop.rows is None else len(self.loop.rows)

    def restricted(self, keep: Bools | None, text: str) -> Scope:
        if keep is not None and keep.all():
            return self
        return replace(self, loop=Loop(text, self.loop, None if keep is None else np.flatnonzero(keep)))

    def uses(self, node: tree.Node) -> list[Expr | Index]:
        """The parameters and indices that the node mentions."""
        names = (
            part.text for part in (node.walk() if self.parameters else ()) if isinstance(part, tree.Name)
        )
        return [self.parameters[name] for name in names if name in self.parameters]

    def is_varying(self, node: tree.Node) -> bool:
        """Whether the node may differ between the rows."""
        return any(bound[0].loop if isinstance(bound, tuple) else loop_of(bound) for bound in self.uses(node))

    def where(self, row: int) -> str:
        """The indices of a row, for messages."""
        said = []
        for name, bound in self.parameters.items():
            keys = [member.within(self.loop).keys for member in bound] if isinstance(bound, tuple) else []
            if texts := [own.text(row) for own in keys if own]:
                said.append(f"{name} = {', '.join(texts)}")
        return f"where {listed(said)}" if said else ""


@dataclass(frozen=True, eq=False)
class Function:
    """A declared loss or norm, which is put in wherever it is called."""

    name: str
    parameters: tuple[str, ...]
    body: tree.Node
    horizon: int
    is_norm: bool


class _Entry(NamedTuple):
    position: int
    declaration: tree.Declaration
    meaning: object


@dataclass
class Names:
    declarations: list[tree.Declaration]  # all of the model's, to tell a name used too early
    predefined: Mapping[str, object]
    mentions: dict[str, set[tree.Name]] = field(default_factory=dict)  # of each declared name
    _entries: dict[str, _Entry] = field(default_factory=dict)
    _missing: set[str] = field(default_factory=set)  # each is reported once

    @property
    def scope(self) -> Scope:
        return Scope(len(self._entries))

    def require_new(self, name: tree.Word) -> None:
        if name.text in self._entries:
            raise twice(name, self._entries[name.text].declaration.span)

    def declare(self, declaration: tree.Declaration, meaning: object = _FAILED) -> None:
        """Records a name. Without a meaning its declaration has failed, and each use fails in silence."""
        self._entries[declaration.name.text] = _Entry(len(self._entries), declaration, meaning)

    def find(self, name: tree.Name, scope: Scope, nearby: Iterable[str] = ()) -> object:
        """`nearby` adds to the names that an error may suggest."""
        if name.text in scope.parameters:
            return scope.parameters[name.text]
        entry = self._entries.get(name.text)
        if entry is not None and entry.position < scope.horizon:
            if entry.meaning is _FAILED:
                raise DroError
            self.mentions.setdefault(name.text, set()).add(name)
            return entry.meaning
        if name.text in self.predefined:
            return self.predefined[name.text]
        if name.text in self._missing:
            raise DroError
        if len(self._missing) < _LOOK_UPS and (atom := plugged_in(name.text)):
            return of_atom(name.text, atom)
        self._missing.add(name.text)
        raise self._unknown(name, scope, nearby)

    def _unknown(self, name: tree.Name, scope: Scope, nearby: Iterable[str]) -> DroError:
        if name.text.casefold() == "nan":
            return error("value", "nan is not a number that a model can use", name.span, help="give a number")
        later = next((each for each in self.declarations if each.name.text == name.text), None)
        if later is None and name.text in _ELSEWHERE:
            return error("name", f"unknown name `{name.text}`", name.span, help=_ELSEWHERE[name.text])
        if later is None:
            own = [*list(self._entries)[: scope.horizon][-2000:], *scope.parameters, *nearby]
            guesses = [suggest(name.text, known) for known in (own, self.predefined)]
            help = next(
                (guess for guess in guesses if guess.startswith("did you mean")),
                "declare it above this line, with `param`, `var`, `random` or `let`",
            )
            return error("name", f"unknown name `{name.text}`", name.span, help=help)
        if later.keyword.text == "report":
            help = "name the expression with `let`, and use that in both places"
            return error("name", f"`{name.text}` is a report, which nothing can use", name.span, help=help)
        if later.span.source is name.span.source and later.span.start <= name.span.start < later.span.stop:
            help = "a declaration can use only the names above it"
            return error("name", f"`{name.text}` is used in its own declaration", name.span, help=help)
        help = f"move line {later.span.line} above this one"
        return error("name", f"`{name.text}` is used before it is declared", name.span, help=help)

    def misuse(self, name: tree.Name, scope: Scope, wanted: str, help: str) -> DroError:
        entry = self._entries.get(name.text)
        if name.text in scope.parameters:
            kind = "an index" if isinstance(scope.parameters[name.text], tuple) else "a parameter"
        elif entry is not None and entry.position < scope.horizon:
            kind = KINDS[entry.declaration.keyword.text]
        elif isinstance(meaning := self.predefined.get(name.text), Judge):
            kind = meaning.noun
        elif isinstance(meaning, Measure):
            kind = "a measure"
        else:
            kind = "a number" if name.text == "inf" else "a function"
        return error("type", f"`{name.text}` is {kind}, not {wanted}", name.span, help=help)


class Typing(Protocol):
    """What the constructs that read their own parts need of the `Typer` that calls them."""

    names: Names
    ledger: Ledger

    def at(self, span: Span) -> Nodes: ...

    def value(self, node: tree.Node, scope: Scope) -> Expr: ...

    def values(self, nodes: tuple[tree.Node, ...], scope: Scope) -> list[Expr]: ...

    def sides(self, nodes: tuple[tree.Node, ...], scope: Scope) -> list[Expr]: ...

    def is_set(self, node: tree.Node, scope: Scope) -> bool: ...

    def index_set(self, node: tree.Node, scope: Scope, names: Sequence[str] = ()) -> IndexSet: ...

    def record(self, node: tree.Node, meaning: object) -> None: ...


def twice(name: tree.Word, first: Span) -> DroError:
    message = f"the name `{name.text}` is already taken"
    return error("duplicate", message, name.span, f"first used on line {first.line}", "rename one of them")
