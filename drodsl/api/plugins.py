"""What a plug-in imports to add a set, an atom or a solver. These names may change between releases."""

from drodsl.ambiguity import reweighting
from drodsl.base.arrays import Floats
from drodsl.compile.context import Context
from drodsl.compile.pieces import Loss, loss_at_origin
from drodsl.compile.set_kind import Adversary, Dual, Form, Point, SetKind, Variant
from drodsl.compile.supports import ConicSupport
from drodsl.data.distribution import Distribution
from drodsl.ir.atoms import Atom, Graph, Trend
from drodsl.ir.expressions import Measure, Risk
from drodsl.ir.set_options import Ball, Options, option
from drodsl.ir.sets import OptionKind, SetSignature
from drodsl.program.affine import Affine
from drodsl.program.cones import Cone
from drodsl.program.flat import flatten
from drodsl.program.program import Program
from drodsl.program.solver import Capabilities, Settings, Solution, Solver, Status
from drodsl.verify.case import Case

__all__ = [
    "Adversary",
    "Affine",
    "Atom",
    "Ball",
    "Capabilities",
    "Case",
    "Cone",
    "ConicSupport",
    "Context",
    "Distribution",
    "Dual",
    "Floats",
    "Form",
    "Graph",
    "Loss",
    "Measure",
    "OptionKind",
    "Options",
    "Point",
    "Program",
    "Risk",
    "SetKind",
    "SetSignature",
    "Settings",
    "Solution",
    "Solver",
    "Status",
    "Trend",
    "Variant",
    "flatten",
    "loss_at_origin",
    "option",
    "reweighting",
]
