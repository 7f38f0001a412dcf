"""Where the grammar and the example models are."""

from pathlib import Path


def bundled(folder: str) -> Path:
    """`grammars` or `models`: inside the package when installed, beside it in a checkout."""
    package = Path(__file__).parents[1]
    return package / folder if (package / folder).is_dir() else package.parent / folder
