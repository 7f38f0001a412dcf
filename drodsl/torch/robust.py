"""The worst mean of a batch's losses, over a set that shifts weight."""

from __future__ import annotations

from functools import cached_property

import numpy as np
import torch

from drodsl.api.weights import Weigher, weigher
from drodsl.base.arrays import Floats, finite_vector
from drodsl.base.diagnostics import error
from drodsl.torch.tensors import UNREDUCED, column, numbers, weighted

# The rows of the running state, which has a column for each group so far, in the order of their numbers.
_NUMBER, _WEIGHT, _LOSS, _EVIDENCE, _ROWS, _PRESENT, _BATCHES = range(7)


class RobustLoss(torch.nn.Module):
    """The worst mean of a batch's losses, in place of their plain mean. Its gradient is the worst weights.

    A batch holds too few rows of a rare group to tell whether it is the worst. So in training mode the
    groups' weights are a running mean.

    Args:
        ambiguity: The set, as for :func:`drodsl.worst_weights`.
        memory: About how many batches that mean follows. With 0, each batch stands alone.
    """

    def __init__(self, ambiguity: str, memory: int = 100) -> None:
        super().__init__()
        if not isinstance(memory, int | np.integer) or memory < 0:
            raise error("argument", f"`memory` must be a number of batches, not {memory!r}")
        self.ambiguity, self.memory = ambiguity, memory
        self._of_groups = weigher(ambiguity, True)
        self._state: Floats = np.zeros((_BATCHES + 1, 0))

    @cached_property
    def _of_rows(self) -> Weigher:
        return weigher(self.ambiguity, False)

    def extra_repr(self) -> str:
        return repr(self.ambiguity)

    # Not a buffer, since it grows with the groups, and `half()` must not round it.
    def get_extra_state(self) -> torch.Tensor:
        return torch.tensor(self._state)

    def set_extra_state(self, state: torch.Tensor) -> None:
        self._state = numbers(state).copy()

    @property
    def group_weights(self) -> dict[int, float]:
        """The running weight of each group that training has seen."""
        return dict(zip(map(int, self._state[_NUMBER]), self._state[_WEIGHT].tolist(), strict=True))

    def forward(self, losses: torch.Tensor, groups: torch.Tensor | None = None) -> torch.Tensor:
        """`losses` and `groups` have the shape (n,) or (n, 1), and the groups are whole numbers."""
        losses = column(losses, "losses", help=UNREDUCED)
        values = finite_vector(numbers(losses), "losses")
        even = np.full(values.size, 1 / values.size)
        if groups is None:
            return weighted(losses, self._of_rows(values, even, None))
        members = finite_vector(numbers(column(groups, "groups")), "groups")
        if members.size != values.size:
            raise error("argument", f"there are {members.size} groups' numbers for {values.size} losses")
        names = np.unique(members)
        if (names % 1).any() or np.abs(names).max() >= 2**53:
            raise error("argument", "the groups must be whole numbers, below 2^53 in size")
        codes = names.searchsorted(members)
        if not (self.training and self.memory):
            return weighted(losses, self._of_groups(values, even, codes))
        inner, means, sizes = self._of_groups.parts(values, even, codes)
        shares, offset = self._advance(names, means, sizes * values.size)
        return weighted(losses, inner * shares[codes], offset)

    def _advance(self, names: Floats, means: Floats, counts: Floats) -> tuple[Floats, float]:
        """Takes in a batch's groups. Its value is their means times the first result, plus the second.

        This is a stochastic Frank-Wolfe step: the weights move towards the worst ones for the running losses,
        and so stay in the set.
        """
        known = self._state[_NUMBER]
        if new := set(names.tolist()).difference(known.tolist()):
            state = np.pad(self._state, ((0, 0), (0, len(new))))
            state[_NUMBER, known.size :], state[_BATCHES] = list(new), state[_BATCHES, 0]
            self._state = state[:, state[_NUMBER].argsort()]
        number, weight, loss, evidence, rows, present, batches = self._state
        at = number.searchsorted(names)
        batches += 1
        present[at] += 1
        rows[at] += counts
        # The losses forget faster than the weights, which would otherwise overshoot. Each row counts alike.
        evidence *= 1 - self.memory**-0.5
        evidence[at] += counts
        loss[at] += counts / evidence[at] * (means - loss[at])
        weight += (self._of_groups.shares(loss, rows / rows.sum()) - weight) / min(batches[0], self.memory)
        # A group counts for the batches that lack it too, which leaves the gradient unbiased.
        # Its running loss stands in for it there, and is taken back here.
        shares = weight[at] * (batches[0] / present[at])
        stand_in = weight.copy()
        stand_in[at] -= shares
        return shares, float(stand_in @ loss)
