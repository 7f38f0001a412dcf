"""From the bytes of a text file to its separator and its rows."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import groupby, islice, tee
from typing import BinaryIO, NamedTuple

import numpy as np

from drodsl.base.diagnostics import error
from drodsl.data.header import HEAD_ROWS, Head, Row, read_head
from drodsl.data.spelling import read_number
from drodsl.data.table import joined, settle
from drodsl.ir.tables import ReadingOptions

_SEPARATORS = "\t;|,"  # a tie goes to the earlier, since a comma may be part of a number
_DECLARED_SEPARATOR = re.compile(r'"?sep=([,;|:~^\t ])"?[,;\t ]*(?=[\r\n]|$)', re.IGNORECASE)
_QUOTED = re.compile(r'(?<![^\n\t;|, ])"[^"]*"')
_NOT_ASCII = 0x80
_CHUNK = 2**18  # bytes that stay in the processor's cache


class Text(NamedTuple):
    stream: BinaryIO  # UTF-8, with one kind of line end
    size: int
    lines: int  # up to the last that is not empty
    has_empty_end: bool
    is_padded: bool  # spaces may come before a cell and matter; skipping them is slow
    separator: str
    head: Head


def open_text(origin: str, stream: BinaryIO, options: ReadingOptions, named: frozenset[str]) -> Text:
    counts = count_bytes(stream, b'\r\n"\0')
    if counts[_NOT_ASCII]:
        from bs4 import UnicodeDammit

        # It goes by a byte-order mark, and otherwise takes the first of these that fits.
        decoded = UnicodeDammit(stream.read(), user_encodings=["utf-8", "windows-1252"])
        is_utf8 = decoded.original_encoding == "utf-8"
        stream = io.BytesIO(decoded.markup if is_utf8 else (decoded.unicode_markup or "").encode())
        counts = counts if is_utf8 else count_bytes(stream, b'\r\n"\0')
    if counts[ord("\r")] not in (0, counts[ord("\n")]):
        stream = io.BytesIO(stream.read().replace(b"\r\n", b"\n").replace(b"\r", b"\n"))
        counts = count_bytes(stream, b'\n"\0')
    if counts[0]:
        raise error("encoding", f"{origin} holds zero bytes", help='save it as UTF-8 (in Excel, "CSV UTF-8")')
    if next(_lines(stream, 0), "").startswith("```"):  # copied with the fence of a code block
        stream.seek(0)
        stream = io.BytesIO(re.sub(rb"(?m)^```[^\r\n]*", b"", stream.read()))
    declared = _DECLARED_SEPARATOR.match(next(_lines(stream, 0), ""))
    skip = max(options.skip or 0, bool(declared))
    separator = options.separator or (declared[1] if declared else None)
    separator = separator or _choose_separator(origin, _lines(stream, skip), named)
    head = read_head(origin, text_rows(origin, stream, separator, skip), options, named)
    if head.header.cells[0] == "#" and separator == " ":
        head = head._replace(header=head.header._replace(cells=head.header.cells[1:]))
    size = stream.seek(0, io.SEEK_END)
    stream.seek(max(size - _CHUNK, 0))
    tail = stream.read()
    ends = tail.count(b"\n", len(tail.rstrip(b"\r\n")))
    is_padded = separator == " " or f"{separator} ".encode() in tail or b"\n " in tail or counts[ord('"')] > 0
    return Text(stream, size, counts[ord("\n")] + 1 - ends, ends > 1, is_padded, separator, head)


def count_bytes(stream: BinaryIO, wanted: bytes, start: int = 0) -> Counter[int]:
    """How often each of these bytes occurs, found without holding the file. The stream is rewound."""
    counts: Counter[int] = Counter()
    stream.seek(start)
    while chunk := stream.read(_CHUNK):
        view = np.frombuffer(chunk, np.uint8)
        counts.update({byte: int(np.count_nonzero(view == byte)) for byte in wanted if byte in chunk})
        counts[_NOT_ASCII] += not chunk.isascii()
    stream.seek(0)
    return counts


def _lines(stream: BinaryIO, skip: int) -> Iterator[str]:
    stream.seek(0)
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
            help="for columns, " + settle('separator = " "') + '; for one number, `separator = ";"`',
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
