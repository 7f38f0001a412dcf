"""Checks, before anything is compiled, that each support has points and holds the samples."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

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
        for face, misses in zip(faces, _misses_by_face(faces, samples), strict=False):
            if firsts := [each.first for each in misses if each.first]:
                count = sum(each.outside for each in misses)
                faults.setdefault(face.member.span, _outside(support, face, *firsts[0], count))
            elif misses and face.member.region is not Region.ZERO:
                allowances[face.member] = np.max([each.most for each in misses], axis=0)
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


class _Misses(NamedTuple):
    """How some samples miss a face."""

    most: Floats  # for each entry
    outside: int  # how many miss by more than round-off
    first: tuple[str, str] | None  # its place, and its cells


def _misses_by_face(faces: list[Face], samples: Samples | None) -> list[list[_Misses]]:
    if samples is None:
        return []
    # All the parts get one tolerance, for which the pilot will do.
    steps = None if samples.distributed is None else sample_steps(samples.random)
    found = samples.parts.map(_misses, faces, steps)
    return [list(filter(None, of_face)) for of_face in zip(*found, strict=True)]


def _misses(part: Samples, faces: list[Face], steps: Floats | None) -> list[_Misses | None]:
    def of(face: Face) -> _Misses | None:
        if face.holds(part.random) or not (miss := face.miss(part.random) * (part.weights > 0)).any():
            return None
        excess = face.excess(part.random, sample_steps(part.random) if steps is None else steps)
        rows = np.flatnonzero((beyond := np.where(excess > 1, miss, 0)).any(axis=0))
        first = _described(face, part, rows[0], beyond[:, rows[0]]) if rows.size else None
        return _Misses(miss.max(axis=1), rows.size, first)

    return list(map(of, faces))


def _described(face: Face, part: Samples, row: int, miss: Floats) -> tuple[str, str]:
    entry, point = int(np.argmax(miss)), dense(part.random[row : row + 1])[0]
    columns = np.unique((face.rates[[entry]] if face.member.region.is_linear else face.rates).nonzero()[1])
    cells = [f"`{part.random_columns[k]}` is {point[k]:.12g}" for k in columns[:_COLUMNS_NAMED]]
    more = ", ..." * (columns.size > _COLUMNS_NAMED)
    return part.place(row), f"{', '.join(cells)}{more}: off by {miss[entry]:.3g}"


def _outside(support: Support, face: Face, place: str, cells: str, count: int) -> Diagnostic:
    others = f", and {count - 1:,} more after it" if count > 1 else ""
    return Diagnostic(
        "support",
        f"the sample at {place} lies outside the support `{support.name}`{others}",
        face.member.span,
        cells,
        "a support must hold every sample: widen it, or correct the data",
    )


def _is_empty(geometry: Geometry) -> bool:
    """Most supports hold the point of their hull that is nearest to the origin, and need no solver."""
    if geometry.is_box and np.less(*geometry.hull).all():
        return False
    has_start = not any(face.miss(geometry.start[None]).any() for face in geometry.faces)
    return not has_start and is_infeasible(geometry.program.program, Request())
