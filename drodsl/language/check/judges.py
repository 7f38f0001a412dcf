"""Predictors, and the functions that compare one with its label."""

from collections.abc import Callable
from dataclasses import dataclass

from drodsl.base.diagnostics import Span
from drodsl.ir import expressions as ex
from drodsl.ir.criteria import Criterion
from drodsl.language.check.indexing import class_count, one_hot
from drodsl.language.check.nodes import Classes, Nodes


@dataclass(frozen=True, eq=False)
class Predictor:
    name: str
    label: ex.Label
    span: Span


@dataclass(frozen=True, eq=False)
class Judge:
    """What a name stands for that is called as `name(guess, y)`."""

    name: str
    # For a label's classes. It may give None while those, or anything else that it needs, await the data.
    criterion: Callable[[Nodes, Classes], Criterion | None]
    parameters = ("guess", "y")
    noun = "a function"


def verdict(
    n: Nodes, judge: Judge, predictor: Predictor, label: ex.Expr, options: tuple[str, ...]
) -> ex.Expr:
    """The potentials are a stand-in until drodsl.language.check.predictors knows which set trains them."""
    own = predictor.label
    if not isinstance(label, ex.Label) or label.table != own.table:
        help = f"write `{judge.name}({predictor.name}, {own.name})`"
        raise n.error("type", f"`{predictor.name}` can be compared only with its label `{own.name}`", help)
    count = class_count(n, label)
    potentials = ex.Decision(shape=(count,), span=n.span, name=predictor.name)
    return n.finish(
        ex.Verdict(
            shape=(),
            span=n.span,
            args=(potentials, one_hot(n, label, count)),
            predictor=predictor.name,
            judge=judge.name,
            options=options,
            criterion=judge.criterion(n, n.ledger.classes[own.table]),
        )
    )
