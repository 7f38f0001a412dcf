"""The joint distribution of all that a term takes from independent components.

A part whose components appear nowhere else is replaced by its own distribution. A tree of sums, maxima and
minima thus shrinks to one. Whatever is left of any other term is enumerated, or sampled.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce

import numpy as np

from drodsl.ambiguity.independent import laws
from drodsl.ambiguity.independent.laws import Law
from drodsl.ambiguity.independent.terms import Op, Term, below
from drodsl.base import limits
from drodsl.base.arrays import Floats, Ints
from drodsl.base.diagnostics import Span, error
from drodsl.ir.marginals import Marginals

_UFUNCS = {Op.ADD: np.add, Op.MULTIPLY: np.multiply, Op.MAX: np.maximum, Op.MIN: np.minimum}
_CELLS_AT_ONCE = 2**22


@dataclass(frozen=True, eq=False)
class _Source:
    """Independent of every other source."""

    probabilities: Floats
    paths: int  # to it from the root


@dataclass(frozen=True, eq=False)
class Known:
    """A function of one source, or of none."""

    values: Floats
    source: _Source | None = None
    paths: int = 0  # from here to the source


class Outcomes:
    def __init__(self, root: Term, marginals: Marginals, span: Span) -> None:
        self._span, terms = span, below(root)
        paths, users = Counter({root: 1}), Counter(arg for term in terms for arg in term.args)
        for term in reversed(terms):
            for arg in term.args:
                paths[arg] += paths[term]
        # The terms that no one source decides, each after its arguments.
        self.open: dict[Term, list[Term | Known]] = {}
        self._work = 0
        known: dict[Term, Known] = {}
        for term in terms:
            if term.op is Op.NUMBER:
                known[term] = Known(np.array([term.detail]))
            elif term.op is Op.COMPONENT:
                known[term] = _fresh(Law(*marginals.law(term.detail)), paths[term])
            else:
                args = self._shrunk(term, [known.get(arg, arg) for arg in term.args], paths[term])
                if isinstance(args, Known):
                    known[term] = args
                else:
                    self.open[term] = args
            for arg in term.args:
                users[arg] -= 1
                if not users[arg]:
                    known.pop(arg, None)
        self.root = known.get(root, root)
        # What the table holds: each largest part that is random but free of decisions.
        tops = [self.root, *(arg for term, args in self.open.items() if term.is_chosen for arg in args)]
        self.columns = list(dict.fromkeys(t for t in tops if isinstance(t, Known) or not t.is_chosen))
        parts = [self.root, *(arg for args in self.open.values() for arg in args)]
        self._sources = list(dict.fromkeys(p.source for p in parts if isinstance(p, Known) and p.source))
        self._step = max(_CELLS_AT_ONCE // len(parts), 16)
        self.operations = len(parts)

    @property
    def count(self) -> int:
        return math.prod(source.probabilities.size for source in self._sources)

    def _shrunk(self, term: Term, args: list[Term | Known], paths: int) -> Known | list[Term | Known]:
        groups: dict[_Source | None, list[Known]] = {}
        for arg in args:
            if isinstance(arg, Known):
                groups.setdefault(arg.source, []).append(arg)
        rest: list[Term | Known] = [arg for arg in args if isinstance(arg, Term)]
        if args and not rest and len(groups.keys() - {None}) <= 1:
            return self._pointwise(term, [arg for arg in args if isinstance(arg, Known)])
        if term.op not in _UFUNCS:
            return args
        parts, own = [], []
        for source, group in groups.items():
            part = group[0] if len(group) == 1 else self._pointwise(term, group)
            if source is not None and paths * part.paths == source.paths:
                own.append(laws.merged(part.values, source.probabilities))
            else:
                parts.append(part)
        parts += [_fresh(law, paths) for law in self._combined(term, own)]
        if not rest and len({part.source for part in parts} - {None}) <= 1:
            return self._pointwise(term, parts)
        return [*rest, *parts]

    def _combined(self, term: Term, parts: list[Law]) -> list[Law]:
        """One after another, for as long as that is within the limits."""
        done = parts[:1]
        for k, part in enumerate(parts[1:], 1):
            self._work += done[-1].values.size + part.values.size
            if self._work > limits.CONVOLUTION_WORK:
                law = None
            elif term.op in (Op.MAX, Op.MIN):
                law = (laws.largest if term.op is Op.MAX else laws.least)(done[-1], part)
            elif term.op is Op.ADD:
                law = laws.total(done[-1], part, term.places)
            else:
                law = laws.paired(np.multiply, done[-1], part, term.places)
            if law is None or law.values.size > limits.INDEPENDENT_OUTCOMES:
                return [*done, *parts[k:]]
            done[-1] = law
        return done

    def _pointwise(self, term: Term, args: list[Known]) -> Known:
        source = next((arg.source for arg in args if arg.source), None)
        return Known(self._value(term, [arg.values for arg in args]), source, sum(a.paths for a in args))

    def _value(self, term: Term, args: list[Floats]) -> Floats:
        with np.errstate(all="ignore"):
            if term.op is Op.APPLY:
                atom, parameter = term.detail
                values = atom.value(
                    np.stack(np.broadcast_arrays(*args)) if atom.reduces else args[0], parameter
                )
            else:
                values = reduce(_UFUNCS[term.op], args)
        if not np.isfinite(values).all():
            help = "look for an overflow, a division by 0, or a root, logarithm or capacity below 0"
            raise error("value", "this has no finite value at some outcome", self._span, help=help)
        return laws.on_grid(values, term.places)

    def enumerated(self) -> tuple[Floats, Floats]:
        """The distinct rows of the columns, and their probabilities."""

        def batches() -> Iterator[tuple[list[Ints], Floats]]:
            for start in range(0, self.count, self._step):
                numbers = np.arange(start, min(start + self._step, self.count))
                picks, weights = [], np.ones(numbers.size)
                for source in self._sources:
                    numbers, pick = np.divmod(numbers, source.probabilities.size)
                    picks.append(pick)
                    weights *= source.probabilities[pick]
                yield picks, weights

        return self._table(batches())

    def sampled(self, count: int, generator: np.random.Generator) -> tuple[Floats, Floats]:
        steps = [np.cumsum(source.probabilities[:-1]) for source in self._sources]
        sizes = (min(self._step, count - start) for start in range(0, count, self._step))
        rows, counts = self._table(
            ([np.searchsorted(each, generator.random(size), "right") for each in steps], np.ones(size))
            for size in sizes
        )
        return rows, counts / count

    def _table(self, batches: Iterator[tuple[list[Ints], Floats]]) -> tuple[Floats, Floats]:
        tables = [_distinct(self._rows(picks, weights.size), weights) for picks, weights in batches]
        return _distinct(*map(np.concatenate, zip(*tables, strict=True)))

    def _rows(self, picks: list[Ints], count: int) -> Floats:
        picked: dict[_Source | None, Ints] = {None: np.zeros(count, dtype=np.intp)}
        picked.update(zip(self._sources, picks, strict=True))
        found: dict[Term, Floats] = {}

        def value(part: Term | Known) -> Floats:
            return found[part] if isinstance(part, Term) else part.values[picked[part.source]]

        for term, args in self.open.items():
            if not term.is_chosen:
                found[term] = self._value(term, list(map(value, args)))
        return np.stack(list(map(value, self.columns)), axis=1)


def _fresh(law: Law, paths: int) -> Known:
    if law.values.size == 1:
        return Known(law.values)
    return Known(law.values, _Source(law.probabilities, paths), 1)


def _distinct(rows: Floats, weights: Floats) -> tuple[Floats, Floats]:
    order = np.lexsort(rows.T)
    order = order[weights[order] > 0]
    if not order.size:
        return rows[order], weights[order]
    first = np.flatnonzero(np.r_[True, (rows[order[1:]] != rows[order[:-1]]).any(axis=1)])
    return rows[order[first]], np.add.reduceat(weights[order], first)
