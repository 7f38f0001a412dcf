import subprocess
import sys
from importlib.metadata import EntryPoint

import pytest

from drodsl.base.diagnostics import DroError
from drodsl.program import registry
from drodsl.program.pyomo_solver import PyomoSolver


def test_names_ignore_case():
    assert registry.find("HiGHS").name == "highs"


def test_only_solvers_of_pyomo_models_say_so():
    assert isinstance(registry.find("highs"), PyomoSolver)
    assert not isinstance(registry.find("clarabel"), PyomoSolver)


def test_a_misspelt_name_gets_a_suggestion():
    with pytest.raises(DroError, match="did you mean `highs`"):
        registry.find("hihgs")


@pytest.mark.parametrize(("name", "advice"), [("glpk", "glpk-utils"), ("cbc", "coinor-cbc")])
def test_a_missing_solver_says_what_to_install(name, advice, monkeypatch, tmp_path):
    from pyomo.common import Executable

    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(tmp_path))
        Executable("cbc").rehash()
        with pytest.raises(DroError, match=advice):
            registry.find(name)
    Executable("cbc").rehash()


def test_pyomos_own_names_are_found():
    assert registry.find("appsi_highs").capabilities.integers


def test_a_catalogs_solver_is_listed_once_it_is_installed(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "ipopt" not in [solver.name for solver in registry.listed()]
    (tmp_path / "ipopt").touch(0o755)
    assert [solver.name for solver in registry.listed()].count("ipopt") == 1


def test_cplex_needs_only_its_python_package(monkeypatch, tmp_path):
    (tmp_path / "cplex.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    assert registry.find("cplex").name == "cplex"


def test_a_name_is_never_run_as_a_program(monkeypatch, tmp_path):
    program, trace = tmp_path / "mine", tmp_path / "ran"
    program.write_text(f"#!/bin/sh\n: > {trace}\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    for name in ("mine", str(program), "asl:mine", "asl", "py"):
        with pytest.raises(DroError, match="there is no solver"):
            registry.find(name)
    assert not trace.exists()


def test_a_broken_plug_in_leaves_the_rest(monkeypatch):
    real, broken = registry.entry_points, EntryPoint("broken", "no_such_module:Solver", "drodsl.solvers")
    monkeypatch.setattr(registry, "entry_points", lambda group: {"broken": broken, **real(group)})
    assert {"clarabel", "highs"} <= {solver.name for solver in registry.installed()}
    with pytest.raises(DroError, match="no_such_module"):
        registry.find("broken")
    with pytest.raises(DroError, match="did you mean `highs`"):
        registry.find("hihgs")


def test_listing_the_solvers_does_not_import_pyomo():
    code = "import sys, drodsl.program.registry as r; r.installed(); print('pyomo' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
