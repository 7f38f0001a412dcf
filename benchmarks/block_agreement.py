"""Solves random programs of every shape with the block solver and with Clarabel, and compares the answers.

    python benchmarks/block_agreement.py [--each 200] [--samples 200] [--first-seed 0] [SHAPE ...]

An answer is wrong if it is called optimal, yet its own multipliers do not certify it to 1e-6, it violates a
row by more than 1e-8, or Clarabel has a feasible point that is better by more than 1e-6. The exit status is
1 if any answer is wrong.
"""

import argparse
import sys
import time
from collections import Counter
from pathlib import Path

from drodsl.program.program import Program
from drodsl.program.solver import Settings, Status
from drodsl_solvers.block import BlockSolver
from drodsl_solvers.clarabel import ClarabelSolver

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from solvers.block.programs import SHAPES, audit, random_program

COLUMNS = ("programs", "retried", "gave up", "wrong", "compared", "iterations", "block s", "Clarabel s")


def compare(program: Program) -> Counter:
    started = time.process_time()
    ours = BlockSolver().solve(program, Settings())
    tally = Counter({"programs": 1, "iterations": ours.iterations})
    if ours.status is not Status.OPTIMAL:
        tally["retried"] = 1
        ours = BlockSolver().solve(program, Settings(attempt=1))
    middle = time.process_time()
    theirs = ClarabelSolver().solve(program, Settings(options={"max_threads": 1}))
    tally.update({"block s": middle - started, "Clarabel s": time.process_time() - middle})
    if ours.status is not Status.OPTIMAL:
        tally["gave up"] = 1
        return tally
    objective, bound, violation = audit(program, ours)
    allowed = 1e-6 * max(abs(objective), 1e-3)
    is_wrong = abs(objective - bound) > allowed or violation > 1e-8
    # Only a point counts against us: our own feasible one refutes Clarabel's other claims.
    if theirs.values is not None:
        other, other_bound, other_violation = audit(program, theirs)
        if other_violation <= 1e-8:
            is_wrong |= other < objective - allowed - 10 * other_violation
            tally["compared"] = int(other - other_bound <= allowed)
    tally["wrong"] = int(is_wrong)
    return tally


def show(name: str, tally: Counter) -> None:
    cells = [f"{tally[column]:,}" for column in COLUMNS[:5]]
    cells += [f"{tally['iterations'] / tally['programs']:.1f}", *(f"{tally[c]:.1f}" for c in COLUMNS[6:])]
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("shapes", nargs="*", default=SHAPES)
    parser.add_argument("--each", type=int, default=200, help="programs of each shape")
    parser.add_argument("--samples", type=int, default=200, help="the most samples in a program")
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    if arguments.each < 1 or arguments.samples < 15 or not set(arguments.shapes) <= set(SHAPES):
        parser.error(f"--each is at least 1, --samples at least 15, and a shape one of {', '.join(SHAPES)}")
    print(f"| shape | {' | '.join(COLUMNS)} |\n|{' --- |' * (1 + len(COLUMNS))}")
    total = Counter()
    for shape in arguments.shapes:
        own = Counter()
        for seed in range(arguments.first_seed, arguments.first_seed + arguments.each):
            tally = compare(random_program(shape, seed, arguments.samples))
            if outcomes := [column for column in ("retried", "gave up", "wrong") if tally[column]]:
                print(f"{shape}, seed {seed}: {', '.join(outcomes)}", file=sys.stderr)
            own.update(tally)
        show(shape, own)
        total.update(own)
    show("all", total)
    return int(total["wrong"] > 0)


if __name__ == "__main__":
    sys.exit(main())
