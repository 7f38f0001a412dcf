"""The plot of time against rows."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from benchmarks.rows import Point
from drodsl.pictures.files import save


def draw(points: list[Point], file: Path) -> None:
    points = sorted((point for point in points if not point.measure.failure), key=lambda point: point.rows)
    panels = sorted({point.panel for point in points})
    curves = sorted({point.curve for point in points}, key=lambda curve: (curve != "drodsl", curve))
    figure = Figure(figsize=(4.8 * len(panels), 4.2), layout="constrained")
    grid = figure.subplots(1, len(panels), sharex=True, sharey=True, squeeze=False)[0]
    legend = {}
    for axes, panel in zip(grid, panels, strict=True):
        for number, curve in enumerate(curves):
            own = [point for point in points if (point.panel, point.curve) == (panel, curve)]
            rows, seconds = [point.rows for point in own], [point.measure.amount for point in own]
            (legend[curve],) = axes.loglog(rows, seconds, "o-", color=f"C{number}")
        for point in points:
            if point.panel == panel and point.measure.is_stopped:
                place = point.rows, point.measure.amount
                axes.annotate("stopped", place, xytext=(6, -3), textcoords="offset points", size="small")
        axes.set(title=panel, xlabel="rows")
        axes.grid(alpha=0.3)
        axes.spines[["top", "right"]].set_visible(False)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter("{x:,.10g}")
            axis.set_minor_formatter(NullFormatter())
    grid[0].set_ylabel("wall time, seconds")
    figure.legend(legend.values(), legend, loc="outside lower center", ncols=len(legend), frameon=False)
    save(figure, file)
