"""Carrying on after an error, so that one run finds every independent one.

A DroError without diagnostics means that the cause has been reported already.
"""

from collections.abc import Callable, Iterable
from typing import TypeVar

from drodsl.base import limits
from drodsl.base.diagnostics import Diagnostic, DroError, Span, error

_In = TypeVar("_In")
_Out = TypeVar("_Out")


class Overrun(DroError):
    """The model as a whole is past a limit, so checking stops."""


def each(action: Callable[[_In], _Out], inputs: Iterable[_In]) -> list[_Out]:
    """The action's results, or one error with the diagnostics of all its failures."""
    results: list[_Out] = []
    found: dict[object, Diagnostic] | None = None
    for entry in inputs:
        try:
            results.append(action(entry))
        except DroError as failure:
            found = found or {}
            for fault in failure.diagnostics:
                # A label with the wrong classes is one mistake, however often it is used.
                is_global = fault.code in ("classes", "limit")
                found.setdefault((fault.code, fault.message, is_global or fault.span), fault)
            if isinstance(failure, Overrun) or len(found) >= limits.REPORTED_ERRORS:
                raise Overrun(*found.values()) from None
    if found is not None:
        raise DroError(*found.values())
    return results


def together(*actions: Callable[[], _Out]) -> list[_Out]:
    return each(lambda action: action(), actions)


def too_big(what: str, figure: int, unit: str, limit: int, span: Span, help: str) -> DroError:
    shown = f"{figure:,}" if figure < 10**15 else "over 10^15"
    return error("limit", f"{what} has {shown} {unit}; the limit is {limit:,}", span, help=help)


def quote(span: Span) -> str:
    text = " ".join(span.text[:200].split())
    return f"`{text}`" if len(text) <= 40 else f"`{text[:37]}...`"
