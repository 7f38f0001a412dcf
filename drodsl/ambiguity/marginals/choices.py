"""A piecewise affine loss as a tree of choices, in which a component counts once at most."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from drodsl.ambiguity.pairs import mismatch
from drodsl.base import limits
from drodsl.base.arrays import Ints
from drodsl.base.diagnostics import error
from drodsl.compile.kinks import FIRST_KINK, Kink
from drodsl.compile.pieces import Loss
from drodsl.ir import expressions as ex
from drodsl.ir.structures import Combinatorial, Structure
from drodsl.program.affine import Affine


@dataclass(frozen=True, eq=False)
class Choice:
    """The best one of its rows or, with a structure, the best sum of them."""

    rows: Affine  # bi-affine, without the choices that are added to them
    structure: Structure | None
    parent: tuple[int, int] | None  # an earlier choice and its row; None for an addend of the loss


def choices_of(loss: Loss, risk: ex.Risk) -> list[Choice]:
    """The loss's kinks as choices. Those that share components are multiplied out into one maximum."""
    for atom in loss.smooth_atoms:
        if not isinstance(atom.atom, Combinatorial):
            raise mismatch(risk, atom)
    kinked = loss.with_terms(loss.terms.where(loss.terms.slot >= FIRST_KINK))
    tree = _Tree(loss)
    for part in [kinked] if tree.components(kinked.terms) is not None else kinked.parts():
        if tree.components(part.terms) is not None:
            tree.add_kinks(part.terms, None)
        elif part.smooth_atoms:
            raise error(
                "pairing",
                "`marginals` has no compact form for this loss",
                part.smooth_atoms[0].span,
                "one affine piece of the loss uses a component twice, here and elsewhere",
                "use each component in one arc or coordinate, and give each measure a `worst` of its own",
            )
        else:
            tree.add(Affine.stack(part.pieces()), None, None)
    return tree.choices


def _structure(kink: Kink) -> Structure | None:
    atom = kink.node.atom if isinstance(kink.node, ex.Apply) else None
    return atom.structure if isinstance(atom, Combinatorial) else None


def _rows(kink: Kink) -> Affine:
    if structure := _structure(kink):
        return structure.sign * kink.argument
    if isinstance(kink.node, ex.Extreme):
        return kink.argument
    return kink.argument * (kink.node.trend or [-1, 1])


class _Tree:
    def __init__(self, loss: Loss) -> None:
        self._loss, self._terms = loss, 0
        self._components: dict[int, Ints | None] = {}
        self.choices: list[Choice] = []

    def components(self, rows: Affine, adds_rows: bool = False) -> Ints | None:
        """The features in the rows, or None if one can count twice."""
        own, kinked = rows.where(rows.feature > 0), rows.where(rows.slot >= FIRST_KINK)
        width = self._loss.group.width + 1
        pairs = [np.unique(own.row * width + own.feature)]
        for row, slot in zip(kinked.row.tolist(), kinked.slot.tolist(), strict=True):
            if slot not in self._components:
                kink = self._loss.scope.kinks[slot - FIRST_KINK]
                self._components[slot] = self.components(kink.argument, _structure(kink) is not None)
            if (inner := self._components[slot]) is None:
                return None
            pairs.append(row * width + inner)
        found = np.concatenate(pairs)
        features = np.unique(found % width)
        return features if (features if adds_rows else np.unique(found)).size == found.size else None

    def add(self, rows: Affine, structure: Structure | None, parent: tuple[int, int] | None) -> None:
        self._terms += rows.size + rows.value.size
        if self._terms > limits.MARGINAL_TERMS:
            message = f"written out, the loss has more than {limits.MARGINAL_TERMS:,} terms"
            raise error("limit", message, self._loss.span, help="use `longest_path`, or a polytope")
        self.choices.append(Choice(rows.where(rows.slot < FIRST_KINK), structure, parent))
        self.add_kinks(rows, len(self.choices) - 1)

    def add_kinks(self, rows: Affine, owner: int | None) -> None:
        """A kink's weight is positive, so it can go inside."""
        kinked = rows.where(rows.slot >= FIRST_KINK)
        for row, slot, weight in zip(kinked.row.tolist(), kinked.slot, kinked.value, strict=True):
            kink = self._loss.scope.kinks[slot - FIRST_KINK]
            self.add(weight * _rows(kink), _structure(kink), None if owner is None else (owner, row))
