"""Benders' decomposition: HiGHS holds the shared variables, and cuts stand for the samples.

The samples of a block are split into runs. The mean cost of each part over each run has a variable, which
lies above its cuts. At the end, the samples' prices in each round, added up under the multipliers of that
round's cuts, are multipliers of the whole program. So the answer is proved like any other.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from drodsl.base.arrays import Bools, Floats, Ints, dense
from drodsl.base.tolerances import SOLVER_FEASIBILITY
from drodsl.base.watch import Watch
from drodsl.program.affine import Affine
from drodsl.program.algebraic import writable
from drodsl.program.matrices import summation, times
from drodsl.program.program import Program, Variables
from drodsl.program.simplex import Stalled
from drodsl.program.solver import Settings, Solution, Status
from drodsl.program.stages import SecondStage
from drodsl_solvers.pyomo.direct import Direct
from drodsl_solvers.pyomo.highs import FOR_ROUNDS, HighsEngine
from drodsl_solvers.pyomo.move_limits import MoveLimits
from drodsl_solvers.pyomo.problem import Linear
from drodsl_solvers.pyomo.subproblems import Maxima, Recourse, Response

_MEANS, _MEANS_OF_MAXIMA = 256, 64  # of a block. More of them save rounds, and make each round dearer
_ROUNDS = 200
_IDLE = 3  # rounds in a row without a multiplier, after which HiGHS is rid of a cut
_GUESS_SIZE, _FEWEST = 4000, 8  # the most variables and rows, and the fewest samples, behind a guess


class _Cuts:
    """The cuts of one block. Its means are the master's slots from `first` on, part by part."""

    def __init__(self, program: Program, stage: SecondStage, numbers: Ints, first: int) -> None:
        block, self.stage = program.blocks[stage.block], stage
        self._solve = Maxima(stage) if stage.is_maxima else Recourse(stage)
        means = _MEANS_OF_MAXIMA if stage.is_maxima else _MEANS
        runs = int(np.clip(means // stage.places.size, 1, block.count))
        self._run = np.arange(block.count) * runs // block.count
        self._starts, weights = (
            np.searchsorted(self._run, np.arange(runs)),
            np.bincount(self._run, block.weights),
        )
        self._shares = block.weights / weights[self._run]
        self._means = first + np.arange(stage.places.size * runs).reshape(-1, runs)
        self.costs = Affine.of_slots(self._means) * np.outer(self._solve.sizes, weights)
        self.places = stage.places.repeat(runs)

        terms = self._solve.offsets.merged()
        used, feature = np.unique(np.r_[0, terms.feature], return_inverse=True)
        self._terms = terms = replace(terms, slot=numbers[terms.slot], feature=feature[1:])
        self._data = np.ones((used.size, block.count))
        self._data[1:] = dense(block.data[:, used[1:] - 1]).T
        self._row_starts = np.searchsorted(terms.row, np.arange(terms.size + 1))
        # A cut's slope adds up the means of a row's price times a feature.
        varying = terms.where(terms.slot > 0)
        pairs, self._pair = np.unique(varying.row * used.size + varying.feature, return_inverse=True)
        self._pair_rows, self._weighted = pairs // used.size, self._data[pairs % used.size] * self._shares
        cells, cell = np.unique(self._solve.parts[varying.row] * first + varying.slot, return_inverse=True)
        self._adds: Any = sparse.csr_array((varying.value, (cell, self._pair)), (cells.size, pairs.size))
        self._parts, self._slots = np.divmod(cells, first)
        self._by_part = summation(self._parts, stage.places.size)
        self._rounds: list[tuple[Linear, Bools, Bools, Floats | Bools]] = []
        self.values, self.means = self._solve.values, np.zeros(0)  # at the last point

    def seeds(self, width: int) -> list[Linear]:
        """The cuts that are known before any solve."""
        z = np.r_[1, np.zeros(width)]
        return [self._cuts(z, response, np.inf) for response in self._solve.guesses(self._offsets(z))]

    def at(self, point: Floats, seed_duals: Mapping[Linear, Floats]) -> list[Linear]:
        """The cuts that the point violates. In the first round, also those that its multipliers suggest."""
        offsets, splits = self._offsets(z := np.r_[1, point]), []
        if seed_duals and isinstance(self._solve, Maxima):
            masses = np.zeros(len(offsets))
            for mix, _, prices in self._mixes(seed_duals):
                masses += mix.sum(axis=1)[self._solve.parts] * prices[:, 0]
            splits = [self._cuts(z, split, np.inf) for split in self._solve.splits(offsets, masses)]
        return [*splits, self._cuts(z, self._solve(offsets), -2 * SOLVER_FEASIBILITY)]

    def _mixes(self, duals: Mapping[Linear, Floats]) -> Iterator[tuple[Floats, Bools, Floats | Bools]]:
        """For each set of cuts with a multiplier: those by part and run, and what the cuts were made of."""
        for cuts, is_cut, is_priced, prices in self._rounds:
            mix = np.zeros(is_cut.shape)
            mix[is_cut] = np.maximum(duals[cuts], 0)
            if mix.any():
                yield mix, is_priced, prices

    def _offsets(self, z: Floats) -> Floats:
        terms, shape = self._terms, (self._terms.size, len(self._data))
        slopes: Any = sparse.csr_array((terms.value * z[terms.slot], terms.feature, self._row_starts), shape)
        return times(slopes, self._data)

    def _cuts(self, z: Floats, response: Response, slack: float) -> Linear:
        """The cuts that have less than that slack at z."""
        costs, prices, is_feasible = response
        missed = self._mean(~is_feasible * self._shares)
        if not (is_priced := missed == 0).all():  # a run with an infeasible sample gets the mean of its rays
            factors = np.where(is_priced[self._run], 1, ~is_feasible / (missed + is_priced)[self._run])
            costs, prices = costs * factors, prices * factors
        costs = self._mean(costs * self._shares)
        self.means = np.where(is_priced, costs, np.nan).ravel()
        is_cut = z[self._means] * is_priced - costs < slack
        rates = times(self._adds, self._mean(prices[self._pair_rows] * self._weighted))
        levels = costs + times(self._by_part, rates * z[self._slots, None])
        rows = np.cumsum(is_cut).reshape(is_cut.shape) - 1
        (cell, run), is_above = np.nonzero(is_cut[self._parts] & (rates != 0)), is_cut & is_priced
        entries = np.concatenate([rates[cell, run], np.ones(is_above.sum())])
        owners = np.concatenate([rows[self._parts[cell], run], rows[is_above]])
        slots = np.concatenate([self._slots[cell], self._means[is_above]])
        matrix = sparse.csr_array((entries, (owners, slots - 1)), (int(is_cut.sum()), z.size - 1))
        cuts = Linear(matrix, levels[is_cut], np.full(matrix.shape[0], np.inf))
        if is_cut.any():
            self._rounds.append((cuts, is_cut, is_priced, prices))
        return cuts

    def _mean(self, weighted: Floats) -> Floats:
        result: Floats = np.add.reduceat(weighted, self._starts, axis=-1)
        return result

    def multipliers(self, duals: Mapping[Linear, Floats]) -> Floats:
        """The multipliers of the block's rows, given the master's: a column for each sample."""
        total, masses = np.zeros((self._terms.size, self._run.size)), np.zeros(self._means.shape)
        for mix, is_priced, prices in self._mixes(duals):
            rows = np.flatnonzero(mix.sum(axis=1)[self._solve.parts])
            total[rows] += mix[self._solve.parts[rows]][:, self._run] * prices[rows]
            masses += mix * is_priced
        return self._solve.multipliers(total * self._shares, masses[:, self._run] * self._shares)


class _Pool:
    """The master's own rows and all cuts so far. Each step of HiGHS costs more with every row it holds."""

    def __init__(self, engine: HighsEngine, own: Linear) -> None:
        self._engine, self._own, self._count = engine, own.lower.size, 0
        self.rows: list[Linear] = []
        self._held, self._idle = np.zeros(0, np.intp), np.zeros(0)
        self.add([own])

    def add(self, found: list[Linear]) -> None:
        for rows in found:
            self._engine.add(rows)
        new = self._count + np.arange(sum(rows.lower.size for rows in found))
        self._held, self._idle = np.concatenate([self._held, new]), np.concatenate([self._idle, 0 * new])
        self.rows, self._count = self.rows + found, self._count + new.size

    def thin(self, duals: Floats) -> None:
        self._idle = (self._idle + 1) * ((duals == 0) & (self._held >= self._own))
        stays = ~self._engine.drop(self._idle >= _IDLE)
        self._held, self._idle = self._held[stays], self._idle[stays]

    def by_cuts(self, duals: Floats) -> dict[Linear, Floats]:
        """The multipliers of each of `rows`, from those of all rows."""
        ends = np.cumsum([own.lower.size for own in self.rows])
        return dict(zip(self.rows, np.split(duals, ends[:-1]), strict=True))

    def multipliers(self, duals: Floats, cost: Floats, matrix: Any) -> Floats:
        """All rows' multipliers, from those held. HiGHS's own have more round-off than a proof allows."""
        result = np.zeros(self._count)
        result[self._held] = duals
        result[self._held] += self._engine.correction(cost - matrix.T @ result) * (duals != 0)
        return result


def decomposed(
    program: Program, stages: list[SecondStage], settings: Settings, watch: Watch
) -> Solution | None:
    """The solution, or None where the program has no optimum or the cuts do not find it."""
    try:
        return _Master(program, stages).solve(settings, watch)
    except Stalled:
        return None


class _Master:
    def __init__(self, program: Program, stages: list[SecondStage]) -> None:
        self._program, is_shared = program, program.slot_blocks < 0
        self._numbers, count = np.cumsum(is_shared) - 1, int(is_shared.sum())
        self._blocks: list[_Cuts] = []
        for stage in stages:
            self._blocks.append(_Cuts(program, stage, self._numbers, count))
            count += self._blocks[-1].costs.size
        costs = Affine.stack([block.costs for block in self._blocks])
        places = np.concatenate([block.places for block in self._blocks])

        def restated(terms: Affine, first: int, sign: int) -> Affine:
            own, kept = (
                np.flatnonzero((first <= places) & (places < first + terms.size)),
                terms.where(is_shared[terms.slot]),
            )
            kept = replace(kept, slot=self._numbers[kept.slot])
            return (
                kept + costs.take(own).scatter(places[own] - first, terms.size) * sign if own.size else kept
            )

        shared = [rows for rows in program.rows if rows.block is None]
        firsts = np.cumsum([1, *(rows.terms.size for rows in shared)]).tolist()
        rows = [replace(r, terms=restated(r.terms, k, -1)) for r, k in zip(shared, firsts, strict=False)]
        variables = (Variables("shared", (count - 1,), 1),)
        self._direct = Direct(
            writable(Program((), variables, tuple(rows), restated(program.objective, 0, 1)))
        )

    def solve(self, settings: Settings, watch: Watch) -> Solution | None:
        problem, free = self._direct.problem, self._direct.problem.columns
        settings = replace(settings, options=FOR_ROUNDS)
        are_maxima = all(block.stage.is_maxima for block in self._blocks)
        limits = MoveLimits(free, self._numbers[-1], None if are_maxima else self._guess(settings, watch))
        if are_maxima:  # their first cuts hold the point, and limits on so many variables only delay it
            limits.widen(np.inf)
        pool = _Pool(engine := HighsEngine(problem.constant, settings, watch), problem.rows)
        pool.add([cuts for block in self._blocks for cuts in block.seeds(free.cost.size)])
        least, best = np.inf, None
        for count in range(1, 1 + _ROUNDS):
            answer = engine.solve(limits.columns, 0.0, watch.remaining)
            if not watch.remaining:
                return Solution(Status.LIMIT, best, iterations=count, message="the time limit was reached")
            if answer.status is not Status.OPTIMAL or answer.point is None or answer.duals is None:
                if not limits.widen(16):
                    break
                continue
            point = np.clip(answer.point, free.lower, free.upper)
            duals, is_held = pool.by_cuts(answer.duals) if count == 1 else {}, limits.follow(point)
            found = [cuts for block in self._blocks for cuts in block.at(point, duals)]
            if not any(cuts.lower.size for cuts in found):
                if not is_held:
                    multipliers = self._multipliers(pool, answer.duals)
                    return Solution(Status.OPTIMAL, self._values(point), multipliers, iterations=count)
                if not limits.widen(4):
                    break
            if not are_maxima:  # those have short cuts, and without old ones their parts run off one by one
                pool.thin(answer.duals)
            pool.add(found)
            reached = np.concatenate([point[: self._numbers[-1]], *(block.means for block in self._blocks)])
            if settings.time_limit is not None and (cost := float(free.cost @ reached)) < least:
                least, best = cost, self._values(point)
            if watch.is_due():
                settings.progress(f"round {count}, {answer.duals.size} rows")
        return None

    def _guess(self, settings: Settings, watch: Watch) -> Floats | None:
        """The shared variables that are best for a few of the samples, if those make a small program."""
        few = _GUESS_SIZE // sum(block.stage.slots.size + block.stage.offsets.size for block in self._blocks)
        if few < _FEWEST:
            return None
        parts = []
        for block in self._program.blocks:
            part = block.part(np.arange(0, block.count, 1 + block.count // few))
            parts.append(replace(part, weights=part.weights * block.weights.sum() / part.weights.sum()))
        direct = Direct(writable(replace(self._program, blocks=tuple(parts))))
        engine = HighsEngine(0.0, settings, watch)
        engine.add(direct.problem.rows)
        answer = engine.solve(direct.problem.columns, 0.0, watch.remaining)
        if answer.status is not Status.OPTIMAL or answer.point is None:
            return None
        values = zip(self._program.variables, direct.load(answer.point), strict=True)
        return np.hstack([np.zeros(0), *(value for family, value in values if family.block is None)])

    def _values(self, point: Floats) -> tuple[Floats, ...]:
        own, values = {b.stage.block: (b.stage.slots, b.values()) for b in self._blocks}, []
        for family in self._program.variables:
            if family.block is None:
                values.append(point[self._numbers[family.slots] - 1])
            else:
                slots, table = own[family.block]
                first = np.searchsorted(slots, family.start)
                values.append(np.ascontiguousarray(table[first : first + family.size].T))
        return tuple(values)

    def _multipliers(self, pool: _Pool, duals: Floats) -> tuple[Floats, ...]:
        families, whole = self._program.rows, Linear.stack(pool.rows)
        duals = pool.multipliers(duals, self._direct.problem.columns.cost, whole.matrix)
        shared = (k for k, family in enumerate(families) if family.block is None)
        found = dict(zip(shared, self._direct.multipliers(duals, whole), strict=True))
        by_cuts = pool.by_cuts(duals / self._direct.weight)
        for block in self._blocks:
            ends = np.cumsum([families[k].terms.size for k in block.stage.families])
            own = np.split(block.multipliers(by_cuts), ends[:-1])
            found |= {k: np.ascontiguousarray(y.T) for k, y in zip(block.stage.families, own, strict=True)}
        return tuple(found[k] for k in range(len(families)))
