"""A start can shorten a solve, and never changes its answer."""

import numpy as np
import pandas as pd
import pytest
from joblib.externals.loky import get_reusable_executor

import drodsl
from drodsl.api.tuning import workers
from drodsl.api.tuning.schedule import run_length
from drodsl.program.products import Point
from solvers.block import programs
from solvers.block.test_answers import certified

SVM = """param eps = 0.01
data d = "d.csv"
random x = d[except y]
label y = d[y]
var w[len(x)]
var b
ambiguity P = wasserstein(radius = eps, norm = l2, label_cost = 1)
minimize worst(P) E[hinge(y * (w @ x + b))]
"""


def samples():
    rng = np.random.default_rng(1)
    x = programs.features(rng, 6400, 5)
    return x, programs.labels(rng, x, 0.5)


def steps(lines):
    return sum(line.startswith("smoothing") for line in lines)


@pytest.mark.parametrize("pieces", [programs.HINGE, ()])
def test_any_start_gives_the_optimum_and_a_near_one_gives_it_sooner(pieces):
    near, program = (programs.classifier(*samples(), eps, 1.0, pieces=pieces) for eps in (0.018, 0.02))
    expected = certified(program, attempt=1)[0]  # solved whole
    start, cold, warm = Point(near, certified(near)[1].values).shared, [], []
    certified(program, progress=cold.append)
    assert certified(program, start=start, progress=warm.append)[0] == pytest.approx(expected, rel=1e-7)
    assert 0 < 2 * steps(warm) <= steps(cold)
    outside = np.where(np.arange(start.size) == 7, -1.0, start)  # lambda is below the norm of w
    for poor in (0 * start, -start, 100 * start, outside):
        assert certified(program, start=poor)[0] == pytest.approx(expected, rel=1e-7)


def test_other_parameters_start_from_the_last_answer_in_any_units():
    x, y = samples()
    frame = pd.DataFrame(1000 * x + 1e7, columns=list("abcde")).assign(y=y)
    model, warm, cold = drodsl.loads(SVM.replace("cost = 1", "cost = 1000")), [], []
    problem = model.compile(frame, {"eps": 18})
    problem.solve()
    changed = problem.with_params({"eps": 20}).solve(progress=warm.append)
    fresh = model.compile(frame, {"eps": 20}).solve(progress=cold.append)
    assert changed.objective == pytest.approx(fresh.objective, rel=1e-7)
    assert 0 < 2 * steps(warm) <= steps(cold)
    # At radius 0 the program has other variables, so the answer is no guess.
    plain = problem.with_params({"eps": 0}).solve()
    assert plain.objective == model.compile(frame, {"eps": 0}).solve().objective < changed.objective


def test_only_solves_that_gain_by_a_start_are_tied_into_runs():
    x, y = samples()
    frame, model = pd.DataFrame(x, columns=list("abcde")).assign(y=y), drodsl.loads(SVM)
    assert run_length(model.compile(frame).program, None) == 10
    assert run_length(model.compile(frame).program, "clarabel") == 1
    assert run_length(model.compile(frame.head(2000)).program, "block") == 1


def test_tuning_gives_the_same_scores_however_the_work_is_shared(tmp_path, monkeypatch):
    x, y = samples()
    frame = pd.DataFrame(x, columns=list("abcde")).assign(y=y)

    def scores(**how):
        tuning = drodsl.loads(SVM).tune({"eps": [0.01, 0.012, 0.014]}, frame, folds=2, refit=False, **how)
        return tuning.scores.drop(columns="seconds")

    def interrupt(done, _):
        if done == 2:
            raise KeyboardInterrupt

    serial, counts = scores(jobs=1), []
    with pytest.raises(KeyboardInterrupt):
        scores(jobs=1, checkpoint=tmp_path, progress=interrupt)
    resumed = scores(jobs=1, checkpoint=tmp_path, progress=lambda done, _: counts.append(done))
    pd.testing.assert_frame_equal(resumed, serial, check_exact=True)
    assert counts == list(range(2, 9))
    monkeypatch.setattr(workers, "_is_long", lambda *_: True)  # the processes start within the first run
    monkeypatch.setattr("drodsl.api.tuning.search.run_length", lambda *_: 2)
    try:
        pd.testing.assert_frame_equal(scores(), scores(jobs=1), check_exact=True)
    finally:
        get_reusable_executor(reuse=True).shutdown()
