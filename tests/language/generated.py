"""Random model text: well-formed expressions, and models with random damage."""

import re

from language.front import HEAD

SCALARS = ["b", "q", "w[0]", "w[-1]", "2", "0.5", "-1", "0", "(w @ [1, -2, 3])"]
SAMPLED = ["x[0]", "g", "y", "(w @ x)", "((1 + y) / 2)", "x[1]"]
FORMS = [
    *("(A + B)", "(A - B)", "(A * B)", "(A + B)", "(-A)", "(A / B)", "(2 * A)", "(A * A)"),
    *("max(A, B)", "min(A, B)", "abs(A)", "hinge(A)", "logloss(A)", "huber(A, 1)", "pinball(A, 0.3)"),
    *("A^2", "A^3", "A^4", "A^1.5", "2^A", "sqrt(A)", "exp(A)", "log(A)", "epsilon_insensitive(A, 0.5)"),
    *("l1([A, B])", "l2([A, B])", "linf([A, B])", "lp(3)([A, B])", "([1, 2] @ [A, B])", "[A, B][1]"),
    *("([1, -2] @ [A, B])", "sum(A * w)", "max(w - A)", "sqrt(A^2 + 2 * B^2)", "log(1 + exp(A))"),
]
MEASURES = [
    *("E[A]", "CVaR[A, 0.5]", "worst(P) E[A]", "worst(K) CVaR[A, 0.9]", "highest(P) (E[A] - 2 * E[B])"),
    *("lowest(K) E[A]", "worst(P) Prob[A <= B]", "Prob[A * w > B]", "sum(worst(P) CVaR[A * w + x, 0.5])"),
    *("worst(P) (w @ E[x] + sum(CVaR[x + A, 0.5]))", "worst(X) (A)", "highest(P) (CVaR[[A, B], 0.1])[1]"),
]
SEEDS = [
    HEAD + body
    for body in (
        "loss f(z, a) = max(a - z, 0)\nminimize worst(P) (E[f(y * (w @ x + b), 1)] + 2 * CVaR[-x @ w, 0.9])\n"
        "subject to { cap: -1 <= w <= [1, inf, 2]; l2(w[1:]) <= q\n"
        "w @ [[2, 1, 0], [1, 2, 0], [0, 0, 1]] @ w <= 4 }",
        "param A = [[1, 0, 0], [0, 2, 0], [1, 1, 1]]\nnorm n(u) = 2 * l2(A.T @ u)\n"
        "support X { abs(x - 1) <= [1, 2, inf]; 2 * l1(x) + 1 <= 9 - x[0]; x in exp; sum(x^2) <= 4 }\n"
        "ambiguity Q = wasserstein(0.1, n, support = X)\nmaximize worst(Q) E[min(w, x) @ [1, 2, 3]]",
        "var W[classes(y), len(x)] <= 3 integer\nambiguity G = groups(by = t[c])\nweight p = t[k]\n"
        "minimize worst(G) E[multiclass_hinge(W @ x, y) + W[y, 0]] + sum(l2(W, axis = 0))",
        "random z[2]\nsupport U { lp(3)(z) <= 1 }\nlet m = [[1, 2], [3, 4]] @ z * b\n"
        "subject to { worst(U) m <= 1; worst(P) Prob[0 <= x <= w] >= 0.9 }\nreport r = highest(P) E[x] / w^2",
    )
]
WORD = re.compile(r'"[^"]*"|[\w.]+|[<>=]=|\n|\S')
ODD = [
    "inf",
    "nan",
    "1e308",
    "0",
    "-",
    "len(x)",
    "x",
    "w",
    "y",
    "[w]",
    "E[x]",
    "\u03bb",
    "\0",
    "'",
    "~",
    "\r",
    ":",
]


def expression(rng, leaves, depth, forms=FORMS):
    if depth == 0 or rng.random() < 0.15:
        return rng.choice(leaves)
    parts = {name: f"({expression(rng, leaves, depth - 1)})" for name in "AB"}
    return re.sub(r"\b[AB]\b", lambda match: parts[match[0]], rng.choice(forms))


def well_formed(rng):
    odd = ["x", "w", "len(x)", "inf", "1e308", "[1, 2, 3]", "[w, x]", "E[x]", "w[:len(x) - 1]"] * (
        rng.random() < 0.4
    )
    risks = [expression(rng, SCALARS + SAMPLED * 2 + odd, rng.randint(1, 3), MEASURES) for _ in range(2)]
    a, b = (expression(rng, SCALARS + risks * 4, rng.randint(0, 2)) for _ in range(2))
    c, d = (expression(rng, ["x[0]", "x", "2", "x[1]", *odd], rng.randint(0, 2)) for _ in range(2))
    last = [f"minimize {a}", f"maximize {a}", f"subject to {{ {a} <= {b} }}", f"report r = {a}"]
    last += [f"support Y {{ {c} <= {d} }}\nminimize b"]
    last += [f"norm n(x) = {c}\nambiguity Q = wasserstein(1, n)\nminimize worst(Q) E[w @ x]"]
    return HEAD + "support X { l2(x) <= 1 }\n" + rng.choice(last)


def damaged(rng):
    words = WORD.findall(rng.choice(SEEDS).removeprefix(HEAD))
    for _ in range(rng.choice([1, 1, 2, 4])):
        at = rng.randrange(len(words))
        other = rng.choice(rng.choice([ODD, words]))
        if words[at][0].isalnum() and rng.random() < 0.7:  # this seldom breaks the syntax
            words[at : at + 1] = rng.choice([[other], ["(", words[at], rng.choice("+*@^/"), other, ")"]])
        else:
            words[at : at + 1] = rng.choice([[], [other], [words[at], other]])
    return HEAD + " ".join(words)
