"""Syntax tree to typed model: names, shapes, signs and curvature."""

from drodsl.language.check.checker import check, require_params, table_specs

__all__ = ["check", "require_params", "table_specs"]
