"""Remembers what has been worked out about an object, for as long as that object lives."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar
from weakref import WeakKeyDictionary

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


def weak_cache(find: Callable[[_Key], _Value]) -> Callable[[_Key], _Value]:
    """A result must not refer to its argument, or neither would ever be freed."""
    found: WeakKeyDictionary[_Key, _Value] = WeakKeyDictionary()

    @wraps(find)
    def cached(key: _Key) -> _Value:
        if key not in found:
            found[key] = find(key)
        return found[key]

    return cached
