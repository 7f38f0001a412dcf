"""What an explanation says, whatever its format."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath

import numpy as np

from drodsl.compile.assemble import Compiled
from drodsl.display.explain.constants import Constants, size_in_words
from drodsl.display.explain.indexed import is_indexed
from drodsl.display.explain.kept import Comparer
from drodsl.display.explain.layout import Group, Layout
from drodsl.display.explain.primal import LAW, Primal, roots
from drodsl.display.explain.rows import Statement, Writer
from drodsl.display.explain.sets import Sets
from drodsl.display.explain.statements import Statements
from drodsl.display.explain.tree import (
    CASE,
    SAMPLE,
    Kind,
    Line,
    Node,
    Op,
    Sentence,
    Symbol,
    named,
    op,
    parts,
    symbols,
)
from drodsl.ir import expressions as ex
from drodsl.ir.model import Model, Variable
from drodsl.ir.rewrite import nodes, optimised, worst_cases
from drodsl.language.syntax.tree import Node as Written
from drodsl.language.syntax.tree import Tree
from drodsl.program.cones import Cone
from drodsl.program.program import Program

_NAMED = 6  # columns or classes
_CALLED = ("call", "each")  # the forms whose first part is their name
_SIGNS = {
    "worst": "is the supremum where its value is minimised or bounded above, and otherwise the infimum",
    "entrywise": "multiplies entry by entry",
    "kronecker": "lists all products of two vectors' entries, with the second index varying fastest",
    "holds": "is 1 where the condition holds, and otherwise 0",
    "vec": "lists the entries of an array row by row",
    "smat": "fills a symmetric matrix: the upper triangle by columns, divided by sqrt(2) off the diagonal",
    "onehot": "is 1 at the class and 0 elsewhere",
    "range": "takes the entries from the first position up to, but not including, the second",
    **{f"col{name}": f"is the {name} of each column" for name in ("sum", "max", "min", "norm")},
}


@dataclass(frozen=True)
class Subject:
    """What is explained."""

    model: Model  # as written, before any restating
    compiled: Compiled
    reductions: Mapping[str, str]
    exact: bool
    notes: tuple[str, ...]  # on the program
    written: Tree
    meanings: Callable[[], Mapping[Written, object]]  # of its parts; this checks the model again

    @property
    def program(self) -> Program:
        return self.compiled.scaled.original


@dataclass(frozen=True)
class Section:
    title: str
    opening: Sentence = ()
    lines: Sequence[Line] = ()
    points: Sequence[Sentence] = ()

    @property
    def formulas(self) -> list[Node]:
        written = [node for line in self.lines for node in (*line.formulas, *line.scope)]
        return [*self.opening, *written, *(node for point in self.points for node in point)]


class Explanation:
    def __init__(self, subject: Subject) -> None:
        self._subject, model = subject, subject.model
        constants = Constants(model.params)
        self.title = PurePath(model.source.name).name
        self.primal = Primal(model, constants)
        self._sets = Sets(self.primal)
        self.sense = model.objective.sense if model.objective else 1
        self.indexed: Statements | None = None
        if is_indexed(subject.written):
            self.primal.mention_all()
            self.indexed = Statements(subject.written, subject.meanings(), model, self.primal)
        declared = Section(
            "Sets and values", points=list(self.indexed.declarations()) if self.indexed else ()
        )
        lines = self._indexed_model(self.indexed) if self.indexed else self._model()
        stated = Section("The model", lines=_led(list(lines)))
        later = model.second_stage.variables if model.second_stage and self.indexed else ()
        sizes = {variable.name: math.prod(variable.dims) for variable in later}
        self._layout = Layout(subject.program, subject.compiled.instance, self.primal.predictors, sizes)
        writer = Writer(subject.program, self._layout, constants)
        self.objective, self.statements = writer.objective(self.sense), list(writer.statements())

        conventions = Section("Conventions", points=list(self._conventions()))
        reasons = [[f"{name}: {reason}."] for name, reason in subject.reductions.items()]
        none = "None, as asked." if subject.compiled.mode.generic else "None applies."
        reductions = Section("Reductions", [none] * (not reasons), points=reasons)
        program = self._program()
        formulas = [f for each in (declared, stated, conventions, program) for f in each.formulas]
        legend = _legend(formulas, self.indexed.listed if self.indexed else ())
        self.sections = [declared] * bool(declared.points) + [stated, conventions, reductions, program]
        self.sections += [Section("Symbols", points=legend)] * bool(legend)

    def _model(self) -> Iterator[Line]:
        model, primal, later = self._subject.model, self.primal, self._subject.model.second_stage
        if model.objective:
            yield Line(_goal(self.sense), [primal.formula(model.objective.expression)])
        for stage in (model, later) if later else (model,):
            scope = ["for every outcome"] * (stage is later)
            for each in stage.constraints:
                yield Line("subject to", [primal.constraint(each)], scope, each.name * each.is_named)
            for variable in stage.variables:
                if not variable.hidden and (domain := primal.domain(variable)):
                    yield Line("subject to", domain, scope)
        for name, value in model.reports.items():
            yield Line("report", [op("=", named(name), primal.formula(value))])
        yield from (Line("where", [each]) for each in self._sets.definitions({}))
        yield from (Line("where", [each]) for each in primal.abbreviations)

    def _indexed_model(self, indexed: Statements) -> Iterator[Line]:
        if self._subject.model.objective:
            yield Line(_goal(self.sense), [indexed.objective()])
        yield from indexed.constraints()
        yield from indexed.definitions("report", "report")
        yield from indexed.definitions("let", "where")
        yield from indexed.helpers()
        yield from (Line("where", [each]) for each in self._sets.definitions(indexed.supports()))
        yield from (Line("where", [each]) for each in self.primal.abbreviations)

    def _conventions(self) -> Iterator[Sentence]:
        model, tables = self._subject.model, self._subject.compiled.instance.tables
        used = {n.name: n for n in nodes(roots(model)) if isinstance(n, ex.Random | ex.Given | ex.Label)}
        for name, node in used.items():
            symbol, samples = named(name), tables.get(node.table)
            if isinstance(node, ex.Label) and samples and samples.label:
                classes = samples.label.names
                if len(classes) == 2:
                    yield symbol, f" is -1 for class {classes[0]} and +1 for class {classes[1]}."
                else:
                    yield symbol, f" has {len(classes):,} classes, numbered from 0: {_some(classes)}."
                continue
            columns = samples.facts.columns.get(name, ()) if samples else ()
            known = ", with known marginals" * (name in model.marginals)
            source = f"from {node.table}: {_some(columns)}" if columns else f"({size_in_words(node.dims)})"
            role = "random" if isinstance(node, ex.Random) else "given, and never moved,"
            yield symbol, f" is {role} {source}{known}."
        yield from filter(None, map(_knowledge, model.second_stage.variables if model.second_stage else ()))
        yield from self._sets.conventions(any(isinstance(n, ex.Label) for n in used.values()))
        if self.indexed:
            yield [
                "Members that are not numbers compare by their order in the set. Where indices are left out, "
                "arrays are matched by their sets. A vector lists the entries in the sets' order."
            ]
        if self.indexed and self.primal.sets and any(ex.Uses.RISK in x.uses for x in model.lets.values()):
            yield (
                "Where a name is used inside a worst case, the measures in its definition are under ",
                LAW,
                ".",
            )
        yield ["Positions count from 0. Comparisons hold entry by entry. Numbers are rounded to six digits."]

    def _program(self) -> Section:
        program, notes = self._subject.program, [[note] for note in self._notes()]
        if not program.variables and not program.rows:
            return Section("The program", ["There is nothing to optimise."], points=notes)
        lines = [Line(_goal(self.sense), [self.objective]), *map(_line, self.statements)]
        integers = self._layout.integers
        if self.indexed:
            compiled = self._subject.compiled.instance.model.variables
            kept = [
                v.name
                for v in self._subject.model.variables
                if v in compiled and v.name in self.indexed.bounded
            ]
            lines = list(self._over_sets(self.indexed, kept))
            integers = [x for x in integers if not (isinstance(x.node, Symbol) and x.node.key in kept)]
        for each in integers:
            scope = [op("in", SAMPLE, each.group.samples)] if each.group else []
            lines.append(Line("subject to", [op("integer", each.node)], scope))
        size = program.size
        opening = (
            f"A {program.kind}. Variables: {size.variables:,}; rows, bounds aside: {size.constraints:,}."
        )
        return Section("The program", [opening], _led(lines), notes)

    def _over_sets(self, indexed: Statements, kept: list[str]) -> Iterator[Line]:
        """The user's own rows keep their indices. The others are in matrix form, with their sizes.

        `kept` are the decisions whose bounds no rewrite has changed.
        """
        subject, model = self._subject, self._subject.model
        compare = Comparer(subject.program, self._layout, subject.compiled.instance)
        is_kept = model.objective and compare.is_objective(model.objective.expression, self.sense)
        yield Line(_goal(self.sense), [indexed.objective() if is_kept else self.objective])
        items = {item.span.start: item for item in indexed.items}
        bounds = {f"{name}_{side}" for name in kept for side in ("lower", "upper")}
        for (name, group), statements in _by_name(self.statements).items():
            own = [each for each in model.all_constraints if each.name == name]
            if name in bounds and not (own or group):
                continue
            if own and compare.are_rows(name, [each.violation for each in own], group):
                line = indexed.constraint(items[own[0].span.start], (SAMPLE,) * bool(group))
                samples = [op("in", SAMPLE, group.samples)] if group else []
                yield replace(line, scope=[*line.scope, *samples], name=name)
                continue
            for each in statements:
                line, count = _line(each), each.rows.shape[2]
                yield replace(line, scope=[*[f"{count:,} rows"] * (count > 1), *line.scope])
        yield from (indexed.domain(indexed.bounded[name]) for name in kept)

    def _notes(self) -> Iterator[str]:
        subject, compiled = self._subject, self._subject.compiled
        scaled, program = compiled.scaled, compiled.program
        factors = np.concatenate([scaled.slot_factors, *scaled.row_factors, [scaled.objective_factor]])
        blocks = zip(subject.program.blocks, program.blocks, strict=True)
        changes = {
            "is centred": any(ours.data is not theirs.data for ours, theirs in blocks),
            "is rescaled": (factors != 1).any(),
            "has a variable for each shared margin": len(program.variables) > len(subject.program.variables),
        }
        done = " and ".join(change for change, happens in changes.items() if happens)
        can_omit = any(dual.can_omit_support for dual in compiled.duals.values())
        if done:
            yield f"The solver's copy {done}. The optimum is the same."
        if can_omit and not compiled.mode.generic and not program.has_integers:
            yield "A solve may first leave the support out, and keep that answer if its worst case is inside."
        if compiled.is_only_a_bound:
            yield "A support is left out of this program, which makes it conservative."
        if compiled.uses_tangents:
            yield "The smooth loss enters as tangents. A solve adds more until the gap closes."
        if not subject.exact:
            yield "This program may not state the model exactly. A solve says whether anything is lost."
        if any(isinstance(n, ex.Risk) and n.uses == ex.Uses.RISK for n in nodes(optimised(subject.model))):
            yield "A measure without decisions was evaluated first, and appears here as a number."
        if worst_cases(subject.model.reports.values()):
            yield "The worst cases in reports are worked out on their own, which is not shown."
        if Cone.EXPONENTIAL in program.cones:
            yield "Where the divisor in an exponential is 0, the row means its limit."
        yield from subject.notes


def _knowledge(decision: Variable) -> Sentence:
    """What a recourse decision may depend on, unless that is anything."""
    known = "the whole outcome"
    if decision.sight:
        seen = " ".join(decision.sight.span.text.partition("(")[2].removesuffix(")").split())
        if not seen:
            return named(decision.name), " is the same for all outcomes."
        known = f"only what it sees: {seen}"
    if decision.is_affine:
        return named(decision.name), f" is, in each entry, an affine function of {known}."
    return (named(decision.name), f" depends, in each entry, on {known}.") if decision.sight else ()


def _goal(sense: int) -> str:
    return "minimise" if sense > 0 else "maximise"


def _line(statement: Statement) -> Line:
    scope = [op("in", SAMPLE, statement.group.samples)] if statement.group else []
    scope += [op("up to", CASE, float(statement.cases - 1))] * (statement.cases > 1)
    return Line("subject to", statement.relations, scope, statement.name)


def _by_name(statements: list[Statement]) -> dict[tuple[str, Group | None], list[Statement]]:
    found: dict[tuple[str, Group | None], list[Statement]] = {}
    for each in statements:
        found.setdefault((each.name, each.group), []).append(each)
    return found


def _led(lines: list[Line]) -> list[Line]:
    """A lead is not repeated."""
    leads = ["", *(line.lead for line in lines)]
    return [replace(x, lead="") if x.lead == last else x for x, last in zip(lines, leads, strict=False)]


def _some(names: Sequence[object]) -> str:
    more = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
    return ", ".join(map(str, names[:_NAMED])) + more


def _legend(formulas: list[Node], listed: Collection[str]) -> list[Sentence]:
    """`listed` are the names that have been described already."""
    described: dict[object, Symbol] = {}
    for symbol in symbols(formulas):
        if symbol.about and symbol.key not in listed:
            described.setdefault(symbol.key, symbol)
    order = [Kind.NAME, *Kind]
    legend: list[Sentence] = [
        (s, f": {s.about}") for s in sorted(described.values(), key=lambda s: order.index(s.kind))
    ]
    signs: dict[str, Op] = {}
    for node in parts(formulas):
        if isinstance(node, Op):
            signs.setdefault(str(node.args[0]) if node.name in _CALLED else node.name, node)
    for name, node in signs.items():
        if name in _SIGNS and "" not in node.args:
            blank = op(node.name, *["…"] * len(node.args)) if node.name not in _CALLED else name
            legend.append((blank, f" {_SIGNS[name]}"))
    return legend
