"""Params, and the values that override them."""

import sys
from dataclasses import replace

import numpy as np

from drodsl.base.diagnostics import Source, Span
from drodsl.base.provenance import Factor
from drodsl.ir.expressions import Constant
from drodsl.language.check.expressions import Typer
from drodsl.language.check.nodes import constant_of
from drodsl.language.syntax import parse_expression

_VALUES = "give a number, a list of numbers, or a list of rows of one length"


def is_labelled(value: object) -> bool:
    """Whether it is a Series or a DataFrame. No value is one before pandas has been imported."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, pandas.Series | pandas.DataFrame)


def as_param(typer: Typer, name: str, value: Constant) -> Constant:
    """The constant under that name, which whatever is computed from it remembers."""
    if value.value is None:
        return value
    factor = Factor(name, None if value.shape else float(value.value))
    return typer.ledger.paired(replace(value, provenance=(factor,)), value)


def override(typer: Typer, name: str, value: object, span: Span) -> Constant:
    if isinstance(value, str):
        written = parse_expression(Source(f"--set {name}", value))
        return constant_of(typer.value(written, typer.names.scope), f"the param `{name}`", written.span)
    n, what = typer.at(span), f"the value given for `{name}`"
    try:
        array = np.asarray(value)
        if value is None or array.dtype.kind not in "biufO":
            raise TypeError
        array = array.astype(float)  # a copy, so that the caller's later changes stay out of the model
    except (TypeError, ValueError, OverflowError):
        raise n.error("param", f"{what} is not made of real numbers", _VALUES) from None
    if array.ndim > 2 or array.size == 0:
        raise n.error("param", f"{what} has the shape {array.shape}", _VALUES)
    n.require_room(array.shape)
    if np.isnan(array).any() or np.ma.is_masked(value):
        raise n.error("param", f"{what} holds nan, which is not a number", _VALUES)
    # Only drodsl.solve.alignment knows the order in which labelled entries belong.
    return n.unknown(array.shape) if is_labelled(value) else n.constant(array)
