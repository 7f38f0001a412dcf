import click

from drodsl.display.lines import columns
from drodsl.ui.cli import options
from drodsl.ui.cli.text import show


@click.command("solvers")
@options.json_option
def command(wants_json: bool) -> None:
    """List the solvers, and what each takes."""
    from drodsl.program import registry

    listed, rows = [], [("solver", "installed", "integers", "duals", "takes")]
    for solver in registry.listed():
        able, advice = solver.capabilities, solver.missing()
        listed.append(
            {
                "name": solver.name,
                "installed": advice is None,
                "advice": advice,
                "integers": able.integers,
                "duals": able.multipliers,
                "cones": sorted(cone.value for cone in able.cones),
                "summary": able.summary,
            }
        )
        installed, integers, duals = (
            "yes" if it else "no" for it in (not advice, able.integers, able.multipliers)
        )
        rows.append((solver.name, installed, integers, duals, able.summary))
        if advice:
            rows.append(("", "", "", "", f"({advice})"))
    others = "Other solvers that Pyomo can run work by name, such as --solver gurobi."
    show({"solvers": listed}, [*columns(rows), "", others], wants_json)
