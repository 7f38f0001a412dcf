"""Every kind of support, as items of text and as its support function."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np

from .sketch import text

NORMS = {"l1": 1, "l2": 2, "linf": np.inf}
DUALS = {"l1": np.inf, "l2": 2, "linf": 1}
AROUND_SAMPLES = ("box", "box", "one-sided", "budget", "capped box", "polytope", "ball", "ellipsoid")
LIFTED = ("deviations", "convex hull", "factor model", "single point")


@dataclass
class Support:
    """The points `origin + lift @ u` with `faces @ u <= limits` and `u` in `centre + axes @ ball`."""

    items: str
    faces: np.ndarray | None = None
    limits: np.ndarray | None = None
    ball: tuple | None = None  # centre, axes and the norm's name
    origin: np.ndarray | None = None
    lift: np.ndarray | None = None

    def highest(self, slopes, rows):
        """The largest value of each row of `slopes @ z`, by duality."""
        value = 0
        if self.lift is not None:
            value, slopes = slopes @ self.origin, slopes @ self.lift
        if self.faces is not None:
            prices = cp.Variable((slopes.shape[0], len(self.faces)), nonneg=True)
            value, slopes = value + prices @ self.limits, slopes - prices @ self.faces
        if self.ball is None:
            rows.append(slopes == 0)
            return value
        centre, axes, norm = self.ball
        return value + slopes @ centre + cp.norm(slopes @ axes, DUALS[norm], axis=1)


def around(sketch, points, kind):
    """Declares the support `U`, which holds these points and is close enough to bind."""
    width = points.shape[1]
    eye, centre = np.eye(width), np.round(points.mean(axis=0), 2)
    low = np.round(points.min(axis=0) - sketch.uniform(0.02, 0.6, width), 2)
    high = np.round(points.max(axis=0) + sketch.uniform(0.02, 0.6, width), 2)
    box = Support(f"{text(low)} <= z <= {text(high)}", np.r_[eye, -eye], np.r_[high, -low])

    def reach(values):
        return np.round(values.max(axis=0) + sketch.uniform(0.02, 0.4), 2)

    match kind:
        case "box":
            support = box
        case "one-sided":
            support = Support(f"z >= {text(low)}", -eye, -low)
        case "capped box":
            cap = reach(points.sum(axis=1))
            faces = np.r_[box.faces, np.ones((1, width))]
            support = Support(f"{box.items}; sum(z) <= {text(cap)}", faces, np.r_[box.limits, cap])
        case "budget":
            half = (high - low) / 2
            budget = reach(np.abs((points - centre) / half).sum(axis=1))
            items = f"{box.items}; l1((z - {text(centre)}) / {text(half)}) <= {text(budget)}"
            support = Support(items, box.faces, box.limits, (centre, budget * np.diag(half), "l1"))
        case "polytope":
            faces = np.r_[
                eye + 0.3 * sketch.normal(width, width), -np.ones((1, width)), sketch.normal(2, width)
            ]
            limits = reach(points @ faces.T)
            support = Support(f"{text(faces)} @ z <= {text(limits)}", faces, limits)
        case "ball":
            norm = sketch.pick("l2", "l2", "l1", "linf")
            radius = reach(np.linalg.norm(points - 1.1 * centre, NORMS[norm], axis=1))
            items = f"{norm}(z - 1.1 * {text(centre)}) <= {text(radius)}"
            support = Support(items, ball=(1.1 * centre, radius * eye, norm))
        case "ellipsoid":
            root = np.diag(sketch.uniform(0.5, 2, width)) + np.triu(0.4 * sketch.normal(width, width), 1)
            radius, gap = reach(np.linalg.norm((points - centre) @ root.T, axis=1)), f"(z - {text(centre)})"
            items = sketch.pick(
                f"{gap} @ {text(root.T @ root)} @ {gap} <= {text(radius)}^2",
                f"l2({text(root)} @ {gap}) <= {text(radius)}",
            )
            support = Support(items, ball=(centre, radius * np.linalg.inv(root), "l2"))
    if sketch.changes("far sides", 0.1) and kind in ("box", "capped box", "budget", "ball", "ellipsoid"):
        support.items += f"; sum(z) <= {text(10 ** sketch.uniform(4, 9))}"
    return _declared(sketch, support, kind)


def lifted(sketch, centre, kind):
    """Declares the support `U`, in which `z` is an affine function of further random values."""
    size = len(centre) if kind in ("deviations", "single point") else sketch.count(2, 4)
    eye, ones = np.eye(size), np.ones((1, size))
    sketch.say(f"random u[{size}]")
    match kind:
        case "deviations":
            spread, budget = sketch.uniform(0.05, 0.6, size), sketch.uniform(0.5, size)
            items = f"z == {text(centre)} + {text(spread)} * u; -1 <= u <= 1; l1(u) <= {text(budget)}"
            ball = (np.zeros(size), budget * eye, "l1")
            support = Support(items, np.r_[eye, -eye], np.ones(2 * size), ball, centre, np.diag(spread))
        case "single point":
            items = f"z == {text(centre)} + 0.6 * u; 0 <= u <= 1; sum(u) <= 0"
            support = Support(items, ball=(centre, 0 * eye, "l1"))
        case "convex hull":
            corners = centre[:, None] + 0.5 * sketch.normal(len(centre), size)
            items = f"z == {text(corners)} @ u; u >= 0; sum(u) == 1"
            limits = np.r_[np.zeros(size), 1, -1]
            support = Support(items, np.r_[-eye, ones, -ones], limits, None, 0 * centre, corners)
        case "factor model":
            loadings, norm = 0.4 * sketch.normal(len(centre), size), sketch.pick("linf", "l2")
            items = f"z == {text(centre)} + {text(loadings)} @ u; {norm}(u) <= 1"
            support = Support(items, ball=(np.zeros(size), eye, norm), origin=centre, lift=loadings)
    return _declared(sketch, support, kind)


def _declared(sketch, support, kind):
    sketch.tags.append(f"support: {kind}")
    sketch.say(f"support U {{ {support.items} }}")
    return support
