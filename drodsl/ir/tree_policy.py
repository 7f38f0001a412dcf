"""The actions that were chosen for a scenario tree."""

from collections.abc import Mapping
from dataclasses import dataclass

from drodsl.base.arrays import Floats


@dataclass(frozen=True, eq=False)
class TreePolicy:
    outcomes: Floats  # a row for each distinct path: its random values, its given values and its label
    actions: Mapping[str, Floats]  # of each recourse decision, with the paths along a last axis
