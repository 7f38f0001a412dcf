"""Syntax tree to typed model: names, shapes, signs and curvature."""

from drodsl.language.check.checker import check, table_specs

__all__ = ["check", "table_specs"]
