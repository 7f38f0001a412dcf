"""One model, written twice: as text and tables for drodsl, and as the reference's program.

The reference is well scaled. What drodsl sees is disguised by changes that must not move the optimum.
A name such as `x` means the same in both. In the text it is a `let` of `x_`, which may have other units.
"""

import itertools

import numpy as np
import pandas as pd

from .reference import Reference


def text(numbers):
    return repr(np.asarray(numbers, float).tolist())


class Sketch:
    def __init__(self, rng):
        self.rng, self.reference = rng, Reference()
        self.lines, self.terms, self.constraints, self.tables = [], [], [], {}
        self.tags = []  # what the model holds, for the summary
        self.originals = {}  # for each decision, its value in the reference from drodsl's decisions
        self.whole = []
        self.is_disguised = self.sometimes(0.7)
        self.may_run_away = False  # then a far bound would bind
        self.truth = None  # where it is known without the reference
        self.factor, self.shift = 1.0, 0.0  # drodsl's objective is factor * (the reference's - shift)

    # Drawing

    def sometimes(self, probability):
        return self.rng.random() < probability

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def count(self, least, most):
        return int(self.rng.integers(least, most + 1))

    def uniform(self, low, high, shape=None):
        return np.round(self.rng.uniform(low, high, shape), self.pick(2, 3, 12))

    def normal(self, *shape):
        return np.round(self.rng.normal(size=shape), self.pick(1, 2, 12))

    def changes(self, name, probability):
        """Whether to apply this disguise."""
        is_applied = self.is_disguised and self.sometimes(probability)
        self.tags += [name] * is_applied
        return is_applied

    def unit(self, name, size=None):
        if not self.changes(name, 0.35):
            return np.ones(size or ())
        reach = self.pick(2, 4, 7)
        return np.ones(size or ()) * 10 ** self.rng.uniform(-reach, reach, self.pick(None, size))

    # Writing

    def say(self, *lines):
        self.lines += lines

    def decision(self, name, size, low=None, high=None, unit=None):
        unit = self.unit("units of decisions", size) if unit is None else unit
        bounds = ""
        for sign, side, bound in ((">=", -1, low), ("<=", 1, high)):
            if bound is None and not self.may_run_away and self.changes("far bounds", 0.1):
                bound = side * 10 ** self.uniform(5, 11)
            bounds += "" if bound is None else f" {sign} {text(bound / unit)}"
        self.say(f"var {name}_[{size}]{bounds}", f"let {name} = {name}_{_times(unit)}")
        self.originals[name] = lambda found: found[f"{name}_"] * unit
        return self.reference.decision(name, size, low, high)

    def integers(self, name):
        """A vector of whole numbers with few enough values to enumerate."""
        size, low, high, kind = self.pick((2, 0, 1, "binary"), (1, -1, 2, ">= -1 <= 2 integer"))
        self.say(f"var {name}[{size}] {kind}")
        self.tags.append("integers")
        self.whole.append(name)
        self.originals[name] = lambda found: found[name]
        x = self.reference.decision(name, size, None, None)
        self.reference.rows.append(
            x == self.reference.choice(list(itertools.product(range(low, high + 1), repeat=size)))
        )
        return x

    def cost(self, written, expression):
        self.terms.append(written)
        self.reference.objective += expression

    def at_most(self, written, expression, limit):
        self.reference.require(expression - limit)
        for _ in range(1 + self.changes("redundant constraints", 0.1)):
            unit = self.unit("units of constraints")
            if self.sometimes(0.7):
                self.constraints.append(f"({written}){_times(unit)} <= {text(limit * unit)}")
            else:
                self.constraints.append(f"-({written}){_times(unit)} >= {text(-limit * unit)}")

    def equal(self, written, expression, value):
        self.reference.rows.append(expression == value)
        for _ in range(1 + self.changes("redundant constraints", 0.1)):
            unit = self.unit("units of constraints")
            self.constraints.append(f"({written}){_times(unit)} == {text(value * unit)}")

    def disguise(self, size):
        """Draws the units and offsets of the random values `z`, and returns the line that takes them out."""
        self.units, self.offsets = self.unit("units of columns", size), np.zeros(size)
        if self.changes("offsets", 0.3):
            self.offsets = self.units * 10 ** self.uniform(1, 7, size) * self.rng.choice([1, 1, 0, -1], size)
        centred = f"(z_ - {text(self.offsets)})" if self.offsets.any() else "z_"
        return f"let z = {centred}{_times(self.units, '/')}"

    def weights(self, rows):
        weights = self.uniform(0.2, 2, rows) if self.sometimes(0.3) else np.ones(rows)
        return weights / weights.sum()

    def table(self, points, weights, **others):
        """The table `t`, with the random values `z`."""
        restore = self.disguise(points.shape[1])
        names = [f"c{k}" for k in range(points.shape[1])]
        frame = pd.DataFrame(points * self.units + self.offsets, columns=names).assign(**others)
        self.say(
            'data t = "t.csv"', f"random z_ = t[{', '.join(names)}]" if names[1:] else "random z1 = t[c0]"
        )
        self.say(*([] if names[1:] else ["let z_ = [z1]"]), restore)
        if np.ptp(weights) > 0:
            self.tags.append("weights")
            self.say("weight p = t[p]")
            frame["p"] = weights * self.unit("units of weights")
        if self.changes("duplicated rows", 0.15):
            frame = pd.concat([frame] * 2)
        if self.changes("permuted rows", 0.3):
            frame = frame.iloc[self.rng.permutation(len(frame))]
        self.tables["t"] = frame.reset_index(drop=True)

    def finish(self):
        """Solves the reference, and writes the model's text."""
        self.truth = self.truth or self.reference.solve()
        objective = " + ".join(self.terms)
        if self.truth.status == "optimal" and self.changes("optimum subtracted", 0.03):
            self.shift = self.truth.value
            objective += f" - {text(self.shift)}"
        self.factor = float(self.unit("units of the objective")) * (
            -1 if self.changes("maximised", 0.3) else 1
        )
        objective = objective if self.factor == 1 else f"{text(self.factor)} * ({objective})"
        self.say(f"{'minimize' if self.factor > 0 else 'maximize'} {objective}")
        self.say(*(f"subject to {{ {item} }}" for item in self.constraints))
        self.text = "\n".join(self.lines)


def _times(unit, operator="*"):
    return "" if np.all(unit == 1) else f" {operator} {text(unit)}"
