"""What each solver behind Pyomo takes, and the settings that make it accurate enough."""

import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from importlib.util import find_spec

from drodsl.base.tolerances import SOLVER_FEASIBILITY, SOLVER_GAP, SOLVER_NOISE
from drodsl.program.cones import Cone

QUADRATIC = frozenset({Cone.SECOND_ORDER, Cone.ROTATED})
CURVED = QUADRATIC | {Cone.SOFTPLUS, Cone.EXPONENTIAL, Cone.POWER}


@dataclass(frozen=True)
class Profile:
    maker: str
    interfaces: tuple[str, ...]  # Pyomo's names for it; the first that is available is used
    summary: str
    advice: str = ""  # what to install
    native: tuple[frozenset[Cone], ...] = (frozenset(),)  # per attempt, the cones given as such, not as cuts
    nonlinear: bool = False  # takes the user's nonlinear additions
    integers: bool = True
    ordered_sets: bool = False
    duals: bool = True
    options: Mapping[str, object] = field(default_factory=dict)
    cone_options: Mapping[str, object] = field(default_factory=dict)  # if nothing else is nonlinear
    continuous_options: Mapping[str, object] = field(default_factory=dict)  # if nothing is integer either
    takes_roots: bool = False  # |u| <= t with a square root, whose tolerance is not squared near the tip
    time_option: str | None = None  # without one, Pyomo's own time limit is used
    whole_seconds: bool = False
    gap_option: str | None = None  # the absolute gap of a search
    tolerance: float = SOLVER_NOISE  # by how much it may violate a row
    prepare: Callable[[], None] = lambda: None  # called before it is used
    is_installed: Callable[[], object] | None = None  # a check that need not import Pyomo

    @property
    def sharpness(self) -> float:
        """Cuts are multiplied by this, which brings the tolerance on them down to SOLVER_FEASIBILITY."""
        return max(self.tolerance / SOLVER_FEASIBILITY, 1.0)


@cache
def _route_scip_errors() -> None:
    """Sends them to Python's standard error, where the lines of each thread can be told apart."""
    from pyscipopt import Model

    Model().redirectOutput()


_BY_CUTS = "linear and integer programs, and cones by cuts"
_TESTED = (
    Profile("highs", (), _BY_CUTS, is_installed=lambda: find_spec("highspy")),
    Profile(
        "glpk",
        ("glpk",),
        _BY_CUTS,
        "install GLPK, so that `glpsol` is on the PATH (Debian: `apt install glpk-utils`)",
        options={"noscale": "", "nopresol": ""},
        time_option="tmlim",
        whole_seconds=True,
        is_installed=lambda: shutil.which("glpsol"),
    ),
    Profile(
        "cbc",
        ("cbc",),
        _BY_CUTS,
        "install CBC, so that `cbc` is on the PATH (Debian: `apt install coinor-cbc`)",
        ordered_sets=True,
        options={
            "primalT": SOLVER_FEASIBILITY,
            "dualT": SOLVER_FEASIBILITY,
            "integerT": SOLVER_FEASIBILITY,
            "ratio": SOLVER_GAP,
            "increment": 0,
            "timeMode": "elapsed",
        },
        time_option="sec",
        tolerance=SOLVER_FEASIBILITY,
        is_installed=lambda: shutil.which("cbc"),
    ),
    Profile(
        "scip",
        ("scip_direct",),
        "integer and nonlinear programs; gives no multipliers",
        'pip install ".[scip]" in the drodsl folder, or pip install pyscipopt',
        native=(QUADRATIC, frozenset()),
        takes_roots=True,
        nonlinear=True,
        ordered_sets=True,
        duals=False,
        options={"display/verblevel": 0, "numerics/feastol": SOLVER_FEASIBILITY, "limits/gap": SOLVER_GAP},
        cone_options={"nlp/disable": True},
        # It can branch without end in search of a point within 1e-9 of a cone. Cuts then take over.
        continuous_options={"limits/nodes": 20},
        time_option="limits/time",
        gap_option="limits/absgap",
        tolerance=SOLVER_FEASIBILITY,
        prepare=_route_scip_errors,
        is_installed=lambda: find_spec("pyscipopt"),
    ),
    Profile(
        "gurobi",
        ("gurobi_direct", "gurobi"),
        _BY_CUTS,
        "pip install gurobipy",
        native=(frozenset(), QUADRATIC),  # its multipliers for cones are too rough to certify
        nonlinear=True,
        ordered_sets=True,
        options={
            "FeasibilityTol": SOLVER_FEASIBILITY,
            "OptimalityTol": SOLVER_FEASIBILITY,
            "IntFeasTol": SOLVER_FEASIBILITY,
            "MIPGap": SOLVER_GAP,
            "BarQCPConvTol": SOLVER_FEASIBILITY,
            "QCPDual": 1,
        },
        time_option="TimeLimit",
        gap_option="MIPGapAbs",
        tolerance=SOLVER_FEASIBILITY,
        is_installed=lambda: find_spec("gurobipy") or shutil.which("gurobi_cl"),
    ),
    Profile(
        "cplex",
        ("cplex_direct", "cplex"),
        _BY_CUTS,
        "pip install cplex",
        ordered_sets=True,
        options={
            "simplex_tolerances_feasibility": SOLVER_FEASIBILITY,
            "simplex_tolerances_optimality": SOLVER_FEASIBILITY,
            "mip_tolerances_integrality": SOLVER_FEASIBILITY,
            "mip_tolerances_mipgap": SOLVER_GAP,
        },
        time_option="timelimit",
        gap_option="mip_tolerances_absmipgap",
        tolerance=SOLVER_FEASIBILITY,
        is_installed=lambda: find_spec("cplex") or shutil.which("cplex"),
    ),
    Profile(
        "xpress",
        ("xpress_direct_v2",),
        _BY_CUTS,
        "pip install xpress",
        ordered_sets=True,
        options={
            "outputlog": 0,
            "feastol": SOLVER_FEASIBILITY,
            "optimalitytol": SOLVER_FEASIBILITY,
            "miptol": SOLVER_FEASIBILITY,
            "miprelstop": SOLVER_GAP,
            # By default it passes over a point that is only a little better than the best so far.
            "miprelcutoff": 0.0,
            "mipaddcutoff": 0.0,
        },
        time_option="timelimit",
        gap_option="mipabsstop",
        tolerance=SOLVER_FEASIBILITY,
        is_installed=lambda: find_spec("xpress"),
    ),
    Profile(
        "ipopt",
        ("ipopt",),
        "continuous nonlinear programs",
        "install Ipopt, so that `ipopt` is on the PATH (conda-forge: `ipopt`)",
        native=(CURVED, frozenset({Cone.SOFTPLUS}), frozenset()),
        nonlinear=True,
        integers=False,
        options={"tol": SOLVER_FEASIBILITY / 10, "bound_relax_factor": 0.0},
        time_option="max_cpu_time",
        tolerance=SOLVER_FEASIBILITY,
        is_installed=lambda: shutil.which("ipopt"),
    ),
)
PROFILES = {profile.maker: profile for profile in _TESTED}

# These keep their own tolerances. Pyomo's other names are wrappers, equation solvers, or remote services.
_NONLINEAR = partial(
    Profile, interfaces=(), summary="nonlinear programs", native=(CURVED, frozenset()), nonlinear=True
)
_UNTESTED = (
    Profile("mosek", (), _BY_CUTS, time_option="dparam.optimizer_max_time"),
    Profile("cuopt", (), _BY_CUTS, time_option="time_limit"),
    _NONLINEAR("baron", time_option="MaxTime"),
    _NONLINEAR("knitro"),
    _NONLINEAR("maingo"),
    _NONLINEAR("conopt", integers=False),
    _NONLINEAR("cyipopt", integers=False),
)
MAKERS = PROFILES | {profile.maker: profile for profile in _UNTESTED}
