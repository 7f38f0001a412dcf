"""Finds a kind of set, built in or plugged in, by its name. Each is imported on first use."""

from collections.abc import Iterator, Mapping
from functools import cache
from importlib import import_module
from typing import cast

from drodsl.base.entry_points import entry_points, loaded
from drodsl.compile.set_kind import SetKind
from drodsl.ir.sets import SetSignature

_GROUP = "drodsl.sets"
_BUILT_IN = (
    "wasserstein",
    "kl",
    "chi2",
    "tv",
    "subpopulation",
    "mmd",
    "groups",
    "moments",
    "conditional",
    "independent",
    "marginals",
    "support",
)


@cache
def kind_of(name: str) -> SetKind:
    """A kind that only the compiler makes is named by its module, which no model can spell."""
    if "." in name:
        return cast("SetKind", import_module(name).KIND)
    module = (
        import_module(f"drodsl.ambiguity.{name}")
        if name in _BUILT_IN
        else loaded(entry_points(_GROUP)[name], "set")
    )
    return cast("SetKind", module.KIND)


class Signatures(Mapping[str, SetSignature]):
    def __getitem__(self, name: str) -> SetSignature:
        return kind_of(name).signature

    def __iter__(self) -> Iterator[str]:
        return iter([name for name in (*_BUILT_IN, *entry_points(_GROUP)) if name != "support"])

    def __len__(self) -> int:
        return len(list(iter(self)))
