"""Runs the benchmarks, and rewrites benchmarks/results.json and docs/background/performance.md."""

import argparse
import importlib
import pkgutil
import sys
import traceback
from pathlib import Path

from benchmarks import cases, page
from benchmarks.harness import Bench
from benchmarks.rows import Row

NAMES = [module.name for module in pkgutil.iter_modules(cases.__path__)]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(NAMES)}; all by default")
    parser.add_argument("--quick", action="store_true", help="small sizes, recorded only with --output")
    parser.add_argument("--repeats", type=int, default=Bench.repeats, help="timed runs of drodsl")
    parser.add_argument(
        "--peer-limit", type=float, default=Bench.peer_limit, metavar="SECONDS", help="stop a peer after this"
    )
    parser.add_argument("--output", type=Path, metavar="FOLDER", help="record there, not in the checkout")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in NAMES]:
        parser.error(f"there is no benchmark {unknown[0]}; choose from {', '.join(NAMES)}")
    if arguments.repeats < 1 or not arguments.peer_limit > 0:
        parser.error("--repeats and --peer-limit must be positive")

    bench = Bench(arguments.quick, arguments.repeats, arguments.peer_limit)
    folder = arguments.output or (None if arguments.quick else page.CHECKOUT)
    failed = []
    print(page.HEADER)
    for name in arguments.names or NAMES:
        found = []
        try:
            for item in importlib.import_module(f"{cases.__name__}.{name}").run(bench):
                found.append(item)
                if isinstance(item, Row):
                    print(page.line(name, item), flush=True)
        except Exception:  # the others are still worth their minutes
            traceback.print_exc()
            failed.append(name)
        else:
            if folder is not None:
                page.record(folder, name, found)
    if failed:
        print(f"FAILED, and not recorded: {', '.join(failed)}", file=sys.stderr)
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
