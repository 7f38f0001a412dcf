"""The example plug-in, found through its own entry points."""

import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize_scalar

import drodsl
from drodsl.base.entry_points import entry_points

PLUGIN = Path(__file__).parents[2] / "examples" / "plugin"
X = np.array([0.0, 0.5, 1.0, 1.2, 4.0])
MODEL = """data t = "t.csv"
random x = t[x]
var m
ambiguity P = contamination(share = {share})
minimize worst(P) E[{loss}]"""


@pytest.fixture(autouse=True)
def installed(tmp_path, monkeypatch):
    groups = tomllib.loads((PLUGIN / "pyproject.toml").read_text())["project"]["entry-points"]
    lines = [f"[{group}]\n{name} = {target}\n" for group in groups for name, target in groups[group].items()]
    record = tmp_path / "drodsl_example-0.1.0.dist-info"
    record.mkdir()
    (record / "METADATA").write_text("Name: drodsl-example\nVersion: 0.1.0\n")
    (record / "entry_points.txt").write_text("".join(lines))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.syspath_prepend(PLUGIN)
    entry_points.cache_clear()
    yield
    entry_points.cache_clear()


def solve(loss, solver, share=0.4):
    return drodsl.loads(MODEL.format(share=share, loss=loss)).compile(pd.DataFrame({"x": X})).solve(solver)


@pytest.mark.parametrize(
    ("text", "loss", "solver"),
    [("abs(x - m)", np.abs, "linprog"), ("cosh(x - m)", np.cosh, None), ("cosh(x - m)", np.cosh, "highs")],
)
def test_the_set_the_atom_and_the_solver(text, loss, solver):
    direct = minimize_scalar(lambda m: 0.6 * loss(X - m).mean() + 0.4 * loss(X - m).max(), tol=1e-12)
    result = solve(text, solver)
    assert result.objective == pytest.approx(direct.fun, rel=1e-6)
    assert result.certificate.checked == ("lower", "upper")
    atoms = result.worst_case
    assert atoms["weight"] @ loss(atoms["x"] - result["m"]) == pytest.approx(direct.fun, rel=1e-5)
    assert atoms["weight"].min() == pytest.approx(0.6 / 5, rel=1e-5)


@pytest.mark.parametrize(
    ("loss", "solver", "share", "says"),
    [
        ("cosh(x - m)", "linprog", 0.4, "does not take exponential"),
        ("-cosh(x - m)", None, 0.4, "not convex"),
        ("abs(x - m)", None, 40, "between 0 and 1"),
    ],
)
def test_plug_ins_get_the_usual_errors(loss, solver, share, says):
    with pytest.raises(drodsl.DroError, match=says):
        solve(loss, solver, share)


@pytest.mark.parametrize(
    ("group", "text"), [("atoms", "report r = faulty(1)"), ("sets", "ambiguity P = faulty()\nreport r = 1")]
)
def test_a_plug_in_that_cannot_be_imported_is_named(tmp_path, group, text):
    entry = f"[drodsl.{group}]\nfaulty = no_such_module\n"
    (tmp_path / "drodsl_example-0.1.0.dist-info" / "entry_points.txt").write_text(entry)
    with pytest.raises(drodsl.DroError, match=r"`faulty` could not be loaded.*no_such_module"):
        drodsl.loads(text)
