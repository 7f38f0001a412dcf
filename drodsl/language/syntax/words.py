"""Text to words, and words to statements."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import islice

from lark import Lark

from drodsl.base import limits
from drodsl.base.diagnostics import Diagnostic, Source, Span, error
from drodsl.language.syntax.tree import Word

SELECTIONS = ("random", "label", "given", "weight")
STATEMENTS = (
    *("param", "set", "data", *SELECTIONS, "var", "recourse", "predictor", "let", "loss", "metric", "norm"),
    *("support", "polytope", "ambiguity", "minimize", "maximize", "subject", "report"),
)
DIRECTIONS = ("worst", "highest", "lowest")
CLOSERS = {"(": ")", "[": "]", "{": "}"}


class Scanner:
    """The grammar's terminals as one pattern. Unlike Lark's lexer, it carries on past a stray character."""

    def __init__(self, grammar: Lark) -> None:
        patterns = {terminal.name: terminal.pattern for terminal in grammar.terminals}
        literals = {pattern.value: name for name, pattern in patterns.items() if pattern.type == "str"}
        self.keywords = {text: name for text, name in literals.items() if text.isalpha()}
        self._signs = {text: name for text, name in literals.items() if not text.isalpha()}
        groups = {name: p.to_regexp() for name, p in patterns.items() if p.type == "re"}
        blank = groups.pop("BLANK")
        groups["SIGN"] = "|".join(map(re.escape, sorted(self._signs, key=len, reverse=True)))
        groups["STRAY"] = "."
        groups["END"] = r"\Z"
        choices = "|".join(f"(?P<{name}>{pattern})" for name, pattern in groups.items())
        self._pattern = re.compile(f"(?:{blank})*+(?:{choices})")

    def scan(self, source: Source) -> list[Word]:
        matches = list(islice(self._pattern.finditer(source.text), limits.MODEL_WORDS + 2))
        if len(matches) > limits.MODEL_WORDS + 1:
            raise error(
                "limit",
                f"the model has more than {limits.MODEL_WORDS:,} words and signs",
                Span(source, matches[-2].end() - 1, matches[-2].end()),
                "the limit is passed here",
                "write repeated terms with vectors and matrices",
            )
        words = []
        for match in matches:
            kind = match.lastgroup or ""
            if kind == "END":
                break
            text, span = match[kind], Span(source, *match.span(kind))
            if kind == "SIGN":
                kind = self._signs[text]
            elif kind == "NAME" and not text.isascii():
                text = unicodedata.normalize("NFC", text)
            words.append(Word(span, kind, text))
        return words


def starts_statement(words: list[Word], at: int) -> bool:
    """Whether the line at `at` can only be a new statement, even inside brackets."""
    if at + 1 >= len(words) or words[at].text not in STATEMENTS:
        return False
    following = words[at + 1]
    if following.type == "NAME":
        return following.text not in ("in", "for", "if", "else", "and", "or", "not")
    starts_value = following.type in ("NUMBER", "ROW") or following.text in ("(", "[", "-")
    return words[at].text in ("minimize", "maximize") and starts_value


def _unclosed(opener: Word, found: str = "") -> Diagnostic:
    closer = CLOSERS[opener.text]
    help = f"add `{closer}`" + (f" before {found}" if found else "")
    return Diagnostic("syntax", f"this `{opener.text}` is never closed", opener.span, "opened here", help)


def statements(words: list[Word]) -> Iterator[list[Word] | Diagnostic]:
    """Each statement's words, or what is wrong with its brackets."""
    current: list[Word] = []
    opened: list[Word] = []
    is_broken = False  # the rest of the statement is skipped, so that one mistake is one error
    for at, word in enumerate(words):
        if is_broken:
            is_broken = word.text != "\n" or not starts_statement(words, at + 1)
            continue
        if word.text == "\n" or (word.text == ";" and not opened):
            if opened and starts_statement(words, at + 1):
                yield _unclosed(opened[-1], f"the `{words[at + 1].text}` on line {words[at + 1].span.line}")
                current, opened = [], []
            elif opened:
                current += [word] * (opened[-1].text == "{")
            elif current and (at + 1 == len(words) or words[at + 1].text != "{"):
                yield current
                current = []
            continue
        current.append(word)
        fault = None
        if word.text in CLOSERS:
            opened.append(word)
            if len(opened) > limits.NESTING:
                message = f"brackets are nested more than {limits.NESTING} levels deep"
                fault = Diagnostic("limit", message, word.span, "", "name the inner parts with `let`")
        elif word.text in (")", "]", "}"):
            if opened and CLOSERS[opened[-1].text] == word.text:
                opened.pop()
            elif opened and opened[-1].text != "{":
                fault = _unclosed(opened[-1], f"the `{word.text}` on line {word.span.line}")
            else:
                help = "remove it, or add the bracket that opens it"
                fault = Diagnostic("syntax", f"this `{word.text}` closes nothing", word.span, "", help)
        elif word.text in ('"', "'"):
            help = f"add {word.text} on the same line; to transpose, write `.T`"
            fault = Diagnostic("syntax", "this quotation mark is never closed", word.span, "", help)
        if fault:
            yield fault
            current, opened, is_broken = [], [], True
    if opened:
        yield _unclosed(opened[-1])
    elif current:
        yield current
