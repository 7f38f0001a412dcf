import os
from pathlib import Path

import click

from drodsl.base.diagnostics import error
from drodsl.base.files import write_atomically
from drodsl.base.phrases import counted, printable
from drodsl.base.resources import bundled
from drodsl.display.lines import columns
from drodsl.ui.cli import options
from drodsl.ui.cli.text import show


@click.command("examples")
@click.argument("folder", metavar="[DIR]", required=False, type=options.FILE)
@options.json_option
def command(folder: Path | None, wants_json: bool) -> None:
    """List the bundled models, or copy them into DIR.

    Their data is copied too. A file that is already in DIR is never replaced.
    """
    home = bundled("models")
    if folder is None:
        titles = {model.name: _title(model) for model in sorted(home.glob("*.dro"))}
        lines = [*columns(list(titles.items())), "", "`drodsl examples DIR` copies them with their data."]
        show({"examples": titles}, lines, wants_json)
        return
    copied, kept = [], []
    for original in sorted(path for path in home.rglob("*") if path.suffix in (".dro", ".csv", ".md")):
        copy, content = folder / original.relative_to(home), original.read_bytes()
        try:
            if not os.path.lexists(copy):
                copy.parent.mkdir(parents=True, exist_ok=True)
                write_atomically(copy, content)
                copied.append(str(copy))
            elif not copy.is_file() or copy.read_bytes() != content:
                kept.append(str(copy))
        except OSError as failure:
            raise error("cannot-write", f"cannot write {copy}: {failure.strerror}") from None
    lines = [f"copied {counted(len(copied), 'file')} to {folder}"]
    lines += [f"kept {path}, which differs from the bundled file" for path in kept]
    show({"copied": copied, "kept": kept}, map(printable, lines), wants_json)


def _title(model: Path) -> str:
    return model.read_text(encoding="utf-8").partition("\n")[0].lstrip("# ")
