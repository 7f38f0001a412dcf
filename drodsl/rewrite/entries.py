"""Gives each entry of a vector under `CVaR`, or under a set of distributions, a risk of its own."""

from dataclasses import replace
from typing import Self

from drodsl.data.instance import Instance
from drodsl.ir.rewrite import in_both_stages, risks_in
from drodsl.ir.vector_risks import entry_by_entry, is_split
from drodsl.rewrite.step import Rewrite, Run
from drodsl.solve.answer import Answer


class Entries(Rewrite):
    @staticmethod
    def accepts(instance: Instance, generic: bool) -> bool:
        model = instance.model
        return any(map(is_split, risks_in([*in_both_stages(model), *model.reports.values()])))

    @classmethod
    def apply(cls, instance: Instance, generic: bool) -> Self:
        return cls(replace(instance, model=entry_by_entry(instance.model)))

    def invert(self, answer: Answer, run: Run) -> Answer:
        return answer
