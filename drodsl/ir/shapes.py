"""NumPy's rules for shapes. A dimension that awaits the data fits any other."""

from collections.abc import Iterable, Sequence
from itertools import zip_longest
from math import prod

from drodsl.ir.expressions import Shape


def size(shape: Shape) -> int | None:
    known = [length for length in shape if isinstance(length, int)]
    return prod(known) if len(known) == len(shape) else None


def joined(lengths: Sequence[int | str]) -> int | str:
    """The length of those axes as one."""
    known = size(tuple(lengths))
    return " * ".join(map(str, lengths)) if known is None else known


def differ(a: int | str, b: int | str) -> bool:
    return isinstance(a, int) and isinstance(b, int) and a != b


def broadcast(a: Shape, b: Shape) -> Shape | None:
    if a == b or not a or not b:
        return a or b
    lengths = []
    for m, n in zip_longest(reversed(a), reversed(b), fillvalue=1):
        if differ(m, n) and 1 not in (m, n):
            return None
        lengths.append(n if m == 1 or (isinstance(m, str) and n != 1) else m)
    return tuple(reversed(lengths))


def common(fitting: Iterable[Shape]) -> Shape:
    shape: Shape = ()
    for each in fitting:
        joined = broadcast(shape, each)
        assert joined is not None
        shape = joined
    return shape


def same(a: Shape, b: Shape) -> bool:
    return len(a) == len(b) and not any(map(differ, a, b))


def describe(shape: Shape) -> str:
    if not shape:
        return "a single number"
    if len(shape) == 1:
        return f"a vector of length {shape[0]}"
    return f"a {' x '.join(map(str, shape))} {'matrix' if len(shape) == 2 else 'array'}"
