"""The one way to the rows, and the small problem of each of Newton's steps."""

import pickle

import numpy as np
import pytest

from drodsl.program.solver import Settings
from drodsl_solvers.block import quadratic
from drodsl_solvers.block.chunk import Chunk
from drodsl_solvers.block.options import read_options
from drodsl_solvers.block.preparation import evaluable
from drodsl_solvers.block.steps import Curvature, damped
from drodsl_solvers.block.table import Table
from solvers.block import programs
from solvers.block.test_answers import certified
from support import PORTFOLIO, compiled, frame


def program_of(shape, count=900, norm=2, **storage):
    rng = np.random.default_rng(11)
    x = programs.features(rng, count, 6)
    y = programs.labels(rng, x, 0.7)
    return {
        "hinge": lambda: programs.classifier(x, y, 0.023, 0.7, norm, **storage),
        "logistic": lambda: programs.classifier(x, y, 0.023, np.inf, norm, (), **storage),
        "multiclass": lambda: programs.multiclass(x, programs.labels(rng, x, 0.5, 3), 0.013, 1.1, **storage),
    }[shape]()


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("shape", ["hinge", "logistic", "multiclass"])
def test_the_derivatives_are_those_of_the_total(shape, is_sparse, monkeypatch):
    monkeypatch.setattr("drodsl_solvers.block.table._CHUNK_ROWS", 170)
    core, table = evaluable(program_of(shape, is_sparse=is_sparse))
    point, direction = np.random.default_rng(1).normal(0, 0.4, (2, core.size))
    behind, ahead, here = (table.expansion(point + k * 1e-5 * direction, 0.37) for k in (-1, 1, 0))
    assert here.gradient @ direction == pytest.approx((ahead.total - behind.total) / 2e-5, rel=1e-6)
    bent, curvature = (ahead.gradient - behind.gradient) / 2e-5, Curvature(table, is_exact=True)
    assert curvature.on(here, np.arange(core.size)) @ direction == pytest.approx(bent, abs=1e-4)
    assert curvature.times(here, direction) == pytest.approx(bent, abs=1e-7)
    assert curvature.projected(here, direction[None]) == pytest.approx(direction @ bent, abs=1e-7)


def test_a_hessian_from_some_rows_is_near_the_whole_one():
    core, table = evaluable(program_of("logistic", 20_000))
    here, ports = table.expansion(np.full(core.size, 0.3), 0.0), [own.bending_ports for own in table.pieces]
    whole, rough = (
        table.total(Chunk.curvature, here.point, here.temperature, share, ports) for share in (np.inf, 0.2)
    )
    assert 0 < np.linalg.norm(rough - whole) < 0.1 * np.linalg.norm(whole)


@pytest.mark.parametrize("shape", ["hinge", "logistic"])
def test_only_small_copies_travel_to_and_from_the_chunks(shape, monkeypatch):
    """But for the answer itself. So the chunks could be on other machines."""
    traffic, run = [], Table.map

    def remote(table, work, *given):
        sent = pickle.dumps((work, given))
        results = run(table, work, *pickle.loads(sent)[1])
        if table.count == 40_000 and work is not Chunk.unfolded:
            traffic.append(len(sent) + len(pickle.dumps(results)))
        return results

    monkeypatch.setattr(Table, "map", remote)
    certified(program_of(shape, 40_000))
    assert 0 < sum(traffic) < 40_000 * 6 * 8 / 3


@pytest.mark.parametrize("norm", [1, 2, np.inf])
@pytest.mark.parametrize("seed", range(4))
def test_guessing_the_rows_that_bind_finds_what_the_iteration_finds(norm, seed, monkeypatch):
    core, rng = evaluable(program_of("logistic", 50, norm))[0], np.random.default_rng(seed)
    root, zero = rng.normal(size=(3 * core.size, core.size)), np.zeros(core.size)
    given = core, zero, rng.normal(size=core.size), root.T @ root, np.zeros(core.offset.size), 1e-10
    with monkeypatch.context() as patch:
        patch.setattr(quadratic, "solve_whole", None)
        guessed = quadratic.minimised(*given, read_options(Settings()))
    monkeypatch.setattr(quadratic, "_MOST_GUESSES", 0)
    iterated = quadratic.minimised(*given, read_options(Settings()))

    def cost(step):
        return (core.cost + given[2] + given[3] @ step.change / 2) @ step.change

    assert quadratic.violation(core, guessed.change) <= 1e-9
    assert 1.02 * cost(iterated) - 1e-9 <= cost(guessed) <= cost(iterated) + 1e-9


@pytest.mark.parametrize("seed", range(6))
def test_correlated_assets_under_a_cap_need_no_iteration(seed, monkeypatch):
    """More rows seem to bind than there are variables, and plain guesses would cycle."""
    text = PORTFOLIO + "ambiguity P = wasserstein(radius = 0.0013, norm = l1)\n"
    text += "minimize worst(P) CVaR[-r @ w, 0.9]\nsubject to { sum(w) == 1 }"
    rng = np.random.default_rng(seed)
    market = rng.normal(0, 0.03, (300, 1)) * rng.uniform(0.5, 1.5, 24)
    program = compiled(text, frame(market + rng.normal(0, 0.004, market.shape))).compiled.program
    core, table = evaluable(program)
    here = table.expansion(np.zeros(core.size), 0.013)
    hessian = damped(Curvature(table, is_exact=True).on(here, np.arange(core.size)), here.point)
    monkeypatch.setattr(quadratic, "solve_whole", None)
    given = core, here.point, here.gradient, hessian, np.zeros(core.offset.size), 1e-10
    change, y = quadratic.minimised(*given, read_options(Settings()))
    assert quadratic.violation(core, change) <= 1e-9
    assert y == pytest.approx(quadratic.admissible(core, y), abs=1e-9)
    assert y @ (core.matrix @ change + core.offset) == pytest.approx(0, abs=1e-9)
    assert y @ core.matrix == pytest.approx(core.cost + here.gradient + hessian @ change, abs=1e-8)
