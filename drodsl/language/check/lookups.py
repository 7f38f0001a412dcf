"""`by`, `per` and `default`: how a value that is declared over sets is found in a table."""

from collections.abc import Sequence
from dataclasses import replace

from drodsl.base.diagnostics import error
from drodsl.base.phrases import fold
from drodsl.ir.tables import Column, Selection
from drodsl.language.check.headers import Header
from drodsl.language.check.matching import is_set
from drodsl.language.check.nodes import number_of
from drodsl.language.check.scope import Typing
from drodsl.language.syntax import tree


def _find(lookups: Sequence[tree.Lookup], word: str) -> tree.Lookup | None:
    found = [lookup for lookup in lookups if lookup.word.text == word]
    if len(found) > 1:
        raise error("duplicate", f"`{word}` is given twice", found[1].span, help="remove one of them")
    return found[0] if found else None


def columns_after(lookups: Sequence[tree.Lookup], word: str) -> tuple[Column, ...]:
    lookup = _find(lookups, word)
    return tuple(
        Column(c.text, c.span) for c in (lookup.parts if lookup else ()) if isinstance(c, tree.String)
    )


def default_of(typer: Typing, lookups: Sequence[tree.Lookup]) -> float | None:
    if (lookup := _find(lookups, "default")) is None:
        return None
    number = number_of(typer.value(lookup.parts[0], typer.names.scope), "the default", lookup.span)
    return 0.0 if number is None else float(number)


def by_key(
    typer: Typing, selection: Selection, head: Header, lookups: Sequence[tree.Lookup], has_samples: bool
) -> Selection:
    """One column is read by a key for each place of the sets. With more, the header gives the last place."""
    span, name = selection.span, selection.name
    sets = tuple(filter(is_set, head.axes))
    if len(sets) < len(head.axes):
        help = f"declare a set for each axis, as in `{name}[Plants, Weeks]`"
        raise error("table", f"`{name}` is read by key, so each of its axes needs a set", span, help=help)
    per, by = columns_after(lookups, "per"), columns_after(lookups, "by")
    if per and not has_samples:
        help = "a param has one value for each key; for samples, declare it `random`"
        raise error("table", "`per` tells samples apart, and a param has none", per[0].span, help=help)
    places = [column for each in sets for column in each.columns]
    wanted = places[:-1] if selection.excepting or len(selection.columns) > 1 else places
    if by and len(by) != len(wanted):
        help = f"name one for each of {', '.join(wanted)}" if wanted else "leave `by` out"
        label = "" if wanted == places else f"the header gives the {places[-1]}"
        raise error(
            "table", f"`{name}` takes {len(wanted)} key columns, not {len(by)}", by[0].span, label, help
        )
    keys = by or tuple(Column(column, span) for column in wanted)
    if len({fold(key.name) for key in keys}) < len(keys):
        help = "name the key columns, as in `by (origin, target)`"
        raise error("table", f"two places of `{name}` would be read from one column", span, help=help)
    if has_samples and keys and not per:
        help = "add the column that tells the samples apart, as in `per week`"
        raise error(
            "table", f"`{name}` has a row for each key, so several rows make one sample", span, help=help
        )
    return replace(selection, sets=sets, keys=keys, default=default_of(typer, lookups))
