"""The settings to try, and what each param does."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from drodsl.base import limits
from drodsl.base.arrays import Floats, dense
from drodsl.base.diagnostics import DroError, error
from drodsl.compile.set_registry import kind_of
from drodsl.data.instance import Instance
from drodsl.data.samples import Samples
from drodsl.ir import expressions as ex
from drodsl.ir.model import Model
from drodsl.ir.rewrite import optimised, worst_cases
from drodsl.ir.set_options import MomentMatching, Wasserstein
from drodsl.ir.sets import Norm
from drodsl.verify.norms import column_prices, norm_of
from drodsl.verify.statistics import SetEvaluator

Entry: TypeAlias = float | tuple[Any, ...]  # a vector or a matrix is nested tuples
Setting: TypeAlias = dict[str, Entry]
Checking: TypeAlias = Callable[[Mapping[str, object]], Model]  # the model with these params changed

_TRUSTING = {"radius": 0.0, "share": 1.0}  # the values at which a set holds the samples alone
_RANGE = re.compile(r"([^:\[\]]+):([^:\[\]]+)(?::([^:\[\]]+))?")
_RANGE_POINTS, _DECADES, _MOST_RADII, _SCALE_CELLS = 10, 4, 18, 2_000_000


@dataclass(frozen=True)
class Role:
    """An option of a set that is a multiple of a param."""

    option: str
    factor: float
    risk: ex.Risk
    owner: str  # the risk's set, or one among its options

    @property
    def trusting(self) -> float | None:
        return _TRUSTING[self.option] / self.factor if self.option in _TRUSTING else None


def roles_of(checked: Checking) -> dict[str, Role]:
    """Finds the roles by trying two values, so that `radius = eps / sqrt(n)` counts too."""

    def options(name: str, value: float) -> dict[tuple[str, str], tuple[float, ex.Risk]]:
        try:
            risks = worst_cases(optimised(checked({name: value})))
        except DroError:
            return {}
        return {
            (each.name, option): (each.options[option], risk)
            for risk in risks[::-1]
            if risk.ambiguity is not None
            for each in (risk.ambiguity, *risk.ambiguity.parts)
            for option in ("radius", "share", "label_cost")
            if isinstance(each.options.get(option), float)
        }

    roles: dict[str, Role] = {}
    for name, default in checked({}).params.items():
        if default is not None and default.ndim == 0:
            small, large = options(name, 0.25), options(name, 0.5)
            for key, (value, risk) in large.items():
                if key in small and 0 < value < math.inf and math.isclose(value, 2 * small[key][0]):
                    roles.setdefault(name, Role(key[1], 2 * value, risk, key[0]))
    # Of two params whose product is the radius, the first is enough to move it.
    first = {(role.risk.span.start, role.owner, role.option): name for name, role in reversed(roles.items())}
    return {name: role for name, role in roles.items() if name in first.values()}


def values_of(
    grid: Mapping[str, object], checked: Checking, roles: Mapping[str, Role], train: Mapping[str, Samples]
) -> dict[str, list[Entry]]:
    """The values to try for each param. `train` gives the scale of the ranges that are left to us."""
    given = {name: _values(name, spec, checked) for name, spec in grid.items() if not is_auto(spec)}
    for name in sorted(
        grid.keys() - given.keys(), key=lambda name: name in roles and roles[name].option == "radius"
    ):
        if name not in roles:
            message = f"`{name}` is not a set's radius, share or label cost, so it has no default range"
            raise error(
                "grid", message, help=f"list values, as in {name}=1,2,5, or a range, as in {name}=0.01:10"
            )
        costs = {key: max(values) for key, values in given.items() if key in roles and key != name}
        given[name] = _default_range(roles[name], checked(costs), train)
    return {name: given[name] for name in grid}


def settings_of(values: Mapping[str, Sequence[Entry]]) -> list[Setting]:
    """Every combination."""
    if (count := math.prod(map(len, values.values()))) > limits.TUNING_SOLVES:
        raise too_many(count)
    return [dict(zip(values, each, strict=True)) for each in itertools.product(*values.values())]


def radii_around(radius: float, tried: Sequence[float]) -> list[float]:
    """The round numbers between its neighbours that are left. Where it has none, a decade beyond it."""
    step, steps = _step(radius), [_step(each) for each in tried if each > 0]
    first = max((k + 1 for k in steps if k < step), default=step - 3)
    last = min((k - 1 for k in steps if k > step), default=step + 3)
    return [_round_number(k) for k in range(first, last + 1) if k != step]


def too_many(count: int) -> DroError:
    message = f"the grid needs {count:,} solves or more, and the limit is {limits.TUNING_SOLVES:,}"
    return error("limit", message, help="use fewer values or folds")


def baselines_of(settings: Iterable[Setting], roles: Mapping[str, Role]) -> list[Setting]:
    """The settings with every set shrunk to the samples, where the label cost has no effect."""
    plain = {name: role.trusting for name, role in roles.items() if role.trusting is not None}
    found: dict[tuple[Entry, ...], Setting] = {}
    for setting in settings if plain else ():
        others = tuple(value for name, value in setting.items() if name not in roles)
        found.setdefault(others, {**setting, **plain})
    return list(found.values())


def entry(value: Floats) -> Entry:
    return float(value) if value.ndim == 0 else tuple(map(entry, value))


def is_auto(spec: object) -> bool:
    return spec is None or (isinstance(spec, str) and spec.strip() == "auto")


def _values(name: str, spec: object, checked: Checking) -> list[Entry]:
    def constant(value: object) -> Floats:
        return np.asarray(checked({name: value}).params[name])

    if isinstance(spec, str) and (parts := _RANGE.fullmatch(spec)):
        return _log_range(name, *parts.groups())
    rank = np.asarray(checked({}).params[name]).ndim
    if isinstance(spec, str):
        text = spec.strip()
        if rank == 0 and text.startswith("[") and text.endswith("]"):
            text = text[1:-1]
        spec = [item for item in _items(text) if item.strip()]
    is_single = isinstance(spec, np.ndarray) and spec.ndim == 0
    items = list(spec) if isinstance(spec, Iterable) and not is_single else [spec]
    if not items:
        raise error("grid", f"the grid has no values for `{name}`")
    if len(items) > limits.TUNING_SOLVES:
        raise too_many(len(items))
    return list(dict.fromkeys(entry(constant(item)) for item in items))


def _items(text: str) -> list[str]:
    """Splits the text at the commas outside brackets."""
    depths = itertools.accumulate((c in "([") - (c in ")]") for c in text)
    return "".join(
        "\0" if c == "," and not depth else c for c, depth in zip(text, depths, strict=True)
    ).split("\0")


def _log_range(name: str, low: str, high: str, count: str | None) -> list[Entry]:
    try:
        ends, points = (float(low), float(high)), int(count or _RANGE_POINTS)
    except ValueError:
        ends, points = (0, 0), 0
    if not 0 < ends[0] < ends[1] < math.inf or points < 2:
        message = f"the range of `{name}` is not LOW:HIGH:COUNT, with 0 < LOW < HIGH and a COUNT of 2 or more"
        raise error("grid", message, help=f"its steps are equal in the logarithm, as in {name}=0.001:1:10")
    if points > limits.TUNING_SOLVES:
        raise too_many(points)
    return [float(f"{value:.12g}") for value in np.geomspace(*ends, points)]


def _default_range(role: Role, model: Model, train: Mapping[str, Samples]) -> list[Entry]:
    risk = next((r for r in worst_cases(optimised(model)) if r.span == role.risk.span), role.risk)
    assert risk.ambiguity is not None
    owner = next((each for each in risk.ambiguity.parts if each.name == role.owner), risk.ambiguity)
    owner = SetEvaluator(Instance(model, train))(owner)
    ball = Wasserstein.find(owner)
    if role.option == "share":
        return [share / role.factor for share in (1.0, 0.5, 0.2, 0.1, 0.05, 0.02)]
    normed = ball or MomentMatching.find(owner)  # a divergence has no units
    scale, finest = _spreads(train[risk.table], normed.norm) if normed and risk.table in train else (1.0, 1.0)
    cost = ball.label_cost if ball else math.inf
    if role.option == "label_cost":
        last = _step(10 * (scale or 1.0) / role.factor)
        return [*map(_round_number, range(last - 5, last, 2)), math.inf]
    last, erases = _step((scale or min(cost, 1.0)) / role.factor), kind_of(owner.kind).erases_labels
    # Past the radius at which the labels are erased, every setting gives the zero model.
    while ball and erases(replace(ball, radius=_round_number(last) * role.factor)):
        last -= 1
    # The widest column says where all is lost, and the narrowest where a radius starts to matter.
    narrower = math.log10(_round_number(last) * role.factor / finest) if finest else 0
    count = 3 * (_DECADES + max(math.floor(narrower), 0))
    steps = range(last - count + 1, last + 1, math.ceil(count / _MOST_RADII))
    return [0.0, *map(_round_number, steps)]


def _round_number(step: int) -> float:
    """A member of the series 1, 2, 5, 10, ..., which has three steps to a decade."""
    return float(f"{(1, 2, 5)[step % 3]}e{step // 3}")


def _step(value: float) -> int:
    """The place in that series of the largest round number up to the value."""
    start = 3 * math.floor(math.log10(value))
    return max(k for k in range(start - 3, start + 4) if _round_number(k) <= value)


def _spreads(samples: Samples, norm: Norm) -> tuple[float, float]:
    """The cost of moving every sample to the mean, and the least such cost of one column that varies."""
    step = math.ceil(samples.count / max(_SCALE_CELLS // max(samples.random.shape[1], 1), 16))
    rows = np.flatnonzero(samples.weights)[::step]
    values, weights = dense(samples.random[rows]), samples.weights[rows] / samples.weights[rows].sum()
    values = values - values[0]  # so that constant columns give exactly 0
    values -= weights @ values
    costs = weights @ np.abs(values) * column_prices(norm)
    return float(weights @ norm_of(norm, values.T)), float(min(costs[costs > 0], default=0))
