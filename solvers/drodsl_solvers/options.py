"""The user's options, checked against a solver's own."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress

from drodsl.base.diagnostics import DroError, error, suggest

STOPPED_SHORT = "the solver stopped at the gap or tolerance that its options allow"
_SWITCHES = {"true": True, "on": True, "1": True, "false": False, "off": False, "0": False}

_ABSOLUTE_GAP = re.compile(r"abs_?(mip)?(gap|stop)|gapabs|^allow", re.IGNORECASE)
# Each prunes by the objective's value, and the solver then reports a bound that is not true.
_CUTOFF = re.compile(
    r"cutoff|^inc|objdiff|objective_?(bound|target|stop)|best(obj|bd)stop|limits/(primal|dual)", re.IGNORECASE
)


def unknown_option(solver: str, name: str, known: Iterable[str]) -> DroError:
    return error("solver-option", f"{solver} has no option `{name}`", help=suggest(name, known, "options"))


def bad_value(solver: str, name: str, value: object, default: object) -> DroError:
    message = f"{solver} does not take `{value}` for its option `{name}`"
    return error("solver-option", message, help=f"its default is `{default}`")


def converted(solver: str, name: str, value: object, default: object) -> object:
    """The value in the type of the default. From the command line it may still be text."""
    try:
        if isinstance(default, bool):
            return _SWITCHES[str(value).casefold()]
        if isinstance(default, int | float):
            number = float(str(value))
            if number != number or (isinstance(default, int) and not number.is_integer()):
                raise ValueError
            return type(default)(number)
    except (KeyError, ValueError):
        raise bad_value(solver, name, value, default) from None
    return str(value)


def sets_limit(options: Iterable[str]) -> bool:
    """Whether any of these names is that of a limit on time, nodes, iterations, solutions or the value."""
    return any(re.search("lim|max|time|sec|objstop|target", name, re.IGNORECASE) for name in options)


def loosens(options: Mapping[str, object], ours: Mapping[str, object]) -> bool:
    """Whether the user has set a tolerance that is looser than ours, or one that we leave alone."""
    own = {name.casefold(): value for name, value in ours.items()}
    for name, value in options.items():
        with suppress(ValueError):
            is_tolerance = re.search("tol|^(primal|dual)t", name, re.IGNORECASE)
            if is_tolerance and float(str(value)) > float(str(own.get(name.casefold(), 0))):
                return True
    return False


def for_scaled_objective(solver: str, options: Mapping[str, object], factor: float) -> dict[str, object]:
    """Converts absolute gaps, for a solver that sees the objective times `factor`."""
    result = dict(options)
    for name, value in options.items():
        if _CUTOFF.search(str(name)):
            message = f"{solver} cannot be given `{name}`, since it sees a scaled and shifted objective"
            raise error("solver-option", message, help="use an absolute gap, or a constraint in the model")
        if _ABSOLUTE_GAP.search(str(name)):
            with suppress(ValueError):  # the solver refuses it
                result[name] = float(str(value)) * factor
    return result
