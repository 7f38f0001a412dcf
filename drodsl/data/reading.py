"""Reads all of a model's tables: first what its sets need, and then the samples over those sets."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path

import numpy as np

from drodsl.base.faults import each
from drodsl.base.phrases import printable
from drodsl.data.keyed import KeyedTable
from drodsl.data.load import load_samples
from drodsl.data.memory import is_distributed
from drodsl.data.samples import Samples
from drodsl.data.sources import Sources, open_source
from drodsl.data.table import Table
from drodsl.ir.tables import TableFacts, TableSpec


def read_tables(
    specs: Mapping[str, TableSpec],
    sources: Mapping[str, object],
    with_sets: Callable[[Mapping[str, TableFacts]], Mapping[str, TableSpec]],
    in_parts: bool = False,
) -> dict[str, Samples]:
    """`with_sets` gives the specs again, with the members that those facts give to their sets.

    Unless the caller can work `in_parts`, a table on a cluster is refused.
    """
    tables: dict[str, Samples] = {}
    waiting: dict[str, Callable[[TableSpec], Samples]] = {}  # for the sets

    def read(name: str) -> None:
        spec = specs[name]
        load: Callable[[TableSpec], Samples]
        if in_parts and spec.has_samples and is_distributed(sources[name]):
            from drodsl.data.distributed.pieces import header_of
            from drodsl.data.distributed.training import load_in_parts

            load = partial(load_in_parts, source=sources[name])
            if not (spec.is_keyed or spec.reads):
                tables[name] = load(spec)
                return
            keyed = KeyedTable(spec, header_of(spec, sources[name]))
        else:
            opened = open_source(spec, sources[name])
            keyed = KeyedTable(spec, opened.shared)
            load = partial(_loaded, keyed, opened)
        entries = keyed.entries()
        if spec.is_keyed:
            waiting[name] = load
        is_ready = (spec.has_samples or spec.listing) and not spec.is_keyed
        samples = load(spec) if is_ready else _without_samples(keyed.table)
        tables[name] = replace(samples, facts=replace(samples.facts, entries=entries))

    each(read, [name for name, spec in specs.items() if spec.has_samples or spec.listing or spec.reads])
    specs = with_sets({name: samples.facts for name, samples in tables.items()}) if waiting else specs

    def lay_out(name: str) -> None:
        samples = waiting[name](specs[name])
        tables[name] = replace(samples, facts=replace(samples.facts, entries=tables[name].facts.entries))

    each(lay_out, list(waiting))
    files = {
        name: Path(path).absolute() for name, path in sources.items() if isinstance(path, str | PathLike)
    }
    return {name: replace(samples, file=files.get(name)) for name, samples in tables.items()}


def _loaded(keyed: KeyedTable, opened: Sources, spec: TableSpec) -> Samples:
    return load_samples(*keyed.under(spec).laid_out(opened)) if spec.is_keyed else load_samples(spec, opened)


def _without_samples(table: Table) -> Samples:
    empty, notes = np.empty((1, 0)), tuple(map(printable, table.notes))
    return Samples(table.origin, empty, (), empty, (), None, {}, np.ones(1), None, TableFacts({}, {}), notes)
