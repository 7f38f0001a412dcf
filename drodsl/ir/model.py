"""A checked model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from drodsl.base.arrays import Floats, Ints
from drodsl.base.diagnostics import Source, Span
from drodsl.base.frozen import frozen
from drodsl.base.provenance import Provenance
from drodsl.ir.expressions import Expr, Shape
from drodsl.ir.index_sets import Axes, IndexSet
from drodsl.ir.marginals import Declared
from drodsl.ir.sets import Ambiguity, Support
from drodsl.ir.tables import TableSpec

AxisLabels: TypeAlias = tuple[str, ...] | None  # a name for each position along an axis, if it has names
Labels: TypeAlias = Mapping[str, tuple[AxisLabels, ...]]  # for each axis of each named value


@dataclass(frozen=True, eq=False)
class Sight:
    """What a recourse decision knows. Each array has two rows, and one column for each pair, in order.

    A pair is a flat position in the decision, and a column of its table's joined random or given values.
    """

    random: Ints
    given: Ints
    span: Span
    values: tuple[Expr, ...] = ()  # the declared values of which some entry is seen


@frozen()
class Variable:
    name: str
    shape: Shape
    span: Span
    lower: Floats | None = None  # broadcasts to the shape; entries may be infinite
    upper: Floats | None = None
    integer: bool = False
    hidden: bool = False  # a CVaR's threshold, under a name that no declaration has
    is_var: bool = False  # declared with `var`, and not made by a rewrite
    provenance: tuple[Provenance, Provenance] = ((), ())  # of the two bounds
    axes: Axes = ()
    sight: Sight | None = None  # of a recourse decision that does not see the whole outcome
    is_affine: bool = False  # it is one affine function of what it sees, for all samples

    @property
    def dims(self) -> tuple[int, ...]:
        """The shape, in a model checked with its data."""
        return tuple(map(int, self.shape))

    def clipped(self, value: Floats) -> Floats:
        raised = value if self.lower is None else np.maximum(value, self.lower)
        return np.asarray(raised if self.upper is None else np.minimum(raised, self.upper))


@frozen()
class Constraint:
    """`violation` <= 0, or == 0, entrywise: the left side less the right, or the reverse for `>=`.

    A chain is several constraints of one name. An entry whose bound is infinite is left out.
    """

    name: str  # as written; for an unnamed one, `constraint_K` with K counting the items from 1
    is_named: bool
    violation: Expr
    is_equality: bool
    span: Span
    axes: Axes = ()  # of the violation as written, which a rewrite may replace


@frozen()
class Objective:
    expression: Expr
    sense: int  # 1 minimises and -1 maximises


@dataclass(frozen=True, eq=False)
class SecondStage:
    """The recourse decisions, and the constraints that hold for every outcome of the table."""

    table: str
    variables: tuple[Variable, ...]
    constraints: tuple[Constraint, ...]
    values: tuple[Expr, ...] = ()  # the table's `random`, `given` and `label` declarations


@frozen()
class Model:
    source: Source
    params: Mapping[str, Floats | None]
    tables: Mapping[str, TableSpec]
    unsampled: tuple[str, ...]  # a name for each entry of the random values without samples
    variables: tuple[Variable, ...]
    supports: tuple[Support, ...]
    objective: Objective | None
    constraints: tuple[Constraint, ...]
    reports: Mapping[str, Expr]
    second_stage: SecondStage | None = None  # not among `variables` and `constraints`
    marginals: Mapping[str, Declared] = field(default_factory=dict)  # those that await no data
    lets: Mapping[str, Expr] = field(default_factory=dict)  # as typed: their measures have no direction
    # As declared: columns, classes and components. A single column has one label, though it has no axis.
    labels: Labels = field(default_factory=dict)
    sets: Mapping[str, IndexSet] = field(default_factory=dict)
    notes: tuple[str, ...] = ()  # messages for the user on how params were looked up
    # The params that serve only as options of sets, each with those sets and options.
    option_params: Mapping[str, Sequence[tuple[Ambiguity, str]]] = field(default_factory=dict)

    @property
    def all_variables(self) -> tuple[Variable, ...]:
        """The decisions of both stages."""
        return (*self.variables, *(self.second_stage.variables if self.second_stage else ()))

    @property
    def all_constraints(self) -> tuple[Constraint, ...]:
        """The constraints of both stages."""
        return (*self.constraints, *(self.second_stage.constraints if self.second_stage else ()))
