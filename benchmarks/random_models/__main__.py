"""python -m benchmarks.random_models --count N [--first SEED] [--jobs J], or --show SEED."""

import sys

import click
import pandas as pd
from joblib import Parallel, delayed

from .verdict import judge

KINDS = ["right", "inexact", "unsure", "failed", "false"]
FAILED_SHARE = 0.001


@click.command()
@click.option("--count", default=1000, type=click.IntRange(1), help="How many models.")
@click.option("--first", default=0, type=click.IntRange(0), help="The first seed.")
@click.option("--jobs", default=1, type=click.IntRange(1), help="How many processes.")
@click.option("--show", type=click.IntRange(0), help="Print this seed's model, its reference and its result.")
def main(count, first, jobs, show):
    """Exits with 1 on any false verdict, or if 0.1% of the models or more fail."""
    if show is not None:
        verdict = judge(show, print)
        print(verdict.kind, verdict.reason)
        sys.exit(verdict.kind in ("failed", "false"))
    found = []
    for each in Parallel(jobs, return_as="generator")(map(delayed(judge), range(first, first + count))):
        found.append(each)
        if each.reason:
            print(f"{each.kind} {each.seed} ({each.family}; {each.solver}): {each.reason[:200]}", flush=True)
    verdicts = pd.DataFrame(found)
    for column in ("family", "solver", "truth"):
        counts = pd.crosstab(verdicts[column], verdicts["kind"]).reindex(columns=KINDS, fill_value=0)
        print(f"\n{counts.rename_axis(index=None, columns=column).to_string()}")
    totals = counts.sum()
    print(f"\n{count} models: {', '.join(f'{totals[kind]} {kind}' for kind in KINDS)}")
    print(f"{verdicts['redrawn'].sum()} more were drawn and dropped, since their reference was unsure")
    sys.exit(bool(totals["false"] or totals["failed"] >= FAILED_SHARE * count))


if __name__ == "__main__":
    main()
