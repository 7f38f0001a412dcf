"""What each solver behind Pyomo takes, and the settings that make it accurate enough."""

import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib.util import find_spec

from drodsl.conic.cones import Cone

QUADRATIC = frozenset({Cone.SECOND_ORDER, Cone.ROTATED})
CURVED = QUADRATIC | {Cone.SOFTPLUS, Cone.EXPONENTIAL, Cone.POWER}


@dataclass(frozen=True)
class Profile:
    interfaces: tuple[str, ...]  # Pyomo's names for it; the first that is available is used
    summary: str
    advice: str = ""  # what to install
    native: tuple[frozenset[Cone], ...] = (frozenset(),)  # per attempt, the cones given as such, not as cuts
    nonlinear: bool = False  # takes the user's nonlinear additions
    integers: bool = True
    ordered_sets: bool = False
    duals: bool = True
    final_bound: bool = True  # whether the bound that Pyomo reads is that at the end of a search
    options: Mapping[str, object] = field(default_factory=dict)
    cone_options: Mapping[str, object] = field(default_factory=dict)  # if nothing else is nonlinear
    continuous_options: Mapping[str, object] = field(default_factory=dict)  # if nothing is integer either
    takes_roots: bool = False  # |u| <= t with a square root, whose tolerance is not squared near the tip
    time_option: str | None = None  # without one, Pyomo's own time limit is used
    whole_seconds: bool = False
    gap_option: str | None = None  # the absolute gap of a search
    tolerance: float = 1e-7  # by how much it may violate a row
    is_installed: Callable[[], object] | None = None  # a check that need not import Pyomo

    @property
    def sharpness(self) -> float:
        """Cuts are multiplied by this, which brings the tolerance on them down to 1e-9."""
        return max(self.tolerance / 1e-9, 1.0)


_BY_CUTS = "linear and integer programs, and cones by cuts"
PROFILES = {
    "highs": Profile((), _BY_CUTS, is_installed=lambda: find_spec("highspy")),
    "glpk": Profile(
        ("glpk",),
        _BY_CUTS,
        "install GLPK, so that `glpsol` is on the PATH (Debian: `apt install glpk-utils`)",
        options={"noscale": "", "nopresol": ""},
        time_option="tmlim",
        whole_seconds=True,
        is_installed=lambda: shutil.which("glpsol"),
    ),
    "cbc": Profile(
        ("cbc",),
        _BY_CUTS,
        "install CBC, so that `cbc` is on the PATH (Debian: `apt install coinor-cbc`)",
        ordered_sets=True,
        options={"primalT": 1e-9, "dualT": 1e-9, "integerT": 1e-9, "ratio": 1e-7, "increment": 0},
        final_bound=False,
        time_option="sec",
        tolerance=1e-9,
    ),
    "scip": Profile(
        ("scip_direct",),
        "integer and nonlinear programs; gives no multipliers",
        'pip install ".[scip]" in the drodsl folder, or pip install pyscipopt',
        native=(QUADRATIC, frozenset()),
        takes_roots=True,
        nonlinear=True,
        ordered_sets=True,
        duals=False,
        options={"display/verblevel": 0, "numerics/feastol": 1e-9, "limits/gap": 1e-7},
        cone_options={"nlp/disable": True},
        # It can branch without end in search of a point within 1e-9 of a cone. Cuts then take over.
        continuous_options={"limits/nodes": 20},
        time_option="limits/time",
        gap_option="limits/absgap",
        tolerance=1e-9,
        is_installed=lambda: find_spec("pyscipopt"),
    ),
    "gurobi": Profile(
        ("gurobi_direct", "gurobi"),
        _BY_CUTS,
        "pip install gurobipy",
        native=(frozenset(), QUADRATIC),  # its multipliers for cones are too rough to certify
        nonlinear=True,
        ordered_sets=True,
        options={
            "FeasibilityTol": 1e-9,
            "OptimalityTol": 1e-9,
            "IntFeasTol": 1e-9,
            "MIPGap": 1e-7,
            "BarQCPConvTol": 1e-9,
            "QCPDual": 1,
        },
        time_option="TimeLimit",
        gap_option="MIPGapAbs",
        tolerance=1e-9,
    ),
    "ipopt": Profile(
        ("ipopt",),
        "continuous nonlinear programs",
        "install Ipopt, so that `ipopt` is on the PATH (conda-forge: `ipopt`)",
        native=(CURVED, frozenset({Cone.SOFTPLUS}), frozenset()),
        nonlinear=True,
        integers=False,
        options={"tol": 1e-10, "bound_relax_factor": 0.0},
        time_option="max_cpu_time",
        tolerance=1e-9,
    ),
}
