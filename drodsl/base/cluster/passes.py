"""Parts on a Dask cluster, and passes over them.

A source is read in pieces. Each is a Dask task that leaves its parts in files on its worker, so Dask reads
it again if that worker dies. A pass is one task for each thread of each worker, which looks for the parts
on its own disk. It has no dependencies, so Dask never moves a part. What it does not find is asked again.
"""

from __future__ import annotations

import math
import pickle
import secrets
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any, Concatenate

from dask.delayed import delayed
from distributed.protocol.pickle import dumps

from drodsl.base import clock
from drodsl.base.cluster import tasks
from drodsl.base.cluster.link import Link, workers_die
from drodsl.base.cluster.tasks import Share, Step
from drodsl.base.diagnostics import DroError
from drodsl.base.parts import LeftBehind, P, Parts, T, V, changed

_LOSSES = 8  # of one piece in one pass, after which the work itself must be killing the workers


@dataclass
class Traffic:
    """What has been done with a source's parts so far."""

    passes: int = 0
    opened: int = 0  # bytes of the files that the workers worked on
    sent: int = 0  # bytes, by the driver
    received: int = 0
    lost: int = 0  # pieces that were read again
    longest: float = 0.0  # seconds of a pass


@dataclass(eq=False)
class Piece:
    """What one task reads."""

    sources: Sequence[object]  # which may be Dask's delayed values
    home: str | None = None  # the address of the worker that has it, or that should
    future: Any = None
    count: int = 0  # of its parts


class Store(Link):
    """The pieces of one source."""

    def __init__(self, client: Any, read: Callable[..., Iterable[object]], pieces: Sequence[Piece]) -> None:
        super().__init__(client)
        self.traffic, self._read, self.unused = Traffic(), dumps(read), list[str]()
        with self.explained():
            client.register_plugin(tasks.Sweeper())
            try:
                self._load(pieces)
                for piece in pieces:
                    piece.home, piece.count = self.result(piece.future)
            except BaseException:
                _release(piece.future for piece in pieces)
                raise
            self.alive()

    def closes(self, stack: ExitStack) -> None:
        """When it is no longer referred to, which may be found in Dask's own thread. At exit, Dask does."""
        weakref.finalize(self, threading.Thread(target=stack.close).start).atexit = False

    def results(self, step: Step, parts: Sequence[tuple[Piece, int]]) -> list[Any]:
        started, found = time.monotonic(), dict[tuple[Piece, int], Any]()
        # A pass that is no slower than the others may finish, so that the last point can still be checked.
        deadline = started + max(clock.seconds_for_a_check() or math.inf, 2 * self.traffic.longest)
        losses: dict[Piece, int] = {}
        with self.explained():
            while missing := _unanswered(parts, found):
                absent = self._ask(step, missing, found, deadline)
                for piece in self._recover(
                    {piece for piece, _ in _unanswered(parts, found)}, absent, deadline
                ):
                    losses[piece] = losses.get(piece, 0) + 1
                    if losses[piece] == _LOSSES:
                        raise workers_die()
        self.traffic.passes += 1
        self.traffic.longest = max(self.traffic.longest, 0 if losses else time.monotonic() - started)
        return [pickle.loads(found[part]) for part in parts]

    def _ask(
        self, step: Step, parts: Sequence[tuple[Piece, int]], found: dict[Any, Any], deadline: float
    ) -> set[Piece]:
        """Adds to `found`. Returns the pieces that their own worker does not have."""
        held: dict[str | None, list[tuple[Piece, int]]] = {}
        for part in parts:
            held.setdefault(part[0].home, []).append(part)
        unused, absent, futures = [self.unused.pop() for _ in list(self.unused)], set[Piece](), {}
        try:
            for home, own in held.items():
                threads = min(self.threads.get(home, 1), len(own))
                for share in (own[k::threads] for k in range(threads)):
                    sent = pickle.dumps(Share(step, [(piece.future.key, k) for piece, k in share], unused))
                    self.traffic.sent += len(sent)
                    key = f"drodsl-pass-{secrets.token_hex(16)}"
                    future = self.client.submit(
                        tasks.run, sent, key=key, workers=home, allow_other_workers=True
                    )
                    futures[future] = home, share
            for future, (home, share) in futures.items():
                address, results, opened = pickle.loads(received := self.result(future, deadline))
                self.traffic.received += len(received)
                self.traffic.opened += opened
                for piece, k in share:
                    if (result := results.get((piece.future.key, k))) is not None:
                        self.traffic.lost += piece.home != address
                        found[piece, k], piece.home = result, address
                        if isinstance(result, DroError):
                            break
                    elif address == home:
                        absent.add(piece)
        finally:
            _release(futures)
        return absent

    def _recover(self, pieces: set[Piece], absent: set[Piece], deadline: float) -> Iterator[Piece]:
        """Finds where the pieces are now, and yields those that had to be read again."""
        homes = {piece: self.result(piece.future, deadline)[0] for piece in pieces}
        alive = self.alive() if pieces else {}
        # A worker that retires hands on its tasks' results, but not its files.
        gone = [
            each
            for each, home in homes.items()
            if home not in alive or (each in absent and home == each.home)
        ]
        for piece in gone:
            piece.home = None
        self._load(gone)
        for piece in (each for each, home in homes.items() if home != each.home):
            piece.home, count = self.result(piece.future, deadline)
            if count != piece.count:
                raise changed()
            self.traffic.lost += 1
            yield piece

    def _load(self, pieces: Sequence[Piece]) -> None:
        homes: dict[str | None, list[Piece]] = {}
        for piece in pieces:
            homes.setdefault(piece.home, []).append(piece)
        for home, own in homes.items():
            calls = [
                delayed(tasks.keep)(
                    self._read, *piece.sources, dask_key_name=tasks.PREFIX + secrets.token_hex(16)
                )
                for piece in own
            ]
            wish = {"workers": home, "allow_other_workers": True} if home else {}
            for piece, future in zip(
                own, self.client.compute(calls, optimize_graph=False, **wish), strict=True
            ):
                piece.future = future


def _unanswered(parts: Sequence[tuple[Piece, int]], found: dict[Any, Any]) -> list[tuple[Piece, int]]:
    """Raises the first part's error, once all the parts before it have answered."""
    missing: list[tuple[Piece, int]] = []
    for part in parts:
        if part not in found:
            missing.append(part)
        elif isinstance(found[part], DroError):
            if not missing:
                raise found[part]
            break
    return missing


def _release(futures: Iterable[Any]) -> None:
    """An error's traceback would keep them alive, and their work going."""
    for future in filter(None, futures):
        future.release()


@dataclass(frozen=True, eq=False)
class OnCluster(Parts[V]):
    store: Store
    places: Sequence[tuple[Piece, int]]
    step: Step | None = None

    @property
    def traffic(self) -> Traffic:
        return self.store.traffic

    def map(self, work: Callable[Concatenate[V, P], T], /, *given: P.args, **named: P.kwargs) -> list[T]:
        return self.store.results(Step(self.step, dumps((work, given, named))), self.places)

    def derived(self, work: Callable[Concatenate[V, P], T], /, *given: P.args, **named: P.kwargs) -> Parts[T]:
        step = Step(self.step, dumps((work, given, named)), name := secrets.token_hex(8))
        weakref.finalize(step, self.store.unused.append, name)
        return OnCluster(self.store, self.places, step)

    def at(self, positions: Sequence[int]) -> Parts[V]:
        return replace(self, places=[self.places[k] for k in positions])

    def __reduce__(self) -> tuple[type[LeftBehind], tuple[()]]:
        return LeftBehind, ()

    def __deepcopy__(self, _: object) -> OnCluster[V]:
        return self


def distribute(client: Any, read: Callable[..., Iterable[T]], pieces: Sequence[Piece]) -> OnCluster[T]:
    """Has the workers keep each value of `read(*piece.sources)` as a part."""
    store = Store(client, read, pieces)
    return OnCluster(store, [(piece, k) for piece in pieces for k in range(piece.count)])
