"""The members of a model's sets, as the indices of its Pyomo model and of its files."""

from collections.abc import Sequence

from drodsl.compile.assemble import Compiled
from drodsl.ir.index_sets import Axes, IndexSet, product
from drodsl.ir.model import Constraint, Model
from drodsl.program.program import Role
from drodsl.program.pyomo.naming import Key, Naming


def members_of(axes: Axes, shape: Sequence[int]) -> list[Key] | None:
    """The key of each entry of a value, if it runs over some set."""
    if not any(isinstance(axis, IndexSet) and not axis.is_header for axis in axes):
        return None
    columns = (place.members.labels[place.codes].tolist() for place in product(axes, shape).keys)
    return list(zip(*columns, strict=True))


def naming_of(model: Model, compiled: Compiled) -> Naming:
    """`model` is the one that the user wrote. The copies of its second stage are known by name and shape."""
    program, stage = compiled.program, model.second_stage
    first = {variable.name: variable for variable in model.variables}
    later = {variable.name: variable for variable in (stage.variables if stage else ())}
    # An extensive form has one axis for each, over the nodes of the scenario tree.
    first |= {v.name: v for v in compiled.instance.model.variables if v.name in later}
    variables, recourse = {}, set()
    for k, family in enumerate(program.variables):
        declared = (first if family.role is Role.DECISION else later).get(family.name)
        if declared is not None and declared.dims == family.shape:
            recourse |= set() if family.role is Role.DECISION else {k}
            variables[k] = members_of(declared.axes, family.shape) or None

    links: dict[tuple[str, int], list[list[Key] | None]] = {}  # of each chain of comparisons
    for constraint in stage.constraints if stage else ():
        if keys := _constraint_members(constraint):
            links.setdefault((constraint.name, len(keys)), []).append(keys)
    rows = {}
    for k, copy in enumerate(program.rows):
        if copy.origin is not None:
            keys = _constraint_members(compiled.instance.model.constraints[copy.origin])
            rows[k] = keys if keys and len(keys) == copy.terms.size else None
        elif copy.cone.is_linear and (alike := links.get((copy.name, copy.terms.size))):
            rows[k] = alike[0] if all(keys == alike[0] for keys in alike) else None
    return Naming(variables, rows, frozenset(recourse))


def _constraint_members(constraint: Constraint) -> list[Key] | None:
    axes = constraint.axes
    if len(axes) != len(constraint.violation.dims):  # a rewrite has flattened it
        if not all(isinstance(axis, IndexSet) for axis in axes):
            return None
        return members_of(axes, [int(axis.length) for axis in axes if axis])
    return members_of(axes, constraint.violation.dims)
