"""Compiles the model again with its params slightly changed, to see which numbers follow which param."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from drodsl.base.diagnostics import DroError
from drodsl.compile.assemble import Compiled
from drodsl.display.explain.constants import paired
from drodsl.ir.model import Model
from drodsl.program.affine import Affine
from drodsl.program.program import Program

_STEP = 1e-6
_COMPILATIONS = 12  # after these, the params still in doubt are written as numbers


@dataclass(frozen=True)
class Subject:
    """What is explained."""

    model: Model  # as written, before any restating
    compiled: Compiled
    reductions: Mapping[str, str]
    exact: bool
    notes: tuple[str, ...]  # on the program
    with_params: Callable[[Mapping[str, object]], Subject]

    @property
    def program(self) -> Program:
        return self.compiled.scaled.original


def nudged(subject: Subject) -> Subject:
    """With as many params changed as leave the program's form alone: not a size, say, nor an order."""
    values = {
        name: value * (1 + _STEP * math.log(math.pi + k))
        for k, (name, value) in enumerate(subject.model.params.items())
        if value is not None and np.isfinite(value).any() and value.any()
    }
    best, taken, pending = subject, list[str](), [list(values)] if values else []
    for _ in range(_COMPILATIONS):
        if not pending:
            break
        names = pending.pop(0)
        try:
            twin = subject.with_params({name: values[name] for name in taken + names})
        except DroError:
            twin = None
        if twin is not None and _form(twin.program) == _form(subject.program):
            best, taken = twin, taken + names
        elif len(names) > 1:
            pending += [names[: len(names) // 2], names[len(names) // 2 :]]
    return best


def in_pairs(program: Program, twin: Program) -> Program:
    def join(ours: Affine, theirs: Affine) -> Affine:
        return replace(ours, value=paired(ours.value, theirs.value))

    rows = (replace(a, terms=join(a.terms, b.terms)) for a, b in zip(program.rows, twin.rows, strict=True))
    return replace(program, rows=tuple(rows), objective=join(program.objective, twin.objective))


def _form(program: Program) -> list[bytes]:
    expressions = (program.objective, *(rows.terms for rows in program.rows))
    return [np.stack([terms.row, terms.slot, terms.feature]).tobytes() for terms in expressions]
