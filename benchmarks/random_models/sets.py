"""Each set declares itself as `P`, and gives the highest mean of a loss by its textbook dual."""

import copy
import itertools

import cvxpy as cp
import numpy as np
from scipy.special import rel_entr

from . import supports
from .sketch import text


class Reweighting:
    """The samples as they are, or a set that only shifts weight among them."""

    KINDS = ("none", "kl", "chi2", "tv", "subpopulation", "groups")

    def __init__(self, sketch, kind, points, weights, **columns):
        self.rows, self.kind, self.points, self.weights = sketch.reference.rows, kind, points, weights
        self.worst = "" if kind == "none" else "worst(P) "
        self.size = sketch.uniform(0.3, 0.9) if kind == "subpopulation" else 10 ** sketch.uniform(-2.5, -0.2)
        self.groups = np.arange(len(points)) % sketch.count(2, 3)
        sketch.table(points, weights, g=self.groups, **columns)
        if kind != "none":
            sketch.say(f"ambiguity P = {kind}({'t[g]' if kind == 'groups' else text(self.size)})")

    def mean_of_pieces(self, slopes, intercepts):
        return self.mean(_on_points(self.points, slopes, intercepts))

    def mean(self, losses):
        p, size, level = self.weights, self.size, cp.Variable()
        match self.kind:
            case "none":
                return p @ losses
            case "kl":
                price, above, tilts = cp.Variable(), cp.Variable(len(p)), cp.Variable(len(p))
                self.rows += [above >= losses - level, cp.ExpCone(above, price * np.ones(len(p)), tilts)]
                return level + price * (size - 1) + p @ tilts
            case "chi2":
                above = cp.Variable(len(p))
                self.rows.append(above >= losses - level)
                return level + np.sqrt(1 + size) * cp.norm(cp.multiply(np.sqrt(p), above))
            case "tv":
                return size * cp.max(losses) + p @ cp.maximum(losses, level) - size * level
            case "subpopulation":
                return level + p @ cp.pos(losses - level) / size
            case "groups":
                return cp.max(self._mixtures() @ losses)

    def keeps_below(self, event, level):
        """Whether no member gives these samples more than that probability."""
        mass, size = self.weights @ event, self.size
        match self.kind:
            case _ if mass == 0 or self.kind == "none":
                return mass <= level
            case "kl":
                return mass < level and rel_entr(level, mass) + rel_entr(1 - level, 1 - mass) >= size
            case "chi2":
                return mass < level and mass + np.sqrt(size * mass * (1 - mass)) <= level
            case "tv":
                return mass + size <= level
            case "subpopulation":
                return mass / size <= level
            case "groups":
                return (self._mixtures() @ event).max() <= level

    def _mixtures(self):
        members = (self.groups == np.unique(self.groups)[:, None]) * self.weights
        return members / members.sum(axis=1, keepdims=True)


class Wasserstein:
    worst = "worst(P) "

    def __init__(self, sketch, points, weights, order, support=None, label_cost=None, norm=None, name="P"):
        """The table is declared already."""
        self.rows, self.points, self.weights = sketch.reference.rows, points, weights
        self.order, self.label_cost = order, label_cost
        self.radius, norm = 10 ** sketch.uniform(-2.5, 0), norm or sketch.pick(*supports.NORMS)
        self.dual = supports.DUALS[norm]
        self.support = support and supports.around(sketch, points, support)
        sketch.tags.append(f"wasserstein: order {order}, {norm}")
        unit = sketch.units[0]
        if np.ptp(sketch.units) > 0:
            sketch.say(f"norm distance(v) = {norm}(v / {text(sketch.units)})")
            norm, unit = "distance", 1
        options = f"radius = {text(self.radius * unit)}, norm = {norm}, order = {order}"
        options += ", support = U" if support else ""
        options += f", label_cost = {text(label_cost * unit)}" if label_cost else ""
        sketch.say(f"ambiguity {name} = wasserstein({options})")

    def mean_of_pieces(self, slopes, intercepts):
        sample, piece = np.indices((len(self.points), slopes.shape[0])).reshape(2, -1)
        return self.mean_of_rows(sample, slopes[piece], intercepts[piece], np.zeros(len(sample)))

    def mean_of_rows(self, sample, slopes, intercepts, start):
        """Each row is an affine piece that a sample can reach, after covering `start` to flip its label."""
        if self.support:
            held = cp.Variable(slopes.shape)
            intercepts, slopes = intercepts + self.support.highest(held, self.rows), slopes - held
        values = intercepts + cp.sum(cp.multiply(slopes, self.points[sample]), axis=1)
        tops, price, steepness = cp.Variable(len(self.points)), cp.Variable(), cp.Variable(len(sample))
        self.rows.append(cp.norm(slopes, self.dual, axis=1) <= steepness)
        if self.order == 1:
            self.rows += [steepness <= price, values - price * start <= tops[sample]]
            return price * self.radius + self.weights @ tops
        if self.order == 2:
            # In units of the radius, the gain is steepness^2 / (4 price).
            gain = cp.Variable(len(sample))
            self.rows.append(cp.SOC(price + gain, cp.vstack([self.radius * steepness, price - gain])))
            self.rows.append(values + gain - cp.multiply(start, steepness) <= tops[sample])
            return price + self.weights @ tops
        reached = np.flatnonzero(start <= self.radius)
        self.rows.append((values + cp.multiply(self.radius - start, steepness) - tops[sample])[reached] <= 0)
        return self.weights @ tops


class Mixture:
    """A ball around each group, whose shares can shift."""

    worst = "worst(P) "

    def __init__(self, sketch, points, weights, support):
        self.groups, self.shift = np.arange(len(points)) % sketch.count(2, 3), sketch.uniform(0, 0.5)
        sketch.table(points, weights, g=self.groups)
        self.ball = Wasserstein(sketch, points, weights, sketch.pick(1, 1, 2, np.inf), support, name="Near")
        sketch.say(f"ambiguity P = groups(t[g], within = Near, shares = tv({text(self.shift)}))")

    def mean_of_pieces(self, slopes, intercepts):
        shares, values, level = np.bincount(self.groups, self.ball.weights), [], cp.Variable()
        for group, share in enumerate(shares):
            own, rows = copy.copy(self.ball), self.groups == group
            own.points, own.weights = own.points[rows], own.weights[rows] / share
            values.append(own.mean_of_pieces(slopes, intercepts))
        values = cp.hstack(values)
        return self.shift * (cp.max(values) - level) + shares @ cp.maximum(values, level)


class Moments:
    worst = "worst(P) "

    def __init__(self, sketch, points, weights, support):
        sketch.table(points, weights)
        self.rows, self.centre = sketch.reference.rows, weights @ points
        self.support = support and supports.around(sketch, points, support)
        deviations, options = points - self.centre, ["support = U"] if support else []
        self.covariance, self.deviation = deviations.T * weights @ deviations, None
        if sketch.sometimes(0.35):
            self.deviation = weights @ np.abs(deviations) + 0.05
            bound = f"E[abs(z - {text(self.centre)})] <= {text(self.deviation)}"
            options += ["covariance = any", f"bounds = [{bound}]"]
        sketch.say(f"ambiguity P = moments({', '.join(options)})")

    def mean_of_pieces(self, slopes, intercepts):
        """The least mean of a function above every piece: a quadratic, or a sum of absolute values."""
        count, width = slopes.shape
        if self.support:
            held = cp.Variable(slopes.shape)
            intercepts, slopes = intercepts + self.support.highest(held, self.rows), slopes - held
        level, tilt = cp.Variable(), cp.Variable(width)
        room = level - intercepts - slopes @ self.centre
        if self.deviation is not None:
            self.rows.append(room >= 0)
            return level + self.deviation @ cp.max(cp.abs(slopes - cp.vstack([tilt] * count)), axis=0)
        curvature = cp.Variable((width, width), symmetric=True)
        for k in range(count):
            corner = cp.Variable((width + 1, width + 1), PSD=True)
            self.rows += [
                corner[1:, 1:] == curvature,
                2 * corner[0, 1:] == tilt - slopes[k],
                corner[0, 0] <= room[k],
            ]
        return level + cp.trace(self.covariance @ curvature)


class Marginals:
    """Known marginals, independent or not, with every joint outcome listed."""

    worst = "worst(P) "

    def __init__(self, sketch, kind, points):
        self.rows, self.kind = sketch.reference.rows, kind
        values = points[:3].T
        if sketch.sometimes(0.5):
            self.chances = np.tile(sketch.weights(3), (len(values), 1))
            sketch.table(values.T, self.chances[0])
        else:
            self.chances = np.array([sketch.weights(3) for _ in values])
            restore = sketch.disguise(len(values))
            shown = (values.T * sketch.units + sketch.offsets).T
            sketch.say(f"random z_ ~ discrete({text(shown)}, {text(self.chances)})", restore)
        sketch.say(f"ambiguity P = {kind}()")
        self.outcomes = np.array(list(itertools.product(range(3), repeat=len(values))))
        self.points = np.take_along_axis(values.T, self.outcomes, axis=0)

    def mean_of_pieces(self, slopes, intercepts):
        losses = _on_points(self.points, slopes, intercepts)
        if self.kind == "independent":
            return np.take_along_axis(self.chances.T, self.outcomes, axis=0).prod(axis=1) @ losses
        shares = cp.Variable(self.chances.size)
        self.rows.append(np.eye(3)[self.outcomes].reshape(len(self.outcomes), -1) @ shares >= losses)
        return self.chances.ravel() @ shares


class Bare:
    worst = "worst(U) "

    def __init__(self, sketch, points):
        self.rows, kind = sketch.reference.rows, sketch.pick(*supports.AROUND_SAMPLES, *supports.LIFTED)
        sketch.say(f"random z_[{points.shape[1]}]", sketch.disguise(points.shape[1]))
        if kind in supports.LIFTED:
            self.support = supports.lifted(sketch, points[0], kind)
        else:
            self.support = supports.around(sketch, points, kind)

    def mean_of_pieces(self, slopes, intercepts):
        return cp.max(intercepts + self.support.highest(slopes, self.rows))


def _on_points(points, slopes, intercepts):
    return cp.max(points @ slopes.T + cp.outer(np.ones(len(points)), intercepts), axis=1)
