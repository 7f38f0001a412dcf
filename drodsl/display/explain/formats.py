"""An explanation as text, Markdown or a LaTeX document."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate

from drodsl.base.phrases import printable
from drodsl.display.explain.document import Section
from drodsl.display.explain.notation import BREAK, Notation, tex_text
from drodsl.display.explain.tree import Line, Node, Sentence

_TEXT_WIDTH, _FORMULA_WIDTH, _ALIGNED_WIDTH, _TEX_WIDTH = 100, 84, 56, 62  # in characters
_PREAMBLE = r"""\documentclass{article}
\usepackage[a4paper,margin=2cm]{geometry}
\usepackage{amsmath}
\allowdisplaybreaks
\begin{document}
\raggedright"""
# GitHub reads a formula as Markdown first, which eats a backslash before a sign and takes `_` for
# emphasis and `](` for a link. These spellings come through unchanged, and mean the same to TeX.
_PAST_MARKDOWN = {"\\\\": r"\cr", r"\,": r"\mkern3mu", r"\;": r"\mkern5mu", "_": " _ ", "](": "] ("}


def _notation(sections: Sequence[Section], tex: bool, browser: bool = False) -> Notation:
    return Notation([formula for section in sections for formula in section.formulas], tex, browser)


def _sentence(parts: Sentence, formula: Callable[[Node], str], prose: Callable[[str], str]) -> str:
    return "".join(prose(part) if isinstance(part, str) else formula(part) for part in parts).replace(
        BREAK, ""
    )


def _wrapped(formula: str, width: int, tex: bool) -> list[str]:
    """A line ends where the fewest brackets are open, and never inside a group of TeX's."""

    def length(text: str) -> int:
        bare = re.sub(r"\\text\w*|\\,|[{}_^ ]", "", text) if tex else text
        return len(re.sub(r"\\[a-zA-Z]+", "x", bare) if tex else bare)

    def depth(text: str, opening: str = "([{", closing: str = ")]}") -> int:
        text = text.replace(r"\{", "").replace(r"\}", "")  # those of the user's own text
        return sum(map(text.count, opening)) - sum(map(text.count, closing))

    lines, pieces = [], formula.split(BREAK)
    while pieces:
        ends: list[tuple[int, str]] = []  # each way to end the line: the pieces that it takes, and its text
        for count, line in enumerate(accumulate(pieces), 1):
            if ends and length(line) > width:
                ends = [end for end in ends if length(end[1]) > width / 3] or ends[-1:]
                count, line = min(reversed(ends), key=lambda end: depth(end[1]))
                break
            if not (tex and depth(line, "{", "}")):
                ends.append((count, line))
        lines.append(line.rstrip())
        pieces = pieces[count:]
    return lines


def _text_lines(lines: Sequence[Line], write: Notation) -> Iterator[str]:
    bodies = [_wrapped(f",  {BREAK}".join(map(write, x.formulas)), _FORMULA_WIDTH, False) for x in lines]
    scopes = [", ".join(map(write, line.scope)).replace(BREAK, "") for line in lines]
    width = max((len(body[-1]) for body in bodies if len(body[-1]) <= _ALIGNED_WIDTH), default=0)
    for line, body, scope in zip(lines, bodies, scopes, strict=True):
        rows = [body[0], *(f"    {row}" for row in body[1:])]
        scope = scope.ljust(max((len(x) for x in scopes if len(x) <= _ALIGNED_WIDTH / 2), default=0))
        rows[-1] = f"{rows[-1]:{width}}   {scope}   {f'({printable(line.name)})' if line.name else ''}"
        yield from (f"  {'' if k else line.lead:12}{row}".rstrip() for k, row in enumerate(rows))


def _tex_lines(lines: Sequence[Line], write: Notation) -> str:
    rows = []
    for line in lines:
        scope = r",\ ".join(map(write, line.scope))
        is_long = len(scope) > _TEX_WIDTH  # and so gets a row of its own
        width = _TEX_WIDTH - 16 * bool(scope and not is_long)
        body = _wrapped(rf",\quad {BREAK}".join(map(write, line.formulas)), width, True)
        if is_long:
            body, scope = body + _wrapped(scope, width, True), ""
        lead = write.word(line.lead) + r"\quad " if line.lead else ""
        name = rf"\quad ({write.word(line.name)})" if line.name else ""
        body[-1] += rf" \qquad {scope.replace(BREAK, '')}" * bool(scope) + f" && {name}" * bool(name)
        rows += [f"{lead}& {body[0]}", *(rf"& \qquad {{}}{row}" for row in body[1:])]
    return " \\\\\n".join(rows)


def text(title: str, sections: Sequence[Section]) -> Iterator[str]:
    write = _notation(sections, tex=False)

    def filled(parts: Sentence, mark: str) -> str:
        said, indent = _sentence(parts, write, printable), " " * len(mark)
        return textwrap.fill(
            said,
            _TEXT_WIDTH,
            initial_indent=mark,
            subsequent_indent=indent,
            break_long_words=False,
            break_on_hyphens=False,
        )

    yield printable(title)
    for section in sections:
        yield section.title
        yield filled(section.opening, "  ")
        yield "\n".join(_text_lines(section.lines, write))
        yield "\n".join(filled(point, "  - ") for point in section.points)


def _markdown_text(prose: str) -> str:
    marked = re.sub(r"[\\`*_\[\]|~#!@]|:(?=\S)|(?<=www)\.", r"\\\g<0>", printable(prose))
    return marked.replace("&", "&amp;").replace("<", "&lt;").replace("$", "`$`")


def _markdown_tex(tex: str) -> str:
    return re.sub("|".join(map(re.escape, _PAST_MARKDOWN)), lambda found: _PAST_MARKDOWN[found[0]], tex)


def markdown(title: str, sections: Sequence[Section]) -> Iterator[str]:
    write = _notation(sections, tex=True, browser=True)

    def said(parts: Sentence) -> str:
        return _sentence(parts, lambda node: f"${_markdown_tex(write(node))}$", _markdown_text)

    yield f"# {_markdown_text(title)}"
    for section in sections:
        yield f"## {section.title}"
        yield said(section.opening)
        if section.lines:
            rows = _markdown_tex(_tex_lines(section.lines, write))
            yield f"$$\n\\begin{{aligned}}\n{rows}\n\\end{{aligned}}\n$$"
        yield "\n".join(f"- {said(point)}" for point in section.points)


def latex(title: str, sections: Sequence[Section]) -> Iterator[str]:
    write = _notation(sections, tex=True)

    def said(parts: Sentence) -> str:
        return _sentence(parts, lambda node: f"${write(node)}$", tex_text)

    yield _PREAMBLE
    yield rf"\section*{{{tex_text(title)}}}"
    for section in sections:
        yield rf"\subsection*{{{section.title}}}"
        yield said(section.opening)
        if section.lines:
            yield f"\\begin{{alignat*}}{{2}}\n{_tex_lines(section.lines, write)}\n\\end{{alignat*}}"
        if section.points:
            items = "".join(f"\\item {said(point)}\n" for point in section.points)
            yield f"\\begin{{itemize}}\\itemsep0pt\n{items}\\end{{itemize}}"
    yield r"\end{document}"


FORMATS = {"text": text, "markdown": markdown, "latex": latex}
