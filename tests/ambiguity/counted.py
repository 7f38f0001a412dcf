"""Random chance constraints on samples that stay put, with their optima by enumeration in exact fractions.

`python tests/ambiguity/counted.py 0 2000 highs` tries the seeds from 0 to 2000.
"""

import math
import sys
from collections import Counter
from dataclasses import dataclass
from fractions import Fraction
from itertools import product

import numpy as np
import pandas as pd
from scipy.optimize import brentq

import drodsl

COUNT = 7
WEIGHTS = {
    "equal": lambda rng: np.ones(COUNT),
    "whole": lambda rng: rng.integers(1, 4, COUNT) * 1.0,
    "uneven": lambda rng: rng.uniform(0.5, 2, COUNT),
    "faint": lambda rng: rng.permutation([1, 1, 1, 1, 1, 1e-10, 1e-12]),
    "fading": lambda rng: rng.permutation([1, 0.5, 1e-3, 1e-11, 1e-40, 1e-150, 1e-300]),
}
SETS = ("plain", "plain", "groups", "tv", "subpopulation", "chi2", "kl")
KINDS = ("single", "joint", "joint", "sum", "band", "slope")


def highest(name, p, groups, lost):
    share = sum(p[lost], Fraction(0))
    if name == "groups":
        return max(sum(p[lost & own], Fraction(0)) / p[own].sum() for own in (groups == 0, groups == 1))
    if name == "plain" or share == 0:
        return share + Fraction(1, 16) * (name == "tv" and lost.any())
    if name in ("tv", "subpopulation"):
        return share + Fraction(1, 16) if name == "tv" else 2 * share
    m = float(share)
    if name == "chi2" or m > 0.9:
        return Fraction(m + math.sqrt(0.05 * m * (1 - m)))

    def divergence(q):
        return q * math.log(q / m) + (1 - q) * (math.log1p(-q) - math.log1p(-m)) - 0.05

    return Fraction(brentq(divergence, m, 1 - 1e-12))


@dataclass
class Drawn:
    text: str
    data: pd.DataFrame
    best: float  # the infimum, in the objective's units
    slack: float  # what rounding the data to floats can cost
    margins: object  # from a result to each sample's margins
    meets: object  # whether a set of samples may be in the event
    p: np.ndarray
    is_strict: bool


def drawn(seed):
    rng = np.random.default_rng(seed)
    kind, name, is_strict = KINDS[seed % 6], rng.choice(SETS), bool(rng.integers(2))
    weights, groups = WEIGHTS[rng.choice(list(WEIGHTS))](rng), np.arange(COUNT) % 2
    p = np.array([Fraction(w) for w in weights]) / sum(map(Fraction, weights))
    level = rng.choice([0, 0.2, 0.4, 0.3127, 0.5, 1e-30, -1, -1, -1])
    if level < 0:  # just what some samples weigh
        level = min(float(highest(name, p, groups, rng.random(COUNT) < 0.3)), 0.75)
        level *= 1.001 if name in ("kl", "chi2") else 1

    def meets(lost):
        return highest(name, p, groups, lost) <= Fraction(level) * (1 + Fraction(1, 10**15))

    whole = rng.random(2) < 0.35 if kind != "sum" else np.array([True, False])
    unit = 1.0 if whole.any() else rng.choice([1e-8, 1, 1, 1e8])
    offset = 0 if kind == "slope" or unit != 1 else rng.choice([0, 0, 1.7e9])
    d = (
        rng.integers(1, 9, (COUNT, 2)) / rng.choice([1, 1, 4])
        if rng.random() < 0.6
        else rng.uniform(1, 9, (COUNT, 2))
    )
    d = (d + offset) - offset
    for _ in range(rng.choice([0, 0, 1, 3])):
        d[rng.integers(COUNT), rng.integers(2)] = rng.choice([1e9, 5e7, -offset])
    cap = rng.choice([math.inf, 100, d[rng.integers(COUNT), 0]]) if kind in ("single", "joint") else math.inf
    cost = np.round(rng.uniform(0.5, 3, 2), 3)

    def least(value, is_whole):
        """The infimum of the numbers that keep the value out of the event."""
        return (math.ceil(value) if is_strict else math.floor(value) + 1) if is_whole else value

    def value(kept):
        a, b = d[kept].T
        if kind in ("single", "joint"):
            q = least(a.max(), whole[0])
            is_allowed = q <= cap if is_strict or whole[0] else q < cap
            return (
                cost[0] * q + (kind == "joint") * cost[1] * least(b.max(), whole[1])
                if is_allowed
                else math.inf
            )
        if kind == "sum":  # q is whole, and r lies between 0 and 1
            q = least(a.max() - 1, True)
            return min(cost[0] * n + cost[1] * max(a.max() - n, 0) for n in (q, q + 1))
        if kind == "band":
            middle = (a.max() + a.min()) / 2
            centres = [math.floor(middle), math.ceil(middle)] if whole[0] else [middle]
            return min(least(np.abs(a - centre).max(), whole[1]) for centre in centres)
        best = math.inf
        for q in range(13) if whole[0] else ():
            rest = 10 - a * q
            if (b == 0).any() and (rest[b == 0] > 0 if is_strict else rest[b == 0] >= 0).any():
                continue
            r = max(least((rest[b > 0] / b[b > 0]).max(initial=-1), whole[1]), 0)
            if r <= 12 if is_strict or whole[1] else r < 12:
                best = min(best, cost @ [q, r])
        if not whole[0]:  # the least of a convex function of q, at one of its kinks
            lines = [*(np.c_[a, b, 10 + 0 * a]), *np.array([[1, 0, 0], [0, 1, 0], [1, 0, 12], [0, 1, 12]])]
            for one, other in product(lines, lines):
                if det := one[0] * other[1] - one[1] * other[0]:
                    x = (
                        np.array(
                            [one[2] * other[1] - one[1] * other[2], one[0] * other[2] - one[2] * other[0]]
                        )
                        / det
                    )
                    if (d[kept] @ x >= 10 - 1e-11).all() and (x >= 0).all() and (x <= 12).all():
                        best = min(best, cost @ x)
            best = best if is_strict or (12 * (a + b) > 10).all() else math.inf
        return best

    whole[1] &= kind != "slope" or whole[0]
    sets = (np.array(lost) for lost in product([False, True], repeat=COUNT))
    best = min(value(~lost) for lost in sets if meets(lost))
    size = 1 if kind == "slope" else unit
    top = f"<= {float((cap + offset) * unit)!r}" if cap < math.inf else ""
    above = ">" if is_strict else ">="
    bounds, objective, event, margins = {
        "single": (
            (top, ">= 0 <= 1"),
            f"{cost[0]} * (q - {offset})",
            f"d[0] {above} q",
            lambda x, q, r: x[:, :1] - q,
        ),
        "joint": (
            (top, ""),
            f"{cost[0]} * (q - {offset}) + {cost[1]} * (r - {offset})",
            f"any(d {above} [q, r])",
            lambda x, q, r: x - [q, r],
        ),
        "sum": (
            ("", ">= 0 <= 1"),
            f"{cost[0]} * (q - {offset}) + {cost[1]} * r",
            f"d[0] {above} q + r",
            lambda x, q, r: x[:, :1] - q - r,
        ),
        "band": (
            ("", ""),
            "r",
            f"any([d[0] - q, q - d[0]] {above} r)",
            lambda x, q, r: abs(x[:, :1] - q) - r,
        ),
        "slope": (
            (">= 0 <= 12",) * 2,
            f"{cost[0]} * q + {cost[1]} * r",
            f"{10 * unit} {above} d @ [q, r]",
            lambda x, q, r: 10 * unit - x @ [[q], [r]],
        ),
    }[kind]
    ball = {"groups": "by = t[g]", "tv": "0.0625", "subpopulation": "0.5"}.get(name, "0.05")
    worst = "worst(P)" * (name != "plain")
    text = f"""data t = "t.csv"
    random d = t[a, b]
    weight p = t[p]
    var q {bounds[0]} {"integer" * int(whole[0])}
    var r {bounds[1]} {"integer" * int(whole[1])}
    {f"ambiguity P = {name}({ball})" * (name != "plain")}
    minimize {objective}
    subject to {{ rare: {worst} Prob[{event}] <= {float(level)!r} }}
    report chance = Prob[{event}]"""
    data = pd.DataFrame((d + offset) * unit, columns=["a", "b"]).assign(p=weights, g=groups)

    def at(result):
        return margins(data[["a", "b"]].to_numpy(), result["q"], result["r"])

    return Drawn(
        text, data, best * size, 1e-15 * offset + 1e-14 * size, at, meets, p.astype(float), is_strict
    )


def judged(seed, solver=None):
    """The status, once everything that the result claims is checked."""
    model = drawn(seed)
    result = drodsl.loads(model.text).compile(model.data).solve(solver)
    if result.status == "infeasible":
        assert model.best == math.inf, f"infeasible, not {model.best}"
    elif result.status != "failed":
        margins = model.margins(result)
        noise = 1e-15 * np.abs(model.data[["a", "b"]].to_numpy()).max(axis=1, keepdims=True)
        lost = (margins > noise if model.is_strict else margins >= 0).any(axis=1)
        assert model.meets(lost), "the level is broken"
        for chance in (result["chance"], result.evaluate(model.data).reports["chance"]):
            assert math.isclose(chance, model.p @ lost, rel_tol=1e-12), (
                f"reports {chance}, not {model.p @ lost}"
            )
        assert result.evaluate(model.data).constraints["rare"].holds
        is_right = math.isclose(result.objective, model.best, rel_tol=1e-6, abs_tol=model.slack)
        assert is_right or result.status == "feasible", f"{result.objective}, not {model.best}"
    return f"{result.status}" if model.best < math.inf else f"{result.status}, of none feasible"


if __name__ == "__main__":
    counts = Counter()
    for seed in range(int(sys.argv[1]), int(sys.argv[2])):
        try:
            status = judged(seed, *sys.argv[3:])
        except Exception as fault:
            status = f"WRONG: {fault!r}"[:150]
        counts[status[:11]] += 1
        if not status.startswith(("optimal", "infeasible")):
            print(seed, KINDS[seed % 6], status, flush=True)
    print(dict(counts))
