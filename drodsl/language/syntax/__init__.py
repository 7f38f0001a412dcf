"""Text to syntax tree."""

from drodsl.language.syntax.parser import parse, parse_expression
from drodsl.language.syntax.tree import Tree

__all__ = ["Tree", "parse", "parse_expression"]
