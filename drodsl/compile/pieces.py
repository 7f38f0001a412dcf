"""A convex loss as the largest of its affine pieces."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from drodsl.base import limits
from drodsl.base.arrays import Ints
from drodsl.base.diagnostics import Span, error
from drodsl.base.phrases import figure
from drodsl.compile.context import Context
from drodsl.compile.scope import FIRST_KINK, Kink, Scope
from drodsl.ir import expressions as ex
from drodsl.ir.atoms import Trend
from drodsl.ir.evaluate import Evaluator
from drodsl.ir.rewrite import integrand
from drodsl.program.affine import Affine


class Loss:
    """A loss lowered in a scope whose random values move. Only a single entry can be taken apart."""

    def __init__(self, scope: Scope, terms: Affine, span: Span) -> None:
        assert scope.group is not None
        self.scope, self.group, self.terms, self.span = scope, scope.group, terms, span

    def with_terms(self, terms: Affine) -> "Loss":
        return Loss(self.scope, terms, self.span)

    def kinks(self, terms: Affine | None = None) -> list[Kink]:
        """The kinks that the loss, or `terms`, depends on, nested ones included."""
        reached = set(_kink_numbers(self.terms if terms is None else terms))
        pending = list(reached)
        while pending:
            inner = set(_kink_numbers(self.scope.kinks[pending.pop()].argument)) - reached
            reached |= inner
            pending += inner
        return [self.scope.kinks[number] for number in sorted(reached)]

    @property
    def smooth_atoms(self) -> list[ex.Apply]:
        return [kink.node for kink in self.kinks() if kink.is_smooth and isinstance(kink.node, ex.Apply)]

    def piece_count(self) -> int:
        """An upper bound on the number of pieces, in which a smooth atom counts as two."""
        counts: dict[int, int] = {}

        def count(terms: Affine) -> int:
            products = [1] * terms.size
            kinked = terms.where(terms.slot >= FIRST_KINK)
            for row, slot in set(zip(kinked.row.tolist(), kinked.slot.tolist(), strict=True)):
                if slot not in counts:
                    kink = self.scope.kinks[slot - FIRST_KINK]
                    counts[slot] = count(kink.argument) + isinstance(kink.node, ex.Apply)
                products[row] *= counts[slot]
            return sum(products)

        return count(self.terms)

    def pieces(self) -> list[Affine]:
        """A smooth atom is replaced by its asymptotes and by the mode's tangents, which lie below it."""
        return _distinct(self._expand(self._branches))

    def slopes(self) -> list[Affine]:
        """The gradients in the random values far from the samples; the steepest is among them."""
        far = self._expand(lambda kink: self._branches(kink, far_only=True))
        return [self.group.slope(piece) for piece in _distinct(far)]

    def at_samples(self, terms: Affine | None = None) -> Affine:
        """The loss at the unmoved samples, where each kink becomes an epigraph variable."""
        terms = self.terms if terms is None else terms
        numbers = _kink_numbers(terms)
        if not numbers:
            return terms
        kinks = [self.scope.kinks[number] for number in numbers]
        above = Affine.stack([self.scope.epigraph(k.node, self.at_samples(k.argument), 1) for k in kinks])
        kinked = terms.slot >= FIRST_KINK
        return self.scope.spliced(
            terms, kinked, np.searchsorted(numbers, terms.slot[kinked] - FIRST_KINK), above
        )

    def parts(self) -> list["Loss"]:
        """Splits the loss into addends that share no random value."""
        from scipy import sparse
        from scipy.sparse.csgraph import connected_components

        numbers = _kink_numbers(self.terms)
        touched = [self._coordinates(number) for number in numbers]
        owners = np.repeat(np.arange(len(numbers)), [t.size for t in touched])
        # Node k is kink k, then come the random features; feature 0 collects whatever no kink touches.
        nodes = len(numbers) + self.group.width + 1
        edges = (owners, len(numbers) + np.concatenate([np.zeros(0, dtype=np.intp), *touched]))
        _, component = connected_components(sparse.coo_array((np.ones(owners.size), edges), (nodes, nodes)))
        component[~np.isin(component, component[: len(numbers)])] = -1
        kinked = self.terms.slot >= FIRST_KINK
        node = len(numbers) + self.group.split(self.terms.feature)[0]
        node[kinked] = np.searchsorted(numbers, self.terms.slot[kinked] - FIRST_KINK)
        return [self.with_terms(self.terms.where(component[node] == c)) for c in np.unique(component[node])]

    def _coordinates(self, number: int) -> Ints:
        inner = self.kinks(Affine.of_slots(FIRST_KINK + number))
        random = np.unique(self.group.split(np.concatenate([kink.argument.feature for kink in inner]))[0])
        return random[random > 0]

    def _expand(self, branches_of: Callable[[Kink], Affine]) -> Affine:
        if (count := self.piece_count()) > limits.LOSS_PIECES:
            raise error(
                "limit",
                f"the loss has {figure(count)} affine pieces, and the limit is {limits.LOSS_PIECES:,}",
                self.span,
                "each maximum in a sum multiplies the pieces",
                "maxima over separate random values need no expansion under `wasserstein` of order 1 with "
                "`norm = l1` and a box or no support",
            )
        pieces = self.terms
        # The newest kink first: only older ones occur in its branches.
        while (slot := int(pieces.slot.max(initial=0))) >= FIRST_KINK:
            branches = branches_of(self.scope.kinks[slot - FIRST_KINK])
            copies = np.ones(pieces.size, dtype=np.intp)
            copies[pieces.row[pieces.slot == slot]] = branches.size
            parent = np.repeat(np.arange(pieces.size), copies)
            choice = np.arange(parent.size) - (np.cumsum(copies) - copies)[parent]
            pieces = pieces.take(parent)
            pieces = self.scope.spliced(
                pieces, pieces.slot == slot, choice[pieces.row[pieces.slot == slot]], branches
            )
        return pieces

    def _branches(self, kink: Kink, far_only: bool = False) -> Affine:
        node = kink.node
        if isinstance(node, ex.Extreme):
            return kink.argument
        assert node.atom.asymptotes is not None
        # Under an atom that falls and then rises, a curved argument stays on one side of 0.
        side = node.trend if node.atom.trend is Trend.WITH_SIZE else 0
        least, most = (0 if side > 0 else -np.inf), (0 if side < 0 else np.inf)
        if far_only or node.atom.tangent is None:
            return kink.argument * np.clip(node.atom.asymptotes(node.parameter), least, most)
        self.scope.context.uses_tangents = True
        points = [np.array([-np.inf]), np.array([np.inf])]
        for decisions, shift in self.scope.context.mode.tangents:
            values = Evaluator(decisions, self.scope.outcomes)(node.args[0])
            points.append(values.reshape(-1, values.shape[-1])[kink.entry] + shift)
        where = np.clip(np.broadcast_arrays(*points), least, most)
        slopes, intercepts = map(self.group.fixed, node.atom.tangent(where, node.parameter))
        return self.scope.product(slopes, kink.argument.take(np.zeros(len(points)))) + intercepts


def loss_at_origin(context: Context, risk: ex.Risk) -> Loss:
    """The risk's loss, for a set that starts from no sample."""
    scope = Scope(context, context.origin(risk.table), moves=True)
    return Loss(scope, scope.lower(integrand(risk)), risk.span)


def _kink_numbers(terms: Affine) -> list[int]:
    return [int(slot) - FIRST_KINK for slot in np.unique(terms.slot[terms.slot >= FIRST_KINK])]


def _distinct(pieces: Affine) -> list[Affine]:
    merged = pieces.merged()
    cuts = np.searchsorted(merged.row, np.arange(pieces.size + 1))
    entries = [merged.where(np.arange(cuts[k], cuts[k + 1])) for k in range(pieces.size)]
    singles = [replace(entry, size=1, row=np.zeros_like(entry.row)) for entry in entries]
    return list({single.key(): single for single in singles}.values())
