"""Whether a decision uses only what it sees, judged by the declared sight and by plain numbers."""

from collections.abc import Mapping

import numpy as np

from drodsl.base.arrays import Floats, dense
from drodsl.base.tolerances import GAP
from drodsl.data.samples import Samples
from drodsl.ir import expressions as ex
from drodsl.ir.evaluate import Evaluator, Outcomes
from drodsl.ir.model import Variable
from drodsl.ir.policies import AffineRule

_PROBES = 8


def looks_ahead(decision: Variable, rule: AffineRule, width: int) -> bool:
    """Whether the rule uses what the decision does not see. The table has `width` random values."""
    if (sight := decision.sight) is None:
        return False
    seen = np.c_[sight.random, sight.given + np.array([[0], [width]])]
    columns = 1 + max(seen[1].max(initial=0), rule.pairs[1].max(initial=0))
    return not np.isin(rule.pairs[0] * columns + rule.pairs[1], seen[0] * columns + seen[1]).all()


def acts_alike(
    rule: AffineRule, checked: ex.Expr, decisions: Mapping[str, Floats], samples: Samples, moves: bool
) -> bool:
    """Whether the rule is the expression that was `checked`: on the samples and, if values move, off them.

    Both are affine, so if they differ anywhere they differ at almost every mixture of those outcomes.
    """
    generator, width = np.random.default_rng(0), samples.random.shape[1]
    mixtures = generator.exponential(size=(_PROBES, samples.count)) * (samples.weights > 0)
    mixtures /= mixtures.sum(axis=1, keepdims=True)
    probes = np.c_[mixtures @ dense(samples.random), mixtures @ dense(samples.given)]
    if moves:
        probes[:, :width] += (1 + np.abs(probes[:, :width])) * generator.normal(size=(_PROBES, width))
    evaluate = Evaluator(decisions, Outcomes(probes[:, :width], probes[:, width:]))
    values = rule.intercept.reshape(-1, 1) + np.zeros(_PROBES)
    np.add.at(values, rule.pairs[0], rule.coefficients[:, None] * probes.T[rule.pairs[1]])
    own, terms = (each(checked).reshape(len(values), -1) for each in (evaluate, evaluate.terms))
    return bool((np.abs(values - own) <= GAP * terms).all())
