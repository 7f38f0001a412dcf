"""From a large CSV file to checked samples, against pandas' parse of it alone."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import drodsl
from benchmarks.harness import Bench
from benchmarks.rows import Measure, Row, require

_MODEL = """
data t = "rows.csv"
random x = t[except kind]
label y = t[kind]
var w[len(x)]
minimize E[max(1 - y * (w @ x), 0)]
"""
_FEATURES = 20


def run(bench: Bench) -> Iterator[Row]:
    rows, random = bench.size(1_000_000, 5_000), np.random.default_rng(0)
    values, model = random.normal(size=(rows, _FEATURES)), drodsl.loads(_MODEL)
    with TemporaryDirectory() as folder:
        path = Path(folder, "rows.csv")
        frame = pd.DataFrame(values).add_prefix("x").assign(kind=random.choice(["yes", "no"], rows))
        frame.to_csv(path, index=False)
        ours, read = bench.median(lambda: model.read(path)["t"])
        theirs = bench.median(lambda: pd.read_csv(path))[0]
    require(np.array_equal(np.asarray(read.random), values), "every number is read back exactly")
    work = f"reading a CSV file, {rows:,} x {_FEATURES + 1}"
    yield Row(work, "`pandas.read_csv`", Measure(ours), Measure(theirs), at_most=1.3)
