"""From the bytes of a text file to its separator and its rows."""

import csv
import io
import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from functools import partial
from itertools import groupby, islice, tee
from typing import BinaryIO, NamedTuple

from drodsl.base.diagnostics import error
from drodsl.data.header import HEAD_ROWS, Head, Row, read_head
from drodsl.data.spelling import read_number
from drodsl.data.table import advise, joined
from drodsl.ir.tables import ReadingOptions

_SEPARATORS = "\t;|,"  # a tie goes to the earlier, since a comma may be part of a number
_DECLARED_SEPARATOR = re.compile(r'"?sep=([,;|:~^\t ])"?[,;\t ]*(?=[\r\n]|$)', re.IGNORECASE)
_QUOTED = re.compile(r'(?<![^\n\t;|, ])"[^"]*"')


class Text(NamedTuple):
    stream: BinaryIO  # UTF-8, with one kind of line end
    separator: str
    head: Head


def open_text(
    origin: str, stream: BinaryIO, options: ReadingOptions, named: frozenset[str], peek: int = -1
) -> Text:
    """A file is left as it is if its first `peek` bytes are plain UTF-8."""
    stream.seek(0)
    start = stream.read(peek) + stream.readline()
    text, encoding = _decoded(start)
    if (
        encoding != "utf-8"
        or "\0" in text
        or text.startswith("```")
        or text.count("\r") != text.count("\r\n")
    ):
        text = _decoded(start + stream.read())[0].replace("\r\n", "\n").replace("\r", "\n")
        # A table that was copied from a page may have the fence of its code block.
        stream = io.BytesIO((re.sub(r"(?m)^```.*", "", text) if text.startswith("```") else text).encode())
    if "\0" in text:
        raise error("encoding", f"{origin} holds zero bytes", help='save it as UTF-8 (in Excel, "CSV UTF-8")')
    declared = _DECLARED_SEPARATOR.match(text)
    skip = max(options.skip or 0, bool(declared))
    separator = options.separator or (declared[1] if declared else None)
    separator = separator or _choose_separator(origin, _lines(stream, skip), named)
    head = read_head(origin, text_rows(origin, stream, separator, skip), options, named)
    if head.header.cells[0] == "#" and separator == " ":
        head = head._replace(header=head.header._replace(cells=head.header.cells[1:]))
    return Text(stream, separator, head)


def _decoded(content: bytes) -> tuple[str, str | None]:
    if content.isascii():
        return content.decode(), "utf-8"
    from bs4 import UnicodeDammit

    # It goes by a byte-order mark, and otherwise takes the first of these that fits.
    found = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"])
    return found.unicode_markup or "", found.original_encoding


def _lines(stream: BinaryIO, skip: int) -> Iterator[str]:
    stream.seek(0)
    stream.seek(len(BOM_UTF8) * (stream.read(len(BOM_UTF8)) == BOM_UTF8))
    return map(bytes.decode, islice(stream, skip, None))


def _choose_separator(origin: str, every: Iterator[str], named: frozenset[str]) -> str:
    """The sign that splits the longest run of lines alike. A table of one column gets the tab."""
    written = (line for line in every if line.strip() and not line.lstrip().startswith("#"))
    lines = _QUOTED.sub(
        lambda cell: "0" if read_number(cell[0][1:-1]) else "_", "".join(islice(written, HEAD_ROWS))
    ).splitlines() or [""]
    ends_in_number = read_number(lines[-1]) is not None

    def longest_run(sign: str) -> int:
        counts = [line.count(sign) for line in lines]
        runs = [list(run) for count, run in groupby(range(len(lines)), counts.__getitem__) if count]
        # Under a lone name, 5,1 is one number. Above a lone name, the lines are titles.
        runs = [run for run in runs if run[0] == 0 or not read_number(lines[run[0]])]
        names = {k for k, line in enumerate(lines) if not counts[k] and not read_number(line)}
        runs = [run for run in runs if run[-1] + 1 not in names or (len(run) > 1 and not ends_in_number)]
        return max(map(len, runs), default=0)

    best = max(_SEPARATORS, key=longest_run)
    widths, last = {len(re.findall(r"[^ ]+", line)) for line in lines}, lines[-1].split()
    if longest_run(best) or len(widths) > 1 or widths <= {0, 1} or joined(lines[0]) in named:
        return best
    # Every line has as many words, so spaces may part the columns, as `numpy.savetxt` has them.
    if not all(map(read_number, lines[1:] or lines)):
        return " " if any(map(read_number, last)) else best
    if all(map(read_number, last)):
        raise error(
            "ambiguous-number",
            f"{origin}: each row may be one number with spaces in it, or {len(last)} columns",
            help="for columns, " + advise('separator = " "') + '; for one number, `separator = ";"`',
        )
    return best


def text_rows(origin: str, stream: BinaryIO, separator: str, skip: int) -> Iterator[Row]:
    """The rows that are not empty, below the first `skip` lines."""
    lines, again = tee(_lines(stream, skip))
    split = partial(csv.reader, delimiter=separator, skipinitialspace=True)
    reader, line = split(lines), skip + 1
    try:
        for cells in reader:
            source = list(islice(again, skip + reader.line_num + 1 - line))
            if len(source) > 1 or (cells and cells[-1].endswith("\n")):  # a stray quote would swallow rows
                list(split(source, strict=True))
            if any(map(str.strip, cells)):
                yield Row(line, cells, line + len(source) - 1)
            line += len(source)
    except csv.Error:
        raise error(
            "bad-quote",
            f"{origin}, line {line}: a quote does not close at the end of its cell, "
            f"or a cell has more than {csv.field_size_limit():,} characters",
            help='close it, and write "" for a quote inside a quoted cell',
        ) from None
