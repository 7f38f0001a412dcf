"""Formulas as plain text and as TeX."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Hashable, Iterable
from itertools import chain, count

from drodsl.base.phrases import printable
from drodsl.display.explain.tree import Node, Op, Symbol, is_op, symbols

BREAK = "\0"  # where a long line may be broken

_SMALL = "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi - pi rho varsigma sigma"
_SMALL += " tau upsilon varphi chi psi omega"  # in Unicode's order; TeX has no omicron
_OTHERS, _LIGATURES = "Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega ldots", "ss o O ae AE l L"
_COMMANDS = {chr(0x3B1 + k): name for k, name in enumerate(_SMALL.split()) if name != "-"}
_COMMANDS |= dict(zip("ΓΔΘΛΞΠΣΦΨΩ…", _OTHERS.split(), strict=True))
_GREEK = {name.removeprefix("var"): letter for letter, name in _COMMANDS.items() if letter.isalpha()}
_GREEK |= {"eps": "ε", "lam": "λ"}
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=.\"rHvc", strict=True)
)
_ESCAPES = {
    **{c: f"\\{c}" for c in "#$%&_{}"},
    **{c: rf"\texttt{{\char{ord(c)}}}" for c in '\\^~"<>|`'},
    **{c: f"{{{c}}}" for c in "[]-"},  # no optional argument, and no ligature
    **{c: rf"{{\{name}}}" for c, name in zip("ßøØæÆłŁ", _LIGATURES.split(), strict=True)},
    **{c: rf"\ensuremath{{\{name}}}" for c, name in _COMMANDS.items()},
}

# How tightly a form binds, how tightly each argument must, and then the form in text and in TeX.
# The last field of a form takes all the remaining arguments.
_OR, _AND, _RELATION, _SUM, _PRODUCT, _ATOM = range(6)
FORMS: dict[str, tuple[int, tuple[int, ...], str, str]] = {
    "or": (_OR, (_OR, _OR), "{} or {}", r"{} \text{{ or }} {}"),
    "and": (_AND, (_AND, _AND), "{} and {}", r"{} \text{{ and }} {}"),
    "not": (_AND, (_ATOM,), "not {}", r"\text{{not }} {}"),
    "listing": (_RELATION, (_AND,), "{}", "{}"),
    "such that": (_RELATION, (_RELATION, _RELATION), "{} : {}", "{} : {}"),
    "for all": (_RELATION, (_RELATION,), "for all {}", r"\text{{for all }} {}"),
    "beside": (_RELATION, (_RELATION, _RELATION), "{} {}", r"{} \; {}"),
    "!=": (_RELATION, (_RELATION, _SUM), "{} ≠ {}", r"{} \ne {}"),
    "not in": (_RELATION, (_SUM, _SUM), "{} ∉ {}", r"{} \notin {}"),
    "<=": (_RELATION, (_RELATION, _SUM), "{} \0≤ {}", "{} \0\\le {}"),
    ">=": (_RELATION, (_RELATION, _SUM), "{} \0≥ {}", "{} \0\\ge {}"),
    ">": (_RELATION, (_RELATION, _SUM), "{} \0> {}", "{} \0> {}"),
    "<": (_RELATION, (_RELATION, _SUM), "{} \0< {}", "{} \0< {}"),
    "=": (_RELATION, (_RELATION, _SUM), "{} = {}", "{} = {}"),
    "in": (_RELATION, (_SUM, _SUM), "{} ∈ {}", r"{} \in {}"),
    "up to": (_RELATION, (_SUM, _SUM), "{} = 0, …, {}", r"{} = 0, \ldots, {}"),
    "integer": (_RELATION, (_SUM,), "{} integer", r"{} \text{{ integer}}"),
    "semidefinite": (_RELATION, (_SUM,), "{} ⪰ 0", r"{} \succeq 0"),
    "minus": (_SUM, (_PRODUCT,), "-{}", "-{}"),
    "over": (_SUM, (_ATOM, _ATOM), "{}/{}", r"\frac{{{}}}{{{}}}"),
    "dot": (_PRODUCT, (_ATOM, _ATOM), "{}·{}", r"{} \cdot {}"),
    "matrix": (_PRODUCT, (_ATOM, _ATOM), "{} {}", r"{}\, {}"),
    "entrywise": (_PRODUCT, (_ATOM, _ATOM), "{} ∘ {}", r"{} \circ {}"),
    "kronecker": (_PRODUCT, (_ATOM, _ATOM), "{} ⊗ {}", r"{} \otimes {}"),
    "over samples": (_PRODUCT, (_RELATION, _PRODUCT), "Σ_{{{}}} {}", r"\sum_{{{}}} {}"),
    "sup": (_PRODUCT, (_RELATION, _PRODUCT), "sup_{{{}}} {}", r"\sup_{{{}}} {}"),
    "inf": (_PRODUCT, (_RELATION, _PRODUCT), "inf_{{{}}} {}", r"\inf_{{{}}} {}"),
    "least": (_PRODUCT, (_RELATION, _PRODUCT), "min_{{{}}} {}", r"\min_{{{}}} {}"),
    "each": (_PRODUCT, (_ATOM, _RELATION, _PRODUCT), "{}_{{{}}} {}", r"\mathop{{{}}}_{{{}}} {}"),
    "family": (_ATOM, (_RELATION, _RELATION), "({})_{{{}}}", "({})_{{{}}}"),
    "cases": (
        _ATOM,
        (_SUM, _OR, _SUM),
        "({} if {}, \0else {})",
        r"{{\begin{{cases}} {} & \text{{if }} {} \cr {} & \text{{otherwise}} \end{{cases}}}}",
    ),
    "member": (_ATOM, (_ATOM,), '"{}"', "{}"),
    "from to": (_ATOM, (_SUM, _SUM), "{{{}, …, {}}}", r"\lbrace {}, \ldots, {} \rbrace"),
    "conditions": (_ATOM, (_RELATION,), "{{{}}}", r"\lbrace {} \rbrace"),
    "power": (_PRODUCT, (_ATOM, _ATOM), "{}^{}", "{}^{{{}}}"),
    "transposed": (_ATOM, (_ATOM,), "{}ᵀ", r"{}^{{\top}}"),
    "abs": (_ATOM, (_SUM,), "|{}|", r"\lvert {} \rvert"),
    "norm": (_ATOM, (_SUM, _ATOM), "‖{}‖_{}", r"\lVert {} \rVert_{{{}}}"),
    "call": (_ATOM, (_ATOM, _RELATION), "{}({})", "{}({})"),
    "measure": (_ATOM, (_ATOM, _RELATION), "{}[{}]", "{}[{}]"),
    "holds": (_ATOM, (_RELATION,), "[{}]", "[{}]"),
    "list": (_ATOM, (_RELATION,), "[{}]", "[{}]"),
    "blocks": (
        _ATOM,
        (_SUM,) * 4,
        "[{}, {}; \0{}, {}]",
        r"{{\begin{{bmatrix}} {} & {} \cr {} & {} \end{{bmatrix}}}}",
    ),
    "joined": (_ATOM, (_SUM,), "({})", "({})"),
    "set": (_ATOM, (_RELATION,), "{{{}}}", r"\lbrace {} \rbrace"),
    "ones": (_ATOM, (_SUM,), "ones({})", r"\mathbf{{1}}_{{{}}}"),
    "range": (_SUM, (_SUM, _SUM), "{}:{}", "{}:{}"),
    "at": (_ATOM, (_ATOM, _SUM), "{}_{{{}}}", "{}_{{{}}}"),
}
# The forms that need brackets before they take another subscript or superscript.
_CLASHES = {"at": ("at", "norm", "ones", "family"), "power": ("transposed",), "transposed": ("transposed",)}
_SEPARATORS = {"at": ",", "listing": ", ", "conditions": "; \0"}
_OPEN_ENDED = ("over samples", "sup", "inf", "least", "each")


def tex_text(text: str) -> str:
    """The text as TeX in ASCII, for any engine. A character that standard fonts lack is shown by its code."""

    def escaped(c: str) -> str:
        base, *marks = list(unicodedata.normalize("NFD", c))
        if c in _ESCAPES or c.isascii():
            return _ESCAPES.get(c, c)
        if base.isascii() and len(marks) == 1 and marks[0] in _ACCENTS:
            return f"\\{_ACCENTS[marks[0]]}{{{base}}}"
        return f"{{[}}U+{ord(c):04X}{{]}}"

    return "".join(map(escaped, printable(text)))


def _names(found: list[Symbol]) -> dict[Hashable, str]:
    """The user's names first. No two symbols get the same."""
    names: dict[Hashable, str] = {symbol.key: symbol.letters for symbol in found if symbol.is_users}
    taken = set(names.values())
    for key, name in names.items():
        if name in _GREEK and _GREEK[name] not in taken:
            names[key] = _GREEK[name]
            taken.add(_GREEK[name])
    for symbol in sorted(found, key=lambda symbol: " " in symbol.letters.strip()):
        if symbol.key not in names:
            wished = symbol.letters.split()
            free = (x for x in chain(wished, (f"{wished[0]}{k}" for k in count(2))) if x not in taken)
            names[symbol.key] = next(free)
            taken.add(names[symbol.key])
    return names


class Notation:
    def __init__(self, formulas: Iterable[Node], tex: bool, browser: bool = False) -> None:
        """A browser's TeX takes any letter, and few of the commands for text."""
        self._names, self._tex, self._browser = _names(list(symbols(formulas))), tex, browser

    def __call__(self, node: Node, least: int = _RELATION) -> str:
        strength, text = self._written(node)
        return text if strength >= least else f"({text})"

    def word(self, text: str, font: str = "text") -> str:
        if not self._tex:
            return printable(text)
        if not text:
            return ""
        if text == "*":
            return r"\ast"
        if not self._browser:
            return rf"\{font}{{{tex_text(text)}}}"
        parts = re.sub(r"[^\w .,:=\"'…-]", "?", text).split("_")
        return r"\underline{\enspace}".join(rf"\{font}{{{part}}}" for part in parts)

    def _written(self, node: Node) -> tuple[int, str]:
        if isinstance(node, Op):
            return self._form(node)
        if isinstance(node, str):
            return _ATOM, self.word(node)
        if not isinstance(node, Symbol):
            return self._number(node)
        name = self._names[node.key]
        if self._tex and name in _COMMANDS:
            return _ATOM, f"\\{_COMMANDS[name]}"
        is_letter = len(name) == 1 and name.isascii() and name.isalpha()
        return _ATOM, name if is_letter else self.word(name, "textit")

    def _number(self, value: float) -> tuple[int, str]:
        text = str(int(value)) if abs(value) < 1e9 and value == int(value) else f"{value:.6g}"
        if math.isinf(value):
            text = text.replace("inf", r"\infty" if self._tex else "∞")
        elif self._tex and "e" in text:
            digits, exponent = text.split("e")
            return _PRODUCT if value > 0 else _SUM, rf"{digits} \times 10^{{{int(exponent)}}}"
        return _ATOM if value >= 0 else _SUM, text

    def _form(self, node: Op) -> tuple[int, str]:
        if node.name == "sum":
            first, *rest = node.args
            return _SUM, self(first, _SUM) + "".join(map(self._addend, rest))
        if node.name == "times":
            return _PRODUCT, self._product(node.args)
        strength, needs, text, tex = FORMS[node.name]
        if self._tex and node.name == "over":
            strength, needs = _PRODUCT, (_SUM, _SUM)
        last = len(needs) - 1
        fields = [self(arg, need) for arg, need in zip(node.args[:last], needs, strict=False)]
        fields.append(_SEPARATORS.get(node.name, ", \0").join(self(a, needs[-1]) for a in node.args[last:]))
        if any(is_op(node.args[0], name) for name in _CLASHES.get(node.name, ())):
            fields[0] = f"({fields[0]})"
        if node.name in ("at", "family", *_OPEN_ENDED):  # a subscript stays on one line
            under = -2 if node.name in _OPEN_ENDED else -1
            fields[under] = fields[under].replace(BREAK, "")
        if node.name == "up to" and node.args[1] == 1:
            text = tex = "{} = 0, {}"
        if node.name == "at" and not self._tex and len(fields[1]) == 1:
            text = "{}_{}"
        return strength, (tex if self._tex else text).format(*fields)

    def _addend(self, node: Node) -> str:
        if isinstance(node, Op) and node.name == "minus":
            return f" \0- {self._factor(node.args[0], True)}"
        return f" \0+ {self(node, _SUM if is_op(node, 'over') else _PRODUCT)}"

    def _factor(self, node: Node, is_last: bool) -> str:
        is_open = isinstance(node, Op) and node.name in _OPEN_ENDED
        return self(node, _ATOM if is_open and not is_last else _PRODUCT)

    def _product(self, factors: tuple[Node, ...]) -> str:
        ordered = sorted(factors, key=lambda factor: not isinstance(factor, float))
        text = ""
        for k, factor in enumerate(ordered):
            written = self._factor(factor, k == len(ordered) - 1)
            if k and (written[0].isdigit() or written.startswith(r"\frac")):
                text += r" \times " if self._tex else " \N{MULTIPLICATION SIGN} "
            elif k:
                is_beside_a_word = r"\textit" in text.rpartition(" ")[2] + written[:7]
                text += " " if not self._tex else r"\; " if is_beside_a_word else r"\, "
            text += written
        return text
