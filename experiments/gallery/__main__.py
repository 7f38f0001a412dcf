"""python -m experiments.gallery [MODEL ...]: writes the page, and draws these models' pictures or all."""

import sys

from matplotlib.figure import Figure

import drodsl
from drodsl.base.files import write_atomically
from experiments.common import CHECKOUT, MODELS, markdown, save_small
from experiments.gallery.themes import THEMES

PAGE, IMAGES = CHECKOUT / "docs" / "gallery.md", CHECKOUT / "docs" / "images" / "models"
CHARTS = {name: chart for models in THEMES.values() for name, (chart, _) in models.items()}
_OPENING = """\
<!-- `python -m experiments.gallery` writes this page and its pictures. -->

# Gallery

These are the models in `models/`. Each name leads to the model's text, whose comments explain it and state
its answer. `drodsl examples DIR` copies them all with [their data](../models/data/README.md), and
`drodsl solve DIR/NAME.dro` solves one. [Pictures](how-to/pictures.md) explains the marks.
"""


def row(name: str, caption: str) -> tuple[str, str]:
    """A model's line is its own first comment."""
    title = (MODELS / f"{name}.dro").read_text(encoding="utf-8").partition("\n")[0].removeprefix("# ")
    words = f"[`{name}`](../models/{name}.dro)<br>{title}.<br><br>*{caption}*"
    return words, f"![{caption}](images/models/{name}.png)"


def page() -> str:
    parts = [_OPENING]
    for theme, models in THEMES.items():
        rows = [row(name, caption) for name, (_, caption) in models.items()]
        parts.append(f"## {theme}\n\n{markdown(('model', 'picture'), rows)}\n")
    return "\n".join(parts)


def picture(name: str) -> Figure:
    figure = Figure(figsize=(5.8, 3.9), layout="constrained")
    CHARTS[name](drodsl.load(MODELS / f"{name}.dro").compile(), figure.add_subplot())
    return figure


if __name__ == "__main__":
    write_atomically(PAGE, page())
    for name in sys.argv[1:] or CHARTS:
        save_small(picture(name), IMAGES / f"{name}.png", dpi=90)
