"""python docs/site/stage.py FOLDER: writes there the pages that Sphinx builds the site from.

The manual is plain Markdown, so that a git host shows it too. Its copy differs in two ways: the front page
gets the navigation that contents.md lists, and each linked file or folder outside docs/ becomes a page.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from pygments.lexers import find_lexer_class_for_filename

DOCS = Path(__file__).resolve().parents[1]
ROOT = DOCS.parent
# Code is matched too, so that what looks like a link inside it is passed over.
LINK = re.compile(r"^ *(`{3,})[^\n]*\n.*?^ *\1$|`[^`\n]*`|(?<=\]\()(?!\w+:)(?P<path>[^)#\s]+)", re.M | re.S)


def place_of(path: Path) -> Path:
    """Where a file or folder of the repository stands among the pages."""
    if path.is_relative_to(DOCS):
        return path.relative_to(DOCS)
    return Path("files", f"{path.relative_to(ROOT)}{'' if path.suffix == '.md' else '.md'}")


def markdown_of(path: Path) -> str:
    if path.suffix == ".md":
        return path.read_text(encoding="utf-8")
    title = f"# `{path.relative_to(ROOT).as_posix()}`\n\n"
    if path.is_dir():
        names = subprocess.check_output(["git", "ls-files"], cwd=path, text=True).splitlines()
        return title + "".join(f"- [`{name}`]({path.name}/{name})\n" for name in names)
    download = f"{{download}}`Download this file <{path.name}>`\n\n"
    if path.suffix == ".ipynb" or (lexer := find_lexer_class_for_filename(path.name)) is None:
        return title + download
    return f"{title}{download}```{{literalinclude}} {path.name}\n:language: {lexer.aliases[0]}\n```\n"


def navigation() -> str:
    """A section of the sidebar for each heading of contents.md, with the pages that are listed under it."""
    blocks = []
    for section in (DOCS / "contents.md").read_text(encoding="utf-8").split("\n## ")[1:]:
        entries = [
            f"{title} <{place_of((DOCS / link).resolve()).with_suffix('').as_posix()}>"
            for title, link in re.findall(r"^- \[(.+?)\]\((.+?)\)", section, re.M)
        ]
        blocks += ["", "```{toctree}", ":hidden:", f":caption: {section.splitlines()[0]}", *entries, "```"]
    return "\n".join(blocks)


def write_page(path: Path, folder: Path) -> list[Path]:
    """Returns what the page links to outside docs/."""
    page, outside = folder / place_of(path), []

    def moved(found: re.Match[str]) -> str:
        target = (path.parent / (found["path"] or "")).resolve()
        if not found["path"] or not target.exists():
            return found[0]  # Sphinx reports a broken link
        if not target.is_relative_to(DOCS):
            outside.append(target)
        return Path(os.path.relpath(folder / place_of(target), page.parent)).as_posix()

    text = LINK.sub(moved, markdown_of(path))
    if path == DOCS / "index.md":
        text += navigation()
    elif path == DOCS / "contents.md" or not path.is_relative_to(DOCS):
        text = f"---\norphan: true\n---\n{text}"  # it needs no place in the navigation
    page.parent.mkdir(parents=True, exist_ok=True)
    page.write_text(text, encoding="utf-8")
    if path.is_file() and path.suffix != ".md":
        shutil.copy(path, page.parent)
    return outside


def stage(folder: Path) -> None:
    shutil.copytree(DOCS / "images", folder / "images")
    waiting, written = set(DOCS.rglob("*.md")), set()
    while waiting:
        written |= waiting
        waiting = {target for path in waiting for target in write_page(path, folder)} - written


if __name__ == "__main__":
    stage(Path(sys.argv[1]))
