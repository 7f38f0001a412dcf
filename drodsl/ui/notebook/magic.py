"""The `%%dro` cell magic. It takes from the notebook only what its first line names."""

import keyword
import math
import re
from typing import Any

from IPython.core.magic import no_var_expand

from drodsl.api.model import loads
from drodsl.base.diagnostics import DroError, error, suggest

_SWITCHES = ("--check", "--compile", "--generic")
_PAIRS = ("--data", "--set", "--option")
_SINGLES = ("--solver", "--time-limit")
_FORM = "write it like `%%dro result --data train=frame --set eps=0.1`"


def register(shell: Any) -> None:
    @no_var_expand
    def dro(line: str, cell: str) -> object:
        """Solves the model in the cell: %%dro [NAME] [options]. NAME gets the result.

        --data TABLE=PYTHON    a DataFrame, an array or a path
        --set PARAM=PYTHON     a number or an array
        --solver NAME, --option KEY=PYTHON, --time-limit PYTHON, --generic
        --check, --compile     stop at the model, or at the problem
        """
        return _run(line, cell, shell.user_ns)

    shell.register_magic_function(dro, "cell")


def _run(line: str, cell: str, namespace: dict[str, Any]) -> object:
    name, *parts = (part.strip() for part in re.split(r"(?:^|\s)(?=--[a-z])", line))
    if name and (not name.isidentifier() or keyword.iskeyword(name)):
        raise error("usage", f"`{name}` is not a name for the result", help=_FORM)
    pairs, given = _options(parts, namespace)
    solving = [flag for flag in (*_SINGLES, "--option") if flag in given]
    unused = {"--compile": solving, "--check": [flag for flag in given if flag != "--check"]}
    for stop in (stop for stop, flags in unused.items() if stop in given and flags):
        raise error("usage", f"{unused[stop][0]} has no effect with {stop}", help="leave one of them out")

    made: Any = loads("\n" + cell, "<cell>")  # so that lines have the cell's own numbers
    if "--check" not in given:
        made = made.compile(pairs["--data"], pairs["--set"], "--generic" in given)
        if "--compile" not in given:
            limit = _value(given["--time-limit"], namespace) if "--time-limit" in given else None
            made = made.solve(given.get("--solver"), time_limit=limit, options=pairs["--option"])
    if name:
        namespace[name] = made
    return made


def _options(parts: list[str], namespace: dict[str, Any]) -> tuple[dict[str, dict[str, Any]], dict[str, str]]:
    """The NAME=VALUE pairs of each repeatable flag, and the text that follows each flag."""
    pairs: dict[str, dict[str, Any]] = {flag: {} for flag in _PAIRS}
    given: dict[str, str] = {}
    for part in parts:
        flag, text = [*part.split(maxsplit=1), ""][:2]
        if flag not in (known := (*_PAIRS, *_SINGLES, *_SWITCHES)):
            raise error("usage", f"%%dro has no option {flag}", help=suggest(flag, known, "options"))
        if bool(text) == (flag in _SWITCHES):
            raise error("usage", f"{flag} takes {'no' if text else 'a'} value", help=_FORM)
        if flag in _PAIRS:
            key, _, value = (each.strip() for each in text.partition("="))
            if not key or not value:
                raise error("usage", f"`{flag} {text}` is not of the form {flag} NAME=VALUE", help=_FORM)
            if key in pairs[flag]:
                raise error("usage", f"`{flag} {key}` is given twice", help="leave one of them out")
            pairs[flag][key] = _value(value, namespace)
        elif flag in given:
            raise error("usage", f"{flag} is given twice", help="leave one of them out")
        given[flag] = text
    return pairs, given


def _value(expression: str, namespace: dict[str, Any]) -> Any:
    """The first line is the user's own Python, like any other cell's. The model's text never is."""
    try:
        value = eval(expression, {"inf": math.inf, **namespace})
    except DroError:
        raise
    except Exception as cause:
        message = f"cannot evaluate `{expression}`: {type(cause).__name__}: {cause}"
        raise error(
            "usage", message, help="a value is a Python expression, so a path goes in quotes"
        ) from None
    if value is None:
        raise error("usage", f"`{expression}` is None", help="give it a value, or leave the option out")
    return value
