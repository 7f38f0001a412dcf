"""Tables in uneven parts, to which work goes by pickle, with a pilot too small to stand for them."""

import dataclasses
import pickle

import numpy as np

from drodsl.base.parts import InMemory
from drodsl.data.samples import Distributed
from support import frame, in_parts

ROWS = 600
SIZES = (1, 140, 7, 30, 300, 122)


class ByPickle(InMemory):
    def map(self, work, /, *given, **named):
        sent = pickle.dumps((work, given, named))
        assert len(sent) < 2**20
        work, given, named = pickle.loads(sent)
        return pickle.loads(pickle.dumps(super().map(work, *given, **named)))

    def derived(self, work, /, *given, **named):
        return ByPickle(self.map(work, *given, **named))


def scattered(samples, sizes=SIZES):
    pilot = in_parts(samples, sizes, pilot=12)
    parts = ByPickle(pilot.distributed.parts.values)
    return dataclasses.replace(pilot, distributed=Distributed(parts, samples.count))


def on_parts(instance):
    return dataclasses.replace(instance, tables={name: scattered(s) for name, s in instance.tables.items()})


def skewed(classes=2, rows=ROWS, seed=0):
    """Heavy tails, sorted by class. The first and the third part have no weight."""
    rng = np.random.default_rng(seed)
    y = np.sort(rng.choice(classes, rows, p=np.arange(1, classes + 1) / sum(range(classes + 1))))
    x = rng.standard_t(3, size=(rows, 3)) + 0.83 * np.cos(np.outer(y, [1.1, 2.3, 3.1]))
    weights = rng.uniform(0.2, 3, rows)
    weights[0] = weights[141:148] = 0
    return frame(
        x,
        y=y,
        t=x @ [0.7, -1.3, 0.4] + rng.standard_t(3, rows),
        s=np.linspace(0.5, 1.9, rows),
        g=np.array(list("abc"))[np.minimum(rng.poisson(np.linspace(0, 2, rows)), 2)],
        p=weights,
    )


HEAD = """data train = "train.csv"
random x = train[x0, x1, x2]
weight p = train[p]
"""
LABELLED = HEAD + "label y = train[y]\nvar w[3]\nvar b\n"
SOFTMAX = HEAD + "label y = train[y]\nvar W[classes(y), 3]\nvar b[classes(y)]\n"
TARGETED = HEAD + "given t = train[t]\ngiven s = train[s]\nvar w[3]\nvar b\n"
INVESTED = HEAD + "var w[3] >= 0\nsubject to { sum(w) == 1 }\n"
