"""Adversaries that move a network's inputs.

A network's worst case has no closed form, so they climb to a member of the set. Their value is that member's
mean loss, which bounds the worst case from below.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from drodsl.base.arrays import Floats, finite_vector
from drodsl.base.diagnostics import error
from drodsl.base.tolerances import EPSILON, FAINT
from drodsl.torch.tensors import UNREDUCED, column, numbers, weighted

# From inputs and their targets, one loss for each row. A row's loss must not depend on the other rows.
Loss = Callable[..., Tensor]

_REFILLS = 8  # how often the budget that a support cuts off is spent again
_NEWTON_STEPS = 50
_SETTLED = 1e-4  # a step that would add this share to the adversary's gain is lost in a batch's noise


class WassersteinLoss(torch.nn.Module):
    """The highest mean loss that a local search finds over moves of the inputs.

    Args:
        radius: The most for the root of the moves' mean squared norm, or at order inf for each one's norm.
        norm: "l2" or "linf", over all the entries of a row.
        order: 2 or inf.
        support: The least and the greatest value of an input, as numbers or tensors.
        steps: The most gradients in the inputs that the search takes.
    """

    def __init__(
        self,
        radius: float,
        norm: str = "l2",
        order: float = 2,
        support: tuple[float | Tensor, float | Tensor] | None = None,
        steps: int = 3,
    ) -> None:
        super().__init__()
        if not (isinstance(radius, int | float | np.number) and 0 <= radius < math.inf):
            raise error("argument", f"the radius must be finite and not negative, but it is {radius!r}")
        if norm not in ("l2", "linf"):
            raise error("argument", f'`norm` must be "l2" or "linf", but it is {norm!r}')
        if order not in (2, math.inf):
            help = "at order 1 the worst case sends a vanishing mass far away, where no local search finds it"
            raise error(
                "argument", f"`order` must be 2 or inf, but it is {order!r}", help=help * (order == 1)
            )
        if support is not None and not (isinstance(support, tuple | list) and len(support) == 2):
            raise error("argument", "`support` must be a pair: the least and the greatest value of an input")
        _require_count(steps, "steps")
        self.radius, self.norm, self.order, self.support, self.steps = radius, norm, order, support, steps

    def forward(self, loss: Loss, inputs: Tensor, *targets: Tensor) -> Tensor:
        """`loss(inputs, *targets)` gives one loss for each row. The targets stay as they are."""
        moves = self.moves(loss, inputs, *targets)
        return _losses(loss, inputs + moves, targets).mean()

    def moves(self, loss: Loss, inputs: Tensor, *targets: Tensor) -> Tensor:
        """What the adversary adds to the inputs.

        Each step heads for the best moves against the loss's tangent, by the method of Frank and Wolfe. A
        convex loss takes the whole step. If a step lowers the loss, half of it is tried next.
        """
        if not (isinstance(inputs, Tensor) and inputs.is_floating_point() and inputs.ndim and inputs.numel()):
            raise error("argument", "the inputs must be a tensor of floats, with at least one row")
        if not all(isinstance(each, Tensor) and each.shape[:1] == inputs.shape[:1] for each in targets):
            raise error("argument", "each target must be a tensor with a row for each input")
        # The climb needs gradients, even while a network is being evaluated.
        with torch.inference_mode(False), torch.enable_grad():
            start, *fixed = (each.clone() if each.is_inference() else each for each in (inputs, *targets))
            start = start.detach()
            room, best = self._room(start), torch.zeros_like(start).reshape(len(start), -1)
            trial, highest = best, start.new_tensor(-math.inf)
            for step in range(self.steps + (self.steps > 1) if self.radius else 0):
                point = (start + trial.view(start.shape)).requires_grad_(step < self.steps)
                losses = _losses(loss, point, tuple(fixed))
                # At order inf the rows share no budget, so each is judged alone.
                reached = losses.detach()[:, None] if self.order == math.inf else losses.detach().mean()
                rose = reached >= highest
                best, highest = torch.where(rose, trial, best), torch.where(rose, reached, highest)
                if step == self.steps:
                    return best.view(start.shape)
                aim = self._against(slopes := _slopes(losses, point), room)
                if step and rose.all() and (slopes * (aim - best)).sum() < _SETTLED * (slopes * aim).sum():
                    return best.view(start.shape)
                trial = torch.where(rose, aim, (best + trial) / 2) if step else aim
        return trial.view(start.shape)

    def _room(self, inputs: Tensor) -> tuple[Tensor, Tensor] | None:
        """How far down and up each entry can move."""
        if self.support is None:
            return None
        try:
            down, up = (
                torch.as_tensor(end, dtype=inputs.dtype).to(inputs).expand_as(inputs) for end in self.support
            )
        except (RuntimeError, TypeError):
            message = f"the support needs numbers, or tensors that fit the shape {tuple(inputs.shape)}"
            raise error("argument", message) from None
        if not ((down <= inputs) & (inputs <= up)).all():
            raise error("argument", "some inputs lie outside the support")
        return (down - inputs).reshape(len(inputs), -1), (up - inputs).reshape(len(inputs), -1)

    def _against(self, slopes: Tensor, room: tuple[Tensor, Tensor] | None) -> Tensor:
        """The moves within the budget that gain most at these slopes."""
        dtype, slopes = slopes.dtype, slopes.to(torch.promote_types(slopes.dtype, torch.float32))
        if room:
            gaps = torch.where(slopes > 0, room[1], -room[0])
            slopes = slopes * (gaps > 0)
        largest = slopes.abs().amax((0, 1) if self.order == 2 else 1, keepdim=True)
        slopes = slopes / largest.clamp(min=torch.finfo(slopes.dtype).tiny)  # so that no square underflows
        free = slopes if self.norm == "l2" else slopes.sign() * slopes.abs().sum(1, keepdim=True)
        scale = self._stretch(free)
        if not room:
            return (scale * free).to(dtype)
        if shares_budget := self.norm == "linf" and self.order == 2:
            # A longer move gains only in the entries that have yet to reach their wall.
            gaps, order = gaps.sort(1, descending=True)
            gains = slopes.abs().gather(1, order).cumsum(1)
        for _ in range(_REFILLS):
            moves = scale * free
            if shares_budget:
                moves = slopes.sign() * torch.minimum(gaps, scale * gains).amax(1, keepdim=True)
            moves = moves.clamp(*room)
            scale = (scale * self._stretch(moves)).clamp(max=self.radius / FAINT)
        return moves.to(dtype)

    def _stretch(self, moves: Tensor) -> Tensor:
        """The factor with which these moves would use the whole budget."""
        sizes = torch.linalg.vector_norm(moves, 2 if self.norm == "l2" else math.inf, 1, keepdim=True)
        used = sizes.square().mean().sqrt() if self.order == 2 else sizes
        return torch.where(used > 0, self.radius / used, 0)


class SinkhornLoss(torch.nn.Module):
    """The highest mean loss when each input x is replaced by a distribution Q(x) near a normal one.

    The limit is `2 noise^2 mean KL(Q(x), Normal(x, noise^2)) <= radius^2`. Shifting the normal by d uses
    `|d|^2` of that, so as the noise vanishes this is the Wasserstein ball of order 2.

    Args:
        radius: The size of the set.
        noise: The standard deviation of that normal distribution.
        draws: The value is an estimate from this many points a row, from PyTorch's random generator.
        steps: Those of the Wasserstein adversary, around whose moves the points are drawn.
    """

    def __init__(self, radius: float, noise: float, draws: int = 4, steps: int = 1) -> None:
        super().__init__()
        if not (isinstance(noise, int | float | np.number) and 0 < noise < math.inf):
            help = "without noise, use WassersteinLoss"
            raise error("argument", f"the noise must be finite and positive, but it is {noise!r}", help=help)
        _require_count(draws, "draws")
        if draws % 2:
            raise error("argument", f"`draws` must be even, since they come in opposite pairs, not {draws}")
        self.centres, self.noise, self.draws = WassersteinLoss(radius, steps=steps), noise, draws

    def forward(self, loss: Loss, inputs: Tensor, *targets: Tensor) -> Tensor:
        """`loss(inputs, *targets)` gives one loss for each row. The targets stay as they are.

        The points are drawn around the Wasserstein adversary's, where a linear loss has its worst case.
        """
        moves, count = self.centres.moves(loss, inputs, *targets), len(inputs)
        half = torch.randn(self.draws // 2, *inputs.shape, dtype=inputs.dtype, device=inputs.device)
        points = (inputs + moves + self.noise * torch.cat([half, -half])).flatten(0, 1)
        losses = _losses(loss, points, tuple(torch.cat([each] * self.draws) for each in targets))
        # The normal around x has the density exp(-across - |move / noise|^2 / 2) against that of the draws.
        across = numbers((half * moves).reshape(len(half), count, -1).sum(2)) / self.noise
        spare = self.centres.radius**2 - float(np.square(numbers(moves)).sum()) / count
        values = finite_vector(numbers(losses), "losses").reshape(self.draws, count)
        weights = _tilted(values, np.r_[-across, across], max(spare, 0) / (2 * self.noise**2))
        return weighted(losses, weights.ravel() / count)


def _tilted(losses: Floats, priors: Floats, spare: float) -> Floats:
    """For each column the weights q, of the highest mean loss with mean q @ (log(draws q) - priors) <= spare.

    They are exp(priors + losses / lambda) up to a factor. Even weights meet the bound, so some lambda does.
    """
    rises = losses - losses.mean(axis=0)
    if not (rises.any() and (spare or priors.any())):
        return np.full(losses.shape, 1 / len(losses))
    rises /= np.abs(rises).max()
    # Newton's method on -log(lambda), from where a linear loss has its root.
    at = math.log((np.vdot(priors, priors) + 2 * spare * priors.size) / np.vdot(rises, rises)) / 2
    low, high = at + math.log(EPSILON), at - math.log(EPSILON)
    for _ in range(_NEWTON_STEPS):
        logarithms = priors + (exponents := math.exp(at) * rises)
        logarithms -= logarithms.max(axis=0)
        weights: Floats = np.exp(logarithms)
        weights /= (totals := weights.sum(axis=0))
        excess = np.vdot(weights, logarithms - priors) - (np.log(totals / len(losses)) + spare).sum()
        slope = np.vdot(weights, (exponents - (weights * exponents).sum(axis=0)) ** 2)
        low, high = (at, high) if excess < 0 else (low, at)
        if abs(excess) <= _SETTLED * slope or high - low <= _SETTLED:
            break
        step = -excess / max(slope, abs(excess))
        at = at + step if low < at + step < high else (low + high) / 2
    return weights


def _losses(loss: Loss, inputs: Tensor, targets: tuple[Tensor, ...]) -> Tensor:
    losses = column(loss(inputs, *targets), "losses", help=UNREDUCED)
    if len(losses) != len(inputs):
        raise error("argument", f"there are {len(losses)} losses for {len(inputs)} rows", help=UNREDUCED)
    return losses


def _slopes(losses: Tensor, inputs: Tensor) -> Tensor:
    """The gradient of each row's loss in its input. The network's own gradients are left alone."""
    if losses.requires_grad:
        (slopes,) = torch.autograd.grad(losses.sum(), inputs, allow_unused=True)
        if slopes is not None:
            return slopes.reshape(len(inputs), -1)
    help = "compute it from the function's first argument, and do not detach it"
    raise error("argument", "the loss has no gradient in the inputs", help=help)


def _require_count(value: object, name: str) -> None:
    if not isinstance(value, int | np.integer) or value < 1:
        raise error("argument", f"`{name}` must be a whole number of at least 1, but it is {value!r}")
