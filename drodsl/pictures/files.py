"""Pictures as files."""

import io
import os
import warnings
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from drodsl.base.diagnostics import error
from drodsl.base.files import write_atomically

_DATELESS: dict[str, dict[str, None]] = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}


def format_of(path: str | os.PathLike[str]) -> str:
    if (suffix := Path(path).suffix.casefold()[1:]) not in _DATELESS:
        message = f"cannot write {path}: its name does not say what kind of picture it is"
        raise error("cannot-write", message, help="end it with .png, .svg or .pdf")
    return suffix


def rendered(picture: Axes | Figure, format: str, dpi: float = 130) -> bytes:
    """The same picture always gives the same bytes. An SVG keeps its text as text."""
    figure, stream = picture.get_figure(root=True), io.BytesIO()
    assert figure is not None
    with warnings.catch_warnings(), matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "drodsl"}):
        if format == "svg":  # the viewer's fonts draw it, not ours
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(stream, format=format, dpi=dpi, metadata=_DATELESS[format])
    return stream.getvalue()


def save(picture: Axes | Figure, path: str | os.PathLike[str], dpi: float = 130) -> None:
    """Saves a picture's whole figure to a path that ends in .png, .svg or .pdf, at `dpi` dots an inch.

    The file is replaced whole or not at all.
    """
    write_atomically(path, rendered(picture, format_of(path), dpi))
