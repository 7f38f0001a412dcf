"""Names that every reader takes: short, ASCII, no keyword of a format, and all different."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from datetime import datetime, time
from itertools import count

_LONGEST = 100  # of a name, and of an index; GLPK and CPLEX stop at 255 for the whole
_KEYWORDS = frozenset(
    """
    min max minimize maximize minimise maximise minimum maximum subject such st to that bound bounds free
    bin binary binaries gen general generals int integer integers semi semis sos sos1 sos2 s1 s2 end lazy user
    name objsense objname rows columns rhs ranges marker endata quadobj qmatrix qsection qcmatrix csection
    delayedrows modelcuts usercuts indicators sets gencons pwlobj pwlnam pwlcon one_var_constant
    range ints bins gens pwl subjectto suchthat
    """.split()  # noqa: SIM905
)
# An LP reader takes these for the start of a number, `inflow` and `e1` included.
_NUMERIC = re.compile(r"inf|nan|e(?:[\de]|$)|\d|$|mark\d", re.IGNORECASE)


def _letter(character: str) -> str:
    if unicodedata.combining(character):
        return ""
    if character.isascii():
        return character if character.isalnum() else "_"
    if greek := re.fullmatch(r"GREEK (SMALL|CAPITAL) LETTER (\w+)", unicodedata.name(character, "")):
        name = greek[2].lower().replace("lamda", "lambda")
        return name if greek[1] == "SMALL" else name.capitalize()
    return f"u{ord(character):04x}"


def plain(text: str) -> str:
    """Letters, digits and underscores."""
    if not (text.isascii() and text.replace("_", "").isalnum()):
        text = "".join(map(_letter, unicodedata.normalize("NFKD", text)))
    return text[:_LONGEST]


def safe(name: str) -> str:
    text = plain(name)
    return f"_{text}" if text.lower() in _KEYWORDS or _NUMERIC.match(text) else text


def distinct(wanted: Sequence[str], first: Iterable[int] = ()) -> list[str]:
    """A repeat gets a number. Of equal names, those at the positions `first` have the first choice."""
    taken, numbers = set(wanted), {}
    given: dict[int, str] = {}
    for position in dict.fromkeys([*first, *range(len(wanted))]):
        name = wanted[position]
        if name not in numbers:
            numbers[name] = count(2)
        else:
            name = next(free for k in numbers[name] if (free := f"{name}_{k}") not in taken)
        taken.add(name)
        given[position] = name
    return [given[position] for position in range(len(wanted))]


def indices(keys: Iterable[Sequence[object]], comma: str) -> list[str]:
    """What stands between the brackets of each entry. A key that is safe as it stands is kept."""
    texts = [[_text(member) for member in key] for key in keys]
    wanted = [comma.join(map(plain, key))[:_LONGEST] for key in texts]
    return distinct(wanted, (k for k, key in enumerate(texts) if comma.join(key) == wanted[k]))


def _text(member: object) -> str:
    is_day = isinstance(member, datetime) and member.time() == time()
    return str(member)[: len("2000-01-01") if is_day else None]


def stems(names: Sequence[str]) -> list[str]:
    """The components' names in a file. A name that is safe as it stands is kept."""
    wanted = list(map(safe, names))
    return distinct(wanted, (k for k, name in enumerate(names) if name == wanted[k]))
