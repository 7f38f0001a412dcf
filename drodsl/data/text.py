"""From the bytes of a text file to its separator and its rows."""

import csv
import io
import re
from collections.abc import Iterator
from functools import partial
from itertools import groupby, islice, tee

import numpy as np

from drodsl.base.diagnostics import error
from drodsl.data.header import HEAD_ROWS, Head, Row, read_head
from drodsl.data.spelling import read_number
from drodsl.data.table import joined, settle
from drodsl.ir.tables import ReadingOptions

_SEPARATORS = "\t;|,"  # a tie goes to the earlier, since a comma may be part of a number
_DECLARED_SEPARATOR = re.compile(rb'"?sep=([,;|:~^\t ])"?[,;\t ]*(?=[\r\n]|$)', re.IGNORECASE)
_QUOTED = re.compile(r'(?<![^\n\t;|, ])"[^"]*"')
_CHUNK = 2**18  # bytes that stay in the processor's cache


def open_text(
    origin: str, content: bytes, options: ReadingOptions, named: frozenset[str]
) -> tuple[bytes, str, Head]:
    """The content as UTF-8 with one kind of line end, its separator and its head."""
    if not content.isascii():
        from bs4 import UnicodeDammit

        # It goes by a byte-order mark, and otherwise takes the first of these that fits.
        decoded = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"])
        is_utf8 = decoded.original_encoding == "utf-8"
        content = decoded.markup if is_utf8 else (decoded.unicode_markup or "").encode()
    if b"\0" in content:
        raise error("encoding", f"{origin} holds zero bytes", help='save it as UTF-8 (in Excel, "CSV UTF-8")')
    if b"\r" in content and count_bytes(content, b"\r") != count_bytes(content, b"\n"):
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    declared = _DECLARED_SEPARATOR.match(content)
    skip = max(options.skip or 0, bool(declared))
    separator = options.separator or (declared[1].decode() if declared else None)
    separator = separator or _choose_separator(origin, _lines(content, skip), named)
    head = read_head(origin, text_rows(origin, content, separator, skip), options, named)
    if head.header.cells[0] == "#" and separator == " ":
        head = head._replace(header=head.header._replace(cells=head.header.cells[1:]))
    return content, separator, head


def count_bytes(content: bytes, byte: bytes, start: int = 0) -> int:
    """Several times as fast as `bytes.count`."""
    view = np.frombuffer(content, np.uint8)
    return sum(np.count_nonzero(view[k : k + _CHUNK] == ord(byte)) for k in range(start, len(view), _CHUNK))


def _lines(content: bytes, skip: int) -> Iterator[str]:
    return map(bytes.decode, islice(io.BytesIO(content), min(skip, len(content)), None))


def _choose_separator(origin: str, every: Iterator[str], named: frozenset[str]) -> str:
    """The sign that splits the longest run of lines. A table of one column gets the tab."""
    written = (line for line in every if line.strip() and not line.lstrip().startswith("#"))
    lines = _QUOTED.sub("_", "".join(islice(written, HEAD_ROWS))).splitlines() or [""]

    def longest_run(sign: str) -> int:
        runs = [list(run) for splits, run in groupby(range(len(lines)), lambda k: sign in lines[k]) if splits]
        # Under a lone name, 5,1 is one number. A lone line above a lone name is a title.
        runs = [run for run in runs if run[0] == 0 or not read_number(lines[run[0]])]
        runs = [run for run in runs if len(run) > 1 or all(map(read_number, lines[run[0] + 1 :][:1]))]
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
            help="for columns, " + settle('separator = " "') + '; for one number, `separator = ";"`',
        )
    return best


def text_rows(origin: str, content: bytes, separator: str, skip: int) -> Iterator[Row]:
    """The rows that are not empty, below the first `skip` lines."""
    lines, again = tee(_lines(content, skip))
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
