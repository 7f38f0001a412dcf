"""What is shown of a program and of a solution, as rows of text."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TypeAlias

import numpy as np

from drodsl.base.arrays import Value
from drodsl.base.phrases import counted, number
from drodsl.base.records import is_series, key_texts
from drodsl.data.instance import Instance
from drodsl.display.lines import columns, notes, paragraphs
from drodsl.ir.labels import decision_labels, entry_index
from drodsl.ir.model import AxisLabels, Labels
from drodsl.ir.named import Named
from drodsl.program.program import Size
from drodsl.rewrite.driver import Driver
from drodsl.solve.answer import Answer
from drodsl.solve.worst_case import WorstCase

Facts: TypeAlias = list[tuple[str, str]]
Table: TypeAlias = list[tuple[str, ...]]  # under its header

_ALL_SHOWN, _LARGEST_SHOWN = 24, 12  # an array longer than the first is cut to the second


def program_facts(problem: Driver) -> Facts:
    rows = [("class", problem.program.kind), ("size", _size(problem.size))]
    if not problem.exact:
        rows.append(("exact", "not guaranteed; a solve says whether the approximation loses anything"))
    used = [f"{name}: {reason}" for name, reason in problem.reductions.items()] or ["none"]
    rows += [("" if k else "reductions", line) for k, line in enumerate(used)]
    return rows


def data_notes(problem: Driver) -> list[str]:
    return problem.instance.notes


def solution_lines(result: Answer, messages: Iterable[str], worst: WorstCase | None = None) -> list[str]:
    head, foot = solution_facts(result, worst)
    facts = columns(head + foot)  # aligned together, though the values stand between them
    values = [columns(rows, right=[1, 2]) for rows in value_tables(result)]
    return paragraphs(facts[: len(head)], *values, facts[len(head) :], notes(messages))


def solution_facts(result: Answer, worst: WorstCase | None = None) -> tuple[Facts, Facts]:
    """The facts that stand above the values, and those below."""
    head = [("status", str(result.status))]
    if result.objective is not None:
        head.append(("objective", number(0 if _may_be_zero(result) else result.objective)))
        if (ends := result.certificate) is not None:
            gap = "" if ends.gap is None else f", gap {ends.gap:.1g}"
            head.append(("certificate", f"optimum {_between(ends.lower, ends.upper)}{gap}"))
    if result.bounds is not None:
        head.append(("true optimum", _between(result.bounds.lower, result.bounds.upper)))

    foot = _class_signs(result.origin[1]) if result.variables and result.origin else []
    if worst is not None:
        foot.append(("worst case", worst.summary.removeprefix("the worst case ")))
    foot += [
        ("" if k else "radius", f"{number(r)} for {name}") for k, (name, r) in enumerate(result.radii.items())
    ]
    if result.radius_price is not None:
        foot.append(("radius price", number(result.radius_price)))
    foot += [("size", _size(result.size)), ("solver", result.solver), ("time", f"{result.seconds:.2f} s")]
    return head, foot


def shared_duals(result: Answer) -> dict[str, Value]:
    """The duals that are shown. A dual for each sample would crowd out the rest."""
    return {name: dual for name, dual in result.duals.items() if name not in result.sample_duals}


def value_tables(result: Answer) -> list[Table]:
    labels = labels_by_size(result)
    of_reports = {name: axes for name, axes in labels.items() if name in result.reports}
    intervals = [
        row
        for name, ends in result.intervals.items()
        for row in entry_rows(name, of_reports.get(name), *ends)
    ]
    tables = [
        [("decision", "value"), *_values(result.variables, labels)],
        [("rule of", "coefficient"), *_values(result.rules, {})],
        [("report", "value"), *_values(result.reports, labels)],
        [("dual of", "value"), *_values(shared_duals(result), {})],
        _criticality(result),
        [("interval of", "from", "to"), *intervals],
    ]
    return [rows for rows in tables if rows[1:]]


def labels_by_size(result: Answer) -> Labels:
    """Names from the data for the arrays that are declared by size. Finding them walks the whole model."""
    arrays = (value for value in (*result.variables.values(), *result.reports.values()) if np.ndim(value))
    return (
        decision_labels(result.origin[1].model) if result.origin and not all(map(is_series, arrays)) else {}
    )


def _may_be_zero(result: Answer) -> bool:
    """Whether the certificate cannot tell the optimum from 0."""
    ends = result.certificate
    if result.status != "optimal" or ends is None or ends.lower is None or ends.upper is None:
        return False
    return min(abs(ends.lower), abs(ends.upper)) <= abs(ends.upper - ends.lower)


def _class_signs(instance: Instance) -> Facts:
    return [
        ("classes", f"{spec.label.name} is -1 for {label.names[0]} and +1 for {label.names[1]}")
        for name, spec in instance.model.tables.items()
        if spec.label and (label := instance.tables[name].label) and len(label.names) == 2
    ]


def _size(size: Size) -> str:
    counts = {"variable": size.variables, "constraint": size.constraints, "nonzero": size.nonzeros}
    return ", ".join(counted(count, noun) for noun, count in counts.items())


def _between(lower: float | None, upper: float | None) -> str:
    if lower is not None and upper is not None:
        return f"between {number(lower, 9)} and {number(upper, 9)}"
    if lower is not None:
        return f"at least {number(lower, 9)}"
    return "unknown" if upper is None else f"at most {number(upper, 9)}"


def _criticality(result: Answer) -> Table:
    """The table of the first worst case that has criticalities."""
    for place, chances in result.criticality.items():
        ranked = sorted(chances.items(), key=lambda item: -item[1])
        shown = ranked if len(ranked) <= _ALL_SHOWN else ranked[:_LARGEST_SHOWN]
        rows: Table = [(name, f"{chance:.4f}") for name, chance in shown]
        rows += [(f"... and {len(ranked) - len(shown):,} more",)] * (len(shown) < len(ranked))
        return [(f"criticality in {place}", "probability"), *rows]
    return []


def _values(values: Mapping[str, Named], labels: Labels) -> Table:
    return [row for name, value in values.items() for row in entry_rows(name, labels.get(name), value)]


def entry_rows(name: str, axes: tuple[AxisLabels, ...] | None, *arrays: Named) -> Table:
    """A row for each entry, or for the nonzero or largest of many, with a figure from each array."""
    first = arrays[0]
    shape, figures = np.shape(first), np.column_stack([np.ravel(array) for array in arrays])
    sizes, shown = np.abs(figures).max(axis=1), np.arange(len(figures))
    if sizes.size > _ALL_SHOWN:
        count = int(np.count_nonzero(sizes))
        count = max(count, 1) if is_series(first) and count <= _ALL_SHOWN else _LARGEST_SHOWN
        shown = np.sort(np.argsort(-sizes, kind="stable")[:count])
    if is_series(first):
        indices = key_texts(first.index[shown])
    else:
        indices = [entry_index(axes or [None] * len(shape), np.unravel_index(k, shape)) for k in shown]
    rows: Table = [
        (f"{name}[{index}]" if shape else name, *map(number, figures[entry]))
        for entry, index in zip(shown, indices, strict=True)
    ]
    if hidden := sizes.size - shown.size:
        rows.append((f"... and {hidden:,} {'smaller' if np.delete(sizes, shown).any() else 'zero'} entries",))
    return rows
