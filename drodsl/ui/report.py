"""A solved model as one HTML page that needs no network and runs no script."""

import math
import time
from base64 import b64encode
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
from matplotlib.axes import Axes

from drodsl import pictures
from drodsl.api.model import Model
from drodsl.api.problem import Problem
from drodsl.api.result import Result
from drodsl.base.arrays import Floats
from drodsl.base.diagnostics import DroError, error
from drodsl.base.phrases import counted, first_few, number
from drodsl.data.samples import Samples
from drodsl.display import html, tables
from drodsl.display.noise import without_noise
from drodsl.ir.index_sets import IndexSet
from drodsl.pictures.files import rendered
from drodsl.pictures.policy import timed_values
from drodsl.pictures.sweep import Sweep

_WORST_CASES, _DECISIONS, _TIMED, _PARAM_ENTRIES = 4, 3, 4, 8  # the most that are shown
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #222; background: #fff; max-width: 70em;
  margin: 2em auto; padding: 0 1.2em; overflow-wrap: anywhere }
h2 { border-bottom: 1px solid #ddd; margin-top: 1.6em }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { vertical-align: top }
tbody th { white-space: nowrap }
thead { border-bottom: 1px solid #bbb }
pre { background: #f6f8fa; padding: 1em; font-size: 13px; white-space: pre-wrap; margin: 0; width: 100% }
.tables { display: flex; flex-wrap: wrap; gap: 1em 3em; align-items: flex-start }
.pictures { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(28em, 100%), 1fr)); gap: 2em }
figure { margin: 0; break-inside: avoid }
img { width: 100% }
"""


@dataclass
class _Solves:
    """Runs the further solves that pictures need, within one shared time limit."""

    seconds: float
    durations: list[float]  # of the solves so far
    solver: str | None
    options: Mapping[str, object] | None
    started: float = field(default_factory=time.monotonic)
    done: dict[str, Result] = field(default_factory=dict)

    def left(self, solves: int = 1) -> float:
        left = self.seconds - (time.monotonic() - self.started)
        if left <= solves * median(self.durations):
            message = f"its solves do not fit in {self.seconds:g} s; --picture-time allows more"
            raise error("limit", message)
        return left

    def __call__(self, problem: Problem) -> Result:
        if (key := repr(problem.params)) not in self.done:
            self.done[key] = problem.solve(self.solver, time_limit=self.left(), options=self.options)
            self.durations.append(self.done[key].seconds)
        return self.done[key]


def page(
    model: Model,
    problem: Problem,
    result: Result,
    *,
    data: object = None,
    picture_time: float = 30,
    solver: str | None = None,
    options: Mapping[str, object] | None = None,
) -> str:
    """`data` is what the problem was compiled with, and `solver` and `options` what it was solved with."""
    assert result.origin is not None
    instance, title = result.origin[1], html.text(Path(model.source.name).name)
    head, foot = tables.solution_facts(result)
    if result.certificate is not None and result.objective is not None:
        checked = " and ".join(result.certificate.checked)
        head.append(("bounds checked", checked or "neither"))
    values = [html.table(rows) for rows in tables.value_tables(without_noise(problem, result))]
    inputs = [
        (name, f"{_use(samples, name in instance.sampled)} from {Path(samples.origin).name}")
        for name, samples in instance.tables.items()
    ]
    inputs += [(name, _members(among)) for name, among in instance.model.sets.items()]
    inputs += [
        (name, _entries(np.ravel(value)) + " (set for this run)" * (name in problem.params))
        for name, value in instance.model.params.items()
        if value is not None
    ]
    solves = _Solves(picture_time, [result.seconds], solver, options)
    sections = {
        "Answer": html.facts(head + foot) + _notes(list(result.messages)),
        "Solution": _side_by_side(values),
        "Pictures": _gallery(_pictures(model, problem, result, data, solves)),
        "Model": html.listing(model.source.text),
        "Data, params and program": _side_by_side(
            [html.facts(rows) for rows in (inputs, tables.program_facts(problem)) if rows]
        ),
    }
    body = "\n".join(f"<h2>{name}</h2>\n{content}" for name, content in sections.items() if content)
    return (
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{title}</title>\n<style>{_STYLE}</style>\n</head>\n<body>\n<h1>{title}</h1>\n{body}\n"
        "</body>\n</html>\n"
    )


def _use(samples: Samples, is_sampled: bool) -> str:
    return counted(samples.count, "sample" if samples.keys else "row") if is_sampled else "sets and params"


def _entries(values: Floats) -> str:
    return first_few([number(value) for value in values[: _PARAM_ENTRIES + 1]], _PARAM_ENTRIES)


def _members(among: IndexSet) -> str:
    count = int(among.length)
    first = first_few(list(map(among.text, range(min(count, _PARAM_ENTRIES + 1)))), _PARAM_ENTRIES, "; ")
    return f"{counted(count, 'member')}: {first}"


def _notes(notes: list[str]) -> str:
    return f"<ul>{''.join(f'<li>{html.text(note)}</li>' for note in notes)}</ul>" if notes else ""


def _side_by_side(blocks: list[str]) -> str:
    return f'<div class="tables">{"".join(blocks)}</div>' if blocks else ""


def _pictures(
    model: Model, problem: Problem, result: Result, data: object, solves: _Solves
) -> Iterator[tuple[str, Callable[[], tuple[Axes, str]]]]:
    """Each picture's title, and a function that draws and describes it. The cheapest come first."""

    def worst(name: str) -> tuple[Axes, str]:
        found = result.worst_cases[name]
        described = found.summary.replace("the worst case", "It", 1)
        return pictures.worst_case(result, name), f"{described}. Its value is {number(found.value)}."

    def lines() -> tuple[Axes, str]:
        text = "The regularised model cannot have its labels changed, and the plain one has the radius 0."
        return pictures.boundaries(problem, solve=solves), text

    def paths(name: str) -> tuple[Axes, str]:
        text = "Each dot is a solve on all the rows."
        return pictures.decisions(problem, variable=name, solve=solves), text

    def held_out() -> tuple[Axes, str]:
        radius = Sweep(problem).radius

        def watch(done: int, total: int) -> None:
            if done < total:
                solves.left(total - done)

        tuning = model.tune(
            {radius: None},
            data,
            {name: value for name, value in problem.params.items() if name != radius},
            solver=solves.solver,
            options=solves.options,
            time_limit=solves.left(),
            jobs=1,
            progress=watch,
            refit=False,
        )
        text = "Five folds of shuffled rows. For rows in time order, use drodsl tune --split time."
        if tuning.reliability is not None:
            text += f" Chosen: the least radius whose promise held on {tuning.reliability:.0%} of them."
        return pictures.scores(tuning), text

    def over_time(name: str) -> tuple[Axes, str]:
        return pictures.over_time(result, name), "Each decision uses only what it sees."

    assert result.origin is not None
    for name in list(timed_values(result.origin[1].model))[:_TIMED] if result.status.is_solved else ():
        yield f"{name} over time", partial(over_time, name)
    for name in list(result.worst_cases)[:_WORST_CASES] if result.status.is_solved else ():
        yield f"The worst case ({name})", partial(worst, name)
    yield "The separating line", lines
    declared = [each for each in result.origin[1].model.variables if not each.hidden]
    for each in sorted(declared, key=lambda each: -math.prod(map(int, each.shape)))[:_DECISIONS]:
        yield f"{each.name} along the radius", partial(paths, each.name)
    if result.status.is_solved:
        yield "The objective on held-out rows", held_out


def _gallery(wanted: Iterator[tuple[str, Callable[[], tuple[Axes, str]]]]) -> str:
    figures, missing = [], []
    for title, draw in wanted:
        try:
            axes, text = draw()
        except DroError as refused:
            if refused.diagnostics[0].code != "picture":  # that one does not suit this kind of model
                missing.append(f"{title} is left out: {refused.diagnostics[0].message}")
            continue
        # As an image, an SVG cannot run a script or load anything, whatever it holds.
        source = f"data:image/svg+xml;base64,{b64encode(rendered(axes, 'svg')).decode()}"
        caption = f"<figcaption><b>{html.text(title)}.</b> {html.text(text)}</figcaption>"
        figures.append(f'<figure>{caption}<img alt="{html.text(title)}" src="{source}"></figure>')
    return (f'<div class="pictures">{"".join(figures)}</div>' if figures else "") + _notes(missing)
