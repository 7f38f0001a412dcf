"""Feeds each statement's words to the LALR parser."""

from functools import cache
from typing import Any, cast

from lark import Lark, UnexpectedToken

from drodsl.base import limits
from drodsl.base.collector import collector_paused
from drodsl.base.diagnostics import Diagnostic, DroError, Source, Span, error
from drodsl.base.resources import bundled
from drodsl.language.syntax.hints import unexpected
from drodsl.language.syntax.rules import Rules
from drodsl.language.syntax.tree import Node, Statement, Tree, Word
from drodsl.language.syntax.words import DIRECTIONS, Scanner, statements


@cache
def _grammar() -> tuple[Lark, Scanner]:
    grammar = Lark(
        (bundled("grammars") / "dro.lark").read_text(encoding="utf-8"),
        parser="lalr",
        lexer="basic",
        start=["statement", "expression"],
        keep_all_tokens=True,
        maybe_placeholders=False,
        transformer=Rules(),
    )
    return grammar, Scanner(grammar)


def scanner() -> Scanner:
    return _grammar()[1]


@collector_paused()
def parse(source: Source) -> Tree:
    parsed, faults = parse_what_parses(source)
    if faults:
        raise DroError(*faults)
    return parsed


def parse_what_parses(source: Source) -> tuple[Tree, tuple[Diagnostic, ...]]:
    """The sound statements, and what is wrong with the others."""
    source = _plain(source)
    parsed: list[Statement] = []
    faults: list[Diagnostic] = []
    for words in statements(scanner().scan(source)):
        if isinstance(words, Diagnostic):
            faults.append(words)
            words = []
        while words and len(faults) < limits.REPORTED_ERRORS:
            try:
                parsed.append(_feed(words, "statement"))
                break
            except _Stuck as stuck:
                faults.append(unexpected(words, stuck.at, stuck.expected))
                words = _later_items(words, stuck.at)
        if len(faults) >= limits.REPORTED_ERRORS:
            break
    return Tree(source, tuple(parsed)), tuple(faults)


def parse_expression(source: Source) -> Node:
    source = _plain(source)
    words = [word for word in scanner().scan(source) if word.text != "\n"]
    if not words:
        raise error("syntax", "the value is empty", Span(source, 0, 0), help="give a number, such as 0.1")
    try:
        return cast("Node", _feed(words, "expression"))
    except _Stuck as stuck:
        raise DroError(unexpected(words, stuck.at, stuck.expected)) from None


def _plain(source: Source) -> Source:
    if len(source.text) > limits.MODEL_CHARACTERS:
        raise error(
            "limit",
            f"{source.name} has {len(source.text):,} characters; the limit is {limits.MODEL_CHARACTERS:,}",
            Span(source, 0, 0),
            help="keep samples in a table, and pass a big matrix as a `param` from Python",
        )
    return Source(source.name, source.text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"))


class _Stuck(Exception):
    def __init__(self, at: int, expected: set[str]) -> None:
        self.at, self.expected = at, expected


def _feed(words: list[Word], start: str) -> Any:
    grammar, scanner = _grammar()
    parser: Any = grammar.parse_interactive(start=start)
    headers = _headers(words)
    for at, word in enumerate([*words, Word(words[-1].span, "$END", "")]):
        expected = parser.choices()
        if at in headers and "HEADER" in expected:
            word = Word(word.span, "HEADER", word.text)
        if (keyword := scanner.keywords.get(word.text)) and keyword in expected:
            following = words[at + 1].text if at + 1 < len(words) else ""
            if is_keyword(word.text, following):
                word = Word(word.span, keyword, word.text)
        try:
            result = parser.feed_token(word)  # in place of a Token, of which Lark reads only the type
        except UnexpectedToken:
            raise _Stuck(at, set(expected)) from None
    return result


def is_keyword(text: str, following: str) -> bool:
    """Whether the word is a keyword here. A few keywords can stand where a name can."""
    if text in DIRECTIONS:
        return following == "("
    return text not in ("except", "not") or following[:1] in ("(", '"', "'", "_") or following[:1].isalnum()


def _headers(words: list[Word]) -> set[int]:
    """The position of each `[` whose `]` a colon follows, outside any other square bracket."""
    found, opened = set(), []
    for at, word in enumerate(words[:-1]):
        if word.text == "[":
            opened.append(at)
        elif (
            word.text == "]"
            and opened
            and (start := opened.pop())
            and not opened
            and words[at + 1].text == ":"
        ):
            found.add(start)
    return found


def _later_items(words: list[Word], at: int) -> list[Word]:
    """A block without the items up to the faulty one at `at`, so that the others are parsed too."""
    if at > 2 and words[2].text == "{":
        for end in range(at, len(words)):
            if words[end].text in ("\n", ";"):
                return words[:3] + words[end:]
    return []
