"""Groups of samples that share a template of rows, and the columns derived for them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar

import numpy as np

from drodsl.base.arrays import Floats, Ints, Matrix, dense, rows_of
from drodsl.base.diagnostics import error
from drodsl.base.parts import added
from drodsl.base.tolerances import OFFSET_RATIO
from drodsl.data.distribution import outcomes_of
from drodsl.data.samples import Samples
from drodsl.ir.evaluate import Evaluator, Outcomes
from drodsl.ir.expressions import AtSample, Expr, Given, Uses
from drodsl.program.affine import Affine
from drodsl.program.program import Block, Whole

P = ParamSpec("P")
T = TypeVar("T")

_PROBE_ROWS = 32
_ROWS_AT_ONCE = 2048  # of the data, which then stay in cache from one product to the next


def with_indicators(random: Matrix, node: AtSample, samples: Samples, rows: Ints) -> Matrix:
    """Those random values of the rows, and then a 1 at each sample's position."""
    from scipy import sparse

    positions = Evaluator(outcomes=outcomes_of(samples))(node.args[1])[rows]
    ones = sparse.eye_array(node.args[0].dims[-1], format="csr")[positions.astype(np.intp)]
    return sparse.csr_array(sparse.hstack([sparse.csr_array(random), ones]))


class _Entry(NamedTuple):
    """A column that is one entry of an expression without decisions, as if the samples had this label."""

    node: Expr
    label: int | None
    entry: int


@dataclass(frozen=True, eq=False)
class _Recipe:
    """How a group that was derived from a pilot is made from a part of its table."""

    label: int
    by_label: bool
    columns: tuple[_Entry | tuple[int, int], ...]  # or the product of two features
    origins: tuple[tuple[int, int], ...]
    reach: Floats
    shares_of: "Callable[[SampleGroup], Matrix] | None"

    def rows(self, part: Samples) -> Ints:
        is_own = part.label.codes == self.label if part.label and self.by_label else True
        return np.flatnonzero((part.weights > 0) & is_own)

    def extent(self, part: Samples) -> tuple[int, float, float]:
        weights = part.weights[self.rows(part)]
        return weights.size, float(weights.sum()), float(weights.min(initial=np.inf))

    def group(self, part: Samples) -> "SampleGroup":
        rows = self.rows(part)
        random = dense(part.random if rows.size == part.count else rows_of(part.random, rows))
        group = SampleGroup(part, rows, self.label, random, 0)
        group.reach, group.shares_of, group._origins = self.reach, self.shares_of, list(self.origins)
        values = cache(group.evaluated)
        for each in self.columns:
            if not rows.size:
                column = np.zeros(0)
            elif isinstance(each, _Entry):
                found = values(each.node, each.label)
                column = found.reshape(-1, found.shape[-1])[each.entry] + np.zeros(rows.size)
            else:
                column = group._column(each[0]) * group._column(each[1])
            group._columns.append(column)
        return group

    def block(self, part: Samples) -> Block:
        group = self.group(part)
        shares = group.shares_of and group.shares_of(group)
        return Block(group.data(), group.weights, part.in_whole(group.rows), self.reach, shares)


def _if_any(group: "SampleGroup", work: Callable[..., T], given: Any, named: Any) -> list[T]:
    return [work(group, *given, **named)] if group.rows.size else []


class SampleGroup:
    """Feature k + 1 is random value k. Each later feature is a fixed column, or one times a random value.

    If the table is distributed, the rows are those of its pilot, and sums are taken by `by_part`.
    """

    def __init__(self, samples: Samples, rows: Ints, label: int, random: Matrix, block: int) -> None:
        self.samples, self.rows, self.label, self.random, self.block = samples, rows, label, random, block
        self.width = int(random.shape[1])
        self.reach = np.zeros(self.width)
        self._columns: list[Floats] = []
        self._origins: list[tuple[int, int]] = []  # (random feature or 0, fixed feature) of each column
        self._known: dict[object, int] = {}
        self._sources: list[_Entry | tuple[int, int] | None] = []  # of each column
        self.by_label = False  # whether it has only the samples with its label
        self._has_indicators = False
        self.is_summed_up = False  # whether a factor stands for its data, which its block then leaves out
        # The shares of a group's samples in the means of the table's groups, if rows take those.
        self.shares_of: Callable[[SampleGroup], Matrix] | None = None

    @cached_property
    def weights(self) -> Floats:
        return self.samples.weights[self.rows]

    @property
    def is_pilot(self) -> bool:
        return self.samples.distributed is not None

    def by_part(
        self, work: Callable[Concatenate["SampleGroup", P], T], *given: P.args, **named: P.kwargs
    ) -> list[T]:
        """The result on each part of the table that has samples of this group."""
        if not self.is_pilot:
            return [work(self, *given, **named)]
        found = self.samples.parts.viewed(self._recipe().group).map(_if_any, work, given, named)
        return [each for own in found for each in own]

    def _recipe(self) -> _Recipe:
        columns = tuple(each for each in self._sources if each is not None)
        assert len(columns) == len(self._columns) and not self._has_indicators
        return _Recipe(self.label, self.by_label, columns, tuple(self._origins), self.reach, self.shares_of)

    @cached_property
    def _extent(self) -> tuple[int, float, float]:
        """The count of all its samples, their weight, and the least."""
        counts, masses, least = zip(*self.samples.parts.map(self._recipe().extent), strict=True)
        return sum(counts), math.fsum(masses), min(least)

    def outcomes(self, label: int | None) -> Outcomes:
        return Outcomes(self.random, self.samples.given.take(self.rows, axis=0), np.array([label]))

    def evaluated(self, node: Expr, label: int | None, points: Floats | None = None) -> Floats:
        """An expression without decisions, with the samples along the last axis, or moved to `points`."""
        outcomes = self.outcomes(label)
        values = Evaluator(outcomes=outcomes if points is None else replace(outcomes, random=points))(node)
        if not np.isfinite(values).all():
            bad = np.flatnonzero(~np.isfinite(values.reshape(-1, values.shape[-1])).all(axis=0))
            raise error(
                "data",
                f"this has no finite value at {self.samples.place(self.rows[bad[0]])}",
                node.span,
                help="look there for a division by zero, or the root or logarithm of a negative number",
            )
        return values

    def of_data(self, node: Expr, label: int | None) -> Affine:
        """The same as features."""
        values = self.evaluated(node, label)
        if not (self.is_pilot and node.uses & (Uses.RANDOM | Uses.GIVEN)):
            return self.fixed(values)
        # Columns that are constant or equal in a pilot need not be so in the whole.
        features, label = [], label if Uses.LABEL in node.uses else None
        for k, column in enumerate(values.reshape(-1, values.shape[-1])):
            source = _Entry(node, label, k)
            key = node.start + k if isinstance(node, Given) else source
            features.append(self._fixed_feature(column + np.zeros(self.rows.size), key, source))
        return Affine.of_features(np.array(features, dtype=np.intp))

    def fixed(self, values: Floats) -> Affine:
        """Values that the adversary leaves alone, with the samples along the last axis."""
        entries = values.reshape(-1, values.shape[-1])
        if entries.shape[1] == 1:
            return Affine.constant(entries)
        varies = (entries != entries[:, :1]).any(axis=1)
        features = np.zeros(len(entries), dtype=np.intp)
        features[varies] = [self._fixed_feature(column, column.tobytes()) for column in entries[varies]]
        return Affine.of_features(features) * np.where(varies, 1, entries[:, 0])

    def own_entry(self, shared: Affine) -> Affine:
        """At each sample its own entry of a shared vector. No column can be derived after this.

        Each sample gets a feature that is 1 there and 0 at all others.
        """
        self._has_indicators = True
        features = 1 + self.width + len(self._columns) + shared.row
        return replace(shared, size=1, row=0 * shared.row, feature=features)

    def multiplied(self, left: Ints, right: Ints) -> Ints:
        result = left + right
        both = np.flatnonzero((left > 0) & (right > 0))
        if both.size:
            pairs, position = np.unique(np.c_[left[both], right[both]], axis=0, return_inverse=True)
            result[both] = np.array([self._product(*pair) for pair in pairs.tolist()])[position]
        return result

    def split(self, features: Ints) -> tuple[Ints, Ints]:
        """Each feature as a random feature times a fixed one, either of which may be 0."""
        if not self._origins:
            return features, np.zeros_like(features)
        random, fixed = np.array([(0, 0), *self._origins])[np.maximum(features - self.width, 0)].T
        return np.where(features <= self.width, features, random), fixed

    def slope(self, piece: Affine) -> Affine:
        """The gradient in the random values of one entry, or of one entry after the other."""
        random, fixed = self.split(piece.feature)
        rows = piece.row * self.width + random - 1
        return (
            Affine(piece.size * self.width, rows, piece.slot, fixed, piece.value, piece.provenance)
            .where(random > 0)
            .merged()
        )

    def values(self, terms: Affine) -> Floats:
        """The values of an expression without variables: a row for each entry, a column for each sample."""
        table = np.zeros((terms.size, 1 + self.width + len(self._columns)))
        np.add.at(table, (terms.row, terms.feature), terms.value)
        constants, of_random, of_derived = np.split(table, [1, 1 + self.width], axis=1)
        derived = of_derived @ np.reshape(self._columns, (len(self._columns), self.rows.size))
        result: Floats = constants + np.asarray(self.random @ of_random.T).T + derived
        return result

    def table(self, rows: slice, features: Ints) -> Floats:
        """Those features, which ascend from the constant, at some of the samples: a column for each."""
        random = dense(self.random[rows][:, features[1:][features[1:] <= self.width] - 1])
        derived = [self._column(feature)[rows] for feature in features[features > self.width]]
        return np.vstack([np.ones(len(random)), random.T, *derived]).T

    def gram(self, features: Ints) -> Floats:
        """The weighted sum of the product of each two of those features, which ascend from the constant."""
        columns = features[1:][features[1:] <= self.width] - 1
        fixed = np.array([np.ones(self.rows.size), *map(self._column, features[features > self.width])])
        # Equal weights come out of the sums, and then the data is not copied.
        is_even = self.weights.min() == self.weights.max()
        own, mixed = np.zeros((columns.size, columns.size)), np.zeros((len(fixed), columns.size))
        weighted, step = fixed * self.weights, max(_ROWS_AT_ONCE, columns.size)
        for start in range(0, self.rows.size, step):
            rows = slice(start, start + step)
            part: Any = self.random[rows] if columns.size == self.width else self.random[rows][:, columns]
            mixed += weighted[:, rows] @ part
            part = part if is_even else part * np.sqrt(self.weights[rows, None])
            own += dense(part.T @ part)
        whole = np.block([[weighted @ fixed.T, mixed], [mixed.T, own * (self.weights[0] if is_even else 1)]])
        order = np.r_[0, len(fixed) : features.size, 1 : len(fixed)]
        return np.asarray(whole[np.ix_(order, order)])

    def is_far(self, features: Ints, ratio: float) -> bool:
        """Whether some of them lie more than that many standard deviations from 0."""
        if self.is_pilot or self.rows.size < 2 or not features.any():
            return False
        features = np.union1d(0, features)
        probe = self.table(slice(0, None, 1 + self.rows.size // _PROBE_ROWS), features)
        spreads = np.ptp(probe, axis=0) / 4
        if (flat := _flat_columns(probe)).size > 1:  # the first is the constant
            spreads[flat] = (self.table(slice(None), features[flat]) - probe[0, flat]).std(axis=0)
        spreads[spreads == 0] = 1 / OFFSET_RATIO  # so the intercept's 1 is just not an offset
        return bool((np.abs(probe[0]) / ratio > spreads).any())

    def means(self, features: Ints) -> Floats:
        """The weighted sum of each feature."""
        if self.is_pilot and not features.any():
            return np.full(features.size, self._extent[1])
        return added(self.by_part(SampleGroup._sums, bool(features.any())))[features]

    def _sums(self, has_features: bool) -> Floats:
        from drodsl.program.matrices import weighted_sums  # it needs SciPy, as checking a model does not

        random = weighted_sums(self.random, self.weights[None])[0] if has_features else np.zeros(self.width)
        if has_features and self.rows.size:
            # The errors in a long sum of equal numbers do not cancel, so those are summed from their level.
            probe = dense(self.random[:: 1 + self.rows.size // _PROBE_ROWS])
            if (flat := _flat_columns(probe)).size:
                rest = self.weights @ (dense(self.random[:, flat]) - probe[0, flat])
                random[flat] = probe[0, flat] * self.weights.sum() + rest
        sums: Floats = np.r_[self.weights.sum(), random, [self.weights @ c for c in self._columns]]
        return sums

    def finish(self, has_rows: bool) -> Block:
        sources, shares = self.samples.in_whole(self.rows), self.shares_of and self.shares_of(self)
        if (self.is_summed_up or self.is_pilot) and not has_rows:
            return Block(np.zeros((self.rows.size, 0)), self.weights, sources, np.zeros(0), shares)
        reach = [self.reach[r - 1] * np.abs(self._column(f)).mean() if r else 0 for r, f in self._origins]
        reaches, whole = np.r_[self.reach, reach, np.zeros(self.rows.size * self._has_indicators)], None
        if self.is_pilot:
            recipe = replace(self._recipe(), reach=reaches)
            count, _, least = self._extent
            whole = Whole(self.samples.parts, recipe.block, count, least, np.zeros(reaches.size))
        return Block(self.data(), self.weights, sources, reaches, shares, whole)

    def data(self) -> Matrix:
        """A column for each feature."""
        data, indicators = self.random, self.rows.size * self._has_indicators
        if self._columns and isinstance(data, np.ndarray) and not indicators:
            # Copying is several times quicker in the order in which the data is stored.
            data = np.hstack([data, np.array(self._columns).T.copy("F" if np.isfortran(data) else "C")])
        elif self._columns or indicators:
            from scipy import sparse

            derived = np.reshape(self._columns, (len(self._columns), self.rows.size)).T
            parts = [
                sparse.csr_array(p) for p in (data, derived, sparse.eye_array(self.rows.size, indicators))
            ]
            data = sparse.csr_array(sparse.hstack(parts))
        return data

    def _column(self, feature: int) -> Floats:
        if feature > self.width:
            return self._columns[feature - self.width - 1]
        return dense(self.random[:, [feature - 1]]).ravel()

    def _fixed_feature(
        self, column: Floats, key: object, source: _Entry | tuple[int, int] | None = None
    ) -> int:
        if key not in self._known:
            self._known[key] = self._add(column, 0, self.width + len(self._columns) + 1, source)
        return self._known[key]

    def _product(self, left: int, right: int) -> int:
        origins = (self._origins[f - self.width - 1] if f > self.width else (f, 0) for f in (left, right))
        (random, other), fixed = (sorted(part, reverse=True) for part in zip(*origins, strict=True))
        if other or not random:  # two random values meet only where nothing moves them
            column, pair = self._column(left) * self._column(right), (left, right)
            return self._fixed_feature(column, frozenset(pair) if self.is_pilot else column.tobytes(), pair)
        factor = self._product(*fixed) if all(fixed) else fixed[0]
        if (random, factor) not in self._known:
            self._known[random, factor] = self._add(
                self._column(random) * self._column(factor), random, factor, (random, factor)
            )
        return self._known[random, factor]

    def _add(self, column: Floats, random: int, fixed: int, source: _Entry | tuple[int, int] | None) -> int:
        assert not self._has_indicators
        self._columns.append(column)
        self._origins.append((random, fixed))
        self._sources.append(source)
        return self.width + len(self._columns)


def _flat_columns(probe: Floats) -> Ints:
    """Those that stay at one level other than 0 in these rows. They may still change in a few others."""
    return np.flatnonzero((probe == probe[0]).all(axis=0) & (probe[0] != 0))
