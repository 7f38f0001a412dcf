"""Checks the user's options, for the solvers that can list their own."""

import re
import subprocess
from collections.abc import Mapping
from contextlib import suppress

from drodsl_solvers.options import bad_value, converted, unknown_option
from drodsl_solvers.pyomo.quiet import quietly


def checked_options(solver: str, options: Mapping[str, object]) -> dict[str, object]:
    if solver == "cplex":  # Pyomo's short name would lose to our setting of the long one
        options = {"mip_tolerances_mipgap" if k == "mipgap" else k: v for k, v in options.items()}
    if not options or solver not in ("glpk", "scip", "gurobi"):
        return {name: _number_or_text(value) for name, value in options.items()}
    defaults = {"glpk": _glpk, "scip": _scip, "gurobi": _gurobi}[solver]()
    if not defaults:
        return dict(options)
    spellings = {name.casefold(): name for name in defaults}
    checked: dict[str, object] = {}
    for given, value in options.items():
        if (name := spellings.get(given.casefold())) is None:
            raise unknown_option(solver, given, defaults)
        if solver == "glpk" and isinstance(defaults[name], bool):  # a switch is there or not
            checked |= {name: ""} if value == "" or converted(solver, name, value, False) else {}
        else:
            checked[name] = converted(solver, name, value, defaults[name])
    if solver == "scip":
        _try_on_scip(checked, defaults)
    return checked


def _number_or_text(value: object) -> object:
    """The value as a number if it can be. The command line gives text, which some solvers refuse."""
    for kind in (int, float) if isinstance(value, str) else ():
        with suppress(ValueError):
            return kind(str(value))
    return value


def _glpk() -> dict[str, object]:
    text = subprocess.run(["glpsol", "--help"], capture_output=True, text=True, check=False).stdout
    found = re.findall(r"^   (?:-\w(?: \w+)?, )?--(\w+)( \w)?", text, flags=re.MULTILINE)
    return {name: "" if argument else False for name, argument in found}


def _scip() -> dict[str, object]:
    from pyscipopt import Model

    return dict(Model().getParams())


def _try_on_scip(options: Mapping[str, object], defaults: Mapping[str, object]) -> None:
    from pyscipopt import Model

    for name, value in options.items():
        with quietly():
            try:
                Model().setParam(name, value)
            except (OverflowError, TypeError, ValueError):
                raise bad_value("scip", name, value, defaults[name]) from None


def _gurobi() -> dict[str, object]:
    try:
        from gurobipy import GRB
    except ImportError:  # the command-line program checks its own
        return {}
    return {name: "" for name in dir(GRB.Param) if not name.startswith("_")}
