"""Random models over named sets, with their tables."""

import re

import pandas as pd

from language.generated import WORD

HEAD = """data lanes = "lanes.csv"
data sales = "sales.csv"
set Plants = lanes[plant]
set Stores = sales[store]
set Lanes = lanes[plant, store]
set Weeks = 1..3
param cost[Lanes] = lanes[cost]
param size[Plants] = [1.7, 0.6, 2.3]
param rate[p in Plants, t in Weeks] = size[p] / (t + 0.3)
set Big = [p for p in Plants if size[p] > 1]
random demand[Stores] = sales[units] per week
var ship[Lanes] >= 0 <= 9
var make[Plants, Weeks] >= -1 <= 9
var mix[Plants, Stores, Weeks] >= 0 <= 9
ambiguity P = wasserstein(0.1, l1)
"""
TABLES = {
    "lanes": pd.DataFrame({"plant": list("BABC"), "store": list("uvvu"), "cost": [1.3, 2.9, 0.7, 4.1]}),
    "sales": pd.DataFrame({"week": [1, 1, 2, 2], "store": list("vuuv"), "units": [3.1, 1.9, 2.2, 0.4]}),
}
# Each is linear where A and B are. The indices p, s and t may be bound already, and then they select.
LEAVES = [
    *(
        "make[p, t]",
        "make[p]",
        "make[:, t]",
        "make",
        "mix",
        "mix[p, s]",
        "mix[:, s]",
        "ship",
        "make[Big]",
        "1.5",
    ),
    *(
        'make["A", last(Weeks)]',
        "sum(ship[p, s] for (p, s) in Lanes)",
        "cost @ ship",
        "size @ make",
        "make.T",
    ),
    *("(make[p, t - 1] if t > 1 else 2)", "(make[p, next(t)] if t != last(Weeks) else size[p])", "t", "rate"),
    *("cumsum(make[p])", "cumsum(make, axis = Weeks)", "sum(mix, axis = Stores)", "rate[p] @ make[p]"),
]
FORMS = [
    *("A + B", "A - B", "-A", "size * A", "rate[p, t] * A", "A / size[p]", "sum(A)", "mean(A)", "size @ A"),
    *("sum(A for p in Plants)", "sum(A for (p, s) in Lanes)", 'sum(A for t in Weeks if t > 1 and p != "A")'),
    *("sum(A for s in Stores if (p, s) not in Lanes)", "sum(A for k in 1..t)", "mean(A for k in Big)"),
    *("A if p in Big or not t == 2 else B", "sum(A, axis = Plants)", "sum(A for p in Big for t in Weeks)"),
    *("max(A, B)", "abs(A)", "max(A for k in Weeks)", "l1(A for k in Big)", "l2(A)", "[1, 2, 3] * A"),
]
HEADERS = [
    "[p in Plants, s in Stores, t in Weeks]",
    "[(p, s) in Lanes, t in Weeks if t > 1]",
    "[p in Big, t in 1..2]",
]
SEEDS = [
    HEAD + body
    for body in (
        "recourse short[Stores] >= 0\nminimize cost @ ship + worst(P) E[4 * sum(short)]\nsubject to {\n"
        "serve[s in Stores]: sum(ship[p, s] for (p, s) in Lanes) + short[s] >= demand[s]\n"
        "sum(make, axis = Weeks) <= size }",
        "param room[Plants, Stores] = lanes[cost] by (plant, store) default 0\n"
        "let used[p in Plants] = sum(room[p, s] * mix[p, s, t] for s in Stores for t in Weeks if t < 3)\n"
        "var on[p in Big] binary <= size[p]\nmaximize sum(used) - sum(on)\n"
        "subject to { up[p in Plants, t in Weeks if t > first(Weeks)]: "
        "0 <= make[p, t] - make[p, prev(t)] <= 1 }\n"
        'report far[s in ["u"]] = max(ship[p, s] for (p, s) in Lanes)',
        "random slow[Plants]\nsupport U { box[p in Plants]: 0 <= slow[p] <= size[p]; sum(slow) <= 2 }\n"
        "loss late(p, z) = size[p] * max(z, 0)\nminimize sum(late(p, 1 - make[p, 1]) for p in Plants)\n"
        "subject to { time[t in Weeks]: worst(U) (sum((1 + slow[p]) * make[p, t] for p in Plants)) <= 5\n"
        'worst(P) Prob[all(demand[s] <= mix["A", s, 1] for s in Stores)] >= 0.4 }',
    )
]
ODD = [
    "Lanes",
    "Big",
    "p",
    "(p, s)",
    '"A"',
    '"Z"',
    "1..0",
    "0",
    "inf",
    "in",
    "if",
    "not",
    ":",
    "demand",
    "lanes",
]


def expression(rng, depth):
    if depth == 0 or rng.random() < 0.15:
        return rng.choice(LEAVES)
    parts = {name: f"({expression(rng, depth - 1)})" for name in "AB"}
    return re.sub(r'\b[AB]\b(?!")', lambda match: parts[match[0]], rng.choice(FORMS))


def well_formed(rng):
    value, header = expression(rng, rng.randint(0, 3)), rng.choice(HEADERS)
    return HEAD + rng.choice(
        [
            f"minimize sum(ship)\nsubject to {{ c{header}: ({value}) <= 50 }}",
            f"minimize sum(ship)\nreport r{header} = {value}",
            f"minimize sum(sum({value}) for (p, s) in Lanes for t in Weeks)",
        ]
    )


def damaged(rng):
    words = WORD.findall(rng.choice(SEEDS))
    for _ in range(rng.choice([1, 1, 2])):
        at = rng.randrange(len(words))
        other = rng.choice(rng.choice([ODD, words]))
        if words[at][0].isalpha() and rng.random() < 0.7:  # this seldom breaks the syntax
            words[at] = rng.choice([other, rng.choice([word for word in words if word.isalpha()])])
        else:
            words[at : at + 1] = rng.choice([[], [other], [words[at], other]])
    return " ".join(words)
