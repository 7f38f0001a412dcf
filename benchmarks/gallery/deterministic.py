"""The problems in which nothing is uncertain."""

import numpy as np
import rsome
from rsome import ro

from benchmarks.gallery.common import Params, conic, linear, numbers, semidefinite, table


def mean_variance(p: Params) -> float:
    gain, spread = numbers("shares").T
    model = ro.Model()
    w = model.dvar(gain.size)
    model.max(gain @ w - float(p["aversion"]) * rsome.sumsqr(spread * w))
    model.st(w >= 0, w.sum() == 1)
    return conic(model)


def sudoku(_: Params) -> float:
    """The checksum of the solution."""
    clues, counts = numbers("sudoku")[:, 1:], np.arange(1, 10)
    model = ro.Model()
    put = model.dvar((9, 9, 9), "B")
    model.min(put.sum())
    model.st(put.sum(axis=axis) == 1 for axis in range(3))
    model.st(put[a : a + 3, b : b + 3].sum(axis=0).sum(axis=0) == 1 for a in (0, 3, 6) for b in (0, 3, 6))
    model.st((put * (clues[:, :, None] == counts).astype(float)).sum() == np.isfinite(clues).sum())
    linear(model)
    return float(counts @ (put.get().round() @ counts) @ counts)


def power_flow(_: Params) -> float:
    buses, lines, units = table("buses"), table("grid_lines"), table("generators")

    def at(column: object) -> np.ndarray:
        return np.equal.outer(buses["bus"].to_numpy(), np.asarray(column)).astype(float)

    leaving = at(lines["origin"]) - at(lines["target"])
    least, most, fixed, slope, curve = numbers("generators").T
    model = ro.Model()
    power, angle = model.dvar(len(units)), model.dvar(len(buses))
    flow = (leaving / lines["reactance"].to_numpy()).T @ angle
    model.min(rsome.sumsqr(np.sqrt(curve) * power) + slope @ power + fixed.sum())
    model.st(at(units["bus"]) @ power - leaving @ flow == buses["load"].to_numpy())
    model.st(abs(flow) <= lines["rating"].to_numpy(), power >= least, power <= most, angle[0] == 0)
    return conic(model)


def unit_schedule(p: Params) -> float:
    least, most, fuel, idle, startup, min_up, ramp = numbers("units").T
    load = table("hourly_load").groupby("hour")["load"].mean().to_numpy()
    shape = (load.size, fuel.size)
    model = ro.Model()
    on, start, stop, power = *(model.dvar(shape, "B") for _ in range(3)), model.dvar(shape)
    model.min((idle * on + startup * start + fuel * power).sum())

    step = np.eye(load.size) - np.eye(load.size, k=-1)
    before = np.outer(np.eye(load.size)[0], p["initial"])
    model.st(start - stop == step @ on - np.sign(before), abs(step @ power - before) <= ramp)
    for unit in range(fuel.size):
        up, down = (np.tri(load.size) - np.tri(load.size, k=-int(h[unit])) for h in (min_up, p["min_down"]))
        model.st(up @ start[:, unit] <= on[:, unit], down @ stop[:, unit] <= 1 - on[:, unit])
    model.st(power >= least * on, power <= most * on, power.sum(axis=1) == load)
    return linear(model)


def largest_box(p: Params) -> float:
    model = ro.Model()
    w, d, h, front, side = (model.dvar() for _ in range(5))
    model.max(w + d + h)
    model.st(rsome.exp(w + h) <= front, rsome.exp(d + h) <= side, 2 * (front + side) <= p["wall"])
    model.st(rsome.exp(w + d) <= p["floor"])
    model.st(h - w >= np.log(0.7), h - w <= np.log(1.2), d - w >= np.log(1.3), d - w <= np.log(2.5))
    return conic(model)


def enclosing_ellipse(_: Params) -> float:
    model = ro.Model()
    shape, centre = model.dvar((2, 2)), model.dvar(2)
    model.max(rsome.logdet(shape))
    model.st(shape == shape.T)
    model.st(rsome.norm(shape @ place - centre) <= 1 for place in numbers("wells"))
    return semidefinite(model)
