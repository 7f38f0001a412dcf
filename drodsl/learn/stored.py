"""The data that a fit consists of, and its JSON. docs/reference/fits.md describes the format."""

from __future__ import annotations

import dataclasses
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timezone
from pathlib import PureWindowsPath
from typing import Any

import numpy as np

from drodsl.base.arrays import Floats, plain
from drodsl.base.diagnostics import error
from drodsl.base.files import has_content, write_atomically
from drodsl.ir.entries import Entries
from drodsl.ir.members import Keys
from drodsl.ir.policies import AffineRules
from drodsl.ir.tables import Components
from drodsl.ir.tree_policy import TreePolicy
from drodsl.language.syntax import Tree
from drodsl.language.syntax.tree import Data
from drodsl.learn.schema import Schema
from drodsl.learn.statistics import Statistics
from drodsl.program.solver import Status

FORMAT, VERSION = "drodsl-fit", 1


@dataclass(frozen=True, eq=False)
class StoredFit:
    tree: Tree = field(repr=False)
    params: Mapping[str, Floats]  #: The value of each param.
    schemas: Mapping[str, Schema] = field(repr=False)
    decisions: Mapping[str, Floats]  #: The value of each decision.
    statistics: Statistics = field(repr=False)
    objective: float | None  #: The objective of the solve, which is the promise.
    status: Status = Status.OPTIMAL  #: That of the solve.
    exact: bool = True
    tree_policy: TreePolicy | None = field(default=None, repr=False)
    affine_rules: AffineRules = field(default_factory=dict, repr=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the fit to a path, as JSON."""
        if not self.status.is_solved and has_content(path):
            message = (
                f"{path} was not replaced, since the solve did not finish: the status is `{self.status}`"
            )
            raise error("cannot-write", message, help="to keep these decisions, save them under a new name")
        fields = {
            "format": FORMAT,
            "version": VERSION,
            "name": _last_part(self.tree.source.name),
            "model": _without_folders(self.tree),
            "status": self.status,
            "exact": self.exact,
            "objective": self.objective,
            "params": {name: _numbers(value) for name, value in self.params.items()},
            "tables": {
                name: {
                    "columns": schema.columns,
                    "ranges": schema.ranges,
                    "classes": [
                        each if isinstance(each, str | int | float) else str(each) for each in schema.classes
                    ],
                    **({"fills": schema.fills} if schema.fills else {}),
                    **({"categories": schema.levels} if schema.levels else {}),
                    **({"sets": _sets_as_json(schema.members)} if schema.members else {}),
                    **({"components": _components_as_json(schema.components)} if schema.components else {}),
                }
                for name, schema in self.schemas.items()
            },
            "decisions": {name: _numbers(value) for name, value in self.decisions.items()},
            "statistics": {text: list(map(_numbers, values)) for text, values in self.statistics.items()},
        }
        if policy := self.tree_policy:
            actions = {name: _numbers(values) for name, values in policy.actions.items()}
            fields["tree"] = {"outcomes": _numbers(policy.outcomes), "actions": actions}
        if self.affine_rules:
            fields["rules"] = {name: plain(vars(rule)) for name, rule in self.affine_rules.items()}
        write_atomically(path, json.dumps(fields, indent=1, allow_nan=False) + "\n")


def _numbers(value: Floats) -> Any:
    """JSON has no infinity, so that is text."""
    return np.where(np.isfinite(value), value.astype(object), value.astype(str).astype(object)).tolist()


def _components_as_json(components: Components) -> Any:
    marginals, network = components.marginals, components.network
    return plain(
        {
            **{field.name: getattr(marginals, field.name) for field in dataclasses.fields(marginals)},
            "network": network and dataclasses.asdict(network),
            "constants": components.constants,
        }
    )


def _sets_as_json(members: Mapping[str, Entries]) -> Any:
    """For each place of a set's tuples: its distinct members, and the position among them for each tuple."""
    return {text: [_keys_as_json(keys) for keys in entries.keys] for text, entries in members.items()}


def _keys_as_json(keys: Keys) -> Any:
    own = keys.members
    labels = zip(plain(list(own.labels)), own.texts, strict=True)
    members = [label if isinstance(label, int | float) else text for label, text in labels]
    if own.instants is not None:
        zones = map(timezone, (own.keys - own.instants).tolist())
        members = [day.replace(tzinfo=next(zones)).isoformat() for day in own.keys.tolist()]
    written = {"date_format": own.date_format} if own.date_format else {}
    return {"members": members, "positions": keys.codes.tolist(), **written}


def _last_part(path: str) -> str:
    return PureWindowsPath(path).name  # this splits at both kinds of slash


def _without_folders(tree: Tree) -> str:
    text = tree.source.text
    for statement in reversed(tree.statements):
        if isinstance(statement, Data):
            span, path = statement.path.span, statement.path.text
            text = text[: span.start] + span.text.replace(path, _last_part(path)) + text[span.stop :]
    return text
