"""Names and indices: gathers families into Pyomo components."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import count
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pyomo.core import ConcreteModel, Constraint, Var

from drodsl.base.diagnostics import error
from drodsl.program.grouping import disjoint_groups
from drodsl.program.pyomo.naming import Family, Key

Objects: TypeAlias = NDArray[Any]

_CLASH = "if it is the model's decision, pass it in `variables`; otherwise attach to a new `Block()`"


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
            first, own = families[group[0]], [families[k].keys() for k in group]
            if first.members is not None:
                axes: list[Iterable[Any]] = [[_index(key) for keys in own for key in keys]]
            else:
                axes = [range(length) for length in first.shape]
                if first.sources is not None:
                    axes.insert(0, sorted(sample for k in group for sample in families[k].samples))
            component = self.add(first.name, kind(*axes), first.is_users)
            for k, keys in zip(group, own, strict=True):
                indexed[k] = component, list(map(_index, keys))
        return [indexed[k] for k in range(len(families))]


def _index(key: Key) -> Any:
    """A key as Pyomo spells it."""
    return key if len(key) > 1 else key[0] if key else None


def _end_to_end(families: Sequence[Family]) -> list[Family]:
    """The links of a user's chain, such as 0 <= w <= 1, share one name.

    Over sets, the link's number comes before each key. Otherwise their entries are numbered through.
    """
    chains: dict[str, list[int]] = {}
    for k, family in enumerate(families):
        if family.is_users and family.sources is None:
            chains.setdefault(family.name, []).append(k)
    numbered = list(families)
    for name, links in chains.items():
        widths, used = {_width(families[k]) for k in links}, 0
        for number, k in enumerate(links if len(links) > 1 else ()):
            if len(widths) == 1 and families[k].members is not None:
                numbered[k] = replace(families[k], sources=np.array([number]))
            else:
                numbered[k] = Family(name, (), used + np.arange(families[k].size), True)
                used += families[k].size
    return numbered


def _width(family: Family) -> int:
    """The number of members in each key."""
    return len(family.members[0]) if family.members else 0


def _groups(families: Sequence[Family]) -> list[list[int]]:
    """Per-sample families of one name and shape go together, unless they have a source in common."""
    return disjoint_groups(
        (k, set()) if f.sources is None else ((f.name, _width(f) or f.shape, f.is_users), set(f.samples))
        for k, f in enumerate(families)
    )
