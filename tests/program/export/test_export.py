"""Each file is read back by an independent reader, and gives the model's optimum under the user's names."""

import json
import re

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest

import drodsl
from drodsl.base.resources import bundled
from drodsl.program.files.export import export
from drodsl.program.files.names import stems
from drodsl.program.scaled import Scaled
from drodsl.ui.cli import main
from program.export.readers import cbc, cbf, glpk, highs, scip
from solvers.cases import CASES
from support import CLASSIFIER, compiled, frame, two_classes

READERS = [(".lp", highs), (".lp", glpk), (".mps", highs), (".mps", glpk), (".nl", scip), (".cbf", cbf)]
every_reader = pytest.mark.parametrize(("suffix", "reader"), READERS)
with_edits = pytest.mark.parametrize(("suffix", "reader"), READERS[:-1])

# Of the demands 1 to 8, the best order is 7, which costs 3 + 5 / 8 on average. The radius adds 4 * 0.5.
NEWSVENDOR = """param unit = 1
param price = 1
data t = "t.csv"
random d = t[d]
var q >= 0 <= 20 * unit
ambiguity P = wasserstein(radius = 0.5 * unit, norm = l1)
minimize price * (worst(P) E[max(q - d, 4 * (d - q))] + 10 * unit)
"""
NEWSVENDOR_COST = 21 / 8 + 4 / 8 + 2 + 10


def newsvendor(unit=1.0, price=1.0):
    return compiled(NEWSVENDOR, pd.DataFrame({"d": unit * np.arange(1, 9)}), unit=unit, price=price)


def example(name):
    path = bundled("models") / f"{name}.dro"
    return drodsl.load(path).compile(), float(re.search(r"# Optimum: (\S+)", path.read_text())[1])


@pytest.fixture
def read(tmp_path):
    def reading(problem, suffix, reader):
        problem.write(path := tmp_path / f"program{suffix}")
        optimum, values = reader(path)
        return optimum, {name.replace("[", "(").replace("]", ")"): value for name, value in values.items()}

    return reading


@every_reader
@pytest.mark.parametrize(("unit", "price"), [(1e-8, 1e8), (1e12, 1e-12), (1e6, 1e3), (1, 1e-3)])
def test_units_and_the_constant(read, suffix, reader, unit, price):
    optimum, values = read(newsvendor(unit, price), suffix, reader)
    assert optimum == pytest.approx(NEWSVENDOR_COST * unit * price, rel=1e-8)
    assert values["q"] == pytest.approx(7 * unit, rel=1e-5)


@every_reader
def test_an_offset_in_the_data(read, suffix, reader):
    x, y = two_classes()
    text = CLASSIFIER + "ambiguity P = wasserstein(0.05, l1, 1)\nminimize worst(P) E[hinge(y * (w @ x + b))]"
    plain = compiled(text, frame(x, y=y)).solve()
    optimum, values = read(compiled(text, frame(x + 1e6, y=y)), suffix, reader)
    assert optimum == pytest.approx(plain.objective, rel=1e-6)
    assert values["b"] == pytest.approx(plain["b"] - 1e6 * plain["w"].sum(), rel=1e-5)


@every_reader
@pytest.mark.parametrize("sense", ["minimize", "maximize"])
def test_integers_of_every_kind(read, suffix, reader, sense):
    text = f"""var any integer; var up >= 0 integer; var down <= -2.5 integer; var on[2] binary; var x <= -1
    {sense} {"-" * (sense == "minimize")}(100 - any + up + down + [3, 2] @ on + x)
    subject to {{ 2 * any >= -7; cap: 2 * up <= 11; 2 * sum(on) <= 3 }}"""
    optimum, values = read(compiled(text), suffix, reader)
    assert optimum == pytest.approx(107 if sense == "maximize" and suffix != ".mps" else -107)
    assert [values[name] for name in ("any", "up", "down", "on(0)", "on(1)", "x")] == [-3, 5, -3, 1, 0, -1]


@pytest.mark.parametrize("reader", [highs, glpk, scip, cbc])
def test_a_maximum_in_mps_is_the_minimum_of_its_negative(read, tmp_path, reader):
    problem = compiled("var x >= 0 <= 7; var y >= 0\nmaximize 3 * x + y + 1\nsubject to { x + y <= 9 }")
    assert read(problem, ".mps", reader)[0] == pytest.approx(-24)
    assert "minimises the negative" in (tmp_path / "program.mps").read_text().split("\n")[0]


@pytest.mark.parametrize(("reader", "optimum"), [(scip, pytest.approx(5, rel=1e-5)), (cbc, None)])
def test_a_rotated_cone_in_lp_is_read_or_refused(read, reader, optimum):
    assert read(compiled("var x\nminimize (x - 3)^2 + 2 * x"), ".lp", reader)[0] == optimum


def test_names_that_cplex_or_xpress_reserve():
    names = ["range", "ints", "bins", "gens", "pwl", "subjectto", "ee", "Eel"]
    assert stems(names) == [f"_{name}" for name in names]


@every_reader
def test_awkward_names(read, suffix, reader):
    spelt = {"λ": "lambda_2", "lambda": "lambda", "e_2": "e_2", "量": "u91cf", "größe": "grou00dfe"}
    spelt |= {"é": "_e", "inflow": "_inflow", "RHS": "_RHS", "End": "_End", "e1": "_e1"}
    spelt |= {
        "ONE_VAR_CONSTANT": "_ONE_VAR_CONSTANT",
        "_free": "_free",
        "free": "_free_2",
        "objective": "objective",
    }
    spelt |= {"a" * 300: "a" * 100, "a" * 301: "a" * 100 + "_2", "NAME": "_NAME", "_repn": "_repn_"}
    text = "".join(f"var {name} >= {k + 1}\n" for k, name in enumerate(spelt))
    text += f"minimize 1 + {' + '.join(spelt)}\nsubject to {{ st: λ + é >= 0; Δ: 量 >= λ }}"
    optimum, values = read(compiled(text), suffix, reader)
    assert optimum == pytest.approx(1 + sum(range(len(spelt) + 1)))
    spelt["_repn"] = "_repn" if suffix == ".cbf" else "_repn_"
    assert [values[name] for name in spelt.values()] == pytest.approx(range(1, len(spelt) + 1))


@pytest.mark.parametrize("seed", range(3))
def test_names_never_collide(seed):
    rng, letters = np.random.default_rng(seed), list("e_2é λ\n\u0301\U0001d465x")
    names = list(dict.fromkeys("".join(rng.choice(letters, rng.integers(4))) for _ in range(500)))
    made = stems(names)
    assert len(set(made)) == len(names)
    assert all(re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) for name in made)


def test_an_nl_file_comes_with_its_names(tmp_path):
    compiled("var W[2, 2] >= 0\nmaximize sum(W)\nsubject to { cap: sum(W) <= 3 }").write(tmp_path / "a.b.nl")
    assert (tmp_path / "a.b.col").read_text().split() == ["W[0,0]", "W[0,1]", "W[1,0]", "W[1,1]"]
    assert (tmp_path / "a.b.row").read_text().split() == ["cap", "objective"]
    assert " 9 6\t# max name lengths" in (tmp_path / "a.b.nl").read_text()


@pytest.mark.parametrize("name", [name for name in CASES if name != "integers_in_a_ball"])
def test_every_cone_in_cbf(tmp_path, name):
    case = CASES[name]()
    if (
        case.optimum is None
        or not case.program.rows
        or (case.program.has_integers and "conic" in case.program.kind)
    ):
        pytest.skip("the reader needs an optimum, rows, and no integers beside cones")
    export(tmp_path / "p.cbf", Scaled.identity(case.program), 1, True, None)
    assert cbf(tmp_path / "p.cbf")[0] == pytest.approx(case.optimum, rel=1e-6, abs=1e-7)


@pytest.mark.parametrize(
    ("name", "suffix", "reader"),
    [
        *(
            (name, ".cbf", cbf)
            for name in ("logistic_kl", "newsvendor_scarf", "portfolio_moments", "svm_cone")
        ),
        *(("svm_iris", suffix, scip) for suffix in (".lp", ".mps", ".nl")),
        ("newsvendor_recourse", ".lp", highs),
        ("portfolio", ".mps", highs),
        ("robust_production", ".lp", highs),
    ],
)
def test_examples(read, name, suffix, reader):
    problem, optimum = example(name)
    assert read(problem, suffix, reader)[0] == pytest.approx(optimum, rel=1e-5)


def test_a_smooth_loss_in_nl(read):
    optimum, values = read(compiled("var z >= -5 <= 5\nminimize logloss(z) + z / 4"), ".nl", scip)
    assert optimum == pytest.approx(np.log(4 / 3) + np.log(3) / 4, rel=1e-5)
    assert values["z"] == pytest.approx(np.log(3), abs=0.01)


@with_edits
def test_additions_are_included(read, suffix, reader):
    problem = newsvendor(unit=1e9)
    model = problem.pyomo
    model.crates = pyo.Var(["big\none", "big one"], domain=pyo.NonNegativeIntegers, bounds=(0, 1e3))
    model.crates["big one"].fix(1)
    model.whole = pyo.Constraint(
        expr=model.q / 1e9 == 5 * model.crates["big\none"] + 0 * model.crates["big one"]
    )
    before = str(model.objective.expr)
    optimum, values = read(problem, suffix, reader)
    assert optimum == pytest.approx(1e9 * (10 / 8 + 4 * 6 / 8 + 2 + 10))
    assert (values["q"], values["crates(big_one)"]) == pytest.approx((5e9, 1))
    assert (str(model.objective.expr), model.crates["big one"].fixed) == (before, True)
    assert problem.solve("highs").objective == pytest.approx(optimum)


@with_edits
@pytest.mark.parametrize("unit", [1e-8, 1e10])
def test_changes_bind_in_any_units(read, suffix, reader, unit):
    problem = newsvendor(unit, 1 / unit)
    model = problem.pyomo
    model.cap = pyo.Constraint(expr=model.q <= 5 * unit)
    assert read(problem, suffix, reader)[0] == pytest.approx(10 / 8 + 4 * 6 / 8 + 12)
    model.cap.deactivate()
    model.q.bounds = (25 * unit, None)
    assert read(problem, suffix, reader)[0] == pytest.approx(25 - 4.5 + 12)


@with_edits
def test_another_objective(read, suffix, reader):
    problem = newsvendor()
    problem.pyomo.objective.deactivate()
    problem.pyomo.most = pyo.Objective(expr=3 - problem.pyomo.q)
    assert read(problem, suffix, reader)[0] == pytest.approx(-17)


@pytest.mark.parametrize(("suffix", "reader"), [(".lp", highs), (".mps", highs), (".nl", scip)])
def test_a_bound_is_not_lost(read, suffix, reader):
    problem = newsvendor()
    problem.pyomo.q.fix(21)
    assert read(problem, suffix, reader)[0] is None
    assert read(compiled("var x >= 0; var idle >= 3\nminimize x"), suffix, reader)[1]["idle"] >= 3


def refusal(problem, path):
    with pytest.raises(drodsl.DroError) as refused:
        problem.write(path)
    assert not list(path.parent.iterdir())
    return str(refused.value)


def test_a_refusal_names_a_format_that_can(tmp_path):
    for suffix in (".lp", ".mps"):
        assert "help: write .cbf or .nl" in refusal(example("logistic_iris")[0], tmp_path / f"p{suffix}")
    program = CASES["semidefinite"]().program
    with pytest.raises(drodsl.DroError, match=r"semidefinite constraints\nhelp: write \.cbf$"):
        export(tmp_path / "p.nl", Scaled.identity(program), 1, True, None)
    problem = newsvendor()
    assert "one of .lp" in refusal(problem, tmp_path / "p.gms")
    problem.pyomo.cap = pyo.Constraint(expr=problem.pyomo.q <= 3)
    assert "help: write .lp or .mps or .nl" in refusal(problem, tmp_path / "p.cbf")
    problem.pyomo.curve = pyo.Constraint(expr=pyo.exp(problem.pyomo.q) <= 3)
    assert refusal(problem, tmp_path / "p.lp").endswith("neither linear nor quadratic\nhelp: write .nl")
    problem.pyomo.second = pyo.Objective(expr=problem.pyomo.q)
    assert "`second`" in refusal(problem, tmp_path / "p.nl")
    assert "no decisions" in refusal(compiled("report a = 1"), tmp_path / "p.lp")


def test_a_big_m_is_not_exported_without_its_bounds(tmp_path):
    problem, _ = example("chance_individual")
    assert "big-M" in problem.reductions
    decision = next(problem.pyomo.component_data_objects(pyo.Var))
    decision.bounds = (-1e3, 1e6)
    assert "error[edited]" in refusal(problem, tmp_path / "p.lp")


@pytest.mark.parametrize("price", [1e-7, 1e16])
def test_an_objective_that_would_be_misread_is_refused(tmp_path, read, price):
    factor = float(
        re.search(r"multiply the objective by (\S+);", refusal(newsvendor(1, price), tmp_path / "p.lp"))[1]
    )
    assert read(newsvendor(1, price * factor), ".lp", highs)[0] == pytest.approx(
        NEWSVENDOR_COST * price * factor
    )


@pytest.mark.parametrize("power", [-20, -12, -9, 13, 18, 20, 30])
def test_the_pyomo_model_by_itself_is_right_or_refused(tmp_path, power):
    problem = newsvendor(10.0**power, 10.0**-power)
    if -9 <= power <= 13:
        for solver in ("highs", "glpk", "scip_direct"):
            if pyo.SolverFactory(solver).available(exception_flag=False):
                pyo.SolverFactory(solver).solve(model := problem.pyomo.clone())
                assert model.q.value / 10.0**power == pytest.approx(7)
                assert pyo.value(model.objective_value) == pytest.approx(NEWSVENDOR_COST)
    else:
        with pytest.raises(drodsl.DroError, match="would misread the Pyomo model: `q` is of size"):
            _ = problem.pyomo
        assert "would misread the file" in refusal(problem, tmp_path / "p.mps")
    assert problem.solve("highs")["q"] / 10.0**power == pytest.approx(7)


def test_a_failure_leaves_the_old_files(tmp_path):
    (tmp_path / "p.nl").write_text("old")
    (tmp_path / "p.col").mkdir()
    with pytest.raises(drodsl.DroError, match=r"cannot write .*p\.col"):
        newsvendor().write(tmp_path / "p.nl")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["p.col", "p.nl"]
    assert (tmp_path / "p.nl").read_text() == "old"


def test_an_approximation_says_so(tmp_path):
    x, y = two_classes()
    text = "support X { -3 <= x <= 3 }\nambiguity P = wasserstein(0.1, support = X)\n"
    problem = compiled(CLASSIFIER + text + "minimize worst(P) E[logloss(y * (w @ x + b))]", frame(x, y=y))
    for suffix in (".nl", ".cbf"):
        problem.write(tmp_path / f"p{suffix}")
        assert "only approximates" in (tmp_path / f"p{suffix}").read_text().split("\n")[0]


def test_the_command_line(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.dro").write_text(NEWSVENDOR)
    for name in ("t.csv", "t.col"):
        pd.DataFrame({"d": range(1, 9)}).to_csv(name, index=False)
    assert main(["compile", "m.dro", "-o", "m.LP", "--set", "price=2", "--json"]) == 0
    assert json.loads(capfd.readouterr().out)["class"] == "linear program"
    assert highs((tmp_path / "m.LP").rename(tmp_path / "m.lp"))[0] == pytest.approx(2 * NEWSVENDOR_COST)
    assert main(["compile", "m.dro", "--solver", "highs", "-o", "m.mps"]) == 0
    assert highs(tmp_path / "m.mps")[0] == pytest.approx(NEWSVENDOR_COST)
    assert main(["compile", "m.dro", "-o", "m.mps.gz"]) == 2
    assert main(["compile", "m.dro", "--data", "t=t.col", "-o", "t.nl"]) == 2
    assert "t.col: it is the model or its data" in capfd.readouterr().err
