"""The options of `data t = table("file.csv", ...)`. They are written out, and never use a param."""

import math
import sys
from typing import Any

from drodsl.base.diagnostics import error, suggest
from drodsl.ir.tables import ReadingOptions
from drodsl.language.check.arguments import Parameters
from drodsl.language.syntax import tree

_FILLS = ("median", "mean", "drop")
_TAKES = {
    "sheet": 'the name of a sheet, as in `sheet = "Q3"`',
    "skip": "the number of lines above the header, as in `skip = 4`",
    "rows": "the number of rows, as in `rows = 100`",
    "header": "only `none`; to say where the header is, use `skip`",
    "separator": 'one character in quotes, as in `separator = ";"`, or "\\t" for a tab',
    "decimal": '"." or ","',
    "missing": 'numbers and text in quotes, as in `missing = [-99.99, "?"]`, or `none`',
    "fill": "`median`, `mean`, `drop` or a number",
}
_PANDAS_NAMES = {"sheet_name": "sheet", "skiprows": "skip", "nrows": "rows", "na_values": "missing"}
_PANDAS_NAMES |= {"sep": "separator", "delimiter": "separator", "fillna": "fill"}


def reading_options(statement: tree.Data) -> ReadingOptions:
    for argument in statement.options:
        if argument.keyword is None:
            help = suggest("", _TAKES, "options")
            raise error("option", "an option of `table` is written `name = value`", argument.span, help=help)
        if own := _PANDAS_NAMES.get(argument.keyword.text):
            message = f"`table` has no option `{argument.keyword.text}`"
            raise error("option", message, argument.keyword.span, help=f"did you mean `{own}`?")
    parameters = Parameters("table", (), (), tuple(_TAKES), noun="option")
    return ReadingOptions(**parameters.bind(statement.options, statement.span, _option))


def _option(name: str, node: tree.Node) -> Any:
    value = _literal(node)
    word = node.text if isinstance(node, tree.Name) else value
    match name, value:
        case "sheet", str() | float():
            return value if isinstance(value, str) else node.span.text
        case "skip" | "rows", float(count) if count.is_integer() and (name == "rows") <= count < sys.maxsize:
            return int(count)
        case "header", _ if word in ("none", "None"):
            return False
        case "missing", _ if word == "none":
            return ()
        case "separator", "\\t":
            return "\t"
        case "separator", str(sign) if len(sign.encode()) == 1 and not sign.isalnum() and sign not in '"\0':
            return sign
        case ("decimal", "." | ",") | ("fill", float()):
            return value
        case "missing", str() | float():
            return (value,)
        case "missing", tuple(entries) if all(isinstance(entry, str | float) for entry in entries):
            return entries
        case "fill", _ if word in _FILLS:
            return word
    help = f"`{name}` takes {_TAKES[name]}"
    if name == "fill" and isinstance(word, str):
        help = suggest(word, _FILLS, "choices, other than a number,")
    raise error("option", f"`{name}` cannot be `{node.span.text[:40]}`", node.span, help=help)


def _literal(node: tree.Node) -> object:
    """Text, a finite number or a tuple. Anything else gives None."""
    match tree.ungrouped(node):
        case tree.String(text=text):
            return text
        case tree.Number(value=value) if math.isfinite(value):
            return value
        case tree.Negation(operand=tree.Number(value=value)) if math.isfinite(value):
            return -value
        case tree.Row(values=values):
            return values
        case tree.Array(entries=entries):
            return tuple(map(_literal, entries))
    return None
