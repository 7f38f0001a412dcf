"""An interior-point method that eliminates the samples in batch. See docs/background/block-solver.md."""

from drodsl_solvers.block.solver import BlockSolver

__all__ = ["BlockSolver"]
