"""Names and indices: gathers families into Pyomo components."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import count, product
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pyomo.core import ConcreteModel, Constraint, Var

from drodsl.base.arrays import Ints
from drodsl.base.diagnostics import error
from drodsl.program.grouping import disjoint_groups

Objects: TypeAlias = NDArray[Any]

_CLASH = "if it is the model's decision, pass it in `variables`; otherwise attach to a new `Block()`"


@dataclass(frozen=True, eq=False)
class Family:
    """An array of that shape, once, or once for each of the sources."""

    name: str
    shape: tuple[int, ...]
    sources: Ints | None
    is_users: bool = False


def objects(items: Iterable[Any]) -> Objects:
    """np.array would look inside Pyomo's objects."""
    return np.fromiter(items, dtype=object)


class Components:
    """Adds components to a model. The user's names are set aside first, so internal ones give way."""

    def __init__(self, model: Any, user_names: Iterable[str], reserved: Sequence[str] = ()) -> None:
        """`reserved` are names that even the user's give way to. Refuses a name that the model has in use."""
        self._model = model
        blank = ConcreteModel()
        for name in ("_repn", *reserved):  # Pyomo's MPS writer keeps its own notes under the first
            setattr(blank, name, None)
        self._taken = set(user_names)
        self._set_aside: dict[str, str] = {}
        for name in sorted(self._taken):
            spelling = name
            while hasattr(blank, spelling) or (spelling != name and spelling in self._taken):
                spelling += "_"
            self._set_aside[name] = spelling
            self._taken.add(spelling)
        for name in (*reserved, *self._set_aside.values()):
            if hasattr(model, name):
                remedy = "attach to a new `Block()`" if name in reserved else _CLASH
                raise error("attach", f"`{model.name}` already has something named `{name}`", help=remedy)
        self._taken.update(dir(blank), dir(model))

    def add(self, name: str, component: Any, is_users: bool = False) -> Any:
        if is_users and name in self._set_aside:
            free = self._set_aside.pop(name)
        else:
            spellings = (name if k == 1 else f"{name}_{k}" for k in count(1))
            free = next(spelling for spelling in spellings if spelling not in self._taken)
        self._taken.add(free)
        self._model.add_component(free, component)
        return component

    def variables(self, families: Sequence[Family]) -> list[Objects]:
        """Each family's variables, flat, sample by sample."""
        indexed = self._indexed(families, Var)
        return [objects(map(component.__getitem__, keys)) for component, keys in indexed]

    def constraints(self, families: Sequence[Family], relations: Sequence[Sequence[Any]]) -> list[Objects]:
        made = []
        for (component, keys), expressions in zip(
            self._indexed(_end_to_end(families), Constraint), relations, strict=True
        ):
            for key, expression in zip(keys, expressions, strict=True):
                component[key] = expression
            made.append(objects(map(component.__getitem__, keys)))
        return made

    def _indexed(self, families: Sequence[Family], kind: Callable[..., Any]) -> list[tuple[Any, list[Any]]]:
        """Each family's component and its keys there."""
        indexed: dict[int, tuple[Any, list[Any]]] = {}
        for group in _groups(families):
            first = families[group[0]]
            axes = [range(length) for length in first.shape]
            samples = [_sample_axis(families[k]) for k in group]
            union = [] if first.sources is None else [sorted(i for (axis,) in samples for i in axis)]
            component = self.add(first.name, kind(*union, *axes), first.is_users)
            for k, own in zip(group, samples, strict=True):
                whole = [*own, *axes]
                keys = list(product(*whole)) if len(whole) > 1 else list(whole[0]) if whole else [None]
                indexed[k] = component, keys
        return [indexed[k] for k in range(len(families))]


def _end_to_end(families: Sequence[Family]) -> list[Family]:
    """The links of a user's chain, such as 0 <= w <= 1, share one name and are numbered through."""
    links = Counter(family.name for family in families if family.is_users and family.sources is None)
    numbered, used = list(families), Counter[str]()
    for k, family in enumerate(families):
        if family.is_users and family.sources is None and links[family.name] > 1:
            size = math.prod(family.shape)
            numbered[k] = Family(family.name, (), used[family.name] + np.arange(size), True)
            used[family.name] += size
    return numbered


def _sample_axis(family: Family) -> list[Sequence[int]]:
    if family.sources is None:
        return []
    repeats = np.bincount(family.sources).max(initial=0) > 1
    return [range(family.sources.size) if repeats else family.sources.tolist()]


def _groups(families: Sequence[Family]) -> list[list[int]]:
    """Per-sample families of one name and shape go together, unless they have a source in common."""
    return disjoint_groups(
        (k, set()) if f.sources is None else ((f.name, f.shape, f.is_users), set(_sample_axis(f)[0]))
        for k, f in enumerate(families)
    )
