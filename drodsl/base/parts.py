"""The parts of a table, which stay where they are while work goes to them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, Concatenate, Generic, NoReturn, ParamSpec, TypeVar

from drodsl.base.diagnostics import DroError, error

P = ParamSpec("P")
T = TypeVar("T")
V = TypeVar("V", covariant=True)


class Parts(ABC, Generic[V]):
    """One value for each part. Work must survive pickle, and must change neither the value nor any state."""

    @abstractmethod
    def map(self, work: Callable[Concatenate[V, P], T], /, *given: P.args, **named: P.kwargs) -> list[T]:
        """One pass. Each part's result, which should be small, in the order of the parts."""

    @abstractmethod
    def derived(self, work: Callable[Concatenate[V, P], T], /, *given: P.args, **named: P.kwargs) -> Parts[T]:
        """Each part's result, kept where the part is for as long as it is referred to.

        The work may wait for the first pass that needs it.
        """

    @abstractmethod
    def at(self, positions: Sequence[int]) -> Parts[V]:
        """The parts at those positions alone."""

    def total(self, work: Callable[Concatenate[V, P], T], /, *given: P.args, **named: P.kwargs) -> T:
        return added(self.map(work, *given, **named))

    def viewed(self, work: Callable[Concatenate[V, P], T], /, *given: P.args, **named: P.kwargs) -> Parts[T]:
        """Like `derived`, but nothing is kept: the work is done again in each pass."""
        return _Viewed(self, partial(_with_rest, work, given, named))


@dataclass(frozen=True, eq=False)
class InMemory(Parts[V]):
    values: Sequence[V]

    def map(self, work: Callable[Concatenate[V, P], T], /, *given: P.args, **named: P.kwargs) -> list[T]:
        return [work(value, *given, **named) for value in self.values]

    def derived(self, work: Callable[Concatenate[V, P], T], /, *given: P.args, **named: P.kwargs) -> Parts[T]:
        return InMemory(self.map(work, *given, **named))

    def at(self, positions: Sequence[int]) -> Parts[V]:
        return InMemory([self.values[k] for k in positions])


@dataclass(frozen=True, eq=False)
class _Viewed(Parts[V]):
    source: Parts[Any]
    view: Callable[[Any], V]

    def map(self, work: Callable[Concatenate[V, P], T], /, *given: P.args, **named: P.kwargs) -> list[T]:
        return self.source.map(_through, self.view, work, given, named)

    def derived(self, work: Callable[Concatenate[V, P], T], /, *given: P.args, **named: P.kwargs) -> Parts[T]:
        return self.source.derived(_through, self.view, work, given, named)

    def at(self, positions: Sequence[int]) -> Parts[V]:
        return _Viewed(self.source.at(positions), self.view)

    def total(self, work: Callable[Concatenate[V, P], T], /, *given: P.args, **named: P.kwargs) -> T:
        return self.source.total(_through, self.view, work, given, named)


def _with_rest(work: Callable[..., T], given: tuple[Any, ...], named: dict[str, Any], value: Any) -> T:
    return work(value, *given, **named)


def _through(value: Any, view: Callable[[Any], Any], work: Callable[..., T], given: Any, named: Any) -> T:
    return work(view(value), *given, **named)


class LeftBehind(Parts[Any]):
    """What parts on a cluster become in a pickle."""

    def map(self, *_: object, **__: object) -> NoReturn:
        message = "this is a copy, and the table's rows stayed on the cluster"
        raise error("cluster", message, help="compile the model with the table again")

    derived = at = map


def changed() -> DroError:
    message = "a part of the table was read again after its worker was lost, and its rows had changed"
    return error("cluster", message, help="write the table to Parquet files, and leave them as they are")


def added(results: Iterable[T]) -> T:
    """Their sum, in which tuples are added entry by entry."""
    return reduce(_plus, results)


def _plus(one: Any, other: Any) -> Any:
    return tuple(map(_plus, one, other)) if isinstance(one, tuple) else one + other
