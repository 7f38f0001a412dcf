"""Linear classifiers and regressions, on columns with offsets and rare indicators."""

import cvxpy as cp
import numpy as np

from . import sets, supports
from .planning import penalise
from .reference import Truth
from .risks import Risk
from .sketch import text


def classifier(sketch, kind):
    points, weights = features(sketch)
    noise = sketch.pick(0, 1, 1, 1) * sketch.normal(len(points))
    signal = points @ sketch.rng.normal(size=points.shape[1]) + noise
    labels = np.where(signal > np.quantile(signal, sketch.uniform(0.25, 0.75)), 1, -1)
    labels[signal.argmax()] = 1
    name, loss = sketch.pick(("hinge", lambda m: cp.pos(1 - m)), ("logloss", lambda m: cp.logistic(-m)))
    sketch.tags.append(f"loss: {name}")
    if kind == "wasserstein":
        sketch.table(points, weights, y=labels)
        order = sketch.pick(1, 1, np.inf, *[2] * (name == "hinge"))
        support = sketch.pick(*supports.AROUND_SAMPLES) if name == "hinge" and sketch.sometimes(0.3) else None
        label_cost = 10 ** sketch.uniform(-1, 0.5) if sketch.sometimes(0.6) else None
        sketch.say("label y = t[y]")
        ambiguity = sets.Wasserstein(sketch, points, weights, order, support, label_cost)
    elif kind == "conditional":
        ambiguity = Conditional(sketch, points, weights, (labels + 1) // 2)
    else:
        ambiguity = sets.Reweighting(sketch, kind, points, weights, y=labels)
        sketch.say("label y = t[y]")
    sketch.may_run_away = kind == "none" and name == "logloss" and not noise.any()
    w, b = _score(sketch, points, weights)
    margins = cp.multiply(labels, points @ w + b)
    risk = Risk() if kind == "wasserstein" and name == "logloss" else Risk.draw(sketch)
    if kind == "conditional":
        value = ambiguity.mean(risk.of_losses(loss(cp.vstack([-(points @ w + b), points @ w + b]).T)))
    elif kind != "wasserstein":
        value = ambiguity.mean(risk.of_losses(loss(margins)))
    elif name == "hinge":
        value = _moved_hinge(ambiguity, risk, labels, w, b)
    else:
        value = _moved_logistic(ambiguity, margins, w)
    sketch.cost(ambiguity.worst + risk.written(f"{name}(y * score)"), value)
    if sketch.may_run_away and risk == Risk():
        sketch.truth = Truth("unattained", 0.0)  # a plane separates the classes
    elif (name == "logloss" and not (kind == "wasserstein" and order == 1)) or sketch.sometimes(0.4):
        penalise(sketch, "w", w)


def regression(sketch, kind):
    points, weights = features(sketch)
    targets = points @ sketch.normal(points.shape[1]) + sketch.normal(1)
    targets += sketch.pick(0, 0.3, 0.3, 1, 1) * sketch.normal(
        len(points)
    )  # without noise the optimum may be 0
    delta, q = sketch.uniform(0.3, 1.5), sketch.uniform(0.1, 0.9)
    name, written, loss, steepest = sketch.pick(
        ("squared", "(target - score)^2", cp.square, None),
        ("huber", f"huber(target - score, {text(delta)})", lambda e: cp.huber(e, delta) / 2, delta),
        ("absolute", "abs(target - score)", cp.abs, 1),
        (
            "pinball",
            f"pinball(target - score, {text(q)})",
            lambda e: cp.maximum(q * e, (q - 1) * e),
            max(q, 1 - q),
        ),
    )
    sketch.tags.append(f"loss: {name}")
    if kind == "wasserstein":
        sketch.table(points, weights, target=targets)
        ambiguity = sets.Wasserstein(sketch, points, weights, sketch.pick(1 if steepest else 2, np.inf))
    else:
        ambiguity = sets.Reweighting(sketch, kind, points, weights, target=targets)
    sketch.say("given target = t[target]")
    w, b = _score(sketch, points, weights)
    errors = targets - points @ w - b
    is_bent = kind != "wasserstein" or (ambiguity.order == np.inf and name in ("absolute", "pinball"))
    risk = Risk.draw(sketch) if is_bent else Risk()
    if kind != "wasserstein":
        value = ambiguity.mean(risk.of_losses(loss(errors)))
    else:
        reach = cp.Variable()
        sketch.reference.rows.append(ambiguity.radius * cp.norm(w, ambiguity.dual) <= reach)
        if ambiguity.order == 1:
            value = weights @ loss(errors) + steepest * reach
        elif ambiguity.order == 2:
            value = cp.square(cp.pos(cp.norm(cp.multiply(np.sqrt(weights), errors)) + reach))
        else:
            value = weights @ risk.of_losses(cp.maximum(loss(errors + reach), loss(errors - reach)))
    sketch.cost(ambiguity.worst + risk.written(written), value)
    if sketch.sometimes(0.4):
        penalise(sketch, "w", w)


def confined(sketch, kind):
    """A smooth loss with a support, which drodsl only bounds.

    Under l1 transport in a box, each coordinate of a worst point is the sample's own or an end of its range.
    """
    points = sketch.normal(sketch.count(4, 6), sketch.count(1, 2))
    (rows, width), weights, delta = points.shape, sketch.weights(len(points)), sketch.uniform(0.3, 1.5)
    targets = points @ sketch.normal(width) + sketch.normal(rows)
    sketch.table(points, weights, target=targets)
    ball = sets.Wasserstein(sketch, points, weights, 1, "box", norm="l1")
    sketch.say("given target = t[target]")
    w, b = _score(sketch, points, weights)
    high, low = ball.support.limits.reshape(2, 1, -1) * [[[1]], [[-1]]]
    sample, *ends = np.indices((rows, *[3] * width)).reshape(1 + width, -1)
    reached = np.choose(np.transpose(ends), [low, points[sample], high])
    price, tops = cp.Variable(nonneg=True), cp.Variable(rows)
    losses = cp.huber(targets[sample] - reached @ w - b, delta) / 2
    ball.rows.append(losses - price * np.abs(reached - points[sample]).sum(axis=1) <= tops[sample])
    sketch.cost(f"worst(P) E[huber(target - score, {text(delta)})]", ball.radius * price + weights @ tops)


def predictor(sketch, kind):
    """By the minimax theorem, the value is that of the relabelling whose best predictions lose most."""
    points, weights = features(sketch)
    count = sketch.count(2, 3)
    classes = (points[:, 0] + sketch.normal(len(points))).argsort().argsort() * count // len(points)
    ranks, drawn = np.arange(count), sketch.uniform(0.3, 2, (count, count)) * (1 - np.eye(count))
    name, costs = sketch.pick(
        ("zero_one", 1 - np.eye(count)),
        ("ordinal", np.abs(ranks - ranks[:, None])),
        (f"costs({text(drawn)})", drawn),
    )
    ambiguity = Conditional(sketch, points, weights, classes)
    sketch.say("predictor guess of y", f"loss miss = {name}")
    chances = cp.Variable((len(points), count), nonneg=True)
    moved = np.diag(weights) @ (chances - np.eye(count)[classes])
    drift = cp.norm(cp.vec(points.T @ moved, order="C"), supports.NORMS[ambiguity.norm])
    sketch.reference.rows += [
        cp.sum(chances, axis=1) == 1,
        cp.sum(moved, axis=0) == 0,
        drift <= ambiguity.radius,
    ]
    sketch.cost("worst(P) E[miss(guess, y)]", -weights @ cp.min(chances @ costs.T, axis=1))
    sketch.truth = Truth("optimal", -sketch.reference.solve().value)


class Conditional:
    worst = "worst(P) "

    def __init__(self, sketch, points, weights, classes):
        self.points, self.weights, self.classes = points, weights, classes
        self.radius, self.norm = 10 ** sketch.uniform(-2.5, -0.5), sketch.pick(*supports.NORMS)
        sketch.table(points, weights, y=classes)
        options = f"label = y, match = z, radius = {text(self.radius)}, norm = {self.norm}"
        sketch.say("label y = t[y]", f"ambiguity P = conditional({options})")

    def mean(self, losses):
        """`losses` has a column for each class."""
        prices = cp.Variable((self.points.shape[1] + 1, losses.shape[1]))
        potentials = np.c_[np.ones(len(self.points)), self.points] @ prices
        own = potentials[np.arange(len(self.points)), self.classes]
        size = cp.norm(cp.vec(prices[1:], order="C"), supports.DUALS[self.norm])
        return self.radius * size + self.weights @ (cp.max(losses + potentials, axis=1) - own)


def features(sketch):
    rows = 60 if sketch.sometimes(0.05) else sketch.count(8, 16)
    points = sketch.normal(rows, sketch.count(1, 3))
    if sketch.sometimes(0.3):
        sketch.tags.append("rare indicators")
        rare = np.eye(rows)[:, sketch.rng.choice(rows, sketch.count(1, 2))]
        points = np.c_[points, sketch.pick(rare, (rare - rare.mean(axis=0)) / rare.std(axis=0))]
    return points, sketch.weights(rows)


def _score(sketch, points, weights):
    """The columns' offsets are taken out by a constant, by their mean, or by the intercept."""
    units, offsets = sketch.units, sketch.offsets
    form = sketch.pick("z", "z_", "z_", "(z_ - E[z_])")
    w = sketch.decision("w", points.shape[1], unit=None if form == "z" else units)
    could_run_away, sketch.may_run_away = sketch.may_run_away, sketch.may_run_away or offsets.any()
    b = sketch.decision("b", 1)
    sketch.may_run_away = could_run_away
    sketch.say(f"let score = {'w' if form == 'z' else 'w_'} @ {form} + b[0]")
    shift = {"z": 0 * units, "z_": offsets / units}.get(form, -weights @ points)
    slope, intercept = sketch.originals["w"], sketch.originals["b"]
    sketch.originals["b"] = lambda found: intercept(found) + slope(found) @ shift
    return w, b[0]


def _moved_hinge(ball, risk, labels, w, b):
    """Each sample has two pieces for its own label, and two for the other if it may change."""
    sample, is_flipped, is_sloped = np.indices((len(labels), 2 if ball.label_cost else 1, 2)).reshape(3, -1)
    signs = -labels[sample] * (1 - 2 * is_flipped) * is_sloped
    slopes, intercepts = risk.of_pieces(cp.outer(signs, w), is_sloped + signs * b)
    start = is_flipped * (ball.label_cost or 0)
    return ball.mean_of_rows(
        np.resize(sample, intercepts.size), slopes, intercepts, np.resize(start, intercepts.size)
    )


def _moved_logistic(ball, margins, w):
    price = cp.Variable()
    ball.rows.append(cp.norm(w, ball.dual) <= price)
    if ball.order == 1:
        losses = cp.logistic(-margins)
        if ball.label_cost:  # the other label's loss is larger by the margin
            losses += cp.pos(margins - price * ball.label_cost)
        return ball.radius * price + ball.weights @ losses
    wrong = ball.radius * price - margins
    if ball.label_cost and ball.label_cost <= ball.radius:
        wrong = cp.maximum(wrong, (ball.radius - ball.label_cost) * price + margins)
    return ball.weights @ cp.logistic(wrong)
