"""What to say of a word that the grammar does not expect."""

from collections.abc import Collection
from difflib import get_close_matches

from drodsl.base.diagnostics import Diagnostic, Span, suggest
from drodsl.language.syntax.index_hints import HEADER, for_indices
from drodsl.language.syntax.tree import Word
from drodsl.language.syntax.words import DIRECTIONS, SELECTIONS, STATEMENTS

FORMS = {
    "param": "param eps = 0.1",
    "data": 'data train = "file.csv"` or `data train = table("file.csv", skip = 2)',
    "set": 'set Plants = plants[plant]`, `set Weeks = 1..52` or `set Woods = ["oak", "pine"]',
    "random": "random x = train[a, b]",
    "label": "label y = train[c]",
    "given": "given g = train[c]",
    "weight": "weight p = train[c]",
    "var": "var w[3] >= 0 integer",
    "recourse": "recourse sold[3] >= 0",
    "predictor": "predictor guess of y",
    "let": "let score = w @ x + b",
    "loss": "loss f(z) = max(1 - z, 0)",
    "metric": "metric f1 = 2 * TP / (AP + PP)",
    "norm": "norm cost(u) = l1([1, 2] * u)",
    "support": "support X { 0 <= x <= 1; l2(x) <= 3 }",
    "polytope": "polytope X of x[3] { 0 <= x <= 1; sum(x) == 2 }",
    "ambiguity": "ambiguity P = wasserstein(radius = 0.1)",
    "minimize": "minimize worst(P) E[f(w @ x)]",
    "maximize": "maximize worst(P) E[w @ x]",
    "subject": "subject to { budget: sum(w) == 1; w >= 0 }",
    "report": "report risk = highest(P) E[f(w @ x)]",
}
_OTHER_WORDS = {"min": "minimize", "max": "maximize", "s": "subject", "st": "subject", "def": "loss"}
_OTHER_SIGNS = {
    "\N{LESS-THAN OR EQUAL TO}": "<=",
    "\N{GREATER-THAN OR EQUAL TO}": ">=",
    "\N{MINUS SIGN}": "-",
    "\N{EN DASH}": "-",
    "\N{MULTIPLICATION SIGN}": "*",
    "\N{MIDDLE DOT}": "*",
    "\N{LEFT DOUBLE QUOTATION MARK}": '"',
    "\N{RIGHT DOUBLE QUOTATION MARK}": '"',
    "\N{INFINITY}": "inf",
    "|": "abs(u)",
    "&": "and",
    "!": "not",
    "\N{ELEMENT OF}": "in",
    "\N{NOT EQUAL TO}": "!=",
    "\N{HORIZONTAL ELLIPSIS}": "..",
}
_OTHER_PAIRS = {"**": "^", "=<": "<=", "=>": ">=", "//": "#", "&&": "and", "||": "or", "<>": "!="}
_CONTINUING = "a line continues only inside `( )` or `[ ]`: put a long expression in parentheses"


def unexpected(words: list[Word], at: int, expected: Collection[str]) -> Diagnostic:
    """`at` is the word's position, or len(words) where the statement stops short."""
    first = words[0]
    form = f"it is written like `{FORMS[first.text]}`" if first.text in FORMS else ""
    if at == len(words) or words[at].text == "\n":
        last = words[at - 1]
        help = _CONTINUING if last.text in ("+", "-", "*", "/", "@", "^", "<=", ">=", "==", ":") else form
        help = for_indices(words, at, expected) or help
        if last.text == ")" and "LPAR" in expected:
            help = "say what it applies to, as in `worst(P) E[...]`"
        message = f"the line ends too early, after `{last.text[:40]}`"
        return Diagnostic("syntax", message, last.span, _wanted(expected), help or "complete the expression")
    word = words[at]
    for start in (word.span.start - 1, word.span.start) if "MINIMIZE" not in expected else ():
        span = Span(word.span.source, start, start + 2)
        if sign := _OTHER_PAIRS.get(span.text):
            return Diagnostic("syntax", f"unexpected `{span.text}`", span, "", f"write `{sign}`")
    if word.type == "STRAY":
        shown = f"`{word.text}`" if word.text.isprintable() else f"U+{ord(word.text):04X}"
        help = f"write `{_OTHER_SIGNS[word.text]}`" if word.text in _OTHER_SIGNS else "remove it"
        if word.text == "%":
            help = "write a share as a number, such as 0.95; a comment starts with `#`"
        elif "RSQB" in expected and "LPAR" not in expected and "PLUS" not in expected:
            help = 'put such a column\'s name in quotes, as in `t["price $"]`'
        elif word.text in "|\N{FOR ALL}" and (own := for_indices(words, at, expected)):
            help = own
        elif first.text == "data":
            help = form
        return Diagnostic("syntax", f"unexpected character {shown}", word.span, "", help)
    if "MINIMIZE" in expected:
        return _no_statement(words)
    help = for_indices(words, at, expected) or _likely_fix(words, at, expected) or form
    help = help or "give a number, a list such as `[1, 2]`, or `inf`"
    return Diagnostic("syntax", f"unexpected `{word.text[:40]}`", word.span, _wanted(expected), help)


def _no_statement(words: list[Word]) -> Diagnostic:
    word, texts = words[0], {word.text for word in words}
    if word.type != "NAME":
        help = _CONTINUING if word.text in "+-*@<=>==" else "start with a keyword, such as `param` or `var`"
        if word.text == "/":
            help = "a comment starts with `#`"
    elif len(words) > 1 and words[1].text == "=":
        help = f"write `param {word.text} = ...` for a constant, or `let {word.text} = ...`"
    elif word.text in _OTHER_WORDS or get_close_matches(word.text.casefold()[:40], STATEMENTS, n=1):
        help = suggest(_OTHER_WORDS.get(word.text, word.text), STATEMENTS).replace("subject", "subject to")
    elif word.text in ("for", "forall"):
        help = f"inside `subject to {{ ... }}`, {HEADER}"
    elif texts & {"<=", ">=", "=="}:
        help = "a constraint goes inside `subject to { ... }`"
    else:
        help = "start with a keyword, such as `param` or `var`"
    return Diagnostic("syntax", f"a statement cannot start with `{word.text[:40]}`", word.span, "", help)


def _likely_fix(words: list[Word], at: int, expected: Collection[str]) -> str:
    word, before, keyword = words[at], words[at - 1], words[0].text
    in_block = keyword in ("subject", "support") and at > 2
    if word.text == "(" and at > 3 and words[at - 3].text in DIRECTIONS:
        return f"declare the set with `ambiguity P = {before.text}(...)`, and give its name here"
    if before.text in DIRECTIONS and word.type == "NAME":
        return f"name the set, as in `{before.text}(P) E[...]`"
    if in_block and before.text == "\n" and word.text in ("*", "/", "@", "<=", ">=", "=="):
        return _CONTINUING
    if in_block and word.text == "=":
        return "write `==` for an equation, and `name:` before a constraint to name it"
    if in_block and word.text == ",":
        return "separate the items with `;` or a new line"
    if keyword in SELECTIONS and at > 5 and words[2].text == "=":
        return 'separate columns with commas, and quote a name with spaces or signs, as in `t["a b"]`'
    if keyword in ("var", "recourse") and word.type == "NAME" and "INTEGER" in expected:
        return suggest(word.text, ("integer", "binary"), "kinds of decision")
    if word.type in ("NAME", "NUMBER") and "STAR" in expected:
        if word.text in STATEMENTS:
            return "start a new line for each statement"
        if before.text == ")" and at > 3 and words[at - 3].text == "(":
            near = get_close_matches(words[at - 4].text[:40], DIRECTIONS, n=1)
            if near:
                return f"did you mean `{near[0]}`?"
        return "put an operator such as `*`, or a comma, before it"
    return ""


def _wanted(expected: Collection[str]) -> str:
    if "ROW" in expected:
        return "expected a value"
    if "STAR" in expected:
        return "expected an operator"
    known = {"NAME": "a name", "STRING": "text in quotes", "EQUAL": "`=`", "LBRACE": "`{`", "TO": "`to`"}
    known |= {"OF": "`of`", "RSQB": "`]`", "RPAR": "`)`"}
    wanted = [text for kind, text in known.items() if kind in expected]
    return "expected " + " or ".join(wanted) if wanted else ""
