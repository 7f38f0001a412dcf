from pathlib import Path

import click

from drodsl.base.phrases import printable
from drodsl.ui.cli import options
from drodsl.ui.cli.text import show


@click.command("check")
@options.model_argument
@options.set_option
@options.json_option
def command(path: Path, params: dict[str, str], wants_json: bool) -> None:
    """Check a model without reading its data."""
    from drodsl.api.model import load
    from drodsl.compile.set_registry import Signatures
    from drodsl.language.check import check

    model = load(path)
    if params:
        check(model.tree, Signatures(), params)
    show({"model": str(path), "ok": True}, [f"{printable(path)}: ok"], wants_json)
