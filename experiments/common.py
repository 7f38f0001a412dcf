"""Data, tables and the plot that the experiments share."""

import io
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Memory
from matplotlib.figure import Figure
from PIL import Image
from scipy import stats

from drodsl.base.files import write_atomically
from drodsl.pictures.files import rendered

CHECKOUT = Path(__file__).parents[1]
MODELS = CHECKOUT / "models"

# Keeps finished parts on disk, if a folder is named. It does not notice a change to the code that they call.
cached = Memory(os.environ.get("EXPERIMENTS_CACHE"), verbose=0).cache


def labelled(file: str) -> tuple[np.ndarray, np.ndarray]:
    """The features, and the last column as 0 and 1."""
    frame = pd.read_csv(MODELS / "data" / file)
    return frame.iloc[:, :-1].to_numpy(), np.unique(frame.iloc[:, -1], return_inverse=True)[1]


def save_small(figure: Figure, path: Path, dpi: int = 110) -> None:
    """As a PNG with a palette, which is a third of the size."""
    stream = io.BytesIO()
    image = Image.open(io.BytesIO(rendered(figure, "png", dpi=dpi))).convert("RGB")
    image.quantize(256, Image.Quantize.FASTOCTREE).save(stream, "png", optimize=True)
    write_atomically(path, stream.getvalue())


def markdown(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in [header, ["---"] * len(header), *rows])


def spread(values: pd.Series, digits: int) -> str:
    return f"{values.mean():.{digits}f} ± {values.std():.{digits}f}"


def paired(differences: pd.Series, digits: int) -> str:
    """The mean with its 95% t interval, in bold if that leaves out 0."""
    mean, half = differences.mean(), stats.t.ppf(0.975, len(differences) - 1) * differences.sem()
    text = f"{mean:+.{digits}f} ({mean - half:+.{digits}f} to {mean + half:+.{digits}f})"
    return f"**{text}**" if abs(mean) > half else text


def dots(runs: pd.DataFrame, panel: str, group: str, value: str, labels: tuple[str, str]) -> Figure:
    """A dot for each run and a bar at the mean, with the methods side by side in each group."""
    panels, methods = runs[panel].unique(), runs["method"].unique()
    figure = Figure(figsize=(8.4, 3.5), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        own = runs[runs[panel] == name]
        groups = list(own[group].unique())
        for (level, method), part in own.groupby([group, "method"]):
            k = list(methods).index(method)
            place = groups.index(level) + 0.8 * ((k + 0.5) / len(methods) - 0.5)
            jitter = np.linspace(-0.04, 0.04, len(part))
            axes.plot(place + jitter, part[value], ".", color=f"C{k}", alpha=0.6, label=method)
            axes.hlines(part[value].mean(), place - 0.08, place + 0.08, color="black", zorder=3)
        axes.set_xticks(range(len(groups)), map(str, groups))
        axes.set(title=name, xlabel=labels[0], ylabel=labels[1])
        axes.grid(axis="y", alpha=0.3)
        axes.spines[["top", "right"]].set_visible(False)
    handles = {line.get_label(): line for line in figure.axes[0].lines}
    shown = [handles[method] for method in methods]
    figure.legend(handles=shown, loc="outside lower center", ncols=len(shown), frameon=False, markerscale=2)
    return figure
