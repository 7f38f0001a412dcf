"""What to say of sets, sums and conditions that are written as in another language."""

from collections.abc import Collection

from drodsl.language.syntax.tree import Word
from drodsl.language.syntax.words import CLOSERS

HEADER = "give the constraint a header, as in `supply[p in Plants]: make[p] <= capacity[p]`"
_REDUCTIONS = ("sum", "mean", "max", "min")
_FOR_ALL = ("for", "forall", "\N{FOR ALL}")


def for_indices(words: list[Word], at: int, expected: Collection[str]) -> str:
    """The help for the word at `at`, which may be the end of the line, or "" if it is no such mistake."""
    start = next((k + 1 for k in range(at - 1, 1, -1) if words[k].text in ("\n", ";") or k == 2), 0)
    in_block = words[0].text in ("subject", "support") and at > 2
    texts = [word.text for word in words[start if in_block else 0 :]]
    at -= start if in_block else 0
    text, said, opened = "".join(texts[at : at + 1]), texts[:at], _opened(texts[:at])
    inside = said[opened[-1] :] if opened else said
    if in_block and (texts[0] in _FOR_ALL or (text in _FOR_ALL and not opened)):
        return HEADER
    if in_block and _lacks_colon(texts):
        return "put `:` between the header and the constraint"
    if (
        text == "{"
        and said[-1:] != ["to"]
        and (in_block or words[0].text not in ("subject", "support", "polytope"))
    ):
        return _for_braces(said)
    for k in range(at - 3):
        if said[k] in _REDUCTIONS and said[k + 1] == "(" and said[k + 3] == "in" and said[-1] == ")":
            return _generator(said[k])
    if (
        text == ":"
        and "ROW" not in expected
        and ("in" in inside[-4:] or words[0].text == "set" or inside[:1] == ["["])
    ):
        is_range = words[at + start * in_block - 1].type == "NUMBER" or "in" not in inside
        return "write a range with both its ends, as in `1..T`" if is_range else "a condition follows `if`"
    if text in ("where", "|", "with", "when") and "in" in inside:
        return "a condition follows `if`, as in `for p in Plants if capacity[p] > 0`"
    if text == "=" and "if" in inside:
        return "write `==` to compare"
    if text == "=" and inside[-2:-1] == ["for"]:
        return "write `in`, as in `for t in 1..T`"
    if text == "then" or (said[-1:] == ["if"] and "ROW" not in expected):
        return "write the value first, as in `a if t > 1 else b`"
    if (
        "ELSE" in expected
        and "if" in inside
        and "for" not in inside
        and text in ("", "\n", "for", *CLOSERS.values())
    ):
        if text == "for":
            return "put the condition last, as in `sum(x[p] for p in Plants if p != q)`"
        if in_block and not opened:
            return "put the condition in the header, as in `ramp[t in Weeks if t > 1]: ...`"
        return "add `else` and the value where the condition fails, as in `a if t > 1 else 0`"
    return ""


def _opened(texts: list[str]) -> list[int]:
    """The positions of the brackets that are still open."""
    opened: list[int] = []
    for at, text in enumerate(texts):
        if text in CLOSERS:
            opened.append(at)
        elif text in CLOSERS.values():
            del opened[-1:]
    return opened


def _lacks_colon(item: list[str]) -> bool:
    if item[1:2] != ["["] or "]" not in item:
        return False
    depth = 0
    for at, text in enumerate(item):
        depth += (text == "[") - (text == "]")
        if at and not depth:
            return "in" in item[:at] and "for" not in item[:at] and item[at + 1 : at + 2] != [":"]
    return False


def _for_braces(said: list[str]) -> str:
    before = said[-1] if said else ""
    if before in _REDUCTIONS:
        return _generator(before)
    if before in ("=", "in"):
        return 'list members in square brackets, as in `["oak", "pine"]`, or write a range such as `1..T`'
    return "put sets and indices in square brackets, as in `make[Plants]` or `supply[p in Plants]: ...`"


def _generator(name: str) -> str:
    return f"write the indices after the term, as in `{name}(make[p] for p in Plants)`"
