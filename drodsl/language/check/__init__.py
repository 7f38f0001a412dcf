"""Syntax tree to typed model: names, shapes, signs and curvature."""

from drodsl.language.check.checker import check

__all__ = ["check"]
