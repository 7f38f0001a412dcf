"""Programs of every shape that the block solver takes, written by hand, and a seeded choice among them."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from drodsl.program.affine import Affine
from drodsl.program.builder import Builder
from drodsl.program.cones import Cone
from drodsl.program.duality import into_dual_cone
from drodsl.program.margins import share_margins
from drodsl.program.products import Point, with_sizes
from drodsl.program.program import Block, Role
from support import proved_bound

HINGE = ((-1.0, 1.0), (0.0, 0.0))  # (slope, intercept) of each piece


def features(rng, count, width, kind="correlated"):
    x = rng.normal(size=(count, width))
    if kind == "binary":
        return 1.0 * (x > 0.7)
    x = (x + 0.7 * rng.normal(size=(count, 1))) * np.exp(rng.uniform(-1, 1, width)) / 2
    if kind == "collinear":
        x[:, -1] = x[:, 0]
    return x


def labels(rng, x, noise=0.5, classes=2):
    scores = (x - x.mean(axis=0)) @ rng.normal(size=(x.shape[1], classes))
    y = np.argmax(scores / max(scores.std(), 1e-9) + noise * rng.normal(size=scores.shape), axis=1)
    y[:classes] = np.arange(classes)
    return y


class Sketch(Builder):
    def samples(self, x, y=None, weights=None, is_sparse=False):
        """One block for each class."""
        y = np.zeros(len(x), int) if y is None else y
        weights = np.full(len(x), 1 / len(x)) if weights is None else weights / weights.sum()
        for label in range(y.max() + 1):
            rows = np.flatnonzero(y == label)
            data = sparse.csr_array(x[rows]) if is_sparse else x[rows]
            block = Block(data, weights[rows], rows, np.zeros(x.shape[1]))
            yield self.block(lambda block=block: block)

    def norm(self, vector, bound, order, block=None):
        """|vector|_order <= bound."""
        if order == 2:
            self.constrain("norm", Affine.stack([bound, vector]), Cone.SECOND_ORDER, vector.size + 1, block)
            return
        if order == 1:
            sizes = self.variables("size", vector.size, block)
            self.constrain("norm", bound - sizes.sum(), block=block)
            bound = sizes
        self.constrain("norm", Affine.stack([bound - vector, bound + vector]), block=block)

    def cone(self, cone, parts, block=None):
        self.constrain(cone.name, Affine.interleave(parts), cone, len(parts), block)

    def loss(self, margin, pieces, block):
        """Expressions whose largest is the loss; the logistic loss if there are no pieces."""
        if pieces:
            return [slope * margin + intercept for slope, intercept in pieces]
        t = self.variables("t", (), block)
        self.cone(Cone.SOFTPLUS, [t, -margin], block)
        return [t]


def times_features(vector):
    """Entry k times feature k."""
    return replace(vector, feature=vector.row + 1)


def classifier(x, y, radius=0.05, kappa=0.5, dual_norm=2, pieces=HINGE, least_slope=None, **storage):
    """Wasserstein classification with label flips and no support."""
    p = Sketch()
    w, b, lam = p.variables("w", x.shape[1], role=Role.DECISION), p.variables("b"), p.variables("lam")
    p.norm(w * max((abs(slope) for slope, _ in pieces), default=1), lam, dual_norm)
    if least_slope is not None:
        p.bound("least", w.take([0]) - least_slope)
    objective = radius * lam
    for block in p.samples(x, y, **storage):
        margin = (times_features(w).sum() + b) * (2 * block - 1)
        losses = p.loss(margin, pieces, block)
        if pieces:
            losses += [flip - kappa * lam for flip in p.loss(-margin, pieces, block) if kappa < np.inf]
        else:
            objective += losses[0]
            losses = [Affine.constant(0.0), margin - kappa * lam] if kappa < np.inf else []
        if losses:
            s = p.variables("s", (), block)
            p.constrain("pieces", s - Affine.stack(losses), block=block)
            objective += s
    return share_margins(p.build(objective))


def supported(x, y, radius=0.5, kappa=2.0, dual_norm=2, support="box", least_slope=1.0, **storage):
    """The hinge loss, with multipliers of the support for each sample and label."""
    width, p = x.shape[1], Sketch()
    w, b, lam = p.variables("w", width), p.variables("b"), p.variables("lam")
    p.bound("least", w.take([0]) - least_slope)
    eye = np.eye(width)
    if support == "ball":
        centre = x.mean(axis=0)
        c, d = np.vstack([0 * eye[0], eye]), np.r_[np.linalg.norm(x - centre, axis=1).max() + 0.01, centre]
    else:
        c = (
            np.vstack([eye, -eye])
            if support == "box"
            else np.sin(np.outer(np.arange(1, 6), 1 + np.arange(width)))
        )
        d = (x @ c.T).max(axis=0)
    objective = radius * lam
    for block in p.samples(x, y, **storage):
        s = p.variables("s", (), block)
        p.bound("s", s, block)
        objective += s
        for sign, cost in [(2 * block - 1, 0), (1 - 2 * block, kappa)][: 1 + (kappa < np.inf)]:
            g = p.variables("g", len(c), block)
            p.constrain("g", g, *((Cone.SECOND_ORDER, len(c)) if support == "ball" else ()), block=block)
            slope = -sign * w - g.premultiplied(c.T)
            piece = 1 - sign * b + times_features(slope).sum() + (g * d).sum() - cost * lam
            p.constrain("pieces", s - piece, block=block)
            p.norm(slope, lam, dual_norm, block)
    return share_margins(p.build(objective))


def portfolio(x, radius=0.01, cap=None, **storage):
    """Mean plus 10 CVaR of the loss, l1 transport, returns >= -1; or the mean, with CVaR <= cap."""
    width, p = x.shape[1], Sketch()
    w, tau, lam = p.variables("w", width), p.variables("tau"), p.variables("lam")
    p.bound("long", w)
    p.constrain("budget", w.sum() - 1, Cone.ZERO)
    (block,) = p.samples(x, **storage)
    s = p.variables("s", (), block)
    for slope, intercept in [(1, 10), (51, -40)] if cap is None else [(0, 1), (5, -4)]:
        g = p.variables("g", width)
        p.bound("g", g)
        p.norm(g - slope * w, lam, np.inf)
        p.constrain(
            "pieces", s - intercept * tau - times_features(g - slope * w).sum() - g.sum(), block=block
        )
    if cap is None:
        return share_margins(p.build(radius * lam + s))
    p.constrain("cap", cap - radius * lam - s)
    return share_margins(p.build(-(w * x.mean(axis=0)).sum()))


def reweighted(x, y, radius=0.1, divergence="kl", pieces=(), penalty=0.01, **storage):
    p = Sketch()
    w, b, eta, lam, size = p.variables("w", x.shape[1]), *map(p.variables, ["b", "eta", "lam", "size"])
    p.norm(w, size, 2)
    total = Affine.constant(0.0)
    for block in p.samples(x, y, **storage):
        losses = p.loss((times_features(w).sum() + b) * (2 * block - 1), pieces, block)
        u = p.variables("u", (), block)
        p.constrain("pieces", u + eta - Affine.stack(losses), block=block)
        q = u if divergence == "cvar" else p.variables("q", (), block)
        total += q
        if divergence == "kl":
            p.cone(Cone.EXPONENTIAL, [u, lam, q], block)
        else:
            p.bound("u", u, block)
        if divergence == "chi2":
            p.cone(Cone.ROTATED, [q, lam, u], block)
    p.constrain("mean", lam - total)
    factor = {"kl": radius, "chi2": np.sqrt(1 + radius), "cvar": 1 + radius}[divergence]
    return share_margins(p.build(eta + factor * lam + penalty * size))


def second_order(x, y, radius=0.1, **storage):
    """The hinge loss under Wasserstein's order 2: a shared rotated cone."""
    p = Sketch()
    w, b, lam, rise = p.variables("w", x.shape[1]), *map(p.variables, ["b", "lam", "rise"])
    p.constrain("rise", Affine.stack([4 * rise, lam, w]), Cone.ROTATED, w.size + 2)
    objective = radius * lam
    for block in p.samples(x, y, **storage):
        s = p.variables("s", (), block)
        p.bound("s", s, block)
        p.constrain(
            "piece", s - 1 + (times_features(w).sum() + b) * (2 * block - 1) - radius * rise, block=block
        )
        objective += s
    return share_margins(p.build(objective))


def regression(x, radius=0.1, threshold=0.5, **storage):
    """Huber's loss on the last column, as min e^2 / 2 + threshold |error - e|."""
    p = Sketch()
    w, b, lam = p.variables("w", x.shape[1] - 1), p.variables("b"), p.variables("lam")
    p.norm(w, lam, 2)
    (block,) = p.samples(x, **storage)
    e, square, rest = (p.variables(name, (), block) for name in ["e", "square", "rest"])
    p.cone(Cone.ROTATED, [square, 2.0, e], block)
    p.norm(times_features(w).sum() + b - Affine.of_features(x.shape[1]) - e, rest, np.inf, block)
    return share_margins(p.build(radius * lam + square + threshold * rest))


def multiclass(x, y, radius=0.05, kappa=0.5, is_adversarial=False, **storage):
    """The multiclass hinge loss with flips, or the adversarial zero-one loss with its simplex."""
    classes, p = int(y.max()) + 1, Sketch()
    w, b, lam = (
        [p.variables("w", x.shape[1]) for _ in range(classes)],
        p.variables("b", classes),
        p.variables("lam"),
    )
    for k in range(classes):
        for other in range(k):
            p.norm(w[k] - w[other], lam, 2)
    objective, cost = radius * lam, 1 - np.eye(classes)
    for block in p.samples(x, y, **storage):
        scores, s = Affine.stack([times_features(own).sum() for own in w]) + b, p.variables("s", (), block)
        objective += s
        if is_adversarial:
            mix = p.variables("p", classes, block)
            p.bound("p", mix, block)
            p.constrain("simplex", mix.sum() - 1, Cone.ZERO, block=block)
            p.constrain("pieces", s - mix.premultiplied(cost) - scores + scores.take([block]), block=block)
            continue
        for k in range(classes) if kappa < np.inf else [block]:
            flip = kappa * lam if k != block else 0.0
            p.constrain("pieces", s - cost[k] - scores + scores.take([k]) + flip, block=block)
    return share_margins(p.build(objective))


def newsvendor(x, radius=0.1, **storage):
    """One epigraph variable for each item, with l1 transport and a box."""
    width, p = x.shape[1], Sketch()
    order, lam = p.variables("order", width), p.variables("lam")
    (block,) = p.samples(x, **storage)
    s, demand = p.variables("s", width, block), Affine.of_features(1 + np.arange(width))
    for slope, edge in [(3.0, x.max(axis=0)), (-1.0, x.min(axis=0))]:
        g = p.variables("g", width)
        p.bound("g", g)
        p.constrain("slope", g + lam - abs(slope))
        room = np.sign(slope) * (g * edge - times_features(g))
        p.constrain("pieces", s - slope * (demand - order) - room, block=block)
    p.bound("lam", lam)
    return share_margins(p.build(radius * lam + s.sum()))


SHAPES = (
    *("hinge", "pieces", "logistic", "box", "polytope", "ball", "portfolio", "cap"),
    *("kl", "chi2", "cvar", "order2", "huber", "multiclass", "adversarial", "newsvendor"),
)


def random_program(shape, seed, most_samples=200):
    rng = np.random.default_rng([SHAPES.index(shape), seed])
    is_supported = shape in ("box", "polytope", "ball")
    count = int(np.exp(rng.uniform(np.log(5), np.log(most_samples // (1 + 2 * is_supported)))))
    kind = rng.choice(["correlated", "collinear", "binary"], p=[0.6, 0.2, 0.2])
    x = features(rng, count, int(rng.integers(2, 15)), kind)
    noise, radius = rng.choice([0, 0.3, 1.0]), 10 ** rng.uniform(-3, 0)
    y, norm = labels(rng, x, noise), rng.choice([1, 2, np.inf])
    kappa = rng.choice([10 ** rng.uniform(-1, 1), np.inf], p=[0.8, 0.2])
    storage = {
        "weights": np.exp(rng.choice([0, 2]) * rng.normal(size=count)),
        "is_sparse": rng.random() < 0.2,
    }
    match shape:
        case "hinge" | "pieces" | "logistic":
            bent = ((-2.0, 1.0), (-0.5, 0.5), (0.0, -0.25), (0.3, -2.0))
            pieces = {"hinge": HINGE, "pieces": bent, "logistic": ()}[shape]
            return classifier(x, y, radius, kappa, norm, pieces, rng.choice([None, None, 2.0]), **storage)
        case "box" | "polytope" | "ball":
            return supported(x, y, 2 * radius**0.5, kappa, norm, shape, rng.uniform(0, 3), **storage)
        case "portfolio":
            return portfolio(np.maximum(0.05 + x / 5, -0.9), radius, **storage)
        case "cap":  # a little above what equal shares could lose
            x = np.maximum(0.05 + x / 5, -0.9)
            return portfolio(x, radius / 10, 0.01 - x.mean(axis=1).min() + radius / 2 / x.shape[1], **storage)
        case "kl" | "chi2" | "cvar":
            return reweighted(
                x, y, 2 * radius, shape, [(), HINGE][seed % 2], 10 ** rng.uniform(-3, -1), **storage
            )
        case "order2":
            return second_order(x, y, radius, **storage)
        case "huber":
            return regression(x, radius, 10 ** rng.uniform(-1, 1), **storage)
        case "newsvendor":
            return newsvendor(x, 10 * radius, **storage)
    y = labels(rng, x, noise, int(rng.integers(3, 6)))
    return multiclass(x, y, radius, kappa, shape == "adversarial", **storage)


def audit(program, solution):
    """(objective, certified lower bound, greatest violation), from the Program alone."""
    point = Point(program, solution.values)
    worst = 0.0
    for rows in program.rows:
        r = point(rows.terms, rows.block).reshape(-1, rows.dimension).T
        match rows.cone:
            case Cone.ZERO:
                excess = np.abs(r)
            case Cone.NONNEGATIVE:
                excess = -r
            case Cone.SECOND_ORDER:
                excess = np.linalg.norm(r[1:], axis=0) - r[0]
            case Cone.ROTATED:
                excess = np.hypot(2 * np.linalg.norm(r[2:], axis=0), r[0] - r[1]) - r[0] - r[1]
            case Cone.SOFTPLUS:
                excess = np.logaddexp(0, r[1]) - r[0]
            case Cone.EXPONENTIAL:
                b, c = np.maximum(r[1:], 1e-300)
                with np.errstate(over="ignore"):
                    excess = np.minimum(b * np.exp(r[0] / b) - c, r[0] - b * (np.log(c) - np.log(b)))
                excess = np.maximum(excess, -r[1:])
        worst = max(worst, excess.max())
    bound = proved_bound(program, solution)
    return point(program.objective)[0], bound, worst


def dual_residual(program, multipliers):
    """The largest slope of the Lagrangian, as a share of the terms that add up to it."""
    admissible = [into_dual_cone(rows, y) for rows, y in zip(program.rows, multipliers, strict=True)]
    (_, slopes), (_, sizes) = with_sizes(program, admissible)
    return max((np.abs(s) / np.where(size > 0, size, 1)).max() for s, size in zip(slopes, sizes, strict=True))
