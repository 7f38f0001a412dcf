"""Matches what a user passes to `attach` with the entries of the model's decisions."""

import math
from collections.abc import Mapping, Sequence
from itertools import product
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pyomo.environ as pyo
from pyomo.core.base.block import BlockData
from pyomo.core.base.indexed_component import IndexedComponent
from pyomo.core.base.indexed_component_slice import IndexedComponent_slice
from pyomo.core.expr import identify_variables, polynomial_degree

from drodsl.api.naming import members_of
from drodsl.base.diagnostics import Diagnostic, DroError, error, suggest
from drodsl.base.phrases import counted, shown
from drodsl.ir.labels import decision_labels
from drodsl.ir.members import key_of
from drodsl.ir.model import Model, Variable
from drodsl.program.pyomo.naming import Key


def require_block(block: Any) -> None:
    if isinstance(block, pyo.Block) and block.is_indexed():
        message = f"`{block.name}` is an indexed block"
        raise error("attach", message, help=f"attach to one of its members, as `{block.name}[key]`")
    if not isinstance(block, BlockData):
        raise error("attach", f"`attach` takes a Pyomo model or block, not {type(block).__name__}")
    if not block.parent_component().is_constructed():
        if isinstance(block, pyo.AbstractModel) or block.parent_block() is not None:
            help = "attach to the model that `create_instance` returns, or in the rule of a block"
            raise error("attach", "the Pyomo model is abstract", help=help)
        block.construct()  # a `Block()` that is in no model yet


def given_entries(model: Model, block: Any, variables: object) -> dict[str, list[Any]]:
    """For each decision that is passed, the Pyomo object or the number that stands for each entry."""
    if not isinstance(variables, Mapping):
        message = f"`variables` maps the names of decisions to Pyomo's, and is not {type(variables).__name__}"
        raise error("attach", message, help='write variables={"x": model.x}')
    declared = {variable.name: variable for variable in model.variables if not variable.hidden}
    later = {variable.name for variable in model.second_stage.variables} if model.second_stage else ()
    given = {}
    faults: list[Diagnostic] = []
    for name, passed in variables.items():
        try:
            if name in later:
                message = f"`{name}` is a recourse decision, which has another value in each outcome"
                raise error("attach", message, help="pass only what is declared with `var`")
            if name not in declared:
                help = suggest(str(name), declared, "decisions")
                raise error("unknown-name", f"the model has no decision {shown(name)}", help=help)
            entries = _entries(model, declared[name], passed)
            given[name] = [_checked(name, entry, block) for entry in entries]
        except DroError as fault:
            faults += fault.diagnostics
    if faults:
        raise DroError(*faults)
    return given


def _entries(model: Model, variable: Variable, passed: Any) -> list[Any]:
    name, dims = variable.name, variable.dims
    if isinstance(passed, IndexedComponent_slice):
        passed = pyo.Reference(passed)
    if isinstance(passed, IndexedComponent) and not passed.is_constructed():
        raise error("attach", f"`{name}` was given a component that is in no model yet")
    if isinstance(passed, IndexedComponent) and passed.is_indexed():
        keys = list(passed.index_set() if passed.index_set().isfinite() else passed)
    elif isinstance(passed, Mapping | pd.Series):
        keys = list(passed.keys())
    elif members_of(variable.axes, dims) is not None:
        message = f"`{name}` runs over a set, so it is matched by key, and what was passed for it has no keys"
        raise error("attach", message, help="pass an indexed Var, or a dictionary")
    else:
        return _by_position(variable, passed)
    if not dims:
        raise error("attach", f"`{name}` is one number, but what was passed for it has an index")
    return [_entry(name, passed, keys[k]) for k in _matches(model, variable, keys)]


def _by_position(variable: Variable, passed: Any) -> list[Any]:
    def flat(item: Any, dims: Sequence[int]) -> list[Any]:
        is_sequence = isinstance(item, list | tuple) or (isinstance(item, np.ndarray) and item.ndim > 0)
        if is_sequence != bool(dims) or (dims and len(item) != dims[0]):
            shape = f"has the shape {list(variable.dims)}" if variable.dims else "is one number"
            raise error("attach", f"`{variable.name}` {shape}, and what was passed for it does not fit")
        return [entry for part in item for entry in flat(part, dims[1:])] if dims else [item]

    return flat(passed, variable.dims)


def _matches(model: Model, variable: Variable, keys: Sequence[Any]) -> list[int]:
    """For each entry of the decision, the position of its key among the user's."""
    name, theirs = variable.name, [key if isinstance(key, tuple) else (key,) for key in keys]
    members = members_of(variable.axes, variable.dims)
    ours = _positions(model, variable, theirs) if members is None else members
    places: dict[Key, int] = {}
    for position, key in enumerate(theirs):
        if (first := places.setdefault(tuple(map(key_of, key)), position)) != position:
            both = f"{_text(theirs[first])} and {_text(key)}"
            raise error("attach", f"`{name}` was given both {both}, which are the same key")
    wanted = {tuple(map(key_of, key)): key for key in ours}
    missing = [key for folded, key in wanted.items() if folded not in places]
    if extra := [theirs[position] for folded, position in places.items() if folded not in wanted]:
        help = suggest(_spelt(extra[0]), map(_spelt, missing), "missing indices")
        if not missing:
            help = "pass a dictionary with only the entries that the model has"
        elif members is None and not any(isinstance(part, str) for part in extra[0]):
            help = f"its indices run from {_text(ours[0])} to {_text(ours[-1])}; a list goes by position"
        raise error("attach", f"`{name}` has no index {_first_of(extra)}", help=help)
    if missing:
        help = "a dictionary may give a number for an entry that has no variable"
        raise error(
            "attach", f"for `{name}`, nothing was passed for the index {_first_of(missing)}", help=help
        )
    return [places[folded] for folded in wanted]


def _positions(model: Model, variable: Variable, theirs: Sequence[Key]) -> list[Key]:
    """The keys of an array. An axis that the model pairs with columns of its data may go by their names."""
    axes: list[Sequence[object]] = []
    for k, labels in enumerate(decision_labels(model)[variable.name]):
        is_named = any(isinstance(key[k], str) for key in theirs if len(key) > k)
        axes.append(labels if labels and is_named else range(variable.dims[k]))
    return list(product(*axes))


def _first_of(keys: Sequence[Key]) -> str:
    return _text(keys[0]) + f" (and {counted(len(keys) - 1, 'other')})" * (len(keys) > 1)


def _spelt(key: Key) -> str:
    return ", ".join(map(str, key))


def _text(key: Key) -> str:
    return shown(_spelt(key))


def _entry(name: str, passed: Any, key: Any) -> Any:
    try:
        return passed[key]
    except (KeyError, ValueError):
        raise error("attach", f"what was passed for `{name}` has no value at {shown(key)}") from None


def _checked(name: str, entry: Any, block: Any) -> Any:
    if isinstance(entry, Real):
        if not math.isfinite(entry):
            raise error("attach", f"`{name}` was given {entry}, which is not finite")
        return float(entry)
    if not (hasattr(entry, "is_numeric_type") and entry.is_numeric_type()):
        message = f"`{name}` was given {type(entry).__name__}"
        raise error("attach", message, help="pass a Var, a Param, a number or a linear expression")
    if polynomial_degree(entry) not in (0, 1):
        message = f"`{name}` was given {shown(entry)}, which is not linear"
        raise error("attach", message, help="pass a new variable, and tie it to that in a constraint")
    for variable in identify_variables(entry):
        if isinstance(block.model(), pyo.ConcreteModel) and variable.model() is not block.model():
            raise error("attach", f"`{name}` was given `{variable.name}`, which belongs to another model")
    return entry
