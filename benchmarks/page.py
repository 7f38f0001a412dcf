"""Keeps the results file, and writes the performance page's table and plot from it."""

import json
import os
import platform
import re
from dataclasses import asdict
from importlib import metadata
from pathlib import Path
from typing import Any

from benchmarks import plot
from benchmarks.rows import Measure, Point, Row
from drodsl.base.files import write_atomically

CHECKOUT = Path(__file__).parents[1]
RESULTS, PAGE = "benchmarks/results.json", "docs/background/performance.md"
PLOT = "../images/time_against_rows.png"
START, END = "<!-- measured: start -->", "<!-- measured: end -->"
_COLUMNS = ("name", "work", "against", "drodsl", "other", "ratio", "target", "met", "optima")
HEADER = f"| {' | '.join(_COLUMNS)} |\n|{' --- |' * len(_COLUMNS)}"
_PACKAGES = (
    "drodsl numpy scipy pandas pyomo highspy clarabel "
    "ap_perf celer cvxpy dro ecos linopy rehline rsome scikit-learn skfolio skglm skwdro torch"
)


def line(name: str, row: Row) -> str:
    if row.theirs.failure:
        ratio = ""
    elif row.shows_cost:
        ratio = f"{'less than ' * row.theirs.is_stopped}{_figure(row.ratio)} times as much"
    else:
        ratio = f"{'more than ' * row.theirs.is_stopped}{_figure(row.ratio)} times as fast"
    targets = [("at least {:g}", row.faster), ("at most {:g}", row.at_most), ("within {:g} s", row.within)]
    target = next((form.format(value) for form, value in targets if value is not None), "")
    optima = [side.optimum for side in (row.ours, row.theirs)[: 1 if row.tolerance is None else 2]]
    shown = ", ".join(f"{optimum:.8g}" for optimum in optima if optimum is not None)
    cells = (row.work, row.against, _amount(row.ours), _amount(row.theirs), ratio, target, row.verdict, shown)
    return f"| `{name}` | {' | '.join(cells)} |"


def record(folder: Path, name: str, found: list[Row | Point]) -> None:
    """Replaces one benchmark's results, and keeps those of the others."""
    file = folder / RESULTS
    results = json.loads(file.read_text(encoding="utf-8")) if file.exists() else {}
    results[name] = {
        "machine": _machine(),
        "rows": [asdict(item) for item in found if isinstance(item, Row)],
        "points": [asdict(item) for item in found if isinstance(item, Point)],
    }
    results = dict(sorted(results.items()))
    for place in (file, (folder / PAGE).parent / PLOT):
        place.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(file, json.dumps(results, indent=1) + "\n")

    rows = [line(key, Row(**_revived(row))) for key, entry in results.items() for row in entry["rows"]]
    parts = ["\n".join([HEADER, *rows])]
    if points := [Point(**_revived(point)) for entry in results.values() for point in entry["points"]]:
        plot.draw(points, (folder / PAGE).parent / PLOT)
        parts.append(f"![Wall time against rows, on logarithmic axes]({PLOT})")
    machines: dict[str, list[str]] = {}
    for key, entry in results.items():
        machines.setdefault(entry["machine"], []).append(f"`{key}`")
    for machine, names in machines.items():
        parts.append(f"{'Measured' if len(machines) == 1 else ', '.join(names) + ': measured'} on {machine}.")
    before, _, rest = (CHECKOUT / PAGE).read_text(encoding="utf-8").partition(START)
    write_atomically(folder / PAGE, "\n\n".join([before + START, *parts, rest[rest.index(END) :]]))


def _revived(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: Measure(**value) if isinstance(value, dict) else value for key, value in fields.items()}


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _amount(measure: Measure) -> str:
    prefix = "failed after " if measure.failure else "more than " * measure.is_stopped
    return f"{prefix}{_figure(measure.amount)} {measure.unit}"


def _machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    installed = {package.name.lower(): package.version for package in metadata.distributions()}
    versions = ", ".join(f"{name} {installed[name]}" for name in _PACKAGES.split() if name in installed)
    return (
        f"{model[1] if model else platform.machine()}, {os.cpu_count()} logical cores, {memory:.0f} GiB, "
        f"{platform.system()}, with Python {platform.python_version()}, {versions}"
    )
