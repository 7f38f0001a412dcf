"""The sets that shift weight, for losses that any learner has computed."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
from numpy.typing import ArrayLike

from drodsl.ambiguity.reweighting import tail_weights
from drodsl.api.model import loads
from drodsl.api.set_text import set_text
from drodsl.base.arrays import Floats, Ints, finite_vector
from drodsl.base.diagnostics import error
from drodsl.compile.set_registry import kind_of
from drodsl.ir.rewrite import optimised, worst_cases
from drodsl.ir.set_options import Groups
from drodsl.ir.sets import Ambiguity

# From finite losses and positive weights that sum to 1, the worst weights.
Rule = Callable[[Floats, Floats], Floats]

_MODEL = 'data t = "t.csv"\nrandom x = t[x]\nvar w\nambiguity P = {}\nminimize worst(P) E[abs(x - w)]'


@dataclass(frozen=True)
class Weigher:
    """A set as mixtures of groups. A set of rows has each row as a group."""

    shares: Rule
    within: Rule | None = None  # without it, a group's rows keep their proportions

    def parts(self, losses: Floats, weights: Floats, codes: Ints) -> tuple[Floats, Floats, Floats]:
        """Each row's worst weight within its group, and each group's mean loss under those and its size.

        The groups are numbered from 0 without a gap, and every row has weight.
        """
        sizes = np.bincount(codes, weights).astype(float)
        inner = weights / sizes[codes]
        if self.within:
            order, ends = codes.argsort(kind="stable"), np.bincount(codes).cumsum()
            for rows in np.split(order, ends[:-1]):
                inner[rows] = self.within(losses[rows], inner[rows])
        return inner, np.bincount(codes, inner * losses).astype(float), sizes

    def __call__(self, losses: Floats, weights: Floats, codes: Ints | None) -> Floats:
        if codes is None:
            return self.shares(losses, weights)
        inner, values, sizes = self.parts(losses, weights, codes)
        return inner * self.shares(values, sizes)[codes]


def worst_weights(
    losses: ArrayLike, ambiguity: str, groups: ArrayLike | None = None, weights: ArrayLike | None = None
) -> Floats:
    """The weights in a set that give these losses their highest mean. They sum to 1.

    Args:
        losses: A finite number for each row.
        ambiguity: The set as a model would write it, such as "chi2(0.1)" or "groups(within = kl(0.1))".
        groups: Each row's group. A set other than `groups` then shifts weight among the groups.
        weights: The rows' own weights, equal by default. A row with none gets none.
    """
    weigh, values = weigher(ambiguity, groups is not None), finite_vector(losses, "losses")
    own = np.ones(values.size) if weights is None else finite_vector(weights, "weights")
    if own.size != values.size:
        raise error("argument", f"there are {own.size} weights for {values.size} losses")
    if own.min() < 0 or not own.any():
        raise error("argument", "no weight may be negative, and one must be positive")
    own = own / own.max()
    own /= own.sum()
    rows, found = np.flatnonzero(own), np.zeros(values.size)
    codes = None
    if groups is not None:
        codes = np.unique(group_codes(groups, values.size)[rows], return_inverse=True)[1]
    found[rows] = weigh(values[rows], own[rows], codes)
    return found


def weigher(ambiguity: str, has_groups: bool) -> Weigher:
    return _checked(set_text(ambiguity, "t[group]" if has_groups else None))


@lru_cache(maxsize=64)
def _checked(text: str) -> Weigher:
    """The set is checked as part of a small model, so it means and refuses what it would in any other."""
    (risk,) = worst_cases(optimised(loads(_MODEL.format(text), "ambiguity").ir))
    assert risk.ambiguity is not None
    if (mixture := Groups.find(risk.ambiguity)) is None:
        return Weigher(_rule(risk.ambiguity))
    shares = _rule(mixture.shares) if mixture.shares else _largest
    return Weigher(shares, _rule(mixture.within) if mixture.within else None)


def _rule(ambiguity: Ambiguity) -> Rule:
    if (rule := kind_of(ambiguity.kind).worst_weights) is None:
        message = f"the worst case of `{ambiguity.kind}` needs more than the rows' losses and weights"
        raise error("set", message, help="use `kl`, `chi2`, `tv`, `subpopulation`, or `groups` of those")
    if "confidence" in ambiguity.option_spans:
        raise error("option", "`confidence` needs a table of samples", help="give a `radius`")
    if not all(isinstance(ambiguity.options[name], float) for name in ambiguity.option_spans):
        raise error("option", f"without a table, the options of `{ambiguity.kind}` must be numbers")
    return partial(rule, ambiguity.typed)


def _largest(losses: Floats, weights: Floats) -> Floats:
    return tail_weights(losses, weights, 0)


def group_codes(groups: ArrayLike, count: int, sort: bool = False) -> Ints:
    """For each row the number of its group. With `sort`, it does not depend on the order of the rows."""
    import pandas as pd

    names = np.asarray(groups, dtype=None if isinstance(groups, np.ndarray) else object)
    if names.shape not in ((count,), (count, 1)):
        raise error("argument", f"the groups have the shape {names.shape}, and there are {count} rows")
    codes: Ints = pd.factorize(names.ravel(), sort=sort)[0]
    if codes.min() < 0:
        raise error("argument", f"row {codes.argmin()} has no group")
    return codes
