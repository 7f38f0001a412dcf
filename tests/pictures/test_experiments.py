from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import drodsl

ROOT = Path(__file__).parents[2]


@pytest.fixture
def module(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    monkeypatch.delenv("EXPERIMENTS_CACHE", raising=False)
    return lambda name: import_module(f"experiments.{name}")


def test_a_quick_run_writes_every_table_and_figure(module, tmp_path):
    command = module("__main__")
    names = [name for name in command.EXPERIMENTS if name != "portfolio"]  # which needs skfolio
    arguments = [*names, "--quick", "--output", str(tmp_path)]
    run = CliRunner().invoke(command.main, arguments, catch_exceptions=False)
    assert run.exit_code == 0
    page = command.PAGE.read_text(encoding="utf-8")
    for name in names:
        table = (tmp_path / f"{name}.md").read_text(encoding="utf-8")
        assert table.splitlines()[0] in page
        assert table in command.with_table(page, name, table)
        assert (tmp_path / f"{name}.png").read_bytes().startswith(b"\x89PNG")
    runs = pd.read_csv(tmp_path / "published.csv")
    erased = runs.query("eps >= kappa / 2")
    assert erased[["auc", "is_zero"]].drop_duplicates().to_numpy().tolist() == [[0.5, True]]
    assert runs.query("model == 'plain SVM'")["auc"].tolist() == [1]


@pytest.mark.parametrize(("kind", "method"), [("region", "scikit-learn"), ("region", "kl"), ("time", "kl")])
def test_a_groups_outcomes_affect_neither_its_setting_nor_its_predictions(module, kind, method):
    shift, table = module("shift"), module("tables").simulated(kind, is_labelled=False, rows=20, groups=5)
    is_changed = table.rows["group"] == 3
    changed = replace(table, rows=table.rows.assign(target=table.rows["target"] * (1 - 7.3 * is_changed)))
    settings = shift.SETTINGS[method][::4]
    before, after = (shift.held_out(each, method, settings).set_index("group") for each in (table, changed))
    assert (before.loc[3, ["setting", "predicted"]] == after.loc[3, ["setting", "predicted"]]).all(axis=None)
    assert not np.allclose(
        before.loc[4, "predicted"], after.loc[4, "predicted"]
    )  # which is trained on group 3


@pytest.mark.parametrize("is_labelled", [True, False])
def test_without_a_radius_both_sides_fit_the_same_model_to_a_raw_table(module, is_labelled):
    shift, table = module("shift"), module("tables").simulated("time", is_labelled)
    ours, theirs = shift.held_out(table, "wasserstein", [0]), shift.held_out(table, "untuned", [1])
    assert ours["predicted"].to_numpy() == pytest.approx(theirs["predicted"].to_numpy(), abs=1e-3)


def test_a_years_returns_affect_neither_the_setting_nor_earlier_losses(module):
    portfolio = module("portfolio")
    market = portfolio.simulated()
    returns = market.returns.copy()
    returns.loc[market.start + 1 :, "bonds"] -= 0.37
    before, after = (
        portfolio.held_out(each, "wasserstein", [0, 1]) for each in (market, replace(market, returns=returns))
    )
    assert before.iloc[0].equals(after.iloc[0])
    assert after["loss"].iloc[1] > before["loss"].iloc[1]


def test_the_portfolios_cost_is_the_models_objective(module):
    portfolio, returns = module("portfolio"), np.random.default_rng(0).normal(0.01, 0.05, (37, 3))
    model = drodsl.loads(portfolio.MODEL.format(ambiguity=portfolio.SETS["plain"], level=1 - portfolio.TAIL))
    result = model.compile(returns).solve()
    assert portfolio.cost(-returns @ result["w"]) == pytest.approx(result.objective)


def test_a_contrast_is_paired_and_in_percent_of_the_rival(module):
    """After the observed 5%, the changes run evenly from 0% to 40%, whatever the rival's own score."""
    rival = np.random.default_rng(0).uniform(1, 9, 42)
    scores = pd.DataFrame({"rival": rival, "own": rival * (1 + np.r_[5, 0:41] / 100)})
    found = module("contrasts").contrasts(scores, "rival")
    assert found.loc[0, ["change", "low", "high"]].tolist() == pytest.approx([5, 1, 39])


def test_a_paired_difference_has_students_interval(module):
    """The standard error is 1 / sqrt(3), and t at 2 degrees of freedom is 4.303."""
    assert module("common").paired(pd.Series([1, 2, 3]), 2) == "+2.00 (-0.48 to +4.48)"
    assert module("common").paired(pd.Series([-4, -5, -6]), 1) == "**-5.0 (-7.5 to -2.5)**"


def test_the_gallery_has_every_model_with_its_line_and_its_picture(module):
    gallery = module("gallery.__main__")
    models = {path.stem for path in gallery.MODELS.glob("*.dro")}
    assert set(gallery.CHARTS) == models, "give each model a picture in experiments/gallery/themes.py"
    assert {path.stem for path in gallery.IMAGES.iterdir()} == models, "run python -m experiments.gallery"
    assert gallery.PAGE.read_text(encoding="utf-8") == gallery.page(), "run python -m experiments.gallery"


def test_the_gallery_draws_the_farmers_known_plan(module):
    (axes,) = module("gallery.__main__").picture("farmer").axes
    column = [label.get_text() for label in axes.get_xticklabels()].index("500")
    acres = {bars.get_label(): bars[column].get_height() for bars in axes.containers}
    assert acres == pytest.approx({"wheat": 170, "corn": 80, "beets": 250}, rel=1e-5)
