"""Expressions that stand for members, and the conditions on them. None depends on a decision."""

import operator
from itertools import pairwise

import numpy as np

from drodsl.base.arrays import Bools, Ints
from drodsl.base.diagnostics import Span, error
from drodsl.base.phrases import printable, shown
from drodsl.ir.expressions import Constant, Uses
from drodsl.ir.index_sets import IndexSet
from drodsl.ir.members import Keys
from drodsl.language.check.arguments import Parameters
from drodsl.language.check.functions import STEPS
from drodsl.language.check.matching import own_shape
from drodsl.language.check.members import Index, Member, member_of, nearest
from drodsl.language.check.nodes import Join
from drodsl.language.check.scope import Scope, Typing
from drodsl.language.syntax import tree

_RELATIONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def named_members(typer: Typing, node: tree.Node, scope: Scope) -> Index | None:
    """What an index, text in quotes, a tuple or a step through a set stands for. None for anything else."""
    match node := tree.ungrouped(node):
        case tree.Name() if isinstance(bound := scope.parameters.get(node.text), tuple):
            return tuple(member.within(member.loop and scope.loop) for member in bound)
        case tree.String():
            return (Member(Keys.of([node.text])),)
        case tree.Tuple():
            return tuple(member for entry in node.entries for member in members(typer, entry, scope))
        case tree.Call(function=tree.Name() as name) if name.text in STEPS:
            return _step(typer, node, scope) if typer.names.find(name, scope) is STEPS[name.text] else None
    return None


def members(typer: Typing, node: tree.Node, scope: Scope) -> Index:
    if found := named_members(typer, node, scope):
        return found
    value = typer.value(node, scope)
    if value.uses:
        kind = "a decision" if Uses.DECISION in value.uses else "the samples"
        help = (
            "compare members and params; for a choice that depends on more, use `max` or a `binary` decision"
        )
        raise error(
            "type", "an index or a condition must be a constant", node.span, f"this depends on {kind}", help
        )
    return (member_of(value, "an index or a part of a condition", node.span),)


def _step(typer: Typing, call: tree.Call, scope: Scope) -> Index:
    """`first(S)`, `last(S)`, `prev(t)` and `next(t)`. The last two may be told their set, as `prev(t, S)`."""
    name, n = call.function.span.text, typer.at(call.span)
    if name in ("first", "last"):
        among = typer.index_set(Parameters(name, ("set",), ("set",)).nodes(call)["set"], scope)
        if among.length == 0:
            raise n.error(
                "index", f"`{among.name}` is empty, so it has no {name} member", "check its condition"
            )
        return index_in(among, np.array([0 if name == "first" else -1]), Scope(0))
    given = Parameters(name, ("member", "set"), ("member",)).nodes(call)
    index = members(typer, given["member"], scope)
    told = typer.index_set(given["set"], scope) if "set" in given else None
    if (found := _order(typer, [index], told, call.span)) is None:
        return tuple(Member(None, member.loop) for member in index)
    among, (positions,) = found
    positions = positions + (1 if name == "next" else -1)
    if (outside := np.flatnonzero((positions < 0) | (positions == among.length))).size:
        end, member = ("last", among.text(-1)) if name == "next" else ("first", among.text(0))
        message = f"{shown(member)} is the {end} of `{among.name}`, so it has no `{name}`"
        help = (
            f"nothing wraps round: write `a if t != {end}({among.name}) else b`, or add an `if` to the header"
        )
        raise n.error("index", message, help, scope.where(int(outside[0])))
    return index_in(among, positions, scope if any(member.loop for member in index) else Scope(0))


def index_in(among: IndexSet, positions: Ints | None, scope: Scope, places: slice = slice(None)) -> Index:
    """The members at those positions, one for each row of the scope."""
    return tuple(
        Member(
            None if positions is None or not among.places else among.keys[k].take(positions),
            scope.loop,
            among,
            k,
        )
        for k in range(len(among.columns))[places]
    )


def _keys(index: Index) -> list[Keys] | None:
    keys = [member.keys for member in index if member.keys is not None]
    return keys if len(keys) == len(index) else None


def _order(
    typer: Typing, indices: list[Index], told: IndexSet | None, span: Span
) -> tuple[IndexSet, list[Ints]] | None:
    """The set that orders all those members, and their positions: their own, or else the first declared."""
    homes = [index[0].home for index in indices if index[0].home]
    keys = [own for index in indices if (own := _keys(index))]
    if len(keys) < len(indices):
        return None
    for among in [told] if told else (*homes, *typer.ledger.sets.values()):
        if len(among.columns) == len(indices[0]):
            if among.places is None:
                return None
            if all((found >= 0).all() for found in map(among.find, keys)):
                return among, list(map(among.find, keys))
    listed = " and ".join(shown(", ".join(place.text(0) for place in own)) for own in keys)
    help = "members are ordered by a set that holds them all: check the spelling, or declare such a set"
    raise error("index", f"no set gives an order to members such as {listed}", span, help=help)


def holds(typer: Typing, node: tree.Node, scope: Scope) -> Bools | None:
    """For each row of the scope. None while it awaits the data."""
    match node := tree.ungrouped(node):
        case tree.Denial():
            found = holds(typer, node.condition, scope)
            found = None if found is None else ~found
        case tree.Logic():
            found = _joined(typer, node, scope)
        case tree.Comparison():
            sides = [(side, members(typer, side, scope)) for side in node.operands]
            pairs = zip(node.operators, pairwise(sides), strict=True)
            parts = [_compared(typer, word, *pair) for word, pair in pairs]
            known = [part for part in parts if part is not None]
            found = np.logical_and.reduce(np.broadcast_arrays(*known)) if len(known) == len(parts) else None
        case tree.Membership():
            found = _contained(typer, node, scope)
        case _:
            value = typer.value(node, scope)
            if not isinstance(value, Constant) or own_shape(value):
                raise error("type", "a condition is needed here", node.span, help="compare, as in `t > 1`")
            found = None if value.value is None else value.value != 0
    return None if found is None or scope.count is None else np.broadcast_to(found, scope.count).copy()


def _joined(typer: Typing, node: tree.Logic, scope: Scope) -> Bools | None:
    """As in Python, a later condition is looked at only where the earlier ones leave the matter open."""
    found = holds(typer, node.operands[0], scope)
    for operand in node.operands[1:]:
        is_open = None if found is None else found == (node.operators[0].text == "and")
        if is_open is None or is_open.any():
            later = holds(typer, operand, scope.restricted(is_open, operand.span.text))
            if found is None or later is None:
                found = None
            else:
                found[is_open] = later
    return found


def _compared(
    typer: Typing, word: tree.Word, left: tuple[tree.Node, Index], right: tuple[tree.Node, Index]
) -> Bools | None:
    if len(left[1]) != len(right[1]):
        raise error("type", "these tuples differ in length", word.span, help="compare one place at a time")
    ours, theirs = _keys(left[1]), _keys(right[1])
    if ours is None or theirs is None:
        return None
    if word.text in ("==", "!="):
        for (node, literal), (_, other) in ((left, right), (right, left)):
            if isinstance(tree.ungrouped(node), tree.String | tree.Number) and other[0].home:
                require_spelt(typer, literal[0], other[0].home, other[0].place, node.span)
        equal = [one.members.find(other) == one.codes for one, other in zip(ours, theirs, strict=True)]
        return np.asarray(np.logical_and.reduce(np.broadcast_arrays(*equal)) == (word.text == "=="))
    a, b = ours[0].members.keys_beside(theirs[0].members), theirs[0].members.keys_beside(ours[0].members)
    if len(ours) == 1 and object not in (a.dtype, b.dtype) and (a.dtype.kind == "M") == (b.dtype.kind == "M"):
        return np.asarray(_RELATIONS[word.text](a[ours[0].codes], b[theirs[0].codes]))
    found = _order(typer, [left[1], right[1]], None, word.span)
    return None if found is None else np.asarray(_RELATIONS[word.text](*found[1]))


def _contained(typer: Typing, node: tree.Membership, scope: Scope) -> Bools | None:
    if isinstance(ends := tree.ungrouped(node.among), tree.Range):  # its ends may depend on an index
        words = (tree.Word(node.span, "", "<="),) * 2
        return holds(typer, tree.Comparison(node.span, (ends.first, node.element, ends.last), words), scope)
    among, element = typer.index_set(node.among, scope), tree.ungrouped(node.element)
    index = members(typer, element, scope)
    require_places(among, len(index), node.element.span)
    if isinstance(ends, tree.Array) and among.places and index[0].home:
        require_spelt(typer, Member(among.keys[0]), index[0].home, index[0].place, ends.span)
    for place, member in enumerate(index):
        note_selection(typer, member, among, place, element.span)
    keys = _keys(index)
    return None if keys is None or among.places is None else among.find(keys) >= 0


def require_places(among: IndexSet, count: int, span: Span) -> None:
    if count != len(among.columns):
        each = f"tuples ({', '.join(among.columns)})" if len(among.columns) > 1 else "single members"
        help = f"give {len(among.columns)} {'indices' if len(among.columns) > 1 else 'index'}, not {count}"
        raise error("index", f"`{among.name}` holds {each}", span, help=help)


def note_selection(typer: Typing, member: Member, among: IndexSet, place: int, span: Span) -> None:
    """Checks a member that picks from one place of a set, where a misspelling would pick nothing."""
    if member.home is None:
        require_spelt(typer, member, among, place, span)
    elif len(member.home.columns) == 1 < len(among.columns) or member.home.columns == among.columns[:1]:
        typer.ledger.joins.setdefault(Join(member.home.root, among, place), span)


def require_spelt(typer: Typing, literal: Member, among: IndexSet, place: int, span: Span) -> None:
    """Refuses text that is in no set, and a number where that place of the set has names or dates."""
    sets = [among, *typer.ledger.sets.values()]
    if literal.keys is None or any(not s.places for s in sets):
        return
    if literal.keys.members.numbers is not None:
        own = among.keys[place].members
        if len(own) and own.numbers is None and (own.find(literal.keys) < 0).all():
            message = f"the members of `{among.name}` are not numbers, so none is {literal.keys.text(0)}"
            raise error("index", message, span, help="write a member in quotes, or use `first` and `last`")
        return
    is_found = [keys.members.find(literal.keys) >= 0 for each in sets for keys in each.keys]
    if (strays := np.flatnonzero(~np.logical_or.reduce(is_found))).size:
        text = literal.keys.text(int(strays[0]))
        raise error("index", f"{shown(text)} is in no set", span, help=nearest(text, among, place))


def require_covered(typer: Typing, join: Join, span: Span) -> None:
    """Refuses a tuple that no index can select, since the sums and constraints would silently miss it.

    The key may be in another set than the one that selects, as an arc may leave a plant or a depot.
    A single member gets only a message, since a list of holidays may well outlast the horizon.
    """
    singles = (each for each in typer.ledger.sets.values() if len(each.columns) == 1)
    sets = [join.selecting, *(each for each in singles if not each.is_part_of(join.among.root))]
    if join.selecting.columns[0] == (column := join.among.columns[join.place]):
        sets = [each for each in sets if each.columns[0] == column]
    if any(each.places is None for each in (join.among, *sets)):
        return
    keys = join.among.keys[join.place]
    distinct = Keys(keys.members, np.flatnonzero(np.bincount(keys.codes)))
    if len(distinct.codes) and (join.selecting.find([distinct]) < 0).all():
        _require_own_place(typer, join, span)
    if (strays := np.flatnonzero(np.logical_and.reduce([s.find([distinct]) < 0 for s in sets]))).size:
        text, own, other = distinct.text(int(strays[0])), join.among.name, join.selecting.name
        origin = f"{keys.members.place(int(distinct.codes[strays[0]]))}: " if keys.members.origin else ""
        hint = nearest(text, join.selecting)
        help = f"add it to `{other}` or to another set, or keep only the tuples of `{own}` that you mean"
        message = f"{origin}`{own}` has the {column} {shown(text)}, which is not in `{other}`"
        is_near = hint.startswith("did you mean")
        if len(join.among.columns) > 1:
            raise error("sets", message, span, "this would never select it", hint if is_near else help)
        typer.ledger.notes.append(printable(f"{message}, and is left out" + f"; {hint}" * is_near))


def _require_own_place(typer: Typing, join: Join, span: Span) -> None:
    """For a set that selects nothing at one place. If another place is its own, the indices are swapped."""
    among, selecting = join.among, join.selecting
    if all((selecting.find([keys]) < 0).all() for keys in among.keys):
        return
    message = f"no member of `{selecting.name}` is at place {join.place + 1} of `{among.name}`"
    help = f"write the indices in the order ({', '.join(among.columns)})"
    if selecting.columns[0] in among.columns and among.columns[join.place] != selecting.columns[0]:
        raise error("sets", message, span, "this would select nothing", help)
    typer.ledger.notes.append(printable(f"line {span.line}: {message}, so nothing is selected"))
