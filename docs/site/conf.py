"""Sphinx's settings for the manual. scripts/docs builds it."""

import re
from importlib import metadata

from docutils import nodes
from math_core import LatexError, LatexToMathML
from sphinx.ext import napoleon
from sphinx.util import logging
from sphinx.util.inspect import signature, stringify_signature

project = "drodsl"
release = metadata.version(project)
extensions = ["myst_parser", "sphinx.ext.autodoc"]

myst_enable_extensions = ["dollarmath"]
myst_dmath_allow_space = False  # as on a git host, so that two prices in a sentence are no formula
myst_heading_anchors = 4
smartquotes_action = "D"  # dashes only, since docstrings quote strings of Python
highlight_language = "text"

default_role = "literal"  # docstrings mark code as Markdown does
autodoc_member_order = "bysource"
autodoc_mock_imports = ["torch"]  # which is a download of several GB
autodoc_preserve_defaults = True
autodoc_typehints = "none"
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"drodsl {release}"
html_static_path = ["style.css"]
html_css_files = ["style.css"]
html_copy_source = False
html_show_copyright = False
html_math_renderer = "mathml"


def write_formula(translator, node):
    """Writes MathML, which browsers draw themselves. The site thus loads nothing from elsewhere."""
    converter, is_block = LatexToMathML(fancy_error=False), isinstance(node, nodes.math_block)
    try:
        formula = converter.convert_with_local_state(node.astext(), displaystyle=is_block)
    except LatexError as fault:
        logging.getLogger(__name__).warning("bad formula: %s", fault, location=node)
    else:
        translator.body.append(f'<div class="formula">{formula}</div>' if is_block else formula)
    raise nodes.SkipNode


def read_docstring(app, kind, name, documented, options, lines):
    """Reads the lists under `Args:` and `Attributes:`, and links to any page of the manual that is named."""
    if kind not in ("attribute", "property"):  # there Napoleon takes the words before a colon for a type
        style = napoleon.Config(napoleon_use_ivar=True, napoleon_use_param=False)
        lines[:] = napoleon.GoogleDocstring(lines, style).lines()
    lines[:] = [re.sub(r"\bdocs(/[\w/-]+)\.md", r":doc:`\1`", line) for line in lines]


def own_signature(app, kind, name, documented, *_):
    """The stand-in for `torch.nn.Module` would hide the arguments of its subclasses."""
    if kind == "class" and name.startswith("drodsl.torch."):
        own = signature(documented.__init__, bound_method=True)
        return stringify_signature(own, show_annotation=False), None
    return None


def setup(app):
    app.add_html_math_renderer("mathml", (write_formula, None), (write_formula, None))
    app.connect("autodoc-process-docstring", read_docstring)
    app.connect("autodoc-process-signature", own_signature)
