"""Tables and notes as lines of text. Users' text is never interpreted as terminal escapes."""

from collections.abc import Iterable, Sequence

from drodsl.base.phrases import printable


def columns(rows: Sequence[Sequence[object]], right: Iterable[int] = ()) -> list[str]:
    """Lines of aligned cells. A row may stop short; the columns listed in `right` are set to the right."""
    from rich.cells import cell_len

    cells, to_right = [[printable(cell) for cell in row] for row in rows], set(right)
    count = max(map(len, cells), default=0)
    widths = [max(cell_len(row[k]) for row in cells if k < len(row)) for k in range(count)]

    def padded(k: int, cell: str) -> str:
        room = " " * (widths[k] - cell_len(cell))
        return room + cell if k in to_right else cell + room

    return ["  ".join(padded(k, cell) for k, cell in enumerate(row)).rstrip() for row in cells]


def notes(messages: Iterable[str]) -> list[str]:
    return [f"note: {printable(message)}" for message in messages]


def paragraphs(*parts: list[str]) -> list[str]:
    """Joins the parts that are not empty, with a blank line between them."""
    return [line for lines in parts if lines for line in ("", *lines)][1:]
