"""A Program as a plain Pyomo model, under the user's names and in the user's units."""

from drodsl.program.pyomo.edits import Edits
from drodsl.program.pyomo.part import Part
from drodsl.program.pyomo.writer import attach, write
from drodsl.program.pyomo.written import Written

__all__ = ["Edits", "Part", "Written", "attach", "write"]
