"""Opens a saved fit, which runs no code. `stored.py` writes it."""

from __future__ import annotations

import json
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from drodsl.base import limits
from drodsl.base.arrays import Floats
from drodsl.base.diagnostics import DroError, Source, error
from drodsl.data.samples import Level
from drodsl.ir.entries import Entries
from drodsl.ir.expressions import Random
from drodsl.ir.marginals import Marginals, Network, improper
from drodsl.ir.members import Keys
from drodsl.ir.policies import AffineRule, declared_columns, ruled
from drodsl.ir.stages import stays_at_samples
from drodsl.ir.tables import Components
from drodsl.ir.tree_policy import TreePolicy
from drodsl.language.syntax import parse
from drodsl.learn.fit import Fit
from drodsl.learn.schema import Schema
from drodsl.learn.stored import FORMAT, VERSION
from drodsl.program.solver import Status
from drodsl.verify.sight import looks_ahead


def _components_of(fields: dict[str, Any]) -> Components:
    names, arcs = tuple(map(str, fields["names"])), fields["network"]
    owners, values, chances = (
        np.array(fields["owners"], np.intp),
        _array(fields["values"]),
        _array(fields["probabilities"]),
    )
    is_whole = owners.shape == values.shape == chances.shape and np.array_equal(
        np.unique(owners), range(len(names))
    )
    _require(is_whole and not any(improper(owners, chances)), "its components have no distributions")
    network = None
    if arcs is not None:
        ends = np.array([arcs["tails"], arcs["heads"]], np.intp)
        _require(
            ends.shape == (2, len(names)) and np.isin(ends, range(len(arcs["nodes"]))).all(),
            "its arcs are no network",
        )
        network = Network(tuple(map(str, arcs["nodes"])), ends[0], ends[1], bool(arcs["is_directed"]))
    constants = {name: _array(value) for name, value in fields["constants"].items()}
    return Components(Marginals.of(names, owners, values, chances), network, constants)


def _members_of(table: str, places: list[dict[str, Any]]) -> Entries:
    keys = []
    for place in places:
        labels, positions = place["members"], np.array(place["positions"], np.intp)
        is_plain = isinstance(labels, list) and all(isinstance(label, str | int | float) for label in labels)
        _require(is_plain and positions.ndim == 1, "the members of a set are not a list of texts or numbers")
        _require(
            ((positions >= 0) & (positions < len(labels))).all(), "a set has members that are not listed"
        )
        listed, date_format = Keys.of(labels, sort=False, origin=table), place.get("date_format", "")
        parts = re.findall("%(.?)", date_format)
        _require(len(parts) == len({*parts} & {*"YmdbBaAHIMSfp"}), "a format of dates is not valid")
        keys.append(Keys(replace(listed.members, date_format=date_format), listed.codes[positions]))
    _require(len({len(each.codes) for each in keys}) == 1, "the tuples of a set differ in length")
    return Entries(table, tuple(keys))


def _tree_policy_of(fields: dict[str, Any]) -> TreePolicy:
    actions = {name: _array(values) for name, values in fields["actions"].items()}
    policy = TreePolicy(_array(fields["outcomes"]), actions)
    _require(
        all(np.isfinite(a).all() for a in (policy.outcomes, *actions.values())), "its tree is not finite"
    )
    return policy


def _require_whole_tree(fit: Fit) -> None:
    later, policy = fit.model.second_stage, fit.tree_policy
    if later is None or policy is None:
        sees = (
            later
            and stays_at_samples(fit.model)
            and any(v.sight and not v.is_affine for v in later.variables)
        )
        _require(policy is None and not sees, "its tree does not belong to its model")
        return
    spec, paths = fit.model.tables[later.table], len(policy.outcomes)
    width = sum(len(fit.schemas[later.table].columns[each.name]) for each in (*spec.random, *spec.given))
    shapes = {v.name: (*v.shape, paths) for v in later.variables if not v.is_affine}
    fits = shapes == {name: values.shape for name, values in policy.actions.items()}
    _require(fits and policy.outcomes.shape == (paths, width + 1), "its tree has the wrong shape")


def _rule_of(fields: dict[str, Any]) -> AffineRule:
    pairs = np.array(fields["pairs"], np.intp).reshape(2, -1)
    return AffineRule(_array(fields["intercept"]), pairs, _array(fields["coefficients"]))


def _require_whole_rules(fit: Fit) -> None:
    decisions = ruled(fit.model)
    _require(fit.affine_rules.keys() == {v.name for v in decisions}, "its rules do not belong to its model")
    for decision in decisions:
        rule, columns = fit.affine_rules[decision.name], declared_columns(fit.model)
        width = sum(own.size for value, own in columns.items() if isinstance(value, Random))
        ends = np.array([[rule.intercept.size], [sum(own.size for own in columns.values())]])
        fits = rule.intercept.shape == decision.dims and rule.coefficients.shape == rule.pairs[0].shape
        fits = fits and bool(((rule.pairs >= 0) & (rule.pairs < ends)).all())
        is_finite = np.isfinite(rule.intercept).all() and np.isfinite(rule.coefficients).all()
        _require(
            fits and is_finite, f"the rule of `{decision.name}` is not made of the numbers that it needs"
        )
        _require(not looks_ahead(decision, rule, width), f"`{decision.name}` uses what it cannot see")


def _array(value: Any) -> Floats:
    return np.array(value, dtype=float)


def load_fit(path: str | os.PathLike[str]) -> Fit:
    """The :class:`~.Fit` that :meth:`Result.save` or `drodsl solve --save` wrote to this path."""
    advice = "write one with `drodsl solve MODEL --save FILE`"
    try:
        with Path(path).open("rb") as stream:
            content = stream.read(limits.FIT_BYTES + 1)
    except (OSError, ValueError) as cause:
        raise error("file", f"cannot read {path}: {getattr(cause, 'strerror', None) or cause}") from None
    if len(content) > limits.FIT_BYTES:
        raise error("limit", f"{path} has more than the {limits.FIT_BYTES:,} bytes that a saved fit may have")
    try:
        fields = json.loads(content)
    except (ValueError, RecursionError):
        raise error("bad-fit", f"{path} is not a saved fit: it is not valid JSON", help=advice) from None
    if not isinstance(fields, dict) or fields.get("format") != FORMAT:
        raise error("bad-fit", f"{path} is not a saved fit", help=advice)
    if isinstance(version := fields.get("version"), int) and version > VERSION:
        message = f"{path} has format version {version}, and this release reads up to version {VERSION}"
        raise error("fit-version", message, help="upgrade drodsl")
    try:
        return _from_fields(fields)
    except DroError as refused:
        damage = error("bad-fit", f"{path} is damaged: its model does not check", help=advice)
        raise DroError(*damage.diagnostics, *refused.diagnostics) from None
    except KeyError as key:
        raise error("bad-fit", f"{path} is damaged: it lacks {key}", help=advice) from None
    except (TypeError, ValueError, AttributeError, OverflowError) as cause:
        raise error("bad-fit", f"{path} is damaged: {cause}", help=advice) from None


def _require(holds: object, claim: str) -> None:
    if not holds:
        raise ValueError(claim)


def _from_fields(fields: dict[str, Any]) -> Fit:
    _require(fields["version"] == VERSION, "its version is unknown")
    _require(isinstance(fields["model"], str), "its model is not text")
    schemas = {
        name: Schema(
            {key: tuple(map(str, columns)) for key, columns in table["columns"].items()},
            {key: (float(low), float(high)) for key, (low, high) in table["ranges"].items()},
            tuple(table["classes"]),
            _components_of(table["components"]) if "components" in table else None,
            {key: {c: float(v) for c, v in fills.items()} for key, fills in table.get("fills", {}).items()},
            {text: _members_of(name, places) for text, places in table.get("sets", {}).items()},
            {
                key: tuple(Level(str(column), str(category)) for column, category in levels)
                for key, levels in table.get("categories", {}).items()
            },
        )
        for name, table in fields["tables"].items()
    }
    fit = Fit(
        parse(Source(str(fields["name"]), fields["model"])),
        {name: _array(value) for name, value in fields["params"].items()},
        schemas,
        {name: _array(value) for name, value in fields["decisions"].items()},
        {text: list(map(_array, values)) for text, values in fields["statistics"].items()},
        None if fields["objective"] is None else float(fields["objective"]),
        Status(fields["status"]),
        bool(fields["exact"]),
        _tree_policy_of(fields["tree"]) if "tree" in fields else None,
        {name: _rule_of(rule) for name, rule in fields.get("rules", {}).items()},
    )
    for name, spec in fit.model.tables.items():
        if spec.random or spec.given or spec.label:
            classes = schemas[name].classes
            is_plain = all(isinstance(each, str | int | float) for each in classes)
            _require(
                is_plain and len(set(classes)) == len(classes), f"the classes of `{name}` are not distinct"
            )
            for key, columns in schemas[name].columns.items() if spec.options.fills_cells else ():
                fills = [schemas[name].fills[key][column] for column in columns]
                _require(np.isfinite(fills).all(), f"the fills of `{key}` are not finite")
            for key in (each.name for each in (*spec.random, *spec.given) if each.is_onehot):
                own, entries = schemas[name], tuple(map(str, schemas[name].levels[key]))
                is_whole = entries == own.columns[key] == tuple(own.fills[key])
                _require(is_whole, f"the categories of `{key}` are not its entries")
    _require(schemas.keys() <= fit.model.tables.keys(), "it has a table that its model lacks")
    for variable in fit.model.variables:
        if not variable.hidden:
            value = fit.decisions[variable.name]
            # A long table that was not saved leaves sizes open, and they are then text.
            sizes = zip(value.shape, variable.shape, strict=True)
            fits = (
                all(isinstance(own, str) or size == own for size, own in sizes) and np.isfinite(value).all()
            )
            _require(fits, f"`{variable.name}` is not made of finite numbers in the shape {variable.shape}")
    _require_whole_tree(fit)
    _require_whole_rules(fit)
    return fit
