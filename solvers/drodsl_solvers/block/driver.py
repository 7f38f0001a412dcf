"""Splits the samples into batches, and runs the iteration on them."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace
from itertools import islice, pairwise

import numpy as np

from drodsl.arrays import Floats
from drodsl_solvers.block.batch import Batch
from drodsl_solvers.block.iteration import Iterate, Iteration, Outcome, Refresh
from drodsl_solvers.block.options import Options
from drodsl_solvers.block.parts import Shared
from drodsl_solvers.block.samples import Samples, merged
from drodsl_solvers.block.structure import Core

_SHARED_WEIGHT = 0.1  # of all shared rows together, in the centring
_THREADED_WORK = 1_000_000  # numbers read in one iteration, below which threads only wait for each other


def solve_whole(
    core: Core,
    blocks: Sequence[Samples],
    options: Options,
    pool: Executor,
    refresh: Refresh | None = None,
    start: tuple[Iterate, float] | None = None,
) -> Outcome:
    """Points have one entry for each block. A start is a point and the mu to centre it at."""
    work = sum(block.work for block in blocks)
    is_threaded = options.threads > 1 and work >= _THREADED_WORK
    threads = min(options.threads, 2 * work // _THREADED_WORK)
    spans = [block.spans(round(threads * block.work / work) if is_threaded else 1) for block in blocks]
    places = [(k, span) for k, own in enumerate(spans) for span in own]
    parts = [blocks[k].part(span) for k, span in places]
    batches = [Batch(each) for each in ([[part] for part in parts] if is_threaded else merged(parts))]
    # Centred with the weight of a whole table each, the shared rows would bend the path far out of the way.
    count, total = sum(b.weights.size for b in blocks), sum(float(b.weights.sum()) for b in blocks)
    degree = max(sum(run.degree for run in core.layout.runs), 1)
    shared = Shared(core, min(total, 1) * max(_SHARED_WEIGHT / degree, 1 / count) if count else 1 / degree)
    iteration = Iteration(shared, batches, options, pool if is_threaded else None)
    if start is None:
        iteration.size_start()
    else:
        point, mu = start
        shared.resume(point.shared, point.shared_multipliers, mu)
        waiting = iter(places)
        for batch in batches:
            taken = list(islice(waiting, len(batch.parts)))
            own, multipliers = (
                np.hstack([side[k][:, span] for k, span in taken])
                for side in (point.locals, point.multipliers)
            )
            batch.resume(point.shared, own, multipliers, mu)
    outcome = iteration.run(refresh)
    ends = list(pairwise(np.cumsum([0, *map(len, spans)])))

    def joined(by_batch: list[Floats], sizes: list[int]) -> list[Floats]:
        arrays = [
            array[:, span] for batch, array in zip(batches, by_batch, strict=True) for _, span in batch.parts
        ]
        return [
            np.hstack([np.zeros((size, 0)), *arrays[a:b]]) for size, (a, b) in zip(sizes, ends, strict=True)
        ]

    templates, point = [block.plan.template for block in blocks], outcome.point
    by_block = replace(
        point,
        locals=joined(point.locals, [template.locals for template in templates]),
        multipliers=joined(point.multipliers, [template.entries.size for template in templates]),
    )
    return replace(outcome, point=by_block)
