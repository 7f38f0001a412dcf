"""A convex loss as the largest of its affine pieces."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from drodsl.base import limits
from drodsl.base.arrays import Ints, distinct, joined_ranges
from drodsl.base.diagnostics import Diagnostic, DroError, Span
from drodsl.base.phrases import figure
from drodsl.compile.context import Context
from drodsl.compile.kinks import FIRST_KINK, Kink, KinkFamily, is_smooth, kink_numbers
from drodsl.compile.scope import Scope
from drodsl.ir import expressions as ex
from drodsl.ir.atoms import LOGSUMEXP, Trend
from drodsl.ir.evaluate import Evaluator
from drodsl.ir.rewrite import integrand
from drodsl.program.affine import Affine

_MANY_PIECES = 512


class TooManyPiecesError(DroError):
    """A loss has too many pieces to list. The span is that of its risk, which may yet have a safe form."""


class Loss:
    """A loss lowered in a scope whose random values move."""

    def __init__(self, scope: Scope, terms: Affine, span: Span) -> None:
        assert scope.group is not None
        self.scope, self.group, self.terms, self.span = scope, scope.group, terms, span

    def with_terms(self, terms: Affine) -> "Loss":
        return Loss(self.scope, terms, self.span)

    @cached_property
    def _reached(self) -> list[tuple[KinkFamily, Ints]]:
        return self.scope.kinks.reached(self.terms)

    @cached_property
    def _numbers(self) -> Ints:
        """The numbers of the kinks that are reached, ascending."""
        return np.concatenate([np.zeros(0, np.intp), *(f.start + entries for f, entries in self._reached)])

    def _position(self, slots: Ints) -> Ints:
        return self._numbers.searchsorted(slots - FIRST_KINK)

    def kinks(self, terms: Affine | None = None) -> list[Kink]:
        """The kinks that the loss, or `terms`, depends on, nested ones included."""
        reached = self._reached if terms is None else self.scope.kinks.reached(terms)
        return [family.members[k] for family, entries in reached for k in entries]

    @property
    def argument_count(self) -> int:
        """The number of arguments of all its kinks together."""
        return sum(family.arguments(entries).size for family, entries in self._reached)

    @property
    def smooth_atoms(self) -> list[ex.Apply]:
        """One for each kink."""
        nodes = [(family.node, entries.size) for family, entries in self._reached if is_smooth(family.node)]
        return [node for node, count in nodes if isinstance(node, ex.Apply) for _ in range(count)]

    @cached_property
    def piece_count(self) -> int:
        """An upper bound on the number of pieces of an entry, in which a smooth atom counts as two."""
        counts = np.ones(self._numbers.size, dtype=object)  # they can be too large for any other type

        def by_entry(terms: Affine) -> Ints:
            kinked, products = (terms.slot >= FIRST_KINK).nonzero()[0], np.ones(terms.size, dtype=object)
            if kinked.size:
                pairs = distinct(terms.row[kinked] * counts.size + self._position(terms.slot[kinked]))
                np.multiply.at(products, pairs // counts.size, counts[pairs % counts.size])
            return products

        for family, entries in self._reached:
            options = by_entry(family.arguments(entries)).reshape(entries.size, -1).sum(axis=1)
            own = np.searchsorted(self._numbers, family.start + entries)
            counts[own] = options + (not _is_maximum(family.node))
        return int(by_entry(self.terms).max(initial=1))

    def pieces(self) -> list[Affine]:
        """The distinct pieces of a single entry."""
        return _distinct(self.expanded()[0])

    def slopes(self) -> list[Affine]:
        """A single entry's gradients in the random values far from the samples, the steepest among them."""
        return [self.group.slope(piece) for piece in _distinct(self.expanded(far_only=True)[0])]

    def at_samples(self, terms: Affine | None = None) -> Affine:
        """The loss at the unmoved samples, where each kink becomes an epigraph variable."""
        terms = self.terms if terms is None else terms
        numbers = kink_numbers(terms)
        if not numbers.size:
            return terms
        kinks = [self.scope.kinks[number] for number in numbers]
        above = Affine.stack([self.scope.epigraph(k.node, self.at_samples(k.argument), 1) for k in kinks])
        kinked = terms.slot >= FIRST_KINK
        return self.scope.spliced(
            terms, kinked, np.searchsorted(numbers, terms.slot[kinked] - FIRST_KINK), above
        )

    def parts(self) -> list["Loss"]:
        """The addends of a single entry that share no random value."""
        return [self.with_terms(terms) for terms in self.separated()[0].terms.split()]

    def separated(self) -> tuple["Loss", Ints]:
        """Splits each entry into addends that share no random value. Also returns the entry of each."""
        from drodsl.program.addends import separate_addends  # it loads SciPy

        first = 1 + self.group.width

        def columns(terms: Affine) -> Ints:
            random = self.group.split(terms.feature)[0]
            return np.where(terms.slot >= FIRST_KINK, first + self._position(terms.slot), random)

        arguments, lengths = _stacked([(f.arguments(entries), entries.size) for f, entries in self._reached])
        links = (first + np.arange(lengths.size).repeat(lengths)[arguments.row], columns(arguments))
        addend, entries = separate_addends(
            self.terms.row, columns(self.terms), links, first, first + lengths.size
        )
        return self.with_terms(replace(self.terms, size=entries.size, row=addend)), entries

    def expanded(self, far_only: bool = False) -> tuple[Affine, Ints]:
        """The pieces of all entries, and the entry of each, which ascends.

        A smooth atom is replaced by its asymptotes and, unless `far_only`, by the mode's tangents.
        """
        if (count := self.piece_count) > limits.LOSS_PIECES:
            raise TooManyPiecesError(
                Diagnostic(
                    "limit",
                    f"the loss has {figure(count)} affine pieces, and the limit is {limits.LOSS_PIECES:,}",
                    self.span,
                    "each maximum in a sum multiplies the pieces",
                    "a plain sum of maxima has a safe form in the objective and in constraints, but not "
                    "inside another maximum, a `Prob` or a report, nor under a set with a `price`",
                )
            )
        if count >= _MANY_PIECES:
            self.scope.context.relaxations.long_sums.add(self.span)
        branches, counts = _stacked(
            [(self._branches(family, entries, far_only), entries.size) for family, entries in self._reached]
        )
        pieces, owners = self.terms, np.arange(self.terms.size)
        # In each piece the newest kink goes first: only older ones occur in its branches.
        while pieces.slot.max(initial=0) >= FIRST_KINK:
            newest = np.zeros(pieces.size, dtype=np.intp)
            np.maximum.at(newest, pieces.row, pieces.slot)
            kinks, is_kinked = self._position(newest), newest >= FIRST_KINK
            copies = np.where(is_kinked, counts[kinks], 1)
            parent, choice = joined_ranges((counts.cumsum() - counts)[kinks], copies)
            pieces, owners = pieces.take(parent), owners[parent]
            replaced = pieces.slot == np.where(is_kinked, newest, -1)[parent][pieces.row]
            pieces = self.scope.spliced(pieces, replaced, choice[pieces.row[replaced]], branches)
        return pieces, owners

    def _branches(self, family: KinkFamily, entries: Ints, far_only: bool) -> Affine:
        """The functions whose maximum stands for each of those kinks, one kink after the other."""
        node = family.node
        if _is_maximum(node):
            return family.arguments(entries)
        assert isinstance(node, ex.Apply) and node.atom.asymptotes is not None
        # Under an atom that falls and then rises, a curved argument stays on one side of 0.
        side = node.trend if node.atom.trend is Trend.WITH_SIZE else 0
        least, most = (0 if side > 0 else -np.inf), (0 if side < 0 else np.inf)
        if far_only or node.atom.tangent is None:
            slopes = np.clip(node.atom.asymptotes(node.parameter), least, most)
            return family.arguments(entries.repeat(2)) * np.tile(slopes, entries.size)
        self.scope.context.uses_tangents = True
        points = [np.full((entries.size, 1), end) for end in (-np.inf, np.inf)]
        for decisions, shift in self.scope.context.mode.tangents:
            values = Evaluator(decisions, self.scope.outcomes)(node.args[0])
            points.append(values.reshape(-1, values.shape[-1])[entries] + shift)
        where = np.clip(np.stack(np.broadcast_arrays(*points), axis=1), least, most)
        rates, intercepts = map(self.group.fixed, node.atom.tangent(where, node.parameter))
        return self.scope.product(rates, family.arguments(entries.repeat(len(points)))) + intercepts


def loss_at_origin(context: Context, risk: ex.Risk) -> Loss:
    """The risk's loss, for a set that starts from no sample."""
    scope = Scope(context, context.origin(risk.table), moves=True)
    return Loss(scope, scope.lower(integrand(risk)), risk.span)


def _is_maximum(node: ex.Extreme | ex.Apply) -> bool:
    """Whether it is the largest of its arguments, at least far from the origin."""
    return isinstance(node, ex.Extreme) or node.atom is LOGSUMEXP


def _stacked(families: list[tuple[Affine, int]]) -> tuple[Affine, Ints]:
    """Joins families of equally long runs, each given with its number of runs. Also returns their lengths."""
    lengths = np.array([terms.size // runs for terms, runs in families], dtype=np.intp)
    joined = Affine.stack([terms for terms, _ in families] or [Affine.constant([])])
    return joined, lengths.repeat([runs for _, runs in families])


def _distinct(pieces: Affine) -> list[Affine]:
    return list({single.key(): single for single in pieces.merged().split()}.values())
