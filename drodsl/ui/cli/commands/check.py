from pathlib import Path

import click

from drodsl.base.phrases import printable
from drodsl.ui.cli import options
from drodsl.ui.cli.text import as_json, say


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
    say(as_json({"model": str(path), "ok": True}) if wants_json else f"{printable(path)}: ok")
