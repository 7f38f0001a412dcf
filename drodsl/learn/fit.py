"""A solved model without its training rows."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from drodsl.base.arrays import Floats
from drodsl.base.diagnostics import Diagnostic, DroError, error, suggest
from drodsl.base.phrases import listed
from drodsl.compile.set_registry import Signatures
from drodsl.data.distribution import outcomes_of
from drodsl.data.instance import Instance
from drodsl.data.samples import Samples
from drodsl.ir import build
from drodsl.ir import expressions as ex
from drodsl.ir.evaluate import Evaluator
from drodsl.ir.metrics.criterion import Scored
from drodsl.ir.model import Model, SecondStage
from drodsl.ir.named import entry_texts, named
from drodsl.ir.policies import AffineRules, rule_expressions, ruled
from drodsl.ir.prediction import Classifier, Regressor, Rule, Values, rule_of
from drodsl.ir.rewrite import nodes, optimised
from drodsl.ir.stages import values_used
from drodsl.ir.tables import NO_TABLE
from drodsl.ir.tree_policy import TreePolicy
from drodsl.language.check import check
from drodsl.language.syntax import Tree
from drodsl.learn.by_group import by_group, grouped, groups_of
from drodsl.learn.columns import prediction_columns, scores_of
from drodsl.learn.evaluation import Evaluation, evaluate, measures
from drodsl.learn.schema import Schema, used_entries
from drodsl.learn.scorers import Score, score_of
from drodsl.learn.statistics import statistics_of, with_statistics
from drodsl.learn.stored import StoredFit
from drodsl.learn.thresholds import cut_of
from drodsl.program.solver import Status

if TYPE_CHECKING:
    import pandas as pd  # imported where used, so that a tuning worker starts without it


@dataclass(frozen=True, eq=False)
class Fit(StoredFit):
    """A model and its decisions, without the training rows. `fit[name]` is a decision."""

    @classmethod
    def of(
        cls,
        tree: Tree,
        trained: Instance,
        variables: Mapping[str, Any],
        objective: float | None,
        status: Status = Status.OPTIMAL,
        exact: bool = True,
        tree_policy: TreePolicy | None = None,
        affine_rules: AffineRules | None = None,
    ) -> Fit:
        dims = {variable.name: variable.dims for variable in trained.model.variables}
        decisions = {name: np.array(value, float).reshape(dims[name]) for name, value in variables.items()}
        return cls(
            tree,
            {name: value for name, value in trained.model.params.items() if value is not None},
            {name: Schema.of(samples) for name, samples in trained.tables.items()},
            decisions,
            statistics_of(trained, decisions),
            objective,
            status,
            exact,
            tree_policy,
            affine_rules or {},
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("model", "rule")}

    def __getitem__(self, name: str) -> Any:
        if name not in self.decisions:
            help = suggest(name, self.decisions, "decisions")
            raise error("unknown-name", f"there is no decision `{name}`", help=help)
        axes = next((variable.axes for variable in self.model.variables if variable.name == name), ())
        return named(name, self.decisions[name][()], axes)

    @cached_property
    def model(self) -> Model:
        return self._checked({})

    @cached_property
    def rule(self) -> Rule | None:
        return rule_of(self.model)

    @property
    def _classes(self) -> dict[str, tuple[object, ...]]:
        return {name: schema.classes for name, schema in self.schemas.items()}

    def after(self, earlier: Fit | None) -> Fit:
        """Takes over the checked model of an earlier fit of this tree and these params, if it is the same."""
        facts = [[schema.facts() for schema in each.schemas.values()] for each in (self, earlier) if each]
        if earlier and not self.statistics and facts[0] == facts[1]:
            vars(self)["model"] = earlier.model
        return self

    def _checked(self, new: Mapping[str, Samples]) -> Model:
        facts = {name: schema.facts(new.get(name)) for name, schema in self.schemas.items()}
        model = check(self.tree, Signatures(), self.params, facts, is_fitted=True)
        return with_statistics(model, self.statistics)

    def on(self, tables: Mapping[str, Samples]) -> Instance:
        """The model over these rows. Each takes the recourse that the decisions' policy gives it."""
        schemas = ((self.schemas[name], new) for name, new in tables.items() if name != NO_TABLE)
        is_known = all(schema.facts(new) == schema.facts() for schema, new in schemas)
        try:
            instance = Instance(self.model if is_known else self._checked(tables), tables)
        except DroError as refused:
            cause = Diagnostic("bad-table", "the new rows have `given` values that the model cannot take")
            raise DroError(cause, *refused.diagnostics) from None
        if self.affine_rules:
            from drodsl.rewrite.policies.following import with_fixed_rules

            instance = with_fixed_rules(instance, self.affine_rules)
        if instance.model.second_stage is None:
            return instance
        from drodsl.rewrite.recourse.new_rows import with_recourse

        return with_recourse(instance, self.decisions, self.tree_policy)

    def _read(
        self,
        data: object,
        tables: Iterable[str],
        roots: list[ex.Expr],
        weighs: bool,
        beside: tuple[str, ...] | None = None,
        by: object = None,
        cluster: object = None,
    ) -> Mapping[str, Samples]:
        """Rows that are weighed may lie in parts, which are put in the groups `by` as they are read."""
        from drodsl.data.memory import is_distributed, needs_memory, on_workers
        from drodsl.learn.new_data import read_new

        for name, spec in self.model.tables.items():
            if spec.listing and not self.schemas[name].components:
                message = f"the fit has only its decisions: it was saved without the long table `{name}`"
                raise error("bad-fit", message, help="solve the model and save it again")
        tables = list(dict.fromkeys(tables))
        data = self._by_name(data, tables)
        if cluster is not None:
            data = on_workers(data, tables, cluster)
        read = {}
        for name in tables:
            spec, used = replace(self.model.tables[name], beside=beside), used_entries(roots, name)
            if weighs and spec.weight:
                used[spec.weight.name] = {0}
            if not (weighs and is_distributed(data[name])):
                read[name] = read_new(spec, self.schemas[name], data[name], used)
            elif self.model.second_stage or (beside is not None and (by is None or tables[1:])):
                raise needs_memory(name)
            else:
                from drodsl.learn.on_cluster import read_in_parts

                read[name] = read_in_parts(spec, self.schemas[name], data[name], used, by)
            if unread := [
                f"`{other}`" for other in data if other not in tables and self.model.tables[other].reads
            ]:
                note = f"the fit keeps its own sets and params, so it did not read {listed(unread)}"
                read[name] = (
                    replace(read[name], notes=(*read[name].notes, note)) if name == tables[0] else read[name]
                )
            if not self.status.is_solved:
                note = f"the fit is of a solve that did not finish: its status is `{self.status}`"
                read[name] = replace(read[name], notes=(note, *read[name].notes))
        return read

    def _by_name(self, data: object, tables: Sequence[str]) -> Mapping[str, object]:
        if not (isinstance(data, Mapping) and (len(tables) > 1 or any(key in self.schemas for key in data))):
            if len(tables) > 1:
                names = ", ".join(f"`{name}`" for name in tables)
                raise error("data", f"new rows are needed for each of {names}", help="give them by name")
            return {tables[0]: data}
        for name in data.keys() - self.schemas.keys():
            help = suggest(str(name), self.schemas, "tables")
            raise error("unknown-table", f"the model has no table `{name}`", help=help)
        for name in (name for name in tables if name not in data):
            raise error("data", f"new rows are needed for the table `{name}`", help="give them by name")
        return data

    def _read_outcomes(self, data: object, roots: list[ex.Expr]) -> Mapping[str, Samples]:
        """New outcomes of the random values that have no table."""
        from drodsl.rewrite.recourse.outcomes import Reader

        values = [node for node in nodes([*roots, *self._later()]) if isinstance(node, ex.Random)]
        reader = Reader(Instance(self.model, {}), NO_TABLE, values, roots[0].span)
        return {NO_TABLE: reader.read(reader.as_table(data)[0])}

    def _later(self) -> list[ex.Expr]:
        stage = self.model.second_stage
        seen = list(rule_expressions(self.model, self.affine_rules).values())
        if stage and self.tree_policy:  # its paths are matched on all of these
            return [*seen, *values_used(self.model)]
        return [*seen, *(constraint.violation for constraint in stage.constraints)] if stage else []

    def evaluate(
        self,
        data: object,
        *,
        by: object = None,
        score: object = "objective",
        window: int | None = None,
        date: object = None,
        threshold: float | None = None,
        positive: object = None,
        cluster: object = None,
    ) -> Evaluation:
        """Scores the decisions on new rows. Returns an :class:`~.Evaluation`.

        Args:
            data: The new rows, in any form that :meth:`drodsl.Model.compile` takes.
            by: The column whose groups are also scored one by one.
            score: The score that tells the worst group.
            window: Takes each run of this many periods as a group.
            date: The column that tells those periods. By default it is found in the table.
            threshold, positive: As for :meth:`predict`.
            cluster: As for :meth:`drodsl.Model.compile`.
        """
        chosen = score_of(self.model, score, self._classes, threshold, positive)
        return self.evaluate_rows(self.read(data, by, window, date, cluster), chosen, are_new=True)

    def read(
        self,
        data: object,
        by: object = None,
        window: int | None = None,
        date: object = None,
        cluster: object = None,
    ) -> Mapping[str, Samples]:
        """New rows with what the objective and the constraints use, in groups if any are asked for."""
        from drodsl.data.beside import names_in

        roots, is_grouped = optimised(self.model), any(each is not None for each in (by, window, date))
        names = [risk.table for root in roots for risk in measures(root) if risk.table in self.schemas]
        if not names and self.model.second_stage and not is_grouped:
            return self._read_outcomes(data, roots)
        if not names:
            raise error("no-prediction", "neither the objective nor a constraint depends on a table's rows")
        beside, column = names_in(by, date) if is_grouped else None, by if window is date is None else None
        tables = self._read(data, names, [*roots, *self._later()], True, beside, column, cluster)
        is_grouped = is_grouped and not groups_of(tables)
        return grouped(self.model.tables, tables, by, window, date) if is_grouped else tables

    def evaluate_rows(self, tables: Mapping[str, Samples], score: Score, are_new: bool = False) -> Evaluation:
        """Evaluates on rows that have been read, and on each group if they come in groups."""
        instance, read = self.on(tables), [*optimised(self.model), *self._later()] if are_new else None

        def evaluated(part: Mapping[str, Samples]) -> Evaluation:
            return self.evaluate_on(self.on_part(instance, part), read, score)

        return by_group(self.evaluate_on(instance, read, score), tables, evaluated, score)

    def on_part(self, instance: Instance, part: Mapping[str, Samples]) -> Instance:
        """As `on`, for some of an instance's rows. Only recourse needs working out again."""
        return self.on(part) if self.model.second_stage else replace(instance, tables=part)

    def evaluate_on(
        self, instance: Instance, read: list[ex.Expr] | None = None, score: Score | None = None
    ) -> Evaluation:
        """If only the columns of the expressions `read` are there, reports that need others are left out."""
        model = instance.model
        if read is not None:
            known = {name: used_entries(read, name) for name in instance.tables}
            actions = {v.name for v in self.model.second_stage.variables} if self.model.second_stage else ()
            reports = {
                name: report
                for name, report in model.reports.items()
                if all(
                    entries <= known[table].get(key, set())
                    for table in known
                    for key, entries in used_entries([report], table).items()
                    if key not in actions
                )
            }
            instance = replace(instance, model=replace(model, reports=reports))
        return evaluate(instance, self.decisions, self._rule_on(instance), self.objective, score)

    def is_zero_model(self, train: Mapping[str, Samples]) -> bool:
        """Whether it predicts the same for every row, up to a solver's noise."""
        rule = self.rule
        if not isinstance(rule, Classifier | Regressor) or self.model.second_stage is not None:
            return False
        return rule.is_flat(Evaluator(self.decisions, outcomes_of(train[rule.table])))

    def _rule_on(self, instance: Instance) -> Rule | None:
        return self.rule if instance.model is self.model else rule_of(instance.model)

    def _following_rules(
        self, data: object, later: SecondStage, beside: tuple[str, ...] | None
    ) -> tuple[Rule, Samples]:
        """What a policy computes for a row is the action of each of its rules."""
        rules = rule_expressions(self.model, self.affine_rules)
        actions = {
            f"{v.name}[{text}]" if v.dims else v.name: build.take(rules[v.name], entry)
            for v in ruled(self.model)
            for entry, text in enumerate(entry_texts(v.axes, v.dims))
        }
        if later.table == NO_TABLE:
            instance = self.on(self._read_outcomes(data, optimised(self.model)))
        else:
            instance = self.on(self._read(data, [later.table], self._later(), False, beside))
        return Values(later.table, actions), instance.tables[later.table]

    def _for_prediction(self, data: object, beside: tuple[str, ...] | None = None) -> tuple[Rule, Samples]:
        if self.affine_rules and self.model.second_stage:
            return self._following_rules(data, self.model.second_stage, beside)
        if self.rule is None:
            message = "the model computes nothing for a row: no measure has both a decision and table data"
            raise error("no-prediction", message, help="the decisions themselves are the answer")
        rule = self.rule
        roots = [rule.score] if isinstance(rule, Classifier | Regressor) else list(rule.named.values())
        instance = self.on(self._read(data, [rule.table], [*roots, *self._later()], False, beside))
        if self.model.second_stage and not self._rule_on(instance):  # its only decisions have become values
            risks = (risk for root in optimised(instance.model) for risk in measures(root))
            rule = Values(rule.table, {"loss": next(r for r in risks if r.table == rule.table).args[0]})
        return self._rule_on(instance) or rule, instance.tables[rule.table]

    def scores(self, data: object) -> Floats:
        """The scores of a classifier or a regression, with the rows along the last axis."""
        rule, samples = self._for_prediction(data)
        if not isinstance(rule, Classifier | Regressor):
            raise error("no-prediction", "the model is neither a classifier nor a regression")
        return scores_of(rule, self.decisions, samples)

    def predict(
        self,
        data: object,
        *,
        keep: str | Sequence[str] = (),
        threshold: float | None = None,
        positive: object = None,
    ) -> pd.DataFrame:
        """A DataFrame with a row for each new one. docs/reference/fits.md lists the columns.

        For a Dask dataframe it is a lazy Dask dataframe, with the same partitions.

        Args:
            data: The new rows, in any form that :meth:`drodsl.Model.compile` takes.
            keep: Columns of the data to copy in front of the predictions.
            threshold: The least probability, or else score, at which the positive class is predicted.
            positive: The positive class. Of two, it is by default the second in sorted order.
        """
        import pandas as pd

        from drodsl.data.beside import with_kept
        from drodsl.data.memory import is_distributed
        from drodsl.data.table import Table

        cut, keep = (
            cut_of(self.rule, self._classes, threshold, positive),
            (keep,) if isinstance(keep, str) else tuple(keep),
        )
        if self.rule and is_distributed(data.get(self.rule.table) if isinstance(data, Mapping) else data):
            each = partial(self.predict, keep=keep, threshold=threshold, positive=positive)
            return self._lazily(self.rule, data, each)
        rule, samples = self._for_prediction(data, tuple(map(str, keep)) or None)
        classes = self.schemas[rule.table].classes if isinstance(rule, Classifier) else ()
        columns = prediction_columns(rule, self.decisions, samples, classes, cut)
        source = data.get(rule.table) if isinstance(data, Mapping) else data
        source, frame = source.cells if isinstance(source, Table) else source, pd.DataFrame(columns)
        if (kept := samples.kept) is not None:  # a dropped row keeps its place, with no prediction
            frame = frame.astype({"prediction": object} if isinstance(rule, Classifier) else {})
            frame = frame.set_axis(np.flatnonzero(kept)).reindex(range(len(kept)))
        if samples.keys is not None:
            frame.index = samples.keys.index
        elif isinstance(source, pd.DataFrame):
            frame.index = source.index
        if keep:
            frame = with_kept(frame, self.model.tables.get(rule.table), samples, keep)
        frame.attrs["messages"] = samples.notes
        return frame

    def require_separate_rows(self, rule: Rule) -> None:
        """Parts can be predicted one by one unless a row's prediction may depend on the other rows."""
        from drodsl.data.memory import needs_memory

        criterion = rule.criterion if isinstance(rule, Classifier) else None
        if self.model.second_stage or (isinstance(criterion, Scored) and criterion.metric.count is not None):
            raise needs_memory(rule.table)

    def _lazily(self, rule: Rule, data: object, predict: Callable[[object], pd.DataFrame]) -> pd.DataFrame:
        from drodsl.learn.on_cluster import predicted_lazily

        self.require_separate_rows(rule)
        frame = self._by_name(data, [name := rule.table])[name]
        return predicted_lazily(self.model.tables[name], self.schemas[name], frame, predict)
