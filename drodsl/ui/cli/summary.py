"""A program and a solution, laid out for a terminal."""

from collections.abc import Iterable

from drodsl.api.problem import Problem
from drodsl.api.result import Result
from drodsl.display.noise import without_noise
from drodsl.display.tables import data_notes, program_facts, solution_facts, value_tables
from drodsl.solve.worst_case import WorstCase
from drodsl.ui.cli.text import columns, notes, paragraphs


def program(problem: Problem) -> list[str]:
    return paragraphs(columns(program_facts(problem)), notes(data_notes(problem)))


def solution(problem: Problem, result: Result, worst: WorstCase | None, messages: Iterable[str]) -> list[str]:
    head, foot = solution_facts(result, worst)
    facts = columns(head + foot)  # aligned together, though the values stand between them
    values = [columns(rows, right=[1, 2]) for rows in value_tables(without_noise(problem, result))]
    return paragraphs(facts[: len(head)], *values, facts[len(head) :], notes(messages))
