"""Checks, before anything is compiled, that each support has points and holds the samples."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from drodsl.base.arrays import Floats, dense
from drodsl.base.diagnostics import Diagnostic, DroError, error
from drodsl.data.instance import Instance
from drodsl.data.samples import Samples
from drodsl.ir.build import constant
from drodsl.ir.expressions import Risk
from drodsl.ir.rewrite import highest_mean, optimised, worst_cases
from drodsl.ir.sets import Membership, Region, Support
from drodsl.solve.proofs import is_infeasible
from drodsl.solve.request import Request
from drodsl.verify.mixtures import Mixture
from drodsl.verify.ranges import Geometry
from drodsl.verify.robust import geometry_of
from drodsl.verify.supports import Face, faces_of, sample_steps

_COLUMNS_NAMED = 4


def admit_samples(instance: Instance) -> Instance:
    """Returns the instance with each support widened by the round-off with which samples miss it."""
    holds_samples: dict[Support, Samples | None] = {}
    for risk in worst_cases([*optimised(instance.model), *instance.model.reports.values()]):
        for support, held in _supports(instance, risk):
            holds_samples[support] = holds_samples.get(support) or held
    allowances: dict[Membership, Floats] = {}
    faults: dict[object, Diagnostic] = {}
    for support, samples in holds_samples.items():
        faces, known = faces_of(instance, support), len(faults)
        for face in faces:
            if samples is None or face.holds(samples.random):
                continue
            miss = face.miss(samples.random) * (samples.weights > 0)
            if not miss.any():
                continue
            if (
                beyond := (face.excess(samples.random, sample_steps(samples.random)) > 1) & (miss != 0)
            ).any():
                faults.setdefault(face.member.span, _outside(support, face, samples, miss * beyond))
            elif face.member.region is not Region.ZERO:
                allowances[face.member] = miss.max(axis=1)
        if (len(faults) > known or samples is None) and _is_empty(geometry_of(instance, support)):
            raise error(
                "support",
                f"the support `{support.name}` is empty",
                support.span,
                "no point meets all of these conditions",
                "look for a bound that is reversed or in other units",
            )
    if faults:
        raise DroError(*faults.values())
    return replace(instance, allowances=allowances)


def _supports(instance: Instance, risk: Risk) -> Iterator[tuple[Support, Samples | None]]:
    """Each with the samples that it must hold, if any. One with statistics is another in each group."""
    assert risk.ambiguity is not None
    for each in (risk.ambiguity, *risk.ambiguity.parts):
        if (support := each.support) is None or each.parts:
            continue
        if not support.has_statistics:
            yield support, instance.samples(risk.table) if each.signature.needs_samples else None
        else:
            for part in Mixture(instance, highest_mean(risk, constant(0, risk.span))).parts:
                yield from _supports(part.instance, part.risk)


def _outside(support: Support, face: Face, samples: Samples, miss: Floats) -> Diagnostic:
    rows = np.flatnonzero(miss.any(axis=0))
    entry = int(np.argmax(miss[:, rows[0]]))
    is_linear = face.member.region.is_linear
    columns = np.unique((face.rates[[entry]] if is_linear else face.rates).nonzero()[1])
    point = dense(samples.random[rows[:1]])[0]
    cells = [f"`{samples.random_columns[k]}` is {point[k]:.12g}" for k in columns[:_COLUMNS_NAMED]]
    others = f", and {rows.size - 1:,} more after it" if rows.size > 1 else ""
    return Diagnostic(
        "support",
        f"the sample at {samples.place(rows[0])} lies outside the support `{support.name}`{others}",
        face.member.span,
        f"{', '.join(cells)}{', ...' * (columns.size > _COLUMNS_NAMED)}: off by {miss[entry, rows[0]]:.3g}",
        "a support must hold every sample: widen it, or correct the data",
    )


def _is_empty(geometry: Geometry) -> bool:
    """Most supports hold the point of their hull that is nearest to the origin, and need no solver."""
    if geometry.is_box and np.less(*geometry.hull).all():
        return False
    has_start = not any(face.miss(geometry.start[None]).any() for face in geometry.faces)
    return not has_start and is_infeasible(geometry.program.program, Request())
