"""The names that a model declares, and those of its constraints."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from drodsl.language.syntax.roles import Role
from drodsl.language.syntax.tree import Word
from drodsl.ui.editor.document import Document

# The protocol's names for the icons.
_ICONS = {
    **dict.fromkeys(("loss", "norm", "metric"), "Function"),
    **dict.fromkeys(("ambiguity", "support", "polytope"), "Class"),
    "set": "Enum",
    "param": "Constant",
    "data": "File",
    "constraint": "Operator",
}


@dataclass(frozen=True)
class Entry:
    name: Word
    kind: str

    @property
    def icon(self) -> str:
        return _ICONS.get(self.kind, "Variable")


def outline(document: Document) -> Iterator[Entry]:
    for line in document.lines:
        for before, placed in pairwise(line):
            if placed.role is Role.DECLARED:
                yield Entry(placed.word, before.text)
            elif line[0].text == "subject" and placed.role is Role.TAG and before.text != ".":
                yield Entry(placed.word, "constraint")
