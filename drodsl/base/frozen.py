"""Dataclasses that are frozen for the type checker alone.

One that Python guards takes several times as long to make, and a small solve makes hundreds. What users are
given stays a frozen `dataclass`.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar, dataclass_transform

_Class = TypeVar("_Class")


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(field,))
def frozen(*, eq: bool = False, kw_only: bool = False) -> Callable[[type[_Class]], type[_Class]]:
    """With `eq`, instances are compared and hashed by their fields, and otherwise by identity."""
    return dataclass(eq=eq, unsafe_hash=eq, kw_only=kw_only)
