"""Random models under composed sets, and their optima from the adversary's own problem.

The loss is max_j (A_j + w B_j) . (x, 1), with |w| <= 1. The adversary splits each sample into one atom for
each piece, and chooses its mass and its mass times its place. The mean loss is then linear in w, so the
least over w can be taken inside, and one concave program gives the optimum of the model.
"""

import cvxpy as cp
import numpy as np
import pandas as pd

ORDERS = {"l1": 1, "l2": 2, "linf": np.inf}
SHIFTS = ("kl", "chi2", "tv", "subpopulation")


def text(values):
    return str(np.asarray(values).tolist())


class Case:
    def __init__(self, seed):
        rng = self.rng = np.random.default_rng(seed)
        count = self.count = int(rng.integers(6, 11))
        self.x, weights = rng.normal(size=(count, 2)) * [1, 1.7] + [2, -1], rng.uniform(0.5, 2, count)
        self.p = weights / weights.sum()
        self.groups = np.r_[0, 1 + np.arange(count - 1) % 2]  # the first has one row
        self.labels = np.r_[-1, 1, rng.choice([-1, 1], count - 2)]
        self.has_label = self.sometimes()
        self.fixed, self.chosen = rng.normal(size=(2, 3, 3))
        self.tail = self.pick(1, 1, 0.35)
        self.rows, self.lines, self.paid = [], [], 0
        self.constant = self.slope = self.in_tail = 0

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def sometimes(self):
        return bool(self.rng.random() < 0.4)

    @property
    def frame(self):
        return pd.DataFrame(self.x, columns=["a", "b"]).assign(p=self.p, g=self.groups, y=self.labels)

    def model(self, written):
        """As a loss to minimise, or as a gain to maximise."""
        loss = f"({text(self.fixed)} + w * {text(self.chosen)}) @ [x[0], x[1], 1]"
        loss = f"max(y * ({loss}))" if self.has_label else f"max({loss})"
        risk = f"E[{loss}]" if self.tail == 1 else f"CVaR[{loss}, {1 - self.tail}]"
        self.sign = self.pick(1, -1)
        head = 'data t = "t.csv"\nrandom x = t[a, b]\nlabel y = t[y]\nweight p = t[p]\nvar w >= -1 <= 1'
        goal = f"minimize worst(P) {risk}" if self.sign > 0 else f"maximize worst(P) (-{risk})"
        return "\n".join([head, *self.lines, f"ambiguity P = {written}", goal])

    def optimum(self):
        rows = self.rows + [self.in_tail == self.tail] * (self.tail < 1)
        problem = cp.Problem(cp.Maximize((self.constant - cp.abs(self.slope)) / self.tail - self.paid), rows)
        problem.solve("CLARABEL")
        return self.sign * problem.value if problem.status.startswith("optimal") else None

    def atoms(self, labels):
        """For each piece, the masses and the masses times the places of atoms with those labels."""
        found, signs = [], labels if self.has_label else np.ones(len(labels))
        for piece in range(3 + (self.tail < 1)):
            mass, first = cp.Variable(len(labels), nonneg=True), cp.Variable((len(labels), 2))
            if piece < 3:  # the last is below the tail
                total = cp.hstack([signs @ first, signs @ mass])
                self.constant += self.fixed[piece] @ total
                self.slope += self.chosen[piece] @ total
                self.in_tail += cp.sum(mass)
            found.append((mass, first))
        return found

    def at_samples(self, rows, weights):
        atoms = self.atoms(self.labels[rows])
        self.rows += [first == cp.diag(mass) @ self.x[rows] for mass, first in atoms]
        self.rows.append(sum(mass for mass, _ in atoms) == weights)
        return atoms


# Each of the following gives a set's text, and a function that adds the rows for one group with its share.


def shift(case, kind):
    size = case.rng.uniform(0.3, 0.8) if kind == "subpopulation" else case.rng.uniform(0.02, 0.3)

    def weights(p, share):
        q = cp.Variable(len(p), nonneg=True)
        within = {
            "kl": cp.sum(cp.rel_entr(q, share * p)) <= share * size,
            "chi2": cp.norm((q - share * p) / np.sqrt(p)) <= share * np.sqrt(size),
            "tv": cp.norm1(q - share * p) / 2 <= share * size,
            "subpopulation": q <= share * p / size,
        }
        case.rows += [cp.sum(q) == share, within[kind] if len(p) > 1 else q >= 0]
        return q

    return f"{kind}({size})", weights


def reweighting(case):
    written, weights = shift(case, case.pick(*SHIFTS))
    return written, lambda rows, p, share: case.at_samples(rows, weights(p, share))


def mmd(case):
    radius, bandwidth = case.rng.uniform(0.02, 0.2), case.rng.uniform(0.5, 3)

    def add(rows, p, share):
        squares = ((case.x[rows, None] - case.x[rows]) ** 2).sum(axis=2)
        root, q = np.linalg.cholesky(np.exp(-squares / (2 * bandwidth**2))), cp.Variable(len(p))
        case.rows += [cp.sum(q) == share, cp.norm(root.T @ (q - share * p)) <= share * radius]
        case.at_samples(rows, q)

    return f"mmd({radius}, {bandwidth})", add


def support(case, is_needed=False):
    kind, room = case.pick("range", "ball", *[None] * (not is_needed)), case.rng.uniform(0.1, 0.6)
    if kind == "range":
        case.lines.append(f"support X {{ Min[x] - {room} <= x <= Max[x] + {room} }}")
    elif kind == "ball":
        case.lines.append(f"support X {{ l2(x - E[x]) <= Max[l2(x - E[x])] + {room} }}")

    def add(rows, p, atoms):
        x = case.x[rows]
        for mass, first in atoms:
            if kind == "range":
                case.rows += [
                    first >= cp.outer(mass, x.min(0) - room),
                    first <= cp.outer(mass, x.max(0) + room),
                ]
            elif kind == "ball":
                radius = np.linalg.norm(x - p @ x, axis=1).max() + room
                case.rows.append(cp.norm(first - cp.outer(mass, p @ x), axis=1) <= radius * mass)

    return ", support = X" * bool(kind), add


def bounds(case, kind):
    gap = case.rng.uniform(0.01, 0.1)
    written = {
        None: "",
        "mean": f"E[x[0] - E[x[0]]] == 0, E[x[1] - E[x[1]]] <= {gap}",
        "near": f"l2(E[x - E[x]]) <= {gap}",
        "deviation": "E[x - E[x]] == 0, E[abs(x - E[x])]",
        "variance": f"E[(x[0] - E[x[0]])^2 - E[(x[0] - E[x[0]])^2]] <= {gap}",
    }[kind]

    def add(rows, p, share, atoms):
        centred = case.x[rows] - p @ case.x[rows]
        moves = [first - cp.outer(mass, p @ case.x[rows]) for mass, first in atoms]
        drift = sum(cp.sum(move, axis=0) for move in moves)
        if kind == "mean":
            case.rows += [drift[0] == 0, drift[1] <= share * gap]
        elif kind == "near":
            case.rows.append(cp.norm(drift) <= share * gap)
        elif kind == "deviation":
            total = sum(cp.sum(cp.abs(move), axis=0) for move in moves)
            case.rows += [drift == 0, total <= share * (p @ np.abs(centred))]
        elif kind == "variance":
            total = sum(
                _squares(case, move[:, 0], mass) for move, (mass, _) in zip(moves, atoms, strict=True)
            )
            case.rows.append(total <= share * (p @ centred[:, 0] ** 2 + gap))

    return f", bounds = [{written}]" * bool(kind), add


def _squares(case, values, masses):
    """The sum of values^2 / masses."""
    above = cp.Variable(masses.size)
    case.rows.append(cp.SOC(above + masses, cp.vstack([2 * values, above - masses])))
    return cp.sum(above)


def moments(case):
    case.has_label = False
    (within, in_support), (bounded, in_bounds) = support(case, is_needed=True), bounds(case, "deviation")

    def add(rows, p, share):
        atoms = case.atoms(np.ones(1))
        case.rows.append(sum(mass for mass, _ in atoms) == share)
        in_support(rows, p, atoms)
        in_bounds(rows, p, share, atoms)

    return f"moments(covariance = any{within}{bounded})", add


def ball(case, among_samples=False, bound=None, has_price=False):
    norm, order = case.pick(*ORDERS), 1 if has_price else case.pick(1, 1, 2, np.inf)
    radius, label_cost = case.rng.uniform(0.2, 1.5), case.pick(np.inf, case.rng.uniform(0.3, 1.5))
    price = case.rng.uniform(0.3, 2)
    within, in_support = (", support = samples", None) if among_samples else support(case, has_price)
    (bounded, in_bounds), is_scaled = bounds(case, bound), case.sometimes()
    if is_scaled:
        case.lines.append(f"norm cost(u) = {norm}(u / (0.5 + Max[x] - Min[x]))")

    def add(rows, p, share):
        x, own = case.x[rows], case.labels[rows]
        scales = np.diag(1 / (0.5 + np.ptp(x, axis=0)) if is_scaled else np.ones(2))
        if among_samples:
            lengths = np.linalg.norm((x[:, None] - x) @ scales, ORDERS[norm], axis=2)
            lengths += np.where(own[:, None] != own, label_cost, 0)
            is_open = lengths <= (radius if order == np.inf else 1e9)
            plan, lengths = cp.Variable(lengths.shape, nonneg=True), np.where(is_open, lengths, 0)
            case.rows += [cp.sum(plan, axis=1) == share * p, cp.sum(cp.multiply(plan, ~is_open)) == 0]
            atoms = case.at_samples(rows, cp.sum(plan, axis=0))
            spent = cp.sum(cp.multiply(plan, lengths ** min(order, 2)))
        else:
            atoms, spent = [], 0
            for flip in [1, -1] if case.has_label and label_cost < np.inf else [1]:
                for mass, first in (found := case.atoms(flip * own)):
                    length = cp.Variable(len(rows))
                    moved = cp.norm((first - cp.diag(mass) @ x) @ scales, ORDERS[norm], axis=1)
                    case.rows.append(moved + (label_cost if flip < 0 else 0) * mass <= length)
                    case.rows += [length <= radius * mass] * (order == np.inf)
                    spent += _squares(case, length, mass) if order == 2 else cp.sum(length)
                atoms += found
            case.rows.append(sum(mass for mass, _ in atoms) == share * p)
            in_support(rows, p, atoms)
        in_bounds(rows, p, share, atoms)
        if has_price:
            case.paid = price * spent
        elif order < np.inf:
            case.rows.append(spent <= share * radius**order)

    size = f"price = {price}" if has_price else f"radius = {radius}, order = {order}"
    options = f"{size}, norm = {'cost' if is_scaled else norm}, label_cost = {label_cost}{within}{bounded}"
    return f"wasserstein({options})", add


BOUNDS = ("mean", "near", "deviation", "variance")
ALONE = {
    "mmd": mmd,
    "among samples": lambda case: ball(case, True, case.pick(None, None, *BOUNDS), case.sometimes()),
    "bounds": lambda case: ball(case, bound=case.pick(*BOUNDS)),
    "price": lambda case: ball(case, bound=case.pick(None, None, *BOUNDS), has_price=True),
    "statistics": ball,
}
WITHIN = {
    "none": lambda case: (None, lambda rows, p, share: case.at_samples(rows, share * p)),
    "reweighting": reweighting,
    "mmd": mmd,
    "moments": moments,
    "ball": ball,
    "among samples": lambda case: ball(case, among_samples=True),
    "bounds": lambda case: ball(case, bound=case.pick(*BOUNDS)),
}


def alone(seed, kind):
    """The model's text, its table and its optimum."""
    case = Case(seed)
    written, add = ALONE[kind](case)
    add(np.arange(case.count), case.p, 1)
    return case.model(written), case.frame, case.optimum()


def in_groups(seed, kind):
    case = Case(seed)
    (within, add), sizes = WITHIN[kind](case), np.bincount(case.groups, case.p)
    options = f", within = {within}" * bool(within)
    if (shifts := case.pick(None, "fixed", *SHIFTS)) is None:
        shares = cp.Variable(3, nonneg=True)
        case.rows.append(cp.sum(shares) == 1)
    else:
        written, weights = ("tv(0)", np.multiply) if shifts == "fixed" else shift(case, shifts)
        shares, options = weights(sizes, 1), f"{options}, shares = {written}"
    for group, size in enumerate(sizes):
        rows = np.flatnonzero(case.groups == group)
        add(rows, case.p[rows] / size, shares[group])
    return case.model(f"groups(t[g]{options})"), case.frame, case.optimum()
